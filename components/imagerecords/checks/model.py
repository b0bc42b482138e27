"""Findings and their kinds, whose names are stored in manifests. It is light, so that `--help` is quick."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from imagerecords.options.findings import NEEDING_PIXELS, NEEDING_VECTORS
from imagerecords.wording import count

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Kind:
    name: str
    title: str
    advice: str
    counts: str = "image"
    """What its count is of: image, file or class."""
    serious: bool = False
    """Whether it makes a model's scores, or what it learns, wrong."""
    contrast: str | None = None
    """The column of the catalog in which the members of a case differ."""

    @property
    def has_neighbours(self) -> bool:
        """Whether the catalog names the images that are most like each of its images."""
        return self.name in NEEDING_VECTORS

    @property
    def needs_pixels(self) -> bool:
        return self.name in NEEDING_PIXELS

    def amount(self, number: int) -> str:
        return count(number, self.counts, "classes" if self.counts == "class" else "")


_REVIEW = "Look at them. --drop leaves them all out, and --corrections those that you pick."

KINDS = {
    kind.name: kind
    for kind in (
        Kind(
            "leaks",
            "Leaks between splits",
            "Scores on them measure memory. --drop leaks takes them out of train, and --resplit assigns "
            "splits that keep them together.",
            serious=True,
            contrast="split",
        ),
        Kind(
            "conflicting_labels",
            "Copies with conflicting labels",
            "--corrections gives them the right label, or leaves the wrong copies out.",
            serious=True,
            contrast="label",
        ),
        Kind(
            "missing_classes",
            "Classes missing from a split",
            "Add images, or assign the splits with --stratify.",
            counts="class",
            serious=True,
        ),
        Kind(
            "wrong_labels",
            "Labels that may be wrong",
            "Some will be right, and only hard. --review lists them with the suggested labels, and "
            "--corrections applies what you decide.",
        ),
        Kind("outliers", "Outliers", _REVIEW),
        Kind(
            "unfamiliar",
            "Unfamiliar images",
            "Label these next, since the baseline has few like them. --review lists them all.",
        ),
        Kind(
            "similar_names",
            "Classes named alike",
            "If they are one class, give them one name.",
            counts="class",
        ),
        Kind(
            "imbalance",
            "Rare classes",
            "Add images, or train with info(...).class_weights().",
            counts="class",
        ),
        Kind("rejected", "Rejected files", "Mend them, or their rows in the table.", counts="file"),
        Kind("exact_duplicates", "Exact duplicates", "--dedupe exact keeps one of each."),
        Kind("near_duplicates", "Near duplicates", "--dedupe near keeps one of each."),
        Kind("blank", "Blank images", _REVIEW),
        Kind("dark", "Dark images", _REVIEW),
        Kind("washed_out", "Washed-out images", _REVIEW),
        Kind("blurry", "Blurry images", _REVIEW),
        Kind("tiny", "Tiny images", "They may be thumbnails or icons. Look for the originals."),
        Kind("odd_shape", "Oddly shaped images", "--resize pad keeps their proportions."),
        Kind("clipped_boxes", "Boxes over the edge", "If many are, the boxes may be for another size."),
        Kind(
            "empty_boxes", "Empty boxes", "They may be slips of the mouse. Delete them, or draw them again."
        ),
        Kind(
            "repeated_boxes",
            "Repeated boxes",
            "Both were kept. Delete one, or a detector learns to find two.",
        ),
        Kind(
            "twin_boxes",
            "Twin boxes",
            "One object may have been drawn twice. --review lists both, and --corrections drops the one that "
            "you pick.",
        ),
        Kind(
            "odd_boxes",
            "Odd boxes",
            "They may be slips of the mouse, or of another class. --review lists them, and --corrections "
            "drops or relabels those that you pick.",
        ),
        Kind(
            "small_boxes",
            "Small boxes",
            "Few detectors find them. Give a larger --size, or cut the images into tiles.",
        ),
        Kind(
            "wrong_sizes",
            "Annotations of another size",
            "See that they lie on their objects. If not, the image was changed after it was annotated.",
        ),
        Kind(
            "unannotated",
            "Images without annotations",
            "If they show objects, annotate them, or leave them out with --exclude.",
        ),
        Kind(
            "stray_mask_values",
            "Stray mask values",
            "If such a value is a class, give it a name with --mask-values.",
        ),
    )
}


BASELINE_CHECKS = (
    *("class_ids", "new_class", "vanished_class", "shape"),
    *("drift", "pictures", "content", "schema"),
)
"""The checks that are also given a baseline."""


@dataclass(frozen=True)
class Finding:
    """What a check found: one of KINDS, or a difference from the baseline."""

    check: str
    message: str


@dataclass(frozen=True)
class Figure:
    """What a check measured, whether it passed or not. It fails if the value is over the limit."""

    check: str
    unit: str
    """Either share, which is from 0 to 1, or count."""
    value: float
    limit: float
    measure: str = ""
    """Which of the check's figures this is, if it has several."""
    medians: list[float] | None = None
    """For a measure of images, its median in the baseline and in the batch."""

    @classmethod
    def share(cls, check: str, value: float, limit: float, measure: str = "") -> "Figure":
        return cls(check, "share", round(float(value), 6), round(float(limit), 6), measure)

    @classmethod
    def count(cls, check: str, value: int, limit: int = 0) -> "Figure":
        return cls(check, "count", value, limit)

    @property
    def is_over(self) -> bool:
        return self.value > self.limit

    @property
    def cells(self) -> tuple[str, str, str, str]:
        """Its name, value, limit and medians, as a table shows them."""
        value, limit = (
            f"{each:.1%}" if self.unit == "share" else f"{each:,.0f}" for each in (self.value, self.limit)
        )
        medians = " to ".join(
            f"{each:.3g}" if abs(each) < 10 else f"{each:,.0f}" for each in self.medians or ()
        )
        return f"{self.check}: {self.measure}" if self.measure else self.check, value, limit, medians


class FlaggedBox(NamedTuple):
    """A box that a finding is about. Boxes are known by their places in their row's lists."""

    place: int
    score: float | None = None
    twin: int | None = None
    suggested_id: int | None = None
    neighbours: Sequence[Sequence[int]] = ()
    """The row and the place of each box that is most like it."""

    @property
    def places(self) -> tuple[int, ...]:
        return (self.place,) if self.twin is None else (self.place, self.twin)


@dataclass(frozen=True)
class DatasetFinding(Finding):
    """A finding about particular images, files or classes."""

    count: int
    """How many it is about, which is never 0."""
    cases: "pa.ListArray"
    """What should be seen together, worst first: a set of duplicates, one dark image, two like names.
    A case lists class ids if the kind counts classes, and else rows of the catalog."""
    scores: Sequence[float] | None = None
    """The figure that each case was judged by, where there is one."""
    boxes: Sequence[Sequence[FlaggedBox]] = ()
    """The boxes of each case's image, worst first, if the finding is about boxes."""

    @property
    def kind(self) -> Kind:
        return KINDS[self.check]
