"""Planted faults are found, and sound images are left alone."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from sklearn.datasets import load_digits

import imagerecords
from helpers import encode, lay, photo
from imagerecords.checks.findings import named_alike
from planting import COPIES, FAULTS, jpeg, opened, scene

REAL_PHOTOS = os.environ.get("REAL_PHOTOS")


def found(images, **options):
    return {name: each.cases for name, each in imagerecords.check(images, **options).findings.items()}


@pytest.fixture(scope="module", params=["drawn", "real"])
def originals(request):
    if request.param == "drawn":
        return [jpeg(scene(seed)) for seed in range(60)]
    if not REAL_PHOTOS:
        pytest.skip("Set REAL_PHOTOS to a folder of distinct photos.")
    return [path.read_bytes() for path in sorted(Path(REAL_PHOTOS).rglob("*.jpg"))]


@pytest.mark.parametrize(
    ("options", "missed_of_396"), [({}, 0), ({"size": (224, 224)}, 1), ({"size": (14, 14)}, 0)]
)
@pytest.mark.slow
def test_planted_copies_are_found_with_no_false_pair(originals, tmp_path, options, missed_of_396):
    files = {f"a/{number}.original.jpg": data for number, data in enumerate(originals)}
    planted = {
        f"a/{number}.{how}.jpg": change(opened(originals[number]))
        for first, (how, change) in enumerate(COPIES.items())
        for number in range(first, len(originals), len(COPIES))
    }
    sets = found(lay(tmp_path, files | planted), layout="classes", **options)["near_duplicates"]
    assert all(len({path.split(".")[0] for path in paths}) == 1 for paths in sets)
    missed = set(planted) - {path for paths in sets for path in paths}
    assert len(missed) <= missed_of_396 * len(planted) // 396


@pytest.mark.parametrize("options", [{}, {"size": (224, 224), "resize": "pad"}, {"size": (32, 32)}])
@pytest.mark.slow
def test_planted_faults_are_found_and_few_others(originals, tmp_path, options):
    files = {f"a/{number}.jpg": data for number, data in enumerate(originals)}
    planted = {
        f"a/{fault}-{number}.jpg": change(opened(originals[number]))
        for first, (fault, change) in enumerate(FAULTS.items())
        for number in range(first, len(originals), 20)
    }
    findings = found(lay(tmp_path, files | planted), layout="classes", **options)
    flagged = {fault: {path for [path] in findings.get(fault, [])} for fault in FAULTS}
    for fault in FAULTS:
        assert {path for path in planted if fault in path} <= flagged[fault]
    # docs/checking.md prints 2 of 396, both as oddly shaped.
    wrongly = {fault: paths & set(files) for fault, paths in flagged.items()}
    assert len(wrongly.pop("odd_shape")) <= 2 * len(files) // 396
    assert not any(wrongly.values())


def test_duplicates_without_labels_do_not_conflict(tmp_path):
    files = dict.fromkeys(["1.jpg", "2.jpg"], jpeg(scene(0)))
    assert list(found(lay(tmp_path, files), task="unlabelled")) == ["exact_duplicates"]


def test_a_set_that_is_dark_throughout_is_not_flagged(tmp_path):
    files = {f"a/{n}.jpg": jpeg(ImageEnhance.Brightness(scene(n)).enhance(0.2)) for n in range(12)}
    assert found(lay(tmp_path, files), layout="classes") == {}


def test_digits_are_neither_tiny_nor_copies(tmp_path):
    digits = load_digits()
    dataset = imagerecords.write_arrays(digits.images, digits.target, tmp_path, value_range=(0, 16))
    assert dataset.summary.findings == {}


def test_many_blank_images_are_blank_but_no_near_duplicates(tmp_path):
    files = {f"a/{n}.png": encode(Image.new("L", (90, 90), n * 8), "PNG") for n in range(30)}
    findings = found(lay(tmp_path, files | {"a/fine.jpg": jpeg(scene(0))}), layout="classes")
    assert {kind: len(cases) for kind, cases in findings.items()} == {"blank": 30}


def test_a_small_object_on_white_is_neither_blank_nor_washed_out(tmp_path):
    product = Image.new("RGB", (400, 300), "white")
    product.paste(scene(99, (24, 24)), (100, 100))
    files = {f"a/{n}.jpg": jpeg(scene(n)) for n in range(9)} | {"a/product.jpg": jpeg(product)}
    assert found(lay(tmp_path, files), layout="classes") == {}


def test_a_copy_is_found_through_its_orientation_and_its_format(tmp_path):
    picture, exif = scene(1), Image.Exif()
    exif[0x0112] = 6
    files = {
        "a/plain.jpg": jpeg(picture),
        "a/sideways.jpg": encode(picture.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif),
        "a/deep.png": encode(Image.fromarray(np.asarray(picture.convert("L"), np.uint16) * 257), "PNG"),
        "a/web.webp": encode(picture, "WEBP"),
    }
    assert [sorted(each) for each in found(lay(tmp_path, files), layout="classes")["near_duplicates"]] == [
        sorted(files)
    ]


def test_leaks_conflicts_and_exact_copies_are_told_apart(tmp_path):
    files = {
        f"{split}/{name}/own.jpg": jpeg(scene([ord(split[0]), ord(name)]))
        for split in ("train", "val")
        for name in "ab"
    }
    files |= {
        "train/a/leak.jpg": jpeg(scene(1)),
        "train/a/leak again.jpg": jpeg(scene(1)),
        "val/a/leak.jpg": jpeg(scene(1), 40),
        "train/a/conflict.jpg": jpeg(scene(2)),
        "train/b/conflict.jpg": jpeg(scene(2)),
    }
    findings = found(lay(tmp_path / "in", files), dedupe="none")
    assert findings == {
        "leaks": [["train/a/leak again.jpg", "val/a/leak.jpg", "train/a/leak.jpg"]],
        "conflicting_labels": [["train/a/conflict.jpg", "train/b/conflict.jpg"]],
        "exact_duplicates": [
            ["train/a/conflict.jpg", "train/b/conflict.jpg"],
            ["train/a/leak again.jpg", "train/a/leak.jpg"],
        ],
        "near_duplicates": [["train/a/leak again.jpg", "val/a/leak.jpg"]],
    }
    counts = imagerecords.convert(tmp_path / "in", tmp_path / "out", dedupe="none").summary.findings
    assert counts == {"leaks": 1, "conflicting_labels": 2, "exact_duplicates": 2, "near_duplicates": 1}
    assert found(tmp_path / "out") == findings
    assert set(found(tmp_path / "in", inspect="header", dedupe="none")) == {
        "conflicting_labels",
        "exact_duplicates",
    }


@pytest.mark.parametrize(
    ("table", "options", "conflicts"),
    [
        ("x|y\n2.jpg,y|x", {"label_separator": "|"}, False),
        ("x|y\n2.jpg,y", {"label_separator": "|"}, True),
        ("1.5\n2.jpg,1.50", {"task": "regression"}, False),
        ("1.5\n2.jpg,2.5", {"task": "regression"}, True),
    ],
)
def test_lists_of_labels_and_targets_can_conflict(tmp_path, table, options, conflicts):
    images = lay(
        tmp_path, {"1.jpg": photo(0), "2.jpg": photo(0), "metadata.csv": f"file,label\n1.jpg,{table}\n"}
    )
    assert ("conflicting_labels" in found(images, dedupe="none", **options)) == conflicts


def test_a_group_in_two_given_splits_leaks(tmp_path):
    images = lay(tmp_path, ["train/a/p1_1.jpg", "train/a/p2_1.jpg", "val/a/p1_2.jpg"])
    assert found(images, path_pattern=r"(?P<group>p\d)_")["leaks"] == [["train/a/p1_1.jpg", "val/a/p1_2.jpg"]]


def test_rare_missing_and_misspelt_classes(tmp_path):
    counts = {"train/daisy": 11, "train/rose": 6, "train/daisey": 1, "val/daisy": 1, "val/rose": 1}
    images = lay(tmp_path, [f"{folder}/{n}.jpg" for folder, total in counts.items() for n in range(total)])
    assert found(images) == {
        "missing_classes": [["daisey"]],
        "similar_names": [["daisy", "daisey"]],
        "imbalance": [["daisey"]],
    }


@pytest.mark.parametrize(
    "names",
    [
        "Cat,cat",
        "cat,cats",
        "dog,dgo",
        "sea lion,sea_lion",
        "café,cafe",
        "tulip,tullip",
        "sunflower,sunflwer",
        "cat ,cat",
    ],
)
def test_names_that_are_alike(names):
    assert [sorted(ids) for ids in named_alike(names.split(","), [50, 50])] == [[0, 1]]


@pytest.mark.parametrize(
    "names",
    [
        "house,mouse",
        "cat,car",
        "ant,pant",
        "class_1,class_2",
        "class_12,class_21",
        "1,-1",
        "1_11,11_1",
        "C,C++",
        "type_a,type_b",
    ],
)
def test_names_that_are_not(names):
    assert named_alike(names.split(","), [50, 50]) == []


def test_a_changed_letter_counts_only_in_a_rare_class():
    assert named_alike(["bees", "bess"], [50, 2]) == [[0, 1]]
    assert named_alike(["type_a", "type_b", "type_c"], [50, 2, 50]) == []
