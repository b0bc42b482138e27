"""Settles the images and classes of a set that has boxes or masks. Where these lie follows inspection."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from imagerecords.errors import DataError
from imagerecords.images.masks import IGNORE
from imagerecords.labels.formats.base import Format
from imagerecords.labels.label_table import LabelTable
from imagerecords.labels.shapes import mask_values
from imagerecords.labels.shapes.mask_values import BACKGROUND
from imagerecords.labels.shapes.model import IGNORED_CLASS, Annotation
from imagerecords.labels.shapes.placing import Changes
from imagerecords.labels.types import Boxes, Instances, Segmentation
from imagerecords.labels.vocabulary import Pinned, Vocabulary, build_vocabulary
from imagerecords.options import split_names
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import count, some

_BACKGROUNDS = (BACKGROUND, "_background_", "__background__")
_NO_MASK = Verdict(Reason.NO_LABEL, "it has no mask named after it, as 1_mask.png is after 1.jpg")


@dataclass(frozen=True, kw_only=True)
class Annotations:
    """What the later stages need to know of a set's boxes and masks. An image is known by its row."""

    by_image: Mapping[int, Annotation]
    unannotated: Sequence[int]
    """The images that count as having no object, since nothing says that they have."""
    ids: Mapping[str, int]
    are_mask_files: bool
    """Whether the classes are still to be found, among the values in those files."""
    mask_values: Mapping[str, str]
    pinned: Pinned | None
    changes: Mapping[int, Changes] = field(default_factory=dict)


def settle_annotations(known: LabelTable, format: Format, strays: Mapping[str, Verdict]) -> None:
    """Refuses annotations that cannot serve the task, and settles the images that have none."""
    paths = format.listing.paths
    problems = [f"{place}: {verdict.detail}" for place, verdict in list(strays.items())[:3]]
    if not known.annotations:
        problems += (f"{path}: {why.detail}" for path, why in zip(paths, known.verdicts, strict=True) if why)
        lines = "".join(f"\n  {each}" for each in problems[:3])
        raise DataError(
            f"No image has an annotation that can be used, of {format.origin()}.{lines}\n"
            f"The images are such as {some(paths, 2)}. Give as IMAGES the folder that the annotations "
            "describe."
        )
    _settle_unannotated(known, format)
    if not format.has_class_masks:
        _settle_objects(known, format, problems)


def number_classes(known: LabelTable, format: Format) -> tuple[Vocabulary, Annotations]:
    pinned = format.listing.pinned
    names, ids = Vocabulary([], {}) if format.has_class_masks else build_vocabulary(known, pinned)
    if isinstance(format.listing.asked, Segmentation) and not format.has_class_masks:
        # A pixel outside every outline has the id 0.
        first = next((name for name in names if name.lower() in _BACKGROUNDS), BACKGROUND)
        moved = mask_values.checked_count([first, *(name for name in names if name != first)])
        ids = {name: moved.index(names[class_id]) for name, class_id in ids.items()} | {IGNORED_CLASS: IGNORE}
        names = moved
    return Vocabulary(names, ids), Annotations(
        by_image=known.annotations,
        unannotated=known.unannotated,
        ids=ids,
        are_mask_files=format.has_class_masks,
        mask_values=known.mask_values,
        pinned=pinned,
    )


def _settle_unannotated(known: LabelTable, format: Format) -> None:
    paths, labelled = format.listing.paths, {known.splits[image] for image in known.annotations}
    # A test split, or one of a name that is not known, may be meant to have no labels.
    needed = {*labelled, None, split_names.TRAIN, split_names.EVAL}
    lacking = [i for i in known.live_images if i not in known.annotations and known.splits[i] in needed]
    if lacking and format.lists_every_image:
        named = some([paths[image] for image in lacking], 3)
        known.rule_out(
            dict.fromkeys(lacking, Verdict(Reason.NO_ROW, f"it has no annotation in {format.tool}"))
        )
        known.warnings.append(f"Ignored {count(len(lacking), 'image')} that no annotation lists: {named}.")
    elif apart := [image for image in lacking if known.splits[image] not in labelled]:
        raise DataError(
            f"The given {known.splits[apart[0]]} split has no annotations: {paths[apart[0]]} has none, for "
            "one. Add them, or leave the split out with --exclude."
        )
    elif format.name == "masks":
        known.rule_out(dict.fromkeys(lacking, _NO_MASK))
    else:
        known.unannotated = lacking


def _settle_objects(known: LabelTable, format: Format, problems: list[str]) -> None:
    """Refuses objects that cannot serve the task, and leaves out those that are only to be ignored."""
    annotations, origin, kind = known.annotations.values(), format.origin(), format.listing.asked
    objects = [each for annotation in annotations for each in annotation.objects]
    if not objects:
        why = " ".join([*known.warnings, *(f"{each}." for each in problems)])
        raise DataError(
            f"There is no box and no mask among the annotations, {origin}. {why} For the images alone, "
            "give --task unlabelled."
        )
    if isinstance(kind, Instances | Segmentation) and not any(each.regions for each in objects):
        raise DataError(
            f"--task {kind.task} needs outlines, and there are only boxes, {origin}. Give --task detection."
        )
    are_pixels = not any(each.in_fractions for each in annotations)
    if are_pixels and len(objects) > 2 and all(max(each.box) <= 1 for each in objects):
        raise DataError(
            f"All boxes lie within one pixel, so they may be fractions, where {format.tool} has pixels. "
            "Export them again."
        )
    ignored = sum(each.name == IGNORED_CLASS for each in objects)
    if ignored and isinstance(kind, Boxes):
        for annotation in annotations:
            annotation.objects = [each for each in annotation.objects if each.name != IGNORED_CLASS]
        known.warnings.append(f"Passed over {count(ignored, 'shape')} with the label {IGNORED_CLASS}.")
