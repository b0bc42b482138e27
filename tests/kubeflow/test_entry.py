"""The entry point's translations, on what no shipped step happens to exercise."""

import pytest

from imagerecords.pipeline.kubeflow.entry import prepare

pytestmark = pytest.mark.slow

EXAMPLES = {"instanceSchema": "title: tfx.Examples\ntype: object\n"}
DECLARED = {"artifacts": {key: {"artifactType": EXAMPLES} for key in ("examples", "view")}}


@pytest.fixture(autouse=True)
def private_copies(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGERECORDS_LOCAL_COPIES", str(tmp_path))


def invocation(root):
    def listed(name, schema, **metadata):
        return {"artifacts": [{"uri": f"{root}/{name}", "type": schema, "metadata": metadata}]}

    empty = {"instanceSchema": ""}
    mentions = {"data_view_uri": f"{root}/view/graph", "not_downloaded": f"{root}/view-2"}
    inputs = {"examples": listed("examples", empty, **mentions), "view": listed("view", empty)}
    outputs = {
        "out": listed("out", EXAMPLES),
        "count": listed("value/count", {"instanceSchema": "title: tfx.Integer"}),
        "executor-logs": listed("logs", {"schemaTitle": "system.Artifact"}),
    }
    return {
        "inputs": {"artifacts": inputs, "parameterValues": {"source": f"{root}/view"}},
        "outputs": {"artifacts": outputs},
    }


def first(side, key):
    return side["artifacts"][key]["artifacts"][0]


@pytest.mark.parametrize(("scheme", "folder"), [("minio", "minio"), ("s3", "s3"), ("gs", "gcs")])
def test_artifacts_and_their_mentions_move_to_the_copies_and_back(tmp_path, scheme, folder):
    root, local = f"{scheme}://bucket/run", tmp_path / folder / "bucket/run"
    given = invocation(root)
    copies = prepare(given, DECLARED, in_place=False)
    examples = first(given["inputs"], "examples")
    assert examples == {
        "uri": f"{local}/examples",
        "type": EXAMPLES,
        "metadata": {"data_view_uri": f"{local}/view/graph", "not_downloaded": f"{root}/view-2"},
    }
    assert given["inputs"]["parameterValues"] == {"source": f"{root}/view"}
    assert copies.with_uris(examples) == first(invocation(root)["inputs"], "examples") | {"type": EXAMPLES}
    assert sorted(given["outputs"]["artifacts"]) == ["count", "out"]
    assert sorted(str(each.relative_to(local)) for each in local.rglob("*")) == [
        "examples",
        "out",
        "value",
        "view",
    ]


def test_a_task_in_place_keeps_its_uris_and_makes_no_folders(tmp_path):
    given = invocation("gs://bucket/run")
    prepare(given, DECLARED, in_place=True)
    assert first(given["outputs"], "out")["uri"] == "gs://bucket/run/out"
    assert first(given["inputs"], "view") == {"uri": "gs://bucket/run/view", "type": EXAMPLES, "metadata": {}}
    assert not list(tmp_path.iterdir())
