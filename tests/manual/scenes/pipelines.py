"""The scenes of the pages on pipelines and training."""

import re
import shutil
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import pytest
from PIL import Image

import imagerecords
from helpers import lay
from manual.pages import ROOT
from manual.scenes.common import FIRST_SCREEN, RUN_FN, photos
from manual.session import Session
from planting import SHIFTS, jpeg


@contextmanager
def pipelines():
    from tfx import v1 as tfx

    class Deliveries(Session):
        """The spans arrive last, since the earlier examples would take their folders for classes."""

        def follow(self, examples):
            first = [example.heading for example in examples].index("Spans")
            super().follow(examples[:first])
            for span in (1, 2):
                photos(f"photos/span-{span}")
            lay(".", {"photos/span-1/READY": ""})
            super().follow(examples[first:])

    photos()
    photos("new-photos")
    lay(".", {"model.py": RUN_FN})
    shutil.copytree(ROOT / "configs", "configs")
    session = Deliveries()
    yield session
    assert len(list(Path("runs/ImageExampleGen/examples").iterdir())) == 2
    assert len(list(Path("build/pipeline/Evaluator/blessing").iterdir())) == 1

    metadata = tfx.orchestration.metadata.sqlite_metadata_connection_config("metadata.sqlite")
    pipeline = tfx.dsl.Pipeline(
        "spans", str(Path("root").resolve()), metadata, session.variables["components"]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path.cwd())
        tfx.orchestration.LocalDagRunner().run(pipeline)
    assert len(list(imagerecords.input_fn([Path("given.txt").read_text()], epochs=1))) > 30


@contextmanager
def training():
    import pillow_heif

    from imagerecords.pipeline.workspace import write_digits

    write_digits(Path("digits"))
    shutil.copy(min(Path("digits/7").iterdir()), "seven.png")
    pillow_heif.from_pillow(Image.new("RGB", (64, 48), "teal")).save("holiday.heic")
    session = Session()
    yield session
    assert len(list(Path("build/pipeline/sample-serving").iterdir())) == 1
    serve = session.variables["model"].signatures["serving_default"]
    assert serve(images=session.variables["tf"].constant([session.variables["data"]]))["scores"].shape == (
        1,
        10,
    )


@contextmanager
def weekly():
    from training_rig import tinted_photo

    colours = {"ants": "red", "bees": "green", "wasps": "blue"}

    def deliver(folder, names, each=40):
        files = {
            f"{n}/{i}.jpg": tinted_photo(colours[n], (folder, i), (48, 48))
            for n in names
            for i in range(each)
        }
        return lay(folder, files)

    class Weeks(Session):
        def follow(self, examples):
            for heading, own in groupby(examples, lambda example: example.heading):
                if week := re.match(r"Week (\d)", heading):
                    deliver(f"weeks/week-{week[1]}", list(colours)[: 3 if week[1] == "1" else 2])
                own = list(own)
                if own[0].file_name:
                    Path(own[0].file_name).write_text(own[0].text)
                else:
                    super().follow(own)

    files = deliver("holdout", colours, 20).glob("*/*.jpg")
    lay("uploads", {f"{n}.jpg": jpeg(SHIFTS["darker"](Image.open(file))) for n, file in enumerate(files)})
    yield Weeks()
    assert len(list(Path("serving").iterdir())) == 3


SCENES = {
    "pipelines.md": pipelines,
    "training.md": training,
    "weekly.md": weekly,
}
RUN_IN_CI = {
    ("pipelines.md", "imagerecords run  "): FIRST_SCREEN,
    ("training.md", "imagerecords run photos --train --pretrained  "): FIRST_SCREEN,
    (
        "training.md",
        "On the same images",
    ): "pipeline/test_evaluate.py::test_two_models_are_compared_each_on_images_of_its_own_size",
    (
        "training.md",
        "imagerecords evaluate build/pipeline/serving",
    ): "pipeline/test_evaluate.py::test_a_mistake_is_counted_shown_and_corrected",
    (
        "training.md",
        "imagerecords evaluate candidate",
    ): "pipeline/test_evaluate.py::test_two_models_are_compared_each_on_images_of_its_own_size",
    (
        "training.md",
        "imagerecords run photos --train --fine-tune",
    ): "pipeline/test_pretrained.py::test_fine_tuning_resumes_and_never_reads_eval",
    (
        "pipelines.md",
        "python pipelines/stock_components.py",
    ): "pipeline/test_stock_components.py::test_the_sample_pipeline_answers_for_kaggles_test_folder",
    (
        "training.md",
        "imagerecords run --train  ",
    ): "pipeline/test_training.py::test_the_digits_reach_95_percent_and_are_pushed",
    (
        "training.md",
        "imagerecords predict detector",
    ): "pipeline/test_spatial_scores.py::test_boxes_are_in_pixels_of_the_upright_source",
    (
        "training.md",
        "imagerecords predict segmenter",
    ): "pipeline/test_spatial_scores.py::test_masks_are_written_at_the_size_of_their_images",
}
NOT_RUN = {
    ("training.md", "curl "): "It needs that server.",
    ("training.md", "printf "): "It is the request for that server.",
    ("training.md", "docker run"): "It needs Docker.",
    ("pipelines.md", "ImageExampleGen →"): "A diagram.",
}
