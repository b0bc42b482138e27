"""Holds a batch to a baseline: what differs, what could not be checked, and images of both."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from imagerecords.checks import content
from imagerecords.checks.baseline import Baseline, Profile
from imagerecords.checks.batch import SHOWN, Batch
from imagerecords.checks.differences import Difference, compare
from imagerecords.checks.settings import FAIL, OFF, WARN, ValidationOptions
from imagerecords.checks.shifts import MEASURES, by_chance
from imagerecords.labels.types import LABEL_TYPES

_OF_LABELS = ("class_ids", "new_class", "vanished_class", "drift")
_HOPELESS = 0.95  # Where chance explains this much, hardly any shift is beyond it.
_SAVE_AGAIN = "Save the baseline again"


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The outcome of the checks that are not off."""

    failures: list[Difference]
    warnings: list[Difference]
    unchecked: list[Difference]
    """Each has the reason why that check could not be made."""

    def adding(self, differences: Sequence[Difference], settings: ValidationOptions) -> "Verdict":
        failures, warnings = (
            [d for d in differences if settings.level(d.check) == at] for at in (FAIL, WARN)
        )
        return Verdict(
            failures=self.failures + failures, warnings=self.warnings + warnings, unchecked=self.unchecked
        )

    def explained(self) -> str:
        """Lists the differences of a verdict that has failures, and the ways out."""
        lines = [f"  {each.check}: {each.message}" for each in self.failures]
        lines += [f"  {each.check} (a warning): {each.message}" for each in self.warnings]
        return "\n".join(lines) + (
            f"\nMend the data, or relax a check, as with --check {self.failures[0].check}=warn. "
            "Adding --save-baseline then makes this data the baseline."
        )


@dataclass(frozen=True)
class Comparison:
    verdict: Verdict
    galleries: dict[str, Sequence[bytes]]
    """Small JPEGs, by what they are of."""


def hold_to(saved: Baseline, batch: Batch, settings: ValidationOptions) -> Comparison:
    """Makes every check but `schema`, which takes TFX."""
    current = batch.as_baseline(saved.profile.target_edges)
    differences = list(compare(saved.profile, current.profile, settings.max_drift))
    unchecked = [each for each in _unchecked(saved, current) if settings.level(each.check) != OFF]
    galleries = {"From the baseline": saved.thumbnails, "From this batch": current.thumbnails}
    if saved.vectors is not None and current.vectors is not None and not _why_no_content(saved, current):
        strangers = content.strangers(saved.vectors, current.vectors)
        if content.has_changed(len(strangers), len(saved.vectors), len(current.vectors)):
            message = (
                f"The images show other things: {len(strangers) / len(current.vectors):.0%} are unlike any "
                f"of the baseline's, where {content.USUAL:.0%} is usual."
            )
            differences.append(Difference("content", message))
            galleries["The least familiar"] = batch.thumbnails(batch.embedded_sample[strangers[:SHOWN]])
    # One who asks for such a check by name would not have it pass for want of data.
    demanded = {name for name in ("pictures", "content") if (settings.check or {}).get(name) == FAIL}
    differences += [
        Difference(each.check, f"It cannot be checked. {each.message}")
        for each in unchecked
        if each.check in demanded
    ]
    verdict = Verdict(failures=[], warnings=[], unchecked=unchecked).adding(differences, settings)
    return Comparison(verdict, {title: each for title, each in galleries.items() if each})


def unchecked_lines(unchecked: Sequence[Difference]) -> list[str]:
    """Returns a sentence for each reason, with the checks that it kept from being made."""
    reasons = dict.fromkeys(each.message for each in unchecked)
    names = {why: ", ".join(each.check for each in unchecked if each.message == why) for why in reasons}
    return [f"Not checked: {checks}. {why}" for why, checks in names.items()]


def _unchecked(saved: Baseline, current: Baseline) -> Iterator[Difference]:
    if LABEL_TYPES[saved.profile.task].is_labelled and not LABEL_TYPES[current.profile.task].is_labelled:
        yield from (Difference(check, "This batch has no labels.") for check in _OF_LABELS)
    if not LABEL_TYPES[saved.profile.task].is_labelled:
        yield from (
            Difference(check, "The baseline has no labels, so none were read.") for check in _OF_LABELS
        )
    if why := _why_not_all_measures(saved.profile, current.profile):
        yield Difference("pictures", why)
    if why := _why_no_content(saved, current):
        yield Difference("content", why)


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
