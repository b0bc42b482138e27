"""`imagerecords run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from imagerecords import extras
from imagerecords.cli.flags import SectionedCommand, json_flag, option_flags
from imagerecords.cli.summary import aligned, describe, echo, echo_json, figure_lines, verdict_lines, warn
from imagerecords.options import DEFAULT_BACKBONE, Options
from imagerecords.pipeline.settings import SETTING_GROUPS, Settings, parse_settings
from imagerecords.runners.progress import TerminalProgress, reporting_to
from imagerecords.streams import diverted_output
from imagerecords.training.settings import TrainOptions, backbone_for, check_trainable
from imagerecords.wording import count

if TYPE_CHECKING:
    from imagerecords.pipeline.local import Outcome, Step


@click.command(cls=SectionedCommand, short_help="Runs the TFX pipeline: converts, validates, and can train.")
@click.argument("images", required=False)
@option_flags(*SETTING_GROUPS, Options)
@json_flag
@click.option("--verbose", is_flag=True, help="Prints TFX's own logs, instead of keeping them in run.log.")
def run(images: str | None, settings: dict[str, Any], as_json: bool, verbose: bool) -> None:
    """Runs ImageExampleGen, StatisticsGen, SchemaGen and ExampleValidator on IMAGES, on this machine.

    IMAGES is read as by `convert`. Without it, the pipeline runs on a sample of handwritten digits.
    --baseline and --fail-on add a gate that stops a run whose data has changed or is faulty, and --train
    adds Trainer, Evaluator and Pusher. A step whose input has not changed is served from TFX's cache.

    \b
    Examples:
      imagerecords run photos --train --pretrained
      imagerecords run photos --save-baseline baseline
      imagerecords run new-photos --baseline baseline --check drift=warn --train
    """
    if images is not None:
        settings = settings | {"images": images}
    parsed, options = parse_settings(settings)
    training = parsed.training
    extras.require("tfx")
    from imagerecords.pipeline.workspace import prepare_workspace

    placed = prepare_workspace(parsed, options)
    if options.embedding.embed or training.uses_backbone:
        extras.require("pretrained")
        from imagerecords.embedding.weights import Weights

        # Which backbone is the default for training depends on the task, which the labels will tell.
        if options.embedding.embed or training.backbone != DEFAULT_BACKBONE:
            Weights.of((training if training.uses_backbone else options.embedding).backbone)
    source = "the sample digits in " if parsed.images is None else ""
    echo(f"Starting TFX on {source}{placed.images}", err=True)
    with diverted_output(None if verbose else Path(placed.root, "run.log")) as terminal:
        # This command does both itself, after the summary.
        own = {"save_baseline": None, "require_blessing": None}
        outcome = _run_pipeline(settings | own, training, terminal)

    warn(outcome.dataset.summary.warnings, outcome.gate_warnings or ())
    if as_json:
        echo_json(outcome)
    else:
        echo(*_closing_summary(outcome, parsed))
    if folder := parsed.policy.save_baseline:
        kept = ", and kept your edited schema" if outcome.save_baseline(folder) else ""
        echo(f"Saved the baseline in {folder}{kept}.", err=True)
    if training.require_blessing and outcome.training:
        outcome.training.require_pushed()


def _run_pipeline(settings: dict[str, Any], training: TrainOptions, terminal: TextIO) -> "Outcome":
    # Importing TFX is itself noisy, so it waits until the output is diverted.
    from absl import logging

    from imagerecords.dataset.manifest import info
    from imagerecords.embedding.weights import Weights
    from imagerecords.pipeline.definition import create_pipeline
    from imagerecords.pipeline.local import Outcome, run_steps

    def on_step(step: "Step") -> None:
        result = "cached" if step.cached else f"done in {step.seconds:.1f} s"
        click.echo(f"{step.name:<18}  {result}", file=terminal)
        if examples := step.artifacts.get("examples"):  # The task is known only once the labels are read.
            check_trainable(training, task := info(examples).task)
            if training.uses_backbone:
                Weights.of(backbone_for(task, training.backbone))

    logging.set_verbosity(logging.INFO)
    with reporting_to(TerminalProgress(terminal)):
        return Outcome.of(run_steps(create_pipeline(**settings), on_step))


def _closing_summary(outcome: "Outcome", settings: Settings) -> list[str]:
    anomalies, training = outcome.anomalies, settings.training
    lines = ["", describe(outcome.dataset), ""]
    if anomalies:
        lines += [f"{count(len(anomalies), 'anomaly', 'anomalies')}:", *(f"  {each}" for each in anomalies)]
    elif settings.policy.baseline:
        lines.append("No anomalies against the baseline's schema.")
    else:
        lines.append("The schema was inferred from this same data. To find anomalies, give a --baseline.")
    if outcome.gate_warnings is not None:
        lines += figure_lines(outcome.gate_figures)
        lines += verdict_lines("passed the gate", outcome.gate_warnings, outcome.gate_unchecked)
    if len(held := outcome.dataset.inputs) > 1:
        lines.append(f"{'Trained and scored on' if outcome.training else 'Converted'} {', '.join(held)}.")
    if skipped := outcome.skipped_spans:
        spans = f"{'spans' if len(skipped) > 1 else 'span'} {', '.join(map(str, skipped))}"
        lines.append(f"Did not train on {spans}, which failed the gate.")
    if outcome.training:
        lines += ["", outcome.training.describe()]
        if not (training.uses_backbone or training.run_fn):
            lines.append("This is the small built-in model. On photos, --pretrained does far better.")
    folders = [
        (key.replace("picture_", "image ").replace("_", " ").capitalize(), folder)
        for key, folder in (outcome.artifacts | outcome.pages).items()
    ]
    return [*lines, "", aligned(folders)]
