"""The review table: a row for each finding on each image, for a person to fill in."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagerecords import text
from imagerecords.checks.audit import Audit
from imagerecords.checks.model import DatasetFinding
from imagerecords.dataset import catalog
from imagerecords.dataset.objects import Objects, has_boxes
from imagerecords.labels.corrections import TEXT_MARK, is_same_label
from imagerecords.labels.label_type import label_texts
from imagerecords.labels.types import LABEL_TYPES

COLUMNS = ("path", "finding", "label", "suggested_label", "other_path", "score", "new_label", "drop")
_BOX_COLUMNS = (*COLUMNS[:2], "object", "box", *COLUMNS[2:])

Row = dict[str, Any]
"""The cells of a row by column, before they are spelled for a spreadsheet."""

# A spreadsheet would run the first kind as a formula, and rewrite the others as a number, date or boolean.
_NOT_TAKEN_AS_TEXT = re.compile(
    r"\s*[=+\-@\t\r'\uff1d\uff0b\uff0d\uff20].*|(?!(0|[1-9]\d{0,10})$)[\d\s.,:/eE%+-]*\d%?|true|false",
    re.I | re.S,
)


def review_table(audit: Audit) -> bytes:
    findings = (each for each in audit.findings if each.kind.counts != "class")
    rows = (row for each in findings for row in (_box_rows if each.boxes else _rows)(audit, each))
    return review_csv(audit.catalog, audit.info.class_names, rows)


def review_csv(table: pa.Table, class_names: Sequence[str], rows: Iterable[Row]) -> bytes:
    """Returns a catalog's review in UTF-8, with the byte order mark without which Excel garbles names."""
    writer = csv.DictWriter(file := io.StringIO(), _BOX_COLUMNS if has_boxes(table) else COLUMNS)
    writer.writeheader()
    texts = ("path", "other_path", *(("label", "suggested_label") if class_names else ()))
    for row in rows:
        score = "" if row["score"] is None else f"{row['score']:.3g}"
        writer.writerow(row | {name: as_text(row.get(name)) for name in texts} | {"score": score})
    return file.getvalue().encode("utf-8-sig")


def box_text(box: Sequence[float]) -> str:
    left, top, right, bottom = map(round, box)
    return f"x={left} y={top} w={right - left} h={bottom - top}"


def is_untouched(content: bytes) -> bool:
    """Tells whether a file is a review table in which nothing was decided, and so may be replaced."""
    try:
        header, *rows = _cells(content)
    except (ValueError, csv.Error):
        return not content
    is_review = tuple(header) in (COLUMNS, _BOX_COLUMNS)
    return is_review and not any("".join(row[header.index("new_label") :]) for row in rows)


def overtyped_paths(content: bytes, audit: Audit) -> list[str]:
    """Returns the images to which an earlier review gives a label that is not theirs, corrected or not."""
    (header, *lines), table = _cells(content), audit.catalog
    rows = [dict(zip(header, line, strict=False)) for line in lines]
    shown = [(row["path"], row.get("object", ""), row["label"]) for row in rows if row.get("label")]
    spellings = [each for path, *_ in shown for each in (path, path.removeprefix(TEXT_MARK))]
    table = table.filter(pc.is_in(table["path"], value_set=pa.array(spellings, table["path"].type)))
    labels = label_texts(table[LABEL_TYPES[audit.info.task].column], audit.info.class_names)
    earlier = table["label_before"].to_pylist() if "label_before" in table.column_names else labels
    known: dict[tuple[str, str], Sequence[str | None]] = {
        (path, ""): (label, before)
        for path, label, before in zip(table["path"].to_pylist(), labels, earlier, strict=True)
        if label is not None
    }
    # What a corrected object's class was is not kept.
    objects = Objects.of(table, np.arange(len(table)))
    objects = objects.take(objects.is_uncorrected(table))
    names = zip(table["path"].take(objects.rows).to_pylist(), objects.names(table), strict=True)
    known |= {name: [audit.info.class_names[at]] for name, at in zip(names, objects.ids, strict=True)}
    known |= {(as_text(path), name): each for (path, name), each in known.items()}
    overtyped = (
        path
        for path, name, cell in shown
        if (path, name) in known and not any(is_same_label(cell, label) for label in known[path, name])
    )
    return list(dict.fromkeys(overtyped))


def _cells(content: bytes) -> list[list[str]]:
    return list(csv.reader(io.StringIO(text.decode(content).text)))


def _rows(audit: Audit, finding: DatasetFinding) -> Iterator[Row]:
    table, rows = audit.catalog, np.asarray(finding.cases.flatten(), np.int64)
    columns = {
        "path": table["path"].take(rows).to_pylist(),
        "finding": [finding.kind.name] * len(rows),
        "label": label_texts(table[LABEL_TYPES[audit.info.task].column].take(rows), audit.info.class_names),
        "suggested_label": audit.suggested_labels(finding),
        "other_path": table["path"].take(_others(table, finding, rows)).to_pylist(),
        "score": finding.scores or (),
    }
    return (dict(zip(columns, cells, strict=True)) for cells in zip_longest(*columns.values()))


def _box_rows(audit: Audit, finding: DatasetFinding) -> Iterator[Row]:
    paths, named = audit.catalog["path"], audit.named_boxes(finding)
    for (path,), flagged, boxes in zip(audit.named_cases(finding), finding.boxes, named, strict=True):
        others = [paths[each.neighbours[0][0]].as_py() if each.neighbours else None for each in flagged]
        for box, other in zip_longest(boxes, others[: len(boxes)]):
            image = {"path": path, "finding": finding.kind.name, "other_path": other}
            yield image | asdict(box) | {"box": box_text(box.box)}


def _others(table: pa.Table, finding: DatasetFinding, rows: catalog.Rows) -> pa.Array:
    """Returns the row to compare each with: a suspect's nearest neighbour, or another of its set."""
    if finding.kind.has_neighbours:
        return pa.array(
            [each[0] if each else None for each in catalog.cells(table, "neighbours", rows)], "i8"
        )
    lengths = pc.list_value_length(finding.cases).to_numpy()
    starts = (lengths.cumsum() - lengths).repeat(lengths)
    # The first two of a set differ in what the finding is about, so each member has one that it differs from.
    is_like_first = np.arange(len(rows)) == starts
    if column := finding.kind.contrast:
        values = table[column].take(rows)
        alike = catalog.first_alike(values)
        is_like_first |= (alike == alike[starts]) & values.is_valid().to_numpy()
    others = np.minimum(starts + is_like_first, len(rows) - 1)
    return pa.array(rows[others], mask=lengths.repeat(lengths) == 1)


def as_text(cell: str | None) -> str:
    return TEXT_MARK + cell if cell and _NOT_TAKEN_AS_TEXT.fullmatch(cell) else cell or ""
