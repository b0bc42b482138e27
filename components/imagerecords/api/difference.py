"""What differs between two datasets, from their manifests and catalogs alone."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from imagerecords.dataset import catalog
from imagerecords.dataset.features import EDGES
from imagerecords.dataset.opening import Dataset
from imagerecords.labels.label_type import label_texts
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.storage import PathLike

_BOX_DIGITS = 4


@dataclass(frozen=True)
class Change:
    path: str
    """The image's path in the later dataset."""
    before: str | None
    after: str | None


@dataclass(frozen=True)
class Diff:
    """Each list is sorted by path. An image may be in several of those after the first two."""

    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    """The path has another file."""
    stored_anew: list[str] = field(default_factory=list)
    """The file is the same, but its record holds other bytes, as after another `--size`."""
    renamed: list[Change] = field(default_factory=list)
    relabelled: list[Change] = field(default_factory=list)
    """Where only boxes or masks changed, the classes before and after are equal."""
    moved: list[Change] = field(default_factory=list)
    """From one split to another."""
    class_ids: list[Change] = field(default_factory=list)
    """Each class that is new, gone or has another id, with its name for a path."""


class _ImageRow(NamedTuple):
    path: str
    sha256: bytes
    checksum: int
    split: str
    label: str | None
    boxes: Hashable
    mask: int | None
    size: tuple[int, int]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


def diff(before: PathLike, after: PathLike) -> Diff:
    """Lists the images that were added, removed, changed, relabelled or moved between two datasets.

    An image is followed by its content first, and by its path second. No shard is read.

    Raises:
        UsageError: A folder is not there.
        DataError: A dataset is unfinished or damaged.
    """
    (old_ids, old), (new_ids, new) = _read(before), _read(after)
    found, pairs = Diff(), []
    for fields in (("path", "sha256"), ("name", "sha256"), ("sha256",), ("path",)):
        old, new, matched = _pair(old, new, attrgetter(*fields))
        pairs += matched
    found.added.extend(image.path for image in new)
    found.removed.extend(image.path for image in old)
    for was, now in sorted(pairs, key=lambda pair: pair[1].path):
        if was.sha256 != now.sha256:
            found.changed.append(now.path)
        elif was.checksum != now.checksum:
            found.stored_anew.append(now.path)
        if was.path != now.path:
            found.renamed.append(Change(now.path, was.path, now.path))
        has_other_shapes = was.size == now.size and (was.boxes, was.mask) != (now.boxes, now.mask)
        if was.label != now.label or has_other_shapes:
            found.relabelled.append(Change(now.path, was.label, now.label))
        if was.split != now.split:
            found.moved.append(Change(now.path, was.split, now.split))
    for name in sorted(old_ids | new_ids):
        if old_ids.get(name) != new_ids.get(name):
            found.class_ids.append(Change(name, old_ids.get(name), new_ids.get(name)))
    return found


def _read(path: PathLike) -> tuple[dict[str, str], list[_ImageRow]]:
    """Returns the id of each class, and the images in the order of their paths."""
    dataset = Dataset.open(path)
    info, table = dataset.info, dataset.catalog()
    kind, table = LABEL_TYPES[info.task], table.take(catalog.live_rows(table))
    order = sorted(range(len(info.class_names)), key=info.class_names.__getitem__)
    names, ranks = sorted(info.class_names), {class_id: rank for rank, class_id in enumerate(order)}

    def cells(name: str) -> Any:
        return catalog.column(table, name) if name in table.column_names else [None] * len(table)

    labels = table[kind.column]
    if info.class_names:  # By name, so that neither other ids nor another order counts as a change.
        labels = catalog.partial(
            {kind.column: [ids and sorted(map(ranks.__getitem__, ids)) for ids in cells(kind.column)]}
        )[0]
    boxes = [
        _boxes(info.class_names, ids, edges)
        for ids, *edges in zip(*map(cells, ("label_ids", *EDGES)), strict=True)
    ]
    sizes = zip(cells("height"), cells("width"), strict=True)
    files = map(cells, ("path", "sha256", "checksum", "split"))
    images = map(_ImageRow, *files, label_texts(labels, names), boxes, cells("mask_checksum"), sizes)
    class_ids = {name: str(class_id) for class_id, name in enumerate(info.class_names)}
    return class_ids, sorted(images, key=attrgetter("path"))


def _boxes(names: list[str], ids: list[int] | None, edges: list[list[float] | None]) -> Hashable:
    if not ids or None in edges:
        return None
    objects = zip(ids, *filter(None, edges), strict=True)
    return hash(
        tuple(sorted((names[each], *(round(edge, _BOX_DIGITS) for edge in box)) for each, *box in objects))
    )


def _pair(
    old: list[_ImageRow], new: list[_ImageRow], key: Callable[[_ImageRow], Hashable]
) -> tuple[list[_ImageRow], list[_ImageRow], list[tuple[_ImageRow, _ImageRow]]]:
    """Pairs images that have the same key. Returns the unpaired old ones, the new ones, and the pairs."""
    waiting = defaultdict(list)
    for image in reversed(old):
        waiting[key(image)].append(image)
    pairs, unpaired = [], []
    for image in new:
        if partners := waiting.get(key(image)):
            pairs.append((partners.pop(), image))
        else:
            unpaired.append(image)
    return sorted(chain.from_iterable(waiting.values()), key=attrgetter("path")), unpaired, pairs
