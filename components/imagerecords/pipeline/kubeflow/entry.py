"""The command of every task: TFX's own entry point, between two translations for Kubeflow's launcher.

The launcher downloads a task's inputs to /minio, /s3 or /gcs, and uploads its outputs from there.
TensorFlow cannot open minio:// or s3://, so a task works on those copies unless its workers are remote.
"""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from imagerecords.dataset.manifest import info
from imagerecords.errors import ImageRecordsError, UsageError
from imagerecords.pipeline.kubeflow import parameters, views
from imagerecords.pipeline.kubeflow.views import Json
from imagerecords.storage import Location, permissions
from imagerecords.storage.folders import move_files
from imagerecords.training.settings import TrainOptions, check_trainable
from imagerecords.version import __version__
from imagerecords.wording import printable

IN_PLACE_FLAG = "--artifacts_in_place"
STAGED_FLAG = "--outputs_staged"
# This names the folder that holds the launcher's three, for running a task outside a pod.
PREFIX_VARIABLE = "IMAGERECORDS_LOCAL_COPIES"

_FOLDERS = {"minio": "minio", "s3": "s3", "gs": "gcs"}
# The driver adds this output, and the launcher writes it. TFX knows no class for its type.
_LOGS = "executor-logs"
# These artifacts are one file, and all others are folders.
_VALUE_TYPES = {f"tfx.{name}" for name in ("Boolean", "Float", "Integer", "JsonValue", "String")}


def main(argv: list[str]) -> int:
    print(f"imagerecords {__version__} from {Path(__file__).parents[2]}", flush=True)
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", allow_abbrev=False)
    parser.add_argument("--executor_class_path", required=True)
    parser.add_argument("--json_serialized_invocation_args", required=True)
    parser.add_argument("--json_serialized_inputs_spec_args", required=True)
    parser.add_argument(IN_PLACE_FLAG, dest="in_place", action="store_true")
    parser.add_argument(STAGED_FLAG, dest="staged", action="store_true")
    return exit_status(lambda: _run(*parser.parse_known_args(argv)))


def exit_status(task: Callable[[], None]) -> int:
    """Runs a task, and ends its log with any error of ours in place of a traceback."""
    try:
        task()
    except ImageRecordsError as problem:
        print(f"Error: {printable(str(problem))}", file=sys.stderr)
        return 2 if isinstance(problem, UsageError) else 1
    return 0


def _run(arguments: argparse.Namespace, beam_args: list[str]) -> None:
    invocation = json.loads(arguments.json_serialized_invocation_args)
    settings = parameters.apply_to_task(invocation.get("inputs", {}).get("parameterValues", {}))
    # The first task refuses whatever would stop the run only when it trains or pushes.
    is_first = arguments.executor_class_path.endswith(".ExampleGenExecutor")
    training = settings.training if settings and is_first else TrainOptions()
    if training.push_to:
        permissions.probe(Location.of(training.push_to), "--push-to", deletes=False)
    # The compiler imports this module for its names, and need not load every executor.
    from tfx.dsl.io import fileio
    from tfx.orchestration.kubeflow.v2.container import kubeflow_v2_run_executor

    declared_inputs = json.loads(arguments.json_serialized_inputs_spec_args)
    given_outputs = invocation["outputs"].get("artifacts", {})
    own_views = views.take_views(arguments.executor_class_path, given_outputs)
    placement = prepare(invocation, declared_inputs, arguments.in_place, arguments.staged)
    arguments.json_serialized_invocation_args = json.dumps(invocation)
    kubeflow_v2_run_executor.main((arguments, beam_args))
    if training.train:
        check_trainable(training, info(dict(_artifacts(invocation["outputs"]))["examples"]["uri"]).task)
    placement.finish()
    if placement.paths or own_views:
        # The launcher uploads to, and records, whichever URI the task reports.
        with fileio.open(invocation["outputs"]["outputFile"], "rb") as file:
            report = json.loads(file.read())
        path_of = str if arguments.in_place else local_copy
        for key, (view, artifact) in own_views.items():
            report["artifacts"][key] = view.make(artifact, given_outputs, path_of)
        with fileio.open(invocation["outputs"]["outputFile"], "wb") as file:
            file.write(json.dumps(placement.with_uris(report)).encode())


@dataclass(frozen=True)
class Placement:
    """Where a task works on each artifact that it does not open at its URI."""

    paths: Mapping[str, str]
    is_staged: bool

    def with_uris(self, artifacts: Json) -> Any:
        return _replace_paths(artifacts, {path: uri for uri, path in self.paths.items()})

    def finish(self) -> None:
        """Moves the files of staged outputs to their URIs. The launcher uploads the others."""
        if self.is_staged:
            for uri, path in self.paths.items():
                move_files(Location.of(path), Location.of(uri))


def prepare(invocation: Json, declared_inputs: Json, in_place: bool, staged: bool = False) -> Placement:
    """Turns the launcher's ExecutorInput into one that TFX can run, and makes its artifacts' folders."""
    inputs, outputs = invocation.setdefault("inputs", {}), invocation["outputs"]
    outputs.get("artifacts", {}).pop(_LOGS, None)
    for key, artifact in _artifacts(inputs):
        # Kubeflow hands an input over with an empty schema.
        artifact["type"] = declared_inputs["artifacts"][key]["artifactType"]
    paths = {}
    if staged:
        paths = {artifact["uri"]: _staging_folder(artifact["uri"]) for _, artifact in _artifacts(outputs)}
    elif not in_place:
        for _, artifact in (*_artifacts(inputs), *_artifacts(outputs)):
            if (path := local_copy(artifact["uri"])) != artifact["uri"]:
                paths[artifact["uri"]] = path
                _make_folder(Path(path), artifact["type"])
    for side in (inputs, outputs):
        side["artifacts"] = _replace_paths(side.get("artifacts", {}), paths)
    return Placement(paths, staged)


def local_copy(uri: str) -> str:
    """Returns where the launcher keeps its copy of an artifact, or the URI if it makes none."""
    scheme, _, rest = uri.partition("://")
    prefix = os.environ.get(PREFIX_VARIABLE) or "/"
    return os.path.join(prefix, _FOLDERS[scheme], rest) if scheme in _FOLDERS else uri


def _make_folder(copy: Path, schema: Json) -> None:
    """Makes the folder of an output, or of an empty input, which has no objects to download."""
    if not copy.exists():
        title = schema.get("schemaTitle") or yaml.safe_load(schema["instanceSchema"])["title"]
        (copy.parent if title in _VALUE_TYPES else copy).mkdir(parents=True, exist_ok=True)


def _staging_folder(uri: str) -> str:
    """Returns the folder beside an output where remote workers write it, so that only its files are moved.

    TensorFlow marks each folder that it makes with an empty object, and so does Arrow when it deletes from
    one. The launcher would download such a marker as a file, and then fail on all that lies below it.
    """
    folder, _, name = uri.rstrip("/").rpartition("/")
    return f"{folder}/_unfinished-{name}"  # The launcher lists by prefix, so it must not start with `name`.


def _artifacts(side: Json) -> Iterator[tuple[str, Json]]:
    for key, listed in side.get("artifacts", {}).items():
        for artifact in listed.get("artifacts", []):
            yield key, artifact


def _replace_paths(value: Any, folders: Mapping[str, str]) -> Any:
    """Returns parsed JSON in which each path that is in one of the folders has been moved."""
    if isinstance(value, dict):
        return {key: _replace_paths(item, folders) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_paths(item, folders) for item in value]
    if isinstance(value, str):
        for old, new in folders.items():
            if value == old or value.startswith(old.rstrip("/") + "/"):
                return new + value[len(old) :]
    return value


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
