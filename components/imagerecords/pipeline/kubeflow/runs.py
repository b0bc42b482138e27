"""A run that was sent to Kubeflow or Vertex, and how it is followed to its end."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from imagerecords.errors import DataError, ImageRecordsError
from imagerecords.pipeline.kubeflow.spec_file import SpecFile

POLL_SECONDS = 10.0
# In this time, a port-forward or an API server can be started again.
_MAX_SILENT_SECONDS = 300


@dataclass(frozen=True, kw_only=True)
class Request:
    """What `imagerecords submit` asks for. Its flags describe the fields."""

    spec: SpecFile
    arguments: Mapping[str, Any]
    name: str
    cron: str | None
    service_account: str | None
    host: str | None
    token: str | None
    experiment: str | None
    namespace: str | None
    cookie: str | None
    project: str | None
    region: str | None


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


class Client(ABC):
    """Sends one request to a platform, and follows its run."""

    def __init__(self, request: Request) -> None:
        self.request = request

    @abstractmethod
    def submit(self) -> Submission:
        """Starts a run, or schedules runs."""

    @abstractmethod
    def status(self, id: str) -> RunStatus: ...

    def follow(self, run: Submission) -> Iterator[RunStatus]:
        """Yields the run's status each time that it changes, until the run has ended."""
        told, answered = None, time.monotonic()
        while True:
            try:
                status = self.status(run.id)
            except ImageRecordsError as problem:
                if time.monotonic() - answered > _MAX_SILENT_SECONDS:
                    raise DataError(
                        f"Lost sight of the run, which may still be going: see {run.url or run.id} before "
                        f"you submit it again. {problem}"
                    ) from None
            else:
                answered = time.monotonic()
                if status.describe() != told:
                    told = status.describe()
                    yield status
                if status.has_ended:
                    return
            time.sleep(POLL_SECONDS)
