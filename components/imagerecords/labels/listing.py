"""What the readers of labels are given: the files, the layout of their folders, and the options."""

import copy
import re
import unicodedata
from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from imagerecords.images.inventory import Inventory, files_left_out
from imagerecords.labels import folder_names
from imagerecords.labels.files import File, Files, with_reason
from imagerecords.labels.index import ImageIndex, folder_of
from imagerecords.labels.types import LabelType, NoLabel, Spatial
from imagerecords.labels.vocabulary import Pinned
from imagerecords.options import Options, split_names
from imagerecords.reasons import Reason
from imagerecords.sources.base import Source
from imagerecords.sources.packed import Unpacked, unpacked_of

_LABEL_SUFFIXES = (".xml", ".txt", ".json", ".cls")
_CONVENTIONAL_NAMES = ("metadata.csv", "metadata.jsonl", "_classes.csv")
_EXPORTED_ROW = re.compile(r'\{"file_name": "[^"]*images/[^"]*", "split": "(?!.*"label":)', re.IGNORECASE)


@dataclass
class Folder:
    name: str = ""
    path: str = ""
    images: "array[int]" = field(default_factory=lambda: array("q"))
    """Indexes of the images directly inside. A list would take five times the room."""
    children: dict[str, "Folder"] = field(default_factory=dict)
    """The subfolders that have images in or below them."""
    empty_children: list[str] = field(default_factory=list)

    def all_images(self) -> Iterator[int]:
        yield from self.images
        for child in self.children.values():
            yield from child.all_images()

    def only_child(self) -> "Folder | None":
        return next(iter(self.children.values())) if len(self.children) == 1 and not self.images else None


@dataclass(frozen=True)
class FolderLayout:
    top: Folder
    """The root, or the folder that its wrappers lead to."""
    holders: list[tuple[str | None, Folder]]
    """The folders whose children are classes, each with its split, if it has one."""
    has_splits: bool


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
        masks = {each.path for each in with_reason(self.inventory.others, Reason.ANNOTATION)}
        paths = (path for path in files_left_out(self.source, self.inventory) if path not in masks)
        images = (path for path in paths if not path.lower().endswith(_LABEL_SUFFIXES))
        return ImageIndex(_composed(images), self.files.root)

    @cached_property
    def layout(self) -> FolderLayout:
        """Returns how the folders are laid out, of the images that `--path-pattern` lets in."""
        pattern = re.compile(self.options.labels.path_pattern or "")
        paths = ((image, path) for image, path in enumerate(self.paths) if pattern.search(path))
        root = _tree(paths, _composed(self.inventory.empty_folders))
        matches = filter(None, map(pattern.search, self.paths)) if "split" in pattern.groupindex else ()
        named_splits = {match["split"] for match in matches}
        force_classes = self.options.labels.layout == "classes"
        return _find_layout(root, set(self.pinned_names), named_splits, force_classes)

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

    @cached_property
    def conventional_tables(self) -> list[File]:
        """Returns the tables of Hugging Face and Roboflow, at the top or in a split folder."""
        named = [file for file in self.files.around if file.base_name in _CONVENTIONAL_NAMES]
        deepest = [f"/{holder.path}/" for _, holder in self.layout.holders] if named else []
        tops = {file: f"/{folder_of(file.path)}/".replace("//", "/") for file in named}
        return [file for file in named if any(each.startswith(tops[file]) for each in deepest)]

    def is_of_export(self, file: File) -> bool:
        """Tells the table in which `export` left the splits and groups of boxes or masks."""
        return file.path == "metadata.jsonl" and bool(_EXPORTED_ROW.match(self.files.head(file)))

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


def _find_layout(root: Folder, pinned: set[str], named_splits: set[str], force_classes: bool) -> FolderLayout:
    """Finds the level at which folders are classes. A pinned class is neither a wrapper nor a split.

    `named_splits` are the names that count as splits, beside the well-known ones.
    """

    def split_of(folder: Folder) -> str | None:
        if split := split_names.well_known(folder.name) or (folder.name in named_splits and folder.name):
            return split
        return None if folder.images else folder_names.split_of(folder.name)

    def are_splits(folders: Collection[Folder]) -> bool:
        # Some sets have a class called train, which must not undo their split of that name.
        are_classes = all(f.name in pinned and pinned.isdisjoint(f.children) for f in folders)
        splits = [split_of(each) for each in folders]
        is_spelled_out = all(split_names.well_known(f.name) or f.name in named_splits for f in folders)
        are_distinct = is_spelled_out or len(set(splits)) == len(splits) > 1  # Folds repeat their names.
        return not force_classes and not are_classes and all(splits) and are_distinct

    top = root
    while (child := top.only_child()) and not are_splits([child]) and child.name not in pinned:
        top = child
    if force_classes and not top.children:
        top = root
    if not are_splits(splits := top.children.values()):
        return FolderLayout(top, [(None, top)], has_splits=False)
    # What one split has among several is a class, even where it is alone in another.
    inner = [_inside_split(each, pinned, pinned).children for each in splits]
    classes = pinned.union(*(names for names in inner if len(names) > 1))
    holders = [(split_of(each), _inside_split(each, classes, pinned)) for each in splits]
    return FolderLayout(top, holders, has_splits=True)


def _inside_split(split: Folder, classes: set[str], pinned: set[str]) -> Folder:
    """Looks through a split's wrappers. A lone folder may as well be the only class that the split has."""
    own = split_names.well_known(split.name)

    def is_wrapper(folder: Folder) -> bool:
        holds_classes = not (folder.images or folder.name.isdigit()) and classes.issuperset(folder.children)
        repeats_split = folder.name.lower() == split.name.lower()
        if folder.name in classes:
            return holds_classes and repeats_split and folder.name not in pinned
        return (
            holds_classes
            or repeats_split
            or folder_names.is_container(folder.name, own)
            or folder_names.is_seldom_a_class(folder.name)
            or (not folder.images and own in folder_names.splits_named(folder.name))
        )

    folder = split
    while (child := folder.only_child()) and is_wrapper(child):
        folder = child
    return folder


def _tree(paths: Iterable[tuple[int, str]], empty_folders: Sequence[str]) -> Folder:
    folders = {"": Folder()}

    def folder_at(path: str) -> Folder:
        if path not in folders:
            parent, _, name = path.rpartition("/")
            folders[path] = folder_at(parent).children[name] = Folder(name, path)
        return folders[path]

    for index, path in paths:
        folder_at(path.rpartition("/")[0]).images.append(index)
    for path in empty_folders:
        parent, _, name = path[:-1].rpartition("/")
        if parent in folders and name not in folders[parent].children:
            folders[parent].empty_children.append(name)
    return folders[""]
