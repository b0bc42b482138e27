"""Names in a zip that does not state their encoding."""

import pytest

import imagerecords
from helpers import cli, photo, written
from imagerecords import DataError
from sources.packing import pack, pack_in_code_page


def photos(*classes):
    return {f"{name}/1.jpg": photo(name) for name in classes}


def doubts(dataset):
    return [warning for warning in dataset.summary.warnings if "--text-encoding" in warning]


@pytest.mark.parametrize(
    ("encoding", "classes"),
    [("gbk", ["狗", "猫"]), ("cp932", ["表", "裏"]), ("cp866", ["кот", "пёс"]), ("cp437", ["größe", "thé"])],
)
def test_code_page_437_is_pointed_out_until_the_encoding_is_named(tmp_path, encoding, classes):
    archive = pack_in_code_page(tmp_path / "a.zip", photos(*classes), encoding)
    if encoding == "cp437":
        [warning] = doubts(imagerecords.convert(archive, tmp_path / "out"))
    else:
        with pytest.raises(DataError, match="looks garbled") as raised:
            imagerecords.convert(archive, tmp_path / "out")
        warning = str(raised.value)
    assert "a.zip were read as code page 437" in warning
    assert repr(f"{classes[0]}/1.jpg".encode(encoding).decode("cp437")) in warning
    named = imagerecords.convert(archive, tmp_path / "out", text_encoding=encoding)
    assert (named.class_names, doubts(named)) == (classes, [])


def test_the_command_refuses_and_its_workers_read_the_named_encoding(tmp_path):
    archive = pack_in_code_page(tmp_path / "a.zip", photos("狗", "鸟"), "gbk")
    assert "looks garbled. The names in a.zip" in cli("check", archive, "--workers", 1).stderr
    cli("convert", archive, tmp_path / "out", "--text-encoding", "gbk", "--workers", 1)
    assert written(tmp_path / "out", "label") == {"狗/1.jpg": "狗", "鸟/1.jpg": "鸟"}


def test_a_rerun_does_not_take_one_members_image_for_anothers(tmp_path):
    """One letter is C2 in cp1251 and F7 in KOI8-R, and the files have one size."""
    pictures = [photo(n).ljust(2000, b"\0") for n in range(3)]
    files = {"a/\xc2.jpg": pictures[0], "a/\xf7.jpg": pictures[1], "b/1.jpg": pictures[2]}
    archive = pack_in_code_page(tmp_path / "a.zip", files, "latin-1")
    imagerecords.convert(archive, tmp_path / "out", text_encoding="cp1251")
    for out in ("out", "fresh"):
        imagerecords.convert(archive, tmp_path / out, text_encoding="koi8_r")
    assert written(tmp_path / "out", "sha256") == written(tmp_path / "fresh", "sha256")


def test_names_that_state_their_encoding_keep_it(tmp_path):
    archive = pack(tmp_path / "a.zip", photos("狗", "猫").items(), "zip")
    dataset = imagerecords.convert(archive, tmp_path / "out", text_encoding="cp1251")
    assert (dataset.class_names, doubts(dataset)) == (["狗", "猫"], [])


@pytest.mark.parametrize("encoding", [None, "gbk", "utf-16"])
def test_utf_8_names_outlive_an_encoding_that_cannot_be_theirs(tmp_path, encoding):
    archive = pack_in_code_page(tmp_path / "a.zip", photos("狗", "猫"), "utf-8")
    dataset = imagerecords.convert(archive, tmp_path / "out", text_encoding=encoding)
    assert (dataset.class_names, doubts(dataset)) == (["狗", "猫"], [])


def test_names_that_fit_utf_8_too_follow_the_flag_with_a_warning(tmp_path):
    archive = pack_in_code_page(tmp_path / "a.zip", photos("other", "猫"), "gbk")
    dataset = imagerecords.convert(archive, tmp_path / "out", text_encoding="gbk")
    assert dataset.class_names == ["other", "猫"]
    assert "could be UTF-8, which gives 'è/1.jpg'" in doubts(dataset)[0]


def test_an_encoding_that_does_not_fit_is_refused(tmp_path):
    archive = pack_in_code_page(tmp_path / "a.zip", photos("größe", "thé"), "cp437")
    with pytest.raises(DataError, match=r"th\\x82/1.jpg in a.zip is not gbk text"):
        imagerecords.convert(archive, tmp_path / "out", text_encoding="gbk")


def test_a_table_that_fits_no_garbled_name_points_to_the_encoding(tmp_path):
    archive = pack_in_code_page(tmp_path / "a.zip", {"狗.jpg": photo(1), "鸟.jpg": photo(2)}, "gbk")
    labels = {"狗.jpg": "dog", "鸟.jpg": "bird"}
    with pytest.raises(DataError, match="code page 437"):
        imagerecords.convert(archive, tmp_path / "out", labels=labels)
    imagerecords.convert(archive, tmp_path / "out", labels=labels, text_encoding="gbk")
    assert written(tmp_path / "out", "label") == labels
