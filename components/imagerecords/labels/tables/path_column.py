"""Tells which column of a table names the images: by what its cells look like, and only then by counting."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.cells import Cell
from imagerecords.labels.tables.dialects import has_image_suffix
from imagerecords.labels.tables.index import Match, without_suffix
from imagerecords.labels.tables.table import COUNTER_HEADING, FILE_HEADING, ID_HEADING, LABEL_HEADING, Table

Find = Callable[[str], Match | None]

# Files that images are exported from, and what cameras call an image.
_OTHER_NAME = re.compile(
    r".+\.(dcm|dicom|nii|nii\.gz|npy|svs|ndpi|raw|cr2|nef|arw|dng|psd|svg|pdf)"
    r"|(.*[/\\])?(img|image|dsc[fn]?|pic|photo|frame)[ _-]?\d+",
    re.IGNORECASE,
)
# Two columns of which one names this share of the other's images are too close to choose between.
CLOSE = 0.8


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


def path_columns(table: Table, find: Find, chosen: int | None, labels: Collection[str]) -> PathColumns | None:
    """Returns the column that looks most like file names, or None if that one names no image."""
    if chosen is not None:
        given = PathColumns([chosen], _matches(table.columns[chosen], find))
        return given if given.matches else None
    options = _options(table, find, labels)
    likeliest = _likeliest(options)
    if not any(option.matches for option in likeliest):
        likeliest = [o for o in options if o.matches and _repeats_stems(table, o, likeliest, find)]
    if not likeliest:
        return None
    best = max(likeliest, key=lambda option: option.reach)
    own = _rows(table, best)
    alike = [o for o in options if o is not best and o.matches and _rows(table, o) == own]
    others = (o for o in options if o is not best and o not in alike)
    if rivals := [
        o for o in others if _is_rival(table, o, best) and not _repeats_stems(table, best, [o], find)
    ]:
        titles = " and ".join(map(table.title, sorted(option.columns[0] for option in (best, *rivals))))
        raise DataError(
            f"In {table.name}, the columns {titles} could each name the images. Give --path-column."
        )
    is_last = len(alike) + 1 == len(options)
    keys = [option.columns[0] for option in alike if _is_key(table, option, best, is_last)]
    return replace(best, columns=best.columns + keys)


def unmatched_names(table: Table, find: Find, labels: Collection[str]) -> int | None:
    """Returns the column that looks like file names, in a table that has no path column."""
    likeliest = _likeliest(_options(table, find, labels))
    if likeliest and likeliest[0].evidence >= Evidence.HEADING and not any(o.matches for o in likeliest):
        return likeliest[0].columns[0]
    return None


def _matches(cells: Sequence[Cell], find: Find) -> dict[Cell, Match]:
    return {cell: match for cell in set(cells) if isinstance(cell, str) and (match := find(cell))}


def _options(table: Table, find: Find, labels: Collection[str]) -> list[PathColumns]:
    """Weighs each column. `labels` are the headings that `--label-column` gives."""
    found = [PathColumns([column], _matches(cells, find)) for column, cells in enumerate(table.columns)]
    most = max((option.reach for option in found), default=0)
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


def _repeats_stems(table: Table, option: PathColumns, unmatched: Sequence[PathColumns], find: Find) -> bool:
    """Tells whether a column repeats the names without their suffix, or names what URLs were saved as."""

    def allows(names: list[Cell]) -> bool:
        if option.evidence == Evidence.STEMS and all("://" in name for name in names if name):
            return True
        stems = (find(without_suffix(str(name))) for name in names)
        return [match and match.images for match in stems] == _rows(table, option)

    return option.evidence > Evidence.LABELS and any(allows(table.columns[o.columns[0]]) for o in unmatched)


def _is_rival(table: Table, option: PathColumns, best: PathColumns) -> bool:
    """Tells whether a column that disagrees with the best one could be the path as well."""
    own, its = table.columns[best.columns[0]], table.columns[option.columns[0]]
    heading = table.heading(option.columns[0]) or ""
    is_headed, is_id = bool(FILE_HEADING.fullmatch(heading)), bool(ID_HEADING.fullmatch(heading))
    is_best_headed = bool(FILE_HEADING.fullmatch(table.heading(best.columns[0]) or ""))
    is_close = option.reach >= CLOSE * best.reach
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
