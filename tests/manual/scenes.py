"""What each page takes for granted: small inputs, and the reader's own variables.

A scene lays them out, yields the page's session, and then checks what the page's examples left behind.
"""

import random
import re
import shutil
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageOps

import imagerecords
from annotated import exports, herd, patch, pictures, png, squares
from helpers import lay, photo, shard_bytes, written
from manual.pages import ROOT
from manual.session import Session
from planting import SHIFTS, jpeg, scene

ANIMALS = ("cat", "dog")
RUN_FN = """
from pathlib import Path

def run_fn(fn_args):
    Path(fn_args.serving_model_dir).mkdir(parents=True)
    Path("given.txt").write_text(fn_args.train_files[0])
"""


def photos(folder="photos"):
    paths = [f"{animal}/{number}.jpg" for animal in ANIMALS for number in range(30)]
    lay(folder, {path: photo((folder, path)) for path in paths} | {"notes.txt": "From the shelter"})


def faulty_photos():
    photos()
    lay("photos/dog", {"copy.jpg": Path("photos/dog/1.jpg").read_bytes(), "cut.jpg": photo(0)[:-100]})


def lay_files_shown(page):
    text = (ROOT / "docs" / page).read_text()
    lay(".", dict(re.findall(r"^\$ cat (\S+)\n(.*?)(?=^\$|^```)", text, re.MULTILINE | re.DOTALL)))


@contextmanager
def plain():
    photos()
    yield Session()


@contextmanager
def inputs():
    """The exports are laid out as the page shows them, so that what it shows is what is converted."""
    import openpyxl

    photos()
    lay_files_shown("inputs.md")
    for folder in ("studio", "vertex", "fiftyone/data", "cvat/images", "caffe", "open-images", "excel"):
        lay(folder, {name: photo(name) for name in ("1.jpg", "2.jpg")})
    book = openpyxl.Workbook()
    book.active.append(["cat", 1, "dog", 1])
    sheet = book.create_sheet("Pets")
    for row in (["Our pets"], [], ["photo", "pet"], ["1.jpg", "cat"], ["2.jpg", "dog"]):
        sheet.append(row)
    book.save("excel/pets.xlsx")
    yield Session()


@contextmanager
def annotations():
    truth = herd(30)
    lay("coco", pictures(truth) | exports(truth)["coco"])
    lay("streets", pictures(["1.jpg"]) | {"1_gt.png": png(patch((200, 0, 0)))})
    lay("squares", squares(200))
    yield Session()
    assert imagerecords.info("out").class_names == ["sky", "roof"]


@contextmanager
def errors():
    faulty_photos()
    yield Session()


@contextmanager
def checking():
    faulty_photos()
    yield Session()
    assert "dog/copy.jpg" in Path("report.html").read_text()
    assert len(written("out", "split")) == 60


def dirty_photos():
    """Lays out cats of soft blotches and dogs of sharp blobs, with each fault that takes a backbone."""
    files = {}
    for split, numbers in (("train", range(24)), ("val", range(24, 30))):
        files |= {f"{split}/cat/{n}.jpg": photo(n, (400, 300)) for n in numbers}
        files |= {f"{split}/dog/{n}.jpg": jpeg(scene(n)) for n in numbers}
    receipt = Image.new("RGB", (300, 400), "white")
    ImageDraw.Draw(receipt).text((20, 20), "Cat food, 2 tins ..... 3.98\n" * 14, "black", font_size=20)
    files |= {"train/cat/rex.jpg": jpeg(scene(99)), "train/cat/receipt.jpg": jpeg(receipt)}
    lay("photos", files | {"val/dog/mirrored.jpg": jpeg(ImageOps.mirror(scene(3)))})


@contextmanager
def cleaning():
    dirty_photos()
    lay_files_shown("cleaning.md")
    yield Session()
    assert written("out", "label")["train/cat/rex.jpg"] == "dog"
    assert (
        Path("review.csv")
        .read_text("utf-8-sig")
        .startswith(Path("decided.csv").read_text().partition("\n")[0])
    )


@contextmanager
def embedding():
    dirty_photos()
    yield Session()


@contextmanager
def drift():
    photos()
    lay("uploads", {f"{number}.jpg": photo(number) for number in range(60)})
    dark = {file: SHIFTS["darker"](Image.open(file)) for file in Path("photos").glob("*/*.jpg")}
    lay("night-photos", {file.relative_to("photos"): jpeg(picture) for file, picture in dark.items()})
    yield Session()
    assert "From the baseline" in Path("report.html").read_text()


@contextmanager
def beam():
    photos()
    yield Session()
    imagerecords.convert("photos", "local")
    assert shard_bytes("out") == shard_bytes("local")


@contextmanager
def frameworks():
    photos()
    imagerecords.convert("photos", "out")
    session = Session()
    yield session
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


@contextmanager
def showing():
    from showing import write

    photos()
    imagerecords.convert("photos", "out")
    rows = [{"image": photo(number), "label": number % 2} for number in range(9)]
    whole = write("downloads/train-00000-of-00001", rows).read_bytes()
    lay(".", {"det.record": whole[:-100]})
    yield Session()
    assert Image.open("preview.png").format == "PNG"


@contextmanager
def pipelines():
    photos()
    photos("new-photos")
    shutil.copytree(ROOT / "configs", "configs")
    yield Session()
    assert len(list(Path("runs/ImageExampleGen/examples").iterdir())) == 2
    assert len(list(Path("build/pipeline/Evaluator/blessing").iterdir())) == 1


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


@contextmanager
def component():
    from tfx import v1 as tfx

    for span in (1, 2):
        photos(f"photos/span-{span}")
    lay(".", {"photos/span-1/READY": "", "model.py": RUN_FN})
    session = Session()
    yield session
    metadata = tfx.orchestration.metadata.sqlite_metadata_connection_config("metadata.sqlite")
    pipeline = tfx.dsl.Pipeline(
        "spans", str(Path("root").resolve()), metadata, session.variables["components"]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path.cwd())
        tfx.orchestration.LocalDagRunner().run(pipeline)
    assert len(list(imagerecords.input_fn([Path("given.txt").read_text()], epochs=1))) > 30


@contextmanager
def kubeflow():
    import kfp

    from kubeflow.api_server import ApiServer, hide_clusters

    shutil.copytree(ROOT / "configs", "configs")
    with pytest.MonkeyPatch.context() as patch, ApiServer() as server:
        hide_clusters(patch, Path.cwd())
        patch.setenv("HOME", str(Path.cwd()))
        patch.setattr(kfp.Client, "_LOCAL_KFP_CONTEXT", str(Path("context.json").resolve()))
        try:
            yield Session(stand_ins={"http://localhost:8080": server.url})
        finally:
            server.shutdown()
    (run,) = server.created["runs"]
    assert run["runtime_config"]["parameters"] == {"images": "s3://mlpipeline/private/my-team/photos"}
    assert (
        "Transform" in kfp.components.load_component_from_file("pipeline.yaml").pipeline_spec.root.dag.tasks
    )


@contextmanager
def vertex():
    from kubeflow.vertex_server import signed_in_to_vertex

    with signed_in_to_vertex(Path.cwd()) as server:
        yield Session(stand_ins={"imagerecords submit": f"imagerecords submit --host {server.url}"})
    (job,) = server.created["pipelineJobs"]
    assert "Trainer" in job["pipelineSpec"]["root"]["dag"]["tasks"]


@contextmanager
def tutorial():
    faulty_photos()
    session = Session()
    yield session
    assert len(session.variables["model"].history.epoch) == 2


@contextmanager
def sources():
    from showing import write
    from sources.test_packs import hub_file

    photos()
    for split in ("train", "validation"):
        hub_file(f"beans/data/{split}-00000-of-00001.parquet", [0, 1] * 10, classes=["rust", "healthy"])
    write(
        "old.tfrecord", [{"pixels": random.Random(n).randbytes(64 * 64 * 3), "y": n % 2} for n in range(20)]
    )
    yield Session()
    assert imagerecords.info("three-ways").splits["test"].num_examples


@contextmanager
def values():
    import numpy as np

    from images.test_true_values import noise, tiff
    from scans import dicom

    for n in range(20):
        tile = tiff(noise((64, 64, 13), seed=n), photometric="minisblack", planarconfig="contig")
        scan = dicom(
            noise((64, 64), np.uint16, 800, 1300, n), RescaleIntercept=-1000, PatientID=f"p{n}", Modality="CT"
        )
        lay(".", {f"tiles/{'ab'[n % 2]}/{n}.tif": tile, f"scans/{'ab'[n % 2]}/{n}": scan})
    yield Session()
    assert set(written("ct", "meta/Modality").values()) == {"CT"}


@contextmanager
def operations():
    photos()
    lay("pets", [f"{name}/{n}.jpg" for name in ("cat", "kitten", "dog", "fox") for n in range(10)])
    lay_files_shown("operations.md")
    yield Session()
    assert imagerecords.info("out").class_counts == [20, 10]


SCENES = {
    f"{each.__name__}.md": each
    for each in (
        annotations,
        beam,
        checking,
        cleaning,
        component,
        drift,
        embedding,
        errors,
        inputs,
        kubeflow,
        frameworks,
        operations,
        pipelines,
        sources,
        tutorial,
        values,
        reading,
        showing,
        training,
        vertex,
        weekly,
    )
}
