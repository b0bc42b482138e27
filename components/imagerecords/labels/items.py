"""Ties the items of a format to images, and accounts for those that are broken or disagree."""

from imagerecords import limits
from imagerecords.errors import DataError
from imagerecords.labels.cells import Names, clean, split_cell
from imagerecords.labels.formats.base import Fault, Format, Item
from imagerecords.labels.label_table import Verdicts
from imagerecords.labels.matching import NO_IMAGE, Matcher
from imagerecords.labels.shapes.model import IGNORED_CLASS
from imagerecords.labels.tables import values
from imagerecords.labels.tables.columns import Column
from imagerecords.options import split_names
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import count, some


class ItemReader:
    def __init__(self, format: Format, matcher: Matcher) -> None:
        self._format, self._listing, self._known = format, format.listing, matcher.known
        found = list(format.items())
        items = [each for each in found if isinstance(each, Item)]
        images = matcher.tie(
            [each.image or each.file.stem for each in items],
            list(map(format.find, items)),
            lambda at: items[at].where,
        )
        faults = [each for each in found if isinstance(each, Fault)]
        self._items: dict[int, Item] = {}
        self._verdicts: Verdicts = {}
        tied = []
        for image, item in zip(images, items, strict=True):
            if image != NO_IMAGE:
                tied.append((image, item))
                faults += item.faults
                self._add(image, item)
            elif item.problem:
                faults.append(Fault(item.where, item.problem))
        matcher.strays |= {place: Verdict(Reason.BAD_ANNOTATION, problem) for place, problem in faults}
        matcher.listed.update(image for image, _ in tied)
        self.columns = _columns(tied)
        """What else the files say of each image."""
        if len(format.classes) > limits.CLASSES_OF_OBJECTS and self._listing.wants_shapes:
            raise DataError(
                f"There are {len(format.classes):,} classes in {format.origin()}, and objects may have "
                f"{limits.CLASSES_OF_OBJECTS:,}. Remove those that are not needed."
            )

    def _add(self, image: int, item: Item) -> None:
        if item.split:
            self._format.splits[item.split].add(image)
        if item.problem:
            self._verdicts[image] = Verdict(Reason.BAD_ANNOTATION, f"in {item.where}, {item.problem}")
            return
        if item.annotation and len(item.annotation.objects) > limits.OBJECTS_IN_AN_IMAGE:
            raise DataError(
                f"{item.where} has {len(item.annotation.objects):,} objects, and an image may have "
                f"{limits.OBJECTS_IN_AN_IMAGE:,}. Cut it into tiles."
            )
        first = self._items.setdefault(image, item)
        if first.classes is None and first.annotation is None:
            self._items[image] = item
        elif first.annotation and item.annotation and self._format.adds_up and first is not item:
            first.annotation.objects += item.annotation.objects
        elif item.annotation and item.annotation != first.annotation:
            places = (
                f"those in {item.where}" if first.where == item.where else f"{first.where} and {item.where}"
            )
            detail = f"it has several annotations, and {places} disagree"
            if item.annotation.mask and not item.annotation.objects:
                detail = f"it has several masks, {places}; choose one kind with --masks"
            self._verdicts[image] = Verdict(Reason.CONFLICTING_ROWS, detail)
            self._format.check_conflict(first, item)
        elif item.classes is not None and set(self._names(item) or ()) != set(self._names(first) or ()):
            given = [" and ".join(self._names(each) or ()) or "no label" for each in (first, item)]
            detail = f"its annotations disagree: {some(given)}"
            self._verdicts[image] = Verdict(Reason.CONFLICTING_ROWS, detail)

    def _names(self, item: Item) -> Names | None:
        separator = self._listing.options.labels.label_separator
        texts = (clean(str(name)) for name in item.classes or () if name is not None)
        parts = (part for text in texts for part in split_cell(text, separator))
        return None if item.classes is None else tuple(dict.fromkeys(filter(None, parts)))

    def read_splits(self) -> None:
        format, known, splits = self._format, self._known, dict[int, str | None]()
        known.warnings += format.warnings
        if format.not_stored:
            shapes = ", ".join(count(number, shape) for shape, number in format.not_stored.most_common())
            known.warnings.append(f"These shapes are not stored, and were passed over: {shapes}.")
        # An image stays in the first split that lists it.
        for split in split_names.in_order(() if any(known.splits) else format.splits):
            if repeated := [image for image in format.splits[split] if image in splits]:
                first = splits[min(repeated)]
                known.warnings.append(
                    f"The split {split!r} lists only the images of {first!r}, so it counts as not given. "
                    "--split takes one from train."
                    if len(repeated) == len(format.splits[split])
                    else f"The split {split!r} lists {count(len(repeated), 'image')} that {first!r} keeps."
                )
            splits = dict.fromkeys(format.splits[split], split) | splits
        known.add_splits(splits, "the annotations' splits")
        known.annotations = {image: each.annotation for image, each in self._items.items() if each.annotation}

    def read_within_splits(self) -> None:
        format, listing, known = self._format, self._listing, self._known
        if listing.wants_shapes:
            objects = {i: item.annotation.objects for i, item in self._items.items() if item.annotation}
            names = {i: tuple({each.name for each in own} - {IGNORED_CLASS}) for i, own in objects.items()}
            known.rule_out(self._verdicts)
            known.add_labels(names, format.classes)
            known.mask_values = format.mask_values
        else:
            labels = {image: self._names(item) for image, item in self._items.items()}
            files = [format.origin()] if format.has_file_per_image else [f.name for f in format.claimed[:3]]
            if not listing.wants_labels:
                known.rule_out(values.lacking_rows(known, labels, files))
                return
            # An image that a pattern has labelled needs nothing of the tool.
            conflicts = {i: each for i, each in self._verdicts.items() if known.labels[i] is None}
            never = Verdict(Reason.NO_ROW, f"it was never labelled in {format.tool}")
            gaps = {i: never for i in labels if labels[i] is None and known.labels[i] is None}
            has_lists = format.has_lists or any(each and each[1:] for each in labels.values())
            found = values.FoundLabels(labels, conflicts, has_lists, list(format.classes), gaps)
            values.settle_labels(known, found, files, listing.asked)
        known.label_origins.append(format.origin())


def _columns(tied: list[tuple[int, Item]]) -> list[Column]:
    columns: dict[str, Column] = {}
    for image, item in tied:
        for heading, own in (item.columns or {}).items():
            if heading not in columns:
                is_path, tables = own[0] == item.image, [item.file.name]
                columns[heading] = Column(heading, len(columns) + 1, is_path, is_path, tables, [([], [])])
            images, cells = columns[heading].parts[0]
            images += [image] * len(own)
            cells += own
    for column in columns.values():  # An item that lacks a column has an empty cell in it.
        images, cells = column.parts[0]
        lacking = {image for image, _ in tied}.difference(images)
        images += lacking
        cells += [""] * len(lacking)
    return list(columns.values())
