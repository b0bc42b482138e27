"""`imagerecords evaluate`."""

import json
from dataclasses import asdict
from typing import Any

import click

from imagerecords import extras
from imagerecords.cli.flags import SectionedCommand, json_flag, option_flags
from imagerecords.options.inputs import InputOptions
from imagerecords.options.labels import LabelOptions
from imagerecords.options.run import RunOptions
from imagerecords.runners.progress import TerminalProgress
from imagerecords.wording import printable


@click.command(cls=SectionedCommand, short_help="Scores a pushed model on labelled images, or compares two.")
@click.argument("model")
@click.argument("images")
@option_flags(LabelOptions, InputOptions, RunOptions)
@click.option(
    "--split",
    metavar="NAME",
    help="Scores only this split. By default train is left out, unless it is all there is.",
)
@click.option("--against", metavar="DIR", help="Compares with this model on the same images, class by class.")
@click.option("--report", metavar="FILE.html", help="Writes the model report, with the worst mistakes.")
@click.option(
    "--review",
    metavar="FILE.csv",
    help="Writes a row for each mistake or unlabelled object, for --corrections.",
)
@json_flag
def evaluate(model: str, images: str, settings: dict[str, Any], as_json: bool, **asked: str | None) -> None:
    """Scores MODEL on IMAGES as the pipeline's Evaluator does. Classes are matched by name.

    MODEL is the folder that models are pushed to, of which the newest is taken, or one numbered folder in it.
    IMAGES is a dataset, or any labelled input that `convert` reads.

    \b
    Examples:
      imagerecords evaluate build/pipeline/serving new-photos --report model.html
      imagerecords evaluate candidate out --split test --against build/pipeline/serving
    """
    extras.require("tensorflow")
    from imagerecords.training import evaluation
    from imagerecords.training.outcome import describe_classes

    result = evaluation.evaluate(model, images, settings, TerminalProgress(), **asked)
    if as_json:
        click.echo(json.dumps(asdict(result), indent=2, ensure_ascii=False))
        return
    lines = [f"The model is {result.model}.", result.summary, *result.notes]
    if comparison := result.comparison:
        lines += [str(comparison.summary), *describe_classes(comparison.classes), *comparison.doubts]
    if asked["report"]:
        lines.append(f"The report is in {asked['report']}.")
    if asked["review"]:
        lines.append(f"The review is in {asked['review']}. Once it is filled in, give it as --corrections.")
    click.echo(printable("\n".join(lines)))
