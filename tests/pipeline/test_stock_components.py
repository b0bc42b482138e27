"""Stock TFX components and notebooks on the Examples of ImageExampleGen."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_model_analysis as tfma
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
from tfx import v1 as tfx
from tfx.orchestration.experimental.interactive.interactive_context import InteractiveContext
from tfx.orchestration.metadata import sqlite_metadata_connection_config

import imagerecords
from helpers import lay
from imagerecords import UsageError
from imagerecords.example_gen import ImageExampleGen
from imagerecords.pipeline import decode_images
from imagerecords.pipeline.local import run_steps
from imagerecords.tfx.base import step_flags
from training_rig import tinted_photo

pytestmark = pytest.mark.slow


def photos(folder, classes, count=10):
    return lay(folder, [f"{name}/{n}.jpg" for name in classes for n in range(count)])


def preprocessing_fn(inputs):
    pixels = tf.reshape(decode_images(inputs, (2, 2)), (-1, 12))
    return {"pixels": pixels, "label": inputs["image/class/label"]}


def save_a_model_that_measures_widths(folder):
    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="examples")])
    def serve(examples):
        encoded = tf.io.parse_example(examples, {"image/encoded": tf.io.FixedLenFeature([], tf.string)})
        width = tf.map_fn(
            lambda each: tf.shape(tf.io.decode_jpeg(each))[1], encoded["image/encoded"], tf.int32
        )
        return {"width": width}

    tf.saved_model.save(tf.Module(), str(folder / "Format-Serving"), signatures=serve)


def records(folder):
    return list(tf.data.TFRecordDataset(list(map(str, folder.iterdir())), "GZIP").as_numpy_iterator())


@pytest.fixture(scope="module")
def artifacts(tmp_path_factory):
    """One run with two ImageExampleGens: Transform reads the one, and BulkInferrer the other."""
    home = tmp_path_factory.mktemp("stock")
    photos(home / "labelled/train", ["ants", "bees"])
    photos(home / "labelled/test", ["."], 3)
    labelled = ImageExampleGen(home / "labelled", workers=1).with_id("labelled")
    new = ImageExampleGen(photos(home / "new", ["."], 5), task="unlabelled", split="new=1", workers=1)
    statistics = tfx.components.StatisticsGen(labelled.outputs["examples"])
    schema = tfx.components.SchemaGen(statistics.outputs["statistics"], exclude_splits=["test"])
    transform = tfx.components.Transform(
        labelled.outputs["examples"],
        schema.outputs["schema"],
        preprocessing_fn=f"{__name__}.preprocessing_fn",
        splits_config=tfx.proto.SplitsConfig(analyze=["train"], transform=["train", "eval"]),
        disable_statistics=True,
    )
    save_a_model_that_measures_widths(home / "model")
    model = tfx.dsl.Importer(str(home / "model"), tfx.types.standard_artifacts.Model)
    inferrer = tfx.components.BulkInferrer(new.with_id("new").outputs["examples"], model.outputs["result"])
    pipeline = tfx.dsl.Pipeline(
        "stock",
        str(home / "root"),
        sqlite_metadata_connection_config(str(home / "metadata.sqlite")),
        components=[labelled, new, statistics, schema, transform, model, inferrer],
        beam_pipeline_args=step_flags(),
    )
    return {step.name: step.artifacts for step in run_steps(pipeline, on_step=lambda step: None)}


def test_the_component_twice_in_one_pipeline(artifacts):
    labelled, new = (imagerecords.info(artifacts[name]["examples"]) for name in ("labelled", "new"))
    assert (labelled.class_names, list(labelled.splits)) == (["ants", "bees"], ["train", "eval", "test"])
    assert (new.task, new.splits["new"].num_examples) == ("unlabelled", 5)


def test_transform_decodes_every_image(artifacts):
    folder = Path(artifacts["Transform"]["transformed_examples"])
    found = records(folder / "Split-train") + records(folder / "Split-eval")
    features = [tf.train.Example.FromString(record).features.feature for record in found]
    assert sorted(each["label"].int64_list.value[0] for each in features) == [0] * 10 + [1] * 10
    assert len({tuple(each["pixels"].float_list.value) for each in features}) == 20


def test_input_fn_gives_from_transforms_output_what_load_gives(artifacts):
    files = [f"{artifacts['Transform']['transformed_examples']}/Split-eval/*"]
    with pytest.raises(UsageError, match=r"holds 12 numbers.*Give shape="):
        imagerecords.input_fn(files)
    ((images, labels),) = imagerecords.input_fn(files, shape=(2, 2, 3), batch_size=20, epochs=1)
    reading = {"size": (2, 2), "value_range": (0, 1), "batch_size": 20, "graph_only": True}
    ((expected, truth),) = imagerecords.load(artifacts["labelled"]["examples"], "eval", **reading)
    order, own = (np.argsort(np.sum(each, axis=(1, 2, 3))) for each in (expected, images))
    np.testing.assert_allclose(images.numpy()[own], expected.numpy()[order], atol=1e-6)
    assert labels.numpy()[own].tolist() == truth.numpy()[order].tolist()


def test_the_sample_pipeline_answers_for_kaggles_test_folder(tmp_path):
    tints = {"ants": "red", "bees": "blue"}
    files = {
        f"train/{c}/{n}.jpg": tinted_photo(tints[c], n, (40 + n, 90 - n)) for c in tints for n in range(40)
    }
    files |= {f"test/{n}.jpg": tinted_photo("blue", 100 + n, (20 + n, 20)) for n in range(5)}
    script = Path(__file__).parents[2] / "pipelines/stock_components.py"
    command = [sys.executable, script, lay(tmp_path / "in", files), tmp_path / "root"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-5000:]

    def output(name):
        (folder,) = (tmp_path / "root" / name).iterdir()
        return folder

    assert (output("serving") / "saved_model.pb").exists()
    slices = tfma.load_eval_result(str(output("Evaluator/evaluation"))).get_slice_names()
    assert {value for each in slices for _, value in each} == {"ants", "bees"}
    logs = map(PredictionLog.FromString, records(output("BulkInferrer/inference_result")))
    assert [tf.make_ndarray(log.predict_log.response.outputs["scores"]).argmax() for log in logs] == [1] * 5
    assert len(records(output("Transform/transformed_examples") / "Split-test")) == 5
    assert "deprecated" not in (output("SchemaGen/schema") / "schema.pbtxt").read_text().lower()


def test_bulk_inferrer_predicts_for_every_image(artifacts):
    logs = map(PredictionLog.FromString, records(Path(artifacts["BulkInferrer"]["inference_result"])))
    assert [tf.make_ndarray(log.predict_log.response.outputs["width"]).item() for log in logs] == [40] * 5


def test_interactive_context_caches_and_keeps_class_ids(tmp_path, monkeypatch):
    # InteractiveContext does nothing unless IPython has set this.
    monkeypatch.setattr("builtins.__IPYTHON__", True, raising=False)
    context = InteractiveContext(pipeline_root=str(tmp_path))
    spans = tfx.proto.Input(splits=[{"name": "all", "pattern": "{SPAN}/*"}])
    example_gen = ImageExampleGen(tmp_path / "photos", input_config=spans, workers=1)

    def run():
        context.run(example_gen)
        return example_gen.outputs["examples"].get()[0]

    photos(tmp_path / "photos/1", ["bees", "cats"])
    with monkeypatch.context() as earlier:  # An earlier release had the class in another module.
        earlier.setattr(ImageExampleGen, "__module__", "imagerecords.example_gen.component")
        assert run().uri == run().uri
    photos(tmp_path / "photos/2", ["ants", "cats"])
    examples = run()
    assert examples.get_int_custom_property("span") == 2
    assert imagerecords.info(examples.uri).class_names == ["bees", "cats", "ants"]
    assert run().uri == examples.uri
    statistics = tfx.components.StatisticsGen(example_gen.outputs["examples"])
    context.run(statistics, beam_pipeline_args=step_flags())
    assert Path(statistics.outputs["statistics"].get()[0].uri, "Split-eval/FeatureStats.pb").exists()


def test_our_steps_need_no_download_where_a_pipeline_names_no_runner():
    from imagerecords.tfx.statistics_gen import StatisticsGenExecutor

    pipeline = StatisticsGenExecutor(StatisticsGenExecutor.Context())._make_beam_pipeline()
    assert type(pipeline.runner).__name__ == "FnApiRunner"
