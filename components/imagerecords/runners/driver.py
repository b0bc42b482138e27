"""The driver, which runs the tasks of a parallel stage, and `map_rows`, which retries those that die."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from imagerecords.runners.progress import Progress

Rows = NDArray[np.int64]

ATTEMPTS = 3
"""How often a task is run whose worker dies, and a file is inspected that keeps changing."""


class HasRows(Protocol):
    @property
    def rows(self) -> Rows: ...


Task = TypeVar("Task", bound=HasRows)
Result = TypeVar("Result", bound=HasRows)


@dataclass(frozen=True)
class Lost(Generic[Task]):
    """Takes the place of the result of a task whose worker died."""

    task: Task
    how: str
    timed_out: bool

    @property
    def counters(self) -> dict[str, int]:
        return {"tasks_lost": 1}


class Driver:
    """Runs the tasks one by one, in this process. A file that crashes a codec then crashes the caller."""

    workers_here = 1
    """How many tasks share this machine's memory, which is 0 if they run elsewhere."""

    def map(
        self, work: Callable[[Task], Result], tasks: Iterable[Task], at_once: int | None = None
    ) -> Iterator[Result | Lost[Task]]:
        """Yields the result of each task, in any order. Tasks and results hold only metadata."""
        return map(work, tasks)

    def expect(self, work: Callable[[Task], Result]) -> None:
        """Gets ready for work that will soon come."""

    def close(self) -> None:
        """Ends the workers."""


def map_rows(
    work: Callable[[Task], Result],
    make_task: Callable[[Rows], Task],
    batches: Iterable[Rows],
    on_lost: Callable[[Lost[Task]], Result],
    driver: Driver,
    progress: Progress,
    *,
    row_by_row: bool,
    at_once: int | None = None,
) -> Iterator[Result]:
    """Runs `work` on a task for each batch of rows, and yields the results in any order.

    Args:
        on_lost: Is given a task whose retry died too. It returns a result in its place, or raises.
        row_by_row: Retries a batch once, a row at a time, so that only the row to blame is lost. Otherwise
            it is retried whole, and the retries end early if every worker keeps dying.
    """
    attempts, pending = 2 if row_by_row else ATTEMPTS, list(batches)
    deaths = 0  # Since the last task that succeeded.
    most_deaths = ATTEMPTS * max(at_once or driver.workers_here, 1)
    for attempt in range(1, attempts + 1):
        if not pending:
            return
        tasks, pending = map(make_task, pending), []
        for result in driver.map(work, tasks, at_once):
            deaths = deaths + 1 if isinstance(result, Lost) else 0
            if isinstance(result, Lost):
                if attempt < attempts and (row_by_row or deaths <= most_deaths):
                    pending += in_batches(result.task.rows, 1) if row_by_row else [result.task.rows]
                    continue
                result = on_lost(result)
            progress.advance(len(result.rows))
            yield result


def in_batches(rows: Rows, size: int) -> list[Rows]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
