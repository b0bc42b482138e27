"""The Python that `show` and `export` print, in which users' text stays text."""

import fnmatch
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from imagerecords.dataset.features import EDGES, TENSOR_DTYPES, Feature
from imagerecords.dataset.foreign.sample import Record
from imagerecords.dataset.layout import TFDS_BOXES, TFDS_EDGES, Layout
from imagerecords.dataset.tfrecord import RecordFile
from imagerecords.images.formats import sniff
from imagerecords.show.overview import Overview
from imagerecords.storage import Location

_MOST_LISTED = 3
# Every kind of glob takes these for themselves.
_PLAIN = re.compile(r"[\w/:. @+=,-]*")
# decode_raw lacks the wide unsigned types.
_SIGNED = {"uint32": "int32", "uint64": "int64"}

_Value = Callable[[Feature], str]
"""Returns the expression for a feature, and notes that it is used."""


def literal(value: object) -> str:
    """Returns the `repr`, with the double quotes that formatters prefer."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{literal(key)}: {literal(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    return f'"{repr(value)[1:-1]}"' if isinstance(value, str) and '"' not in value else repr(value)


def _bracketed(start: str, items: Sequence[str], end: str) -> str:
    """Joins the items on one line if that is short, and else puts each on its own."""
    line = f"{start}{', '.join(items)}{end}"
    if len(line) <= 100 and "\n" not in line:
        return line
    inner = "".join(f"    {each}\n" for item in items for each in f"{item},".split("\n"))
    return f"{start}\n{inner}{end}"


def path_of(location: Location, given: Sequence[str]) -> str:
    """Returns a relative path if the user's was one, and this one is below the current folder."""
    if location.is_remote or os.path.isabs(os.path.expanduser(given[0])):
        return location.uri
    relative = os.path.relpath(location.uri)
    return location.uri if relative.startswith(("..", "~")) or ":" in relative else relative


def _glob_for(files: Sequence[Location], given: Sequence[str]) -> str | None:
    """Returns a pattern that matches a long list and nothing else, in its order, if there is one."""
    folder, names = files[0].parent, [file.name for file in files]
    if len(files) <= _MOST_LISTED or any(file.parent != folder for file in files):
        return None
    start = os.path.commonprefix(names).rstrip("0123456789")  # noqa: RUF071
    end = os.path.commonprefix([name[len(start) :][::-1] for name in names])[::-1]  # noqa: RUF071
    pattern = f"{start}*{end}"
    matched = sorted(child.name for child in folder.children() if fnmatch.fnmatchcase(child.name, pattern))
    is_plain = _PLAIN.fullmatch(f"{folder}/{start}{end}")
    return path_of(folder / pattern, given) if is_plain and matched == names else None


def load_call(overview: Overview) -> str | None:
    """Returns the code that reads the records with `load`, if that can."""
    if (meaning := overview.meaning).layout is None:
        return None
    arguments = _place(overview)
    arguments += [f"{name}={literal(value)}" for name, value in vars(meaning.hints).items() if value]
    if meaning.extras:
        arguments.append(_bracketed("features=[", [literal(each.key) for each in meaning.extras], "]"))
    return "import imagerecords\n\n" + _bracketed("dataset = imagerecords.load(", arguments, ")")


def _place(overview: Overview) -> list[str]:
    inputs, split = overview.inputs, overview.split
    if inputs.dataset:
        return [literal(path_of(inputs.dataset.root, inputs.paths)), literal(split)]
    files = [file.location for file in overview.files]
    if len(inputs.paths) == 1:
        needs_split = split is not None and [file.name for file in files] != [inputs.paths[0].split("/")[-1]]
        return [literal(inputs.paths[0]), *([literal(split)] if needs_split else [])]
    if pattern := _glob_for(files, inputs.paths):
        return [literal(pattern)]
    paths = [literal(path_of(file, inputs.paths)) for file in files]
    return paths if len(paths) == 1 else [_bracketed("[", paths, "]")]


def parser(overview: Overview) -> str | None:
    """Returns the code that reads the records in plain TensorFlow, if there are any."""
    files, records, layout = overview.files, overview.records, overview.meaning.layout
    if not records:
        return None
    blocks = ["import tensorflow as tf"]
    if any(file.location.scheme in ("s3", "hdfs") for file in files):
        blocks[0] += "\nimport tensorflow_io  # TensorFlow needs it for s3:// and hdfs://."
    listing, opening = _opening([file for file in files if file.num_bytes] or files, overview.inputs.paths)
    if any(record.data is not None for record in records):
        return "\n\n".join([*blocks, f"{listing}\ndataset = {opening}"])
    if layout:
        features, body = _image_parser(layout, overview.meaning.extras, records)
        body.insert(0, "example = tf.io.parse_single_example(record, FEATURES)")
    else:
        features, body = _all_features(overview), ["return tf.io.parse_single_example(record, FEATURES)"]
    specs = "".join(f"    {literal(each.key)}: {_spec(each, layout)},\n" for each in dict.fromkeys(features))
    blocks.append(f"FEATURES = {{\n{specs}}}")
    blocks.append("def parse(record):\n    " + "\n".join(body).replace("\n", "\n    "))
    return "\n\n".join([*blocks, f"{listing}\ndataset = {opening}.map(parse)"])


def _opening(files: Sequence[RecordFile], given: Sequence[str]) -> tuple[str, str]:
    """Returns the lines that list the files, and the expression that gives their records."""
    locations = [file.location for file in files]
    if pattern := _glob_for(locations, given):
        listing = f"files = sorted(tf.io.gfile.glob({literal(pattern)}))"
    else:
        listing = _bracketed("files = [", [literal(path_of(each, given)) for each in locations], "]")
    kinds = [file.compression_type for file in files]
    if len(set(kinds)) == 1:
        return listing, f"tf.data.TFRecordDataset(files{f', {literal(kinds[0])}' if kinds[0] else ''})"
    listing += "\n" + _bracketed("compressions = [", [literal(kind) for kind in kinds], "]")
    pairs = "tf.data.Dataset.from_tensor_slices((files, compressions))"
    return listing, f"{pairs}.flat_map(tf.data.TFRecordDataset)"


def _all_features(overview: Overview) -> list[Feature]:
    """Returns the features of one type. One that some records lack must be parsed as a list."""
    keys, records = [key for key in overview.keys if len(key.types) == 1], len(overview.records)
    return [key.feature if key.records == records else replace(key.feature, length=None) for key in keys]


def _spec(feature: Feature, layout: Layout | None) -> str:
    if feature.length is None:
        return f"tf.io.RaggedFeature(tf.{TENSOR_DTYPES[feature.type]})"
    is_row = layout and layout.label_encoding == "one-hot" and feature == layout.label
    shape = [feature.length] if feature.length > 1 or is_row else []
    return f"tf.io.FixedLenFeature({shape}, tf.{TENSOR_DTYPES[feature.type]})"


def _image_parser(
    layout: Layout, extras: Sequence[Feature], records: Sequence[Record]
) -> tuple[list[Feature], list[str]]:
    """Returns the features and lines of `parse`. It names only what it uses, so other keys may be absent."""
    used: list[Feature] = []

    def value(feature: Feature) -> str:
        used.append(feature)
        return f"example[{literal(feature.key)}]"

    image, data = layout.image, value(layout.features["image"])
    if image.encoding == "raw":
        values = f"tf.io.decode_raw({data}, tf.{_SIGNED.get(image.dtype, image.dtype)})"
        values = f"tf.bitcast({values}, tf.{image.dtype})" if image.dtype in _SIGNED else values
        body = [f"pixels = {values}", *_reshaping(layout, value)]
    else:
        files = [file for record in records for file in layout.values(record.example, "image")]
        body = _decoding(data, layout, files)
    if label := layout.label:
        return used, [*body, *_with_label(value, label, layout)]
    if extras:
        return [*used, *extras], [*body, f"del {data}", 'return {"image": image, **example}']
    return used, [*body, "return image"]


def _reshaping(layout: Layout, value: _Value) -> list[str]:
    image, shape = layout.image, layout.shape
    sides: Sequence[object] = (image.height, image.width)
    if not all(sides) and shape:
        stated = value(shape.feature)
        sides = shape.sides([f"{stated}[{place}]" for place in range(shape.feature.length or 0)])
    elif not all(sides):
        sides = [value(layout.features[side]) for side in ("height", "width")]
    if layout.channels_first:
        return [
            f"planes = tf.reshape(pixels, [{image.channels}, {sides[0]}, {sides[1]}])",
            "image = tf.transpose(planes, [1, 2, 0])",
        ]
    return [f"image = tf.reshape(pixels, [{sides[0]}, {sides[1]}, {image.channels}])"]


def _decoding(data: str, layout: Layout, images: Sequence[bytes]) -> list[str]:
    image = layout.image
    formats = {sniff(each) for each in images}
    # TensorFlow refuses a fourth channel for JPEG and GIF, and a single one for GIF and BMP.
    refusing = {1: {"gif", "bmp"}, 4: {"jpeg", "gif"}}.get(image.channels, set())
    channels = 3 if formats & refusing else image.channels
    if image.holds_values:
        lines = [f"image = tf.io.decode_png({data}, channels={channels}, dtype=tf.{image.dtype})"]
    elif formats <= {"jpeg", "png"} and "jpeg" in formats:
        # Without the method, TensorFlow's pixels differ from those of other decoders.
        lines = [f'image = tf.io.decode_jpeg({data}, channels={channels}, dct_method="INTEGER_ACCURATE")']
        lines = ["# decode_jpeg reads PNG too.", *lines] if "png" in formats else lines
    else:
        lines = [f"image = tf.io.decode_image({data}, channels={channels}, expand_animations=False)"]
    if channels > image.channels:
        lines.append("image = tf.image.rgb_to_grayscale(image)")
    elif channels < image.channels:
        lines.append("image = tf.pad(image, [[0, 0], [0, 0], [0, 1]], constant_values=255)")
    if image.height and image.width:
        lines.append(f"image = tf.ensure_shape(image, [{image.height}, {image.width}, {image.channels}])")
    return lines


def _with_label(value: _Value, label: Feature, layout: Layout) -> list[str]:
    """Returns the last lines of `parse`, which give the label as `load` does."""
    if layout.has_boxes:
        return _objects(value, label, layout)
    if layout.annotation_roles:
        return [f"return image, tf.io.decode_png({value(label)}, channels=1)"]
    if label.length is None:
        rows = f"rows = tf.one_hot({value(label)}, {layout.num_classes})"
        return [rows, "return image, tf.minimum(tf.reduce_sum(rows, axis=0), 1)"]
    if layout.label_encoding == "one-hot" and label.type != "float":
        return [f"return image, tf.cast({value(label)}, tf.float32)"]
    return [f"return image, {value(label)}"]


def _objects(value: _Value, label: Feature, layout: Layout) -> list[str]:
    edges = [value(layout.features[edge]) for edge in EDGES]
    if layout.features["xmin"] == TFDS_BOXES:
        edges = [f"{value(TFDS_BOXES)}[{TFDS_EDGES.index(edge)}::4]" for edge in EDGES]
    lines = [
        _bracketed("edges = [", edges, "]"),
        "size = tf.shape(image)[:2]",
        "boxes = tf.stack(edges, axis=1) * tf.cast(tf.tile(size[::-1], [2]), tf.float32)",
        f'found = {{"boxes": boxes, "labels": {value(label)}{" - 1" if layout.first_object_id else ""}}}',
    ]
    if "mask" in layout.annotation_roles:
        lines += [
            "masks = tf.map_fn(",
            "    lambda png: tf.reshape(tf.io.decode_png(png, channels=1), [-1]),",
            f"    {value(layout.features['mask'])},",
            "    fn_output_signature=tf.RaggedTensorSpec([None], tf.uint8, ragged_rank=0),",
            ")",
            'found["masks"] = tf.minimum(tf.reshape(masks.values, [-1, size[0], size[1]]), 1)',
        ]
    return [*lines, "return image, found"]
