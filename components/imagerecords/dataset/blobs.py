"""Fetches a stored image from where the catalog says it is: the source, the spool or an older shard."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from imagerecords.dataset import catalog, names, tfrecord
from imagerecords.images import metadata
from imagerecords.reasons import Reason, Rejection
from imagerecords.runners.prefetch import prefetched
from imagerecords.sources.base import Entry, Source
from imagerecords.storage import Location

LOCATION_COLUMNS = ("path", "size", "locator", "store", "offset", "length", "checksum")
VIEWABLE = (None, Reason.CONFLICTING_COPIES.value)
"""The reasons of rows whose images are shown. A user must see conflicting copies to choose their label."""
MASK_COLUMNS = ("mask_store", "mask_offset", "mask_length", "mask_checksum")

_OPEN_FILES = 64
_OPEN_OBJECTS = 256  # Opening one again costs a request.


class _Place(NamedTuple):
    entry: Entry
    store: str | None
    offset: int
    length: int


@dataclass(frozen=True, kw_only=True)
class BlobLocator:
    """Reads the stored bytes of catalog rows, and checks them against the rows' checksums."""

    source: Source
    spool: Location
    dataset: Location
    compression: str
    """The compression of the dataset's shards."""
    scratch: Location | None = None
    """The folder of the masks that this run has rendered."""

    def images(self, records: pa.Table, timeout: int = 0) -> Iterator[bytes | None]:
        """Yields the bytes that inspect approved for each row, or None if they are gone or have changed."""
        *columns, checksums = (catalog.column(records, name) for name in LOCATION_COLUMNS)
        places = (
            _Place(Entry(path, size, 0, locator), store, offset, length)
            for path, size, locator, store, offset, length in zip(*columns, strict=True)
        )
        stores = records["store"].unique().to_pylist()
        remote = any((self.source if store is None else self._file(store)).is_remote for store in stores)
        are_objects = all(self._file(store).is_remote for store in stores if store)
        # A file closes once it has left this cache, and no thread is reading it.
        open_file = functools.lru_cache(_OPEN_OBJECTS if are_objects else _OPEN_FILES)(self._open)
        read = functools.partial(self._read, open_file)
        try:
            images = prefetched(read, places, attrgetter("length"), remote=remote, seconds=timeout)
            for image, checksum in zip(images, checksums, strict=True):
                yield image if image is not None and xxhash.xxh3_64_intdigest(image) == checksum else None
        finally:
            open_file.cache_clear()

    def of_catalog(self, table: pa.Table) -> Callable[[Sequence[int]], Iterator[bytes | None]]:
        """Returns a reader of the images in some rows of the catalog. A row that was left out has None."""

        def images_at(rows: Sequence[int]) -> Iterator[bytes | None]:
            records = table.select(["reason", *LOCATION_COLUMNS]).take(pa.array(rows, pa.int64()))
            can_show = [reason in VIEWABLE for reason in catalog.column(records, "reason")]
            found = self.images(records.filter(pa.array(can_show, pa.bool_())))
            return (next(found) if each else None for each in can_show)

        return images_at

    def masks(self, records: pa.Table, timeout: int = 0) -> Iterator[bytes | None]:
        """Yields each row's masks as one encoded feature: empty if it has none, and None if they are gone."""
        if "mask_store" not in records.column_names:  # The dataset is finished, so they follow the images.
            records = records.append_column("mask_store", records["store"])
            records = records.append_column("mask_offset", pc.add(records["offset"], records["length"]))
        has_masks = records["mask_length"].is_valid()
        places = records.select([*LOCATION_COLUMNS[:3], *MASK_COLUMNS]).rename_columns(LOCATION_COLUMNS)
        found = replace(self, spool=self.scratch or self.spool).images(places.filter(has_masks), timeout)
        return (next(found) if has else b"" for has in has_masks.to_pylist())

    def masks_of_catalog(self, table: pa.Table) -> Callable[[Sequence[int]], Iterator[bytes | None]]:
        return lambda rows: self.masks(table.take(pa.array(rows, pa.int64())))

    def _file(self, store: str) -> Location:
        return (self.dataset if store.startswith(names.SPLIT_PREFIX) else self.spool) / store

    def _open(self, store: str) -> pa.NativeFile:
        return self._file(store).open_ranges()

    def _read(self, open_file: Callable[[str], pa.NativeFile], place: _Place) -> bytes | None:
        """Returns the bytes at a place, unchecked, or None if they are gone.

        A source that is longer than its stored image has metadata, which is cut here so as to spare a copy.
        """
        entry, store, offset, length = place
        try:
            if store is None:
                data = self.source.read(entry)
                return metadata.strip(data, length) if len(data) > length else data
            compression = self.compression if store.startswith(names.SPLIT_PREFIX) else "none"
            return tfrecord.read_range(open_file(store).read_at, compression, offset, length)
        except (Rejection, FileNotFoundError):
            return None
