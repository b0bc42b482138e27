"""The data report: one page that shows a dataset and its findings."""

from imagerecords.checks.model import KINDS
from imagerecords.checks.policy import BaselineResult, Comparison, describe_unchecked
from imagerecords.checks.survey import Survey
from imagerecords.report import accounts, charts, samples
from imagerecords.report.charts import WrittenImages, view_of
from imagerecords.report.rendering import render_template
from imagerecords.report.tiles import Previews
from imagerecords.storage import Location, PathLike

_FINDING_SIDE, _FOLDED_SIDE, _SAMPLE_SIDE, _ANNOTATED_SIDE = 256, 128, 192, 384


def render(
    survey: Survey,
    comparison: Comparison | None = None,
    result: BaselineResult | None = None,
    *,
    source: PathLike | Location | None = None,
) -> str:
    """Returns the page, which is the same for the same survey. Its lists are capped, so it stays small.

    `result` is what the policy made of `comparison`. The last part of the path `source` names the page.
    """
    result = result or getattr(comparison, "verdict", None)
    info, written = survey.info, WrittenImages(survey)
    sections, gallery = samples.sections(survey), samples.gallery(written)
    with_images = [section for section in sections if section.layout != "classes"]
    cases = samples.by_rank(section.cases for section in with_images)
    previews, view = Previews(survey), view_of(info.task)
    side = _ANNOTATED_SIDE if gallery.colours else _SAMPLE_SIDE
    left = previews.ask([case.members for case in cases], _FINDING_SIDE)
    previews.ask([[row] for row in samples.by_rank(grid.rows for grid in gallery.grids)], side)
    folded = samples.by_rank(section.folded for section in with_images)
    previews.ask([case.members for case in folded], _FOLDED_SIDE, left)
    all_charts = *view.charts(written), charts.split_chart(written), charts.size_chart(written)
    return render_template(
        "report.html",
        source,
        info=info,
        findings=sorted(survey.findings, key=lambda finding: not finding.kind.serious),
        not_sought=[kind for kind in KINDS.values() if kind.needs_pixels and not survey.has_seen_pixels],
        facts=accounts.headline_figures(survey),
        legend=written.series_names,
        charts=[chart for chart in all_charts if chart],
        positions=view.positions(written),
        gallery=gallery,
        sections=sections,
        baseline=result,
        galleries=comparison.galleries if comparison else {},
        not_checked=describe_unchecked(result.unchecked) if result else [],
        tiles=previews.tiles(),
        accounts=accounts.of(survey),
    )
