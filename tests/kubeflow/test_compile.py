"""What a compiled spec says, and what is refused."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from google.protobuf import json_format
from kfp.components import load_component_from_file
from kfp.dsl import HTML, Metrics
from kfp.pipeline_spec import pipeline_spec_pb2
from tfx import v1 as tfx

from helpers import lay, photo
from imagerecords import UsageError
from imagerecords.cli import main
from imagerecords.example_gen import ImageExampleGen
from imagerecords.pipeline.kubeflow import compile_pipeline, create_pipeline, entry, parameters

pytestmark = pytest.mark.slow

PROJECT = Path(__file__).parents[2]
IN_PLACE = "--artifacts_in_place"


class Spec:
    def __init__(self, file):
        self.loaded = load_component_from_file(str(file))
        self.spec, *self.rest = yaml.safe_load_all(Path(file).read_text())
        # Both are parsed strictly on the server.
        json_format.ParseDict(self.spec, pipeline_spec_pb2.PipelineSpec())
        json_format.ParseDict(self.spec["deploymentSpec"], pipeline_spec_pb2.PipelineDeploymentConfig())
        self.tasks = self.spec["root"]["dag"]["tasks"]
        self.containers = {
            label.removesuffix("_executor"): each.get("container")
            for label, each in self.spec["deploymentSpec"]["executors"].items()
        }
        self.uncached = {
            name for name, task in self.tasks.items() if not task["cachingOptions"]["enableCache"]
        }
        self.in_place = {name for name, each in self.containers.items() if each and IN_PLACE in each["args"]}

    def inputs(self, task, **given):
        """Returns a task's parameters in a run with these values. Numbers come as floats, as on Kubeflow."""
        of_run = self.spec["root"]["inputDefinitions"]["parameters"]
        of_run = {name: each.get("defaultValue") for name, each in of_run.items()} | given
        found = {
            key: each["runtimeValue"]["constant"]
            if "runtimeValue" in each
            else of_run[each["componentInputParameter"]]
            for key, each in self.tasks[task]["inputs"]["parameters"].items()
        }
        return {key: float(value) if isinstance(value, int) else value for key, value in found.items()}

    def run_first_task(self, folder, **given):
        declared = self.spec["components"]["ImageExampleGen"]["outputDefinitions"]["artifacts"]
        outputs = {
            key: {"artifacts": [{"uri": str(folder / key), "type": each["artifactType"]}]}
            for key, each in declared.items()
        }
        invocation = {
            "inputs": {"parameterValues": self.inputs("ImageExampleGen", **given)},
            "outputs": {"artifacts": outputs, "outputFile": str(folder / "report.json")},
        }
        arguments = self.containers["ImageExampleGen"]["args"]
        return entry.main([each.replace("{{$}}", json.dumps(invocation)) for each in arguments])

    def pod(self, task):
        (platform,) = self.rest
        return platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"][f"{task}_executor"]


@pytest.fixture
def compiled(tmp_path):
    def build(pipeline=None, cluster=None, **settings):
        cluster = {"image": "test/image:1", **(cluster or {})}
        pipeline = pipeline or create_pipeline(**settings, **cluster)
        compile_pipeline(pipeline, tmp_path / "new folder/spec.yaml", **cluster)
        return Spec(tmp_path / "new folder/spec.yaml")

    return build


def test_the_runner_compiles_the_shipped_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("IMAGERECORDS_CONFIG", raising=False)
    runpy.run_path(str(PROJECT / "pipelines/kubeflow_runner.py"), run_name="__main__")
    spec = Spec("pipeline.yaml")
    assert "defaultPipelineRoot" not in spec.spec
    assert spec.loaded.component_spec.inputs["images"].default == "s3://mlpipeline/private/my-team/photos"
    folder = spec.tasks["ImageExampleGen"]["inputs"]["parameters"]["input_base"]
    assert folder == {"componentInputParameter": "images"}
    assert spec.containers["ImageExampleGen"]["resources"] == {"cpuLimit": 8, "memoryLimit": 4 * 2**30 / 1e9}
    assert spec.containers["Trainer"]["resources"] == {"cpuLimit": 2, "memoryLimit": 16 * 2**30 / 1e9}
    keys = [
        {"envVar": "AWS_ACCESS_KEY_ID", "secretKey": "accesskey"},
        {"envVar": "AWS_SECRET_ACCESS_KEY", "secretKey": "secretkey"},
    ]
    for task in spec.tasks:
        assert spec.pod(task) == {
            "secretAsEnv": [{"secretName": "mlpipeline-minio-artifact", "keyToEnv": keys}]
        }
        assert [each["name"] for each in spec.containers[task]["env"]] == ["AWS_ENDPOINT_URL"]
    assert not spec.in_place


def test_a_baseline_in_a_store_is_not_read_and_outside_state_is_never_cached(compiled):
    spec = compiled(baseline="s3://bucket/baseline", push_to="s3://bucket/serving", train=True)
    assert spec.uncached == {
        "ImageExampleGen",
        "BaselineSchema",
        "BaselineComparison",
        "ValidationGate",
        "Pusher",
    }
    assert not spec.loaded.component_spec.inputs["images"].optional
    assert not spec.rest
    assert len(compiled(cache=False).uncached) == 4


def test_the_first_task_tries_the_models_folder_before_anything_else(compiled, tmp_path, capsys):
    (tmp_path / "file").touch()
    bad = f"{tmp_path}/file/photos"
    for default, given in ((bad, {}), (f"{tmp_path}/good", {"push_to": bad})):
        spec = compiled(cluster={"volume": f"models={tmp_path}"}, train=True, push_to=default)
        assert spec.run_first_task(tmp_path, images="/photos", **given) == 1
        assert f"Error: Cannot write to {bad}, for --push-to" in capsys.readouterr().err


def test_the_first_task_refuses_labels_that_the_model_cannot_learn(compiled, tmp_path, capsys):
    files = {f"images/{n}.jpg": photo(n) for n in range(12)}
    files |= {f"labels/{n}.txt": b"0 0.5 0.5 0.4 0.4" for n in range(12)} | {"classes.txt": b"ant"}
    images = str(lay(tmp_path / "boxes", files))
    assert compiled(train=True, workers=1).run_first_task(tmp_path / "refused", images=images) == 2
    assert "For the task detection" in capsys.readouterr().err
    own_code = compiled(train=True, workers=1, run_fn="imagerecords.training.model.run_fn")
    assert own_code.run_first_task(tmp_path / "accepted", images=images) == 0


@pytest.mark.parametrize(
    ("compiled_with", "given", "meant"),
    [
        ({}, {"span": 0, "epochs": 3, "push_to": "gs://c/models", "baseline": "gs://c/base"}, {}),
        (
            {"span": 4, "epochs": 9, "push_to": "s3://b/models", "pretrained": True, "backbone": "a/b"},
            {"span": -1, "epochs": 0, "push_to": ""},
            {"span": None, "epochs": None, "push_to": None},
        ),
    ],
)
def test_a_run_with_other_values_equals_one_that_was_compiled_with_them(
    compiled, compiled_with, given, meant
):
    fixed = {"images": "s3://b/photos", "input_pattern": "{SPAN}/*", "baseline": "s3://b/base", "train": True}
    fixed |= {"compression": "none", "size": (8, 8), "check": "drift=warn", "allow_worse": True}
    spec, other = compiled(**fixed | compiled_with), compiled(**fixed | compiled_with | given | meant)
    for task in spec.tasks:
        inputs, expected = spec.inputs(task, **given), other.inputs(task)
        assert parameters.apply_to_task(inputs) == parameters.apply_to_task(expected)
        assert inputs == expected


@pytest.mark.parametrize("retries", ["2,Trainer=5,Pusher=0", ["Trainer=5", 2, "Pusher=0"]])
def test_retries_hold_for_every_task_or_for_one(compiled, retries):
    def counts(retries):
        tasks = compiled(cluster={"retries": retries}, train=True).tasks
        return {name: task.get("retryPolicy", {}).get("maxRetryCount") for name, task in tasks.items()}

    found = counts(retries)
    assert found == dict.fromkeys(found, 2) | {"Trainer": 5, "Pusher": None}
    assert counts({"Trainer": 1}) == dict.fromkeys(found) | {"Trainer": 1}


def test_stock_components_are_refused_a_store_that_tensorflow_cannot_open(compiled):
    def pushing(folder, as_parameter=False):
        model = tfx.dsl.Importer("minio://bucket/model", tfx.types.standard_artifacts.Model)
        where = tfx.proto.PushDestination(filesystem={"base_directory": folder})
        if as_parameter:
            where = tfx.dsl.experimental.RuntimeParameter("to", str, json_format.MessageToJson(where))
        return own(model, tfx.components.Pusher(model=model.outputs["result"], push_destination=where))

    for pipeline in (
        pushing("s3://bucket/models"),
        pushing("minio://bucket/models", as_parameter=True),
        own(tfx.components.ImportSchemaGen("s3://bucket/schema.pbtxt")),
    ):
        with pytest.raises(UsageError, match=r"cannot open .* Give it a path on gs:// or in a volume"):
            compiled(pipeline)
    assert "Pusher" in compiled(pushing("gs://bucket/models")).tasks


def test_key_files_volumes_and_gpus(compiled):
    cluster = {
        "secret_file": "GOOGLE_APPLICATION_CREDENTIALS=gcp/key.json",
        "volume": "models=/models",
        "resources": ["gpu=1,cpu=500m", "SchemaGen.gpu=0,SchemaGen.memory=2G"],
    }
    spec = compiled(cluster=cluster, train=True, push_to="/models/photos")
    assert spec.pod("Pusher") == {
        "secretAsVolume": [{"secretName": "gcp", "mountPath": "/var/secrets/gcp"}],
        "pvcMount": [{"constant": "models", "mountPath": "/models"}],
    }
    variable = {"name": "GOOGLE_APPLICATION_CREDENTIALS", "value": "/var/secrets/gcp/key.json"}
    assert spec.containers["Pusher"]["env"] == [variable]
    assert spec.containers["Trainer"]["resources"]["accelerator"] == {"type": "nvidia.com/gpu", "count": "1"}
    assert spec.containers["SchemaGen"]["resources"] == {"cpuLimit": 0.5, "memoryLimit": 2}


def test_only_a_task_with_a_gpu_gets_the_image_for_one(compiled):
    spec = compiled(cluster={"gpu_image": "test/cuda:1", "resources": "Trainer.gpu=1"}, train=True)
    images = {name: each["image"] for name, each in spec.containers.items()}
    assert images == dict.fromkeys(spec.tasks, "test/image:1") | {"Trainer": "test/cuda:1"}


def test_pages_and_metrics_are_declared_as_kfp_declares_them(compiled):
    components = compiled(train=True).spec["components"]
    outputs = {name: each["outputDefinitions"]["artifacts"] for name, each in components.items()}
    shown = {
        (task, key): each["artifactType"]
        for task in outputs
        for key, each in outputs[task].items()
        if "schemaTitle" in each["artifactType"]
    }
    html, metrics = (
        {"schemaTitle": kind.schema_title, "schemaVersion": kind.schema_version} for kind in (HTML, Metrics)
    )
    assert shown == {
        ("ImageExampleGen", "report"): html,
        ("ImageExampleGen", "counts"): metrics,
        ("StatisticsGen", "charts"): html,
        ("Evaluator", "scores"): metrics,
        ("Evaluator", "report"): html,
        ("Pusher", "report"): html,
    }
    # The launcher would download such an output along with the other.
    assert not [key for task, key in shown if key.startswith(tuple(set(outputs[task]) - {key}))]


def test_vertex_gets_one_document_no_driver_hook_and_no_copies(compiled):
    with pytest.warns(UserWarning, match="leaves out --secret"):
        spec = compiled(cluster={"platform": "vertex", "secret": "A=b/c"}, root="gs://bucket/root")
    assert not spec.rest
    assert "lifecycle" not in spec.containers["ImageExampleGen"]
    assert spec.in_place == set(spec.tasks)


def test_only_tasks_whose_workers_can_reach_the_root_leave_the_pod(compiled):
    flink = ["--runner=FlinkRunner"]
    assert compiled(root="s3://bucket/root", beam_arg=flink).in_place == {"ImageExampleGen"}
    assert compiled(root="gs://bucket/root", beam_arg=flink).in_place == {"ImageExampleGen", "StatisticsGen"}
    with pytest.raises(UsageError, match="Give a root on s3:// or gs://"):
        compiled(beam_arg=flink)


def test_on_kubeflow_alone_a_task_in_place_stages_its_outputs(compiled):
    def staged(spec):
        return {name for name, each in spec.containers.items() if "--outputs_staged" in each["args"]}

    settings = {"root": "gs://bucket/root", "beam_arg": ["--runner=FlinkRunner"], "train": True}
    assert staged(compiled(**settings)) == {"ImageExampleGen", "StatisticsGen", "Evaluator"}
    assert not staged(compiled(cluster={"platform": "vertex"}, **settings))


def test_an_importer_becomes_a_task_only_where_the_launcher_could_meet_a_marker(compiled):
    def copying(**cluster):
        sources = {name: f"{name}://bucket/schema" for name in ("s3", "gs", "minio")}
        sources["given"] = tfx.dsl.experimental.RuntimeParameter("schema", str, "s3://bucket/schema")
        kind = tfx.types.standard_artifacts.Schema
        steps = [tfx.dsl.Importer(source, kind).with_id(name) for name, source in sources.items()]
        spec = compiled(tfx.dsl.Pipeline("own", "gs://bucket/root", components=steps), cluster)
        return {name for name, each in spec.containers.items() if each}

    assert copying(secret="KEY=a.dotted.name/key") == {"s3", "gs", "given"}
    assert not copying(platform="vertex")


def own(*components):
    return tfx.dsl.Pipeline("own", "minio://bucket/root", components=list(components), enable_cache=True)


def test_an_own_pipeline_keeps_its_resources_and_gets_a_runner_that_needs_no_download(compiled):
    limits = pipeline_spec_pb2.PipelineDeploymentConfig.PipelineContainerSpec.ResourceSpec(cpu_limit=16)
    example_gen = ImageExampleGen("s3://bucket/photos").with_platform_config(limits)
    statistics = tfx.components.StatisticsGen(example_gen.outputs["examples"])
    spec = compiled(own(example_gen, statistics), {"resources": "cpu=1,memory=1G"})
    assert spec.containers["ImageExampleGen"]["resources"] == {"cpuLimit": 16, "memoryLimit": 1}
    with_runner = {name for name, each in spec.containers.items() if "FnApiRunner" in " ".join(each["args"])}
    assert with_runner == {"StatisticsGen"}


def test_what_kubeflow_cannot_run_in_an_own_pipeline_is_refused(compiled):
    example_gen = ImageExampleGen("s3://bucket/photos")
    examples = example_gen.outputs["examples"]
    with pytest.raises(UsageError, match="Resolver is a resolver"):
        compiled(
            own(example_gen, tfx.dsl.Resolver(tfx.dsl.experimental.LatestArtifactStrategy, examples=examples))
        )
    example_gen = ImageExampleGen("s3://bucket/photos")
    trainer = tfx.components.Trainer(examples=example_gen.outputs["examples"], module_file="model.py")
    with pytest.raises(UsageError, match="cannot upload the module_file of Trainer"):
        compiled(own(example_gen, trainer))
    with pytest.raises(UsageError, match="both be called a-b"):
        compiled(own(*(ImageExampleGen("/photos").with_id(name) for name in ("a_b", "a-b"))))
    with pytest.raises(UsageError, match="no option 'size'"):
        compiled(own(ImageExampleGen("/photos")), {"size": "8x8"})
    with pytest.raises(UsageError, match="names the task 'Trainer'"):
        compiled(cluster={"resources": "Trainer.cpu=2"})
    with pytest.raises(UsageError, match="Vertex needs the kind of GPU"):
        compiled(cluster={"platform": "vertex", "resources": "gpu=1"}, root="gs://bucket")


@pytest.mark.parametrize(
    "pin",
    [
        {"classes": ["a", "b"]},
        {"baseline": "s3://b/baseline"},
        {"task": "regression"},
        {"mask_values": "0=a,9=b"},
    ],
)
def test_spans_compile_once_their_ids_are_pinned_or_are_no_classes(compiled, pin):
    assert compiled(images="s3://b", root="s3://b/root", input_pattern="span-{SPAN}/*", **pin).tasks


def test_spans_without_pinned_ids_are_refused_in_an_own_pipeline(compiled):
    spans = tfx.proto.Input(splits=[{"name": "all", "pattern": "span-{SPAN}/*"}])
    for config in (spans, tfx.dsl.experimental.RuntimeParameter("in", str, json_format.MessageToJson(spans))):
        with pytest.raises(UsageError, match="classes= and baseline="):
            compiled(own(ImageExampleGen("/photos", input_config=config)))


def test_a_spec_replaces_a_spec_and_never_a_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (config := Path("pipeline.yaml")).write_text(text := "image: test/image:1\nroot: s3://b/root\n")
    result = CliRunner().invoke(main, ["compile", "--config", "pipeline.yaml"])
    assert result.exit_code == 2 and "Give --output another name" in result.output
    with pytest.raises(UsageError, match="not a pipeline spec"):
        compile_pipeline(create_pipeline(config=config), config, config=config)
    assert config.read_text() == text
    for name in ("first", "second"):
        compile_pipeline(create_pipeline(config=config, pipeline_name=name), "spec.yaml", config=config)
    assert Spec("spec.yaml").spec["pipelineInfo"]["name"] == "second"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--last-spans 2", "needs a pattern"),
        ("--save-baseline /b", "Only `imagerecords run`"),
        ("--root build/pipeline", "minio://BUCKET/FOLDER"),
        ("--platform vertex", "Give --root gs://BUCKET/FOLDER"),
        ("--platform vertex --root minio://bucket", "Vertex cannot keep artifacts in minio://"),
        ("--platform vertex --root gs://bucket --pipeline-name 4x4", "starts with a letter"),
        ("--pipeline-name My_Photos", "small letters"),
        ("photos", "The cluster cannot see photos"),
        ("minio://bucket/photos", "s3://bucket/photos"),
        ("--baseline baseline", "The cluster cannot see baseline"),
        ("--train --push-to /models2 --volume models=/models", "vanish with its pod"),
        ("--train --run-fn model.py", "Install it, here and in the image"),
        ("--resources memory=8", "such as 8Gi"),
        ("--resources cpus=8", "Did you mean 'cpu'?"),
        ("--retries Trainer=2", "--retries names the task 'Trainer'"),
        ("--retries often", "give a whole number"),
        ("--secret KEY=my-secret", "my-secret/my-key"),
        ("--secret KEY=a/b --env KEY=c", "KEY is set by more than one"),
        ("--volume my.claim=/data", "Use a claim whose name has no dot"),
        ("--secret-file KEY=my.secret/key.json", "Use a secret whose name has no dot"),
        (f"--volume {'a' * 64}=/data", "at most 63 characters"),
        ("s3://b/photos --train --push-to s3://b/photos/serving", "Give a --push-to outside"),
        ("s3://b/photos --root s3://b/photos/root", "Give a --root outside"),
        ("--input-pattern span-{SPAN}/*", "--classes or --baseline"),
        ("--input-pattern {YYYY}-{MM}-{DD}/* --task detection", "--classes or --baseline"),
        ("-o pipeline.json", "ends in .yaml"),
    ],
)
def test_mistakes_are_refused_with_the_way_out(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["compile", "--image", "test/image:1", *arguments.split()])
    assert result.exit_code == 2
    assert message in result.output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "status", "said"), [(["compile"], 2, "give --image"), (["submit", "--help"], 0, "--cron")]
)
def test_help_and_refusals_load_nothing_heavy(arguments, status, said):
    command = [sys.executable, "-X", "importtime", "-m", "imagerecords", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, said in done.stdout + done.stderr) == (status, True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "imagerecords.pipeline.kubeflow.settings" in loaded
    assert not loaded & {"kfp", "tfx", "tensorflow", "apache_beam", "pyarrow"}
