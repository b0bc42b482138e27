"""`imagerecords check`."""

import json
import os

import pytest

import imagerecords
from helpers import cli, lay, photo
from imagerecords.api.run import scan_and_inspect
from imagerecords.options import Options
from imagerecords.runners.progress import Progress
from imagerecords.stages.inputs import open_temporary_job
from planting import FAULTS, jpeg, scene

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    files = {
        f"{s}/{c}/{n}.jpg": jpeg(scene([len(s), ord(c), n]))
        for s in ("train", "val")
        for c in "ab"
        for n in range(5)
    }
    files |= {
        "val/a/leak\x1b[2J.jpg": jpeg(scene([5, ord("a"), 0]), 60),
        "train/b/dark.jpg": FAULTS["dark"](scene(1)),
    }
    files |= {f"train/b/cut{n}.jpg": jpeg(scene(n))[:900] for n in range(11)}
    return lay(tmp_path_factory.mktemp("images"), files)


def test_prints_a_table_and_leaves_only_the_report(images, tmp_path):
    done = cli(
        "check", images, "--report", "new/page.html", cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    assert done.returncode == 0
    rows = [line.split("  ")[0] for line in done.stdout.split("\n\n")[1].splitlines()]
    assert rows == [
        "Finding",
        "Leaks between splits (serious)",
        "Rejected files",
        "Near duplicates",
        "Dark images",
    ]
    assert "--fail-on leaks,rejected,near_duplicates,dark." in done.stdout
    assert r"'train/a/0.jpg', 'val/a/leak\x1b[2J.jpg'" in done.stdout
    assert [path.name for path in tmp_path.rglob("*")] == ["new", "page.html"]
    assert "data:image/" in (tmp_path / "new/page.html").read_text()


def test_json_lists_every_case_even_when_it_fails(images):
    done = cli("check", images, "--json", "--fail-on", "dark")
    result = json.loads(done.stdout)
    assert (done.returncode, result["findings"]["dark"]["cases"]) == (1, [["train/b/dark.jpg"]])
    assert list(result["failures"]) == ["dark"]
    assert len(result["findings"]["rejected"]["cases"]) == 11
    assert result["dataset"]["splits"]["eval"]["num_examples"] == 11


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--fail-on", "blurry,exact-duplicates"], 0, ""),
        (["--fail-on", "serious"], 1, "found leaks: 1 image."),
        (["--fail-on", "dark=5%", "--fail-on", "rejected=10"], 1, "found rejected: 11 files, over 10."),
        (["--fail-on", "any,leaks=1,dark=1,rejected=50%,near_duplicates=1"], 0, ""),
        (["--fail-on", "leeks"], 2, "Did you mean 'leaks'?"),
        (["--fail-on", "dark", "--inspect", "header"], 2, "needs the pixels"),
        (["--fail-on", "any", "--inspect", "header"], 2, "needs the pixels"),
    ],
)
def test_fail_on(images, flags, status, message):
    done = cli("check", images, *flags)
    assert done.returncode == status
    assert message in done.stderr


def test_the_report_never_replaces_another_kind_of_file(images):
    done = cli("check", images, "--report", images / "train/a/1.jpg")
    assert (done.returncode, "Checking" in done.stderr) == (2, False)


def test_a_cache_spares_the_conversion_from_checking_again(tmp_path):
    images = lay(tmp_path / "in", ["a/1.jpg", "b/2.jpg"])
    assert "Checking" in cli("check", images, "--cache-dir", tmp_path / "cache").stderr
    assert (
        "Checking" not in cli("convert", images, tmp_path / "out", "--cache-dir", tmp_path / "cache").stderr
    )


def test_from_python_a_failure_raises(images):
    with pytest.raises(imagerecords.DataError, match="leaks: 1 image"):
        imagerecords.check(images, fail_on="leaks")


def test_a_report_does_not_make_a_dataset_foreign(tmp_path):
    imagerecords.convert(lay(tmp_path / "in", ["a/1.jpg", "b/2.jpg"]), tmp_path / "out")
    with pytest.raises(imagerecords.UsageError, match="Give --report a place outside it"):
        imagerecords.check(tmp_path / "out", report=tmp_path / "out/mine.html")


@pytest.mark.parametrize("settings", [{}, {"values": "stored"}])
def test_unlabelled_images_have_their_rows_when_none_can_be_read(tmp_path, settings):
    images = lay(tmp_path / "in", {"cut.jpg": photo(1)[:300], "empty.png": b""})
    options = Options.from_mapping({"task": "unlabelled", "max_bad": "100%"} | settings)
    with open_temporary_job(images, options, Progress()) as job, scan_and_inspect(job) as (table, _):
        assert table["reason"].to_pylist() == ["damaged", "empty_file"]
