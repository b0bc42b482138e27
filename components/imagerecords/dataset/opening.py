"""Opens a dataset that imagerecords wrote: its manifest, catalog, shards, records and images."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import xxhash

from imagerecords.dataset import manifest, names
from imagerecords.dataset.blobs import BlobLocator
from imagerecords.dataset.catalog import read_catalog
from imagerecords.dataset.foreign.record_file import Damage, RecordFile
from imagerecords.dataset.manifest import DatasetInfo, ShardInfo
from imagerecords.dataset.record_index import RecordReader, ShardIndex, read_indexes
from imagerecords.dataset.stored_images import StoredImages
from imagerecords.errors import DataError
from imagerecords.sources.opening import open_folder
from imagerecords.storage import Location, PathLike, prefetch

OTHER_CHECKSUM = "damaged: its checksum differs"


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

    def records(self, shard: ShardInfo) -> Iterator[bytes]:
        """Yields a shard's records in order, and then raises if they are not those of the manifest."""
        file = RecordFile(self.root / shard.path, self.info.compression, shard.num_bytes)
        checksum, found = xxhash.xxh3_128(), 0
        try:
            for record in file.records(on_read=checksum.update):
                found += 1
                yield record
        except Damage:  # It would advise leaving the file out, which suits only other people's records.
            raise self._damaged(shard, f"is damaged at record {found + 1:,}") from None
        if checksum.hexdigest() != shard.checksum:
            raise not_intact(self.root, {shard.path: OTHER_CHECKSUM})
        if found != shard.num_examples:
            raise not_intact(self.root, {shard.path: f"it has {found:,} records, not {shard.num_examples:,}"})

    def indexes(self, shards: Sequence[ShardInfo]) -> list[ShardIndex]:
        """Returns where each shard's records lie, after checking that files, manifest and catalog agree."""
        self.check_sizes(shards)
        return read_indexes(self.root, shards, self.info.compression)

    def reader(self, split: str) -> RecordReader:
        """Returns a reader of any of the split's records by its number, which checks each one."""
        self.check_sizes(self.shards(split))
        return RecordReader(self.root, self.info, self.info.split_name(split))

    @property
    def images(self) -> StoredImages:
        """Reads and decodes the images of any rows of the catalog, each checked against its checksum."""
        blobs = BlobLocator(
            source=open_folder(self.root),
            spool=self.root,
            dataset=self.root,
            compression=self.info.compression,
        )
        return StoredImages(blobs, self.info.image, is_deflated=not self.info.has_random_access)

    def _damaged(self, shard: ShardInfo, fault: str) -> DataError:
        location = self.root / shard.path
        return DataError(f"The shard {location} {fault}. Restore it, or convert the images again.")


def not_intact(path: PathLike | Location, problems: Mapping[str, str]) -> DataError:
    lines = "".join(f"  {file}: {problem}\n" for file, problem in problems.items())
    return DataError(f"{path} is not intact:\n{lines}Copy the dataset again, or convert the images again.")
