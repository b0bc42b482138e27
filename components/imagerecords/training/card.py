"""A model's card: what it was trained on, and how it scored. It travels, so it names no image or folder."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.checks.batch import Batch
from imagerecords.dataset import catalog
from imagerecords.errors import DataError
from imagerecords.options.split_names import TRAIN
from imagerecords.serving import read_facts
from imagerecords.storage import Location
from imagerecords.storage.location import without_folders
from imagerecords.training.outcome import ModelComparison

CARD_FILE = "assets.extra/card.json"


@dataclass(frozen=True)
class Sources:
    """Checksums of a set of source files. Names, labels and image options do not change them."""

    checksum: str
    train_checksum: str
    """That of the files in train."""

    @classmethod
    def of(cls, batch: Batch, folder: str = "") -> "Sources":
        table = batch.catalog
        is_in = pc.and_(table["reason"].is_null(), pc.starts_with(table["path"], folder and f"{folder}/"))

        def checksum(mask: pa.ChunkedArray) -> str:
            digests = set(catalog.cells(table, "sha256", catalog.where(mask))) - {None}
            return hashlib.sha256(b"".join(sorted(digests))).hexdigest()

        return cls(checksum(is_in), checksum(pc.and_(is_in, pc.equal(table["split"], TRAIN))))


@dataclass(frozen=True, kw_only=True)
class DatasetEntry:
    checksum: str
    """SHA-256 of the shards' checksums, in the order of the shards' paths."""
    sources: Sources
    inputs: dict[str, Sources]
    """The spans, or the inputs that were joined."""
    images: dict[str, int]
    """By split."""
    corrections: dict[str, int]
    """How many images were relabelled, and how many dropped. The options name the tables."""
    options: dict[str, Any]
    written_by: str

    @classmethod
    def of(cls, batch: Batch) -> "DatasetEntry":
        info, table = batch.info, batch.catalog
        shards = sorted((each.path, each.checksum) for split in info.splits.values() for each in split.shards)
        return cls(
            checksum=hashlib.sha256("".join(checksum for _, checksum in shards).encode()).hexdigest(),
            sources=Sources.of(batch),
            inputs={name: Sources.of(batch, name) for name in info.inputs},
            images={name: split.num_examples for name, split in info.splits.items()},
            corrections={
                how: len(catalog.corrected_rows(table, how)) for how in (catalog.RELABEL, catalog.DROP)
            },
            options=without_folders(info.options),
            written_by=info.written_by,
        )


@dataclass(frozen=True)
class ModelCard:
    """The pipeline's Trainer adds it to every model, whoever saved that, and the Pusher adds the scores."""

    task: str
    class_counts: Mapping[str, int | None]
    """The training images of each class, or its objects where there are boxes. None stands for unknown."""
    datasets: list[DatasetEntry] = field(default_factory=list)
    training: dict[str, Any] = field(default_factory=dict)
    """The code, its options and the backbone."""
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    """By split."""
    comparison: ModelComparison | None = None

    @classmethod
    def read(cls, model: Location) -> "ModelCard":
        """Reads the card. A model that has none tells only its task and the names of its classes."""
        if not (file := model / CARD_FILE).exists():
            facts = read_facts(model)
            return cls(facts.task, dict.fromkeys(facts.class_names))
        try:
            return msgspec.json.decode(file.read_bytes(), type=cls)
        except msgspec.DecodeError as problem:
            raise DataError(f"{file} is damaged ({problem}). Restore it, or delete it.") from None

    def write(self, model: Location) -> None:
        (model / CARD_FILE).parent.make_folder()
        (model / CARD_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")
