"""Options for splits and order."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from imagerecords.options import findings, split_names, values
from imagerecords.options.declaration import one_of, option, switch
from imagerecords.options.values import Value

NEAR_DUPLICATES = "near-duplicates"
NONE = "none"
NUMBERED_GROUP = r"^(.*/)?#\d+$"
"""Matches the number that stands for a patient, after the names of any inputs that it was joined from."""

PATIENT_WORDS = re.compile("patient|subject|participant|lesion", re.IGNORECASE)
_PATIENT_HEADING = re.compile(
    rf"(id[ _.-]?)?({PATIENT_WORDS.pattern})[ _.-]?(id|uid|no|nr|num|number|code|name)?\.?"
)
_seed = values.integer(0, 2**64 - 1)


def is_patient_column(heading: str) -> bool:
    """Tells whether a column or a feature of this name may hold patients, subjects or lesions."""
    return _PATIENT_HEADING.fullmatch(heading.rpartition("/")[2].strip().casefold()) is not None


def _by_split(value: Any, example: str, parse: Callable[[Any], Value]) -> dict[str, Value]:
    given = values.pairs(value, example)
    by_name = {split_names.canonical(name): parse(item) for name, item in given.items()}
    if not given:
        raise ValueError(f"give pairs such as {example}")
    if len(by_name) < len(given):
        raise ValueError("two of these names mean the same split; give each split once")
    return {name: by_name[name] for name in split_names.in_order(by_name)}


def _share(value: Any) -> Fraction:
    text = str(value).removesuffix("%")
    # Fraction works out every digit of 1e999999999.
    if not re.search(r"[eE][+-]?[\d_]{3}", text):
        with suppress(ValueError, ZeroDivisionError):
            if (share := Fraction(text)) > 0 and max(share.as_integer_ratio()) < 10**100:
                return share
    raise ValueError("give each split a share above 0, such as train=8,eval=2")


def _shares(value: Any) -> dict[str, Fraction]:
    shares = _by_split(value, "train=8,eval=2", _share)
    in_percent = [str(each).endswith("%") for each in values.pairs(value, "").values()]
    total = sum(shares.values(), Fraction(0))
    # Thirds may be written as 33% each.
    if any(in_percent) and abs(total - 100) > (1 if all(in_percent) and len(shares) > 1 else 0):
        raise ValueError(
            "every image goes to a split, so give percentages that add up to 100, such as "
            "train=80%,eval=20%. For a part of the images, give --sample 1%, or add a split that "
            "takes the others, as in "
            "train=0.8%,eval=0.2%,rest=99%"
        )
    return shares


@dataclass(frozen=True)
class SplitColumn:
    """A column that gives the splits."""

    column: str
    names: Mapping[str, str] | None
    """The split for each of its values. None takes the values as names."""

    def __str__(self) -> str:
        if self.names is None:
            return self.column
        return self.column + ":" + ",".join(f"{value}={name}" for value, name in self.names.items())


def _split_from(value: Any) -> SplitColumn | dict[str, str]:
    if isinstance(value, str | int):
        head, equals, _ = values.text(value).partition("=")
        if not equals:
            return SplitColumn(head, None)
        if ":" in head:
            column = head.rpartition(":")[0]
            given = values.pairs(str(value)[len(column) + 1 :], "partition:0=train,1=eval")
            return SplitColumn(column, {cell: split_names.canonical(name) for cell, name in given.items()})
    return _by_split(value, "train=train.txt,test=test.txt", values.path)


def _group_by(value: Any) -> str:
    return NEAR_DUPLICATES if value == "near_duplicates" else values.text(value)


@dataclass(frozen=True, kw_only=True)
class SplitOptions:
    """Splits and order"""

    split: Mapping[str, Fraction] | None = option(
        None,
        parse=_shares,
        metavar="NAME=SHARE,...",
        help="The splits and their shares; train=8,eval=2 by default. Where the input gives splits, "
        "they are kept, and this divides train.",
    )
    split_seed: int = option(0, parse=_seed, metavar="N", help="Assigns other splits.")
    split_from: SplitColumn | Mapping[str, str] | None = option(
        None,
        parse=_split_from,
        metavar="NAME=FILE,...|COLUMN",
        help="Official splits, from lists of images (train=a.txt,test=b.txt) or from a column of the "
        "tables, whose values can be renamed (partition:0=train,1=eval).",
    )
    resplit: bool = switch("Pools the labelled splits that the input gives, and assigns them anew.")
    folds: int | None = option(
        None,
        parse=values.integer(2, 100),
        metavar="N",
        help="Also deals train and eval into N folds, stratified and grouped, for load(..., fold=).",
    )
    stratify: bool = switch(
        "Gives each class exact shares. An image may then change splits as the set grows."
    )
    group_by: str | None = option(
        None,
        parse=_group_by,
        metavar=f"COLUMN|{NEAR_DUPLICATES}|{NONE}",
        help="Keeps images with the same value in this column or DICOM tag in one split. By default "
        "patients, subjects, lesions, near copies and Roboflow's variants of one original stay together; "
        "'none' assigns splits image by image.",
    )
    dedupe: str | None = one_of(
        ("exact", "near", NONE),
        help="Keeps one of each set of identical files, or of images that look the same. By default a file "
        "leaves train if a later split has it too, and identical files with different labels are rejected; "
        "'none' writes every copy as it is given.",
    )
    drop: tuple[str, ...] = option(
        (),
        parse=findings.droppable,
        metavar="FINDING,...",
        repeatable=True,
        help="Leaves out the images with these findings (dark,blurry), before --dedupe chooses among copies. "
        "Of a leak, the images in the last split stay.",
    )
    seed: int = option(
        0, parse=_seed, metavar="N", help="Sets the order of records. It never moves an image between splits."
    )

    @property
    def group_column(self) -> str | None:
        return None if self.group_by in (NEAR_DUPLICATES, NONE) else self.group_by

    @property
    def finds_groups(self) -> bool:
        """Whether to look for patients, since the options neither name the groups nor rule them out."""
        return self.group_by in (None, NEAR_DUPLICATES)

    @property
    def is_ungrouped(self) -> bool:
        return self.group_by == NONE

    @property
    def needs_pixels(self) -> bool:
        return self.group_by == NEAR_DUPLICATES or self.dedupe == "near"

    @property
    def acts_on_vectors(self) -> bool:
        """Whether what `--embed` finds would change the records."""
        drops = {"leaks", "conflicting_labels", *findings.NEEDING_VECTORS} & {*self.drop}
        return bool(not self.is_ungrouped or self.needs_pixels or self.folds or drops)
