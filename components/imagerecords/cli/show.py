"""`imagerecords show`."""

from typing import Any

import click

from imagerecords.cli.flags import json_flag
from imagerecords.errors import DataError, UsageError
from imagerecords.wording import count

_MOST_DAMAGE = 10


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
    from imagerecords.show.descriptions import one_line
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
    if shown := printing.as_json(found) if as_json else printing.as_text(found):
        click.echo(shown)
    problems = [one_line(str(damage)) for damage in found.damage[:_MOST_DAMAGE]]
    if more := found.damage[_MOST_DAMAGE:]:
        problems.append(f"--json lists {count(len(more), 'more damaged file')}.")
    if not problems and not found.records and not dataset:
        problems.append("The files hold no records. Their writer may not have been closed.")
    if grid and (found.meaning.layout or not problems):
        png, target = grid_png(found), Location.of(grid)
        target.parent.make_folder()
        target.write_bytes(png)
        click.echo(f"The images are in {one_line(grid)}.", err=True)
    if problems:
        raise DataError("\n".join(problems))
