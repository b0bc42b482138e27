import gzip
import multiprocessing
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import imagerecords
from helpers import difference, lay, photo
from imagerecords import DataError, UsageError
from imagerecords.dataset.opening import Dataset
from imagerecords.interop.export import export


def as_tuple(item):
    """The image, and then each part of its label."""
    image, label = item if isinstance(item, tuple) else (item, {})
    return image, *([label[key] for key in sorted(label)] if isinstance(label, dict) else [label])


def assert_as_loaded(out, split, most, **options):
    found = imagerecords.records(out, split, **options)
    loaded = list(imagerecords.load(out, split, shuffle=False, **options).as_numpy_iterator())
    assert len(found) == len(loaded) > 0
    for ours, theirs in zip(map(as_tuple, found), map(as_tuple, loaded), strict=True):
        assert [(part.shape, part.dtype) for part in ours] == [(part.shape, part.dtype) for part in theirs]
        assert ours[0].flags.writeable and ours[0].flags.c_contiguous
        assert difference(ours[0], theirs[0]) <= most
        for part, loaded_part in zip(ours[1:], theirs[1:], strict=True):
            np.testing.assert_array_equal(part, loaded_part)


def test_records_are_what_load_gives(each_dataset):
    info = imagerecords.info(each_dataset)
    if not info.has_random_access:
        export(each_dataset, "index")
    for split in info.splits.keys() - {"eval"}:
        assert_as_loaded(each_dataset, split, 0)


@pytest.mark.parametrize(
    ("kind", "resize", "most"),
    [
        # `load` has the JPEG decoder shrink even small images, which takes it further from the source.
        ("original", "stretch", 1.5),
        ("original", "shorter", 1.5),
        ("grey", "crop", 1),
        ("alpha", "pad", 1),
        ("raw", "crop", 0.01),
        ("raw-mixed", "pad", 257),
    ],
)
def test_resizing_is_that_of_load(dataset, kind, resize, most):
    assert_as_loaded(dataset(kind), "train", most, size=(18, 14), resize=resize)


def test_resizing_is_true_to_the_whole_image(dataset):
    out = dataset("original")
    resized = imagerecords.records(out, "train", size=(18, 14))
    for (small, _), (whole, _) in zip(resized, imagerecords.records(out, "train"), strict=True):
        assert difference(small, Image.fromarray(whole).resize((14, 18), Image.Resampling.BILINEAR)) < 0.5


@pytest.mark.parametrize(("dtype", "channels"), [("int16", 7), ("float64", 4), ("uint8", 2)])
def test_any_array_is_resized(arrays, dtype, channels):
    out = arrays(dtype, channels, value_range=(0, 100))
    assert_as_loaded(out, "train", 0.05, size=(9, 9), resize="pad")


def test_it_is_a_sequence(dataset):
    found = imagerecords.records(dataset("original"), "training", transform=lambda image: image.shape)
    listed = list(found)
    assert len(listed) == 20 and len(set(listed)) > 10
    assert [found[-1], found[-20], found[np.int64(3)]] == [listed[19], listed[0], listed[3]]
    assert list(found[2:][::-3]) == listed[2:][::-3]
    for index in (20, -21):
        with pytest.raises(IndexError, match=f"no record {index} among 20"):
            found[index]
    with pytest.raises(TypeError, match="whole number or a slice"):
        found[[1, 2]]


def test_its_repr_names_the_data_and_not_the_place(dataset):
    out = dataset("jpeg")
    found = imagerecords.records(out, "train", transform=lambda image: image)
    assert repr(found) == repr(imagerecords.records(dataset("jpeg"), "train"))
    others = [found[1:], imagerecords.records(out, "eval"), imagerecords.records(dataset("raw"), "train")]
    assert len({repr(each) for each in [found, *others]}) == 4


def test_threads_and_other_processes_read_the_same(dataset):
    found = imagerecords.records(dataset("gzip"), "train", size=(9, 9), transform=np.ndarray.tobytes)
    expected = list(found)
    assert list(pickle.loads(pickle.dumps(found))) == expected
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(found.__getitem__, list(range(20)) * 5)) == expected * 5
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        assert process.submit(list, found).result() == expected


def test_forked_workers_share_it_and_tensorflow_stays_unloaded(dataset):
    program = """
import multiprocessing, sys, imagerecords
found = imagerecords.records(sys.argv[1], "train", size=(9, 9), transform=lambda image: image.tobytes())
expected = list(found)
def read(number):
    return found[number]
with multiprocessing.get_context("fork").Pool(3) as pool:
    assert pool.map(read, list(range(20)) * 5, 1) == expected * 5
assert "tensorflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program, dataset("original")], check=True, timeout=120)


@pytest.mark.parametrize("kind", ["jpeg", "gzip"])
@pytest.mark.parametrize("damaged", [b"image/class/text", b"image/encoded"])
def test_damage_spoils_only_its_record(dataset, kind, damaged):
    out = dataset(kind)
    shard = min(out.glob("Split-train/*"))
    data = bytearray(shard.read_bytes())
    data[data.index(damaged) + len(damaged) + 8] ^= 1
    shard.write_bytes(data)
    found = imagerecords.records(out, "train")
    with pytest.raises(DataError, match=rf"Record 0 of .*{shard.name} fails its checksum"):
        found[0]
    assert len(list(found[1:])) == 19


def test_another_conversion_s_records_are_not_passed_off(tmp_path):
    def convert(key):
        images = lay(tmp_path / key, {f"{n % 2}/{n}.jpg": photo((key, n)) for n in range(3)})
        imagerecords.convert(images, tmp_path / "out", encoding="raw", split="train=1", workers=1)

    convert("old")
    found = imagerecords.records(tmp_path / "out", "train")
    convert("new")
    with pytest.raises(DataError, match="converted anew"):
        found[1]


@pytest.mark.parametrize(
    ("old", "new", "options"),
    [
        ([0, 1], [1, 0], {}),
        ([0, 1], [1, 0], {"label_encoding": "one-hot"}),
        ([[0, 3], [1, 2]], [[1, 2], [0, 3]], {}),
        ([0.5, 1.5], [1.5, 0.5], {"task": "regression"}),
    ],
)
def test_the_same_images_with_new_labels_are_not_passed_off(tmp_path, old, new, options):
    images = np.arange(2 * 48, dtype=np.uint8).reshape(2, 4, 4, 3)
    imagerecords.write_arrays(images, old, tmp_path, split="train=1", **options)
    found = imagerecords.records(tmp_path, "train")
    imagerecords.write_arrays(images, new, tmp_path, split="train=1", **options)

    assert len(list(imagerecords.records(tmp_path, "train"))) == 2
    with pytest.raises(DataError, match="was replaced"):
        found[0]


def test_missing_and_mismatched_files_are_named(dataset):
    out = dataset("jpeg")
    found = imagerecords.records(out, "train")
    shutil.copy(dataset("original") / "catalog.parquet", out)
    with pytest.raises(DataError, match=r"catalog\.parquet does not describe Split-train"):
        imagerecords.records(out, "train")
    min(out.glob("Split-train/*")).unlink()
    with pytest.raises(DataError, match=r"data-00000.* is missing"):
        imagerecords.records(out, "train")
    with pytest.raises(DataError, match=r"Cannot read .*data-00000"):
        found[0]


@pytest.mark.parametrize(
    ("kind", "split", "options", "message"),
    [
        ("jpeg", "trian", {}, "Did you mean 'train'"),
        ("jpeg", "train", {"size": 224}, "size=224 will not do"),
        ("jpeg", "train", {"resize": "crop"}, "needs a size"),
        ("jpeg", "train", {"size": (8, 8), "resize": "fit"}, "resize='fit' will not do"),
        ("jpeg", "train", {"transform": "flip"}, "give a function"),
        ("raw-gzip", "train", {}, r"imagerecords export \S+/out --to index"),
    ],
)
def test_a_bad_call_is_explained(dataset, kind, split, options, message):
    with pytest.raises(UsageError, match=message):
        imagerecords.records(dataset(kind), split, **options)


def test_values_that_cannot_be_resized_or_padded(arrays):
    with pytest.raises(UsageError, match="cannot resize the complex64"):
        imagerecords.records(arrays("complex64"), "train", size=(4, 4))
    with pytest.raises(UsageError, match="value_range="):
        imagerecords.records(arrays("float32"), "train", size=(4, 4), resize="pad")


def test_an_empty_split_is_an_empty_sequence(tmp_path):
    imagerecords.convert(
        lay(tmp_path / "in", ["a/1.jpg", "b/2.jpg"]), tmp_path / "out", split="train=999,eval=1"
    )
    assert list(imagerecords.records(tmp_path / "out", "eval")) == []
    assert export(tmp_path / "out", "tfds").notes == ["Left out for having no examples: 'eval'."]


def test_images_from_deflated_shards_are_checked_against_the_catalog(tmp_path):
    options = {"encoding": "raw", "compression": "gzip", "split": "train=1", "task": "unlabelled"}
    for name, first in ("out", 0), ("other", 3):
        images = lay(tmp_path / f"{name}-images", {f"cat/{n}.jpg": photo(first + n) for n in range(3)})
        imagerecords.convert(images, tmp_path / name, **options)
    dataset = Dataset.open(tmp_path / "out")
    records, [shard] = dataset.catalog(), dataset.shards()
    stored = dataset.images.stored(records)
    assert len(set(stored) - {None}) == 3
    assert list(dataset.images.blobs.images(records.take([2, 0, 1, 0]))) == [stored[n] for n in (2, 0, 1, 0)]

    for content in (tmp_path / "other" / shard.path).read_bytes(), b"":
        (tmp_path / "out" / shard.path).write_bytes(gzip.compress(gzip.decompress(content)))
        assert dataset.images.stored(records) == [None] * 3
