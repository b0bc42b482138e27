"""Options for which inputs are read, and which of their images and classes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from imagerecords.options import values
from imagerecords.options.declaration import option

_FILE_SUFFIXES = (".txt", ".csv", ".tsv", ".json")


def _sample(value: Any) -> values.Allowance:
    if re.fullmatch(r"0*[1-9]\d*|(?=.*[1-9])\d*\.?\d+ ?%", str(value).strip()):
        return values.allowance(value)
    raise ValueError("give a number of images, such as 500, or a share of them, such as 1%")


def _renames(value: Any) -> Mapping[str, str] | str:
    alone = value[0] if isinstance(value, list | tuple) and len(value) == 1 else value
    if not isinstance(alone, Mapping | list | tuple) and "=" not in str(alone):
        return values.path(alone)
    return {old: values.text(new) for old, new in values.pairs(value, "kitten=cat,puppy=dog").items()}


def _kept(value: Any) -> tuple[str, ...] | str:
    texts = values.several(lambda each: values.text(each) if isinstance(each, int) else values.path(each))(
        value
    )
    return texts[0] if len(texts) == 1 and texts[0].lower().endswith(_FILE_SUFFIXES) else texts


def _raw_pixels(value: Any) -> str:
    text = re.sub("[X×]", "x", values.text(value)).replace(" ", "")
    if not re.fullmatch(
        r"(([1-9]\d*x[1-9]\d*|_x_)x[1-9]\d*,)?(u?int(8|16|32|64)|float(16|32|64)|bool)", text
    ):
        raise ValueError(
            "give height, width and channels, and a type, such as 64x64x3,uint8; or the type alone"
        )
    return text


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """Choosing images and classes"""

    add_images: tuple[str, ...] = option(
        (),
        parse=values.several(values.path),
        metavar="FILE|DIR",
        repeatable=True,
        help="A further input, of any kind that IMAGES can be. Classes are joined by name.",
    )
    sample: values.Allowance | None = option(
        None,
        parse=_sample,
        metavar="N|P%",
        help="Takes so many of the images, by their content. A smaller sample lies within a larger one.",
    )
    rename_classes: Mapping[str, str] | str | None = option(
        None,
        parse=_renames,
        metavar="OLD=NEW,...|FILE",
        repeatable=True,
        help="Renames classes, and merges those that get one name. A table has the old and the new name.",
    )
    keep_classes: tuple[str, ...] | str = option(
        (),
        parse=_kept,
        metavar="NAME,...|FILE",
        repeatable=True,
        help="Keeps only these classes, by their new names. A file has a name on each line.",
    )
    image_column: str | None = option(
        None,
        parse=values.text,
        metavar="COLUMN",
        help="In Parquet files or TFRecords, the column or key that holds the images, if that is in doubt.",
    )
    raw_pixels: str | None = option(
        None,
        parse=_raw_pixels,
        metavar="HxWxC,TYPE",
        help="How other people's TFRecords hold bare pixels, if they do not say: 64x64x3,uint8.",
    )
