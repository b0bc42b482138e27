"""Runs the pipeline, or ImageExampleGen and the three steps of training, on the real LocalDagRunner."""

import io
from dataclasses import replace
from types import SimpleNamespace

from absl import logging
from click.testing import CliRunner
from PIL import Image
from tfx.orchestration.metadata import sqlite_metadata_connection_config
from tfx.orchestration.pipeline import Pipeline

from helpers import encode, photo
from imagerecords.cli import main
from imagerecords.example_gen import ImageExampleGen
from imagerecords.options import Options
from imagerecords.options.declaration import build
from imagerecords.pipeline import create_pipeline
from imagerecords.pipeline.local import Outcome, run_steps
from imagerecords.tfx.base import step_flags
from imagerecords.tfx.trainer import training_components
from imagerecords.training.outcome import TrainingOutcome
from imagerecords.training.settings import TrainOptions


def tinted_photo(colour, number, size):
    """Returns a JPEG that is no copy of another, and whose class a model can tell by its colour."""
    scene = Image.open(io.BytesIO(photo((colour, number), size)))
    return encode(Image.blend(scene, Image.new("RGB", scene.size, colour), 0.7), "JPEG")


def command(*args):
    """Does what `helpers.cli` does within this process, which spares each call the import of TFX."""
    verbosity = logging.get_verbosity()
    done = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
    logging.set_verbosity(verbosity)
    return SimpleNamespace(returncode=done.exit_code, stdout=done.stdout, stderr=done.stderr)


def run_pipeline(images, baseline=None, **settings):
    """Runs the ready-made pipeline, with its root beside the images."""
    pipeline = create_pipeline(images, root=images.parent / "root", baseline=baseline, **settings)
    return Outcome.of(run_steps(pipeline, lambda step: None))


def train(images, root, conversion=None, backbone=None, **settings):
    example_gen = ImageExampleGen(str(images), **(conversion or {}))
    examples = example_gen.outputs["examples"]
    settings = build(TrainOptions, {"train": True, "push_to": root / "serving", **settings})
    components = training_components(
        examples=examples,
        schema=None,
        settings=replace(settings, backbone=str(backbone)) if backbone else settings,
        options=Options.from_mapping(conversion or {}),
        is_local=True,
        beam_args=step_flags(),
    )
    pipeline = Pipeline(
        pipeline_name="training",
        pipeline_root=str(root),
        components=[example_gen, *components],
        enable_cache=True,
        metadata_connection_config=sqlite_metadata_connection_config(str(root / "metadata.sqlite")),
    )
    steps = run_steps(pipeline, lambda step: None)
    artifacts = {key: folder for step in steps for key, folder in step.artifacts.items()}
    cached = {step.name for step in steps if step.cached}
    return SimpleNamespace(
        outcome=TrainingOutcome.of(artifacts, steps[-1].pushed_to),
        cached=cached,
        root=root,
        artifacts=artifacts,
    )
