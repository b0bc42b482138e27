"""Names parts of a dataset, as in `train[:10%]` or `["train", "eval"]`."""

import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imagerecords.errors import UsageError

Splits = str | Sequence[str] | None

_BOUND = r"\s*(-?\d+|-?\d+(?:\.\d+)?\s*%)?\s*"
_SLICED = re.compile(rf"(?P<name>[^\[\]]+?)\s*\[{_BOUND}:{_BOUND}\]")


class SplitPart(NamedTuple):
    name: str | None
    bounds: tuple[str | None, str | None] | None = None

    def records(self, total: int) -> range:
        """Returns its places among a split's records. Parts that meet at a bound share and miss none."""
        start, stop = (_place(bound, total) for bound in self.bounds or (None, None))
        return range(total)[start:stop]

    def whole_groups(self, leaders: NDArray[np.int64]) -> NDArray[np.int64]:
        """Returns its places as `records` does, but with each bound moved to the nearest end of a group.

        `leaders` has, for each record, the place of the one that its group is taken with.
        """
        order, wanted = np.argsort(leaders, kind="stable"), self.records(len(leaders))
        ends = np.flatnonzero(np.diff(leaders[order])) + 1
        ends = ends if len(ends) else np.array([0, len(leaders)])
        start, stop = (
            bound if bound in (0, len(leaders)) else ends[np.abs(ends - bound).argmin()]
            for bound in (wanted.start, wanted.stop)
        )
        return np.sort(order[start:stop])


def parts_of(splits: Splits) -> list[SplitPart]:
    listed: Sequence[Any] = splits if isinstance(splits, list | tuple) else [splits]
    if not listed:
        raise UsageError("The list of splits is empty. Name one, such as 'train'.")
    texts = (text for each in listed for text in (each.split("+") if isinstance(each, str) else [each]))
    return [_part(text) for text in texts]


def _part(text: str | None) -> SplitPart:
    if not isinstance(text, str) or not {*"[]"} & {*text}:
        return SplitPart(text.strip() if isinstance(text, str) else text)
    found = _SLICED.fullmatch(text.strip())
    if not found or any(abs(float(each[:-1])) > 100 for each in found.groups()[1:] if each and "%" in each):
        raise UsageError(f"{text!r} is no slice. Write one as train[:10%], train[-500:] or train[10%:20%].")
    return SplitPart(found["name"], (found[2], found[3]))


def _place(bound: str | None, total: int) -> int | None:
    if bound is None or not bound.endswith("%"):
        return None if bound is None else int(bound)
    share = Fraction(bound[:-1].strip()) / 100
    return round(total * (1 + share if bound.startswith("-") else share))
