"""Each record comes once an epoch, across a restart and across workers."""

import json
import os
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import imagerecords

COUNT = 21


def numbered(out, **options):
    """Each record has a label of its own."""
    images = np.random.default_rng(0).integers(0, 256, (COUNT, 8, 8, 3), np.uint8)
    imagerecords.write_arrays(images, np.arange(COUNT), out, split="train=1", workers=1, **options)
    return out


def take(iterator, batches):
    return [next(iterator)[1].numpy().tolist() for _ in range(batches)]


@pytest.mark.parametrize(("encoding", "compression"), [("raw", "none"), ("png", "gzip")])
@pytest.mark.parametrize(("epochs", "before", "after"), [(1, 2, 4), (None, 8, 20)])
def test_a_checkpoint_resumes_at_the_next_record(tmp_path, encoding, compression, epochs, before, after):
    out = numbered(tmp_path / "out", encoding=encoding, compression=compression, shard_size="3KiB")
    first, second = (iter(imagerecords.load(out, "train", batch_size=4, epochs=epochs)) for _ in range(2))
    take(first, before)

    saved = tf.train.Checkpoint(iterator=first).save(str(tmp_path / "checkpoint"))
    tf.train.Checkpoint(iterator=second).restore(saved).assert_consumed()

    assert take(second, after) == take(first, after)


@pytest.mark.parametrize("workers", [2, 5])
def test_shares_are_even_whatever_the_shards(tmp_path, workers):
    out = numbered(tmp_path, shard_size="3KiB")
    contexts = [tf.distribute.InputContext(workers, worker, workers) for worker in range(workers)]
    shares = [[int(y) for _, y in imagerecords.load(out, "train", input_context=each)] for each in contexts]

    assert sorted(label for share in shares for label in share) == list(range(COUNT))
    assert max(map(len, shares)) - min(map(len, shares)) == 1


@pytest.mark.parametrize(("workers", "batch_size"), [(2, 5), (4, 1)])
def test_workers_that_go_in_step_read_all_records_equally_often(tmp_path, workers, batch_size):
    out, counts, steps = numbered(tmp_path, shard_size="3KiB"), Counter(), set()
    for worker in range(workers):
        context = tf.distribute.InputContext(workers, worker, workers)
        share = imagerecords.load(out, "train", batch_size=batch_size, input_context=context, epochs=workers)
        batches = [labels.tolist() for _, labels in share.as_numpy_iterator()]
        counts.update(label for batch in batches for label in batch)
        steps |= {len(batches), len(share)}

    assert counts == dict.fromkeys(range(COUNT), workers)
    assert len(steps) == 1


@pytest.mark.slow
def test_replicas_read_a_last_step_that_has_no_batch_for_one_of_them(tmp_path):
    code = """if True:
        import sys, tensorflow as tf, imagerecords
        [cpu] = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        batches = strategy.distribute_datasets_from_function(
            lambda context: imagerecords.load(sys.argv[1], "train", batch_size=7, input_context=context)
        )
        print(sorted(int(y) for _, labels in batches for part in labels.values for y in part))
    """
    done = subprocess.run(
        [sys.executable, "-c", code, numbered(tmp_path)], check=True, stdout=subprocess.PIPE
    )
    assert json.loads(done.stdout) == list(range(COUNT))


@pytest.mark.slow
def test_two_processes_share_one_shard(tmp_path):
    out = numbered(tmp_path / "out", encoding="png")
    page = (Path(__file__).parents[2] / "docs/reading.md").read_text(encoding="utf-8")
    loop = page.partition("### Training on several machines")[2].partition("```python")[2].partition("```")[0]
    assert len(imagerecords.info(out).splits["train"].shards) == 1
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (one, other)]}
    # No proxy, and no look-up of a cloud's metadata server.
    quiet = {"no_proxy": "127.0.0.1", "NO_GCE_CHECK": "true"}
    workers = [
        subprocess.Popen(
            [sys.executable, Path(__file__).with_name("distributed_worker.py"), out, loop],
            cwd=tmp_path,
            env=os.environ | quiet | {"TF_CONFIG": json.dumps({"cluster": cluster, "task": task})},
            stdout=subprocess.PIPE,
        )
        for task in ({"type": "worker", "index": index} for index in range(2))
    ]
    try:
        first, second = (json.loads(worker.communicate(timeout=120)[0]) for worker in workers)
    finally:
        for worker in workers:
            worker.kill()

    for way in ("function", "dataset"):
        for mine, theirs in zip(first[way], second[way], strict=True):
            assert sorted(mine + theirs) == list(range(COUNT)), way
            assert abs(len(mine) - len(theirs)) == 1, way
        assert first[way][0] != first[way][1], way
    assert first["fit"] == [2] * COUNT
    assert first["weights"] == second["weights"]
    assert all(first["weights"])
