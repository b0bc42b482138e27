"""The scenes of the pages on reading datasets."""

from contextlib import contextmanager

from PIL import Image

import imagerecords
from helpers import lay, photo
from manual.scenes.common import photos
from manual.session import Session

_LOADERS = "interop/check_loaders.py"
_TORCH = "import torch\n\nimport imagerecords\n\n\n"


@contextmanager
def frameworks():
    from showing import write

    photos()
    imagerecords.convert("photos", "out")
    rows = [{"image": photo(number), "label": number % 2} for number in range(9)]
    whole = write("downloads/train-00000-of-00001", rows).read_bytes()
    lay(".", {"det.record": whole[:-100]})
    session = Session()
    yield session
    assert Image.open("preview.png").format == "PNG"
    assert len(session.variables["paths"]) == len(session.variables["index_paths"]) == 1


@contextmanager
def reading():
    import keras
    import tensorflow as tf

    from showing import write

    photos()
    imagerecords.convert("photos", "out")
    imagerecords.convert(lay("birds", ["train/bird/1.jpg", "train/cat/2.jpg"]), "more")
    write("faces/1.tfrecords", [{"pixels": bytes(64 * 64 * 3), "label": 1}])
    layers = [keras.Input((224, 224, 3)), keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(2)]
    model = keras.Sequential(layers)
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    yield Session({"model": model, "strategy": tf.distribute.get_strategy()})
    assert len(model.history.epoch) == 10


SCENES = {
    "frameworks.md": frameworks,
    "reading.md": reading,
}
RUN_IN_CI = {
    (
        "frameworks.md",
        "import tensorflow_datasets",
    ): "interop/test_tfds.py::test_the_printed_lines_and_the_manual_s_run",
}
RUN_ONLY_BY = {
    "test-interop": {
        ("frameworks.md", f"{_TORCH}def to_tensor"): f"{_LOADERS}::test_the_manual_s_data_loader",
        (
            "frameworks.md",
            f"{_TORCH}def collate",
        ): f"{_LOADERS}::test_the_manual_s_targets_train_torchvision_s_detectors",
        ("frameworks.md", "import grain"): f"{_LOADERS}::test_the_manual_s_grain_dataset",
        ("frameworks.md", "from pathlib"): f"{_LOADERS}::test_the_manual_s_tfrecord_dataset",
        (
            "frameworks.md",
            "from nvidia",
        ): "interop/check_dali.py::test_the_manual_s_pipeline_reads_every_record",
        (
            "frameworks.md",
            "from official.vision.configs import image",
        ): "interop/check_garden.py::test_the_manual_s_task_feeds_training",
        (
            "frameworks.md",
            "from official.vision.configs import retinanet",
        ): "interop/check_garden.py::test_the_manual_s_detector_trains_and_the_truth_gets_full_marks",
    },
}
NOT_RUN = {
    ("performance.md", "make bench"): "It is slow, and needs an idle machine.",
}
