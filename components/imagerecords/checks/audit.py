"""Runs every check that needs no baseline, for the report, `check` and `--drop`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pyarrow as pa

from imagerecords.checks import boxes, findings
from imagerecords.checks.batch import Batch
from imagerecords.checks.model import KINDS, DatasetFinding, FlaggedBox
from imagerecords.checks.policy import Comparison
from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.dataset.objects import Objects
from imagerecords.labels.label_type import label_texts

# Each yields the findings that it sees in a catalog and a manifest, at most one of each kind.
_CHECKS = (
    findings.find_copies,
    findings.find_scarce_classes,
    findings.find_similar_names,
    findings.find_unfit_images,
    findings.find_suspects,
    findings.find_suspect_boxes,
    findings.find_annotation_flaws,
    boxes.find,
)


@dataclass(frozen=True, kw_only=True)
class Audit(Batch):
    """A batch with its findings."""

    findings: Sequence[DatasetFinding]
    """They are in the order of KINDS."""

    @classmethod
    def of(cls, batch: Batch, comparison: Comparison | None = None) -> "Audit":
        """Runs the checks, and counts their findings in the manifest's summary."""
        found = {each.kind: each for check in _CHECKS for each in check(batch.catalog, batch.info)}
        if comparison and comparison.unfamiliar:
            found[KINDS["unfamiliar"]] = findings.of_unfamiliar(comparison.unfamiliar)
        ordered = [found[kind] for kind in KINDS.values() if kind in found]
        summary = replace(batch.info.summary, findings={each.kind.name: each.count for each in ordered})
        return cls(replace(batch.info, summary=summary), batch.catalog, batch.images, findings=ordered)

    def found(self) -> dict[str, "Found"]:
        return {
            each.kind.name: Found(
                count=each.count,
                serious=each.kind.serious,
                message=each.message,
                advice=each.kind.advice,
                cases=self.named_cases(each),
                suggested_labels=self.suggested_labels(each),
                boxes=self.named_boxes(each),
            )
            for each in self.findings
        }

    def suggested_labels(self, finding: DatasetFinding) -> list[str]:
        """Returns the label that would fit each case of wrong labels. Other findings suggest none."""
        if finding.kind.name != "wrong_labels":
            return []
        if finding.boxes:
            return [self.info.class_names[case[0].suggested_id or 0] for case in finding.boxes]
        ids = self.catalog["suggested_ids"].take(finding.cases.flatten())
        return [str(text) for text in label_texts(ids, self.info.class_names)]

    def named_boxes(self, finding: DatasetFinding) -> list[list["FoundBox"]]:
        """Describes the boxes of each case. A twin follows the box that it was found for."""
        if not finding.boxes:
            return []
        rows, names = np.asarray(finding.cases.flatten(), np.int64), self.info.class_names
        objects = Objects.of(self.catalog, rows)
        labels, starts = objects.names(self.catalog), np.flatnonzero(objects.places == 0).tolist()
        pixels = np.rint(objects.boxes * np.tile(objects.of_images(self.catalog, "width", "height"), 2))

        def named(at: int, box: FlaggedBox) -> FoundBox:
            return FoundBox(
                object=labels[at],
                label=names[objects.ids[at]],
                box=tuple(map(int, pixels[at])),
                score=box.score,
                suggested_label=None if box.suggested_id is None else names[box.suggested_id],
            )

        return [
            list({place: named(start + place, box) for box in case for place in box.places}.values())
            for start, case in zip(starts, finding.boxes, strict=True)
        ]

    def named_cases(self, finding: DatasetFinding) -> list[list[str]]:
        """Returns a finding's cases, with class names or paths in place of numbers."""
        cases = finding.cases
        names = pa.array(self.info.class_names) if finding.kind.counts == "class" else self.catalog["path"]
        named = iter(names.take(cases.flatten()).to_pylist())
        return [list(islice(named, length)) for length in cases.value_lengths().to_pylist()]

    @property
    def warnings(self) -> list[str]:
        """The findings that a user should hear of without opening the report."""
        return [each.message for each in self.findings if each.kind.serious and each.kind.counts == "image"]


@dataclass(frozen=True, kw_only=True)
class FoundBox:
    """A box that a finding is about."""

    object: str
    """Its name in a review, and in corrections."""
    label: str
    box: tuple[int, ...]
    """Its left, top, right and bottom, in pixels of the stored image."""
    score: float | None
    suggested_label: str | None


@dataclass(frozen=True, kw_only=True)
class Found:
    """A finding as `check` returns it, with names in place of rows and ids."""

    count: int
    serious: bool
    message: str
    advice: str
    cases: list[list[str]] = field(repr=False)
    """The paths, or the class names, that should be seen together. The worst case comes first."""
    suggested_labels: list[str] = field(default_factory=list, repr=False)
    """For wrong labels, the one that would fit each case."""
    boxes: list[list[FoundBox]] = field(default_factory=list, repr=False)
    """For a finding about boxes, those of each case. The worst comes first."""


def flagged_rows(audit: Audit, names: Collection[str]) -> dict[str, Rows]:
    """Returns the rows that `--drop` leaves out for each finding. A leak stays in its last split."""
    return {
        name: findings.outside_one_split(audit.catalog, finding.cases, np.maximum)
        if name == "leaks"
        else np.asarray(finding.cases.flatten(), np.int64)
        for finding in audit.findings
        if (name := finding.kind.name) in names
    }


def shows_splits(info: DatasetInfo) -> bool:
    """Tells whether splits matter. They do not in an unlabelled batch that has no records and no leaks."""
    return (
        any(split.labelled or split.shards for split in info.splits.values())
        or "leaks" in info.summary.findings
    )
