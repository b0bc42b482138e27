"""Local copies keep to their limit, and never vanish under a process that was given them."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from imagerecords.errors import UsageError
from imagerecords.reader import shard_cache

LIMIT = "IMAGERECORDS_COPIES_LIMIT"
A, B, C, D = (letter * 32 for letter in "abcd")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGERECORDS_LOCAL_DIR", str(tmp_path))
    monkeypatch.setenv(LIMIT, "3kB")
    return shard_cache.folder()


def leave(folder, *names):
    """Leaves a kilobyte under each name, the first used longest ago."""
    for second, name in enumerate(names):
        (folder / name).write_bytes(bytes(1000))
        os.utime(folder / name, (second, second))


def left(folder):
    return {file.name for file in folder.iterdir() if file.suffix not in (".lock", ".lease")}


def test_the_copies_used_longest_ago_make_way_and_no_other_file(folder):
    leave(folder, "notes.txt", f"{B}.0f.part", C, A)
    assert shard_cache.reserve({D: 2000})
    assert left(folder) == {"notes.txt", A}


def test_what_cannot_fit_deletes_nothing_until_the_limit_is_raised_or_passed(folder, monkeypatch):
    leave(folder, A)
    assert not shard_cache.reserve({B: 3001})
    monkeypatch.setenv(LIMIT, "5kB")
    assert shard_cache.reserve({B: 3001})
    assert left(folder) == {A}
    assert shard_cache.reserve({C: 9000}, past_the_limit=True)
    assert not left(folder)


def test_a_process_keeps_its_copies_and_its_room_until_it_is_killed(folder):
    leave(folder, A)
    program = (
        f"from imagerecords.reader.shard_cache import *; print(reserve({ {A: 1000, B: 1000} })); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", program], text=True, **pipes) as other:
        assert other.stdout.readline() == "True\n"
        assert not shard_cache.reserve({C: 1001})
        assert left(folder) == {A}
        other.kill()
    assert shard_cache.reserve({C: 3000})
    assert not left(folder)
    assert not shard_cache.reserve({D: 1})


def test_copies_take_half_the_disk_and_at_most_50_gb_by_default(monkeypatch):
    monkeypatch.delenv(LIMIT)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=20 * 10**9))
    assert [shard_cache.reserve({A: size}) for size in (10**10 + 1, 10**10)] == [False, True]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**12))
    assert [shard_cache.reserve({B: size}) for size in (4 * 10**10 + 1, 4 * 10**10)] == [False, True]


def test_a_limit_that_is_no_size_is_refused(monkeypatch):
    monkeypatch.setenv(LIMIT, "plenty")
    with pytest.raises(UsageError, match=f"{LIMIT}=plenty will not do"):
        shard_cache.reserve({A: 1})
