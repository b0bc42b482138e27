"""`imagerecords submit` to Vertex, through Google's real client."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from imagerecords.cli import main
from imagerecords.pipeline.kubeflow import compile_pipeline, create_pipeline, runs
from kubeflow.vertex_server import PARENT, TOKEN, signed_in_to_vertex

pytestmark = pytest.mark.slow

PROJECT = Path(__file__).parents[2]
WHERE = ("--project", "my-project", "--region", "europe-west4")
CONSOLE = "https://console.cloud.google.com/vertex-ai/locations/europe-west4/pipelines"


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    file = tmp_path_factory.mktemp("vertex") / "pipeline.yaml"
    pipeline = create_pipeline("gs://data/photos", pipeline_name="photos", root="gs://bucket/root")
    compile_pipeline(pipeline, file, image="test/image:1", platform="vertex", resources="cpu=4")
    return file


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "POLL_SECONDS", 0)
    with signed_in_to_vertex(tmp_path) as running:
        yield running


def submit(spec, host, *arguments):
    return CliRunner().invoke(main, ["submit", str(spec), "--host", host, *arguments], catch_exceptions=False)


def test_a_run_gets_the_spec_the_root_the_folder_and_the_account(spec, server):
    given = ["--platform", "vertex", "--images", "gs://data/new", "--service-account", "tasks@example.com"]
    result = submit(spec, server.url, *WHERE, *given)
    assert (result.exit_code, result.output) == (0, f"Started photos: {CONSOLE}/runs/1?project=my-project\n")
    assert server.created["pipelineJobs"] == [
        {
            "displayName": "photos",
            "pipelineSpec": yaml.safe_load(spec.read_text()),
            "runtimeConfig": {
                "gcsOutputDirectory": "gs://bucket/root",
                "parameterValues": {"images": "gs://data/new"},
            },
            "serviceAccount": "tasks@example.com",
        }
    ]


@pytest.mark.parametrize("cron", ["0 3 * * *", "TZ=Europe/Paris 0 3 * * *"])
def test_a_schedule_keeps_its_five_fields(spec, server, cron):
    result = submit(spec, server.url, *WHERE, "--cron", cron, "--json")
    url = f"{CONSOLE}/schedules/1?project=my-project"
    assert json.loads(result.output) == {
        "id": f"{PARENT}/schedules/1",
        "name": "photos",
        "cron": cron,
        "url": url,
    }
    (schedule,) = server.created["schedules"]
    assert (schedule["cron"], schedule["createPipelineJobRequest"]["parent"]) == (cron, PARENT)
    assert schedule["maxConcurrentActiveRunCount"] == "1"
    assert not server.created["pipelineJobs"]


def at(state, **tasks):
    details = [{"taskName": name, "state": each} for name, each in tasks.items()]
    return {"state": f"PIPELINE_STATE_{state}", "jobDetail": {"taskDetails": details}}


@pytest.mark.parametrize(
    ("end", "exit_code", "last"),
    [
        (at("SUCCEEDED"), 0, "succeeded"),
        (at("CANCELLED"), 1, "cancelled"),
        (at("FAILED", SchemaGen="FAILED") | {"error": {"message": "No room"}}, 1, "failed (SchemaGen)"),
    ],
)
def test_waiting_ends_with_the_runs_status(spec, server, end, exit_code, last):
    server.progress = [at("QUEUED"), 503, at("RUNNING", photos="RUNNING", ImageExampleGen="RUNNING"), end]
    result = submit(spec, server.url, *WHERE, "--wait")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (exit_code, f"photos: {last}")
    assert result.stderr.startswith("photos: queued\nphotos: running (ImageExampleGen)\n")
    assert ("No room" in result.stderr) == ("error" in end)


def test_signing_in(spec, server, monkeypatch, tmp_path):
    monkeypatch.setenv("IMAGERECORDS_KUBEFLOW_TOKEN", "for another platform")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "my-project")
    assert submit(spec, server.url, "--region", "europe-west4").exit_code == 0
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    for token in ([], ["--token", "expired"]):
        refused = submit(spec, server.url, *WHERE, *token)
        assert (refused.exit_code, "gcloud auth application-default login" in refused.output) == (2, True)
    assert submit(spec, server.url, *WHERE, "--token", TOKEN).exit_code == 0


def test_kubeflows_host_in_the_environment_is_not_taken_for_vertex(spec, server, monkeypatch):
    from imagerecords.pipeline.kubeflow.vertex import VertexClient

    # Nothing is sent: the submission only names the host that it would go to.
    def name_the_host(self):
        return runs.Submission(id=self._jobs.transport.host, name="photos", cron=None, url=None)

    monkeypatch.setattr(VertexClient, "submit", name_the_host)
    monkeypatch.setenv("KF_PIPELINES_ENDPOINT", server.url)
    result = CliRunner().invoke(main, ["submit", str(spec), *WHERE])
    assert result.output == "Started photos: https://europe-west4-aiplatform.googleapis.com\n"


@pytest.mark.parametrize(
    ("path", "arguments", "message"),
    [
        ("", ["--project", "my-project"], "--region europe-west4"),
        ("", [*WHERE, "--region", "europe-west4-a"], "not a zone"),
        ("", ["--region", "europe-west4"], "Give --project"),
        (
            "",
            [*WHERE, "--project", "other"],
            "403: Permission 'aiplatform.pipelineJobs.create' denied. You need",
        ),
        ("", [*WHERE, "--cron", "0 0 3 * * *"], "give five fields"),
        ("", [*WHERE, "--namespace", "team"], "Vertex has no use for --namespace"),
        ("", ["--platform", "kubeflow"], "was compiled for Vertex"),
        ("/sign-in", WHERE, "did not answer as Vertex does"),
    ],
)
def test_mistakes_start_nothing(spec, server, path, arguments, message):
    result = submit(spec, server.url + path, *arguments)
    assert result.exit_code == 2
    assert message in result.output
    assert not server.created["pipelineJobs"] + server.created["schedules"]


def test_a_spec_without_a_root_and_a_server_that_is_down(spec, server, tmp_path):
    rootless = {key: value for key, value in yaml.safe_load(spec.read_text()).items() if "Root" not in key}
    (tmp_path / "other.yaml").write_text(yaml.safe_dump(rootless))
    assert "--root gs://BUCKET/FOLDER" in submit(tmp_path / "other.yaml", server.url, *WHERE).output
    server.shutdown()
    server.server_close()
    result = submit(spec, server.url, *WHERE)
    assert (result.exit_code, f"Cannot reach {server.url}" in result.output) == (2, True)


@pytest.mark.parametrize("verb", ["compile", "create"])
def test_tfxs_own_command_takes_the_runner(verb, server, tmp_path):
    runner = PROJECT / "pipelines/kubeflow_runner.py"
    environment = {name: value for name, value in os.environ.items() if name != "IMAGERECORDS_CONFIG"}
    environment["VERTEX_HOME"] = str(tmp_path / "tfx")
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["tfx", "pipeline", verb, "--engine=vertex", f"--pipeline_path={runner}"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert submit(tmp_path / "pipeline.yaml", server.url, *WHERE, "--platform", "vertex").exit_code == 0
    (job,) = server.created["pipelineJobs"]
    assert job["runtimeConfig"]["gcsOutputDirectory"] == "gs://my-bucket/pipelines"
    kept = [json.loads(file.read_text()) for file in tmp_path.rglob("pipeline.json")]
    assert kept == ([job["pipelineSpec"]] if verb == "create" else [])
    assert (tmp_path / "tfx/photos/pipeline.json").exists() == (verb == "create")
