"""Stacks tables that have the same columns, and joins the others on the image or on an id."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from imagerecords.errors import UsageError
from imagerecords.labels import numbers
from imagerecords.labels.cells import Cell
from imagerecords.labels.matching import NO_IMAGE, Matcher
from imagerecords.labels.tables.columns import Column, heading_key
from imagerecords.labels.tables.path_column import (
    Evidence,
    PathColumns,
    images_of_rows,
    names_no_image,
    path_columns,
)
from imagerecords.labels.tables.table import Table
from imagerecords.wording import some


def join_tables(
    tables: Sequence[Table], matcher: Matcher, path_column: str | None = None, first: Sequence[Column] = ()
) -> list[Column]:
    """Returns all the columns, numbered through the tables that name images, then those joined on an id."""
    chosen = [_column_called(table, path_column) if path_column else None for table in tables]
    if path_column and all(column is None for column in chosen):
        headings = some([heading for table in tables for heading in table.header or ()], 12) or "no header"
        raise UsageError(
            f"--path-column names {path_column!r}, but there is no such column. There is: {headings}."
        )
    paths = [
        path_columns(table, matcher.listing, column) for table, column in zip(tables, chosen, strict=True)
    ]
    joined = _Joined(first)
    by_id = []
    for table, path in zip(tables, paths, strict=True):
        if path and not _is_look_up(table, path, tables, paths):
            joined.add_by_image(table, path, images_of_rows(table, path, matcher))
        else:
            by_id.append(table)
    for table in by_id:
        if not joined.add_by_id(table):
            raise names_no_image(
                table, matcher.listing, ", and it shares no id with another table" if len(tables) > 1 else ""
            )
    return list(joined.columns.values())


def _column_called(table: Table, name: str) -> int | None:
    headings = [heading_key(heading) for heading in table.header or ()]
    if heading_key(name) in headings:
        return headings.index(heading_key(name))
    return int(name) - 1 if name.isdecimal() and 1 <= int(name) <= len(table.columns) else None


def _is_look_up(
    table: Table, path: PathColumns, tables: Sequence[Table], paths: Sequence[PathColumns | None]
) -> bool:
    """Tells whether its ids name images such as 1.jpg by chance, being a column of a fuller table."""
    heading, ids = table.heading(path.columns[0]), table.columns[path.columns[0]]

    def has_the_ids(other: Table, its_path: PathColumns) -> bool:
        is_surer = path.evidence <= Evidence.HEADING < its_path.evidence
        if heading and other.header:
            is_fuller = its_path.reach > path.reach and path.evidence < Evidence.FILE_NAMES
            return (is_surer or is_fuller) and _column_called(other, heading) not in (None, *its_path.columns)
        if table.header or other.header or not is_surer or path.columns[0] != 0 or 0 in its_path.columns:
            return False
        its_ids = set(other.columns[0])
        return len(its_ids) == len(other.row_numbers) and 2 * len(its_ids.intersection(ids)) > len(its_ids)

    return any(has_the_ids(other, its) for other, its in zip(tables, paths, strict=True) if its)


class _Joined:
    def __init__(self, first: Sequence[Column]) -> None:
        self.columns: dict[Hashable, Column] = {(heading_key(each.name), 0): each for each in first}
        self._headerless: list[tuple[int, set[int]]] = []
        """The width and the images of each stack of tables that have no header."""

    def add_by_image(self, table: Table, path: PathColumns, images: list[int]) -> None:
        is_first = not self.columns
        for column, identity in enumerate(self._identities(table, images)):
            if is_first or column not in path.columns or identity in self.columns:
                added = self._add(identity, table, column, images, table.columns[column])
                added.is_key |= column in path.columns
                added.is_path |= column == path.columns[0]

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
