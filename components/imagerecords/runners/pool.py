"""The local driver: a pool of worker processes.

`multiprocessing` would either fork, which is unsafe once TensorFlow is loaded, or run the user's script
again in each worker, which breaks runner scripts that have no `__main__` guard.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple, cast

from imagerecords.errors import UsageError
from imagerecords.machine import default_workers
from imagerecords.runners.driver import Driver, Lost, Result, Task
from imagerecords.runners.worker import READY
from imagerecords.streams import child_has_stderr

_EARLY_WORKERS = 4
_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from imagerecords.runners.worker import serve; serve(sys.argv[1])"
)
_ENVIRONMENT = {
    # Each worker is one core's worth of work.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would hand each image's buffers back to the kernel, and fault them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


class LocalPool(Driver):
    """Starts workers as tasks need them. Closing it ends them at once."""

    def __init__(self, workers: int | None = None) -> None:
        self.workers_here = workers or default_workers()
        self._workers: list[_Worker] = []
        self._replies: queue.SimpleQueue[tuple[_Worker, Any]] = queue.SimpleQueue()

    def expect(self, work: Callable[[Task], Result]) -> None:
        """Starts the first few workers, which then do their imports while the files are listed."""
        for _ in range(min(self.workers_here, _EARLY_WORKERS)):
            self._start_worker(work)

    def map(
        self, work: Callable[[Task], Result], tasks: Iterable[Task], at_once: int | None = None
    ) -> Iterator[Result | Lost[Task]]:
        size = at_once or self.workers_here
        while len(self._workers) > size:  # They may still hold memory that the others are to have.
            self._workers.pop().stop()
        busy: dict[_Worker, Task] = {}
        for task in tasks:
            finished = [self._next_result(busy)] if len(busy) == size else []
            idle = [each for each in self._workers if each not in busy]
            worker = idle[0] if idle else self._start_worker(work)
            busy[worker] = task
            worker.send((work, task))
            yield from finished
        while busy:
            yield self._next_result(busy)

    def close(self) -> None:
        while self._workers:
            self._workers.pop().stop()

    def _start_worker(self, work: Callable[..., Any]) -> "_Worker":
        self._workers.append(_Worker(work.__module__, self._replies))
        return self._workers[-1]

    def _next_result(self, busy: dict["_Worker", Task]) -> Any:
        while True:
            worker, reply = self._replies.get()
            if isinstance(reply, _Death) and worker in self._workers:
                self._workers.remove(worker)
                worker.stop()
            if worker in busy:
                break
        task = busy.pop(worker)
        if isinstance(reply, BaseException):
            raise reply
        if not isinstance(reply, _Death):
            return reply
        if not reply.was_ready and reply.status > 0:
            raise UsageError(
                "A worker could not start, for the reason printed above. Reinstall imagerecords."
            )
        how = signal.strsignal(-reply.status) if reply.status < 0 else f"exit status {reply.status}"
        return Lost(task, str(how), timed_out=-reply.status == getattr(signal, "SIGALRM", None))


class _Death(NamedTuple):
    status: int
    was_ready: bool


class _Worker:
    def __init__(self, module: str, replies: "queue.SimpleQueue[tuple[_Worker, Any]]") -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _BOOTSTRAP, module, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if child_has_stderr() else subprocess.DEVNULL,
            env=os.environ | _ENVIRONMENT,
            start_new_session=True,  # Ctrl-C reaches the parent alone, which then ends the workers.
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        threading.Thread(target=self._forward_replies, args=(replies,), daemon=True).start()

    def send(self, request: object) -> None:
        with suppress(BrokenPipeError):  # The reply says that the worker is gone.
            self._requests.write(pickle.dumps(request))
            self._requests.flush()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(BrokenPipeError):
            self._requests.close()

    def _forward_replies(self, replies: "queue.SimpleQueue[tuple[_Worker, Any]]") -> None:
        was_ready = False
        with cast(IO[bytes], self._process.stdout) as pipe:
            try:
                was_ready = pickle.load(pipe) == READY
                while True:
                    replies.put((self, pickle.load(pipe)))
            except (EOFError, pickle.UnpicklingError):
                replies.put((self, _Death(self._process.wait(), was_ready)))
            except Exception as problem:
                replies.put((self, problem))
