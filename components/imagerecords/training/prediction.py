"""`predict`: a pushed model's answers about any images, as a table, COCO's results, or mask files."""

import csv
import io
import json
import os
import re
import sys
import tempfile
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords.api.run import scan_and_inspect
from imagerecords.checks.batch import Batch
from imagerecords.dataset import catalog, manifest, names
from imagerecords.dataset.example import bare_record
from imagerecords.dataset.features import FIRST_OBJECT_ID
from imagerecords.errors import DataError, UsageError
from imagerecords.images import masks
from imagerecords.images.formats import SUFFIXES
from imagerecords.images.geometry import Geometry
from imagerecords.labels.arrays import ArrayLabels
from imagerecords.labels.types import LABEL_TYPES, NoLabel
from imagerecords.options import Options
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Reason
from imagerecords.report.review import as_text
from imagerecords.runners.driver import in_batches
from imagerecords.runners.progress import Progress
from imagerecords.serving import ModelFacts, find_version, image_options, read_facts
from imagerecords.stages.inputs import open_temporary_job
from imagerecords.stages.output import check_file_name, refuse_within_dataset
from imagerecords.storage import Location
from imagerecords.storage.folders import copy_file
from imagerecords.streams import diverted_output
from imagerecords.training import placement

_FILES_AT_ONCE = 256
_MASK_TABLE = "predictions.csv"


@dataclass(frozen=True)
class Predicted:
    answered: int
    failed: list[str]
    """The paths of the files that could not be read."""
    model: Location
    file: "AnswerFile"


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
    version = find_version(Location.of(model))
    facts = read_facts(version)
    file = _answer_file(facts, Location.of(output) if output else None, all_scores=all_scores)
    file.check(Location.of(images))
    with _open_images(images, split, facts, progress) as found:
        rows = found.rows[np.asarray(pc.sort_indices(found.catalog["path"].take(found.rows)))]
        is_sound = found.catalog["reason"].take(rows).is_null().to_numpy()
        paths = list(catalog.cells(found.catalog, "path", rows))
        values = predict_files(version, found.files(rows[is_sound]), int(is_sound.sum()), progress)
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


def open_dataset(root: Location, facts: ModelFacts) -> Batch:
    batch = Batch.of_dataset(root)
    if not facts.takes_records_of(batch.info):
        raise UsageError(f"{root} holds other values or bands than the model takes. Give its images instead.")
    return batch


@contextmanager
def _open_images(images: str, split: str | None, facts: ModelFacts, progress: Progress) -> Iterator[_Images]:
    root, split = find_dataset(images, split)
    if manifest.is_dataset(root):
        batch = open_dataset(root, facts)
        rows = catalog.live_rows(batch.catalog)
        if split:
            rows = rows[pc.equal(batch.catalog["split"].take(rows), batch.info.split_name(split)).to_numpy()]
        yield _Images(batch.catalog, rows, batch.files, image_options(batch.info.options))
        return
    if split:
        raise UsageError(
            f"--split is for a converted dataset. For images, give the split's own folder in {root}."
        )
    with tempfile.TemporaryDirectory(prefix="imagerecords-") as folder:
        if root.name.rpartition(".")[2].lower() in SUFFIXES and root.stat().is_file:
            copy_file(root, Location.of(folder) / root.name)  # A single image is read as a folder of one.
            root = Location.of(folder)
        yield from _inspect_files(root.uri, facts, progress)


def _inspect_files(images: str, facts: ModelFacts, progress: Progress) -> Iterator[_Images]:
    """Decodes each file by itself. The later stages judge a set as a whole, and would drop or refuse some."""
    options = replace(Options.from_mapping({"task": NoLabel.task, "max_bad": "100%"}), image=facts.image)
    with open_temporary_job(images, options, progress) as job:
        job = replace(job, labels=ArrayLabels([], NoLabel()), decoder=replace(job.decoder, kind=facts.kind))
        with scan_and_inspect(job) as (table, blobs):

            def files(rows: catalog.Rows) -> Iterator[bytes]:
                sizes = (catalog.cells(table, name, rows) for name in ("height", "width"))
                parts = in_batches(rows, _FILES_AT_ONCE)
                found = (file for part in parts for file in blobs.images_at(table, part.tolist()))
                for file, height, width in zip(found, *sizes, strict=True):
                    if file is None:
                        raise DataError(f"An image in {images} has just changed. Run the command again.")
                    yield bare_record(file, height, width) if facts.image.takes_values else file

            unread = catalog.where(pc.equal(table["reason"], Reason.UNSUPPORTED_FORMAT.value))
            rows = np.concatenate([catalog.live_rows(table), catalog.rejected_rows(table), unread])
            yield _Images(table, rows, files, facts.image)


def predict_files(
    version: Location, files: Iterable[bytes], total: int, progress: Progress
) -> Iterator[NDArray[Any]]:
    """Loads the model at once, and yields its answers as they are asked for."""
    with diverted_output(Path(os.devnull)):  # TensorFlow reports on every device that it does not find.
        from imagerecords.training import inference

        model = inference.load_model(version)
    progress.start("Predicting", total)

    def answered() -> Iterator[NDArray[Any]]:
        for answer in model.on_stream(files):
            yield answer
            progress.advance(1)

    return answered()


class Answer(NamedTuple):
    path: str
    error: str | None = None
    values: NDArray[np.generic] | None = None
    """The model's answer about the stored image. A file that cannot be read has none."""
    geometry: Geometry | None = None
    """How the upright source became the stored image."""


@dataclass(frozen=True)
class AnswerFile(ABC):
    facts: ModelFacts
    output: Location | None
    """None stands for the standard output."""
    all_scores: bool

    what: ClassVar[str]
    """The start of the sentence that says where the answers are."""
    suffix: ClassVar[str] = ".csv"
    start: ClassVar[re.Pattern[bytes]]
    """What tells a file that `predict` wrote."""

    @abstractmethod
    def lines(self, paths: Sequence[str], answers: Iterable[Answer]) -> Iterator[str]:
        """Yields the text of the file."""

    @property
    def file(self) -> Location | None:
        return self.output

    def write(self, paths: Sequence[str], answers: Iterable[Answer]) -> None:
        if self.file is None:
            sys.stdout.writelines(self.lines(paths, answers))
            return
        self.file.parent.make_folder()
        with self.file.open_atomic() as file:
            for line in self.lines(paths, answers):
                file.write(line.encode())

    def check(self, images: Location) -> None:
        """Refuses an output of the wrong kind, or one that would replace anything but earlier answers."""
        if (file := self.file) is None:
            return
        check_file_name(file, "--output", self.suffix, [images])
        refuse_within_dataset(file, "--output", [file.parent, images])
        start = next(file.blocks(), b"") if file.stat().is_file else b""
        if file.is_folder() or (start and not self.start.match(start)):
            raise UsageError(
                f"The output would overwrite {file}, which `predict` did not write. Give --output another "
                "name."
            )


class Table(AnswerFile):
    what = "The table is"
    start = re.compile(rb'path,(value|label,score)(,score_[^,\n]*|,("score_[^"]*")("[^"]*")*)*,error\n')

    def lines(self, paths: Sequence[str], answers: Iterable[Answer]) -> Iterator[str]:
        columns = ["label", "score"] if self.facts.class_names else ["value"]
        columns += [f"score_{name}" for name in self.facts.class_names if self.all_scores]
        yield _line(["path", *columns, "error"])
        for path, error, scores, _ in answers:
            cells = [""] * len(columns) if scores is None else self._cells(scores.astype(np.float32))
            yield _line([as_text(path), *cells, as_text(error)])

    def _cells(self, scores: NDArray[np.float32]) -> Sequence[str]:
        if not self.facts.class_names:
            return [f"{scores[0]:.7g}"]
        chosen = LABEL_TYPES[self.facts.task].predicted_ids(scores)
        return [
            as_text("|".join(self.facts.class_names[each] for each in chosen)),
            "|".join(f"{scores[each]:.4f}" for each in chosen),
            *(f"{each:.4f}" for each in scores if self.all_scores),
        ]


class CocoResults(AnswerFile):
    what, suffix = "The results are", ".json"
    start = re.compile(rb'\[\n(\]|\{"image_id": .*, "file_name": .*, "category_name": )')

    def lines(self, paths: Sequence[str], answers: Iterable[Answer]) -> Iterator[str]:
        stems = [PurePosixPath(path).stem for path in paths]
        are_numbered = len({int(stem) for stem in stems if stem.isdecimal()}) == len(paths)
        yield "["
        separator = "\n"
        for stem, (path, _, values, geometry) in zip(stems, answers, strict=True):
            if values is None or geometry is None:
                continue
            found = values.astype(np.float64)
            boxes = placement.boxes_on_source(found[:, :4], geometry)
            boxes[:, 2:] -= boxes[:, :2]
            for box, (label, score) in zip(boxes.round(2).tolist(), found[:, 4:].tolist(), strict=True):
                if label >= 0 and min(box[2:]) > 0:
                    result = {
                        "image_id": int(stem) if are_numbered else path,
                        "file_name": path,
                        "category_id": int(label) + FIRST_OBJECT_ID,
                        "category_name": self.facts.class_names[int(label)],
                        "bbox": box,
                        "score": round(score, 5),
                    }
                    yield separator + json.dumps(result)
                    separator = ",\n"
        yield "\n]\n"


class MaskFiles(AnswerFile):
    """A PNG of class ids for each image, and a table of them and of the files that could not be read."""

    what = "The masks are"
    start = re.compile(b"path,mask,error\n")

    @property
    def file(self) -> Location | None:
        return self.output and self.output / _MASK_TABLE

    def check(self, images: Location) -> None:
        if (folder := self.output) is None or folder.stat().is_file:
            raise UsageError(
                "A segmenter writes a mask file for each image. Give --output a folder for them."
            )
        if folder.is_within(images):
            raise UsageError(
                f"Masks in {folder} would be read as images or labels. Give --output a folder outside "
                f"{images}."
            )
        if not (folder / _MASK_TABLE).exists() and any(True for _ in folder.children()):
            raise UsageError(
                f"{folder} holds files that `predict` did not write. Give --output an empty folder."
            )
        super().check(images)

    def write(self, paths: Sequence[str], answers: Iterable[Answer]) -> None:
        assert self.file
        self.file.parent.make_folder()
        self.file.write_bytes(self.start.pattern)  # A run that is cut short can be repeated.
        super().write(paths, answers)

    def lines(self, paths: Sequence[str], answers: Iterable[Answer]) -> Iterator[str]:
        assert self.output
        yield _line(["path", "mask", "error"])
        for name, (path, error, values, geometry) in zip(_mask_names(paths), answers, strict=True):
            if values is not None and geometry is not None:
                mask = placement.answered_mask(values.astype(np.uint8), geometry.canvas, self.facts, geometry)
                (file := self.output / name).parent.make_folder()
                file.write_bytes(masks.encode(mask))
            yield _line([as_text(path), "" if values is None else as_text(name), as_text(error)])


def _answer_file(facts: ModelFacts, output: Location | None, *, all_scores: bool) -> AnswerFile:
    roles = LABEL_TYPES[facts.task].spatial_roles
    if roles and all_scores:
        raise UsageError(
            f"--all-scores is for classes of whole images, and the model is for {facts.task}. Leave it out."
        )
    form = CocoResults if "xmin" in roles else MaskFiles if roles else Table
    return form(facts, output, all_scores)


def _mask_names(paths: Sequence[str]) -> list[str]:
    """Gives each path the suffix .png. Those that would clash, as a.jpg and a.png, keep their own too."""
    inside = [PurePosixPath(*(part for part in path.split("/") if part != "..")) for path in paths]
    times = Counter(str(path.with_suffix("")).casefold() for path in inside)
    return [
        f"{path if times[str(bare := path.with_suffix('')).casefold()] > 1 else bare}.png" for path in inside
    ]


def _line(cells: Sequence[str]) -> str:
    # The writer quotes a carriage return only while its own lines end in one.
    csv.writer(text := io.StringIO()).writerow(cells)
    return text.getvalue().removesuffix("\r\n") + "\n"
