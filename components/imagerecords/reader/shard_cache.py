"""Keeps local copies of shards in a folder that processes share, and evicts old ones at its limit.

TensorFlow knows no s3://, and a copy spares each later epoch the network.

TensorFlow opens a copy by its name whenever a pass reaches it, and an iterator outlives its dataset. So a
process lists the copies that it was given in a lease, and they stay for as long as it lives.
"""

import atexit
import errno
import functools
import os
import re
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import xxhash
from filelock import FileLock, Timeout

from imagerecords.dataset.tfrecord import RecordFile
from imagerecords.errors import DataError, UsageError
from imagerecords.options import values
from imagerecords.reader.selection import Shard
from imagerecords.storage import Location, local_cache
from imagerecords.storage.local_cache import cache_key

_SHARDS_AT_ONCE = 8

_LIMIT_VARIABLE = "IMAGERECORDS_COPIES_LIMIT"
_USUAL_LIMIT = 50 * 10**9
_SPARE_BYTES = 256 << 20
# This matches a copy, its lock, and what a killed download has left.
_COPY = re.compile(r"([0-9a-f]{32})(\.lock|\.\w+\.part)?")


def fetch_copies(files: Sequence[RecordFile]) -> list[Location]:
    """Returns where to read each file: from copies if they all fit, and else where it is."""
    if remote := list(dict.fromkeys(file for file in files if file.location.is_remote)):
        here = folder()
        with ThreadPoolExecutor(_SHARDS_AT_ONCE) as threads, unless_full():
            paths = dict(zip(remote, (here / name for name in threads.map(_name, remote)), strict=True))
            if reserve({path.name: file.num_bytes for file, path in paths.items()}):
                list(threads.map(_fetch, paths, paths.values()))
                return [Location.of(paths.get(file, file.location)) for file in files]
    return [file.location for file in files]


def _checksum(file: RecordFile) -> str | None:
    """Foreign records have none, and are known by their address and time."""
    return file.checksum if isinstance(file, Shard) else None


def _name(file: RecordFile) -> str:
    """Names a copy by its content, so that replacing a dataset cannot disturb a process that reads it."""
    location = file.location
    content = _checksum(file) or (location.uri, location.endpoint, location.stat().mtime_ns)
    return cache_key(content, file.num_bytes)[:32]


def _fetch(file: RecordFile, copy: Path) -> None:
    """Downloads the file, while other processes wait. The copy has its name only once it is checked."""
    with locked(Path(f"{copy}.lock")):  # This only saves a second download.
        if copy.exists() and copy.stat().st_size == file.num_bytes:
            return
        checksum = xxhash.xxh3_128()
        with writing(copy, is_locked=True) as target:
            for block in file.location.blocks():
                checksum.update(block)
                target.write(block)
            if target.tell() != file.num_bytes or _checksum(file) not in (None, checksum.hexdigest()):
                raise DataError(
                    f"The shard {file.location} is damaged, or was replaced just now: its checksum differs. "
                    "Try again, restore it, or convert the images again."
                )


@contextmanager
def unless_full() -> Iterator[None]:
    """Ends the block quietly if a quota, or another program, has taken the room."""
    try:
        yield
    except OSError as problem:
        if problem.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise


def folder() -> Path:
    return Path(local_cache.local_folder("shards").path)


def reserve(wanted: Mapping[str, int], *, past_the_limit: bool = False) -> bool:
    """Makes room for copies of these names and sizes, and keeps them while this process lives.

    If they do not fit, it deletes nothing and returns false.
    """
    here = folder()
    with locked(here / "folder.lock") as is_alone:
        files, sizes, used_at = _contents(here)
        kept = _leased(here) | dict(wanted)
        needed = sum(kept.values())
        room = shutil.disk_usage(here).free + sum(sizes.values())
        limit = min(_limit(room), room - _SPARE_BYTES)
        idle = sorted(sizes.keys() - kept.keys(), key=used_at.__getitem__)
        if not is_alone:  # Another process may be taking any of them just now.
            needed, idle = needed + sum(sizes[name] for name in idle), []
        is_complete = all(sizes.get(name, -1) >= size for name, size in wanted.items())
        if needed > (room if past_the_limit else limit) and not is_complete:
            return False
        total = needed + sum(sizes[name] for name in idle)
        for name in idle:
            if total > limit:
                total -= sizes[name]
                for file in files[name]:
                    file.unlink(missing_ok=True)
        _add_to_lease(here, wanted)
    return True


@contextmanager
def locked(file: Path) -> Iterator[bool]:
    """Waits for the lock, and tells whether it is held. A file system without locks does without."""
    with ExitStack() as held:
        lock = FileLock(file)
        with suppress(OSError, NotImplementedError):
            held.enter_context(lock)
        yield lock.is_locked


@contextmanager
def writing(copy: Path, *, is_locked: bool = False) -> Iterator[BinaryIO]:
    """Opens a new file, which takes the copy's name only if the block ends without an error.

    Under a lock that keeps other writers out, it first deletes what killed ones have left.
    """
    for abandoned in copy.parent.glob(f"{copy.name}.*.part") if is_locked else ():
        abandoned.unlink(missing_ok=True)
    part = Path(f"{copy}.{uuid.uuid4().hex}.part")
    try:
        with part.open("wb") as target:
            yield target
            target.flush()
            os.fsync(target.fileno())
        part.replace(copy)
    finally:
        part.unlink(missing_ok=True)


def _limit(room: int) -> int:
    if not (given := os.environ.get(_LIMIT_VARIABLE)):
        return min(_USUAL_LIMIT, room // 2)
    try:
        return 0 if given == "0" else values.byte_count(given)
    except ValueError:
        raise UsageError(f"{_LIMIT_VARIABLE}={given} will not do: give a size such as 200GB, or 0.") from None


def _contents(here: Path) -> tuple[dict[str, list[Path]], dict[str, int], dict[str, int]]:
    """Returns each copy's files, their size, and when it was last used."""
    files: dict[str, list[Path]] = defaultdict(list)
    sizes: dict[str, int] = defaultdict(int)
    used_at: dict[str, int] = defaultdict(int)
    for file in here.iterdir():
        with suppress(FileNotFoundError):  # A download has just ended.
            if match := _COPY.fullmatch(file.name):
                name, status = match[1], file.stat()
                files[name].append(file)
                sizes[name] += status.st_size
                used_at[name] = max(used_at[name], status.st_mtime_ns)
    return files, sizes, used_at


def _leased(here: Path) -> dict[str, int]:
    """Returns the names and sizes that living processes hold, and deletes the leases of the dead."""
    held: dict[str, int] = {}
    for lease in here.glob("*.lease"):
        with suppress(Timeout, OSError, NotImplementedError), FileLock(f"{lease}.lock", blocking=False):
            _end(lease)  # Its process would hold the lock if it were alive.
            continue
        with suppress(FileNotFoundError):
            held |= {name: int(size) for name, size in re.findall(r"(\w{32}) (\d+)\n", lease.read_text())}
    return held


def _add_to_lease(here: Path, wanted: Mapping[str, int]) -> None:
    lease, _ = _own_lease(here, os.getpid())
    known = lease.read_text() if lease.exists() else ""
    lines = {f"{name} {size}\n" for name, size in wanted.items()} - set(known.splitlines(keepends=True))
    with lease.open("a") as file:
        file.writelines(lines)
    for name in wanted:
        with suppress(OSError):
            os.utime(here / name)


@functools.cache
def _own_lease(here: Path, process: int) -> tuple[Path, object]:
    """Returns this process's lease, and the lock on it, which the cache keeps until the process ends."""
    lease = here / f"{uuid.uuid4().hex}.lease"
    lock = FileLock(f"{lease}.lock", thread_local=False)
    with suppress(OSError, NotImplementedError):
        lock.acquire()
    atexit.register(lambda: _end(lease) if os.getpid() == process else None)
    return lease, lock


def _end(lease: Path) -> None:
    for file in (lease, Path(f"{lease}.lock")):
        with suppress(OSError):
            file.unlink()
