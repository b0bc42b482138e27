"""A pushed model's answers about any images. It needs TensorFlow, but not TFX."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords import serving
from imagerecords.checks.batch import Batch
from imagerecords.dataset import catalog, manifest, names
from imagerecords.dataset.example import bare_record
from imagerecords.errors import DataError, UsageError
from imagerecords.images.formats import SUFFIXES
from imagerecords.labels.arrays import ArrayLabels
from imagerecords.labels.types import NoLabel
from imagerecords.options import Options
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Reason
from imagerecords.runners.progress import Progress
from imagerecords.stages.inputs import open_temporary_job
from imagerecords.stages.run import scan_and_inspect
from imagerecords.storage import Location
from imagerecords.storage.folders import copy_file
from imagerecords.streams import diverted_output
from imagerecords.training import placement
from imagerecords.training.answer_files import Answer, AnswerFile, answer_file

_FILES_AT_ONCE = 256


@dataclass(frozen=True)
class Predicted:
    answered: int
    failed: list[str]
    """The paths of the files that could not be read."""
    model: Location
    file: AnswerFile


class _Images(NamedTuple):
    catalog: pa.Table
    rows: catalog.Rows
    """Those that get an answer or an error."""
    files: Callable[[catalog.Rows], Iterator[bytes]]
    """Yields these images in the form that the model takes."""
    options: ImageOptions
    """Those by which they were stored."""


def predict(
    model: str, images: str, split: str | None, output: str | None, progress: Progress, *, all_scores: bool
) -> Predicted:
    """Writes the answer about each image, in the order of their paths."""
    version = serving.find_version(Location.of(model))
    facts = serving.read_facts(version)
    file = answer_file(facts, Location.of(output) if output else None, all_scores=all_scores)
    file.check(Location.of(images))
    with _open_images(images, split, facts, progress) as found:
        rows = found.rows[np.asarray(pc.sort_indices(found.catalog["path"].take(found.rows)))]
        is_sound = found.catalog["reason"].take(rows).is_null().to_numpy()
        paths = list(catalog.cells(found.catalog, "path", rows))
        values = predict_rows(version, found.files, rows[is_sound], progress)
        answers = zip(values, placement.stored_by(found.catalog, rows[is_sound], found.options), strict=True)
        files = zip(paths, catalog.cells(found.catalog, "detail", rows), is_sound, strict=True)
        file.write(
            paths, (Answer(path, error, *(next(answers) if sound else ())) for path, error, sound in files)
        )
    progress.finish()
    return Predicted(int(is_sound.sum()), list(compress(paths, ~is_sound)), version, file)


def find_dataset(images: str, split: str | None) -> tuple[Location, str | None]:
    """Returns the input and the split. A dataset's manifest, or a split's folder, stands for the dataset."""
    root = manifest.dataset_root(images)
    if root.name.startswith(names.SPLIT_PREFIX) and manifest.is_signed(root.parent):
        return root.parent, split or root.name.removeprefix(names.SPLIT_PREFIX)
    return root, split


def open_dataset(root: Location, facts: serving.ModelFacts) -> Batch:
    batch = Batch.of_dataset(root)
    if not facts.takes_records_of(batch.info):
        raise UsageError(f"{root} holds other values or bands than the model takes. Give its images instead.")
    return batch


@contextmanager
def _open_images(
    images: str, split: str | None, facts: serving.ModelFacts, progress: Progress
) -> Iterator[_Images]:
    root, split = find_dataset(images, split)
    if manifest.is_dataset(root):
        batch = open_dataset(root, facts)
        rows = catalog.live_rows(batch.catalog)
        is_in = pc.equal(batch.catalog["split"].take(rows), batch.info.split_name(split)) if split else None
        yield _Images(
            batch.catalog,
            rows if is_in is None else rows[is_in.to_numpy()],
            batch.files,
            serving.image_options(batch.info.options),
        )
        return
    if split:
        raise UsageError(
            f"--split is for a converted dataset. For images, give the split's own folder in {root}."
        )
    with _as_folder(root) as folder, _inspect_files(folder, facts, progress) as found:
        yield found


@contextmanager
def _inspect_files(images: str, facts: serving.ModelFacts, progress: Progress) -> Iterator[_Images]:
    """Decodes each file by itself. The later stages judge a set as a whole, and would drop or refuse some."""
    options = replace(Options.from_mapping({"task": NoLabel.task, "max_bad": "100%"}), image=facts.options)
    with open_temporary_job(images, options, progress) as job:
        job = replace(job, labels=ArrayLabels([], NoLabel()), decoder=replace(job.decoder, kind=facts.kind))
        with scan_and_inspect(job) as (table, blobs):
            read = blobs.of_catalog(table)

            def files(rows: catalog.Rows) -> Iterator[bytes]:
                sizes = (catalog.cells(table, name, rows) for name in ("height", "width"))
                for file, height, width in zip(read(rows.tolist()), *sizes, strict=True):
                    if file is None:
                        raise DataError(f"An image in {images} has just changed. Run the command again.")
                    yield bare_record(file, height, width) if facts.options.takes_values else file

            unread = catalog.where(pc.equal(table["reason"], Reason.UNSUPPORTED_FORMAT.value))
            rows = np.concatenate([catalog.live_rows(table), catalog.rejected_rows(table), unread])
            yield _Images(table, rows, files, facts.options)


@contextmanager
def _as_folder(images: Location) -> Iterator[str]:
    """Yields a temporary folder with a copy of a single image, or any other path as it is."""
    if images.name.rpartition(".")[2].lower() not in SUFFIXES or not images.stat().is_file:
        yield images.uri
        return
    with tempfile.TemporaryDirectory(prefix="imagerecords-") as folder:
        copy_file(images, Location.of(folder) / images.name)
        yield folder


def predict_rows(
    version: Location, read: Callable[[catalog.Rows], Iterator[bytes]], rows: catalog.Rows, progress: Progress
) -> Iterator[NDArray[Any]]:
    with diverted_output(Path(os.devnull)):  # TensorFlow reports on every device that it does not find.
        from imagerecords.training import inference

        model = inference.load_model(version)
    progress.start("Predicting", len(rows))

    def answered() -> Iterator[NDArray[Any]]:
        for start in range(0, len(rows), _FILES_AT_ONCE):
            for files in inference.in_batches(read(rows[start : start + _FILES_AT_ONCE])):
                with diverted_output(Path(os.devnull)):  # It also reports on each optimisation that it skips.
                    scores = model.on_files(files)
                yield from scores
                progress.advance(len(files))

    return answered()
