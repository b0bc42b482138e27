"""`imagerecords predict`."""

import click

from imagerecords import extras
from imagerecords.runners.progress import TerminalProgress
from imagerecords.wording import count, printable, some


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
    extras.require("tensorflow")
    from imagerecords.training import prediction

    done = prediction.predict(model, images, split, output, TerminalProgress(), all_scores=all_scores)
    failed = (
        f"; {count(len(done.failed), 'file')} could not be read: {some(done.failed)}" if done.failed else ""
    )
    where = f" {done.file.what} in {output}." if output else ""
    click.echo(
        printable(f"Predicted {count(done.answered, 'image')} with {done.model}{failed}.{where}"), err=True
    )
