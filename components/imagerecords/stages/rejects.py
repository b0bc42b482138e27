"""Stops a run that rejects too many files or keeps none, with the way out that fits the commonest reason."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.dataset import catalog
from imagerecords.errors import DataError
from imagerecords.labels.correcting import apply_drops
from imagerecords.labels.read import LabelSummary
from imagerecords.options import Options, RunOptions
from imagerecords.options.split_names import TRAIN
from imagerecords.reasons import Reason, Verdict, counted
from imagerecords.wording import count

_NAMED = 5
_REPLACE = "Replace them with sound copies."
WAYS_OUT = {
    Reason.UNREADABLE: "Make them readable.",
    Reason.EMPTY_FILE: _REPLACE,
    Reason.UNKNOWN_CONTENT: _REPLACE,
    Reason.DAMAGED: _REPLACE,
    Reason.TOO_MANY_PIXELS: "Raise --max-pixels, or give smaller copies.",
    Reason.TOO_LARGE: "Give smaller copies. If memory ran out, lower --workers.",
    Reason.UNSUPPORTED_PIXELS: "Do as each line says, or export them as PNG or JPEG.",
    Reason.CRASHED: "If memory ran out, lower --workers or --memory. Otherwise export them as PNG or JPEG.",
    Reason.TIMED_OUT: "Raise --file-timeout.",
    Reason.NO_LABEL: "Give them labels. If theirs are in another column, name it with --label-column.",
    Reason.BAD_LABEL: "Correct their labels, or give the --task and --label-column that fit them.",
    Reason.CONFLICTING_ROWS: "Make the rows of each image agree.",
    Reason.MISSING_FILE: "Correct the paths in the table, name the column that holds them with "
    "--path-column, or add the files that are missing.",
    Reason.AMBIGUOUS_ROW: "Write each image's folder before its name in the table, or give as IMAGES only "
    "the folder that the table describes.",
    Reason.BAD_ANNOTATION: "Correct those annotations, or export them again.",
    Reason.NO_IMAGE: "Add the images that are missing, or give as IMAGES the folder that holds them all.",
    Reason.NO_GROUP: "Give --group-by a tag that they all have.",
    Reason.OTHER_KIND: (
        "Give --bands that they all have. If their types differ, --dtype float32 gives all one type. If "
        "their polarities do, leave --values stored out."
    ),
    Reason.CONFLICTING_COPIES: "Keep each file under one label, with --corrections or by deleting copies. "
    "For several labels an image, give a table. --dedupe none writes every copy as it is given.",
    Reason.UNREAD_FORMAT: "Export them as PNG or JPEG, or leave them out with --exclude.",
    Reason.NOT_SAMPLED: "Give a larger --sample.",
    Reason.OTHER_CLASS: "Give --keep-classes a class that has images.",
    Reason.NO_ROW: "Give the table that describes these images with --labels.",
    Reason.NO_SPLIT: "Give --split-from the column or the lists that cover these images.",
    Reason.NO_PATTERN_MATCH: "Write --path-pattern for these paths.",
    Reason.DROPPED: "Clear some cells of the corrections' drop column.",
    Reason.FLAGGED: "Give --drop fewer findings.",
}
# The other reasons are said of files.
_UNITS = {
    Reason.MISSING_FILE: "row",
    Reason.AMBIGUOUS_ROW: "row",
    Reason.BAD_ANNOTATION: "annotation",
    Reason.NO_IMAGE: "annotation",
}


def allowed_rejects(table: pa.Table, run: RunOptions) -> int:
    images = len(catalog.live_rows(table)) + len(catalog.rejected_rows(table))
    return max(10, images * 5 // 100) if run.max_bad is None else run.max_bad.of(images)


def check_rejects(table: pa.Table, allowed: int) -> None:
    rejected = table.select(["path", "reason", "detail"]).take(catalog.rejected_rows(table))
    if len(rejected) <= allowed:
        return
    commonest = _commonest_reason(rejected)
    is_commonest = pc.equal(rejected["reason"], commonest.value)
    in_order = pa.concat_tables([rejected.filter(is_commonest), rejected.filter(pc.invert(is_commonest))])
    units = dict.fromkeys(("file", *_UNITS.values()), 0)
    for reason, number in catalog.tally(rejected["reason"]).items():
        units[_UNITS.get(Reason(reason), "file")] += number
    what = " and ".join(count(number, unit) for unit, number in units.items() if number)
    others = "any others like them; `imagerecords check` lists them all"
    if units["row"] and (unmatched := catalog.tally(table["reason"]).get(Reason.NO_ROW.value)):
        others = f"{count(unmatched, 'image')} that no row was matched to"
    raise DataError(
        f"Stopped after rejecting {what}, where --max-bad allows {allowed:,}:\n{name_rejects(in_order)}\n"
        f"{WAYS_OUT[commonest]} Allowing more would leave out the {what}, and {others}."
    )


def reject_rows(table: pa.Table, verdicts: Mapping[int, Verdict], run: RunOptions) -> pa.Table:
    """Rejects rows that were inspected, and stops the run if that makes too many."""
    if verdicts:
        why = {
            "reason": [each.reason.value for each in verdicts.values()],
            "detail": [each.detail for each in verdicts.values()],
        }
        rows = np.array(list(verdicts), np.int64)
        table = apply_drops(catalog.update(table, rows, why), only=rows)
        check_rejects(table, allowed_rejects(table, run))
        check_some_are_left(table)
    return table


def check_losses(before: pa.Table, table: pa.Table, labels: LabelSummary, options: Options) -> None:
    """Refuses to lose a class or a given split to rejects, or to the copies left out since `before`."""
    live, rejected = catalog.live_rows(table), catalog.rejected_rows(table)
    check_some_are_left(table)
    check_rejects(table, allowed_rejects(table, options.run))
    if options.run.max_bad is None:
        duplicates = catalog.tally(table["reason"]).get(Reason.DUPLICATE.value, 0)
        check_rejects(table, (len(live) + duplicates + len(rejected)) // 2)
        to_go_on = f"To go on without them, give --max-bad {len(rejected)}."
        if lost := _find_lost_class_or_split(table, live, rejected, labels):
            own = table.select(["path", "reason", "detail"]).take(lost[1])
            raise DataError(
                f"{lost[0]} would be lost, as all of its files are rejected:\n{name_rejects(own)}\n"
                f"{WAYS_OUT[_commonest_reason(own)]} {to_go_on}"
            )
        if labels.missing:
            raise DataError(
                f"{labels.missing[0]} would be lost, as none of its rows names an image:\n"
                f"{name_rejects(table)}\n{WAYS_OUT[Reason.MISSING_FILE]} {to_go_on}"
            )
    copies = np.setdiff1d(catalog.live_rows(before), np.concatenate([live, rejected]))
    copies = copies[pc.fill_null(pc.equal(table["split"].take(copies), TRAIN), False).to_numpy()]
    if not options.splits.dedupe and (lost := _find_lost_class_or_split(table, live, copies, labels)):
        first = table.select(["path", "detail"]).take(lost[1][:1]).to_pylist()[0]
        raise DataError(
            f"{lost[0]} would be lost, as each of its files is in a later split too, and so cannot be "
            f"trained on: {first['path']} is {first['detail']}. Give the splits different images, or assign "
            "new ones with --resplit. --dedupe none writes every copy as it is given."
        )


def _find_lost_class_or_split(
    table: pa.Table, live: catalog.Rows, gone: catalog.Rows, labels: LabelSummary
) -> tuple[str, catalog.Rows] | None:
    """Returns a given split, or a class within one, that only the rows `gone` had; and those rows."""
    if not len(gone):
        return None
    images = table.select(["split", "label_ids"])
    split_of = np.array(images["split"].take(gone).fill_null("").to_pylist(), object)
    for split in dict.fromkeys(split_of):
        rows = gone[split_of == split]
        left = images.take(live)
        left = left.filter(pc.equal(left["split"], split)) if split else left
        if not len(left):
            return f"The split {split!r}", rows
        ids = images["label_ids"].take(rows).combine_chunks()
        owners, flat = rows[pc.list_parent_indices(ids).to_numpy()], ids.flatten().to_numpy()
        for class_id in np.setdiff1d(flat, pc.list_flatten(left["label_ids"]).unique().to_numpy()):
            own = np.unique(owners[flat == class_id])
            # One bad file may well be all that eval has of a rare class.
            if split in ("", TRAIN) or len(own) > 1:
                return f"The class {labels.class_names[class_id]!r}{split and f' of {split}'}", own
    return None


def check_some_are_left(table: pa.Table) -> None:
    if len(catalog.live_rows(table)):
        return
    counts = catalog.tally(table["reason"])
    reasons = ", ".join(counted(reason, number) for reason, number in counts.items())
    way_out = WAYS_OUT[max(WAYS_OUT, key=lambda reason: counts.get(reason.value, 0))]
    lines = (f"There are no images left to write ({reasons}).", name_rejects(table), way_out)
    raise DataError("\n".join(filter(None, lines)))


def name_rejects(table: pa.Table) -> str:
    """Returns the first few rejected files and their reasons, a line each."""
    rows = catalog.rejected_rows(table)
    first = table.select(["path", "detail"]).take(rows[:_NAMED]).to_pylist()
    lines = [f"  {row['path']}: {row['detail']}" for row in first]
    if len(rows) > _NAMED:
        lines.append(f"  and {len(rows) - _NAMED:,} more")
    return "\n".join(lines)


def _commonest_reason(rows: pa.Table) -> Reason:
    counts = catalog.tally(rows["reason"])
    return Reason(max(counts, key=counts.__getitem__))
