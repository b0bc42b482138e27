"""Gathers what `show` prints about some paths: their files, counts, damage and first records."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from tqdm import tqdm

from imagerecords.dataset import manifest, names, tfrecord
from imagerecords.dataset.foreign import files
from imagerecords.dataset.foreign.hints import Hints
from imagerecords.dataset.foreign.sample import Key, Record, first_records, keys_of
from imagerecords.dataset.layout import Layout
from imagerecords.dataset.manifest import ShardInfo
from imagerecords.dataset.opening import Dataset
from imagerecords.dataset.tfrecord import Damage, RecordFile
from imagerecords.errors import UsageError
from imagerecords.show.foreign import Interpretation, read_foreign
from imagerecords.storage import Location, prefetch
from imagerecords.streams import is_watched

# These take some seconds to read. An overview should not wait for all of ImageNet.
DISK_BYTES = 1 << 30
STORE_BYTES = 128 << 20
_UNCHECKED = "The files are large, so not every record was read. --all counts and checks them all."


@dataclass(frozen=True)
class Inputs:
    paths: Sequence[str]
    splits: dict[str | None, list[RecordFile]]
    """None is for the files whose names speak of no split."""
    damage: list[Damage]
    """What is wrong with the files. It grows as they are read."""
    dataset: Dataset | None = None

    @property
    def files(self) -> list[RecordFile]:
        return [file for own in self.splits.values() for file in own]

    @property
    def is_remote(self) -> bool:
        return any(file.location.is_remote for file in self.files)


@dataclass(frozen=True, kw_only=True)
class SplitCount:
    name: str | None
    num_examples: int | None
    num_files: int
    num_bytes: int
    compressions: list[str]
    damaged: bool


@dataclass(frozen=True)
class Overview:
    inputs: Inputs
    splits: list[SplitCount]
    checked: bool
    """Whether every record was read."""
    damage: list[Damage]
    split: str | None
    """The first split with records, which the fields below are about."""
    files: list[RecordFile]
    """Those that the printed code reads."""
    records: list[Record]
    meaning: Interpretation

    @property
    def keys(self) -> list[Key]:
        return keys_of([record.example for record in self.records])

    def spread(self, most: int) -> list[Record]:
        """Picks the first record and others from all over, since files are often written class by class."""
        number = min(most, len(self.records))
        return [self.records[place * len(self.records) // number] for place in range(number)]


def overview(paths: Sequence[str], split: str | None, hints: Hints, *, read_all: bool) -> Overview:
    inputs = _find_inputs(paths, split)
    if (dataset := inputs.dataset) and hints.are_given:
        raise UsageError(
            f"--key, --shape, --dtype and --num-classes describe foreign records, and {dataset.root} "
            "describes itself. Leave them out."
        )
    sampled = ((name, first_records(own, inputs.damage.append)) for name, own in inputs.splits.items())
    split, records = next((each for each in sampled if each[1]), (None, []))
    meaning = read_foreign(records, hints) if records and not dataset else Interpretation()
    code_files = inputs.splits.get(split, [])
    if dataset and split:
        meaning = Interpretation(layout=Layout.of_split(dataset.info, split))
        code_files = [dataset.file(shard) for shard in dataset.shards(split)]
        if len(code_files) > len(inputs.splits[split]):
            meaning.notes.append("The code reads the whole split.")

    size = sum(file.num_bytes for file in inputs.files)
    if not (checked := read_all or size <= (STORE_BYTES if inputs.is_remote else DISK_BYTES)):
        meaning.notes.append(_UNCHECKED)
    splits = list(_count_splits(inputs, in_full=checked))
    damage = list({each.file: each for each in inputs.damage}.values())
    return Overview(inputs, splits, checked, damage, split, code_files, records, meaning)


def _find_inputs(paths: Sequence[str], split: str | None) -> Inputs:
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
    splits: dict[str | None, list[RecordFile]] = {name: [] for name in files.splits_of(found)}
    for file in found:
        splits.setdefault(files.split_of(file.location), []).append(file)
    return Inputs(paths, splits, damage)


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
    splits: dict[str | None, list[RecordFile]] = {
        name: [] for name in named if is_meant(names.split_folder(name)) or name in dict(shards)
    }
    if not splits:
        raise UsageError(f"{paths[0]} is not of the split {split!r}. Leave --split out.")
    damage = []
    for (name, shard), size in zip(shards, dataset.sizes([shard for _, shard in shards]), strict=True):
        location = root / shard.path
        if size is None:
            message = f"{location} is missing. Restore it, or convert the images again."
            damage.append(Damage(message, location))
        else:
            splits[name].append(RecordFile(location, info.compression, size))
    return Inputs(paths, splits, damage, dataset)


def _count_splits(inputs: Inputs, *, in_full: bool) -> Iterator[SplitCount]:
    dataset, opened = inputs.dataset, inputs.files
    listed = {dataset.root / shard.path: shard for shard in dataset.shards()} if dataset else {}
    each = prefetch.ahead if inputs.is_remote else map
    found = each(lambda file: _count(file, listed.get(file.location), in_full=in_full), opened)
    bar = tqdm(found, "Counting", len(opened), leave=False, unit=" files", delay=1, disable=not is_watched())
    counts = dict(zip(opened, bar, strict=True))
    inputs.damage.extend(damage for _, damage in counts.values() if damage)
    for name, own in inputs.splits.items():
        numbers = [counts[file][0] for file in own]
        yield SplitCount(
            name=name,
            num_examples=None if None in numbers else sum(filter(None, numbers)),
            num_files=len(own),
            num_bytes=sum(file.num_bytes for file in own),
            compressions=sorted({file.compression for file in own}),
            damaged=any(damage.file and files.split_of(damage.file) == name for damage in inputs.damage),
        )


def _count(file: RecordFile, shard: ShardInfo | None, *, in_full: bool) -> tuple[int | None, Damage | None]:
    """Returns the number of records before any damage, or None if only a full read could tell."""
    if shard and not in_full and file.num_bytes == shard.num_bytes:
        return shard.num_examples, None
    if not shard and not in_full:
        with suppress(Damage):
            return file.count() if file.compression == "none" and not file.location.is_remote else None, None
    records = end = 0
    try:
        for record in file.records():
            records, end = records + 1, end + tfrecord.FRAME_BYTES + len(record)
    except Damage as damage:
        return records, damage
    if shard is None or (records, file.num_bytes) == (shard.num_examples, shard.num_bytes):
        return records, None
    message = (
        f"{file.location} ends after record {records:,}, with {file.num_bytes:,} bytes, and should end after "
        f"record {shard.num_examples:,}, with {shard.num_bytes:,}. Restore it, or convert the images again."
    )
    place = (records + 1, end) if records < shard.num_examples else ()
    return records, Damage(message, file.location, *place)
