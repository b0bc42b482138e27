"""What the commands print: lines, JSON, warnings, and the summaries that several of them share."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from imagerecords.checks.model import KINDS, Figure, Finding
from imagerecords.checks.policy import describe_unchecked
from imagerecords.reasons import annotations_apart, counted
from imagerecords.wording import byte_size, count, printable, some

if TYPE_CHECKING:
    from imagerecords.dataset.manifest import DatasetInfo, SplitInfo, Summary

Rows = list[tuple[str, str]]


def echo(*lines: str, err: bool = False) -> None:
    """Prints lines that may hold a file's name, which must not steer the terminal."""
    click.echo(printable("\n".join(lines)), err=err)


def echo_json(result: Any) -> None:
    """Prints a dataclass for `--json`."""
    click.echo(json.dumps(asdict(result), indent=2, ensure_ascii=False))


def warn(warnings: Sequence[str], differences: Sequence[Finding] = ()) -> None:
    """Prints warnings, and then any differences from the baseline that were let pass."""
    for warning in (*warnings, *(f"{each.check}: {each.message}" for each in differences)):
        echo(f"Warning: {warning}", err=True)


def describe(dataset: "DatasetInfo") -> str:
    """Says how the input was read, what was written, and what was left out."""
    from imagerecords.labels.types import LABEL_TYPES  # Arrow would slow `--help`.
    from imagerecords.report.page import meaning_of

    summary, image = dataset.summary, dataset.image
    rows = [("Read as", summary.reading), *LABEL_TYPES[dataset.task].summary_rows(dataset)]
    rows.append(("Written", count(summary.written, "image")))
    digits = len(f"{summary.written:,}")
    rows += [(f"  {name}", _split_line(split, digits)) for name, split in dataset.splits.items()]
    if folds := dataset.options.get("folds"):
        rows.append(("Folds", f"{folds}, of train and eval together"))
    rows += _under("Grouped", summary.grouped)
    if image.bands:
        black, white = image.value_range or (0, 0)
        scale = f"with black at {black:g} and white at {white:g}"
        rows.append(("Values", f"{image.dtype}, {scale}, in {some(image.bands, 6)}"))
    notes = [
        f"{_in_a_sentence(meaning_of(note))} ({count(n, 'image')})" for note, n in _by_count(summary.notes)
    ]
    found = [
        f"{_in_a_sentence(kind.title)} ({kind.amount(summary.findings[name])})"
        for name, kind in KINDS.items()
        if name in summary.findings and name != "rejected"
    ]
    return aligned([*rows, *_under("Of these", notes), *left_out(summary), *_under("Findings", found)])


def left_out(summary: "Summary") -> Rows:
    """Returns a row for each reason for which files are not among the images."""
    ignored, annotations = annotations_apart(summary.ignored)
    rows = []
    for heading, reasons in (("Besides", annotations), ("Rejected", summary.rejected), ("Ignored", ignored)):
        rows += _under(heading, [counted(*each) for each in _by_count(reasons)])
    return rows


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lays out a table, whose last column may be of any width."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return printable("\n".join("  ".join(map(str.ljust, row, [*widths[:-1], 0])) for row in rows))


def verdict_lines(outcome: str, warnings: Sequence[Finding], unchecked: Sequence[Finding]) -> list[str]:
    """Says how the data fared against its baseline, and what could not be checked."""
    but = f", with {count(len(warnings), 'warning')}" if warnings else ""
    return [f"The data {outcome}{but}.", *describe_unchecked(unchecked)]


def figure_lines(figures: Sequence[Figure]) -> list[str]:
    """Returns a table of each check's figure and limit, with a blank line before it."""
    if not figures:
        return []
    rows = [("Check", "Figure", "Limit", "Median" * any(each.medians for each in figures))]
    rows += [each.cells for each in figures]
    width = max(len(row[0]) for row in rows)
    return [
        "",
        *(f"{name:<{width}}  {value:>6}  {limit:>6}  {more}".rstrip() for name, value, limit, more in rows),
    ]


def _split_line(split: "SplitInfo", digits: int) -> str:
    size = byte_size(sum(shard.num_bytes for shard in split.shards))
    unlabelled = ", unlabelled" if split.num_examples and not split.labelled else ""
    return f"{split.num_examples:>{digits},} in {count(len(split.shards), 'shard')}, {size}{unlabelled}"


def _by_count(counts: dict[str, int]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def _under(heading: str, lines: list[str]) -> Rows:
    return [("" if number else heading, line) for number, line in enumerate(lines)]


def _in_a_sentence(title: str) -> str:
    return title[0].lower() + title[1:]
