"""The commands that read a finished dataset: `show`, `verify`, `diff` and `export`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from imagerecords import extras
from imagerecords.cli.flags import json_flag
from imagerecords.cli.summary import aligned, echo, echo_json, warn
from imagerecords.errors import DataError, UsageError
from imagerecords.options import Options
from imagerecords.options.declaration import flag
from imagerecords.runners.progress import TerminalProgress
from imagerecords.streams import diverted_output
from imagerecords.wording import byte_size, count, some

if TYPE_CHECKING:
    from imagerecords.api.difference import Change

_MOST_DAMAGE = 10
_MOST_CHANGES = 5
_RUNTIMES = ("onnx", "litert")


@click.command(short_help="Shows what TFRecords hold, and the code that reads them.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--split", metavar="NAME", help="Shows this split alone.")
@click.option("--grid", metavar="FILE.png", help="Draws up to 24 images, with their labels.")
@click.option(
    "--all", "read_all", is_flag=True, help="Counts and checks every record, however large the files."
)
@click.option(
    "--key",
    metavar="ROLE=NAME",
    multiple=True,
    help="The key of the image, label, height, width or channels, if in doubt. label=none reads no label.",
)
@click.option(
    "--shape", metavar="HxWxC", help="Of raw pixels, such as 64x64x3; _x_x3 if records state their sizes."
)
@click.option("--dtype", metavar="TYPE", help="Of raw pixels, such as uint8 or float32.")
@click.option(
    "--num-classes", metavar="N", type=click.IntRange(1), help="Makes lists of class ids multi-hot."
)
@json_flag
def show(
    paths: tuple[str, ...], split: str | None, grid: str | None, read_all: bool, as_json: bool, **hints: Any
) -> None:
    """Prints the counts, keys and some records of TFRecords, and the code that reads them.

    PATH is a dataset, one of its splits or shards, or anyone's TFRecords: files, folders or globs. A damaged
    file is shown as far as it can be read, and the exit status is 1. TensorFlow is not needed.
    """
    from imagerecords.dataset.foreign.hints import hints_from_flags
    from imagerecords.show import printing
    from imagerecords.show.grid import grid_png
    from imagerecords.show.overview import overview
    from imagerecords.stages.output import refuse_within_dataset
    from imagerecords.storage import Location

    # Otherwise `--grid *.tfrecord` would overwrite the first file.
    if grid is not None and not grid.lower().endswith(".png"):
        raise UsageError(f"--grid {grid!r} will not do: give a file name that ends in .png.")
    found = overview(paths, split, hints_from_flags(hints), read_all=read_all)
    dataset = found.inputs.dataset
    if grid:
        refuse_within_dataset(Location.of(grid), "--grid", [dataset.root] if dataset else [])
    shown = printing.as_json(found) if as_json else printing.as_text(found)
    if shown:
        click.echo(shown)
    problems = [printing.one_line(str(damage)) for damage in found.damage[:_MOST_DAMAGE]]
    if more := found.damage[_MOST_DAMAGE:]:
        problems.append(f"--json lists {count(len(more), 'more damaged file')}.")
    if not problems and not found.records and not dataset:
        problems.append("The files hold no records. Their writer may not have been closed.")
    if grid and (found.meaning.layout or not problems):
        png, target = grid_png(found), Location.of(grid)
        target.parent.make_folder()
        target.write_bytes(png)
        click.echo(f"The images are in {printing.one_line(grid)}.", err=True)
    if problems:
        raise DataError("\n".join(problems))


@click.command(short_help="Checks every shard of a dataset against its manifest.")
@click.argument("out")
@json_flag
def verify(out: str, as_json: bool) -> None:
    """Checks the size and checksum of every shard in OUT, and names those that are damaged or missing."""
    from imagerecords.dataset.opening import verify_dataset

    result = verify_dataset(out)
    if as_json:
        echo_json(result)
    elif result.problems:
        echo(*(f"{path}: {problem}" for path, problem in result.problems.items()))
    else:
        shards, examples = count(result.num_shards, "shard"), count(result.num_examples, "example")
        click.echo(f"Intact: {examples} in {shards}, {byte_size(result.num_bytes)}.")
    if result.problems:
        raise DataError(
            f"{count(len(result.problems), 'file')} in {out} failed the check. "
            "Copy the dataset again, or convert the images again."
        )


@click.command(short_help="Lists the images that differ between two datasets.")
@click.argument("before")
@click.argument("after")
@json_flag
def diff(before: str, after: str, as_json: bool) -> None:
    """Lists the images that were added, removed, changed, relabelled or moved from BEFORE to AFTER.

    It reads only the two catalogs. An image is followed by its content, so one that went to another class
    folder is relabelled. Differences do not change the exit status, and --json lists them all.
    """
    from imagerecords.api import difference

    found = difference.diff(before, after)
    if as_json:
        echo_json(found)
        return
    rows = []
    for name, cases in vars(found).items():
        if cases:
            amount = count(len(cases), *(("class", "classes") if name == "class_ids" else ("image", "")))
            rows.append((name.replace("_", " ").capitalize(), amount))
            rows += [
                ("", f"  {_describe_change(case)}".replace("\n", "\\n")) for case in cases[:_MOST_CHANGES]
            ]
            rows += [("", f"  and {len(cases) - _MOST_CHANGES:,} more")] if cases[_MOST_CHANGES:] else []
    click.echo(aligned(rows) if rows else "The two datasets have the same images, labels and splits.")


def _describe_change(case: "str | Change") -> str:
    if isinstance(case, str):
        return case
    if case.before == case.after:
        return f"{case.path}: redrawn"
    change = f"{case.before or 'none'} → {case.after or 'none'}"
    return change if case.after == case.path else f"{case.path}: {change}"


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
        _refuse_flags(told | {"into": into})
        result, said = _add_files(out, to)
    elif not into:
        raise UsageError(f"--to {to} needs a folder to write to. Add --into FOLDER.")
    elif to in _RUNTIMES:
        _refuse_flags(told)
        result, said = _convert_model(out, to, into)
    else:
        result, said = _extract(out, to, into, Options.from_mapping(told))
    if as_json:
        echo_json(result)
    else:
        echo(said)


def _refuse_flags(told: dict[str, Any]) -> None:
    if given := [name for name, value in told.items() if value not in (None, ())]:
        raise UsageError(f"{flag(given[0])} is for --to images. Leave it out.")


def _add_files(dataset: str, to: str) -> tuple[object, str]:
    from imagerecords.interop import export as exporting

    result = exporting.export(dataset, to, TerminalProgress())
    return result, "\n".join([f"{dataset} now has {some(result.files, 2)}.", *result.notes, "", result.code])


def _convert_model(model: str, to: str, into: str) -> tuple[object, str]:
    extras.require_for_models("onnx" if to == "onnx" else "tensorflow")
    with diverted_output(Path(os.devnull)):  # The converters print hundreds of lines.
        from imagerecords.training.portable import convert_model

        result = convert_model(model, to, into)
    within = f"within {result.largest_difference:.1g} of those of {result.model}"
    return result, f"Wrote {some(result.files)} into {into}. Its answers are {within}."


def _extract(records: str, to: str, into: str, options: Options) -> tuple[object, str]:
    from imagerecords.api.extraction import extract

    result = extract(records, into, options, TerminalProgress(), to)
    warn(result.warnings)
    return result, f"Wrote {count(result.images, 'image')} into {into}, as {result.layout}."
