"""`map_rows` on a driver whose workers die on cue."""

from typing import NamedTuple

import numpy as np
import pytest

from imagerecords.errors import DataError
from imagerecords.runners.driver import ATTEMPTS, Driver, Lost, in_batches, map_rows
from imagerecords.runners.progress import Progress


class Task(NamedTuple):
    rows: np.ndarray
    is_lost: bool = False


class Dying(Driver):
    """Loses the tasks that hold one of these rows, so many times in all."""

    def __init__(self, rows, times):
        self.rows, self.times, self.tasks = rows, times, 0

    def map(self, work, tasks, at_once=None):
        for task in tasks:
            self.tasks += 1
            dies = self.times > 0 and np.isin(task.rows, self.rows).any()
            self.times -= dies
            yield Lost(task, "Killed", timed_out=False) if dies else work(task)


def give_up(lost):
    raise DataError(lost.how)


def run(driver, on_lost, *, row_by_row):
    batches = in_batches(np.arange(100), 4)
    return list(
        map_rows(lambda task: task, Task, batches, on_lost, driver, Progress(), row_by_row=row_by_row)
    )


def test_only_the_row_to_blame_is_lost():
    results = run(Dying([5], times=99), lambda lost: Task(lost.task.rows, is_lost=True), row_by_row=True)
    assert [each.rows.tolist() for each in results if each.is_lost] == [[5]]
    assert sorted(row for each in results for row in each.rows) == list(range(100))


def test_a_whole_batch_is_retried_until_the_attempts_run_out():
    results = run(Dying([5], times=ATTEMPTS - 1), give_up, row_by_row=False)
    assert (len(results), results[-1].rows.tolist()) == (25, [4, 5, 6, 7])
    with pytest.raises(DataError, match="Killed"):
        run(Dying([5], times=ATTEMPTS), give_up, row_by_row=False)


def test_workers_that_always_die_end_the_run_early():
    with pytest.raises(DataError, match="Killed"):
        run(driver := Dying(range(100), times=99), give_up, row_by_row=False)
    assert driver.tasks == ATTEMPTS + 1
