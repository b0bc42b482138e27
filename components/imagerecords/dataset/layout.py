"""How records hold their images and labels: as a manifest says, or as was inferred from foreign ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from imagerecords.dataset.example import Example
from imagerecords.dataset.features import EDGES, OF_OBJECTS, Feature
from imagerecords.dataset.manifest import DatasetInfo, ImageInfo
from imagerecords.images.thumbnails import Raw

SIDES = ("height", "width", "channels")
TFDS_BOXES = Feature("objects/bbox", "float", None)
TFDS_EDGES = ("ymin", "xmin", "ymax", "xmax")


@dataclass(frozen=True)
class ShapeFeature:
    """The feature in which foreign raw records state all their sides at once, such as `image/shape`."""

    feature: Feature
    channels_first: bool

    def sides(self, stated: Sequence[Any]) -> tuple[Any, Any, Any]:
        """Returns the height, width and channels, given the feature's values. Two values give no channels."""
        first, second, third = (*stated, None, None, None)[:3]
        return (second, third, first) if self.channels_first else (first, second, third)


@dataclass(frozen=True, kw_only=True)
class Layout:
    features: dict[str, Feature]
    """The features by role. One without a role is there under its key."""
    image: ImageInfo
    task: str
    """Regression covers any labels that are not class ids, and are passed on as stored."""
    labelled: bool
    label_encoding: str = "index"
    num_classes: int | None = None
    """None only for foreign records, which name no classes."""
    shape: ShapeFeature | None = None
    first_object_id: int = 1
    """TensorFlow's detectors count the classes of boxes from 1, and some foreign records from 0."""
    listed_names: Sequence[str] = ()
    """The class names that lie beside foreign records, by id."""

    @classmethod
    def of_split(cls, dataset: DatasetInfo, split: str) -> "Layout":
        return cls(
            features=dataset.features,
            image=dataset.image,
            task=dataset.task,
            labelled=dataset.splits[split].labelled,
            label_encoding=dataset.label_encoding,
            num_classes=len(dataset.class_names),
        )

    @property
    def has_boxes(self) -> bool:
        return self._has_labels_in("xmin")

    @property
    def annotation_roles(self) -> list[str]:
        """The roles of the features that hold boxes and masks, with the classes of the boxes."""
        masks = ["mask"] if self._has_labels_in("mask") else []
        return [*EDGES, *masks, "label"] if self.has_boxes else masks

    def _has_labels_in(self, role: str) -> bool:
        # A feature without a role is there under its key, which may be xmin or mask too.
        return self.labelled and role in self.features and self.features[role].key != role

    @property
    def channels_first(self) -> bool:
        return self.shape is not None and self.shape.channels_first

    @property
    def label(self) -> Feature | None:
        roles = (role for role in ("label", "target", "mask") if role in self.features)
        return self.features[next(roles)] if self.labelled else None

    def values(self, example: Example, role: str) -> list[Any]:
        """Returns a record's values for a role, which are none if it or the layout lacks that."""
        if role == "text" and (names := self.listed_names):
            return [names[at].encode() for at in self.values(example, "label") if 0 <= at < len(names)]
        return self.pick(role, values_at(example, self.features[role].key)) if role in self.features else []

    def pick(self, role: str, stored: list[Any]) -> list[Any]:
        """Returns a role's values, given those of its feature. Objects with names alone all have the id 0."""
        if role in EDGES and self.features[role] == TFDS_BOXES:
            return stored[TFDS_EDGES.index(role) :: 4]
        return [0] * len(stored) if role == "label" and self.has_only_names else stored

    @property
    def has_only_names(self) -> bool:
        """Whether boxes have names and no ids, as the Object Detection API's script for COCO writes them."""
        return self.has_boxes and self.label == OF_OBJECTS["text"]

    def raw(self, example: Example) -> Raw | None:
        """Returns how to read a record's bare pixels, or None if it has a file or states no size."""
        image = self.image
        height, width = (next(iter(self.values(example, side)), None) for side in ("height", "width"))
        height, width = image.height or height, image.width or width
        if self.shape:
            height, width, _ = self.shape.sides(values_at(example, self.shape.feature.key))
        if not (image.holds_values and isinstance(height, int) and isinstance(width, int)):
            return None
        shape, is_png = (height, width, image.channels), image.encoding == "png"
        return Raw(shape, image.dtype, image.value_range, bool(image.alpha), self.channels_first, is_png)


def values_at(example: Example, key: str) -> list[Any]:
    return example[key].values if key in example else []


def box_fault(values: Mapping[str, Sequence[Any]]) -> str | None:
    """Says what is wrong with a record's objects, given by role."""
    if len({len(values[role]) for role in (*EDGES, "label", "mask") if role in values}) > 1:
        return "the objects' edges, classes and masks differ in number"
    if not all(-0.5 <= value <= 1.5 for edge in EDGES for value in values[edge]):
        return "the boxes are not fractions of the image, from 0 to 1"
    return "a class id is below 0" if min(values["label"], default=0) < 0 else None
