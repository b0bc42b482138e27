"""`Dataset` opens the frozen datasets of every format."""

import pickle
import shutil
from pathlib import Path

import pytest

from imagerecords.dataset import catalog
from imagerecords.dataset.example import parse_example
from imagerecords.dataset.opening import Dataset
from imagerecords.dataset.stored_images import records_at

FOLDERS = sorted(each.parent for each in Path(__file__).parent.glob("format-*/*/dataset.json"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_a_worker_reads_the_same_images_in_order_and_by_offset(folder):
    dataset = pickle.loads(pickle.dumps(Dataset.open(folder)))
    table, shards, key = dataset.catalog(), dataset.shards(), dataset.info.features["image"].key
    for shard, rows in zip(shards, catalog.rows_by_shard(table, [each.path for each in shards]), strict=True):
        images = [parse_example(record)[key].values[0] for record in dataset.records(shard)]
        assert len(images) == shard.num_examples
        assert dataset.images.stored(records_at(table, rows[::-1].copy())) == images[::-1]


def test_opening_reads_only_the_manifest(tmp_path):
    assert Dataset.find(Dataset.open(FOLDERS[0]).root.parent) is None
    shutil.copy(FOLDERS[0] / "dataset.json", tmp_path)
    dataset = Dataset.open(tmp_path / "dataset.json")
    assert not dataset.has_catalog
    assert set(dataset.sizes(dataset.shards())) == {None}
