"""`imagerecords check`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from imagerecords.checks.model import KINDS
from imagerecords.checks.policy import Policy
from imagerecords.cli.flags import SectionedCommand, json_flag, option_flags
from imagerecords.cli.summary import aligned, echo, echo_json, figure_lines, left_out, verdict_lines, warn
from imagerecords.options import Options
from imagerecords.runners.progress import TerminalProgress
from imagerecords.wording import count, some

if TYPE_CHECKING:
    from imagerecords.api.check import Checked

_NAMED = 2  # How many examples a line of the table has.


@click.command(
    cls=SectionedCommand, short_help="Finds duplicates, leaks and bad images, and writes no records."
)
@click.argument("images", nargs=-1, required=True)
@option_flags(Policy, Options)
@click.option("--report", metavar="FILE.html", help="Writes the findings, with their images, as one page.")
@click.option(
    "--review", metavar="FILE.csv", help="Writes a row for each finding on each image, for --corrections."
)
@json_flag
def check(
    images: tuple[str, ...], settings: dict[str, Any], report: str | None, review: str | None, as_json: bool
) -> None:
    """Reads IMAGES as `convert` would, and lists what is wrong with them.

    IMAGES may also be a finished dataset. Findings do not change the exit status, unless --fail-on
    names them. Rejected files are a finding too, so --max-bad is 100% by default.

    \b
    Examples:
      imagerecords check photos --report report.html
      imagerecords check photos --fail-on serious,blurry=2%
      imagerecords check photos --embed --review review.csv
      imagerecords check new-photos --baseline baseline
    """
    from imagerecords.api.check import run

    checked = run(images, settings, report, review, TerminalProgress())
    warn(checked.dataset.summary.warnings, checked.baseline.warnings if checked.baseline else ())
    if as_json:
        echo_json(checked)
    else:
        echo(*_findings_table(checked), *_advice(checked, report, review), *_verdict(checked))
    checked.raise_if_failed()
    if folder := settings.get("save_baseline"):
        echo(f"Saved the baseline in {folder}.", err=True)


def _findings_table(checked: "Checked") -> list[str]:
    from imagerecords.checks.audit import shows_splits  # Arrow would slow `--help`.

    info = checked.dataset
    splits = ", ".join(f"{split.num_examples:,} {name}" for name, split in info.splits.items())
    classes = f" in {count(len(info.class_names), 'class', 'classes')}" if info.class_names else ""
    images = f"{count(info.summary.written, 'image')}{classes}" + f": {splits}" * shows_splits(info)
    lines = [aligned([("Read as", info.summary.reading), ("Checked", images), *left_out(info.summary)]), ""]
    if checked.findings:
        rows = [("Finding", "Count", "Such as")]
        for name, found in checked.findings.items():
            title = KINDS[name].title + (" (serious)" if found.serious else "")
            rows.append((title, KINDS[name].amount(found.count), _example(found.cases)))
        lines += [aligned(rows), "", f"To stop on these, give --fail-on {','.join(checked.findings)}."]
    else:
        lines.append("Nothing was found within these images." if checked.baseline else "Nothing was found.")
    if info.options.get("inspect") == "header":
        lines.append("With --inspect header, near duplicates, exposure and blur are not looked for.")
    return lines


def _example(cases: list[list[str]]) -> str:
    return some(cases[0] if len(cases[0]) > 1 else [case[0] for case in cases[:_NAMED]], _NAMED)


def _advice(checked: "Checked", report: str | None, review: str | None) -> Iterator[str]:
    if report:
        yield f"\nThe report is in {report}."
    elif checked.findings:
        yield "--report FILE.html shows them with their images."
    if review and any(split.labelled for split in checked.dataset.splits.values()):
        yield f"Fill in new_label or drop in {review}, and give it as --corrections."
    elif review:
        yield (
            f"Fill in new_label in {review}. To convert the images that you label, give it as --labels, "
            "with --label-column new_label --max-bad 100%."
        )


def _verdict(checked: "Checked") -> list[str]:
    if not (result := checked.baseline):
        return figure_lines(checked.limits)
    outcome = "matches the baseline"
    if result.failures:
        outcome = "differs from the baseline"
    elif any(each.check in ("pictures", "content") for each in result.unchecked):
        outcome = "passes the checks that could be made"
    figures = figure_lines(checked.limits + result.figures)
    return [*figures, "", *verdict_lines(outcome, result.warnings, result.unchecked)]
