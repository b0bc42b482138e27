"""Compares a batch with a baseline: what differs, what could not be checked, and images of both."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from imagerecords.checks import content
from imagerecords.checks.baseline import Baseline, Profile
from imagerecords.checks.batch import SHOWN, Batch
from imagerecords.checks.differences import compare
from imagerecords.checks.model import Finding
from imagerecords.checks.policy import BaselineResult, Comparison, Policy
from imagerecords.checks.settings import FAIL, WARN, ValidationOptions
from imagerecords.checks.shifts import MEASURES, by_chance
from imagerecords.labels.types import LABEL_TYPES

_OF_LABELS = ("class_ids", "new_class", "vanished_class", "drift")
_HOPELESS = 0.95  # Where chance explains this much, hardly any shift is beyond it.
_SAVE_AGAIN = "Save the baseline again"


def compare_with_baseline(saved: Baseline, batch: Batch, max_drift: float) -> Comparison:
    """Makes every check but `schema`, which takes TFX."""
    current = batch.as_baseline(saved.profile.target_edges)
    differences = list(compare(saved.profile, current.profile, max_drift))
    galleries = {"From the baseline": saved.thumbnails, "From this batch": current.thumbnails}
    if saved.vectors is not None and current.vectors is not None and not _why_no_content(saved, current):
        unfamiliar = content.strangers(saved.vectors, current.vectors)
        if content.has_changed(len(unfamiliar), len(saved.vectors), len(current.vectors)):
            message = (
                f"The images show other things: {len(unfamiliar) / len(current.vectors):.0%} are unlike any "
                f"of the baseline's, where {content.USUAL:.0%} is usual."
            )
            differences.append(Finding("content", message))
            galleries["The least familiar"] = batch.thumbnails(batch.embedded_sample[unfamiliar[:SHOWN]])
    shown = {title: list(jpegs) for title, jpegs in galleries.items() if jpegs}
    return Comparison(differences, list(_unchecked(saved, current)), shown)


def _unchecked(saved: Baseline, current: Baseline) -> Iterator[Finding]:
    if LABEL_TYPES[saved.profile.task].is_labelled and not LABEL_TYPES[current.profile.task].is_labelled:
        yield from (Finding(check, "This batch has no labels.") for check in _OF_LABELS)
    if not LABEL_TYPES[saved.profile.task].is_labelled:
        yield from (Finding(check, "The baseline has no labels, so none were read.") for check in _OF_LABELS)
    if why := _why_not_all_measures(saved.profile, current.profile):
        yield Finding("pictures", why)
    if why := _why_no_content(saved, current):
        yield Finding("content", why)


def _why_not_all_measures(saved: Profile, current: Profile) -> str:
    if not saved.pictures:
        return f"The baseline is from a release that did not measure images. {_SAVE_AGAIN}."
    if by_chance(*(sum(side.formats.values()) or 1 for side in (saved, current))) > _HOPELESS:
        return "There are too few images to tell a shift from chance. It takes about a dozen on each side."
    if lacking := [name for name in MEASURES if name not in saved.pictures or name not in current.pictures]:
        return (
            f"It was made without {' and '.join(lacking)}, which one side lacks, as it does after "
            "--inspect header or a conversion by an earlier release."
        )
    return ""


def _why_no_content(saved: Baseline, current: Baseline) -> str:
    was, now = saved.profile.backbone, current.profile.backbone
    if not was or saved.vectors is None:
        return (
            f"The baseline has no vectors. {_SAVE_AGAIN} with --embed{'' if now else ', and give that here'}."
        )
    if not now or current.vectors is None:
        return "It needs --embed."
    if was.digest != now.digest:
        return f"The baseline's vectors are from other weights. Give --backbone {was.name}, or save it again."
    if min(len(saved.vectors), len(current.vectors)) < content.FEWEST_PICTURES:
        return f"It needs {content.FEWEST_PICTURES} distinct images on each side."
    return ""


# The callers of what follows are moving to `Policy.apply`.
@dataclass(frozen=True, kw_only=True)
class Verdict(BaselineResult):
    def adding(self, differences: Sequence[Finding], settings: ValidationOptions) -> "Verdict":
        failures, warnings = (
            [d for d in differences if settings.level(d.check) == at] for at in (FAIL, WARN)
        )
        return Verdict(
            failures=self.failures + failures, warnings=self.warnings + warnings, unchecked=self.unchecked
        )

    def explained(self) -> str:
        return self.explain()


@dataclass(frozen=True, kw_only=True)
class _Compared(Comparison):
    verdict: Verdict


def hold_to(saved: Baseline, batch: Batch, settings: ValidationOptions) -> _Compared:
    found = compare_with_baseline(saved, batch, settings.max_drift)
    result = Policy(**vars(settings)).apply(batch.info, found, []).baseline
    return _Compared(**vars(found), verdict=Verdict(**vars(result)))
