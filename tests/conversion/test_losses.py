"""No class, split, id or dataset is lost by default, and no path above the images is stored."""

import io
import shutil

import numpy as np
import pytest

import imagerecords
from helpers import card, catalog, encode, lay, photo, shard_bytes, written
from imagerecords import DataError, UsageError
from scans import dicom

PETS = {f"{name}/{n}.jpg": photo((name, n)) for name in ("cat", "dog") for n in range(8)}
GIVEN = {f"{split}/{path}": photo((split, path)) for split in ("train", "val") for path in PETS}


def npy(key):
    np.save(file := io.BytesIO(), np.random.default_rng(key).integers(0, 255, (9, 9), np.uint8))
    return file.getvalue()


def rows(*lost):
    lines = [f"{path},{path[:3]},train" for path in PETS] + [
        f"new/{n}.jpg,{each}" for n, each in enumerate(lost)
    ]
    return {"metadata.csv": "file_name,label,split\n" + "\n".join(lines)}


def boxes(**files):
    files = {f"{name}.jpg": data for name, data in files.items()} | {
        p.replace("/", ""): PETS[p] for p in PETS
    }
    lines = "".join(f"{name},{name[:3]},1,1,9,9\n" for name in files)
    return files | {"_annotations.csv": "filename,class,xmin,ymin,xmax,ymax\n" + lines}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (PETS | {f"fox/{n}.jpg": b"" for n in range(3)}, "The class 'fox' would be lost"),
        (PETS | {f"fox/{n}.jp2": encode(card(), "JPEG2000") for n in range(8)}, "(?s)'fox'.*Export them"),
        (GIVEN | {f"val/dog/{n}.jpg": b"" for n in range(8)}, "The class 'dog' of eval"),
        (GIVEN | {"test/cat/1.jpg": b"", "test/dog/1.jpg": b""}, "The split 'test'"),
        (GIVEN | {f"test/{name}/1.jp2": b"x" for name in ("cat", "dog")}, "The split 'test'"),
        (PETS | {f"fox/{name}.jp2": b"x" for name in ("red", "grey")}, "The class 'fox' would be lost"),
        (PETS | {f"fox/{n}.nii.gz": b"x" for n in range(3)}, "(?s)'fox'.*Export them"),
        (boxes(fox=b""), "The class 'fox' would be lost"),
        (PETS | rows("fox,train", "fox,train"), "The class 'fox' would be lost, as none of its rows"),
        (PETS | rows("cat,test", "dog,test"), "The split 'test' would be lost, as none of its rows"),
        (PETS | dict.fromkeys(list(PETS)[3:12], b""), "rejecting 9 files, where --max-bad allows 8"),
    ],
)
def test_a_class_a_split_or_most_files_are_lost_only_with_leave(tmp_path, files, cause):
    images = lay(tmp_path / "in", files)
    with pytest.raises(DataError, match=cause):
        imagerecords.convert(images, tmp_path / "out")
    assert imagerecords.convert(images, tmp_path / "out", max_bad=10).summary.rejected


def test_a_check_finds_the_class_whose_files_are_all_rejected(tmp_path):
    found = imagerecords.check(lay(tmp_path, PETS | {"fox/1.jpg": b""}), split="train=1").findings
    assert found["missing_classes"].cases == [["fox"]]


def test_one_bad_file_of_a_rare_class_in_eval_and_one_odd_row_stop_nothing(tmp_path):
    rare = {"train/fox/1.jpg": photo(1), "val/fox/1.jpg": b""}
    assert imagerecords.convert(lay(tmp_path / "a", GIVEN | rare), tmp_path / "one").summary.written == 33
    assert (
        imagerecords.convert(lay(tmp_path / "b", PETS | rows("16,")), tmp_path / "two").summary.written == 16
    )


@pytest.mark.parametrize("suffix", ["npy", "dcm"])
def test_scans_are_read_beside_photos_and_yield_only_to_their_own(tmp_path, suffix):
    def scan(key):
        return npy(key) if suffix == "npy" else dicom(np.load(io.BytesIO(npy(key))))

    own = {f"cat/0.{suffix}": scan(20), f"raw/dog/1.{suffix}": scan(21), "labels.npy": npy(22)}
    notes = {"logo.svg": "<svg/>", "cat/1.cr2": b"raw"}
    files = PETS | own | notes | {f"fox/{n}.{suffix}": scan(n) for n in range(4)}
    dataset = imagerecords.convert(lay(tmp_path / "in", files), tmp_path / "out")
    assert (dataset.class_counts, dataset.summary.rejected) == ([8, 8, 4], {})


def test_side_files_are_told_from_a_small_class_and_from_a_split_with_the_same_names(tmp_path):
    def convert(name, files):
        return imagerecords.convert(lay(tmp_path / name, files), tmp_path / f"{name}-out")

    side_files = {"stats/mean.npy": npy(1), "stats/std.npy": npy(2), "labels.npy": npy(3)}
    masked = {path.replace("/", "_mask/"): data for path, data in PETS.items()}
    assert convert("side", masked | side_files).class_counts == [8, 8]
    assert convert("class", PETS | {"fox/red.npy": npy(1), "fox/grey.npy": npy(2)}).class_counts == [8, 8, 2]
    held_back = {"test/cat/1.npy": npy(1), "test/dog/1.npy": npy(2)}
    assert convert("split", GIVEN | held_back).splits["test"].num_examples == 2


def test_a_class_that_is_still_packed_is_refused_but_not_the_download_itself(tmp_path):
    images = lay(tmp_path / "in", PETS)
    shutil.move(shutil.make_archive(tmp_path / "download", "gztar", images), images)
    assert imagerecords.check(images).dataset.summary.written == 16
    shutil.make_archive(images / "fox", "zip", lay(tmp_path / "fox", ["1.jpg"]))
    with pytest.raises(DataError, match=r"fox\.zip holds images"):
        imagerecords.convert(images, tmp_path / "out")
    assert imagerecords.convert(images, tmp_path / "out", exclude="fox.zip").summary.written == 16


def test_a_file_leaves_train_for_a_later_split_and_conflicting_copies_are_rejected(tmp_path):
    copies = {"train/cat/leak.jpg": GIVEN["val/cat/0.jpg"], "train/dog/cat.jpg": GIVEN["train/cat/1.jpg"]}
    images, out = lay(tmp_path / "in", GIVEN | copies), tmp_path / "out"
    findings = imagerecords.convert(images, out).summary.findings
    assert {path: row["reason"] for path, row in catalog(out).items() if row["reason"]} == {
        "train/cat/leak.jpg": "duplicate",
        "train/cat/1.jpg": "conflicting_copies",
        "train/dog/cat.jpg": "conflicting_copies",
    }
    assert "leaks" not in findings and findings["conflicting_labels"] == 2
    assert (
        "Not stored" not in (out / "report.html").read_text().partition('id="conflicting_labels"')[2][:3000]
    )
    lay(tmp_path, {"fix.csv": "path,new_label\ntrain/dog/cat.jpg,cat\n"})
    assert not imagerecords.convert(images, out, corrections=tmp_path / "fix.csv").summary.rejected
    assert imagerecords.convert(images, out, dedupe="none").summary.written == 34


def test_eval_that_is_a_copy_of_train_is_refused(tmp_path):
    images = lay(
        tmp_path / "in", {f"{split}/{path}": PETS[path] for split in ("train", "val") for path in PETS}
    )
    with pytest.raises(DataError, match="The split 'train' would be lost"):
        imagerecords.convert(images, tmp_path / "out")
    imagerecords.convert(images, tmp_path / "out", resplit=True)
    splits = written(tmp_path / "out", "split")
    assert all(splits[f"train/{path}"] == splits[f"val/{path}"] for path in PETS)


def test_a_rerun_keeps_every_id_until_it_is_told_to_start_afresh(tmp_path):
    images, out = lay(tmp_path / "in", PETS), tmp_path / "out"
    imagerecords.convert(images, out)
    assert imagerecords.convert(lay(images, ["ant/1.jpg"]), out).class_names == ["cat", "dog", "ant"]
    shutil.rmtree(images / "cat")
    assert imagerecords.convert(images, out, size="9x9").class_counts == [0, 8, 1]
    assert written(out, "label_ids")["ant/1.jpg"] == [2]
    assert imagerecords.convert(images, out, exclude="*.txt").class_counts == [0, 8, 1]
    assert imagerecords.convert(images, out, replace=True).class_names == ["ant", "dog"]
    assert imagerecords.convert(images, out, rename_classes="ant=bee").class_names == ["bee", "dog"]


def test_a_rerun_keeps_the_ids_of_boxes(tmp_path):
    images, table = lay(tmp_path / "in", ["1.jpg", "2.jpg"]), "filename,class,xmin,ymin,xmax,ymax\n"
    for row in ("1.jpg,dog,1,1,9,9\n", "2.jpg,ant,1,1,9,9\n"):
        lay(images, {"boxes.csv": (table := table + row)})
        dataset = imagerecords.convert(images, tmp_path / "out", labels="boxes.csv")
    assert dataset.class_names == ["dog", "ant"]
    assert written(tmp_path / "out", "label_ids") == {"1.jpg": [0], "2.jpg": [1]}


def test_a_dataset_is_replaced_by_another_input_only_when_asked(tmp_path):
    may, june = tmp_path / "may", tmp_path / "june"
    imagerecords.convert(lay(tmp_path / "a", list(PETS)), may)
    imagerecords.convert(lay(tmp_path / "b", PETS), june)
    before = shard_bytes(june)
    for unrelated in (may, lay(tmp_path / "c", ["bus/1.jpg", "car/1.jpg"])):
        with pytest.raises(UsageError, match="give --replace"):
            imagerecords.convert(unrelated, june)
    for images, out in ((june / "Split-train", june), (june, june / "Split-train/new/small")):
        with pytest.raises(UsageError, match=r"another OUT|place outside"):
            imagerecords.convert(images, out, replace=True)
    assert shard_bytes(june) == before and len(list(june.iterdir())) == 5
    imagerecords.convert((tmp_path / "b").rename(tmp_path / "moved"), june)
    for options in ({"replace": True}, {"size": "9x9"}):
        assert imagerecords.convert(may, june, **options).summary.written == 16


def test_no_folder_above_the_images_is_stored(tmp_path):
    home = lay(tmp_path / "private", {f"in/{path}": each for path, each in PETS.items()})
    lists = {"a.txt": "\n".join(list(PETS)[1:]), "b.txt": "cat/0.jpg\nlost.jpg", "names.txt": "dog\ncat"}
    lay(home, lists | {"in/t.csv": rows()["metadata.csv"], "fix.csv": "path,new_label\ncat/2.jpg,dog\n"})
    first = imagerecords.convert(
        home / "in",
        home / "one",
        labels=home / "in/t.csv",
        classes=home / "names.txt",
        corrections=home / "fix.csv",
        split_from={"train": home / "a.txt", "eval": home / "b.txt"},
        folds=2,
    )
    assert (first.options["labels"], first.options["classes"]) == (["t.csv"], "names.txt")
    imagerecords.convert([home / "one", lay(home / "more", ["cat/9.jpg", "dog/9.jpg"])], home / "two")
    for out in (home / "one", home / "two"):
        assert "private" not in repr(catalog(out))
        assert not any("private" in (out / name).read_text() for name in ("dataset.json", "report.html"))
