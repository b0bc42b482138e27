"""Images with the detail of photos, and the faults that can be planted in them."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from helpers import encode


def scene(seed, size=(400, 300)):
    """Draws sharp-edged blobs of many sizes."""
    rng = np.random.default_rng(seed)
    picture = Image.fromarray(rng.integers(60, 200, (4, 5, 3), np.uint8)).resize(
        size, Image.Resampling.BICUBIC
    )
    pen = ImageDraw.Draw(picture)
    for reach in np.sort(rng.uniform(0.02, 0.25, 40) * min(size))[::-1]:
        x, y = rng.uniform(0, 1, 2) * size
        pen.ellipse(
            (x - reach, y - reach / 2, x + reach, y + reach / 2), tuple(rng.integers(0, 256, 3).tolist())
        )
    return picture


def jpeg(picture, quality=90):
    return encode(picture, "JPEG", quality=quality)


def opened(data):
    return Image.open(io.BytesIO(data)).convert("RGB")


COPIES = {
    "half": lambda picture: jpeg(picture.resize((picture.width // 2, picture.height // 2))),
    "quality_40": lambda picture: jpeg(picture, 40),
    "png": lambda picture: encode(picture, "PNG", compress_level=1),
    "brighter": lambda picture: jpeg(ImageEnhance.Brightness(picture).enhance(1.1)),
}

FAULTS = {
    "dark": lambda picture: jpeg(ImageEnhance.Brightness(picture).enhance(0.2)),
    "washed_out": lambda picture: jpeg(Image.blend(picture, Image.new("RGB", picture.size, "white"), 0.85)),
    "blank": lambda picture: jpeg(Image.new("RGB", picture.size, picture.getpixel((9, 9)))),
    "blurry": lambda picture: jpeg(picture.filter(ImageFilter.GaussianBlur(min(picture.size) / 100))),
    "tiny": lambda picture: jpeg(picture.resize((48, 36))),
    "odd_shape": lambda picture: jpeg(picture.resize((720, 160))),
}


def _cropped(picture, *edges):
    return picture.crop([int(edge * side) for edge, side in zip(edges, picture.size * 2, strict=True)])


def _with_hue_turned(picture):
    hue, *rest = picture.convert("HSV").split()
    return Image.merge("HSV", (hue.point(lambda level: (level + 80) % 256), *rest)).convert("RGB")


ALTERATIONS = {
    "cropped": lambda picture: _cropped(picture, 0.1, 0.1, 0.9, 0.9),
    "corner": lambda picture: _cropped(picture, 0, 0, 0.7, 0.7),
    "mirrored": ImageOps.mirror,
    "turned": lambda picture: picture.rotate(90, expand=True),
    "tilted": lambda picture: picture.rotate(10, Image.Resampling.BICUBIC),
    "recoloured": _with_hue_turned,
    "all_at_once": lambda picture: ImageOps.grayscale(ImageOps.mirror(_cropped(picture, 0.15, 0, 0.95, 0.8))),
}

# What can befall a whole batch, by the word that the check is to have for it.
SHIFTS = {
    "darker": lambda picture: ImageEnhance.Brightness(picture).enhance(0.5),
    "blurrier": lambda picture: picture.filter(ImageFilter.GaussianBlur(2)),
    "greyer": lambda picture: picture.convert("L").convert("RGB"),
    "bluer": lambda picture: Image.merge("RGB", picture.split()[::-1]),
    "smaller": lambda picture: picture.resize((picture.width // 2, picture.height // 2)),
}

HUES = {"red": (200, 50, 40), "green": (50, 180, 60), "blue": (40, 70, 210)}


def tinted(hue, seed):
    """A scene whose class even an untrained backbone can tell."""
    return Image.blend(scene((seed, *HUES[hue]), (64, 48)), Image.new("RGB", (64, 48), HUES[hue]), 0.6)
