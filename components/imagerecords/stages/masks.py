"""The work on masks, in parallel: finds the values that mask files hold, and draws each record's masks."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from imagerecords.dataset import catalog, example
from imagerecords.dataset.features import Feature
from imagerecords.errors import DataError
from imagerecords.images import masks
from imagerecords.images.geometry import Size
from imagerecords.images.masks import IGNORE, MaskFile, Value
from imagerecords.images.types import Pixels
from imagerecords.labels.files import File
from imagerecords.labels.shapes import mask_values, model, regions
from imagerecords.labels.shapes.annotating import Annotations
from imagerecords.labels.shapes.mask_values import STRAY, Legend
from imagerecords.labels.shapes.model import Annotation, InMask, Region
from imagerecords.labels.shapes.placing import Frame, Placed
from imagerecords.labels.types import LabelType
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Reason, Rejection, Verdict
from imagerecords.runners import worker
from imagerecords.runners.driver import Driver, Lost, in_batches, map_rows
from imagerecords.runners.prefetch import prefetched
from imagerecords.stages.cache import Previous
from imagerecords.stages.job import Job
from imagerecords.storage import Location
from imagerecords.storage.spool import Spool

_BATCH_IMAGES = 256
_FEWEST_BATCHES = 16
_KEPT_VALUES = 1024
_AFTER_BACKGROUND = 1
"""Flips the checksum of a mask whose pages are given ids from 1 because other masks have a background."""
_RESULTS = ("mask_length", "mask_checksum", "mask_pixels", "stray_pixels")
_CELLS = ("mask_store", "mask_offset", *_RESULTS)


class Drawn(NamedTuple):
    pngs: list[bytes]
    pixels: list[int]
    """How many each object has, or each class."""
    strays: int = 0


@dataclass(frozen=True)
class Drawing:
    """All that a record's masks depend on."""

    shapes: Sequence[tuple[int, Sequence[Region]]]
    """The class and the regions of each object, from back to front."""
    frame: Frame
    file: File | None
    checksum: int | None
    """That of the file."""

    @classmethod
    def of(
        cls,
        objects: Sequence[Placed],
        file: File | None,
        frame: Frame,
        ids: Mapping[str, int],
        checksum: int | None,
    ) -> "Drawing":
        shapes = [(ids[each.given.name], model.regions_of(each.given)) for each in objects]
        return cls(shapes, frame, file, checksum)

    def digest(self, meaning: str) -> int:
        parts = (meaning, self.shapes, self.frame.geometry, self.frame.scale, self.checksum)
        return xxhash.xxh3_64_intdigest(msgspec.msgpack.encode(parts))

    def object_masks(self, file: MaskFile | None) -> Drawn:
        pngs, pixels = [], []
        for _, parts in self.shapes:
            bitmap = self._bitmap(parts, file)
            pngs.append(masks.encode(bitmap))
            pixels.append(int(np.count_nonzero(bitmap)))
        return Drawn(pngs, pixels)

    def class_mask(self, file: MaskFile | None, legend: Legend | None) -> Drawn:
        geometry, strays = self.frame.geometry, 0
        if file and legend:
            by_place = np.array(list(map(legend.id_of, file.values)))
            strays = int(file.counts[by_place == STRAY].sum())
            ids = geometry.mask(np.minimum(by_place, IGNORE).astype(np.uint8)[file.places], IGNORE)
        else:
            ids = geometry.mask(np.zeros((1, 1), np.uint8), IGNORE).copy()
            for class_id, parts in self.shapes:
                ids[self._bitmap(parts, file) > 0] = class_id
        pixels = np.trim_zeros(np.bincount(ids.ravel(), minlength=IGNORE)[:IGNORE], "b")
        return Drawn([masks.encode(ids)], pixels.tolist(), strays)

    def _bitmap(self, parts: Sequence[Region], file: MaskFile | None) -> Pixels:
        """Returns the union of the regions, as 0s and 1s on the stored image."""
        geometry = self.frame.geometry

        def one(region: Region) -> Pixels:
            if not isinstance(region, InMask):
                return regions.bitmap(region, geometry, self.frame.scale)
            assert file
            return geometry.mask(file.map(lambda value: value.number == region.number), 0)

        return functools.reduce(np.bitwise_or, map(one, parts))


@dataclass(frozen=True)
class MaskTask:
    rows: catalog.Rows
    files: list[File | None]
    drawings: dict[int, Drawing]
    image: ImageOptions
    timeout: int
    spool: Location
    feature: Feature | None = None
    legend: Legend | None = None


@dataclass(frozen=True)
class Done:
    rows: catalog.Rows
    results: list[Any]
    """An image whose masks cannot be read or drawn has a Verdict."""

    @property
    def counters(self) -> dict[str, int]:
        return {"masks_done": len(self.rows)}


class _MaskContent(NamedTuple):
    checksum: int
    size: Size
    is_lossy: bool
    pixels: dict[Value, int]
    first_page_id: int | None


def _after_background(value: Value) -> Value:
    return value if value == masks.NO_DATA else Value((value.number or 0) + 1, None)


@dataclass
class Surveyed:
    sizes: dict[int, Size] = field(default_factory=dict)
    checksums: dict[int, int] = field(default_factory=dict)
    verdicts: dict[int, Verdict] = field(default_factory=dict)
    pixels: Counter[Value] = field(default_factory=Counter)
    is_lossy: bool = False
    value_sets: set[frozenset[int | None]] = field(default_factory=set)
    """The numbers that occur together in some mask."""

    def add(self, row: int, found: _MaskContent) -> None:
        self.sizes[row], self.checksums[row] = found.size, found.checksum
        self.pixels.update({value: n for value, n in found.pixels.items() if value != masks.NO_DATA})
        self.value_sets.add(frozenset(value.number for value in found.pixels))
        self.is_lossy |= found.is_lossy

    def legend(self, given: Annotations) -> Legend | None:
        if not (given.are_mask_files and self.pixels):
            return None
        legend = mask_values.legend(self.pixels, self.is_lossy, given.mask_values, given.pinned)
        if not (given.mask_values or given.pinned or legend.by_colour or legend.threshold):
            mask_values.refuse_unclear_values(self.value_sets)
        return legend


def survey(annotations: Mapping[int, Annotation], job: Job, driver: Driver) -> Surveyed:
    """Reads every mask file, since what their values mean is decided for the set as a whole."""
    files = {row: each.mask for row, each in annotations.items() if each.mask}
    surveyed, covered, has_background = Surveyed(), {}, False
    for row, found in _map_masks("Reading the masks of", survey_batch, files, {}, job, driver):
        if isinstance(found, Verdict):
            surveyed.verdicts[row] = found
        elif found.first_page_id == 0:
            covered[row] = found
        else:
            surveyed.add(row, found)
            has_background |= found.first_page_id == 1
    for row, found in covered.items():  # A page has one id throughout the set.
        pixels = {_after_background(value): n for value, n in found.pixels.items()}
        moved = found._replace(checksum=found.checksum ^ _AFTER_BACKGROUND, pixels=pixels)
        surveyed.add(row, moved if has_background else found)
    return surveyed


def draw(
    table: pa.Table,
    drawings: Mapping[int, Drawing],
    kind: LabelType,
    legend: Legend | None,
    job: Job,
    previous: Previous | None,
    driver: Driver,
) -> tuple[pa.Table, dict[int, Verdict]]:
    """Returns the catalog with the place and the pixels of each image's masks, and the images that failed."""
    feature = kind.features(0, one_hot=False)["mask"]
    meaning = repr((kind.task, legend, job.options.image.frame))
    keys = {row: drawing.digest(meaning) for row, drawing in drawings.items()}
    earlier = _drawn_before(previous)
    cells = {row: earlier[key] for row, key in keys.items() if key in earlier}
    files = {row: drawings[row].file for row in keys if row not in cells}
    title = "Drawing the masks of"
    drawn = dict(_map_masks(title, draw_batch, files, drawings, job, driver, feature=feature, legend=legend))
    verdicts = {row: each for row, each in drawn.items() if isinstance(each, Verdict)}
    cells |= {row: each for row, each in drawn.items() if row not in verdicts}
    columns = {name: [each[name] for each in cells.values()] for name in _CELLS}
    columns["mask_key"] = [keys[row] for row in cells]
    columns |= kind.mask_columns(columns["mask_pixels"])
    return catalog.update(table, np.array(list(cells), np.int64), columns), verdicts


def _drawn_before(previous: Previous | None) -> dict[int, dict[str, Any]]:
    """Returns the cells of the masks in the old shards, by the digest of what they were drawn from."""
    if not (previous and previous.info.has_random_access and "mask" in previous.info.features):
        return {}
    old = previous.written(["mask_key", "store", "offset", "length", *_RESULTS])
    return {
        row["mask_key"]: row | {"mask_store": row["store"], "mask_offset": row["offset"] + row["length"]}
        for row in (old.to_pylist() if old else ())
        if row["mask_key"] is not None
    }


def _map_masks(
    title: str,
    work: Callable[[MaskTask], Done],
    files: Mapping[int, File | None],
    drawings: Mapping[int, Drawing],
    job: Job,
    driver: Driver,
    **more: Any,
) -> Iterator[tuple[int, Any]]:
    """Runs `work` on the rows of `files`, and yields each row with its result. `more` goes into each task."""
    settings = job.options.image, job.options.run.file_timeout, job.output.scratch

    def task(batch: catalog.Rows) -> MaskTask:
        rows = batch.tolist()
        own = {row: drawings[row] for row in rows if row in drawings}
        return MaskTask(batch, [files[row] for row in rows], own, *settings, **more)

    if files:
        job.progress.start(title, len(files))
    size = min(_BATCH_IMAGES, len(files) // _FEWEST_BATCHES + 2)
    batches = in_batches(np.fromiter(files, np.int64), size)
    for done in map_rows(work, task, batches, _blame, driver, job.progress, row_by_row=True):
        yield from zip(done.rows.tolist(), done.results, strict=True)


def _blame(lost: Lost[MaskTask]) -> Done:
    reason = Reason.TIMED_OUT if lost.timed_out else Reason.CRASHED
    return Done(lost.task.rows, [Verdict(reason, f"its mask ended the worker that drew it ({lost.how})")])


def survey_batch(task: MaskTask) -> Done:
    def content(row: int, mask: MaskFile | None) -> _MaskContent:
        assert mask
        # A lossy mask in colour has thousands of values, of which the commonest say enough.
        commonest = np.argsort(-mask.counts, kind="stable")[:_KEPT_VALUES].tolist()
        pixels = {mask.values[place]: int(mask.counts[place]) for place in commonest}
        size = (len(mask.places), len(mask.places[0]))
        return _MaskContent(mask.checksum, size, mask.is_lossy, pixels, mask.first_page_id)

    return Done(task.rows, list(_each(task, content)))


def draw_batch(task: MaskTask) -> Done:
    def drawn(row: int, mask: MaskFile | None) -> dict[str, Any]:
        drawing, feature = task.drawings[row], task.feature
        assert feature
        if mask and mask.checksum ^ _AFTER_BACKGROUND == drawing.checksum:
            mask = mask._replace(values=list(map(_after_background, mask.values)))
        elif mask and drawing.file and mask.checksum != drawing.checksum:
            raise DataError(
                f"{drawing.file.name} changed during the run. Run the same command, which resumes."
            )
        found = drawing.class_mask(mask, task.legend) if feature.length else drawing.object_masks(mask)
        data = example.encode_feature(feature, found.pngs)
        cells = (*spool.append(data), len(data), xxhash.xxh3_64_intdigest(data), found.pixels, found.strays)
        return dict(zip(_CELLS, cells, strict=True))

    with closing(Spool(task.spool)) as spool:
        return Done(task.rows, list(_each(task, drawn)))


def _each(task: MaskTask, work: Callable[[int, MaskFile | None], Any]) -> Iterator[Any]:
    """Yields what `work` makes of each row and of its mask file, if it has one, or else a Verdict."""

    def read(file: File | None) -> bytes | Rejection | None:
        try:
            return file.source.read(file.entry) if file else None
        except Rejection as rejection:
            return rejection

    remote = any(file and file.source.is_remote for file in task.files)
    contents = prefetched(
        read, task.files, lambda file: file.entry.size if file else 0, remote=remote, seconds=task.timeout
    )
    for row, file, data in zip(task.rows.tolist(), task.files, contents, strict=True):
        try:
            if isinstance(data, Rejection):
                raise data
            mask = None if data is None else masks.read(data, task.image.max_pixels, task.image.frame)
            yield work(row, mask)
        except Rejection as rejection:
            detail = f"its mask {file and file.name} cannot be used: {rejection.detail}"
            yield Verdict(Reason.BAD_ANNOTATION, detail)
        except MemoryError:
            yield Verdict(Reason.TOO_LARGE, "there is not enough memory to draw its masks")
    worker.allow(0)
