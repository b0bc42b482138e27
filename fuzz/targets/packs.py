"""Parquet, its README, arrays and TFRecords as IMAGES, through the scan. The first byte says which."""

import io
import json
from collections.abc import Iterator
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from imagerecords.dataset import catalog, tfrecord
from imagerecords.dataset.example import encode_example, encode_feature
from imagerecords.dataset.features import EDGES, OF_OBJECTS, STANDARD, Feature
from imagerecords.errors import DataError, UsageError
from imagerecords.options import Options
from imagerecords.runners.progress import Progress
from imagerecords.stages.inputs import open_job, output_at
from imagerecords.stages.scan import scan
from imagerecords.storage import Location

_BETWEEN = b"||"
TOKENS = [_BETWEEN, *b"../ /a .b names feature ClassLabel Image bytes path label uint8 shape".split()]

_NAMES = ("train.parquet", "train.tfrecord", "arrays.npz", "README.md")
_README = b"""---
configs: [{config_name: a, default: true, data_files: [{split: test, path: "*.parquet"}]}]
dataset_info: {features: [{name: label, dtype: {class_label: {names: {0: x, 1: y}}}}]}
---
"""
_PICTURE = b"\xff\xd8\xff\xe0"


def seeds() -> Iterator[bytes]:
    about = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["a", "b"]}}}})}
    for labels, metadata in (([0, 1], about), ([[0], [1, 0]], about), (["a", "b"], None), ([3, 1], None)):
        images = [{"bytes": _PICTURE, "path": name} for name in ("1.jpg", None)]
        table = pa.table({"image": images, "label": labels}, metadata=metadata)
        pq.write_table(table, file := io.BytesIO(), compression="none")
        yield b"\0" + file.getvalue()
    image, name = STANDARD["image"], STANDARD["filename"]
    boxes = {OF_OBJECTS[edge]: [at / 4] for at, edge in enumerate(EDGES)} | {OF_OBJECTS["label"]: [1]}
    raw = {image: [bytes(12)], Feature("shape", "int64"): [2, 2, 3], STANDARD["dtype"]: ["uint8"]}
    for features in (
        {image: [_PICTURE], name: ["a.jpg"], STANDARD["label"]: [1], STANDARD["text"]: ["cat"]},
        {image: [_PICTURE], **boxes},
        raw | {STANDARD["label"]: [0, 1]},
    ):
        yield b"\1" + _BETWEEN.join(
            [encode_example([encode_feature(*each) for each in features.items()])] * 2
        )
    np.savez(file := io.BytesIO(), x_train=np.zeros((2, 2, 2), np.uint8), y_train=[0, 1])
    yield b"\2" + file.getvalue()
    yield b"\3" + _README


def run(data: bytes) -> bool:
    name, content = _NAMES[sum(data[:1]) % len(_NAMES)], data[1:]
    is_records = name.endswith(".tfrecord")
    with TemporaryDirectory() as temporary:
        folder, options = Location.of(temporary), Options()
        file = folder / name
        file.write_bytes(b"".join(map(tfrecord.frame, content.split(_BETWEEN))) if is_records else content)
        if name == "README.md":
            (file := folder / _NAMES[0]).write_bytes(next(seeds())[1:])
        try:
            job = open_job(file.uri, output_at(folder / "out", options), options, Progress())
            with job.output.claim():
                paths = catalog.column(scan(job)[0], "path")
        except (DataError, UsageError):
            return False
    assert len(set(paths)) == len(paths) and not any(".." in path.split("/") for path in paths)
    return True
