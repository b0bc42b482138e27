"""Finds the shards or foreign files that the paths given to `show` name, and counts their records."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tqdm import tqdm

from imagerecords.dataset import manifest, names, tfrecord
from imagerecords.dataset.foreign import files
from imagerecords.dataset.foreign.record_file import Damage, RecordFile
from imagerecords.dataset.manifest import ShardInfo
from imagerecords.dataset.opening import Dataset
from imagerecords.errors import UsageError
from imagerecords.storage import Location, prefetch
from imagerecords.streams import is_watched


@dataclass(frozen=True)
class InputFile:
    file: RecordFile
    split: str | None
    shard: ShardInfo | None = None
    """What the manifest says of the file."""


@dataclass(frozen=True, kw_only=True)
class Inputs:
    paths: Sequence[str]
    opened: list[InputFile]
    splits: list[str | None]
    """None is for the files whose names speak of no split."""
    damage: list[Damage]
    """What is wrong with the files that could not be opened."""
    dataset: Dataset | None = None

    def files_of(self, split: str | None) -> list[RecordFile]:
        return [item.file for item in self.opened if item.split == split]


def find_inputs(paths: Sequence[str], split: str | None) -> Inputs:
    locations = [Location.of(path) for path in paths]
    if datasets := [location for location in locations if manifest.is_dataset(location)]:
        if len(paths) > 1:
            raise UsageError(f"{datasets[0]} is a dataset, with classes of its own. Show it by itself.")
        return _of_dataset(paths, Dataset.open(datasets[0]), None, split)
    if dataset := _dataset_above(locations):
        return _of_dataset(paths, dataset, set(locations), split)
    damage: list[Damage] = []
    found = files.find_all(paths, damage.append)
    matched = [file.location for file in found] + [each.file for each in damage if each.file]
    if dataset := _dataset_above(matched):
        return _of_dataset(paths, dataset, set(matched), split)
    if split is not None and found:
        found = files.of_split(found, split, paths[0] if len(paths) == 1 else "the list of files")
        own = (None, files.split_of(found[0].location))
        damage = [each for each in damage if not each.file or files.split_of(each.file) in own]
    opened = [InputFile(file, files.split_of(file.location)) for file in found]
    unnamed = [None] if any(item.split is None for item in opened) else []
    return Inputs(paths=paths, opened=opened, splits=[*files.splits_of(found), *unnamed], damage=damage)


def _dataset_above(locations: Sequence[Location]) -> Dataset | None:
    """Returns the dataset of which they all are shards or split folders, if there is one."""
    folders = {each.parent if names.is_shard(each.name) else each for each in locations}
    roots = {folder.parent for folder in folders}
    if len(roots) > 1 or not all(folder.name.startswith(names.SPLIT_PREFIX) for folder in folders):
        return None
    root = roots.pop()
    if not (root / names.MANIFEST).exists():
        return None
    dataset = Dataset.open(root)
    known = {root / names.split_folder(name) for name in dataset.info.splits}
    known |= {root / shard.path for shard in dataset.shards()}
    return dataset if known.issuperset(locations) else None


def _of_dataset(
    paths: Sequence[str], dataset: Dataset, only: Collection[Location] | None, split: str | None
) -> Inputs:
    root, info = dataset.root, dataset.info

    def is_meant(path: str) -> bool:
        return only is None or root / path in only or (root / path).parent in only

    named = list(info.splits) if split is None else [info.split_name(split)]
    shards = [(name, each) for name in named for each in dataset.shards(name) if is_meant(each.path)]
    splits = [name for name in named if is_meant(names.split_folder(name)) or name in dict(shards)]
    if not splits:
        raise UsageError(f"{paths[0]} is not of the split {split!r}. Leave --split out.")
    sizes = dataset.sizes([shard for _, shard in shards])
    opened, damage = [], []
    for (name, shard), size in zip(shards, sizes, strict=True):
        location = root / shard.path
        if size is None:
            damage.append(
                Damage(f"{location} is missing. Restore it, or convert the images again.", location)
            )
        else:
            opened.append(InputFile(RecordFile(location, info.compression, size), name, shard))
    return Inputs(paths=paths, opened=opened, splits=[*splits], damage=damage, dataset=dataset)


# These take some seconds to read. An overview should not wait for all of ImageNet.
DISK_BYTES = 1 << 30
STORE_BYTES = 128 << 20


@dataclass(frozen=True)
class Count:
    item: InputFile
    records: int | None
    """The records before any damage, or None if only a full read could tell."""
    damage: Damage | None = None


def is_small(opened: Sequence[InputFile]) -> bool:
    return sum(item.file.num_bytes for item in opened) <= (STORE_BYTES if _is_remote(opened) else DISK_BYTES)


def count(opened: Sequence[InputFile], *, in_full: bool) -> list[Count]:
    each = prefetch.ahead if _is_remote(opened) else map
    counts = each(_read if in_full else _count_quickly, opened)
    watched = is_watched()
    return list(
        tqdm(counts, "Counting", len(opened), leave=False, unit=" files", delay=1, disable=not watched)
    )


def _is_remote(opened: Sequence[InputFile]) -> bool:
    return any(item.file.location.is_remote for item in opened)


def _count_quickly(item: InputFile) -> Count:
    file = item.file
    if item.shard:
        return Count(item, item.shard.num_examples) if file.num_bytes == item.shard.num_bytes else _read(item)
    if file.compression != "none" or file.location.is_remote:
        return Count(item, None)
    try:
        return Count(item, file.count())
    except Damage:
        return _read(item)


def _read(item: InputFile) -> Count:
    records = end = 0
    try:
        for record in item.file.records():
            records += 1
            end += tfrecord.HEADER_BYTES + len(record) + tfrecord.FOOTER_BYTES
    except Damage as damage:
        return Count(item, records, damage)
    file, shard = item.file, item.shard
    if shard is None or (records, file.num_bytes) == (shard.num_examples, shard.num_bytes):
        return Count(item, records)
    message = (
        f"{file.location} ends after record {records:,}, with {file.num_bytes:,} bytes, and should end after "
        f"record {shard.num_examples:,}, with {shard.num_bytes:,}. Restore it, or convert the images again."
    )
    place = (records + 1, end) if records < shard.num_examples else ()
    return Count(item, records, Damage(message, file.location, *place))
