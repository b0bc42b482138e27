"""Assigns splits by content, by threshold or in exact shares. The formulas are part of the format."""

import functools
import hashlib
import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords.dataset import catalog
from imagerecords.dataset.catalog import Rows
from imagerecords.errors import DataError
from imagerecords.labels.label_type import Strata
from imagerecords.options.split_names import EVAL, TRAIN
from imagerecords.options.splits import NUMBERED_GROUP

DEFAULT_SHARES = {TRAIN: Fraction(8), EVAL: Fraction(2)}
TOO_MANY_FOR_CHANCE = 10
"""So many images seldom all miss a split by chance."""

LINK_COLUMNS = ["path", "sha256", "group", "copy_set"]
UNMATCHED_GROUPS = (
    "These images come from several inputs, and a dataset keeps only numbers for its patients, so one "
    "patient could land on both sides. Convert the source images together, or convert each with "
    "--keep-column for the patient's id. To go image by image, convert with --group-by none."
)
_ROBOFLOW_VARIANT = r"(?P<original>[^/]+)\.rf\.[0-9A-Za-z]{16,}[^/]*$"


def positions(keys: Iterable[bytes], seed: int) -> NDArray[np.uint64]:
    """Returns where each key falls below 2**64: the first 8 bytes of SHA-256(seed, key), big-endian."""
    prefix = seed.to_bytes(8, "big")
    digests = np.fromiter((hashlib.sha256(prefix + key).digest()[:8] for key in keys), "S8")
    return digests.view(">u8").astype(np.uint64)


def by_threshold(keys: Iterable[bytes], shares: Mapping[str, Fraction], seed: int) -> NDArray[np.int64]:
    """Returns the index of each key's split among `shares`, which depends on no other key."""
    total = sum(shares.values())
    thresholds = [math.floor(running / total * 2**64) for running in accumulate(shares.values())][:-1]
    return np.searchsorted(np.array(thresholds, np.uint64), positions(keys, seed), side="right")


def ranges_of(shares: Mapping[str, Fraction]) -> dict[str, tuple[float, float]]:
    """Returns where each split's positions start and end, from 0 to 1."""
    ends = [float(end / sum(shares.values())) for end in accumulate(shares.values())]
    return dict(zip(shares, pairwise([0, *ends]), strict=True))


def within_range(
    keys: Iterable[bytes], ends: Sequence[float], shares: Mapping[str, Fraction], seed: int
) -> NDArray[np.int64] | int:
    """Returns the index of each key's split, where all must lie in this range of positions.

    A key that falls outside gets a place within by the low bits of its position, so that shares are met.
    """
    (start, end), starts = ends, [each[0] for each in ranges_of(shares).values()]
    if not any(start < each < end for each in starts):  # One split has it all, so no key need be hashed.
        return bisect_right(starts, start) - 1
    own = positions(keys, seed)
    places, others = own / 2.0**64, start + (end - start) * own.astype(np.uint32) / 2.0**32
    return np.searchsorted(starts, np.where((start <= places) & (places < end), places, others), "right") - 1


def keep_sides(keys: Sequence[bytes], drawn: NDArray[np.int64], held: NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns the `drawn` splits, but for the images that share a key with one that is `held` in a split.

    `held` is -1 for the others. Of several splits the first wins, so that no image ever leaves train.
    """
    is_held = held >= 0
    if (held == drawn)[is_held].all():
        return drawn
    units = catalog.first_alike(pa.chunked_array([keys], pa.large_binary()))
    sides = drawn.copy()
    sides[units[is_held]] = held[is_held]
    np.minimum.at(sides, units[is_held], held[is_held])
    return sides[units]


def links(table: pa.Table, *, joins_copies: bool, joins_variants: bool) -> dict[str, pa.ChunkedArray]:
    """Returns the columns that link rows: rows with the same value in any of them stay in one split."""
    groups = table["group"].unique().drop_null().to_pylist()
    if len({found[1] for found in map(re.compile(NUMBERED_GROUP).match, groups) if found}) > 1:
        raise DataError(UNMATCHED_GROUPS)
    found = {"group": table["group"], "copies": table["copy_set" if joins_copies else "sha256"]}
    if joins_variants and pc.any(pc.match_substring_regex(table["path"], r"\.rf\.")).as_py():
        found["variants"] = pc.extract_regex(table["path"].cast(pa.string()), _ROBOFLOW_VARIANT).flatten()[0]
    return found


def first_linked(links: Mapping[str, pa.ChunkedArray]) -> Rows:
    """Returns, for each row, the first of the rows that it stays together with."""
    filled = ((catalog.where(each.is_valid()), each) for each in links.values())
    pairs = ((rows, rows[catalog.first_alike(each.take(rows))]) for rows, each in filled if len(rows))
    return catalog.connected(len(links["group"]), pairs)


def span_places(paths: pa.ChunkedArray, folders: Sequence[str]) -> Rows:
    """Returns the place of each path's span among `folders`, from 1. It is 0 outside them."""
    places = np.zeros(len(paths), np.int64)
    for place, folder in enumerate(folders, 1):
        places[catalog.where(pc.starts_with(paths, f"{folder}/"))] = place
    return places


def split_keys(
    digests: Sequence[bytes], links: Mapping[str, pa.ChunkedArray], spans: Rows | None = None
) -> Sequence[bytes]:
    """Returns a key for each image, equal for those that stay together.

    It is the SHA-256 of the first of their groups' names by code point, or else of the name of their
    original, or else the least of their digests. Only those of the oldest of their `spans` count, so that a
    new image joins an old one, and never moves it.
    """
    first, keys = first_linked(links), list(digests)
    names = [links[name] for name in ("group", "variants") if name in links]
    is_named = functools.reduce(pc.or_, (each.is_valid() for each in names)).to_numpy()
    rows = np.flatnonzero(is_named | (np.bincount(first)[first] > 1))
    ages = [0] * len(rows) if spans is None else spans[rows].tolist()
    least: dict[int, tuple[int, int, bytes]] = {}
    for rank, column in enumerate([*names, None]):
        texts = column.take(rows).to_pylist() if column else [digests[row] for row in rows]
        for unit, age, text in zip(first[rows].tolist(), ages, texts, strict=True):
            if text is not None:
                own = (age, rank, text.encode() if column else text)
                least[unit] = min(own, least.get(unit, own))
    unit_keys = {unit: group_key(key) if rank < len(names) else key for unit, (_, rank, key) in least.items()}
    for row, unit in zip(rows.tolist(), first[rows].tolist(), strict=True):
        keys[row] = unit_keys[unit]
    return keys


def group_key(name: bytes) -> bytes:
    return hashlib.sha256(name).digest()


def stratified(
    keys: Sequence[bytes],
    strata: Sequence[Strata],
    shares: Mapping[str, Fraction],
    seed: int,
    *,
    are_folds: bool = False,
) -> NDArray[np.int64]:
    """Returns each image's split, in exact shares for each stratum. Images with one key are never parted.

    Where shares cannot be exact, the first split is favoured, as train must see every class; among
    folds, the smallest is.
    """
    units: dict[bytes, list[Hashable]] = defaultdict(list)
    for key, each in zip(keys, strata, strict=True):
        units[key] += each
    sizes = Counter(stratum for unit in units.values() for stratum in unit)
    quotas = _quotas(sizes, list(shares.values()), favours_first=not are_folds)
    room = {stratum: list(quota) for stratum, quota in quotas.items()}
    shuffled = [key for _, key in sorted(zip(positions(list(units), seed).tolist(), units, strict=True))]
    # Rare classes and large units are the hardest to fit, so they go first.
    hardest_first = sorted(
        shuffled, key=lambda key: (min(map(sizes.__getitem__, units[key])), -len(units[key]))
    )
    split_of, filled, images = {}, [0] * len(shares), Counter(keys)
    for key in hardest_first:
        counts = Counter(units[key])
        rarest = min(counts, key=sizes.__getitem__)
        costs = [
            (
                max(0, counts[rarest] - room[rarest][split]),
                sum(max(0, count - room[stratum][split]) for stratum, count in counts.items()),
                -room[rarest][split] / max(quota, 1),
                filled[split] if are_folds else 0,
            )
            for split, quota in enumerate(quotas[rarest])
        ]
        split = split_of[key] = costs.index(min(costs))
        filled[split] += images[key]
        for stratum, count in counts.items():
            room[stratum][split] -= count
    return np.array([split_of[key] for key in keys], np.int64)


def _quotas(
    sizes: Mapping[Hashable, int], shares: Sequence[Fraction], *, favours_first: bool
) -> dict[Hashable, list[int]]:
    """Rounds each share up or down. What rounding owes a split carries over, so the totals hold too."""
    owed = [Fraction(0)] * len(shares)
    quotas = {}
    for stratum in sorted(sizes, key=lambda stratum: (sizes[stratum], str(stratum))):
        exact = [sizes[stratum] * share / sum(shares) for share in shares]
        quota = [math.floor(each) for each in exact]
        owed = [debt + each % 1 for debt, each in zip(owed, exact, strict=True)]
        can_round_up = [split for split, each in enumerate(exact) if each % 1]
        lacks_first = favours_first and not quota[0]
        can_round_up.sort(key=lambda split: (split > 0 or not lacks_first, -owed[split]))
        for split in can_round_up[: sizes[stratum] - sum(quota)]:
            quota[split] += 1
            owed[split] -= 1
        quotas[stratum] = quota
    return quotas
