"""Works out the layout of foreign records for `load`, `show` and `convert`, or what to ask the user."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from imagerecords import wording
from imagerecords.dataset.features import (
    CLASS_MASK,
    EDGES,
    OBJECT_MASKS,
    OF_OBJECTS,
    STANDARD,
    TENSOR_DTYPES,
    Feature,
    FeatureType,
)
from imagerecords.dataset.foreign.hints import Hints, Question, dtype_name
from imagerecords.dataset.foreign.sample import DETECTION_PREFIXES, Sample
from imagerecords.dataset.layout import SIDES, TFDS_BOXES, Layout, ShapeFeature, box_fault
from imagerecords.dataset.manifest import ImageInfo
from imagerecords.errors import DataError
from imagerecords.images import masks
from imagerecords.images.formats import sniff
from imagerecords.options import labels as tasks
from imagerecords.reasons import Rejection

_SIZE_WORDS = {"height": ("height", "rows"), "width": ("width", "cols"), "channels": ("channels", "depth")}
_LABEL_WORDS = ("label", "labels", "class", "target")
_NO_LABEL_WORDS = ("format", "dtype", "filename", "path", "colorspace")
_TENSOR_PROTO = re.compile(rb'\x08.\x12.(\x12.\x08.{1,3}){2,3}"', re.DOTALL)  # A type, sides, and content.
_MAGIC = (b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n", b"GIF87a", b"GIF89a")
_MOST_COLOUR_CHANNELS = 4
_TFDS_OBJECTS = dict.fromkeys(EDGES, TFDS_BOXES) | {"label": Feature("objects/label", "int64", None)}


@dataclass
class Inference:
    """What the records and the hints tell, and what they leave open."""

    sample: Sample
    hints: Hints
    questions: list[Question] = field(default_factory=list)
    layout: Layout | None = None
    """None while the images are in question, and without labels while only those are."""
    keys: dict[str, str] = field(default_factory=dict)
    """The keys of the image and its sides, by role."""
    shape: ShapeFeature | None = None

    def require(self) -> Layout:
        """Returns the layout, or raises the first question."""
        if self.questions:
            raise self.questions[0]
        if why := self.why_boxes_are_unfit():
            raise DataError(why)
        assert self.layout is not None
        return self.layout

    def why_boxes_are_unfit(self) -> str | None:
        if not ((layout := self.layout) and layout.has_boxes):
            return None
        for example in self.sample.examples:
            if fault := box_fault({role: layout.values(example, role) for role in layout.annotation_roles}):
                advice = f"Give {self.hints.spell(label=None)} for images alone."
                advice += self.hints.for_load("features= then gives the lists as they are.")
                return f"In a record of {self.sample.origin}, {fault}. {advice}"
        return None

    @property
    def images(self) -> list[bytes]:
        return [data for [data] in self.sample.rows(self.keys["image"])]

    @property
    def dtype(self) -> str | None:
        """The type of raw pixels, if the hints or the records state one."""
        sample = self.sample
        keys = [key for key in sample.named(["dtype"]) if sample.features[key].type == "bytes"]
        stated = {value for key in keys for row in sample.rows(key) for value in row}
        if not self.hints.dtype and len(stated) == 1:
            with suppress(ValueError):
                return dtype_name(stated.pop().decode())
        return self.hints.dtype

    def stated_sides(self) -> dict[str, list[int]]:
        """Returns each record's height, width and channels, as far as raw records state them."""
        rows, keys = self.sample.rows, self.keys
        stated = {side: [value for [value] in rows(keys[side])] for side in SIDES if side in keys}
        if shape := self.shape:
            columns = zip(*map(shape.sides, rows(shape.feature.key)), strict=True)
            stated |= {side: list(column) for side, column in zip(SIDES, columns, strict=True) if column[0]}
            value_bytes = np.dtype(self.hints.dtype or "uint8").itemsize
            if len(self.images[0]) == stated["height"][0] * stated["width"][0] * value_bytes:
                stated.setdefault("channels", [1] * len(self.sample.examples))
        return stated


def infer_layout(sample: Sample, hints: Hints) -> Inference:
    """Returns the layout, as far as it is known. It raises a DataError if no hint would help."""
    found, label = Inference(sample, hints), None
    try:
        found.keys = keys = _image_keys(sample, hints)
        spatial = _spatial_features(sample, hints)
        try:
            label = None if spatial else _label_key(sample, keys, hints)
        except Question as question:
            found.questions.append(question)
        if all(map(is_encoded, found.images)):
            image = _encoded_image(keys["image"], hints)
        else:
            found.shape = _shape_feature(sample, keys["image"], hints)
            image = _raw_image(found)
        features = _features_by_role(sample, keys)
        layout = Layout(features=features, image=image, task=tasks.UNLABELLED, labelled=False)
        found.layout = layout = replace(layout, shape=found.shape)
        if spatial:
            found.layout = _with_annotations(layout, sample, spatial, hints)
        elif label:
            features = _features_by_role(sample, keys | {"label": label})
            layout = _with_labels(replace(layout, features=features, labelled=True), sample, hints)
            found.layout = _with_listed_names(layout, sample)
    except Question as question:
        found.questions.append(question)
    return found


def decoded_layout(sample: Sample, hints: Hints, shape_of: Callable[[str], Sequence[int]]) -> Layout | None:
    """Returns the layout of Transform's output, if its pixels are lists of numbers. Labels pass as stored."""
    features = sample.features
    lists = {key: each.length for key, each in features.items() if each.type != "bytes" and each.length}
    key = hints.key.get("image") or max(lists, key=lists.__getitem__, default="")
    if key not in lists or ("image" not in hints.key and _image_candidates(sample)):
        return None
    keys, task = {"image": key}, tasks.UNLABELLED
    if label := _label_key(sample, keys, hints):
        keys["label"] = label
        task = tasks.CLASSIFICATION if features[label] == Feature(label, "int64") else tasks.REGRESSION
    sides = [side or 0 for side in hints.shape or shape_of(key)]
    if len(sides) == 2:
        sides.append(1)
    if len(sides) != 3 or math.prod(sides) != lists[key]:
        odd = f"another shape than {hints.shape}" if hints.shape else "a shape that the records do not state"
        raise sample.question(
            f"{key!r} holds {lists[key]:,} numbers, in {odd}.",
            "Give shape=(height, width, channels), as the preprocessing_fn made them.",
        )
    image = _bare_pixels(sides[0], sides[1], sides[2], TENSOR_DTYPES[features[key].type])
    return Layout(features=_features_by_role(sample, keys), image=image, task=task, labelled=bool(label))


def _features_by_role(sample: Sample, keys: dict[str, str]) -> dict[str, Feature]:
    others = {key: each for key, each in sample.features.items() if key not in keys.values()}
    return others | {role: sample.features[key] for role, key in keys.items()}


def _image_keys(sample: Sample, hints: Hints) -> dict[str, str]:
    """Returns the key of the image, and those of any sides that the records state, by role."""
    for role, key in hints.key.items():
        if key is not None:
            sample.check_key(key, f"Give one of them as {hints.spell(role)}.")
    keys = {"image": hints.key.get("image") or _image_key(sample, hints)}
    for role, words in _SIZE_WORDS.items():
        found = [key for key in sample.named(words) if sample.is_single(key, "int64")]
        if key := hints.key.get(role) or (found[0] if len(found) == 1 else None):
            keys[role] = key
    for role, key in keys.items():
        kind: FeatureType = "bytes" if role == "image" else "int64"
        if not sample.is_single(key, kind):
            problem = f"The {role} must be one {kind} value in every record, and {key!r} is not."
            raise sample.question(problem, f"Give another as {hints.spell(role)}.")
    return keys


def _image_key(sample: Sample, hints: Hints) -> str:
    keys = [key for key in _image_candidates(sample) if key != CLASS_MASK.key]
    if len(keys) == 1:
        return keys[0]
    problem = f"{wording.some(keys)} could each hold the image." if keys else "No key holds an image's bytes."
    raise sample.question(problem, f"Name it with {hints.spell('image')}.", "image")


def _image_candidates(sample: Sample) -> list[str]:
    named = sample.named(_NO_LABEL_WORDS)
    keys = [key for key in sample.features if sample.is_single(key, "bytes") and key not in named]
    return [key for key in keys if not all(is_text(data) for [data] in sample.rows(key))]


def is_text(data: bytes) -> bool:
    try:
        return data.translate(None, b"\t\n\r").decode().isprintable()
    except UnicodeDecodeError:
        return False


def is_encoded(data: bytes) -> bool:
    """Says whether the bytes are a file that TensorFlow decodes."""
    is_bitmap = data.startswith(b"BM") and int.from_bytes(data[2:6], "little") == len(data)
    return data.startswith(_MAGIC) or is_bitmap


def _encoded_image(key: str, hints: Hints) -> ImageInfo:
    height, width, channels = hints.shape or (None, None, 3)
    if hints.dtype not in (None, "uint8") or channels not in (1, 3, 4):
        raise Question(
            f"{key!r} holds image files, which decode to uint8 with 1, 3 or 4 channels.",
            f"Leave {hints.spell('dtype', 'shape')} out." + hints.for_load("value_range= gives floats."),
        )
    return ImageInfo(
        encoding="original",
        height=height,
        width=width,
        channels=channels,
        dtype="uint8",
        value_range=[0, 255],
    )


def _shape_keys(sample: Sample, image_key: str) -> list[str]:
    """Returns the keys that are named as a shape, and fit the length of each record's image."""
    if sample.features[image_key].type != "bytes":  # Transform stores a list of numbers.
        return []

    def fits(feature: Feature) -> bool:
        if feature.type != "int64" or feature.length not in (2, 3) or not sample.is_complete(feature.key):
            return False
        pairs = zip(sample.rows(feature.key), sample.rows(image_key), strict=True)
        return all(min(sides) > 0 and not len(data) % math.prod(sides) for sides, [data] in pairs)

    return [key for key in sample.named(["shape"]) if fits(sample.features[key])]


def _shape_feature(sample: Sample, image_key: str, hints: Hints) -> ShapeFeature | None:
    """Returns the raw image's shape feature, if there is just one, and asks if its order is in doubt."""
    keys = _shape_keys(sample, image_key)
    if len(keys) > 1:  # A mask's shape may fit the image's length too.
        keys = [key for key in keys if key.lower().startswith(("im", "shape"))]
    if len(keys) != 1 or "height" in hints.key or "width" in hints.key:
        return None
    feature, rows = sample.features[keys[0]], sample.rows(keys[0])
    last, first = ShapeFeature(feature, channels_first=False), ShapeFeature(feature, channels_first=True)
    if feature.length == 2:
        return last
    fitting = [order for order in (last, first) if _fits(order, rows, hints)]
    if len(fitting) < 2:
        return (*fitting, last)[0]
    if all(one == two for one, two, _ in rows):
        return last
    if all(two == three for _, two, three in rows):
        return first
    one, _, three = rows[0]
    if min(one, three) <= _MOST_COLOUR_CHANNELS:
        return last if three <= _MOST_COLOUR_CHANNELS else first
    if hints.shape:
        return last
    if_first, if_last = (hints.spell(shape=(None, None, channels)) for channels in (one, three))
    problem = f"{feature.key!r} is {one}x{rows[0][1]}x{three}, and the channels could come first or last."
    raise sample.question(problem, f"Give {if_first} if they come first, or else {if_last}.", "image")


def _fits(order: ShapeFeature, rows: list[list[int]], hints: Hints) -> bool:
    """Says whether this order gives all records the same channels, and the sides that the caller gave."""
    shapes = [order.sides(row) for row in rows]
    wanted = hints.shape or (None, None, shapes[0][2])
    return all(given in (None, side) for shape in shapes for given, side in zip(wanted, shape, strict=True))


def _raw_image(found: Inference) -> ImageInfo:
    key, origin, images, hints = found.keys["image"], found.sample.origin, found.images, found.hints
    if any(map(is_encoded, images)) and not hints.dtype:
        raise DataError(
            f"Only some values of {key!r} in {origin} are JPEG, PNG, GIF or BMP files. "
            "Convert the images again, with `imagerecords convert`."
        )
    given, stated = dict(zip(SIDES, hints.shape or (None, None, None), strict=True)), found.stated_sides()
    for side, values in stated.items():
        if given[side] and (other := next((value for value in values if value != given[side]), None)):
            problem = f"The shape does not fit: a record's {found.keys.get(side, side)!r} is {other}."
            raise Question(problem, f"Check {hints.spell(shape=hints.shape)}.")

    wanted: dict[str, object] = {}
    if not all(given[side] or side in stated for side in SIDES):
        wanted["shape"] = (None, None, "channels") if "height" in stated and "width" in stated else SIDES
    if not (dtype := found.dtype):
        wanted["dtype"] = ...
    if wanted or not dtype:
        raise _unreadable(found, hints.spell(**wanted))

    sides = [stated.get(side) or [given[side] or 0] * len(images) for side in SIDES]
    for length, *shape in zip(map(len, images), *sides, strict=True):
        size, needed = "×".join(map(str, shape)), math.prod(shape) * np.dtype(dtype).itemsize
        if min(shape) < 1:
            raise DataError(
                f"A record in {origin} gives its image a size of {size}. Write the records again, or give "
                f"the size with {hints.spell('height', 'width')}."
            )
        if length != needed:
            each, rest = divmod(length, math.prod(shape))
            hint = f" Its length fits a type of {8 * each} bits." if each in (1, 2, 4, 8) and not rest else ""
            takes = f"{size} {dtype} values take {needed:,} bytes"
            problem = f"{takes}, but a record's {key!r} in {origin} has {length:,}.{hint}"
            raise Question(problem, f"Check {hints.spell('shape', 'dtype')}.")
    if len(set(sides[2])) > 1:
        raise DataError(f"The raw images in {origin} differ in their channels. Read them apart.")
    return _bare_pixels(given["height"], given["width"], sides[2][0], dtype)


def _bare_pixels(height: int | None, width: int | None, channels: int, dtype: str) -> ImageInfo:
    return ImageInfo(
        encoding="raw",
        height=height,
        width=width,
        channels=channels,
        dtype=dtype,
        value_range=[0, 255] if dtype == "uint8" else None,
        alpha=False,
    )


def _unreadable(found: Inference, wanted: str) -> Question | DataError:
    """Returns what to raise for images that are no files of TensorFlow's, and lack a shape or a type."""
    holder, images = f"{found.keys['image']!r} in {found.sample.origin}", found.images
    if (format := sniff(images[0])) and all(map(sniff, images)):
        problem = f"{holder} holds {format.upper()} files, which TensorFlow does not decode."
        return Question(problem, f"Write them as JPEG or PNG, or give {wanted} for raw pixels.", "image")
    if all(map(_TENSOR_PROTO.match, images)):
        return DataError(
            f"{holder} was written with tf.io.serialize_tensor. Read it with tf.io.parse_tensor, and give "
            "the arrays to imagerecords.write_arrays."
        )
    problem = (
        f"{holder} holds {len(images[0]):,} bytes of raw pixels, and the records do not say how to read them."
    )
    example = "" if found.dtype else found.hints.for_load("The dtype is a name such as 'uint8' or 'float32'.")
    return Question(problem, f"Give {wanted}.{example}", "pixels")


def _label_key(sample: Sample, keys: dict[str, str], hints: Hints) -> str | None:
    """Returns the label's key, among those that have no role yet. Raises a Question if in doubt."""
    if "label" in hints.key:
        if key := hints.key["label"]:
            sample.check_key(key, f"Give one of them as {hints.spell('label')}.")
        return key
    others = other_keys(sample, keys)
    named = [key for key in _label_candidates(sample) if key in others]
    if len(named) == 1 or not others:
        return named[0] if named else None
    problem = f"{wording.some(named)} could each be the label." if named else "No key is clearly the label."
    advice = f"Name it with {hints.spell('label')}, or give {hints.spell(label=None)} for images alone."
    raise sample.question(problem, advice, "label")


def _label_candidates(sample: Sample) -> list[str]:
    return [key for key in sample.named(_LABEL_WORDS) if not key.startswith(DETECTION_PREFIXES)]


def other_keys(sample: Sample, keys: dict[str, str]) -> list[str]:
    """Returns the keys without a role that may say something about what the image shows."""
    taken = {*keys.values(), *sample.named(_NO_LABEL_WORDS), *_shape_keys(sample, keys["image"])}
    return [key for key in sample.features if key not in taken]


def _with_labels(layout: Layout, sample: Sample, hints: Hints) -> Layout:
    label, num_classes = layout.features["label"], hints.num_classes
    rows = sample.rows(label.key)
    if label.type == "int64" and label.length == 1:
        return replace(layout, task=tasks.CLASSIFICATION, num_classes=num_classes)
    flags = label.length not in (None, 1) and {value for row in rows for value in row} <= {0, 1}
    if flags and num_classes in (None, label.length):
        task = tasks.CLASSIFICATION if all(sum(row) == 1 for row in rows) else tasks.MULTILABEL
        return replace(layout, task=task, label_encoding="one-hot", num_classes=label.length)
    if label.type == "int64" and (num_classes or label.length is None):
        features = layout.features | {"label": replace(label, length=None)}
        return replace(layout, features=features, task=tasks.MULTILABEL, num_classes=num_classes)
    if num_classes:
        problem = f"{label.key!r} holds no ids of {num_classes} classes."
        raise Question(problem, f"Leave {hints.spell('num_classes')} out.")
    if label.length is None:
        problem = f"{label.key!r} is a list of varying length, and not of class ids."
        advice = f"Give {hints.spell(label=None)} for images alone."
        advice += hints.for_load(f"features=[{label.key!r}] then gives it as it is.")
        raise sample.question(problem, advice, None if "label" in hints.key else "label")
    return replace(layout, task=tasks.REGRESSION)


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
    task = tasks.INSTANCES if "mask" in roles else tasks.DETECTION
    layout = replace(layout, features=others | roles, task=task, labelled=True)
    if "xmin" not in roles:  # A feature whose key is one of these would pass for the label.
        features = {key: each for key, each in layout.features.items() if key not in ("label", "target")}
        return replace(layout, features=features, task=tasks.SEGMENTATION, num_classes=hints.num_classes)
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
    num_classes = layout.num_classes or (len(names) if are_ids else None)
    return replace(layout, listed_names=names, num_classes=num_classes)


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
