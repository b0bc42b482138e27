import os
import pickle
import random
import struct
import tarfile
import zipfile
import zlib

import pytest

import imagerecords
from helpers import catalog, cli, lay, photo, shard_bytes, written
from imagerecords import DataError
from imagerecords.options import Options
from imagerecords.reasons import Rejection
from imagerecords.stages.fingerprint import fingerprint
from sources.packing import listing, pack, source_of

KINDS = ["zip", "tar", "tar.gz"]
ALL_KINDS = [*KINDS, "zip.stored", "zip.bzip2", "zip.lzma", "tar.bz2", "tar.xz"]
PHOTOS = {f"pets/{name}/{n}.jpg": photo((name, n)) for name in ("cat", "größe") for n in range(6)}
FILES = PHOTOS | {"pets/cat/bare": photo(0), "pets/README": b"Pets", "__MACOSX/pets/._cat": b"\0"}


def patch_directory(archive, offset, value):
    """Overwrites a field in the first entry of a zip's directory."""
    data = bytearray(archive.read_bytes())
    start = data.index(b"PK\x01\x02") + offset
    data[start : start + len(value)] = value
    archive.write_bytes(data)


@pytest.fixture(scope="module")
def from_folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("unpacked")
    (lay(root / "in", FILES) / "pets/empty").mkdir()
    imagerecords.convert(root / "in", root / "out", workers=1)
    return root / "out"


@pytest.mark.parametrize("kind", KINDS)
def test_an_archive_gives_the_dataset_of_its_folder(tmp_path, from_folder, kind):
    archive = pack(tmp_path / "download", [*reversed(FILES.items()), ("pets/empty", None)], kind)
    dataset = imagerecords.convert(archive, tmp_path / "out", workers=1)
    assert dataset.class_names == ["cat", "empty", "größe"]
    assert dataset.summary.written == 13
    assert shard_bytes(tmp_path / "out") == shard_bytes(from_folder)
    assert catalog(tmp_path / "out").keys() == catalog(from_folder).keys()
    assert sorted(os.listdir(tmp_path / "out")) == sorted(os.listdir(from_folder))


def test_a_table_inside_an_archive_labels_it(tmp_path):
    files = {"a.jpg": photo(1), "b.jpg": photo(2), "metadata.csv": b"file_name,label\na.jpg,cat\nb.jpg,dog\n"}
    imagerecords.convert(pack(tmp_path / "set.tgz", files.items(), "tar.gz"), tmp_path / "out", workers=1)
    assert written(tmp_path / "out", "label") == {"a.jpg": "cat", "b.jpg": "dog"}


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_every_compression_is_read_back(tmp_path, kind):
    files = {"empty": b"", "noise": random.Random(0).randbytes(200_000), "zeros": bytes(3_000_000)}
    assert listing(pack(tmp_path / "a", files.items(), kind)) == files


@pytest.mark.parametrize("kind", KINDS)
def test_names_are_only_names(tmp_path, kind):
    names = {
        "../../up.jpg": "up.jpg",
        f"{tmp_path}/absolute.jpg": f"{str(tmp_path)[1:]}/absolute.jpg",
        "C:\\pets\\cat\\1.jpg": "pets/cat/1.jpg",
        "./pets//dog/../cat/2.jpg": "pets/cat/2.jpg",
    }
    (tmp_path / "a/b").mkdir(parents=True)
    archive = pack(tmp_path / "a/b/set", [(name, name.encode()) for name in names], kind)
    assert listing(archive) == {path: name.encode() for name, path in names.items()}
    assert [path for path in tmp_path.rglob("*.*") if path.suffix != ".spool"] == []


@pytest.mark.parametrize("kind", KINDS)
def test_the_last_of_equal_names_wins_and_the_others_are_counted(tmp_path, kind):
    archive = pack(tmp_path / "a", [("a/1.jpg", b"old"), ("./a/1.jpg", b"new")], kind)
    assert listing(archive) == {"a/1.jpg": b"new", "a/1.jpg.~1~": "duplicate"}


@pytest.mark.parametrize("kind", KINDS)
def test_links_are_followed_inside_the_archive_only(tmp_path, kind):
    outside = lay(tmp_path, {"outside.jpg": b"outside"}) / "outside.jpg"
    links = {
        "cat/file": "../blobs/1",
        "cat/chain": "./file",
        "dog": "blobs/",
        "cat/loop": "..",
        "cat/self": "self",
        "cat/absolute": str(outside),
        "cat/rooted": "/file",
        "cat/up": "../../outside.jpg",
    }
    assert listing(pack(tmp_path / "a", [*links.items(), ("blobs/1", b"one")], kind)) == {
        **dict.fromkeys(["blobs/1", "cat/file", "cat/chain", "dog/1"], b"one"),
        **dict.fromkeys(["cat/self", "cat/absolute", "cat/rooted", "cat/up"], "unreadable"),
        "cat/loop/": "link_loop",
    }


def test_hard_links_and_names_that_are_not_utf8(tmp_path):
    folder = lay(tmp_path / "in", {"a/1.jpg": b"one"})
    os.link(folder / "a/1.jpg", os.fsencode(folder) + b"/caf\xe9.jpg")
    with tarfile.open(tmp_path / "a.tgz", "w:gz", format=tarfile.GNU_FORMAT) as archive:
        archive.add(folder, ".")
    assert listing(tmp_path / "a.tgz") == listing(folder) == {"a/1.jpg": b"one", "caf\\xe9.jpg": b"one"}


@pytest.mark.parametrize(("name", "encoding"), [("größe", "cp437"), ("größe", "utf-8"), ("кот", "cp866")])
def test_zip_names_without_the_utf8_flag(tmp_path, name, encoding):
    raw = name.encode(encoding)
    info = zipfile.ZipInfo("Q" * len(raw))
    if encoding == "cp866":
        info.extra = struct.pack("<HHBI", 0x7075, 5 + len(name.encode()), 1, zlib.crc32(raw)) + name.encode()
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        archive.writestr(info, b"one")
    patch_directory(tmp_path / "a", 46, raw)
    assert listing(tmp_path / "a") == {name: b"one"}


@pytest.mark.parametrize(("offset", "value", "word"), [(8, b"\1", "encrypted"), (10, b"\x09", "Deflate64")])
def test_members_that_cannot_be_inflated(tmp_path, offset, value, word):
    patch_directory(pack(tmp_path / "all", [("a/1.jpg", photo(1))], "zip"), offset, value)
    with pytest.raises(DataError, match=f"{word}.*Unpack it"):
        listing(tmp_path / "all")
    patch_directory(pack(tmp_path / "one", PHOTOS.items(), "zip"), offset, value)
    assert imagerecords.convert(tmp_path / "one", tmp_path / "out", workers=1).summary.written == 11
    assert word in catalog(tmp_path / "out")["pets/cat/0.jpg"]["detail"]


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_a_truncated_archive_is_never_taken_for_a_smaller_one(tmp_path, kind):
    whole = pack(tmp_path / "whole", PHOTOS.items(), kind).read_bytes()
    end = len(whole.rstrip(b"\0")) if kind == "tar" else len(whole)
    for length in [*range(512, end, 512), end - 1]:
        (tmp_path / "cut").write_bytes(whole[:length])
        with pytest.raises(DataError, match="cut short or damaged"):
            listing(tmp_path / "cut")


@pytest.mark.parametrize("kind", [kind for kind in ALL_KINDS if kind != "tar"])  # Tar has no checksum.
@pytest.mark.slow
def test_a_flipped_bit_never_gives_other_bytes_or_a_traceback(tmp_path, kind):
    files = {"a/1.jpg": photo(1), "b/2.jpg": photo(2)}
    whole, chance = pack(tmp_path / "whole", files.items(), kind).read_bytes(), random.Random(0)
    refused = 0
    for position in range(0, len(whole), 7):
        data = bytearray(whole)
        data[position] ^= 1 << chance.randrange(8)
        (tmp_path / "bad").write_bytes(data)
        try:
            assert set(listing(tmp_path / "bad").values()) <= set(files.values())
        except (imagerecords.ImageRecordsError, Rejection):
            refused += 1
    assert refused > 50


@pytest.mark.parametrize("kind", KINDS)
def test_a_worker_reads_members_without_listing(tmp_path, kind, monkeypatch):
    source = source_of(pack(tmp_path / "a", [(f"{n}.jpg", b"%d" % n) for n in range(500)], kind))
    entries = list(source.entries(lambda folder: True))
    monkeypatch.delattr(zipfile, "ZipFile")
    monkeypatch.delattr(tarfile, "TarFile")
    assert list(source.entries(lambda folder: True)) == entries
    sent = pickle.dumps(source)
    assert len(sent) < 1000
    assert pickle.loads(sent).read(entries[321]) == b"321"


def test_the_fingerprint_follows_the_archive_and_its_tables(tmp_path):
    archive, table = tmp_path / "a.tgz", tmp_path / "labels.csv"
    options, seen = Options.from_mapping({"labels": table}), set()
    for name, rows in [("cat/1.jpg", "a"), ("dog/1.jpg", "a"), (None, "b,c")]:
        if name:
            os.utime(pack(archive, [(name, photo(1))], "tar.gz"), (0, 0))
        if not table.exists() or not name:
            table.write_text(rows)
        seen |= {fingerprint(archive, options), fingerprint(archive, options)}
    assert len(seen) == 3
    assert sorted(os.listdir(tmp_path)) == ["a.tgz", "labels.csv"]


def test_the_command_names_what_is_wrong_with_a_file(tmp_path):
    lay(tmp_path, {"a.zip": "<html>Sign in</html>"})
    done = cli("convert", tmp_path / "a.zip", tmp_path / "out")
    assert (done.returncode, "no zip or tar archive" in done.stderr) == (2, True)
    os.truncate(pack(tmp_path / "a.tgz", PHOTOS.items(), "tar.gz"), 3000)
    done = cli("convert", tmp_path / "a.tgz", tmp_path / "out")
    assert (done.returncode, "cut short" in done.stderr) == (1, True)
    assert not (tmp_path / "out").exists()


def test_a_folder_of_archives_points_to_them(tmp_path):
    (tmp_path / "in").mkdir()
    pack(tmp_path / "in/pets.zip", PHOTOS.items(), "zip")
    with pytest.raises(DataError, match=r"(?s)no images.*archive"):
        imagerecords.convert(tmp_path / "in", tmp_path / "out")
