"""Decodes stored images at a reduced size, for statistics, embeddings and previews."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from imagerecords.dataset import catalog, tfrecord
from imagerecords.dataset.blobs import LOCATION_COLUMNS, BlobLocator
from imagerecords.dataset.foreign.record_file import RecordFile
from imagerecords.dataset.manifest import ImageInfo
from imagerecords.images import depth
from imagerecords.images.thumbnails import UNDECODABLE, Raw, reduced_values, to_rgb
from imagerecords.images.types import Pixels
from imagerecords.storage import prefetch

Result = TypeVar("Result")

LAYOUT_COLUMNS = ("format", "height", "width", "channels", "dtype")
_THREADS = 4
# A pixel costs this beside its bytes. A JPEG is decoded at an eighth of its size, and a PNG in full.
_PIXEL_COSTS = {"jpeg": 1 / 16, "raw": 0}


def decoding_cost(entry: dict[str, Any]) -> float:
    """Returns the cost of decoding a catalog's row, in bytes of JPEG. A core decodes 70 MB a second."""
    pixels = (entry["height"] or 0) * (entry["width"] or 0)
    return float((entry["length"] or entry["size"] or 0) + pixels * _PIXEL_COSTS.get(entry["format"], 1))


def raw_layout(entry: dict[str, Any], image: ImageInfo) -> Raw | None:
    if entry["format"] != "raw" and not image.holds_values:
        return None
    shape = (entry["height"], entry["width"], entry["channels"])
    return Raw(
        shape,
        entry["dtype"] or image.dtype,
        image.value_range,
        bool(image.alpha),
        is_png=entry["format"] == "png",
    )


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
    is_deflated: bool = False
    """Whether they lie in shards that can only be read from the start."""

    def stored(self, records: pa.Table) -> list[bytes | None]:
        """Returns the bytes of a few records, or None for one that is missing or damaged."""
        order = stored_order(records)
        return _restore_order(self._read_in_order(records.take(order)), order)

    def _read_in_order(self, records: pa.Table) -> Iterator[bytes | None]:
        return self._inflate(records) if self.is_deflated else self.blobs.images(records)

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
        jobs = zip(self._read_in_order(records), records.select(LAYOUT_COLUMNS).to_pylist(), strict=True)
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

    def _inflate(self, records: pa.Table) -> Iterator[bytes]:
        places = zip(*(catalog.column(records, name) for name in ("store", "offset", "length")), strict=True)
        for store, wanted in groupby(places, itemgetter(0)):
            shard = self.blobs.dataset / store
            stream = RecordFile(shard, self.blobs.compression, shard.stat().size).records()
            record, end = b"", 0
            for _, offset, length in wanted:
                while end <= offset:
                    record = next(stream)
                    end += tfrecord.HEADER_BYTES + len(record) + tfrecord.FOOTER_BYTES
                start = offset - (end - tfrecord.FOOTER_BYTES - len(record))
                yield record[start : start + length]
