"""`imagerecords submit`, through the real kfp.Client."""

import json
import socket
import ssl
import subprocess
from types import SimpleNamespace

import kfp
import pytest
from click.testing import CliRunner
from tfx import v1 as tfx

from helpers import cli
from imagerecords.cli import main
from imagerecords.example_gen import ImageExampleGen
from imagerecords.pipeline.kubeflow import client, compile_pipeline, create_pipeline, runs
from kubeflow.api_server import ApiServer

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    file = tmp_path_factory.mktemp("submit") / "pipeline.yaml"
    pipeline = create_pipeline(pipeline_name="photos", root="s3://bucket/root")
    compile_pipeline(pipeline, file, image="test/image:1", secret="KEY=store/key")
    return file


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(kfp.Client, "_LOCAL_KFP_CONTEXT", str(tmp_path / "context.json"))
    with ApiServer() as running:
        yield running
        running.shutdown()


def submit(spec, host, *arguments):
    return CliRunner().invoke(main, ["submit", str(spec), "--host", host, *arguments], catch_exceptions=False)


def test_a_run_gets_the_root_the_folder_the_secrets_and_each_tasks_own_caching(spec, server):
    done = cli("submit", "--host", server.url, "--images", "s3://bucket/a,b=c", cwd=spec.parent)
    assert (done.stdout, done.stderr) == (f"Started photos: {server.url}/#/runs/details/runs-1\n", "")
    (run,) = server.created["runs"]
    assert run["runtime_config"] == {
        "parameters": {"images": "s3://bucket/a,b=c"},
        "pipeline_root": "s3://bucket/root",
    }
    tasks = run["pipeline_spec"]["pipeline_spec"]["root"]["dag"]["tasks"]
    assert [name for name in tasks if not tasks[name]["cachingOptions"].get("enableCache")] == [
        "ImageExampleGen"
    ]
    pods = run["pipeline_spec"]["platform_spec"]["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    assert pods["ImageExampleGen_executor"]["secretAsEnv"][0]["secretName"] == "store"


def test_without_a_root_none_is_sent_so_that_the_namespace_s_own_is_taken(server, tmp_path):
    compile_pipeline(create_pipeline("/data", pipeline_name="4x4"), tmp_path / "spec.yaml", image="test:1")
    for arguments in ([], ["--cron", "0 3 * * *"]):
        assert submit(tmp_path / "spec.yaml", server.url, *arguments).exit_code == 0
    (run,), (schedule,) = server.created["runs"], server.created["recurringruns"]
    for sent in (run, schedule):
        assert sent["runtime_config"] == {"parameters": {}}
        assert "defaultPipelineRoot" not in json.dumps(sent)


def test_schedules_get_their_seconds_and_share_one_experiment(spec, server):
    sent = {"0 3 * * *": "0 0 3 * * *", "30 0 3 * * 1": "30 0 3 * * 1", "@every 2h": "@every 2h"}
    for given, cron in sent.items():
        result = submit(spec, server.url, "--images", "/data", "--cron", given, "--json")
        created = server.created["recurringruns"][-1]
        assert created["trigger"] == {"cron_schedule": {"cron": cron}}
        assert (created["mode"], created["no_catchup"]) == ("ENABLE", True)
        assert created["runtime_config"]["pipeline_root"] == "s3://bucket/root"
        assert json.loads(result.output)["id"] == created["recurring_run_id"]
    assert (len(server.created["experiments"]), server.created["runs"]) == (1, [])


def test_signing_in_and_naming(spec, server, monkeypatch):
    server.token = "made-up"
    arguments = "--images /data --namespace team --experiment trials --name first --service-account runner"
    refused = submit(spec, server.url, *arguments.split())
    assert (refused.exit_code, "401: Unauthenticated. Give --token" in refused.output) == (2, True)
    monkeypatch.setenv("IMAGERECORDS_KUBEFLOW_TOKEN", "made-up")
    assert submit(spec, server.url, *arguments.split()).exit_code == 0
    (experiment,), (run,) = server.created["experiments"], server.created["runs"]
    assert (experiment["display_name"], experiment["namespace"]) == ("trials", "team")
    assert (run["display_name"], run["service_account"]) == ("first", "runner")


def at(state, **tasks):
    details = [{"display_name": name, "state": each} for name, each in tasks.items()]
    return {"state": state, "run_details": {"task_details": details}}


@pytest.fixture
def waited(spec, server, monkeypatch):
    slept = []
    monkeypatch.setattr(runs, "time", SimpleNamespace(sleep=slept.append, monotonic=lambda: sum(slept)))

    def wait(progress, *arguments):
        server.progress = progress
        return submit(spec, server.url, "--images", "/data", "--wait", *arguments)

    return wait


def test_waiting_tells_each_change_and_outlasts_an_outage(waited, server):
    converting = at("RUNNING", ImageExampleGen="RUNNING", executor="RUNNING")
    measuring = at("RUNNING", ImageExampleGen="SUCCEEDED", StatisticsGen="RUNNING")
    result = waited([{}, converting, *[503] * 20, converting, *[502] * 20, measuring, at("SUCCEEDED")])
    assert result.exit_code == 0
    assert result.stdout == f"Started photos: {server.url}/#/runs/details/runs-1\nphotos: succeeded\n"
    assert result.stderr.splitlines() == [
        "photos: pending",
        "photos: running (ImageExampleGen)",
        "photos: running (StatisticsGen)",
    ]


@pytest.mark.parametrize(
    ("end", "status", "said"),
    [
        (
            at("FAILED", SchemaGen="FAILED") | {"error": {"message": "OOM"}},
            "failed",
            "failed (SchemaGen): OOM.",
        ),
        (at("CANCELED"), "cancelled", "ended as cancelled."),
        (at("SKIPPED"), "skipped", "ended as skipped."),
    ],
)
def test_a_run_that_does_not_succeed_fails_the_command(waited, end, status, said):
    result = waited([at("CANCELING"), end], "--json")
    assert (result.exit_code, json.loads(result.stdout)["status"]) == (1, status)
    assert said in result.stderr


def test_a_wait_that_ends_early_says_that_the_run_goes_on(waited, server, monkeypatch):
    lost = waited([at("RUNNING"), 503])
    assert lost.exit_code == 1
    assert f"may still be going: see {server.url}/#/runs/details/runs-1 " in lost.stderr

    def interrupt(seconds):
        raise KeyboardInterrupt

    monkeypatch.setattr(runs.time, "sleep", interrupt)
    stopped = waited([at("RUNNING")])
    assert stopped.exit_code == 130
    assert stopped.stderr.endswith(f"The run goes on: {server.url}/#/runs/details/runs-2\n")


def test_a_wait_outlasts_requests_that_are_never_answered(waited, monkeypatch):
    monkeypatch.setattr(client, "_GET_SECONDS", 0.3)
    assert waited([at("RUNNING"), *[None] * 5, at("SUCCEEDED")]).exit_code == 0


def test_a_host_that_never_answers_ends_the_command(spec, server, monkeypatch):
    monkeypatch.setattr(client, "_GET_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        result = submit(spec, f"http://127.0.0.1:{silent.getsockname()[1]}", "--images", "/data")
    assert result.exit_code == 2
    assert "timed out" in result.output


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_private_authority_is_trusted_once_it_is_named(variable, spec, server, tmp_path, monkeypatch):
    public, private = tmp_path / "authority.pem", tmp_path / "key.pem"
    make = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-keyout", private, "-out", public]
    names = ["-subj", "/O=Private", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*make, *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(public, private)
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    with ApiServer(context) as secure:
        refused = submit(spec, secure.url, "--images", "/data")
        monkeypatch.setenv(variable, str(public))
        accepted = submit(spec, secure.url, "--images", "/data")
        secure.shutdown()
    assert (refused.exit_code, accepted.exit_code) == (2, 0)
    assert "set SSL_CERT_FILE" in refused.output


def test_a_runs_values_are_held_to_the_rules_of_compile_before_they_are_sent(spec, server, tmp_path):
    pipeline = create_pipeline("s3://b/photos", input_pattern="{SPAN}/*", baseline="s3://b/base", train=True)
    compile_pipeline(pipeline, file := tmp_path / "weekly.yaml", image="test:1")
    for param, said in {
        "epochs=-3": "--epochs cannot be",
        "span=-2": "--span cannot be",
        "baseline=": "cannot be empty",
        "baseline=here": "The cluster cannot see here",
        "push_to=/models": "vanish with its pod",
        "push_to=s3://b/photos": "Give a --push-to outside",
    }.items():
        result = submit(file, server.url, "--param", param)
        assert (result.exit_code, said in result.output) == (2, True), result.output
    assert "a pipeline with --train" in submit(spec, server.url, "--param", "epochs=3").output
    given = {"span": 0, "epochs": 3, "baseline": "gs://c/base", "push_to": "gs://c/models"}
    assert submit(file, server.url, *(f"--param={k}={v}" for k, v in given.items())).exit_code == 0
    assert [run["runtime_config"]["parameters"] for run in server.created["runs"]] == [given]


def test_a_parameter_is_sent_in_its_type(server, tmp_path):
    example_gen = ImageExampleGen("/data")
    example_gen.exec_properties["workers"] = tfx.dsl.experimental.RuntimeParameter("workers", int, 2)
    file = tmp_path / "own.yaml"
    compile_pipeline(tfx.dsl.Pipeline("own", "gs://bucket", components=[example_gen]), file, image="test:1")
    assert "its type is integer" in submit(file, server.url, "--param", "workers=many").output
    assert submit(file, server.url, "--param", "workers=8").exit_code == 0
    assert server.created["runs"][0]["runtime_config"]["parameters"] == {"workers": 8}


@pytest.mark.parametrize(
    ("path", "arguments", "message"),
    [
        ("", [], "Give --param images=VALUE"),
        ("", ["--param", "image=/data"], "Did you mean 'images'?"),
        ("", ["--images", "photos"], "The cluster cannot see photos"),
        ("", ["--images", "/data", "--cron", "daily"], "give five fields"),
        ("", ["--images", "/data", "--cron", "61 3 * * *"], "400: Schedule cron is not a supported format"),
        ("", ["--images", "/data", "--cron", "0 3 * * *", "--wait"], "Drop --wait, or --cron"),
        ("", ["--images", "/data", "--region", "us-east1"], "Kubeflow has no use for --region"),
        ("", ["--images", "/data", "--platform", "vertex"], "Compile it with --platform vertex"),
        ("/elsewhere", ["--images", "/data"], "Check that --host is the API"),
        ("/sign-in", ["--images", "/data"], "did not answer as Kubeflow's API does"),
    ],
)
def test_mistakes_start_nothing(spec, server, path, arguments, message):
    result = submit(spec, server.url + path, *arguments)
    assert result.exit_code == 2
    assert message in result.output
    assert not server.created["runs"] + server.created["recurringruns"]


def test_a_server_that_is_down_and_a_file_that_is_no_spec(spec, server, tmp_path):
    (tmp_path / "config.yaml").write_text("root: s3://bucket")
    assert "is not a pipeline spec" in submit(tmp_path / "config.yaml", server.url).output
    assert "Cannot read the spec" in submit(tmp_path / "absent.yaml", server.url).output
    server.shutdown()
    server.server_close()
    result = submit(spec, server.url, "--images", "/data")
    assert (result.exit_code, f"Cannot reach {server.url}" in result.output) == (2, True)
