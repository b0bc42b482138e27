"""Scores a pushed model on any labelled input, and compares two. It needs TensorFlow, but not TFX."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from imagerecords.api import check
from imagerecords.checks.audit import Audit
from imagerecords.checks.batch import Batch
from imagerecords.dataset import catalog, manifest
from imagerecords.dataset.catalog import Rows
from imagerecords.errors import DataError, UsageError
from imagerecords.labels.label_type import label_texts
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.options import Options
from imagerecords.options.split_names import TRAIN
from imagerecords.report.review import Row, box_text, review_csv
from imagerecords.runners.progress import Progress
from imagerecords.serving import ModelFacts, find_version, image_options, read_facts
from imagerecords.stages.inputs import locations_of
from imagerecords.storage import Location
from imagerecords.training import placement
from imagerecords.training.card import DatasetEntry, ModelCard, Sources
from imagerecords.training.model_report import Headline, render
from imagerecords.training.outcome import Evaluation, ModelComparison, describe_left_out, describe_metrics
from imagerecords.training.prediction import find_dataset, open_dataset, predict_files
from imagerecords.training.scored import Scored, can_score, copies_of_train
from imagerecords.training.spatial_scoring import CLASS, SCORE, BoxScorer, MaskScorer
from imagerecords.wording import count, some

_DRAW_THE_SPLITS = ("split", "split_seed", "stratify", "group_by", "dedupe")


@dataclass(frozen=True, kw_only=True)
class Evaluated:
    model: str
    task: str
    splits: list[str]
    """Those that were scored together. It is empty for images that come without splits."""
    metrics: dict[str, float]
    classes: dict[str, dict[str, float]]
    """The images and the accuracy, AP50 or IoU of each class."""
    notes: list[str]
    """What was left out of the score, or counts against it, in words."""
    against: str | None
    comparison: ModelComparison | None

    @property
    def summary(self) -> str:
        return describe_metrics(" and ".join(self.splits), self.metrics)


def evaluate(
    model: str,
    images: str,
    settings: Mapping[str, Any],
    progress: Progress,
    *,
    split: str | None = None,
    against: str | None = None,
    report: str | None = None,
    review: str | None = None,
) -> Evaluated:
    """Scores `model`, and writes the files that are asked for. `settings` say how the labels are read."""
    version, facts = _find_scorable(model)
    other, theirs = _find_scorable(against) if against else (None, None)
    if theirs and theirs.task != facts.task:
        raise UsageError(f"{version} is for {facts.task}, and {other} for {theirs.task}. Drop --against.")
    root, split = find_dataset(images, split)
    inputs = locations_of(root.uri, Options.from_mapping(settings))
    page = check.check_report_file(report, inputs) if report else None
    table = check.check_review_file(review, inputs) if review else None
    learnt = [entry for each in (version, other) if each for entry in ModelCard.read(each).datasets]
    with ExitStack() as stack:
        open_for = partial(_open_labelled, stack, root, settings, learnt, progress)
        batch = open_for(facts)
        splits = _choose_splits(batch, split, learnt)
        rows, notes = _choose_rows(batch, splits)
        splits = [] if list(batch.info.splits) == [TRAIN] and not split else splits
        scored = _score(version, batch, " and ".join(splits), rows, progress)
        classes = {
            scored.class_names[at]: {"images": n, scored.scorer.class_metric: own}
            for at, (n, own) in scored.by_class.items()
        }
        if unknown := [name for name in classes if name not in facts.class_names]:
            notes.append(f"The model does not know {some(unknown)}, so those labels count as missed.")
        comparison = None
        if other and theirs:
            takes_the_same = (theirs.image, theirs.kind) == (facts.image, facts.kind)
            own = batch if takes_the_same else open_for(theirs)
            old = _score(other, own, scored.split, _same_rows(batch, rows, own), progress)
            comparison = scored.compare(old, f"the other model, {other.name},")
        result = Evaluated(
            model=version.uri,
            task=facts.task,
            splits=splits,
            metrics=scored.metrics,
            classes=classes,
            notes=notes,
            against=other.uri if other else None,
            comparison=comparison,
        )
        if page:
            page.parent.make_folder()
            page.write_bytes(_render(scored, result, root))
        if table:
            mistakes = _REVIEWS.get(type(scored.scorer), _wrong_labels)(scored)
            content = review_csv(batch.catalog, scored.class_names, mistakes)
            check.refuse_filled_review(table, Audit.of(batch))
            table.parent.make_folder()
            table.write_bytes(content)
    return result


def _find_scorable(given: str) -> tuple[Location, ModelFacts]:
    model = find_version(Location.of(given))
    if not can_score(model, task := ModelCard.read(model).task):
        raise UsageError(f"{model} is for {task}, and cannot be scored. Save it with export_model.")
    return model, read_facts(model)


def _open_labelled(
    stack: ExitStack,
    root: Location,
    settings: Mapping[str, Any],
    learnt: list[DatasetEntry],
    progress: Progress,
    facts: ModelFacts,
) -> Batch:
    """Returns a dataset as it is stored, and any other input with its images prepared for the model."""

    def read(splitting: Mapping[str, Any]) -> Batch:
        options = Options.from_mapping({"task": facts.task, **settings, **splitting})
        options = replace(options, image=facts.image)
        return stack.enter_context(check.open_images(root.uri, options, progress, decodes_again=True))

    if manifest.is_dataset(root) and not Options.from_mapping(settings).shaping_the_data():
        batch = open_dataset(root, facts)
    else:
        try:
            batch = read({"split": f"{TRAIN}=1"})  # Images that come without splits stay together.
        except UsageError:  # The scan found splits, but no train. Any other fault is raised again.
            batch = read({})
        if list(batch.info.splits) == [TRAIN] and (found := _find_sources(batch, learnt)):
            sources, options = found
            again = read({name: options[name] for name in _DRAW_THE_SPLITS if name in options})
            batch = again if Sources.of(again) == sources else batch
    if batch.info.task != facts.task:
        raise UsageError(
            f"The model is for {facts.task}, and the labels of {root} were read for {batch.info.task}. "
            f"Give other images, or --task {facts.task}."
        )
    if facts.class_names and not set(facts.class_names) & set(batch.info.class_names):
        raise DataError(
            f"The model knows {some(facts.class_names)}, and the images are of "
            f"{some(batch.info.class_names)}. Give --rename-classes OLD=NEW, if they mean the same."
        )
    return batch


def _find_sources(batch: Batch, learnt: list[DatasetEntry]) -> tuple[Sources, dict[str, Any]] | None:
    """Finds these very files among those that a model was made from, with the options that split them."""
    own = Sources.of(batch).checksum
    known = ((each, entry.options) for entry in learnt for each in (entry.sources, *entry.inputs.values()))
    return next((pair for pair in known if pair[0].checksum == own), None)


def _choose_splits(batch: Batch, split: str | None, learnt: list[DatasetEntry]) -> list[str]:
    """Returns the split that was asked for, or else all that no model can be seen to have learnt from."""
    labelled = [name for name, each in batch.info.splits.items() if each.labelled and each.num_examples]
    chosen = [name for name in labelled if name == batch.info.split_name(split)] if split else labelled
    if not chosen:
        what = f"The split {split!r}" if split else "The input"
        raise DataError(f"{what} has no labelled images to score.")
    if split:
        return chosen
    if chosen == [TRAIN] and _find_sources(batch, learnt):
        raise DataError(
            "A model was trained on most of these images, so they would flatter it. Give other images, or "
            "the dataset that the pipeline made of them. --split train scores them all the same."
        )
    return [name for name in chosen if name != TRAIN] or chosen


def _choose_rows(batch: Batch, splits: list[str]) -> tuple[Rows, list[str]]:
    """Returns the rows to score in the order of their paths, and what was left out, in words."""
    table, info = batch.catalog, batch.info
    rows = catalog.live_rows(table, LABEL_TYPES[info.task].has_label(table))
    rows = rows[np.isin(list(catalog.cells(table, "split", rows)), splits)]
    copies = {split: copies_of_train(table, split) for split in splits if split != TRAIN}
    rows = np.setdiff1d(rows, np.concatenate([rows[:0], *copies.values()]))
    if not len(rows):
        raise DataError("Every image to score has a near copy in train. Add other images.")
    notes = describe_left_out({split: len(each) for split, each in copies.items() if len(each)})
    if TRAIN in info.splits and TRAIN not in splits:
        notes.append(f"Left out of the score: {count(info.splits[TRAIN].num_examples, 'train image')}.")
    if rejected := sum(info.summary.rejected.values()):
        notes.append(f"Left out of the score: {count(rejected, 'rejected file')}. `check` says why.")
    return rows[np.asarray(pc.sort_indices(table["path"].take(rows)))], notes


def _same_rows(batch: Batch, rows: Rows, other: Batch) -> Rows:
    """Returns the rows of the same images in another reading of the input."""
    live = catalog.live_rows(other.catalog)
    places = pc.index_in(batch.catalog["path"].take(rows), other.catalog["path"].take(live).combine_chunks())
    if places.null_count or batch.info.class_names != other.info.class_names:
        raise DataError("The other model cannot take all of these images. Drop --against.")
    return np.asarray(live[np.asarray(places)])


def _score(model: Location, batch: Batch, split: str, rows: Rows, progress: Progress) -> Scored:
    answers = predict_files(model, batch.files(rows), len(rows), progress)
    scored = Scored.of_answers(batch, split, rows, answers, model)
    progress.finish()
    return scored


def _render(scored: Scored, result: Evaluated, root: Location) -> bytes:
    comparison = result.comparison or ModelComparison()
    title = f"Scored on {count(len(scored.rows), 'image')}"
    if result.comparison:
        title = f"{'Clearly' if comparison.doubts else 'Not clearly'} worse than the other model"
    headline = Headline(title, "serious" if comparison.doubts else "clear", [result.summary, *result.notes])
    evaluation = Evaluation(task=result.task, metrics={scored.split: scored.metrics}, objections=[])
    return render(scored.batch, [scored], evaluation, headline, comparison, root.uri)


def _mistakes(scored: Scored) -> Iterator[Row]:
    for at, badness in scored.mistakes():
        yield {"path": scored.path(at), "finding": "mistake", "score": badness}


def _wrong_labels(scored: Scored) -> Iterator[Row]:
    """Yields each mistake with its label, and with the model's answer as the suggested one."""
    kind, names = LABEL_TYPES[scored.batch.info.task], scored.class_names
    places = [at for at, _ in scored.mistakes()]
    labels = label_texts(scored.batch.catalog[kind.column].take(scored.rows[places]), names)
    for row, label, scores in zip(_mistakes(scored), labels, scored.scores[places], strict=True):
        answer = "|".join(names[each] for each in kind.predicted_ids(scores)) if names else f"{scores[0]:.7g}"
        yield row | {"label": label, "suggested_label": answer}


def _missing_boxes(scored: Scored) -> Iterator[Row]:
    """Yields a row for each confident answer where nothing is labelled, the surest first."""
    found = sorted(BoxScorer().unlabelled(scored.labels, scored.scores), key=lambda each: -each[1][SCORE])
    rows, options = scored.rows[[at for at, _ in found]], image_options(scored.batch.info.options)
    steps = placement.stored_by(scored.batch.catalog, rows, options)
    for (at, answer), step in zip(found, steps, strict=True):
        box = placement.boxes_on_source(answer[:CLASS] * (step.canvas[::-1] * 2), step)
        row = {"path": scored.path(at), "finding": "missing_box", "score": answer[SCORE]}
        yield row | {"box": box_text(box.tolist()), "suggested_label": scored.class_names[int(answer[CLASS])]}


_REVIEWS: dict[type, Callable[[Scored], Iterator[Row]]] = {BoxScorer: _missing_boxes, MaskScorer: _mistakes}
