"""Interprets foreign records for `show`. Where `load` would stop and ask, this goes on, with a note."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from imagerecords import wording
from imagerecords.dataset.features import Feature
from imagerecords.dataset.foreign.hints import Hints, Question
from imagerecords.dataset.foreign.inference import Inference, infer_layout, other_keys, why_only_convert_reads
from imagerecords.dataset.foreign.sample import Record, Sample
from imagerecords.dataset.layout import SIDES, Layout
from imagerecords.errors import DataError
from imagerecords.images.thumbnails import Raw
from imagerecords.images.types import Pixels
from imagerecords.labels.types import LABEL_TYPES

_DTYPES = ("uint8", "float32", "float64", "uint16", "int32", "int64")
_MOST = 3
_LEAST_SIDE = 4
_MOST_ASPECT = 2.5
_MOST_BYTES = 64 << 20
# For each way in which a guess is unusual, its image must be this much smoother.
_PENALTY = 1.3
_CLEARLY_ROUGHER = 2


@dataclass(frozen=True, kw_only=True)
class Interpretation:
    """The records' layout, and what `load` must be told to arrive at it."""

    layout: Layout | None = None
    """None if the records make no images, or do not say how."""
    hints: Hints = field(default_factory=Hints)
    extras: Sequence[Feature] = ()
    """What to read in place of a label."""
    notes: list[str] = field(default_factory=list)
    guesses: Sequence[Raw] = ()


def read_foreign(records: Sequence[Record], hints: Hints) -> Interpretation:
    """Interprets the records, and raises a UsageError only for a hint that does not fit."""
    if lists := list(dict.fromkeys(key for record in records for key in record.lists)):
        note = f"These are SequenceExamples. Only their context is read, not the lists {wording.some(lists)}."
        return Interpretation(notes=[note])
    if others := sum(record.data is not None for record in records):
        which = "The records are" if others == len(records) else f"{others} of {len(records)} records are"
        return Interpretation(notes=[f"{which} not tf.train.Examples with features."])
    origin = wording.some(dict.fromkeys(record.file.name for record in records), most=1)
    try:
        return _read(Sample(origin, [record.example for record in records], records[0].file.parent), hints)
    except DataError as problem:
        return Interpretation(notes=[str(problem)])


def _read(sample: Sample, hints: Hints) -> Interpretation:
    found = infer_layout(sample, hints)
    notes: list[str] = []
    fitting: list[Raw] = []
    if found.shape and found.shape.channels_first:
        key = found.shape.feature.key
        sides = "x".join(map(str, sample.rows(key)[0]))
        notes.append(f"{key!r} is {sides}, with the channels first. They are moved last.")
    for question in sorted(found.questions, key=lambda each: each.topic == "label"):
        if not question.topic and hints.are_given:
            raise question
        if question.topic == "pixels":
            lines, fitting = _offer_guesses(found, question)
            notes += lines
        else:
            is_open = f"The {question.topic} is left open. " if question.topic else ""
            notes.append(f"{is_open}{question.problem} {question.advice}")
    if (layout := found.layout) is None:
        return Interpretation(notes=notes, guesses=fitting)
    refusal = found.why_boxes_are_unfit() or _why_load_refuses_labels(layout, sample)
    if refusal or found.questions:
        notes += filter(None, [refusal, "The code reads no label, and gives the other features instead."])
        hints = hints.with_key("label", None)
        layout = infer_layout(sample, hints).require()
    if layout.has_only_names:
        notes.append("The boxes have names and no ids. load sorts and numbers the names of all splits.")
    keys = other_keys(sample, found.keys) if hints.key.get("label", "") is None else []
    others = [sample.features[key] for key in keys if key != "image"]
    # A list may be absent, but a record that lacks a feature of fixed length could not be parsed.
    extras = [each for each in others if not each.length or sample.is_complete(each.key)]
    return Interpretation(layout=layout, hints=hints, extras=extras, notes=notes)


def _why_load_refuses_labels(layout: Layout, sample: Sample) -> str | None:
    if not (label := layout.label):
        return None
    if layout.num_classes is None and LABEL_TYPES[layout.task].why_num_classes_is_needed(None):
        return f"{label.key!r} is a list of ids. --num-classes makes it multi-hot."
    if label.length and not sample.is_complete(label.key):
        return f"Some records lack the label {label.key!r}. --key label=KEY names another."
    return why_only_convert_reads(layout, sample)


def _offer_guesses(found: Inference, question: Question) -> tuple[list[str], list[Raw]]:
    """Returns the notes on raw pixels whose shape or type is open, and the guesses that those list."""
    images, stated = found.images, found.stated_sides()
    given = zip(SIDES, found.hints.shape or [None] * 3, strict=True)
    known = [side or stated.get(name, [None])[0] for name, side in given]
    if len({len(data) for data in images}) > 1 and not (known[0] and known[1]):
        return [f"{question.problem} Their lengths differ: --key height=KEY,width=KEY names the sizes."], []
    fitting = _guesses(images[0], known, found.dtype)
    vary = any(len(set(stated.get(side, ()))) > 1 for side in SIDES[:2])
    lines = [question.problem, f"{question.advice} Until then there are no images or load call."]
    lines += [f"Guesses that fit {len(images[0]):,} bytes, the likeliest first:"] if fitting else []
    for raw in fitting:
        sides = ("_", "_", raw.shape[2]) if vary else raw.shape
        flags = [] if all(known) else [f"--shape {'x'.join(map(str, sides))}"]
        flags += [] if found.dtype else [f"--dtype {raw.dtype}"]
        lines.append("  " + " ".join(flags))
    return lines, fitting


def _guesses(data: bytes, known: Sequence[int | None], dtype: str | None) -> list[Raw]:
    """Returns the shapes and types that fit raw bytes, smoothest first. They are offered, and never used.

    `known` is the height, width and channels.
    """
    scored = []
    for name in [dtype] if dtype else _DTYPES:
        kind = np.dtype(name).newbyteorder("<")
        if len(data) % kind.itemsize or not 0 < len(data) <= _MOST_BYTES:
            continue
        values = np.frombuffer(data, kind)
        if dtype or _could_be_pixels(values):
            for shape in _shapes(len(values), *known):
                penalty = _PENALTY ** sum((shape[0] != shape[1], shape[2] != 3, name == "uint16"))
                scored.append((penalty * _roughness(values.reshape(shape)), Raw(shape, name)))
    best = sorted(scored, key=lambda each: each[0])[:_MOST]
    return [raw for score, raw in best if score <= _CLEARLY_ROUGHER * best[0][0]]


def _could_be_pixels(values: Pixels) -> bool:
    """Rules out bytes of another type, which are mostly huge or minute as floats or wide integers."""
    if not np.isfinite(values).all():
        return False
    sizes = np.abs(values[values != 0].astype(np.float64))
    return not sizes.size or bool(sizes.max() < 2**16 and np.median(sizes) > 1e-4)


def _shapes(
    values: int, height: int | None, width: int | None, channels: int | None
) -> Iterator[tuple[int, int, int]]:
    for depth in [channels] if channels else (3, 1, 4):
        pixels = max(0, values // depth)
        tallest = int(math.sqrt(pixels * _MOST_ASPECT))
        for rows in [height] if height else range(max(_LEAST_SIDE, pixels // (tallest + 1)), tallest + 1):
            columns = width or pixels // rows
            if rows * columns * depth == values and min(rows, columns, depth) > 0:
                yield rows, columns, depth


def _roughness(pixels: Pixels) -> float:
    """Returns how much adjacent pixels differ, against how much the image varies, in its middle."""
    top, left = (max(0, side // 2 - 64) for side in pixels.shape[:2])
    middle = np.nan_to_num(pixels[top : top + 128, left : left + 128].real.astype(np.float32))
    if min(middle.shape[:2]) < 2:
        return math.inf
    with np.errstate(all="ignore"):
        steps = sum(np.abs(np.diff(middle, axis=axis)).mean() for axis in (0, 1))
        return float((steps + 1e-9) / (np.abs(middle - middle.mean(axis=(0, 1))).mean() + 1e-9))
