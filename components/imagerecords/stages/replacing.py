"""Protects the dataset that OUT already holds: its class ids and splits hold, and no mistake replaces it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords.dataset import catalog, manifest
from imagerecords.errors import DataError, UsageError
from imagerecords.labels.files import stored_options
from imagerecords.labels.label_table import Grouping
from imagerecords.labels.merging import Listed, renumber_classes
from imagerecords.options.splits import SplitOptions
from imagerecords.reasons import Reason
from imagerecords.stages import splits
from imagerecords.stages.job import Job
from imagerecords.wording import count, some

# Other values of these make other classes.
_CLASS_OPTIONS = (
    *("labels", "label_format", "label_column", "label_separator", "path_pattern", "layout", "exclude"),
    *("classes", "rename_classes", "keep_classes", "mask_values", "add_images"),
)
DRAW_KEY = b"imagerecords.draw"
"""Under this key, the metadata of catalog.parquet has what `describe_draw` said of its splits."""


def keep_class_ids(listed: Listed, job: Job) -> Listed:
    """Gives each class the id that it has in OUT, and new classes the next ones."""
    earlier, labels = job.continued_dataset.info if job.continued_dataset else None, listed.labels
    if not earlier or earlier.task != labels.type.task or job.options.labels.classes is not None:
        return listed
    gone = set(earlier.class_names) - set(labels.class_names)
    counts = dict(zip(earlier.class_names, earlier.class_counts, strict=True))
    options = stored_options(job.options, job.inputs)
    is_changed = any(options.get(name) != earlier.options.get(name) for name in _CLASS_OPTIONS)
    if len(gone) == len(earlier.class_names) or (is_changed and any(counts[name] for name in gone)):
        return listed
    renumbered = renumber_classes(listed, list(dict.fromkeys(earlier.class_names + labels.class_names)))
    if not gone or job.options.labels.corrections:  # Corrections come later, and may fill those classes.
        return renumbered
    warning = f"Classes that no image has any more keep their ids: {some(sorted(gone))}."
    return renumbered._replace(labels=replace(renumbered.labels, warnings=[*labels.warnings, warning]))


def describe_draw(shares: Mapping[str, Fraction], options: SplitOptions, grouping: Grouping | None) -> str:
    """Returns, as JSON, the choices that splits are drawn by, and each split's range of positions."""
    asks_for_groups = bool(grouping and not grouping.is_automatic)  # Also by a pattern, or with arrays.
    chosen = [options.split_seed, options.group_by, asks_for_groups, options.resplit, options.stratify]
    return json.dumps({"options": chosen, "ranges": splits.ranges_of(shares)})


def check_moves(
    table: pa.Table, rows: catalog.Rows, held: NDArray[np.int64], sides: NDArray[np.int64]
) -> list[str]:
    """Warns of the images that leave their split in OUT, and refuses to lose most of those held out."""
    if not len(moved := rows[held > sides]):
        return []
    images = f"{count(len(moved), 'image')} ({some(table['path'].take(moved).to_pylist(), 3)})"
    if len(moved) >= splits.TOO_MANY_FOR_CHANCE and 2 * len(moved) > np.count_nonzero(held > 0):
        raise DataError(
            f"New groups or copies link {images} to images that OUT has in an earlier split, such as train, "
            "so few would be left to score on. Draw the splits anew with another --split-seed, or with "
            "--replace, and then train anew."
        )
    return [f"Moved {images} to an earlier split, such as train, to which a new group or copy links them."]


def earlier_splits(
    table: pa.Table,
    rows: catalog.Rows,
    keys: Sequence[bytes],
    shares: Mapping[str, Fraction],
    grouping: Grouping | None,
    job: Job,
) -> NDArray[np.int64]:
    """Returns the index among `shares` of the split that OUT holds each row's file in, or else -1.

    OUT counts only if it was drawn by the same options. Under other shares, a file keeps a position within
    the range of its old split.
    """
    held, options = np.full(len(rows), -1), job.options.splits
    if options.stratify or not job.continued_dataset:
        return held
    old = job.output.read_written(["sha256", "split"])
    if old is None or DRAW_KEY not in (old.schema.metadata or {}):
        return held
    was, now = json.loads(old.schema.metadata[DRAW_KEY]), json.loads(describe_draw(shares, options, grouping))
    if was["options"] != now["options"]:
        return held
    digests = table["sha256"].take(rows)
    for name, ends in was["ranges"].items():
        is_own = _are_among(digests, old["sha256"].filter(pc.equal(old["split"], name)))
        held[is_own] = splits.within_range(compress(keys, is_own), ends, shares, options.split_seed)
    # A file that the input also puts into a later split was there by that, and not by the draw.
    given = np.setdiff1d(catalog.live_rows(table), rows, assume_unique=True)
    held[_are_among(digests, table["sha256"].take(given))] = -1
    return held


def refuse_unrelated(table: pa.Table, job: Job, content: str) -> None:
    """Refuses to replace a dataset that shares no path and no content with this catalog.

    `content` is the column to judge by: the size, for a quick refusal, and after inspection the digest.
    """
    if not (earlier := job.continued_dataset):
        return
    columns = [content, "path"]  # Paths take the longest to read, and are seldom needed.
    if any(each.is_folder() and manifest.is_signed(each) for each in job.inputs):
        # Unrelated datasets often have the same paths.
        columns = [content] if Reason.UNPACKED.value in earlier.info.summary.ignored else []
    for name in columns:
        old = job.output.read_written([name])
        if old is None or _are_among(old[name], table[name]).any():
            return
    job.output.cache.remove()  # Nothing of this run is to stay in the other dataset's folder.
    raise UsageError(
        f"{earlier.root} holds a dataset that was not made from this input, and may be the only copy. If it "
        "is one more input, add a new folder as OUT. To replace it, give --replace."
    )


def _are_among(values: pa.ChunkedArray, others: pa.ChunkedArray) -> NDArray[np.bool_]:
    return np.asarray(pc.is_in(values, value_set=others.drop_null().combine_chunks()).to_numpy(), bool)
