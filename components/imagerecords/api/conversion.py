"""One conversion, from any entry point."""

import errno
import logging
import os
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from imagerecords.api.run import check_ready, run_stages
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.errors import DataError
from imagerecords.options import Options
from imagerecords.runners.progress import Progress, bar_if_watched
from imagerecords.show.info import displayable
from imagerecords.sources.opening import Selection
from imagerecords.stages.inputs import open_job, output_at
from imagerecords.stages.job import Job
from imagerecords.storage import Location, PathLike
from imagerecords.wording import printable


def convert(images: PathLike | Sequence[PathLike], out: PathLike, **options: Any) -> DatasetInfo:
    """Turns the labelled images in a folder or archive into TFRecords in `out`, and describes them.

    `images` may also be a dataset, TFRecords or Parquet files, or a list of any of those.
    The keywords are the flags of `imagerecords convert`, with `_` for `-`. The images are only read.
    A dataset that is already in `out` stays whole until the new one is complete. Warnings go to the
    logger "imagerecords", and a terminal gets a progress bar.

    Raises:
        UsageError: An option or a path is wrong.
        DataError: The images or labels cannot make a dataset.
    """
    first, more = first_and_others(images)
    dataset = run(first, out, Options.from_mapping(options).with_inputs(more), progress=bar_if_watched())
    return displayable(log_warnings(dataset), out)


def first_and_others(images: PathLike | Sequence[PathLike]) -> tuple[PathLike, list[str]]:
    if isinstance(images, str | os.PathLike) or not isinstance(images, list | tuple) or not images:
        return cast(PathLike, images), []  # Opening it says what is wrong with anything else.
    return images[0], [Location.of(each).uri for each in images[1:]]


@contextmanager
def explain_lack_of_memory() -> Iterator[None]:
    """Turns running out of memory in the calling process into a DataError."""
    try:
        yield
    except (MemoryError, OSError) as problem:
        if isinstance(problem, OSError) and problem.errno != errno.ENOMEM:
            raise
        traceback.clear_frames(problem.__traceback__)  # They hold what filled the memory.
        raise DataError(
            "There is not enough memory for the list of files and their labels, which are held whole. Give "
            "the process more memory, or give a copy of the table with only the rows and columns that "
            "are needed. A dataset that was there is as it was."
        ) from None


@explain_lack_of_memory()
def run(
    images: PathLike | Selection,
    out: PathLike,
    options: Options,
    *,
    progress: Progress | None = None,
    for_training: bool = False,
) -> DatasetInfo:
    """Converts with parsed options. With `for_training`, there is always an eval, and no split is empty."""
    job = open_job(images, output_at(out, options, images), options, progress or Progress())
    with job.output.claim():
        return run_job(replace(job, for_training=for_training))


def run_job(job: Job) -> DatasetInfo:
    """Converts into an output that is claimed already."""
    check_ready(job.options)
    with run_stages(job) as result:
        return result.info


def log_warnings(dataset: DatasetInfo) -> DatasetInfo:
    """Logs the warnings, for callers that print no summary. They reach stderr unless logging is set up."""
    for warning in dataset.summary.warnings:
        logging.getLogger("imagerecords").warning("%s", printable(warning))
    return dataset
