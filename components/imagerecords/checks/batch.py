"""A batch of data as validation sees it, whether it is a finished dataset or was only checked."""

import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from imagerecords.checks import content, shifts
from imagerecords.checks.baseline import BackboneInfo, Baseline, Profile
from imagerecords.dataset import catalog
from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.example import bare_record
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.dataset.opening import Dataset
from imagerecords.dataset.stored_images import StoredImages, records_at
from imagerecords.dataset.vectors import Embeddings
from imagerecords.errors import DataError
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.options.declaration import build_part
from imagerecords.options.image import ImageOptions
from imagerecords.stages.plan import seeded_order
from imagerecords.storage import Location, PathLike
from imagerecords.storage.location import without_folders

_THUMBNAILS = 16
_THUMBNAIL_SIDE = 160
_FILES_AT_ONCE = 256


@dataclass(frozen=True)
class Batch:
    info: DatasetInfo
    catalog: pa.Table
    images: StoredImages
    embeddings: Embeddings | None = None

    @classmethod
    def of_dataset(cls, path: PathLike | Location) -> "Batch":
        dataset = Dataset.open(path)
        return cls(dataset.info, dataset.catalog(), dataset.images)

    def stored_bytes(self, rows: Sequence[int]) -> Iterable[bytes | None]:
        """Returns the stored image of each of these rows, or None where it cannot be had."""
        return self.images.blobs.images_at(self.catalog, rows)

    def measured(self, split: str) -> pa.Table:
        """Returns the measures of one split's images."""
        is_in = pc.equal(self.catalog["split"].take(self._rows), split).to_numpy()
        return shifts.measure(self.catalog, self._rows[is_in], self.images)

    def as_baseline(self, target_edges: list[float] | None = None) -> Baseline:
        """Describes the batch. Given a baseline's edges, it counts targets in the same ranges."""
        info, label_type, seen = self.info, LABEL_TYPES[self.info.task], self.embeddings
        labels = self.catalog.select([label_type.column]).take(self._rows)
        counts, edges = label_type.histogram(labels, len(info.class_names), target_edges or ())
        profile = Profile(
            task=info.task,
            class_names=info.class_names,
            image=info.image,
            num_labelled=sum(split.num_examples for split in info.splits.values() if split.labelled),
            counts=counts,
            target_edges=edges,
            pictures=shifts.distributions(self._measures),
            formats=catalog.tally(self._measures["source_format"]),
            backbone=BackboneInfo(without_folders(seen.backbone), seen.digest) if seen else None,
        )
        shown = records_at(self.catalog, self._rows[:_THUMBNAILS])
        thumbnails = list(filter(None, self.images.map_images(_as_jpeg, shown, _THUMBNAIL_SIDE)))
        return Baseline(
            profile, thumbnails, seen.vectors[seen.places[self.embedded_sample]] if seen else None
        )

    @cached_property
    def embedded_sample(self) -> Rows:
        """Returns some rows that have vectors. It has one of each set of copies, which all look familiar."""
        if not self.embeddings:
            return np.arange(0)
        rows = self._rows[self.embeddings.places[self._rows] >= 0]
        sets = self.catalog["copy_set"].take(rows).fill_null(-1).to_numpy()
        firsts = np.unique(np.where(sets < 0, rows, sets), return_index=True)[1]
        return np.asarray(rows[np.sort(firsts)[: content.MOST_VECTORS]])

    def files(self, rows: Rows) -> Iterator[bytes]:
        """Yields each stored image as what a served model takes: a JPEG or PNG, or else a bare record."""
        takes_values = build_part(ImageOptions, self.info.options).takes_values
        for start in range(0, len(rows), _FILES_AT_ONCE):
            records = records_at(self.catalog, rows[start : start + _FILES_AT_ONCE])
            if self.info.image.encoding == "raw" and not takes_values:
                files = self.images.map_images(_as_png, records, sys.maxsize)
            else:
                files = self.images.stored(records)
            for file, entry in zip(files, records.select(["height", "width"]).to_pylist(), strict=True):
                if file is None:
                    raise DataError(
                        f"An image in {self.images.blobs.dataset} has changed since it was checked. "
                        "Run the command again."
                    )
                yield bare_record(file, entry["height"], entry["width"]) if takes_values else file

    @cached_property
    def _rows(self) -> Rows:
        """The written rows in the order of their records, so that a sample lies at the shards' start."""
        rows, seed = catalog.live_rows(self.catalog), int(self.info.options.get("seed", 0))
        return rows[seeded_order(catalog.cells(self.catalog, "path", rows), seed)]

    @cached_property
    def _measures(self) -> pa.Table:
        return shifts.measure(self.catalog, self._rows, self.images)


def _as_jpeg(image: Image.Image) -> bytes:
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    image.save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


def _as_png(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()
