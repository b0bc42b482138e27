"""`show` and the notebook display, from a store."""

from pathlib import Path

import pytest

import imagerecords
from helpers import lay, photo
from showing import run, shown

pytestmark = pytest.mark.slow


def test_a_dataset_and_its_shards_alone(store, tmp_path):
    names = [f"train/{name}/1.jpg" for name in ("cat", "dog")]
    imagerecords.convert(
        lay(tmp_path / "in", {name: photo(name) for name in names}), tmp_path / "out", workers=1
    )
    files = {
        str(each.relative_to(tmp_path / "out")): each.read_bytes() for each in tmp_path.glob("out/**/*.*")
    }
    out = store.put("out", files)
    loose = store.put("loose", {Path(name).name: data for name, data in files.items() if "Split-" in name})

    for path in (out, f"{loose}/*.tfrecord"):
        found = shown(path, "--grid", store.uri("grid.png"))
        assert found["num_examples"] == 2
        assert sorted(label for _, label in run(found["load"])) == [0, 1]
        assert f'"{store.uri("")}' in found["tensorflow"]
    assert store.get("grid.png").startswith(b"\x89PNG")
    assert imagerecords.info(out)._repr_html_().count("<img") == 2
