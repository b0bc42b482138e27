"""Brings shards from a store to the local disk, where TensorFlow can read them.

TensorFlow knows no s3://, and a copy spares each later epoch the network.
"""

import errno
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import xxhash

from imagerecords.errors import DataError
from imagerecords.reader import copies
from imagerecords.storage import Location
from imagerecords.storage.connections import endpoint_of
from imagerecords.storage.local_cache import cache_key

_SHARDS_AT_ONCE = 8


@dataclass(frozen=True, kw_only=True)
class ShardFile:
    location: Location
    num_bytes: int
    checksum: str | None = None
    """Foreign records have none, and are known by their address and time."""


def fetch_copies(files: Sequence[ShardFile]) -> list[Location]:
    """Returns where to read each file: from copies if they all fit, and else where it is."""
    in_place = [file.location for file in files]
    remote = list(dict.fromkeys(file for file in files if file.location.is_remote))
    if not remote:
        return in_place
    folder = copies.folder()
    with ThreadPoolExecutor(_SHARDS_AT_ONCE) as threads:
        paths = dict(zip(remote, (folder / name for name in threads.map(_name, remote)), strict=True))
        try:
            if not copies.reserve({path.name: file.num_bytes for file, path in paths.items()}):
                return in_place
            list(threads.map(_fetch, paths, paths.values()))
        except OSError as problem:
            if problem.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            return in_place  # A quota, or another program, has taken the room.
    return [Location.of(paths.get(file, file.location)) for file in files]


def _name(file: ShardFile) -> str:
    """Names a copy by its content, so that replacing a dataset cannot disturb a process that reads it."""
    location = file.location
    content = file.checksum or (location.uri, endpoint_of(location.scheme), location.stat().mtime_ns)
    return cache_key(content, file.num_bytes)[:32]


def _is_there(file: ShardFile, copy: Path) -> bool:
    return copy.exists() and copy.stat().st_size == file.num_bytes


def _fetch(file: ShardFile, copy: Path) -> None:
    """Downloads the file, while other processes wait. The copy has its name only once it is checked."""
    if _is_there(file, copy):
        return
    with copies.locked(Path(f"{copy}.lock")):  # This only saves a second download.
        if _is_there(file, copy):
            return
        for abandoned in copy.parent.glob(f"{copy.name}.*.part"):
            abandoned.unlink(missing_ok=True)
        _download(file, copy)


def _download(file: ShardFile, copy: Path) -> None:
    checksum = xxhash.xxh3_128()
    with copies.writing(copy) as target:
        for block in file.location.blocks():
            checksum.update(block)
            target.write(block)
        if target.tell() != file.num_bytes or file.checksum not in (None, checksum.hexdigest()):
            raise DataError(
                f"The shard {file.location} is damaged, or was replaced just now: its checksum differs. "
                "Try again, restore it, or convert the images again."
            )
        target.flush()
        os.fsync(target.fileno())
