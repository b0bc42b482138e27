"""The forms that `predict` writes a model's answers in: a table, COCO's results, or mask files."""

import csv
import io
import json
import re
import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imagerecords.dataset.features import FIRST_OBJECT_ID
from imagerecords.errors import UsageError
from imagerecords.images import masks
from imagerecords.images.geometry import Geometry
from imagerecords.labels import types
from imagerecords.report.review import as_text
from imagerecords.serving import ModelFacts
from imagerecords.stages.output import refuse_within_dataset
from imagerecords.storage import Location
from imagerecords.training import placement

_MASK_TABLE = "predictions.csv"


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
    start: ClassVar[re.Pattern[bytes]]
    """What tells a file that `predict` wrote."""

    @abstractmethod
    def check(self, images: Location) -> None:
        """Refuses an output of the wrong kind, or one that would replace anything but earlier answers."""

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

    def _refuse_overwriting(self, file: Location, images: Location) -> None:
        refuse_within_dataset(file, "--output", [file.parent, images])
        start = next(file.blocks(), b"") if file.stat().is_file else b""
        if file.is_folder() or (start and not self.start.match(start)):
            raise UsageError(
                f"The output would overwrite {file}, which `predict` did not write. Give --output another "
                "name."
            )

    def _refuse_all_scores(self) -> None:
        if self.all_scores:
            raise UsageError(
                f"--all-scores is for classes of whole images, and the model is for {self.facts.task}. Leave "
                "it out."
            )


class Table(AnswerFile):
    what = "The table is"
    start = re.compile(rb'path,(value|label,score)(,score_[^,\n]*|,("score_[^"]*")("[^"]*")*)*,error\n')

    def check(self, images: Location) -> None:
        if (file := self.output) is None:
            return
        if not file.name.lower().endswith(".csv"):
            raise UsageError(f"The table is CSV. Give --output a name that ends in .csv, not {file}.")
        if file.name.lower() == "metadata.csv" and file.is_within(images):
            raise UsageError(f"{file} would be taken for the images' labels. Give --output another name.")
        self._refuse_overwriting(file, images)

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
        chosen = types.LABEL_TYPES[self.facts.task].predicted_ids(scores)
        return [
            as_text("|".join(self.facts.class_names[each] for each in chosen)),
            "|".join(f"{scores[each]:.4f}" for each in chosen),
            *(f"{each:.4f}" for each in scores if self.all_scores),
        ]


class CocoResults(AnswerFile):
    what = "The results are"
    start = re.compile(rb'\[\n(\]|\{"image_id": .*, "file_name": .*, "category_name": )')

    def check(self, images: Location) -> None:
        self._refuse_all_scores()
        if (file := self.output) is None:
            return
        if not file.name.lower().endswith(".json"):
            raise UsageError(
                f"A detector's results are JSON. Give --output a name that ends in .json, not {file}."
            )
        self._refuse_overwriting(file, images)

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
        self._refuse_all_scores()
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
        self._refuse_overwriting(folder / _MASK_TABLE, images)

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
                steps = [geometry, *placement.steps_to_input(geometry.canvas, self.facts)]
                (file := self.output / name).parent.make_folder()
                file.write_bytes(masks.encode(placement.mask_on_source(values.astype(np.uint8), steps)))
            yield _line([as_text(path), "" if values is None else as_text(name), as_text(error)])


_FORMS: dict[type[types.LabelType], type[CocoResults | MaskFiles]] = {
    types.Boxes: CocoResults,
    types.Instances: CocoResults,
    types.Segmentation: MaskFiles,
}


def answer_file(facts: ModelFacts, output: Location | None, *, all_scores: bool) -> AnswerFile:
    return _FORMS.get(type(types.LABEL_TYPES[facts.task]), Table)(facts, output, all_scores)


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
