"""A folder goes in, and shards that plain TensorFlow reads come out."""

import gzip
import io
import json
import os
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

import imagerecords
from helpers import catalog, examples, lay, photo, shard_bytes, written
from imagerecords.options import Options
from imagerecords.options.splits import SplitOptions

PETS = [f"{name}/{i}.jpg" for name in ("cat", "dog") for i in range(30)]


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    return lay(tmp_path_factory.mktemp("pets"), PETS)


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_plain_tensorflow_reads_every_shard(pets, tmp_path, compression):
    info = imagerecords.convert(pets, tmp_path, compression=compression, shard_size="20KiB")
    records = examples(tmp_path, compression="ZLIB" if compression == "zlib" else None)
    assert len(info.splits["train"].shards) > 1
    assert sorted(r["image/filename"][0].decode() for r in records) == sorted(PETS)
    for record in records:
        path = record["image/filename"][0].decode()
        assert record == {
            "image/encoded": [photo(path)],
            "image/format": [b"jpeg"],
            "image/height": [32],
            "image/width": [40],
            "image/channels": [3],
            "image/filename": [path.encode()],
            "image/class/label": [int(path.startswith("dog"))],
            "image/class/text": [path[:3].encode()],
        }


@pytest.mark.parametrize(("compression", "unpack"), [("gzip", gzip.decompress), ("zlib", zlib.decompress)])
def test_compressed_shards_hold_the_plain_ones(tmp_path, compression, unpack):
    images = lay(tmp_path / "in", {f"{i % 2}/{i}.jpg": photo(i, (900, 700)) for i in range(12)})
    imagerecords.convert(images, tmp_path / "plain")
    imagerecords.convert(images, tmp_path / "packed", compression=compression)
    plain = list(shard_bytes(tmp_path / "plain").values())
    assert max(map(len, plain)) > 3 * 0xFFFF
    assert [unpack(shard) for shard in shard_bytes(tmp_path / "packed").values()] == plain


@pytest.mark.pool
def test_one_worker_and_four_write_the_same_bytes(tmp_path):
    images = lay(tmp_path / "in", [f"{i % 3}/{i}.jpg" for i in range(2100)])
    for workers in (1, 4):
        imagerecords.convert(images, tmp_path / str(workers), workers=workers, shard_size="300KiB")
    assert shard_bytes(tmp_path / "1") == shard_bytes(tmp_path / "4")
    for name in ("dataset.json", "catalog.parquet"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "4" / name).read_bytes()


def test_no_shard_is_over_the_size(pets, tmp_path):
    imagerecords.convert(pets, tmp_path, shard_size=10_000)
    sizes = [len(shard) for shard in shard_bytes(tmp_path).values()]
    assert 7_000 < max(sizes) <= 10_000


def test_the_catalog_says_where_each_record_and_image_is(pets, tmp_path):
    imagerecords.convert(pets, tmp_path, shard_size="20KiB")
    shards = shard_bytes(tmp_path)
    for path, row in catalog(tmp_path).items():
        shard = shards[row["store"]]
        assert shard[row["offset"] :][: row["length"]] == photo(path)
        assert int.from_bytes(shard[row["record_offset"] :][:8], "little") == row["record_length"] - 16


def test_the_seed_changes_the_order_and_no_split(pets, tmp_path):
    orders = []
    for seed in (0, 1):
        imagerecords.convert(pets, tmp_path / str(seed), seed=seed)
        orders.append([r["image/filename"] for r in examples(tmp_path / str(seed), "train")])
    assert orders[0] != orders[1]
    assert sorted(orders[0]) == sorted(orders[1]) != orders[0]


def test_the_manifest_describes_the_dataset(pets, tmp_path):
    returned = imagerecords.convert(pets, tmp_path, seed=3, workers=1)
    assert imagerecords.info(tmp_path) == returned
    stored = json.loads((tmp_path / "dataset.json").read_text())
    assert (stored["format_version"], stored["class_names"], stored["options"]) == (
        2,
        ["cat", "dog"],
        Options(splits=SplitOptions(seed=3)).shaping_the_data(with_defaults=True),
    )
    assert (stored["options"]["seed"], stored["options"]["channels"]) == (3, 3)
    for name, split in returned.splits.items():
        labels = [record["image/class/label"][0] for record in examples(tmp_path, name)]
        assert split.class_counts == np.bincount(labels).tolist()
    assert sorted(os.listdir(tmp_path)) == [
        "Split-eval",
        "Split-train",
        "catalog.parquet",
        "dataset.json",
        "report.html",
    ]


def test_warnings_reach_a_python_caller(tmp_path, caplog):
    imagerecords.convert(lay(lay(tmp_path / "in", PETS), {"cat/100%s.jpg": b""}), tmp_path / "out")
    assert "cat/100%s.jpg: the file is empty" in caplog.text


def test_a_gif_becomes_a_png(tmp_path):
    gif = io.BytesIO()
    Image.new("RGB", (6, 4), (255, 0, 0)).save(gif, "GIF")
    imagerecords.convert(lay(tmp_path / "in", {"a/x": gif.getvalue(), "b/y.jpg": photo(0)}), tmp_path / "out")
    assert written(tmp_path / "out", "format") == {"a/x": "png", "b/y.jpg": "jpeg"}


def test_conversion_loads_no_framework_and_never_reruns_the_script(pets, tmp_path):
    script = (
        lay(
            tmp_path,
            {
                "script.py": f"""
import sys, imagerecords
print("started")
imagerecords.convert({str(pets)!r}, {str(tmp_path / "out")!r})
print([name for name in ("tensorflow", "apache_beam", "tfx") if name in sys.modules])
"""
            },
        )
        / "script.py"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("started\n[]\n", "")
