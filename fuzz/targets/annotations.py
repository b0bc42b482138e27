"""Boxes and masks of every tool, read and then drawn. The first byte picks which file the input is."""

import base64
import io
import json
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

from imagerecords.errors import DataError, UsageError
from imagerecords.images import masks
from imagerecords.images.geometry import Geometry
from imagerecords.labels.shapes import mask_values, placing
from imagerecords.options import Options
from imagerecords.reasons import Rejection
from imagerecords.sources.base import Entry, Source
from imagerecords.stages.job import Job
from imagerecords.stages.masks import Drawing
from imagerecords.stages.output import Output
from imagerecords.stages.scan import scan
from imagerecords.storage import Location

TOKENS = [
    *b"NaN null true [] {} -1 1e9 1e300 0.5 99999999".split(),
    *b"&amp; <!-- --> <![CDATA[ ]]> <!DOCTYPE !!python *a &a".split(),
    *rb"""\ud800 \u0000 "iscrowd":1 "group_id":1 "rotation":45 rotation="45" kpt_shape: val: nc:""".split(),
]

_SIZE = (4, 6)


def _png(pixels: list) -> bytes:
    Image.fromarray(np.array(pixels, np.uint8)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


_IDS, _COLOURS = _png([[0, 1, 2], [0, 255, 1]]), _png([[[0, 0, 0], [9, 0, 0], [0, 0, 9]]] * 2)
_ROWS = b"0 0.5 0.5 0.5 0.5\n1 0 0 1 0 1 1\n"
_SEGMENTATIONS = (
    [[0, 0, 5, 0, 5, 3]],
    {"size": _SIZE, "counts": [4, 8, 12]},
    {"size": _SIZE, "counts": "48<"},
)
_COCO = {
    "images": [{"id": 1, "file_name": "a.jpg", "height": 4, "width": 6}],
    "categories": [{"id": 1, "name": "x", "supercategory": "y"}],
    "annotations": [
        {"image_id": 1, "category_id": 1, "bbox": [1, 1, 2, 2], "area": 4, "segmentation": each}
        for each in _SEGMENTATIONS
    ],
}
_SHAPES = [
    {"label": "x", "points": [[1, 1], [4, 3]], "shape_type": kind, "mask": base64.b64encode(_IDS).decode()}
    for kind in ("rectangle", "circle", "mask")
]
_BRUSH = np.packbits(list(map(int, f"{96:032b}{7:05b}{0x7777:016b}100{95:08b}{255:08b}"))).tolist()
_REGIONS = [
    {"from_name": "l", "original_width": 6, "original_height": 4, "value": value | {"labels": ["x"]}}
    for value in (
        {"x": 9, "y": 9, "width": 50, "height": 50, "rotation": 9},
        {"x": 50, "y": 50, "radiusX": 20, "radiusY": 20},
        {"points": [[0, 0], [90, 0], [90, 90]]},
        {"rle": _BRUSH},
    )
]
_CVAT = b"""<annotations><image name="a.jpg" width="6" height="4" subset="train">
<box label="x" xtl="1" ytl="1" xbr="4" ybr="3" z_order="1"/><polygon label="x" points="0,0;5,0;5,3"/>
<ellipse label="y" cx="3" cy="2" rx="2" ry="1"/>
<mask label="y" rle="1,3" left="1" top="1" width="2" height="2"/>
</image></annotations>"""
_VOC = b"""<?xml version="1.0" encoding="latin-1"?><annotation><filename>a.jpg</filename>
<size><width>6</width><height>4</height></size><object><name>x</name><difficult>0</difficult>
<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>4</xmax><ymax>3</ymax></bndbox></object></annotation>"""
_BLANK, _RECTANGLE = _png([[0] * 6] * 4), {"x": 3, "y": 2, "width": 2, "height": 2}
_VIA = [
    {"shape_attributes": shape, "region_attributes": {"class": "x"}}
    for shape in (
        {"name": "rect", **_RECTANGLE},
        {"name": "polygon", "all_points_x": [0, 5, 5], "all_points_y": [0, 0, 3]},
        {"name": "ellipse", "cx": 3, "cy": 2, "rx": 2, "ry": 1, "theta": 1},
    )
]
_OUTLINES = {"task": "instances"}
# The name and a seed of the file that is fuzzed, the files beside it, and the options.
_CASES = [
    ("coco.json", _json(_COCO), {}, _OUTLINES),
    ("a.xml", _VOC, {}, {}),
    ("labels/a.txt", _ROWS, {"obj.names": b"x\ny"}, _OUTLINES),
    ("data.yaml", b"train: images\nval: [b.txt]\nnames: {0: x, 1: y}", {"labels/a.txt": _ROWS}, {}),
    ("obj.data", b"classes=2\ntrain=t.txt", {"labels/a.txt": _ROWS, "t.txt": b"data/a.jpg"}, {}),
    ("images/a.json", _json({"shapes": _SHAPES, "imagePath": "a.jpg"}), {}, _OUTLINES),
    ("annotations.xml", _CVAT, {}, {"task": "segmentation"}),
    (
        "export.json",
        _json([{"data": {"image": "/a.jpg"}, "annotations": [{"result": _REGIONS}]}]),
        {},
        _OUTLINES,
    ),
    ("t.csv", b"filename,class,xmin,ymin,xmax,ymax\na.jpg,x,1,1,4,3\n", {}, {"labels": "/in-memory/t.csv"}),
    (
        "t.csv",
        b"ImageId,EncodedPixels\na.jpg,2 2 6 1\n",
        {"images/a.jpg": _BLANK},
        {"labels": "/in-memory/t.csv"},
    ),
    ("via.json", _json({"a": {"filename": "a.jpg", "regions": _VIA}}), {}, _OUTLINES),
    (
        "ml.json",
        _json([{"image": "a.jpg", "annotations": [{"label": "x", "coordinates": _RECTANGLE}]}]),
        {},
        {},
    ),
    ("labels.json", _json({"labels": {"a": [{"label": "x", "bounding_box": [0, 0, 0.5, 0.5]}]}}), {}, {}),
    ("import.csv", b"TRAIN,gs://b/a.jpg,x,0.1,0.1,,,0.6,0.6,,\n", {}, {}),
    ("metadata.jsonl", _json({"file_name": "a.jpg", "objects": {"bbox": [[3, 1, 2, 2]]}}), {}, {}),
    ("masks/a.png", _IDS, {}, _OUTLINES),
    ("masks/a.png", _IDS, {}, {"task": "segmentation"}),
    ("labelmap.txt", b"x:0,0,0::\ny:9,0,0::\n", {"masks/a.png": _COLOURS}, {}),
]


class _Folder(Source):
    def __init__(self, files: dict[str, bytes]) -> None:
        self._files = files

    def __str__(self) -> str:
        return "/in-memory"

    def entries(self, enter: Callable[[str], bool]) -> Iterator[Entry]:
        return (Entry(path, len(data)) for path, data in self._files.items())

    def read(self, entry: Entry, limit: int | None = None) -> bytes:
        return self._files[entry.path][:limit]


def seeds() -> Iterator[bytes]:
    return (bytes([number]) + seed for number, (_, seed, *_) in enumerate(_CASES))


def run(data: bytes) -> bool:
    name, _, beside, given = _CASES[sum(data[:1]) % len(_CASES)]
    source = _Folder({"images/a.jpg": b"a", name: data[1:], **beside})
    job = Job(source=source, output=Output(Location("/out")), options=Options.from_mapping(given))
    try:
        return _draw(job)
    except (DataError, UsageError, Rejection):
        return False


def _draw(job: Job) -> bool:
    _, labels = scan(job)
    "".join([*labels.class_names, *labels.warnings]).encode()  # For dataset.json.
    if not (found := labels.annotations):
        return False
    geometries = dict.fromkeys(found.by_image, Geometry.plan(_SIZE, 1, job.options.image))
    for row, frame in placing.frames(found.by_image, geometries, {}, None).items():
        annotation = found.by_image[row]
        placed, _ = placing.place(annotation.objects, frame, {})
        for left, top, right, bottom in (each.box for each in placed):
            assert 0 <= left < right <= 1 and 0 <= top < bottom <= 1
        drawing = Drawing.of(placed, annotation.mask, frame, found.ids, None)
        if annotation.mask:
            file = masks.read(job.source.read(annotation.mask.entry), 1 << 16)
            pixels = Counter(dict(zip(file.values, file.counts.tolist(), strict=True)))
            legend = mask_values.legend(pixels, file.is_lossy, found.mask_values, None)
            pngs = drawing.class_mask(file, legend).pngs
        elif all(placing.has_shape(size, _SIZE) for size in placing.covering_sizes(annotation, None)):
            pngs = drawing.object_masks(None).pngs
        else:
            return False
        assert all(masks.decode(each).shape == _SIZE for each in pngs)
    return True
