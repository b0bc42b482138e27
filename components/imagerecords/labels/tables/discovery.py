"""Finds tables among the images: those that are used unasked, and those that were perhaps forgotten."""

import re
from collections.abc import Collection, Iterator

from imagerecords.labels.files import File
from imagerecords.labels.index import folder_of
from imagerecords.labels.listing import Listing

_CONVENTIONAL_NAMES = ("metadata.csv", "metadata.jsonl", "_classes.csv")
_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet")
# Detection sets have a text file per image. Real tables are near the top, so those few are opened.
_MOST_SAMPLED = 40
_CORRECTIONS = re.compile(r"\b(new.label|drop)\b", re.IGNORECASE)
_TOKEN = re.compile(r"""[^\s,;|"'\[\]{}\x00-\x1f\ufffd]+""")
_EXPORTED_ROW = re.compile(r'\{"file_name": "[^"]*images/[^"]*", "split": "(?!.*"label":)', re.IGNORECASE)


def conventional_tables(listing: Listing) -> list[File]:
    """Returns the tables of Hugging Face and Roboflow, at the top or in a split folder."""
    named = [file for file in listing.files.around if file.base_name in _CONVENTIONAL_NAMES]
    deepest = [f"/{holder.path}/" for _, holder in listing.layout.holders] if named else []
    tops = {file: f"/{folder_of(file.path)}/".replace("//", "/") for file in named}
    return [file for file in named if any(each.startswith(tops[file]) for each in deepest)]


def is_of_export(file: File, listing: Listing) -> bool:
    """Tells the table in which `export` left the splits and groups of boxes or masks."""
    return file.path == "metadata.jsonl" and bool(_EXPORTED_ROW.match(listing.files.head(file)))


def unread_tables(listing: Listing, used: Collection[str]) -> Iterator[File]:
    unused = [file for file in listing.files.around if file.suffix in _SUFFIXES and file.name not in used]
    for file in sorted(unused, key=lambda file: (file.path.count("/"), -file.entry.size))[:_MOST_SAMPLED]:
        if not _CORRECTIONS.search(listing.files.head(file).partition("\n")[0]):
            yield file


def names_images(file: File, listing: Listing) -> bool:
    """Judges a table by its first lines."""
    head = listing.files.head(file)
    matches = {listing.index.find(token, file.folder) for token in set(_TOKEN.findall(head))}
    return len(matches - {None}) >= max(2, min(head.count("\n") / 2, len(listing.paths) / 4, 20))
