"""Readings of the input that are refused rather than guessed at."""

from collections.abc import Iterator, Mapping, Sequence

from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.label_table import LabelTable
from imagerecords.options import split_names
from imagerecords.options.split_names import EVAL, TRAIN
from imagerecords.wording import some

_ENOUGH_TO_JUDGE, _ENOUGH_FRACTIONS = 100, 10
_CLASSES_PER_IMAGE = 0.8


class Implausible(Exception):
    """Says what is wrong with a reading. `with_ways_out` makes a message of it."""


def with_ways_out(problem: Implausible, example_path: str, unused_tables: Sequence[str]) -> DataError:
    tables = f", such as {some(unused_tables, 3)}" if unused_tables else ""
    return DataError(
        f"{problem}\nSay where the labels are:\n"
        f"  --labels FILE          in a table{tables}\n"
        f"  --path-pattern REGEX   in the part marked (?P<label>...) of paths like {example_path!r}\n"
        "  --layout classes       in the top folders, however they look\n"
        "  --task unlabelled      nowhere"
    )


def refuse_a_class_per_image(known: LabelTable) -> None:
    labelled, classes = int((known.label_counts[known.is_live] > 0).sum()), known.label_names()
    fractions = sum(numbers.is_number(name) and float(name) % 1 != 0 for name in classes)
    are_measurements = 2 * fractions > max(labelled, _ENOUGH_FRACTIONS)
    if are_measurements or (labelled >= _ENOUGH_TO_JUDGE and len(classes) >= _CLASSES_PER_IMAGE * labelled):
        raise Implausible(
            f"Reading {' and '.join(known.label_origins)} gives {len(classes):,} classes for "
            f"{labelled:,} images: {some(sorted(classes), 3)}. If that is right, give --task "
            "classification; if they are measurements, --task regression; for another column, --label-column."
        )


def compare_splits(known: LabelTable, class_ids: Mapping[str, int]) -> Iterator[str]:
    """Refuses a given eval that shares no class with train, and yields a warning for any other such split."""
    if TRAIN not in known.by_split:
        return
    names = {split: known.label_names(images) for split, images in known.by_split.items()}
    in_train = {class_ids[name] for name in names[TRAIN]}
    for split in split_names.in_order(filter(None, names)):
        if names[split] and in_train.isdisjoint(class_ids[name] for name in names[split]):
            problem = (
                f"The split {split!r} shares no class with train: it has {some(sorted(names[split]), 3)}, "
                f"and train has {some(sorted(names[TRAIN]), 3) or 'no labels'}. Give the right labels "
                "with --labels, or pin all the classes with --classes."
            )
            if split == EVAL:
                raise DataError(problem)
            yield problem
