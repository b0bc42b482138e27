"""Gives the records of TFDS and of other scripts the keys that ours have, for a conversion."""

from dataclasses import dataclass

from imagerecords import text
from imagerecords.dataset.example import Example, Values
from imagerecords.dataset.features import OF_OBJECTS, STANDARD
from imagerecords.options import Options
from imagerecords.storage import Location

_TFDS_EDGES = ("ymin", "xmin", "ymax", "xmax")


@dataclass(frozen=True)
class Dialect:
    label_key: str
    class_names: list[str]
    """As TFDS lists them, in a file beside its records that is named after the key."""

    @classmethod
    def beside(cls, folder: Location, options: Options) -> "Dialect":
        for key in options.labels.label_column or ("label", "objects/label"):
            if (file := folder / f"{key.replace('/', '-')}.labels.txt").exists():
                lines = text.decode(file.read_bytes(), errors="replace").text.splitlines()
                return cls(key, [line.strip() for line in lines if line.strip()])
        return cls("", [])

    def standardise(self, example: Example) -> Example:
        added = {}
        if self.label_key in example and example[self.label_key].type == "int64":
            known = [each for each in example[self.label_key].values if 0 <= each < len(self.class_names)]
            names = (OF_OBJECTS if self.label_key.startswith("objects/") else STANDARD)["text"]
            added[names.key] = Values("bytes", [self.class_names[each].encode() for each in known])
        if "objects/bbox" in example and "objects/label" in example:
            for place, edge in enumerate(_TFDS_EDGES):
                added[OF_OBJECTS[edge].key] = Values("float", example["objects/bbox"].values[place::4])
            added[OF_OBJECTS["label"].key] = example["objects/label"]
        elif OF_OBJECTS["text"].key in example and OF_OBJECTS["label"].key not in example:
            # The Object Detection API's script for COCO writes names alone. Equal ids sort them by name.
            added[OF_OBJECTS["label"].key] = Values(
                "int64", [1] * len(example[OF_OBJECTS["text"].key].values)
            )
        return added | example if added else example
