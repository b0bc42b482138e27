"""The scenes of the pages on checking data."""

from contextlib import contextmanager
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from helpers import lay, photo, written
from manual.scenes.common import faulty_photos, lay_files_shown, photos
from manual.session import Session
from planting import SHIFTS, jpeg, scene


def dirty_pets():
    """Lays out cats of soft blotches and dogs of sharp blobs, with each fault that takes a backbone."""
    files = {}
    for split, numbers in (("train", range(24)), ("val", range(24, 30))):
        files |= {f"{split}/cat/{n}.jpg": photo(n, (400, 300)) for n in numbers}
        files |= {f"{split}/dog/{n}.jpg": jpeg(scene(n)) for n in numbers}
    receipt = Image.new("RGB", (300, 400), "white")
    ImageDraw.Draw(receipt).text((20, 20), "Cat food, 2 tins ..... 3.98\n" * 14, "black", font_size=20)
    files |= {"train/cat/rex.jpg": jpeg(scene(99)), "train/cat/receipt.jpg": jpeg(receipt)}
    lay("pets", files | {"val/dog/mirrored.jpg": jpeg(ImageOps.mirror(scene(3)))})


@contextmanager
def checking():
    faulty_photos()
    dirty_pets()
    lay_files_shown("checking.md")
    yield Session()
    assert "dog/copy.jpg" in Path("report.html").read_text()
    assert len(written("out", "split")) == 60
    assert written("clean", "label")["train/cat/rex.jpg"] == "dog"
    header = Path("decided.csv").read_text().partition("\n")[0]
    assert Path("review.csv").read_text("utf-8-sig").startswith(header)


@contextmanager
def drift():
    photos()
    lay("uploads", {f"{number}.jpg": photo(number) for number in range(60)})
    dark = {file: SHIFTS["darker"](Image.open(file)) for file in Path("photos").glob("*/*.jpg")}
    lay("night-photos", {file.relative_to("photos"): jpeg(picture) for file, picture in dark.items()})
    yield Session()
    assert "From the baseline" in Path("report.html").read_text()


SCENES = {"checking.md": checking, "drift.md": drift}
RUN_IN_CI = {}
NOT_RUN = {}
