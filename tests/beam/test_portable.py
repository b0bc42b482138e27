"""Beam's real clients for Flink, Spark, Prism and any portable runner, against Beam's own job service."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from apache_beam.utils.subprocess_server import pick_port

import imagerecords
import job_service
from beam_rigs import SHARDED, WaitingSource, convert_source, dataset_bytes, wait_for
from helpers import cli
from imagerecords.errors import UsageError

pytestmark = pytest.mark.slow

LOOPBACK = "--environment_type=LOOPBACK"


def flags_for(runner, folder, launcher=None):
    launcher = launcher or job_service.launcher(folder)
    if runner == "Prism":
        return ["--runner=PrismRunner", f"--prism_location={launcher}", LOOPBACK]
    (jar := folder / "empty.jar").touch()
    return [
        f"--runner={runner}Runner",
        f"--{runner.lower()}_job_server_jar={jar}",
        f"--job_server_java_launcher={launcher}",
        LOOPBACK,
    ]


def test_the_command_runs_both_stages_through_one_flink_job_server(images, local_bytes, tmp_path):
    flags = [f"--beam-arg={flag}" for flag in flags_for("Flink", tmp_path)]
    done = cli("convert", images, tmp_path / "out", "--shard-size=12k", *flags)

    assert done.returncode == 0, done.stderr
    assert dataset_bytes(tmp_path / "out") == local_bytes
    assert len(job_service.started(tmp_path)) == 1


@pytest.mark.parametrize("runner", ["Spark", "Prism"])
def test_any_thread_may_convert_and_the_server_ends_with_the_call(images, local_bytes, tmp_path, runner):
    flags = flags_for(runner, tmp_path)
    with ThreadPoolExecutor() as threads:
        threads.submit(imagerecords.convert, images, tmp_path / "out", beam_arg=flags, **SHARDED).result()

    assert dataset_bytes(tmp_path / "out") == local_bytes
    assert (tmp_path / "stopped").exists()


def test_a_job_server_of_the_users_own_is_used_and_left_running(images, local_bytes, tmp_path):
    (port,) = pick_port(None)
    with subprocess.Popen([job_service.launcher(tmp_path), "--job-port", str(port)]) as server:
        try:
            for runner in ("PortableRunner", "FlinkRunner"):
                flags = [f"--runner={runner}", f"--job_endpoint=localhost:{port}", LOOPBACK]
                imagerecords.convert(images, tmp_path / runner, beam_arg=flags, **SHARDED)
                assert dataset_bytes(tmp_path / runner) == local_bytes
            assert server.poll() is None
        finally:
            server.kill()


# Beam's loopback workers report that their server has gone.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_ctrl_c_cancels_the_job_ends_the_server_and_the_run_resumes(images, local_bytes, tmp_path):
    def press_ctrl_c():
        wait_for(tmp_path / "working")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    (tmp_path / "launching").write_text(str(os.getpid()))
    source = WaitingSource(str(images), folder=str(tmp_path))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=press_ctrl_c, daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            convert_source(source, tmp_path / "out", beam_arg=flags_for("Flink", tmp_path), **SHARDED)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)

    assert (tmp_path / "cancelled").exists() and (tmp_path / "stopped").exists()
    imagerecords.convert(images, tmp_path / "out", **SHARDED)
    assert dataset_bytes(tmp_path / "out") == local_bytes


@pytest.fixture
def no_listing(monkeypatch):
    monkeypatch.setattr("imagerecords.api.run.scan", lambda _: pytest.fail("The files were listed."))


@pytest.mark.usefixtures("no_listing")
def test_what_the_job_server_lacks_is_said_before_the_listing(images, tmp_path):
    without_java = flags_for("Flink", tmp_path, launcher=tmp_path / "java")
    with pytest.raises(UsageError, match=r"cannot start the job server for FlinkRunner .*java.* needs Java"):
        imagerecords.convert(images, tmp_path / "out", beam_arg=without_java)
    with pytest.raises(UsageError, match="must specify a --job_endpoint"):
        imagerecords.convert(images, tmp_path / "out", beam_arg="--runner=PortableRunner")
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("no_listing")
def test_dataflow_without_its_libraries_is_refused_before_the_listing(images, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "apache_beam.runners.dataflow.internal.apiclient", None)
    monkeypatch.setattr("imagerecords.runners.beam.flags.Flags.refuse_local_paths", lambda *_: None)
    with pytest.raises(
        UsageError, match=r"Install them with: pip install 'apache-beam\[gcp\]==2\.\d+\.\d+'$"
    ):
        imagerecords.convert(images, tmp_path / "out", beam_arg="--runner=DataflowRunner")
