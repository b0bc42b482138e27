"""Prints an overview as text for a terminal, or as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.show.descriptions import describe, for_json, one_line, summary_rows
from imagerecords.show.overview import Overview, SplitCount
from imagerecords.show.records import Interpretation, Key, Record, keys_of
from imagerecords.wording import byte_size, count, some

_MOST_KEYS = 100


def as_text(overview: Overview) -> str:
    inputs, records = overview.inputs, overview.records
    sections = [_about(inputs.dataset.info)] if inputs.dataset else []
    if overview.splits:
        sections.append(_counts(overview.splits))
    of_split = f" of {one_line(overview.split)}" if overview.split and len(overview.splits) > 1 else ""
    if keys := keys_of(records):
        heading = f"Keys, in {count(len(records), 'record')}{of_split}"
        sections.append([heading, *_table([_key(key, overview) for key in keys[:_MOST_KEYS]], "  ")])
        if more := keys[_MOST_KEYS:]:
            sections[-1].append(f"  and {len(more):,} more, which --json lists")
    sections += [_record(record, overview) for record in overview.samples]
    for how, code in (("imagerecords", overview.load), ("plain TensorFlow", overview.tensorflow)):
        if code:
            sections.append([f"# Reading with {how}", code])
    # The notes come last, since the end of the output is what stays in view.
    sections.append([one_line(note) for note in overview.notes])
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _about(dataset: DatasetInfo) -> list[str]:
    rows = list(summary_rows(dataset).items())
    if dataset.class_names:
        rows.insert(1, ("Classes", f"{len(dataset.class_names):,}: {some(dataset.class_names, 8)}"))
    return _table(rows)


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
    layout, label = overview.meaning.layout, overview.meaning.label
    remarks = ["the image"] if layout and layout.features["image"].key == key.name else []
    remarks += ["the label"] if label and label.key == key.name else []
    remarks += [f"in {key.records} of them"] if key.records < len(overview.records) else []
    noun = "value" if lengths == "1" else "values"
    return _name(key.name), " or ".join(key.types), f"{lengths} {noun}", ", ".join(remarks)


def _record(record: Record, overview: Overview) -> list[str]:
    heading = f"Record {record.number:,} of {one_line(record.file.name)}"
    if record.data is not None:
        return [heading, f"  {describe([record.data])}"]
    rows = [
        (_name(key), describe(record.example[key].values, overview.meaning.raw(record.example, key)))
        for key in sorted(record.example)[:_MOST_KEYS]
    ]
    return [heading, *_table(rows, "  ")]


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
        "keys": [asdict(key) for key in keys_of(overview.records)],
        "samples": [_record_json(record, meaning) for record in overview.samples],
        "image": asdict(meaning.layout.image) if meaning.layout else None,
        "guesses": [{"shape": raw.shape, "dtype": raw.dtype} for raw in meaning.guesses],
        "notes": overview.notes,
        "load": overview.load,
        "tensorflow": overview.tensorflow,
    }
    # It is ASCII, so that no character of a key can steer a terminal.
    return json.dumps(document, indent=2)


def _record_json(record: Record, meaning: Interpretation) -> dict[str, Any]:
    place = {"file": str(record.file), "record": record.number}
    if record.data is not None:
        return place | {"data": for_json(record.data)}
    features = {
        key: [for_json(value, meaning.raw(record.example, key)) for value in feature.values]
        for key, feature in sorted(record.example.items())
    }
    return place | {"features": features}
