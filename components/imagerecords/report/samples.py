"""Chooses what the data report shows: a sample of the images, and the cases of each finding."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords.checks.audit import Audit
from imagerecords.checks.model import DatasetFinding, FlaggedBox
from imagerecords.report.charts import WrittenImages, view_of
from imagerecords.report.tiles import BoxView, View
from imagerecords.wording import count

Item = TypeVar("Item")

_PER_LINE = 8  # report.css lays out this many.
_LINES, _LINES_PER_GRID = 6, 3
_CLASS_GRIDS, _SPLIT_GRIDS = 10, 4
_SHOWN = {"singles": 12, "sets": 6, "suspects": 6, "boxes": 6, "classes": 12}
_MEMBERS = 4
_TILES_A_CASE = {"classes": 0, "suspects": _MEMBERS, "boxes": 2}
_MOST_MARKED = 50
_MOST_COLOURS = 60
_SPLIT_COLUMNS = 4
# Past the worst few, a finding's cases are folded away. All findings share so many images, and names.
_FOLDED_IMAGES, _LISTED_NAMES = 240, 3000


class Grid(NamedTuple):
    title: str
    note: str
    rows: list[int]
    caption: str
    """Which fact of a tile goes under its thumbnail."""


class Gallery(NamedTuple):
    grids: list[Grid]
    hidden_splits: int
    colours: Sequence[tuple[str, str]] = ()
    """Each class that is drawn on the images, with its colour."""


def gallery(written: WrittenImages) -> Gallery:
    """Returns a grid for each class, and one for each split that has no classes."""
    info, sorted_by = written.info, view_of(written.info.task).sorted_by
    classes = np.flatnonzero(written.class_counts.sum(axis=1))
    if legend := view_of(info.task).legend:
        return _annotated_gallery(written, classes, legend)
    splits = [
        (place, name)
        for place, (name, split) in enumerate(info.splits.items())
        if split.num_examples and not any(split.class_counts)
    ]
    lines = _LINES // max(1, len(classes) + len(splits))
    each = _PER_LINE * min(max(lines, 1), _LINES_PER_GRID)
    rows, ids = written.labels()
    if len(classes) > _CLASS_GRIDS:
        chosen = _spread(classes, _LINES * _PER_LINE)
        note = f"{len(chosen):,} of {len(classes):,} classes"
        ones = [_spread(rows[ids == class_id], 1)[0] for class_id in chosen]
        grids = [Grid("One of each class", note, list(dict.fromkeys(ones)), "label")]
    else:
        grids = [_grid(info.class_names[at], rows[ids == at], each, "split") for at in classes]
    for place, name in splits[:_SPLIT_GRIDS]:
        members = written.splits == place
        rows, caption = written.rows[members], "file_name"
        if sorted_by and info.splits[name].labelled:
            rows, caption = rows[np.argsort(written.numbers(sorted_by)[members], kind="stable")], "label"
        grids.append(_grid(name, rows, each, caption))
    return Gallery(grids, len(splits[_SPLIT_GRIDS:]))


def _annotated_gallery(
    written: WrittenImages,
    classes: NDArray[Any],
    legend: Callable[[Sequence[str], list[int]], list[tuple[str, str]]],
) -> Gallery:
    """Returns a grid for each split, of larger images, and one for the classes that those miss."""
    info, (rows, ids) = written.info, written.labels()
    splits = [(place, name) for place, (name, split) in enumerate(info.splits.items()) if split.num_examples]
    grids = [
        _grid(name, written.rows[written.splits == at], _PER_LINE, "file_name")
        for at, name in splits[:_SPLIT_GRIDS]
    ]
    shown = [row for grid in grids for row in grid.rows]
    if len(missed := np.setdiff1d(classes, ids[np.isin(rows, shown)])):
        chosen = _spread(missed, _PER_LINE)
        more = list(dict.fromkeys(_spread(rows[ids == class_id], 1)[0] for class_id in chosen))
        grids.append(Grid("Other classes", f"{len(chosen):,} of {len(missed):,}", more, "label"))
        shown += more
    colours = legend(info.class_names, np.unique(ids[np.isin(rows, shown)]).tolist()[:_MOST_COLOURS])
    return Gallery(grids, len(splits[_SPLIT_GRIDS:]), colours)


def _grid(title: str, rows: NDArray[Any], most: int, caption: str) -> Grid:
    return Grid(title, count(len(rows), "image"), _spread(rows, most), caption)


def _spread(values: NDArray[Any], most: int) -> list[int]:
    """Cuts the values into at most `most` equal parts, and returns the middle one of each."""
    parts = min(most, len(values))
    return [int(values[(2 * part + 1) * len(values) // (2 * parts)]) for part in range(parts)]


class Case(NamedTuple):
    members: Sequence[View]
    hidden: int
    suggested_label: str = ""


class Section(NamedTuple):
    finding: DatasetFinding
    cases: list[Case]
    folded: list[Case]
    listed: list[list[str]]
    """The names in each case that is not shown whole."""
    unlisted: int
    """How many names there is no room for."""
    layout: str
    """One of singles, sets, suspects, boxes and classes."""
    splits: list[str]
    """The columns of a table of classes."""


def sections(audit: Audit) -> list[Section]:
    """Returns a section for each finding but rejected files, which have their own part of the page."""
    findings = [finding for finding in audit.findings if finding.kind.counts != "file"]
    layouts = [_layout(finding) for finding in findings]
    sizes = [len(finding.cases.values) for finding in findings]
    image_counts = [size * _TILES_A_CASE.get(layout, 1) for layout, size in zip(layouts, sizes, strict=True)]
    budgets = fair_shares(_FOLDED_IMAGES, image_counts), fair_shares(_LISTED_NAMES, sizes)
    return [_section(audit, *each) for each in zip(findings, layouts, *budgets, strict=True)]


def fair_shares(budget: int, needs: Sequence[int]) -> list[int]:
    """Divides a budget equally among needs, and passes what one leaves over to the others."""
    shares = [0] * len(needs)
    for done, at in enumerate(np.argsort(needs, kind="stable")):
        shares[at] = min(needs[at], (budget - sum(shares)) // (len(needs) - done))
    return shares


def by_rank(lists: Iterable[Sequence[Item]]) -> list[Item]:
    """Returns the first of every list, then the second, so that all get their share of a budget."""
    return [item for rank in zip_longest(*lists) for item in rank if item is not None]


def _layout(finding: DatasetFinding) -> str:
    if finding.kind.counts == "class":
        return "classes"
    if finding.kind.has_neighbours:
        return "suspects"
    if finding.boxes:
        return "boxes"
    return "singles" if len(finding.cases.values) == len(finding.cases) else "sets"


def _section(audit: Audit, finding: DatasetFinding, layout: str, images: int, names: int) -> Section:
    most = _SHOWN[layout]
    worst = replace(finding, cases=finding.cases[: most + images], boxes=finding.boxes[: most + images])
    if worst.boxes:
        cases = list(map(_box_case, worst.cases.flatten().to_pylist(), worst.boxes))
    else:
        cases = [_case(audit, each.values, layout) for each in worst.cases]
    for place, label in enumerate(audit.suggested_labels(worst)):
        cases[place] = cases[place]._replace(suggested_label=label)
    spent = np.cumsum([len(case.members) for case in cases[most:]])
    cases = cases[: most + int(np.searchsorted(spent, images, side="right"))]
    lengths = pc.list_value_length(finding.cases).to_numpy()
    is_whole = np.arange(len(lengths)) < len(cases)
    is_whole[: len(cases)] = [bool(finding.boxes) or not case.hidden for case in cases]
    rest = np.flatnonzero(~is_whole)
    starts = lengths[rest].cumsum() - lengths[rest]
    cut = [
        finding.cases[at].values[: names - start]
        for at, start in zip(rest, starts[starts < names], strict=False)
    ]
    offsets = np.cumsum([0, *map(len, cut)], dtype=np.int32)
    lists = pa.ListArray.from_arrays(offsets, pa.concat_arrays(cut or [finding.cases.values[:0]]))
    listed = audit.named_cases(replace(finding, cases=lists))
    splits = list(islice(audit.info.splits, _SPLIT_COLUMNS))
    unlisted = int(lengths[rest].sum() - offsets[-1])
    return Section(finding, cases[:most], cases[most:], listed, unlisted, layout, splits)


def _case(audit: Audit, members: pa.Array, layout: str) -> Case:
    # The members that differ come first in a case, so they are among those shown.
    shown = members[:_MEMBERS].to_pylist()
    beside = audit.catalog["neighbours"][shown[0]].as_py() if layout == "suspects" else []
    return Case(shown + beside, len(members[_MEMBERS:]))


def _box_case(row: int, boxes: Sequence[FlaggedBox]) -> Case:
    """Shows an image's worst box from close up, beside the boxes most like it or else the whole image."""
    alike = [BoxView(other, (place,), is_close=True) for other, place in boxes[0].neighbours]
    whole = BoxView(row, tuple(at for box in boxes[:_MOST_MARKED] for at in box.places), is_close=False)
    return Case([BoxView(row, boxes[0].places, is_close=True), *(alike or [whole])], len(boxes) - 1)
