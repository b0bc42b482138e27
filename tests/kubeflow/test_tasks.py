"""Every task's own command, from a wheel that is installed outside the checkout."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
import tensorflow as tf
import yaml
from tfx import v1 as tfx

import imagerecords
from building import build_wheel, install_on_borrowed_dependencies
from helpers import examples, lay, photo
from imagerecords.example_gen import ImageExampleGen
from imagerecords.pipeline.kubeflow import compile_pipeline, create_pipeline
from kubeflow import cluster, pod
from kubeflow.launcher import Run
from training_rig import tinted_photo

pytestmark = pytest.mark.slow

PROJECT = Path(__file__).parents[2]
CLASSES = ("ant", "bée")
TINTS = {"ant": "red", "bée": "blue"}
SAMPLE = yaml.safe_load((PROJECT / "configs/kubeflow.yaml").read_text())
OWN_FOLDER = f"{cluster.BUCKET}/private/{cluster.NAMESPACE}"
LIMITS = "cpu=1,memory=2Gi"

OWN_SCHEMA = b"""
feature { name: "image/encoded" type: BYTES presence { min_fraction: 1 } shape { dim { size: 1 } } }
"""
OWN_STEPS = """
import tensorflow as tf
import tensorflow_transform as tft

def preprocessing_fn(inputs):
    width = tf.map_fn(lambda each: tf.shape(tf.io.decode_jpeg(each[0]))[1], inputs["image/encoded"], tf.int32)
    return {"width": tft.scale_to_0_1(tf.cast(width, tf.float32)[:, None])}
"""


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """An environment with the wheel of what the Dockerfile copies. Only the dependencies are borrowed."""
    home = tmp_path_factory.mktemp("image")
    source, folder = home / "source", home / "venv"
    source.mkdir()
    admitted = re.findall(r"(?m)^!(.+)", (PROJECT / ".dockerignore").read_text())
    for line in re.findall(r"(?m)^COPY (?!--from)(.+) \S+$", (PROJECT / "Dockerfile").read_text()):
        for name in line.split():
            assert name in admitted
            if (PROJECT / name).is_dir():
                ignored = shutil.ignore_patterns("__pycache__", "*.egg-info")
                shutil.copytree(PROJECT / name, source / name, ignore=ignored)
            else:
                shutil.copy(PROJECT / name, source)
    wheel = build_wheel(source, home)
    shutil.rmtree(source)
    packages = install_on_borrowed_dependencies(wheel, folder)
    (packages / "own_steps.py").write_text(OWN_STEPS)
    return pod.Installation(folder, packages)


@pytest.fixture(scope="module")
def finished(tmp_path_factory, image, stores, tiny_backbone):
    """The sample's pipeline, compiled by the wheel's command, with a baseline and a backbone in a volume.

    It runs with another value for each of its parameters.
    """
    home = tmp_path_factory.mktemp("cluster")
    data = home / "volume"
    photos = {f"{c}/{n}.jpg": tinted_photo(TINTS[c], n, (20 + n, 70 - n)) for c in CLASSES for n in range(40)}
    settings = SAMPLE | {"image": "test/image:1", "size": "16x16", "epochs": 1, "resources": LIMITS}
    settings |= {
        "baseline": "/no/baseline",
        "push_to": "s3://no-bucket/models",
        "volume": {"data": str(data)},
    }
    settings |= {"input_pattern": "week-{SPAN}/*", "retries": 1}
    backbone = shutil.copytree(tiny_backbone, data / "backbone")
    backbone.chmod(0o755)  # The tasks run as another user.
    for file in backbone.iterdir():
        file.chmod(0o755)
    settings |= {"embed": True, "pretrained": True, "backbone": str(backbone)}
    (home / "config.yaml").write_text(yaml.safe_dump(settings))
    compiled = subprocess.run(
        [image.venv / "bin/imagerecords", "compile", "/elsewhere", "--config", "config.yaml"],
        cwd=home,
        capture_output=True,
        text=True,
    )
    assert compiled.returncode == 0, compiled.stderr

    imagerecords.convert(lay(home / "photos", photos), home / "trusted", size="16x16", workers=1)
    imagerecords.check(home / "trusted", save_baseline=data / "baseline", embed=True, backbone=backbone)
    images = SAMPLE["images"] + " of today"
    stores.put(f"{images}/week-1", photos)
    stores.put(f"{images}/week-2", {"ant/new.jpg": photo("new")})
    given = {"images": images, "span": 1.0, "epochs": 15.0, "push_to": SAMPLE["push_to"]}
    given |= {"baseline": str(data / "baseline")}
    run = Run(home / "pipeline.yaml", home, image, stores, given).run_all()
    return SimpleNamespace(run=run, home=home, data=data, compiled=compiled)


def test_the_command_says_one_line(finished):
    said = "Wrote pipeline.yaml: 10 tasks in test/image:1, with artifacts in the cluster's own root\n"
    assert (finished.compiled.stdout, finished.compiled.stderr) == (said, "")


def test_another_process_and_installation_compile_the_same_bytes(finished, tmp_path):
    config = finished.home / "config.yaml"
    compile_pipeline(create_pipeline("/elsewhere", config=config), tmp_path / "again.yaml", config=config)
    assert (tmp_path / "again.yaml").read_text() == (finished.home / "pipeline.yaml").read_text()


def test_every_task_ran_from_the_wheel(finished, image):
    assert len(finished.run.logs) == 10
    for log in finished.run.logs.values():
        assert f"imagerecords {imagerecords.__version__} from {image.packages}/imagerecords\n" in log


def test_the_run_took_its_own_span_and_epochs(finished):
    assert finished.run.outputs["ImageExampleGen"]["examples"]["metadata"]["custom:span"] == 1
    # TFX logs what it hands to the executor.
    assert set(re.findall(r'"epochs": (\d+)', finished.run.logs["Trainer"])) == {"15"}


def test_the_pushed_model_in_the_store_classifies_the_photos(finished, stores, tmp_path):
    pushed = finished.run.outputs["Pusher"]["pushed_model"]["metadata"]
    assert pushed["pushed"] == 1
    assert pushed["pushed_destination"] == f"{SAMPLE['push_to']}/{pushed['pushed_version']}"
    folder = stores.download(pushed["pushed_destination"], tmp_path / "model")
    artifact = finished.run.folder("Pusher", "pushed_model")
    assert (artifact / "saved_model.pb").read_bytes() == (folder / "saved_model.pb").read_bytes()
    model = tf.saved_model.load(str(folder))
    new = [tinted_photo(TINTS[name], "new", (48, 36)) for name in CLASSES]
    answer = model.signatures["serving_default"](images=tf.constant(new))
    assert tuple(name.decode() for name in answer["class_name"].numpy()) == CLASSES


def test_the_dashboard_gets_each_page_as_one_file_and_the_metrics_as_numbers(finished):
    run = finished.run
    report = (run.folder("ImageExampleGen", "examples") / "report.html").read_text()
    assert (
        run.folder("ImageExampleGen", "report").read_text() == re.sub(r' href="#.*?"', "", report) != report
    )
    page = run.folder("StatisticsGen", "statistics") / "statistics.html"
    assert run.folder("StatisticsGen", "charts").read_text() == page.read_text()
    counts = run.outputs["ImageExampleGen"]["counts"]["metadata"]
    assert (counts["written"], counts["rejected"], counts["classes"]) == (80, 0, 2)
    assert counts["split_eval"] == len(examples(finished.home / "trusted", "eval"))
    scores = run.outputs["Evaluator"]["scores"]["metadata"]
    assert (scores["eval_images"], scores["accuracy"]) == (counts["split_eval"], 1)
    assert "Model report" in run.folder("Evaluator", "report").read_text()


def test_the_pusher_compares_a_model_with_the_newest_in_the_store(finished, stores):
    model = finished.run.folder("Pusher", "pushed_model")
    files = {str(file.relative_to(model)): file.read_bytes() for file in model.rglob("*") if file.is_file()}
    del files["fingerprint.pb"]  # Without it, this counts as another model.
    stores.put(f"{SAMPLE['push_to']}/9000000000", files)
    done = finished.run.run_task("Pusher")
    assert done.returncode == 0
    assert "the newest pushed model, 9000000000, has 100.0% averaged over the classes" in done.stdout


def test_no_local_path_is_reported(finished):
    outputs = finished.run.outputs
    assert str(finished.home / "pod") not in json.dumps(outputs)
    assert all(
        each["uri"].startswith(cluster.DEFAULT_ROOT) for task in outputs.values() for each in task.values()
    )
    assert outputs["Evaluator"]["blessing"]["metadata"]["current_model"] == outputs["Trainer"]["model"]["uri"]


def test_the_embedding_task_leaves_a_vector_for_each_image_and_its_report(finished):
    vectors = pq.read_table(finished.run.folder("EmbeddingGen", "embeddings") / "vectors.parquet")
    assert len(set(vectors["path"].to_pylist())) == 80
    assert "Dataset report" in finished.run.folder("EmbeddingGen", "report").read_text()


def test_the_gate_passes_and_then_stops_at_a_changed_baseline(finished):
    verdict = finished.run.folder("ValidationGate", "verdict") / "verdict.json"
    assert json.loads(verdict.read_text())["warnings"] == []
    file = finished.data / "baseline/baseline.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"counts": [400, 4], "num_labelled": 404}))
    assert finished.run.run_task("BaselineComparison").returncode == 0
    assert "Differs from the baseline" in finished.run.folder("BaselineComparison", "report").read_text()
    done = finished.run.run_task("ValidationGate")
    assert done.returncode == 1
    assert "Error: The data differs from the baseline" in done.stdout
    assert "Traceback" not in done.stdout.partition("Starting executor")[2]
    assert "ValidationGate" in finished.run.tasks["Trainer"]["dependentTasks"]


@pytest.fixture(scope="module")
def remote_beam(tmp_path_factory):
    """The flags for Beam's own job service, in a process outside every pod."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program = [sys.executable, "-m", "apache_beam.runners.portability.local_job_service_main"]
    flags = [f"--port={port}", f"--staging_dir={tmp_path_factory.mktemp('beam')}"]
    with subprocess.Popen([*program, *flags]) as service:
        yield ["--runner=PortableRunner", f"--job_endpoint=localhost:{port}", "--environment_type=LOOPBACK"]
        service.kill()


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_an_own_pipeline_transforms_what_remote_workers_wrote_in_place(
    scheme, image, stores, remote_beam, tmp_path
):
    folder = f"{scheme}://{OWN_FOLDER}/own"
    stores.put(f"{folder}/in/span-2", {f"{c}/{n}.jpg": photo((c, n)) for c in CLASSES for n in range(3)})
    newest = {f"{c}/{n}.jpg": photo((c, n), (20 + n, 20)) for c in CLASSES for n in range(11)}
    stores.put(f"{folder}/in/span-10", newest)
    stores.put(f"{folder}/schema", {"": b"", "schema.pbtxt": OWN_SCHEMA})
    example_gen = ImageExampleGen(
        tfx.dsl.experimental.RuntimeParameter("folder", str, f"{folder}/in"),
        input_config=tfx.proto.Input(splits=[{"name": "all", "pattern": "span-{SPAN}/*"}]),
        classes=sorted(CLASSES),
        beam_arg=remote_beam,
    ).with_id("my_photos")
    schema = tfx.dsl.Importer(
        f"{folder}/schema", tfx.types.standard_artifacts.Schema, custom_properties={"by": "hand"}
    )
    transform = tfx.components.Transform(
        example_gen.outputs["examples"],
        schema.outputs["result"],
        preprocessing_fn="own_steps.preprocessing_fn",
        disable_statistics=True,
    )
    steps = [example_gen, schema, transform]
    pipeline = tfx.dsl.Pipeline("own", f"{folder}/root", components=steps, enable_cache=True)
    access = {key: SAMPLE[key] for key in ("env", "secret") if scheme == "s3"}
    compile_pipeline(pipeline, tmp_path / "own.yaml", image="test/image:1", resources=LIMITS, **access)

    run = Run(tmp_path / "own.yaml", tmp_path, image, stores).run_all()
    cached = {name for name, task in run.tasks.items() if task["cachingOptions"]["enableCache"]}
    assert cached == {"Transform"}
    assert run.outputs["Importer"]["result"]["metadata"] == {"by": "hand"}
    written = run.outputs["my-photos"]["examples"]
    assert written["metadata"]["custom:span"] == 10
    assert run.outputs["my-photos"]["counts"]["metadata"]["written"] == 22
    assert "data:image/" in run.folder("my-photos", "report").read_text()
    assert "_unfinished" not in json.dumps(run.outputs)
    left = stores.contents(written["uri"].replace("/examples", "/_unfinished-examples"))
    assert not any(left.values())
    imagerecords.verify(run.folder("my-photos", "examples"))
    widths = [each["width"][0] for each in examples(run.folder("Transform", "transformed_examples"))]
    assert len(widths) == 22
    assert len(set(widths)) == 11


confined = pytest.mark.skipif(not pod.is_confined(), reason="Only root can give a process another user.")


def in_a_pod(image, folder, *command, mounts=()):
    return image.run(
        list(map(str, command)),
        folder / "pod",
        environment={},
        resources={"cpuLimit": 0.9, "memoryLimit": 1},
        mounts=mounts,
    )


@confined
@pytest.mark.parametrize("real_groups", [True, False])
def test_a_pod_has_the_images_user_an_empty_home_and_its_limits(real_groups, image, tmp_path, monkeypatch):
    if not real_groups:
        monkeypatch.setattr(pod, "_control_group", lambda *_: (tmp_path / "missing").open())
    program = """
import os
from imagerecords import machine
home = os.listdir(os.path.expanduser("~"))
print(os.getuid(), home, machine.available_cores(), machine.default_memory() <= 5e8)
"""
    assert in_a_pod(image, tmp_path, "python", "-c", program).stdout == "1000 [] 1 True\n"


@confined
def test_a_new_volume_is_refused_until_it_is_given_to_the_user(image, tmp_path):
    volume = tmp_path / "volume"
    lay(volume / "in", ["ant/1.jpg", "bee/1.jpg"])
    command = ["imagerecords", "convert", volume / "in", "out", "--cache-dir", volume / "cache"]
    refused = in_a_pod(image, tmp_path, *command, mounts=[volume])
    assert refused.returncode == 1
    assert "writable for user 1000" in refused.stdout
    os.chown(volume, pod.USER, pod.USER)
    done = in_a_pod(image, tmp_path, *command, mounts=[volume])
    assert done.returncode == 0, done.stdout
