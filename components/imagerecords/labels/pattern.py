"""Takes labels, splits and groups from paths, by `--path-pattern`."""

import re
from dataclasses import replace

from imagerecords.errors import DataError
from imagerecords.labels.cells import split_cell
from imagerecords.labels.label_table import Grouping, LabelTable
from imagerecords.labels.listing import Listing
from imagerecords.options import split_names
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import some

_NO_MATCH = Verdict(Reason.NO_PATTERN_MATCH, "its path does not match --path-pattern")


def read_pattern(listing: Listing) -> LabelTable:
    paths, options = listing.paths, listing.options.labels
    if not (pattern := options.path_pattern):
        return LabelTable.of(len(paths))
    splits, labels, groups, verdicts = {}, {}, {}, {}
    for image, match in enumerate(map(re.compile(pattern).search, paths)):
        if not match:
            verdicts[image] = _NO_MATCH
            continue
        found = match.groupdict()
        if group := found.get("group"):
            groups[image] = group
        if (label := found.get("label")) and listing.wants_labels:
            labels[image] = split_cell(label, options.label_separator)
        try:
            if split := found.get("split"):
                splits[image] = split_names.canonical(split)
        except ValueError as problem:
            raise DataError(
                f"In {paths[image]}, {problem}. Narrow the group 'split' of --path-pattern."
            ) from None
    if len(verdicts) == len(paths):
        raise DataError(
            f"--path-pattern {pattern} matches no images. It is searched in paths such as {some(paths, 3)}."
        )
    return replace(
        LabelTable.of(len(paths), splits=splits, labels=labels, groups=groups, verdicts=verdicts),
        grouping=Grouping("--path-pattern") if groups else None,
        split_origins=("splits from --path-pattern",) if splits else (),
        label_origins=("labels from --path-pattern",) if any(labels.values()) else (),
        why_unlabelled="its label is empty" if any(labels.values()) else "",
    )
