"""Tells which column of a table names the images: by what its cells look like, and only then by counting."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import compress

from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.cells import Cell
from imagerecords.labels.folder_names import split_of
from imagerecords.labels.index import Images, Match, folder_of, without_suffix
from imagerecords.labels.listing import Listing
from imagerecords.labels.matching import Matcher
from imagerecords.labels.tables.dialects import has_image_suffix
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


@dataclass(frozen=True)
class PathColumns:
    columns: list[int]
    """Several, if they name the same image in every row."""
    matches: dict[Cell, Match]
    """By cell of the first."""
    evidence: Evidence = Evidence.FILE_NAMES

    @property
    def reach(self) -> int:
        return len({match.images for match in self.matches.values()})


def path_columns(table: Table, listing: Listing, chosen: int | None = None) -> PathColumns | None:
    """Returns the column that looks most like file names, or None if that one names no image."""
    if (chosen := table.path_column if chosen is None else chosen) is not None:
        given = PathColumns([chosen], _matches(table, chosen, listing))
        return given if given.matches else None
    options = _options(table, listing)
    likeliest = _likeliest(options)
    if not any(option.matches for option in likeliest):
        # Images that were downloaded are often saved under the id beside their URL.
        are_urls = any(all("://" in cell for cell in table.columns[o.columns[0]] if cell) for o in likeliest)
        likeliest = [option for option in options if are_urls and option.evidence == Evidence.STEMS]
    if not likeliest:
        return None
    best = max(likeliest, key=lambda option: option.reach)
    own = _rows(table, best)
    alike = [o for o in options if o is not best and o.matches and _rows(table, o) == own]
    others = (o for o in options if o is not best and o not in alike)
    if rivals := [option for option in others if _is_rival(table, option, best)]:
        titles = " and ".join(map(table.title, sorted(option.columns[0] for option in (best, *rivals))))
        raise DataError(
            f"In {table.name}, the columns {titles} could each name the images. Give --path-column."
        )
    is_last = len(alike) + 1 == len(options)
    keys = [option.columns[0] for option in alike if _is_key(table, option, best, is_last)]
    return replace(best, columns=best.columns + keys)


def images_of_rows(table: Table, path: PathColumns, matcher: Matcher) -> list[int]:
    cells, matches = table.columns[path.columns[0]], _within_one_split(table, path, matcher)
    return matcher.tie(
        list(map(str, cells)),
        list(map(matches.get, cells)),
        lambda at: f"{table.name}, row {table.row_numbers[at]}",
    )


def names_no_image(table: Table, listing: Listing, more: str = "") -> DataError:
    """Returns the refusal of a table that has no path column."""
    if not table.row_numbers:
        return DataError(f"{table.name} has no rows.")
    example, likeliest = listing.paths[0], _likeliest(_options(table, listing))
    if likeliest and likeliest[0].evidence >= Evidence.HEADING and not any(o.matches for o in likeliest):
        column = likeliest[0].columns[0]
        cells = some([str(cell)[-80:] for cell in dict.fromkeys(table.columns[column]) if cell], 3)
        return DataError(
            f"No column of {table.name} that looks like file names names any of the images{more}. "
            f"Column {table.title(column)} has {cells}, and the images have paths such as {example!r}. "
            "Correct those cells, or check that it is the right table for IMAGES. If another column "
            "truly holds the names of the files, give --path-column."
        )
    first_row = some([str(column[0])[:60] for column in table.columns])
    return DataError(
        f"No column of {table.name} names any of the images{more}. Its first row has {first_row}, and "
        f"the images have paths such as {example!r}. Check that it is the right table for IMAGES."
    )


def _within_one_split(table: Table, path: PathColumns, matcher: Matcher) -> Mapping[Cell, Match]:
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
        rows = Counter(matches[cell].images for cell in table.columns[path.columns[0]] if cell in matches)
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


def _matches(table: Table, column: int, listing: Listing) -> dict[Cell, Match]:
    """If no name fits, the images may have been saved again, and the names are tried without their suffix."""
    find, cells = listing.index.find, [cell for cell in set(table.columns[column]) if isinstance(cell, str)]
    found: dict[Cell, Match] = {cell: match for cell in cells if (match := find(cell, table.folder))}
    named = filter(_SUFFIX.search, cells)
    return found or {cell: match for cell in named if (match := find(without_suffix(cell), table.folder))}


def _options(table: Table, listing: Listing) -> list[PathColumns]:
    found = [PathColumns([column], _matches(table, column, listing)) for column in range(len(table.columns))]
    most, labels = max((option.reach for option in found), default=0), listing.options.labels.label_column
    return [replace(option, evidence=_evidence(table, option, most, labels)) for option in found]


def _likeliest(options: Sequence[PathColumns]) -> list[PathColumns]:
    strongest = max([Evidence.COUNTER, *(option.evidence for option in options)])
    return [option for option in options if option.evidence == strongest]


def _evidence(table: Table, option: PathColumns, most: int, labels: Collection[str]) -> Evidence:
    cells, heading = table.columns[option.columns[0]], table.heading(option.columns[0])
    texts = {cell for cell in cells if isinstance(cell, str) and cell}
    # A column that is mostly empty, such as duplicate_of, is not what the rows are about.
    is_filled = 2 * cells.count("") <= len(cells) or option.reach == most > 0
    if is_filled and _mostly(texts, lambda text: has_image_suffix(text.partition("?")[0])):
        return Evidence.FILE_NAMES
    if LABEL_HEADING.fullmatch(heading or "") or heading in labels:
        return Evidence.LABELS
    is_headed = FILE_HEADING.fullmatch(heading or "") is not None
    has_words = _mostly(list(map(str, option.matches)), lambda text: not numbers.is_number(text))
    if has_words and (is_headed or 2 * option.reach > most):
        return Evidence.STEMS
    is_varied = is_filled and len(texts) >= min(3, len(cells))
    if (is_headed and (is_varied or option.matches)) or (is_varied and _mostly(texts, _OTHER_NAME.fullmatch)):
        return Evidence.HEADING
    if heading is not None and COUNTER_HEADING.fullmatch(heading):
        return Evidence.COUNTER
    return Evidence.IDS if option.matches or ID_HEADING.fullmatch(heading or "") else Evidence.LABELS


def _mostly(texts: Collection[str], test: Callable[[str], object]) -> bool:
    return bool(texts) and 2 * sum(1 for text in texts if test(text)) >= len(texts)


def _rows(table: Table, option: PathColumns) -> list[tuple[int, ...] | None]:
    return [match and match.images for match in map(option.matches.get, table.columns[option.columns[0]])]


def _is_rival(table: Table, option: PathColumns, best: PathColumns) -> bool:
    """Tells whether a column that disagrees with the best one could be the path as well."""
    own, its = table.columns[best.columns[0]], table.columns[option.columns[0]]
    heading = table.heading(option.columns[0]) or ""
    is_headed, is_id = bool(FILE_HEADING.fullmatch(heading)), bool(ID_HEADING.fullmatch(heading))
    is_best_headed = bool(FILE_HEADING.fullmatch(table.heading(best.columns[0]) or ""))
    is_close = option.reach >= _CLOSE * best.reach
    if best.evidence <= Evidence.IDS and _may_be_lost_names(table, option, best):
        return True
    if option.evidence != best.evidence:
        # The file names may be those of masks or thumbnails, beside the stems of the images.
        return option.evidence == Evidence.STEMS and (is_headed or is_id) and is_close and not is_best_headed
    if is_headed != is_best_headed:
        return is_headed or option.reach == best.reach
    if best.evidence > Evidence.HEADING or is_close:
        return is_close
    # Of bare numbers, a count of the rows and a column of classes may name more images than the ids do.
    is_unique = len(set(its)) == len(its)
    counts_rows = any(own == [str(row) for row in range(first, first + len(own))] for first in (0, 1))
    return is_unique and ((counts_rows and bool(option.matches)) or (is_id and 2 * len(set(own)) <= len(own)))


def _may_be_lost_names(table: Table, option: PathColumns, best: PathColumns) -> bool:
    """Tells whether a word for each row, beside bare numbers, may be a name that fits no image."""
    cells, heading = table.columns[option.columns[0]], table.heading(option.columns[0]) or ""
    words = {cell for cell in cells if isinstance(cell, str) and cell and not numbers.is_number(cell)}
    if len(words) < max(len(cells), 3) or LABEL_HEADING.fullmatch(heading):
        return False
    if ID_HEADING.fullmatch(table.heading(best.columns[0]) or ""):
        return heading.lower() == "name" and all(word[-1].isdigit() for word in words)
    return option.columns < best.columns


def _is_key(table: Table, option: PathColumns, best: PathColumns, is_last: bool) -> bool:
    """Tells an id that repeats the path from a label that does so by chance, as in `1.jpg,1`."""
    heading = table.heading(option.columns[0])
    if option.evidence in (Evidence.LABELS, Evidence.FILE_NAMES):
        return option.evidence == Evidence.FILE_NAMES
    if heading is not None and any(
        pattern.fullmatch(heading) for pattern in (FILE_HEADING, ID_HEADING, COUNTER_HEADING)
    ):
        return True
    return option.columns < best.columns or (len(option.matches) > 2 and not is_last)
