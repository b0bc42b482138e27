"""ImageExampleGen in pipelines of a user's own, on the real LocalDagRunner."""

import json
from pathlib import Path

import pytest
import tensorflow as tf
from tfx import v1 as tfx

import imagerecords
from helpers import lay, photo
from imagerecords.errors import DataError, UsageError
from imagerecords.example_gen import ImageExampleGen
from imagerecords.options import Options
from imagerecords.pipeline import create_pipeline
from imagerecords.pipeline.local import run_steps
from imagerecords.tfx.base import step_flags
from imagerecords.tfx.example_gen.options import decode_options

pytestmark = pytest.mark.slow


@pytest.fixture
def images(tmp_path):
    folder = tmp_path / "photos"
    lay(folder, [f"{animal}/{animal}{n}.jpg" for animal in ("ants", "bees") for n in range(20)])
    return folder


@pytest.fixture
def run(tmp_path):
    def run_components(*components):
        pipeline = tfx.dsl.Pipeline(
            pipeline_name="test",
            pipeline_root=str(tmp_path / "root"),
            components=list(components),
            enable_cache=True,
            metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
                str(tmp_path / "metadata.sqlite")
            ),
        )
        return run_steps(pipeline, on_step=lambda step: None)

    return run_components


def records(step):
    """Each file name's features, read as Trainer code that hard-codes GZIP would."""
    shards = [str(path) for path in Path(step.artifacts["examples"]).glob("Split-*/*")]
    examples = [
        tf.train.Example.FromString(record).features.feature
        for record in tf.data.TFRecordDataset(shards, "GZIP").as_numpy_iterator()
    ]
    return {each["image/filename"].bytes_list.value[0].decode(): each for each in examples}


def test_every_change_to_the_folder_runs_it_again(images, run):
    def rerun():
        (step,) = run(ImageExampleGen(images, workers=1))
        assert not step.cached
        return records(step)

    assert len(rerun()) == 40
    assert run(ImageExampleGen(images, workers=1))[0].cached

    (images / "ants/ants0.jpg").write_bytes(photo("another"))
    assert rerun()["ants/ants0.jpg"]["image/encoded"].bytes_list.value == [photo("another")]

    (images / "ants/ants1.jpg").rename(images / "bees/ants1.jpg")
    assert rerun()["bees/ants1.jpg"]["image/class/text"].bytes_list.value == [b"bees"]

    (images / "bees").rename(images / "wasps")
    assert rerun()["wasps/bees0.jpg"]["image/class/text"].bytes_list.value == [b"wasps"]


def test_a_changed_option_runs_it_again_and_plain_shards_reach_statistics(images, run):
    run(ImageExampleGen(images))
    example_gen = ImageExampleGen(images, compression="none")
    statistics_gen = tfx.components.StatisticsGen(example_gen.outputs["examples"])
    step, statistics = run(example_gen, statistics_gen.with_beam_pipeline_args(step_flags()))
    assert not step.cached
    shards = Path(step.artifacts["examples"]).glob("Split-*/*")
    assert {shard.suffix for shard in shards} == {".tfrecord"}
    assert Path(statistics.artifacts["statistics"], "Split-eval/FeatureStats.pb").exists()


def test_train_is_divided_when_no_eval_is_given(images, run, tmp_path):
    (tmp_path / "splits").mkdir()
    images.rename(tmp_path / "splits/train")
    (step,) = run(ImageExampleGen(tmp_path / "splits"))
    splits = imagerecords.info(step.artifacts["examples"]).splits
    assert list(splits) == ["train", "eval"]
    assert splits["train"].num_examples + splits["eval"].num_examples == 40


def test_an_empty_split_is_an_error(images, run):
    with pytest.raises(DataError, match="eval"):
        run(ImageExampleGen(images, split="train=1000000,eval=1"))


@pytest.mark.parametrize(("options", "message"), [({"compression": "zlib"}, "zlib"), ({"sead": 1}, "seed")])
def test_bad_options_are_refused_at_construction(options, message):
    with pytest.raises(UsageError, match=message):
        ImageExampleGen("photos", **options)


def run_fn(fn_args):
    batches = imagerecords.input_fn(fn_args.train_files, batch_size=8, size=(16, 16))
    weights = tf.Variable(tf.zeros([16 * 16 * 3, 2]))

    def loss(pictures, labels):
        logits = tf.reshape(tf.cast(pictures, tf.float32) / 255, [8, -1]) @ weights
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))

    (batch,) = batches.take(fn_args.train_steps)
    with tf.GradientTape() as tape:
        before = loss(*batch)
    weights.assign_sub(0.001 * tape.gradient(before, weights))
    model = Path(fn_args.serving_model_dir)
    model.mkdir(parents=True, exist_ok=True)
    (model / "losses.json").write_text(json.dumps([float(before), float(loss(*batch))]))


def test_a_trainer_takes_a_step_through_input_fn(images, run):
    example_gen = ImageExampleGen(input_base=str(images))
    trainer = tfx.components.Trainer(
        examples=example_gen.outputs["examples"],
        run_fn=f"{__name__}.run_fn",
        train_args=tfx.proto.TrainArgs(num_steps=1),
    )
    _, step = run(example_gen, trainer)
    losses = Path(step.artifacts["model"], "Format-Serving/losses.json")
    before, after = json.loads(losses.read_text())
    assert after < before


def test_keywords_of_create_pipeline_win_over_its_config(images, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(f"images: {images}\ncache: no\nseed: 1\nsplit_seed: 2\ncompression: none\n")
    pipeline = create_pipeline(config=config, root=tmp_path / "root", seed=3)
    properties = pipeline.components[0].exec_properties
    assert properties["input_base"] == str(images)
    assert decode_options(properties["options"]) == Options.from_mapping({"seed": 3, "split_seed": 2})
    assert not pipeline.enable_cache
