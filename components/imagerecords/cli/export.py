"""`imagerecords export`."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from imagerecords import extras
from imagerecords.cli.flags import json_flag
from imagerecords.errors import UsageError
from imagerecords.options import Options
from imagerecords.options.declaration import flag
from imagerecords.runners.progress import TerminalProgress
from imagerecords.streams import diverted_output
from imagerecords.wording import count, printable, some

_RUNTIMES = ("onnx", "litert")


@click.command(short_help="Hands a dataset, its images or a model to other tools.")
@click.argument("out")
@click.option(
    "--to",
    required=True,
    type=click.Choice(["tfds", "index", "images", "coco", "yolo", "voc", *_RUNTIMES]),
    help="'tfds' is for tfds.builder_from_directory, and 'index' for DALI and the tfrecord package. 'images' "
    "writes class folders, masks or COCO, and the next three write boxes in that tool's layout. 'onnx' and "
    "'litert' convert a pushed model.",
)
@click.option("--into", metavar="DIR", help="A new or empty folder for the images or the model.")
@click.option("--image-column", metavar="COLUMN", help="With --into, as in `convert`; so are the next five.")
@click.option("--label-column", metavar="COLUMN", help="The key of the labels, if that is in doubt.")
@click.option(
    "--raw-pixels", metavar="HxWxC,TYPE", help="How the records hold bare pixels, if they do not say."
)
@click.option("--task", metavar="TASK", help="Such as regression, or unlabelled for the images alone.")
@click.option("--exclude", metavar="GLOB", multiple=True, help="Leaves out the files that match.")
@click.option("--max-bad", metavar="N|P%", help="Accepts missing or cut shards, and this many bad records.")
@json_flag
def export(out: str, to: str, into: str | None, as_json: bool, **told: Any) -> None:
    """Adds to the dataset in OUT the files that another reader needs, and prints the lines that load it.

    The shards stay as they are. Those that the reader cannot use, such as compressed ones, are copied.
    The next conversion into OUT removes all that was added.

    With --into, OUT is only read, and may be anyone's TFRecords or Parquet files too. For onnx and litert,
    it is a pushed model.

    \b
    Examples:
      imagerecords export out --to tfds
      imagerecords export out --to index
      imagerecords export out --to yolo --into cars
      imagerecords export old.tfrecord --to images --into photos
      imagerecords export build/pipeline/serving --to litert --into phone
    """
    if to in ("tfds", "index"):
        told |= {"into": into}
    elif not into:
        raise UsageError(f"--to {to} needs a folder to write to. Add --into FOLDER.")
    elif to not in _RUNTIMES:
        _extract(out, to, into, Options.from_mapping(told), as_json)
        return
    if given := [name for name, value in told.items() if value not in (None, ())]:
        raise UsageError(f"{flag(given[0])} is for --to images. Leave it out.")
    if into:
        _convert_model(out, to, into, as_json)
        return
    from imagerecords.interop import export as exporting

    result = exporting.export(out, to, TerminalProgress())
    if as_json:
        click.echo(json.dumps(asdict(result), indent=2, ensure_ascii=False))
    else:
        lines = [f"{out} now has {some(result.files, 2)}.", *result.notes, "", result.code]
        click.echo(printable("\n".join(lines)))


def _convert_model(model: str, to: str, into: str, as_json: bool) -> None:
    extras.require("onnx" if to == "onnx" else "tensorflow")
    with diverted_output(Path(os.devnull)):  # The converters print hundreds of lines.
        from imagerecords.training.portable import convert_model

        result = convert_model(model, to, into)
    said = (
        f"Wrote {some(result.files)} into {into}. Its answers are within {result.largest_difference:.1g} of "
        f"those of {result.model}."
    )
    click.echo(json.dumps(asdict(result), indent=2, ensure_ascii=False) if as_json else printable(said))


def _extract(records: str, to: str, into: str, options: Options, as_json: bool) -> None:
    from imagerecords.api.extraction import extract

    result = extract(records, into, options, TerminalProgress(), to)
    for warning in result.warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)
    said = printable(f"Wrote {count(result.images, 'image')} into {into}, as {result.layout}.")
    click.echo(json.dumps(asdict(result), indent=2, ensure_ascii=False) if as_json else said)
