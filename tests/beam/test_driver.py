"""Conversions on Beam's FnApiRunner."""

import os
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import imagerecords
from annotated import SETS, Converted
from beam_rigs import SHARDED, RefusingSource, Register, RegisteringSource, convert_source, dataset_bytes
from faulty_sources import FaultySource
from helpers import catalog, cli, lay, photo, shard_bytes
from imagerecords.errors import DataError, UsageError
from imagerecords.runners.beam.worker import Exchange
from imagerecords.sources.folder import FolderSource
from imagerecords.storage import Location
from sources.packing import pack_in_code_page

pytestmark = pytest.mark.slow

LOCAL = "--runner=FnApiRunner"
RECORDING = "--runner=beam_runners.Recording"


def test_two_processes_share_both_stages_and_write_the_same_bytes(images, local_bytes, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "support"), prepend=os.pathsep)
    register = Register(tmp_path / "register")
    flags = [LOCAL, "--direct_running_mode=multi_processing", "--direct_num_workers=2"]
    source = RegisteringSource(str(images), register=str(register.folder))

    convert_source(source, tmp_path / "out", register, beam_arg=flags, **SHARDED)

    assert dataset_bytes(tmp_path / "out") == local_bytes
    for stage in ("Checking", "Writing"):
        assert len(register.workers(stage) - {os.getpid()}) == 2


def test_the_command_prints_what_it_does_without_beam(images, local_bytes, tmp_path):
    out = tmp_path / "out"
    done = cli("convert", images, out, "--shard-size=12k", "--beam-arg=--runner=DirectRunner")

    assert done.returncode == 0, done.stderr
    assert dataset_bytes(out) == local_bytes
    assert done.stderr == cli("convert", images, tmp_path / "local", "--shard-size=12k").stderr
    assert not (out / ".imagerecords-work").exists()


def test_each_stage_is_a_small_job_with_counters_and_our_package(images, tmp_path, jobs):
    info = imagerecords.convert(images, tmp_path / "out", beam_arg=[RECORDING, "--job_name=pets"], **SHARDED)

    inspect, write = jobs
    shards = shard_bytes(tmp_path / "out")
    assert inspect.counters == {"files_checked": 122, "files_rejected": 1}
    assert write.counters == {
        "shards_written": len(shards),
        "records_written": info.summary.written,
        "bytes_written": sum(map(len, shards.values())),
    }
    assert [job.options["job_name"] for job in jobs] == ["pets-inspect", "pets-write"]
    assert all("imagerecords/runners/beam/worker.py" in job.shipped for job in jobs)
    assert all(job.graph_bytes < 30_000 for job in jobs)


def test_a_rerun_and_flags_without_a_runner_start_no_job(images, tmp_path, jobs):
    imagerecords.convert(images, tmp_path / "out", beam_arg="--job_name=pets", exclude="*/broken.jpg")
    imagerecords.convert(images, tmp_path / "out", beam_arg=RECORDING, exclude="*/broken.jpg")
    assert jobs == []


def test_retried_bundles_do_no_harm(images, local_bytes, tmp_path, monkeypatch):
    attempts, put = [], Exchange.put_result
    monkeypatch.setattr(Exchange, "put_result", lambda *args: attempts.append(args[:2]) or put(*args))

    imagerecords.convert(images, tmp_path / "out", beam_arg="--runner=beam_runners.Retrying", **SHARDED)

    assert len(attempts) == 2 * len(set(attempts)) > 0
    assert dataset_bytes(tmp_path / "out") == local_bytes
    assert len(catalog(tmp_path / "out")) == 122


def test_archives_and_arrays_give_the_same_bytes(images, tmp_path):
    with tarfile.open(tmp_path / "pets.tar.gz", "w:gz") as archive:
        archive.add(images, "pets")
    arrays = np.arange(40 * 4 * 4, dtype="float32").reshape(40, 4, 4)
    for name, flags in (("beam", LOCAL), ("local", None)):
        imagerecords.convert(tmp_path / "pets.tar.gz", tmp_path / f"tar-{name}", size="16x16", beam_arg=flags)
        imagerecords.write_arrays(arrays, [0, 1] * 20, tmp_path / f"arrays-{name}", beam_arg=flags)
    for kind in ("tar", "arrays"):
        assert dataset_bytes(tmp_path / f"{kind}-beam") == dataset_bytes(tmp_path / f"{kind}-local")


def test_workers_read_a_zip_whose_encoding_is_named(tmp_path):
    archive = pack_in_code_page(tmp_path / "a.zip", {f"{name}/1.jpg": photo(name) for name in "狗鸟"}, "gbk")
    dataset = imagerecords.convert(archive, tmp_path / "out", text_encoding="gbk", beam_arg=LOCAL)
    assert (dataset.class_names, dataset.summary.written) == (["狗", "鸟"], 2)


def test_a_file_that_crashes_or_hangs_a_codec_costs_only_itself(tmp_path):
    names = [f"{name}/{i}.jpg" for name in ("cat", "dog") for i in range(10)]
    source = FaultySource(str(lay(tmp_path / "in", [*names, "cat/1 crash.jpg", "dog/1 hang.jpg"])))
    info = convert_source(source, tmp_path / "out", beam_arg=LOCAL, file_timeout=3)
    assert (info.summary.written, info.summary.rejected) == (20, {"crashed": 1, "timed_out": 1})


def test_too_many_rejects_fail_the_run_before_the_write_job(tmp_path, jobs):
    images = lay(tmp_path / "in", {f"{name}/{i}.jpg": b"\xff\xd8\xff" for name in "ab" for i in range(20)})
    with pytest.raises(DataError, match="--max-bad"):
        imagerecords.convert(images, tmp_path / "out", beam_arg=RECORDING, max_bad=0)
    assert len(jobs) == 1
    assert not (tmp_path / "out").exists()


def test_an_error_of_ours_comes_back_as_itself(images, tmp_path):
    with pytest.raises(UsageError, match=r"^Give 'another' key\.$"):
        convert_source(RefusingSource(str(images)), tmp_path / "out", beam_arg=LOCAL)


def test_a_failed_job_is_one_plain_message(images, tmp_path):
    with pytest.raises(DataError, match=r"inspect job on beam_runners\.Failing failed: Quota exceeded\. The"):
        imagerecords.convert(images, tmp_path / "out", beam_arg="--runner=beam_runners.Failing")


def test_workers_with_another_version_are_refused(images, tmp_path, monkeypatch):
    monkeypatch.setattr("imagerecords.runners.beam.worker.__version__", "0.0.1")
    with pytest.raises(UsageError, match=r"workers have imagerecords 0\.0\.1, and this is"):
        convert_source(FolderSource(str(images)), tmp_path / "out", beam_arg=LOCAL)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("is_mount_point", [False, True])
def test_images_that_the_workers_cannot_see_are_not_taken_for_bad_ones(tmp_path, monkeypatch, is_mount_point):
    lay(tmp_path / "Zoë's", ["cat/1.jpg", "dog/1.jpg"])
    (tmp_path / "elsewhere" / ("Zoë's" if is_mount_point else "")).mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=r"^Beam's workers cannot see /proc/self/cwd/Zoë's\. Mount it"):
        imagerecords.convert(
            "/proc/self/cwd/Zoë's", tmp_path / "o", beam_arg="--runner=beam_runners.Elsewhere"
        )


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--runner=Nowhere"], "Unexpected pipeline runner: Nowhere"),
        (["--runner=no.such.Runner"], "No module named"),
        ([LOCAL, "--direct_num_workers=many"], "--direct_num_workers: invalid int value: 'many'$"),
        (["runner=FnApiRunner"], "as in --beam-arg=--runner="),
        (["--runner"], "with its value"),
    ],
)
def test_wrong_flags_are_refused_and_leave_nothing(images, tmp_path, flags, words):
    with pytest.raises(UsageError, match=words):
        imagerecords.convert(images, tmp_path / "out", beam_arg=flags)
    assert not (tmp_path / "out").exists()


def test_only_whole_results_of_this_job_are_taken_and_each_once(tmp_path):
    exchange = Exchange(Location.of(tmp_path), paths=(), version="")
    assert exchange.put_tasks(range(100, 300)) == 200
    assert exchange.task(199) == 299
    exchange.put_result(0, "cut short")
    (cut,) = (tmp_path / "results").iterdir()
    cut.write_bytes(cut.read_bytes()[:-1])
    replace(exchange, key=b"another job").put_result(1, "foreign")
    exchange.put_result(2, "twice")
    exchange.put_result(2, "twice")

    waiting = {0, 1, 2}
    assert list(exchange.take_results(waiting)) == ["twice"]
    assert waiting == {0, 1}


@pytest.mark.parametrize("task", SETS)
def test_boxes_and_masks_are_the_bytes_of_a_local_run(tmp_path, task):
    local = Converted(tmp_path, SETS[task], task=task)
    imagerecords.convert(local.images, tmp_path / "beam", task=task, beam_arg=[LOCAL])
    assert shard_bytes(tmp_path / "beam") == shard_bytes(local.out)
