"""Conversions on a real Dask cluster on loopback, whose processes do not have our package."""

import os
import signal
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest

import imagerecords
from beam_rigs import SHARDED, Register, RegisteringSource, convert_source, dataset_bytes
from imagerecords.errors import UsageError

pytestmark = pytest.mark.slow

BEAM = metadata.version("apache-beam")
IS_TOO_OLD = BEAM.startswith("2.59.")
needs_new_beam = pytest.mark.skipif(
    IS_TOO_OLD, reason=f"DaskRunner fails on Beam {BEAM}, which TFX 1.16 needs; this runs with TFX 1.21"
)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler, and a way to top its workers up to two."""
    from distributed import Client

    home = tmp_path_factory.mktemp("dask")
    file = home / "scheduler.json"
    # -S leaves out the .pth file through which this environment finds the checkout.
    paths = os.pathsep.join([sysconfig.get_path("purelib"), str(Path(__file__).parents[1] / "support")])
    python, environment = [sys.executable, "-S"], os.environ | {"PYTHONPATH": paths}
    lacking = subprocess.run([*python, "-c", "import imagerecords"], env=environment, capture_output=True)
    assert b"No module named 'imagerecords'" in lacking.stderr
    processes = []

    def start(role, *flags):
        common = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        command = [*python, "-m", f"distributed.cli.dask_{role}", f"--scheduler-file={file}", *common, *flags]
        processes.append(subprocess.Popen(command, cwd=home, env=environment))

    def two_workers():
        while len(alive := [each for each in processes[1:] if each.poll() is None]) < 2:
            start("worker", "--nthreads=1", "--no-nanny", f"--local-directory={home}")
        with Client(scheduler_file=str(file), timeout=90) as client:
            client.wait_for_workers(2, timeout=90)
        return alive

    try:
        start("scheduler", "--port=0")
        yield SimpleNamespace(
            flags=["--runner=DaskRunner", f"--dask_scheduler_file={file}"], two_workers=two_workers
        )
    finally:
        for process in processes:
            process.kill()
            process.wait()


@needs_new_beam
def test_both_workers_work_in_both_stages(cluster, images, local_bytes, tmp_path):
    workers, register = {each.pid for each in cluster.two_workers()}, Register(tmp_path / "register")
    source = RegisteringSource(str(images), register=str(register.folder))

    convert_source(source, tmp_path / "out", register, beam_arg=cluster.flags, **SHARDED)

    assert register.workers("Checking") == register.workers("Writing") == workers
    assert dataset_bytes(tmp_path / "out") == local_bytes


@needs_new_beam
def test_an_output_that_the_workers_cannot_see_is_named(cluster, images, tmp_path, monkeypatch):
    cluster.two_workers()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=r"^Beam's workers cannot see /proc/self/cwd/out\. Mount it"):
        imagerecords.convert(images, "/proc/self/cwd/out", beam_arg=cluster.flags)


@needs_new_beam
def test_the_run_survives_the_killing_of_a_worker(cluster, images, local_bytes, tmp_path):
    victim, register = cluster.two_workers()[0], Register(tmp_path / "register")
    source = RegisteringSource(str(images), register=str(register.folder), victim=victim.pid)

    convert_source(source, tmp_path / "out", register, beam_arg=cluster.flags, **SHARDED)

    assert victim.poll() == -signal.SIGKILL
    assert dataset_bytes(tmp_path / "out") == local_bytes
    assert not (tmp_path / "out" / ".imagerecords-work").exists()


@pytest.mark.skipif(not IS_TOO_OLD, reason="needs the Beam of TFX 1.16")
def test_an_old_beam_is_refused_up_front(images, tmp_path):
    with pytest.raises(UsageError, match=f"DaskRunner needs Beam .* and this is {BEAM}"):
        imagerecords.convert(images, tmp_path / "out", beam_arg="--runner=DaskRunner")
