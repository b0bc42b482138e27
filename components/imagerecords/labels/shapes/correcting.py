"""Finds the object that a correction names, in the annotations as they are now."""

from collections.abc import Mapping, Sequence

from imagerecords.dataset.objects import OBJECT_NAME
from imagerecords.errors import DataError
from imagerecords.labels.corrections import TEXT_MARK, Decision
from imagerecords.labels.shapes.model import Annotation, annotation_key


def by_object(decisions: Sequence[Decision], annotation: Annotation) -> Mapping[int, list[Decision]]:
    """Sorts one image's decisions by the number of their object. It refuses one about other annotations."""
    key, size = annotation_key(annotation.objects), len(annotation.objects)
    numbers = {name: number for number, name in enumerate(annotation.object_names, 1)}
    found: dict[int, list[Decision]] = {}
    for decision in decisions:
        name = OBJECT_NAME.fullmatch(decision.object.removeprefix(TEXT_MARK))
        if name and name[0].lower() in numbers:
            found.setdefault(numbers[name[0].lower()], []).append(decision)
        elif name and int(name[2], 16) == key and 1 <= int(name[1]) <= size:
            found.setdefault(int(name[1]), []).append(decision)
        elif not decision.is_blank:
            why = (
                "but that image's annotations, or the options that read them, have changed since the review"
                if name
                else "which is no name that a review gives"
            )
            raise DataError(
                f"{decision.place}, names the object {decision.object!r} of {decision.path!r}, {why}. "
                "Take the row out, and decide again in a new `imagerecords check IMAGES --review FILE.csv`."
            )
    return found
