"""Selects what a list, a glob or a file names: several of our own datasets, or foreign records."""

import os
from collections.abc import Sequence
from dataclasses import replace

from imagerecords import extras
from imagerecords.dataset import manifest, names
from imagerecords.dataset.foreign import files
from imagerecords.dataset.foreign.hints import Hints, as_keyword
from imagerecords.dataset.foreign.layout import infer_layout
from imagerecords.dataset.foreign.record_file import RecordFile
from imagerecords.dataset.foreign.sample import Sample
from imagerecords.dataset.opening import Dataset
from imagerecords.errors import DataError, UsageError
from imagerecords.options import split_names
from imagerecords.reader.options import ReadOptions
from imagerecords.reader.selection import SelectedShards, disagreement, join, select_parts, select_split
from imagerecords.reader.slices import Splits, parts_of


def select_files(paths: files.Paths, splits: Splits, hints: Hints, options: ReadOptions) -> SelectedShards:
    listed = files.as_list(paths)
    describe_themselves = hints == Hints()
    are_datasets = all(isinstance(each, str | os.PathLike) and manifest.is_dataset(each) for each in listed)
    parts = parts_of(splits)
    if listed and splits is not None and describe_themselves and are_datasets:
        return select_parts(dict.fromkeys(map(manifest.dataset_root, listed)), parts)
    if len(parts) > 1 or parts[0].bounds:
        raise UsageError(
            "Slices and lists of splits are for datasets, whose records are in a random order. "
            "Name one split, or list the files that you want."
        )

    split = parts[0].name
    found = files.find(listed, split)
    is_train = split_names.well_known(str(split)) == split_names.TRAIN
    roots = dict.fromkeys(file.location.parent.parent for file in found if _lies_like_a_shard(file))
    datasets = [dataset for root in roots if len(roots) > 1 and (dataset := Dataset.find(root))]
    if describe_themselves and (joined := _our_shards(found, datasets)):
        return replace(joined, shuffle_by_default=is_train)
    problem = disagreement({dataset.root: dataset.info.class_names for dataset in datasets})
    if problem and hints.key.get("label", "") is not None:
        raise DataError(
            f"{problem} To join them by name, give no other records, and leave out key, shape, dtype and "
            "num_classes."
        )

    sample = Sample.of(found)
    layout = infer_layout(sample, hints).require(as_keyword)  # It asks before the files are read through.
    extras.require("tensorflow")
    from imagerecords.reader.foreign import select_foreign

    return select_foreign(found, layout, sample, hints, options, shuffle_by_default=is_train)


def _lies_like_a_shard(file: RecordFile) -> bool:
    return names.is_shard(file.location.name) and file.location.parent.name.startswith(names.SPLIT_PREFIX)


def _our_shards(found: Sequence[RecordFile], datasets: Sequence[Dataset]) -> SelectedShards | None:
    """Selects just these files, if each is a shard of one of the datasets."""
    splits = {
        dataset.root / shard.path: (at, name)
        for at, dataset in enumerate(datasets)
        for name in dataset.info.splits
        for shard in dataset.shards(name)
    }
    if not all(file.location in splits for file in found):
        return None
    used = dict.fromkeys(splits[file.location] for file in found)
    joined = join(select_split(datasets[at], name) for at, name in used)
    shards = {shard.location: shard for shard in joined.shards}
    return replace(joined, shards=tuple(shards[file.location] for file in found))
