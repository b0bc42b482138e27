"""A conversion on real Spark, in local mode, through the PySparkRunner of the package beam-pyspark-runner.

That is not Beam's own SparkRunner, which takes its jobs through a job server that Beam downloads.
"""

import sys
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

import imagerecords
from beam_rigs import SHARDED, Register, RegisteringSource, convert_source, dataset_bytes, lay_mixed

RUNNER = "--runner=beam_pyspark_runner.pyspark_runner.PySparkRunner"


@pytest.fixture
def spark(monkeypatch):
    """A session on loopback, which the runner then finds and uses."""
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "support"))
    with SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate() as session:
        yield session


@pytest.mark.pool
def test_spark_writes_the_bytes_that_the_pool_does(spark, tmp_path):
    images, register = lay_mixed(tmp_path / "photos"), Register(tmp_path / "register")
    imagerecords.convert(images, tmp_path / "pool", workers=2, **SHARDED)
    source = RegisteringSource(str(images), register=str(register.folder), workers=1)

    convert_source(source, tmp_path / "spark", register, beam_arg=[RUNNER], **SHARDED)

    assert dataset_bytes(tmp_path / "spark") == dataset_bytes(tmp_path / "pool")
    for stage in ("Checking", "Writing"):
        programs = [Path(f"/proc/{worker}/cmdline").read_text() for worker in register.workers(stage)]
        assert programs and all("pyspark.daemon" in each for each in programs)
