"""Selects what Transform wrote: records without a manifest, whose images may be lists of numbers."""

import math
from collections.abc import Sequence

from imagerecords.dataset import names
from imagerecords.dataset.features import Feature
from imagerecords.dataset.foreign import files
from imagerecords.dataset.foreign.hints import Hints, Question, as_keyword
from imagerecords.dataset.foreign.layout import features_by_role, image_candidates, label_key
from imagerecords.dataset.foreign.sample import Sample
from imagerecords.dataset.manifest import ImageInfo
from imagerecords.options import split_names
from imagerecords.options.labels import CLASSIFICATION, REGRESSION, UNLABELLED
from imagerecords.reader.files import select_files
from imagerecords.reader.options import ReadOptions
from imagerecords.reader.selection import SelectedShards, Shard
from imagerecords.storage import Location

_SCHEMA = "transformed_metadata/schema.pbtxt"
_BYTES_A_VALUE = 4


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
