"""The data report: one page that shows a dataset, its findings, and what became of its files."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.checks.audit import Audit, shows_splits
from imagerecords.checks.model import KINDS
from imagerecords.checks.policy import Comparison, PolicyResult, describe_unchecked
from imagerecords.dataset import catalog
from imagerecords.images.types import Note
from imagerecords.reasons import annotations_apart, phrases
from imagerecords.report import charts, samples
from imagerecords.report.charts import WrittenImages, view_of
from imagerecords.report.rendering import render_template, title_of
from imagerecords.report.tiles import CatalogRow, Previews, catalog_rows
from imagerecords.storage import Location, PathLike
from imagerecords.wording import byte_size

_FINDING_SIDE, _FOLDED_SIDE, _SAMPLE_SIDE, _ANNOTATED_SIDE = 256, 128, 192, 384
_REJECTS_PER_REASON, _FOLDED_REJECTS = 10, 1000
_WARNINGS = 30
_NOTES = {
    Note.TRANSCODED: "Encoded anew",
    Note.RESIZED: "Resized",
    Note.REPAIRED: "Harmless damage mended",
    Note.TURNED_UPRIGHT: "Turned upright",
    Note.ALPHA_FLATTENED: "Transparency laid over the background",
    Note.CMYK_CONVERTED: "Converted from CMYK",
    Note.GAMMA_APPLIED: "Gamma corrected",
    Note.BAND_DROPPED: "An extra band left out",
    Note.ALPHA_IN_DOUBT: "Alpha that may be another band",
    Note.PAGES_DROPPED: "Pages left out that may be channels",
    Note.FIRST_FRAME: "Only the first frame taken",
    Note.FRAME_CHOSEN: "The frame that --frame names taken",
    Note.METADATA_CUT: "Metadata cut, with no pixel changed",
    Note.DEPTH_SCALED: "Scaled down to 8 bits",
    Note.VALUES_STRETCHED: "Values stretched from black to white",
    Note.PROFILE_CONVERTED: "Colour profile converted to sRGB",
    Note.PROFILE_KEPT: "Colour profile kept, as it hardly changes the image",
    Note.WINDOWED: "Shown through a window of values",
    Note.LOW_IS_WHITE: "Values kept, of which the low ones are white",
}


class Rejects(NamedTuple):
    reason: str
    number: int
    files: list[CatalogRow]
    folded: list[str]
    """The paths of the next files."""


class Accounts(NamedTuple):
    """What became of the files: which were left out, and what was done to the rest."""

    rejects: list[Rejects]
    tallies: list[tuple[str, str, list[tuple[str, int]]]]
    """Each is an id, a title and its counts."""
    warnings: list[str]
    hidden_warnings: int


def render(
    audit: Audit,
    comparison: Comparison | None = None,
    decision: PolicyResult | None = None,
    *,
    source: PathLike | Location | None = None,
) -> str:
    """Returns the page, which is the same for the same audit. Its lists are capped, so it stays small.

    `decision` is what the policy made of `comparison`. The last part of the path `source` names the page.
    """
    result, has_splits = decision.baseline if decision else None, shows_splits(audit.info)
    audit = audit if has_splits else _as_one_batch(audit)
    info, written = audit.info, WrittenImages(audit)
    sections, gallery = samples.sections(audit), samples.gallery(written)
    with_images = [section for section in sections if section.layout != "classes"]
    previews, view = Previews(audit), view_of(info.task)
    side = _ANNOTATED_SIDE if gallery.colours else _SAMPLE_SIDE
    cases = samples.by_rank(section.cases for section in with_images)
    left = previews.ask([case.members for case in cases], _FINDING_SIDE)
    previews.ask([[row] for row in samples.by_rank(grid.rows for grid in gallery.grids)], side)
    folded = samples.by_rank(section.folded for section in with_images)
    previews.ask([case.members for case in folded], _FOLDED_SIDE, left)
    all_charts = (
        *view.charts(written),
        charts.split_chart(written) if has_splits else None,
        charts.size_chart(written),
    )
    return render_template(
        "report.html",
        source,
        info=info,
        findings=sorted(audit.findings, key=lambda finding: not finding.kind.serious),
        not_sought=[kind for kind in KINDS.values() if kind.needs_pixels and not audit.has_seen_pixels],
        facts=_headline_figures(audit),
        has_splits=has_splits,
        legend=written.series_names,
        charts=[chart for chart in all_charts if chart and chart.bars],
        positions=view.positions(written),
        gallery=gallery,
        sections=sections,
        baseline=result,
        limits=decision.limits if decision else [],
        galleries=comparison.galleries if comparison else {},
        not_checked=describe_unchecked(result.unchecked) if result else [],
        tiles=previews.tiles(),
        accounts=_account_for_files(audit),
    )


def _as_one_batch(audit: Audit) -> Audit:
    """Merges the splits into one, which no image is tagged with."""
    info, table = audit.info, audit.catalog
    whole = replace(next(iter(info.splits.values())), num_examples=info.summary.written)
    table = table.drop(["split"]).append_column("split", pa.nulls(len(table), pa.string()))
    return replace(audit, info=replace(info, splits={"This batch": whole}), catalog=table)


def _account_for_files(audit: Audit) -> Accounts:
    summary = audit.info.summary
    others, _ = annotations_apart(summary.ignored)
    ignored = [(_title(reason), number) for reason, number in _commonest_first(others)]
    notes = [(meaning_of(note), n) for note, n in _commonest_first(summary.notes)]
    tallies = [("ignored", "Ignored files", ignored), ("notes", "What was done to the images", notes)]
    return Accounts(
        rejects=[_rejects(audit, reason, number) for reason, number in _commonest_first(summary.rejected)],
        tallies=[tally for tally in tallies if tally[2]],
        warnings=summary.warnings[:_WARNINGS],
        hidden_warnings=len(summary.warnings[_WARNINGS:]),
    )


def meaning_of(note: str) -> str:
    """Describes a note in a manifest, which may be from a later release."""
    return next((meaning for known, meaning in _NOTES.items() if known.value == note), title_of(note))


def _headline_figures(audit: Audit) -> list[tuple[str, int | str]]:
    info = audit.info
    stored = sum(shard.num_bytes for split in info.splits.values() for shard in split.shards)
    figures: dict[str, int | str | None] = {
        "Images": info.summary.written,
        "Task": title_of(info.task) if view_of(info.task).names_task else None,
        "Classes": len(info.class_names) or None,
        "Splits": len(info.splits) if shows_splits(info) else None,
        "Rejected": sum(info.summary.rejected.values()),
        "Records": byte_size(stored) if stored else None,
    }
    return [(name, figure) for name, figure in figures.items() if figure is not None]


def _title(reason: str) -> str:
    return phrases(reason)[1].capitalize()


def _rejects(audit: Audit, reason: str, number: int) -> Rejects:
    rows = catalog.where(pc.equal(audit.catalog["reason"], reason))
    files = catalog_rows(audit.catalog, rows[:_REJECTS_PER_REASON].tolist(), ["path", "detail"])
    folded = rows[_REJECTS_PER_REASON:][: _FOLDED_REJECTS // len(audit.info.summary.rejected)]
    return Rejects(
        _title(reason), number, list(files.values()), audit.catalog["path"].take(folded).to_pylist()
    )


def _commonest_first(counts: Mapping[str, int]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))
