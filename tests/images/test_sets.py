"""What is decided for a whole set: its scale, its frames and its alpha. Each way out is followed."""

import io
import re

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import imagerecords
from helpers import catalog, lay, photo
from imagerecords import DataError
from imagerecords.api.run import scan_and_inspect
from imagerecords.images.prepare import prepare
from imagerecords.options import Options
from imagerecords.options.image import ImageOptions
from imagerecords.runners.progress import Progress
from imagerecords.serving import image_options
from imagerecords.stages.inputs import open_temporary_job
from images.specimens import noise, save, scene
from scans import dicom


def written_by(write, *args, **options):
    write(file := io.BytesIO(), *args, **options)
    return file.getvalue()


def peaked(peak, dtype="uint16"):
    values = np.full((8, 8), 200, dtype)
    values[0, :2] = 0, peak
    return values


def deep_pngs(*peaks):
    return {f"{peak}.png": imagecodecs.png_encode(peaked(peak)) for peak in peaks}


def convert(home, files, out="out", **options):
    return imagerecords.convert(
        lay(home / "in", files), home / out, task="unlabelled", split="train=1", **options
    )


def middles(out):
    return [float(image[4, 4, 0]) for image in imagerecords.records(out, "train")]


def advice(refusal):
    """The windows that a refusal prints, as keywords."""
    found = re.findall(r"--((?:deep-)?window)[ =](-?\d\S*)", str(refusal.value))
    return [{name.replace("-", "_"): value} for name, value in found]


def scans(modality):
    return {
        f"{centre}.dcm": dicom(peaked(centre), Modality=modality, WindowCenter=centre, WindowWidth=900)
        for centre in (300, 500)
    }


UNEVEN = {
    "png": deep_pngs(255, 4000),
    "floats": {f"{n}.tif": written_by(tifffile.imwrite, peaked(n, "float32") / 7 - 3) for n in (300, 999)},
    "integers": {f"{n}.npy": written_by(np.save, peaked(n, "int32")) for n in (300, 999)},
    "faint": {f"{n}.npy": written_by(np.save, peaked(n, "float32") / 1e5) for n in (300, 999)},
    "ct": scans("CT"),
}


@pytest.mark.parametrize("name", UNEVEN)
def test_scales_that_differ_are_refused_with_a_window_that_fits(tmp_path, name):
    with pytest.raises(DataError) as refusal:
        convert(tmp_path, UNEVEN[name])
    with pytest.raises(DataError, match="--window"):
        imagerecords.check(tmp_path / "in", task="unlabelled")
    convert(tmp_path, {}, **advice(refusal)[0])
    first, second = middles(tmp_path / "out")
    assert 10 < first == second < 245
    convert(tmp_path, {}, window="each")
    assert len(set(middles(tmp_path / "out"))) == 2


def test_mr_and_strays_among_photos_keep_their_own_scales(tmp_path):
    photos = {f"{n}.jpg": photo(n) for n in range(3)}
    for name, files in (("mr", scans("MR")), ("strays", UNEVEN["png"] | photos)):
        dataset = convert(tmp_path / name, files)
        assert dataset.summary.written == len(files) and "deep_window" not in dataset.options


def test_the_window_for_a_mixed_set_leaves_its_photos_alone(tmp_path):
    with pytest.raises(DataError) as refusal:
        convert(tmp_path, UNEVEN["png"] | {"photo.png": save(peaked(9, "uint8"), "PNG")})
    convert(tmp_path, {}, **advice(refusal)[0])
    assert sorted(middles(tmp_path / "out")) == [12, 12, 200]


def test_a_scale_holds_in_joins_and_for_a_model(tmp_path):
    first = convert(tmp_path / "first", deep_pngs(3000, 4000))
    earlier, later = tmp_path / "first/out", tmp_path / "later"
    assert first.options["deep_window"] == [0, 4095]
    convert(later, deep_pngs(900, 1000))
    for inputs in ([earlier, later / "out"], [earlier, later / "in"]):
        with pytest.raises(DataError, match=r"from 0 to 1023.* from 0 to 4095"):
            imagerecords.convert(inputs, tmp_path / "joined", task="unlabelled")
    model = image_options(first.options)
    assert (
        prepare(deep_pngs(900)["900.png"], model).data
        == prepare(deep_pngs(900)["900.png"], ImageOptions(window=(0, 4095))).data
    )
    batch, options = lay(tmp_path / "batch", UNEVEN["png"]), Options.from_mapping({"task": "unlabelled"})
    with open_temporary_job(batch, options, Progress()) as job, scan_and_inspect(job) as (table, _):
        assert table["reason"].null_count == 2


@pytest.mark.parametrize("values", [None, "stored"])
def test_a_span_is_held_to_the_scale_of_the_one_before(tmp_path, values):
    def span(name, peak, **options):
        files = {f"{c}/1.png": imagecodecs.png_encode(peaked(peak + ord(c))) for c in "ab"}
        return imagerecords.convert(
            lay(tmp_path / name, files), tmp_path / f"{name}-out", values=values, **options
        )

    span("first", 800)
    with pytest.raises(DataError, match="the earlier dataset"):
        span("second", 3000, classes=tmp_path / "first-out/dataset.json")


def test_a_range_changes_only_when_asked(tmp_path):
    def value_range(files, **options):
        return convert(
            tmp_path, files, values="stored", cache_dir=tmp_path / "cache", **options
        ).image.value_range

    assert value_range(deep_pngs(250, 1000)) == [0, 1023]
    (tmp_path / "in/1000.png").unlink()
    assert value_range({}) == [0, 1023]
    with pytest.raises(DataError) as refusal:
        value_range(deep_pngs(60000))
    assert [value_range({}, **each) for each in advice(refusal)] == [[0, 1023], [0, 65535]]
    (tmp_path / "in/60000.png").unlink()
    assert value_range({}, replace=True) == [0, 255]
    convert(tmp_path / "other", deep_pngs(4000), values="stored")
    joined = imagerecords.convert([tmp_path / "out", tmp_path / "other/out"], tmp_path / "joined")
    assert joined.image.value_range == [0, 4095]


def animation(format):
    def write(frames):
        first, *others = map(Image.fromarray, frames)
        return save(first, format, save_all=True, append_images=others)

    return write


STACKS = {
    "dcm": dicom,
    "tif": lambda frames: written_by(tifffile.imwrite, frames, photometric="minisblack"),
    "imagej.tif": lambda frames: written_by(
        tifffile.imwrite, frames, imagej=True, truncate=True, metadata={"axes": "ZYX"}
    ),
    "layers.tif": lambda frames: written_by(
        tifffile.imwrite, frames, volumetric=True, photometric="minisblack"
    ),
    "npy": lambda frames: written_by(np.save, frames),
    "gif": animation("GIF"),
    "png": animation("PNG"),
}


@pytest.mark.parametrize("suffix", STACKS)
def test_a_set_of_stacks_needs_a_frame(tmp_path, suffix):
    frames = np.arange(0, 100, 20, np.uint8)[:, None, None] + np.zeros((16, 16), np.uint8)
    with pytest.raises(DataError, match="--frame"):
        convert(tmp_path, {f"{n}.{suffix}": STACKS[suffix](frames + n) for n in range(2)})
    for options, level in (
        ({"frame": "first"}, 0),
        ({"frame": "middle"}, 40),
        ({"frame": 5, "values": "stored"}, 80),
    ):
        convert(tmp_path, {}, **options)
        assert sorted(middles(tmp_path / "out")) == [level, level + 1]
    assert "frame_chosen" in catalog(tmp_path / "out")[f"0.{suffix}"]["notes"]
    with pytest.raises(DataError, match="it has 5 frames"):
        convert(tmp_path, {}, frame=6)


def test_a_band_that_passes_for_alpha_needs_a_choice(tmp_path):
    infrared = noise(45, 67)[..., :1] // 2
    tiles = {
        f"{n}.tif": written_by(
            tifffile.imwrite, np.dstack([scene(), infrared + n]), extrasamples=["unassalpha"]
        )
        for n in range(2)
    }
    with pytest.raises(DataError, match="such as infrared"):
        convert(tmp_path, tiles)
    for way_out in ({"bands": "1,2,3"}, {"values": "stored"}):
        convert(tmp_path, {}, **way_out)
        assert middles(tmp_path / "out") == [scene()[4, 4, 0]] * 2
    assert convert(tmp_path, {}, background="white").summary.notes["alpha_flattened"] == 2
