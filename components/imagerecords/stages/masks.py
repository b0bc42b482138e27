"""The work on masks, in parallel: finds the values that mask files hold, and draws each record's masks."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from imagerecords.dataset import catalog, example
from imagerecords.dataset.features import Feature
from imagerecords.errors import DataError
from imagerecords.images import masks
from imagerecords.images.geometry import Size
from imagerecords.images.masks import MaskFile, Value
from imagerecords.labels.files import File
from imagerecords.labels.shapes import mask_values
from imagerecords.labels.shapes.annotating import Annotations
from imagerecords.labels.shapes.drawing import Drawing
from imagerecords.labels.shapes.mask_values import Legend
from imagerecords.labels.shapes.model import Annotation
from imagerecords.labels.types import LabelType
from imagerecords.reasons import Reason, Rejection, Verdict
from imagerecords.runners import worker
from imagerecords.runners.driver import Driver, Lost, in_batches, map_rows
from imagerecords.runners.prefetch import prefetched
from imagerecords.stages.cache import Previous
from imagerecords.stages.job import Job
from imagerecords.storage import Location
from imagerecords.storage.spool import SpoolWriter

_BATCH_IMAGES = 256
_FEWEST_BATCHES = 16
_KEPT_VALUES = 1024
_AFTER_BACKGROUND = 1
"""Flips the checksum of a mask whose pages are given ids from 1 because other masks have a background."""
_RESULTS = ("mask_length", "mask_checksum", "mask_pixels", "stray_pixels")
_CELLS = ("mask_store", "mask_offset", *_RESULTS)


@dataclass(frozen=True, kw_only=True)
class Painter:
    """What all the tasks of a run share."""

    max_pixels: int
    frame: int | str | None
    timeout: int
    spool: Location
    feature: Feature | None = None
    legend: Legend | None = None


@dataclass(frozen=True)
class MaskTask:
    painter: Painter
    rows: catalog.Rows
    files: list[File | None]
    drawings: dict[int, Drawing]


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
    surveyed, painter = Surveyed(), _painter(job)
    files = {row: each.mask for row, each in annotations.items() if each.mask}
    covered, has_background = {}, False
    for row, found in _map_masks("Reading the masks of", survey_batch, painter, files, {}, job, driver):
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
    painter, meaning = (
        _painter(job, feature=feature, legend=legend),
        repr((kind.task, legend, job.options.image.frame)),
    )
    keys = {row: drawing.digest(meaning) for row, drawing in drawings.items()}
    earlier = _drawn_before(previous)
    cells = {row: earlier[key] for row, key in keys.items() if key in earlier}
    verdicts = {}
    files = {row: drawings[row].file for row in keys if row not in cells}
    for row, found in _map_masks("Drawing the masks of", draw_batch, painter, files, drawings, job, driver):
        if isinstance(found, Verdict):
            verdicts[row] = found
        else:
            cells[row] = found
    columns = {name: [each[name] for each in cells.values()] for name in _CELLS}
    columns["mask_key"] = [keys[row] for row in cells]
    columns |= kind.mask_columns(columns["mask_pixels"])
    return catalog.update(table, np.array(list(cells), np.int64), catalog.partial(columns)), verdicts


def _painter(job: Job, **more: Any) -> Painter:
    options = job.options
    return Painter(
        max_pixels=options.image.max_pixels,
        frame=options.image.frame,
        timeout=options.run.file_timeout,
        spool=job.output.scratch,
        **more,
    )


def _drawn_before(previous: Previous | None) -> dict[int, dict[str, Any]]:
    """Returns the cells of the masks in the old shards, by the digest of what they were drawn from."""
    is_usable = previous and previous.info.has_random_access and "mask" in previous.info.features
    old = (
        previous.written(["mask_key", "store", "offset", "length", *_RESULTS])
        if previous and is_usable
        else None
    )
    return {
        row["mask_key"]: row | {"mask_store": row["store"], "mask_offset": row["offset"] + row["length"]}
        for row in (old.to_pylist() if old else ())
        if row["mask_key"] is not None
    }


def _map_masks(
    title: str,
    work: Callable[[MaskTask], Done],
    painter: Painter,
    files: Mapping[int, File | None],
    drawings: Mapping[int, Drawing],
    job: Job,
    driver: Driver,
) -> Iterator[tuple[int, Any]]:
    """Runs `work` on the rows of `files`, and yields each row with its result."""

    def task(batch: catalog.Rows) -> MaskTask:
        rows = batch.tolist()
        own = {row: drawings[row] for row in rows if row in drawings}
        return MaskTask(painter, batch, [files[row] for row in rows], own)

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
    def found(row: int, checksum: int | None, mask: MaskFile | None) -> _MaskContent:
        assert mask and checksum is not None
        # A lossy mask in colour has thousands of values, of which the commonest say enough.
        commonest = np.argsort(-mask.counts, kind="stable")[:_KEPT_VALUES].tolist()
        pixels = {mask.values[place]: int(mask.counts[place]) for place in commonest}
        size = (len(mask.places), len(mask.places[0]))
        return _MaskContent(checksum, size, mask.is_lossy, pixels, mask.first_page_id)

    return _each(task, found)


def draw_batch(task: MaskTask) -> Done:
    painter = task.painter

    def drawn(row: int, checksum: int | None, mask: MaskFile | None) -> dict[str, Any]:
        drawing, feature = task.drawings[row], painter.feature
        assert feature
        if mask and checksum is not None and checksum ^ _AFTER_BACKGROUND == drawing.checksum:
            mask = mask._replace(values=list(map(_after_background, mask.values)))
        elif drawing.file and checksum != drawing.checksum:
            raise DataError(
                f"{drawing.file.name} changed during the run. Run the same command, which resumes."
            )
        pngs, pixels, strays = (
            drawing.class_mask(mask, painter.legend) if feature.length else drawing.object_masks(mask)
        )
        data = example.encode_feature(feature, pngs)
        spool.rotate_if_full()
        cells = (*spool.append(data), len(data), xxhash.xxh3_64_intdigest(data), pixels, strays)
        return dict(zip(_CELLS, cells, strict=True))

    with closing(SpoolWriter(painter.spool)) as spool:
        return _each(task, drawn)


def _each(task: MaskTask, work: Callable[[int, int | None, MaskFile | None], Any]) -> Done:
    """Gives `work` each row, with the checksum and the content of its mask file if it has one."""

    def read(file: File | None) -> bytes | Rejection | None:
        try:
            return file.source.read(file.entry) if file else None
        except Rejection as rejection:
            return rejection

    files, done = task.files, list[Any]()
    remote = any(file and file.source.is_remote for file in files)
    contents = prefetched(
        read, files, lambda file: file.entry.size if file else 0, remote=remote, seconds=task.painter.timeout
    )
    for row, file, data in zip(task.rows.tolist(), files, contents, strict=True):
        try:
            if isinstance(data, Rejection):
                raise data
            mask = None if data is None else masks.read(data, task.painter.max_pixels, task.painter.frame)
            done.append(work(row, None if data is None else xxhash.xxh3_64_intdigest(data), mask))
        except Rejection as rejection:
            detail = f"its mask {file and file.name} cannot be used: {rejection.detail}"
            done.append(Verdict(Reason.BAD_ANNOTATION, detail))
        except MemoryError:
            done.append(Verdict(Reason.TOO_LARGE, "there is not enough memory to draw its masks"))
    worker.allow(0)
    return Done(task.rows, done)
