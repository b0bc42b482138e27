"""However a table is saved, it gives the same labels or a clear refusal."""

import csv
import io
import json
import resource
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from helpers import cli, lay
from imagerecords import DataError, limits

LABELS = {"pics/a1.jpg": "pine", "pics/my b2.jpg": "érable", "pics/c3.jpg": "None", "pics/d4.jpg": "pine"}
ROWS = "".join(f"{path},{label}\n" for path, label in LABELS.items())
CSV = "photo,species\n" + ROWS
RECORDS = [{"photo": path, "species": label} for path, label in LABELS.items()]
FRAME = pd.DataFrame(RECORDS)


def parquet(table):
    file = io.BytesIO()
    pq.write_table(table, file)
    return file.getvalue()


SPELLINGS = {
    "no header": ROWS,
    "old Mac line ends": CSV.replace("\n", "\r"),
    "UTF-16 without a mark": CSV.encode("utf-16-be"),
    "Windows-1252": CSV.encode("cp1252"),
    "decomposed": unicodedata.normalize("NFD", CSV),
    "bars": CSV.replace(",", "|"),
    "spaces, with one in a name": ROWS.replace(",", " "),
    "Excel's sep line": "sep=;\n" + CSV.replace(",", ";"),
    "export details": "Exported,2025-01-01\nBy,someone\n\n" + CSV,
    "a separator at each end": CSV.replace("\n", ",\n"),
    "R's row names": "species\n" + ROWS,
    "label first": FRAME[["species", "photo"]].to_csv(index=False),
    "saved twice by pandas": pd.read_csv(io.StringIO(FRAME.to_csv()), keep_default_na=False).to_csv(),
    "another machine's paths": CSV.replace("pics/", "D:\\Survey\\2024\\"),
    "paths from above": CSV.replace("pics/", "in/pics/"),
    "another case": CSV.replace(".jpg", ".JPG"),
    "JSON records": json.dumps(RECORDS, indent=2),
    "JSON in a wrapper": json.dumps({"version": 1, "items": RECORDS}),
    "JSON with NaN and NUL": json.dumps([{**r, "label": r["species"] + "\0", "x": np.nan} for r in RECORDS]),
    "JSON rows": json.dumps({"labels": list(LABELS.items())}),
    "JSON by class": json.dumps(
        {label: [p for p in LABELS if LABELS[p] == label] for label in LABELS.values()}
    ),
    "JSON by column": json.dumps(FRAME.to_dict("list")),
    "JSON from pandas": FRAME.to_json(),
    "JSON of objects": json.dumps({path: {"label": label, "score": 1} for path, label in LABELS.items()}),
    "JSON Lines": "\n\n".join(map(json.dumps, RECORDS)),
    "JSON Lines of pairs": "\n".join(json.dumps({path: label}) for path, label in LABELS.items()),
    "Parquet": parquet(pa.Table.from_pandas(FRAME.set_index(pd.Index([7, 8, 9, 3])))),
}
IN_MEMORY = {
    "dict": LABELS,
    "dict of Paths": {Path(path): np.str_(label) for path, label in LABELS.items()},
    "DataFrame": FRAME,
    "indexed DataFrame": FRAME.set_index("photo").astype("category"),
    "Series": pd.Series(LABELS),
    "Arrow": pa.Table.from_pylist(RECORDS),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_files(scanned, name):
    result = scanned(list(LABELS), {"table": SPELLINGS[name]}, labels="table")
    assert (result.column("label"), result.reasons) == (LABELS, {})


@pytest.mark.parametrize("name", IN_MEMORY)
def test_tables_in_memory(scanned, name):
    assert scanned(list(LABELS), labels=IN_MEMORY[name]).column("label") == LABELS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("photo,species\n", "has no rows"),
        (CSV.replace("None", '"None'), "line 4, has a quote"),
        (CSV.replace("None", "oak, red"), "line 4, has 3 cells"),
        (CSV.encode() + "a1.jpg,thé".encode("cp1252"), "Name it with --text-encoding"),
        (b"PK\3\4\0\0", "Save it as CSV"),
        (b"PAR1 and no more", "damaged Parquet"),
        ('[{"photo": "a1.jpg",}]', "line 1, column 21"),
        ('{"a1.jpg": "x", "a1.jpg": "y"}', "twice"),
        ("[" * 100_000, "nested too deeply"),
        (json.dumps({"images": RECORDS, "categories": [{"id": 1}]}), "several tables"),
        ("photo,species\nz9.jpg,oak\n", "names any of the images"),
        ("\n".join(LABELS), "no column of labels"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_table_that_cannot_be_read_says_why(scanned, content, message):
    with pytest.raises(DataError, match=message):
        scanned(list(LABELS), {"table": content}, labels="table")


def test_a_table_past_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate(8 * limits.TABLE_BYTES)

    def cap_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    images = lay(tmp_path / "in", list(LABELS))
    done = cli("convert", images, tmp_path / "out", "--labels", tmp_path / "huge.csv", preexec_fn=cap_memory)
    assert done.returncode == 1
    assert "8.0 GiB, and a table may have 1.0 GiB" in done.stderr


# No label can spell one of these, which would make two columns of paths.
NAMES = ["a0.jpg", "b, c.jpg", 'the "d".png', "e;f's.jpg", "g|h.jpg", "猫0.jpg"]
TEXTS = st.text(st.sampled_from("ab1 ,;|\t\n\"'\\#é猫"), min_size=1, max_size=8).map(
    lambda text: f"x{text}".strip()
)


@settings(max_examples=300, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    rows=st.dictionaries(st.sampled_from(NAMES), TEXTS, min_size=1),
    delimiter=st.sampled_from(",;\t| "),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    line_end=st.sampled_from(["\r\n", "\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    header=st.booleans(),
    order=st.sampled_from([1, -1]),
)
@pytest.mark.slow
def test_what_the_csv_module_writes_is_read_back(
    scanned, rows, delimiter, quoting, line_end, encoding, header, order
):
    file = io.StringIO(newline="")
    writer = csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=line_end)
    writer.writerows(row[::order] for row in [("file", "kind")] * header + list(rows.items()))
    table = {"table.csv": file.getvalue().encode(encoding)}
    assert (
        scanned(dict.fromkeys(NAMES, b""), table, labels="table.csv", task="classification").column("label")
        == rows
    )


@pytest.mark.parametrize(("name", "encoding"), [("берёза", "cp1251"), ("松", "gbk"), ("NG品", "cp932")])
def test_another_code_page_is_never_read_without_a_word(scanned, name, encoding):
    files = {"t.csv": f"file,label\na.jpg,{name}\nb.jpg,oak\n".encode(encoding)}
    try:
        said = scanned(["a.jpg", "b.jpg"], files, labels="t.csv").warnings
    except DataError as problem:
        said = str(problem)
    misread = name.encode(encoding).decode("cp1252")
    assert f"t.csv was read as Windows-1252, which gives names such as {misread!r}" in said
    assert ("looks garbled" in said) == (encoding != "cp932")
    named = scanned([], labels="t.csv", text_encoding=encoding)
    assert (named.column("label"), named.warnings) == ({"a.jpg": name, "b.jpg": "oak"}, "")
