"""A Beam runner between two folders of a bucket."""

import pytest

import imagerecords
from beam_rigs import SHARDED, lay_mixed
from helpers import shard_bytes

pytestmark = pytest.mark.slow


def test_beam_gives_the_same_bytes_and_leaves_no_work_behind(store, tmp_path):
    images = lay_mixed(tmp_path / "in")
    imagerecords.convert(images, tmp_path / "out", **SHARDED)
    files = {file.relative_to(images).as_posix(): file.read_bytes() for file in images.glob("*/*")}

    imagerecords.convert(store.put("in", files), store.uri("out"), beam_arg="--runner=FnApiRunner", **SHARDED)

    assert store.shard_bytes("out") == shard_bytes(tmp_path / "out")
    assert not [key for key in store.keys("out") if key.startswith(".")]
    assert store.downloads(".task")
