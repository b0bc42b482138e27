"""Judges a reading: by what the input says that no reader used, and by the classes that it gives."""

import functools
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from imagerecords.errors import DataError, UsageError
from imagerecords.labels import numbers
from imagerecords.labels.class_choice import ClassChoice
from imagerecords.labels.files import File, near_the_top
from imagerecords.labels.folder_names import split_of, splits_named
from imagerecords.labels.folders import Implausible
from imagerecords.labels.formats.base import Format
from imagerecords.labels.index import folder_of
from imagerecords.labels.items import ItemReader
from imagerecords.labels.label_table import LabelTable
from imagerecords.labels.listing import Listing
from imagerecords.labels.matching import Matcher
from imagerecords.labels.tables import values
from imagerecords.labels.tables.columns import Column, heading_key
from imagerecords.labels.tables.joining import join_tables
from imagerecords.labels.tables.parsing import read_table
from imagerecords.labels.tables.reading import Tables
from imagerecords.labels.tables.table import LABEL_HEADING
from imagerecords.labels.vocabulary import Pinned
from imagerecords.options import split_names
from imagerecords.options.split_names import EVAL, TRAIN
from imagerecords.options.splits import PATIENT_WORDS
from imagerecords.reasons import Reason
from imagerecords.wording import count, some

_ABOUT_LABELS = re.compile("label|class|category", re.IGNORECASE)
_WORTH_READING = re.compile(rf"{PATIENT_WORDS.pattern}|{_ABOUT_LABELS.pattern}|target", re.IGNORECASE)
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet")
# Detection sets have a text file per image. Real tables are near the top, so those few are opened.
_MOST_OPENED = 40
_CORRECTIONS = re.compile(r"\b(new.label|drop)\b", re.IGNORECASE)
_TOKEN = re.compile(r"""[^\s,;|"'\[\]{}\x00-\x1f\ufffd]+""")
_ENOUGH_TO_JUDGE, _ENOUGH_FRACTIONS = 100, 10
_CLASSES_PER_IMAGE = 0.8


class _Rival(NamedTuple):
    """A second source of labels."""

    origin: str
    labels: Mapping[int, str]
    way_out: str
    needs_shared_name: bool = False
    """Whether other names altogether are taken for something else, such as cameras."""

    def objection(self, known: LabelTable, paths: Sequence[str], *, allows_a_few: bool = True) -> str | None:
        """Says where it gives images another class than they have, unless it only renames all the classes."""

        @functools.cache
        def key(name: str) -> object:
            return numbers.comparable(name.casefold().replace("_", " "))

        rows = {image: (name, names) for image, name in self.labels.items() if (names := known.labels[image])}
        pairs = set(rows.values())
        its, given = {name for name, _ in pairs}, {names for _, names in pairs}
        shares_a_name = not {key(name) for names in given for name in names}.isdisjoint(map(key, its))
        if not shares_a_name and (self.needs_shared_name or len(pairs) == len(its) == len(given)):
            return None
        odd = {(name, names) for name, names in pairs if key(name) not in map(key, names)}
        images = [image for image, pair in rows.items() if pair in odd]
        if not images or (allows_a_few and not _is_more_than_a_few(images, known)):
            return None
        return (
            f"The input can be read in two ways, which disagree on {count(len(images), 'image')}. With "
            f"{' and '.join(known.label_origins)}, {paths[images[0]]} is {some(rows[images[0]][1], 3):.80}; "
            f"with {self.origin}, it is {self.labels[images[0]]!r:.80}. {self.way_out}"
        )


def has_chosen_labels(listing: Listing) -> bool:
    options = listing.options.labels
    return bool(options.task or options.labels or options.layout == "classes" or options.has_label_pattern)


def refuse_unread_format(known: LabelTable, paths: Sequence[str], format: Format) -> None:
    """Refuses labels beside a tool's files that say something else of more than a few images."""
    listing, found = format.listing, LabelTable(len(format.listing.paths))
    try:
        ItemReader(format, Matcher(listing, found)).read_within_splits()
    except DataError:
        if listing.wants_shapes:
            raise
        return  # Its tool may have had another purpose.
    own = {path: names for path, names in zip(listing.paths, found.labels, strict=True) if names}
    labels = {image: " and ".join(sorted(own[path])) for image, path in enumerate(paths) if path in own}
    task = "multilabel" if known.has_lists else "classification"
    way_out = (
        f"Give --task {format.default_task()} for the objects, or --task {task} for the whole images."
        if listing.wants_shapes
        else f"Give --label-format {format.name} for that, or --layout classes for the folders."
    )
    if problem := _Rival(format.origin(), labels, way_out).objection(known, paths):
        raise DataError(problem)


def unread_tables(listing: Listing, used: Collection[str]) -> list[File]:
    files = listing.files
    unused = [file for file in files.around if file.suffix in _TABLE_SUFFIXES and file.name not in used]
    opened = near_the_top(unused, _MOST_OPENED)
    return [file for file in opened if not _CORRECTIONS.search(files.head(file).partition("\n")[0])]


def names_images(file: File, listing: Listing) -> bool:
    """Judges a table by its first lines."""
    head = listing.files.head(file)
    matches = {listing.index.find(token, file.folder) for token in set(_TOKEN.findall(head))}
    return len(matches - {None}) >= max(2, min(head.count("\n") / 2, len(listing.paths) / 4, 20))


def settle_unread_tables(listing: Listing, known: LabelTable, files: Sequence[File]) -> None:
    """Takes patients from the tables that nothing has read, and refuses their labels and splits."""
    columns = list(_columns_worth_reading(listing, known, files))
    objections: dict[str, list[str | None]] = defaultdict(list)
    for column in columns if known.folder_classes and not has_chosen_labels(listing) else ():
        if not column.is_key and LABEL_HEADING.fullmatch(column.heading or ""):
            table = column.tables[0]
            way_out = (
                f"Give --labels {shlex.quote(table)} for the table, or --layout classes for the folders."
            )
            objections[table].append(_of_column(column, way_out).objection(known, listing.paths))
    if unexplained := next(
        filter(all, objections.values()), None
    ):  # A column that agrees explains its table.
        raise DataError(unexplained[0])
    if not (any(known.splits) or listing.options.splits.resplit):
        _refuse_unused_splits(columns, known)
    if known.grouping or not listing.options.splits.finds_groups:
        return
    stacked: dict[str, Column] = {}  # Tables of several splits share their headings.
    for column in (each for each in columns if not each.is_path):
        if (first := stacked.setdefault(heading_key(column.name), column)) is not column:
            first.parts += column.parts
    values.find_groups(list(stacked.values()), known)


def about_second_opinions(listing: Listing, known: LabelTable, tables: Tables) -> Iterator[str]:
    """Yields a warning for the folders, and for each unused column, that disagree with the labels."""
    options = listing.options.labels
    more = ", and no (?P<label>...) in --path-pattern" if options.path_pattern else ""
    rivals = [
        _of_column(each, f"For its labels, give --label-column {each.number}{more}.", needs_shared_name=True)
        for each in tables.unused_columns()
        if not each.is_key and _ABOUT_LABELS.search(each.name)
    ]
    if tables.gave_labels and listing.class_folders:
        way_out = "The table was used. For the folders, give --layout classes and no --labels."
        rivals.append(_Rival("the class folders", listing.class_folders, way_out, bool(options.labels)))
    return filter(None, (each.objection(known, listing.paths, allows_a_few=False) for each in rivals))


def about_unread_splits(listing: Listing, files: Sequence[File]) -> Iterator[str]:
    """Yields a warning if a list or a folder is named after a split, in a set where none was found."""
    lists = (file for file in files if file.suffix in (".txt", ".csv"))
    stems = {file.name: file.stem for file in lists if not listing.index.of_stem(file.stem, file)}
    stems |= {folder: folder for folder in sorted(set(map(folder_of, listing.paths)))}
    if named := [name for name, stem in stems.items() if splits_named(stem) - {TRAIN}]:
        yield (
            f"The set's own splits may be in {some(named, 3)}, and were not used. Give lists with "
            "--split-from, tables of boxes with --labels, or folders with a (?P<split>...) in --path-pattern."
        )


def about_thinned_splits(known: LabelTable, paths: list[str]) -> Iterator[str]:
    """Yields a warning for each split that has lost most of its images, for want of a row or of a split."""
    lost: dict[str | None, list[tuple[str, str]]] = {}
    for path, split, verdict in zip(paths, known.splits, known.verdicts, strict=True):
        if verdict and verdict.reason in (Reason.NO_ROW, Reason.NO_SPLIT):
            lost.setdefault(split, []).append((path, verdict.detail))
    for split, images in lost.items():
        left = len(known.by_split.get(split, ())) if split else int(known.is_live.sum())
        if len(images) > left:
            path, why = images[0]
            yield (
                f"{f'The split {split!r}' if split else 'The dataset'} keeps only {left:,} of its "
                f"{left + len(images):,} images. For one, {path} is left out, as {why}. If that is not "
                "meant, complete the table."
            )


def refuse_a_class_per_image(known: LabelTable) -> None:
    labelled, classes = sum(bool(known.labels[i]) for i in known.live_images), known.label_names()
    fractions = sum(numbers.is_number(name) and float(name) % 1 != 0 for name in classes)
    are_measurements = 2 * fractions > max(labelled, _ENOUGH_FRACTIONS)
    if are_measurements or (labelled >= _ENOUGH_TO_JUDGE and len(classes) >= _CLASSES_PER_IMAGE * labelled):
        raise Implausible(
            f"Reading {' and '.join(known.label_origins)} gives {len(classes):,} classes for "
            f"{labelled:,} images: {some(sorted(classes), 3)}. If that is right, give --task "
            "classification; if they are measurements, --task regression; for another column, --label-column."
        )


def compare_splits(known: LabelTable, class_ids: Mapping[str, int]) -> Iterator[str]:
    """Refuses a given eval that shares no class with train, and yields a warning for any other such split."""
    if TRAIN not in known.by_split:
        return
    names = {split: known.label_names(images) for split, images in known.by_split.items()}
    in_train = {class_ids[name] for name in names[TRAIN]}
    for split in split_names.in_order(filter(None, names)):
        if names[split] and in_train.isdisjoint(class_ids[name] for name in names[split]):
            problem = (
                f"The split {split!r} shares no class with train: it has {some(sorted(names[split]), 3)}, "
                f"and train has {some(sorted(names[TRAIN]), 3) or 'no labels'}. Give the right labels "
                "with --labels, or pin all the classes with --classes."
            )
            if split == EVAL:
                raise DataError(problem)
            yield problem


def refuse_garbled_names(names: Collection[str], guesses: Sequence[str]) -> None:
    """Refuses class names that a guessed code page has made mostly of signs outside ASCII."""
    for name in names if guesses else ():
        letters = name.replace(" ", "")
        is_from_guess = any(name == name.encode(page, "ignore").decode(page) for page in ("cp1252", "cp437"))
        if is_from_guess and 2 * sum(not each.isascii() for each in letters) > max(len(letters), 2):
            raise DataError(f"The class {name!r} looks garbled. {guesses[0]}")


def merge_spellings(known: LabelTable, pinned: Pinned | None) -> None:
    """Gives the spelling of train to each class that another split has in another case."""
    if pinned and not pinned.is_open:
        return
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
    if clashes:
        ClassChoice(renames={name: first for first, *others in clashes for name in others}).apply(known)


def _of_column(column: Column, way_out: str, *, needs_shared_name: bool = False) -> _Rival:
    cells = {image: cell for image, cell in column.by_image()[0].items() if cell and isinstance(cell, str)}
    return _Rival(f"the unused {column} of {column.tables[0]}", cells, way_out, needs_shared_name)


def _columns_worth_reading(listing: Listing, known: LabelTable, files: Sequence[File]) -> Iterator[Column]:
    for file in files:
        header = listing.files.head(file).partition("\n")[0][:2000]
        # A competition fills its sample submission with dummies.
        is_submission = "submission" in file.path.lower()
        if not is_submission and (_split_of_list(file.path) or _WORTH_READING.search(header)):
            with suppress(DataError, UsageError):  # A file that nobody named may be anything.
                table = read_table(listing.files.content(file), listing.index)
                yield from join_tables([table], Matcher(listing, known))


def _refuse_unused_splits(columns: Sequence[Column], known: LabelTable) -> None:
    lists: dict[str, str] = {}
    for column in (each for each in columns if each.is_path):
        images = [image for image in column.by_image()[0] if known.is_live[image]]
        if (split := _split_of_list(table := column.tables[0])) and _is_more_than_a_few(images, known):
            lists[split] = min(table, lists.get(split, table), key=lambda name: name[-3:] != "txt")
    if lists.keys() - {split_names.TRAIN}:
        pairs = ",".join(f"{split}={lists[split]}" for split in split_names.in_order(lists))
        raise DataError(
            f"The set has its own splits, in {some(lists.values())}, and their images would be mixed.\nGive "
            f"--split-from {shlex.quote(pairs)} to keep them, or --resplit to assign new ones."
        )


def _split_of_list(path: str) -> str | None:
    stem, _, suffix = path.rpartition("/")[2].rpartition(".")
    return (TRAIN if stem == "trainval" else split_of("", stem)) if suffix in ("txt", "csv") else None


def _is_more_than_a_few(images: Collection[int], known: LabelTable) -> bool:
    return len(images) >= max(2, int(known.is_live.sum()) // 50)
