"""Draws records as thumbnails with captions, one by one or as a grid."""

import io
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from imagerecords.dataset.example import Example
from imagerecords.dataset.foreign.inference import is_text
from imagerecords.dataset.foreign.sample import Record
from imagerecords.dataset.layout import Layout
from imagerecords.errors import UsageError
from imagerecords.images.thumbnails import enlarge, thumbnail
from imagerecords.labels.label_type import Overlay
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.report import overlays
from imagerecords.show.overview import Overview
from imagerecords.show.printing import describe, one_line
from imagerecords.wording import count

# Keys that hold names end in these, the best first.
_CLASS_NAMES = ("class/text", "class_name", "label_name", "label_text")
_FILE_NAMES = ("filename", "file_name", "path")


class Captioned(NamedTuple):
    image: Image.Image | None
    """None if the record's bytes make none."""
    label: str
    origin: str


def captioned(record: Record, layout: Layout, side: int) -> Captioned:
    """Returns a record's thumbnail and captions. Small images grow unsmoothed, so that their pixels show."""
    example, values = record.example, partial(layout.values, record.example)
    overlay = LABEL_TYPES[layout.task].overlay(values, layout.first_object_id) if layout.labelled else None
    image = None
    if isinstance(data := next(iter(values("image")), None), bytes):
        # A JPEG's thumbnail may come at half the size that was asked for.
        image = thumbnail(data, 2 * side, layout.raw(example))
    if image:
        image.thumbnail((side, side))
        image = overlays.drawn(image, overlay, side) if overlay else enlarge(image, side)
    origin = _names(example, layout, "filename", _FILE_NAMES) or f"record {record.number:,}"
    return Captioned(image, _label(example, layout, overlay), origin)


def _label(example: Example, layout: Layout, overlay: Overlay | None) -> str:
    names, label = _names(example, layout, "text", _CLASS_NAMES), layout.label
    if overlay:
        return "" if overlay.class_mask else f"{count(len(overlay.boxes), 'object')}: {names}".rstrip(": ")
    if not label or label.key not in example:
        return names
    values = example[label.key].values
    if layout.label_encoding == "one-hot":
        values = [place for place, value in enumerate(values) if value]
    ids = ", ".join(describe([value]) for value in values[:8]) or "no label"
    return f"{ids}: {names}" if names and len(values) == 1 else names or ids


def _names(example: Example, layout: Layout, role: str, endings: Sequence[str]) -> str:
    feature = layout.features.get(role)
    keys = [feature.key] if feature else [key for end in endings for key in example if key.endswith(end)]
    for key in keys:
        if key in example and example[key].type == "bytes":
            texts = (each.decode() for each in example[key].values if is_text(each))
            return one_line(", ".join(dict.fromkeys(texts))[:200])
    return ""


Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_IMAGES, _COLUMNS = 24, 6
_SIDE, _GAP, _CAPTION = 196, 12, 42
_PAPER, _MOUNT, _INK, _FAINT_INK = "#ffffff", "#eceef1", "#1b1f24", "#5c6570"
# Pillow's own font has little more than ASCII.
_FONTS = ("DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf")


def grid_png(overview: Overview) -> bytes:
    if (layout := overview.meaning.layout) is None:
        why = " ".join(one_line(note.strip()) for note in overview.meaning.notes) or "There are no records."
        raise UsageError(f"--grid has no images to draw. {why}")
    records = overview.spread(_IMAGES)
    columns, rows = min(_COLUMNS, len(records)), math.ceil(len(records) / _COLUMNS)
    across, down = _SIDE + _GAP, _SIDE + _CAPTION + _GAP
    sheet = Image.new("RGB", (_GAP + columns * across, _GAP + rows * down), _PAPER)
    pen, large, small = ImageDraw.Draw(sheet), _font(14), _font(11)
    for place, record in enumerate(records):
        left, top = _GAP + place % columns * across, _GAP + place // columns * down
        image, label, origin = captioned(record, layout, _SIDE)
        pen.rectangle((left, top, left + _SIDE - 1, top + _SIDE - 1), _MOUNT)
        if image:
            sheet.paste(image, (left + (_SIDE - image.width) // 2, top + (_SIDE - image.height) // 2))
        else:
            pen.text((left + _GAP, top + _SIDE // 2 - 8), "cannot be decoded", _FAINT_INK, large)
        pen.text((left, top + _SIDE + 5), _fitted(label, large, keep_end=False), _INK, large)
        below = top + _SIDE + (25 if label else 5)
        pen.text((left, below), _fitted(origin, small, keep_end=True), _FAINT_INK, small)
    file = io.BytesIO()
    sheet.save(file, "PNG")
    return file.getvalue()


def _font(size: int) -> Font:
    for name in _FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def _has_glyph(font: Font, character: str) -> bool:
    """Says whether the font draws it. Names in a script that it lacks would all be the same row of boxes."""
    return character.isascii() or bytes(font.getmask(character)) != bytes(font.getmask("\uffff"))


def _fitted(text: str, font: Font, *, keep_end: bool) -> str:
    shown = text = "".join(each if _has_glyph(font, each) else ascii(each)[1:-1] for each in text)
    while font.getlength(shown) > _SIDE:
        text = text[1:] if keep_end else text[:-1]
        shown = f"...{text}" if keep_end else f"{text}..."
    return shown
