"""A worker process: runs the tasks that come in on stdin, and replies on stdout."""

import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from importlib import import_module
from typing import IO, Any

from imagerecords import own_process
from imagerecords.errors import ImageRecordsError

READY = "ready"

_has_alarm = False


def serve(module: str) -> None:
    """Runs tasks until the parent is gone. `module` is the one that holds the first work."""
    global _has_alarm
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a codec prints must not end up among the replies.
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    if module.startswith("imagerecords.stages."):
        own_process.hide_pandas()
    import_module(module)  # This comes before READY, so that a broken install does not pass for a bad file.
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    if _has_alarm := hasattr(signal, "alarm"):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    _send(replies, READY)
    while True:
        work, task = requests.get()
        try:
            reply = work(task)
        except (ImageRecordsError, OSError) as problem:
            reply = problem
        except Exception:
            reply = RuntimeError(f"A worker failed:\n{traceback.format_exc()}")
        allow(0)
        _send(replies, reply)


def _send(replies: IO[bytes], reply: object) -> None:
    try:
        replies.write(pickle.dumps(reply))
        replies.flush()
    except BrokenPipeError:  # The parent is gone.
        os._exit(0)


def _listen(requests: "queue.SimpleQueue[Any]") -> None:
    """Ends the process when the parent is gone, even in the middle of a task."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    except (EOFError, pickle.UnpicklingError):
        os._exit(0)
    except Exception:
        traceback.print_exc()
        os._exit(1)


def allow(seconds: int) -> None:
    """Ends this worker in so many seconds, unless it is called again. 0 lifts the limit.

    The alarm has no handler, so the kernel ends the process, even inside a codec that never returns.
    In any process but a worker, this does nothing.
    """
    if _has_alarm:
        signal.alarm(seconds)
