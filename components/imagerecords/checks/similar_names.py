"""Finds classes whose names differ only by case, accents, separators or a typo."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence

import pyarrow as pa

from imagerecords.checks.classes import class_finding, labelled_counts
from imagerecords.checks.model import DatasetFinding
from imagerecords.dataset.manifest import DatasetInfo

_SEPARATORS = re.compile(r"(?<=[^\W\d_])[\s_-]+|[\s_-]+(?=[^\W\d_])(?<=\d.)")
_ACCENTS = re.compile("[\u0300-\u036f]")
_SHORTEST, _LONGEST = 3, 64


def find(table: pa.Table, info: DatasetInfo) -> Iterator[DatasetFinding]:
    names, (_, totals) = info.class_names, labelled_counts(info)
    if totals and (pairs := named_alike(names, totals)):
        shown = ", ".join(" and ".join(repr(names[c]) for c in pair[:2]) for pair in pairs[:3])
        yield class_finding("similar_names", pairs, "Named alike but for case or a slip", shown)


def named_alike(names: Sequence[str], sizes: Sequence[int]) -> list[list[int]]:
    """Returns the sets of class ids that are named alike. `sizes` counts each class's images."""
    spellings = defaultdict(list)
    for class_id, name in enumerate(names):
        spellings[_plain(name)].append(class_id)
    # Two words that are one typo apart are equal once a letter is dropped, so no pair need be tried.
    shortened = defaultdict(set)
    for word in spellings:
        if _SHORTEST <= len(word) <= _LONGEST:
            for key in (
                word,
                *(word[:at] + word[at + 1 :] for at, each in enumerate(word) if each.isalpha()),
            ):
                shortened[key].add(word)
    # Three or more are a series, such as type-a, type-b and type-c.
    pairs = sorted(
        {tuple(sorted(words, key=lambda w: (len(w), w))) for words in shortened.values() if len(words) == 2}
    )
    typos = []
    for short, long in pairs:
        fewer, more = sorted(sum(sizes[c] for c in spellings[word]) for word in (short, long))
        if _is_typo(short, long, is_rare=5 * fewer <= more):
            typos.append(spellings[short][:1] + spellings[long][:1])
    return [ids for ids in spellings.values() if len(ids) > 1] + typos


def _plain(name: str) -> str:
    """Returns a name without case, accents or separators. Signs, and separators between digits, stay."""
    return _SEPARATORS.sub("", _ACCENTS.sub("", unicodedata.normalize("NFKD", name.strip().casefold())))


def _is_typo(short: str, long: str, *, is_rare: bool) -> bool:
    """Returns whether one word is a typo of the other.

    Many real words are a letter apart, such as house and mouse. Those count only if one is rare.
    """
    at = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    if len(short) < len(long):
        is_plural_or_doubled = long == short + "s" or long[at] == long[at - 1 : at]
        return is_plural_or_doubled or len(short) >= (4 if is_rare else 5)
    if short[at + 1 :] == long[at + 1 :]:
        return is_rare and len(short) >= 4
    return short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]
