"""Masks are read in every format of images, and may have a page for each class."""

import io
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from PIL import Image

import imagerecords
from helpers import lay, photo
from imagerecords.images import masks
from imagerecords.reasons import Rejection
from scans import dicom

IDS = np.zeros((32, 40), np.uint8)
IDS[4:12, 4:20], IDS[16:30, 10:30] = 1, 2
ONE_HOT = np.stack([each == IDS for each in range(3)]).astype(np.uint8)
VOLUME = np.stack([IDS * 0, IDS[::-1], IDS, IDS[:, ::-1], IDS * 0])


def saved(write, values, **options):
    write(file := io.BytesIO(), values, **options)
    return file.getvalue()


def npy(values):
    return saved(np.save, values)


def tiff(values, photometric="minisblack", **options):
    return saved(tifffile.imwrite, values, photometric=photometric, **options)


def pillow(format, mode="L", **options):
    image = Image.fromarray(IDS).convert(mode)
    if mode == "P":
        image.putpalette([0, 0, 0, 200, 0, 0, 0, 90, 0])
    return saved(lambda file, _: image.save(file, format, **options), None)


def ids(data, frame=None):
    mask = masks.read(data, 10_000, frame)
    return np.array([value.number for value in mask.values])[mask.places]


FILES = {
    **{
        f"{format} {mode}": pillow(format, mode)
        for format in ("png", "bmp", "tiff")
        for mode in ("L", "P", "RGB")
    },
    "png with alpha": pillow("png", "LA"),
    "png with a transparent value": pillow("png", transparency=2),
    "gif": pillow("gif", "P"),
    "webp": pillow("webp", lossless=True),
    "pgm": pillow("ppm"),
    "pgm as text": b"P2 40 32 2\n" + " ".join(map(str, IDS.ravel())).encode(),
    "npy": npy(IDS.astype(np.int64)),
    "npy of grey as colour": npy(np.dstack([IDS] * 3)),
    "dicom with its scan's rescale": dicom(IDS.astype(np.uint16), RescaleIntercept=-1024, RescaleSlope=1),
    "pages": tiff(ONE_HOT),
    "pages of 255": tiff(ONE_HOT * 255),
    "pages of 1 bit": tiff(ONE_HOT > 0),
    "pages without the background": tiff(ONE_HOT[1:]),
    "pages that overlap": tiff(np.stack([IDS > 0, IDS == 2])),
    "planes saved as colours": tiff(np.dstack(ONE_HOT), "rgb"),
    "planes first": npy(ONE_HOT > 0),
    "planes last": npy(np.dstack(ONE_HOT[1:]).astype(np.float32)),
}


@pytest.mark.parametrize("name", FILES)
def test_the_ids_are_those_that_were_saved(name):
    np.testing.assert_array_equal(ids(FILES[name]), IDS)


@pytest.mark.parametrize("write", [npy, tiff])
@pytest.mark.parametrize("gap", [-1, np.nan])
@pytest.mark.parametrize("values", [IDS, ONE_HOT], ids=["ids", "pages"])
def test_a_gap_has_no_class(write, gap, values):
    values = values.astype(np.float32)
    values[..., 0, 0] = gap
    found = ids(write(values))
    assert found[0, 0] == masks.NO_DATA.number
    np.testing.assert_array_equal(found[1:], IDS[1:])


@pytest.mark.parametrize("data", [npy(VOLUME), tiff(VOLUME), dicom(VOLUME)], ids=["npy", "tiff", "dicom"])
def test_a_volume_needs_a_frame(data):
    with pytest.raises(Rejection, match="give --frame"):
        ids(data)
    np.testing.assert_array_equal(ids(data, "middle"), IDS)
    np.testing.assert_array_equal(ids(data, 2), IDS[::-1])


def converted_masks(folder, files, **options):
    images = lay(folder / "in", files)
    imagerecords.convert(images, folder / "out", task="segmentation", split="train=1", workers=1, **options)
    return sorted((mask[..., 0] for _, mask in imagerecords.records(folder / "out", "train")), key=np.sum)


def test_a_page_has_one_id_though_an_image_lacks_the_background(tmp_path):
    files = {f"images/{n}.jpg": photo(n) for n in range(2)}
    files |= {"masks/0.tif": tiff(ONE_HOT[1:]), "masks/1.tif": tiff(np.stack([IDS < 2, IDS == 2]))}
    np.testing.assert_array_equal(converted_masks(tmp_path, files), [IDS, np.maximum(IDS, 1)])


def test_a_mask_takes_the_frame_that_its_image_does(tmp_path):
    stack = np.random.default_rng(0).integers(0, 255, VOLUME.shape, np.uint8)
    files = {"images/0.tif": tiff(stack), "masks/0.tif": tiff(VOLUME)}
    np.testing.assert_array_equal(converted_masks(tmp_path, files, frame="middle"), [IDS])
    np.testing.assert_array_equal(converted_masks(tmp_path, files, frame=2), [IDS[::-1]])


def test_a_fax_with_a_palette_gives_its_indices():
    for length in (768, 6):  # Each release of Pillow writes a palette of only one of these lengths.
        black_and_red = {262: 3, 320: (0, 65535, *[0] * (length - 2))}
        with suppress(ValueError):
            Image.fromarray(IDS == 1).save(
                file := io.BytesIO(), "tiff", compression="group4", tiffinfo=black_and_red
            )
            break
    assert masks.read(file.getvalue(), IDS.size).values == [(0, 0), (1, 0xFF0000)]
