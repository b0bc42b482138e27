"""After inspect: makes the images' values agree across the set and with earlier datasets, or refuses."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.dataset import catalog, names
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.dataset.opening import Dataset
from imagerecords.errors import DataError
from imagerecords.images import depth
from imagerecords.images.prepare import other_kind
from imagerecords.images.types import Note
from imagerecords.options.image import EACH
from imagerecords.reasons import Reason, Verdict
from imagerecords.stages.job import Job
from imagerecords.stages.rejects import reject_rows
from imagerecords.storage import Location
from imagerecords.wording import count, some

_FEW, _FEW_PERCENT = 10, 5
_POLARITIES = {True: "white (MONOCHROME1)", False: "black"}


def conform(table: pa.Table, job: Job) -> tuple[pa.Table, Job]:
    """Returns the catalog without the images that do not fit, and the job with the set's scale settled."""
    image = job.options.image
    if image.keeps_values:
        table = _reject_other_polarity(_reject_other_kinds(table, job), job)
    rows = np.setdiff1d(catalog.live_rows(table), catalog.corrected_rows(table, catalog.DROP))
    if image.frame is None:
        _refuse_stacks(table, rows)
    if image.keeps_values:
        return table, replace(job, decoder=replace(job.decoder, kept_range=_value_range(table, rows, job)))
    if image.channels != 4 and image.background is None:
        _refuse_doubtful_alpha(table, rows)
    if not (image.window or image.deep_window):
        image = replace(image, deep_window=_shared_scale(table, rows, job))
    return table, replace(job, options=replace(job.options, image=image))


def _reject_other_kinds(table: pa.Table, job: Job) -> pa.Table:
    """Rejects the images whose type or number of bands is not the commonest."""
    rows = catalog.live_rows(table, table["dtype"].is_valid())
    kinds = list(zip(*(catalog.cells(table, name, rows) for name in ("channels", "dtype")), strict=True))
    usual = max(counts := Counter(kinds), key=lambda kind: (counts[kind], kind), default=None)
    verdicts = {
        row: Verdict(Reason.OTHER_KIND, other_kind(kind, usual, "most have"))
        for row, kind in zip(rows.tolist(), kinds, strict=True)
        if usual and kind != usual
    }
    return reject_rows(table, verdicts, job.options.run)


def _reject_other_polarity(table: pa.Table, job: Job) -> pa.Table:
    """Rejects the images of the rarer polarity. Each dataset that is kept or joined must have the other."""
    rows = catalog.live_rows(table)
    inverted = _noted(table, rows, Note.LOW_IS_WHITE)
    joined = [each for each in job.input_datasets if each.image.bands]
    polarities = {_is_inverted(each) for each in (*joined, *_earlier_datasets(job)) if each.image.bands}
    files = len(rows) - sum(each.summary.written for each in joined)
    usual = next(iter(polarities), 2 * len(inverted) > files)
    if len(polarities) > 1:
        raise DataError(
            "Low values are white (MONOCHROME1) in one of these datasets, and black in another. Convert "
            "their files together without --values stored, which shows them all alike."
        )
    if usual and joined:  # A record does not say its polarity, so it takes its dataset's.
        records = np.setdiff1d(rows[pc.equal(table["source_format"].take(rows), "npy").to_numpy()], inverted)
        notes = [[*each, Note.LOW_IS_WHITE.value] for each in catalog.cells(table, "notes", records)]
        table = catalog.update(table, records, {"notes": notes})
        inverted = np.union1d(inverted, records)
    detail = (
        f"its low values are {_POLARITIES[not usual]}, and the set's are {_POLARITIES[usual]}; without "
        "--values stored, all are shown alike"
    )
    others = np.setdiff1d(rows, inverted) if usual else inverted
    verdicts = dict.fromkeys(others.tolist(), Verdict(Reason.OTHER_KIND, detail))
    return reject_rows(table, verdicts, job.options.run)


def _is_inverted(dataset: DatasetInfo) -> bool:
    return 2 * dataset.summary.notes.get(Note.LOW_IS_WHITE.value, 0) > dataset.summary.written


def _refuse_stacks(table: pa.Table, rows: catalog.Rows) -> None:
    if stacks := _describe_if_majority(table, rows, Note.FIRST_FRAME):
        way_out = "Choose one with --frame first, --frame middle or --frame N."
        if len(_noted(table, rows, Note.PAGES_DROPPED)):
            way_out += " If the pages are channels, give --values stored, or choose among them with --bands."
        raise DataError(
            f"{stacks} have several frames, as volumes, stacks and clips do, and a record holds one. "
            + way_out
        )


def _refuse_doubtful_alpha(table: pa.Table, rows: catalog.Rows) -> None:
    if tiles := _describe_if_majority(table, rows, Note.ALPHA_IN_DOUBT):
        raise DataError(
            f"{tiles} have an alpha channel that would fade or hide much of them, so it may be a band such "
            "as infrared. --bands 1,2,3 leaves it out of colour images, and --values stored keeps every "
            "band. If it is transparency, give --background white."
        )


def _describe_if_majority(table: pa.Table, rows: catalog.Rows, note: Note) -> str | None:
    """Names the images with this note, if they are several, and most of the rows."""
    noted = _noted(table, rows, note)
    if len(noted) < 2 or 2 * len(noted) <= len(rows):
        return None
    return f"{len(noted):,} of {count(len(rows), 'image')} ({some(table['path'].take(noted).to_pylist(), 3)})"


def _noted(table: pa.Table, rows: catalog.Rows, note: Note) -> catalog.Rows:
    return np.intersect1d(rows, catalog.noted_rows(table, note), assume_unique=True)


def _shared_scale(table: pa.Table, rows: catalog.Rows, job: Job) -> tuple[float, float] | None:
    """Returns black and white of the deep images, which must all have been given the same."""
    deep = np.intersect1d(rows, catalog.where(table["scale"].is_valid()), assume_unique=True)
    scales = dict(zip(map(tuple, catalog.cells(table, "scale", deep)), deep.tolist(), strict=True))
    joined = _recorded_scales(job.input_datasets)
    if len(joined) > 1:
        raise DataError(
            f"The datasets show deep values on different scales: {' and '.join(map(_span, sorted(joined)))}. "
            "Convert their files with one --window. --window each joins them as they are."
        )
    if 2 * len(deep) < len(rows) and len(deep) <= max(_FEW, len(rows) * _FEW_PERCENT // 100) and not joined:
        return None  # They are strays among photos.
    earlier = joined | _recorded_scales(_earlier_datasets(job))
    found = scales.keys() | (earlier if scales else joined)
    if found == {(0, 1)} and not earlier and depth.is_faint(extremes := _extremes(table, deep)):
        raise DataError(
            f"The values run {_span(extremes)}, which would look black. Give "
            f"{_flag('--window', _fitting_window([extremes], extremes))} for one scale that holds them all, "
            "or --values stored for the numbers themselves."
        )
    if len(found) <= 1:
        return next(((each[0], each[1]) for each in found if len(each) == 2), None)
    ends = [(scale, table["path"][scales[scale]].as_py()) for scale in sorted(scales)]
    examples = [f"{path!r} {_span(scale)}" for scale, path in dict([ends[0], ends[-1]]).items()]
    examples += (f"the earlier dataset {_span(scale)}" for scale in sorted(earlier - scales.keys()))
    fitting = _fitting_window(list(found), _union([_extremes(table, deep), *earlier]))
    # A window for all would darken the photos.
    is_mixed = len(deep) < len(rows) or job.options.image.inspect == "header"
    raise DataError(
        f"One value would get different brightnesses, since these would be shown on scales of their own: "
        f"{', '.join(examples)}. Give {_flag('--deep-window' if is_mixed else '--window', fitting)} for one "
        f"scale that holds them all, or --values stored for the numbers themselves. --window {EACH} scales "
        "each image by itself."
    )


def _recorded_scales(datasets: Sequence[DatasetInfo]) -> set[tuple[float, ...]]:
    return {tuple(scale) for each in datasets if (scale := each.options.get("deep_window"))}


def _fitting_window(scales: Sequence[Sequence[float]], extremes: Sequence[float]) -> Sequence[float]:
    """Returns the deepest of sensors' depths, or else round numbers about the extremes."""
    if all(black == 0 and white in depth.SENSOR_WHITES for black, white, *_ in scales):
        return _union(scales)
    lowest, highest = extremes
    places = 2 - math.floor(math.log10(highest - lowest or 1))
    step = 10.0**-places
    low, high = math.floor(round(lowest / step, 6)), math.ceil(round(highest / step, 6))
    return round(low * step, places), round(max(high, low + 1) * step, places)


def _value_range(table: pa.Table, rows: catalog.Rows, job: Job) -> tuple[float, ...] | None:
    """Returns black and white of kept values. Those of an earlier dataset stay, or the run is refused."""
    image = job.options.image
    if image.fixed_window or not len(rows):
        return image.fixed_window
    extremes = _extremes(table, rows)
    dtype = table["dtype"][rows[0]].as_py()
    needed = extremes if depth.is_faint(extremes) else depth.range_of_set(dtype, extremes)
    if joined := [each.image.value_range for each in job.input_datasets if each.image.holds_values]:
        known = list(filter(None, joined))
        needed = _union(known if known and _holds(_union(known), extremes) else [*known, needed])
    options = job.options.to_mapping(with_defaults=True)
    for each in _earlier_datasets(job):
        is_alike = all(each.options.get(name) == options.get(name) for name in ("bands", "dtype"))
        if (old := each.image.value_range) and each.image.bands and is_alike:
            if _holds(old, extremes):
                return tuple(old)
            wider = _fitting_window([old, needed], _union([old, extremes]))
            raise DataError(
                f"The values run {_span(extremes)}, and the earlier dataset's value_range {_span(old)}. "
                f"A new range changes the brightness of every image that is read by it. Give "
                f"{_flag('--window', old)} to keep the range, or {_flag('--window', wider)} to widen it."
            )
    return tuple(needed)


def _earlier_datasets(job: Job) -> list[DatasetInfo]:
    """Returns the dataset that OUT holds, and the one that pins the classes, such as the span before."""
    datasets, classes = [job.continued_dataset], job.options.labels.classes
    pinned = Location.of(classes) if isinstance(classes, str) and not job.options.run.replace else None
    if pinned and pinned.name == names.MANIFEST:
        datasets.append(Dataset.find(pinned.parent))
    return [each.info for each in datasets if each]


def _extremes(table: pa.Table, rows: catalog.Rows) -> list[float]:
    """Returns the lowest value and the highest, or nothing if all are gaps."""
    found = [pc.min(table["lowest"].take(rows)).as_py(), pc.max(table["highest"].take(rows)).as_py()]
    return [] if None in found else found


def _union(ranges: Sequence[Sequence[float]]) -> list[float]:
    return [min(each[0] for each in ranges), max(each[1] for each in ranges)]


def _holds(outer: Sequence[float], extremes: Sequence[float]) -> bool:
    return all(outer[0] <= value <= outer[1] for value in extremes)


def _span(ends: Sequence[float]) -> str:
    return f"from {ends[0]:g} to {ends[1]:g}"


def _flag(name: str, window: Sequence[float]) -> str:
    """Spells a window exactly. A negative value would pass for a flag, were it not joined to its own."""
    values = ",".join(repr(float(each)).removesuffix(".0") for each in window)
    return f"{name}{'=' if window[0] < 0 else ' '}{values}"
