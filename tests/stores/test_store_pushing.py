"""The Pusher's copy of a model, from a local folder to a store."""

import pytest

from helpers import lay
from imagerecords.storage import Location
from imagerecords.tfx.pusher import push

pytestmark = pytest.mark.slow

MODEL = {"saved_model.pb": b"graph", "fingerprint.pb": b"1", "variables/variables.index": b"weights"}


def test_a_push_outnumbers_other_models_skips_the_same_one_and_redoes_a_broken_one(store, tmp_path):
    model, serving = Location.of(lay(tmp_path / "model", MODEL)), Location.of(store.uri("serving"))
    store.put("serving/9999999999", MODEL | {"fingerprint.pb": b"2"})
    assert push(model, serving) == push(model, serving) == serving / "10000000000"
    assert {
        key: store.get(f"serving/10000000000/{key}") for key in store.keys("serving/10000000000")
    } == MODEL
    store.delete("serving/10000000000/saved_model.pb")
    assert push(model, serving) == serving / "10000000001"
