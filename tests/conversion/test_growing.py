"""An image that OUT holds keeps its split, whatever is linked to it later."""

import hashlib
import io
import re
from collections import Counter

import pytest
from PIL import Image

import imagerecords
from helpers import encode, lay, photo, shard_bytes, written
from imagerecords import DataError

OLD = {f"{'ab'[n % 2]}/{n}.jpg": photo(n, (96, 64)) for n in range(60)}
NEAR = {
    path.replace(".jpg", "-copy.png"): encode(Image.open(io.BytesIO(data)), "PNG")
    for path, data in OLD.items()
}


def variants(turn):
    return {
        f"{'ab'[n % 2]}/{n}_jpg.rf.{hashlib.md5(photo((n, turn))).hexdigest()}.jpg": photo((n, turn))
        for n in range(60)
    }


def patients(ids):
    return {"people.csv": "file_name,patient_id\n" + "".join(f"{path},{id}\n" for path, id in ids.items())}


def splits(images, out, **options):
    imagerecords.convert(images, out, **options)
    return written(out, "split")


ORIGINALS = {path: f"P{n}" for n, path in enumerate(OLD)}
GROWTH = {
    "near copies": (OLD, NEAR),
    "variants": (variants(0), variants(1)),
    "variants of copies": (OLD, dict(zip(variants(0), OLD.values(), strict=True))),
    "first groups": (OLD, patients(ORIGINALS)),
    "linking groups": (
        OLD | patients(ORIGINALS),
        NEAR | patients(ORIGINALS | {path: f"A{n}" for n, path in enumerate(NEAR)}),
    ),
}


@pytest.mark.parametrize("kind", GROWTH)
@pytest.mark.parametrize("options", [{}, {"resplit": True, "split": "train=2,eval=1,test=1"}])
def test_new_images_join_the_old_and_never_move_them(tmp_path, kind, options):
    (first, more), images, out = GROWTH[kind], tmp_path / "in", tmp_path / "out"
    before = splits(lay(images, first), out, **options)
    grown = splits(lay(images, more), out, **options)
    assert before.items() <= grown.items()
    sides = {(re.search(r"\d+", path)[0], split) for path, split in grown.items()}
    assert len(sides) == len(before)
    assert splits(images, out, **options) == splits(images, out, **options) == grown
    assert (splits(images, tmp_path / "fresh", **options) == grown) == (kind == "variants")


@pytest.fixture
def grown(tmp_path):
    """The images, OUT and its splits, which near copies have made other than those of a new OUT."""
    images, out = lay(tmp_path / "in", OLD), tmp_path / "out"
    imagerecords.convert(images, out)
    return images, out, splits(lay(images, NEAR), out)


def test_a_copy_keeps_its_side_once_the_original_is_gone_and_it_is_relabelled(grown):
    images, out, before = grown
    for path in OLD:
        (images / path).unlink()
    assert splits(images, out).items() <= before.items()
    (images / "a").rename(images / "c")
    assert splits(images, out, size="16x16") == {path.replace("a/", "c/"): before[path] for path in NEAR}


@pytest.mark.parametrize(
    "options",
    [
        {"replace": True},
        {"resplit": True},
        {"split_seed": 1},
        {"stratify": True},
        {"group_by": "none"},
        {"path_pattern": r"(?P<label>[ab])/(?P<group>\d)"},
    ],
)
def test_another_draw_is_that_of_a_new_folder(grown, tmp_path, options):
    images, out, _ = grown
    for folder in (out, tmp_path / "fresh"):
        imagerecords.convert(images, folder, **options)
    assert shard_bytes(out) == shard_bytes(tmp_path / "fresh")


@pytest.mark.parametrize("shares", ["train=8,eval=1,test=1", "train=85,eval=15"])
def test_other_shares_take_nothing_from_a_train_that_does_not_shrink(grown, shares):
    images, out, before = grown
    after = splits(images, out, split=shares)
    assert {after[path] for path in before if before[path] == "train"} == {"train"}
    assert len(set(after.values())) == shares.count("=")


def test_splits_that_were_given_do_not_bind_a_draw(tmp_path):
    images = lay(lay(tmp_path / "in", ["val/a/0.jpg"]) / "train", OLD)
    imagerecords.convert(images.parent, tmp_path / "out")
    assert splits(images, tmp_path / "out") == splits(images, tmp_path / "fresh")


def test_a_link_between_two_splits_moves_no_image_out_of_train(tmp_path):
    images, out = lay(tmp_path / "in", OLD), tmp_path / "out"
    before = splits(images, out)
    train, held_out = ([path for path in OLD if before[path] == name] for name in ("train", "eval"))
    lay(images, patients(ORIGINALS | {held_out[n]: ORIGINALS[train[n]] for n in range(3)}))
    assert "Moved 3 images" in "".join(imagerecords.convert(images, out).summary.warnings)
    assert written(out, "split") == before | dict.fromkeys(held_out[:3], "train")


@pytest.mark.parametrize("way_out", [{"split_seed": 1}, {"replace": True}])
def test_groups_that_would_take_most_of_eval_are_refused(tmp_path, way_out):
    images, out, shares = lay(tmp_path / "in", OLD), tmp_path / "out", {"split": "train=1,eval=1"}
    imagerecords.convert(images, out, **shares)
    lay(images, patients({path: f"P{n // 5}" for n, path in enumerate(OLD)}))
    with pytest.raises(DataError, match="few would be left to score on"):
        imagerecords.convert(images, out, **shares)
    assert imagerecords.convert(images, out, **shares, **way_out).splits["eval"].num_examples >= 10


@pytest.mark.parametrize("shares", ["train=5,eval=3,test=2", "train=6,eval=4", "train=4,eval=6"])
def test_other_shares_are_met_though_groups_have_come_since_the_draw(tmp_path, shares):
    many = {f"{'ab'[n % 2]}/{n}.jpg": photo(n) for n in range(400)}
    images, out = lay(tmp_path / "in", many), tmp_path / "out"
    before = splits(images, out, split="train=5,eval=5")
    lay(images, patients({path: f"P{n}" for n, path in enumerate(many)}))
    after = splits(images, out, split=shares)
    sizes = Counter(after.values())
    for name, tenths in re.findall(r"(\w+)=(\d)", shares):
        assert sizes[name] == pytest.approx(40 * int(tenths), abs=25)
    was_in_train, is_in_train = ({path for path in each if each[path] == "train"} for each in (before, after))
    assert was_in_train <= is_in_train or is_in_train <= was_in_train
    assert splits(images, out, split=shares) == after


@pytest.mark.parametrize("shares", ["train=5,eval=3,test=2", "train=9,eval=1", "eval=1,test=1"])
def test_other_shares_give_images_without_links_the_splits_of_a_new_folder(tmp_path, shares):
    images, out = lay(tmp_path / "in", OLD), tmp_path / "out"
    imagerecords.convert(images, out)
    assert splits(images, out, split=shares) == splits(images, tmp_path / "fresh", split=shares)


@pytest.mark.parametrize(
    "options", [{"folds": 3}, {"dedupe": "near"}, {"sample": "50%"}, {"inspect": "header"}]
)
def test_splits_hold_under_other_options_and_in_a_moved_folder(grown, tmp_path, options):
    images, out, before = grown
    assert splits(images.rename(tmp_path / "moved"), out, **options).items() <= before.items()
