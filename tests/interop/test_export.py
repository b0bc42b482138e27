"""The index files, and whose files are whose."""

import gzip
import json
import shutil
from dataclasses import asdict

import numpy as np
import pytest

import imagerecords
from helpers import cli, lay, shard_bytes
from imagerecords import DataError, UsageError
from imagerecords.dataset import tfrecord
from imagerecords.interop.export import export
from imagerecords.stages.output import Output
from imagerecords.storage import Location

DATASET = ["Split-train", "catalog.parquet", "dataset.json", "report.html"]
INDEX = "index/train/data-00000-of-00001.index"


def contents(out):
    return {str(path.relative_to(out)): path.read_bytes() for path in out.rglob("*") if path.is_file()}


def top(out):
    return sorted(path.name for path in out.iterdir())


@pytest.fixture
def convert(tmp_path):
    images = lay(tmp_path / "images", ["a/1.jpg", "a/2.jpg", "b/3.jpg"])
    return lambda: imagerecords.convert(
        images, tmp_path / "out", split="train=1", compression="gzip", workers=1
    )


@pytest.fixture
def out(tmp_path, convert):
    convert()
    return tmp_path / "out"


def export_both(out):
    export(out, "index")
    export(out, "tfds")


@pytest.mark.parametrize("kind", ["original", "grey", "raw-gzip"])
def test_an_index_finds_every_record_in_the_files_that_the_lines_name(dataset, kind):
    out = dataset(kind)
    before = shard_bytes(out)
    result = asdict(export(out, "index"))
    assert shard_bytes(out) == before
    assert (len(result["files"]), len(result["copies"])) == (len(before), len(before) * (kind != "original"))
    exec(result["code"], names := {})
    count = 0
    for path, index_path in zip(names["paths"], names["index_paths"], strict=True):
        data, end = (out / path).read_bytes(), 0
        for line in (out / index_path).read_text().splitlines():
            offset, length = map(int, line.split(" "))
            assert offset == end
            end, count = offset + length, count + 1
            assert tfrecord.frame(data[offset + 12 : end - 4]) == data[offset:end]
        assert end == len(data)
    assert count == 20


def test_a_copy_is_whole_however_well_its_shard_compressed(tmp_path):
    black = np.zeros((3, 2000, 2000, 1), np.uint8) + np.arange(3, dtype=np.uint8).reshape(3, 1, 1, 1)
    imagerecords.write_arrays(black, [0, 1, 0], tmp_path, split="train=1", compression="gzip", workers=1)
    (copy,), (shard,) = export(tmp_path, "index").copies, shard_bytes(tmp_path).values()
    assert (tmp_path / copy).read_bytes() == gzip.decompress(shard)


@pytest.mark.slow
def test_an_exported_dataset_works_as_before_and_the_next_conversion_clears_it(out, convert):
    export(out, "tfds")
    assert json.loads(cli("export", out, "--to", "index", "--json").stdout)["files"] == [INDEX]
    for command in ("verify", "show", "check"):
        assert cli(command, out).returncode == 0
    assert len(list(imagerecords.load(out, "train"))) == 3
    lay(out, {"index/.DS_Store": "litter", "plain/train/Thumbs.db": "litter"})
    convert()
    assert top(out) == DATASET


def test_a_repeat_writes_only_what_is_missing(out):
    export_both(out)
    whole, (copy,) = contents(out), out.glob("plain/*/*")
    inode = copy.stat().st_ino
    (out / INDEX).unlink()
    export_both(out)
    assert (contents(out), copy.stat().st_ino) == (whole, inode)


@pytest.mark.parametrize(
    "path",
    ["metadata.json", "dataset_info.json", "exports.json", "index/notes.txt", "plain/.gitignore", INDEX],
)
@pytest.mark.parametrize("is_exported", [False, True])
def test_a_user_s_file_is_neither_replaced_nor_deleted(out, convert, path, is_exported):
    if is_exported:
        export_both(out)
    # As long as ours, so that only its content tells it apart.
    mine = b"{}".ljust((out / path).stat().st_size if (out / path).exists() else 0)
    lay(out, {path: mine})
    if is_exported and path in ("index/notes.txt", "plain/.gitignore"):
        export_both(out)
    else:
        with pytest.raises(UsageError, match="Move that away"):
            export_both(out)
    with pytest.raises(UsageError, match=f"did not write: .*{path.partition('/')[0]}"):
        convert()
    assert (out / path).read_bytes() == mine


def test_a_file_added_during_a_conversion_stays(out, convert, monkeypatch):
    export_both(out)
    monkeypatch.setattr(Output, "confirm_claim", lambda _: lay(out, {"index/train/mine.txt": "mine"}))
    convert()
    assert top(out) == sorted([*DATASET, "index"])
    assert contents(out / "index") == {"train/mine.txt": b"mine"}


def test_other_files_and_a_stopped_conversion_s_cache_do_not_hinder_an_export(out):
    kept = {"README.md": b"mine", ".imagerecords-work/cache/key/journal": b"facts"}
    export_both(lay(out, kept))
    assert contents(out).items() >= kept.items()


def stop_at(monkeypatch, step):
    """Nothing is tidied after a KeyboardInterrupt, so the folder is left as a kill would leave it."""
    calls = []

    def stopping(real):
        def method(*arguments):
            calls.append(arguments)
            if len(calls) == step:
                raise KeyboardInterrupt
            return real(*arguments)

        return method

    for name in ("move_to", "remove", "make_folder"):
        monkeypatch.setattr(Location, name, stopping(getattr(Location, name)))


def stopped_states(out, action, monkeypatch):
    start = shutil.copytree(out, out.with_name("start"))
    for step in range(1, 1000):
        shutil.rmtree(out)
        shutil.copytree(start, out)
        with monkeypatch.context() as patch:
            stop_at(patch, step)
            try:
                action()
            except KeyboardInterrupt:
                pass
            else:
                assert step > 10
                return
        yield


@pytest.mark.slow
def test_an_export_may_stop_at_any_step(out, convert, monkeypatch):
    finished = shutil.copytree(out, out.with_name("finished"))
    export(finished, "tfds")
    for _ in stopped_states(out, lambda: export(out, "tfds"), monkeypatch):
        assert not (out / "dataset_info.json").exists() or contents(out).items() >= contents(finished).items()
        again = shutil.copytree(out, out.with_name("again"))
        export(again, "tfds")
        assert contents(again) == contents(finished)
        shutil.rmtree(again)
        convert()
        assert top(out) == DATASET


@pytest.mark.slow
def test_a_conversion_may_stop_at_any_step_of_clearing_an_export(out, convert, monkeypatch):
    export_both(out)
    for _ in stopped_states(out, convert, monkeypatch):
        if (out / "dataset_info.json").exists():
            assert (out / "dataset.json").exists() and any(out.glob("plain/*/*"))
        Output(Location.of(out))._refuse_if_foreign()


def test_an_export_and_a_conversion_do_not_mix(out, convert):
    with Output(Location.of(out)).claim(), pytest.raises(UsageError, match="Another run"):
        export(out, "index")
    with Output(Location.of(out), only_exports=True).claim(), pytest.raises(UsageError, match="Another run"):
        convert()


def test_a_damaged_shard_is_not_copied(out):
    (shard,) = out.glob("Split-train/*")
    shard.write_bytes(shard.read_bytes().replace(b"a/1.jpg", b"a/7.jpg"))
    with pytest.raises(DataError, match=f"{shard.name} is damaged"):
        export(out, "tfds")
    assert top(out) == sorted(DATASET)


def test_what_is_no_dataset_is_left_alone(tmp_path):
    done = cli("export", tmp_path, "--to", "tfds")
    assert (done.returncode, top(tmp_path)) == (1, [])
    assert "no dataset" in done.stderr


def test_the_tfrecord_package_is_given_no_index_for_a_shard_of_one_record(tmp_path):
    images = np.zeros((3, 100, 100, 1), np.uint8) + np.arange(3, dtype=np.uint8).reshape(3, 1, 1, 1)
    imagerecords.write_arrays(
        images, [0, 1, 0], tmp_path, split="train=1", encoding="raw", shard_size="25KiB"
    )
    counts = [shard.num_examples for shard in imagerecords.info(tmp_path).splits["train"].shards]
    done = export(tmp_path, "index")
    exec(done.code, names := {})

    assert sorted(counts) == [1, 2]
    assert [index is None for index in names["tfrecord_indexes"]] == [count == 1 for count in counts]
    assert f"None as the index of 'Split-train/data-0000{counts.index(1)}" in done.notes[0]
