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
from imagerecords.labels.label_table import Grouping, join_groups
from imagerecords.labels.merging import ORIGIN
from imagerecords.labels.read import LabelSummary
from imagerecords.labels.tables.columns import Column
from imagerecords.labels.tables.values import kept_values
from imagerecords.options.splits import NUMBERED_GROUP
from imagerecords.reasons import Reason, Rejection, Verdict
from imagerecords.sources.base import Entry
from imagerecords.stages.cache import entries_of, files_at
from imagerecords.stages.job import Job
from imagerecords.stages.rejects import reject_rows
from imagerecords.stages.splits import UNMATCHED_GROUPS
from imagerecords.storage import prefetch
from imagerecords.wording import some

_HASHED_GROUP = "[0-9a-f]{32}"

_Tags = Sequence[Sequence[str] | None]
_ByRow = dict[int, str]


def assign_groups(table: pa.Table, labels: LabelSummary, job: Job) -> tuple[pa.Table, LabelSummary]:
    """Adds the kept DICOM tags as columns, and gives each inspected image its group, if it has one."""
    grouping = labels.grouping
    if labels.tags or table["tags"].null_count < len(table):
        tags = _restore_hashes(table, job)
        table = _add_kept_tags(table, tags, job.decoder) if labels.tags else table
        table, grouping = _group_by_tags(table, tags, labels, job)
    if job.options.splits.is_ungrouped:
        rows = catalog.where(table["group"].is_valid())
        table, grouping = catalog.update(table, rows, {"group": [None] * len(rows)}), None
    elif grouping and job.options.inputs.add_images:
        _check_joined_groups(table, job)
    return table, replace(labels, grouping=grouping)


def hide_ids(table: pa.Table, grouping: Grouping | None, decoder: FileDecoder) -> pa.Table:
    """Replaces patients' ids and their hashes with #1, #2 and so on. A serial id's hash can be guessed."""
    if len(rows := catalog.where(table["tags"].is_valid())):
        tags, kept = list(catalog.cells(table, "tags", rows)), len(decoder.kept_tags)
        numbers = _number([" ".join(each[kept:]) for each in tags])
        hidden = [[*each[:kept], number] for each, number in zip(tags, numbers, strict=True)]
        table = catalog.update(table, rows, {"tags": hidden})
    is_id = pc.match_substring_regex(table["group"], f"^{_HASHED_GROUP}$")
    if grouping and grouping.is_private:
        is_id = pc.invert(pc.match_substring_regex(table["group"], NUMBERED_GROUP))
    rows = catalog.where(is_id)
    numbers = _number(list(catalog.cells(table, "group", rows)))
    return catalog.update(table, rows, {"group": numbers}) if numbers else table


def _number(names: Sequence[str]) -> list[str]:
    """Numbers the names in the order in which they come, which tells nothing about them."""
    numbers = {name: f"#{number}" for number, name in enumerate(dict.fromkeys(names), 1)}
    return [numbers[name] for name in names]


def _restore_hashes(table: pa.Table, job: Job) -> _Tags:
    """Returns each row's tags. Cached rows hold #N for their hashes, so one file for each N is read again."""
    tags, kept = catalog.column(table, "tags"), len(job.decoder.kept_tags)
    samples = {each[-1]: row for row, each in enumerate(tags) if each and each[-1].startswith("#")}
    files = files_at(table, np.array(list(samples.values()), np.int64))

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
    """Groups by the tag that was asked for, or else by patient and study, along with any column's groups."""
    decoder, rows, by_column = job.decoder, catalog.live_rows(table).tolist(), labels.grouping
    is_asked = job.options.splits.group_column in labels.tags
    if not is_asked and by_column and not by_column.is_automatic:
        return table, by_column
    cells = zip(rows, catalog.cells(table, "group", np.array(rows)), strict=True)
    given = {row: _hashed_group(group) for row, group in cells if group}
    hashes = {
        name: {row: each[place] for row in rows if (each := tags[row]) and each[place]}
        for place, name in enumerate(decoder.group_tags, len(decoder.kept_tags))
    }
    usable = hashes if is_asked else _usable_group_tags(hashes, given)
    if not usable:
        return table, by_column
    if is_asked:
        groups = given | next(iter(usable.values()))
    else:
        sources = [each.items() for each in usable.values()]
        sources.insert(1 if by_column and by_column.is_by_lesion else 0, given.items())
        groups = join_groups(sources)
    table = catalog.update(table, np.array(rows), {"group": list(map(groups.get, rows))})
    tag = next(iter(usable))
    if is_asked:
        lacking = Verdict(Reason.NO_GROUP, f"it has no {tag}, so it could be of any group")
        table = reject_rows(table, {row: lacking for row in rows if row not in groups}, job.options.run)
    origin = f"{by_column.origin} and " if by_column and not is_asked else ""
    return table, Grouping(f"{origin}the DICOM tag {tag}", is_private=True, is_automatic=not is_asked)


def _usable_group_tags(hashes: dict[str, _ByRow], given: _ByRow) -> dict[str, _ByRow]:
    """Returns the tags to group by, best first. Anonymising leaves a tag empty, alike or unique in all."""
    distinct = {name: len(set(each.values())) for name, each in hashes.items()}
    # Among the groups of other inputs, one value for all may be a real patient. It must not join any of them.
    usable = {
        name: each if distinct[name] > 1 else {row: each[row] for row in each if given and row not in given}
        for name, each in hashes.items()
    }
    best_first = sorted(usable, key=lambda name: not given and distinct[name] == len(hashes[name]))
    return {name: usable[name] for name in best_first if usable[name]}


def _hashed_group(group: str) -> str:
    """Hashes a column's group as DICOM tags are hashed, so that both match. A hash or #N stays as it is."""
    is_hidden = re.fullmatch(_HASHED_GROUP, group) or re.match(NUMBERED_GROUP, group)
    return group if is_hidden else hash_group(group)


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
        rules = [each.split_rule for each in job.input_datasets]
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
