"""A file appears whole or not at all."""

import errno
import os
import stat

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from full_disk import full_disk
from imagerecords.storage import Location

pytestmark = pytest.mark.slow


@pytest.fixture
def file(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    return Location.of(tmp_path / "file")


@pytest.mark.parametrize("size", [2000, 3 << 20])
def test_a_full_disk_keeps_the_old_file_and_names_it(file, tmp_path, size):
    with pytest.raises(OSError, match="File too large") as raised, full_disk(1000):
        file.write_bytes(bytes(size))
    assert (raised.value.errno, raised.value.filename) == (errno.EFBIG, file.path)
    assert (file.read_bytes(), os.listdir(tmp_path)) == (b"old", ["file"])


def test_a_full_disk_is_named_through_arrow_too(file):
    with pytest.raises(OSError, match=file.path), full_disk(1000), file.open_atomic() as stream:
        pq.write_table(pa.table({"noise": [os.urandom(2 << 20)]}), stream)
    assert file.read_bytes() == b"old"


def test_an_interrupted_writer_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), Location.of(tmp_path / "new").open_atomic():
        raise KeyboardInterrupt
    assert os.listdir(tmp_path) == []


def test_of_two_writers_the_later_wins_and_neither_shows_before(file):
    with file.open_atomic() as slow:
        slow.write(b"slow and long")
        slow.flush()
        assert (file.read_bytes(), list(file.parent.children())) == (b"old", [file])
        file.write_bytes(b"quick")
    assert file.read_bytes() == b"slow and long"


def test_a_link_and_a_mode_are_kept_and_a_new_file_follows_the_umask(file, tmp_path):
    os.chmod(file.path, 0o600)
    (tmp_path / "link").symlink_to("file")
    for name in ("link", "n" * 255):
        Location.of(tmp_path / name).write_bytes(b"new")
    assert (tmp_path / "link").is_symlink()
    assert (file.read_bytes(), stat.S_IMODE(os.stat(file.path).st_mode)) == (b"new", 0o600)
    (tmp_path / "plain").touch()
    assert (tmp_path / ("n" * 255)).stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_an_open_descriptor_is_written_directly(file):
    with open(file.path, "a+b") as redirected:
        Location.of(f"/dev/fd/{redirected.fileno()}").write_bytes(b" and new")
        redirected.seek(0)
        assert redirected.read() == b"old and new"
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe:
        Location.of(f"/dev/fd/{writing}").write_bytes(b"piped")
        os.close(writing)
        assert pipe.read() == b"piped"
