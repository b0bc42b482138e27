"""Compares a batch with a baseline: what differs, what could not be checked, and images of both."""

from collections.abc import Iterator

import numpy as np

from imagerecords.checks import content, shifts
from imagerecords.checks.baseline import Baseline, Profile
from imagerecords.checks.batch import Batch
from imagerecords.checks.model import Figure, Finding
from imagerecords.checks.policy import Comparison
from imagerecords.dataset import catalog
from imagerecords.dataset.manifest import ImageInfo
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.wording import count, some

_OF_LABELS = ("class_ids", "new_class", "vanished_class", "drift")
_HOPELESS = 0.95  # Where chance explains this much, hardly any shift is beyond it.
_SAVE_AGAIN = "Save the baseline again"

Measured = tuple[list[Figure], str]
"""A check's figures, and what to say if one is over its limit."""


def compare_with_baseline(saved: Baseline, batch: Batch, max_drift: float) -> Comparison:
    """Makes every check but `schema`, which takes TFX."""
    current = batch.as_baseline(saved.profile.target_edges)
    measured, unfamiliar = list(compare_profiles(saved.profile, current.profile, max_drift)), None
    if saved.vectors is not None and batch.embeddings and not _why_no_content(saved, current):
        places = batch.embeddings.places
        known = content.Familiarity(saved.vectors)
        scores = known.score(batch.embeddings.vectors)
        figure = known.judge(scores[places[batch.embedded_sample]])
        message = (
            f"The images show other things: {100 * figure.value:.3g}% are unlike the baseline's, where "
            f"{content.USUAL:.0%} is usual and the limit is {100 * figure.limit:.3g}%."
        )
        measured.append(([figure], message))
        rows = catalog.live_rows(batch.catalog)
        rows = rows[(places[rows] >= 0) & (scores[places[rows]] > known.limit)]
        rows = rows[np.argsort(-scores[places[rows]], kind="stable")]
        unfamiliar = dict(zip(rows.tolist(), scores[places[rows]].tolist(), strict=True))
    galleries = {"From the baseline": saved.thumbnails, "From this batch": current.thumbnails}
    return Comparison(
        differences=[
            Finding(each[0].check, words) for each, words in measured if any(f.is_over for f in each)
        ],
        unchecked=list(_unchecked(saved, current)),
        galleries={title: list(jpegs) for title, jpegs in galleries.items() if jpegs},
        figures=[figure for figures, _ in measured for figure in figures],
        unfamiliar=unfamiliar,
    )


def _unchecked(saved: Baseline, current: Baseline) -> Iterator[Finding]:
    if saved.profile.has_labels and not current.profile.has_labels:
        yield from (Finding(check, "This batch has no labels.") for check in _OF_LABELS)
    if not saved.profile.has_labels:
        yield from (Finding(check, "The baseline has no labels, so none were read.") for check in _OF_LABELS)
    if why := _why_not_all_measures(saved.profile, current.profile):
        yield Finding("pictures", why)
    if why := _why_no_content(saved, current):
        yield Finding("content", why)


def _why_not_all_measures(saved: Profile, current: Profile) -> str:
    if not saved.pictures:
        return f"The baseline is from a release that did not measure images. {_SAVE_AGAIN}."
    if shifts.by_chance(*(sum(side.formats.values()) or 1 for side in (saved, current))) > _HOPELESS:
        return "There are too few images to tell a shift from chance. It takes about a dozen on each side."
    if lacking := [
        name for name in shifts.MEASURES if name not in saved.pictures or name not in current.pictures
    ]:
        return (
            f"It was made without {' and '.join(lacking)}, which one side lacks, as it does after "
            "--inspect header or a conversion by an earlier release."
        )
    return ""


def _why_no_content(saved: Baseline, current: Baseline) -> str:
    was, now = saved.profile.backbone, current.profile.backbone
    if not was or saved.vectors is None:
        return (
            f"The baseline has no vectors, so images of other things pass unseen. {_SAVE_AGAIN} with "
            f"--embed{'' if now else ', and give that here'}."
        )
    if not now or current.vectors is None:
        return "It needs --embed, without which images of other things pass unseen."
    if was.digest != now.digest:
        return f"The baseline's vectors are from other weights. Give --backbone {was.name}, or save it again."
    if min(len(saved.vectors), len(current.vectors)) < content.FEWEST_IMAGES:
        return f"It needs {content.FEWEST_IMAGES} distinct images on each side."
    return ""


def compare_profiles(baseline: Profile, current: Profile, max_drift: float) -> Iterator[Measured]:
    yield (
        [Figure.count("shape", int(not _same_shape(baseline.image, current.image)))],
        f"The images were {_shape(baseline.image)}, and are now {_shape(current.image)}.",
    )
    moved = shifts.measure_shifts(baseline.pictures, current.pictures)
    moved += shifts.measure_format_shift(baseline.formats, current.formats)
    yield [each.figure for each in moved], f"The images are {'; '.join(shifts.describe_shifts(moved))}."
    if current.has_labels:
        yield from _of_labels(baseline, current, max_drift)


def _of_labels(baseline: Profile, current: Profile, max_drift: float) -> Iterator[Measured]:
    if baseline.task != current.task:
        yield [Figure.count("class_ids", 1)], f"The task was {baseline.task}, and is now {current.task}."
        return
    kind = LABEL_TYPES[baseline.task]
    ids = {name: class_id for class_id, name in enumerate(current.class_names)}
    moved = [name for class_id, name in enumerate(baseline.class_names) if ids.get(name) != class_id]
    yield (
        [Figure.count("class_ids", len(moved))],
        f"These classes no longer have the baseline's ids: {some(moved)}.",
    )
    before, after = baseline.named_counts, current.named_counts
    new = [name for name in current.class_names if name not in before]
    images = count(sum(after[name] for name in new), kind.unit)
    yield [Figure.count("new_class", len(new))], f"New since the baseline: {some(new)}, with {images}."
    gone = [name for name in baseline.class_names if before[name] and not after.get(name)]
    images = count(sum(before[name] for name in gone), kind.unit)
    yield (
        [Figure.count("vanished_class", len(gone))],
        f"No {kind.unit}s are left of {some(gone)}; the baseline had {images}.",
    )
    # New and vanished classes are left to their own checks, so that each can be relaxed alone.
    shared = [name for name in before if name not in gone]
    counts = np.array([[side.get(name, 0) for name in shared] for side in (before, after)], np.int64)
    if not counts.sum(axis=1).all():
        return
    shares, distance, by_chance = kind.drift(counts, np.array([baseline.num_labelled, current.num_labelled]))
    moves = sorted(zip(shared, *shares, strict=True), key=lambda move: -abs(move[1] - move[2]))
    largest = ", ".join(f"{name!r} from {was:.0%} to {now:.0%}" for name, was, now in moves[:3])
    yield (
        [Figure.share("drift", distance, max(max_drift, by_chance))],
        f"The labels have drifted by {distance:.1%}, where chance explains {by_chance:.1%} "
        f"and --max-drift allows {max_drift:.1%}: {largest}.",
    )


def _same_shape(was: ImageInfo, now: ImageInfo) -> bool:
    """Returns whether the images have the baseline's shape. A side that varied there may be anything."""
    sides_hold = was.height in (None, now.height) and was.width in (None, now.width)
    return sides_hold and _pixels(was) == _pixels(now)


def _shape(image: ImageInfo) -> str:
    size = (
        f"{image.height or 'any'}x{image.width or 'any'}" if image.height or image.width else "of mixed sizes"
    )
    return f"{size} with {_pixels(image)}"


def _pixels(image: ImageInfo) -> str:
    values = f"raw {image.dtype}" if image.encoding == "raw" else image.dtype
    bands = f" ({', '.join(image.bands)})" if image.bands else ""
    return f"{count(image.channels, 'channel')} of {values}{bands}"
