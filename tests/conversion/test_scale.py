"""The starting machine's work, on more text than one plain Arrow array holds."""

from dataclasses import dataclass

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import imagerecords
from benchmarks.programs.made_up_listing import Listing, answer
from helpers import lay, shard_bytes
from imagerecords.api import conversion, run
from imagerecords.dataset import catalog
from imagerecords.options import Options
from imagerecords.runners import opening
from imagerecords.runners.driver import Driver
from imagerecords.sources.base import Entry
from imagerecords.stages.inputs import output_at
from imagerecords.stages.job import Job
from imagerecords.storage import Location

FILES, PATH_BYTES = 2**14, 2**17 + 500


@dataclass(frozen=True)
class LongPaths(Listing):
    def entries(self, enter):
        for number in range(self.files):
            yield Entry(f"{'ab'[number % 2]}/{number:05}{'x' * PATH_BYTES}.jpg", 1000, 1)


class Workers(Driver):
    def map(self, work, tasks, at_once=None):
        return map(answer, tasks)


class NoWorkers(Driver):
    def map(self, work, tasks, at_once=None):
        raise AssertionError("A rerun has nothing to do.")


@pytest.mark.slow
@pytest.mark.skipif(psutil.virtual_memory().total < 14 << 30, reason="It needs 9 GB of memory.")
def test_paths_may_add_up_to_more_than_2_gib(tmp_path, monkeypatch):
    def convert(workers):
        monkeypatch.setattr(opening, "LocalPool", lambda _: workers)
        options = Options.from_mapping({"split": "train=1"})
        job = Job(source=LongPaths(FILES), output=output_at(tmp_path, options), options=options)
        with job.output.claim():
            return conversion.run_job(job)

    first = convert(Workers())
    assert first.class_counts == [FILES // 2] * 2
    assert first.summary.findings["exact_duplicates"] > FILES // 25
    assert convert(NoWorkers()) == first

    file = pq.ParquetFile(tmp_path / "catalog.parquet")
    last = file.read_row_group(file.num_row_groups - 1)["path"]
    assert (file.metadata.num_rows, last.type) == (FILES, pa.string())
    assert last[-1].as_py() == f"b/{FILES - 1}{'x' * PATH_BYTES}.jpg"


@pytest.fixture
def convert(tmp_path):
    """Converts a set that has text in every kind of column."""
    images = lay(tmp_path / "in", [f"{number}.jpg" for number in range(30)])
    rows = [
        f'{{"file": "{n}.jpg", "label": "{"ab"[n % 2]}", "site": "s{n // 2}", "tags": ["t{n}", "u"]}}'
        for n in range(29)
    ]
    table = lay(tmp_path, {"labels.jsonl": "\n".join(rows)}) / "labels.jsonl"
    options = {"labels": table, "group_by": "site", "keep_column": ["site", "tags"], "shard_size": "5KB"}
    return lambda out: imagerecords.convert(images, out, label_column="label", **options)


def test_text_is_large_in_memory_and_plain_in_the_file(convert, tmp_path, monkeypatch):
    def text_types(schema):
        types = (f.type.value_type if pa.types.is_list(f.type) else f.type for f in schema)
        return {str(each) for each in types if str(each).endswith(("string", "binary"))}

    held, write = [], catalog.write_catalog
    monkeypatch.setattr(catalog, "write_catalog", lambda table, to: (held.append(table), write(table, to)))
    convert(tmp_path / "out")
    read = catalog.read_catalog(Location.of(tmp_path / "out"))
    assert text_types(held[0].schema) == text_types(read.schema) == {"large_string", "large_binary"}
    assert text_types(pq.read_schema(tmp_path / "out/catalog.parquet")) == {"string", "binary"}
    assert read["meta/tags"][0].as_py() == ["t0", "u"]


def test_a_catalog_in_many_row_groups_serves_a_rerun(convert, tmp_path, monkeypatch):
    whole, parted = tmp_path / "whole", tmp_path / "parted"
    convert(whole)
    monkeypatch.setattr(catalog, "_ROW_GROUP_BYTES", 2000)
    convert(parted)
    assert pq.ParquetFile(parted / "catalog.parquet").num_row_groups > 3
    assert pq.read_table(parted / "catalog.parquet").equals(pq.read_table(whole / "catalog.parquet"))

    monkeypatch.setattr(opening, "LocalPool", lambda _: NoWorkers())
    monkeypatch.setattr(run, "render", None)  # The report stands too.
    convert(parted)
    assert len(shard_bytes(parted)) > 3
    assert shard_bytes(parted) == shard_bytes(whole)
    imagerecords.verify(parted)


def test_a_rerun_mends_a_catalog_that_lacks_a_column_of_the_records(convert, tmp_path):
    convert(tmp_path / "out")
    file = tmp_path / "out/catalog.parquet"
    sound = file.read_bytes()
    pq.write_table(pq.read_table(file).drop(["meta/site"]), file)
    convert(tmp_path / "out")
    assert file.read_bytes() == sound
