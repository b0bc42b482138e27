"""Ends a worker process that spends too long on one file.

The alarm has no handler, so the kernel ends the process, even inside a codec that never returns.
"""

import signal

_enabled = False


def enable() -> None:
    """Only for a process that is ours alone, and whose parent will notice its end."""
    global _enabled
    _enabled = hasattr(signal, "alarm")
    if _enabled:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])


def allow(seconds: int) -> None:
    """Starts the time anew. 0 stops it."""
    if _enabled:
        signal.alarm(seconds)
