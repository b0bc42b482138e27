"""`imagerecords predict`."""

import io
import sys

import click

from imagerecords import extras
from imagerecords.errors import UsageError
from imagerecords.runners.progress import TerminalProgress
from imagerecords.wording import count, printable


@click.command(short_help="Writes a pushed model's answers about images as a table.")
@click.argument("model")
@click.argument("images")
@click.option("--split", metavar="NAME", help="Takes only this split, where IMAGES is a converted dataset.")
@click.option("-o", "--output", metavar="FILE.csv", help="Gets the table, in place of the standard output.")
@click.option("--all-scores", is_flag=True, help="Adds a column with the score of each class.")
def predict(model: str, images: str, split: str | None, output: str | None, all_scores: bool) -> None:
    """Writes CSV with the path, label and score of each image in IMAGES.

    MODEL is the folder that models are pushed to, of which the newest is taken, or one numbered folder in it.
    IMAGES is an image, a folder, an archive or a dataset, in any format that `convert` reads. A file that
    cannot be read gets a row with its error.

    \b
    Examples:
      imagerecords predict build/pipeline/serving uploads -o answers.csv
      imagerecords predict build/pipeline/serving out --split test --all-scores
    """
    if output and not output.lower().endswith(".csv"):
        raise UsageError(f"The table is CSV. Give --output a name that ends in .csv, not {output}.")
    extras.require("tensorflow")
    from imagerecords.storage import Location
    from imagerecords.training import prediction

    target = Location.of(output) if output else None
    if target:
        prediction.check_output(target, Location.of(images))
        target.parent.make_folder()
    table = io.StringIO() if target else sys.stdout
    done = prediction.predict(model, images, split, table, TerminalProgress(), all_scores=all_scores)
    if target and isinstance(table, io.StringIO):
        target.write_bytes(table.getvalue().encode())
    failed = f"; {count(done.failed, 'file')} could not be read" if done.failed else ""
    where = f" The table is in {output}." if output else ""
    click.echo(
        printable(f"Predicted {count(done.answered, 'image')} with {done.model}{failed}.{where}"), err=True
    )
