import hashlib
from fractions import Fraction

import numpy as np
import pytest

import imagerecords
from helpers import lay, photo, written
from imagerecords.api import conversion
from imagerecords.options import Options
from imagerecords.stages import plan
from imagerecords.stages import splits as splitting

PETS = [f"{name}/{i}.jpg" for name in ("cat", "dog") for i in range(40)]


def splits(images, out, **options):
    imagerecords.convert(images, out, **options)
    return written(out, "split")


def test_the_formula_never_changes():
    keys = [hashlib.sha256(bytes([n])).digest() for n in range(12)]
    assert splitting.positions(keys[:2], 0).tolist() == [0x3A37D7C7B7E06216, 0x873BF46B538C6B7E]
    assert splitting.positions(keys[:2], 7).tolist() == [0x4CE8B518851494CC, 0x562F1550919D43EF]
    shares = {"train": Fraction(2), "eval": Fraction(1), "test": Fraction(1)}
    assert splitting.by_threshold(keys, shares, 0).tolist() == [0, 1, 2, 1, 2, 0, 1, 0, 1, 2, 0, 0]


def test_splits_follow_the_documented_formula(tmp_path):
    def expected(path):
        digest = hashlib.sha256((5).to_bytes(8, "big") + hashlib.sha256(photo(path)).digest()).digest()
        return "train" if int.from_bytes(digest[:8], "big") < 2**64 * 8 // 10 else "eval"

    assert splits(lay(tmp_path / "in", PETS), tmp_path / "out", split_seed=5) == {
        p: expected(p) for p in PETS
    }


def test_shares_agree_however_they_are_typed(tmp_path):
    images = lay(tmp_path / "in", PETS)
    spellings = [
        "train=8,eval=1,test=1",
        "Test=10%, val=10%, train=80%",
        {"eval": 0.1, "test": 0.1, "train": 0.8},
    ]
    first, *others = [splits(images, tmp_path / "out", split=spelling) for spelling in spellings]
    assert set(first.values()) == {"train", "eval", "test"}
    assert others == [first, first]


def test_given_splits_are_kept_and_split_divides_train(tmp_path):
    images = lay(tmp_path / "in", [f"train/{path}" for path in PETS] + ["test/cat/0.jpg"])
    assert set(splits(images, tmp_path / "out").values()) == {"train", "test"}
    divided = splits(images, tmp_path / "out", split="train=1,eval=1")
    assert divided.pop("test/cat/0.jpg") == "test"
    assert set(divided.values()) == {"train", "eval"}


def test_for_training_an_eval_split_is_drawn(tmp_path):
    images = lay(tmp_path / "in", [f"train/{path}" for path in PETS])
    assert list(conversion.run(images, tmp_path / "out", Options(), for_training=True).splits) == [
        "train",
        "eval",
    ]


def test_an_empty_split_warns_and_stops_training(tmp_path):
    images = lay(tmp_path / "in", {"cat/1.jpg": photo(0), "dog/1.jpg": photo(0) + b"\0"})
    assert "is empty" in imagerecords.convert(images, tmp_path / "out").summary.warnings[0]
    with pytest.raises(imagerecords.DataError, match="is empty"):
        conversion.run(images, tmp_path / "out", Options(), for_training=True)


def test_copies_that_are_kept_across_given_splits_are_reported(tmp_path):
    files = {"train/cat/1.jpg": photo(1), "train/dog/2.jpg": photo(2), "val/cat/3.jpg": photo(1)}
    dataset = imagerecords.convert(lay(tmp_path / "in", files), tmp_path / "out", dedupe="none")
    (warning,) = dataset.summary.warnings
    assert "'train/cat/1.jpg' and 'val/cat/3.jpg'" in warning


@pytest.mark.parametrize(
    ("megabytes", "shards"), [(10, 1), (127, 1), (1000, 15), (20_000, 128), (512_000, 500)]
)
def test_default_shards_are_between_64_mib_and_1_gib(megabytes, shards):
    bounds = plan.shard_bounds(np.full(megabytes * 16, 1 << 16), None)
    assert len(bounds) == shards
    assert bounds[-1].stop == megabytes * 16
