"""`imagerecords convert`."""

from typing import Any

import click

from imagerecords.cli.flags import SectionedCommand, json_flag, option_flags
from imagerecords.cli.summary import describe, echo, warn
from imagerecords.dataset import names
from imagerecords.options import Options
from imagerecords.runners.progress import TerminalProgress


@click.command(cls=SectionedCommand, short_help="Turns a folder of labelled images into TFRecords.")
@click.argument("images", nargs=-1, required=True)
@click.argument("out")
@option_flags(Options)
@json_flag
def convert(images: tuple[str, ...], out: str, settings: dict[str, Any], as_json: bool) -> None:
    """Turns the labelled images in IMAGES into a dataset of TFRecords in OUT.

    IMAGES is a folder, .zip, .tar or .tar.gz. Labels come from its class folders (cat/1.jpg, or
    train/cat/1.jpg), from tables (--labels), or from its paths (--path-pattern). It may also be a
    dataset, TFRecords or Hugging Face's Parquet files, and several inputs become one dataset.
    Every image is decoded to prove it whole, and every file is accounted for in OUT/catalog.parquet.
    OUT must be new, empty, or an earlier dataset of the same input. That is replaced once the new one is
    complete, and its classes keep their ids.

    \b
    Examples:
      imagerecords convert photos out
      imagerecords convert photos out --split train=9,eval=1 --size 224x224
      imagerecords convert scans.zip out --labels scans.csv --label-column dx
      imagerecords convert coco out --task detection
    """
    options = Options.from_mapping(settings).with_inputs(images[1:])
    from imagerecords.api import conversion

    dataset = conversion.run(images[0], out, options, progress=TerminalProgress())
    warn(dataset.summary.warnings)
    if as_json:
        click.echo(dataset.to_json(), nl=False)
    else:
        files = f"Its {names.REPORT} shows it, and its {names.CATALOG} accounts for every file."
        echo(describe(dataset), "", f"The dataset is in {out}. {files}")
