"""Puts a feature's values, and what a manifest says, into a few words."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

from PIL import Image

from imagerecords.checks.model import KINDS
from imagerecords.dataset.foreign.layout import is_text
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.images.formats import sniff
from imagerecords.images.thumbnails import Raw
from imagerecords.wording import byte_size, count, printable, some

_MOST_VALUES = 6
_MOST_CHARACTERS = 70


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


def for_json(value: Any, raw: Raw | None = None) -> Any:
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


_ENCODINGS = {"original": "JPEG or PNG", "jpeg": "JPEG", "png": "PNG"}
_COLOURS = {1: "grey", 3: "RGB", 4: "RGBA"}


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
    known = [
        (kind.title, kind.amount(counts[name]), kind.serious)
        for name, kind in KINDS.items()
        if name in counts
    ]
    return known + [(name, f"{number:,}", False) for name, number in counts.items() if name not in KINDS]
