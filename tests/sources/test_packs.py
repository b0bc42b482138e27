"""Parquet files, datasets and other people's TFRecords as IMAGES, and their export as folders."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import imagerecords
from annotated import SETS, Converted, turned
from helpers import card, catalog, cli, examples, lay, photo, shard_bytes, written
from imagerecords import DataError, UsageError
from imagerecords.api.extraction import extract
from imagerecords.interop.export import export
from imagerecords.options import Options
from imagerecords.runners.progress import Progress
from imagerecords.stages.fingerprint import fingerprint
from showing import write

NAMES = ["zebra", "ant", "a|b"]


def hub_file(path, labels, names=None, classes=NAMES, **columns):
    """Writes a file as `datasets` does."""
    names = names or [f"{Path(path).stem[:2]}{n}.jpg" for n in range(len(labels))]
    images = [{"bytes": photo((Path(path).name, n)), "path": name} for n, name in enumerate(names)]
    label = {"names": classes, "_type": "ClassLabel"} if classes else {"_type": "Value"}
    label = {"feature": label, "_type": "List"} if isinstance(labels[0], list) else label
    about = {"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}, "label": label}}})}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(
        pa.table({"image": images, "label": labels, **columns}, metadata=about), path, row_group_size=4
    )
    return path


@pytest.fixture
def hub(tmp_path):
    for name, labels in (("train", [0, 1, 2] * 4), ("validation", [1, 0]), ("test", [-1, -1, -1])):
        hub_file(
            tmp_path / f"hub/data/{name}-00000-of-00001.parquet",
            labels,
            farm=[n // 2 + 10 * (len(labels) % 12) for n in range(len(labels))],
        )
    return lay(tmp_path / "hub", {"README.md": "", ".gitattributes": "", "logo.jpg": photo(0)})


def by_name(out, key):
    return {record["image/filename"][0].decode(): record.get(key) for record in examples(out)}


@pytest.mark.pool
def test_parquet_gives_its_splits_classes_names_and_bytes(hub, tmp_path):
    info = imagerecords.convert(hub, out := tmp_path / "out", keep_column="farm", group_by="farm", workers=2)
    assert info.class_names == NAMES and info.summary.warnings == []
    assert {name: (each.num_examples, each.labelled) for name, each in info.splits.items()} == {
        "train": (12, True),
        "eval": (2, True),
        "test": (3, False),
    }
    assert by_name(out, "image/encoded")["tr5.jpg"] == [photo(("train-00000-of-00001.parquet", 5))]
    assert (by_name(out, "image/class/label")["tr5.jpg"], by_name(out, "image/meta/farm")["tr5.jpg"]) == (
        [2],
        [2],
    )
    before = {file: file.stat().st_mtime_ns for file in out.glob("Split-*/*")}
    imagerecords.convert(hub, out, keep_column="farm", group_by="farm", workers=2)
    assert before == {file: file.stat().st_mtime_ns for file in out.glob("Split-*/*")}


def test_names_that_are_missing_taken_hidden_or_absolute_lose_no_row(tmp_path):
    names = [None, "1.jpg", "1.jpg", "/home/me/.cache/x.jpg", "../../y.jpg", ".z.jpg", "raw.cr2", "no suffix"]
    file = hub_file(tmp_path / "train.parquet", [0, 1] * 4, names)
    imagerecords.convert(file, tmp_path / "out")
    paths = written(tmp_path / "out", "label")
    assert len(paths) == 8 and not any(".." in path or path.startswith("/") for path in paths)


@pytest.mark.parametrize(
    ("labels", "classes", "options", "task", "names", "counts"),
    [
        ([[0, 1], [], [1]], NAMES, {}, "multilabel", NAMES, [1, 2, 0]),
        (["b", "a", "b"], None, {}, "classification", ["a", "b"], [1, 2]),
        (["b;a", "a", "b"], None, {"label_separator": ";"}, "multilabel", ["a", "b"], [2, 2]),
        ([2, 0, 2], None, {}, "classification", ["0", "1", "2"], [1, 0, 2]),
        ([2, 0, 2], None, {"classes": NAMES}, "classification", NAMES, [1, 0, 2]),
        ([0.5, -1.0, 2.0], None, {"task": "regression"}, "regression", [], []),
    ],
)
def test_each_kind_of_label_in_parquet(tmp_path, labels, classes, options, task, names, counts):
    info = imagerecords.convert(
        hub_file(tmp_path / "train.parquet", labels, classes=classes), tmp_path / "out", **options
    )
    assert (info.task, info.class_names, info.class_counts, info.summary.written) == (task, names, counts, 3)


@pytest.mark.parametrize(
    "header",
    [
        "configs: [default, other]\npretty_name: Pets: a set",
        "configs:\n  data_files: {train: data/**/train-*, validation: data/v*, test: [data/test-*]}",
        "configs:\n- data_files: data/*\ndataset_info:\n- features: {class_label: x}",
    ],
)
def test_a_readme_of_any_age_loses_no_split(hub, tmp_path, header):
    lay(hub, {"README.md": f"---\n{header}\n---\n"})
    assert list(imagerecords.convert(hub, tmp_path / "out").splits) == ["train", "eval", "test"]
    lay(hub, {"README.md": "---\nconfigs:\n- data_files: {train: gone-*, test: data/test-*}\n---\n"})
    with pytest.raises(DataError, match="lists for the split 'train'"):
        imagerecords.convert(hub, tmp_path / "out")


def test_parquet_in_doubt_or_damaged_is_refused_with_the_way_out(hub, tmp_path):
    def refusal(images, **options):
        with pytest.raises((DataError, UsageError)) as raised:
            imagerecords.convert(images, tmp_path / "out", **options)
        return str(raised.value)

    assert "Did you mean 'farm'" in refusal(hub, group_by="farms")
    assert "--task regression" in refusal(hub_file(tmp_path / "a.parquet", [0.5, 1.5], classes=None))
    two = hub_file(
        tmp_path / "b.parquet", [0, 1], depth=[{"bytes": photo(n), "path": None} for n in range(2)]
    )
    assert "Choose with --image-column" in refusal(two)
    assert imagerecords.convert(two, tmp_path / "chosen", image_column="image").summary.written == 2
    hub_file(hub / "other/train-00000-of-00003.parquet", [0, 7])
    assert "several sets" in refusal(hub)
    assert "has 1 of the 3 named train-*-of-00003.parquet" in refusal(hub / "other")
    info = imagerecords.convert(hub / "other", tmp_path / "part", max_bad=1)
    assert "has 1 of the 3" in info.summary.warnings[0] and info.summary.rejected == {"bad_label": 1}
    lay(hub, {"data/test-00000-of-00001.parquet": "version https://git-lfs.github.com/spec/v1"})
    assert "git lfs pull" in refusal(hub / "data")
    lay(hub, {"data/test-00000-of-00001.parquet": two.read_bytes()[:-20]})
    assert "damaged or cut short" in refusal(hub / "data")


def table_set(labels):
    rows = [
        {
            "file_name": f"{n}.jpg",
            "label": labels[n % len(labels)],
            "age": n / 2,
            "tags": ["x"] * (n % 3),
            "farm": f"f{n // 2}",
        }
        for n in range(24)
    ]
    return {f"{n}.jpg": photo(n) for n in range(24)} | {"metadata.jsonl": "\n".join(map(json.dumps, rows))}


KEPT = {"keep_column": ["age", "tags"], "group_by": "farm", "label_column": "label"}
DATASETS = {
    "classes": (
        table_set(["zebra", "../..", "N/A x", "con", "Zebra"]),
        KEPT | {"task": "classification", "classes": ["zebra", "../..", "N/A x", "con", "Zebra"]},
    ),
    "folders": (
        {f"{s}/{c}/{n}.png": photo((s, c, n)) for s in ("train", "val") for c in "ab" for n in range(3)}
        | {"test/1.jpg": photo(1)},
        {},
    ),
    "several": (table_set([["a", "b"], [], ["b"]]), KEPT | {"label_encoding": "one-hot", "key": "image=x"}),
    "number": (table_set([0.1, 12345.678, -3]), KEPT | {"task": "regression"}),
    "raw": (table_set(["a", "b"]), KEPT | {"encoding": "raw", "compression": "gzip", "channels": 4}),
    **{task: (files, {"task": task}) for task, files in SETS.items()},
}
FORM = ("label_encoding", "key", "encoding", "compression", "channels")


@pytest.mark.parametrize("name", DATASETS)
def test_a_dataset_converts_to_the_same_records_once_its_folder_is_gone(tmp_path, name):
    files, options = DATASETS[name]
    made = Converted(tmp_path, files, **options)
    shutil.rmtree(made.images)
    again = imagerecords.convert(
        made.out, tmp_path / "again", **{k: v for k, v in options.items() if k in FORM}
    )
    assert (again.task, again.class_names, again.features) == (
        made.info.task,
        made.info.class_names,
        made.info.features,
    )
    assert written(tmp_path / "again", "group") == written(made.out, "group")
    if name in ("detection", "instances"):
        for one, other in zip(examples(tmp_path / "again"), examples(made.out), strict=True):
            assert one == {
                key: pytest.approx(value, rel=1e-5) if "bbox" in key or "area" in key else value
                for key, value in other.items()
            }
    else:
        assert shard_bytes(tmp_path / "again") == shard_bytes(made.out)


@pytest.mark.parametrize("name", DATASETS)
def test_an_export_converts_to_the_same_labels_and_stays_in_its_folder(tmp_path, name):
    files, options = DATASETS[name]
    made, into = Converted(tmp_path, files, **options), tmp_path / "deep/down/back"
    before = set(tmp_path.rglob("*"))
    extract(made.out, into, Options(), Progress())
    assert all(into in path.parents for path in set(tmp_path.rglob("*")) - before if path.is_file())
    classes = {"classes": into / "classes.json"} if (into / "classes.json").exists() else {}
    imagerecords.convert(
        into,
        tmp_path / "again",
        **options | classes | ({"group_by": "group"} if "group_by" in options else {}),
    )
    found = imagerecords.diff(made.out, tmp_path / "again")
    if name == "raw":  # Its files are new, so only the records can be compared.
        assert sorted(each["image/encoded"] for each in examples(made.out)) == sorted(
            each["image/encoded"] for each in examples(tmp_path / "again")
        )
    else:
        assert {kind for kind, cases in vars(found).items() if cases} <= {"renamed"}


def test_a_dataset_is_resized_split_anew_and_checked(tmp_path):
    made = Converted(tmp_path, table_set(["a", "b"]), **KEPT)
    info = imagerecords.convert(
        made.out, tmp_path / "new", size="8x8", split="train=1,eval=1,test=1", resplit=True
    )
    assert info.image.height == 8 and all(each.num_examples for each in info.splits.values())
    assert (
        len({(row["group"], row["split"]) for row in catalog(tmp_path / "new").values() if row["group"]})
        == 12
    )
    assert (
        "--resplit pools"
        in imagerecords.convert(made.out, tmp_path / "new", split="train=1,test=1").summary.warnings[0]
    )
    assert imagerecords.check(made.out, keep_classes="a").dataset.summary.written == 12
    with pytest.raises(UsageError, match="both the input and OUT"):
        imagerecords.convert(made.out, made.out, size="8x8")


def test_a_dataset_of_values_stays_one(tmp_path):
    images = np.random.default_rng(0).uniform(0, 0.5, (6, 5, 13, 13)).astype(np.float32)
    imagerecords.write_arrays(images, [0, 1] * 3, tmp_path / "old", value_range=(0, 1), split="train=1")
    info = imagerecords.convert(tmp_path / "old", tmp_path / "new")
    assert (info.image.dtype, info.image.value_range) == ("float32", [0, 1])
    assert shard_bytes(tmp_path / "new") == shard_bytes(tmp_path / "old")
    imagerecords.convert(tmp_path / "old", tmp_path / "shown", values="viewed", bands=1)
    assert max(image.max() for image, _ in imagerecords.records(tmp_path / "shown", "train")) in (126, 127)


def test_an_old_scripts_records_are_rescued_with_names_labels_and_splits(tmp_path):
    def rows(split):
        for n in range(8):
            names = {"image/filename": f"{n}.jpg".encode(), "image/class/text": NAMES[n % 2].encode()}
            yield {"image/encoded": photo((split, n)), "image/class/label": 1 + n % 2, **names}

    write(tmp_path / "old/validation-00000-of-00001", list(rows("val")))
    cut = write(tmp_path / "old/train-00000-of-00001", list(rows("train")))
    cut.write_bytes(cut.read_bytes()[:-30])
    info = imagerecords.convert(tmp_path / "old", out := tmp_path / "out", max_bad=1)
    assert (info.class_names, info.summary.rejected) == (NAMES[:2], {"damaged": 1})
    assert (info.splits["train"].num_examples, info.splits["eval"].num_examples) == (7, 8)
    assert (
        by_name(out, "image/encoded")["eval/3.jpg"] == [photo(("val", 3))]
        and written(out, "label")["eval/3.jpg"] == "ant"
    )


def test_raw_records_ask_for_their_shape_and_a_test_split_may_lack_labels(tmp_path):
    pixels = np.asarray(card(6, 4))
    write(
        tmp_path / "old/train.tfrec",
        [{"img": pixels.tobytes(), "y": n % 3, "fold": 1, "id": b"a%d" % n} for n in range(6)],
    )
    write(tmp_path / "old/test.tfrec", [{"img": pixels.tobytes(), "id": b"b%d" % n} for n in range(2)])
    options = {}
    for question, answer in (
        ("--label-column", {"label_column": "y"}),
        ("--raw-pixels", {"raw_pixels": "4x6x3,uint8"}),
    ):
        with pytest.raises(UsageError, match=question):
            imagerecords.convert(tmp_path / "old", tmp_path / "out", **options)
        options |= answer
    info = imagerecords.convert(tmp_path / "old", tmp_path / "out", classes=NAMES, dedupe="none", **options)
    assert written(tmp_path / "out", "label")["a4"] == "ant" and not info.splits["test"].labelled
    assert np.array_equal(imagerecords.records(tmp_path / "out", "test")[0], pixels)
    done = cli(
        "export",
        tmp_path / "old",
        "--to",
        "images",
        "--into",
        tmp_path / "back",
        "--label-column",
        "y",
        "--raw-pixels",
        "4x6x3,uint8",
    )
    assert done.stdout == f"Wrote 8 images into {tmp_path}/back, as class folders.\n"
    assert np.array_equal(Image.open(tmp_path / "back/train/1/a4.png"), pixels)
    again = cli("export", tmp_path / "out", "--to", "images", "--into", tmp_path / "back")
    assert again.returncode == 2 and "new or empty folder" in again.stderr


def test_foreign_boxes_lie_where_tensorflow_had_them_and_export_as_coco(tmp_path):
    from pycocotools.coco import COCO

    edges = {
        f"image/object/bbox/{edge}": [value]
        for edge, value in zip(("xmin", "ymin", "xmax", "ymax"), (0.0, 0.0, 0.5, 0.25), strict=True)
    }
    objects = {"image/object/class/label": [7], "image/object/class/text": [b"cat"], **edges}
    file = write(
        tmp_path / "det.record",
        [{"image/encoded": turned(card(60, 40), 6), "image/filename": b"/etc/../a.jpg", **objects}],
    )
    imagerecords.convert(file, tmp_path / "out", split="train=1")
    assert imagerecords.records(tmp_path / "out", "train")[0][1]["boxes"].tolist() == [[30, 0, 40, 30]]
    extract(file, tmp_path / "back", Options(), Progress())
    coco = COCO(tmp_path / "back/annotations.json")
    assert (coco.imgs[1]["file_name"], coco.anns[1]["bbox"], coco.cats[1]["name"]) == (
        "images/a.jpg",
        [30, 0, 10, 30],
        "cat",
    )
    imagerecords.convert(tmp_path / "back", tmp_path / "again", split="train=1")
    assert imagerecords.records(tmp_path / "again", "train")[0][1]["boxes"].tolist() == [[30, 0, 40, 30]]


def test_the_fingerprint_follows_a_pack_and_every_further_input(hub, tmp_path):
    file, options = (
        hub_file(tmp_path / "more.parquet", [0, 1]),
        Options.from_mapping({"add_images": tmp_path / "more.parquet"}),
    )
    before = fingerprint(file, Options()), fingerprint(hub, options)
    hub_file(file, [1, 0])
    assert not {*before} & {fingerprint(file, Options()), fingerprint(hub, options)}


def test_an_export_leaves_no_file_out_and_its_groups_are_not_lost_in_silence(tmp_path):
    for name in ("train", "extra"):
        hub_file(tmp_path / f"hub/{name}.parquet", [0, 1, 1, 0], classes=NAMES[:2], farm=["a", "a", "b", "c"])
    done = cli("export", tmp_path / "hub", "--to", "images", "--into", tmp_path / "some")
    assert done.returncode == 1 and "'extra.parquet' give no split" in done.stderr
    done = cli(
        "export", tmp_path / "hub", "--to", "images", "--into", tmp_path / "some", "--exclude", "extra*"
    )
    assert "Wrote 4 images" in done.stdout
    (tmp_path / "hub/extra.parquet").rename(tmp_path / "hub/extra-00000-of-00001.parquet")
    imagerecords.convert(tmp_path / "hub", first := tmp_path / "first", group_by="farm")
    assert "Wrote 8 images" in cli("export", first, "--to", "images", "--into", tmp_path / "all").stdout
    imagerecords.convert(tmp_path / "all", out := tmp_path / "out")
    assert sorted(written(out, "group").values()) == sorted(written(first, "group").values())
    imagerecords.convert(tmp_path / "all", out, group_by="group")
    assert sorted(written(out, "group").values()) == sorted(written(first, "group").values())


def test_a_dataset_whose_eval_has_classes_of_its_own_is_still_an_input(tmp_path):
    images = lay(tmp_path / "in", ["train/cat/1.jpg", "train/dog/1.jpg", "val/fox/1.jpg"])
    classes = lay(tmp_path, {"classes.txt": "cat\ndog\nfox"}) / "classes.txt"
    imagerecords.convert(images, tmp_path / "old", classes=classes)
    imagerecords.convert(tmp_path / "old", tmp_path / "new")
    assert shard_bytes(tmp_path / "new") == shard_bytes(tmp_path / "old")


def records_at(path):
    return write(path, [{"image": photo((path.name, n)), "label": n % 2} for n in range(6)])


def cut_records(folder):
    file = records_at(folder / "train.tfrecord")
    file.write_bytes(file.read_bytes()[:-30])
    return file


def emptied_split(folder):
    lay(folder, {"val.tfrecord": b""})
    return records_at(folder / "train.tfrecord")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (cut_records, "cut short"),
        (emptied_split, "'eval' has no records"),
        (lambda folder: records_at(folder / "train-00001-of-00003"), "1 of the 3"),
        (
            lambda folder: hub_file(folder / "data/train-00000-of-00002-0123abcd.parquet", [0, 1]),
            "1 of the 2",
        ),
    ],
)
def test_a_set_that_has_lost_a_part_is_refused_unless_the_rest_is_asked_for(tmp_path, make, cause):
    file, folder = make(tmp_path / "in"), tmp_path / "in"
    for attempt in (
        lambda: imagerecords.convert(folder, tmp_path / "out"),
        lambda: imagerecords.convert(folder, tmp_path / "out", max_bad=0),
        lambda: imagerecords.check(folder),
        lambda: extract(folder, tmp_path / "back", Options(), Progress()),
    ):
        with pytest.raises(DataError, match=cause):
            attempt()
    assert [each.name for each in tmp_path.iterdir()] == ["in"]
    left = imagerecords.convert(file, tmp_path / "alone").summary.written
    assert imagerecords.convert(folder, tmp_path / "out", max_bad=1).summary.written == left > 0
    assert extract(folder, tmp_path / "back", Options.from_mapping({"max_bad": 1}), Progress()).images == left


def test_shards_with_hashes_are_one_series_and_an_excluded_one_is_not_missing(tmp_path):
    hub_file(tmp_path / "hub/train-00000-of-00002-0123abcd.parquet", [0, 1])
    hub_file(tmp_path / "hub/train-00001-of-00002-4567ef01.parquet", [0, 1, 2])
    assert imagerecords.check(tmp_path / "hub").dataset.summary.written == 5
    assert imagerecords.check(tmp_path / "hub", exclude="*-00000-*").dataset.summary.written == 3


def test_records_without_a_split_beside_others_are_refused_until_they_are_named(tmp_path):
    _, more = records_at(tmp_path / "in/train.tfrecord"), records_at(tmp_path / "in/more.tfrecord")
    with pytest.raises(DataError, match=r"'more\.tfrecord' give no split"):
        imagerecords.convert(tmp_path / "in", tmp_path / "out")
    more.rename(more.with_name("train-more.tfrecord"))
    assert imagerecords.convert(tmp_path / "in", tmp_path / "out").summary.written == 12


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_dataset_with_a_shard_of_another_version_or_without_one_is_no_input(tmp_path, compression):
    images = lay(tmp_path / "in", [f"{name}/{n}.jpg" for name in ("cat", "dog") for n in range(3)])
    mixed, other, options = (
        tmp_path / "mixed",
        tmp_path / "other",
        {"split": "train=1", "compression": compression},
    )
    imagerecords.convert(images, mixed, **options)
    imagerecords.convert(images, other, rename_classes="cat=dog,dog=cat", **options)
    shutil.copytree(other / "Split-train", mixed / "Split-train", dirs_exist_ok=True)
    for attempt in (
        lambda: imagerecords.convert(mixed, tmp_path / "out"),
        lambda: imagerecords.convert([other, mixed], tmp_path / "out"),
        lambda: extract(mixed, tmp_path / "back", Options(), Progress()),
        lambda: export(mixed, "index"),
    ):
        with pytest.raises(DataError, match=r"Split-train/data.* damaged"):
            attempt()
    assert not (mixed / "exports.json").exists()
    shutil.rmtree(mixed / "Split-train")
    with pytest.raises(DataError, match=r"Split-train/data.*: missing"):
        imagerecords.convert(mixed, tmp_path / "out", max_bad="100%")


def test_gaps_in_values_are_passed_over_by_the_means(tmp_path):
    tiles = np.random.default_rng(0).uniform(0, 900, (4, 8, 8, 5)).astype(np.float32)
    tiles[:, 0, 0], tiles[0, :, :, 1], tiles[..., 4] = np.nan, np.nan, np.nan
    for number, tile in enumerate(tiles):
        (folder := tmp_path / "in" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{number}.npy", tile)
    train = imagerecords.convert(tmp_path / "in", tmp_path / "out", values="stored", split="train=1").splits[
        "train"
    ]
    assert train.channel_means == pytest.approx([*np.nanmean(tiles[..., :4], (0, 1, 2)), 0], rel=1e-3)
    assert train.channel_stds == pytest.approx([*np.nanstd(tiles[..., :4], (0, 1, 2)), 0], rel=1e-3)
