"""Every file of a folder is written, rejected or ignored, with a reason."""

import os
import shutil

import pytest

import imagerecords
from helpers import card, catalog, encode, lay, photo, written
from imagerecords.options import Options
from imagerecords.stages.fingerprint import fingerprint

PETS = {f"{name}/{i}.jpg": photo((name, i)) for name in ("cat", "dog") for i in range(10)}
BIG_JPEG = photo(0, (400, 300))
UNFIT = {
    "cat/empty.jpg": (b"", "rejected", "empty_file"),
    "cat/page.jpg": (b"<html>404</html>", "rejected", "unknown_content"),
    "cat/half.jpg": (BIG_JPEG[:4000], "rejected", "damaged"),
    "cat/half.png": (encode(card(), "PNG")[:80], "rejected", "damaged"),
    "cat/half.gif": (encode(card(300, 200), "GIF")[:400], "rejected", "damaged"),
    "loose.jpg": (photo(1), "rejected", "no_label"),
    "cat/._0.jpg": (b"\0\5", "ignored", "hidden"),
    "dog/Thumbs.db": (b"\xd0\xcf", "ignored", "system_file"),
    "docs/notes.txt": (b"hello", "ignored", "not_an_image"),
}


def test_every_file_gets_a_verdict(tmp_path):
    files = PETS | {path: data for path, (data, _, _) in UNFIT.items()}
    images = lay(tmp_path / "in", files | {".git/a/b.jpg": photo(2), "__MACOSX/cat/c.jpg": photo(3)})
    info = imagerecords.convert(images, tmp_path / "out")
    verdicts = {path: (row["status"], row["reason"]) for path, row in catalog(tmp_path / "out").items()}
    assert verdicts == {
        **dict.fromkeys(PETS, ("written", None)),
        **{path: (status, reason) for path, (_, status, reason) in UNFIT.items()},
        ".git/": ("ignored", "hidden"),
        "__MACOSX/": ("ignored", "system_file"),
    }
    assert info.class_names == ["cat", "dog"]


def test_too_many_rejects_stop_the_run_and_are_named(tmp_path):
    images = lay(tmp_path / "in", PETS | {f"cat/bad{i}.jpg": b"" for i in range(11)})
    with pytest.raises(imagerecords.DataError, match=r"cat/bad0.jpg: the file is empty"):
        imagerecords.convert(images, tmp_path / "out")
    assert not (tmp_path / "out/dataset.json").exists()
    assert imagerecords.convert(images, tmp_path / "out", max_bad="36%").summary.rejected == {
        "empty_file": 11
    }


def test_links_are_followed_and_loops_are_not(tmp_path):
    images = lay(tmp_path / "in", PETS)
    (images / "fox").symlink_to(lay(tmp_path / "elsewhere", ["1.jpg"]))
    (images / "cat/again").symlink_to(images)
    (images / "cat/gone.jpg").symlink_to(tmp_path / "nowhere")
    os.mkfifo(images / "cat/pipe.jpg")
    imagerecords.convert(images, tmp_path / "out")
    rows = catalog(tmp_path / "out")
    assert rows["fox/1.jpg"]["label"] == "fox"
    reasons = [rows[path]["reason"] for path in ("cat/again/", "cat/gone.jpg", "cat/pipe.jpg")]
    assert reasons == ["link_loop", "unreadable", "not_an_image"]


def test_a_name_that_is_not_utf8_is_still_read(tmp_path):
    images = lay(tmp_path / "in", PETS | {os.fsdecode(b"cat/caf\xe9.jpg"): photo(5)})
    imagerecords.convert(images, tmp_path / "out")
    assert written(tmp_path / "out", "label")[r"cat/caf\xe9.jpg"] == "cat"


def test_split_folders_inside_a_wrapper(tmp_path):
    files = [
        "set/Training/images/10/a.jpg",
        "set/Training/images/9/b.jpg",
        "set/val/val/10/c.jpg",
        "set/test/d.jpg",
    ]
    info = imagerecords.convert(lay(tmp_path / "in", files), tmp_path / "out")
    assert info.class_names == ["9", "10"]
    assert {name: (s.class_counts, s.labelled) for name, s in info.splits.items()} == {
        "train": ([1, 1], True),
        "eval": ([0, 1], True),
        "test": ([0, 0], False),
    }


@pytest.mark.parametrize(
    "change",
    [
        lambda root: (root / "cat/0.jpg").write_bytes(photo("other")),
        lambda root: (root / "cat/0.jpg").rename(root / "dog/moved.jpg"),
        lambda root: (root / "cat").rename(root / "kitten"),
        lambda root: (root / "cow").mkdir(),
    ],
)
def test_the_fingerprint_notices_a_change_and_no_clutter(tmp_path, change):
    before = fingerprint(lay(tmp_path, PETS), Options())
    assert fingerprint(lay(tmp_path, {".DS_Store": b"x"}), Options()) == before
    change(tmp_path)
    assert fingerprint(tmp_path, Options()) != before


def test_a_run_with_nothing_left_counts_the_reasons_in_words(tmp_path):
    with pytest.raises(imagerecords.DataError, match=r"left to write \(2 empty files\)"):
        imagerecords.convert(lay(tmp_path / "in", {"a/1.jpg": b"", "b/1.jpg": b""}), tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cat/annotations.xml", {}),
        ("labels", {}),
        ("labels.xlsx", {}),
        (".names", {"classes": ".names"}),
        ("list.dat", {"labels": "list.dat", "exclude": ["*.dat"]}),
    ],
)
def test_the_fingerprint_follows_any_file_that_could_be_read(tmp_path, name, options):
    options = Options.from_mapping(options)
    before = fingerprint(lay(lay(tmp_path, PETS), {name: "cat"}), options)
    assert fingerprint(tmp_path, options) == before
    assert fingerprint(lay(tmp_path, {name: "dog"}), options) != before


@pytest.mark.parametrize("place", ["outside", "in", "zip"])
def test_the_fingerprint_follows_the_class_names_that_a_reader_finds_beside_a_list(tmp_path, place):
    images, beside = lay(tmp_path / "in", ["x.jpg", "y.jpg"]), tmp_path / place
    lay(beside, {"list.txt": "x.jpg 0\ny.jpg 1\n"})
    if place == "zip":
        images = shutil.make_archive(tmp_path / "all", "zip", images)
    options = {"labels": "list.txt" if place == "in" else beside / "list.txt", "exclude": ["*.txt"]}
    prints = {fingerprint(images, Options.from_mapping(options))}
    for names in (["cat", "dog"], ["dog", "cat"]):
        lay(beside, {"synsets.txt": "\n".join(names)})
        assert imagerecords.convert(images, tmp_path / "out", replace=True, **options).class_names == names
        prints.add(fingerprint(images, Options.from_mapping(options)))
    assert len(prints) == 3
