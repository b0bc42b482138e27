"""The index of hashes, --dedupe, and copies in drawn splits."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

import imagerecords
from helpers import catalog, encode, lay, photo, shard_bytes, written
from imagerecords.dataset.catalog import connected
from imagerecords.stages import duplicates
from planting import COPIES, jpeg, scene


def flipped(hashes, most, rng):
    bits = [
        sum(1 << int(bit) for bit in rng.choice(64, rng.integers(most + 1), replace=False)) for _ in hashes
    ]
    return hashes ^ np.array(bits, np.uint64)


def test_the_index_finds_what_comparing_all_pairs_finds():
    rng = np.random.default_rng(0)
    seeds = rng.integers(0, 2**64, (2, 150), np.uint64).repeat(4, axis=1)
    coarse, fine = flipped(seeds[0], 4, rng), flipped(seeds[1], 6, rng)
    a, b = coarse.tolist(), fine.tolist()
    near = [
        (i, j)
        for i in range(len(a))
        for j in range(i)
        if (a[i] ^ a[j]).bit_count() <= duplicates.COARSE_BITS
        and (b[i] ^ b[j]).bit_count() <= duplicates.FINE_BITS
    ]
    expected = list(range(len(a)))
    for _ in range(4):
        for i, j in near:
            expected[i] = expected[j] = min(expected[i], expected[j])
    assert 100 < len(near) < 800
    assert (
        connected(len(a), duplicates.near_pairs(coarse, fine, np.zeros((len(a), 18), np.uint64))).tolist()
        == expected
    )


def test_a_crowd_of_like_hashes_is_one_set_and_costs_linear_work():
    rng = np.random.default_rng(0)
    zeros = np.zeros(20_000, np.uint64)
    pairs = list(
        duplicates.near_pairs(
            flipped(zeros, 2, rng), flipped(zeros, 3, rng), np.zeros((len(zeros), 18), np.uint64)
        )
    )
    assert sum(len(one) for one, _ in pairs) < 500 * len(zeros)
    assert not connected(len(zeros), pairs).any()


def dial(seed):
    """A lit disc that is the same in every image, but for a few faint scratches."""
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[-1:1:240j, -1:1:240j]
    light = 120 + 40 * x + 15 * y + 90 * np.exp(-60 * ((x - 0.5) ** 2 + (y + 0.1) ** 2))
    image = Image.fromarray((light * (np.hypot(x - 0.02, y + 0.03) < 0.9)).astype(np.uint8)).convert("RGB")
    for start in rng.uniform(60, 180, (14, 2)):
        ImageDraw.Draw(image, "RGBA").line([*start, *(start + rng.uniform(-40, 40, 2))], (0, 0, 0, 45))
    return image


def test_images_that_all_look_alike_are_no_copies_and_their_true_copies_are_found(tmp_path):
    files = {f"{number}.png": encode(dial(number), "PNG", compress_level=1) for number in range(200)}
    files |= {f"{number}.jpg": jpeg(dial(number)) for number in range(0, 200, 10)}
    imagerecords.convert(lay(tmp_path / "in", files), tmp_path / "out", task="unlabelled")
    coarse = np.array(list(written(tmp_path / "out", "coarse_hash").values()), np.uint64)
    assert np.median(duplicates.hamming_distance(coarse, coarse[0])) <= duplicates.COARSE_BITS
    sets = imagerecords.check(tmp_path / "out").findings["near_duplicates"].cases
    assert sorted(map(sorted, sets)) == sorted([f"{n}.jpg", f"{n}.png"] for n in range(0, 200, 10))


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    files = {}
    for number in range(16):
        picture, folder = scene(number, (200, 160)), "ab"[number % 2]
        files[f"{folder}/{number}.same.jpg"] = files[f"{folder}/{number}.best.jpg"] = jpeg(picture, 95)
        files |= {f"{folder}/{number}.{how}.jpg": COPIES[how](picture) for how in ("half", "quality_40")}
    return lay(tmp_path_factory.mktemp("copied"), files)


@pytest.mark.parametrize("group_by", [None, "near-duplicates"])
def test_near_duplicates_stay_together_unless_told_not_to(copied, tmp_path, group_by):
    apart = imagerecords.convert(copied, tmp_path, split="train=1,eval=1", group_by="none")
    assert "leaks" in apart.summary.findings and not apart.summary.grouped
    dataset = imagerecords.convert(copied, tmp_path, split="train=1,eval=1", group_by=group_by)
    assert dataset.summary.grouped == ["16 sets of copies (64 images)"]
    assert "leaks" not in dataset.summary.findings
    splits = {(path.split(".")[0], split) for path, split in written(tmp_path, "split").items()}
    assert (len(splits), dataset.summary.written) == (16, 64)


@pytest.mark.parametrize(("how", "kept"), [("exact", {"best", "half", "quality_40"}), ("near", {"best"})])
def test_dedupe_keeps_the_best_of_each(copied, tmp_path, how, kept):
    dataset = imagerecords.convert(copied, tmp_path, dedupe=how)
    assert {path.split(".")[1] for path in written(tmp_path, "split")} == kept
    assert (dataset.summary.written, dataset.summary.ignored) == (
        16 * len(kept),
        {"duplicate": 64 - 16 * len(kept)},
    )
    assert catalog(tmp_path)["a/0.same.jpg"]["detail"] == "a copy of a/0.best.jpg, which is kept"
    first = shard_bytes(tmp_path), (tmp_path / "report.html").read_bytes()
    imagerecords.convert(copied, tmp_path, dedupe=how)
    assert (shard_bytes(tmp_path), (tmp_path / "report.html").read_bytes()) == first


def test_dedupe_leaves_eval_whole_and_warns_of_a_lost_label(tmp_path):
    files = {
        "train/a/1.jpg": jpeg(scene(1)),
        "train/b/2.jpg": jpeg(scene(2)),
        "val/b/1.jpg": jpeg(scene(1), 40),
    }
    dataset = imagerecords.convert(lay(tmp_path / "in", files), tmp_path / "out", dedupe="near")
    assert written(tmp_path / "out", "split") == {"train/b/2.jpg": "train", "val/b/1.jpg": "eval"}
    assert "may have kept the wrong one" in dataset.summary.warnings[0]


def test_dedupe_without_copies_changes_nothing(tmp_path):
    images = lay(tmp_path / "in", ["a/1.jpg", "b/2.jpg"])
    assert imagerecords.convert(images, tmp_path / "out", dedupe="near").summary.written == 2


def test_arrays_can_be_grouped_too(tmp_path):
    pictures = [np.asarray(scene(n // 2, (64, 64)), np.float32) / (255 + n % 2) for n in range(40)]
    imagerecords.write_arrays(
        pictures, [0] * 40, tmp_path, split="train=1,eval=1", group_by="near-duplicates"
    )
    splits = list(written(tmp_path, "split").values())
    assert splits[::2] == splits[1::2]


@pytest.mark.parametrize("option", [{"dedupe": "near"}, {"group_by": "near-duplicates"}])
def test_near_duplicates_need_pixels(copied, tmp_path, option):
    with pytest.raises(imagerecords.UsageError, match="Leave --inspect header out"):
        imagerecords.convert(copied, tmp_path, inspect="header", **option)


def test_groups_that_shared_a_file_stay_together_without_it(tmp_path):
    files = {
        f"a/{pair}{side}_{n}.jpg": photo((pair, n and side))
        for pair in range(12)
        for side in "xy"
        for n in (0, 1)
    }
    options = {"path_pattern": r"/(?P<group>\w+)_", "split": "train=1,eval=1", "layout": "classes"}
    imagerecords.convert(lay(tmp_path / "in", files), tmp_path / "all", **options)
    imagerecords.convert(tmp_path / "in", tmp_path / "out", dedupe="exact", **options)
    kept = written(tmp_path / "out", "split")
    assert len(kept) == 36
    assert kept.items() <= written(tmp_path / "all", "split").items()
