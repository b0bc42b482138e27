"""`augment=`, `balance=`, `normalize=`, and lists and slices of splits."""

from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import imagerecords
from annotated import Converted, coco, extent, patch
from helpers import card, difference, encode, lay, photo
from imagerecords import UsageError

pytestmark = pytest.mark.slow


def written(out, labels, **options):
    images = np.random.default_rng(0).integers(0, 256, (len(labels), 8, 8, 3), np.uint8)
    imagerecords.write_arrays(images, labels, out, **{"split": "train=1"} | options)
    return out


def labels_of(*arguments, **options):
    return [label.tolist() for _, label in imagerecords.load(*arguments, **options).as_numpy_iterator()]


def images_of(out, **options):
    return np.array([image for image, _ in imagerecords.load(out, "train", **options).as_numpy_iterator()])


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    files = {f"{n % 2}/{n}.jpg": photo(n, (90 + 40 * n, 300 - 20 * n)) for n in range(10)}
    files["0/card.png"] = encode(card(), "PNG")
    return Converted(tmp_path_factory.mktemp("photos"), files, split="train=1").out


def test_changes_are_seeded_and_new_in_each_epoch(photos):
    options = {"size": (16, 24), "augment": True, "shuffle": False, "epochs": 2}
    first, again, other = (images_of(photos, seed=seed, **options) for seed in (1, 1, 2))
    assert (first.shape, first.dtype) == ((22, 16, 24, 3), np.uint8)
    assert np.array_equal(first, again)
    assert min(map(difference, first, other)) > 1
    assert min(map(difference, first[:11], first[11:])) > 1


@pytest.mark.parametrize(
    "options", [{"augment": True}, {"balance": True}, {"augment": True, "balance": True}]
)
def test_a_checkpoint_resumes_with_the_same_pixels(photos, tmp_path, options):
    first, second = (
        iter(imagerecords.load(photos, "train", size=(8, 8), batch_size=4, epochs=None, **options))
        for _ in range(2)
    )
    for _ in range(4):
        next(first)
    saved = tf.train.Checkpoint(iterator=first).save(str(tmp_path / "checkpoint"))
    tf.train.Checkpoint(iterator=second).restore(saved).assert_consumed()
    for _ in range(7):
        assert np.array_equal(next(first)[0], next(second)[0])


@pytest.mark.parametrize(("name", "axis"), [("flip", 2), ("flip_vertical", 1)])
def test_a_flip_has_the_chance_that_was_given(tmp_path, name, axis):
    out = written(tmp_path, [0, 1] * 100)
    plain, always, some = (images_of(out, shuffle=False, augment=each) for each in (False, {name: 1}, [name]))
    assert np.array_equal(always, np.flip(plain, axis))
    assert 75 < sum(map(np.array_equal, some, plain)) < 125


def test_colour_changes_stay_within_their_strength_and_spare_alpha(tmp_path):
    images = np.full((50, 4, 4, 4), 100, np.uint8)
    imagerecords.write_arrays(images, [0, 1] * 25, tmp_path, split="train=1", channels=4, dedupe="none")
    changed = images_of(tmp_path, augment={"colour": 0.3})
    assert (changed[..., 3] == 100).all()
    assert 70 <= changed[..., :3].min() < 80 and 120 < changed[..., :3].max() <= 130


@pytest.mark.parametrize(
    ("format", "scale", "encoding"),
    [("JPEG", 1, None), ("JPEG", 12, None), ("PNG", 1, None), ("PNG", 1, "raw")],
)
@pytest.mark.parametrize("task", ["instances", "segmentation"])
def test_boxes_and_masks_stay_on_their_object(tmp_path, task, format, scale, encoding):
    """The larger JPEG is decoded at a reduced scale."""
    box, size = [side * scale for side in (12, 6, 36, 22)], (80 * scale, 40 * scale)
    picture = Image.fromarray(patch(255, (12, 6, 36, 22))).resize(size, Image.Resampling.NEAREST)
    name = f"1.{format.lower()}"
    files = {name: encode(picture, format, quality=98), "coco.json": coco({name: [("cat", *box)]}, size=size)}
    out = Converted(tmp_path, files, task=task, split="train=1", encoding=encoding).out
    augment, seen = {"crop": 0.1, "flip": True, "flip_vertical": True}, Counter()
    epochs = imagerecords.load(out, "train", size=(48, 48), augment=augment, epochs=60)
    for image, found in epochs.as_numpy_iterator():
        is_bright = image[..., 0] > 127
        mask = found["masks"].any(axis=0) if task == "instances" else found[..., 0] > 0
        assert np.mean(mask != is_bright) < 0.04
        seen[bool(is_bright.any())] += 1
        if task == "instances" and is_bright.sum() > 100:
            np.testing.assert_allclose(found["boxes"], [extent(is_bright)], atol=1.6)
        elif task == "instances" and image.max() < 20:
            assert len(found["boxes"]) == len(found["labels"]) == len(found["masks"]) == 0
    assert seen[True] > 20 and seen[False] > 3


def test_balance_evens_out_the_classes_in_a_pass_of_the_usual_length(tmp_path):
    out = written(tmp_path, [0] * 900 + [1] * 90 + [2] * 10)
    batches = imagerecords.load(out, "train", batch_size=50, balance=True)
    labels = np.concatenate([labels for _, labels in batches])
    assert len(labels) == 50 * len(batches) == 1000
    assert all(250 < each < 420 for each in np.bincount(labels))
    assert all(len(set(batch)) == 3 for batch in labels.reshape(-1, 50))


def test_several_labels_get_weights_and_balance(tmp_path):
    names = [f"{n}.jpg" for n in range(60)]
    rows = [f"{name},{'common|rare' if n < 6 else 'common'}" for n, name in enumerate(names)]
    lay(tmp_path / "in", names)
    table = {"metadata.csv": "\n".join(["file_name,label", *rows])}
    made = Converted(tmp_path, table, label_separator="|", split="train=1")
    weights = made.info.class_weights()
    assert weights[1] == pytest.approx(10 * weights[0])
    assert np.mean(labels_of(made.out, "train", balance=True, epochs=5), axis=0)[1] > 0.35


@pytest.mark.parametrize("value_range", [None, (-1, 1)])
def test_normalize_takes_the_training_images_own_figures(tmp_path, value_range):
    images = np.random.default_rng(0).integers((0, 100, 200), (20, 200, 256), (40, 8, 8, 3)).astype(np.uint8)
    imagerecords.write_arrays(images, [0, 1] * 20, tmp_path, split="train=1")
    values = images_of(tmp_path, normalize=True, value_range=value_range).reshape(-1, 3)
    np.testing.assert_allclose([values.mean(axis=0), values.std(axis=0)], [[0] * 3, [1] * 3], atol=0.02)


def test_normalize_takes_given_figures(tmp_path):
    out = written(tmp_path, [0, 1])
    given = images_of(out, value_range=(0, 1), normalize=([0.1, 0.2, 0.3], 0.5))
    np.testing.assert_allclose(given, (images_of(out) / 255 - [0.1, 0.2, 0.3]) / 0.5, atol=1e-6)


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_slices_cut_the_stored_order_and_lists_join_splits(tmp_path, compression):
    out = written(tmp_path, range(50), split="train=0.8,eval=0.2", shard_size="3KiB", compression=compression)
    train, evaluation = (labels_of(out, name, shuffle=False) for name in ("train", "eval"))
    tenth = round(len(train) / 10)
    for split, expected in [
        ("train[:10%]", train[:tenth]),
        ("train[10%:]", train[tenth:]),
        ("train[-5:]", train[-5:]),
        ("train[3:17]", train[3:17]),
        (["eval", "train[:2]"], evaluation + train[:2]),
        ("train+eval", train + evaluation),
    ]:
        assert labels_of(out, split, shuffle=False) == expected
        assert sorted(labels_of(out, split, shuffle=True)) == sorted(expected)
        assert len(imagerecords.load(out, split)) == len(expected)


@pytest.mark.parametrize(
    ("split", "options", "message"),
    [
        ("train[10]", {}, r"Write one as train\[:10%\]"),
        ("train[:110%]", {}, "is no slice"),
        ([], {}, "list of splits is empty"),
        ("train", {"augment": ["rotate"]}, "some of 'crop'"),
        ("train", {"augment": True}, "needs a size"),
        ("train", {"normalize": ([0.5] * 3, [0.2] * 3)}, r"Add value_range=\(0, 1\)"),
        ("train", {"normalize": ([9, 9], [1, 1])}, "one for each of 3 channels"),
        ("train", {"normalize": ([9], [0])}, "standard deviations"),
    ],
)
def test_what_cannot_be_done_is_refused(photos, split, options, message):
    with pytest.raises(UsageError, match=message):
        imagerecords.load(photos, split, **options)
