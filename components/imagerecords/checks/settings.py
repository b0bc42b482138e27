"""The gate's settings. This module is light, so that `--help` is quick."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from imagerecords.errors import UsageError
from imagerecords.options import values
from imagerecords.options.declaration import option
from imagerecords.wording import suggestion

FAIL, WARN, OFF = "fail", "warn", "off"
CHECKS = ("class_ids", "new_class", "vanished_class", "shape", "drift", "pictures", "content", "schema")


def _levels(value: Any) -> dict[str, str]:
    levels = {}
    for given, level in values.pairs(value, "drift=warn").items():
        if (check := given.replace("-", "_")) not in CHECKS:
            raise ValueError(f"the checks are {', '.join(CHECKS)}.{suggestion(check, CHECKS)}".rstrip("."))
        # A YAML parser other than ours reads `off` as false.
        levels[check] = values.choice(FAIL, WARN, OFF)(OFF if level is False else level)
    return levels


@dataclass(frozen=True, kw_only=True)
class ValidationOptions:
    """Validation"""

    save_baseline: str | None = option(
        None,
        parse=values.path,
        metavar="DIR",
        help="Saves an editable schema, the class ids, and what labels and images were like, for later "
        "data to be held to.",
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
        help=f"What a check does; each fails by default. The checks: {', '.join(CHECKS)}.",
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

    def level(self, check: str) -> str:
        return (self.check or {}).get(check, FAIL)
