"""Every tool's format, by its name in `--label-format`."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from imagerecords.labels.formats import (
    box_table,
    caffe,
    coco,
    create_ml,
    cvat,
    fiftyone,
    hugging_face,
    label_studio,
    labelme,
    open_images,
    vertex,
    via,
    voc,
    yolo,
)
from imagerecords.labels.formats.shapes import AnnotationReader, ExportedImage
from imagerecords.labels.formats.whole_images import ToolExport


class Format(NamedTuple):
    whole_images: type[ToolExport] | None = None
    shapes: type[AnnotationReader] | None = None
    write: Callable[[Sequence[ExportedImage], Sequence[str]], Iterator[tuple[str, str]]] | None = None
    """Yields the path and the text of each file of an export."""


FORMATS = {
    "coco": Format(shapes=coco.Coco, write=coco.write),
    "voc": Format(shapes=voc.Voc, write=voc.write),
    "yolo": Format(shapes=yolo.Yolo, write=yolo.write),
    "labelme": Format(shapes=labelme.LabelMe),
    "label-studio": Format(label_studio.LabelStudioChoices, label_studio.LabelStudioRegions),
    "vertex": Format(vertex.VertexImport, vertex.VertexBoxes),
    "fiftyone": Format(fiftyone.FiftyOne, fiftyone.FiftyOneBoxes),
    "cvat": Format(cvat.CvatTags, cvat.CvatShapes),
    "caffe": Format(caffe.Caffe),
    "open-images": Format(open_images.OpenImages),
    "via": Format(shapes=via.Via),
    "create-ml": Format(shapes=create_ml.CreateMl),
    "hugging-face": Format(shapes=hugging_face.HuggingFaceObjects),
    "table": Format(shapes=box_table.BoxTables),
}
