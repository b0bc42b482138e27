"""Makes the images to convert: variations of real photos, or crops of two that ship with scikit-learn."""

import functools
import hashlib
import io
import shutil
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image, ImageChops, JpegImagePlugin

CLASSES = 10
_ORIGINALS = 1000
_JPEG_BLOCK = 16


def jpegs_in(folder: Path) -> list[Path]:
    named = (path for path in sorted(folder.rglob("*")) if path.suffix.lower() in (".jpg", ".jpeg"))
    return [path for path in named if path.is_file() and _is_jpeg(path)]


def photos(folder: Path, count: int, originals: Sequence[Path]) -> Path:
    """Returns a folder of distinct photos, varied from the originals or, if there are none, synthetic."""
    identity = repr([(path.name, path.stat().st_size) for path in originals])
    name = f"photos-{hashlib.sha256(identity.encode()).hexdigest()[:8]}-{count}"
    return _build(folder / name, count, functools.partial(photo, originals))


def phone_photos(folder: Path, count: int) -> Path:
    return _build(folder / f"phone-{count}", count, _phone_photo)


def small_files(folder: Path, count: int) -> Path:
    return _build(folder / f"small-{count}", count, _small)


def small_photos(folder: Path, count: int, originals: Sequence[Path]) -> Path:
    """Returns distinct JPEGs of 32×32, as CIFAR's are: crops of the originals, or of synthetic photos."""
    return _build(
        folder / f"crops-{len(originals)}-{count}", count, functools.partial(_crop, tuple(originals[:200]))
    )


def photos_of_7kb(folder: Path, count: int) -> Path:
    return _build(folder / f"7kb-{count}", count, _photo_of_7kb)


def many_photos(folder: Path, count: int) -> Path:
    """Returns synthetic photos that are quick to make: each image recurs, in files that differ."""
    return _build(folder / f"many-{count}", count, _recurring_photo)


def huge_pictures(folder: Path, count: int) -> Path:
    """Returns PNGs of 64 megapixels with alpha, which must be decoded whole, flattened and encoded."""
    return _build(folder / f"huge-{count}", count, _huge)


def photo(originals: Sequence[Path], number: int) -> bytes:
    if not originals:
        return _synthetic_photo(number)
    variation, place = divmod(number, len(originals))
    return _numbered(_shifted(originals[place], variation), number)


def _is_jpeg(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(3) == b"\xff\xd8\xff"


def _shifted(path: Path, variation: int) -> bytes:
    """Shifts a photo by whole JPEG blocks, wrapping round, and encodes it with its own settings.

    Unlike a crop or a rescale, this keeps the dimensions and the detail, and so the cost of decoding.
    """
    with Image.open(path) as image:
        columns, rows = (max(1, side // _JPEG_BLOCK) for side in image.size)
        shifts = np.random.default_rng(0).permutation(columns * rows)
        down, across = divmod(int(shifts[variation % len(shifts)]), columns)
        image.paste(ImageChops.offset(image, across * _JPEG_BLOCK, down * _JPEG_BLOCK))
        kept = {key: image.info[key] for key in ("progressive", "icc_profile", "exif") if key in image.info}
        subsampling = JpegImagePlugin.get_sampling(image)
        file = io.BytesIO()
        image.save(file, "JPEG", qtables=image.quantization, subsampling=subsampling, optimize=True, **kept)
    return file.getvalue()


def _synthetic_photo(number: int) -> bytes:
    size = [(500, 375), (375, 500), (500, 333), (500, 400)][number % 4]
    return bytes(simplejpeg.encode_jpeg(_scene(number, size, grain=4), 95, colorsubsampling="444"))


def _phone_photo(number: int) -> bytes:
    return bytes(simplejpeg.encode_jpeg(_scene(number, (4000, 3000), grain=5), 92, colorsubsampling="420"))


def _small(number: int) -> bytes:
    return _numbered(_thumbnail(number % _ORIGINALS), number)


def _crop(originals: tuple[Path, ...], number: int) -> bytes:
    source, rng = (
        _shrunk(originals[number % len(originals)] if originals else number % 200),
        np.random.default_rng(number),
    )
    side, (left, top) = rng.uniform(32, 64), rng.uniform(0, 96, 2)
    pixels = np.asarray(source.resize((32, 32), box=(left, top, left + side, top + side)))
    return bytes(simplejpeg.encode_jpeg(pixels, 85))


@functools.cache
def _shrunk(original: Path | int) -> Image.Image:
    file = original if isinstance(original, Path) else io.BytesIO(_synthetic_photo(original))
    return Image.open(file).convert("RGB").resize((160, 160))


def _photo_of_7kb(number: int) -> bytes:
    return _numbered(_preview(number % _ORIGINALS), number)


def _recurring_photo(number: int) -> bytes:
    return _numbered(_remembered_photo(number % _ORIGINALS), number)


def _huge(number: int) -> bytes:
    file = io.BytesIO()
    Image.new("RGBA", (8000, 8000), (number, 90, 200, 128)).save(file, "PNG", compress_level=1)
    return file.getvalue()


_remembered_photo = functools.cache(_synthetic_photo)


@functools.cache
def _thumbnail(number: int) -> bytes:
    return bytes(simplejpeg.encode_jpeg(_scene(number, (32, 32), grain=0), 85))


@functools.cache
def _preview(number: int) -> bytes:
    return bytes(simplejpeg.encode_jpeg(_scene(number, (128, 128), grain=4), 86))


def _numbered(jpeg: bytes, number: int) -> bytes:
    """Adds the number in a comment segment, so that no two files are identical."""
    return jpeg[:2] + b"\xff\xfe\0\x0a" + b"%08d" % number + jpeg[2:]


def _scene(number: int, size: tuple[int, int], grain: int) -> NDArray[np.uint8]:
    rng = np.random.default_rng(number)
    source = _sources()[int(rng.integers(2))]
    scale = min(source.width / size[0], source.height / size[1]) * rng.uniform(0.5, 1)
    width, height = size[0] * scale, size[1] * scale
    left, top = rng.uniform(0, source.width - width), rng.uniform(0, source.height - height)
    crop = source.resize(size, Image.Resampling.BILINEAR, box=(left, top, left + width, top + height))
    pixels = np.asarray(crop, np.int16)[:, :: rng.choice([1, -1]), rng.permutation(3)]
    noise = rng.integers(-grain, grain + 1, pixels.shape, np.int16)
    return np.ascontiguousarray(np.clip(pixels + noise, 0, 255), np.uint8)


@functools.cache
def _sources() -> list[Image.Image]:
    from sklearn.datasets import load_sample_images

    return [Image.fromarray(pixels) for pixels in load_sample_images().images]


def _build(root: Path, count: int, make: Callable[[int], bytes]) -> Path:
    """Fills the folder, unless an earlier run has. It appears whole or not at all."""
    if not root.exists():
        print(f"Making {root.name}", file=sys.stderr)
        draft = root.with_suffix(".part")
        shutil.rmtree(draft, ignore_errors=True)
        for label in range(min(CLASSES, count)):
            (draft / f"class_{label}").mkdir(parents=True)
        with ProcessPoolExecutor() as pool:
            list(pool.map(functools.partial(_save, draft, make), range(count), chunksize=max(1, count // 64)))
        draft.rename(root)
    return root


def _save(root: Path, make: Callable[[int], bytes], number: int) -> None:
    data = make(number)
    suffix = "png" if data.startswith(b"\x89PNG") else "jpg"
    (root / f"class_{number % CLASSES}" / f"{number:07}.{suffix}").write_bytes(data)
