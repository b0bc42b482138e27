"""Folders, patterns, exclusions and pinned classes."""

import json

import pytest

from imagerecords import DataError, UsageError


def under(*folders):
    return [f"{folder}/{i}.jpg" for folder in folders for i in range(2)]


@pytest.mark.parametrize(
    ("folders", "kind"),
    [
        (["2025-01-31", "2025-02-01 beach"], "dates"),
        (["20250131", "20250201"], "dates"),
        (["batch1", "batch2"], "numbered parts"),
        (["100CANON", "101CANON"], "numbered parts"),
        (["jpg", "segmim"], "annotations"),
        (["train", "test2"], "splits"),
        (["cars_train", "cars_test"], "splits"),
        (["Meta", "Train", "Test"], "splits"),
        (["train", "predict"], "splits"),
        (["Training_set", "single_prediction"], "splits"),
        (["trainset", "testset"], "splits"),
        (["train", "hold-out", "unlabeled"], "splits"),
        (["train", "val", "a", "b", "c"], "splits"),
        (["span-1", "span-2"], "numbered parts"),
    ],
)
def test_implausible_classes_are_refused_until_forced(scanned, folders, kind):
    with pytest.raises(DataError, match=f"(?s)look like .*{kind}.*--layout classes"):
        scanned(under(*folders))
    assert set(scanned([], layout="classes").labels.class_names) == set(folders)
    assert scanned([], classes=folders).labels.class_names == folders


@pytest.mark.parametrize(
    "folders",
    [
        ["1990", "2000"],
        ["c0", "c1"],
        ["class_1", "class_2"],
        ["mask", "no_mask"],
        ["bus", "train"],
        ["invalid", "valid"],
        ["ant", "bee", "bullet_train", "cat", "test_tube"],
        ["1.1", "1.10"],
        ["Infinity", "NaN"],
    ],
)
def test_plausible_classes_are_taken(scanned, folders):
    assert scanned(under(*folders)).labels.class_names == folders


def test_a_class_per_image_is_refused(scanned):
    with pytest.raises(DataError, match="100 classes for 100 images"):
        scanned([f"person{i}/1.jpg" for i in range(100)])
    assert len(scanned([], task="classification").labels.class_names) == 100


def test_splits_within_each_class_are_the_splits(scanned):
    result = scanned(under("cat/train", "cat/test", "dog/train", "dog/test"))
    assert all(
        path.startswith(f"{label}/{result.rows[path]['split']}/")
        for path, label in result.column("label").items()
    )
    assert len(result.column("label")) == 8


def test_an_eval_that_shares_no_class_is_refused_and_a_test_is_pointed_out(scanned):
    assert "'test' shares no class" in scanned(under("train/a", "train/b", "test/unknown")).warnings
    with pytest.raises(DataError, match="'eval' shares no class"):
        scanned(under("val/0"))


def test_unlabelled_keeps_split_folders(scanned):
    result = scanned(under("train", "val"), task="unlabelled")
    assert (result.labels.given_splits, result.labels.class_names) == (["train", "eval"], [])


@pytest.mark.parametrize(
    ("glob", "left_out"),
    [
        ("*_mask.png", {"a/x_mask.png"}),
        ("old", {"a/old/", "b/old/"}),
        ("a/old", {"a/old/"}),
        ("**/old/*.jpg", {"a/old/1.jpg", "b/old/1.jpg"}),
        ("b\\*.jpg", {"b/0.jpg", "b/1.jpg"}),
        ("a/[0-0].jpg", {"a/0.jpg"}),
        ("c [2]", {"c [2]/"}),
    ],
)
def test_exclude(scanned, glob, left_out):
    result = scanned([*under("a", "b", "c [2]"), "a/x_mask.png", "a/old/1.jpg", "b/old/1.jpg"], exclude=glob)
    assert result.reasons == dict.fromkeys(left_out, "excluded")


def test_an_exclude_that_matches_nothing_is_pointed_out(scanned):
    assert "--exclude typo matches nothing" in scanned(under("a", "b"), exclude="typo").warnings


@pytest.mark.parametrize(
    "text",
    [
        "dog\r\nfox\r\n\r\ncat\r\n",
        '["dog", "fox", "cat"]',
        json.dumps({"task": "classification", "class_names": ["dog", "fox", "cat"]}),
    ],
)
def test_classes_pin_the_ids(scanned, text):
    result = scanned(["cat/1.jpg", "dog/1.jpg"], {"classes": text}, classes="classes")
    assert result.column("label_ids") == {"cat/1.jpg": [2], "dog/1.jpg": [0]}


def test_a_class_that_is_not_pinned_is_an_error(scanned):
    with pytest.raises(DataError, match=r"'Dog'\. Did you mean 'dog'"):
        scanned(under("cat", "Dog"), classes=["cat", "dog"])


@pytest.mark.parametrize("only", ["cat", "train"])
def test_a_pinned_class_is_neither_a_wrapper_nor_a_split(scanned, only):
    assert scanned([f"set/{only}/1.jpg"], classes=["bus", only]).column("label") == {
        f"set/{only}/1.jpg": only
    }


@pytest.mark.parametrize("splits", [["train", "val"], ["train"]])
def test_a_pinned_class_called_train_leaves_split_folders_alone(scanned, splits):
    result = scanned(
        [f"{split}/{name}/1.jpg" for split in splits for name in ("car", "train")], classes=["car", "train"]
    )
    assert list(result.column("label").values()) == ["car", "train"] * len(splits)


def test_a_manifest_pins_the_task(scanned):
    files = {"dataset.json": json.dumps({"task": "multilabel", "class_names": ["a", "b"]})}
    assert scanned(under("a"), files, classes="dataset.json").labels.type.task == "multilabel"
    with pytest.raises(UsageError, match="pins the task"):
        scanned([], classes="dataset.json", task="classification")


def test_what_a_pattern_does_not_name_comes_from_folders(scanned):
    result = scanned(
        ["a/p1_val.jpg", "a/p2_train.jpg", "b/p3_train.jpg", "b/x.jpg"],
        path_pattern=r"(?P<group>p\d)_(?P<split>[a-z]+)",
    )
    assert [(row["label"], row["split"], row["group"]) for row in result.rows.values()][:3] == [
        ("a", "eval", "p1"),
        ("a", "train", "p2"),
        ("b", "train", "p3"),
    ]
    assert result.reasons == {"b/x.jpg": "no_pattern_match"}


@pytest.mark.parametrize(
    ("pattern", "message"), [("(", "not a regular"), ("(?P<lable>a)", "lable"), ("zzz", "matches no")]
)
def test_a_pattern_that_cannot_work_says_why(scanned, pattern, message):
    with pytest.raises((DataError, UsageError), match=message):
        scanned(under("a", "b"), path_pattern=pattern)
