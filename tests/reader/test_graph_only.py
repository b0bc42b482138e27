"""The resizer that runs Python, and the graph's own for where Python cannot run."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import imagerecords
from helpers import lay, photo

SIZE = (24, 32)
WORKER = """
import sys, tensorflow as tf
service = tf.data.experimental.service
worker = service.WorkerServer(service.WorkerConfig(sys.argv[1], worker_address="localhost:%port%"))
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph_only")
    files = {f"train/{n % 2}/{n}.jpg": photo(n, (20 + 45 * n, 150)) for n in range(6)}
    imagerecords.convert(lay(folder / "images", files), folder / "out", workers=1)
    return folder / "out"


def runs_python(dataset):
    return b"PyFunc" in dataset._as_serialized_graph().numpy()


def images(dataset):
    return np.array([image for image, _ in dataset.as_numpy_iterator()], int)


@pytest.mark.parametrize(
    "options", [{}, {"resize": "crop"}, {"resize": "pad"}, {"augment": ["crop"]}], ids=str
)
def test_both_resizers_agree(out, options):
    usual, graph = (imagerecords.load(out, "train", size=SIZE, graph_only=g, **options) for g in (None, True))
    assert runs_python(usual) and not runs_python(graph)
    assert np.abs(images(usual) - images(graph)).max() <= 1


@pytest.mark.parametrize("other", ["/job:localhost/device:TPU:0", "/job:worker/task:0/device:CPU:0"])
def test_python_is_left_out_beside_a_tpu_or_a_remote_worker(out, monkeypatch, other):
    devices = [*tf.config.list_logical_devices(), tf.config.LogicalDevice(other, other[-5:-2])]
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda: devices)
    assert not runs_python(imagerecords.load(out, "train", size=SIZE))


def test_an_iterator_that_runs_python_resumes(out, tmp_path):
    first, second = (iter(imagerecords.load(out, "train", size=SIZE, augment=True, epochs=2)) for _ in "12")
    next(first)
    tf.train.Checkpoint(iterator=second).read(tf.train.Checkpoint(iterator=first).write(tmp_path / "saved"))
    np.testing.assert_equal(*([image.numpy() for image, _ in each] for each in (first, second)))


def test_a_service_in_another_process_names_the_argument_that_it_needs(out):
    dispatcher = tf.data.experimental.service.DispatchServer()
    distribute = tf.data.experimental.service.distribute("parallel_epochs", dispatcher.target)
    command = [sys.executable, "-c", WORKER, dispatcher.target.removeprefix("grpc://")]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as worker:
        try:
            with pytest.raises(tf.errors.OpError, match="give_load_graph_only_True"):
                images(imagerecords.load(out, "train", size=SIZE).apply(distribute))
            served = images(imagerecords.load(out, "train", size=SIZE, graph_only=True).apply(distribute))
        finally:
            worker.kill()
    assert served.shape == (6, *SIZE, 3)


def test_a_process_ends_while_its_iterator_reads_ahead(out):
    program = """
import sys, time, imagerecords
from imagerecords.images import resizing
resample = resizing.resample
resizing.resample = lambda *given: time.sleep(0.02) or resample(*given)
batches = iter(imagerecords.load(sys.argv[1], "train", size=(24, 32), batch_size=16, epochs=None))
next(batches)
"""
    subprocess.run([sys.executable, "-c", program, out], check=True, timeout=60)
