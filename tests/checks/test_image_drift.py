"""Image statistics, and `check --baseline`, which holds images to them without TFX."""

import json
import re
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import imagerecords
from audits import words
from helpers import encode, lay
from imagerecords.checks import content, shifts
from imagerecords.checks.batch import Batch
from imagerecords.cli import main
from planting import SHIFTS, jpeg, scene


def warm_scene(seed):
    return Image.blend(scene(seed, (120, 90)), Image.new("RGB", (120, 90), (230, 130, 30)), 0.25)


def batch(folder, first, change=lambda picture: picture, size=60, save=jpeg):
    seeds = range(first, first + size)
    return lay(folder, {f"{'ab'[seed % 2]}/{seed}.jpg": save(change(warm_scene(seed))) for seed in seeds})


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    home = tmp_path_factory.mktemp("pictures")
    imagerecords.check(batch(home / "trusted", 0), save_baseline=home / "baseline")
    return home / "baseline"


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("word", SHIFTS)
def test_a_shift_fails_and_is_named(saved, tmp_path, word):
    with pytest.raises(imagerecords.DataError, match=rf"pictures: .*{word}: median [a-z ]+ \d+ to -?\d+"):
        imagerecords.check(batch(tmp_path, 100, SHIFTS[word]), baseline=saved, check="shape=off")


def test_a_clean_batch_passes_and_the_summary_says_what_was_not_checked(saved, tmp_path):
    done = command("check", batch(tmp_path, 100), "--baseline", saved)
    assert done.exit_code == 0
    assert (
        "The data passes the checks that could be made.\n"
        "Not checked: content. The baseline has no vectors, so images of other things pass unseen."
    ) in done.stdout
    assert "Not checked: schema." in done.stdout


def test_checks_that_pass_give_their_figures_and_limits(saved, tmp_path):
    call = "check", batch(tmp_path / "in", 100), "--baseline", saved, "--fail-on", "dark=10%"
    page, text = tmp_path / "report.html", command(*call).stdout
    found = json.loads(command(*call, "--check", "shape=off", "--json", "--report", page).stdout)

    figures = found["baseline"]["figures"]
    assert {each["check"] for each in figures} == {
        *("pictures", "class_ids", "new_class", "vanished_class", "drift")
    }
    assert {each["measure"] for each in figures} == {*shifts.MEASURES, "source_format", ""}
    assert all(each["value"] <= each["limit"] for each in figures)
    assert [(each["check"], each["value"], each["limit"]) for each in found["limits"]] == [("dark", 0, 6)]
    drift = f"drift {figures[-1]['value']:.1%} {figures[-1]['limit']:.1%}"
    for shown in (" ".join(text.split()), words(page.read_text(), "baseline")):
        assert drift in shown
    assert "dark 0 6" in words(page.read_text(), "limits")


def test_an_unlabelled_batch_is_shown_without_splits(saved, tmp_path):
    images, page = batch(tmp_path / "in", 100), tmp_path / "report.html"
    done = command("check", images, "--baseline", saved, "--task", "unlabelled", "--report", page)
    assert re.search(r"Checked +60 images\n", done.stdout)
    assert not re.search(r">(Splits|train|eval)<", page.read_text())


def test_another_format_is_a_shift(saved, tmp_path):
    images = batch(tmp_path, 100, save=lambda picture: encode(picture, "PNG"))
    with pytest.raises(imagerecords.DataError, match="in another format: PNG from 0% to 100%"):
        imagerecords.check(images, baseline=saved)


def test_a_warning_passes_and_the_report_shows_both_sides(saved, tmp_path):
    images, page = batch(tmp_path / "in", 100, SHIFTS["darker"]), tmp_path / "report.html"
    checked = imagerecords.check(images, baseline=saved, check="pictures=warn", report=page)

    assert [each.check for each in checked.baseline.warnings] == ["pictures"]
    html = page.read_text()
    assert re.search(
        "Warns pictures The images are darker.*From the baseline From this", words(html, "baseline")
    )
    assert html[html.index('id="baseline"') : html.index('id="overview"')].count("<img") == 32


def test_a_failed_check_saves_no_baseline(saved, tmp_path):
    images = batch(tmp_path / "in", 100, SHIFTS["darker"])
    assert command("check", images, "--baseline", saved, "--save-baseline", tmp_path / "next").exit_code == 1
    assert not (tmp_path / "next").exists()


def test_an_unlabelled_batch_is_held_to_a_labelled_baseline(saved, tmp_path):
    for name, change in (("clean", lambda picture: picture), ("dark", SHIFTS["darker"])):
        lay(tmp_path / name, {f"{seed}.jpg": jpeg(change(warm_scene(seed))) for seed in range(100, 160)})
    assert "--task unlabelled" in command("check", tmp_path / "clean", "--baseline", saved).stderr

    clean, dark = (
        command("check", tmp_path / name, "--baseline", saved, "--task", "unlabelled")
        for name in ("clean", "dark")
    )
    assert (clean.exit_code, dark.exit_code) == (0, 1)
    assert (
        "Not checked: class_ids, new_class, vanished_class, drift. This batch has no labels." in clean.stdout
    )


def test_the_labels_are_checked_too_with_the_baselines_ids(saved, tmp_path):
    images = lay(batch(tmp_path, 100), {"Aa/1.jpg": jpeg(warm_scene(999))})
    checked = imagerecords.check(images, baseline=saved, check="new_class=warn")
    assert checked.dataset.class_names == ["a", "b", "Aa"]
    assert [each.check for each in checked.baseline.warnings] == ["new_class"]


def test_a_baseline_of_the_first_release_works_and_says_what_it_lacks(saved, tmp_path):
    old = shutil.copytree(saved, tmp_path / "old", ignore=shutil.ignore_patterns("sample.parquet"))
    stored = json.loads((old / "baseline.json").read_text())
    lay(
        old,
        {
            "baseline.json": json.dumps(
                {k: stored[k] for k in stored.keys() - {"pictures", "formats", "backbone"}}
            )
        },
    )

    done = command("check", batch(tmp_path / "in", 100, SHIFTS["darker"]), "--baseline", old)
    assert done.exit_code == 0
    assert "Not checked: pictures. The baseline is from a release that did not measure images." in done.stdout


def test_a_batch_too_small_to_judge_is_said_to_be_and_fails_a_check_that_is_demanded(saved, tmp_path):
    images = batch(tmp_path, 100, SHIFTS["darker"], size=4)
    assert "Not checked: pictures. There are too few" in command("check", images, "--baseline", saved).stdout
    for check in ("pictures", "content"):
        with pytest.raises(imagerecords.DataError, match=f"{check}: It cannot be checked"):
            imagerecords.check(images, baseline=saved, check={check: "fail"})


def test_a_baseline_is_not_replaced_by_one_without_labels(saved, tmp_path):
    with pytest.raises(imagerecords.UsageError, match="has labels, and this data none"):
        imagerecords.check(batch(tmp_path, 100, size=2), task="unlabelled", save_baseline=saved)


def test_a_damaged_sample_is_named(saved, tmp_path):
    damaged = lay(shutil.copytree(saved, tmp_path / "baseline"), {"sample.parquet": b"PAR1"})
    with pytest.raises(imagerecords.DataError, match=r"sample\.parquet is damaged"):
        imagerecords.check(tmp_path, baseline=damaged)


@pytest.mark.parametrize("options", [{}, {"encoding": "raw", "compression": "gzip", "shard_size": "200k"}])
def test_a_finished_dataset_measures_as_its_images_do(saved, tmp_path, options):
    imagerecords.convert(batch(tmp_path / "in", 0), tmp_path / "out", **options)
    found = Batch.of_dataset(tmp_path / "out").as_baseline().profile.pictures
    expected = json.loads((saved / "baseline.json").read_text())["pictures"]
    for name in ("brightness", "warmth", "sharpness"):
        assert found[name].quantiles == pytest.approx(expected[name]["quantiles"], abs=2)


def distribution(values):
    middles = np.sort(values)[(2 * np.arange(50) + 1) * len(values) // 100]
    return {"brightness": shifts.Distribution(len(values), middles.tolist())}


def test_a_shift_must_be_both_large_and_beyond_chance():
    rng = np.random.default_rng(0)

    def moved(size, levels, spread=30, share=1):
        after = rng.normal(120, spread, size) - levels * (np.arange(size) < share * size)
        return shifts.describe_shifts(
            shifts.measure_shifts(distribution(rng.normal(120, spread, size)), distribution(after))
        )

    assert not any(moved(size, 0) for size in (5, 30, 200, 10_000) for _ in range(100))
    assert [bool(each) for each in (moved(5, 40), moved(500, 40), moved(100_000, 8, spread=1))] == [
        False,
        True,
        False,
    ]
    assert moved(1000, 80, spread=5, share=0.3)[0].startswith("darker: lowe")


def has_changed(baseline, vectors):
    known = content.Familiarity(baseline)
    return known.judge(known.score(vectors)).is_over


def test_other_subjects_are_strangers_and_more_of_the_same_are_not():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(6, 64))

    def vectors(subjects):
        found = centres[rng.choice(subjects, 300)] + rng.normal(size=(300, 64))
        return (found / np.linalg.norm(found, axis=1, keepdims=True)).astype(np.float16)

    known = np.vstack([vectors([0, 1, 2]), vectors([4])[:2]])  # Two strays do not make their kind familiar.
    batches = vectors([0, 1, 2]), vectors([0]), vectors([0, 4]), vectors([4, 5])
    assert [has_changed(known, each) for each in batches] == [False, False, True, True]

    few = [(vectors([0, 1, 2])[:200], vectors([0, 1, 2])[:100], vectors([5])[:25]) for _ in range(50)]
    assert sum(has_changed(known, clean) for known, clean, _ in few) <= 1
    assert all(has_changed(known, np.vstack([clean[:75], strangers])) for known, clean, strangers in few)


@pytest.mark.parametrize(
    "options", [{}, {"size": "20x20", "resize": "pad"}, {"channels": 1}, {"encoding": "raw"}]
)
def test_info_gives_the_mean_and_spread_of_what_the_reader_gives(tmp_path, options):
    info = imagerecords.convert(batch(tmp_path / "in", 0, size=20), tmp_path / "out", **options)
    for name, split in imagerecords.info(tmp_path / "out").splits.items():
        pixels = np.array(
            [image for image, _ in imagerecords.load(tmp_path / "out", name).as_numpy_iterator()]
        )
        assert split.channel_means == pytest.approx(pixels.mean(axis=(0, 1, 2)), abs=0.5)
        assert split.channel_stds == pytest.approx(pixels.std(axis=(0, 1, 2)), abs=0.5)
    assert imagerecords.convert(tmp_path / "in", tmp_path / "out", **options) == info


def test_arrays_are_measured_in_their_own_values_and_a_gap_is_passed_over(tmp_path):
    arrays = np.random.default_rng(0).normal([-5, 0, 900, 1, 2], [1, 2, 30, 1, 1], (30, 16, 16, 5))
    arrays[0, 0, 0, 0] = np.nan
    train = imagerecords.write_arrays(arrays, [0, 1] * 15, tmp_path, split="train=1").splits["train"]
    assert train.channel_means == pytest.approx(np.nanmean(arrays, axis=(0, 1, 2)), rel=1e-4)
    assert train.channel_stds == pytest.approx(np.nanstd(arrays, axis=(0, 1, 2)), rel=1e-4)


def test_reading_only_headers_measures_no_channels(tmp_path):
    info = imagerecords.convert(
        lay(tmp_path / "in", ["a/1.jpg", "b/1.jpg"]), tmp_path / "out", inspect="header"
    )
    assert {split.channel_means for split in info.splits.values()} == {None}
