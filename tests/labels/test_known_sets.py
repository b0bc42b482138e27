"""Runs the manual's command for each well-known set on a miniature of its layout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import imagerecords
from helpers import catalog, lay
from imagerecords import DataError

pytestmark = pytest.mark.slow

MANUAL = (Path(__file__).parents[2] / "docs/inputs.md").read_text().partition("## Well-known sets")[2]
COMMANDS = {
    name: command.replace(r"\|", "|")
    for name, command in re.findall(r"^\| (.+?) \| `(.*imagerecords convert .+)` \|$", MANUAL, re.MULTILINE)
}
N = range(1, 7)


def lines(rows, separator=" "):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


# Each gives the folder, the expected (label, given split) of each image, and the other files.
def eurosat():
    return "EuroSAT", {f"2750/{c}/{c}_{i}.jpg": (c, None) for c in ("Forest", "River") for i in N}, {}


def export():
    expected = {
        f"{f}/{i}.jpg": ("ab"[i % 2], s) for f, s in (("train", "train"), ("valid", "eval")) for i in N
    }
    return (
        "export",
        expected,
        {
            "export/train/_classes.csv": lines(
                [("filename", "a", "b")] + [(f"{i}.jpg", 1 - i % 2, i % 2) for i in N], ", "
            ),
            "export/valid/_classes.csv": lines(
                [("filename", "b", "a")] + [(f"{i}.jpg", i % 2, 1 - i % 2) for i in N], ", "
            ),
        },
    )


def dogs_vs_cats():
    expected = {f"train/{c}.{i}.jpg": (c, "train") for c in ("cat", "dog") for i in N}
    return "dogs-vs-cats", expected | {"test1/1.jpg": None}, {}


def pets():
    names = {
        s: [f"{c}_{i + o}" for c in ("Bengal", "shiba_inu") for i in N]
        for s, o in (("train", 0), ("test", 50))
    }
    expected = {f"images/{n}.jpg": (n.rpartition("_")[0], s) for s in names for n in names[s]}
    expected |= {f"annotations/trimaps/{n}.png": None for s in names for n in names[s]}
    lists = {"trainval": names["train"], "test": names["test"]}
    return (
        "pets",
        expected,
        {f"pets/annotations/{k}.txt": lines((n, 1, 2, 1) for n in v) for k, v in lists.items()},
    )


def food():
    split = {f"{c}/{i}": "test" if i > 4 else "train" for c in ("sushi", "tacos") for i in N}
    lists = {f"food-101/meta/{s}.txt": lines([n] for n in split if split[n] == s) for s in ("train", "test")}
    return "food-101", {f"images/{n}.jpg": (n[:5], s) for n, s in split.items()}, lists


def cub():
    paths = [f"{c}/Bird_{i}.jpg" for c in ("001.Albatross", "002.Auklet") for i in N]
    expected = {f"images/{p}": (p.split("/")[0], ("test", "train")[i % 2]) for i, p in enumerate(paths, 1)}
    return (
        "CUB_200_2011",
        expected,
        {
            "CUB_200_2011/images.txt": lines(enumerate(paths, 1)),
            "CUB_200_2011/train_test_split.txt": lines((i, i % 2) for i in range(1, 13)),
        },
    )


def wordnet_set(train, val):
    expected = {train.format(c=c, i=i): (c, "train") for c in ("n07", "n09") for i in N}
    return expected | {val.format(i=i): (("n07", "n09")[i % 2], "eval") for i in N}


def tiny_imagenet():
    expected = wordnet_set("train/{c}/images/{c}_{i}.JPEG", "val/images/val_{i}.JPEG")
    table = lines(((f"val_{i}.JPEG", ("n07", "n09")[i % 2], i, 3, 60, 61) for i in N), "\t")
    files = {"tiny-imagenet-200/val/val_annotations.txt": table}
    return "tiny-imagenet-200", expected | {"test/images/test_1.JPEG": (None, "test")}, files


def imagenet():
    expected = wordnet_set("train/{c}/{c}_{i}.JPEG", "val/ILSVRC2012_val_{i}.JPEG")
    rows = [(f"ILSVRC2012_val_{i}", ("n07", "n09")[i % 2] + " 85 1 499 272 ") for i in N]
    return (
        "ILSVRC/Data/CLS-LOC",
        expected,
        {"LOC_val_solution.csv": lines([("ImageId", "PredictionString"), *rows], ",")},
    )


def celeba():
    rows = [(f"{i:06}.jpg", *(" 1" if a in (i, 39) else "-1" for a in range(40))) for i in N]
    return (
        "celeba",
        {f"img_align_celeba/{i:06}.jpg": ([i, 39], ("train", "eval", "test")[i % 3]) for i in N},
        {
            "celeba/list_attr_celeba.txt": lines([[6], [f"Attribute_{a}" for a in range(40)] + [""], *rows]),
            "celeba/list_eval_partition.txt": lines((f"{i:06}.jpg", i % 3) for i in N),
        },
    )


def ham():
    rows = [(f"HAM_{i // 2}", f"ISIC_{i}", ("bkl", "nv")[i // 4], "histo") for i in N]
    expected = {f"HAM10000_images_part_{i % 2 + 1}/ISIC_{i}.jpg": (("bkl", "nv")[i // 4], None) for i in N}
    table = lines([("lesion_id", "image_id", "dx", "dx_type"), *rows], ",")
    return "ham10000", expected, {"ham10000/HAM10000_metadata.csv": table}


def nih():
    rows = [(f"0000{i}_000.png", ("Hernia", "Hernia|Nodule", "No Finding")[i % 3], 0, i // 2, "") for i in N]
    table = lines([("Image Index", "Finding Labels", "Follow-up #", "Patient ID", ""), *rows], ",")
    expected = {f"images_00{i % 2}/images/0000{i}_000.png": ([[0], [0, 2], [1]][i % 3], None) for i in N}
    return "nih", expected, {"nih/Data_Entry_2017.csv": table}


def gtsrb():
    expected = {f"Images/{c}/{i // 2:05}_{i:05}.ppm": (c, None) for c in ("00000", "00001") for i in N}
    return "GTSRB/Final_Training", expected, {}


def intel():
    expected = {f"seg_{s}/seg_{s}/{c}/1.jpg": (c, s) for s in ("train", "test") for c in ("sea", "street")}
    return "intel", expected | {"seg_pred/seg_pred/3.jpg": None}, {}


def utkface():
    return "UTKFace", {f"UTKFace/{i * 9}_1_0_2017011{i}.jpg.chip.jpg": (i * 9.0, None) for i in N}, {}


SETS = {
    "EuroSAT": eurosat,
    "Roboflow, Hugging Face": export,
    "Dogs vs. Cats": dogs_vs_cats,
    "Oxford Pets": pets,
    "Food-101": food,
    "CUB-200": cub,
    "Tiny ImageNet": tiny_imagenet,
    "ImageNet": imagenet,
    "CelebA": celeba,
    "HAM10000": ham,
    "NIH chest X-rays": nih,
    "GTSRB": gtsrb,
    "Intel scenes": intel,
    "UTKFace": utkface,
}


@pytest.mark.parametrize("name", sorted(COMMANDS | SETS))
def test_the_manuals_command_reads_the_set(tmp_path, name):
    folder, expected, files = SETS[name]()
    lay(lay(tmp_path, files) / folder, list(expected))
    if ".zip" in COMMANDS[name]:
        shutil.make_archive(tmp_path / folder, "zip", tmp_path / folder)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(COMMANDS[name], shell=True, check=True, cwd=tmp_path, env=os.environ | {"PATH": path})
    rows = catalog(tmp_path / "out")
    column = {"multilabel": "label_ids", "regression": "target"}.get(
        imagerecords.info(tmp_path / "out").task, "label"
    )
    assert not [path for path, row in rows.items() if row["status"] == "rejected"]
    for path, want in expected.items():
        row = rows[path]
        assert (None if row["reason"] else (row[column], want and want[1] and row["split"])) == want, path


@pytest.mark.parametrize(
    "name",
    [
        "Dogs vs. Cats",
        "Tiny ImageNet",
        "ImageNet",
        "CelebA",
        "HAM10000",
        "NIH chest X-rays",
        "Intel scenes",
        "UTKFace",
    ],
)
def test_without_its_flags_a_set_is_refused(scanned, name):
    with pytest.raises(imagerecords.DataError, match="--labels"):
        scanned(list(SETS[name]()[1]))


def test_without_its_flags_oxford_pets_is_labelled_by_its_trimaps(scanned):
    expected = pets()[1]
    found = scanned(list(expected))
    assert found.labels.type.task == "segmentation"
    assert found.reasons == {path: "annotation" for path in expected if "trimaps" in path}


@pytest.mark.parametrize(("name", "table"), [("CUB-200", "images.txt")])
def test_tables_that_go_unused_are_pointed_out(scanned, name, table):
    folder, expected, files = SETS[name]()
    assert (
        table
        in scanned(list(expected), {p.replace(folder, "in"): text for p, text in files.items()}).warnings
    )


def test_official_lists_are_never_passed_over(scanned):
    folder, expected, files = SETS["Food-101"]()
    lists = "train=meta/train.txt,test=meta/test.txt"
    with pytest.raises(DataError, match=f"--split-from {lists} to keep them, or --resplit"):
        scanned(list(expected), {path.replace(folder, "in"): text for path, text in files.items()})
    assert scanned([], split_from=lists).labels.given_splits == ["train", "test"]
    assert scanned([], resplit=True).labels.given_splits == []
