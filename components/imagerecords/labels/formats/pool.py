"""The files among which annotations are sought: those of `--labels`, or else all below IMAGES."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from imagerecords.images import formats
from imagerecords.images.inventory import files_left_out, take_inventory
from imagerecords.labels.annotations.files import Content, File, contents
from imagerecords.labels.annotations.pairing import ImageFinder
from imagerecords.labels.readers.base import Listing
from imagerecords.labels.tables.index import without_suffix
from imagerecords.reasons import Reason
from imagerecords.sources.base import Entry, Source
from imagerecords.sources.opening import open_folder
from imagerecords.storage import Location

# A set has one format throughout, so this many files near the top, and as many from all over, show it.
_SAMPLED = 12
_EXPORTED_ROW = re.compile(r'\{"file_name": "[^"]*images/[^"]*", "split": "', re.IGNORECASE)


@dataclass(frozen=True)
class Pool:
    listing: Listing

    @cached_property
    def finder(self) -> ImageFinder:
        return ImageFinder(self.listing.paths, self.listing.index)

    @cached_property
    def around(self) -> list[File]:
        """Returns the files below IMAGES that are no images."""
        return [File.of(self.listing.source, entry) for entry in _plain(self.listing.inventory.others)]

    @cached_property
    def by_option(self) -> dict[str, list[File]]:
        """Returns the file, or the files in the folder, that each `--labels` names. Masks are among them."""
        names = (each for each in self.listing.options.labels.labels if isinstance(each, str))
        return {name: self._named(name) for name in names}

    @cached_property
    def given(self) -> list[File]:
        return list(dict.fromkeys(file for files in self.by_option.values() for file in files))

    @cached_property
    def exported_table(self) -> File | None:
        """Returns any table in which `export` left the splits and groups of boxes or masks."""
        found = next((file for file in self.around if file.path == "metadata.jsonl"), None)
        first = found.head().partition("\n")[0] if found else ""
        return found if _EXPORTED_ROW.match(first) and '"label":' not in first else None

    def candidates(self, *suffixes: str) -> list[File]:
        """Returns the files that may be annotations. `--labels` may also name a table of splits or groups."""
        is_given = any(file.suffix in suffixes for file in self.given)
        return [file for file in (self.given if is_given else self.around) if file.suffix in suffixes]

    def helpers(self, fits: Callable[[File], object]) -> list[File]:
        """Returns the files, such as lists of classes, that annotations may need. Given ones win."""
        return list(filter(fits, self.given)) or list(filter(fits, self.around))

    def contents(self, files: list[File]) -> Iterator[Content]:
        return contents(files, self.listing.options.labels.text_encoding)

    def is_left_out(self, name: str) -> bool:
        """Tells whether an image of this stem is there, but is excluded or in a format that is not read."""
        name = name.replace("\\", "/").rpartition("/")[2].casefold()
        return not self._stems_left_out.isdisjoint((name, without_suffix(name)))

    @cached_property
    def _stems_left_out(self) -> set[str]:
        inventory, suffixes = self.listing.inventory, {*formats.SUFFIXES, *formats.UNSUPPORTED_SUFFIXES}
        masks = {e.path for e in inventory.others if e.verdict and e.verdict.reason is Reason.ANNOTATION}
        paths = (path for path in files_left_out(self.listing.source, inventory) if path not in masks)
        names = (path.rpartition("/")[2].casefold().rpartition(".") for path in paths)
        return {stem for stem, _, suffix in names if suffix in suffixes}

    def _named(self, name: str) -> list[File]:
        listing, location = self.listing, Location.of(name)
        below = location.uri.removeprefix(listing.files.root + "/")
        if location.uri == listing.files.root:
            return self.around
        if below == location.uri and location.exists():
            return list(_outside(location))
        # What is named is read even if it is hidden or excluded, but not such files within a named folder.
        path = below if below != location.uri else posixpath.normpath(name.replace("\\", "/"))
        inventory = listing.inventory
        entries = [entry for entry in inventory.others if entry.path == path] or [
            entry
            for entry in (*_plain(inventory.others), *inventory.images)
            if entry.path.startswith(f"{path}/")
        ]
        if not entries and location.exists():
            return list(_outside(location))
        return [File.of(listing.source, entry) for entry in entries]


def sample(files: list[File]) -> list[File]:
    near_the_top = sorted(files, key=lambda file: (file.path.count("/"), -file.entry.size))[:_SAMPLED]
    return list(dict.fromkeys(near_the_top + files[:: len(files) // _SAMPLED + 1]))


def folder_entries(folder: Location) -> tuple[Source, list[Entry]]:
    """Lists a folder that `--labels` names."""
    inventory = take_inventory(source := open_folder(folder))
    return source, [*_plain(inventory.others), *inventory.images]


def _outside(location: Location) -> Iterator[File]:
    if not location.is_folder():
        entry = Entry(location.name, location.stat().size or 0)
        yield File.of(open_folder(location.parent), entry)
        return
    source, entries = folder_entries(location)
    for file in (File.of(source, entry) for entry in entries):
        yield file._replace(name=f"{location.name}/{file.name}", path=f"{location.name}/{file.path}")


def _plain(others: Iterable[Entry]) -> Iterator[Entry]:
    return (entry for entry in others if entry.verdict and entry.verdict.reason is Reason.NOT_AN_IMAGE)
