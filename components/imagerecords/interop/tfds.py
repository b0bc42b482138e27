"""The files with which `tfds.builder_from_directory` reads a dataset where it is."""

import json
import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from imagerecords.dataset import example, names
from imagerecords.dataset.features import TENSOR_DTYPES, Feature
from imagerecords.dataset.manifest import DatasetInfo, ImageInfo
from imagerecords.images import masks
from imagerecords.interop.record_index import ShardIndex
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.show.code import literal
from imagerecords.wording import some

Json = dict[str, Any]

# TFDS has one set of features for all splits, and its own test sets have -1 for a label.
_DEFAULTS_BY_ROLE = {
    "label": -1,
    "text": "",
    "target": math.nan,
    "mask": masks.encode(np.full((1, 1), masks.IGNORE, np.uint8)),
    "mask_format": "png",
}
_EVERY_SPLIT = "all"
# TFDS cannot decode these from bytes, so it gives the same bits in another type.
_SAME_BITS = {"uint32": "int32"}


def side_files(
    dataset: DatasetInfo, splits: Mapping[str, list[ShardIndex]], folders: Mapping[str, str], out: str
) -> tuple[dict[str, bytes], list[str], str]:
    """Returns the files by path, notes, and the code that reads them. `folders` hold copies of splits."""
    features = {each.key: _feature(role, each, dataset) for role, each in dataset.features.items()}
    info: Json = {
        "name": "imagerecords",
        "version": "1.0.0",
        "fileFormat": "tfrecord",
        "features": _connector("features_dict.FeaturesDict", featuresDict={"features": features}),
        "splits": [_split(name, shards, folders.get(name)) for name, shards in splits.items()],
    }
    roles = () if "xmin" in dataset.features else ("label", "target", "mask")
    if label := next(filter(None, map(dataset.features.get, roles)), None):
        items = [{"featureKey": feature.key} for feature in (dataset.features["image"], label)]
        info["supervisedKeys"] = {"tuple": {"items": items}}
    first = literal(next(iter(splits)))
    code = (
        "import tensorflow_datasets as tfds\n\n"
        f"builder = tfds.builder_from_directory({literal(out)})\n"
        f"dataset = builder.as_dataset(split={first}{', as_supervised=True' if label else ''})"
    )
    texts = {names.TFDS_METADATA: _json({"class_names": dataset.class_names}), names.TFDS_INFO: _json(info)}
    return texts, list(_notes(dataset, splits, folders, out)), code


def default_labels(dataset: DatasetInfo) -> bytes:
    """Returns an Example of the default labels that TFDS needs in an unlabelled record. Lists need none."""
    entries = []
    for role, value in _DEFAULTS_BY_ROLE.items():
        if (feature := dataset.features.get(role)) and feature.length:
            is_one_hot = role == "label" and dataset.label_encoding == "one-hot"
            entries.append(example.encode_feature(feature, [0 if is_one_hot else value] * feature.length))
    return example.encode_example(entries) if entries else b""


def _split(name: str, shards: list[ShardIndex], copy_folder: str | None) -> Json:
    folder = f"{copy_folder}/{{SPLIT}}" if copy_folder else names.split_folder("{SPLIT}")
    return {
        "name": name,
        "filepathTemplate": folder + "/data-{SHARD_X_OF_Y}.{FILEFORMAT}",
        "shardLengths": [index.shard.num_examples for index in shards],
        "numBytes": sum(index.plain_bytes for index in shards),
    }


def _notes(
    dataset: DatasetInfo, splits: Collection[str], folders: Mapping[str, str], out: str
) -> Iterator[str]:
    if unlabelled := [split for split, folder in folders.items() if folder == names.TFDS_COPIES]:
        value = "NaN" if "target" in dataset.features else "-1"
        value = "a single pixel of 255" if "mask" in dataset.features else value
        value = "zeros" if dataset.label_encoding == "one-hot" else value
        yield (
            f"TFDS needs a label in every record, so {out}/{names.TFDS_COPIES} has a copy of "
            f"{some(unlabelled)} whose labels are {value}."
        )
    if _EVERY_SPLIT in splits and len(splits) > 1:
        yield f"To TFDS, {_EVERY_SPLIT!r} means every split. To read that one alone, give it another name."
    if _is_flat(dataset.image):
        yield (
            "TFDS gives raw images of mixed sizes as flat vectors. Reshape each to its record's height, "
            "width and channels, or convert with --size."
        )
    if (dtype := dataset.image.dtype) in _SAME_BITS:
        yield f"TFDS gives {dtype} pixels as {_SAME_BITS[dtype]}. tf.bitcast turns them back."


def _json(content: Json) -> bytes:
    return json.dumps(content, indent=2, sort_keys=True).encode() + b"\n"


def _feature(role: str, feature: Feature, dataset: DatasetInfo) -> Json:
    if role == "image":
        return _image(dataset.image)
    if role == "label" and dataset.label_encoding == "one-hot":
        return _tensor([feature.length], "float32")
    if role == "label":
        # TFDS's usual file of names would lose a line break in one, and the spaces around it.
        classes = ["__background__"] * LABEL_TYPES[dataset.task].first_id + dataset.class_names
        listed = {"json": json.dumps({"names": classes})}
        one = _connector("class_label_feature.ClassLabel", jsonFeature=listed)
    elif role == "mask":
        one = _connector("image_feature.Image", image={"shape": _shape([None, None, 1]), "dtype": "uint8"})
    else:
        one = _tensor([], TENSOR_DTYPES[feature.type])
    if feature.length is None:
        return _connector("sequence_feature.Sequence", sequence={"feature": one, "length": -1})
    return one


def _image(image: ImageInfo) -> Json:
    shape = [image.height, image.width, image.channels]
    if image.encoding != "raw":
        return _connector("image_feature.Image", image={"shape": _shape(shape), "dtype": image.dtype})
    return _tensor([None] if _is_flat(image) else shape, _SAME_BITS.get(image.dtype, image.dtype), "bytes")


def _is_flat(image: ImageInfo) -> bool:
    """Says whether both sides are unknown. TFDS works out one from the number of bytes, but not two."""
    return image.encoding == "raw" and not image.height and not image.width


def _tensor(shape: list[int | None], dtype: str, encoding: str = "none") -> Json:
    content = {"shape": _shape(shape), "dtype": dtype, "encoding": encoding}
    return _connector("tensor_feature.Tensor", tensor=content)


def _shape(sides: list[int | None]) -> Json:
    return {"dimensions": [-1 if side is None else side for side in sides]}


def _connector(name: str, **content: Json) -> Json:
    return {"pythonClassName": f"tensorflow_datasets.core.features.{name}", **content}
