"""The review table: a row for each finding on each image, for a person to fill in."""

import csv
import io
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagerecords import text
from imagerecords.checks.audit import Audit
from imagerecords.checks.model import DatasetFinding
from imagerecords.dataset import catalog
from imagerecords.labels.corrections import TEXT_MARK, is_same_label
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.labels.types.base import label_texts

COLUMNS = ("path", "finding", "label", "suggested_label", "other_path", "score", "new_label", "drop")

# A spreadsheet would run the first kind as a formula, and rewrite the others as a number, date or boolean.
_NOT_TAKEN_AS_TEXT = re.compile(
    r"\s*[=+\-@\t\r'\uff1d\uff0b\uff0d\uff20].*|(?!(0|[1-9]\d{0,10})$)[\d\s.,:/eE%+-]*\d%?|true|false",
    re.I | re.S,
)


def review_table(audit: Audit) -> bytes:
    """Returns CSV in UTF-8, with the byte order mark without which Excel garbles names."""
    file = io.StringIO()
    table = csv.writer(file)
    table.writerow(COLUMNS)
    for finding in audit.findings:
        if finding.kind.counts != "class":
            table.writerows(_rows(audit, finding))
    return file.getvalue().encode("utf-8-sig")


def is_untouched(content: bytes) -> bool:
    """Tells whether a file is a review table in which nothing was decided, and so may be replaced."""
    try:
        header, *rows = _cells(content)
    except (ValueError, csv.Error):
        return not content
    return tuple(header) == COLUMNS and not any("".join(row[COLUMNS.index("new_label") :]) for row in rows)


def overtyped_paths(content: bytes, audit: Audit) -> list[str]:
    """Returns the images to which an earlier review gives a label that is not theirs, corrected or not."""
    label_at, table = COLUMNS.index("label"), audit.catalog
    shown = [(row[0], row[label_at]) for row in _cells(content)[1:] if len(row) > label_at and row[label_at]]
    spellings = [each for path, _ in shown for each in (path, path.removeprefix(TEXT_MARK))]
    table = table.filter(pc.is_in(table["path"], value_set=pa.array(spellings, table["path"].type)))
    labels = label_texts(table[LABEL_TYPES[audit.info.task].column], audit.info.class_names)
    earlier = table["label_before"].to_pylist() if "label_before" in table.column_names else labels
    known = {
        spelling: (label, before)
        for path, label, before in zip(table["path"].to_pylist(), labels, earlier, strict=True)
        for spelling in (path, as_text(path))
        if label is not None
    }
    overtyped = (
        path
        for path, cell in shown
        if path in known and not any(is_same_label(cell, label) for label in known[path])
    )
    return list(dict.fromkeys(overtyped))


def _cells(content: bytes) -> list[list[str]]:
    return list(csv.reader(io.StringIO(text.decode(content).text)))


def _rows(audit: Audit, finding: DatasetFinding) -> Iterator[tuple[str, ...]]:
    table, names, kind = audit.catalog, audit.info.class_names, LABEL_TYPES[audit.info.task]
    rows = np.asarray(finding.cases.flatten(), np.int64)
    nothing = [None] * len(rows)
    labels = label_texts(table[kind.column].take(rows), names)
    suggested = audit.suggested_labels(finding) or nothing
    paths, others = (table["path"].take(each).to_pylist() for each in (rows, _others(table, finding, rows)))
    columns = zip(paths, labels, suggested, others, finding.scores or nothing, strict=True)
    for path, label, suggestion, other, score in columns:
        shown = as_text(label) if audit.info.class_names else label or ""
        figure = "" if score is None else f"{score:.3g}"
        yield as_text(path), finding.kind.name, shown, as_text(suggestion), as_text(other), figure, "", ""


def _others(table: pa.Table, finding: DatasetFinding, rows: catalog.Rows) -> pa.Array:
    """Returns the row to compare each with: a suspect's nearest neighbour, or another of its set."""
    if finding.kind.has_neighbours:
        return pa.array(
            [each[0] if each else None for each in table["neighbours"].take(rows).to_pylist()], "i8"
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
