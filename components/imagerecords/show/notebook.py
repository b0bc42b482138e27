"""A dataset's summary as HTML. Its text takes the page's colours, so it suits any theme."""

from contextlib import suppress
from itertools import islice

from imagerecords.dataset.foreign.sample import records_in
from imagerecords.dataset.layout import Layout
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.dataset.tfrecord import RecordFile
from imagerecords.errors import ImageRecordsError
from imagerecords.report.rendering import encode, render_template
from imagerecords.show.grid import Captioned, captioned
from imagerecords.show.printing import findings, one_line, summary_rows
from imagerecords.storage import Location
from imagerecords.wording import byte_size, count

_IMAGES, _SIDE = 12, 112
_MOST_CLASSES = 12


def as_html(dataset: DatasetInfo, root: Location | None) -> str:
    splits = dataset.splits
    classes = zip(dataset.class_names[:_MOST_CLASSES], dataset.class_counts, strict=False)
    size = byte_size(sum(shard.num_bytes for split in splits.values() for shard in split.shards))
    shown = _first_images(dataset, root) if root else []
    return render_template(
        "notebook.html",
        root,
        images=f"{count(sum(split.num_examples for split in splits.values()), 'image')}, {size}",
        has_root=root is not None,
        splits=[f"{name} {split.num_examples:,}" for name, split in splits.items()],
        summary_rows=summary_rows(dataset),
        class_count=count(len(dataset.class_names), "class", "classes"),
        classes=[(one_line(name), f"({total:,})") for name, total in classes],
        more_classes=len(dataset.class_names) - _MOST_CLASSES,
        findings=findings(dataset),
        thumbnails=[(encode(image, "jpeg"), label, origin) for image, label, origin in shown if image],
        side=_SIDE,
    ).strip()


def _first_images(dataset: DatasetInfo, root: Location) -> list[Captioned]:
    """Returns the first records' thumbnails. They are typical, since records are stored in a mixed order."""
    found: list[Captioned] = []
    with suppress(ImageRecordsError, OSError):
        for name, split in dataset.splits.items():
            for shard in split.shards[:_IMAGES]:
                file = RecordFile(root / shard.path, dataset.compression, shard.num_bytes)
                if len(found) < _IMAGES and file.location.stat().size == file.num_bytes:
                    for record in islice(records_in(file), _IMAGES - len(found)):
                        found.append(captioned(record, Layout.of_split(dataset, name), _SIDE))
    return found
