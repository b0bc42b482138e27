"""Past a limit the refusal is clear, and costs no memory: the command runs under a cap."""

import gzip
import os
import resource
import struct
import tarfile

import pytest

from helpers import catalog, cli, lay, photo
from imagerecords import DataError, limits
from imagerecords.reasons import Rejection
from sources.packing import listing, pack, source_of

pytestmark = pytest.mark.slow

PHOTOS = {f"{name}/{n}.jpg": photo((name, n)) for name in ("cat", "dog") for n in range(3)}
HUGE = 6 << 30


def convert_capped(images, out):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (limits.FILE_BYTES,) * 2)

    return cli("convert", images, out, "--workers", 1, preexec_fn=cap, timeout=60)


def header(name, size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


def folder_with_huge_files(path):
    for name in ("cat/huge.jpg", "cat/film.mp4"):
        os.truncate(lay(path, PHOTOS | {name: b""}) / name, HUGE)


def tar_with_huge_files(path):
    with path.open("wb") as file:
        for name in ("cat/huge.jpg", "cat/film.mp4"):
            file.write(header(name, HUGE))
            file.seek(HUGE, os.SEEK_CUR)
        file.write(pack(path.with_name("rest"), PHOTOS.items(), "tar").read_bytes())


@pytest.mark.parametrize("make", [folder_with_huge_files, tar_with_huge_files])
def test_a_huge_image_is_rejected_unread_and_a_huge_film_is_ignored(tmp_path, make):
    make(tmp_path / "in")
    done = convert_capped(tmp_path / "in", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert "cat/huge.jpg: it has 6.0 GiB, and the limit for a file is 2.0 GiB" in done.stderr
    assert catalog(tmp_path / "out")["cat/film.mp4"]["status"] == "ignored"


def zip_that_claims(path, size, kind="zip"):
    data = bytearray(pack(path, [(f"a/{n}.jpg", bytes(1 << 20)) for n in range(3)], kind).read_bytes())
    at = 0
    while at := data.find(b"PK\x01\x02", at) + 1:
        struct.pack_into("<I", data, at + 23, size)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: zip_that_claims(path, 2_000_000_000), "decompression bomb"),
        (lambda path: path.write_bytes(gzip.compress(header("a/1.jpg", HUGE))), "decompression bomb"),
        (lambda path: path.write_bytes(gzip.compress(header("name", HUGE, b"L"))), "impossible length"),
        (lambda path: pack(path, [("a/" * 200_000 + "1.jpg", b"")], "tar.gz"), "more than 100 deep"),
    ],
)
def test_a_bomb_is_refused_from_its_headers(tmp_path, make, message):
    make(tmp_path / "bomb")
    done = convert_capped(tmp_path / "bomb", tmp_path / "out")
    assert done.returncode == 1
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", ["zip", "zip.bzip2", "zip.lzma"])
def test_a_member_is_not_inflated_past_its_stated_size(tmp_path, kind):
    with pytest.raises(Rejection, match="checksum"):
        listing(zip_that_claims(tmp_path / "a", 100, kind))


def test_links_that_multiply_are_refused(tmp_path):
    links = [(f"{level}/{side}", f"../{level + 1}") for level in range(40) for side in "ab"]
    with pytest.raises(DataError, match="repeat its folders"):
        listing(pack(tmp_path / "a", [*links, ("40/1.jpg", b"")], "tar"))


@pytest.mark.parametrize("kind", ["folder", "zip", "tar"])
def test_folder_depth(tmp_path, kind):
    def nested(depth):
        files, path = {"d/" * depth + "1.jpg": b"one"}, tmp_path / str(depth)
        return lay(path, files) if kind == "folder" else pack(path, files.items(), kind)

    assert listing(nested(100)) == {"d/" * 100 + "1.jpg": b"one"}
    too_deep = nested(101)
    with pytest.raises(DataError, match=r"more than 100 deep.*--exclude"):
        listing(too_deep)
    assert [entry.path for entry in source_of(too_deep).entries(lambda folder: False)] == ["d/"]
