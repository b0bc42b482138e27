"""The scenes of the pages on images, datasets and their format."""

import random
from contextlib import contextmanager

import imagerecords
from helpers import lay, written
from manual.scenes.common import photos
from manual.session import Session


@contextmanager
def datasets():
    from showing import write
    from sources.test_packs import hub_file

    photos()
    lay("pets", [f"{name}/{n}.jpg" for name in ("cat", "kitten", "dog", "fox") for n in range(10)])
    for split in ("train", "validation"):
        hub_file(f"beans/data/{split}-00000-of-00001.parquet", [0, 1] * 10, classes=["rust", "healthy"])
    write(
        "old.tfrecord", [{"pixels": random.Random(n).randbytes(64 * 64 * 3), "y": n % 2} for n in range(20)]
    )
    yield Session()
    assert imagerecords.info("three-ways").splits["test"].num_examples
    assert imagerecords.info("two-kinds").class_counts == [20, 10]


@contextmanager
def images():
    import numpy as np

    from images.test_true_values import noise, tiff
    from scans import dicom

    photos()
    for n in range(20):
        tile = tiff(noise((64, 64, 13), seed=n), photometric="minisblack", planarconfig="contig")
        scan = dicom(
            noise((64, 64), np.uint16, 800, 1300, n), RescaleIntercept=-1000, PatientID=f"p{n}", Modality="CT"
        )
        lay(".", {f"tiles/{'ab'[n % 2]}/{n}.tif": tile, f"scans/{'ab'[n % 2]}/{n}": scan})
    yield Session()
    assert set(written("ct", "meta/Modality").values()) == {"CT"}
    assert imagerecords.info("padded").image.width == 224


SCENES = {"datasets.md": datasets, "images.md": images}
RUN_IN_CI = {
    ("format.md", "key "): "conversion/test_splits.py::test_splits_follow_the_documented_formula",
}
NOT_RUN = {
    ("format.md", "Split-train/"): "A diagram.",
}
