"""Takes labels and splits from paths: by `--path-pattern`, or from folders that look like classes."""

import functools
import re
import shlex
from collections.abc import Sequence

from imagerecords.errors import DataError
from imagerecords.labels import folder_names
from imagerecords.labels.cells import Names, split_cell
from imagerecords.labels.index import folder_of
from imagerecords.labels.label_table import Grouping, LabelTable
from imagerecords.labels.listing import Folder, FolderLayout, Listing
from imagerecords.options import split_names
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import some

_NO_MATCH = Verdict(Reason.NO_PATTERN_MATCH, "its path does not match --path-pattern")
_OUTSIDE = Verdict(Reason.NO_LABEL, "it is outside every split folder")
_OWN_FOLDER = "--path-pattern '(?P<label>[^/]+)/[^/]+$'"


class Implausible(Exception):
    """Says why a reading is unlikely to be meant. The other ways to give labels are added to it."""


def read_pattern(listing: Listing) -> LabelTable:
    """Starts the table with what `--path-pattern` says."""
    paths, options, known = listing.paths, listing.options.labels, LabelTable(len(listing.paths))
    if not (pattern := options.path_pattern):
        return known
    names_in = functools.cache(split_cell)  # Equal labels become one object.
    for image, match in enumerate(map(re.compile(pattern).search, paths)):
        if not match:
            known.verdicts[image] = _NO_MATCH
            continue
        found = match.groupdict()
        known.groups[image] = found.get("group") or None
        if (label := found.get("label")) and listing.wants_labels:
            known.labels[image] = names_in(label, options.label_separator)
        try:
            if split := found.get("split"):
                known.splits[image] = split_names.canonical(split)
        except ValueError as problem:
            raise DataError(
                f"In {paths[image]}, {problem}. Narrow the group 'split' of --path-pattern."
            ) from None
    if all(known.verdicts):
        raise DataError(
            f"--path-pattern {pattern} matches no images. It is searched in paths such as {some(paths, 3)}."
        )
    known.grouping = Grouping("--path-pattern") if any(known.groups) else None
    known.label_origins = ["labels from --path-pattern"] if any(known.labels) else []
    known.split_origins = ["splits from --path-pattern"] if any(known.splits) else []
    return known


def read_splits(known: LabelTable, listing: Listing) -> None:
    splits: dict[int, str | None] = {}
    if listing.wants_shapes:
        splits = {image: folder_names.split_of(folder_of(path)) for image, path in enumerate(listing.paths)}
    elif (layout := listing.layout).has_splits:
        used: dict[str | None, list[str]] = {}
        for name, (split, holder) in zip(layout.top.children, layout.holders, strict=True):
            if images := [image for image in holder.all_images() if known.splits[image] is None]:
                used.setdefault(split, []).append(name)
                splits |= dict.fromkeys(images, split)
        known.rule_out({image: _OUTSIDE for image in layout.top.images if known.splits[image] is None})
        known.warnings += (
            f"The folders {some(names)} all became the split {split!r}. To keep them apart, rename one."
            for split, names in used.items()
            if len(names) > 1
        )
    elif not any(known.splits):
        splits = _splits_within_classes(layout.top)
    known.add_splits(splits, "split folders")


def read_classes(known: LabelTable, listing: Listing) -> None:
    """Labels the images that have no label yet, except in the splits that tables have settled."""

    def is_open(image: int) -> bool:
        is_unlabelled = known.labels[image] is None and not known.verdicts[image]
        return is_unlabelled and known.splits[image] not in known.settled_splits

    holders = [holder for _, holder in listing.layout.holders if listing.wants_labels]
    used = []
    for holder in holders:
        labels: dict[int, Names] = {}
        for name, folder in holder.children.items():
            labels |= dict.fromkeys(filter(is_open, folder.all_images()), (name,))
        if labels:
            known.add_labels(labels)
            used.append(holder)
    if not used:
        return
    is_pinned = any(holder.children.keys() & listing.pinned_names for holder in holders)
    if not is_pinned and listing.options.labels.layout != "classes":
        _refuse_unlikely_classes(used, listing)
    filled = {name for holder in used for name in holder.children}
    known.empty_classes = sorted({name for holder in used for name in holder.empty_children} - filled)
    known.folder_classes = filled.union(known.empty_classes)
    known.label_origins.append("class folders")


def _refuse_unlikely_classes(holders: Sequence[Folder], listing: Listing) -> None:
    in_splits = listing.layout.has_splits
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
        if not kind and listing.source.is_globbed and _are_batches(holder):
            kind = "batches that the pattern of input_config has matched"
        if kind:
            raise Implausible(_would_be(holder, kind) + _deeper(holder))
        shared = sorted(set.intersection(*inner)) if len(inner := _inner(holder)) > 1 else []
        has_masks = any(map(folder_names.MASK_FOLDER.fullmatch, shared))  # Those get a message of their own.
        if shared[1:] and not has_masks and (in_splits or not _splits_within_classes(holder)):
            raise Implausible(
                f"The folders {some(holder.children, 3)} would be the classes, but each holds "
                f"{some(shared, 3)}.{_deeper(holder)}"
            )
        names = (name for name in holder.children if not (in_splits and split_names.well_known(name)))
        if name := next(filter(folder_names.is_seldom_a_class, names), None):
            raise Implausible(
                f"The folder {name!r} would be a class. If it is none, convert it by itself, and give "
                f"--exclude {shlex.quote(name + '/')} here."
            )


def _splits_within_classes(holder: Folder) -> dict[int, str | None]:
    """Returns each image's split, if every class holds nothing but split folders, as cat/train/ is."""
    classes = holder.children.values()
    if any(folder_names.split_of(each.name) or each.images for each in classes) or not classes:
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
        if classes and folder_names.split_of(split)
        for name, others in inner.items()
        if name != split
    )


def _are_batches(holder: Folder) -> bool:
    """Tells whether the folders hold only folders, and share some of those or differ just by a number."""
    if len(inner := _inner(holder)) < 2:
        return False
    is_series = len({re.sub(r"\d+", "0", name) for name in holder.children}) == 1
    return is_series or len(set().union(*inner)) < sum(map(len, inner))
