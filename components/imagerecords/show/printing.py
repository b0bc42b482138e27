"""Puts records and datasets into words: an overview as text for a terminal, or as JSON."""

import io
import json
import math
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from PIL import Image

from imagerecords.checks.model import KINDS
from imagerecords.dataset.foreign.inference import is_text
from imagerecords.dataset.foreign.sample import Key, Record
from imagerecords.dataset.layout import Layout
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.images.formats import sniff
from imagerecords.images.thumbnails import Raw
from imagerecords.show.code import load_call, parser
from imagerecords.show.overview import Overview, SplitCount
from imagerecords.wording import byte_size, count, printable, some

_SAMPLES = 3
_MOST_KEYS = 100
_MOST_VALUES = 6
_MOST_CHARACTERS = 70
_ENCODINGS = {"original": "JPEG or PNG", "jpeg": "JPEG", "png": "PNG"}
_COLOURS = {1: "grey", 3: "RGB", 4: "RGBA"}


def as_text(overview: Overview) -> str:
    inputs, records = overview.inputs, overview.records
    sections = [_about(inputs.dataset.info)] if inputs.dataset else []
    if overview.splits:
        sections.append(_counts(overview.splits))
    of_split = f" of {one_line(overview.split)}" if overview.split and len(overview.splits) > 1 else ""
    if keys := overview.keys:
        heading = f"Keys, in {count(len(records), 'record')}{of_split}"
        sections.append([heading, *_table([_key(key, overview) for key in keys[:_MOST_KEYS]], "  ")])
        if more := keys[_MOST_KEYS:]:
            sections[-1].append(f"  and {len(more):,} more, which --json lists")
    sections += [_record(record, overview.meaning.layout) for record in overview.spread(_SAMPLES)]
    for how, code in (("imagerecords", load_call(overview)), ("plain TensorFlow", parser(overview))):
        if code:
            sections.append([f"# Reading with {how}", code])
    # The notes come last, since the end of the output is what stays in view.
    sections.append([one_line(note) for note in overview.meaning.notes])
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _about(dataset: DatasetInfo) -> list[str]:
    rows = list(summary_rows(dataset).items())
    if dataset.class_names:
        rows.insert(1, ("Classes", f"{len(dataset.class_names):,}: {some(dataset.class_names, 8)}"))
    return _table(rows)


def summary_rows(dataset: DatasetInfo) -> dict[str, str]:
    """Returns the dataset's task, images and findings, by heading."""
    image = dataset.image
    size = f"{image.height} high and {image.width} wide" if image.height and image.width else "mixed sizes"
    is_bands = image.channels in (2, 4) and not image.alpha
    colours = (None if is_bands else _COLOURS.get(image.channels)) or f"{image.channels} channels"
    colours = f"the bands {some(image.bands, 6)}" if image.bands else colours
    found = {
        "Task": dataset.task + (", one-hot" if dataset.label_encoding == "one-hot" else ""),
        "Images": f"{_ENCODINGS.get(image.encoding, image.encoding)}, {size}, {colours}, {image.dtype}",
    }
    listed = ", ".join(f"{title.lower()} ({amount})" for title, amount, _ in findings(dataset))
    return found | ({"Findings": listed} if listed else {})


def findings(dataset: DatasetInfo) -> list[tuple[str, str, bool]]:
    """Returns each finding's title and amount, and whether it is serious. Later releases may know more."""
    counts = {name: number for name, number in dataset.summary.findings.items() if number}
    kinds = [(kind, counts[name]) for name, kind in KINDS.items() if name in counts]
    known = [(kind.title, kind.amount(number), kind.serious) for kind, number in kinds]
    return known + [(name, f"{number:,}", False) for name, number in counts.items() if name not in KINDS]


def _counts(splits: Sequence[SplitCount]) -> list[str]:
    rows = [("Split", "Records", "Files", "Size", "Compression", "")]
    for split in splits:
        records = "not counted" if split.num_examples is None else f"{split.num_examples:,}"
        sizes = (f"{split.num_files:,}", byte_size(split.num_bytes), ", ".join(split.compressions))
        state = "damaged: only readable records count" if split.damaged else ""
        rows.append((split.name or "(none)", records, *sizes, state))
    return _table(rows, right=(1, 2, 3))


def _key(key: Key, overview: Overview) -> tuple[str, ...]:
    lengths = f"{key.min_length:,}" + (f" to {key.max_length:,}" if key.max_length > key.min_length else "")
    layout = overview.meaning.layout
    remarks = ["the image"] if layout and layout.features["image"].key == key.name else []
    remarks += ["the label"] if layout and layout.label and layout.label.key == key.name else []
    remarks += [f"in {key.records} of them"] if key.records < len(overview.records) else []
    noun = "value" if lengths == "1" else "values"
    return _name(key.name), " or ".join(key.types), f"{lengths} {noun}", ", ".join(remarks)


def _record(record: Record, layout: Layout | None) -> list[str]:
    heading = f"Record {record.number:,} of {one_line(record.file.name)}"
    if record.data is not None:
        return [heading, f"  {describe([record.data])}"]
    rows = [(_name(key), describe(values, raw)) for key, values, raw in _features(record, layout)]
    return [heading, *_table(rows[:_MOST_KEYS], "  ")]


def _features(record: Record, layout: Layout | None) -> list[tuple[str, list[Any], Raw | None]]:
    """Returns each key with its values, and with how to read those if they are bare pixels."""
    raws = {layout.features["image"].key: layout.raw(record.example)} if layout else {}
    return [(key, values, raws.get(key)) for key, (_, values) in sorted(record.example.items())]


def _name(key: str) -> str:
    """Quotes a key wherever it could be misread."""
    return key if key and repr(key)[1:-1] == key and " " not in key else repr(key)


def _table(rows: Sequence[Sequence[str]], indent: str = "", right: Sequence[int] = ()) -> list[str]:
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = (
        [f"{cell:{'>' if place in right else '<'}{widths[place] or 1}}" for place, cell in enumerate(row)]
        for row in cells
    )
    return [(indent + "  ".join(row)).rstrip() for row in padded]


def as_json(overview: Overview) -> str:
    dataset, meaning = overview.inputs.dataset, overview.meaning
    counts = [split.num_examples for split in overview.splits]
    document = {
        "num_examples": None if None in counts else sum(filter(None, counts)),
        "splits": [asdict(split) for split in overview.splits],
        "checked": overview.checked,
        "damage": [
            {"file": str(each.file), "record": each.record, "byte": each.byte, "message": str(each)}
            for each in overview.damage
        ],
        "class_names": dataset.info.class_names if dataset else None,
        "findings": dataset.info.summary.findings if dataset else None,
        "split": overview.split,
        "sampled": len(overview.records),
        "keys": [asdict(key) for key in overview.keys],
        "samples": [_record_json(record, meaning.layout) for record in overview.spread(_SAMPLES)],
        "image": asdict(meaning.layout.image) if meaning.layout else None,
        "guesses": [{"shape": raw.shape, "dtype": raw.dtype} for raw in meaning.guesses],
        "notes": meaning.notes,
        "load": load_call(overview),
        "tensorflow": parser(overview),
    }
    # It is ASCII, so that no character of a key can steer a terminal.
    return json.dumps(document, indent=2)


def _record_json(record: Record, layout: Layout | None) -> dict[str, Any]:
    place = {"file": str(record.file), "record": record.number}
    if record.data is not None:
        return place | {"data": _for_json(record.data)}
    found = _features(record, layout)
    features = {key: [_for_json(each, raw) for each in values] for key, values, raw in found}
    return place | {"features": features}


def one_line(text: str) -> str:
    """Returns text that can neither steer a terminal nor pass for another line."""
    return printable(text).replace("\n", "\\n")


def describe(values: Sequence[Any], raw: Raw | None = None) -> str:
    if len(values) == 1:
        return _describe_one(values[0], raw)
    if len(values) > _MOST_VALUES and set(values) == {0, 1}:
        ones = [place for place, value in enumerate(values) if value]
        if len(ones) <= _MOST_VALUES:
            return f"{len(values):,} values: 1 at {', '.join(map(str, ones))}, else 0"
    shown = [_describe_one(value, None) for value in values[:_MOST_VALUES]]
    while len(shown) > 1 and len(", ".join(shown)) > _MOST_CHARACTERS:
        shown.pop()
    more = f", and {len(values) - len(shown):,} more" if len(shown) < len(values) else ""
    return f"[{', '.join(shown)}{more}]"


def _for_json(value: Any, raw: Raw | None = None) -> Any:
    """Returns the value in a form that JSON holds, which has neither bytes nor NaN."""
    if isinstance(value, bytes):
        return value.decode() if raw is None and is_text(value) else _describe_one(value, raw)
    return value if math.isfinite(value) else str(value)


def _describe_one(value: Any, raw: Raw | None) -> str:
    if not isinstance(value, bytes):
        return f"{value:g}" if isinstance(value, float) else str(value)
    if raw:
        kind = "PNG" if raw.is_png else "raw"
        return f"{kind} {'×'.join(map(str, raw.shape))} {raw.dtype}, {byte_size(len(value))}"
    if is_text(value):
        text = value.decode()
        more = f"... ({len(text):,} characters)" if len(text) > _MOST_CHARACTERS else ""
        return repr(text[:_MOST_CHARACTERS]) + more
    if format := sniff(value):
        return f"{format.upper()}{_size(value, format)}, {byte_size(len(value))}"
    return f"{count(len(value), 'byte')}: {value[:8].hex(' ')}{' ...' if len(value) > 8 else ''}"


def _size(data: bytes, format: str) -> str:
    """Returns the width and height that the header states."""
    if format in ("heic", "npy", "dicom"):
        return ""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            width, height = Image.open(io.BytesIO(data), formats=[format.upper()]).size
    except Image.DecompressionBombError:
        return " of very many pixels"
    except (OSError, ValueError, SyntaxError, RuntimeError):
        return " with a broken header"
    return f" {width}×{height}"
