"""What runs the tasks of a parallel stage."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Lost(Generic[Task]):
    """Stands for the result of a task whose worker died."""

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


# Decoding, flattening and encoding an image holds a few copies of it.
BYTES_PER_PIXEL = 16
