"""After a kill at any moment, OUT is the old dataset, the new one, or plainly unfinished."""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import imagerecords
from helpers import lay, photo, shard_bytes
from imagerecords.dataset.opening import verify_dataset

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="finds workers in /proc")]

OPTIONS = {"size": "24x24", "shard_size": "40KiB", "workers": 2}
KILLS = 50 if os.environ.get("WHOLE_SWEEPS") else 6

# A clock would hardly ever hit the commit, so this kills the command at its n-th file operation.
KILL_AT_OPERATION = """
import os, sys
from imagerecords.cli import main
from imagerecords.storage import Location

left = int(sys.argv.pop(1))
def counted(operation):
    def run(*args):
        global left
        if (left := left - 1) == 0:
            os.kill(os.getpid(), 9)
        print("operation", operation.__name__, file=sys.stderr)
        return operation(*args)
    return run
for name in ("open_output", "make_folder", "move_to", "remove"):
    setattr(Location, name, counted(getattr(Location, name)))
main()
"""


def start(images, out, kill_at=-1):
    flags = [part for name, value in OPTIONS.items() for part in (f"--{name.replace('_', '-')}", str(value))]
    command = [sys.executable, "-c", KILL_AT_OPERATION, str(kill_at), "convert", images, out, *flags]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def contents(out):
    return shard_bytes(out), (out / "dataset.json").read_bytes(), (out / "catalog.parquet").read_bytes()


def workers_of(process):
    return [int(pid) for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.sweep
@pytest.mark.parametrize("over_older", [False, True])
def test_kill_at_seeded_moments(tmp_path, over_older):
    images, older, out = (
        lay(tmp_path / "in", [f"{i % 3}/{i}.jpg" for i in range(150)]),
        tmp_path / "older",
        tmp_path / "out",
    )
    imagerecords.convert(images, older, split="train=3,test=1", **OPTIONS)
    lay(images, [f"{i % 3}/{i}.jpg" for i in range(150, 200)])
    imagerecords.convert(images, tmp_path / "fresh", **OPTIONS)
    old, new = contents(older), contents(tmp_path / "fresh")

    def reset():
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(older, out) if over_older else out.mkdir()

    reset()
    started = time.monotonic()
    operations = re.findall(r"operation (\w+)", start(images, out).communicate()[1])
    duration, rng, seen = time.monotonic() - started, random.Random(over_older), set()
    # The last move is that of the manifest, so even a small sample meets every state.
    at_manifest = len(operations) - operations[::-1].index("move_to")
    at_operations = [1, at_manifest, len(operations)]
    at_operations += rng.sample(range(2, len(operations)), min(len(operations), KILLS // 2) - 2)
    for kill_at in at_operations + [-1] * (KILLS - len(at_operations)):
        reset()
        process = start(images, out, kill_at)
        if kill_at < 0:
            time.sleep(duration * rng.uniform(0.3, 1))
            process.kill()
        process.communicate()  # Ends only once the workers, which share its stderr, have ended too.
        if (out / "dataset.json").exists():
            assert contents(out) in ([old, new] if over_older else [new])
            assert not verify_dataset(out).problems
            seen.add("new" if contents(out) == new else "old")
        elif over_older or any(out.iterdir()):
            with pytest.raises(imagerecords.DataError, match="unfinished"):
                verify_dataset(out)
            with pytest.raises(imagerecords.DataError, match="unfinished"):
                imagerecords.load(out, "train")
            seen.add("unfinished")
        imagerecords.convert(images, out, **OPTIONS | {"workers": 1})
        assert contents(out) == new
        assert not (out / ".imagerecords-work").exists()
    assert seen == {"new", "unfinished"} | ({"old"} if over_older else set())


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_and_its_workers_without_waiting_for_them(tmp_path, stop):
    images = lay(tmp_path / "in", {f"{i % 2}/{i}.jpg": photo(i) for i in range(3000)})
    process = start(images, tmp_path / "out")
    while not any(tmp_path.glob("out/*/cache/*/*.facts")):
        assert process.poll() is None
        time.sleep(0.01)
    workers = workers_of(process)
    assert len(workers) == 2
    if stop == signal.SIGINT:
        for pid in workers:  # Stopped, they would keep a run that waits for them from ever ending.
            os.kill(pid, signal.SIGSTOP)
    process.send_signal(stop)
    errors = process.communicate(timeout=60)[1]
    assert "Traceback" not in errors
    assert stop == signal.SIGTERM or (process.returncode, "Run the same command" in errors) == (130, True)
    for _ in range(100):  # A process closes its files a moment before it is gone.
        time.sleep(0.02 * any(map(is_running, workers)))
    assert not any(map(is_running, workers))
    assert not (tmp_path / "out/dataset.json").exists()
