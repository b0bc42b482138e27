"""Several inputs, samples, renamed and chosen classes, folds, and `diff`."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest

import imagerecords
from annotated import HERD, SETS, Converted, herd, pictures, voc_files
from helpers import catalog, cli, examples, lay, photo, written
from imagerecords import DataError, UsageError
from imagerecords.images import prepare
from planting import jpeg, scene

pytestmark = pytest.mark.slow


def pets(folder, count=10, classes=("cat", "dog")):
    return lay(folder, {f"{c}/{n}.jpg": photo((folder.name, c, n)) for c in classes for n in range(count)})


@pytest.mark.pool
def test_inputs_of_different_layouts_share_a_vocabulary_and_their_copies_are_found(tmp_path):
    first = lay(
        tmp_path / "2024/photos",
        [f"{s}/{c}/{n}.jpg" for s in ("train", "val") for c in ("dog", "fox") for n in range(3)],
    )
    table = {"metadata.csv": "file_name,label\n1.jpg,ant\n2.jpg,fox\n3.jpg,dog\n4.jpg,ant"}
    second = lay(
        tmp_path / "2025/photos",
        {f"{n}.jpg": photo(n) for n in (1, 2, 4)} | {"3.jpg": photo("val/dog/0.jpg")} | table,
    )
    archive = shutil.make_archive(str(tmp_path / "web"), "gztar", pets(tmp_path / "pets", 2))
    done = cli("convert", first, second, archive, out := tmp_path / "out", "--json", "--workers", 2)
    info = json.loads(done.stdout)
    assert (
        info["class_names"] == ["dog", "fox", "ant", "cat"] and info["summary"]["ignored"]["duplicate"] == 1
    )
    assert catalog(out)["2025-photos/3.jpg"]["detail"].startswith("a copy of 2024-photos/val/dog/0.jpg")
    assert "so its images are in train" in done.stderr
    records = {each["image/filename"][0]: each for each in examples(out)}
    assert Counter(each["image/meta/origin"][0] for each in records.values()) == {
        b"2024-photos": 12,
        b"2025-photos": 3,
        f"{tmp_path.name}-web".encode(): 4,
    }
    assert records[b"2025-photos/2.jpg"]["image/class/label"] == [1] and records[b"2025-photos/2.jpg"][
        "image/encoded"
    ] == [photo(2)]
    assert catalog(out)["2025-photos/2.jpg"]["meta/origin"] == "2025-photos"


def test_a_table_in_one_input_and_corrections_across_all(tmp_path):
    flat = lay(
        tmp_path / "flat",
        {f"{n}.jpg": photo(n) for n in range(4)}
        | {"t.csv": "file,kind\n0.jpg,cat\n1.jpg,cat\n2.jpg,emu\n3.jpg,emu"},
    )
    fix = lay(tmp_path, {"fix.csv": "path,new_label\npets/cat/1.jpg,emu\nflat/0.jpg,dog"}) / "fix.csv"
    options = {
        "labels": flat / "t.csv",
        "label_column": "kind",
        "corrections": fix,
        "rename_classes": "cat=lion",
    }
    info = imagerecords.convert([pets(tmp_path / "pets", 2), flat], tmp_path / "out", **options)
    assert dict(zip(info.class_names, info.class_counts, strict=True)) == {"dog": 3, "lion": 2, "emu": 3}


def test_boxes_of_two_tools_are_joined_by_name(tmp_path):
    truth = herd(9, ("ant", "dog"))
    other = lay(tmp_path / "other", pictures(truth, "more/") | voc_files(truth))
    made = Converted(tmp_path, SETS["instances"], add_images=other)
    assert made.info.class_names == ["cat", "dog", "ant"]
    for record in examples(made.out):
        origin, *_, name = record["image/filename"][0].decode().split("/")
        expected = (HERD if origin == "in" else truth)[name]
        assert [made.info.class_names[n - 1] for n in record["image/object/class/label"]] == [
            each[0] for each in expected
        ]


def test_inputs_that_cannot_be_one_dataset_are_refused(tmp_path):
    folder = pets(tmp_path / "pets")
    for other, message in (
        (folder, "given twice"),
        (lay(tmp_path / "boxes", SETS["detection"]), "has one task"),
        (lay(tmp_path / "loose", ["1.jpg"]), "In .*loose: The images have no labels"),
    ):
        with pytest.raises((DataError, UsageError), match=message):
            imagerecords.convert([folder, other], tmp_path / "out")


def test_samples_nest_follow_the_content_and_keep_splits_and_classes(tmp_path, monkeypatch):
    folder = lay(pets(tmp_path / "in", 200), {"rare/1.jpg": photo("rare")})

    def sample(size):
        info = imagerecords.convert(folder, tmp_path / "out", sample=size)
        assert len(info.class_names) == 3
        return {
            (row["sha256"], row["split"])
            for row in catalog(tmp_path / "out").values()
            if row["status"] == "written"
        }

    decoded, original = [], prepare.prepare
    monkeypatch.setattr(prepare, "prepare", lambda *given: decoded.append(1) or original(*given))
    twenty = sample(20)
    assert len(twenty) == len(decoded) == 20
    tenth, half, whole = map(sample, ("10%", "50%", None))
    assert twenty < half < whole == sample(10_000) == sample("100%") and tenth < half
    assert 25 < len(tenth) < 55 and {split for _, split in tenth} == {"train", "eval"}
    for file in folder.glob("cat/*"):
        file.rename(folder / f"dog/was-{file.name}")
    assert sample("10%") == tenth and sample(20) == twenty


@pytest.mark.parametrize(
    "options",
    [
        {"rename_classes": "kitten=cat,puppy=a dog", "keep_classes": "cat,a dog"},
        {"rename_classes": {"kitten": "cat", "puppy": "a dog"}, "keep_classes": ["cat", "a dog"]},
        {"rename_classes": "map.csv", "keep_classes": "keep.txt"},
        {"rename_classes": "bare.csv", "keep_classes": "keep.txt"},
        {"rename_classes": "map.json", "keep_classes": "keep.txt"},
    ],
)
def test_classes_are_renamed_merged_and_chosen(tmp_path, monkeypatch, options):
    tables = {
        "map.csv": "old;new\r\nkitten;cat\r\npuppy;a dog\r\nfox;\r\n".encode("utf-8-sig"),
        "bare.csv": "kitten,cat\npuppy,a dog\n",
    }
    monkeypatch.chdir(
        lay(
            tmp_path, tables | {"keep.txt": "cat\na dog\n", "map.json": '{"kitten": "cat", "puppy": "a dog"}'}
        )
    )
    info = imagerecords.convert(
        pets(tmp_path / "in", 10, ("cat", "kitten", "puppy", "fox")), "out", **options
    )
    assert (info.class_names, info.class_counts) == (["a dog", "cat"], [10, 20])
    assert (info.summary.ignored, info.summary.warnings) == ({"other_class": 10}, [])


@pytest.mark.parametrize(
    "table",
    [
        "old,new\nkitten,young\n",
        "New name,Old name\nyoung,kitten\n",
        "id,from,to,note\n1,kitten,young,small\n",
        "sep=;\nOur classes;\n;\nold_label;new_label\nkitten;young\n",
        '[{"new": "young", "old": "kitten"}]',
        "class\tmerged\nkitten\tyoung\n",
    ],
)
def test_the_header_of_a_table_of_names_picks_the_columns_and_renames_nothing(tmp_path, table):
    names = lay(tmp_path, {"names.txt": table}) / "names.txt"
    images = pets(tmp_path / "in", 2, ("old", "young", "kitten"))
    info = imagerecords.convert(images, tmp_path / "out", rename_classes=names)
    assert dict(zip(info.class_names, info.class_counts, strict=True)) == {"old": 2, "young": 4}


def test_objects_and_masks_are_renamed_and_chosen_too(tmp_path):
    made = Converted(tmp_path / "boxes", SETS["detection"], rename_classes="dog=pet", keep_classes="pet")
    dogs = {name: [("pet", *box) for each, *box in boxes if each == "dog"] for name, boxes in HERD.items()}
    assert made.boxes == {name: boxes for name, boxes in dogs.items() if boxes or not HERD[name]}
    made = Converted(
        tmp_path / "masks", SETS["segmentation"], mask_values="0=ground,1=a,2=b", keep_classes="b"
    )
    assert made.info.class_names == ["ground", "b"]
    assert (np.unique(made.masks("0.jpg")).tolist(), np.unique(made.masks("1.jpg")).tolist()) == ([0], [0, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rename_classes": "cats=pet"}, "images lack: 'cats'. Did you mean 'cat'"),
        (
            {"rename_classes": "cat=pet", "keep_classes": "cat,dog"},
            "--keep-classes names 1 class that the images lack",
        ),
        ({"rename_classes": "absent.csv"}, "no such file"),
        ({"keep_classes": "cat", "task": "unlabelled"}, "need classes with names"),
        ({"sample": "0.01"}, "such as 1%"),
        ({"sample": "0%"}, "such as 1%"),
        ({"folds": 1}, "from 2 to 100"),
        ({"folds": 30}, "Give fewer --folds"),
    ],
)
def test_bad_operations_are_refused(tmp_path, options, message):
    with pytest.raises((DataError, UsageError), match=message):
        imagerecords.convert(pets(tmp_path / "in"), tmp_path / "out", **options)


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_folds_are_stratified_and_grouped_and_each_image_is_held_out_once(tmp_path, compression):
    labels, out = [0] * 160 + [1] * 40, tmp_path / "out"
    images = np.random.default_rng(0).integers(0, 256, (200, 8, 8, 3), np.uint8)
    options = {"folds": 5, "split": "train=7,eval=2,test=1", "shard_size": "8KiB", "compression": compression}
    imagerecords.write_arrays(images, labels, out, groups=np.arange(200) // 2, **options)
    dealt = {int(path) for path, split in written(out, "split").items() if split != "test"}

    def side(split, fold):
        found = imagerecords.load(out, split, fold=fold, features=["filename"])
        numbers = [int(inputs["filename"]) for inputs, _ in found.as_numpy_iterator()]
        assert len(found) == len(numbers) == len(set(numbers))
        return set(numbers)

    held = [side("eval", fold) for fold in range(5)]
    assert sum(map(len, held)) == len(dealt) and set().union(*held) == dealt
    assert side("train", 2) == dealt - held[2] and side("train", 0) == dealt - held[0]
    assert all({n ^ 1 for n in each} == each for each in held)
    assert np.ptp([sum(n >= 160 for n in each) for each in held]) <= 2
    assert {int(path) for path, fold in written(out, "fold").items() if fold == 3} == held[3]
    for split, fold, message in (("eval", 5, "from 0 to 4"), ("test", 0, "'eval' for that fold")):
        with pytest.raises(UsageError, match=message):
            imagerecords.load(out, split, fold=fold)


def test_near_duplicates_share_a_fold_and_folds_are_not_lost_in_silence(tmp_path):
    files = {
        f"cat/{n}{end}": jpeg(scene(n), quality)
        for n in range(12)
        for end, quality in ((".jpg", 90), (".jpg.jpg", 70))
    }
    imagerecords.convert(lay(tmp_path / "in", files), out := tmp_path / "out", folds=4, layout="classes")
    folds = written(out, "fold")
    assert [folds[f"cat/{n}.jpg"] for n in range(12)] == [folds[f"cat/{n}.jpg.jpg"] for n in range(12)]
    assert "Give --folds 4" in imagerecords.convert(out, tmp_path / "again").summary.warnings[0]


def test_a_forgotten_out_does_not_cost_the_last_dataset(tmp_path):
    datasets = [tmp_path / name for name in "abc"]
    for each in datasets:
        imagerecords.convert(pets(tmp_path / f"{each.name}-photos", 2), each)
    done = cli("convert", *datasets)
    assert done.returncode == 2 and "add a new folder as OUT" in done.stderr
    assert len(written(datasets[2], "split")) == 4
    for _ in range(2):
        assert cli("convert", *datasets, tmp_path / "all").returncode == 0
    assert cli("convert", tmp_path / "a-photos", tmp_path / "b-photos", datasets[0]).returncode == 0


def test_diff_follows_each_image_from_the_catalogs_alone(tmp_path):
    folder = lay(
        tmp_path / "in",
        [f"{s}/{c}/{n}.jpg" for s in ("train", "val") for c in ("cat", "dog") for n in range(4)],
    )
    imagerecords.convert(folder, old := tmp_path / "old")
    assert cli("diff", old, old).stdout == "The two datasets have the same images, labels and splits.\n"
    (folder / "train/cat/0.jpg").unlink()
    (folder / "train/cat/1.jpg").rename(folder / "train/dog/was-cat.jpg")
    (folder / "train/dog/2.jpg").rename(folder / "val/dog/9.jpg")
    imagerecords.convert(
        lay(folder, {"val/cat/3.jpg": photo("other"), "train/ant/1.jpg": photo("ant")}),
        new := tmp_path / "new",
    )
    for shards in (*old.glob("Split-*"), *new.glob("Split-*")):
        shutil.rmtree(shards)
    found = json.loads(cli("diff", old, new, "--json").stdout)
    assert (found["added"], found["removed"], found["changed"]) == (
        ["train/ant/1.jpg"],
        ["train/cat/0.jpg"],
        ["val/cat/3.jpg"],
    )
    assert found["relabelled"] == [{"path": "train/dog/was-cat.jpg", "before": "cat", "after": "dog"}]
    assert found["moved"] == [{"path": "val/dog/9.jpg", "before": "train", "after": "eval"}]
    assert [tuple(each.values()) for each in found["class_ids"]] == [
        ("ant", None, "0"),
        ("cat", "0", "1"),
        ("dog", "1", "2"),
    ]
    assert "train/dog/was-cat.jpg: cat → dog" in cli("diff", old, new).stdout


def test_diff_sees_a_redrawn_box_and_takes_a_resize_for_no_new_label(tmp_path):
    made = Converted(tmp_path, SETS["detection"])
    imagerecords.convert(made.images, tmp_path / "small", size="16x16", resize="pad")
    found = imagerecords.diff(made.out, tmp_path / "small")
    assert (len(found.stored_anew), found.relabelled) == (12, [])
    imagerecords.convert(lay(made.images, voc_files({"1.jpg": [("dog", 5, 3, 30, 30)]})), tmp_path / "new")
    assert [each.path for each in imagerecords.diff(made.out, tmp_path / "new").relabelled] == [
        "images/1.jpg"
    ]
