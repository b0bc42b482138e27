"""Chooses the spans to convert, by the patterns of `input_config`.

A pattern is a glob that may hold a span or a date, and a version. The driver and the executor both choose,
since Kubeflow runs no driver.
"""

import datetime
import functools
import math
import re
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from imagerecords.errors import DataError, UsageError
from imagerecords.options import split_names
from imagerecords.sources.opening import Part, Selection
from imagerecords.storage import Location

_PLACEHOLDER = re.compile(r"\{(SPAN|VERSION)(?::([^}]*))?\}|\{(YYYY|MM|DD)\}")
_SET = re.compile(r"\[!?\]?[^]]*\]")
_WILDCARD = re.compile(r"[*?]|\[.+\]")
_DATE = {"YYYY", "MM", "DD"}
_EPOCH = datetime.date(1970, 1, 1)
_ONLY_TABLES = ("",)


class SpanId(NamedTuple):
    span: int
    version: int | None = None

    def __str__(self) -> str:
        return f"span {self.span}" + ("" if self.version is None else f", version {self.version}")


@dataclass(frozen=True, kw_only=True)
class SpanRange:
    """Asks for the newest `count` spans from `first` to `last`. None sets no bound."""

    first: int = 0
    last: int | None = None
    count: int | None = 1
    needs_last: bool = False
    """A range may end in a gap, but a span that is named must be there."""


@dataclass(frozen=True)
class Candidate:
    """One span of one pattern."""

    part: Part
    roots: tuple[Location, ...]
    """What the pattern matches up to its last placeholder: the span's own folder, as a rule."""
    name: str
    """The levels of the first root that hold placeholders, such as `span-12/v3`."""

    def has_files(self) -> bool:
        if not self.part.location.is_folder():
            return self.part.location.exists()
        return any(_walk(self.part.location, self.part.globs or ("*",), {}))

    def is_ready(self, ready_file: str) -> bool:
        """Tells whether the span's folder or the split's holds the file. An archive has it as a suffix."""

        def marked(location: Location) -> bool:
            if location.is_folder():
                return (location / ready_file).exists()
            return (location.parent / f"{location.name}.{ready_file}").exists()

        is_below = all(self.part.location.uri.startswith(root.uri) for root in self.roots)
        return all(map(marked, self.roots)) or (is_below and marked(self.part.location))


class Pattern:
    def __init__(self, text: str) -> None:
        self.text = text
        self._levels = [level for level in text.split("/") if level not in ("", ".")]
        found = list(_PLACEHOLDER.finditer(text))
        self.placeholders = frozenset(map(_name, found))
        if problem := self._problem(found):
            raise UsageError(f"The pattern {text!r} of input_config {problem}.")

    def _problem(self, found: Sequence[re.Match[str]]) -> str | None:
        if not self.text or self.text.startswith("/") or "://" in self.text:
            return "must be a path below input_base, such as 'span-{SPAN}/*'"
        if len(found) > len(self.placeholders):
            return "has a placeholder twice; give each once"
        if self.placeholders and self.placeholders - {"VERSION"} not in ({"SPAN"}, _DATE):
            return "needs either {SPAN} or all of {YYYY}, {MM} and {DD}; {VERSION} may join either"
        if any(match[2] is not None and not re.fullmatch("0*[1-9][0-9]?", match[2]) for match in found):
            return "has a bad width; give a number of digits, as in {SPAN:3}"
        if any(_PLACEHOLDER.search(each) for level in self._levels for each in _SET.findall(level)):
            return "has a placeholder within [ and ], which make a set; write a bracket itself as [[]"
        return None

    def candidates(self, base: Location) -> dict[SpanId, Candidate]:
        """Finds every span below `base`. Without placeholders, that is span 0."""
        depth = max((n + 1 for n, level in enumerate(self._levels) if _PLACEHOLDER.search(level)), default=0)
        spellings: dict[SpanId, dict[str, str]] = {}
        roots: dict[SpanId, list[Location]] = {}
        for root, digits in _walk(base, self._levels[:depth], {}):
            span = _span_id(digits, root)
            if spellings.setdefault(span, digits) != digits:
                raise DataError(f"Both {roots[span][0]} and {root} are {span}. Rename or remove one.")
            roots.setdefault(span, []).append(root)
        return {
            span: Candidate(self._part(base, spellings[span]), tuple(own), self._span_name(own[0], depth))
            for span, own in roots.items()
        }

    def _span_name(self, root: Location, depth: int) -> str:
        levels = zip(self._levels[:depth], root.uri.split("/")[-depth:], strict=False)
        return "/".join(name for level, name in levels if _PLACEHOLDER.search(level))

    def _part(self, base: Location, digits: dict[str, str]) -> Part:
        levels = [_PLACEHOLDER.sub(lambda match: digits[_name(match)], level) for level in self._levels]
        while levels and not _WILDCARD.search(levels[0]):
            base /= levels.pop(0)
        return Part(base, () if levels == ["*"] else tuple(levels))


def _name(placeholder: re.Match[str]) -> str:
    return placeholder[1] or placeholder[3]


def _walk(
    at: Location, levels: Sequence[str], digits: dict[str, str]
) -> Iterator[tuple[Location, dict[str, str]]]:
    """Yields what matches the levels, with its placeholders' digits. A plain name costs no listing."""
    if not levels:
        if at.exists():
            yield at, digits
    elif not (_PLACEHOLDER.search(levels[0]) or _WILDCARD.search(levels[0])):
        yield from _walk(at / levels[0], levels[1:], digits)
    elif at.is_folder():
        for child in at.children():
            if (found := _match(levels[0], child.name)) is not None:
                yield from _walk(child, levels[1:], digits | found)


@functools.lru_cache(maxsize=1024)  # Several placeholders would try the same end of a name again and again.
def _match(level: str, name: str) -> dict[str, str] | None:
    """Returns the digits of each placeholder, or None if the name does not fit."""
    if not (placeholder := _PLACEHOLDER.search(level)):
        return {} if fnmatchcase(name, level) else None
    before, after = level[: placeholder.start()], level[placeholder.end() :]
    width = int((placeholder[2] or "0").lstrip("0") or len(placeholder[3] or ""))
    # The earliest start and the longest number win, or a star would take the first digits of a span.
    for run in re.finditer("(?=([0-9]+))", name):
        if fnmatchcase(name[: run.start()], before):
            for end in range(len(run[1]), 0, -1):
                if width in (0, end) and (rest := _match(after, name[run.start() + end :])) is not None:
                    return {_name(placeholder): run[1][:end]} | rest
    return None


def _span_id(digits: dict[str, str], root: Location) -> SpanId:
    numbers = {name: int(text) for name, text in digits.items()}
    if "YYYY" in numbers:
        try:
            numbers["SPAN"] = (datetime.date(numbers["YYYY"], numbers["MM"], numbers["DD"]) - _EPOCH).days
        except ValueError as problem:
            raise DataError(f"{root} is not named after a date: {problem}. Rename it.") from None
    return SpanId(numbers.get("SPAN", 0), numbers.get("VERSION"))


class Spans:
    """The spans below a folder. `patterns` has the pattern of each split."""

    def __init__(
        self, base: Location, patterns: Mapping[str, Pattern], ready_file: str | None = None
    ) -> None:
        self._base, self._patterns, self._ready_file = base, patterns, ready_file
        self._found = {split: pattern.candidates(base) for split, pattern in patterns.items()}

    def newest(self, asked: SpanRange, version: int | None = None) -> SpanId:
        """Returns the newest span and version that fit those given, and are ready."""
        fitting = {split: self._fitting(split, asked, version) for split in self._found}
        if self._ready_file:
            every = ChainMap(*fitting.values())
            if ready := next(filter(self._is_whole, sorted(every, reverse=True)), None):
                return ready
            root = every[max(every)].roots[0]
            marker = root / self._ready_file if root.is_folder() else f"{root}.{self._ready_file}"
            raise DataError(f"No span is ready. Once every split of the newest is uploaded, create {marker}.")
        newest = {split: max(spans) for split, spans in fitting.items()}
        if len(set(newest.values())) > 1:
            ends = "; ".join(f"{split} has {span}" for split, span in newest.items())
            raise DataError(
                f"The splits' newest spans differ: {ends}. Finish the upload, or give ready_file= so that "
                "an unfinished span is passed over."
            )
        return max(newest.values())

    def before(
        self, newest: int, asked: SpanRange, failed: Collection[int]
    ) -> tuple[dict[int, Selection], list[int]]:
        """Returns the whole spans that join `newest`, and those of `failed` that would, oldest first."""
        in_all = set.intersection(*map(set, self._found.values()))
        taken: dict[int, Selection] = {}
        skipped = set()
        for each in sorted((each for each in in_all if asked.first <= each.span < newest), reverse=True):
            if len(taken) + 1 == asked.count:
                break
            if each.span in failed:
                skipped.add(each.span)
            elif self._is_whole(each):
                taken.setdefault(each.span, self.selection(each))
        return dict(reversed(taken.items())), sorted(skipped)

    def selection(self, span: SpanId) -> Selection:
        """Joins a span's splits into split folders, beside the tables of the folder that holds them all."""
        parts = {split: spans[span].part for split, spans in self._found.items()}
        first = next(iter(self._found.values()))[span]
        if len(parts) == 1:
            return Selection(first.part.location, (first.part,), first.name)
        root, uris = first.part.location.parent, [each.location.uri for each in parts.values()]
        while root != root.parent and not all(uri.startswith(f"{root}/") for uri in uris):
            root = root.parent
        if not f"{root}/".startswith(f"{self._base}/"):
            root = self._base
        folders = [replace(part, prefix=f"{_folder_name(split, part)}/") for split, part in parts.items()]
        return Selection(root, (*folders, Part(root, _ONLY_TABLES)), first.name)

    def _fitting(self, split: str, asked: SpanRange, version: int | None) -> dict[SpanId, Candidate]:
        """Returns the spans of one split that could be the newest, and refuses if there are none."""
        first = (asked.last or 0) if asked.needs_last else asked.first
        last = math.inf if asked.last is None else asked.last
        if fitting := {
            each: candidate
            for each, candidate in self._found[split].items()
            if first <= each.span <= last and version in (None, each.version) and candidate.has_files()
        }:
            return fitting
        if first == last:
            wanted = f" for {SpanId(first, version)}"
        elif asked.last is None:
            wanted = f" from span {first}" if first else ""
        else:
            wanted = f" from span {first} to {last}"
        raise DataError(
            f"There are no images in {self._base} that match {self._patterns[split].text!r}{wanted}. "
            "Check input_base and the pattern of input_config."
        )

    def _is_whole(self, span: SpanId) -> bool:
        """Tells whether every split has files in this span, and any ready file."""
        return all(
            span in spans
            and spans[span].has_files()
            and (not self._ready_file or spans[span].is_ready(self._ready_file))
            for spans in self._found.values()
        )


def _folder_name(split: str, part: Part) -> str:
    """Names a split's folder. It keeps a name that means the same split, since tables use that name."""
    return part.location.name if split_names.well_known(part.location.name) == split else split
