"""Settles each image's group from the labels and DICOM tags, and keeps people's ids out of the catalog."""

import re
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.dataset import catalog
from imagerecords.dataset.features import META_PREFIX
from imagerecords.errors import DataError
from imagerecords.images.prepare import FileDecoder, hash_group
from imagerecords.labels.label_table import Grouping
from imagerecords.labels.labelling import LabelSummary
from imagerecords.labels.merging import ORIGIN
from imagerecords.labels.tables.columns import Column
from imagerecords.labels.tables.kept import kept_values
from imagerecords.options.splits import NUMBERED_GROUP
from imagerecords.reasons import Reason, Rejection, Verdict
from imagerecords.sources.base import Entry
from imagerecords.stages.cache import entries_of
from imagerecords.stages.inputs import datasets_among
from imagerecords.stages.job import Job
from imagerecords.stages.rejects import reject_rows
from imagerecords.stages.splits import UNMATCHED_GROUPS
from imagerecords.storage import prefetch
from imagerecords.wording import some

_HASHED_GROUP = "[0-9a-f]{32}"

_Tags = Sequence[Sequence[str] | None]


def assign_groups(table: pa.Table, labels: LabelSummary, job: Job) -> tuple[pa.Table, LabelSummary]:
    """Adds the kept DICOM tags as columns, and gives each inspected image its group, if it has one."""
    grouping = labels.grouping
    if labels.tags or table["tags"].null_count < len(table):
        tags = _restore_hashes(table, job)
        table = _add_kept_tags(table, tags, job.decoder) if labels.tags else table
        table, grouping = _group_by_tags(table, tags, labels, job)
    if job.options.splits.is_ungrouped:
        rows = catalog.where(table["group"].is_valid())
        table, grouping = catalog.update(table, rows, catalog.partial({"group": [None] * len(rows)})), None
    elif grouping and job.options.inputs.add_images:
        _check_joined_groups(table, job)
    return table, replace(labels, grouping=grouping)


def hide_ids(table: pa.Table, grouping: Grouping | None, decoder: FileDecoder) -> pa.Table:
    """Replaces people's ids, and hashes of them, with numbers. Counted ids are easily told by a hash."""
    if len(rows := catalog.where(table["tags"].is_valid())):
        tags, kept = list(catalog.cells(table, "tags", rows)), len(decoder.kept_tags)
        numbers = _number([" ".join(each[kept:]) for each in tags])
        hidden = [[*each[:kept], number] for each, number in zip(tags, numbers, strict=True)]
        table = catalog.update(table, rows, catalog.partial({"tags": hidden}))
    is_id = pc.match_substring_regex(table["group"], f"^{_HASHED_GROUP}$")
    if grouping and grouping.is_private:
        is_id = pc.invert(pc.match_substring_regex(table["group"], NUMBERED_GROUP))
    rows = catalog.where(is_id)
    numbers = _number(list(catalog.cells(table, "group", rows)))
    return catalog.update(table, rows, catalog.partial({"group": numbers})) if numbers else table


def _number(names: Sequence[str]) -> list[str]:
    """Numbers the names in the order in which they come, which tells nothing about them."""
    numbers = {name: f"#{number}" for number, name in enumerate(dict.fromkeys(names), 1)}
    return [numbers[name] for name in names]


def _restore_hashes(table: pa.Table, job: Job) -> _Tags:
    """Returns each row's tags. Where an earlier catalog has a number for hashes, one file is read again."""
    tags, kept = catalog.column(table, "tags"), len(job.decoder.kept_tags)
    samples = {each[-1]: row for row, each in enumerate(tags) if each and each[-1].startswith("#")}
    files = table.select([*catalog.IDENTITY, "locator"]).take(np.array(list(samples.values()), np.int64))

    def read_hashes(entry: Entry) -> Sequence[str]:
        try:
            return job.decoder.read_tags(job.source.read(entry))[kept:]
        except Rejection:
            raise DataError(f"{entry.path} changed during the run. Run the same command again.") from None

    found = prefetch.ahead(read_hashes, entries_of(files), attrgetter("size"))
    hashes = dict(zip(samples, found, strict=True))
    return [each and [*each[:kept], *hashes.get(each[-1], each[kept:])] for each in tags]


def _add_kept_tags(table: pa.Table, tags: _Tags, decoder: FileDecoder) -> pa.Table:
    is_live = table["reason"].is_null().to_pylist()
    for place, name in enumerate(decoder.kept_tags):
        cells = [each[place] if each else "" for each in tags]
        if META_PREFIX + name in table.column_names:  # Another input has it as a column.
            others = table[META_PREFIX + name].to_pylist()
            cells = [
                cell or ("" if own is None else str(own)) for cell, own in zip(cells, others, strict=True)
            ]
            table = table.drop([META_PREFIX + name])
        table = table.append_column(META_PREFIX + name, kept_values(Column(name, 1), cells, is_live)[0])
    return table


def _group_by_tags(
    table: pa.Table, tags: _Tags, labels: LabelSummary, job: Job
) -> tuple[pa.Table, Grouping | None]:
    """Groups by the tag that was asked for, or else gives the DICOM files without a group their patient."""
    decoder, rows = job.decoder, catalog.live_rows(table)
    is_asked = job.options.splits.group_column in labels.tags
    if not is_asked and labels.grouping and not labels.grouping.is_automatic:
        return table, labels.grouping
    given = list(catalog.cells(table, "group", rows))
    hashes = {
        name: [each[place] if (each := tags[row]) else "" for row in rows.tolist()]
        for place, name in enumerate(decoder.group_tags, len(decoder.kept_tags))
    }
    names = list(hashes) if is_asked else _telling_tags(hashes, is_joined=bool(labels.grouping))
    if not names or (all(given) and not is_asked):
        return table, labels.grouping
    tagged = [next(filter(None, each), None) for each in zip(*map(hashes.get, names), strict=True)]
    groups = [
        tag or _as_tag(own) if is_asked else _as_tag(own) or tag
        for tag, own in zip(tagged, given, strict=True)
    ]
    table = catalog.update(table, rows, catalog.partial({"group": groups}))
    if is_asked:
        lacking = Verdict(Reason.NO_GROUP, f"it has no {names[0]}, so it could be of any group")
        verdicts = {row: lacking for row, group in zip(rows.tolist(), groups, strict=True) if not group}
        table = reject_rows(table, verdicts, job.options.run)
    return table, Grouping(f"the DICOM tag {names[0]}", is_private=True, is_automatic=not is_asked)


def _telling_tags(hashes: dict[str, list[str]], *, is_joined: bool) -> list[str]:
    """Returns the tags to group by, best first. Anonymising leaves a tag empty, alike or unique in all."""
    filled = {name: list(filter(None, each)) for name, each in hashes.items()}
    varying = [name for name, each in filled.items() if len(set(each)) > (0 if is_joined else 1)]
    return sorted(varying, key=lambda name: not is_joined and len(set(filled[name])) == len(filled[name]))


def _as_tag(group: str | None) -> str | None:
    """Hashes the group that a column gives, unless it was a tag once, so that both name a patient alike."""
    is_name = group and not re.fullmatch(_HASHED_GROUP, group) and not re.match(NUMBERED_GROUP, group)
    return hash_group(group) if group and is_name else group


def _check_joined_groups(table: pa.Table, job: Job) -> None:
    """Refuses to join inputs if that could put one group into two splits."""
    images = table.select([ORIGIN, "group", "split"]).take(catalog.live_rows(table))
    grouped = images.filter(images["group"].is_valid())
    lacking = catalog.tally(images[ORIGIN]).keys() - catalog.tally(grouped[ORIGIN]).keys()
    if lacking and len(grouped) and not job.options.splits.group_column:
        raise DataError(
            f"{some(sorted(lacking))} has no groups, where other inputs have, so the splits could leak. Give "
            "--group-by the column or tag that the groups came from, or --group-by none to do without."
        )
    if pc.any(pc.match_substring_regex(grouped["group"], NUMBERED_GROUP)).as_py():
        # Splits that one rule assigned from the same ids agree on every group, though the ids are gone.
        rules = [each.split_rule for each in datasets_among(job.inputs)]
        if len(rules) < len(job.inputs) or len(set(rules)) > 1 or not all(rules):
            raise DataError(UNMATCHED_GROUPS)
    if not job.options.splits.resplit:
        spread = grouped.group_by("group").aggregate(
            [(ORIGIN, "count_distinct"), ("split", "count_distinct")]
        )
        is_parted = pc.and_(*(pc.greater(spread[f"{name}_count_distinct"], 1) for name in (ORIGIN, "split")))
        if parted := pc.sum(is_parted).as_py():
            raise DataError(
                f"The inputs put {parted:,} of their groups into different splits. Give --resplit to assign "
                "all splits anew, or --group-by none to keep them as they are."
            )
