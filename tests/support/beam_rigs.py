"""Runners and sources that show what Beam did. Workers import this by its name."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from helpers import card, encode, lay, shard_bytes
from imagerecords.api import conversion
from imagerecords.errors import UsageError
from imagerecords.options import Options
from imagerecords.runners.progress import Progress
from imagerecords.sources.folder import FolderSource
from imagerecords.stages.job import Job
from imagerecords.stages.output import Output
from imagerecords.storage import Location

SHARDED = {"shard_size": "12k"}


def lay_mixed(folder):
    """120 photos that are stored as they are, an image that is transcoded, and a broken file."""
    lay(folder, [f"{name}/{i}.jpg" for name in ("cat", "dog") for i in range(60)])
    return lay(folder, {"cat/card.bmp": encode(card(), "BMP"), "dog/broken.jpg": b"not an image"})


def dataset_bytes(out):
    return shard_bytes(out) | {"manifest": Path(out, "dataset.json").read_bytes()}


def convert_source(source, out, progress=None, **options):
    output = Output(Location.of(out))
    with output.claim():
        job = Job(
            source=source,
            output=output,
            options=Options.from_mapping(options),
            progress=progress or Progress(),
        )
        return conversion.run_job(job)


class RefusingSource(FolderSource):
    def read(self, entry, limit=None):
        raise UsageError("Give 'another' key.")


class Register(Progress):
    """A folder in which each worker signs for each stage that it works in."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)

    def start(self, activity, total, unit="image"):
        (self.folder / "stage").write_text(activity)

    def finish(self):
        self.start("Reporting", None)

    @property
    def stage(self):
        return (self.folder / "stage").read_text()

    def sign(self, worker):
        (self.folder / f"{self.stage}.{worker}").touch()

    def workers(self, stage):
        return {int(file.suffix[1:]) for file in self.folder.glob(f"{stage}.*")}


@dataclass(frozen=True)
class RegisteringSource(FolderSource):
    """Holds each stage's first worker back until a second is at work, so speed does not decide the test."""

    register: str = ""
    workers: int = 2
    victim: int | None = None
    """The worker to kill in the middle of a shard."""

    def read(self, entry, limit=None):
        register = Register(self.register)
        if register.stage in ("Checking", "Writing"):
            worker = os.getppid()
            register.sign(worker)
            deadline = time.monotonic() + 90
            while len(register.workers(register.stage)) < self.workers:
                assert time.monotonic() < deadline, "no other worker came"
                time.sleep(0.05)
            if register.stage == "Writing" and worker == self.victim:
                os.kill(self.victim, signal.SIGKILL)
                os._exit(1)
        return super().read(entry, limit)


@dataclass(frozen=True)
class WaitingSource(FolderSource):
    """Says that a worker has begun, and holds it until the job is cancelled."""

    folder: str = ""

    def read(self, entry, limit=None):
        if os.getpid() != int(Path(self.folder, "launching").read_text()):
            Path(self.folder, "working").touch()
            wait_for(Path(self.folder, "cancelled"))
        return super().read(entry, limit)


def wait_for(file):
    deadline = time.monotonic() + 90
    while not file.exists():
        assert time.monotonic() < deadline, f"{file.name} never came"
        time.sleep(0.05)
