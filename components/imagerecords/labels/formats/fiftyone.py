"""FiftyOne's export for classification or detection: labels.json beside a folder called data."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec

from imagerecords.labels import numbers
from imagerecords.labels.cells import clean
from imagerecords.labels.files import Broken, Content, File
from imagerecords.labels.formats.base import Format, Item
from imagerecords.labels.index import Match
from imagerecords.labels.shapes import model
from imagerecords.labels.shapes.model import Object
from imagerecords.labels.vocabulary import distinct_names


class _Export(msgspec.Struct):
    labels: dict[str, Any]
    classes: list[Any] | None = None


class FiftyOne(Format):
    name, tool, reads_classes = "fiftyone", "FiftyOne", True
    mark = re.compile(r'\A\s*\{\s*("(classes|info)"\s*:.*)?"labels"\s*:\s*\{\s*"', re.DOTALL)

    def claim(self) -> list[File]:
        def fits(file: File) -> bool:
            with suppress(Broken):
                content = self.files.content(file)
                return set(content.json(dict[str, msgspec.Raw])) <= {"classes", "labels", "info"}
            return False

        is_by_hand = self.options.label_column not in ((), ("label",))
        return [] if is_by_hand else list(filter(fits, super().claim()))

    def has_shapes(self) -> bool:
        return self.holds('"bounding_box"')

    def names_its_folders(self) -> bool:
        return self.claimed[0].base_name == "labels.json" and self.has_classes()

    def find(self, item: Item) -> Match | None:
        return self.listing.index.named(item.image, item.file, "data")

    def parse(self, content: Content) -> Iterator[Item]:
        found: _Export = content.json(_Export)
        names = distinct_names({Decimal(at): clean(str(name)) for at, name in enumerate(found.classes or ())})
        self.classes |= dict.fromkeys(names.values())
        self.has_lists |= any(isinstance(each, list) for each in found.labels.values())
        values = (_value(each) for target in found.labels.values() for each in _listed(target))
        # The text "1" is an id too, unless a class is called so.
        has_ids = bool(names) and any(numbers.is_number(str(v)) and v not in self.classes for v in values)

        def name_of(key: str, target: Any) -> Any:
            if not has_ids or (value := _value(target)) is None:
                return _value(target)
            if (number := numbers.comparable(str(value))) not in names:
                raise Broken(
                    f"it gives {key!r} the class {str(value)!r}, but its classes are numbered from 0 to "
                    f"{len(names) - 1}"
                )
            return names[Decimal(number)]

        def parse(key: str, shape: Any) -> Object:
            box = msgspec.convert(shape, dict[str, Any]).get("bounding_box")
            return Object(model.class_name(name_of(key, shape)), model.box_from(box, "xywh"))

        for key, target in found.labels.items():
            item = self.listed(content.file, key)
            if target is None:
                yield item
            elif self.listing.wants_shapes:
                yield self.with_shapes(item, _listed(target), partial(parse, key), in_fractions=True)
            else:
                yield item._replace(classes=[name_of(key, each) for each in _listed(target)])


def _listed(target: Any) -> list[Any]:
    return target if isinstance(target, list) else [target]


def _value(target: Any) -> Any:
    """Returns the class of a target, which is an object if the export has confidences or attributes."""
    return target.get("label") if isinstance(target, Mapping) else target
