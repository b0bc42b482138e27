"""Folder markers, on which the launcher fails, and what a namespace may do in the cluster's store."""

import json
import subprocess
import sys
import uuid

import pytest

import imagerecords
from helpers import lay, shard_bytes
from imagerecords.errors import AccessError
from imagerecords.pipeline.kubeflow.entry import prepare
from imagerecords.storage import Location
from kubeflow import cluster

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("as_namespace")]


@pytest.fixture(params=["s3", "gs"])
def folder(request):
    return f"{request.param}://{cluster.BUCKET}/private/{cluster.NAMESPACE}/{uuid.uuid4().hex}"


def listed(uri):
    return {"artifacts": [{"uri": uri, "type": {"schemaTitle": "tfx.Model"}}]}


def test_staged_outputs_arrive_without_the_markers_that_tensorflow_makes(folder, stores, tmp_path):
    names = ("blessing", "evaluation", "count", "unwritten")
    given = {"outputs": {"artifacts": {name: listed(f"{folder}/{name}") for name in names}}}
    staging = prepare(given, {}, in_place=True, staged=True)
    uris = {name: each["artifacts"][0]["uri"] for name, each in given["outputs"]["artifacts"].items()}
    stores.put(uris["blessing"], {"": b"", "BLESSED": b""})
    stores.put(uris["evaluation"], {"": b"", "a/": b"", "a/metrics": b"1", "empty/": b""})
    Location.of(uris["count"]).write_bytes(b"7")
    with pytest.raises(FileExistsError):
        stores.download(uris["blessing"], tmp_path / "marked")

    staging.finish()

    arrived = [stores.contents(f"{folder}/{name}") for name in names]
    assert arrived == [{"/BLESSED": b""}, {"/a/metrics": b"1"}, {"": b"7"}, {}]
    assert all(key.endswith("/") for key in stores.contents(f"{folder}/_unfinished-"))


def imported(source, disk):
    outputs = {"artifacts": {"result": listed("minio://b/result")}, "outputFile": str(disk / "report.json")}
    values = {"artifact_uri": source, "output_key": "result"}
    invocation = json.dumps({"inputs": {"parameterValues": values}, "outputs": outputs})
    command = [sys.executable, "-m", "imagerecords.pipeline.kubeflow.importer", invocation, "{}"]
    return subprocess.run(
        ["env", f"IMAGERECORDS_LOCAL_COPIES={disk}", *command], capture_output=True, text=True
    )


def test_a_namespace_converts_twice_in_the_store_and_imports_the_dataset(tmp_path):
    folder = f"s3://{cluster.BUCKET}/private/{cluster.NAMESPACE}/twice"
    images = lay(tmp_path / "in", [f"{name}/{n}.jpg" for name in ("ant", "bee") for n in range(6)])
    imagerecords.convert(images, tmp_path / "out")
    imagerecords.convert(images, f"{folder}/out", shard_size="1k", split="train=0.5,test=0.5")
    imagerecords.convert(images, f"{folder}/out")
    imagerecords.verify(f"{folder}/out")

    assert imported(f"{folder}/out", tmp_path).returncode == 0
    copy = tmp_path / "minio/b/result"
    assert shard_bytes(copy) == shard_bytes(tmp_path / "out")
    assert sorted(each.name for each in copy.iterdir()) == sorted(
        e.name for e in (tmp_path / "out").iterdir()
    )
    missing = imported(f"{folder}/missing", tmp_path)
    assert (missing.returncode, f"nothing to import in {folder}/missing" in missing.stderr) == (2, True)


@pytest.mark.parametrize("path", ["v2/artifacts", "photos", "private/another-team"])
def test_the_policy_keeps_a_namespace_to_its_folders(path, stores, tmp_path):
    with pytest.raises(AccessError):
        Location.of(f"s3://{cluster.BUCKET}/{path}/file").write_bytes(b"1")
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        stores.upload(lay(tmp_path / "artifact", {"file": b"1"}), f"minio://{cluster.BUCKET}/{path}")
