"""Channels in odd places, alpha that is none, YCbCr, and deep colour under a profile."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

import imagerecords
from helpers import difference, lay
from imagerecords.images.prepare import prepare
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Rejection
from images.specimens import chunk, ink_profile, png, save, scene, swapped_profile

RGB = scene(44, 66)
PLANES = RGB.transpose(2, 0, 1)
INFRARED = RGB[..., 1]
RAMP = np.arange(256, dtype=np.uint8)
RED, GREEN, BLUE = (np.outer(colour, RAMP) for colour in np.eye(3, dtype=np.uint8))


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def pages(values, axes, kind=None, **metadata):
    return tiff(
        values,
        photometric="minisblack",
        metadata={"axes": axes, **metadata},
        **({kind: True} if kind else {}),
    )


def read(data, **options):
    stored = prepare(data, ImageOptions(encoding="raw", **options))
    pixels = np.frombuffer(stored.data, stored.dtype).reshape(stored.height, stored.width, -1)
    return pixels, set(stored.notes) - {"transcoded"}


def warning_about(tmp_path, name, data, **options):
    images = lay(tmp_path / "in", {f"train/a/{name}": data})
    warnings = imagerecords.convert(images, tmp_path / "out", **options).summary.warnings
    return " ".join(each for each in warnings if name in each or "profile" in each)


CHANNELS_AS_PAGES = {  # The file, its image, and its notes.
    "ImageJ": (pages(PLANES, "CYX", "imagej", mode="composite"), RGB, set()),
    "ImageJ, 16 bits": (pages(PLANES.astype("u2") * 257, "CYX", "imagej"), RGB, {"depth_scaled"}),
    "ImageJ, blue first": (pages(PLANES[::-1], "CYX", "imagej", LUTs=[BLUE, GREEN, RED]), RGB, set()),
    "ImageJ, two": (pages(PLANES[1:], "CYX", "imagej", LUTs=[GREEN, BLUE]), RGB * (0, 1, 1), set()),
    "ImageJ, slices": (pages(np.stack([PLANES, ~PLANES]), "ZCYX", "imagej"), RGB, {"first_frame"}),
    "OME": (pages(PLANES, "CYX", "ome"), RGB, set()),
    "OME, blue first": (
        pages(PLANES[::-1], "CYX", "ome", Channel={"Color": [0xFFFF, 0xFF00FF, -0xFFFF01]}),
        RGB,
        set(),
    ),
    "tifffile": (pages(PLANES, "CYX"), RGB, set()),
}
IN_DOUBT = {
    "unmarked": tiff(PLANES, photometric="minisblack", metadata=None),
    "slices": pages(PLANES, "ZYX", "imagej"),
    "magenta": pages(PLANES, "CYX", "imagej", LUTs=[RED + BLUE, GREEN, BLUE]),
    "four": pages(PLANES[[0, 1, 2, 1]], "CYX", "imagej"),
    "slices first": pages(np.stack([PLANES, ~PLANES]), "CZYX", "ome"),
}


@pytest.mark.parametrize("name", CHANNELS_AS_PAGES)
def test_channels_that_are_pages_make_one_image(name):
    data, expected, due = CHANNELS_AS_PAGES[name]
    pixels, notes = read(data)
    assert (difference(pixels, expected), notes) == (0, due)


@pytest.mark.parametrize("name", IN_DOUBT)
def test_other_grey_pages_give_the_first_with_a_note(name):
    pixels, notes = read(IN_DOUBT[name], channels=1)
    assert (difference(pixels, RGB[..., :1]), notes) == (0, {"first_frame", "pages_dropped"})


def test_pages_that_imagej_does_not_list_earn_the_note_too():
    data = tiff(PLANES, imagej=True, truncate=True, photometric="minisblack", metadata={"axes": "CYX"})
    assert read(data)[1] == {"first_frame", "pages_dropped"}


def test_the_pages_of_a_document_are_not_taken_for_channels():
    for mode in ("1", "RGB"):
        page = Image.fromarray(RGB).convert(mode)
        assert read(save(page, "TIFF", save_all=True, append_images=[page] * 2))[1] == {"first_frame"}


@pytest.mark.parametrize("bands", [2, 3, 4])
def test_an_array_with_a_page_for_each_row_is_not_taken_for_its_first_row(bands):
    with pytest.raises(Rejection, match=f"{bands} bands, with a page for each row"):
        read(tiff(np.zeros((20, 30, bands), np.uint8), photometric="minisblack"))


def test_the_warning_about_pages_has_two_ways_out(tmp_path):
    assert "--values stored, or choose among them with --bands" in warning_about(
        tmp_path, "cells.tif", IN_DOUBT["unmarked"]
    )
    for way_out in ({"values": "stored"}, {"bands": "1-3"}):
        assert (
            imagerecords.convert(tmp_path / "in", tmp_path / "out", **way_out, classes=["a"]).summary.warnings
            == []
        )
        np.testing.assert_array_equal(imagerecords.records(tmp_path / "out", "train")[0][0], RGB)


def with_alpha(alpha, colours=RGB):
    return np.dstack([colours, np.broadcast_to(alpha, colours.shape[:2]).astype(colours.dtype)])


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize(
    "data",
    [
        save(with_alpha(INFRARED), "TIFF"),
        save(with_alpha(INFRARED), "PNG"),
        save(with_alpha(np.where(RGB[..., 0] < 128, 0, INFRARED)), "TIFF"),
        tiff(with_alpha(INFRARED.astype("u2") * 16, RGB.astype("u2") * 16), extrasamples=["unassalpha"]),
        save(with_alpha(0), "PNG"),
    ],
    ids=["tiff", "png", "half without data", "12 bits", "all clear"],
)
def test_alpha_that_looks_like_a_band_earns_a_note(data, channels):
    assert "alpha_in_doubt" in prepare(data, ImageOptions(channels=channels)).notes


def test_real_alpha_earns_none():
    soft_edge = np.interp(RGB[..., 0], (100, 150), (0, 255))
    thin_lines = np.where(np.arange(66) % 8, 0, INFRARED)
    for alpha in (soft_edge, thin_lines, 128, 250 + INFRARED // 64):
        assert read(save(with_alpha(alpha), "PNG"))[1] == {"alpha_flattened"}


def test_the_warning_about_alpha_leads_to_every_band(tmp_path):
    assert "--values stored" in warning_about(tmp_path, "tile.tif", save(with_alpha(INFRARED), "TIFF"))
    dataset = imagerecords.convert(tmp_path / "in", tmp_path / "arrays", values="stored", classes=["a"])
    assert "alpha" not in " ".join(dataset.summary.warnings)
    np.testing.assert_array_equal(
        imagerecords.records(tmp_path / "arrays", "train")[0][0], with_alpha(INFRARED)
    )


def bitmap(rgba, header_bytes):
    masks = (0xFF, 0xFF00, 0xFF0000, 0xFF000000)
    header = struct.pack("<IiiHHI20x4I", header_bytes, rgba.shape[1], -len(rgba), 1, 32, 3, *masks)
    start = 14 + header_bytes
    return (
        b"BM"
        + struct.pack("<I4xI", start + rgba.size, start)
        + header.ljust(header_bytes, b"\0")
        + rgba.tobytes()
    )


@pytest.mark.parametrize("header_bytes", [56, 108, 124])
def test_a_bitmap_is_opaque_if_its_alpha_is_all_zero(header_bytes):
    pixels, notes = read(bitmap(with_alpha(0), header_bytes))
    assert (difference(pixels, RGB), notes) == (0, set())
    shows = RGB[..., :1] > 127
    pixels, _ = read(bitmap(with_alpha(np.where(shows[..., 0], 255, 0)), header_bytes))
    assert difference(pixels, np.where(shows, RGB, 255)) == 0


YCBCR = np.asarray(Image.fromarray(RGB).convert("YCbCr"))


def subsampled():
    """Each block of 2×2 pixels is four values of luma, and one each of Cb and Cr."""
    luma = [YCBCR[y::2, x::2, 0] for y in (0, 1) for x in (0, 1)]
    blocks = np.dstack([*luma, YCBCR[::2, ::2, 1:]]).tobytes()
    file = io.BytesIO(tiff(np.resize(np.frombuffer(blocks, np.uint8), RGB.shape), **PLAIN_YCBCR))
    with tifffile.TiffFile(file) as opened:
        opened.pages[0].tags["YCbCrSubSampling"].overwrite((2, 2))
    return file.getvalue()


PLAIN_YCBCR = {"photometric": "ycbcr", "subsampling": (1, 1)}
YCBCR_TIFFS = {
    "Pillow's": save(RGB, "TIFF", "YCbCr"),
    "followed by a page": tiff(np.stack([YCBCR, ~YCBCR]), **PLAIN_YCBCR),
    "planar": tiff(YCBCR.transpose(2, 0, 1), planarconfig="separate", **PLAIN_YCBCR),
    "tiled": tiff(YCBCR, tile=(16, 16), **PLAIN_YCBCR),
    "LZW": tiff(YCBCR, compression="lzw", **PLAIN_YCBCR),
    "planar JPEG": tiff(YCBCR.transpose(2, 0, 1), planarconfig="separate", compression="jpeg", **PLAIN_YCBCR),
    "turned": tiff(np.rot90(YCBCR), extratags=[(274, "H", 1, 6)], **PLAIN_YCBCR),
    "upside down": tiff(YCBCR[::-1, ::-1], extratags=[(274, "H", 1, 3)], **PLAIN_YCBCR),
    "subsampled": subsampled(),
}


@pytest.mark.parametrize("name", YCBCR_TIFFS)
def test_ycbcr_gives_its_colours(name):
    assert difference(read(YCBCR_TIFFS[name])[0], RGB) < 3


def test_luma_alone_is_grey():
    data = save(INFRARED, "TIFF").replace(
        struct.pack("<HHII", 262, 3, 1, 1), struct.pack("<HHII", 262, 3, 1, 6)
    )
    assert tifffile.TiffFile(io.BytesIO(data)).pages[0].photometric.name == "YCBCR"
    assert difference(read(data, channels=1)[0][..., 0], INFRARED) == 0


def test_deep_ycbcr_is_not_called_damaged():
    with pytest.raises(Rejection, match="save it as RGB") as rejection:
        read(tiff(YCBCR.astype("u2") * 257, **PLAIN_YCBCR))
    assert rejection.value.reason == "unsupported_pixels"


DEEP = np.random.default_rng(0).integers(8000, 65536, (9, 11, 4), np.uint16)


@pytest.mark.parametrize("channels", [3, 4])
def test_16_bits_survive_a_profile(channels):
    values = DEEP[..., :channels]
    profile = chunk(b"iCCP", b"p\0\0" + zlib.compress(swapped_profile()))
    pixels, notes = read(
        png(values, {3: 2, 4: 6}[channels], 16, before=profile), dtype="uint16", channels=channels
    )
    assert "profile_converted" in notes
    # Rounding to 8 bits would be off by 64 on average.
    assert difference(pixels, values[..., [1, 0, 2, 3][:channels]]) < 8


def test_16_bits_survive_cmyk():
    pixels, _ = read(tiff(DEEP, photometric="separated"), dtype="uint16")
    paper = 1 - DEEP / 65535
    assert difference(pixels, paper[..., :3] * paper[..., 3:] * 65535) < 0.5


def test_16_bits_survive_a_cmyk_profile():
    data = tiff(DEEP, photometric="separated", extratags=[(34675, 7, None, ink_profile())])
    deep, shallow = read(data, dtype="uint16")[0], read(data)[0]
    assert difference(deep / 257, shallow) < 1 and np.mean(deep % 257 != 0) > 0.9
    assert difference(shallow, read(tiff(DEEP, photometric="separated"))[0]) > 20


@pytest.mark.parametrize("inspect", ["decode", "header"])
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_profile_is_applied_only_where_it_shows(format, inspect):
    vivid, pale = (
        save(np.full_like(RGB, colour), format, icc_profile=swapped_profile())
        for colour in ((200, 40, 90), (121, 120, 90))
    )
    options = ImageOptions(inspect=inspect)
    assert (
        difference(Image.open(io.BytesIO(prepare(vivid, options).data)).getpixel((0, 0)), (40, 200, 90)) < 3
    )
    assert prepare(pale, options).data is pale


def test_a_gamut_needs_no_profile_to_be_converted():
    flat = np.full_like(RGB, (200, 100, 60))
    primaries = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
    avif = bytearray(save(flat, "AVIF", quality=100))
    avif[avif.index(b"nclx") + 5] = 12
    for data in (
        png(flat, before=chunk(b"cHRM", primaries)),
        png(flat, before=chunk(b"cICP", b"\x0c\x0d\0\1")),
        bytes(avif),
    ):
        shown = Image.open(io.BytesIO(prepare(data, ImageOptions()).data))
        assert difference(shown.getpixel((0, 0)), (215, 93, 46)) < 3


@pytest.mark.parametrize("options", [{}, {"values": "stored"}, {"frame": "middle"}])
def test_a_page_that_links_to_itself_is_read_once(options):
    sound = tiff(INFRARED, photometric="minisblack")
    (start,) = struct.unpack_from("<I", sound, 4)
    link = start + 2 + 12 * struct.unpack_from("<H", sound, start)[0]
    looped = sound[:link] + sound[4:8] + sound[link + 4 :]
    ours, theirs = (prepare(each, ImageOptions(encoding="raw", **options)) for each in (looped, sound))
    assert (bytes(ours.data), ours.notes) == (bytes(theirs.data), theirs.notes)
