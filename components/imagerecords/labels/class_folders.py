"""Judges whether the folders that would be the classes are classes."""

import re
import shlex
from collections.abc import Sequence

from imagerecords.labels import folder_names
from imagerecords.labels.label_table import LabelTable
from imagerecords.labels.layout import Folder, FolderLayout
from imagerecords.labels.plausibility import Implausible
from imagerecords.options import split_names
from imagerecords.wording import some

_OWN_FOLDER = "--path-pattern '(?P<label>[^/]+)/[^/]+$'"


def judge(holders: Sequence[Folder], *, in_splits: bool, is_globbed: bool) -> None:
    """Refuses folders that do not look like classes."""
    for holder in holders:
        if len(holder.children) == 1 and any(set(holder.children) < set(each.children) for each in holders):
            continue  # It is judged among its siblings in that other split.
        kind = folder_names.resemblance(holder.children)
        if kind == folder_names.SPLITS or (not kind and _has_a_split(holder)):
            above = re.escape(f"{holder.path}/") if holder.path else ""
            pattern = shlex.quote(f"^{above}(?P<split>[^/]+)/")
            # Inside a split folder, that pattern would leave out the other splits.
            way = "" if in_splits else f" If they are, --path-pattern {pattern} keeps each as a split."
            raise Implausible(_would_be(holder, folder_names.SPLITS) + (way or _deeper(holder)))
        if not kind and is_globbed and _are_batches(holder):
            kind = "batches that the pattern of input_config has matched"
        if kind:
            raise Implausible(_would_be(holder, kind) + _deeper(holder))
        shared = sorted(set.intersection(*inner)) if len(inner := _inner(holder)) > 1 else []
        has_masks = any(map(folder_names.MASK_FOLDER.fullmatch, shared))  # Those get a message of their own.
        if shared[1:] and not has_masks and (in_splits or not splits_within_classes(holder)):
            raise Implausible(
                f"The folders {some(holder.children, 3)} would be the classes, but each holds "
                f"{some(shared, 3)}.{_deeper(holder)}"
            )
        names = (name for name in holder.children if not (in_splits and split_names.well_known(name)))
        for name in filter(folder_names.is_seldom_a_class, names):
            raise Implausible(
                f"The folder {name!r} would be a class. If it is none, convert it by itself, and give "
                f"--exclude {shlex.quote(name + '/')} here."
            )


def splits_within_classes(holder: Folder) -> dict[int, str | None]:
    """Returns each image's split, if every class holds nothing but split folders, as cat/train/ is."""
    classes = holder.children.values()
    if any(folder_names.is_a_split(each.name) or each.images for each in classes) or not classes:
        return {}
    inner = [
        (split_names.well_known(name), folder) for each in classes for name, folder in each.children.items()
    ]
    if len(splits := {split for split, _ in inner}) < 2 or None in splits:
        return {}
    return {image: split for split, folder in inner for image in folder.all_images()}


def lone_class(known: LabelTable, layout: FolderLayout, unused_tables: Sequence[str]) -> list[str]:
    """Returns a warning if one folder is the only class. It refuses that where other labels are in sight."""
    if len(known.folder_classes) != 1 or known.label_names() != known.folder_classes:
        return []
    problem = (
        f"The images have just one class, the folder {some(known.folder_classes)}. If that is right, name it "
        "in a file for --classes."
    )
    deeper = max(_deeper(holder) for _, holder in layout.holders)
    if deeper or unused_tables:
        raise Implausible(problem + deeper)
    return [f"{problem} If not, give --labels, --path-pattern or --task unlabelled."]


def _would_be(holder: Folder, kind: str) -> str:
    return f"The folders {some(holder.children)} would be the classes, but look like {kind}."


def _deeper(holder: Folder) -> str:
    return f" If each image's own folder is its class, give {_OWN_FOLDER}." if _inner(holder) else ""


def _subfolders(folder: Folder) -> set[str]:
    """Returns the names at the first level that branches, or nothing if an image comes before it."""
    while child := folder.only_child():
        folder = child
    return set() if folder.images else set(folder.children)


def _inner(holder: Folder) -> list[set[str]]:
    """Returns the subfolders of each would-be class, or nothing unless all have some."""
    inner = [_subfolders(folder) for folder in holder.children.values()]
    return inner if all(inner) else []


def _has_a_split(holder: Folder) -> bool:
    """Tells whether a folder has a split's name and its own classes, which a sibling lacks or repeats."""
    inner = {name: _subfolders(folder) for name, folder in holder.children.items()}
    return len(inner) <= folder_names.MOST_SPLITS and any(
        not others or others & classes
        for split, classes in inner.items()
        if classes and folder_names.is_a_split(split)
        for name, others in inner.items()
        if name != split
    )


def _are_batches(holder: Folder) -> bool:
    """Tells whether the folders hold only folders, and share some of those or differ just by a number."""
    if len(inner := _inner(holder)) < 2:
        return False
    is_series = len({re.sub(r"\d+", "0", name) for name in holder.children}) == 1
    return is_series or len(set().union(*inner)) < sum(map(len, inner))
