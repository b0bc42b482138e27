"""Folders that are no classes, and files that are no images. Each way out is followed."""

import re
import shlex

import pytest

from helpers import card, encode, photo
from imagerecords import DataError

PETS = ("cat", "dog")
GREY_PNG = encode(card().convert("L"), "PNG")


def refusal(scanned, files, match, **options):
    with pytest.raises(DataError, match=match) as raised:
        scanned(files, **options)
    return str(raised.value).splitlines()[0]


def offered(message, flag):
    return [shlex.split(each)[0] for each in re.findall(rf"{flag} ('[^']+'|[^ .]+)", message)]


def reading(result):
    return {path: (split, result.rows[path]["label"]) for path, split in result.column("split").items()}


@pytest.mark.parametrize("above", ["", "my set (2)/"])
@pytest.mark.parametrize(
    ("other", "label"),
    [
        ("predict", None),
        ("inference/images", None),
        ("new", None),
        ("later/cat", "cat"),
    ],
)
def test_a_folder_beside_train_is_refused_and_can_be_a_split(scanned, above, other, label):
    truth = {f"{above}train/{pet}/1.jpg": ("train", pet) for pet in PETS}
    truth[f"{above}{other}/1.jpg"] = (other.partition("/")[0], label)
    [pattern] = offered(refusal(scanned, list(truth), "look like splits"), "--path-pattern")
    assert reading(scanned([], path_pattern=pattern)) == truth


@pytest.mark.parametrize(
    ("train", "other", "split"), [("train2017", "val2017", "eval"), ("train", "test1", "test")]
)
def test_folders_are_splits_by_the_same_names_as_for_boxes(scanned, train, other, split):
    truth = {
        f"{top}/{pet}/1.jpg": (name, pet) for top, name in [(train, "train"), (other, split)] for pet in PETS
    }
    assert reading(scanned(list(truth))) == truth


def test_folds_that_repeat_the_names_of_splits_are_refused(scanned):
    folders = [f"{split}_{fold}" for split in ("train", "test") for fold in (1, 2)]
    refusal(scanned, [f"{folder}/{pet}/1.jpg" for folder in folders for pet in PETS], "look like splits")


def test_a_folder_beside_another_split_is_refused_too(scanned):
    refusal(scanned, ["val/cat/1.jpg", "val/dog/1.jpg", "new/1.jpg"], "look like splits")


def test_a_vehicle_with_kinds_of_its_own_is_a_class(scanned):
    files = [f"{kind}/1.jpg" for kind in ("bus/city", "bus/school", "train/diesel", "train/steam")]
    assert scanned(files).labels.class_names == ["bus", "train"]


def test_a_class_called_predict_is_refused(scanned):
    [glob] = offered(
        refusal(scanned, ["cat/1.jpg", "dog/1.jpg", "predict/1.jpg"], "would be a class"), "--exclude"
    )
    assert scanned([], exclude=glob).labels.class_names == ["cat", "dog"]


@pytest.mark.parametrize(
    ("train", "val"),
    [
        ("data", "data"),
        ("JPEGImages", "imgs"),
        ("data/images_256", "validation"),
        ("train_images", "val_2024_final"),
        ("", "anything"),
    ],
)
def test_a_wrapper_inside_a_split_is_looked_through(scanned, train, val):
    folders = {"train": f"train/{train}".rstrip("/"), "eval": f"val/{val}"}
    truth = {f"{folder}/{pet}/1.jpg": (split, pet) for split, folder in folders.items() for pet in PETS}
    truth["test/data/unlabeled/1.jpg"] = ("test", None)
    assert reading(scanned(list(truth))) == truth


@pytest.mark.parametrize("name", ["photos", "data", "images", "val"])
def test_a_lone_folder_that_is_a_class_in_another_split_stays_one(scanned, name):
    result = scanned([f"train/{name}/1.jpg", "train/drawings/1.jpg", f"val/{name}/2.jpg"])
    assert result.column("label")[f"val/{name}/2.jpg"] == name


def test_a_lone_data_folder_gives_no_labels(scanned):
    refusal(scanned, ["train/data/1.jpg", "test/data/2.jpg"], "have no labels")


def test_a_lone_class_is_refused_until_it_is_pinned(scanned):
    files = [f"{split}/north/{pet}/1.jpg" for split in ("test", "train") for pet in PETS]
    [pattern] = offered(refusal(scanned, files, "just one class, the folder 'north'"), "--path-pattern")
    assert list(scanned([], path_pattern=pattern).column("label").values()) == [*PETS, *PETS]
    assert scanned([], {"c.txt": "north\n"}, classes="c.txt").labels.class_names == ["north"]


def test_a_lone_class_is_pointed_out_and_refused_beside_a_table(scanned):
    files = [f"{split}/north/{split}{n}.jpg" for split in ("test", "train") for n in range(2)]
    assert "just one class" in scanned(files).warnings
    table = "file,label\n" + "".join(f"{path},{PETS[n % 2]}\n" for n, path in enumerate(files))
    refusal(scanned, {"t.csv": table}, "(?s)just one class.*t.csv")
    assert list(scanned([], labels="t.csv").column("label").values()) == [*PETS, *PETS]


def test_a_level_that_every_class_repeats_is_seen_through_wrappers(scanned):
    files = [f"{site}/photos/{pet}/1.jpg" for site in ("north", "south") for pet in PETS]
    [pattern] = offered(refusal(scanned, files, "each holds 'cat', 'dog'"), "--path-pattern")
    assert scanned([], path_pattern=pattern).labels.class_names == ["cat", "dog"]
    assert scanned([], layout="classes").labels.class_names == ["north", "south"]


@pytest.mark.parametrize(
    ("picture", "masks"),
    [
        ("{pet}/{n}.jpg", ["{pet}/{n}_mask.png"]),
        ("{pet}/a ({n}).png", ["{pet}/a ({n})_mask.png", "{pet}/a ({n})_mask_1.png"]),
        ("train/{pet}/{n}.jpg", ["train/{pet}/{n}-Segmentation.png"]),
        ("{pet}/img_{n}.png", ["{pet}/mask_{n}.png"]),
        ("{pet}/{n}_sat.jpg", ["{pet}/{n}.gt.png"]),
        ("{pet}/images/{n}.png", ["{pet}/masks/{n}.png"]),
        ("{pet}/{n}.jpg", ["{pet}/ground_truth/{n}_mask.png"]),
        ("{pet}/{n}.jpg", ["masks/{pet}/{n}.png"]),
        ("{pet}/{pet}{n}.jpg", ["masks/{pet}{n}.png"]),
        ("{pet}/{n}.jpg", ["{pet}/{n}.png"]),
        ("{pet}/{n}.jpg", ["{pet}/{n}mask.png", "{pet}/{n}.jpg_mask.png", "{pet}/{n}_binary_mask.png"]),
        ("{pet}/{n}.jpg", ["{pet}_mask/{n}.png"]),
        ("{pet}/{pet}/{n}.png", ["{pet}/{pet} GT/{n}.png"]),
    ],
)
def test_masks_are_refused_with_the_flag_that_leaves_just_them_out(scanned, picture, masks):
    truth = {picture.format(pet=pet, n=n): pet for pet in PETS for n in range(3)}
    files = {path: photo(path) for path in truth}
    files |= {mask.format(pet=pet, n=n): GREY_PNG for mask in masks for pet in PETS for n in range(3)}
    message = refusal(scanned, files, f"{6 * len(masks)} files may be the masks")
    result = scanned([], exclude=offered(message, "--exclude"))
    assert (result.column("label"), result.warnings) == (truth, "")
    kept = scanned([], task="classification")
    assert kept.column("label").keys() == files.keys()
    assert "may be the masks" in kept.warnings


def test_no_exclude_is_offered_that_would_take_an_image(scanned):
    files = {"cat/1.jpg": photo(1), "cat/2.jpg": photo(2)}
    files |= dict.fromkeys(["cat/1.png", "cat/2.png", "dog/3.png"], GREY_PNG)
    assert "--exclude" not in refusal(scanned, files, "move them")


def test_a_stray_mask_is_left_out(scanned):
    files = [f"{pet}/{n}.jpg" for pet in PETS for n in range(10)]
    assert scanned([*files, "cat/1_mask.png"]).reasons == {"cat/1_mask.png": "annotation"}


@pytest.mark.parametrize(
    "files",
    [
        ["with_mask/1.jpg", "without_mask/1.jpg"],
        ["face/1.jpg", "masked/1_mask.jpg"],
        ["gloves/1.jpg", "masks/1.jpg"],
        ["face/1.jpg", "face_mask/1.jpg"],
        ["cat/1.jpg", "cat/1.png", "cat/2.jpg", "dog/1.jpg"],
    ],
)
def test_images_of_masks_and_namesakes_are_images(scanned, files):
    result = scanned(files)
    assert (list(result.column("label")), result.warnings) == (files, "")


def test_a_table_settles_what_is_an_image(scanned):
    table = {"t.csv": "file,label\n1.jpg,bare\n1_mask.jpg,masked\n"}
    result = scanned(["1.jpg", "1_mask.jpg"], table, labels="t.csv")
    assert (result.column("label"), result.warnings) == ({"1.jpg": "bare", "1_mask.jpg": "masked"}, "")


def test_a_table_that_disagrees_with_the_folders_is_refused_and_one_that_renames_them_is_not(scanned):
    paths = [f"{who}/{n}.jpg" for who in ("kim", "lee") for n in range(4)]

    def table(label):
        return {"in/labels.csv": "file,label\n" + "".join(f"{path},{label(path)}\n" for path in paths)}

    dummies = {"in/sample_submission.csv": "id,label\n" + "".join(f"{path},0.5\n" for path in paths)}
    assert scanned(paths, dummies).labels.class_names == ["kim", "lee"]
    assert "were not used" in scanned(paths, table(lambda path: path[0])).warnings
    with pytest.raises(DataError, match=r"--labels labels\.csv for the table, or --layout classes"):
        scanned([], table(lambda path: PETS[int(path[4]) % 2]))
    assert scanned([], labels="labels.csv").labels.class_names == ["cat", "dog"]
    assert scanned([], layout="classes").labels.class_names == ["kim", "lee"]


def test_an_old_table_yields_to_the_folders_that_it_repeats_and_loses_no_class(scanned):
    paths, header = [f"{pet}/{n}.jpg" for pet in PETS for n in range(2)], "file_name,label\n"
    repeats = {"in/metadata.csv": header + "".join(f"{path},{path[:3]}\n" for path in paths)}
    assert scanned([*paths, "fox/1.jpg"], repeats).column("label")["fox/1.jpg"] == "fox"
    with pytest.raises(DataError, match="no row for any image in 'fox'"):
        scanned([], {"in/metadata.csv": header + "".join(f"{path},{path[0]}\n" for path in paths)})


def test_a_class_in_another_case_is_merged_only_across_splits(scanned):
    files = ["train/cat/1.jpg", "train/dog/1.jpg", "val/Cat/1.jpg", "val/dog/1.jpg"]
    assert scanned(files).labels.class_names == ["cat", "dog"]
    [pair] = offered(
        refusal(scanned, ["train/Cat/2.jpg"], "differ only in case").replace(";", " "), "--rename-classes"
    )
    assert len(scanned([], rename_classes=pair).labels.class_names) == 2


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("Supervisely", {"a/ann/1.jpg.json": '{"objects": [{"classTitle": "cup"}]}'}),
        ("DOTA", {"labelTxt/1.txt": "gsd:0.1\n1.0 2.0 9.0 2.0 9.0 7.0 1.0 7.0 small-vehicle 0\n"}),
        ("KITTI", {"label_2/1.txt": "Car 0.0 0 -1.5 5 1 6 2 1.6 1.6 3.6 -0.6 1.7 46.7 -1.5\n"}),
        ("MOT", {"a/gt/gt.txt": "1,1,912,484,97,109,0,7,1\n"}),
    ],
)
def test_a_format_that_is_not_read_is_refused_by_name(scanned, name, files):
    images = {path: photo(path) for path in ("a/1.jpg", "b/1.jpg")}
    refusal(scanned, images | files, f"in {name}'s format")
    assert scanned([], task="classification").labels.class_names == ["a", "b"]


@pytest.mark.parametrize(
    "files",
    [{"t10k-images-idx3-ubyte.gz": "x"}, {"data_batch_1": "x"}, {"train.csv": "label,pixel0,pixel1\n"}],
)
def test_packed_pixels_that_are_not_read_are_told_the_way(scanned, files):
    refusal(scanned, files, "write_arrays")
