"""Which findings fail a check or a pipeline, as `--fail-on` and `--check` say.

This module is light, so that `--help` is quick.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from imagerecords.checks.model import BASELINE_CHECKS, KINDS, Figure, Finding
from imagerecords.errors import UsageError
from imagerecords.options import values
from imagerecords.options.declaration import option
from imagerecords.options.findings import refuse_unsought
from imagerecords.options.values import Allowance

if TYPE_CHECKING:
    from imagerecords.dataset.manifest import DatasetInfo

FAIL, WARN, OFF = "fail", "warn", "off"
_SETS = {
    "any": [name for name in KINDS if name != "unfamiliar"],  # Nearly every batch has a few of those.
    "serious": [name for name, kind in KINDS.items() if kind.serious],
}


def _limits(value: Any) -> dict[str, Allowance]:
    """Parses `leaks,dark=2%`, a list of such texts, or a mapping."""
    if isinstance(value, Mapping):
        value = [f"{name}={0 if limit is None else limit}" for name, limit in value.items()]
    limits = {}
    for item in values.comma_separated(value):
        given, has_limit, limit = item.partition("=")
        name = values.known_name(given, [*KINDS, *_SETS], "findings")
        limits[name] = values.allowance(limit if has_limit else 0)
    return limits


def _levels(value: Any) -> dict[str, str]:
    levels = {}
    for given, level in values.pairs(value, "drift=warn").items():
        check = values.known_name(given, BASELINE_CHECKS, "checks")
        # A YAML parser other than ours reads `off` as false.
        levels[check] = values.choice(FAIL, WARN, OFF)(OFF if level is False else level)
    return levels


@dataclass(frozen=True)
class Comparison:
    """How data differs from a baseline, before any policy is applied."""

    differences: list[Finding]
    unchecked: list[Finding]
    """Each has the reason why that check could not be made."""
    galleries: dict[str, list[bytes]] = field(default_factory=dict)
    """Small JPEGs of both sides, by title."""
    figures: list[Figure] = field(default_factory=list)
    unfamiliar: dict[int, float] | None = None
    """The score of each unfamiliar row of the catalog, worst first, or None if they were not looked for."""


@dataclass(frozen=True, kw_only=True)
class BaselineResult:
    """The outcome of the baseline's checks that are not off."""

    failures: list[Finding]
    warnings: list[Finding]
    unchecked: list[Finding]
    figures: list[Figure] = field(default_factory=list)
    """The value and the limit of each check that was made."""

    def explain(self) -> str:
        """Lists the differences of a result that has failures, and the ways out."""
        lines = [f"  {each.check}: {each.message}" for each in self.failures]
        lines += [f"  {each.check} (a warning): {each.message}" for each in self.warnings]
        return "\n".join(lines) + (
            f"\nMend the data, or relax a check, as with --check {self.failures[0].check}=warn. "
            "Adding --save-baseline DIR then saves this data as a baseline."
        )


@dataclass(frozen=True)
class PolicyResult:
    failures: dict[str, str]
    """A description of each finding that is past its limit in `--fail-on`."""
    limits: list[Figure] = field(repr=False)
    """The count and the limit of each finding that `--fail-on` names."""
    baseline: BaselineResult | None = field(repr=False)
    """How the data compares with the baseline, if one was given."""


def has_failed(result: PolicyResult) -> bool:
    return bool(result.failures or (result.baseline and result.baseline.failures))


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Validation

    It says what fails `imagerecords check` and the pipeline's gate alike.
    """

    fail_on: Mapping[str, Allowance] | None = option(
        None,
        parse=_limits,
        metavar="NAME[=N|P%],...",
        repeatable=True,
        help="Fails on these findings, or on more of them than a limit (leaks,blurry=2%). The names: "
        f"{', '.join(KINDS)}; serious for the first three, and any for all but unfamiliar.",
    )
    save_baseline: str | None = option(
        None,
        parse=values.path,
        metavar="DIR",
        help="Saves an editable schema, the class ids, and what labels and images were like, for later "
        "data to be compared with.",
    )
    baseline: str | None = option(
        None,
        parse=values.path,
        metavar="DIR",
        help="Takes the class ids from a saved baseline, and fails if the data differs from it.",
    )
    check: Mapping[str, str] | None = option(
        None,
        parse=_levels,
        metavar="NAME=fail|warn|off",
        repeatable=True,
        help=f"What a check does; each fails by default. The checks: {', '.join(BASELINE_CHECKS)}.",
    )
    max_drift: float = option(
        0.05,
        parse=values.share,
        metavar="SHARE",
        help="How far the labels' shares may move. More passes too, where chance explains it.",
    )

    def __post_init__(self) -> None:
        if self.check and not self.baseline:
            raise UsageError("--check needs something to check against. Give --baseline too.")

    def refuse_unmeasured(self, options: Mapping[str, Any]) -> None:
        """Refuses a limit on a finding that these options do not look for, which would always pass."""
        embeds = bool(options.get("embed"))
        refuse_unsought("--fail-on", self.fail_on or (), options.get("inspect"), embeds=embeds)

    def apply(
        self,
        dataset: "DatasetInfo",
        comparison: Comparison | None = None,
        anomalies: Sequence[object] | None = None,
    ) -> PolicyResult:
        """Decides on a dataset's findings, and on its differences from the baseline.

        `anomalies` are its breaches of the baseline's schema, or None where there is no TFX to find them.
        """
        self.refuse_unmeasured(dataset.options)
        given = self.fail_on or {}
        # A finding's own limit wins over that of a set.
        limits = {name: given[each] for each in _SETS if each in given for name in _SETS[each]} | dict(given)
        summary, found = dataset.summary, dict(dataset.summary.findings)
        if "unfamiliar" in limits:
            found["unfamiliar"] = _count_unfamiliar(comparison)
        totals = {
            "image": summary.written,
            "file": summary.written + sum(summary.rejected.values()),
            "class": len(dataset.class_names),
        }
        failures, figures = {}, []
        for name, kind in KINDS.items():
            is_sought = name in found or not kind.has_neighbours or dataset.options.get("embed")
            if is_sought and (limit := limits.get(name)):
                figures.append(Figure.count(name, found.get(name, 0), int(limit.of(totals[kind.counts]))))
                if figures[-1].is_over:
                    over = f", over {limit}" if limit.amount else ""
                    failures[name] = f"{name}: {kind.amount(found[name])}{over}"
        baseline = self._sort_differences(comparison, anomalies) if comparison else None
        return PolicyResult(failures, figures, baseline)

    def _level(self, check: str) -> str:
        return (self.check or {}).get(check, FAIL)

    def _sort_differences(self, comparison: Comparison, anomalies: Sequence[object] | None) -> BaselineResult:
        unchecked = list(comparison.unchecked)
        if anomalies is None:
            unchecked.append(Finding("schema", "That takes TFX, as in `imagerecords run`."))
        # One who asks for such a check by name would not have it pass for want of data.
        demanded = [
            Finding(each.check, f"It cannot be checked. {each.message}")
            for each in unchecked
            if each.check in ("pictures", "content") and (self.check or {}).get(each.check) == FAIL
        ]
        breaches = [Finding("schema", str(each)) for each in anomalies or ()]
        found = comparison.differences + demanded + breaches
        figures = comparison.figures + [Figure.count("schema", len(breaches))] * (anomalies is not None)
        return BaselineResult(
            failures=[each for each in found if self._level(each.check) == FAIL],
            warnings=[each for each in found if self._level(each.check) == WARN],
            unchecked=[each for each in unchecked if self._level(each.check) != OFF],
            figures=[each for each in figures if self._level(each.check) != OFF],
        )


def _count_unfamiliar(comparison: Comparison | None) -> int:
    if comparison and comparison.unfamiliar is not None:
        return len(comparison.unfamiliar)
    reasons = {each.check: each.message for each in comparison.unchecked} if comparison else {}
    why = reasons.get("content", "Give a --baseline that was saved with --embed.")
    raise UsageError(f"--fail-on unfamiliar cannot be checked. {why}")


def describe_unchecked(unchecked: Sequence[Finding]) -> list[str]:
    """Returns a sentence for each reason, with the checks that it kept from being made."""
    reasons = dict.fromkeys(each.message for each in unchecked)
    names = {why: ", ".join(each.check for each in unchecked if each.message == why) for why in reasons}
    return [f"Not checked: {checks}. {why}" for why, checks in names.items()]
