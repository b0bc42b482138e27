"""A pushed model's answers about any images, as a table. It needs TensorFlow, but not TFX."""

import csv
import io
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TextIO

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
from imagerecords.labels.types import LABEL_TYPES, NoLabel
from imagerecords.options import Options
from imagerecords.reasons import Reason
from imagerecords.report.review import as_text
from imagerecords.runners.progress import Progress
from imagerecords.stages.inputs import open_temporary_job
from imagerecords.stages.output import refuse_within_dataset
from imagerecords.stages.run import scan_and_inspect
from imagerecords.storage import Location
from imagerecords.storage.folders import copy_file
from imagerecords.streams import diverted_output

_FILES_AT_ONCE = 256
_HEADER = re.compile(rb'path,(value|label,score)(,score_[^,\n]*|,("score_[^"]*")("[^"]*")*)*,error\n')


@dataclass(frozen=True)
class Predicted:
    answered: int
    failed: int
    model: Location


class _Images(NamedTuple):
    catalog: pa.Table
    rows: catalog.Rows
    """Those that get a line in the table."""
    files: Callable[[catalog.Rows], Iterator[bytes]]
    """Yields these images in the form that the model takes."""


def predict(
    model: str, images: str, split: str | None, table: TextIO, progress: Progress, *, all_scores: bool
) -> Predicted:
    """Writes a row for each image, in the order of their paths. One that cannot be read has an error."""
    version = serving.find_version(Location.of(model))
    facts = serving.read_facts(version)
    with _open_images(images, split, facts, progress) as found:
        rows = found.rows[np.asarray(pc.sort_indices(found.catalog["path"].take(found.rows)))]
        is_sound = found.catalog["reason"].take(rows).is_null().to_numpy()
        answers = predict_rows(version, found.files, rows[is_sound], progress)
        columns = ["label", "score"] if facts.class_names else ["value"]
        columns += [f"score_{name}" for name in facts.class_names if all_scores]
        table.write(_line(["path", *columns, "error"]))
        files = (catalog.cells(found.catalog, name, rows) for name in ("path", "detail"))
        for path, detail, is_answered in zip(*files, is_sound, strict=True):
            cells = _cells(next(answers), facts, all_scores) if is_answered else [""] * len(columns)
            table.write(_line([as_text(path), *cells, as_text(detail)]))
    progress.finish()
    return Predicted(int(is_sound.sum()), int((~is_sound).sum()), version)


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


def check_output(file: Location, images: Location) -> None:
    """Refuses to write the table over anything but an earlier one, such as a table of labels."""
    refuse_within_dataset(file, "--output", [file.parent, images])
    if file.name.lower() == "metadata.csv" and file.is_within(images):
        raise UsageError(f"{file} would be taken for the images' labels. Give --output another name.")
    start = next(file.blocks(), b"") if file.stat().is_file else b""
    if file.is_folder() or (start and not _HEADER.match(start)):
        raise UsageError(
            f"The table would overwrite {file}, which `predict` did not write. Give --output another name."
        )


def _line(cells: Sequence[str]) -> str:
    # The writer quotes a carriage return only while its own lines end in one.
    csv.writer(text := io.StringIO()).writerow(cells)
    return text.getvalue().removesuffix("\r\n") + "\n"


@contextmanager
def _open_images(
    images: str, split: str | None, facts: serving.ModelFacts, progress: Progress
) -> Iterator[_Images]:
    root, split = find_dataset(images, split)
    if manifest.is_dataset(root):
        batch = open_dataset(root, facts)
        rows = catalog.live_rows(batch.catalog)
        is_in = pc.equal(batch.catalog["split"].take(rows), batch.info.split_name(split)) if split else None
        yield _Images(batch.catalog, rows if is_in is None else rows[is_in.to_numpy()], batch.files)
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
            yield _Images(table, rows, files)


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
) -> Iterator[NDArray[np.float32]]:
    with diverted_output(Path(os.devnull)):  # TensorFlow reports on every device that it does not find.
        from imagerecords.training import inference

        model = inference.load_model(version)
    progress.start("Predicting", len(rows))

    def answered() -> Iterator[NDArray[np.float32]]:
        for start in range(0, len(rows), _FILES_AT_ONCE):
            for files in inference.in_batches(read(rows[start : start + _FILES_AT_ONCE])):
                with diverted_output(Path(os.devnull)):  # It also reports on each optimisation that it skips.
                    scores = model.on_files(files)
                yield from scores
                progress.advance(len(files))

    return answered()


def _cells(scores: NDArray[np.float32], facts: serving.ModelFacts, all_scores: bool) -> Sequence[str]:
    if not facts.class_names:
        return [f"{scores[0]:.7g}"]
    chosen = LABEL_TYPES[facts.task].predicted_ids(scores)
    label = as_text("|".join(facts.class_names[each] for each in chosen))
    return [
        label,
        "|".join(f"{scores[each]:.4f}" for each in chosen),
        *(f"{each:.4f}" for each in scores if all_scores),
    ]
