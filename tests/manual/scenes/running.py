"""The scenes of the pages on clusters, stores and unattended runs."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

import imagerecords
from helpers import shard_bytes
from manual.pages import ROOT
from manual.scenes.common import faulty_photos
from manual.session import Session


@contextmanager
def running():
    faulty_photos()
    yield Session()
    imagerecords.convert("photos", "local")
    assert shard_bytes("out") == shard_bytes("local")


@contextmanager
def kubeflow():
    import kfp

    from kubeflow.api_server import ApiServer, hide_clusters
    from kubeflow.vertex_server import signed_in_to_vertex

    shutil.copytree(ROOT / "configs", "configs")
    with (
        pytest.MonkeyPatch.context() as patch,
        ApiServer() as server,
        signed_in_to_vertex(Path.cwd()) as vertex,
    ):
        hide_clusters(patch, Path.cwd())
        patch.setenv("HOME", str(Path.cwd()))
        patch.setattr(kfp.Client, "_LOCAL_KFP_CONTEXT", str(Path("context.json").resolve()))
        stand_ins = {
            "http://localhost:8080": server.url,
            "submit --platform vertex": f"submit --platform vertex --host {vertex.url}",
        }
        try:
            yield Session(stand_ins=stand_ins)
        finally:
            server.shutdown()
    (run,) = server.created["runs"]
    assert run["runtime_config"]["parameters"] == {"images": "s3://mlpipeline/private/my-team/photos"}
    assert (
        "Transform" in kfp.components.load_component_from_file("pipeline.yaml").pipeline_spec.root.dag.tasks
    )
    (job,) = vertex.created["pipelineJobs"]
    assert "Trainer" in job["pipelineSpec"]["root"]["dag"]["tasks"]


SCENES = {"kubeflow.md": kubeflow, "running.md": running}
_IN_STORES = "stores/test_store_manual.py::test_the_manuals_commands"
RUN_IN_CI = {
    ("running.md", "imagerecords convert s3://"): _IN_STORES,
    ("running.md", "imagerecords verify s3://"): _IN_STORES,
    ("running.md", "imagerecords run s3://"): _IN_STORES,
    ("kubeflow.md", "tfx "): "kubeflow/test_vertex.py::test_tfxs_own_command_takes_the_runner",
}
NOT_RUN = {
    ("running.md", "# dask.yaml"): "It needs that scheduler; tests/beam/test_dask.py runs one on loopback.",
    ("running.md", "# dataflow.yaml"): "It needs Google Cloud.",
    ("running.md", "# flink.yaml"): "It needs a Flink cluster.",
    ("kubeflow.md", "aws "): "It needs a cluster.",
    ("kubeflow.md", "docker "): "It needs Docker and a registry.",
    ("kubeflow.md", "export "): "It needs a cluster.",
    ("kubeflow.md", "kubectl "): "It needs a cluster.",
}
