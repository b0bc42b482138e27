"""Decodes stored images again, small, for whatever looks at them after inspection."""

from collections.abc import Callable, Iterator
from contextlib import suppress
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
from imagerecords.images.thumbnails import UNDECODABLE, Raw, in_colour, stored_values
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
    order = pc.sort_indices(records, sort_keys=[("store", "ascending"), ("offset", "ascending")])
    return np.asarray(order, np.int64)


@dataclass(frozen=True)
class StoredImages:
    """The images of a conversion that is under way, or of a finished dataset. Workers can be sent it."""

    blobs: BlobLocator
    image: ImageInfo
    is_deflated: bool = False
    """Whether they lie in shards that can only be read from the start."""

    def stored(self, records: pa.Table) -> list[bytes | None]:
        """Returns the bytes of a few records, or None for one that cannot be had."""
        order = stored_order(records)
        found = dict(zip(order.tolist(), self._in_stored_order(records.take(order)), strict=True))
        return [found[place] for place in range(len(records))]

    def _in_stored_order(self, records: pa.Table) -> Iterator[bytes | None]:
        return self._inflated(records) if self.is_deflated else self.blobs.images(records)

    def map_values(
        self, use: Callable[[Pixels], Result], records: pa.Table, least_side: int
    ) -> list[Result | None]:
        """Applies `use` to each record's values, on a few threads. One that cannot be had gives None."""

        def decoded(job: tuple[bytes | None, dict[str, Any]]) -> Result | None:
            data, entry = job
            values = None
            if data is not None:
                with suppress(*UNDECODABLE):
                    values = stored_values(
                        data, least_side, self.image.channels, raw_layout(entry, self.image)
                    )
            return None if values is None else use(values)

        order = stored_order(records)
        records = records.take(order)
        jobs = zip(self._in_stored_order(records), records.select(LAYOUT_COLUMNS).to_pylist(), strict=True)
        # Few images are held at once. Raw pixels gain nothing from threads, and take the most room.
        share = prefetch.BYTES // (1 if self.image.encoding == "raw" else _THREADS)
        results = dict(zip(order.tolist(), prefetch.ahead(decoded, jobs, lambda _: share), strict=True))
        return [results[place] for place in range(len(records))]

    def map_images(
        self, use: Callable[[Image.Image], Result], records: pa.Table, least_side: int
    ) -> list[Result | None]:
        """Does the same for the RGB image that a viewer shows."""
        return self.map_values(lambda values: use(self.shown(values)), records, least_side)

    def shown(self, values: Pixels) -> Image.Image:
        return in_colour(depth.viewable(values, self.image.value_range, alpha=bool(self.image.alpha)))

    def _inflated(self, records: pa.Table) -> Iterator[bytes]:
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
