"""What a reader of labels is, and what it is given to read."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from imagerecords.images.inventory import Inventory, files_left_out
from imagerecords.labels.label_table import LabelTable
from imagerecords.labels.layout import FolderLayout, find_layout
from imagerecords.labels.side_files import SideFile, SideFiles
from imagerecords.labels.tables.index import ImageIndex
from imagerecords.labels.types import (
    LabelType,
    NoLabel,
)
from imagerecords.labels.vocabulary import Pinned
from imagerecords.options import Options
from imagerecords.sources.base import Source
from imagerecords.sources.packed import Unpacked, unpacked_of


@dataclass(frozen=True, kw_only=True)
class Listing:
    """The files of a conversion, and what was asked for. An image is known by its index in `paths`."""

    source: Source
    inventory: Inventory
    files: SideFiles
    options: Options
    pinned: Pinned | None
    asked: LabelType | None
    """None if the labels are to say what kind they are."""

    @cached_property
    def paths(self) -> list[str]:
        return _composed(entry.path for entry in self.inventory.images)

    @cached_property
    def index(self) -> ImageIndex:
        return ImageIndex(self.paths, self.files.root)

    @cached_property
    def left_out(self) -> ImageIndex:
        """Returns the index of the files that are there, but are excluded or are not images."""
        return ImageIndex(_composed(files_left_out(self.source, self.inventory)), self.files.root)

    @cached_property
    def layout(self) -> FolderLayout:
        """Returns how the folders are laid out, of the images that `--path-pattern` lets in."""
        options = self.options.labels
        pattern = re.compile(options.path_pattern or "")
        search = pattern.search
        matches = filter(None, map(search, self.paths)) if "split" in pattern.groupindex else ()
        return find_layout(
            ((image, path) for image, path in enumerate(self.paths) if search(path)),
            _composed(self.inventory.empty_folders),
            set(self.pinned.names if self.pinned else ()),
            options.layout == "classes",
            {match["split"] for match in matches},
        )

    @property
    def unpacked(self) -> Unpacked | None:
        return unpacked_of(self.source)

    @property
    def for_tables(self) -> "Listing":
        """Returns the listing without the options for columns that came with the images."""
        if not self.unpacked or self.options.labels.labels:
            return self
        options = self.options.without_columns(self.options.carried_columns)
        lists = options.splits.split_from if isinstance(options.splits.split_from, Mapping) else None
        labels = replace(options.labels, label_column=(), path_column=None)
        return replace(
            self, options=replace(options, labels=labels, splits=replace(options.splits, split_from=lists))
        )

    @property
    def wants_labels(self) -> bool:
        return not isinstance(self.asked, NoLabel)


class LabelReader(ABC):
    """Reads one source of labels, splits and groups. It returns what it finds, and changes nothing.

    `known` is always what the readers before it have found, which wins where both speak of an image.
    """

    files: Sequence[SideFile] = ()
    """The files that it claims."""

    @classmethod
    def detect(cls, listing: Listing, known: LabelTable) -> "LabelReader | None":
        """Returns a reader, if the listing holds its format."""
        return None

    @abstractmethod
    def read(self, known: LabelTable) -> LabelTable:
        """Returns the splits, and whatever else does not depend on them."""

    def read_within_splits(self, known: LabelTable) -> LabelTable:
        """Returns what is judged split by split, once all readers have given their splits."""
        return LabelTable.of(len(known))


def _composed(paths: Iterable[str]) -> list[str]:
    return [unicodedata.normalize("NFC", path) for path in paths]
