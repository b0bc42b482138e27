"""What the readers of labels are given: the files of a conversion, and what was asked for."""

import copy
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from imagerecords.images.inventory import Inventory, files_left_out
from imagerecords.labels import folder_names
from imagerecords.labels.files import Files
from imagerecords.labels.index import ImageIndex
from imagerecords.labels.layout import FolderLayout, find_layout
from imagerecords.labels.types import LabelType, NoLabel, Spatial
from imagerecords.labels.vocabulary import Pinned
from imagerecords.options import Options
from imagerecords.reasons import Reason
from imagerecords.sources.base import Source
from imagerecords.sources.packed import Unpacked, unpacked_of

_LABEL_SUFFIXES = (".xml", ".txt", ".json", ".cls")


@dataclass(kw_only=True)
class Listing:
    """An image is known by its index in `paths`."""

    source: Source
    inventory: Inventory
    files: Files
    options: Options
    pinned: Pinned | None = None
    asked: LabelType | None = None
    """None if the labels are to say what kind they are."""

    def for_task(self, kind: LabelType) -> "Listing":
        other = copy.copy(self)  # It shares the index.
        other.asked = kind
        return other

    @cached_property
    def paths(self) -> list[str]:
        return _composed(entry.path for entry in self.inventory.images)

    @cached_property
    def index(self) -> ImageIndex:
        return ImageIndex(self.paths, self.files.root)

    @cached_property
    def left_out(self) -> ImageIndex:
        """Returns the index of the images that are there, but are excluded or in an unread format."""
        others = self.inventory.others
        masks = {each.path for each in others if each.verdict and each.verdict.reason is Reason.ANNOTATION}
        paths = (path for path in files_left_out(self.source, self.inventory) if path not in masks)
        images = (path for path in paths if not path.lower().endswith(_LABEL_SUFFIXES))
        return ImageIndex(_composed(images), self.files.root)

    @cached_property
    def layout(self) -> FolderLayout:
        """Returns how the folders are laid out, of the images that `--path-pattern` lets in."""
        options = self.options.labels
        pattern = re.compile(options.path_pattern or "")
        matches = filter(None, map(pattern.search, self.paths)) if "split" in pattern.groupindex else ()
        return find_layout(
            ((image, path) for image, path in enumerate(self.paths) if pattern.search(path)),
            _composed(self.inventory.empty_folders),
            set(self.pinned_names),
            options.layout == "classes",
            {match["split"] for match in matches},
        )

    @property
    def unpacked(self) -> Unpacked | None:
        return unpacked_of(self.source)

    @cached_property
    def class_folders(self) -> dict[int, str]:
        """Returns each image's folder, where there are several and they look like classes."""
        return {
            image: name
            for _, holder in self.layout.holders
            if len(holder.children) > 1 and not folder_names.resemblance(holder.children)
            for name, folder in holder.children.items()
            for image in folder.all_images()
        }

    @property
    def pinned_names(self) -> list[str]:
        return self.pinned.names if self.pinned else []

    @property
    def wants_shapes(self) -> bool:
        return isinstance(self.asked, Spatial)

    @property
    def wants_labels(self) -> bool:
        """Whether whole images are to be labelled."""
        return not isinstance(self.asked, NoLabel | Spatial)


def _composed(paths: Iterable[str]) -> list[str]:
    return [unicodedata.normalize("NFC", path) for path in paths]
