"""What holds for classes holds for boxes and masks: splits, archives, workers and reruns."""

import shutil
from collections import Counter

import pytest

import imagerecords
from annotated import HERD, PETS, SETS, coco, exports, herd, patch, pictures, png, voc_files
from helpers import lay, shard_bytes, written
from imagerecords.api import conversion
from imagerecords.options import Options
from imagerecords.runners.progress import Progress

EDITS = {
    "detection": voc_files({"1.jpg": [("ant", 1, 2, 30, 20)]}),
    "instances": {"coco.json": coco(HERD | {"1.jpg": [("dog", 1, 2, 30, 20)]})},
    "segmentation": {"masks/1.png": png(patch(2))},
}


def work_done(images, out, **options):
    class Totals(Progress):
        def start(self, activity, total):
            totals[activity.split()[0]] += total or 0

    totals = Counter()
    conversion.run(images, out, Options.from_mapping(options), progress=Totals())
    return totals


@pytest.mark.parametrize("task", SETS)
@pytest.mark.parametrize("options", [{}, {"size": "30x30", "compression": "gzip"}])
def test_a_rerun_sees_an_edit_and_decodes_no_picture(tmp_path, task, options):
    images, out = lay(tmp_path / "in", SETS[task]), tmp_path / "out"
    assert work_done(images, out, task=task, **options)["Checking"] == 12
    before, again = shard_bytes(out), work_done(images, out, task=task, **options)
    assert (again["Checking"], again["Drawing"], again["Writing"]) == (0, 0, 0)
    edited = work_done(lay(images, EDITS[task]), out, task=task, **options)
    assert (edited["Checking"], edited["Drawing"]) == (0, task != "detection")
    classes = imagerecords.info(out).class_names  # The rerun has kept their ids.
    imagerecords.convert(images, tmp_path / "fresh", task=task, classes=classes, **options)
    assert before != shard_bytes(out) == shard_bytes(tmp_path / "fresh")
    imagerecords.verify(out)


def test_one_folder_takes_each_task_in_turn(converted, tmp_path):
    for task in ("instances", "segmentation", "detection", "instances", "unlabelled"):
        dataset = converted(SETS["instances"], task=task)
        imagerecords.convert(dataset.images, tmp_path / task, task=task)
        assert shard_bytes(dataset.out) == shard_bytes(tmp_path / task)
        assert (dataset.out / "label_map.pbtxt").exists() == (task in ("detection", "instances"))


@pytest.mark.parametrize("task", SETS)
@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_gives_the_bytes_of_its_folder(converted, tmp_path, task, kind):
    dataset = converted(SETS[task], task=task)
    imagerecords.convert(
        shutil.make_archive(tmp_path / "set", kind, dataset.images), tmp_path / "packed", task=task
    )
    assert shard_bytes(tmp_path / "packed") == shard_bytes(dataset.out)


@pytest.mark.pool
@pytest.mark.parametrize("task", ["instances", "segmentation"])
@pytest.mark.slow
def test_one_worker_and_two_write_the_same_bytes(converted, tmp_path, task):
    dataset = converted(SETS[task], task=task, workers=1)
    imagerecords.convert(dataset.images, tmp_path / "two", task=task, workers=2)
    assert shard_bytes(tmp_path / "two") == shard_bytes(dataset.out)


def test_an_image_keeps_its_split_when_its_boxes_change(converted):
    before = written(converted(SETS["detection"], split="train=1,eval=1").out, "split")
    after = converted(voc_files(dict.fromkeys(HERD, PETS["1.jpg"])), split="train=1,eval=1", replace=True)
    assert written(after.out, "split") == before and set(before.values()) == {"train", "eval"}


def test_stratify_shares_out_a_rare_class(converted):
    truth = herd(24) | {f"rare{n}.jpg": [("ant", 1, 1, 9, 9), ("cat", 20, 1, 40, 9)] for n in range(4)}
    info = converted(pictures(truth) | voc_files(truth), split="train=1,eval=1", stratify=True).info
    assert [split.class_counts[0] for split in info.splits.values()] == [2, 2]


def test_a_table_beside_the_boxes_gives_groups_and_kept_columns(converted):
    table = "file,farm\n" + "".join(f"{n}.jpg,farm{n % 4}\n" for n in range(12))
    options = {"labels": "farms.csv", "group_by": "farm", "keep_column": ["farm"], "split": "train=1,eval=1"}
    dataset = converted(SETS["detection"] | {"farms.csv": table}, task="detection", **options)
    farms, splits = (written(dataset.out, column) for column in ("meta/farm", "split"))
    assert len({(farms[path], splits[path]) for path in farms}) == 4 and dataset.boxes == HERD


def test_a_test_split_without_annotations_is_unlabelled(converted):
    files = pictures(folder="train/") | voc_files(folder="train/") | pictures(["4.jpg"], "test/")
    dataset = converted(files)
    assert not dataset.info.splits["test"].labelled
    assert [image.shape for image in imagerecords.load(dataset.out, "test")] == [(40, 80, 3)]


def test_classes_pins_the_ids(converted):
    dataset = converted(pictures() | exports()["coco"], classes=["dog", "ant", "cat"])
    assert dataset.records["1.jpg"]["image/object/class/label"] == [3, 1] and dataset.boxes == PETS
