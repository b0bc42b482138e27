"""Decodes our records in a Transform's `preprocessing_fn`."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from imagerecords.dataset.features import STANDARD
from imagerecords.dataset.manifest import ImageInfo
from imagerecords.errors import UsageError
from imagerecords.images.types import numbered_bands
from imagerecords.reader import decoding
from imagerecords.reader.options import ReadOptions
from imagerecords.wording import some


def decode_images(
    inputs: Mapping[str, Any],
    size: tuple[int, int],
    *,
    value_range: tuple[float, float] = (0, 1),
    channels: int = 3,
    dtype: str = "uint8",
    window: tuple[float, float] | None = None,
    resize: str = "stretch",
    filter: str = "bilinear",
    background: str | Sequence[int] = "white",
    key: str = STANDARD["image"].key,
) -> tf.Tensor:
    """Returns a batch of float32 images, with the pixels that `load` gives for the same arguments.

    Args:
        inputs: The argument of `preprocessing_fn`. The records may hold JPEG, PNG or raw pixels.
        channels: Those of the dataset, as is `dtype`.
        window: The dataset's values of black and white, if it was converted with `--values stored`.
        key: The image's key, if the conversion renamed it.
    """
    options = ReadOptions.checked(
        size=size, value_range=value_range, resize=resize, filter=filter, background=background
    )
    if key not in inputs or options.resize == "shorter":
        raise UsageError(
            "resize='shorter' gives no batch. Give 'crop' or 'pad'."
            if key in inputs
            else f"The inputs have no {key!r}, but {some(inputs, 20)}. Give the image's as key=."
        )
    is_raw = STANDARD["dtype"].key in inputs
    image = ImageInfo(
        encoding="raw" if is_raw else "original",
        height=None,
        width=None,
        channels=channels,
        dtype=dtype,
        value_range=list(window or (0, 65535 if dtype == "uint16" else 255)),
        alpha=channels == 4 and not window,
        bands=list(numbered_bands(channels)) if window or (dtype != "uint8" and not is_raw) else None,
    )
    keys = {"image": key} | {side: STANDARD[side].key for side in ("height", "width") if is_raw}
    # Under a schema without shapes, a feature comes as a sparse tensor.
    columns = {
        role: tf.reshape(getattr(inputs[each], "values", inputs[each]), [-1]) for role, each in keys.items()
    }
    decode = tf.autograph.experimental.do_not_convert(
        lambda record: decoding.decode_record(record, image, options)
    )
    return tf.map_fn(decode, columns, fn_output_signature=tf.TensorSpec((*size, channels), tf.float32))
