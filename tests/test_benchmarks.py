"""The benchmarks count, vary and summarise as docs/performance.md says."""

import os
import subprocess
import sys

import pytest
from PIL import Image, JpegImagePlugin

import imagerecords
from benchmarks import data, tables
from benchmarks.bench import program
from benchmarks.measure import Measurement, measure
from helpers import lay, photo
from manual.pages import PAGES, ROOT

KILLS_ITS_WORKER = """
import subprocess, sys
work = "import time\\nwhile time.process_time() < 0.5: pass\\nprint(flush=True)\\ntime.sleep(60)"
worker = subprocess.Popen([sys.executable, "-c", work], stdout=subprocess.PIPE, start_new_session=True)
worker.stdout.readline()
worker.kill()
worker.wait()
"""


def test_cpu_time_includes_a_worker_that_was_killed_but_not_the_run_before(tmp_path, monkeypatch):
    monkeypatch.chdir(
        lay(tmp_path, {"parent.py": KILLS_ITS_WORKER, "idle.py": "import time; time.sleep(0.5)"})
    )
    assert measure(["parent"]).cpu_seconds >= 0.5
    assert measure(["idle"]).cpu_seconds < 0.4


def test_a_conversion_waits_for_its_workers_so_their_cpu_time_counts(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    images = lay(tmp_path / "images", [f"{label}/{number}.jpg" for label in "ab" for number in range(10)])
    run = measure(program("serial_share", images, tmp_path / "out"))
    assert 0.02 < float(run.printed) < run.cpu_seconds


def test_ratios_are_taken_within_each_round(capsys):
    seconds = {"ours": [1, 2, 10], "peer": [3, 8, 5]}
    tables.print_programs(
        {name: [Measurement(each, 2 * each, each * 10**8, "") for each in seconds[name]] for name in seconds}
    )
    assert capsys.readouterr().out.splitlines()[-2:] == [
        "| ours | 2.0 s (1.0 to 10.0) | 4.0 s (2.0 to 20.0) | 1.00 GB |  |",
        "| peer | 5.0 s (3.0 to 8.0) | 10.0 s (6.0 to 16.0) | 0.80 GB | 3.00× (0.50 to 4.00) |",
    ]


@pytest.mark.parametrize(("quality", "subsampling", "progressive"), [(96, 0, False), (70, 2, True)])
def test_varied_photos_differ_but_keep_their_settings(tmp_path, quality, subsampling, progressive):
    def settings(image):
        return (
            image.size,
            image.quantization,
            JpegImagePlugin.get_sampling(image),
            "progressive" in image.info,
        )

    real = lay(tmp_path / "real", {"a.jpg": photo(0, (100, 75)), "page.jpg": "<html>", "notes.txt": ""})
    original = Image.open(real / "a.jpg").copy()
    original.save(real / "a.jpg", quality=quality, subsampling=subsampling, progressive=progressive)

    varied = [Image.open(path) for path in data.photos(tmp_path, 20, data.jpegs_in(real)).glob("*/*")]

    assert [settings(image) for image in varied] == [settings(Image.open(real / "a.jpg"))] * 20
    assert len({image.tobytes() for image in varied}) == 20


def test_a_suite_prints_the_table_that_the_manual_has():
    done = bench("copies", "--files", "20", "--rounds", "1", PHOTOS="")
    header, _, *rows = [line for line in done.stdout.splitlines() if line.startswith("|")]
    assert (done.returncode, len(rows)) == (0, 2)
    assert header in PAGES["performance.md"].read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_made_up_listing_passes_through_every_step_that_the_manual_names(tmp_path):
    done = bench("listing", "--files", "2", "--rounds", "1", "--folder", str(tmp_path), PHOTOS="")
    _, _, *rows = [line.split(" | ")[0] for line in done.stdout.splitlines() if line.startswith("|")]
    assert (done.returncode, len(rows)) == (0, 9)
    assert all(f"\n{row} | " in PAGES["performance.md"].read_text(encoding="utf-8") for row in rows)
    found = imagerecords.info(tmp_path / "out").summary.findings
    assert 90 <= found["exact_duplicates"] <= 100 and 90 <= found["near_duplicates"] <= 100


def test_a_folder_without_photos_is_refused(tmp_path):
    done = bench("copies", PHOTOS=str(tmp_path))
    assert done.returncode == 2
    assert f"there is no JPEG in {tmp_path}" in done.stderr


def bench(*arguments, **variables):
    command = [sys.executable, "-m", "benchmarks", *arguments]
    return subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)
