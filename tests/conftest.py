"""Keeps every test, and every process that one starts, away from real clouds and the user's own cache."""

import os
import socket
import tempfile

import pytest

from imagerecords.runners import opening
from imagerecords.runners.driver import Driver
from imagerecords.runners.pool import LocalPool
from scripts.stores.servers import HOST, client_environment

_SLOWEST = ("tests/kubeflow/test_tasks", "tests/manual/", "tests/pipeline/")

# Bound and never listening, so a stray request is refused at once, and reaches nobody else.
_nowhere = socket.socket()
_nowhere.bind((HOST, 0))
_port = _nowhere.getsockname()[1]
_local_folder = tempfile.TemporaryDirectory(prefix="imagerecords-tests-")

for _name in ("AWS_PROFILE", "GOOGLE_APPLICATION_CREDENTIALS"):
    os.environ.pop(_name, None)
os.environ |= client_environment(_port)
os.environ |= dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"), f"{HOST}:{_port}")
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["IMAGERECORDS_LOCAL_DIR"] = _local_folder.name

# Starting workers is most of a small conversion, so only the tests that are about them do.
opening.LocalPool = lambda workers: Driver()


@pytest.fixture(autouse=True)
def _real_pool_where_asked(request, monkeypatch):
    if request.node.get_closest_marker("pool"):
        monkeypatch.setattr(opening, "LocalPool", LocalPool)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The slowest start first, so that no core idles while the other runs one."""
    items.sort(key=lambda item: not item.nodeid.startswith(_SLOWEST))


def pytest_unconfigure():
    _nowhere.close()
    _local_folder.cleanup()


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """A KerasHub preset with seeded weights, which needs no network and sees little but colour."""
    import keras
    import keras_hub

    keras.utils.set_random_seed(0)
    folder = tmp_path_factory.mktemp("backbone")
    keras_hub.models.ResNetBackbone([64], [3], [64], [1], [1], "basic_block").save_to_preset(str(folder))
    converter = keras_hub.layers.ResNetImageConverter(image_size=(32, 32), scale=1 / 128, offset=-1.0)
    converter.save_to_preset(str(folder))
    return folder
