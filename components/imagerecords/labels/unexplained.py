"""Refuses a reading that leaves something in the input unused which would change the labels or splits."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from imagerecords.errors import DataError, UsageError
from imagerecords.labels.class_choice import ClassChoice
from imagerecords.labels.folder_names import splits_named
from imagerecords.labels.formats.shapes import AnnotationReader
from imagerecords.labels.label_table import LabelTable, hashable
from imagerecords.labels.readers.base import Listing
from imagerecords.labels.tables import discovery, formats, values
from imagerecords.labels.tables.columns import Column, heading_key
from imagerecords.labels.tables.joining import join_tables
from imagerecords.labels.tables.matching import Matcher
from imagerecords.labels.tables.passed_over import disagreeing_images
from imagerecords.labels.tables.table import LABEL_HEADING
from imagerecords.labels.vocabulary import Pinned
from imagerecords.options import split_names
from imagerecords.options.splits import PATIENT_WORDS
from imagerecords.wording import count, some

_WORTH_READING = re.compile(rf"{PATIENT_WORDS.pattern}|label|class|category|target", re.IGNORECASE)


def settle_unused_tables(listing: Listing, known: LabelTable, used: Collection[str]) -> LabelTable:
    """Takes patients from the tables that nothing has read, and refuses their labels and splits."""
    columns = list(_unused_columns(listing, known, used))
    if known.folder_classes and not has_chosen_labels(listing):
        _refuse_other_labels(columns, known, listing)
    if not (any(known.splits) or listing.options.splits.resplit):
        _refuse_unused_splits(columns, known)
    if known.grouping or not listing.options.splits.finds_groups:
        return known
    stacked: dict[str, Column] = {}  # Tables of several splits share their headings.
    for column in (each for each in columns if not each.is_path):
        if (first := stacked.setdefault(heading_key(column.name), column)) is not column:
            first.parts += column.parts
    return known.fill_from(values.find_groups(list(stacked.values()), known))


def has_chosen_labels(listing: Listing) -> bool:
    options = listing.options.labels
    return bool(options.task or options.labels or options.layout == "classes" or options.has_label_pattern)


def refuse_second_reading(known: LabelTable, paths: Sequence[str], shapes: AnnotationReader) -> None:
    """Refuses classes of whole images beside boxes, unless those are few or only repeat the class."""
    labels, objects = hashable(known.rows["labels"]), shapes.read(LabelTable.of(len(shapes.finder.paths)))
    own = dict(zip(shapes.finder.paths, hashable(objects.rows["labels"]), strict=True))
    names = [own.get(path) or () for path in paths]
    second = {image: " and ".join(sorted(each)) for image, each in enumerate(names) if each}
    images = disagreeing_images(labels, second, needs_shared_name=False)
    if _is_more_than_a_few(images, known):
        raise DataError(
            f"The input can be read in two ways. With {' and '.join(known.label_origins)}, "
            f"{paths[images[0]]} is {some(labels[images[0]], 3)}; with {shapes.origin()}, it shows "
            f"{some(names[images[0]], 3)}.\nGive --task {shapes.default_task()} for the objects, or --task "
            f"{'multilabel' if known.has_lists else 'classification'} for the whole images."
        )


def refuse_garbled_names(names: Collection[str], guesses: Sequence[str]) -> None:
    """Refuses class names that a guessed code page has made mostly of signs outside ASCII."""
    for name in names if guesses else ():
        letters = name.replace(" ", "")
        is_from_guess = any(name == name.encode(page, "ignore").decode(page) for page in ("cp1252", "cp437"))
        if is_from_guess and 2 * sum(not each.isascii() for each in letters) > max(len(letters), 2):
            raise DataError(f"The class {name!r} looks garbled. {guesses[0]}")


def merge_spellings(known: LabelTable, pinned: Pinned | None) -> LabelTable:
    """Gives the spelling of train to each class that another split has in another case."""
    if pinned and not pinned.is_open:
        return known
    by_split = {split: known.label_names(images) for split, images in known.by_split.items()}
    alike: dict[str, list[str]] = defaultdict(list)
    for split in split_names.in_order(each or "" for each in by_split):
        for name in sorted(by_split[split or None] - set(known.ordered_classes)):
            if len(name) > 1 and name not in alike[name.casefold()]:  # The letter A is not the letter a.
                alike[name.casefold()].append(name)
    clashes = [names for names in alike.values() if names[1:]]
    for first, *others in clashes:
        if any(len(names.intersection([first, *others])) > 1 for names in by_split.values()):
            raise DataError(
                f"The classes {some([first, *others])} differ only in case. If they are one, give "
                f"--rename-classes {shlex.quote(f'{others[0]}={first}')}; if not, list all the classes in a "
                "file for --classes."
            )
    return ClassChoice(renames={name: first for first, *others in clashes for name in others}).apply(known)


def _unused_columns(listing: Listing, known: LabelTable, used: Collection[str]) -> Iterator[Column]:
    for entry, head in discovery.heads(listing.inventory.others, used, listing.source):
        if "submission" in entry.path.lower():  # A competition fills it with dummies.
            continue
        if _split_of_list(entry.path) or _WORTH_READING.search(head.partition("\n")[0][:2000]):
            with suppress(DataError, UsageError):  # A file that nobody named may be anything.
                table = formats.read_table(listing.files.read_entry(entry), listing.index)
                yield from join_tables([table], Matcher(listing, known), None)


def _refuse_other_labels(columns: Sequence[Column], known: LabelTable, listing: Listing) -> None:
    labels = hashable(known.rows["labels"])
    rivals = {}
    for column in (
        each for each in columns if not each.is_key and LABEL_HEADING.fullmatch(each.heading or "")
    ):
        cells = {image: str(cell) for image, cell in column.by_image()[0].items() if cell}
        rivals[column] = cells, disagreeing_images(labels, cells, needs_shared_name=False)
    agreeing = {
        each.tables[0] for each, (_, images) in rivals.items() if not _is_more_than_a_few(images, known)
    }
    for column, (cells, images) in rivals.items():
        if (table := column.tables[0]) not in agreeing:
            raise DataError(
                f"{table} and the folders disagree on {count(len(images), 'image')}: its {column} has "
                f"{cells[images[0]]!r:.80} for {listing.paths[images[0]]}.\nGive --labels "
                f"{shlex.quote(table)} for the table, or --layout classes for the folders."
            )


def _refuse_unused_splits(columns: Sequence[Column], known: LabelTable) -> None:
    lists: dict[str, str] = {}
    for column in (each for each in columns if each.is_path):
        images = [image for image in column.by_image()[0] if known.is_live[image]]
        if (split := _split_of_list(column.tables[0])) and _is_more_than_a_few(images, known):
            lists[split] = min(
                column.tables[0], lists.get(split, column.tables[0]), key=lambda name: name[-3:] != "txt"
            )
    if lists.keys() - {split_names.TRAIN}:
        pairs = ",".join(f"{split}={lists[split]}" for split in split_names.in_order(lists))
        raise DataError(
            f"The set has its own splits, in {some(lists.values())}, and their images would be mixed.\nGive "
            f"--split-from {shlex.quote(pairs)} to keep them, or --resplit to assign new ones."
        )


def _split_of_list(path: str) -> str | None:
    stem, _, suffix = path.rpartition("/")[2].rpartition(".")
    named = {split_names.TRAIN} if stem == "trainval" else splits_named(stem)
    return min(named) if len(named) == 1 and suffix in ("txt", "csv") else None


def _is_more_than_a_few(images: Collection[int], known: LabelTable) -> bool:
    return len(images) >= max(2, int(known.is_live.sum()) // 50)
