"""Checks a dataset's files against its manifest."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import xxhash

from imagerecords.dataset import catalog, names
from imagerecords.dataset.catalog import read_catalog
from imagerecords.dataset.manifest import DatasetInfo, ShardInfo, dataset_root, info
from imagerecords.dataset.opening import OTHER_CHECKSUM, not_intact
from imagerecords.errors import DataError, StoreError
from imagerecords.sources.exclusion import system_file
from imagerecords.storage import Location, PathLike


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


def check_listed(root: Location, dataset: DatasetInfo) -> None:
    """Refuses a dataset whose shards' sizes or catalog differ from its manifest. It reads no shard."""
    shards = [shard for split in dataset.splits.values() for shard in split.shards]
    problems = _shard_problems(root, shards, _size_problem)
    if problem := _catalog_problem(root, shards):
        problems[names.CATALOG] = problem
    if problems:
        raise not_intact(root, problems)


def check_shards(root: Location, shards: list[ShardInfo]) -> None:
    """Reads the shards, and refuses those that differ from the manifest."""
    if problems := _shard_problems(root, shards, shard_problem):
        raise not_intact(root, problems)


def verify_dataset(path: PathLike) -> Verification:
    root = dataset_root(path)
    dataset = info(root)
    shards = [shard for split in dataset.splits.values() for shard in split.shards]
    problems = _shard_problems(root, shards, shard_problem)
    expected = {shard.path for shard in shards}
    for folder in map(names.split_folder, dataset.splits):
        for file in (root / folder).children():
            if f"{folder}/{file.name}" not in expected and not system_file(file.name):
                problems[f"{folder}/{file.name}"] = "not in the manifest, and TFX would read it as a shard"
    if problem := _catalog_problem(root, shards):
        problems[names.CATALOG] = problem
    return Verification(
        num_shards=len(shards),
        num_examples=sum(shard.num_examples for shard in shards),
        num_bytes=sum(shard.num_bytes for shard in shards),
        problems=problems,
    )


def _catalog_problem(root: Location, shards: list[ShardInfo]) -> str | None:
    if not (root / names.CATALOG).exists():
        return "missing"
    try:
        listed = catalog.tally(read_catalog(root)["store"])
    except StoreError:
        raise
    except DataError:
        return "damaged: it cannot be read"
    agrees = listed == {shard.path: shard.num_examples for shard in shards}
    return None if agrees else "it lists other records than the manifest does"


def _shard_problems(
    root: Location, shards: list[ShardInfo], problem_of: Callable[[Location, ShardInfo], str | None]
) -> dict[str, str]:
    with ThreadPoolExecutor() as threads:
        found = list(threads.map(lambda shard: problem_of(root, shard), shards))
    return {shard.path: problem for shard, problem in zip(shards, found, strict=True) if problem}


def _size_problem(root: Location, shard: ShardInfo) -> str | None:
    size = (root / shard.path).stat().size
    if size is None:
        return "missing"
    return None if size == shard.num_bytes else f"damaged: it has {size:,} bytes, not {shard.num_bytes:,}"


def shard_problem(root: Location, shard: ShardInfo) -> str | None:
    if problem := _size_problem(root, shard):
        return problem
    checksum = xxhash.xxh3_128()
    for block in (root / shard.path).blocks():
        checksum.update(block)
    return None if checksum.hexdigest() == shard.checksum else OTHER_CHECKSUM
