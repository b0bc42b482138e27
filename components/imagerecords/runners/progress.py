"""How a conversion tells its caller how far it is."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TextIO

from imagerecords.streams import is_watched
from imagerecords.wording import count


class Progress:
    """Shows nothing. Subclasses do."""

    def start(self, activity: str, total: int | None, unit: str = "image") -> None:
        """Begins a stage that has this many images to get through, if that is known."""

    def advance(self, files: int) -> None:
        """Counts files as done."""

    def say(self, line: str) -> None:
        """Tells of something between stages."""

    def finish(self) -> None:
        """Ends the stage, if one is under way."""


_SECONDS_BETWEEN_LINES = 10


class TerminalProgress(Progress):
    def __init__(self, file: TextIO | None = None) -> None:
        self._file = file  # By default, stderr.
        self._bar: Any = None
        self._activity = ""
        self._total: int | None = None
        self._done = 0
        self._started = self._last_line = 0.0

    def start(self, activity: str, total: int | None, unit: str = "image") -> None:
        self.finish()
        self._activity, self._total, self._done = activity, total, 0
        self._started = time.monotonic()
        if self._file.isatty() if self._file else is_watched():
            from tqdm import tqdm

            self._bar = tqdm(
                desc=activity, file=self._file, total=total, unit=f" {unit}s", leave=False, dynamic_ncols=True
            )
        else:
            self.say(activity if total is None else f"{activity} {count(total, unit)}")

    def advance(self, files: int) -> None:
        self._done += files
        if self._bar is not None:
            self._bar.update(files)
        elif time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            out_of = f" of {self._total:,}" if self._total else ""
            self.say(f"{self._activity}: {self._done:,}{out_of}{self._time_left()}")

    def finish(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _time_left(self) -> str:
        if not (self._total and 0 < self._done < self._total):
            return ""
        seconds = (time.monotonic() - self._started) * (self._total - self._done) / self._done
        hours, minutes = divmod(round(seconds / 60), 60)
        left = (
            f"{hours} h {minutes} min" if hours else f"{minutes} min" if seconds > 90 else f"{seconds:.0f} s"
        )
        return f", about {left} left"

    def say(self, line: str) -> None:
        print(line, file=self._file or sys.stderr)
        self._last_line = time.monotonic()


def bar_if_watched() -> Progress:
    """Returns the progress of a library call, which shows a bar on a terminal and logs nothing."""
    return TerminalProgress() if is_watched() else Progress()


current_progress: ContextVar[Progress | None] = ContextVar("current_progress", default=None)
"""Lets a caller in the same process watch a pipeline's step, since TFX can hand it only plain values."""


@contextmanager
def reporting_to(progress: Progress) -> Iterator[None]:
    token = current_progress.set(progress)
    try:
        yield
    finally:
        current_progress.reset(token)
        progress.finish()
