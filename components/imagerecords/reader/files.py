"""Selects the records in a list of files: shards of our own datasets, foreign ones, or Transform's output."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace

from imagerecords import extras
from imagerecords.dataset import manifest, names
from imagerecords.dataset.features import Feature
from imagerecords.dataset.foreign import files
from imagerecords.dataset.foreign.hints import Hints, Question, as_keyword
from imagerecords.dataset.foreign.layout import (
    features_by_role,
    image_candidates,
    infer_layout,
    label_key,
)
from imagerecords.dataset.foreign.record_file import RecordFile
from imagerecords.dataset.foreign.sample import Sample
from imagerecords.dataset.manifest import ImageInfo
from imagerecords.dataset.opening import Dataset
from imagerecords.errors import DataError, UsageError
from imagerecords.options import split_names
from imagerecords.options.labels import CLASSIFICATION, REGRESSION, UNLABELLED
from imagerecords.reader.options import ReadOptions
from imagerecords.reader.selection import (
    SelectedShards,
    Shard,
    disagreement,
    join,
    select_parts,
    select_split,
)
from imagerecords.reader.slices import Splits, parts_of
from imagerecords.storage import Location

_SCHEMA = "transformed_metadata/schema.pbtxt"
_BYTES_A_VALUE = 4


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

    every = files.find_all(listed, lambda _: None) if split and "xmin" in layout.annotation_roles else []
    others = [file for file in every if file not in found]
    return select_foreign(
        found, layout, sample, hints, options, shuffle_by_default=is_train, other_splits=others
    )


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


def select_transformed(
    splits: Sequence[tuple[Location, str]], hints: Hints, options: ReadOptions
) -> SelectedShards:
    folders = [root / names.split_folder(split) for root, split in splits]
    paths, split = [folder.uri for folder in folders], splits[0][1]
    found = files.find(paths)
    sample = Sample.of(found)
    lists = [each for each in sample.features.values() if each.type != "bytes" and each.length]
    key = (
        hints.key.get("image")
        or max(lists, key=lambda each: each.length or 0, default=Feature("", "bytes")).key
    )
    image = next((each for each in lists if each.key == key), None)
    is_undecoded = "image" not in hints.key and image_candidates(sample)
    if image is None or is_undecoded:
        return select_files(paths, split, hints, options)
    keys = {"image": key}
    try:
        keys |= {"label": named} if (named := label_key(sample, keys, hints)) else {}
        height, width, channels = _shape(sample, image, hints, splits[0][0])
    except Question as question:
        raise question.error(as_keyword) from None
    label = sample.features[named] if named else None
    shards = []
    for file in found:
        records = file.count()
        size = records * height * width * channels * _BYTES_A_VALUE
        stored = {"location": file.location, "num_bytes": file.num_bytes, "compression": file.compression}
        shards.append(Shard(**stored, num_examples=records, plain_bytes=size))  # type: ignore[arg-type]
    is_id = label is not None and (label.type, label.length) == ("int64", 1)
    return SelectedShards(
        folders=tuple(folders),
        shards=tuple(shards),
        class_names=[],
        shuffle_by_default=split == split_names.TRAIN,
        features=features_by_role(sample, keys),
        image=ImageInfo(
            encoding="raw",
            height=height,
            width=width,
            channels=channels,
            dtype="float32" if image.type == "float" else "int64",
            value_range=None,
            alpha=False,
        ),
        task=CLASSIFICATION if is_id else REGRESSION if label else UNLABELLED,
        labelled=label is not None,
    )


def _shape(sample: Sample, image: Feature, hints: Hints, examples: Location) -> tuple[int, int, int]:
    sides = [side or 0 for side in hints.shape or _stated_shape(image.key, examples)]
    if len(sides) == 2:
        sides.append(1)
    if len(sides) != 3 or math.prod(sides) != image.length:
        raise sample.question(
            f"{image.key!r} holds {image.length:,} numbers, in "
            + (
                f"another shape than {hints.shape}."
                if hints.shape
                else "a shape that the records do not state."
            ),
            "Give shape=(height, width, channels), as the preprocessing_fn made them.",
        )
    return sides[0], sides[1], sides[2]


def _stated_shape(key: str, examples: Location) -> list[int]:
    """Returns a feature's shape from the same execution's transform_graph, where runners put that."""
    graphs = (examples.parent.parent / "transform_graph" / examples.name, examples.parent / "transform_graph")
    for file in (graph / _SCHEMA for graph in graphs):
        if file.exists():
            from google.protobuf import text_format
            from tensorflow_metadata.proto.v0 import schema_pb2  # Whatever ran Transform has it.

            schema = text_format.Parse(file.read_bytes(), schema_pb2.Schema())
            return [
                dim.size for feature in schema.feature if feature.name == key for dim in feature.shape.dim
            ]
    return []
