"""Finds unfit images. To be flagged, one must be past a fixed limit, and unlike most of its set."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from imagerecords.checks.model import DatasetFinding
from imagerecords.dataset import catalog
from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.wording import count

Scores = NDArray[np.float32]
"""A lower score is worse. An image that was not measured has NaN, which is below no limit."""

_WHITE = 255
# An image this flat is blank in any set.
_FLAT_CONTRAST = 2


def find(table: pa.Table, info: DatasetInfo) -> Iterator[DatasetFinding]:
    if len(rejected := catalog.rejected_rows(table)):
        yield of_single_images("rejected", rejected, f"Unfit, and left out: {count(len(rejected), 'file')}.")
    rows = catalog.live_rows(table)
    height, width, *measures = (
        table[name].take(rows).cast(pa.float32()).to_numpy()
        for name in ("source_height", "source_width", "shadows", "highlights", "contrast", "sharpness")
    )
    side, aspect = np.sqrt(height * width), np.minimum(height, width) / np.maximum(height, width)
    verdicts = [
        *_exposure_and_focus(*measures),
        ("tiny", side, _low(side, 128, 1 / 4), "Far smaller than most"),
        ("odd_shape", aspect, _low(aspect, 0.35, 0.6), "Far longer or taller than most"),
    ]
    for kind, scores, is_flagged, what in verdicts:
        if len(flagged := np.flatnonzero(is_flagged)):
            flagged = flagged[np.argsort(scores[flagged], kind="stable")]
            message = f"{what}: {count(len(flagged), 'image')}."
            yield of_single_images(kind, rows[flagged], message, scores[flagged].tolist())


def _exposure_and_focus(
    shadows: Scores, highlights: Scores, contrast: Scores, sharpness: Scores
) -> Iterator[tuple[str, Scores, NDArray[np.bool_], str]]:
    """Yields the verdicts on exposure and focus. A flagged image is left out of the later ones."""
    is_flagged = (contrast <= _FLAT_CONTRAST) | _low(contrast, 24, 1 / 4) & (highlights - shadows <= 5)
    yield "blank", contrast, is_flagged, "Of one shade throughout"
    # A small object on white leaves the shadows white too, but has contrast.
    depth = np.maximum(_WHITE - shadows, contrast * 0.6)
    for kind, scores, limit, what in (
        ("dark", highlights, 0.32 * _WHITE, "Far darker than most"),
        ("washed_out", depth, 0.3 * _WHITE, "Far paler than most"),
        ("blurry", sharpness, 0.7, "With nothing in focus"),
    ):
        is_low = _low(np.where(is_flagged, np.nan, scores), limit, 1 / 2)
        yield kind, scores, is_low, what
        is_flagged = is_flagged | is_low


def _low(scores: Scores, limit: float, share_of_median: float) -> NDArray[np.bool_]:
    known = scores[~np.isnan(scores)]
    return scores < min(limit, share_of_median * float(np.median(known)) if len(known) else 0)


def of_single_images(
    kind: str, rows: Rows, message: str, scores: Sequence[float] | None = None
) -> DatasetFinding:
    one_each = pa.ListArray.from_arrays(pa.array(np.arange(len(rows) + 1, dtype=np.int32)), pa.array(rows))
    return DatasetFinding(kind, message, len(rows), one_each, scores)
