"""Plans an export in full before any of it is written: copies of shards, and index files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

from imagerecords.dataset import names, tfrecord
from imagerecords.dataset.exports import ExportedFile
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.dataset.opening import Dataset
from imagerecords.dataset.record_index import ShardIndex
from imagerecords.show.code import literal
from imagerecords.wording import some


@dataclass(frozen=True)
class ShardCopy:
    """An uncompressed copy of a shard, for a reader that cannot use the shard itself."""

    index: ShardIndex
    folder: str = names.PLAIN_COPIES
    defaults: bytes = b""
    """An Example to put before each record. Parsers merge the two, and the record's own features win."""

    @property
    def file(self) -> ExportedFile:
        shard = self.index.shard
        num_bytes = self.index.plain_bytes + len(self.defaults) * shard.num_examples
        return ExportedFile(names.exported_path(self.folder, shard.path), num_bytes)

    def records(self, dataset: Dataset) -> Iterator[bytes]:
        """Yields the copy's framed records. Damage is raised by the end at the latest."""
        return (tfrecord.frame(self.defaults + record) for record in dataset.records(self.index.shard))


@dataclass(frozen=True, kw_only=True)
class ExportPlan:
    copies: list[ShardCopy]
    texts: dict[str, bytes]
    """The contents by path, in the order of writing. They follow the copies, which they point to."""
    notes: list[str]
    code: str
    """The Python that reads the result."""


def plain_copy_note(readers: str, compression: str, out: str) -> str:
    return (
        f"{readers} cannot read {compression} shards, so {out}/{names.PLAIN_COPIES} has a plain copy. "
        "Converting with --compression none saves that room."
    )


def plan_index(dataset: DatasetInfo, splits: Mapping[str, list[ShardIndex]], out: str) -> ExportPlan:
    """Plans the files of DALI and the `tfrecord` package: each framed record's offset and length."""
    shards = [index for split in splits.values() for index in split]
    copies = [ShardCopy(index) for index in shards if dataset.compression != "none"]
    split = next(iter(splits))
    folder = f"{names.PLAIN_COPIES}/{split}" if copies else names.split_folder(split)
    notes = [plain_copy_note("Readers with an index", dataset.compression, out)] if copies else []
    if lone := [index.shard.path for index in shards if index.shard.num_examples == 1]:
        notes.append(
            "The tfrecord package fails on the index of a shard with one record, so give it None as the "
            f"index of {some(lone)}."
        )
    counts = [index.shard.num_examples for index in splits[split]]
    return ExportPlan(
        copies=copies,
        texts={names.exported_path(names.INDEXES, index.shard.path): _index_file(index) for index in shards},
        notes=notes,
        code=_code(f"{out}/{folder}/", f"{out}/{names.INDEXES}/{split}/", counts),
    )


def _index_file(index: ShardIndex) -> bytes:
    return "".join(f"{start} {end - start}\n" for start, end in pairwise(index.bounds.tolist())).encode()


def _code(shard_folder: str, index_folder: str, counts: list[int]) -> str:
    shards, lone = len(counts), [number for number, count in enumerate(counts) if count == 1]
    indexes, without_lone = "index_paths", ""
    if lone:
        indexes = "tfrecord_indexes"
        without_lone = f"{indexes} = [None if n in {lone} else path for n, path in enumerate(index_paths)]\n"
    return (
        f'stems = [f"data-{{number:05}}-of-{shards:05}" for number in range({shards})]\n'
        f'paths = [{literal(shard_folder)} + stem + ".tfrecord" for stem in stems]\n'
        f'index_paths = [{literal(index_folder)} + stem + ".index" for stem in stems]\n'
        f"{without_lone}"
        "# DALI: fn.readers.tfrecord(path=paths, index_path=index_paths, features=...)\n"
        f"# tfrecord: TFRecordDataset(paths[0], {indexes}[0])"
    )
