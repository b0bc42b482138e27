"""The scenes of the pages on clusters, stores and unattended runs."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

import imagerecords
from helpers import shard_bytes
from manual.pages import ROOT
from manual.scenes.common import faulty_photos, photos
from manual.session import Session


@contextmanager
def errors():
    faulty_photos()
    yield Session()


@contextmanager
def beam():
    photos()
    yield Session()
    imagerecords.convert("photos", "local")
    assert shard_bytes("out") == shard_bytes("local")


@contextmanager
def kubeflow():
    import kfp

    from kubeflow.api_server import ApiServer, hide_clusters

    shutil.copytree(ROOT / "configs", "configs")
    with pytest.MonkeyPatch.context() as patch, ApiServer() as server:
        hide_clusters(patch, Path.cwd())
        patch.setenv("HOME", str(Path.cwd()))
        patch.setattr(kfp.Client, "_LOCAL_KFP_CONTEXT", str(Path("context.json").resolve()))
        try:
            yield Session(stand_ins={"http://localhost:8080": server.url})
        finally:
            server.shutdown()
    (run,) = server.created["runs"]
    assert run["runtime_config"]["parameters"] == {"images": "s3://mlpipeline/private/my-team/photos"}
    assert (
        "Transform" in kfp.components.load_component_from_file("pipeline.yaml").pipeline_spec.root.dag.tasks
    )


@contextmanager
def vertex():
    from kubeflow.vertex_server import signed_in_to_vertex

    with signed_in_to_vertex(Path.cwd()) as server:
        yield Session(stand_ins={"imagerecords submit": f"imagerecords submit --host {server.url}"})
    (job,) = server.created["pipelineJobs"]
    assert "Trainer" in job["pipelineSpec"]["root"]["dag"]["tasks"]


SCENES = {
    "errors.md": errors,
    "beam.md": beam,
    "kubeflow.md": kubeflow,
    "vertex.md": vertex,
}
RUN_IN_CI = {
    ("storage.md", "imagerecords "): "stores/test_store_manual.py::test_the_manuals_commands",
    ("vertex.md", "tfx "): "kubeflow/test_vertex.py::test_tfxs_own_command_takes_the_runner",
}
NOT_RUN = {
    ("beam.md", "# dask.yaml"): "It needs that scheduler; tests/beam/test_dask.py runs one on loopback.",
    ("beam.md", "# dataflow.yaml"): "It needs Google Cloud.",
    ("beam.md", "# flink.yaml"): "It needs a Flink cluster.",
    ("containers.md", "docker "): "It needs Docker.",
    ("kubeflow.md", "aws "): "It needs a cluster.",
    ("kubeflow.md", "docker "): "It needs Docker and a registry.",
    ("kubeflow.md", "export "): "It needs a cluster.",
    ("kubeflow.md", "kubectl "): "It needs a cluster.",
}
