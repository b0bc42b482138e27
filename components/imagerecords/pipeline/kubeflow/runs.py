"""A run that was sent to Kubeflow or Vertex, and how it is followed to its end."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from imagerecords.errors import DataError, ImageRecordsError

POLL_SECONDS = 10.0
# In this time, a port-forward or an API server can be started again.
_MAX_SILENT_SECONDS = 300


@dataclass(frozen=True, kw_only=True)
class Request:
    arguments: Mapping[str, Any]
    name: str
    cron: str | None
    service_account: str | None


@dataclass(frozen=True, kw_only=True)
class Submission:
    id: str
    """The id of the run, or with a `cron`, of the schedule."""
    name: str
    cron: str | None
    url: str | None


@dataclass(frozen=True, kw_only=True)
class RunStatus:
    state: str
    """The platform's word in small letters, such as running, succeeded, failed or cancelled."""
    tasks: Mapping[str, str]
    """The state of each task that has one."""
    error: str

    @property
    def has_ended(self) -> bool:
        return self.state in ("succeeded", "failed", "cancelled", "skipped")

    def describe(self) -> str:
        """Returns the state, with the tasks that are running or that failed."""
        tasks = sorted(name for name, state in self.tasks.items() if state == self.state)
        is_telling = tasks and self.state in ("running", "failed")
        return f"{self.state} ({', '.join(tasks)})" if is_telling else self.state


class Platform(Protocol):
    def submit(self, request: Request) -> Submission: ...

    def status(self, id: str) -> RunStatus: ...


def follow(platform: Platform, run: Submission, on_change: Callable[[RunStatus], None]) -> RunStatus:
    """Returns the run's last status. Until then, it calls `on_change` with each new one."""
    told = None
    for status in _statuses(platform, run):
        if status.has_ended:
            break
        if status.describe() != told:
            told = status.describe()
            on_change(status)
    return status


def _statuses(platform: Platform, run: Submission) -> Iterator[RunStatus]:
    answered = time.monotonic()
    while True:
        try:
            status = platform.status(run.id)
        except ImageRecordsError as problem:
            if time.monotonic() - answered > _MAX_SILENT_SECONDS:
                raise DataError(
                    f"Lost sight of the run, which may still be going: see {run.url or run.id} before you "
                    f"submit it again. {problem}"
                ) from None
        else:
            answered = time.monotonic()
            yield status
        time.sleep(POLL_SECONDS)
