import subprocess
import sys

import pytest

import imagerecords
from helpers import cli, photo
from imagerecords import UsageError
from imagerecords.interop.export import export
from imagerecords.stages.output import Output
from imagerecords.storage import Location

pytestmark = pytest.mark.slow

FORKING = """
import multiprocessing, sys, imagerecords
found = imagerecords.records(sys.argv[1], "train", transform=lambda image: image.tobytes())
expected = list(found)
assert len(set(expected)) == 4
def read(number):
    return found[number]
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(read, list(range(4)) * 4, 1) == expected * 4
assert list(found) == expected
"""


def test_a_bucket_is_exported_read_by_forked_workers_and_cleared(store):
    images = store.put("images", {f"{'ab'[n % 2]}/{n}.jpg": photo(n) for n in range(4)})
    out, options = (
        store.uri("out"),
        {"encoding": "raw", "compression": "gzip", "split": "train=1", "workers": 1},
    )
    imagerecords.convert(images, out, **options)
    before = set(store.keys("out"))
    assert cli("export", out, "--to", "index").returncode == 0
    assert f'builder_from_directory("{out}")' in export(out, "tfds").code
    assert set(store.keys("out")) - before == {
        "exports.json",
        "dataset_info.json",
        "metadata.json",
        "index/train/data-00000-of-00001.index",
        "plain/train/data-00000-of-00001.tfrecord",
    }
    subprocess.run([sys.executable, "-c", FORKING, out], check=True, timeout=120)
    imagerecords.convert(images, out, **options)
    assert set(store.keys("out")) == before


def test_an_export_yields_to_a_conversion_on_another_machine(s3, monkeypatch, tmp_path):
    out = s3.uri("out")
    imagerecords.convert(
        s3.put("images", {"a/1.jpg": photo(1), "b/2.jpg": photo(2)}), out, split="train=1", workers=1
    )
    with Output(Location.of(out)).claim(), monkeypatch.context() as elsewhere:
        elsewhere.setenv("IMAGERECORDS_LOCAL_DIR", str(tmp_path / "elsewhere"))
        with pytest.raises(UsageError, match="is running, or was stopped"):
            export(out, "index")
    s3.put("out", {".imagerecords-work/owner": b"export that was killed"})
    assert export(out, "index").files
