"""What a manifest would say of foreign records: their features, images and labels."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from imagerecords import wording
from imagerecords.dataset.example import Example
from imagerecords.dataset.features import CLASS_MASK, EDGES, OBJECT_MASKS, OF_OBJECTS, STANDARD, Feature
from imagerecords.dataset.foreign.hints import NO_LABEL, Answer, Hints, Question, Spelling, dtype_name
from imagerecords.dataset.foreign.sample import DETECTION_PREFIXES, Sample
from imagerecords.dataset.foreign.shapes import ShapeFeature, shape_feature, shape_keys
from imagerecords.dataset.manifest import DatasetInfo, ImageInfo
from imagerecords.errors import DataError
from imagerecords.images import masks
from imagerecords.images.formats import sniff
from imagerecords.images.thumbnails import Raw
from imagerecords.options.labels import (
    CLASSIFICATION,
    DETECTION,
    INSTANCES,
    MULTILABEL,
    REGRESSION,
    SEGMENTATION,
    UNLABELLED,
)
from imagerecords.reasons import Rejection

SIDES = ("height", "width", "channels")
_SIZE_WORDS = {"height": ("height", "rows"), "width": ("width", "cols"), "channels": ("channels", "depth")}
_LABEL_WORDS = ("label", "labels", "class", "target")
_NO_LABEL_WORDS = ("format", "dtype", "filename", "path", "colorspace")
_TENSOR_PROTO = re.compile(rb'\x08.\x12.(\x12.\x08.{1,3}){2,3}"', re.DOTALL)  # A type, sides, and content.
_MAGIC = (b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n", b"GIF87a", b"GIF89a")
TFDS_BOXES = Feature("objects/bbox", "float", None)
TFDS_EDGES = ("ymin", "xmin", "ymax", "xmax")
_TFDS_OBJECTS = dict.fromkeys(EDGES, TFDS_BOXES) | {"label": Feature("objects/label", "int64", None)}


@dataclass(frozen=True, kw_only=True)
class Layout:
    features: dict[str, Feature]
    """The features by role. One without a role is there under its key."""
    image: ImageInfo
    task: str
    """Regression covers any labels that are not class ids, and are passed on as stored."""
    labelled: bool
    label_encoding: str = "index"
    num_classes: int | None = None
    """None only for foreign records, which name no classes."""
    shape: ShapeFeature | None = None
    """The feature in which foreign raw records state all their sides at once."""
    first_object_id: int = 1
    """TensorFlow's detectors count the classes of boxes from 1, and some foreign records from 0."""
    listed_names: Sequence[str] = ()
    """The class names that lie beside foreign records, by id."""

    @classmethod
    def of_split(cls, dataset: DatasetInfo, split: str) -> "Layout":
        return cls(
            features=dataset.features,
            image=dataset.image,
            task=dataset.task,
            labelled=dataset.splits[split].labelled,
            label_encoding=dataset.label_encoding,
            num_classes=len(dataset.class_names),
        )

    @property
    def annotation_roles(self) -> list[str]:
        """The roles of the features that hold boxes and masks, with the classes of the boxes."""
        # A feature without a role is there under its key, which may be mask too.
        roles = (
            role for role in (*EDGES, "mask") if role in self.features and self.features[role].key != role
        )
        spatial = list(roles) if self.labelled else []
        return spatial + [role for role in ("label",) if spatial and role in self.features]

    @property
    def channels_first(self) -> bool:
        return self.shape is not None and self.shape.channels_first

    @property
    def label(self) -> Feature | None:
        roles = (role for role in ("label", "target", "mask") if role in self.features)
        return self.features[next(roles)] if self.labelled else None

    def values(self, example: Example, role: str) -> list[Any]:
        """Returns a record's values for a role, which are none if it or the layout lacks that."""
        if role == "text" and self.listed_names:
            names = self.listed_names
            return [names[at].encode() for at in self.values(example, "label") if 0 <= at < len(names)]
        return self.pick(role, values_at(example, self.features[role].key)) if role in self.features else []

    def pick(self, role: str, stored: list[Any]) -> list[Any]:
        """Returns a role's values, given those of its feature. Objects with names alone all have the id 0."""
        if role in EDGES and self.features[role] == TFDS_BOXES:
            return stored[TFDS_EDGES.index(role) :: 4]
        return [0] * len(stored) if role == "label" and self.has_only_names else stored

    @property
    def has_only_names(self) -> bool:
        """Whether boxes have names and no ids, as the Object Detection API's script for COCO writes them."""
        return "xmin" in self.annotation_roles and self.label == OF_OBJECTS["text"]

    def raw(self, example: Example) -> Raw:
        """Returns how to read a record's bare pixels. Raises a ValueError if it lacks their size."""
        image = self.image
        height, width = (next(iter(self.values(example, side)), None) for side in ("height", "width"))
        height, width = image.height or height, image.width or width
        if self.shape:
            height, width, _ = self.shape.sides(values_at(example, self.shape.feature.key))
        if not isinstance(height, int) or not isinstance(width, int):
            raise ValueError("it states no height and width")
        shape, is_png = (height, width, image.channels), image.encoding == "png"
        return Raw(shape, image.dtype, image.value_range, bool(image.alpha), self.channels_first, is_png)


def values_at(example: Example, key: str) -> list[Any]:
    return example[key].values if key in example else []


@dataclass
class Inference:
    """What the records and the hints tell, and what they leave open."""

    questions: list[Question] = field(default_factory=list)
    layout: Layout | None = None
    """None while the images are in question, and without labels while only those are."""
    keys: dict[str, str] = field(default_factory=dict)
    """The keys of the image and its sides, by role."""
    shape: ShapeFeature | None = None

    def require(self, spell: Spelling) -> Layout:
        """Returns the layout, or raises the first question in a front end's words."""
        if self.questions:
            raise self.questions[0].error(spell)
        assert self.layout is not None
        return self.layout


def infer_layout(sample: Sample, hints: Hints) -> Inference:
    """Works out the layout for `load`, `show` and `convert`. It raises a DataError if no hint would help."""
    found, label = Inference(), None
    try:
        found.keys = keys = _image_keys(sample, hints)
        spatial = _spatial_features(sample, hints)
        try:
            label = None if spatial else label_key(sample, keys, hints)
        except Question as question:
            found.questions.append(question)
        if not all(is_encoded(data) for [data] in sample.rows(keys["image"])):
            found.shape = shape_feature(sample, keys["image"], hints)
        found.layout = layout = Layout(
            features=features_by_role(sample, keys),
            image=_image(sample, found, hints),
            task=UNLABELLED,
            labelled=False,
            shape=found.shape,
        )
        if spatial:
            found.layout = _with_annotations(layout, sample, spatial, hints)
        elif label:
            layout = replace(
                layout, features=features_by_role(sample, keys | {"label": label}), labelled=True
            )
            found.layout = _with_listed_names(_with_labels(layout, sample, hints), sample)
    except Question as question:
        found.questions.append(question)
    return found


def features_by_role(sample: Sample, keys: dict[str, str]) -> dict[str, Feature]:
    others = {key: each for key, each in sample.features.items() if key not in keys.values()}
    return others | {role: sample.features[key] for role, key in keys.items()}


def _spatial_features(sample: Sample, hints: Hints) -> dict[str, Feature]:
    """Returns the features of DeepLab's masks or of objects by role, if those are the labels.

    A key that is named wins over both, and a class for the whole image over objects.
    """

    def present(roles: Mapping[str, Feature]) -> dict[str, Feature]:
        return {role: each for role, each in roles.items() if sample.features.get(each.key) == each}

    if "label" in hints.key:
        return {}
    if class_mask := present({"mask": CLASS_MASK}):
        return class_mask
    roles = present({"label": OF_OBJECTS["text"]}) | present(_TFDS_OBJECTS) | present(OF_OBJECTS)
    roles |= present({"mask": OBJECT_MASKS}) if any(sample.rows(OBJECT_MASKS.key)) else {}
    return roles if roles.keys() >= {*EDGES, "label"} and not _label_candidates(sample) else {}


def _with_annotations(layout: Layout, sample: Sample, roles: dict[str, Feature], hints: Hints) -> Layout:
    others = {key: each for key, each in layout.features.items() if each not in roles.values()}
    if "xmin" not in roles:  # A feature whose key is one of these would pass for the label.
        others = {key: each for key, each in others.items() if key not in ("label", "target")}
        return replace(
            layout, features=others | roles, task=SEGMENTATION, labelled=True, num_classes=hints.num_classes
        )
    layout = replace(
        layout, features=others | roles, task=INSTANCES if "mask" in roles else DETECTION, labelled=True
    )
    for example in sample.examples:
        if fault := box_fault({role: layout.values(example, role) for role in roles}):
            raise Question(
                f"In a record of {sample.origin}, {fault}.",
                "Give {} for images alone.",
                [NO_LABEL],
                for_load="features= then gives the lists as they are.",
                kind=DataError,
            )
    has_zero = any(0 in layout.values(example, "label") for example in sample.examples)
    layout = replace(layout, first_object_id=0 if has_zero or roles["xmin"] == TFDS_BOXES else 1)
    return _with_listed_names(layout, sample)


def _with_listed_names(layout: Layout, sample: Sample) -> Layout:
    label = layout.features["label"]
    has_own = not {STANDARD["text"].key, OF_OBJECTS["text"].key}.isdisjoint(sample.features)
    if has_own or (label.type, layout.label_encoding) != ("int64", "index"):
        return layout
    names = sample.names_beside(label.key)
    # TFDS gives -1 to an image without a label.
    are_ids = names and all(0 <= at < len(names) for row in sample.rows(label.key) for at in row)
    return replace(
        layout, listed_names=names, num_classes=layout.num_classes or (len(names) if are_ids else None)
    )


def why_only_convert_reads(layout: Layout, sample: Sample) -> str | None:
    """Says why TensorFlow would not decode the records' labels to what a conversion makes of them."""
    if layout.annotation_roles != ["mask"]:
        return None
    files = [data for row in sample.rows(CLASS_MASK.key) for data in row]
    with suppress(Rejection):
        levels = (np.unique(masks.decode(data)) for data in files)
        if all(map(is_grey_png, files)) and any(set(each) - {0, masks.IGNORE} for each in levels):
            return None
    problem = f"The masks in {sample.origin} are not 8-bit grey PNGs of class ids."
    return f"{problem} `imagerecords convert` makes them so."


def is_grey_png(data: bytes) -> bool:
    return data.startswith(b"\x89PNG") and data[24:26] == b"\x08\0"


def box_fault(values: Mapping[str, Sequence[Any]]) -> str | None:
    """Says what is wrong with a record's objects, given by role."""
    if len({len(values[role]) for role in (*EDGES, "label", "mask") if role in values}) > 1:
        return "the objects' edges, classes and masks differ in number"
    if not all(-0.5 <= value <= 1.5 for edge in EDGES for value in values[edge]):
        return "the boxes are not fractions of the image, from 0 to 1"
    return "a class id is below 0" if min(values["label"], default=0) < 0 else None


def is_encoded(data: bytes) -> bool:
    """Says whether the bytes are a file that TensorFlow decodes."""
    is_bitmap = data.startswith(b"BM") and int.from_bytes(data[2:6], "little") == len(data)
    return data.startswith(_MAGIC) or is_bitmap


def stated_sides(sample: Sample, found: Inference, hints: Hints) -> dict[str, list[int]]:
    """Returns each record's height, width and channels, as far as raw records state them."""
    keys = found.keys
    stated = {side: [value for [value] in sample.rows(keys[side])] for side in SIDES if side in keys}
    if shape := found.shape:
        columns = zip(*map(shape.sides, sample.rows(shape.feature.key)), strict=True)
        stated |= {side: list(column) for side, column in zip(SIDES, columns, strict=True) if column[0]}
        grey_bytes = stated["height"][0] * stated["width"][0] * np.dtype(hints.dtype or "uint8").itemsize
        if len(sample.rows(keys["image"])[0][0]) == grey_bytes:
            stated.setdefault("channels", [1] * len(sample.examples))
    return stated


def _image(sample: Sample, found: Inference, hints: Hints) -> ImageInfo:
    key = found.keys["image"]
    encoded = [is_encoded(data) for [data] in sample.rows(key)]
    if not all(encoded):
        if any(encoded) and not hints.dtype:
            raise DataError(
                f"Only some values of {key!r} in {sample.origin} are JPEG, PNG, GIF or BMP files. "
                "Convert the images again, with `imagerecords convert`."
            )
        return _raw_image(sample, found, hints)
    height, width, channels = hints.shape or (None, None, 3)
    if hints.dtype not in (None, "uint8") or channels not in (1, 3, 4):
        raise Question(
            f"{key!r} holds image files, which decode to uint8 with 1, 3 or 4 channels.",
            "Leave {all} out.",
            [Answer("dtype"), Answer("shape")],
            for_load="value_range= gives floats.",
        )
    return ImageInfo(
        encoding="original",
        height=height,
        width=width,
        channels=channels,
        dtype="uint8",
        value_range=[0, 255],
    )


def _raw_image(sample: Sample, found: Inference, hints: Hints) -> ImageInfo:
    given = dict(zip(SIDES, hints.shape or (None, None, None), strict=True))
    stated, key = stated_sides(sample, found, hints), found.keys["image"]
    images = [data for [data] in sample.rows(key)]
    for side, values in stated.items():
        if given[side] and (other := next((value for value in values if value != given[side]), None)):
            problem = f"The shape does not fit: a record's {found.keys.get(side, side)!r} is {other}."
            raise Question(problem, "Check {}.", [Answer("shape", hints.shape)])

    dtype = hints.dtype or stated_dtype(sample)
    wanted = [] if dtype else [Answer("dtype")]
    if not all(given[side] or side in stated for side in SIDES):
        is_sized = "height" in stated and "width" in stated
        wanted.insert(0, Answer("shape", (None, None, "channels") if is_sized else SIDES))
    if wanted and (format := sniff(images[0])) and all(map(sniff, images)):
        problem = (
            f"{key!r} in {sample.origin} holds {format.upper()} files, which TensorFlow does not decode."
        )
        raise Question(problem, "Write them as JPEG or PNG, or give {all} for raw pixels.", wanted, "image")
    if wanted and all(_TENSOR_PROTO.match(each) for each in images):
        raise DataError(
            f"{key!r} in {sample.origin} was written with tf.io.serialize_tensor. Read it with "
            "tf.io.parse_tensor, and give the arrays to imagerecords.write_arrays."
        )
    if wanted or not dtype:
        raise Question(
            f"{key!r} in {sample.origin} holds {len(images[0]):,} bytes of raw pixels, and the records do "
            "not say how to read them.",
            "Give {all}.",
            wanted,
            "pixels",
            for_load="" if dtype else "The dtype is a name such as 'uint8' or 'float32'.",
        )

    sides = [stated.get(side) or [given[side] or 0] * len(images) for side in SIDES]
    for length, height, width, channels in zip(map(len, images), *sides, strict=True):
        if min(height, width, channels) < 1:
            raise Question(
                f"A record in {sample.origin} gives its image a size of {height}×{width}×{channels}.",
                "Write the records again, or give the size with {all}.",
                [Answer("height"), Answer("width")],
                kind=DataError,
            )
        needed = height * width * channels * np.dtype(dtype).itemsize
        if length != needed:
            each, rest = divmod(length, max(1, height * width * channels))
            hint = f" Its length fits a type of {8 * each} bits." if each in (1, 2, 4, 8) and not rest else ""
            raise Question(
                f"{height}×{width}×{channels} {dtype} values take {needed:,} bytes, but a record's "
                f"{key!r} in {sample.origin} has {length:,}.{hint}",
                "Check {all}.",
                [Answer("shape"), Answer("dtype")],
            )
    if len(set(sides[2])) > 1:
        raise DataError(f"The raw images in {sample.origin} differ in their channels. Read them apart.")
    return ImageInfo(
        encoding="raw",
        height=given["height"],
        width=given["width"],
        channels=sides[2][0],
        dtype=dtype,
        value_range=[0, 255] if dtype == "uint8" else None,
        alpha=False,
    )


def stated_dtype(sample: Sample) -> str | None:
    keys = [key for key in sample.named(["dtype"]) if sample.features[key].type == "bytes"]
    found = {value for key in keys for row in sample.rows(key) for value in row}
    try:
        return dtype_name(found.pop().decode()) if len(found) == 1 else None
    except ValueError:
        return None


def _with_labels(layout: Layout, sample: Sample, hints: Hints) -> Layout:
    label, num_classes = layout.features["label"], hints.num_classes
    rows = sample.rows(label.key)
    if label.type == "int64" and label.length == 1:
        return replace(layout, task=CLASSIFICATION, num_classes=num_classes)
    flags = label.length not in (None, 1) and {value for row in rows for value in row} <= {0, 1}
    if flags and num_classes in (None, label.length):
        task = CLASSIFICATION if all(sum(row) == 1 for row in rows) else MULTILABEL
        return replace(layout, task=task, label_encoding="one-hot", num_classes=label.length)
    if label.type == "int64" and (num_classes or label.length is None):
        features = layout.features | {"label": replace(label, length=None)}
        return replace(layout, features=features, task=MULTILABEL, num_classes=num_classes)
    if num_classes:
        problem = f"{label.key!r} holds no ids of {num_classes} classes."
        raise Question(problem, "Leave {} out.", [Answer("num_classes")])
    if label.length is None:
        raise sample.question(
            f"{label.key!r} is a list of varying length, and not of class ids.",
            "Give {} for images alone.",
            NO_LABEL,
            topic=None if "label" in hints.key else "label",
            for_load=f"features=[{label.key!r}] then gives it as it is.",
        )
    return replace(layout, task=REGRESSION)


def _image_keys(sample: Sample, hints: Hints) -> dict[str, str]:
    """Returns the key of the image, and those of any sides that the records state, by role."""
    for role, key in hints.key.items():
        if key is not None:
            sample.check_key(key, "Give one of them as {}.", Answer(role))
    keys = {"image": hints.key.get("image") or _image_key(sample)}
    for role, words in _SIZE_WORDS.items():
        found = [key for key in sample.named(words) if _is_single(sample, key, "int64")]
        if key := hints.key.get(role) or (found[0] if len(found) == 1 else None):
            keys[role] = key
    for role, key in keys.items():
        if not _is_single(sample, key, kind := "bytes" if role == "image" else "int64"):
            raise sample.question(
                f"The {role} must be one {kind} value in every record, and {key!r} is not.",
                "Give another as {}.",
                Answer(role),
            )
    return keys


def _is_single(sample: Sample, key: str, kind: str) -> bool:
    feature = sample.features[key]
    return (feature.type, feature.length, len(sample.rows(key))) == (kind, 1, len(sample.examples))


def is_text(data: bytes) -> bool:
    try:
        return data.translate(None, b"\t\n\r").decode().isprintable()
    except UnicodeDecodeError:
        return False


def image_candidates(sample: Sample) -> list[str]:
    return [
        key
        for key in sample.features
        if _is_single(sample, key, "bytes")
        and key not in sample.named(_NO_LABEL_WORDS)
        and not all(is_text(data) for [data] in sample.rows(key))
    ]


def _label_candidates(sample: Sample) -> list[str]:
    return [key for key in sample.named(_LABEL_WORDS) if not key.startswith(DETECTION_PREFIXES)]


def other_keys(sample: Sample, keys: dict[str, str]) -> list[str]:
    """Returns the keys without a role that may say something about what the image shows."""
    taken = {*keys.values(), *sample.named(_NO_LABEL_WORDS), *shape_keys(sample, keys["image"])}
    return [key for key in sample.features if key not in taken]


def _image_key(sample: Sample) -> str:
    binary = [key for key in image_candidates(sample) if key != CLASS_MASK.key]
    if len(binary) == 1:
        return binary[0]
    raise sample.question(
        f"{wording.some(binary)} could each hold the image." if binary else "No key holds an image's bytes.",
        "Name it with {}.",
        Answer("image"),
        topic="image",
    )


def label_key(sample: Sample, keys: dict[str, str], hints: Hints) -> str | None:
    """Returns the label's key, among those that have no role yet. Raises a Question if in doubt."""
    if "label" in hints.key:
        if key := hints.key["label"]:
            sample.check_key(key, "Give one of them as {}.", Answer("label"))
        return key
    others = other_keys(sample, keys)
    named = [key for key in _label_candidates(sample) if key in others]
    if len(named) == 1 or not others:
        return named[0] if named else None
    raise sample.question(
        f"{wording.some(named)} could each be the label." if named else "No key is clearly the label.",
        "Name it with {}, or give {} for images alone.",
        Answer("label"),
        NO_LABEL,
        topic="label",
    )
