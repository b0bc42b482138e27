"""Reports the flaws that were noted while boxes and masks were laid on the images."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.checks.model import DatasetFinding
from imagerecords.dataset import catalog
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.labels.annotations.placing import SMALLEST_SIDE, Flaw
from imagerecords.wording import count

_MESSAGES = {
    Flaw.CLIPPED: "Clipped by more than a pixel: {boxes}, in {images}.",
    Flaw.EMPTY: "Dropped, with no area inside the image: {boxes}, in {images}.",
    Flaw.REPEATED: "The same as another of its class: {boxes}, in {images}.",
    Flaw.SMALL: f"With a side of under {SMALLEST_SIDE} stored pixels: {{boxes}}, in {{images}}.",
    Flaw.WRONG_SIZE: "With an annotation or a mask for an image of another size: {images}.",
    Flaw.UNANNOTATED: "Kept as having no object, for want of an annotation: {images}.",
    Flaw.STRAY_VALUES: "With values in the mask that have no class, and became 255: {images}.",
}


def find(table: pa.Table, info: DatasetInfo) -> Iterator[DatasetFinding]:
    if "flaws" not in table.column_names:
        return
    written = catalog.live_rows(table)
    flaws = table["flaws"].take(written).combine_chunks()
    owners, names = written[pc.list_parent_indices(flaws).to_numpy()], pc.list_flatten(flaws)
    for flaw, message in _MESSAGES.items():
        rows, times = np.unique(
            owners[catalog.where(pa.chunked_array([pc.equal(names, flaw.value)]))], return_counts=True
        )
        if len(rows):
            worst = table["stray_pixels"].take(rows).to_numpy() if flaw is Flaw.STRAY_VALUES else times
            cases = pa.array(rows[np.argsort(-worst, kind="stable"), None].tolist(), pa.list_(pa.int64()))
            amounts = {"boxes": count(int(times.sum()), "box", "boxes"), "images": count(len(rows), "image")}
            yield DatasetFinding(flaw.value, message.format(**amounts), len(rows), cases)
