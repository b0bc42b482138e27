"""The served graph, held against the conversion on every JPEG and PNG specimen."""

import struct

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import imagerecords
from helpers import difference, lay
from imagerecords import serving
from imagerecords.dataset.manifest import ImageInfo
from imagerecords.images import formats
from imagerecords.images.geometry import EXIF_MARK, exif_orientation
from imagerecords.images.prepare import prepare
from imagerecords.options.image import ImageOptions
from imagerecords.reader.options import ReadOptions
from imagerecords.storage import Location
from imagerecords.training import preparation
from imagerecords.training.data import TrainingSet
from images.specimens import chunk, noise, png, save
from images.test_prepare import ALPHA, DEEP, GOOD, GREY, JPEG, PROGRESSIVE, RGB

pytestmark = pytest.mark.slow

A_FILE = [tf.TensorSpec([], tf.string)]
INTEGERS = {"B": 1, "H": 3, "I": 4, "h": 8, "i": 9}


def exif(orientation, order=">", kind="H"):
    maker = struct.pack(f"{order}HHI4s", 0x010F, 2, 4, b"abc")
    turn = struct.pack(f"{order}HHI{kind}", 0x0112, INTEGERS[kind], 1, orientation).ljust(12, b"\0")
    return {">": b"MM", "<": b"II"}[order] + struct.pack(f"{order}HIH", 42, 8, 2) + maker + turn + bytes(4)


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def jpeg_with(tags, before=b""):
    return JPEG[:20] + before + segment(0xE1, EXIF_MARK + tags) + JPEG[20:]


def gamma(value):
    return chunk(b"gAMA", struct.pack(">I", value))


def shallow_pngs():
    for bits in (1, 2, 4, 8):
        values, palette = GREY >> (8 - bits), chunk(b"PLTE", noise().tobytes()[: 3 << bits])
        yield f"grey {bits}", png(values, 0, bits)
        yield f"grey {bits} interlaced", png(values, 0, bits, True)
        yield f"grey {bits} key", png(values, 0, bits, before=chunk(b"tRNS", b"\0\1"))
        yield f"palette {bits}", png(values, 3, bits, before=palette)
        yield f"palette {bits} alpha", png(values, 3, bits, before=palette + chunk(b"tRNS", b"\x0f\x80"))


TURNED = {
    **{f"exif {n}": jpeg_with(exif(n)) for n in range(2, 9)},
    **{f"exif {order}{kind}": jpeg_with(exif(6, order, kind)) for order in "<>" for kind in INTEGERS},
    "exif after fill": jpeg_with(exif(6), b"\xff" * 1024),
    "exif after stray bytes": jpeg_with(exif(6), b"abc"),
    "exif after xmp": jpeg_with(exif(6), segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0")),
    "exif far in": jpeg_with(exif(6), segment(0xFE, b"\xff\xda" * 30000) * 5),
    "exif twice": jpeg_with(exif(3), segment(0xE1, EXIF_MARK + exif(6))),
    "png exif": png(RGB, before=chunk(b"eXIf", exif(6, ">", "I"))),
    "png exif last": png(RGB, after=chunk(b"eXIf", exif(7, "<"))),
}
SPECIMENS = {
    **{name: data for name, (data, _, _) in GOOD.items() if formats.sniff(data) in ("jpeg", "png")},
    **dict(shallow_pngs()),
    **TURNED,
    "exif 9": jpeg_with(exif(9)),
    "exif after the image": JPEG + segment(0xE1, EXIF_MARK + exif(6)),
    "progressive": PROGRESSIVE,
    "jpeg grey": save(RGB, "JPEG", "L"),
    "jpeg cmyk": save(RGB, "JPEG", "CMYK", quality=95),
    "png grey and alpha": png(np.dstack([GREY, ALPHA]), 4),
    "png colour key": png(RGB, before=chunk(b"tRNS", RGB[0, 0].astype(">u2").tobytes())),
    **{f"png {bits} in 16": png(DEEP[..., :1] >> (16 - bits), 0, 16) for bits in (8, 10, 12, 14, 16)},
    "png 16 black": png(0 * DEEP, 2, 16),
    "png 16 linear": png(DEEP, 2, 16, before=gamma(100000)),
    "png near srgb": png(RGB, before=gamma(47000)),
    "png gamma too late": png(RGB, after=gamma(100000)),
    "png gamma and srgb": png(RGB, before=chunk(b"sRGB", b"\0") + gamma(100000)),
}
# The manual sends these to ImagePreparer.
REFUSED = {"jpeg 12", "jpeg lossless", "jpeg without end", "progressive without end", "png bad adler"}
ANOTHER_FRAME = "png stand-in"


def training_set(image, options):
    nothing = {"class_names": [], "class_counts": [], "features": {}, "num_examples": 0, "selection": None}
    return TrainingSet(task="unlabelled", image=image, options=options, **nothing)


@pytest.mark.parametrize(
    "options",
    [
        {"values": "stored"},
        {"values": "stored", "encoding": "png", "bands": "3", "size": "8x12"},
        {"values": "stored", "dtype": "float32", "window": "9000,30000", "size": "9x9", "resize": "pad"},
        {"window": "9000,30000"},
        {"bands": "3,1,2", "encoding": "raw"},
    ],
    ids=str,
)
def test_true_values_reach_the_model_as_they_reach_the_reader(tmp_path, options):
    file = png(DEEP, 2, 16)
    info = imagerecords.convert(
        lay(tmp_path / "in", {"a.png": file}), tmp_path / "out", task="unlabelled", split="train=1", **options
    )
    (expected,) = imagerecords.load(tmp_path / "out", "train", value_range=(0, 255))
    data, reading = (
        training_set(info.image, serving.image_options(info.options)),
        ReadOptions.checked(value_range=(0, 255)),
    )
    served = tf.function(lambda file: preparation.from_file(file, data, reading), A_FILE, autograph=False)
    serving.ModelFacts.of([], data.options, data.task, info.image, None).write(Location.of(tmp_path))
    prepared = serving.ImagePreparer(tmp_path)
    assert difference(served(file), expected) < 0.5
    assert difference(served(prepared(file)), expected) < 1e-4  # The two round float32 in another order.
    if options == {"values": "stored"}:
        with pytest.raises(tf.errors.InvalidArgumentError, match="takes 3 bands of uint16"):
            served(JPEG)
        with pytest.raises(imagerecords.DataError, match="3 bands of uint8, and the model takes 3 of uint16"):
            prepared(JPEG)


@pytest.fixture(scope="module", params=[3, 4])
def graph(request):
    options = ImageOptions(encoding="raw", channels=request.param)
    image = ImageInfo(
        encoding="raw", height=None, width=None, channels=request.param, dtype="uint8", value_range=[0, 255]
    )
    data = training_set(image, options)
    reading = ReadOptions.checked()
    traced = tf.function(lambda file: preparation.from_file(file, data, reading), A_FILE, autograph=False)
    return traced, options


@pytest.mark.parametrize("name", sorted(SPECIMENS.keys() - REFUSED - {ANOTHER_FRAME}))
def test_the_graph_sees_what_a_conversion_stores(graph, name):
    served, options = graph
    stored = prepare(SPECIMENS[name], options)
    assert ("turned_upright" in stored.notes) == (name in TURNED)
    expected = np.frombuffer(stored.data, np.uint8).reshape(stored.height, stored.width, -1)
    assert difference(served(SPECIMENS[name]), expected) < (0.01 if stored.source_format == "png" else 1)


@pytest.mark.parametrize("name", sorted(REFUSED))
def test_what_the_graph_refuses_it_takes_once_prepared(graph, name):
    served, _ = graph
    with pytest.raises(tf.errors.InvalidArgumentError):
        served(SPECIMENS[name])
    assert difference(served(prepare(SPECIMENS[name], ImageOptions()).data)[..., :3], RGB) < 3


def test_an_animation_gives_its_still_image_unless_it_is_prepared(graph):
    served, _ = graph
    assert difference(served(SPECIMENS[ANOTHER_FRAME])[..., :3], 0 * RGB) == 0
    assert difference(served(prepare(SPECIMENS[ANOTHER_FRAME], ImageOptions()).data)[..., :3], RGB) == 0


@pytest.fixture(scope="module")
def jpeg_orientation():
    return tf.function(preparation.jpeg_orientation, A_FILE, autograph=False)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    tags=st.builds(exif, st.integers(0, 9), st.sampled_from("<>"), st.sampled_from(list(INTEGERS))),
    changes=st.dictionaries(st.integers(0, 37), st.integers(0, 255), max_size=2),
    cut=st.integers(0, 12),
)
def test_damaged_exif_means_what_it_does_to_a_conversion(jpeg_orientation, tags, changes, cut):
    tags = bytes(changes.get(place, value) for place, value in enumerate(tags))[: len(tags) - cut]
    assert jpeg_orientation(jpeg_with(tags)) == exif_orientation(EXIF_MARK + tags)


def test_a_cut_off_header_leaves_the_image_as_it_is(jpeg_orientation):
    assert {int(jpeg_orientation(jpeg_with(exif(6))[:end])) for end in range(60)} == {1}


@pytest.mark.parametrize("options", [{}, {"bands": (1,)}])
def test_a_dark_file_is_served_on_the_scale_of_the_training_set(options):
    file = png(np.full((4, 4, 1), 900, np.uint16), 0, 16)
    image = ImageInfo(encoding="png", height=4, width=4, channels=3, dtype="uint8", value_range=[0, 255])
    data = TrainingSet(
        task="classification",
        num_examples=1,
        selection=None,
        class_names=[],
        class_counts=[],
        image=image,
        features={},
        options=ImageOptions(deep_window=(0.0, 4095.0), **options),
    )
    assert np.unique(preparation.from_file(tf.constant(file), data, ReadOptions(size=(4, 4)))).tolist() == [
        56
    ]
