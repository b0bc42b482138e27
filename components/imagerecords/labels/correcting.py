"""Applies `--corrections` to the catalog, which records each. No source file is touched."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from imagerecords.dataset import catalog
from imagerecords.dataset.objects import OBJECT_NAME
from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.cells import Names, clean, may_mark_gap
from imagerecords.labels.corrections import (
    TEXT_MARK,
    ClassNames,
    Decision,
    image_named,
    is_same_label,
    read_decisions,
)
from imagerecords.labels.files import Content
from imagerecords.labels.label_type import label_texts
from imagerecords.labels.listing import Listing
from imagerecords.labels.read import LabelSummary
from imagerecords.labels.shapes.model import Annotation, annotation_key
from imagerecords.labels.types import Boxes, Classes, MultiLabel, NoLabel, Spatial
from imagerecords.labels.vocabulary import Vocabulary
from imagerecords.reasons import Reason
from imagerecords.storage import Location
from imagerecords.wording import count, some

# A new label brings back an image that was left out for these.
_FOR_ITS_LABEL = (Reason.NO_LABEL.value, Reason.BAD_LABEL.value)
# It does for these too, unless the image would need more of the row that it lacks.
_FOR_ITS_ROW = (Reason.NO_ROW.value, Reason.CONFLICTING_ROWS.value)


def apply_corrections(
    table: pa.Table, labels: LabelSummary, listing: Listing, spans: Sequence[str] = ()
) -> tuple[pa.Table, LabelSummary]:
    """Relabels or drops images and objects. The catalog's first rows are the listing's images."""
    corrector = _Corrector(table, labels, listing, spans)
    files = {entry.path for entry in listing.inventory.others} if spans else set()
    for name in listing.options.labels.corrections:
        # A table that lies in a span's folder is about that span.
        path = corrector.from_span(Location.of(name).uri)
        own = [(name, f"{span}/") for span in spans if path.startswith(f"{span}/") and path in files]
        own = own or [(f"{span}/{name}", f"{span}/") for span in spans if f"{span}/{name}" in files]
        for found, folder in own or [(name, "")]:
            corrector.read(listing.files.read(found, "--corrections"), folder)
    return corrector.apply()


def apply_drops(table: pa.Table, only: catalog.Rows | None = None) -> pa.Table:
    """Leaves out the rows that a correction drops: the live ones, or else those among `only`."""
    if not len(rows := catalog.corrected_rows(table, catalog.DROP)):
        return table
    rows = np.intersect1d(rows, catalog.live_rows(table) if only is None else only)
    return catalog.leave_out(table, rows, Reason.DROPPED, ["a correction drops it"] * len(rows))


class _Corrector:
    """Collects the decisions of several tables, by row of the catalog. A later table overrides an earlier."""

    def __init__(self, table: pa.Table, labels: LabelSummary, listing: Listing, spans: Sequence[str]) -> None:
        self._table, self._labels, self._listing, self._spans = table, labels, listing, spans
        self._classes = ClassNames(labels.class_names, listing.options.labels)
        self._changes: dict[int, tuple[Decision, Names]] = {}
        self._drops: dict[int, bool] = {}
        self._objects: dict[int, dict[int, str | None]] = {}
        """The new class of each object, by its number, or None to drop it."""
        self._reviewed: dict[int, Decision] = {}
        self._warnings: list[str] = []

    def read(self, file: Content, folder: str) -> None:
        names, known = self._classes.names, len(self._classes.names)
        decisions = list(read_decisions(file, self._listing))
        self._warnings += filter(None, [file.warning])
        unchanged = []
        for row, own in self._by_row(file.name, decisions, folder).items():
            unchanged += self._decide_objects(row, [each for each in own if self._names_object(each)])
            self._decide_image(row, [each for each in own if not self._names_object(each)])
        self._warn_of_overtyped(unchanged, "object")
        names[known:] = sorted(names[known:])  # Sorting the table must not change an id.

    def apply(self) -> tuple[pa.Table, LabelSummary]:
        table, labels, names, drops = self._table, self._labels, self._classes.names, self._drops
        changes = {row: change for row, change in self._changes.items() if not drops.get(row)}
        objects = {row: own for row, own in self._objects.items() if own and not drops.get(row)}
        if not labels.annotations:  # An annotated image has no classes until its objects are placed.
            shown = {row: d for row, d in self._reviewed.items() if row not in changes and not drops.get(row)}
            texts = label_texts(table[labels.type.column].take(np.array(list(shown), np.int64)), names)
            self._warn_of_overtyped(list(zip(shown.values(), texts, strict=True)), "image")
        dropped = np.array([row for row, drop in drops.items() if drop], np.int64)
        table = catalog.update(table, dropped, {"correction": [catalog.DROP] * len(dropped)})
        table = apply_drops(table, only=catalog.rejected_rows(table))
        if unheeded := self._rows_that_stay_out(table, changes):
            self._warnings.append(
                f"A new label does not bring back {count(len(unheeded), 'file')} that "
                f"{'is' if len(unheeded) == 1 else 'are'} left out for another reason: "
                f"{some([changes.pop(row)[0].path for row in unheeded], 3)}."
            )
        if added := names[len(labels.class_names) :]:
            self._warnings.append(
                f"The corrections add {count(len(added), 'class', 'classes')}: {some(added)}."
            )
        ids = {name: at for at, name in enumerate(names)}
        if given := labels.annotations:
            labels = replace(labels, annotations=replace(given, ids={**ids, **given.ids}, changes=objects))
        if changes:
            rows = np.array(list(changes), np.int64)
            before = table.select([labels.type.column, "reason"]).take(rows)
            cells = labels.type.columns([new for _, new in changes.values()], Vocabulary(names, ids))
            cells |= dict.fromkeys(("reason", "detail"), [None] * len(rows))
            cells |= {
                "correction": [catalog.RELABEL] * len(rows),
                "label_before": label_texts(before[0], names),
            }
            table = catalog.update(table, rows, cells)
            labels = replace(labels, uncorrected=(rows, before))
        made = len(changes) + len(dropped) + sum(map(len, objects.values()))
        return table, replace(
            labels,
            description=f"{labels.description}, then {count(made, 'correction')}",
            class_names=names,
            warnings=labels.warnings + self._warnings,
            kept=frozenset(row for row, drop in drops.items() if not drop),
        )

    def from_span(self, path: str, folder: str = "") -> str:
        """Makes a path start at its span's folder, if it is absolute or its table lies in `folder`."""
        root, spans = self._listing.files.root, self._spans
        if spans and root.endswith(f"/{spans[0]}"):
            path = path.removeprefix(root.removesuffix(spans[0]))
        return path if path.startswith(tuple(f"{span}/" for span in spans)) else folder + path

    def _by_row(self, name: str, decisions: list[Decision], folder: str) -> dict[int, list[Decision]]:
        """Sorts a table's decisions by the row that they name. A table outlives the spans that it names."""
        listing, images = self._listing, len(self._listing.paths)
        others = {
            clean(path): images + at for at, path in enumerate(self._table["path"][images:].to_pylist())
        }
        by_row: dict[int, list[Decision]] = {}
        unknown, unclear = [], []
        for decision in decisions:
            written = (decision.path, decision.path.removeprefix(TEXT_MARK))
            spellings = dict.fromkeys(self.from_span(path, folder) for path in written)
            rows = [others[path] for path in spellings if path in others][:1]
            rows = rows or list(next(filter(None, (image_named(path, listing) for path in spellings)), ()))
            if len(rows) == 1:
                by_row.setdefault(rows[0], []).append(decision)
            elif decision.is_blank:
                continue
            elif rows and not self._spans:
                raise DataError(
                    f"{decision.place}, names {decision.path!r}, which fits "
                    f"{some([listing.paths[each] for each in rows], 3)}. Write its folder before it."
                )
            elif rows:
                unclear.append(decision.path)
            elif not any(listing.left_out.find(path, None) for path in spellings):
                unknown.append(decision.path)
        if not (filled := sum(not each.is_blank for each in decisions)):
            self._warnings.append(f"{name} corrects nothing: its new_label and drop are empty.")
        if unclear:
            self._warnings.append(
                f"{name} names {count(len(unclear), 'path')} that several images fit: {some(unclear, 3)}. "
                "Those rows change nothing until the span's folder is written before them."
            )
        if unknown:
            problem = f"{name} names {count(len(unknown), 'path')} that no image has: {some(unknown, 3)}."
            if 2 * len(unknown) > filled and not self._spans:
                raise DataError(
                    f"{problem} Paths start below IMAGES, as in {listing.paths[0]!r}. Give as IMAGES the "
                    "folder that was reviewed, or take those rows out."
                )
            self._warnings.append(f"{problem} Those rows change nothing.")
        return by_row

    def _names_object(self, decision: Decision) -> bool:
        """Tells whether a row is about one object. Without annotations, such a column may mean anything."""
        return bool(decision.object and (self._labels.annotations or OBJECT_NAME.fullmatch(decision.object)))

    def _decide_image(self, row: int, decisions: list[Decision]) -> None:
        if said := [each.drops for each in decisions if each.drops is not None]:
            self._drops[row] = any(said)
        if not any(said) and (change := self._change(decisions)):
            self._changes[row] = change
            if self._drops.get(row):  # An earlier table dropped it.
                del self._drops[row]
        if shown := [each for each in decisions if each.shown_label]:
            self._reviewed[row] = shown[-1]

    def _decide_objects(self, row: int, decisions: list[Decision]) -> list[tuple[Decision, str]]:
        """Returns the decisions that leave an object as it was read, each with that object's class."""
        labels, given = self._labels, self._labels.annotations
        if not (decisions and given and isinstance(labels.type, Boxes)):
            if first := next((each for each in decisions if not each.is_blank), None):
                raise DataError(
                    f"{first.place}, names an object, but the task is {labels.type.task}. Give the --task "
                    "that was reviewed, or take the row out."
                )
            return []
        if any(each.drops is False for each in decisions):  # To keep it, its image must be kept from --drop.
            self._drops.setdefault(row, False)
        annotation = given.by_image.get(row) or Annotation([])
        changes, unchanged = self._objects.setdefault(row, {}), []
        for number, own in _by_object(decisions, annotation).items():
            if any(each.drops for each in own):
                changes[number] = None
            elif change := self._change(own):
                changes[number] = change[1][0]
            elif number not in changes:
                label = labels.class_names[given.ids[annotation.objects[number - 1].name]]
                unchanged += [(each, label) for each in own if each.shown_label]
            elif changes[number] is None and any(each.drops is False for each in own):
                del changes[number]
        return unchanged

    def _warn_of_overtyped(self, unchanged: Sequence[tuple[Decision, str | None]], unit: str) -> None:
        """Warns of a review's labels that are not the present ones: a reviewer may have typed over them."""
        if differing := [each for each, label in unchanged if not is_same_label(each.shown_label, label)]:
            self._warnings.append(
                f"The column label differs from the label of {count(len(differing), unit)}, first at "
                f"{differing[0].place}. That column changes nothing; a correction goes under new_label."
            )

    def _change(self, decisions: list[Decision]) -> tuple[Decision, Names] | None:
        """Returns the new labels that a table's rows give one image or object, if any."""
        relabelling = (each for each in decisions if each.new_label != "")
        given = {new: each for each in relabelling if (new := self._new_labels(each)) is not None}
        if len(given) > 1:
            first, second, *_ = given.values()
            raise DataError(
                f"{first.place}, gives {first.path!r} the label {first.new_label!r}, and "
                f"{second.place.rpartition(', ')[2]} gives it {second.new_label!r}. Keep one."
            )
        return next(((decision, new) for new, decision in given.items()), None)

    def _new_labels(self, decision: Decision) -> Names | None:
        kind = self._labels.type
        if isinstance(kind, Spatial | NoLabel) and not self._names_object(decision):
            way_out = ", or name one box under object, as --review does" if isinstance(kind, Boxes) else ""
            raise DataError(
                f"{decision.place}, gives a new_label, but the task is {kind.task}, where an image can only "
                f"be dropped. Clear that cell{way_out}."
            )
        if isinstance(kind, Classes):
            return self._classes.given_by(decision, takes_several=isinstance(kind, MultiLabel))
        target = str(decision.new_label).removeprefix(TEXT_MARK)
        if may_mark_gap(target):
            return None
        if numbers.unclear_comma([target]) or kind.invalid_labels([target]):
            raise DataError(
                f"{decision.place}, gives {target!r}, which is no plain number. Write one such as 1234.5."
            )
        return (str(numbers.to_float(target)),)

    def _rows_that_stay_out(
        self, table: pa.Table, changes: Mapping[int, tuple[Decision, Names]]
    ) -> list[int]:
        """Returns the rows that stay left out. It refuses a label in a split that has none."""
        options, column = self._listing.options, self._labels.type.column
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
            is_image = row < len(self._listing.paths)
            if not (is_image and entry["reason"] in mended and entry["split"] in labelled):
                beyond.append(row)
        return beyond


def _by_object(decisions: Sequence[Decision], annotation: Annotation) -> Mapping[int, list[Decision]]:
    """Sorts one image's decisions by the number of their object. It refuses one about other annotations."""
    key, size = annotation_key(annotation.objects), len(annotation.objects)
    known = {name: number for number, name in enumerate(annotation.object_names, 1)}
    found: dict[int, list[Decision]] = {}
    for decision in decisions:
        name = OBJECT_NAME.fullmatch(decision.object.removeprefix(TEXT_MARK))
        if name and name[0].lower() in known:
            found.setdefault(known[name[0].lower()], []).append(decision)
        elif name and int(name[2], 16) == key and 1 <= int(name[1]) <= size:
            found.setdefault(int(name[1]), []).append(decision)
        elif not decision.is_blank:
            why = (
                "but that image's annotations, or the options that read them, have changed since the review"
                if name
                else "which is no name that a review gives"
            )
            raise DataError(
                f"{decision.place}, names the object {decision.object!r} of {decision.path!r}, {why}. "
                "Take the row out, and decide again in a new `imagerecords check IMAGES --review FILE.csv`."
            )
    return found
