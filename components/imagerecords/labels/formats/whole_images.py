"""What the readers of tools' exports share. Each turns its file into a table, to be read as any other."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from imagerecords.errors import DataError
from imagerecords.labels.cells import Cell, Names, clean, split_cell
from imagerecords.labels.formats.workbook import Workbooks
from imagerecords.labels.label_table import LabelTable
from imagerecords.labels.readers.base import Listing
from imagerecords.labels.side_files import SideFile
from imagerecords.labels.tables.formats import parse_json
from imagerecords.labels.tables.table import Table
from imagerecords.options.labels import InMemory
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import some


@dataclass(frozen=True, kw_only=True)
class ParsedExport:
    """One file of an export, with a row for each opinion on an image."""

    table: Table
    """Its path column is set. Its label column has tuples of classes, and "" where nobody gave any."""
    label: str = "label"
    """The heading of that column."""
    has_lists: bool = False
    """Whether the tool says that an image may have several labels, even if none here has."""
    classes: Sequence[str] = ()
    """In the order of their ids, where the tool gives ids."""
    warnings: Sequence[str] = ()
    other_files: Sequence[SideFile] = field(default=(), repr=False)

    def with_heading(self, label: str) -> "ParsedExport":
        header = [label if each == self.label else each for each in self.table.header or ()]
        return replace(self, table=replace(self.table, header=header), label=label)


class ToolExport(Workbooks):
    """Reads the files that it recognises as a tool's, and any others as plain tables."""

    tool: ClassVar[str]
    shape: ClassVar[str]
    """What its files look like, for a message."""
    usual_name: ClassVar[str | None] = None
    """A file of this name is used unasked, even beside class folders."""

    @classmethod
    @abstractmethod
    def recognise(cls, file: SideFile, listing: Listing) -> ParsedExport | None:
        """Returns what the file says, or None if its structure is not that of this tool's export."""

    def __init__(
        self,
        listing: Listing,
        known: LabelTable,
        given: Sequence[SideFile | InMemory],
        exports: dict[str, ParsedExport],
    ) -> None:
        options, label = listing.options, next(iter(exports.values())).label
        self._exports = {name: each.with_heading(label) for name, each in exports.items()}
        # The reader has seen to --label-column, and the plain rules must take the column that it chose.
        labels = replace(options.labels, label_column=(label,), path_column=None)
        self._asked = listing = replace(listing, options=replace(options, labels=labels))
        others = [file for each in exports.values() for file in each.other_files]
        super().__init__(listing, known, [each for each in given if each not in others])
        self.files = [*self.files, *others]

    def parse(self, file: SideFile | InMemory, listing: Listing) -> Table:
        exported = self._exports.get(file.name) if isinstance(file, SideFile) else None
        return exported.table if exported else super().parse(file, listing)

    def read_within_splits(self, known: LabelTable) -> LabelTable:
        found, exports = super().read_within_splits(known), self._exports.values()
        if not self._asked.wants_labels:
            return found
        verdicts, has_lists = {}, any(each.has_lists for each in exports)
        for image, opinions in self._opinions().items():
            if known.label_counts[image] >= 0:
                continue
            if len(opinions) > 1:
                given = [" and ".join(each) or "no label" for each in opinions.values()]
                detail = f"its annotations disagree: {some(given, 3)}"
                verdicts[image] = Verdict(Reason.CONFLICTING_ROWS, detail)
            elif opinions:
                has_lists |= len(next(iter(opinions))) > 1
            elif found.label_counts[image] >= 0:  # Others in its split have labels.
                verdicts[image] = Verdict(Reason.NO_ROW, f"it was never labelled in {self.tool}")
        whose = f"{self.tool}'" if self.tool.endswith("s") else f"{self.tool}'s"
        return replace(
            found.without(verdicts),
            has_lists=has_lists,
            ordered_classes=tuple(dict.fromkeys(name for each in exports for name in each.classes)),
            label_origins=tuple(f"{whose} {origin}" for origin in found.label_origins),
            warnings=(*(warning for each in exports for warning in each.warnings), *found.warnings),
        )

    def _opinions(self) -> dict[int, dict[frozenset[str], Names]]:
        """Returns the different sets of labels that each image was given."""
        opinions: dict[int, dict[frozenset[str], Names]] = {}
        for each in self._exports.values():
            table = each.table
            paths, labels = (
                table.columns[table.path_column or 0],
                table.columns[(table.header or []).index(each.label)],
            )
            for path, names in zip(paths, labels, strict=True):
                if (match := self._asked.index.find(str(path), table.folder)) and len(match.images) == 1:
                    given = opinions.setdefault(match.images[0], {})
                    if isinstance(names, tuple):
                        given[frozenset(names)] = names
        return opinions


def label_cell(names: Iterable[Any] | None, listing: Listing) -> Cell:
    """Returns the cell for these classes. None means that nobody has labelled the image."""
    if names is None:
        return ""
    separator = listing.options.labels.label_separator
    texts = [clean(str(name)) for name in names if name is not None]
    parts = (part for text in texts for part in split_cell(text, separator)) if separator else texts
    return tuple(dict.fromkeys(filter(None, parts)))


def table_of(file: SideFile, columns: dict[str, list[Cell]], path: str, rows: Sequence[int] = ()) -> Table:
    return Table(
        name=file.name,
        folder=file.folder,
        header=list(columns),
        columns=list(columns.values()),
        row_numbers=rows or range(1, len(columns[path]) + 1),
        path_column=list(columns).index(path),
    )


def json_values(file: SideFile, mark: str) -> list[Any] | None:
    """Returns the values of a JSON or JSON Lines file that holds the mark. Numbers keep their spelling."""
    if file.is_binary or mark not in (text := file.decoded.text.strip()) or not text.startswith(("[", "{")):
        return None
    with suppress(ValueError, RecursionError):  # Read as a plain table, it gets the message for that.
        return list(parse_json(text, file.name))
    return None


def boxes_are_not_read(file: SideFile, tool: str, instead: str) -> DataError:
    return DataError(
        f"{file.name} is {tool}'s export of boxes or other shapes, and has no labels of whole images. Give "
        f"--task detection for the boxes, or --task unlabelled for the images alone, or export {instead}."
    )
