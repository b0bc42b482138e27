"""Checks a dataset's files against its manifest."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import xxhash

from imagerecords.dataset import catalog, names
from imagerecords.dataset.manifest import ShardInfo
from imagerecords.dataset.opening import OTHER_CHECKSUM, Dataset, not_intact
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


def check_listed(dataset: Dataset) -> None:
    """Refuses a dataset whose shards' sizes or catalog differ from its manifest. It reads no shard."""
    if problems := _shard_problems(dataset, dataset.shards(), _size_problem) | _catalog_problems(dataset):
        raise not_intact(dataset.root, problems)


def check_shards(dataset: Dataset, shards: list[ShardInfo]) -> None:
    """Reads the shards, and refuses those that differ from the manifest."""
    if problems := _shard_problems(dataset, shards, shard_problem):
        raise not_intact(dataset.root, problems)


def verify_dataset(path: PathLike) -> Verification:
    dataset = Dataset.open(path)
    shards = dataset.shards()
    problems = _shard_problems(dataset, shards, shard_problem)
    expected = {shard.path for shard in shards}
    for folder in map(names.split_folder, dataset.info.splits):
        for file in (dataset.root / folder).children():
            if f"{folder}/{file.name}" not in expected and not system_file(file.name):
                problems[f"{folder}/{file.name}"] = "not in the manifest, and TFX would read it as a shard"
    return Verification(
        num_shards=len(shards),
        num_examples=sum(shard.num_examples for shard in shards),
        num_bytes=sum(shard.num_bytes for shard in shards),
        problems=problems | _catalog_problems(dataset),
    )


def _catalog_problems(dataset: Dataset) -> dict[str, str]:
    if not dataset.has_catalog:
        return {names.CATALOG: "missing"}
    try:
        listed = catalog.tally(dataset.catalog()["store"])
    except StoreError:
        raise
    except DataError:
        return {names.CATALOG: "damaged: it cannot be read"}
    agrees = listed == {shard.path: shard.num_examples for shard in dataset.shards()}
    return {} if agrees else {names.CATALOG: "it lists other records than the manifest does"}


def _shard_problems(
    dataset: Dataset, shards: list[ShardInfo], problem_of: Callable[[Location, ShardInfo], str | None]
) -> dict[str, str]:
    with ThreadPoolExecutor() as threads:
        found = list(threads.map(lambda shard: problem_of(dataset.root, shard), shards))
    return {shard.path: problem for shard, problem in zip(shards, found, strict=True) if problem}


def _size_problem(root: Location, shard: ShardInfo) -> str | None:
    size = (root / shard.path).stat().size
    if size is None:
        return "missing"
    return None if size == shard.num_bytes else f"damaged: it has {size:,} bytes, not {shard.num_bytes:,}"


def shard_problem(root: Location, shard: ShardInfo) -> str | None:
    """Reads a shard, and says how it differs from its entry in the manifest, if it does."""
    if problem := _size_problem(root, shard):
        return problem
    checksum = xxhash.xxh3_128()
    for block in (root / shard.path).blocks():
        checksum.update(block)
    return None if checksum.hexdigest() == shard.checksum else OTHER_CHECKSUM
