"""Measures the exposure, focus, colour and size of images, with no model. docs/drift.md defines each."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from imagerecords.dataset import catalog
from imagerecords.dataset.stored_images import StoredImages, records_at
from imagerecords.stages.plan import seeded_order

# Two samples of this size show a shift of a seventh of the images.
_SAMPLE = 500
# Focus is judged at about the size at which models see images.
_SIDE = 256
_COLOUR_PIXELS = 8192
_CHANNELS = ("red", "green", "blue")
_SAMPLED = (
    *("sharpness", "colourfulness", "warmth", "tint"),
    *(f"{channel}_{figure}" for figure in ("mean", "std") for channel in _CHANNELS),
)


def shuffled(table: pa.Table, rows: catalog.Rows, seed: int) -> catalog.Rows:
    """Returns rows in the order of their records, so that a sample lies at the start of its shards."""
    return rows[seeded_order(catalog.cells(table, "path", rows), seed)]


def measure(table: pa.Table, rows: catalog.Rows, images: StoredImages) -> pa.Table:
    """Measures these shuffled rows. Focus and colour take decoding, so past a sample they are null."""
    known = table.select(["brightness", "shadows", "highlights", "source_height", "source_width"]).take(rows)
    brightness, shadows, highlights, height, width = (each.cast(pa.float32()) for each in known.columns)
    sampled = np.full((len(rows), len(_SAMPLED)), np.nan, np.float32)
    for place, found in enumerate(images.map_images(_of_pixels, records_at(table, rows[:_SAMPLE]), _SIDE)):
        sampled[place] = found or np.nan
    return pa.table(
        {
            "brightness": brightness,
            "contrast": pc.subtract(highlights, shadows),
            **{
                name: pa.array(each, from_pandas=True) for name, each in zip(_SAMPLED, sampled.T, strict=True)
            },
            "source_height": height,
            "source_width": width,
            "source_size": pc.sqrt(pc.multiply(height, width)),
            "aspect_ratio": pc.divide(width, height),
            "source_format": table["source_format"].take(rows).cast(pa.string()),
        }
    )


def _of_pixels(image: Image.Image) -> list[float]:
    step = max(1, int((image.width * image.height / _COLOUR_PIXELS) ** 0.5))
    planes = np.ascontiguousarray(np.asarray(image)[::step, ::step].reshape(-1, 3).T, np.float32)
    red, green, blue = planes
    # This is the colourfulness of Hasler and Süsstrunk.
    opposed = np.array([red - green, (red + green) / 2 - blue])
    colourfulness = np.linalg.norm(opposed.std(axis=1)) + 0.3 * np.linalg.norm(opposed.mean(axis=1))
    means = planes.mean(axis=1)
    casts = means[0] - means[2], means[1] - (means[0] + means[2]) / 2
    return [_sharpness(image), float(colourfulness), *casts, *means, *planes.std(axis=1)]


def _sharpness(image: Image.Image) -> float:
    """Returns the Laplacian's spread as a percentage of the image's, so that exposure does not count."""
    scale = min(1, _SIDE / min(image.size))
    size = round(image.width * scale), round(image.height * scale)
    grey = np.asarray(image.convert("L").resize(size, Image.Resampling.BILINEAR), np.float32)
    if min(grey.shape) < 3 or not (spread := grey.std()):
        return 0
    around = grey[:-2, 1:-1] + grey[2:, 1:-1] + grey[1:-1, :-2] + grey[1:-1, 2:]
    return float(100 * (around - 4 * grey[1:-1, 1:-1]).std() / spread)
