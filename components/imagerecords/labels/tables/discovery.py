"""Finds tables among the images: those that are used unasked, and those that were perhaps forgotten."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from imagerecords import text
from imagerecords.labels.layout import FolderLayout
from imagerecords.labels.tables.index import ImageIndex
from imagerecords.reasons import Reason, Rejection
from imagerecords.sources.base import Entry, Source

_CONVENTIONAL_NAMES = ("metadata.csv", "metadata.jsonl", "_classes.csv")
_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet")
# Detection sets have a text file per image. Real tables are near the top, so those few are opened.
_MOST_SAMPLED = 40
_SAMPLE_BYTES = 1 << 15
_CORRECTIONS = re.compile(r"\b(new.label|drop)\b", re.IGNORECASE)
_TOKEN = re.compile(r"""[^\s,;|"'\[\]{}\x00-\x1f\ufffd]+""")


def table_files(others: Sequence[Entry]) -> list[Entry]:
    return [
        entry
        for entry in others
        if entry.verdict
        and entry.verdict.reason is Reason.NOT_AN_IMAGE
        and entry.path.lower().endswith(_SUFFIXES)
    ]


def conventional_tables(others: Sequence[Entry], layout: FolderLayout) -> list[Entry]:
    """Returns the tables of Hugging Face and Roboflow, at the top or in a split folder."""
    deepest = [holder.path for _, holder in layout.holders]

    def is_conventional(path: str) -> bool:
        folder, _, name = unicodedata.normalize("NFC", path).rpartition("/")
        return name in _CONVENTIONAL_NAMES and (
            not folder or any(f"{d}/".startswith(f"{folder}/") for d in deepest)
        )

    return [entry for entry in table_files(others) if is_conventional(entry.path)]


def unused_tables(
    others: Sequence[Entry], used: Collection[str], source: Source, index: ImageIndex, images: int
) -> list[str]:
    """Returns the paths of the tables that name images, judged by their first lines."""
    found = []
    for entry, head in heads(others, used, source):
        folder = f"{source}/{entry.path}".rpartition("/")[0]
        matches = {index.find(token, folder) for token in set(_TOKEN.findall(head))}
        if len(matches - {None}) >= max(2, min(head.count("\n") / 2, images / 4, 20)):
            found.append(entry.path)
    return sorted(found)


def heads(others: Sequence[Entry], used: Collection[str], source: Source) -> Iterator[tuple[Entry, str]]:
    """Yields the start of each table that nothing has read."""
    unused = [entry for entry in table_files(others) if entry.path not in used]
    for entry in sorted(unused, key=lambda entry: (entry.path.count("/"), -entry.size))[:_MOST_SAMPLED]:
        with suppress(Rejection):
            head = text.decode(source.read(entry, _SAMPLE_BYTES), errors="replace").text
            if not _CORRECTIONS.search(head.partition("\n")[0]):
                yield entry, head
