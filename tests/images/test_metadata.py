"""What a photo says about its owner stays out of the records, and its pixels stay as they are."""

import shutil
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import imagerecords
from helpers import catalog, examples, lay, written
from imagerecords.images.metadata import strip
from images.specimens import chunk, png, save, scene, srgb_profile

SECRET = b"Flat 4, Harbour Street"


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def with_secrets(jpeg):
    """Adds a thumbnail to JFIF's header, segments before the first scan and the last, and a second image."""
    jfif = segment(0xE0, jpeg[6:18] + b"\x08\x01" + SECRET.ljust(24))
    marks = {0xE0: b"JFXX\0", 0xE1: b"Exif\0\0\xff\xd9", 0xE2: b"MPF\0", 0xEB: b"JP", 0xED: b"", 0xFE: b""}
    parts = b"".join(segment(marker, mark + SECRET) for marker, mark in marks.items())
    last = jpeg.rindex(b"\xff\xda")
    return jpeg[:2] + jfif + parts + jpeg[20:last] + parts + jpeg[last:] + SECRET + jpeg


SHOWING = chunk(b"sRGB", b"\0") + chunk(b"pHYs", bytes(9))
TEXTS = (
    chunk(b"tEXt", b"Author\0" + SECRET)
    + chunk(b"prVt", SECRET)
    + chunk(b"zTXt", b"a\0\0" + zlib.compress(SECRET))
)
PLAIN = {
    "a/baseline.jpg": save(scene(), "JPEG", icc_profile=srgb_profile()),
    "a/progressive.jpg": save(scene()[::-1], "JPEG", progressive=True),
    "b/text.png": png(scene()[:, ::-1], before=SHOWING),
}
PRIVATE = {path: with_secrets(data) for path, data in PLAIN.items() if path.endswith(".jpg")} | {
    "b/text.png": png(scene()[:, ::-1], before=SHOWING + TEXTS, after=TEXTS) + SECRET
}


def stored(out):
    return {each["image/filename"][0].decode(): each["image/encoded"][0] for each in examples(out)}


@pytest.mark.parametrize("inspect", ["decode", "header"])
@pytest.mark.parametrize("kind", ["folder", "archive", "dataset"])
def test_records_hold_the_files_as_they_were_before_any_metadata(tmp_path, kind, inspect):
    images = lay(tmp_path / "in", PRIVATE)
    if kind == "archive":
        images = shutil.make_archive(tmp_path / "photos", "zip", images)
    elif kind == "dataset":
        imagerecords.convert(images, images := tmp_path / "old", keep_metadata=True)
        assert stored(images) == PRIVATE
    imagerecords.convert(images, tmp_path / "out", inspect=inspect)
    assert stored(tmp_path / "out") == PLAIN
    assert written(tmp_path / "out", "length") == {path: len(data) for path, data in PLAIN.items()}
    assert all(row["notes"] == ["metadata_cut"] for row in catalog(tmp_path / "out").values() if row["notes"])


def test_a_file_without_metadata_is_untouched():
    adobe = save(Image.fromarray(scene()), "JPEG", keep_rgb=True)
    assert b"Adobe" in adobe and all(strip(data) is data for data in (adobe, *PLAIN.values()))


def test_a_repaired_file_loses_its_metadata_too(tmp_path):
    whole = PLAIN["a/baseline.jpg"]
    files = {
        "a/1.jpg": whole[:20] + segment(0xFE, SECRET) + whole[20:-2],
        "b/1.png": png(np.flipud(scene()), before=TEXTS)[:-12],
    }
    imagerecords.convert(lay(tmp_path / "in", files), tmp_path / "out")
    assert [SECRET in data for data in stored(tmp_path / "out").values()] == [False, False]
