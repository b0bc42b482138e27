"""What the page says, and that it stays small."""

import base64
import dataclasses
import io
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import imagerecords
from audits import audit, finding, words
from helpers import encode, lay, photo
from imagerecords.checks.findings import find_copies
from imagerecords.checks.model import KINDS
from imagerecords.dataset import catalog
from imagerecords.images.types import Note
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.reasons import Reason
from imagerecords.report.charts import LABEL_CHARTS
from imagerecords.report.page import render


def images(page):
    found = re.findall(r'src="data:image/\w+;base64,([^"]+)"', page)
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in found]


def watched(made):
    """The audit, and a list that gets the rows of each call for stored bytes."""
    calls = []

    def stored_bytes(rows):
        calls.append(rows)
        return made.stored_bytes(rows)

    return dataclasses.replace(made, stored_bytes=stored_bytes), calls


@pytest.mark.parametrize(
    ("kinds", "verdict"),
    [
        ([], "Nothing found Images 60 Classes 2 Splits 2"),
        (["dark"], "1 thing to look at"),
        (["leaks"], "1 serious finding Images"),
        (["leaks", "conflicting_labels", "dark"], "2 serious findings , and 1 more to look at"),
    ],
)
def test_the_verdict_weighs_the_findings(kinds, verdict):
    assert verdict in words(render(audit(findings=[finding(kind, [[0, 40]]) for kind in kinds])))


def test_it_is_named_by_the_last_part_of_the_path():
    page = render(audit(), source="/home/private/<pets>/")
    assert "<title>&lt;pets&gt; · Dataset report</title>" in page
    assert words(page).startswith("Dataset report &lt;pets&gt; Nothing found")
    assert "private" not in page


def test_without_pixels_it_says_what_was_not_looked_for():
    said = words(render(audit(options={"inspect": "header"})))

    assert "Nothing found in the headers" in said
    assert [kind.title.lower() in said for kind in KINDS.values()] == [k.needs_pixels for k in KINDS.values()]
    assert "not looked for" not in render(audit())


def test_the_charts_count_by_class_split_and_size():
    page = render(audit(7, split=["train"] * 7, source_width=[40] * 5 + [1920] * 2))

    assert words(page, "classes").endswith("from 3 to 4. cat 4 dog 3")
    assert words(page, "splits").endswith("train 7 eval 0")
    assert words(page, "sizes").endswith("40 × 32 5 1,920 × 32 2")


def test_many_sizes_are_binned_by_the_shorter_side():
    page = render(audit(8, source_width=999, source_height=[128, 191, 192, 255, 256, 257, 258, 383]))
    assert words(page, "sizes").endswith("from 128 to 383. 128 to 191 2 192 to 255 2 256 to 383 4")


@pytest.mark.parametrize(
    ("targets", "bars"),
    [
        (list(range(100)), "0 to 10 10 10 to 20 10"),
        ([n / 100 for n in range(-10, 41)], "-0.1 to -0.05 5 -0.05 to 0 5"),
        ([3.5] * 4, "3.5 4"),
        ([1e9 + n for n in range(20)], "1,000,000,000 to 1,000,000,002 2"),
        ([n * 3e37 for n in range(-10, 11)], "to 0 3"),
    ],
)
def test_regression_gets_a_histogram_of_targets(targets, bars):
    page = render(audit(len(targets), (), task="regression", target=targets))
    assert bars in words(page, "targets")
    assert 'id="classes"' not in page


def test_an_image_counts_for_each_of_its_labels():
    labels = [[0, 1], [0], [], [0, 1]]
    page = render(audit(4, task="multilabel", label_ids=labels, findings=[finding("dark", [[0]])]))

    assert words(page, "classes").endswith("cat 3 dog 2")
    assert "train cat, dog photo0.jpg" in words(page, "dark")


def test_images_without_labels_are_shown_by_split():
    page = render(audit(4, splits=("train", "test"), label_ids=[[0], [1], None, None]))
    assert "test (unlabelled) 2" in words(page, "splits")
    assert words(page, "images").endswith("test 2 images photo2.jpg photo3.jpg")

    assert len(images(render(audit(6, (), task="unlabelled")))) == 6


def test_a_set_with_nothing_written_still_has_a_page():
    page = render(audit(3, reason="damaged", detail="cut short"))
    assert "Images 0" in words(page)
    assert "Damaged images 3 files photo0.jpg cut short" in words(page, "rejected")


def test_each_grid_shows_the_records_of_its_own_class():
    colours = [(200, 0, 0), (0, 0, 200)]
    page = render(audit(stored=lambda row: encode(Image.new("RGB", (8, 8), colours[row % 2]), "PNG")))
    assert [image.getpixel((0, 0)) for image in images(page)] == [colours[0]] * 24 + [colours[1]] * 24


def test_raw_records_are_shown_without_loss():
    values = np.linspace(0, 1, 64, dtype="<f4").reshape(8, 8)
    shape = {"height": 8, "width": 8, "channels": 1, "dtype": "float32"}
    (image,) = images(render(audit(1, format="raw", stored=lambda row: values.tobytes(), **shape)))
    assert np.abs(np.asarray(image)[..., 0] - 255 * values).max() <= 0.51


@pytest.mark.parametrize(
    ("kind", "odd_one", "shown"),
    [("leaks", 58, "eval cat photo58.jpg"), ("conflicting_labels", 21, "train dog photo21.jpg")],
)
def test_a_large_case_shows_the_copy_that_differs(kind, odd_one, shown):
    plain, rows = audit(), np.array([*range(0, 20, 2), odd_one])
    digests = [bytes([row]) * 32 for row in rows]
    table = catalog.update(plain.catalog, rows, catalog.partial({"copy_set": [0] * 11, "sha256": digests}))
    said = words(render(replace(plain, findings=list(find_copies(table, plain.info)))), kind)
    assert shown in said
    assert "and 7 more List the rest: 1 case" in said
    assert all(f"photo{row}.jpg" in said for row in rows)


def test_a_copy_that_was_left_out_borrows_the_image_of_its_twin():
    hashes = [b"a" * 32, b"a" * 32, b"b" * 32]
    cases = [finding("near_duplicates", [[1, 0, 2]])]
    made, calls = watched(audit(3, findings=cases, sha256=hashes, reason=[None, "duplicate", "duplicate"]))
    page = render(made)

    assert "left out dog photo1.jpg 40 × 32 train cat photo0.jpg 40 × 32 Not stored" in words(
        page, "findings"
    )
    assert (len(images(page)), calls) == (3, [[0]])


@pytest.mark.parametrize("data", [None, b"no image"])
def test_a_record_that_cannot_be_had_leaves_its_caption(data):
    page = render(audit(findings=[finding("dark", [[1]])], stored=lambda row: data))
    assert "No preview train dog photo1.jpg" in words(page, "dark")


def test_huge_photos_share_a_budget():
    cases = [finding("leaks", np.arange(20).reshape(10, 2)), finding("dark", np.arange(20, 40)[:, None])]
    made, calls = watched(audit(findings=cases, length=4_000_000, width=4000, height=3000))
    page = render(made)

    assert len(calls) == 1
    assert {0, 1, 20} < set(calls[0])
    assert len(calls[0]) <= 24
    assert "Too large to preview" in words(page, "dark")


def test_what_became_of_the_files_is_told():
    reasons = ["damaged"] * 12 + ["hidden"] * 2 + [None] * 46
    notes = [[note.value for note in Note]] * 60
    page = render(audit(reason=reasons, detail="cut short", notes=notes, warnings=["Mind the gap."]))

    assert words(page, "rejected").endswith("photo9.jpg cut short List 2 more files photo10.jpg photo11.jpg")
    assert words(page, "ignored") == "Ignored files Hidden files or folders 2"
    assert "Colour profile kept, as it hardly changes the image 46" in words(page, "notes")
    assert words(page, "notes").count("46") == len(Note)
    assert words(page, "warnings") == "Warnings Mind the gap."


def test_the_same_images_give_the_same_page_wherever_they_are(tmp_path):
    files = {f"{number}.jpg": photo(number % 7) for number in range(8)} | {"empty.jpg": b""}
    files["labels.csv"] = "file,label\n" + "".join(
        f"{name},{name[0] < '3'}\n" for name in [*files, "no.jpg", "none.jpg"]
    )
    pages = []
    for folder in (tmp_path / "here", tmp_path / "there"):
        (lay(folder / "in", files) / "no.jpg").symlink_to(folder / "gone.jpg")
        imagerecords.convert(folder / "in", folder / "out", labels=folder / "in/labels.csv", max_bad=5)
        pages.append((folder / "out/report.html").read_text(encoding="utf-8"))

    assert pages[0] == pages[1]
    assert str(tmp_path) not in pages[0]
    assert len(images(pages[0])) >= 6


def test_a_million_rows_make_a_small_page_that_says_what_it_leaves_out():
    pairs, sides = np.arange(1_000_000).reshape(-1, 2), np.arange(1_000_000, dtype="i4") % 5000 + 1
    cases = [finding("leaks", pairs), finding("conflicting_labels", pairs.reshape(1, -1))]
    classes = [f"class {number}" for number in range(10_000)]
    made, calls = watched(audit(1_000_000, classes, findings=cases, source_height=sides))
    page = render(made)

    assert len(page.encode()) < 1_000_000
    assert [len(rows) < 400 for rows in calls] == [True]
    assert "Not shown: 9,980 classes" in words(page, "classes")
    assert "48 of 10,000 classes" in words(page, "images")
    way_out = "more names. imagerecords check --review FILE.csv lists them all."
    assert words(page, "leaks").endswith(f"no room here for 998,368 {way_out}")
    assert words(page, "conflicting_labels").endswith(f"no room here for 998,500 {way_out}")


def test_every_case_can_be_reached_with_its_images_or_by_name():
    cases = [finding("leaks", np.arange(62).reshape(-1, 2)), finding("dark", np.arange(100, 1000)[:, None])]
    page = render(audit(1000, findings=cases))

    assert len(re.findall("<img", page[page.index('id="leaks"') : page.index('id="dark"')])) == 62
    assert set(re.findall(r"photo(\d+)", words(page, "dark"))) == set(map(str, range(100, 1000)))
    assert "no room" not in page


def test_a_suspect_stands_beside_its_neighbours():
    said = words(render(audit(findings=[finding("wrong_labels", [[4]])])), "wrong_labels")
    assert re.findall(r"photo(\d+)", said) == ["4", "1", "2", "3"]
    assert "train cat → dog photo4.jpg" in said


def test_the_fullest_page_of_noise_and_long_names_is_under_10_mb():
    noise = encode(
        Image.fromarray(np.random.default_rng(0).integers(0, 2, (256, 256), np.uint8) * 255), "PNG"
    )
    long, reasons = '"&' * 2000, [reason.value for reason in Reason] * 20
    findings = []
    for at, (name, kind) in enumerate(KINDS.items()):
        # Each finding starts with images of its own, and has more cases than any budget allows.
        rows = (60 * at + np.arange(3000)) % 1500
        has_sets = kind.contrast or "duplicates" in name or name == "similar_names"
        findings.append(
            finding(name, (rows % 10 if kind.counts == "class" else rows).reshape(-1, 5 if has_sets else 1))
        )
    made = audit(
        1500 + len(reasons),
        [f"{n}{long}" for n in range(10)],
        [f"{n}{long}" for n in range(40)],
        findings=findings,
        stem=long,
        stored=lambda row: noise,
        label_ids=[[row % 10] if row < 1000 else None for row in range(1500 + len(reasons))],
        reason=[None] * 1500 + reasons,
        detail=long,
        warnings=[long] * 500,
    )
    page = render(made)

    assert "No preview" not in page
    assert len(page.encode()) < 10_000_000
    assert "Not shown: 28 more splits" in words(page, "splits")


def test_every_label_type_has_charts():
    assert set(LABEL_CHARTS) == {type(each) for each in LABEL_TYPES.values()}
