"""Takes labels, splits and groups from paths, by `--path-pattern`."""

import re
from dataclasses import dataclass, replace

from imagerecords.errors import DataError
from imagerecords.labels.cells import split_cell
from imagerecords.labels.label_table import Grouping, LabelTable
from imagerecords.labels.readers.base import LabelReader, Listing
from imagerecords.options import split_names
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import some

_NO_MATCH = Verdict(Reason.NO_PATTERN_MATCH, "its path does not match --path-pattern")


@dataclass(frozen=True)
class PathPattern(LabelReader):
    listing: Listing
    pattern: str

    @classmethod
    def detect(cls, listing: Listing, known: LabelTable) -> "PathPattern | None":
        pattern = listing.options.labels.path_pattern
        return cls(listing, pattern) if pattern else None

    def read(self, known: LabelTable) -> LabelTable:
        paths, separator = self.listing.paths, self.listing.options.labels.label_separator
        splits, labels, groups, verdicts = {}, {}, {}, {}
        for image, match in enumerate(map(re.compile(self.pattern).search, paths)):
            if not match:
                verdicts[image] = _NO_MATCH
                continue
            found = match.groupdict()
            if group := found.get("group"):
                groups[image] = group
            if (label := found.get("label")) and self.listing.wants_labels:
                labels[image] = split_cell(label, separator) if separator else (label,)
            if split := found.get("split"):
                splits[image] = _split_name(split, paths[image])
        if len(verdicts) == len(paths):
            raise DataError(
                f"--path-pattern {self.pattern} matches no images. "
                f"It is searched in paths such as {some(paths, 3)}."
            )
        table = LabelTable.of(len(paths), splits=splits, labels=labels, groups=groups, verdicts=verdicts)
        if groups:
            table = replace(table, grouping=Grouping("--path-pattern"))
        if splits:
            table = replace(table, split_origins=("splits from --path-pattern",))
        if any(labels.values()):
            table = replace(
                table, label_origins=("labels from --path-pattern",), why_unlabelled="its label is empty"
            )
        return table


def _split_name(text: str, path: str) -> str:
    try:
        return split_names.canonical(text)
    except ValueError as problem:
        raise DataError(f"In {path}, {problem}. Narrow the group 'split' of --path-pattern.") from None
