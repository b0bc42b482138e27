"""The data report: one page that shows a dataset, its findings, and what became of its files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords.checks.audit import Audit, shows_splits
from imagerecords.checks.model import KINDS, DatasetFinding, FlaggedBox
from imagerecords.checks.policy import Comparison, PolicyResult, describe_unchecked
from imagerecords.dataset import catalog
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.dataset.objects import has_boxes
from imagerecords.images.types import Note
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.reasons import annotations_apart, phrases
from imagerecords.report import charts
from imagerecords.report.charts import WrittenImages
from imagerecords.report.overlays import legend
from imagerecords.report.rendering import render_template, title_of
from imagerecords.report.tiles import BoxView, Previews, View
from imagerecords.storage import Location, PathLike
from imagerecords.wording import byte_size, count

Item = TypeVar("Item")

_FINDING_SIDE, _FOLDED_SIDE, _SAMPLE_SIDE, _ANNOTATED_SIDE = 256, 128, 192, 384
_REJECTS_PER_REASON, _FOLDED_REJECTS = 10, 1000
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
_NOTES = {
    Note.TRANSCODED: "Encoded anew",
    Note.RESIZED: "Resized",
    Note.REPAIRED: "Harmless damage mended",
    Note.TURNED_UPRIGHT: "Turned upright",
    Note.ALPHA_FLATTENED: "Transparency laid over the background",
    Note.CMYK_CONVERTED: "Converted from CMYK",
    Note.GAMMA_APPLIED: "Gamma corrected",
    Note.BAND_DROPPED: "An extra band left out",
    Note.ALPHA_IN_DOUBT: "Alpha that may be another band",
    Note.PAGES_DROPPED: "Pages left out that may be channels",
    Note.FIRST_FRAME: "Only the first frame taken",
    Note.FRAME_CHOSEN: "The frame that --frame names taken",
    Note.METADATA_CUT: "Metadata cut, with no pixel changed",
    Note.DEPTH_SCALED: "Scaled down to 8 bits",
    Note.VALUES_STRETCHED: "Values stretched from black to white",
    Note.PROFILE_CONVERTED: "Colour profile converted to sRGB",
    Note.PROFILE_KEPT: "Colour profile kept, as it hardly changes the image",
    Note.WINDOWED: "Shown through a window of values",
    Note.LOW_IS_WHITE: "Values kept, of which the low ones are white",
}


def render(
    audit: Audit,
    comparison: Comparison | None = None,
    decision: PolicyResult | None = None,
    *,
    source: PathLike | Location | None = None,
) -> str:
    """Returns the page, which is the same for the same audit. Its lists are capped, so it stays small.

    `decision` is what the policy made of `comparison`. The last part of the path `source` names the page.
    """
    result, has_splits = decision.baseline if decision else None, shows_splits(audit.info)
    audit = audit if has_splits else _as_one_batch(audit)
    info, written = audit.info, WrittenImages(audit)
    sections, gallery = _sections(audit), _gallery(written)
    with_images = [section for section in sections if section.layout != "classes"]
    previews = Previews(audit)
    side = _ANNOTATED_SIDE if gallery.colours else _SAMPLE_SIDE
    cases = _by_rank(section.cases for section in with_images)
    left = previews.ask([case.members for case in cases], _FINDING_SIDE)
    previews.ask([[row] for row in _by_rank(grid.rows for grid in gallery.grids)], side)
    folded = _by_rank(section.folded for section in with_images)
    previews.ask([case.members for case in folded], _FOLDED_SIDE, left)
    is_header_only = info.options.get("inspect") == "header"
    return render_template(
        "report.html",
        source,
        info=info,
        findings=sorted(audit.findings, key=lambda finding: not finding.kind.serious),
        not_sought=[kind for kind in KINDS.values() if kind.needs_pixels and is_header_only],
        facts=_headline_figures(info),
        has_splits=has_splits,
        legend=written.series_names,
        charts=charts.all_charts(written, has_splits=has_splits),
        positions=charts.position_map(written) if has_boxes(audit.catalog) else None,
        map_side=charts.MAP_SIDE,
        gallery=gallery,
        sections=sections,
        baseline=result,
        limits=decision.limits if decision else [],
        galleries=comparison.galleries if comparison else {},
        not_checked=describe_unchecked(result.unchecked) if result else [],
        tiles=previews.tiles(),
        rejects=list(_rejects(audit)),
        tallies=_tallies(info),
    )


def _as_one_batch(audit: Audit) -> Audit:
    """Merges the splits into one, which no image is tagged with."""
    info, table = audit.info, audit.catalog
    whole = replace(next(iter(info.splits.values())), num_examples=info.summary.written)
    table = table.drop(["split"]).append_column("split", pa.nulls(len(table), pa.string()))
    return replace(audit, info=replace(info, splits={"This batch": whole}), catalog=table)


def _rejects(audit: Audit) -> Iterator[tuple[str, int, list[dict[str, str]], list[str]]]:
    """Yields each reason with its count, the first files with their details, and the paths of the next."""
    table, rejected = audit.catalog.select(["path", "detail"]), audit.info.summary.rejected
    for reason, number in _commonest_first(rejected):
        rows = catalog.where(pc.equal(audit.catalog["reason"], reason))
        files = table.take(rows[:_REJECTS_PER_REASON]).to_pylist()
        folded = table["path"].take(rows[_REJECTS_PER_REASON:][: _FOLDED_REJECTS // len(rejected)])
        yield _title(reason), number, files, folded.to_pylist()


def _tallies(info: DatasetInfo) -> list[tuple[str, str, list[tuple[str, int]]]]:
    """Returns the id, the title and the counts of each table about the files that were not rejected."""
    others, _ = annotations_apart(info.summary.ignored)
    ignored = [(_title(reason), number) for reason, number in _commonest_first(others)]
    notes = [(meaning_of(note), number) for note, number in _commonest_first(info.summary.notes)]
    tallies = [("ignored", "Ignored files", ignored), ("notes", "What was done to the images", notes)]
    return [tally for tally in tallies if tally[2]]


def meaning_of(note: str) -> str:
    """Describes a note in a manifest, which may be from a later release."""
    return next((meaning for known, meaning in _NOTES.items() if known.value == note), title_of(note))


def _headline_figures(info: DatasetInfo) -> list[tuple[str, int | str]]:
    stored = sum(shard.num_bytes for split in info.splits.values() for shard in split.shards)
    # As in a conversion's summary, the usual task goes without saying.
    names_task = not info.class_names or "Task" in dict(LABEL_TYPES[info.task].summary_rows(info))
    figures: dict[str, int | str | None] = {
        "Images": info.summary.written,
        "Task": title_of(info.task) if names_task else None,
        "Classes": len(info.class_names) or None,
        "Splits": len(info.splits) if shows_splits(info) else None,
        "Rejected": sum(info.summary.rejected.values()),
        "Records": byte_size(stored) if stored else None,
    }
    return [(name, figure) for name, figure in figures.items() if figure is not None]


def _title(reason: str) -> str:
    return phrases(reason)[1].capitalize()


def _commonest_first(counts: Mapping[str, int]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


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


def _gallery(written: WrittenImages) -> Gallery:
    """Returns a grid for each class of whole images, and one for each split that has no such classes."""
    info, (owners, ids) = written.info, written.items("label_ids")
    rows, classes = written.rows[owners], np.flatnonzero(written.class_counts.sum(axis=1))
    splits = [(place, name) for place, (name, split) in enumerate(info.splits.items()) if split.num_examples]

    def one_of_each(wanted: Sequence[int]) -> list[int]:
        return list(dict.fromkeys(_spread(rows[ids == class_id], 1)[0] for class_id in wanted))

    if LABEL_TYPES[info.task].spatial_roles:
        # Each split gets a grid, and one more has the classes that those miss.
        grids = [_split_grid(written, *split, _PER_LINE) for split in splits[:_SPLIT_GRIDS]]
        shown = [row for grid in grids for row in grid.rows]
        if len(missed := np.setdiff1d(classes, ids[np.isin(rows, shown)])):
            more = one_of_each(chosen := _spread(missed, _PER_LINE))
            grids.append(Grid("Other classes", f"{len(chosen):,} of {len(missed):,}", more, "label"))
            shown += more
        drawn = np.unique(ids[np.isin(rows, shown)]).tolist()[:_MOST_COLOURS]
        colours = legend(info.class_names, drawn, of_masks=not has_boxes(written.catalog))
        return Gallery(grids, len(splits[_SPLIT_GRIDS:]), colours)
    splits = [(place, name) for place, name in splits if not any(info.splits[name].class_counts)]
    lines = _LINES // max(1, len(classes) + len(splits))
    each = _PER_LINE * min(max(lines, 1), _LINES_PER_GRID)
    if len(classes) > _CLASS_GRIDS:
        ones = one_of_each(chosen := _spread(classes, _LINES * _PER_LINE))
        grids = [Grid("One of each class", f"{len(chosen):,} of {len(classes):,} classes", ones, "label")]
    else:
        grids = [_grid(info.class_names[at], rows[ids == at], each, "split") for at in classes]
    grids += [_split_grid(written, *split, each) for split in splits[:_SPLIT_GRIDS]]
    return Gallery(grids, len(splits[_SPLIT_GRIDS:]))


def _split_grid(written: WrittenImages, place: int, name: str, most: int) -> Grid:
    """Returns a sample of a split. Where labels are numbers, it is spread over them."""
    members = written.splits == place
    rows, targets = written.rows[members], written.numbers("target")[members]
    if np.isnan(targets).any():
        return _grid(name, rows, most, "file_name")
    return _grid(name, rows[np.argsort(targets, kind="stable")], most, "label")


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


def _sections(audit: Audit) -> list[Section]:
    """Returns a section for each finding but rejected files, which have their own part of the page."""
    findings = [finding for finding in audit.findings if finding.kind.counts != "file"]
    layouts = [_layout(finding) for finding in findings]
    sizes = [len(finding.cases.values) for finding in findings]
    image_counts = [size * _TILES_A_CASE.get(layout, 1) for layout, size in zip(layouts, sizes, strict=True)]
    budgets = _fair_shares(_FOLDED_IMAGES, image_counts), _fair_shares(_LISTED_NAMES, sizes)
    return [_section(audit, *each) for each in zip(findings, layouts, *budgets, strict=True)]


def _fair_shares(budget: int, needs: Sequence[int]) -> list[int]:
    """Divides a budget equally among needs, and passes what one leaves over to the others."""
    shares = [0] * len(needs)
    for done, at in enumerate(np.argsort(needs, kind="stable")):
        shares[at] = min(needs[at], (budget - sum(shares)) // (len(needs) - done))
    return shares


def _by_rank(lists: Iterable[Sequence[Item]]) -> list[Item]:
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
    """Shows the worst cases, folds away as many more as `images` pays for, and lists `names` of the rest."""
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
    is_whole = np.zeros(len(finding.cases), bool)
    is_whole[: len(cases)] = [bool(finding.boxes) or not case.hidden for case in cases]
    rest = finding.cases.filter(pa.array(~is_whole))
    # The list of names may end within a case.
    members, lengths = rest.flatten(), pc.list_value_length(rest).to_numpy()
    starts = lengths.cumsum() - lengths
    offsets = np.append(starts[starts < names], min(names, len(members))).astype(np.int32)
    listed = audit.named_cases(replace(finding, cases=pa.ListArray.from_arrays(offsets, members[:names])))
    splits = list(islice(audit.info.splits, _SPLIT_COLUMNS))
    return Section(finding, cases[:most], cases[most:], listed, len(members[names:]), layout, splits)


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
