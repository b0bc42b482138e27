"""Mask images: how they are found, and what their values mean."""

import re
import shlex
import time

import numpy as np
import pytest
from PIL import Image

from annotated import patch, pictures, png
from helpers import catalog, encode
from imagerecords import DataError, UsageError

ONE = pictures(["1.jpg"])
CORNER = (0, 0, 20, 20)
THREE = patch(1) + patch(2, CORNER)
COLOURS = patch((200, 0, 0)) + patch((0, 0, 200), CORNER)
LEVELS = patch(128) + patch(255, CORNER)


@pytest.mark.parametrize(
    ("picture", "mask"),
    [
        ("images/1.jpg", "masks/1.png"),
        ("images/1.jpg", "labels/1_mask.png"),
        ("1.jpg", "1_mask.png"),
        ("1.jpg", "1.png"),
        ("JPEGImages/1.jpg", "SegmentationClass/1.png"),
        ("images/train/1.jpg", "annotations/train/1.png"),
    ],
)
def test_the_layout_says_which_files_are_masks(converted, picture, mask):
    dataset = converted(pictures([picture], "") | {mask: png(THREE)})
    np.testing.assert_array_equal(dataset.masks(), [THREE])
    assert (dataset.info.task, catalog(dataset.out)[mask]["reason"]) == ("segmentation", "annotation")


def test_folders_that_are_said_to_be_classes_are_no_masks(converted):
    dataset = converted(
        pictures(["1.jpg"], "JPEGImages/") | {"SegmentationClass/1.png": png(THREE)}, layout="classes"
    )
    assert dataset.info.class_names == ["JPEGImages", "SegmentationClass"]


def test_a_glob_says_it_where_the_layout_does_not(converted):
    files = pictures(["1.jpg"], "a/") | {"b/1_painted.png": png(THREE), "b/1_other.png": png(patch())}
    np.testing.assert_array_equal(converted(files, masks="*_painted.png").masks(), [THREE])
    with pytest.raises(UsageError, match="matches no image"):
        converted({}, masks="*_absent.png")


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (png(THREE + patch(255, (70, 0, 80, 5))), THREE + patch(255, (70, 0, 80, 5))),
        (png(THREE.astype(np.uint16)), THREE),
        (png(np.dstack([THREE] * 3)), THREE),
        (png(patch(255)), patch()),
        (png(patch() > 0), patch()),
        (png(patch((200, 0, 0))), patch()),
        (png(patch((0, 0, 0, 255))), patch()),
    ],
    ids=["ids", "16 bits", "ids as RGB", "0 and 255", "1 bit", "one colour", "alpha"],
)
def test_each_kind_of_mask_gives_its_ids(converted, data, expected):
    np.testing.assert_array_equal(converted(ONE | {"masks/1.png": data}).masks(), [expected])


def test_what_255_means_is_decided_for_the_set(converted):
    files = pictures(["1.jpg", "2.jpg"]) | {"masks/1.png": png(patch(255)), "masks/2.png": png(THREE)}
    np.testing.assert_array_equal(converted(files).masks(), [patch(255)])


@pytest.mark.parametrize(("values", "expected"), [(LEVELS, THREE), (COLOURS, patch(2) + patch(1, CORNER))])
def test_levels_and_colours_are_refused_with_a_table_that_works(converted, values, expected):
    with pytest.raises(DataError, match="--mask-values") as refusal:
        converted(ONE | {"masks/1.png": png(values)})
    (table,) = shlex.split(re.search(r"--mask-values (.*)\.$", str(refusal.value))[1])
    np.testing.assert_array_equal(converted({}, mask_values=table).masks(), [expected])


def test_a_value_that_the_table_lacks_is_ignored_and_counted(converted):
    dataset = converted(
        ONE | {"masks/1.png": png(LEVELS + patch(7, (79, 0, 80, 3)))}, mask_values="0=sky,255=sun,128=ignore"
    )
    np.testing.assert_array_equal(
        dataset.masks(), [patch(255) + patch(1, CORNER) + patch(255, (79, 0, 80, 3))]
    )
    assert dataset.info.class_names == ["sky", "sun"] and "3 pixels" in dataset.warnings
    assert dataset.info.summary.findings["stray_mask_values"] == 1


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("labelmap.txt", "# label:color_rgb:parts:actions\nsky:0,0,0::\nroof:200,0,0::\npond:0,0,200::\n"),
        ("class_dict.csv", "name,r,g,b\nsky,0,0,0\nroof,200,0,0\npond,0,0,200\n"),
        ("label_colors.txt", "0 0 0\tsky\n200 0 0\troof\n0 0 200\tpond\n"),
    ],
)
def test_a_table_of_colours_beside_the_masks_is_used(converted, name, table):
    dataset = converted(ONE | {"masks/1.png": png(COLOURS), name: table})
    assert dataset.info.class_names == ["sky", "roof", "pond"]
    np.testing.assert_array_equal(dataset.masks(), [THREE])


@pytest.mark.parametrize("line", ["a{}b", "a:1{}b", "1{}b", "1 2{}b"])
def test_a_run_of_spaces_in_a_table_of_colours_costs_no_time(converted, line):
    table = f'"sky" , 0, 0, 0\nroof,200 0 0\npond;0;0;200\n{line.format(" " * 100_000)}\n'
    start = time.process_time()
    dataset = converted(ONE | {"masks/1.png": png(COLOURS), "class_dict.csv": table})
    assert dataset.info.class_names == ["sky", "roof", "pond"] and time.process_time() - start < 10


def test_several_classes_saved_as_jpeg_are_refused(converted):
    with pytest.raises(DataError, match="export them again as PNG"):
        converted(ONE | {"masks/1.jpg": encode(Image.fromarray(LEVELS), "JPEG")})


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "it has no mask named after it"),
        ({"masks/2.png": png(THREE)[:60]}, "masks/2.png"),
        ({"masks/2.png": png(THREE.T)}, "another shape"),
    ],
)
def test_an_image_whose_mask_is_unfit_is_rejected(converted, files, cause):
    masks = {f"masks/{n}.png": png(THREE) for n in (1, 3)}
    dataset = converted(pictures() | masks | files, max_bad=1)
    assert list(dataset.rejected) == ["images/2.jpg"] and cause in dataset.rejected["images/2.jpg"][1]


def test_a_smaller_mask_of_the_same_shape_is_scaled_and_reported(converted):
    dataset = converted(ONE | {"masks/1.png": png(THREE[::2, ::2])})
    np.testing.assert_array_equal(dataset.masks(), [THREE])
    assert dataset.info.summary.findings["wrong_sizes"] == 1


def test_masks_that_may_number_their_objects_are_refused_and_each_way_out_works(converted):
    both = np.maximum(patch(1), np.roll(patch(2), 26, axis=1))
    files = pictures(["1.jpg", "2.jpg"]) | {"masks/1.png": png(both), "masks/2.png": png(patch(2))}
    assert converted(files).info.class_names == ["0", "1", "2"]
    flag = "0=background,1=object,2=object"
    with pytest.raises(DataError, match=f"--task instances, or --mask-values {flag}"):
        converted({"masks/2.png": png(patch(1))})
    instances = converted({}, task="instances")
    assert instances.boxes["1.jpg"] == [("object", 28, 8, 52, 28), ("object", 54, 8, 78, 28)]
    assert np.array_equal(instances.masks()[1], both == 2)
    assert converted({}, classes=["a", "b", "c"]).info.class_counts == [2, 2, 1]
    assert converted({}, mask_values=flag).info.class_names == ["background", "object"]


def test_masks_that_all_hold_the_same_values_are_classes(converted):
    trimap = np.maximum(patch(1), np.roll(patch(2), 26, axis=1))
    assert "count up" not in converted(pictures(["1.jpg"]) | {"masks/1.png": png(trimap)}).warnings


def test_a_folder_of_masks_may_name_their_format(converted):
    files = pictures(["1.jpg"], "Rural/images_png/") | {"Rural/masks_png/1.png": png(patch(1))}
    assert converted(files, task="segmentation").masks()[0].tolist() == patch(1).tolist()


def test_an_image_with_masks_of_two_kinds_is_told_the_flag_that_chooses(converted):
    masks = {f"masks/{name}.png": png(patch(1)) for name in ("1_color", "1_ids", "2_ids")}
    dataset = converted(pictures(["1.jpg", "2.jpg"]) | masks)
    assert "choose one kind with --masks" in dataset.rejected["images/1.jpg"][1]
    assert not converted({}, masks="*_ids.png").rejected
