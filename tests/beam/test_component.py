"""Beam's flags in TFX pipelines."""

import zipfile

import pytest
from tfx.dsl.components.base.base_beam_executor import BaseBeamExecutor
from tfx.orchestration.metadata import sqlite_metadata_connection_config
from tfx.orchestration.pipeline import Pipeline

import imagerecords
from beam_rigs import SHARDED, dataset_bytes
from helpers import shard_bytes
from imagerecords.example_gen import ImageExampleGen
from imagerecords.pipeline import create_pipeline
from imagerecords.pipeline.local import run_steps
from imagerecords.runners.beam.flags import LOCAL_RUNNER, Flags
from imagerecords.tfx.evaluator import Evaluator

pytestmark = pytest.mark.slow

RECORDING = "--runner=beam_runners.Recording"


@pytest.mark.parametrize(("flags", "stages"), [([RECORDING], 2), (["--direct_num_workers=2"], 0)])
def test_a_runner_in_the_pipelines_flags_moves_the_work(images, local_bytes, tmp_path, jobs, flags, stages):
    pipeline = Pipeline(
        pipeline_name="test",
        pipeline_root=str(tmp_path / "root"),
        components=[ImageExampleGen(images, compression="none", **SHARDED)],
        beam_pipeline_args=flags,
        metadata_connection_config=sqlite_metadata_connection_config(str(tmp_path / "metadata.sqlite")),
    )
    (step,) = run_steps(pipeline, on_step=lambda step: None)

    assert dataset_bytes(step.artifacts["examples"]) == local_bytes
    assert len(jobs) == stages
    assert all(job.shipped and not any(name.startswith("tfx") for name in job.shipped) for job in jobs)


def test_beam_arg_reaches_the_statistics_too_with_our_package(images, tmp_path, jobs):
    run_steps(create_pipeline(images, root=tmp_path, beam_arg=RECORDING), on_step=lambda step: None)
    assert ["imagerecords/tfx/statistics_gen.py" in job.shipped for job in jobs] == [True] * 3


@pytest.mark.parametrize(
    ("given", "runner", "threads"),
    [
        ([], LOCAL_RUNNER, None),
        (["--direct_num_workers=2"], LOCAL_RUNNER, "2"),
        ([RECORDING], "beam_runners.Recording", None),
        (["--runner=DaskRunner"], LOCAL_RUNNER, None),
    ],
)
def test_only_the_steps_that_need_beam_are_given_a_runner(images, tmp_path, given, runner, threads):
    pipeline = create_pipeline(images, root=tmp_path, train=True, beam_arg=given)
    flags = {
        step.id: Flags(tuple(args))
        for step in pipeline.components
        if (args := getattr(step.executor_spec, "beam_pipeline_args", None))
    }
    assert set(flags) == {"StatisticsGen", "Evaluator"}
    assert {(each.runner, each.value("direct_num_workers")) for each in flags.values()} == {(runner, threads)}


def test_evaluators_remote_workers_get_our_metric_and_tfx():
    executor = Evaluator.EXECUTOR_SPEC.executor_class(BaseBeamExecutor.Context([RECORDING]))
    with zipfile.ZipFile(Flags(tuple(executor._beam_pipeline_args)).value("extra_package")) as wheel:
        assert "imagerecords/tfx/evaluator_metrics.py" in wheel.namelist()
        (about,) = (name for name in wheel.namelist() if name.endswith("/METADATA"))
        assert b"Requires-Dist: tfx==1." in wheel.read(about)


def test_a_sample_of_a_dataset_and_a_folder_is_the_same_on_beam(images, tmp_path, jobs):
    imagerecords.convert(images, tmp_path / "old")
    options = {"add_images": images, "sample": "50%", "size": "8x8", "folds": 2}
    imagerecords.convert(tmp_path / "old", tmp_path / "local", **options)
    imagerecords.convert(tmp_path / "old", tmp_path / "beam", beam_arg=RECORDING, **options)
    assert len(jobs) == 3 and shard_bytes(tmp_path / "beam") == shard_bytes(tmp_path / "local") != {}
