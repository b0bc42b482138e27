"""`--fail-on`: which findings fail a check or a pipeline. It is light, so that `--help` is quick."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from imagerecords.checks.model import KINDS
from imagerecords.options import values
from imagerecords.options.declaration import option
from imagerecords.options.findings import refuse_unsought
from imagerecords.options.values import Allowance
from imagerecords.wording import suggestion

if TYPE_CHECKING:
    from imagerecords.dataset.manifest import DatasetInfo

_SETS = {"any": list(KINDS), "serious": [name for name, kind in KINDS.items() if kind.serious]}


def _limits(value: Any) -> dict[str, Allowance]:
    """Parses `leaks,dark=2%`, a list of such texts, or a mapping."""
    if isinstance(value, Mapping):
        value = [f"{name}={0 if limit is None else limit}" for name, limit in value.items()]
    limits = {}
    for item in ",".join(values.several(values.text)(value)).split(","):
        given, has_limit, limit = item.partition("=")
        name = given.strip().lower().replace("-", "_")
        if name not in KINDS and name not in _SETS:
            known = [*KINDS, *_SETS]
            raise ValueError(f"the findings are {', '.join(known)}.{suggestion(name, known)}".rstrip("."))
        limits[name] = values.allowance(limit if has_limit else 0)
    return limits


@dataclass(frozen=True, kw_only=True)
class FindingOptions:
    """Findings"""

    fail_on: Mapping[str, Allowance] | None = option(
        None,
        parse=_limits,
        metavar="NAME[=N|P%],...",
        repeatable=True,
        help="Fails on these findings, or on more of them than a limit (leaks,blurry=2%). The names: "
        f"{', '.join(KINDS)}; serious for the first three, and any for all.",
    )

    def refuse_unmeasured(self, options: Mapping[str, Any]) -> None:
        """Refuses a limit on a finding that these options do not look for, which would always pass."""
        embeds = bool(options.get("embed"))
        refuse_unsought("--fail-on", self.fail_on or (), options.get("inspect"), embeds=embeds)

    def failures(self, dataset: "DatasetInfo") -> dict[str, str]:
        """Describes each finding that is past its limit. A finding's own limit wins over that of a set."""
        self.refuse_unmeasured(dataset.options)
        given = self.fail_on or {}
        limits = {name: given[each] for each in _SETS if each in given for name in _SETS[each]} | dict(given)
        summary = dataset.summary
        totals = {
            "image": summary.written,
            "file": summary.written + sum(summary.rejected.values()),
            "class": len(dataset.class_names),
        }
        failures = {}
        for name, kind in KINDS.items():
            limit, found = limits.get(name), summary.findings.get(name, 0)
            if limit and found > limit.of(totals[kind.counts]):
                over = f", over {limit}" if limit.amount else ""
                failures[name] = f"{name}: {kind.amount(found)}{over}"
        return failures
