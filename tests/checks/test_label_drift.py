"""What counts as a difference from the baseline. test_gate.py runs the checks in a pipeline."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest

import imagerecords
from helpers import lay
from imagerecords.checks import baseline
from imagerecords.checks.baseline import Baseline
from imagerecords.checks.batch import Batch
from imagerecords.checks.comparison import compare_profiles
from imagerecords.dataset.manifest import ImageInfo
from imagerecords.storage import Location

IMAGE = ImageInfo(
    encoding="original", height=None, width=None, channels=3, dtype="uint8", value_range=[0, 255]
)


def profile(counts, names="abc", **changes):
    plain = baseline.Profile(
        task="classification",
        class_names=list(names)[: len(counts)],
        image=IMAGE,
        num_labelled=sum(counts),
        counts=list(counts),
        target_edges=[],
    )
    return replace(plain, **changes)


def failed(before, after):
    measured = compare_profiles(before, after, max_drift=0.05)
    return [figure.check for figures, _ in measured for figure in figures if figure.is_over]


@pytest.mark.parametrize(
    ("before", "after", "checks"),
    [
        ([10, 10], [7, 3], []),
        ([1000, 1000], [700, 300], ["drift"]),
        ([500_000, 500_000], [520_000, 480_000], []),
        ([100, 100], [100, 100, 900], ["new_class"]),
        ([100, 100, 900], [100, 100, 0], ["vanished_class"]),
        ([100, 100, 0], [100, 100, 0], []),
    ],
)
def test_drift_needs_both_a_large_change_and_enough_images(before, after, checks):
    assert failed(profile(before), profile(after)) == checks


@pytest.mark.parametrize(("classes", "size"), [(2, 30), (200, 1000)])
def test_clean_samples_pass(classes, size):
    rng = np.random.default_rng(1)
    shares, names = rng.dirichlet(np.ones(classes) * 3), [str(n) for n in range(classes)]
    pairs = [[profile(rng.multinomial(size, shares).tolist(), names) for _ in "12"] for _ in range(60)]
    assert sum("drift" in failed(*pair) for pair in pairs) <= 1


def test_multi_label_drift_is_judged_per_image():
    before = profile([100, 100], task="multilabel", num_labelled=1000)
    assert failed(before, replace(before, counts=[110, 95])) == []
    assert failed(before, replace(before, counts=[400, 400])) == ["drift"]


def test_ids_and_task_must_hold():
    assert failed(profile([5, 5]), profile([5, 5], names="ba")) == ["class_ids"]
    assert failed(profile([5, 5]), profile([5, 5], task="multilabel")) == ["class_ids"]


def test_a_size_is_held_only_if_the_baseline_had_one():
    mixed, fixed = profile([5, 5]), profile([5, 5], image=replace(IMAGE, height=8, width=8))
    assert (failed(mixed, fixed), failed(fixed, mixed)) == ([], ["shape"])
    assert failed(mixed, profile([5, 5], image=replace(IMAGE, channels=1))) == ["shape"]


def test_regression_targets_drift_between_the_baselines_deciles(tmp_path):
    images = lay(tmp_path / "in", [f"{i}.jpg" for i in range(100)])
    for name, shift in (("before", 0), ("same", 0.5), ("after", 60)):
        labels = {f"{i}.jpg": i + shift for i in range(100)}
        imagerecords.convert(images, tmp_path / name, labels=labels, task="regression")
    before = Batch.of_dataset(tmp_path / "before").as_baseline().profile
    same, after = (
        Batch.of_dataset(tmp_path / name).as_baseline(before.target_edges).profile
        for name in ("same", "after")
    )
    assert (failed(before, same), failed(before, after)) == ([], ["drift"])


def test_saving_again_keeps_an_edited_schema_and_replaces_an_untouched_one(tmp_path):
    folder = Location.of(tmp_path)
    assert [baseline.save(folder, Baseline(profile([1, 2])), schema) for schema in (b"1", b"2")] == [
        False,
        False,
    ]
    assert baseline.read_schema(folder) == b"2"
    (tmp_path / "schema.pbtxt").write_text("mine")
    assert [baseline.save(folder, Baseline(profile([3, 4])), schema) for schema in (b"mine", b"4")] == [
        True,
        True,
    ]
    assert (baseline.read_schema(folder), baseline.read_profile(folder).counts) == (b"mine", [3, 4])


@pytest.mark.parametrize(
    ("changes", "place"),
    [
        ({"counts": [4, -1]}, "$.counts[1]"),
        ({"counts": [0.5, 4]}, "$.counts[0]"),
        ({"counts": [True, 4]}, "$.counts[0]"),
        ({"num_labelled": -1}, "$.num_labelled"),
        ({"class_names": [[], "b"]}, "$.class_names[0]"),
        ({"image": asdict(IMAGE) | {"channels": "3"}}, "$.image.channels"),
    ],
)
def test_a_bad_value_in_a_baseline_is_refused_by_its_place(tmp_path, changes, place):
    (tmp_path / "baseline.json").write_text(json.dumps(asdict(profile([3, 4])) | changes))
    with pytest.raises(imagerecords.DataError, match="is damaged") as refusal:
        baseline.read_profile(Location.of(tmp_path))
    assert place in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_baseline_is_read_as_an_editor_or_a_later_release_saves_it(tmp_path, encoding):
    saved = profile([3, 4], names="éb")
    text = json.dumps(asdict(saved) | {"later": 1}, ensure_ascii=False)
    (tmp_path / "baseline.json").write_text(text, encoding)
    assert baseline.read_profile(Location.of(tmp_path)) == saved
