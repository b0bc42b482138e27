"""`load`, spans and baselines, from a store."""

import errno
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

import imagerecords
from helpers import lay, photo
from imagerecords.dataset.opening import Dataset
from imagerecords.reader.selection import select_split
from imagerecords.reader.shard_cache import fetch_copies
from showing import write

pytestmark = pytest.mark.slow

LIMIT = "IMAGERECORDS_COPIES_LIMIT"
PETS = {f"{name}/{i}.jpg": photo((name, i)) for name in ("cat", "dog") for i in range(15)}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    imagerecords.convert(lay(folder / "in", PETS), folder / "out", shard_size="8KiB", workers=1)
    return folder / "out"


def upload(store, folder):
    files = {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*.*")}
    return store.put("out", files)


def pairs(examples):
    return [(image.tobytes(), int(label)) for image, label in examples.as_numpy_iterator()]


def test_load_gives_what_the_disk_gives_and_fetches_each_shard_once(store, dataset):
    out, expected = upload(store, dataset), pairs(imagerecords.load(dataset, "train"))
    assert pairs(imagerecords.load(out + "/", "train")) == expected
    assert len(set(store.downloads("Split-"))) == len(list(dataset.glob("Split-train/*")))
    store.proxy.requests.clear()
    assert pairs(imagerecords.input_fn([f"{out}/Split-train/*"], epochs=1)) == expected
    assert not store.downloads("Split-")


def test_a_worker_fetches_only_its_share(s3, dataset):
    context = SimpleNamespace(input_pipeline_id=1, num_input_pipelines=2)
    share = pairs(imagerecords.load(upload(s3, dataset), "train", input_context=context))
    assert share == pairs(imagerecords.load(dataset, "train", input_context=context))
    assert len(s3.downloads("Split-")) < len(list(dataset.glob("Split-train/*")))


def test_foreign_records_by_glob(s3, dataset):
    shards = sorted(dataset.glob("Split-eval/*"))
    folder = s3.put("theirs", {f"part{n}.tfrec": shard.read_bytes() for n, shard in enumerate(shards)})
    assert pairs(imagerecords.load(f"{folder}/*.tfrec")) == pairs(imagerecords.load(dataset, "eval"))


def test_a_damaged_shard_is_refused_and_not_kept(s3, dataset, tmp_path):
    shard = select_split(Dataset.open(upload(s3, dataset)), "eval").shards[0]
    s3.put("out/Split-eval", {shard.location.name: bytes(shard.num_bytes)})
    with pytest.raises(imagerecords.DataError, match=f"{shard.location} is damaged"):
        fetch_copies([shard])
    assert not copies_in(tmp_path)


def test_readers_that_start_together_share_one_download(s3, dataset):
    shards = select_split(Dataset.open(upload(s3, dataset)), "train").shards
    s3.proxy.delay = 0.05
    with ThreadPoolExecutor() as threads:
        first, *others = threads.map(fetch_copies, [shards] * 3)
    assert others == [first, first]
    assert len(s3.downloads("Split-")) == len(shards)


@pytest.mark.filterwarnings("ignore:flock not supported")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_shards_are_fetched_to_a_file_system_without_locks(s3, dataset, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, "no locks")

    shard = select_split(Dataset.open(upload(s3, dataset)), "eval").shards[0]
    monkeypatch.setattr("fcntl.flock", refuse)
    [copy] = fetch_copies([shard])
    assert not copy.is_remote
    assert copy.read_bytes() == (dataset / "Split-eval" / shard.location.name).read_bytes()


def copies_in(tmp_path):
    return {file for file in tmp_path.glob("local/shards/*") if file.suffix not in (".lock", ".lease")}


@pytest.fixture
def no_copies(monkeypatch):
    monkeypatch.setenv(LIMIT, "0")
    monkeypatch.setattr("imagerecords.reader.stream._CHUNK_BYTES", 3000)


def test_without_room_records_are_streamed_in_the_same_order(store, dataset, monkeypatch, tmp_path):
    out, context = upload(store, dataset), SimpleNamespace(input_pipeline_id=1, num_input_pipelines=3)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    monkeypatch.setattr("imagerecords.reader.stream._CHUNK_BYTES", 3000)
    for options in ({"epochs": 2, "seed": 5}, {"shuffle": False, "input_context": context}):
        streamed, local = (imagerecords.load(each, "train", **options) for each in (out, dataset))
        assert pairs(streamed) == pairs(local)
    assert not copies_in(tmp_path)


@pytest.mark.usefixtures("no_copies")
def test_a_streamed_pass_fetches_each_shard_once_and_resumes_from_a_checkpoint(s3, dataset, tmp_path):
    import tensorflow as tf

    out = upload(s3, dataset)
    expected = pairs(imagerecords.load(out, "train"))
    assert len(s3.downloads("Split-")) == len(list(dataset.glob("Split-train/*")))

    first, second = (iter(imagerecords.load(out, "train")) for _ in range(2))
    for _ in range(7):
        next(first)
    saved = tf.train.Checkpoint(iterator=first).save(str(tmp_path / "checkpoint"))
    tf.train.Checkpoint(iterator=second).restore(saved).assert_consumed()
    assert [(image.numpy().tobytes(), int(label)) for image, label in second] == expected[7:]


@pytest.mark.usefixtures("no_copies")
@pytest.mark.parametrize(("compression", "shuffle"), [("", True), ("", False), ("GZIP", False)])
def test_foreign_records_are_streamed_too(s3, tmp_path, monkeypatch, compression, shuffle):
    monkeypatch.setattr("imagerecords.reader.selection._SHUFFLE_BYTES", 12 << 10)
    monkeypatch.setattr("imagerecords.reader.stream._RUNS_IN_THE_BUFFER", 3)
    rows = [{"pixels": bytes([n]) * 1024, "label": n // 20} for n in range(40)]
    file = Path(write(tmp_path / "a", rows, compression))
    there = s3.put("theirs", {"a.tfrec": file.read_bytes()}) + "/a.tfrec"
    options = {"shape": (32, 32, 1), "dtype": "uint8", "shuffle": shuffle}

    assert pairs(imagerecords.load(there, **options)) == pairs(imagerecords.load(file, **options))
    assert not copies_in(tmp_path)


@pytest.mark.usefixtures("no_copies")
def test_a_stream_stops_at_a_damaged_or_replaced_shard(s3, dataset):
    import tensorflow as tf

    out, shard = upload(s3, dataset), min(dataset.glob("Split-eval/*"))
    opened, sound = imagerecords.load(out, "eval"), shard.read_bytes()
    s3.put("out/Split-eval", {shard.name: max(dataset.glob("Split-train/*")).read_bytes()})
    with pytest.raises(tf.errors.InvalidArgumentError, match="was replaced or removed while it was open"):
        pairs(opened)

    s3.put("out/Split-eval", {shard.name: sound[:100] + bytes([sound[100] ^ 1]) + sound[101:]})
    with pytest.raises(tf.errors.OpError, match=f"{shard.name} is damaged at record 1,"):
        pairs(imagerecords.load(out, "eval"))


def test_the_pipeline_takes_spans_and_a_baseline_from_the_store(s3, tmp_path, monkeypatch):
    from imagerecords.pipeline import create_pipeline
    from imagerecords.pipeline.local import Outcome, run_steps

    def run(**options):
        pipeline = create_pipeline(
            s3.uri("in/"), root=tmp_path / "root", input_pattern="span-{SPAN}/*", workers=1, **options
        )
        return Outcome.of(run_steps(pipeline, lambda _: None))

    monkeypatch.setattr("sys.argv", ["pipeline"])  # TFX would take pytest's flags for its own.
    s3.put("in/span-1", PETS)
    run().save_baseline(s3.uri("baseline"))
    assert s3.keys("baseline") == ["baseline.json", "sample.parquet", "schema.pbtxt"]
    s3.put("in/span-2", PETS | {"cat/new.jpg": photo("new")})
    s3.proxy.requests.clear()
    outcome = run(baseline=s3.uri("baseline/"))
    assert (outcome.dataset.summary.written, outcome.gate_warnings) == (31, [])
    assert not s3.downloads("span-1")
