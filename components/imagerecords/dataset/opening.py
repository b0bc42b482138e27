"""Opens a dataset that imagerecords wrote, and checks its files against its manifest."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import xxhash

from imagerecords.dataset import manifest, names
from imagerecords.dataset.catalog import read_catalog, tally
from imagerecords.dataset.manifest import DatasetInfo, ShardInfo
from imagerecords.dataset.stored_images import BlobLocator, StoredImages
from imagerecords.dataset.tfrecord import Damage, RecordFile
from imagerecords.errors import DataError, StoreError
from imagerecords.sources.exclusion import system_file
from imagerecords.sources.opening import open_folder
from imagerecords.storage import Location, PathLike, prefetch

_OTHER_CHECKSUM = "damaged: its checksum differs"


@dataclass(frozen=True)
class Dataset:
    """A finished dataset. It holds only the manifest, so it is cheap to open and to send to a worker."""

    root: Location
    info: DatasetInfo = field(repr=False)
    manifest_bytes: bytes = field(repr=False)
    """The manifest as it was read. Other bytes in its place mean that the dataset was replaced."""

    @classmethod
    def open(cls, path: PathLike | Location) -> "Dataset":
        """Opens the dataset, given its folder or manifest. An unfinished, damaged or newer one is refused."""
        root = manifest.dataset_root(path)
        data = manifest.read(root)
        return cls(root, manifest.parse(data, root / names.MANIFEST), data)

    @classmethod
    def find(cls, folder: Location) -> "Dataset | None":
        """Opens the dataset in a folder, or returns None if it has no manifest that imagerecords wrote."""
        return cls.open(folder) if manifest.is_signed(folder) else None

    @property
    def has_catalog(self) -> bool:
        """Whether the catalog is there. A dataset that was copied without it can still be read in order."""
        return (self.root / names.CATALOG).exists()

    def catalog(self, columns: Sequence[str] | None = None) -> pa.Table:
        """Reads these columns of the catalog, or all. The table is large, so it is not kept."""
        return read_catalog(self.root, columns)

    def shards(self, split: str | None = None) -> list[ShardInfo]:
        """Returns the shards of a split, or of all splits."""
        splits = self.info.splits
        chosen = splits if split is None else [split if split in splits else self.info.split_name(split)]
        return [shard for name in chosen for shard in splits[name].shards]

    def file(self, shard: ShardInfo) -> RecordFile:
        return RecordFile(self.root / shard.path, self.info.compression, shard.num_bytes)

    def records(self, shard: ShardInfo) -> Iterator[bytes]:
        """Yields a shard's records in order, and then raises if they are not those of the manifest."""
        checksum, found = xxhash.xxh3_128(), 0
        try:
            for record in self.file(shard).records(on_read=checksum.update):
                found += 1
                yield record
        except Damage:  # It would advise leaving the file out, which suits only other people's records.
            raise self._damaged(shard, f"is damaged at record {found + 1:,}") from None
        if checksum.hexdigest() != shard.checksum:
            raise not_intact(self.root, {shard.path: _OTHER_CHECKSUM})
        if found != shard.num_examples:
            raise not_intact(self.root, {shard.path: f"it has {found:,} records, not {shard.num_examples:,}"})

    @property
    def images(self) -> StoredImages:
        """Reads and decodes the images of any rows of the catalog, each checked against its checksum."""
        blobs = BlobLocator(
            source=open_folder(self.root),
            spool=self.root,
            dataset=self.root,
            compression=self.info.compression,
            is_deflated=not self.info.has_random_access,
        )
        return StoredImages(blobs, self.info.image)

    def sizes(self, shards: Sequence[ShardInfo]) -> list[int | None]:
        """Returns the size that each shard's file has now, or None for one that is missing."""
        files = [self.root / shard.path for shard in shards]
        return prefetch.each(lambda file: file.stat().size, files, remote=self.root.is_remote)

    def check_sizes(self, shards: Sequence[ShardInfo]) -> None:
        """Refuses a shard that is missing, or has another size than the manifest gives."""
        for shard, size in zip(shards, self.sizes(shards), strict=True):
            if size != shard.num_bytes:
                fault = "is missing" if size is None else f"has {size:,} bytes instead of {shard.num_bytes:,}"
                raise self._damaged(shard, fault)

    def shard_problems(self, shards: Sequence[ShardInfo], *, sizes_only: bool = False) -> dict[str, str]:
        """Says how any of these shards differ from the manifest, by path."""
        with ThreadPoolExecutor() as threads:
            found = list(threads.map(partial(shard_problem, self.root, size_only=sizes_only), shards))
        return {shard.path: problem for shard, problem in zip(shards, found, strict=True) if problem}

    def catalog_problems(self) -> dict[str, str]:
        if not self.has_catalog:
            return {names.CATALOG: "missing"}
        try:
            listed = tally(self.catalog()["store"])
        except StoreError:
            raise
        except DataError:
            return {names.CATALOG: "damaged: it cannot be read"}
        agrees = listed == {shard.path: shard.num_examples for shard in self.shards()}
        return {} if agrees else {names.CATALOG: "it lists other records than the manifest does"}

    def _damaged(self, shard: ShardInfo, fault: str) -> DataError:
        location = self.root / shard.path
        return DataError(f"The shard {location} {fault}. Restore it, or convert the images again.")


def shard_problem(root: Location, shard: ShardInfo, *, size_only: bool = False) -> str | None:
    """Reads a shard, and says how it differs from its entry in the manifest, if it does."""
    file, checksum = root / shard.path, xxhash.xxh3_128()
    if (size := file.stat().size) != shard.num_bytes:
        return "missing" if size is None else f"damaged: it has {size:,} bytes, not {shard.num_bytes:,}"
    if size_only:
        return None
    for block in file.blocks():
        checksum.update(block)
    return None if checksum.hexdigest() == shard.checksum else _OTHER_CHECKSUM


def not_intact(path: PathLike | Location, problems: Mapping[str, str]) -> DataError:
    lines = "".join(f"  {file}: {problem}\n" for file, problem in problems.items())
    return DataError(f"{path} is not intact:\n{lines}Copy the dataset again, or convert the images again.")


@dataclass(frozen=True, kw_only=True)
class Verification:
    num_shards: int
    num_examples: int
    num_bytes: int
    problems: dict[str, str]
    """What is wrong, by path below the dataset's folder."""


def verify(path: PathLike) -> None:
    """Checks every shard of a dataset against its manifest.

    Raises:
        DataError: The dataset is unfinished, or files are damaged or missing. It names them.
    """
    if problems := verify_dataset(path).problems:
        raise not_intact(path, problems)


def verify_dataset(path: PathLike) -> Verification:
    dataset = Dataset.open(path)
    shards = dataset.shards()
    problems = dataset.shard_problems(shards)
    expected = {shard.path for shard in shards}
    for folder in map(names.split_folder, dataset.info.splits):
        for file in (dataset.root / folder).children():
            if f"{folder}/{file.name}" not in expected and not system_file(file.name):
                problems[f"{folder}/{file.name}"] = "not in the manifest, and TFX would read it as a shard"
    return Verification(
        num_shards=len(shards),
        num_examples=sum(shard.num_examples for shard in shards),
        num_bytes=sum(shard.num_bytes for shard in shards),
        problems=problems | dataset.catalog_problems(),
    )
