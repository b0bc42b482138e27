"""Made-up audits of any size, for the tests of the report's page."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from helpers import photo
from imagerecords.checks.audit import Audit
from imagerecords.checks.model import KINDS, DatasetFinding
from imagerecords.dataset import catalog
from imagerecords.dataset.manifest import DatasetInfo, ImageInfo, SplitInfo, Summary
from imagerecords.dataset.stored_images import StoredImages
from imagerecords.options.findings import NEEDING_VECTORS, OF_EXPOSURE_AND_FOCUS
from imagerecords.reasons import Reason, Status


@dataclass(frozen=True, kw_only=True)
class MadeUpAudit(Audit):
    stored_bytes: Callable


def audit(
    rows=60,
    classes=("cat", "dog"),
    splits=("train", "eval"),
    *,
    task="classification",
    findings=(),
    stem="photo",
    stored=photo,
    options=None,
    warnings=(),
    **columns,
):
    """Returns an audit whose rows take the classes in turn, and the splits in blocks.

    A column is a list, or one value for all.
    """
    numbers = np.arange(rows)
    given = {
        "path": pc.binary_join_element_wise(stem, pa.array(numbers).cast(pa.string()), ".jpg", ""),
        "split": pa.array(splits).take(numbers * len(splits) // max(rows, 1)),
    }
    if classes:
        given["label_ids"] = pa.ListArray.from_arrays(
            np.arange(rows + 1), (numbers % len(classes)).astype("i4")
        )
    sizes = {"source_width": 40, "source_height": 32, "width": 40, "height": 32}
    for name, value in {"format": "jpeg", "length": 900, **sizes, **columns}.items():
        kind = catalog.SCHEMA.field(name).type
        is_column = isinstance(value, list | np.ndarray)
        given[name] = pa.array(value, kind) if is_column else pa.repeat(pa.scalar(value, kind), rows)
    table = catalog.complete(pa.table(given))
    if any(each.kind.has_neighbours for each in findings):
        suspects = {"neighbours": [[1, 2, 3]] * rows, "suggested_ids": [[1]] * rows}
        table = catalog.update(table, numbers, catalog.partial(suspects))
    live = table.select(["split", "label_ids", "target", "notes"]).filter(table["reason"].is_null())
    reasons = catalog.tally(table["reason"])
    rejected = {reason: n for reason, n in reasons.items() if Reason(reason).status is Status.REJECTED}
    info = DatasetInfo(
        written_by="imagerecords 1.0",
        task=task,
        class_names=list(classes),
        label_encoding="index",
        image=ImageInfo(
            encoding="original", height=None, width=None, channels=3, dtype="uint8", value_range=None
        ),
        compression="none",
        features={},
        splits={name: _split(live.filter(pc.equal(live["split"], name)), len(classes)) for name in splits},
        options=options or {},
        summary=Summary(
            reading="class folders",
            written=len(live),
            rejected=rejected,
            ignored={reason: n for reason, n in reasons.items() if reason not in rejected},
            notes=catalog.tally(pc.list_flatten(live["notes"])),
            warnings=list(warnings),
        ),
    )
    images = StoredImages(SimpleNamespace(is_deflated=False), info.image)
    return MadeUpAudit(
        info, table, images, findings=findings, stored_bytes=lambda asked: [*map(stored, asked)]
    )


def _split(rows, classes):
    ids = pc.list_flatten(rows["label_ids"]).to_numpy()
    return SplitInfo(
        num_examples=len(rows),
        labelled=0 in (rows["label_ids"].null_count, rows["target"].null_count),
        class_counts=np.bincount(ids, minlength=classes).tolist(),
        shards=[],
    )


def finding(kind, cases):
    """Returns a finding of these cases: a list of lists, or an array with a case in each line."""
    if isinstance(cases, np.ndarray):
        cases = pa.ListArray.from_arrays(np.arange(0, cases.size + 1, cases.shape[1]), cases.ravel())
    else:
        cases = pa.array(cases)
    return DatasetFinding(kind, f"There are {len(cases)}.", len(cases), cases)


def every_finding():
    """Returns a finding of each kind, for an audit of the default size."""
    cases = {"class": [[0, 1]], "file": [[59]], "image": [[0, 31], [2, 3, 4, 5, 33]]}
    singles = [[row] for row in range(10, 30)]
    return [
        finding(name, singles if name in (*OF_EXPOSURE_AND_FOCUS, *NEEDING_VECTORS) else cases[kind.counts])
        for name, kind in KINDS.items()
    ]


def words(page, part="verdict"):
    """Returns the text of the element with this id, with single spaces."""
    start = re.search(rf'<(\w+)[^>]* id="{part}">', page)
    depth = 1
    for tag in re.finditer(rf"<(/?){start[1]}\b", page[start.end() :]):
        if not (depth := depth + (-1 if tag[1] else 1)):
            break
    inner = page[start.end() :][: tag.start()]
    inner = re.sub(
        r"<svg.*?</svg>|</?(?:bdi|code)[^>]*>", lambda found: " " if "svg" in found[0] else "", inner
    )
    return " ".join(re.sub(r"<[^>]*>", " ", inner).split())
