"""Finds the split folders and the class folders among wrappers."""

from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from imagerecords.labels import folder_names
from imagerecords.options import split_names


@dataclass
class Folder:
    name: str = ""
    path: str = ""
    images: "array[int]" = field(default_factory=lambda: array("q"))
    """Indexes of the images directly inside. A list would take five times the room."""
    children: dict[str, "Folder"] = field(default_factory=dict)
    """The subfolders that have images in or below them."""
    empty_children: list[str] = field(default_factory=list)

    def walk(self) -> Iterator["Folder"]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    def all_images(self) -> Iterator[int]:
        for folder in self.walk():
            yield from folder.images

    def only_child(self) -> "Folder | None":
        return next(iter(self.children.values())) if len(self.children) == 1 and not self.images else None


@dataclass(frozen=True)
class FolderLayout:
    top: Folder
    """The root, or the folder that its wrappers lead to."""
    holders: list[tuple[str | None, Folder]]
    """The folders whose children are classes, each with its split, if it has one."""
    has_splits: bool


def find_layout(
    paths: Iterable[tuple[int, str]],
    empty_folders: Sequence[str],
    pinned: Collection[str],
    force_classes: bool,
    named_splits: Collection[str] = (),
) -> FolderLayout:
    """Finds the level at which folders are classes. A pinned class is neither a wrapper nor a split.

    `named_splits` are the names that count as splits, beside the well-known ones.
    """

    def split_of(folder: Folder) -> str | None:
        if split := split_names.well_known(folder.name) or (folder.name in named_splits and folder.name):
            return split
        return None if folder.images else folder_names.split_of(folder.name)

    def are_splits(folders: Collection[Folder]) -> bool:
        # Some sets have a class called train, which must not undo their split of that name.
        are_classes = all(
            f.name in pinned and not any(name in pinned for name in f.children) for f in folders
        )
        splits = [split_of(each) for each in folders]
        is_spelled_out = all(split_names.well_known(f.name) or f.name in named_splits for f in folders)
        are_distinct = is_spelled_out or len(set(splits)) == len(splits) > 1  # Folds repeat their names.
        return not force_classes and not are_classes and all(splits) and are_distinct

    root = top = _tree(paths, empty_folders)
    while (child := top.only_child()) and not are_splits([child]) and child.name not in pinned:
        top = child
    if force_classes and not top.children:
        top = root
    if are_splits(top.children.values()):
        splits = list(top.children.values())
        # What one split has among several is a class, even where it is alone in another.
        inner = [_inside_split(each, pinned, pinned).children for each in splits]
        classes = {*pinned, *(name for names in inner if len(names) > 1 for name in names)}
        holders = [(split_of(each), _inside_split(each, classes, pinned)) for each in splits]
        return FolderLayout(top, holders, has_splits=True)
    return FolderLayout(top, [(None, top)], has_splits=False)


def _inside_split(split: Folder, classes: Collection[str], pinned: Collection[str]) -> Folder:
    """Looks through a split's wrappers. A lone folder may as well be the only class that the split has."""
    own = split_names.well_known(split.name)

    def is_wrapper(folder: Folder) -> bool:
        holds_classes = not (folder.images or folder.name.isdigit()) and all(
            name in classes for name in folder.children
        )
        if folder.name in classes:
            return holds_classes and folder.name not in pinned and folder.name.lower() == split.name.lower()
        return (
            holds_classes
            or folder.name.lower() == split.name.lower()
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
