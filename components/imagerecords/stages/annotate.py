"""The annotate stage: places the boxes and masks on the stored images. It decodes none of those."""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from imagerecords.dataset import catalog
from imagerecords.dataset.features import EDGES
from imagerecords.errors import DataError
from imagerecords.images.geometry import Geometry, Size
from imagerecords.labels.label_type import label_texts
from imagerecords.labels.read import LabelSummary
from imagerecords.labels.shapes import placing
from imagerecords.labels.shapes.annotating import Annotations
from imagerecords.labels.shapes.model import IGNORED_CLASS, Annotation, annotation_key
from imagerecords.labels.shapes.placing import Flaw, Frame, Placed
from imagerecords.reasons import Reason, Verdict
from imagerecords.runners.driver import Driver
from imagerecords.stages import masks
from imagerecords.stages.cache import Previous
from imagerecords.stages.job import Job
from imagerecords.stages.masks import Drawing
from imagerecords.stages.rejects import reject_rows
from imagerecords.wording import count, some

# A reader that takes an id for a double still gets it right.
_ID_BITS = 53
_FEW_BOXES = 5
# These flaws are no findings, or are ones that a user should hear of without opening the report.
_WARNINGS = {
    Flaw.EMPTY: "Dropped {boxes} with no area inside the image, from {images}.",
    Flaw.CROPPED_AWAY: "--resize crop cut off {boxes}, from {images}. --resize pad keeps them all.",
    Flaw.NO_OUTLINE: "For want of an outline, {boxes} became a mask of the whole box, in {images}.",
    Flaw.UNANNOTATED: "Kept {images} without an annotation, as having no object. If they have some, annotate "
    "them, or leave them out with --exclude.",
    Flaw.WRONG_SIZE: "The annotations of {images} state another size than the image has. Look at them in "
    "the report.",
    Flaw.SCALED: "The boxes of {images} fit only the size that their annotations state, so they were scaled "
    "to the image.",
    Flaw.ANNOTATED_AS_STORED: "The annotations of {images} fit the photo only before its EXIF turn, and were "
    "taken so.",
    Flaw.TURN_IN_DOUBT: "The annotations of {images} were taken as drawn on the upright photo, but may be "
    "from before its EXIF turn. Look at them, and give --coordinates stored or --coordinates upright.",
    Flaw.STRAY_VALUES: "The masks of {images} have {strays} of values that have no class, which became 255. "
    "--mask-values can give them one.",
}


def annotate(
    table: pa.Table, labels: LabelSummary, job: Job, previous: Previous | None, driver: Driver
) -> tuple[pa.Table, LabelSummary]:
    """Fills in the label's columns. Masks that `previous` holds already are not drawn again."""
    if (given := labels.annotations) is None:
        return table, labels
    annotations = {**dict.fromkeys(given.unannotated, Annotation([])), **given.by_image}
    geometries = _geometries(table, annotations, job)
    surveyed = masks.survey({row: annotations[row] for row in geometries}, job, driver)
    table = reject_rows(table, surveyed.verdicts, job.options.run)
    if legend := surveyed.legend(given):
        warnings = [*labels.warnings, *legend.warnings]
        labels = replace(labels, class_names=legend.class_names, warnings=warnings)
    geometries = {row: each for row, each in geometries.items() if row not in surveyed.verdicts}
    frames = placing.frames(annotations, geometries, surveyed.sizes, job.options.labels.coordinates)
    misfits = dict(_misfits(annotations, frames, surveyed.sizes))
    table = reject_rows(table, misfits, job.options.run)
    placed, flaws, has_boxes = {}, {}, "xmin" in labels.type.spatial_roles
    for row, frame in frames.items():
        if row not in misfits:
            placed[row], found = placing.place(annotations[row].objects, frame, given.changes.get(row, {}))
            flaws[row] = [*frame.flaws, *(found if has_boxes else ())]
    _refuse_misplaced_boxes(table, flaws, sum(map(len, placed.values())))
    for row in flaws.keys() & given.unannotated:
        flaws[row].append(Flaw.UNANNOTATED)
    rows = np.array(list(placed), np.int64)
    if has_boxes:
        table = catalog.update(table, rows, _object_columns(placed, annotations, given.ids))
    if corrected := {row: frames[row] for row in given.changes if row in placed}:
        table, labels = _record_corrections(table, labels, given, corrected)
    table = _label_rejected_rows(table, given)
    written = catalog.live_rows(table)
    table = catalog.update(table, written, {"source_id": _source_ids(table, written)})
    if "mask" in labels.type.features(0, one_hot=False):
        drawings = {
            row: Drawing.of(own, annotations[row].mask, frames[row], given.ids, surveyed.checksums.get(row))
            for row, own in placed.items()
        }
        table, verdicts = masks.draw(table, drawings, labels.type, legend, job, previous, driver)
        table = reject_rows(table, verdicts, job.options.run)
        for row, objects in placed.items():
            flaws[row] += [Flaw.NO_OUTLINE for each in objects if not each.given.regions]
        for row in catalog.where(pc.greater(table["stray_pixels"], 0)).tolist():
            flaws[row].append(Flaw.STRAY_VALUES)
    names = [sorted(flaw.value for flaw in each) for each in flaws.values()]
    table = catalog.update(table, rows, {"flaws": names})
    return table, replace(labels, warnings=[*labels.warnings, *_warnings(table, flaws)])


def _object_columns(
    placed: Mapping[int, Sequence[Placed]], annotations: Mapping[int, Annotation], ids: Mapping[str, int]
) -> pa.Table:
    images = placed.values()
    columns = {
        "label_ids": [[ids[each.given.name] for each in objects] for objects in images],
        **{edge: [[each.box[at] for each in objects] for objects in images] for at, edge in enumerate(EDGES)},
        "area": [[each.area for each in objects] for objects in images],
        "is_crowd": [[int(each.given.is_crowd) for each in objects] for objects in images],
        "difficult": [[int(each.given.difficult) for each in objects] for objects in images],
        # By these a finding points at an object, whatever is done to its image.
        "object_flaws": [[each.flaw_bits for each in objects] for objects in images],
        "object_numbers": [[each.number for each in objects] for objects in images],
        "annotation_key": [annotation_key(annotations[row].objects) for row in placed],
    }
    return catalog.partial(columns)


def _record_corrections(
    table: pa.Table, labels: LabelSummary, given: Annotations, frames: Mapping[int, Frame]
) -> tuple[pa.Table, LabelSummary]:
    """Notes the classes that these images had, by which their splits are still assigned."""
    rows = np.array(list(frames), np.int64)
    placed = [placing.place(given.by_image[row].objects, frame, {})[0] for row, frame in frames.items()]
    before = catalog.partial({"label_ids": [[given.ids[each.given.name] for each in own] for own in placed]})
    cells = {
        "correction": [catalog.RELABEL] * len(rows),
        "label_before": label_texts(before[0], labels.class_names),
        "corrected_objects": [sorted(n for n, name in given.changes[row].items() if name) for row in frames],
    }
    return catalog.update(table, rows, cells), replace(labels, uncorrected=(rows, before))


def _label_rejected_rows(table: pa.Table, given: Annotations) -> pa.Table:
    """Gives rejected images their class ids too, so that the loss of a class shows."""
    rows = [row for row in catalog.rejected_rows(table).tolist() if row in given.by_image]
    names = ({each.name for each in given.by_image[row].objects} - {IGNORED_CLASS} for row in rows)
    ids = [sorted(given.ids[name] for name in each if name in given.ids) for each in names]
    return catalog.update(table, np.array(rows, np.int64), {"label_ids": ids})


def _refuse_misplaced_boxes(table: pa.Table, flaws: Mapping[int, list[Flaw]], kept: int) -> None:
    rows = [row for row, each in flaws.items() for flaw in each if flaw is Flaw.EMPTY]
    if len(rows) > max(_FEW_BOXES, kept):
        raise DataError(
            f"Most boxes have no area inside their images, as in {table['path'][rows[0]]}. If their numbers "
            "are in another order, give --box-format; if they are no boxes, --task classification."
        )


def _geometries(table: pa.Table, annotations: Mapping[int, Annotation], job: Job) -> dict[int, Geometry]:
    @functools.cache
    def geometry(height: int, width: int, orientation: int, aspect: float | None) -> Geometry:
        return Geometry.plan((height, width), orientation, job.options.image, aspect or 1)

    rows = np.array([row for row in catalog.live_rows(table).tolist() if row in annotations], np.int64)
    columns = ("source_height", "source_width", "orientation", "aspect")
    sources = (catalog.cells(table, name, rows) for name in columns)
    return dict(zip(rows.tolist(), map(geometry, *sources), strict=True))


def _misfits(
    annotations: Mapping[int, Annotation], frames: Mapping[int, Frame], mask_sizes: Mapping[int, Size]
) -> Iterator[tuple[int, Verdict]]:
    for row, frame in frames.items():
        height, width = frame.geometry.source
        for size in placing.covering_sizes(annotations[row], mask_sizes.get(row)):
            if not placing.has_shape(size, (height, width)):
                detail = f"it is {width}×{height}, and its mask is of another shape, {size[1]}×{size[0]}"
                yield row, Verdict(Reason.BAD_ANNOTATION, detail)


def _source_ids(table: pa.Table, rows: catalog.Rows) -> list[str]:
    """Returns a number for each path. Only a clash, which takes millions of paths, depends on the others."""
    taken: dict[int, None] = {}
    for path in catalog.cells(table, "path", rows):
        number = xxhash.xxh3_64_intdigest(path.encode()) >> 64 - _ID_BITS
        while number in taken:
            number += 1
        taken[number] = None
    return list(map(str, taken))


def _warnings(table: pa.Table, flaws: Mapping[int, list[Flaw]]) -> Iterator[str]:
    times = Counter(flaw for each in flaws.values() for flaw in each)
    strays = count(pc.sum(table["stray_pixels"]).as_py(), "pixel") if times[Flaw.STRAY_VALUES] else ""
    for flaw, warning in _WARNINGS.items():
        if times[flaw]:
            paths = table["path"].take([row for row, each in flaws.items() if flaw in each]).to_pylist()
            images = f"{count(len(paths), 'image')} ({some(paths, 3)})"
            yield warning.format(boxes=count(times[flaw], "box", "boxes"), images=images, strays=strays)
