"""Ties the rows of tables to images. Tables with the same columns are stacked, and the others joined.

The column that names the images is told by what its cells look like, and only then by counting.
"""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import compress

from imagerecords.errors import DataError, UsageError
from imagerecords.labels import numbers
from imagerecords.labels.cells import Cell
from imagerecords.labels.folder_names import split_of
from imagerecords.labels.index import Images, Match, folder_of, without_suffix
from imagerecords.labels.listing import Listing
from imagerecords.labels.matching import NO_IMAGE, Matcher
from imagerecords.labels.tables.columns import Column, heading_key
from imagerecords.labels.tables.delimited import has_image_suffix
from imagerecords.labels.tables.table import COUNTER_HEADING, FILE_HEADING, ID_HEADING, LABEL_HEADING, Table
from imagerecords.options import split_names
from imagerecords.wording import count, some

# Files that images are exported from, and what cameras call an image.
_OTHER_NAME = re.compile(
    r".+\.(dcm|dicom|nii|nii\.gz|npy|svs|ndpi|raw|cr2|nef|arw|dng|psd|svg|pdf)"
    r"|(.*[/\\])?(img|image|dsc[fn]?|pic|photo|frame)[ _-]?\d+",
    re.IGNORECASE,
)
_SUFFIX = re.compile(r"\.[a-z]{3,4}$", re.IGNORECASE)
# Two columns of which one names this share of the other's images are too close to choose between.
_CLOSE = 0.8


class Evidence(IntEnum):
    """What speaks for a column, from the weakest."""

    LABELS = 0
    COUNTER = 1
    IDS = 2
    HEADING = 3
    STEMS = 4
    FILE_NAMES = 5


@dataclass(eq=False)
class _Candidate:
    """A column of a table, as one that may name the images."""

    place: int
    heading: str | None
    cells: list[Cell]
    matches: dict[Cell, Match]
    evidence: Evidence = Evidence.FILE_NAMES
    repeats: Sequence[int] = ()
    """The other columns that name the same image in every row."""

    @functools.cached_property
    def reach(self) -> int:
        return len({match.images for match in self.matches.values()})

    @property
    def places(self) -> list[int]:
        return [self.place, *self.repeats]

    def is_headed(self, pattern: re.Pattern[str]) -> bool:
        return self.heading is not None and pattern.fullmatch(self.heading) is not None

    def images(self) -> list[tuple[int, ...] | None]:
        return [match and match.images for match in map(self.matches.get, self.cells)]


def join_tables(
    tables: Sequence[Table], matcher: Matcher, path_column: str | None = None, first: Sequence[Column] = ()
) -> list[Column]:
    """Returns all the columns, numbered through the tables that name images, then those joined on an id."""
    if path_column and all(_column_called(table, path_column) is None for table in tables):
        headings = some([heading for table in tables for heading in table.header or ()], 12) or "no header"
        raise UsageError(
            f"--path-column names {path_column!r}, but there is no such column. There is: {headings}."
        )
    paths = [(table, _path_column(table, matcher.listing, path_column)) for table in tables]
    joined, by_id = _Joined(first), []
    for table, path in paths:
        if path and not any(its and _is_look_up(table, path, other, its) for other, its in paths):
            joined.add_by_image(table, path, matcher)
        else:
            by_id.append(table)
    for table in by_id:
        if not joined.add_by_id(table):
            more = ", and it shares no id with another table" if len(tables) > 1 else ""
            raise _names_no_image(table, matcher.listing, more)
    return list(joined.columns.values())


class _Joined:
    def __init__(self, first: Sequence[Column]) -> None:
        self.columns: dict[Hashable, Column] = {(heading_key(each.name), 0): each for each in first}
        self._headerless: list[tuple[int, set[int]]] = []
        """The width and the images of each stack of tables that have no header."""

    def add_by_image(self, table: Table, path: _Candidate, matcher: Matcher) -> None:
        matches = list(map(_within_one_split(table, path, matcher).get, path.cells))
        images = matcher.tie(
            list(map(str, path.cells)), matches, lambda at: f"{table.name}, row {table.row_numbers[at]}"
        )
        is_first = not self.columns
        for column, identity in enumerate(self._identities(table, images)):
            if is_first or column not in path.places or identity in self.columns:
                added = self._add(identity, table, column, images, table.columns[column])
                added.is_key |= column in path.places
                added.is_path |= column == path.place

    def add_by_id(self, table: Table) -> bool:
        pairs = [
            (own, other)
            for own in range(len(table.columns))
            for other in self.columns.values()
            if (table.header and other.is_called(table.header[own]) and other.heading)
            or (not table.header and own == 0 and other.number == 1)
        ]
        if not pairs:
            return False
        own, other = max(pairs, key=lambda pair: len(set(table.columns[pair[0]])))
        known = {image: str(cell) for image, cell in other.by_image()[0].items()}
        own_ids = list(map(str, table.columns[own]))
        key = numbers.id_key(set(known.values()), set(own_ids))
        images_by_id = defaultdict(list)
        for image, text in known.items():
            images_by_id[key(text)].append(image)
        ids = list(map(key, own_ids))
        shared = len(images_by_id.keys() & set(ids))
        # With no heading to go by, a few shared numbers prove nothing: a list of classes counts from 1 too.
        if not shared or (not table.header and 2 * shared <= len(images_by_id)):
            return False
        other.is_key = True
        rows = [row for row, each in enumerate(ids) for _ in images_by_id.get(each, ())]
        images = [image for each in ids for image in images_by_id.get(each, ())]
        for column, identity in enumerate(self._identities(table, images)):
            if column != own:
                self._add(identity, table, column, images, [table.columns[column][row] for row in rows])
        return True

    def _identities(self, table: Table, images: list[int]) -> list[Hashable]:
        """Returns keys that are equal for the columns of different tables that are one column."""
        if table.header is None:
            stack = self._stack(len(table.columns), set(images) - {NO_IMAGE})
            return [(stack, place) for place in range(len(table.columns))]
        seen: Counter[str] = Counter()
        identities: list[Hashable] = []
        for heading in map(heading_key, table.header):
            identities.append((heading, seen[heading]))
            seen[heading] += 1
        return identities

    def _stack(self, width: int, images: set[int]) -> int:
        """Returns the stack of a table without a header: one of its width, about other images."""
        for place, (its_width, its_images) in enumerate(self._headerless):
            if its_width == width and 2 * len(images & its_images) < min(len(images), len(its_images)):
                its_images |= images
                return place
        self._headerless.append((width, images))
        return len(self._headerless) - 1

    def _add(
        self, identity: Hashable, table: Table, column: int, images: list[int], cells: list[Cell]
    ) -> Column:
        joined = self.columns.setdefault(identity, Column(table.heading(column), len(self.columns) + 1))
        joined.parts.append((images, cells))
        joined.tables.append(table.name)
        joined.has_semicolons |= table.has_semicolons
        return joined


def _column_called(table: Table, name: str) -> int | None:
    headings = [heading_key(heading) for heading in table.header or ()]
    if heading_key(name) in headings:
        return headings.index(heading_key(name))
    return int(name) - 1 if name.isdecimal() and 1 <= int(name) <= len(table.columns) else None


def _is_look_up(table: Table, path: _Candidate, other: Table, its_path: _Candidate) -> bool:
    """Tells whether a table's ids name images such as 1.jpg by chance, being a column of a fuller table."""
    is_surer = path.evidence <= Evidence.HEADING < its_path.evidence
    if path.heading and other.header:
        is_fuller = its_path.reach > path.reach and path.evidence < Evidence.FILE_NAMES
        return (is_surer or is_fuller) and _column_called(other, path.heading) not in (None, *its_path.places)
    if table.header or other.header or not is_surer or path.place != 0 or 0 in its_path.places:
        return False
    its_ids = set(other.columns[0])
    return len(its_ids) == len(other.row_numbers) and 2 * len(its_ids.intersection(path.cells)) > len(its_ids)


def _path_column(table: Table, listing: Listing, name: str | None) -> _Candidate | None:
    """Returns the column so called, or else that which looks most like file names, if it names any image."""
    place = _column_called(table, name) if name else None
    if (place := table.path_column if place is None else place) is not None:
        given = _candidate(table, place, listing)
        return given if given.matches else None
    candidates, likeliest = _weigh_columns(table, listing)
    if not any(each.matches for each in likeliest):
        # Images that were downloaded are often saved under the id beside their URL.
        are_urls = any(all("://" in cell for cell in each.cells if cell) for each in likeliest)
        likeliest = [each for each in candidates if are_urls and each.evidence == Evidence.STEMS]
    if not likeliest:
        return None
    best = max(likeliest, key=lambda each: each.reach)
    images, others = best.images(), [each for each in candidates if each is not best]
    alike = [each for each in others if each.matches and each.images() == images]
    if rivals := [each for each in others if each not in alike and _is_rival(each, best)]:
        titles = " and ".join(map(table.title, sorted(each.place for each in (best, *rivals))))
        raise DataError(
            f"In {table.name}, the columns {titles} could each name the images. Give --path-column."
        )
    best.repeats = [each.place for each in alike if _is_key(each, best, is_last=alike == others)]
    return best


def _candidate(table: Table, place: int, listing: Listing) -> _Candidate:
    """If no name fits, the images may have been saved again, and the names are tried without their suffix."""
    find, cells = listing.index.find, [cell for cell in set(table.columns[place]) if isinstance(cell, str)]
    found: dict[Cell, Match] = {cell: match for cell in cells if (match := find(cell, table.folder))}
    named = filter(_SUFFIX.search, cells)
    found = found or {cell: match for cell in named if (match := find(without_suffix(cell), table.folder))}
    return _Candidate(place, table.heading(place), table.columns[place], found)


def _weigh_columns(table: Table, listing: Listing) -> tuple[list[_Candidate], list[_Candidate]]:
    """Returns all the columns, and those with the strongest evidence."""
    candidates = [_candidate(table, place, listing) for place in range(len(table.columns))]
    most = max((each.reach for each in candidates), default=0)
    for each in candidates:
        each.evidence = _evidence(each, most, listing.options.labels.label_column)
    strongest = max([Evidence.COUNTER, *(each.evidence for each in candidates)])
    return candidates, [each for each in candidates if each.evidence == strongest]


def _evidence(column: _Candidate, most: int, labels: Collection[str]) -> Evidence:
    cells, is_headed = column.cells, column.is_headed(FILE_HEADING)
    texts = {cell for cell in cells if isinstance(cell, str) and cell}
    # A column that is mostly empty, such as duplicate_of, is not what the rows are about.
    is_filled = 2 * cells.count("") <= len(cells) or column.reach == most > 0
    if is_filled and _mostly(texts, lambda text: has_image_suffix(text.partition("?")[0])):
        return Evidence.FILE_NAMES
    if column.is_headed(LABEL_HEADING) or column.heading in labels:
        return Evidence.LABELS
    has_words = _mostly(list(map(str, column.matches)), lambda text: not numbers.is_number(text))
    if has_words and (is_headed or 2 * column.reach > most):
        return Evidence.STEMS
    is_varied = is_filled and len(texts) >= min(3, len(cells))
    if (is_headed and (is_varied or column.matches)) or (is_varied and _mostly(texts, _OTHER_NAME.fullmatch)):
        return Evidence.HEADING
    if column.is_headed(COUNTER_HEADING):
        return Evidence.COUNTER
    return Evidence.IDS if column.matches or column.is_headed(ID_HEADING) else Evidence.LABELS


def _mostly(texts: Collection[str], test: Callable[[str], object]) -> bool:
    return bool(texts) and 2 * sum(1 for text in texts if test(text)) >= len(texts)


def _is_rival(column: _Candidate, best: _Candidate) -> bool:
    """Tells whether a column that disagrees with the best one could be the path as well."""
    is_headed, is_id = column.is_headed(FILE_HEADING), column.is_headed(ID_HEADING)
    is_best_headed, is_close = best.is_headed(FILE_HEADING), column.reach >= _CLOSE * best.reach
    if best.evidence <= Evidence.IDS and _may_be_lost_names(column, best):
        return True
    if column.evidence != best.evidence:
        # The file names may be those of masks or thumbnails, beside the stems of the images.
        return column.evidence == Evidence.STEMS and (is_headed or is_id) and is_close and not is_best_headed
    if is_headed != is_best_headed:
        return is_headed or column.reach == best.reach
    if best.evidence > Evidence.HEADING or is_close:
        return is_close
    # Of bare numbers, a count of the rows and a column of classes may name more images than the ids do.
    rows = len(best.cells)
    counts_rows = any(best.cells == [str(row) for row in range(first, first + rows)] for first in (0, 1))
    is_unique, are_classes = len(set(column.cells)) == rows, 2 * len(set(best.cells)) <= rows
    return is_unique and ((counts_rows and bool(column.matches)) or (is_id and are_classes))


def _may_be_lost_names(column: _Candidate, best: _Candidate) -> bool:
    """Tells whether a word for each row, beside bare numbers, may be a name that fits no image."""
    words = {cell for cell in column.cells if isinstance(cell, str) and cell and not numbers.is_number(cell)}
    if len(words) < max(len(column.cells), 3) or column.is_headed(LABEL_HEADING):
        return False
    if best.is_headed(ID_HEADING):
        return (column.heading or "").lower() == "name" and all(word[-1].isdigit() for word in words)
    return column.place < best.place


def _is_key(column: _Candidate, best: _Candidate, is_last: bool) -> bool:
    """Tells an id that repeats the path from a label that does so by chance, as in `1.jpg,1`."""
    if column.evidence in (Evidence.LABELS, Evidence.FILE_NAMES):
        return column.evidence == Evidence.FILE_NAMES
    is_headed = any(map(column.is_headed, (FILE_HEADING, ID_HEADING, COUNTER_HEADING)))
    return is_headed or column.place < best.place or (len(column.matches) > 2 and not is_last)


def _within_one_split(table: Table, path: _Candidate, matcher: Matcher) -> Mapping[Cell, Match]:
    """Where names recur in several splits, returns the matches in the one that the table is about."""
    matches, listing = path.matches, matcher.listing
    if all(len(match.images) == 1 for match in matches.values()):
        return matches

    @functools.cache
    def by_split(images: tuple[int, ...]) -> dict[str | None, Images]:
        splits = [split_of(folder_of(listing.paths[image])) for image in images]
        return {
            each: Images(compress(images, (own == each for own in splits))) for each in dict.fromkeys(splits)
        }

    names = {match.images for match in matches.values()}
    recurring = sorted(images for images in names if len(by_split(images)) > 1)
    fits = Counter(split for images in names for split in by_split(images))
    # More names outside a split than recur show a table of the whole set, with a few names that clash.
    if not (likely := [split for split in fits if len(names) - fits[split] < len(recurring)]):
        return matches
    below = f"{table.folder}/".partition(f"{listing.files.root}/")[2]
    split = split_of(below) or split_of("", table.name.rpartition("/")[2] if table.folder else "")
    if split not in fits or not split:
        # A name in two rows may be given once for each split.
        rows = Counter(matches[cell].images for cell in path.cells if cell in matches)
        is_clear = sum(each > _CLOSE * len(names) for each in fits.values()) == 1
        is_clear &= fits[split_names.TRAIN] == len(names) and all(rows[each] == 1 for each in recurring)
        split = split_names.TRAIN if is_clear else None
    if split and split in likely:
        narrowed = ((cell, match, by_split(match.images).get(split)) for cell, match in matches.items())
        return {cell: Match(images, match.strength) for cell, match, images in narrowed if images}
    if doubtful := next((images for images in recurring if not matcher.are_identical(images)), None):
        paths = [listing.paths[images[0]] for images in by_split(doubtful).values()]
        raise DataError(
            f"{table.name} has {count(len(recurring), 'name')} that different images in several folders "
            f"share, such as {some(paths, 3)}. If it is about one of those folders, move it into that "
            "folder. Otherwise write each row's path in full, as here."
        )
    return matches


def _names_no_image(table: Table, listing: Listing, more: str) -> DataError:
    """Returns the refusal of a table that has no path column."""
    if not table.row_numbers:
        return DataError(f"{table.name} has no rows.")
    example, (_, likeliest) = listing.paths[0], _weigh_columns(table, listing)
    looks_like_names = likeliest and likeliest[0].evidence >= Evidence.HEADING
    if looks_like_names and not any(each.matches for each in likeliest):
        cells = some([str(cell)[-80:] for cell in dict.fromkeys(likeliest[0].cells) if cell], 3)
        return DataError(
            f"No column of {table.name} that looks like file names names any of the images{more}. "
            f"Column {table.title(likeliest[0].place)} has {cells}, and the images have paths such as "
            f"{example!r}. Correct those cells, or check that it is the right table for IMAGES. If another "
            "column truly holds the names of the files, give --path-column."
        )
    first_row = some([str(column[0])[:60] for column in table.columns])
    return DataError(
        f"No column of {table.name} names any of the images{more}. Its first row has {first_row}, and "
        f"the images have paths such as {example!r}. Check that it is the right table for IMAGES."
    )
