"""Reads foreign records as far as they allow. Where `load` would stop and ask, this goes on, with a note."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from imagerecords import wording
from imagerecords.dataset.foreign.layout import (
    SIDES,
    find_keys,
    has_boxes,
    image_candidates,
    is_encoded,
    label_candidates,
    layout_of,
    other_keys,
    raw_shape,
    stated_dtype,
    stated_sides,
)
from imagerecords.dataset.foreign.sample import DETECTION_PREFIXES, Hints, Sample
from imagerecords.errors import DataError, UsageError
from imagerecords.images.formats import sniff
from imagerecords.images.thumbnails import Raw
from imagerecords.images.types import Pixels
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.show.records import Interpretation, Record

# Quoted text is the user's, and stays as it is.
_KEYWORD = re.compile(
    r"""key=\{'(?P<role>\w+)': (?P<value>\.\.\.|None)\}|(?<!\w)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
    r"|\b(?P<name>shape|dtype|num_classes)(?:=(?P<shape>\([^)]*\))?|(?= out| and shape))"
)


_DTYPES = ("uint8", "float32", "float64", "uint16", "int32", "int64")
_MOST = 3
_LEAST_SIDE = 4
_MOST_ASPECT = 2.5
_MOST_BYTES = 64 << 20
# For each way in which a guess is unusual, its image must be this much smoother.
_PENALTY = 1.3
_CLEARLY_ROUGHER = 2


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
        return _read(Sample(origin, [record.example for record in records]), hints)
    except (DataError, UsageError) as problem:
        if isinstance(problem, UsageError) and hints != Hints():
            raise UsageError(_with_flags(str(problem))) from None
        return Interpretation(notes=[_with_flags(str(problem))])


def _read(sample: Sample, hints: Hints) -> Interpretation:
    notes: list[str] = []
    if "image" not in hints.key and len(found := image_candidates(sample)) != 1:
        if not found and hints == Hints():
            return Interpretation(
                notes=["No key holds one image's bytes in every record, so there are no images."]
            )
        if found:
            image = max(found, key=lambda key: _image_rank(sample, key))
            notes.append(_choice("image", image, found))
            hints = _with_key(hints, "image", image)
    roles = find_keys(sample, _with_key(hints, "label", None))
    if (shape := raw_shape(sample, roles["image"], hints)) and shape.channels_first:
        sides = "x".join(map(str, sample.rows(shape.feature.key)[0]))
        notes.append(f"{shape.feature.key!r} is {sides}, with the channels first. They are moved last.")
    if unclear := _unclear_pixels(sample, roles, hints):
        return replace(unclear, notes=[*notes, *unclear.notes])
    others = other_keys(sample, roles)
    if "label" not in hints.key and others and not has_boxes(sample, hints):
        hints = _settle_label(sample, hints, others, notes)
    layout = layout_of(sample, hints)
    if LABEL_TYPES[layout.task].takes_several and layout.num_classes is None:
        notes.append(f"{layout.features['label'].key!r} is a list of ids. --num-classes makes it multi-hot.")
        hints = _with_key(hints, "label", None)
        layout = layout_of(sample, hints)
    lacks_label = hints.key.get("label", "") is None
    extras = [sample.features[key] for key in others if lacks_label and key != "image"]
    # A list may be absent, but a record that lacks a feature of fixed length could not be parsed.
    extras = [
        each for each in extras if not each.length or len(sample.rows(each.key)) == len(sample.examples)
    ]
    return Interpretation(layout=layout, hints=hints, extras=extras, notes=notes)


def _image_rank(sample: Sample, key: str) -> tuple[bool, bool, int]:
    data = sample.rows(key)[0][0]
    return is_encoded(data), key in sample.named(("image", "encoded", "img")) and "seg" not in key, len(data)


def _settle_label(sample: Sample, hints: Hints, others: Sequence[str], notes: list[str]) -> Hints:
    named = [key for key in label_candidates(sample) if key in others]
    whole = [key for key in named if len(sample.rows(key)) == len(sample.examples)]
    # Of 'label' and 'coarse_label', or 'image/class/label' and 'image/bbox/label', the first is meant.
    usable = [key for key in whole if sample.features[key].length or sample.features[key].type == "int64"]
    label = min(usable, key=lambda key: (not sample.features[key].length, len(key)), default=None)
    if label and len(named) == 1:
        return hints
    if label:
        notes.append(_choice("label", label, named))
    elif any(key.startswith(DETECTION_PREFIXES) for key in others):
        notes.append("The labels belong to boxes, so they are read as features beside the image.")
    else:
        notes.append("No key is clearly a label that every record has. --key label=KEY names one.")
    return _with_key(hints, "label", label)


def _unclear_pixels(sample: Sample, roles: dict[str, str], hints: Hints) -> Interpretation | None:
    key = roles["image"]
    images = [data for [data] in sample.rows(key)]
    if any(map(is_encoded, images)):
        return None
    if (format := sniff(images[0])) and all(map(sniff, images)):
        return Interpretation(notes=[f"{key!r} holds {format.upper()} files, which `load` does not decode."])
    stated_in_each = stated_sides(sample, roles, hints)
    stated = [stated_in_each[side][0] if side in stated_in_each else None for side in SIDES]
    known = [given or own for given, own in zip(hints.shape or [None] * 3, stated, strict=True)]
    dtype = hints.dtype or stated_dtype(sample)
    missing = [name for name, is_known in (("shape", all(known)), ("dtype", dtype)) if not is_known]
    if not missing:
        return None
    note = f"{key!r} may hold raw pixels, but the records do not state their {' or '.join(missing)}."
    if len({len(data) for data in images}) > 1 and not (known[0] and known[1]):
        return Interpretation(
            notes=[f"{note} Their lengths differ: --key height=KEY,width=KEY names the sizes."]
        )
    fitting = guesses(images[0], known, dtype)
    vary = any(len(set(stated_in_each.get(side, ()))) > 1 for side in SIDES[:2])
    lines = [note, f"Give {' and '.join(f'--{name}' for name in missing)} for images and a load call."]
    lines += [f"Guesses that fit {len(images[0]):,} bytes, the likeliest first:"] if fitting else []
    for raw in fitting:
        sides = ("_", "_", raw.shape[2]) if vary else raw.shape
        flags = {"shape": "x".join(map(str, sides)), "dtype": raw.dtype}
        lines.append("  " + " ".join(f"--{name} {flags[name]}" for name in missing))
    return Interpretation(notes=lines, guesses=fitting)


def _with_key(hints: Hints, role: str, key: str | None) -> Hints:
    return replace(hints, key={**hints.key, role: key})


def _choice(role: str, chosen: str, candidates: Sequence[str]) -> str:
    other = next(key for key in candidates if key != chosen)
    flag = f"--key {shlex.quote(f'{role}={other}')}"
    return f"{wording.some(candidates)} could each be the {role}. This takes {chosen!r}; or give {flag}."


def _with_flags(message: str) -> str:
    """Rewrites one of `load`'s messages with the command's flags for its keywords."""

    def flag(match: re.Match[str]) -> str:
        if match["role"]:
            return f"--key {match['role']}={'KEY' if match['value'] == '...' else 'none'}"
        if not match["name"]:
            return match[0]
        sides = (match["shape"] or "").strip("()").replace(", ", "x").replace("None", "_")
        return f"--{match['name'].replace('_', '-')} {sides}".rstrip()

    return _KEYWORD.sub(flag, message)


def guesses(data: bytes, known: Sequence[int | None], dtype: str | None) -> list[Raw]:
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
