"""The findings that options can name. checks/model.py describes them."""

import re
from collections.abc import Iterable
from typing import Any

from imagerecords.errors import UsageError
from imagerecords.options import values

OF_EXPOSURE_AND_FOCUS = ("blank", "dark", "washed_out", "blurry")
NEEDING_PIXELS = ("near_duplicates", *OF_EXPOSURE_AND_FOCUS)
NEEDING_VECTORS = ("wrong_labels", "outliers")
DROPPABLE = (
    *("leaks", "conflicting_labels", *NEEDING_VECTORS, *OF_EXPOSURE_AND_FOCUS, "tiny", "odd_shape"),
    *("clipped_boxes", "empty_boxes", "repeated_boxes", "small_boxes", "wrong_sizes", "unannotated"),
    *("twin_boxes", "odd_boxes", "stray_mask_values"),
)


def droppable(value: Any) -> tuple[str, ...]:
    names = set()
    for given in values.comma_separated(value):
        if kind := re.fullmatch(r"(exact|near)[-_]duplicates", given.strip().lower()):
            raise ValueError(f"one of each set of copies should stay, so give --dedupe {kind[1]}")
        names.add(values.known_name(given, DROPPABLE, "findings that can be dropped"))
    return tuple(name for name in DROPPABLE if name in names)


def refuse_unsought(flag: str, names: Iterable[str], inspect: str | None, *, embeds: bool) -> None:
    """Refuses to act on a finding that is not searched for, and so would never be made."""
    for name in names:
        if name in ("any", *NEEDING_PIXELS) and inspect == "header":
            raise UsageError(f"{flag} {name} needs the pixels. Read the images without --inspect header.")
        if name in (*NEEDING_VECTORS, "unfamiliar") and not embeds:
            raise UsageError(f"{flag} {name} needs a backbone to embed the images. Add --embed.")
