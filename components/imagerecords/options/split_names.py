"""What splits are called, and the order in which they come."""

import re
from collections.abc import Iterable

TRAIN, EVAL, TEST = "train", "eval", "test"

_SPELLINGS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), EVAL),
    **dict.fromkeys(("test", "testing"), TEST),
}


def well_known(name: str) -> str | None:
    """Returns train, eval or test, if the name is a spelling of one."""
    return _SPELLINGS.get(name.lower())


def canonical(name: str) -> str:
    """Returns the name that a split has in a dataset, where it becomes part of a folder's name."""
    # TFX refuses other characters in the split names of an artifact.
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise ValueError(f"{name!r} cannot name a split; use up to 64 letters, digits, '-' and '_'")
    return well_known(name) or name


def from_any_text(text: str) -> str:
    """Returns `canonical` of a name that another tool allows, such as train.noisy."""
    return canonical(re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-_")[:64] or "other")


def in_order(names: Iterable[str]) -> list[str]:
    """Sorts the names: train, eval, test, then the others by code point."""
    rank = {TRAIN: 0, EVAL: 1, TEST: 2}
    return sorted(names, key=lambda name: (rank.get(name, len(rank)), name))
