"""`--rename-classes` and `--keep-classes`, which act on the labels as they were read."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from imagerecords.errors import DataError, UsageError
from imagerecords.labels import numbers
from imagerecords.labels.cells import Names, clean
from imagerecords.labels.files import Content, Files
from imagerecords.labels.label_table import LabelTable
from imagerecords.labels.shapes.model import IGNORED_CLASS
from imagerecords.labels.tables import delimited, parsing
from imagerecords.labels.vocabulary import read_pinned
from imagerecords.options import InputOptions
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import count, some, suggestion

_NOT_KEPT = Verdict(Reason.OTHER_CLASS, "--keep-classes names no class of it")
_OLD, _NEW = (
    re.compile(rf"({words})([\s_-]*(name|class|label)s?)*", re.IGNORECASE)
    for words in ("old|from|original|before", "new|to|after")
)
_REMARKS = re.compile(r"\A(#\s.*\s*)+")
_SHAPE = "Give each row the old name and then the new one, or head two of the columns old and new."


@dataclass(frozen=True)
class ClassChoice:
    options: InputOptions = InputOptions()
    renames: Mapping[str, str] = field(default_factory=dict)
    kept: frozenset[str] = frozenset()
    """Has each text of the flag whole, and in the parts between its commas, since a name may hold those."""

    @classmethod
    def of(cls, options: InputOptions, files: Files) -> "ClassChoice":
        given, kept = options.rename_classes or {}, options.keep_classes
        if isinstance(given, str):
            renames = _read_renames(files.read(given, "--rename-classes"))
        else:
            renames = {clean(old): clean(new) for old, new in given.items()}
        if isinstance(kept, str):
            names = read_pinned(kept, files, "--keep-classes").names
        else:
            names = [clean(each) for text in kept for each in (text, *text.split(","))]
        return cls(options, renames, frozenset(names))

    @property
    def is_asked(self) -> bool:
        return bool(self.renames or self.kept)

    def renamed(self, name: str) -> str:
        return self.renames.get(name) or self.renames.get(_plain(name), name)

    def apply(self, known: LabelTable) -> None:
        """Gives the labels their new names. An image that loses all its labels is left out."""
        new = {each: None if each is None else self._names(each) for each in set(known.labels)}
        known.rule_out(
            {image: _NOT_KEPT for image, each in enumerate(known.labels) if each and not new[each]}
        )
        known.labels = [new[each] for each in known.labels]
        known.ordered_classes = self._names(known.ordered_classes)
        known.folder_classes = set(self._names(known.folder_classes))
        known.empty_classes = self._names(known.empty_classes)
        for annotation in known.annotations.values():
            for each in annotation.objects:
                each.name = each.name if each.name == IGNORED_CLASS else self.renamed(each.name)
            annotation.objects = [each for each in annotation.objects if self._stays(each.name)]
        # The pixels of a class that is not kept go to the first class, which is the background.
        by_value = {value: self.renamed(name) for value, name in known.mask_values.items()}
        first = next(iter(by_value.values()), "")
        known.mask_values = {value: name if self._stays(name) else first for value, name in by_value.items()}

    def check(self, seen: Collection[str]) -> list[str]:
        """Refuses a name that no class has, given those that were read. A file gets only a warning."""
        if self.is_asked and not seen:
            raise UsageError(
                "--rename-classes and --keep-classes need classes with names. For masks, give --mask-values."
            )
        old = {*seen, *map(_plain, seen)}
        new = {spelling for name in map(self.renamed, seen) for spelling in (name, _plain(name))}
        kept = self.options.keep_classes
        parts = (part for text in kept for part in ([text] if clean(text) in new else text.split(",")))
        texts = self.kept if isinstance(kept, str) else parts
        asked = (
            ("--rename-classes", self.options.rename_classes, list(self.renames), old),
            ("--keep-classes", kept, sorted(filter(None, map(clean, texts))), new),
        )
        warnings = []
        for flag, given, named, there in asked:
            if unknown := [name for name in named if name not in there]:
                said = (
                    f"{flag} names {count(len(unknown), 'class', 'classes')} that the images lack: "
                    f"{some(unknown)}.{suggestion(unknown[0], there)}"
                )
                if flag == "--keep-classes" and unknown[0] in self.renames:
                    said += " It takes the new names, since renaming comes first."
                if not isinstance(given, str) or len(unknown) == len(named):
                    raise UsageError(f"{said} They have {some(sorted(there), 10)}.")
                warnings.append(said)
        return warnings

    def _keeps(self, name: str) -> bool:
        return not self.kept or name in self.kept or _plain(name) in self.kept

    def _stays(self, name: str) -> bool:
        """Tells whether objects or pixels keep this name. What is to be ignored always does."""
        return name == IGNORED_CLASS or self._keeps(name)

    def _names(self, names: Iterable[str]) -> Names:
        return tuple(dict.fromkeys(filter(self._keeps, map(self.renamed, names))))


def _plain(name: str) -> str:
    """Returns 7 for 7.0, as a table of floats has it."""
    return numbers.tidy(name) if "." in name and numbers.is_number(name) else name


def _read_renames(file: Content) -> dict[str, str]:
    renames: dict[str, str] = {}
    for old, new in _pairs(file):
        if old and renames.setdefault(old, new or old) != (new or old):
            raise DataError(f"{file.name} renames {old!r} to both {renames[old]!r} and {new!r}. Keep one.")
    if not renames:
        raise DataError(f"{file.name} has no old name to rename. {_SHAPE}")
    return renames


def _pairs(file: Content) -> list[Sequence[str]]:
    """Returns each old name and its new one, from the columns so headed, or else from the only two."""
    if file.is_binary:
        raise DataError(f"{file.name} is no text. Save it as CSV. {_SHAPE}")
    given: Sequence[Sequence[object]]
    if parsing.is_json(file):
        table = parsing.read_json(file, lambda _: False)
        header = [table.header] if table.header and table.path_column is None else []
        given = [*header, *zip(*table.columns, strict=True)]
    else:
        given = delimited.read_rows(file.name, _REMARKS.sub("", file.text))
    rows = [[str(cell or "") for cell in row] for row in zip(*zip_longest(*given), strict=True)]
    for place, row in enumerate(rows):
        old, new = ([at for at, cell in enumerate(row) if word.fullmatch(cell)] for word in (_OLD, _NEW))
        if len(old) == len(new) == 1:
            return [(each[old[0]], each[new[0]]) for each in rows[place + 1 :]]
    if rows and len(rows[0]) != 2:
        raise DataError(f"{file.name} has {count(len(rows[0]), 'column')}. {_SHAPE}")
    return list(rows)
