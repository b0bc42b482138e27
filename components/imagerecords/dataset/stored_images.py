"""Fetches stored images from where the catalog says they are, and decodes them at a reduced size."""

import functools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from PIL import Image

from imagerecords.dataset import catalog, names, tfrecord
from imagerecords.dataset.manifest import ImageInfo
from imagerecords.images import depth, metadata
from imagerecords.images.thumbnails import UNDECODABLE, Raw, reduced_values, to_rgb
from imagerecords.images.types import Pixels
from imagerecords.reasons import Reason, Rejection
from imagerecords.runners.prefetch import prefetched
from imagerecords.sources.base import Entry, Source
from imagerecords.storage import Location, prefetch

Result = TypeVar("Result")

LOCATION_COLUMNS = ("path", "size", "locator", "store", "offset", "length", "checksum")
MASK_COLUMNS = ("mask_store", "mask_offset", "mask_length", "mask_checksum")
LAYOUT_COLUMNS = ("format", "height", "width", "channels", "dtype")
VIEWABLE = (None, Reason.CONFLICTING_COPIES.value)
"""The reasons of rows whose images are shown. A user must see conflicting copies to choose their label."""

_OPEN_FILES = 64
_OPEN_OBJECTS = 256  # Opening one again costs a request.
_THREADS = 4
# A pixel costs this beside its bytes. A JPEG is decoded at an eighth of its size, and a PNG in full.
_PIXEL_COSTS = {"jpeg": 1 / 16, "raw": 0}


class _Place(NamedTuple):
    entry: Entry
    store: str | None
    offset: int
    length: int


@dataclass(frozen=True, kw_only=True)
class BlobLocator:
    """Reads the bytes of catalog rows from the source, the spool or a shard, and checks them."""

    source: Source
    spool: Location
    dataset: Location
    compression: str
    """The compression of the dataset's shards."""
    scratch: Location | None = None
    """The folder of the masks that this run has rendered."""
    is_deflated: bool = False
    """Whether all lie in shards that can only be read from the start."""

    def images(self, records: pa.Table, timeout: int = 0) -> Iterator[bytes | None]:
        """Yields the bytes that inspect approved for each row, or None if they are gone or have changed."""
        found = self._inflate(records) if self.is_deflated else self._fetch(records, timeout)
        with closing(found):
            for image, checksum in zip(found, catalog.column(records, "checksum"), strict=True):
                yield image if image is not None and xxhash.xxh3_64_intdigest(image) == checksum else None

    def images_at(self, table: pa.Table, rows: Sequence[int]) -> Iterator[bytes | None]:
        """Yields the images in some rows of the catalog. A row that was left out has None."""
        records = table.select(["reason", *LOCATION_COLUMNS]).take(pa.array(rows, pa.int64()))
        can_show = [reason in VIEWABLE for reason in catalog.column(records, "reason")]
        found = self.images(records.filter(pa.array(can_show, pa.bool_())))
        return (next(found) if each else None for each in can_show)

    def masks(self, records: pa.Table, timeout: int = 0) -> Iterator[bytes | None]:
        """Yields each row's masks as one encoded feature: empty if it has none, and None if they are gone."""
        if "mask_store" not in records.column_names:  # The dataset is finished, so they follow the images.
            records = records.append_column("mask_store", records["store"])
            records = records.append_column("mask_offset", pc.add(records["offset"], records["length"]))
        has_masks = records["mask_length"].is_valid()
        places = records.select([*LOCATION_COLUMNS[:3], *MASK_COLUMNS]).rename_columns(LOCATION_COLUMNS)
        found = replace(self, spool=self.scratch or self.spool).images(places.filter(has_masks), timeout)
        return (next(found) if has else b"" for has in has_masks.to_pylist())

    def _file(self, store: str) -> Location:
        return (self.dataset if store.startswith(names.SPLIT_PREFIX) else self.spool) / store

    def _fetch(self, records: pa.Table, timeout: int) -> Generator[bytes | None, None, None]:
        columns = (catalog.column(records, name) for name in LOCATION_COLUMNS[:-1])
        places = (
            _Place(Entry(path, size, 0, locator), store, offset, length)
            for path, size, locator, store, offset, length in zip(*columns, strict=True)
        )
        stores = records["store"].unique().to_pylist()
        remote = any((self.source if store is None else self._file(store)).is_remote for store in stores)
        are_objects = all(self._file(store).is_remote for store in stores if store)
        # A file closes once it has left this cache, and no thread is reading it.
        keep_open = functools.lru_cache(_OPEN_OBJECTS if are_objects else _OPEN_FILES)
        open_file = keep_open(lambda store: self._file(store).open_ranges())
        read = functools.partial(self._read, open_file)
        try:
            yield from prefetched(read, places, attrgetter("length"), remote=remote, seconds=timeout)
        finally:
            open_file.cache_clear()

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

    def _inflate(self, records: pa.Table) -> Generator[bytes | None, None, None]:
        """Reads each shard once. Unless the rows are in their stored order, all their bytes are held."""
        order = stored_order(records)
        if (np.diff(order) < 0).any():
            yield from _restore_order(self._inflate(records.take(order)), order)
            return
        places = zip(*(catalog.column(records, name) for name in ("store", "offset", "length")), strict=True)
        for store, wanted in groupby(places, itemgetter(0)):
            shard = self._file(store)
            stream = tfrecord.RecordFile(shard, self.compression, shard.stat().size).records()
            record, end = b"", 0
            for _, offset, length in wanted:
                while end <= offset and (record := next(stream, b"")):
                    end += tfrecord.FRAME_BYTES + len(record)
                start = offset - (end - tfrecord.FOOTER_BYTES - len(record))
                yield record[start : start + length]


def decoding_cost(entry: dict[str, Any]) -> float:
    """Returns the cost of decoding a catalog's row, in bytes of JPEG. A core decodes 70 MB a second."""
    pixels = (entry["height"] or 0) * (entry["width"] or 0)
    return float((entry["length"] or entry["size"] or 0) + pixels * _PIXEL_COSTS.get(entry["format"], 1))


def raw_layout(entry: dict[str, Any], image: ImageInfo) -> Raw | None:
    if entry["format"] != "raw" and not image.holds_values:
        return None
    shape, dtype = (entry["height"], entry["width"], entry["channels"]), entry["dtype"] or image.dtype
    return Raw(shape, dtype, image.value_range, bool(image.alpha), is_png=entry["format"] == "png")


def records_at(table: pa.Table, rows: catalog.Rows) -> pa.Table:
    """Returns all that `StoredImages` needs to know of these rows, which is small enough for a task."""
    return table.select([*LOCATION_COLUMNS, *LAYOUT_COLUMNS]).take(rows)


def stored_order(records: pa.Table) -> catalog.Rows:
    """Returns the order in which these rows lie in their files, which is the quickest to read."""
    order = pc.sort_indices(records, sort_keys=[("store", "ascending"), ("offset", "ascending")])
    return np.asarray(order, np.int64)


def _restore_order(results: Iterable[Result], order: catalog.Rows) -> list[Result]:
    return [result for _, result in sorted(zip(order.tolist(), results, strict=True), key=itemgetter(0))]


@dataclass(frozen=True)
class StoredImages:
    """The images of a conversion that is under way, or of a finished dataset. Workers can be sent it."""

    blobs: BlobLocator
    image: ImageInfo

    def stored(self, records: pa.Table) -> list[bytes | None]:
        """Returns the bytes of a few records, or None for one that is missing or damaged."""
        order = stored_order(records)
        return _restore_order(self.blobs.images(records.take(order)), order)

    def map_values(
        self, use: Callable[[Pixels], Result], records: pa.Table, least_side: int
    ) -> list[Result | None]:
        """Applies `use` to each record's values, on a few threads. A damaged record gives None."""

        def decode(job: tuple[bytes | None, dict[str, Any]]) -> Result | None:
            data, entry = job
            if data is None:
                return None
            try:
                values = reduced_values(data, least_side, self.image.channels, raw_layout(entry, self.image))
            except UNDECODABLE:
                return None
            return use(values)

        order = stored_order(records)
        records = records.take(order)
        jobs = zip(self.blobs.images(records), records.select(LAYOUT_COLUMNS).to_pylist(), strict=True)
        # Few images are held at once. Raw pixels gain nothing from threads, and take the most room.
        share = prefetch.BYTES // (1 if self.image.encoding == "raw" else _THREADS)
        return _restore_order(prefetch.ahead(decode, jobs, lambda _: share), order)

    def map_images(
        self, use: Callable[[Image.Image], Result], records: pa.Table, least_side: int
    ) -> list[Result | None]:
        """Works like `map_values`, on the RGB image that a viewer shows."""
        value_range, alpha = self.image.value_range, bool(self.image.alpha)
        return self.map_values(
            lambda values: use(to_rgb(depth.viewable(values, value_range, alpha=alpha))), records, least_side
        )
