"""`--values stored`, `--window` and `--bands`: the same numbers in the file, the record and every reader."""

import base64
import io
import json

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import imagerecords
from annotated import Converted, turned
from helpers import catalog, examples, lay, photo
from imagerecords import DataError, UsageError
from imagerecords.checks.batch import Batch
from imagerecords.report.tiles import Previews
from imagerecords.storage import Location
from showing import assert_both_read


def noise(shape, dtype="uint16", low=0, high=4000, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def convert(home, files, **options):
    return Converted(home, files, **{"split": "train=1", "task": "unlabelled"} | options)


def read(out, **options):
    found = imagerecords.load(out, "train", features=["filename"], **options).as_numpy_iterator()
    found = (each[0] if isinstance(each, tuple) else each for each in found)
    return {each["filename"].decode(): each["image"] for each in found}


def peaked(peak):
    values = np.full((8, 8), 900, np.uint16)
    values[0, 0] = peak
    return imagecodecs.png_encode(values)


TWO_CLASSES = {"healthy/1.png": peaked(1000), "ill/1.png": peaked(4000)}


@pytest.mark.slow
def test_scales_that_differ_are_refused_and_each_way_out_gives_one_value(tmp_path):
    def values(**options):
        made = convert(tmp_path, TWO_CLASSES, task=None, **options)
        return {int(image[4, 4, 0]) for image in read(made.out).values()}, made.warnings

    with pytest.raises(DataError, match="Give --window 0,4095 for one scale"):
        values()
    differing, warning = values(window="each", encoding="raw", dtype="uint16")
    assert differing == {57655, 14403} and "--window LOW,HIGH" in warning and "--values stored" in warning
    assert values(values="stored") == values(values="stored", encoding="png") == ({900}, "")
    assert values(window="0,4500") == ({51}, "")
    assert values(window=(0, 4500), encoding="raw", dtype="uint16") == ({13107}, "")


CUBE = noise((9, 11, 13))
FILES = {
    "contiguous.tif": (tiff(CUBE, photometric="minisblack", planarconfig="contig"), CUBE),
    "planes.tif": (tiff(np.moveaxis(CUBE, 2, 0), photometric="minisblack", planarconfig="separate"), CUBE),
    "pages.tif": (tiff(np.moveaxis(CUBE, 2, 0), photometric="minisblack", metadata=None), CUBE),
    "rows.tif": (tiff(CUBE[..., :5]), CUBE[..., :5]),
    "big-endian.tif": (tiff(CUBE[..., 0], byteorder=">", compression="lzw"), CUBE[..., :1]),
    "signed.tif": (tiff(SIGNED := noise((9, 11, 1), "int16", -1000, 1000)[..., 0]), SIGNED[..., None]),
    "last.npy": (npy(CUBE[..., :6]), CUBE[..., :6]),
    "first.npy": (npy(np.moveaxis(CUBE[..., :6], 2, 0)), CUBE[..., :6]),
    "spectra.npy": (npy(CUBE[:9, :9].astype(">f4")), CUBE[:9, :9].astype("float32")),
    "fortran.npy": (npy(np.asfortranarray(CUBE[..., 0])), CUBE[..., :1]),
    "deep.png": (imagecodecs.png_encode(CUBE[..., :3].copy()), CUBE[..., :3]),
    "deep.pgm": (b"P5 11 9 4095\n" + CUBE[..., 0].astype(">u2").tobytes(), CUBE[..., :1]),
}


@pytest.mark.parametrize("name", FILES)
def test_stored_values_are_those_of_the_file(tmp_path, name):
    data, expected = FILES[name]
    made = convert(tmp_path, {name: data}, values="stored")
    for found in (read(made.out)[name], imagerecords.records(made.out, "train")[0]):
        assert found.dtype == expected.dtype and np.array_equal(found, expected)
    assert len(made.info.image.bands) == expected.shape[2] and made.info.image.alpha is False


@pytest.mark.parametrize("bands", [1, 3, 4])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.slow
def test_png_holds_them_too_and_no_band_is_alpha(tmp_path, bands, dtype):
    values = noise((16, 16, bands), dtype, 100, 250 if dtype == "uint8" else 4000)
    values[..., -1] *= bands == 1
    made = convert(tmp_path, {"a.npy": npy(values)}, values="stored", encoding="png")
    assert np.array_equal(read(made.out)["a.npy"], values)
    assert np.array_equal(imagerecords.records(made.out, "train")[0], values)
    for small in (
        read(made.out, size=(4, 4))["a.npy"],
        imagerecords.records(made.out, "train", size=(4, 4))[0],
    ):
        assert small[..., 0].mean() == pytest.approx(values[..., 0].mean(), rel=0.03)
    assert read(made.out, augment=True, value_range=(0, 1))["a.npy"].shape == values.shape


def test_the_code_that_show_prints_reads_a_deep_png(tmp_path):
    made = convert(tmp_path, TWO_CLASSES, task=None, values="stored", encoding="png")
    assert_both_read(
        [made.out], list(imagerecords.load(made.out, "train", shuffle=False).as_numpy_iterator())
    )


def test_the_report_and_the_reader_use_one_range_for_the_set(tmp_path):
    for window, white in ((None, 4095), ("0,1800", 1800)):
        made = convert(tmp_path, TWO_CLASSES, task=None, values="stored", window=window)
        assert made.info.image.value_range == [0, white]
        scaled = read(made.out, value_range=(0, 255))
        assert [image[4, 4, 0] for image in scaled.values()] == pytest.approx([900 / white * 255] * 2)
        assert scaled["ill/1.png"].max() <= 255
        previews = Previews(Batch.of_dataset(Location.of(made.out)))
        previews.ask([[0], [1]], 64)
        for tile in previews.tiles().values():
            shown = Image.open(io.BytesIO(base64.b64decode(tile.preview.uri.partition(",")[2])))
            assert np.median(np.asarray(shown)) == pytest.approx(900 / white * 255, abs=2)


def test_bands_are_chosen_in_order_and_named(tmp_path):
    described = (
        '<GDALMetadata><Item name="DESCRIPTION" sample="7" role="description">NIR</Item></GDALMetadata>'
    )
    tags = [(42112, "s", 0, described, True)]
    files = {"a.tif": tiff(CUBE, photometric="minisblack", planarconfig="contig", extratags=tags)}
    made = convert(tmp_path, files, values="stored", bands="8,2-4")
    assert np.array_equal(read(made.out)["a.tif"], CUBE[..., [7, 1, 2, 3]])
    assert json.loads((made.out / "dataset.json").read_text())["image"]["bands"] == [
        "NIR",
        "band 2",
        "band 3",
        "band 4",
    ]
    image = read(convert(tmp_path, files, bands=[4, 3, 2], window="0,4000").out)["a.tif"]
    np.testing.assert_allclose(image, CUBE[..., [3, 2, 1]] / 4000 * 255, atol=0.51)
    with pytest.raises(
        DataError, match="13 bands, and an image has at most 4; give --values stored, or --bands"
    ):
        convert(tmp_path, files)
    with pytest.raises(DataError, match="no PNG with 2 bands of uint16; give --encoding raw"):
        convert(tmp_path, files, values="stored", bands="1,2", encoding="png")
    with pytest.raises(DataError, match="it has 13 bands, and --bands names band 14"):
        convert(tmp_path, files, bands=14)


def test_a_gap_in_a_map_is_kept_and_sets_no_range(tmp_path):
    values = noise((8, 8), "float32", 20, 30)
    values[0, :2] = -9999, np.nan
    made = convert(
        tmp_path, {"a.tif": tiff(values, extratags=[(42113, "s", 0, "-9999", True)])}, values="stored"
    )
    np.testing.assert_array_equal(read(made.out)["a.tif"][..., 0], values)
    assert made.info.image.value_range == pytest.approx([20, 30], abs=0.5)
    assert read(made.out, value_range=(0, 1))["a.tif"][0, :2, 0].tolist() == [0, 0]


def test_kept_values_are_turned_resized_and_padded(tmp_path):
    values = np.repeat([[1000, 3000]], 10, axis=1).repeat(10, axis=0).astype(np.uint16)
    files = {"a.png": turned(Image.fromarray(values), 6, "PNG")}
    assert np.array_equal(
        read(convert(tmp_path, files, values="stored").out)["a.png"][..., 0], np.rot90(values, -1)
    )
    padded = read(convert(tmp_path, files, values="stored", size="8x8", resize="pad", filter="nearest").out)
    assert padded["a.png"][[0, 7], :, 0].tolist() == [[0, 0, *[value] * 4, 0, 0] for value in (1000, 3000)]
    small = read(convert(tmp_path, files, values="stored", size="10x2").out)["a.png"]
    assert (small.dtype, small[0, 0, 0], small[-1, 0, 0]) == (np.uint16, 1000, 3000)


def test_another_type_is_rejected_until_one_is_chosen(tmp_path):
    files = {f"{n}.npy": npy(noise((8, 8), seed=n)) for n in range(3)} | {
        "odd.npy": npy(noise((8, 8), "int16", -9))
    }
    assert catalog(convert(tmp_path, files, values="stored").out)["odd.npy"]["detail"] == (
        "it has 1 band of int16, and most have 1 of uint16"
    )
    with pytest.raises(DataError, match="--dtype float32 gives all one type"):
        convert(tmp_path, files, values="stored", max_bad=0)
    assert len(read(convert(tmp_path, files, values="stored", dtype="float32").out)) == 4
    with pytest.raises(DataError, match="float16 cannot hold its uint16 values"):
        convert(tmp_path, files, values="stored", dtype="float16")


def test_numpy_files_beside_photos_stay_ignored_and_none_is_unpickled(tmp_path):
    files = {f"{c}/{n}.jpg": photo((c, n)) for c in "ab" for n in range(3)} | {"a/0.npy": npy(CUBE[..., 0])}
    assert catalog(convert(tmp_path / "photos", files, task=None).out)["a/0.npy"]["status"] == "ignored"
    unfit = {
        "objects.npy": npy(np.array([[{}]])),
        "cut.npy": npy(CUBE)[:-9],
        "row.npy": npy(np.arange(9)),
        "doubt.npy": npy(np.zeros((9, 3, 11))),
    }
    rows = catalog(convert(tmp_path, unfit | {"fine.npy": npy(CUBE[..., 0])}, max_bad=4).out)
    assert {path for path, row in rows.items() if row["status"] == "rejected"} == set(unfit)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": "400,-1000"}, "a higher one for white"),
        ({"window": "0,nan"}, "a higher one for white"),
        ({"bands": "0,1,2"}, "numbers from 1"),
        ({"bands": "1,2"}, "Add --values stored"),
        ({"values": "stored", "encoding": "jpeg"}, "--encoding jpeg would change"),
        ({"values": "stored", "channels": 1}, "--bands"),
        ({"window": "0,9", "inspect": "header"}, "Drop --inspect header"),
    ],
)
def test_options_that_cannot_be_met_are_refused(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        imagerecords.convert(lay(tmp_path / "in", TWO_CLASSES), tmp_path / "out", **options)


def test_arrays_take_names_groups_and_columns(tmp_path):
    images, numbers = noise((40, 6, 6, 7)), range(40)
    more = {"names": (f"scans/{39 - n}.dcm" for n in numbers), "groups": np.arange(40) // 4}
    columns = {"age": np.arange(40) + 0.5, "site": [f"ward {n}" for n in numbers]}
    imagerecords.write_arrays(images, np.arange(40) % 2, tmp_path, columns=columns, **more)
    for record in examples(tmp_path):
        n = 39 - int(record["image/filename"][0][6:-4])
        assert record["image/encoded"] == [images[n].tobytes()] and record["image/class/label"] == [n % 2]
        assert (record["image/meta/age"], record["image/meta/site"]) == ([n + 0.5], [b"ward %d" % n])
    assert len({(row["group"], row["split"]) for row in catalog(tmp_path).values()}) == 10
    resized = imagerecords.write_arrays(images, np.arange(40) % 2, tmp_path, values="stored", size="3x3")
    assert (resized.image.height, resized.image.channels, resized.image.dtype) == (3, 7, "uint16")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"names": ["a", "a"]}, "more than once"),
        ({"names": ["../a", "b"]}, "cannot name an image"),
        ({"groups": [1]}, "has 1 values, for 2 images"),
        ({"columns": [1, 2]}, "by name"),
        ({"columns": {"age": "12"}}, "cannot be a str"),
    ],
)
def test_arrays_refuse_what_does_not_fit_them(tmp_path, given, message):
    with pytest.raises(UsageError, match=message):
        imagerecords.write_arrays(noise((2, 6, 6, 1)), [0, 1], tmp_path / "out", **given)
