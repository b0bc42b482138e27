"""The commands that run a pushed model: `evaluate` and `predict`."""

from typing import Any

import click

from imagerecords import extras
from imagerecords.cli.flags import SectionedCommand, json_flag, option_flags
from imagerecords.cli.summary import echo, echo_json
from imagerecords.options import InputOptions, RunOptions
from imagerecords.options.labels import LabelOptions
from imagerecords.runners.progress import TerminalProgress
from imagerecords.wording import count, some


@click.command(cls=SectionedCommand, short_help="Scores a pushed model on labelled images, or compares two.")
@click.argument("model")
@click.argument("images")
@option_flags(LabelOptions, InputOptions, RunOptions, without=["replace"])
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
    extras.require_for_models("tensorflow")
    from imagerecords.training import evaluation
    from imagerecords.training.outcome import describe_classes

    result = evaluation.evaluate(model, images, settings, TerminalProgress(), **asked)
    if as_json:
        echo_json(result)
        return
    lines = [f"The model is {result.model}.", result.summary, *result.notes]
    if comparison := result.comparison:
        lines += [str(comparison.summary), *describe_classes(comparison.classes), *comparison.doubts]
    if asked["report"]:
        lines.append(f"The report is in {asked['report']}.")
    if asked["review"]:
        lines.append(f"The review is in {asked['review']}. Once it is filled in, give it as --corrections.")
    echo(*lines)


@click.command(short_help="Writes a pushed model's answers about images.")
@click.argument("model")
@click.argument("images")
@click.option("--split", metavar="NAME", help="Takes only this split, where IMAGES is a converted dataset.")
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    help="Gets the answers in place of the standard output: FILE.csv, FILE.json for boxes, or DIR for masks.",
)
@click.option("--all-scores", is_flag=True, help="Adds a column with the score of each class.")
def predict(model: str, images: str, split: str | None, output: str | None, all_scores: bool) -> None:
    """Writes CSV with the path, label and score of each image in IMAGES. A detector's answers are COCO's
    results, and a segmenter's are mask files.

    MODEL is the folder that models are pushed to, of which the newest is taken, or one numbered folder in it.
    IMAGES is an image, a folder, an archive or a dataset, in any format that `convert` reads. In a table, a
    file that cannot be read gets a row with its error.

    \b
    Examples:
      imagerecords predict build/pipeline/serving uploads -o answers.csv
      imagerecords predict build/pipeline/serving out --split test --all-scores
    """
    extras.require_for_models("tensorflow")
    from imagerecords.training import prediction

    done = prediction.predict(model, images, split, output, TerminalProgress(), all_scores=all_scores)
    said = f"Predicted {count(done.answered, 'image')} with {done.model}"
    if done.failed:
        said += f"; {count(len(done.failed), 'file')} could not be read: {some(done.failed)}"
    echo(f"{said}. {done.file.what} in {output}." if output else f"{said}.", err=True)
