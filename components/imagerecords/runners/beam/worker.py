"""What a Beam worker does with the number of a task, and the folder that tasks and results pass through.

The job's graph then holds a number for each task and nothing else, and results arrive while it runs.
"""

import hmac
import os
import pickle
import re
import secrets
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from apache_beam.metrics import Metrics

from imagerecords.errors import DataError, UsageError
from imagerecords.runners.pool import LocalPool
from imagerecords.storage import Location, prefetch
from imagerecords.version import __version__

_SIGNATURE_BYTES = 32
# A worker that cannot use the exchange has only the runner's own report of a failure to speak through.
_REFUSAL = re.compile(r"imagerecords-refusal:([0-9a-f]+)")

_idle_pools: list[LocalPool] = []


@dataclass(frozen=True)
class Exchange:
    """What all the tasks of a job share."""

    folder: Location
    paths: tuple[str, ...]
    """What is on the launcher's disks, and so must be mounted on the worker too."""
    version: str
    key: bytes = field(default_factory=secrets.token_bytes, repr=False)
    """Signs each file, so that one that is half written, or not this job's, is never unpickled."""

    def put_tasks(self, tasks: Iterable[object]) -> int:
        """Numbers the tasks from 0, and returns how many there are."""
        self._results.make_folder()
        numbered = ((self._task(number), task) for number, task in enumerate(tasks))
        return len(prefetch.each(lambda each: self._write(*each), numbered, remote=True))

    def task(self, number: int) -> Any:
        if (task := self._read(self._task(number))) is None:
            raise DataError(f"{self._task(number)} is damaged. Run the same command, which resumes.")
        return task

    def put_result(self, number: int, result: object) -> None:
        """Stores a result. Each attempt at a task writes a file of its own."""
        self._write(self._results / f"{number}.{uuid.uuid4().hex}", result)

    def take_results(self, waiting: set[int]) -> Iterator[Any]:
        """Yields one result for each waiting task that has any by now. Those tasks leave `waiting`."""
        files = list(self._results.children())

        def take(file: Location) -> Any:
            if (result := self._read(file)) is not None:
                file.remove()  # Keeps each listing short.
            return result

        for file, result in zip(files, prefetch.ahead(take, files), strict=True):
            if result is not None and (number := int(file.name.partition(".")[0])) in waiting:
                waiting.remove(number)
                yield result

    def stop(self) -> None:
        """Tells the workers to pass over the tasks that are left."""
        (self.folder / "stop").write_bytes(b"")

    @property
    def is_stopped(self) -> bool:
        return (self.folder / "stop").exists()

    @property
    def _results(self) -> Location:
        return self.folder / "results"

    def _task(self, number: int) -> Location:
        return self.folder / f"{number}.task"

    def _write(self, file: Location, value: object) -> None:
        data = pickle.dumps(value)
        file.write_bytes(hmac.digest(self.key, data, "sha256") + data)

    def _read(self, file: Location) -> Any:
        content = file.read_bytes()
        signature, data = content[:_SIGNATURE_BYTES], content[_SIGNATURE_BYTES:]
        is_whole = hmac.compare_digest(signature, hmac.digest(self.key, data, "sha256"))
        return pickle.loads(data) if is_whole else None


def run_task(number: int, exchange: Exchange) -> None:
    """Leaves the task's result, or the error that it raised, in the exchange. It may be called again."""
    _check_fitness(exchange)
    try:
        if exchange.is_stopped:
            return
        result = _attempt(exchange, number)
        exchange.put_result(number, result)
    except UsageError as problem:  # Any other failure is left to the runner, which tries again.
        raise _refusal(f"On Beam's workers: {problem}") from None
    for name, amount in getattr(result, "counters", {}).items():
        Metrics.counter("imagerecords", name).inc(amount)


def refusal_in(report: str) -> UsageError | None:
    """Finds a worker's refusal in whatever a runner has made of it."""
    found = _REFUSAL.search(report)
    return UsageError(bytes.fromhex(found[1]).decode()) if found else None


def end_idle_processes() -> None:
    with suppress(IndexError):
        while True:
            _idle_pools.pop().close()


def _attempt(exchange: Exchange, number: int) -> object:
    """Runs a task in another process, so that a file that crashes or hangs a codec ends no worker or job.

    The process outlives the bundle, since some runners make a bundle of every task.
    """
    try:
        pool = _idle_pools.pop()
    except IndexError:
        pool = LocalPool(1)
    try:
        work, task = exchange.task(number)
        (result,) = pool.map(work, [task])
    except Exception as problem:
        return problem
    finally:
        _idle_pools.append(pool)
    return result


def _check_fitness(exchange: Exchange) -> None:
    if exchange.version != __version__:
        raise _refusal(
            f"Beam's workers have imagerecords {__version__}, and this is {exchange.version}. "
            "Put the same version in their image, or restart them without one."
        )
    for path in exchange.paths:
        if not is_mounted(path):
            raise _refusal(
                f"Beam's workers cannot see {path}. Mount it on every worker under that very path, "
                "or give s3:// or gs:// addresses for the images, the output and any --cache-dir."
            )


def _refusal(message: str) -> RuntimeError:
    """Makes an error that carries the message in hex, which survives any runner's quoting."""
    return RuntimeError(f"{message} (imagerecords-refusal:{message.encode().hex()})")


def is_mounted(path: str) -> bool:
    """Tells whether the path is there. An empty folder is a mount point with nothing mounted on it."""
    try:
        with os.scandir(path) as children:
            return next(children, None) is not None
    except OSError:
        return os.path.isfile(path)
