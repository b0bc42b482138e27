"""Statistics, the schema and the gate on boxes and masks."""

import pytest
from tensorflow_data_validation import load_schema_text

import imagerecords
from annotated import coco, herd, pictures
from helpers import lay
from training_rig import command, run_pipeline

pytestmark = pytest.mark.slow


def span(folder, truth):
    return lay(folder, pictures(truth, f"{folder.name}/") | {"coco.json": coco(truth)})


@pytest.fixture(scope="module", params=["instances", "segmentation"])
def baseline(request, tmp_path_factory):
    home = tmp_path_factory.mktemp(request.param)
    flags = ["--task", request.param, "--root", home / "root", "--save-baseline", home / "baseline"]
    done = command("run", span(home / "first", herd(120)), *flags)
    assert done.returncode == 0, done.stderr
    return home / "baseline"


def test_the_schema_holds_no_masks_or_ids_and_fixes_no_number_of_objects(baseline):
    schema = load_schema_text(str(baseline / "schema.pbtxt"))
    features = {each.name: each for each in schema.feature}
    assert "image/source_id" in features and not schema.string_domain
    assert not any(each.HasField("shape") for name, each in features.items() if "/object/" in name)


def test_a_span_with_more_objects_in_an_image_passes(baseline, tmp_path):
    crowded = {"crowd.jpg": [(name, n, 1, n + 9, 9) for n in range(4) for name in ("cat", "dog")]}
    outcome = run_pipeline(span(tmp_path / "next", herd(40) | crowded), baseline)
    assert (outcome.anomalies, outcome.gate_warnings) == ([], [])


def test_drift_in_the_objects_classes_stops_the_run(baseline, tmp_path):
    with pytest.raises(imagerecords.DataError, match=r"drift: .*'cat' from"):
        run_pipeline(span(tmp_path / "next", herd(120, ["cat"] + ["dog"] * 19)), baseline)
