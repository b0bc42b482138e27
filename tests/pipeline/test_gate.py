"""A baseline stops a run whose data has changed, before anything trains."""

import json
import shutil

import pytest

import imagerecords
from helpers import cli, lay, photo
from imagerecords.tfx.example_gen import driver
from imagerecords.tfx.gate import ValidationGate
from training_rig import command, run_pipeline

pytestmark = pytest.mark.slow

COUNTS = {"cat": 40, "dog": 40}


def span(folder, counts=COUNTS, size=(40, 32)):
    files = {
        f"{name}/{i}.jpg": photo((folder.name, name, i), size) for name in counts for i in range(counts[name])
    }
    return lay(folder, files)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    home = tmp_path_factory.mktemp("baseline")
    done = command("run", span(home / "first"), "--root", home / "root", "--save-baseline", home / "baseline")
    assert done.returncode == 0, done.stderr
    return home / "baseline"


def test_the_baseline_holds_the_classes_and_counts(saved):
    stored = json.loads((saved / "baseline.json").read_text())
    assert (stored["task"], stored["class_names"], stored["counts"]) == (
        "classification",
        ["cat", "dog"],
        [40, 40],
    )


def test_a_fault_exits_with_1_and_nothing_trains(saved, tmp_path):
    images = span(tmp_path / "in", COUNTS | {"ant": 9})
    done = command("run", images, "--root", tmp_path / "root", "--baseline", saved.as_uri(), "--train")
    assert done.returncode == 1
    assert "new_class: New since the baseline: 'ant', with 9 images." in done.stderr
    assert not (tmp_path / "root/Trainer").exists()


@pytest.mark.parametrize(
    ("counts", "size", "message"),
    [
        (
            {"dog": 40},
            (48, 32),
            "(?s)(?=.*vanished_class: No images are left of 'cat')"
            ".*shape: The images were 32x40 with 3 channels of uint8, and are now 32x48",
        ),
        ({"cat": 8, "dog": 72}, (40, 32), "drift: .*'cat' from 50% to 10%"),
    ],
)
def test_each_fault_stops_the_gate(saved, tmp_path, counts, size, message):
    with pytest.raises(imagerecords.DataError, match=message):
        run_pipeline(span(tmp_path / "in", counts, size), saved)


def test_a_clean_span_passes_until_the_schema_is_edited(saved, tmp_path):
    edited = shutil.copytree(saved, tmp_path / "baseline")
    images = span(tmp_path / "in", {"cat": 22, "dog": 17})
    outcome = run_pipeline(images, edited)
    assert (outcome.anomalies, outcome.gate_warnings) == ([], [])

    schema = edited / "schema.pbtxt"
    height = 'name: "image/height"'
    schema.write_text(schema.read_text().replace(height, height + " int_domain { min: 64 }"))
    with pytest.raises(imagerecords.DataError, match=r"schema: In train, image/height: .*small value: 32"):
        run_pipeline(images, edited)

    schema.write_text(schema.read_text().replace("min: 64", "least: 64"))
    with pytest.raises(imagerecords.DataError, match=r'not a valid schema, at \d+:\d+ .*"least"'):
        run_pipeline(images, edited)


def test_checks_can_warn_or_be_off_and_new_classes_come_last(saved, tmp_path):
    config = lay(tmp_path, {"c.yaml": "check:\n  new_class: warn\n  shape: off\n"}) / "c.yaml"
    outcome = run_pipeline(span(tmp_path / "in", COUNTS | {"ant": 9}, (48, 32)), saved, config=config)
    assert outcome.dataset.class_names == ["cat", "dog", "ant"]
    assert [warning.check for warning in outcome.gate_warnings] == ["new_class"]


def test_a_kept_list_has_no_fixed_length_in_the_baseline(tmp_path):
    images = span(tmp_path / "in", {"cat": 20})
    rows = (json.dumps({"file": f"{i}.jpg", "label": "cat", "box": [0, 0, i, i]}) for i in range(20))
    lay(images, {"metadata.jsonl": "\n".join(rows)})
    outcome = run_pipeline(images, None, keep_column="box")
    outcome.save_baseline(tmp_path / "baseline")
    assert outcome.anomalies == []
    features = (tmp_path / "baseline/schema.pbtxt").read_text().split("feature {")
    (box,) = (feature for feature in features if '"image/meta/box"' in feature)
    assert "type: INT" in box
    assert "shape" not in box


def test_an_unlabelled_split_is_no_anomaly_and_leaves_the_labels_in_the_schema(tmp_path):
    lay(span(tmp_path / "in/train", {"0": 20, "7": 20}).parent, ["test/1.jpg"])
    outcome = run_pipeline(tmp_path / "in", None)
    outcome.save_baseline(tmp_path / "baseline")
    assert outcome.anomalies == []
    features = (tmp_path / "baseline/schema.pbtxt").read_text().partition("\n\n")[2]
    assert "DEPRECATED" not in features
    assert "domain" not in features  # Class names that are numbers need not stay so.


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--baseline", "nowhere"], "There is no baseline"),
        (["--save-baseline", "in"], "is no baseline"),
        (["--check", "drift=warn"], "Give --baseline"),
        (["--baseline", "b", "--check", "drif=warn"], "Did you mean 'drift'"),
    ],
)
def test_a_wrong_call_is_refused_before_tfx_starts(tmp_path, flags, message):
    done = cli("run", lay(tmp_path / "in", ["a/1.jpg"]), *flags, cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "build").exists()


def test_findings_stop_the_gate_without_a_baseline(tmp_path):
    images = lay(span(tmp_path / "in"), {"cat/copy.jpg": photo("copy"), "dog/copy.jpg": photo("copy")})
    with pytest.raises(imagerecords.DataError, match="conflicting_labels: 2 images, so nothing") as raised:
        run_pipeline(images, None, fail_on=["serious"], train=True)
    (report,) = tmp_path.glob("root/ImageExampleGen/examples/*/report.html")
    assert str(report) in str(raised.value)
    assert not (tmp_path / "root/Trainer").exists()
    assert run_pipeline(images, None, fail_on={"conflicting_labels": 2}).gate_warnings == []


def test_last_spans_skips_a_span_that_failed_the_gate_of_any_release(saved, tmp_path, monkeypatch):
    images, settings = tmp_path / "in", {"input_pattern": "{SPAN}/*", "last_spans": 2, "train": True}
    span(images / "1")
    run_pipeline(images, saved, input_pattern="{SPAN}/*")
    span(images / "2", {"dog": 40})
    with monkeypatch.context() as earlier, pytest.raises(imagerecords.DataError, match="vanished_class"):
        earlier.setattr(ValidationGate, "__module__", "imagerecords.pipeline.validation.gate")
        run_pipeline(images, saved, **settings)
    assert b"pipeline.validation.gate.ValidationGate" in (tmp_path / "root/metadata.sqlite").read_bytes()
    assert ValidationGate.get_class_type() in driver._GATES
    span(images / "3")
    code = "def run_fn(fn_args):\n    from imagerecords.training import model\n"
    code += f"    open({str(tmp_path / 'files')!r}, 'w').write(' '.join(fn_args.train_files))\n"
    lay(tmp_path, {"own.py": code + "    model.run_fn(fn_args)"})
    flags = ["--input-pattern", "{SPAN}/*", "--last-spans", 2, "--baseline", saved, "--epochs", 1]
    done = command(
        "run", images, "--root", tmp_path / "root", "--train", "--run-fn", tmp_path / "own.py", *flags
    )
    assert "Did not train on span 2, which failed the gate." in done.stdout
    spans = [imagerecords.info(each.rsplit("/", 2)[0]) for each in (tmp_path / "files").read_text().split()]
    assert [(each.inputs, each.class_counts) for each in spans] == [(["1", "3"], [80, 80])]
    assert "Trained and scored on 1, 3." in done.stdout


def test_a_new_class_lengthens_a_one_hot_label_in_the_schema(tmp_path):
    run_pipeline(span(tmp_path / "first/in"), None, label_encoding="one-hot").save_baseline(
        tmp_path / "baseline"
    )
    schema, height = tmp_path / "baseline/schema.pbtxt", 'name: "image/height"'
    schema.write_text(schema.read_text().replace(height, height + " int_domain { min: 17 }"))
    images = span(tmp_path / "in", COUNTS | {"ant": 9})
    outcome = run_pipeline(images, tmp_path / "baseline", label_encoding="one-hot", check="new_class=warn")
    assert (outcome.anomalies, [each.check for each in outcome.gate_warnings]) == ([], ["new_class"])
    outcome.save_baseline(tmp_path / "next")
    carried = (tmp_path / "next/schema.pbtxt").read_text()
    assert "size: 3" in carried
    assert "min: 17" in carried


def test_older_spans_neither_hide_a_drifted_one_nor_slip_past_the_gate(saved, tmp_path):
    images, settings = tmp_path / "in", {"input_pattern": "week-{SPAN}/*", "last_spans": 3}
    span(images / "week-1")
    span(images / "week-2")
    span(images / "week-3", {"dog": 40})
    with pytest.raises(imagerecords.DataError, match="vanished_class: In week-3"):
        run_pipeline(images, saved, **settings)
    span(images / "week-4")
    with pytest.raises(imagerecords.DataError, match="vanished_class: In week-3"):
        run_pipeline(images, saved, **settings | {"pipeline_name": "without-history"})
