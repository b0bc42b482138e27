"""`load` on boxes and masks, ours and other people's, and the code that `show` prints for them."""

import keras
import numpy as np
import pytest

import imagerecords
from annotated import EDGES, PETS, Converted, coco, exports, patch, pictures, png, voc_files
from helpers import photo
from imagerecords import DataError, UsageError
from showing import assert_both_read, show, write


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    files = pictures() | exports()["coco"]
    tasks = ("detection", "instances", "segmentation")
    return {
        task: Converted(tmp_path_factory.mktemp(task), files, task=task, split="train=1").out
        for task in tasks
    }


def test_a_batch_is_padded_with_minus_1(made):
    batches = imagerecords.load(
        made["instances"], "train", batch_size=3, size=(20, 20), features=["filename"]
    )
    ((inputs, found),) = batches.as_numpy_iterator()
    order = np.argsort(inputs["filename"])
    assert found["labels"][order].tolist() == [[0, 1], [1, -1], [-1, -1]]
    np.testing.assert_allclose(found["boxes"][order[1]], [[7, 4, 13, 14], [-1] * 4], atol=1e-5)
    assert found["masks"][order].sum(axis=(2, 3)).tolist() == [[60, 90], [60, 0], [0, 0]]
    assert batches.element_spec[1]["masks"].shape[1:].as_list() == [None, 20, 20] and len(batches) == 1


def test_masks_of_classes_come_in_batches_without_end(made):
    batches = imagerecords.input_fn([f"{made['segmentation']}/Split-train/*"], batch_size=3, size=(20, 40))
    for images, masks in batches.take(2).as_numpy_iterator():
        assert (images.shape, masks.shape, masks.dtype) == ((3, 20, 40, 3), (3, 20, 40, 1), np.uint8)
        assert np.bincount(masks.ravel()).tolist()[1:] == [120, 300]


@pytest.mark.parametrize(
    "name",
    ["yxyx", "xywh", "center_xywh", "center_yxhw", "rel_xyxy", "rel_yxyx", "rel_xywh", "rel_center_xywh"],
)
def test_a_box_format_means_what_it_means_to_keras(made, name):
    def boxes(**options):
        return np.concatenate(
            [found["boxes"] for _, found in imagerecords.load(made["detection"], "train", **options)]
        )

    expected = keras.utils.bounding_boxes.convert_format(boxes(), "xyxy", name, height=40, width=80)
    np.testing.assert_allclose(boxes(box_format=name), expected, atol=1e-4)


def test_keywords_for_other_labels_are_refused(made):
    with pytest.raises(UsageError, match="box_format= is for boxes"):
        imagerecords.load(made["segmentation"], "train", box_format="xywh")
    with pytest.raises(UsageError, match="label_encoding="):
        imagerecords.load(made["detection"], "train", label_encoding="one-hot")


def test_the_classes_of_two_datasets_are_joined_by_name(made, converted):
    truth = {"4.jpg": [("dog", 1, 1, 9, 9), ("ant", 20, 1, 40, 9)]}
    other = converted(pictures(truth) | voc_files(truth), split="train=1", classes=["dog", "ant"])
    both = imagerecords.load([made["detection"], other.out], "train")
    assert both.class_names == ["cat", "dog", "ant"]
    assert sorted(found["labels"].numpy().tolist() for _, found in both) == [[], [0, 1], [1], [1, 2]]


def test_masks_whose_ids_differ_are_not_joined(made, converted):
    other = converted(
        pictures() | {"coco.json": coco(PETS)}, task="segmentation", split="train=1", classes=["dog", "cat"]
    )
    with pytest.raises(DataError, match="same --classes"):
        imagerecords.load([made["segmentation"], other.out], "train")


@pytest.mark.parametrize("task", ["detection", "instances", "segmentation"])
def test_show_prints_code_that_reads_them(made, task):
    assert_both_read([made[task]], list(imagerecords.records(made[task], "train")))


def theirs(ids=(1, 3), edges=((0.25, 0.5), (0.0, 0.25), (0.5, 1.0), (0.5, 0.75)), **more):
    """A record as the Object Detection API's scripts write it, with a size that is not its image's."""
    row = {"image/encoded": photo(ids, (80, 40)), "image/height": 1, "image/width": 1}
    row |= {f"image/object/bbox/{edge}": list(values) for edge, values in zip(EDGES, edges, strict=True)}
    return (
        row
        | {"image/object/class/label": list(ids)}
        | {f"image/object/{key}": each for key, each in more.items()}
    )


def test_other_people_s_boxes_are_loaded_and_shown(tmp_path):
    rows = [theirs(**{"class/text": [b"cat", b"dog"]}), {"image/encoded": photo(0, (80, 40))}]
    file = write(tmp_path / "train.record", rows)
    loaded = imagerecords.load(file, batch_size=2, size=(40, 40), resize="pad")
    ((_, found),) = loaded.as_numpy_iterator()
    assert (found["labels"].tolist(), loaded.class_names) == ([[0, 2], [-1, -1]], ["cat", "2", "dog"])
    assert found["boxes"][0].tolist() == [[10, 10, 20, 20], [20, 15, 40, 25]]
    assert_both_read([file], list(imagerecords.load(file).as_numpy_iterator()))
    assert "grid.png" in show(file, "--grid", tmp_path / "grid.png")


def test_their_masks_of_255_become_0_and_1(tmp_path):
    ((_, found),) = imagerecords.load(write(tmp_path / "a.record", [theirs(mask=[png(patch(255))] * 2)]))
    np.testing.assert_array_equal(found["masks"], [patch()] * 2)


def test_one_id_of_0_anywhere_shows_that_they_count_from_0(tmp_path):
    file = write(tmp_path / "a.record", [theirs()] * 200 + [theirs((0, 1))])
    assert [found["labels"].numpy().tolist() for _, found in imagerecords.load(file)][-2:] == [[1, 3], [0, 1]]


@pytest.mark.parametrize(
    ("row", "cause"),
    [(theirs(edges=[(10.0, 20.0)] * 4), "not fractions"), (theirs((1,)), "differ in number")],
)
def test_their_boxes_are_refused_where_any_record_is_wrong(tmp_path, row, cause):
    with pytest.raises(DataError, match=cause):
        imagerecords.load(write(tmp_path / "a.record", [theirs()] * 200 + [row]))
