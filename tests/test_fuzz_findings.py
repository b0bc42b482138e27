"""Input that once broke a parser, and its like."""

import fnmatch
import gzip
import io
import itertools
import json
import struct
import tarfile
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

import imagerecords
from fuzz.reference_example import parsed, serialized
from fuzz.seeds.json_files import BASELINES, MANIFEST
from helpers import lay, photo
from imagerecords import DataError, UsageError
from imagerecords.checks.baseline import read_profile
from imagerecords.dataset import tfrecord
from imagerecords.dataset.example import parse_example
from imagerecords.dataset.foreign.hints import Hints, as_keyword
from imagerecords.dataset.foreign.layout import infer_layout
from imagerecords.dataset.foreign.record_file import RecordFile
from imagerecords.dataset.foreign.sample import Sample
from imagerecords.images.prepare import prepare
from imagerecords.images.types import Note
from imagerecords.labels.cells import to_cell, written_list
from imagerecords.options import Options
from imagerecords.options.config import read_config
from imagerecords.options.image import ImageOptions
from imagerecords.serving import OPTIONS_FILE, ImagePreparer
from imagerecords.sources.exclusion import Exclusion
from imagerecords.storage import Location
from imagerecords.tfx.example_gen.spans import Pattern, SpanId
from images.specimens import chunk, png


@pytest.mark.parametrize("encoding", ["png", "jpeg", "raw"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("size", [(1, 17), (17, 1), (1, 1)])
def test_an_image_one_pixel_thin_is_turned_every_way(size, mode, encoding):
    picture = Image.linear_gradient("L").rotate(45 * (size[0] > 1)).resize(size).convert(mode)
    for orientation, resized in itertools.product(range(1, 9), (None, (3, 2))):
        picture.save(file := io.BytesIO(), "TIFF", tiffinfo={274: orientation})
        stored = prepare(file.getvalue(), ImageOptions(encoding=encoding, size=resized))
        picture.getexif()[274] = orientation
        upright = np.asarray(ImageOps.exif_transpose(picture).convert("L"), int)
        assert (stored.height, stored.width) == (resized or upright.shape)
        if encoding != "raw" and not resized:
            assert np.abs(np.asarray(Image.open(io.BytesIO(stored.data)).convert("L")) - upright).max() < 8


@pytest.mark.parametrize(
    ("name", "body"),
    [
        *((name, b"") for name in (b"abcd", b"hIST")),
        *((name, bytes(26)) for name in (b"fcTL", b"fdAT")),
        *((name, b"key\0\5\5ab") for name in (b"zTXt", b"iTXt", b"sPLT", b"pCAL")),
        (b"eXIf", b"MM"),
        (b"iTXt", b"key\0\1\0\0\0not deflated"),
        (b"sCAL", b"\x010\x001"),
    ],
)
def test_a_chunk_that_libpng_complains_of_is_left_out(name, body):
    pixels = np.zeros((2, 2, 3), np.uint8)
    stored = prepare(png(pixels, before=chunk(name, body)), ImageOptions())
    assert (stored.data, stored.notes) == (png(pixels), (Note.REPAIRED,))


@pytest.mark.parametrize(
    ("name", "body"),
    [
        (b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0<x/>"),
        (b"iTXt", b"key\0\1\0en\0key\0" + zlib.compress(b"text")),
        (b"zTXt", b"key\0\0" + zlib.compress(b"text")),
        (b"sPLT", b"key\0\x08" + bytes(12)),
        (b"sCAL", b"\x010.5\x001e-3"),
        (b"pCAL", b"key\0" + bytes(7) + b"\xff\0\2metre\0-1\x002.5"),
    ],
)
def test_a_sound_chunk_of_text_is_kept_when_asked(name, body):
    data = png(np.zeros((2, 2, 3), np.uint8), before=chunk(name, body))
    assert prepare(data, ImageOptions(keep_metadata=True)).data is data
    assert name not in prepare(data, ImageOptions()).data


def test_lists_within_lists_do_not_grow():
    nested = "[" * 60 + '"a"' + "]" * 60
    assert to_cell(json.loads(nested)) == (nested[1:-1].replace('"', "'"),)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        (r"['\ud800']", (r"\ud800",)),
        (r"['e\u0301', '\xe9']", ("é",)),
        (r"['a\d']", (r"a\d",)),
        pytest.param(f"[0x{'f' * 5000}]", None, id="huge"),
    ],
)
def test_a_written_list_is_cleaned_like_any_cell(cell, labels):
    assert written_list(cell) == labels


def test_a_pinned_class_with_half_a_character(tmp_path):
    lay(tmp_path, {"in/a/1.jpg": photo(1), "classes.json": r'["a", "\ud800"]'})
    with pytest.raises(DataError, match="half of a character"):
        imagerecords.convert(tmp_path / "in", tmp_path / "out", classes=tmp_path / "classes.json")


@pytest.mark.parametrize("size", [600, 10**30])
def test_a_tar_member_cannot_reach_into_the_next(tmp_path, size):
    member = tarfile.TarInfo("a/1.jpg")
    member.pax_headers = {"GNU.sparse.realsize": str(size)}
    lay(tmp_path, {"in.tar": member.tobuf() + tarfile.TarInfo("a/2.jpg").tobuf() + bytes(1024)})
    with pytest.raises(DataError, match=r"'a/1.jpg' is incomplete"):
        imagerecords.convert(tmp_path / "in.tar", tmp_path / "out")


def field(number, *contents):
    return bytes([number << 3 | 2, len(content := b"".join(contents))]) + content


KEY, ONE, TWO = field(1, b"k"), field(3, b"\x08\x01"), field(3, b"\x08\x02")


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([field(1, b"old") + KEY + field(2, ONE)], {"k": ("int64", [1])}),
        ([KEY + field(2, ONE, TWO) + field(2, ONE)], {"k": ("int64", [1, 2, 1])}),
        ([KEY + field(2, ONE, field(2), TWO)], {"k": ("int64", [2])}),
        ([KEY + field(2, ONE), KEY], {}),
        ([KEY + field(2, ONE, b"\x08\x07")], {"k": ("int64", [1])}),
        ([KEY + field(2, field(3, b"\x0d\1\2\3\4"))], {"k": ("int64", [])}),
        ([KEY + field(2, field(2, b"\x08\x01"))], {"k": ("float", [])}),
    ],
)
def test_repeated_and_mistyped_fields_read_as_in_protobuf(entries, expected):
    record = field(1, *(field(1, entry) for entry in entries))
    assert parse_example(record) == parsed(record) == expected


def record_file(folder, data):
    return RecordFile.at(Location.of(lay(folder, {"records": data}) / "records"))


@pytest.mark.parametrize("length", [2**40, 2**64 - 1])
def test_a_false_length_in_a_compressed_file_sets_no_memory_aside(tmp_path, length):
    header = tfrecord.frame(struct.pack("<Q", length))[tfrecord.HEADER_BYTES :]
    with pytest.raises(DataError, match=r"record 1, byte 0 .*cut short"):
        record_file(tmp_path, gzip.compress(header + b"data")).count()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"dtype": [b"(2,u1"]}, UsageError, "Give dtype="),
        ({"dtype": [b"01u1,"]}, UsageError, "Give dtype="),
        ({"height": [-1], "depth": [-1]}, DataError, "a size of -1×2×-1"),
    ],
)
def test_raw_pixels_with_a_senseless_description(tmp_path, changes, error, message):
    sound = {"image": [b"\xff\0"], "height": [1], "width": [2], "depth": [1], "dtype": [b"uint8"]}
    file = record_file(tmp_path, tfrecord.frame(serialized(sound | changes)))
    with pytest.raises(error, match=message):
        infer_layout(Sample.of([file]), Hints()).require(as_keyword)


def train(**changes):
    return {"splits": {"train": MANIFEST["splits"]["train"] | changes}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"class_names": "ab"}, r"Expected `array`.*\$.class_names`"),
        ({"class_names": ["a", None]}, r"Expected `str`.*class_names\[1\]"),
        ({"class_names": ["a", "\ud800"]}, r"hex escape \(byte \d+"),
        ({"options": {"seed": float("nan")}}, r"invalid character \(byte \d+"),
        ({"summary": {}}, r"missing required field `reading`.*\$.summary"),
        ({"features": {"image": {"key": "k", "type": "text"}}}, r"'text'.*\$.features.*\.type"),
        (train(num_examples=-1), r">= 0.*\$.splits.*\.num_examples"),
        (train(num_examples=2**63), r"<= 9223372036854775807.*\.num_examples"),
        (train(num_examples=10**400), r"\$.splits.*\.num_examples"),
        (train(class_counts=[7]), "one count for each class"),
    ],
)
def test_a_damaged_manifest_names_the_place(tmp_path, changes, message):
    with pytest.raises(DataError, match=f"is damaged.*{message}"):
        imagerecords.info(lay(tmp_path, {"dataset.json": json.dumps(MANIFEST | changes)}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_is_read_as_an_editor_saved_it(tmp_path, encoding):
    dataset = imagerecords.info(lay(tmp_path, {"dataset.json": json.dumps(MANIFEST).encode(encoding)}))
    assert repr(dataset.image.value_range) == "[0, 255]"


def test_a_manifest_may_have_keys_of_a_later_release(tmp_path):
    later = json.dumps(MANIFEST | train(later=1) | {"later": 2})
    assert imagerecords.info(lay(tmp_path, {"dataset.json": later})).splits["train"].class_counts == [3, 4]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"counts": [0.5, 4]}, r"Expected `int`.*counts\[0\]"),
        ({"counts": [10**12, 4]}, "counts more than"),
        ({"class_names": [[], "b"]}, r"Expected `str`.*class_names\[0\]"),
        ({"task": "other"}, "task must be one of"),
        ({"task": "multilabel", "num_labelled": 0}, "more images than num_labelled"),
        ({"task": "regression", "class_names": [], "counts": [7]}, "needs target_edges"),
    ],
)
def test_a_damaged_baseline_says_what_is_wrong(tmp_path, changes, message):
    with pytest.raises(DataError, match=f"is damaged.*{message}"):
        read_profile(Location.of(lay(tmp_path, {"baseline.json": json.dumps(BASELINES[0] | changes)})))


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"options": 1}', '{"options": {"size": 0}}', "[" * 9999])
def test_damaged_options_of_a_model(tmp_path, text):
    with pytest.raises(DataError, match=r"imagerecords.json is damaged"):
        ImagePreparer(lay(tmp_path, {OPTIONS_FILE: text}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: !!int x", "!!tag"),
        ("seed: !!float ''", "!!tag"),
        ("stratify: !!bool x", "!!tag"),
        ("seed: !!timestamp x", "!!tag"),
        ("seed: !!set x", "expected a mapping"),
        (r'seed: "\UFFFFFFFF"', "escape"),
    ],
)
def test_yaml_that_cannot_be_built(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read_config(lay(tmp_path, {"c.yaml": text}) / "c.yaml")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"split": "train=1e999999999"}, "a share above 0"),
        ({"split": "train=1e-9_999"}, "a share above 0"),
        ({"exclude": "caf\udce9"}, "not valid UTF-8"),
        ({"key": "image=\udce9"}, "not valid UTF-8"),
        ({"classes": "\udce9.txt"}, "not valid UTF-8"),
    ],
)
def test_option_values_that_could_not_be_stored(given, message):
    with pytest.raises(UsageError, match=message):
        Options.from_mapping(given)


@pytest.mark.parametrize("text", ["0", "100%", "2.5%", "0.0000001%", "9007199254740993", "9" * 400])
def test_an_allowance_reaches_the_workers_exactly(text):
    assert Options.from_mapping({"max_bad": text}).to_mapping() == {"max_bad": text}


def test_globs_match_as_fnmatch_does():
    names = [
        "".join(letters) for length in (1, 2, 3, 4) for letters in itertools.product("ab", repeat=length)
    ]
    for glob in map("".join, itertools.product(["*", "*a", "ab", "?", "[!a]"], repeat=4)):
        exclusion = Exclusion([glob])
        assert [name for name in names if exclusion.verdict(name)] == fnmatch.filter(names, glob), glob


@pytest.mark.parametrize(
    ("glob", "matched"),
    [
        ("a/**", ["a/", "a/b", "a/b/", "a/x/y/b"]),
        ("a/**/", ["a/b/"]),
        ("a/**/b", ["a/b", "a/b/", "a/x/y/b"]),
        ("a/*", ["a/b", "a/b/"]),
        ("/a", ["a", "a/"]),
        ("b/", ["a/b/"]),
    ],
)
def test_two_stars_stand_for_any_number_of_folders(glob, matched):
    paths = ["a", "a/", "a/b", "a/b/", "a/x/y/b", "x/a/b"]
    assert list(filter(Exclusion([glob]).verdict, paths)) == matched


def test_many_stars_do_not_multiply(tmp_path):
    name, stars = "a" * 200, "*a" * 30
    assert not Exclusion([f"{stars}*b"]).verdict(name)
    assert Exclusion([f"{stars}*b"]).verdict(f"{name}b")
    assert not Exclusion(["**/a/" * 30 + "b"]).verdict("a/" * 100)
    base = Location.of(lay(tmp_path, {f"{name}/x": "", f"{name}-12/x": ""}))
    assert list(Pattern(stars + "*" * 30 + "{SPAN}/*").candidates(base)) == [SpanId(12)]


def test_a_placeholder_within_a_set_is_refused():
    with pytest.raises(UsageError, match="placeholder within"):
        Pattern("[{SPAN}]/*")
