"""Ties the rows of a table to images, and accounts for the rows that name none."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping

from imagerecords.errors import DataError
from imagerecords.labels.cells import Cell
from imagerecords.labels.folder_names import splits_named
from imagerecords.labels.label_table import LabelTable
from imagerecords.labels.readers.base import Listing
from imagerecords.labels.tables import path_column
from imagerecords.labels.tables.index import EXACT, Images, Match
from imagerecords.labels.tables.path_column import Find, PathColumns
from imagerecords.labels.tables.table import Table
from imagerecords.options import split_names
from imagerecords.reasons import Reason, Rejection, Verdict
from imagerecords.wording import count, some

NO_IMAGE = -1


class Matcher:
    """Matches the tables of one reader, and gathers the rows that name no one image."""

    def __init__(self, listing: Listing, known: LabelTable) -> None:
        self._listing, self._is_live = listing, known.is_live
        self.stray_rows: dict[str, Verdict] = {}
        self.duplicates: dict[int, int] = {}
        """For each file that a row fits along with an identical one, that one."""
        self._labels = listing.options.labels.label_column
        self._are_identical = functools.cache(self._compare)

    def path_columns(self, table: Table, chosen: int | None = None) -> PathColumns | None:
        """Returns the column that names the images, or None if there is none."""
        chosen = table.path_column if chosen is None else chosen
        return path_column.path_columns(table, self._finder(table), chosen, self._labels)

    def names_no_image(self, table: Table, more: str = "") -> DataError:
        """Returns the refusal of a table that has no path column."""
        if not table.row_numbers:
            return DataError(f"{table.name} has no rows.")
        example = self._listing.paths[0]
        if (column := path_column.unmatched_names(table, self._finder(table), self._labels)) is not None:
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

    def images_of_rows(self, table: Table, path: PathColumns) -> list[int]:
        """Returns the image of each row, or NO_IMAGE for a row that is rejected or whose file is left out."""
        matches = _within_one_folder(
            table, path, self._listing, lambda images: not self._are_identical(images)
        )
        best: dict[tuple[int, ...], int] = {}
        for match in matches.values():
            best[match.images] = max(match.strength, best.get(match.images, 0))
        one_of = {images: self._one_of(images) for images in best}
        images = []
        for number, cell in zip(table.row_numbers, table.columns[path.columns[0]], strict=True):
            found = matches.get(cell)
            # A row that only ends like an image's path yields to one that names it more fully.
            if found is None or (found.strength < EXACT and found.strength < best[found.images]):
                images.append(NO_IMAGE)
                self._reject_missing(table, number, str(cell))
            else:
                images.append(one_of[found.images])
                if images[-1] == NO_IMAGE and cell not in self.stray_rows:
                    self._reject_ambiguous(table, number, str(cell), found.images)
        return images

    def _finder(self, table: Table) -> Find:
        return functools.partial(self._listing.index.find, folder=table.folder)

    def _reject_ambiguous(self, table: Table, number: int, cell: str, images: tuple[int, ...]) -> None:
        paths = some([self._listing.paths[each] for each in images[:3]])
        more = f" and {len(images) - 3:,} more" if len(images) > 3 else ""
        detail = f"{table.name}, row {number}, fits different images: {paths}{more}; give more of the path"
        self.stray_rows[cell] = Verdict(Reason.AMBIGUOUS_ROW, detail)

    def _reject_missing(self, table: Table, number: int, cell: str) -> None:
        if not self._listing.left_out.find(cell, table.folder):
            detail = f"{table.name}, row {number}, names " + (
                "a file that is not there" if cell else "no file"
            )
            self.stray_rows.setdefault(cell or f"{table.name}:{number}", Verdict(Reason.MISSING_FILE, detail))

    def _one_of(self, images: tuple[int, ...]) -> int:
        if len(images) == 1:
            return images[0]
        if not self._are_identical(images):
            return NO_IMAGE
        first, *others = self._live(images)
        self.duplicates |= dict.fromkeys(others, first)
        return first

    def _live(self, images: tuple[int, ...]) -> list[int]:
        return [image for image in images if self._is_live[image]] or [images[0]]

    def _compare(self, images: tuple[int, ...]) -> bool:
        first, *others = self._live(images)
        entries, source = self._listing.inventory.images, self._listing.source
        if any(entries[other].size != entries[first].size for other in others):
            return False
        try:
            data = source.read(entries[first]) if others else b""
            return all(source.read(entries[other]) == data for other in others)
        except Rejection:
            return False


def _within_one_folder(
    table: Table, path: PathColumns, listing: Listing, differ: Callable[[tuple[int, ...]], bool]
) -> Mapping[Cell, Match]:
    """Returns the matches, narrowed to the split folder that the table is about. Refuses it if in doubt."""
    matches = path.matches
    if all(len(match.images) == 1 for match in matches.values()):
        return matches
    folder_of = functools.cache(_split_folder)
    by_folder: dict[tuple[int, ...], dict[str, Images]] = {}
    for images in {match.images for match in matches.values()}:
        parts: dict[str, list[int]] = {}
        for image in images:
            parts.setdefault(folder_of(listing.paths[image].rpartition("/")[0]), []).append(image)
        by_folder[images] = {folder: Images(part) for folder, part in parts.items()}
    recurring = sorted(images for images, folders in by_folder.items() if len(folders) > 1)
    if not recurring:
        return matches
    fits = Counter(folder for folders in by_folder.values() for folder in folders)
    # More names outside a folder than recur show a table of the whole set, with a few names that clash.
    likely = sorted(folder for folder in fits if len(by_folder) - fits[folder] < len(recurring))
    if hinted := _likely_folders(table, sorted(fits), listing.files.root):
        settled = [folder for folder in hinted if folder in likely]
    else:
        # A name in two rows may be given once for each folder.
        rows = Counter(matches[cell].images for cell in table.columns[path.columns[0]] if cell in matches)
        close = [folder for folder in fits if fits[folder] > path_column.CLOSE * len(by_folder)]
        is_clear = len(close) == 1 and all(rows[images] == 1 for images in recurring)
        settled = [folder for folder in close if is_clear and split_names.TRAIN in splits_named(folder)]
        settled = [folder for folder in settled if fits[folder] == len(by_folder)]
    if len(settled) == 1 and settled[0]:
        narrowed = ((cell, match, by_folder[match.images].get(settled[0])) for cell, match in matches.items())
        return {cell: Match(images, match.strength) for cell, match, images in narrowed if images}
    if likely and (doubtful := next(filter(differ, recurring), None)):
        paths = [listing.paths[images[0]] for images in by_folder[doubtful].values()]
        raise DataError(
            f"{table.name} has {count(len(recurring), 'name')} that different images in several folders "
            f"share, such as {some(paths, 3)}. If it is about one of those folders, move it into that "
            "folder. Otherwise write each row's path in full, as here."
        )
    return matches


def _split_folder(folder: str) -> str:
    """Returns the path down to the first folder that is named after one split, or nothing."""
    parts = folder.split("/")
    depth = next((depth for depth, part in enumerate(parts, 1) if len(splits_named(part)) == 1), 0)
    return "/".join(parts[:depth])


def _likely_folders(table: Table, folders: list[str], root: str) -> list[str]:
    """Returns the folders that the table lies in, or else those whose split its file is named after."""
    if table.folder is None:
        return []
    if around := [f for f in folders if f and f"{table.folder}/".startswith(f"{root}/{f}/")]:
        return around
    named = splits_named(table.name.rpartition("/")[2])
    return [folder for folder in folders if splits_named(folder.rpartition("/")[2]) & named]
