"""DICOM: true units, windows, compressed syntaxes, and tags that stay out of the dataset."""

from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid

import imagerecords
from annotated import Converted
from helpers import catalog, difference, examples, lay, photo
from imagerecords import DataError, UsageError
from imagerecords.images.prepare import prepare
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Rejection
from scans import ENCODERS, dicom

RAMP = np.arange(0, 2400, 100, np.uint16).reshape(4, 6)
CT = {"RescaleSlope": 1, "RescaleIntercept": -1000, "WindowCenter": [40, 500], "WindowWidth": [400, 2000]}
# pydicom ships these files.
SAMPLES = Path(pydicom.__file__).parent / "data/test_files"


def pixels(data, **options):
    image = prepare(data, ImageOptions(encoding="raw", **options))
    return np.frombuffer(image.data, image.dtype).reshape(image.height, image.width, -1)


def test_the_first_stated_window_applies_to_true_units():
    data = dicom(RAMP, **CT)
    np.testing.assert_allclose(
        pixels(data)[..., 0], np.clip((RAMP - 1000.0 + 160) / 399, 0, 1) * 255, atol=0.51
    )
    assert pixels(data, values="stored")[..., 0].tolist() == (RAMP - 1000.0).tolist()
    np.testing.assert_allclose(pixels(data, window=(-1000, 1300))[..., 0], RAMP / 2300 * 255, atol=0.51)


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_each_window_function_is_pydicoms(tmp_path, function):
    (tmp_path / "a").write_bytes(
        data := dicom(RAMP, WindowCenter=1000, WindowWidth=900, VOILUTFunction=function)
    )
    expected = pydicom.pixels.apply_voi_lut(RAMP, pydicom.dcmread(tmp_path / "a")) / 65535 * 255
    np.testing.assert_allclose(pixels(data)[..., 0], expected, atol=0.51)


def test_monochrome1_is_shown_inverted_and_kept_with_a_warning(tmp_path):
    plain, inverted = (dicom(RAMP, photometric=each, **CT) for each in ("MONOCHROME2", "MONOCHROME1"))
    assert difference(pixels(inverted), 255 - pixels(plain)) < 0.5
    assert difference(pixels(inverted, window=(0, 900)), 255 - pixels(plain, window=(0, 900))) < 0.5
    others = {f"{name}/1.dcm": dicom(RAMP + ord(name), photometric="MONOCHROME1") for name in "ab"}
    made = Converted(tmp_path, {"a/0.dcm": dicom(RAMP), **others}, values="stored")
    assert "low values are white" in made.warnings
    assert catalog(made.out)["a/0.dcm"]["reason"] == "other_kind"
    copy = imagerecords.convert(made.out, tmp_path / "copy")
    assert copy.summary.notes["low_is_white"] == 2
    plain_set = Converted(
        tmp_path / "plain", {f"{c}/1.dcm": dicom(RAMP + ord(c) + 9) for c in "ab"}, values="stored"
    )
    with pytest.raises(DataError, match="in one of these datasets, and black in another"):
        imagerecords.convert([tmp_path / "copy", plain_set.out], tmp_path / "joined")


def table(first, bits, entries):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries), first, bits])
    item.add_new("LUTData", "OW", np.asarray(entries, "<u2").tobytes())
    return [item]


def palette(entries):
    parts = {"Descriptor": [len(entries), 0, 8], "Data": entries.tobytes()}
    names = ("Red", "Green", "Blue")
    tags = {f"{name}PaletteColorLookupTable{part}": parts[part] for name in names for part in parts}
    return {"photometric": "PALETTE COLOR", **tags}


STEPS = np.arange(256).reshape(16, 16)
SHADES = {
    "no window": ((STEPS + 3000).astype("u2"), {}),
    "signed bytes": ((STEPS - 128).astype("i1"), {}),
    "inverse": ((255 - STEPS).astype("u1"), {"PresentationLUTShape": "INVERSE"}),
    "inverse twice": (
        (255 - STEPS).astype("u1"),
        {"PresentationLUTShape": "INVERSE", "photometric": "MONOCHROME1"},
    ),
    "long table": ((STEPS * 4).astype("u2"), {"VOILUTSequence": table(0, 8, np.arange(1024) // 4)}),
    "table below zero": (
        STEPS.astype("u2"),
        {
            "syntax": uid.ImplicitVRLittleEndian,
            "RescaleSlope": 1,
            "RescaleIntercept": -100,
            "VOILUTSequence": table(-100, 8, range(256)),
        },
    ),
    "modality table": (STEPS.astype("u2"), {"ModalityLUTSequence": table(0, 12, range(0, 4096, 16))}),
    "palette in words": (STEPS.astype("u1"), palette(np.arange(256, dtype="<u2"))),
    "long palette": ((STEPS * 2).astype("u2"), palette((np.arange(512) // 2).astype("u1"))),
    "padding": (
        np.where(STEPS, STEPS - 1, 60000).astype("u2"),
        {"PixelPaddingValue": 50000, "PixelPaddingRangeLimit": 65535},
    ),
}


@pytest.mark.parametrize("name", SHADES)
def test_a_ramp_is_shown_from_black_to_white(name):
    values, tags = SHADES[name]
    np.testing.assert_allclose(pixels(dicom(values, **tags))[..., 1], STEPS, atol=1)


def test_pixels_are_made_square_unless_values_are_kept():
    tall = dicom(STEPS.astype("u1"), PixelAspectRatio=[2, 1])
    assert pixels(tall).shape[:2] == (32, 16) and pixels(tall, values="stored").shape[:2] == (16, 16)
    assert difference(pixels(tall, size=(16, 16), resize="crop"), pixels(tall)[8:24]) < 1


def test_a_ct_has_floats_whatever_its_intercept_and_a_radiograph_keeps_its_type():
    for modality, dtype in (("CT", "float32"), ("DX", "uint16")):
        file = dicom(RAMP, Modality=modality, RescaleSlope=1, RescaleIntercept=0)
        assert pixels(file, values="stored").dtype == dtype


@pytest.mark.parametrize("dtype", ["uint16", "int16"])
@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless, *ENCODERS]
)
def test_every_lossless_syntax_gives_the_values(syntax, dtype):
    values = np.random.default_rng(0).integers(-900 * (dtype == "int16"), 3000, (40, 48)).astype(dtype)
    found = pixels(dicom(values, syntax), values="stored")
    assert found.dtype == dtype and np.array_equal(found[..., 0], values)


@pytest.mark.parametrize(
    ("name", "like", "within"),
    [
        *(
            (f"MR_small_{each}", "MR_small", 0)
            for each in ("RLE", "bigendian", "jp2klossless", "jpeg_ls_lossless")
        ),
        ("SC_rgb_jpeg_gdcm", "SC_rgb_rle", 0),
        ("SC_rgb_rle_16bit", "SC_rgb_rle", 0.5),
        ("SC_rgb_rle_2frame", "SC_rgb_rle", 0),
        *(
            (f"SC_rgb_{each}", "SC_rgb_rle", 6)
            for each in ("gdcm_KY", "jls_lossy_line", "jls_lossy_sample", "jpeg_dcmtk")
        ),
        ("SC_ybr_full_422_uncompressed", "SC_rgb_rle", 6),
    ],
)
def test_files_of_other_writers(name, like, within):
    assert difference(*(pixels((SAMPLES / f"{each}.dcm").read_bytes()) for each in (name, like))) <= within


@pytest.mark.parametrize(
    "name", ["JPGExtended", "693_J2KI", "J2K_pixelrep_mismatch", "examples_palette", "examples_jpeg2k"]
)
def test_more_kinds_give_an_image(name):
    assert pixels((SAMPLES / f"{name}.dcm").read_bytes()).std() > 5


@pytest.mark.parametrize("name", ["MR_truncated", "rtplan", "test-SR"])
def test_a_file_without_a_whole_image_is_rejected(name):
    with pytest.raises(Rejection, match=r"damaged|holds no image"):
        pixels((SAMPLES / f"{name}.dcm").read_bytes())


def ward():
    files = {"DICOMDIR": dicom(RAMP)}
    for n in range(60):
        tags = {
            "PatientID": f"SECRET-{n // 3}",
            "PatientName": "SECRET^Name",
            "Modality": "CT",
            "KVP": 100 + n,
        }
        files[f"{'ill' if n % 2 else 'well'}/IM{n:04}"] = dicom(RAMP + n, **CT, **tags)
    return files


def test_a_tag_groups_files_without_a_suffix_and_is_not_kept(tmp_path):
    for _ in range(2):  # The second run takes the tags from the catalog.
        made = Converted(
            tmp_path, ward(), group_by="PatientID", keep_column="KVP", cache_dir=tmp_path / "cache"
        )
        rows = [row for row in catalog(made.out).values() if row["status"] == "written"]
        assert len(rows) == 60 and len({(row["group"], row["split"]) for row in rows}) == 20
        assert {row["split"] for row in rows} == {"train", "eval"}
    assert sorted(record["image/meta/KVP"][0] for record in examples(made.out)) == list(range(100, 160))
    files = [
        file for folder in (made.out, tmp_path / "cache") for file in folder.rglob("*") if file.is_file()
    ]
    everything = b"".join(map(Path.read_bytes, files)) + repr(catalog(made.out)).encode()
    assert b"SECRET" not in everything and b"'CT'" not in everything


def test_a_grouped_dataset_and_new_scans_share_their_patients(tmp_path):
    def month(name):
        values = np.random.default_rng(len(name)).integers(0, 4096, (12, 8, 8), np.uint16)
        files = {
            f"{'ab'[n % 2]}/{n}.dcm": dicom(each, PatientID=f"P{n}", Modality=name[:2].upper())
            for n, each in enumerate(values)
        }
        return lay(tmp_path / name, files)

    old, new, out = tmp_path / "old", month("february"), tmp_path / "out"
    grouped = {"group_by": "PatientID", "keep_column": ["Modality", "PatientID"]}
    imagerecords.convert(month("january"), old, window="0,4095", **grouped)
    with pytest.raises(DataError, match="Give --resplit"):
        imagerecords.convert([old, new], out)
    with pytest.raises(UsageError, match="no longer the values"):
        imagerecords.convert([old, new], out, window="0,4095")
    imagerecords.convert([old, new], out, resplit=True, split="train=1,eval=1", **grouped)
    rows = catalog(out)
    for n in range(12):
        first, second = (rows[f"{name}/{'ab'[n % 2]}/{n}.dcm"] for name in ("old", "february"))
        assert first["group"] and (first["group"], first["split"]) == (second["group"], second["split"])
        assert (first["meta/Modality"], second["meta/Modality"]) == ("JA", "FE")
    with pytest.raises(UsageError, match="keeps no column 'StudyID'"):
        imagerecords.convert(old, out, group_by="StudyID")


def test_an_image_without_the_tag_is_rejected_and_a_misspelt_tag_is_refused(tmp_path):
    made = Converted(tmp_path, ward() | {"ill/new.dcm": dicom(RAMP)}, group_by="PatientID")
    assert catalog(made.out)["ill/new.dcm"]["reason"] == "no_group"
    with pytest.raises(UsageError, match="Did you mean 'PatientID'"):
        imagerecords.convert(made.images, made.out, group_by="patient_id")
    with pytest.raises(DataError, match="Give --group-by a tag that they all have"):
        imagerecords.convert(made.images, made.out, group_by="StudyID")


def test_dicom_beside_its_images_is_passed_over_with_the_way_out(tmp_path):
    files = {
        f"{c}/1.{suffix}": each
        for c in "ab"
        for suffix, each in (("jpg", photo(c)), ("dcm", dicom(RAMP + ord(c))))
    }
    made = Converted(tmp_path, files)
    assert made.info.summary.written == 2 and "Ignored 2 DICOM files beside the images" in made.warnings
    imagerecords.convert(made.images, made.out, exclude="*.jpg")
    assert {row["source_format"] for row in catalog(made.out).values()} == {"dicom", None}


def test_a_file_that_states_two_transfer_syntaxes_is_rejected():
    data = dicom(RAMP).replace(b"1.2.840.10008.1.2.1", b"1.2.840.10008.1\\2.1")
    with pytest.raises(Rejection, match="damaged"):
        prepare(data, ImageOptions())
