"""Applies `--corrections` to the catalog, which records each. No source file is touched."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from imagerecords.dataset import catalog
from imagerecords.dataset.objects import OBJECT_NAME
from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.cells import clean, may_mark_gap
from imagerecords.labels.corrections import (
    TEXT_MARK,
    ClassNames,
    Decision,
    image_named,
    is_same_label,
    read_decisions,
)
from imagerecords.labels.files import Content
from imagerecords.labels.listing import Listing
from imagerecords.labels.read import LabelSummary
from imagerecords.labels.shapes.correcting import by_object
from imagerecords.labels.shapes.model import Annotation
from imagerecords.labels.types import Boxes, Classes, MultiLabel, NoLabel, Spatial
from imagerecords.labels.types.base import label_texts
from imagerecords.labels.vocabulary import Vocabulary
from imagerecords.options.labels import EarlierClasses
from imagerecords.reasons import Reason
from imagerecords.storage import Location
from imagerecords.wording import count, some

_Labels = tuple[str, ...]

# A new label brings back an image that was left out for these.
_FOR_ITS_LABEL = (Reason.NO_LABEL.value, Reason.BAD_LABEL.value)
# It does for these too, unless the image would need more of the row that it lacks.
_FOR_ITS_ROW = (Reason.NO_ROW.value, Reason.CONFLICTING_ROWS.value)


def apply_corrections(
    table: pa.Table, labels: LabelSummary, listing: Listing, spans: Sequence[str] = ()
) -> tuple[pa.Table, LabelSummary]:
    """Relabels or drops images and objects. The catalog's first rows are the listing's images."""
    options = listing.options.labels
    is_closed = options.classes is not None and not isinstance(options.classes, EarlierClasses)
    classes = ClassNames(labels.class_names, is_closed=is_closed, separator=options.label_separator)
    changes: dict[int, tuple[Decision, _Labels]] = {}
    drops: dict[int, bool] = {}
    shown: dict[int, Decision] = {}
    objects: dict[int, dict[int, str | None]] = {}
    warnings: list[str] = []
    for name, folder in _tables(listing, spans):
        file, known = listing.files.read(name, "--corrections"), len(classes.names)
        by_row, doubts = _by_row(file, table, listing, folder, spans)
        warnings += filter(None, [file.warning, *doubts])
        warnings += _correct_objects(objects, by_row, labels, classes)
        # To keep an object, its image must be kept from --drop.
        drops = {row: False for row, own in by_row.items() if any(d.drops is False for d in own)} | drops
        by_row = {
            row: [each for each in own if not _names_object(each, labels)] for row, own in by_row.items()
        }
        for row, decisions in by_row.items():
            if said := [each.drops for each in decisions if each.drops is not None]:
                drops[row] = any(said)
            if not any(said) and (change := _change(decisions, labels, classes)):
                changes[row] = change
                if drops.get(row):  # An earlier table dropped it.
                    del drops[row]
        shown |= {row: each for row, decisions in by_row.items() for each in decisions if each.shown_label}
        classes.names[known:] = sorted(classes.names[known:])  # Sorting the table must not change an id.
    dropped = np.array([row for row, drop in drops.items() if drop], np.int64)
    changes = {row: change for row, change in changes.items() if not drops.get(row)}
    objects = {row: own for row, own in objects.items() if own and not drops.get(row)}
    warnings += _about_overtyped(
        table, labels, {r: d for r, d in shown.items() if r not in changes and not drops.get(r)}
    )
    table = catalog.update(table, dropped, catalog.partial({"correction": [catalog.DROP] * len(dropped)}))
    table = apply_drops(table, only=catalog.rejected_rows(table))
    if unheeded := _rows_that_stay_out(table, changes, labels, listing):
        warnings.append(
            f"A new label does not bring back {count(len(unheeded), 'file')} that "
            f"{'is' if len(unheeded) == 1 else 'are'} left out for another reason: "
            f"{some([changes.pop(row)[0].path for row in unheeded], 3)}."
        )
    if added := classes.names[len(labels.class_names) :]:
        warnings.append(f"The corrections add {count(len(added), 'class', 'classes')}: {some(added)}.")
    if given := labels.annotations:
        ids = {name: at for at, name in enumerate(classes.names)} | dict(given.ids)
        labels = replace(labels, annotations=replace(given, ids=ids, changes=objects))
    made = len(changes) + len(dropped) + sum(map(len, objects.values()))
    labels = replace(
        labels,
        description=f"{labels.description}, then {count(made, 'correction')}",
        class_names=classes.names,
        warnings=labels.warnings + warnings,
        kept=frozenset(row for row, drop in drops.items() if not drop),
    )
    return _relabel(table, {row: new for row, (_, new) in changes.items()}, labels)


def _names_object(decision: Decision, labels: LabelSummary) -> bool:
    """Tells whether a row is about one object. Without annotations, such a column may mean anything."""
    return bool(decision.object and (labels.annotations or OBJECT_NAME.fullmatch(decision.object)))


def _correct_objects(
    changes: dict[int, dict[int, str | None]],
    by_row: Mapping[int, list[Decision]],
    labels: LabelSummary,
    classes: ClassNames,
) -> list[str]:
    """Adds a table's decisions about single objects to those of earlier tables, and returns warnings."""
    overtyped = []
    for row, of_image in by_row.items():
        if not (named := [each for each in of_image if _names_object(each, labels)]):
            continue
        if not (given := labels.annotations) or not isinstance(labels.type, Boxes):
            if first := next((each for each in named if not each.is_blank), None):
                raise DataError(
                    f"{first.place}, names an object, but the task is {labels.type.task}. Give the --task "
                    "that was reviewed, or take the row out."
                )
            continue
        annotation = given.by_image.get(row) or Annotation([])
        own = changes.setdefault(row, {})
        for number, decisions in by_object(named, annotation).items():
            if any(each.drops for each in decisions):
                own[number] = None
            elif change := _change(decisions, labels, classes):
                own[number] = change[1][0]
            elif number not in own:
                label = labels.class_names[given.ids[annotation.objects[number - 1].name]]
                overtyped += [
                    d for d in decisions if d.shown_label and not is_same_label(d.shown_label, label)
                ]
            elif own[number] is None and any(each.drops is False for each in decisions):
                del own[number]
    return _overtyped_warnings(overtyped, "object")


def apply_drops(table: pa.Table, only: catalog.Rows | None = None) -> pa.Table:
    """Leaves out the rows that a correction drops: the live ones, or else those among `only`."""
    if not len(rows := catalog.corrected_rows(table, catalog.DROP)):
        return table
    rows = np.intersect1d(rows, catalog.live_rows(table) if only is None else only)
    return catalog.leave_out(table, rows, Reason.DROPPED, ["a correction drops it"] * len(rows))


def _tables(listing: Listing, spans: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields each table, with the folder of its span if it lies in one."""
    files = {entry.path for entry in listing.inventory.others} if spans else set()
    for name in listing.options.labels.corrections:
        path = _from_span(Location.of(name).uri, "", listing, spans)
        own = [(name, f"{span}/") for span in spans if path.startswith(f"{span}/") and path in files]
        own = own or [(f"{span}/{name}", f"{span}/") for span in spans if f"{span}/{name}" in files]
        yield from own or [(name, "")]


def _from_span(path: str, folder: str, listing: Listing, spans: Sequence[str]) -> str:
    """Makes a path start at its span's folder, if it is absolute or its table lies in `folder`."""
    if spans and listing.files.root.endswith(f"/{spans[0]}"):
        path = path.removeprefix(listing.files.root.removesuffix(spans[0]))
    return path if path.startswith(tuple(f"{span}/" for span in spans)) else folder + path


def _by_row(
    file: Content, table: pa.Table, listing: Listing, folder: str, spans: Sequence[str]
) -> tuple[dict[int, list[Decision]], list[str]]:
    """Returns the decisions about each row, and warnings. A table outlives the spans that it names."""
    images = len(listing.paths)
    others = {clean(path): images + at for at, path in enumerate(table["path"][images:].to_pylist())}
    by_row: dict[int, list[Decision]] = {}
    unknown, unclear, decisions = [], [], []
    for decision in read_decisions(file, listing):
        written = (decision.path, decision.path.removeprefix(TEXT_MARK))
        spellings = dict.fromkeys(_from_span(path, folder, listing, spans) for path in written)
        rows = [others[path] for path in spellings if path in others][:1]
        rows = rows or list(next(filter(None, (image_named(path, listing) for path in spellings)), ()))
        if len(rows) == 1:
            by_row.setdefault(rows[0], []).append(decision)
        if decision.is_blank:
            continue
        decisions.append(decision)
        if len(rows) > 1 and spans:
            unclear.append(decision.path)
        elif len(rows) > 1:
            raise DataError(
                f"{decision.place}, names {decision.path!r}, which fits "
                f"{some([listing.paths[each] for each in rows], 3)}. Write its folder before it."
            )
        if not rows and not any(listing.left_out.find(path, None) for path in spellings):
            unknown.append(decision)
    if not decisions:
        return by_row, [f"{file.name} corrects nothing: its new_label and drop are empty."]
    warnings = []
    if unclear:
        warnings.append(
            f"{file.name} names {count(len(unclear), 'path')} that several images fit: {some(unclear, 3)}. "
            "Those rows change nothing until the span's folder is written before them."
        )
    if not unknown:
        return by_row, warnings
    paths = f"{count(len(unknown), 'path')} that no image has: {some([each.path for each in unknown], 3)}"
    if 2 * len(unknown) > len(decisions) and not spans:
        raise DataError(
            f"{file.name} names {paths}. Paths start below IMAGES, as in {listing.paths[0]!r}. Give as "
            "IMAGES the folder that was reviewed, or take those rows out."
        )
    return by_row, [*warnings, f"{file.name} names {paths}. Those rows change nothing."]


def _about_overtyped(table: pa.Table, labels: LabelSummary, shown: Mapping[int, Decision]) -> list[str]:
    """Warns of a review's labels that are not the images', since a reviewer may have typed over them."""
    cells = table[labels.type.column].take(np.array(list(shown), np.int64))
    pairs = zip(shown.values(), label_texts(cells, labels.class_names), strict=True)
    differing = [each for each, label in pairs if not is_same_label(each.shown_label, label)]
    # An annotated image has no classes in the catalog until its objects are placed.
    return [] if labels.annotations else _overtyped_warnings(differing, "image")


def _overtyped_warnings(differing: Sequence[Decision], unit: str) -> list[str]:
    return [
        f"The column label differs from the label of {count(len(differing), unit)}, first at "
        f"{first.place}. That column changes nothing; a correction goes under new_label."
        for first in differing[:1]
    ]


def _change(
    decisions: list[Decision], labels: LabelSummary, classes: ClassNames
) -> tuple[Decision, _Labels] | None:
    """Returns the new labels that a table's rows give one image or object, if any."""
    relabelling = (each for each in decisions if each.new_label != "")
    given = {new: each for each in relabelling if (new := _new_labels(each, labels, classes)) is not None}
    if len(given) > 1:
        first, second, *_ = given.values()
        raise DataError(
            f"{first.place}, gives {first.path!r} the label {first.new_label!r}, and "
            f"{second.place.rpartition(', ')[2]} gives it {second.new_label!r}. Keep one."
        )
    return next(((decision, new) for new, decision in given.items()), None)


def _new_labels(decision: Decision, labels: LabelSummary, classes: ClassNames) -> _Labels | None:
    kind = labels.type
    if isinstance(kind, Spatial | NoLabel) and not _names_object(decision, labels):
        way_out = ", or name one box under object, as --review does" if isinstance(kind, Boxes) else ""
        raise DataError(
            f"{decision.place}, gives a new_label, but the task is {kind.task}, where an image can only be "
            f"dropped. Clear that cell{way_out}."
        )
    if isinstance(kind, Classes):
        ids = classes.ids(decision, takes_several=isinstance(kind, MultiLabel))
        return None if ids is None else tuple(classes.names[each] for each in ids)
    target = str(decision.new_label).removeprefix(TEXT_MARK)
    if may_mark_gap(target):
        return None
    if numbers.unclear_comma([target]) or kind.invalid_labels([target]):
        raise DataError(
            f"{decision.place}, gives {target!r}, which is no plain number. Write one such as 1234.5."
        )
    return (str(numbers.to_float(target)),)


def _rows_that_stay_out(
    table: pa.Table, changes: Mapping[int, tuple[Decision, _Labels]], labels: LabelSummary, listing: Listing
) -> list[int]:
    """Returns the rows that stay left out. It refuses a label in a split that has none."""
    options, column = listing.options, labels.type.column
    needs_row = options.labels.keep_column or options.splits.group_column
    mended = (None, *_FOR_ITS_LABEL, *(() if needs_row else _FOR_ITS_ROW))
    labelled = set(table["split"].filter(table[column].is_valid()).unique().to_pylist())
    beyond = []
    entries = table.select(["reason", "split"]).take(np.array(list(changes), np.int64)).to_pylist()
    for (row, (decision, _)), entry in zip(changes.items(), entries, strict=True):
        if entry["split"] not in labelled and entry["reason"] is None:
            raise DataError(
                f"{decision.place}, labels {decision.path!r}, but the rest of {entry['split']!r} has no "
                "labels. Label that split with --labels, or clear the cell."
            )
        if row >= len(listing.paths) or entry["reason"] not in mended or entry["split"] not in labelled:
            beyond.append(row)
    return beyond


def _relabel(
    table: pa.Table, changes: Mapping[int, _Labels], labels: LabelSummary
) -> tuple[pa.Table, LabelSummary]:
    if not changes:
        return table, labels
    names, rows = labels.class_names, np.array(list(changes), np.int64)
    before = table.select([labels.type.column, "reason"]).take(rows)
    vocabulary = Vocabulary(names, {name: at for at, name in enumerate(names)}, [])
    cells: dict[str, Any] = labels.type.columns(list(changes.values()), vocabulary)
    cells |= dict.fromkeys(("reason", "detail"), [None] * len(rows))
    cells |= {"correction": [catalog.RELABEL] * len(rows), "label_before": label_texts(before[0], names)}
    return catalog.update(table, rows, catalog.partial(cells)), replace(labels, uncorrected=(rows, before))
