"""A store gives the same dataset as a disk, in few requests."""

import io
import json
import shutil
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest

import imagerecords
from annotated import SETS
from helpers import catalog, cli, lay, photo, shard_bytes, written
from imagerecords.api import conversion
from imagerecords.dataset.opening import verify_dataset
from imagerecords.options import Options
from imagerecords.runners.progress import Progress
from imagerecords.storage import Location, spool

pytestmark = pytest.mark.slow

PETS = {f"{name}/{i}.jpg": photo((name, i)) for name in ("cat", "dog") for i in range(15)}
AWKWARD = "a b%20c+d#e?[f]*é"


@pytest.fixture
def on_disk(tmp_path):
    def convert(files, **options):
        shutil.rmtree(tmp_path / "in", ignore_errors=True)
        imagerecords.convert(lay(tmp_path / "in", files), tmp_path / "expected", workers=1, **options)
        return shard_bytes(tmp_path / "expected")

    return convert


def test_a_dataset_in_a_store_is_converted_compared_and_exported_there(store, tmp_path):
    images = store.put("pets", PETS)
    old, new, back = (f"{images}-{name}" for name in ("old", "new", "back"))
    imagerecords.convert(images, old, compression="gzip")
    imagerecords.convert(old, new, rename_classes="cat=lion")
    assert len(imagerecords.diff(old, new).relabelled) == 15
    assert cli("export", new, "--to", "images", "--into", back).returncode == 0
    assert imagerecords.convert(back, tmp_path / "out").class_names == ["dog", "lion"]


@pytest.mark.pool
def test_from_store_to_store_with_awkward_names(store, on_disk, tmp_path):
    files = PETS | {
        f"{AWKWARD}/{AWKWARD}.jpg": photo(1),
        "cat/no suffix": photo(2),
        "dog/cut.jpg": photo(3)[:-200],
        "notes.txt": b"These are pets.",
        ".git/objects/x.jpg": photo(4),
    }
    out = f"{AWKWARD}/out"
    images = store.put(AWKWARD, files)
    Location.of(f"{images}/cat/empty.jpg").write_bytes(b"")  # The emulator takes none in a plain upload.
    files["cat/empty.jpg"] = b""
    done = cli("convert", images + "/", store.uri(out) + "/", "--shard-size=16KiB")
    assert done.returncode == 0, done.stderr
    expected = on_disk(files, shard_size="16KiB")
    assert store.shard_bytes(out) == expected
    assert set(store.keys(out)) - set(expected) == {path.name for path in tmp_path.glob("expected/*.*")}
    rows = pq.read_table(io.BytesIO(store.get(f"{out}/catalog.parquet"))).to_pylist()
    reasons = {row["path"]: row["reason"] for row in rows if row["path"] != "out/"}
    assert reasons == {path: row["reason"] for path, row in catalog(tmp_path / "expected").items()}
    assert not [each for each in store.proxy.requests if ".spool" in each.path or ".git/" in each.query]
    assert not list(tmp_path.glob("local/work/*"))
    assert "Intact: 32 examples" in cli("verify", store.uri(out)).stdout


def test_over_a_thousand_keys_are_listed_once_and_fetched_once_and_together(s3, tmp_path):
    files = {f"{'cat' if i < 1050 else 'dog'}/{i}.jpg": photo(i, (16, 16)) for i in range(1100)}
    images = s3.put("in", files)
    s3.proxy.delay = 0.02
    assert imagerecords.convert(images, tmp_path / "out", workers=1).summary.written == 1100
    on_images = Counter((r.method, r.path) for r in s3.proxy.requests if r.path.endswith(".jpg"))
    assert set(on_images.values()) == {1}
    assert len(s3.downloads(".jpg")) == 1100
    assert len([r for r in s3.proxy.requests if "/in/cat/" in r.query]) == 2  # One for each page.
    assert s3.proxy.most_delayed_at_once >= 16


def test_a_rerun_fetches_only_what_changed_and_leaves_nothing_of_the_old(store, on_disk):
    images, out = store.put("in", PETS), store.uri("out")
    imagerecords.convert(images, out, workers=1, shard_size="8KiB", split="train=2,test=1")
    store.proxy.requests.clear()
    imagerecords.convert(images, out, workers=1, shard_size="8KiB", split="train=2,test=1")
    assert not store.downloads(".jpg")
    assert not [
        each
        for each in store.proxy.requests
        if each.method != "GET" and each.method != "HEAD" and "Split-" in each.path
    ]
    changed = {"cat/0.jpg": photo("other", (60, 60)), "dog/new.jpg": photo("new")}
    store.put("in", changed)
    imagerecords.convert(images, out, workers=1)
    assert {path.partition("/in/")[2] for path in store.downloads(".jpg")} == set(changed)
    assert store.shard_bytes("out") == on_disk(PETS | changed)


@pytest.mark.parametrize("size", [None, "32x32"])
def test_from_store_to_store_no_picture_waits_on_this_machine(store, on_disk, tmp_path, size):
    spooled, local = [], []

    class LookAtTheSpool(Progress):
        def start(self, activity, total):
            if activity == "Writing":
                spooled.extend(key for key in store.keys("out") if key.endswith(".spool"))
                local.extend(path.stat().st_size for path in tmp_path.glob("local/**/*") if path.is_file())

    images, options = store.put("in", PETS), Options.from_mapping({"size": size})
    conversion.run(images, store.uri("out"), options, progress=LookAtTheSpool())
    assert local == [0]  # The lock.
    assert bool(spooled) == bool(size)
    # A file that is stored as it is is read to check it and to write it. So small a set is also sampled
    # whole, for the channels' means and for the report.
    assert set(Counter(store.downloads(".jpg")).values()) == {1 if size else 4}
    assert store.shard_bytes("out") == on_disk(PETS, size=size)
    assert not [key for key in store.keys("out") if key.startswith(".")]


def test_labels_classes_and_a_cache_in_the_store(store, tmp_path):
    images = store.put("in", {"a/1.jpg": photo(1), "b/1.jpg": photo(2), "b/2.jpg": photo(3)})
    table = f"file,label\n{images}/a/1.jpg,x\n../in/b/1.jpg,y\nb/2.jpg,x\n"
    side = store.put("side", {"labels.csv": table.encode(), "classes.txt": b"y\nx\n"})
    options = {"labels": f"{side}/labels.csv", "classes": f"{side}/classes.txt", "workers": 1}
    for out in (tmp_path / "one", tmp_path / "two"):
        info = imagerecords.convert(images, out, cache_dir=store.uri("cache"), **options)
        assert info.class_names == ["y", "x"]
        assert written(out, "label") == {"a/1.jpg": "x", "b/1.jpg": "y", "b/2.jpg": "x"}
    assert len(store.downloads(".jpg")) == 3


@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
def test_an_archive_in_the_store_is_downloaded_only_for_a_disk(s3, on_disk, tmp_path, monkeypatch, kind):
    expected = on_disk(PETS)
    with open(shutil.make_archive(tmp_path / "pets", kind, tmp_path / "in"), "rb") as file:
        archive = s3.put("in", {"pets": file.read()}) + "/pets"
    monkeypatch.setattr(spool, "_FULL_BYTES", 5000)
    imagerecords.convert(archive, tmp_path / "out")
    assert shard_bytes(tmp_path / "out") == expected
    assert len(s3.downloads("/pets")) < len(PETS)
    imagerecords.convert(archive, s3.uri("out"))
    assert s3.shard_bytes("out") == expected
    if kind == "gztar":
        assert len(set(s3.downloads(".spool"))) > 3
    else:
        assert len(s3.downloads("/pets")) > 2 * len(PETS)


@pytest.mark.parametrize("store", ["gs"], indirect=True)  # SeaweedFS joins the slashes.
def test_keys_with_two_slashes_in_a_row_are_accounted_for(store, tmp_path):
    imagerecords.convert(store.put("in", PETS | {"cat//x.jpg": photo(0)}), tmp_path / "out", workers=1)
    assert "two slashes" in catalog(tmp_path / "out")["cat//"]["detail"]


def test_arrays_are_written_to_the_store(s3):
    imagerecords.write_arrays(np.arange(120, dtype=np.uint8).reshape(10, 2, 2, 3), [0, 1] * 5, s3.uri("out"))
    assert verify_dataset(s3.uri("out")).num_examples == 10


def test_a_strangers_folder_is_refused(store, tmp_path):
    out = store.put("out", {"drafts/thesis.tex": b"mine"})
    with pytest.raises(imagerecords.UsageError, match="did not write: 'drafts'"):
        imagerecords.convert(lay(tmp_path / "in", PETS), out)
    assert store.keys("out") == ["drafts/thesis.tex"]


def test_verify_names_damaged_and_missing_shards(store, tmp_path):
    imagerecords.convert(lay(tmp_path / "in", PETS), store.uri("out"), workers=1, shard_size="8KiB")
    flipped, gone = list(store.shard_bytes("out"))[:2]
    store.put("out", {flipped: store.get(f"out/{flipped}").replace(b"image/width", b"image/wIdth")})
    store.delete(f"out/{gone}")
    problems = json.loads(cli("verify", store.uri("out"), "--json").stdout)["problems"]
    assert problems == {flipped: "damaged: its checksum differs", gone: "missing"}


def test_a_server_of_ones_own_is_asked_for_few_copies_at_once(s3, tmp_path, monkeypatch):
    under_way, most, move_to = set(), [], Location.move_to

    def counted(file, target):
        under_way.add(file)
        most.append(len(under_way))
        move_to(file, target)
        under_way.remove(file)

    monkeypatch.setattr(Location, "move_to", counted)
    s3.proxy.delay = 0.01
    imagerecords.convert(lay(tmp_path / "in", PETS), s3.uri("out"), shard_size="8KiB")
    assert (len(most) > 6, max(most)) == (True, 2)


@pytest.mark.parametrize("task", SETS)
def test_boxes_and_masks_from_store_to_store(store, on_disk, task):
    files = {path: data.encode() if isinstance(data, str) else data for path, data in SETS[task].items()}
    images = store.put("in", files)
    for seed in (0, 1):  # The second run takes its images and masks from the first one's shards.
        imagerecords.convert(images, store.uri("out"), task=task, seed=seed)
        assert store.shard_bytes("out") == on_disk(files, task=task, seed=seed)
