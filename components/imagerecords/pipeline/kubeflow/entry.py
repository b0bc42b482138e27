"""The command of every task: TFX's own entry point, between two translations for Kubeflow's launcher."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import yaml

from imagerecords.dataset.manifest import info
from imagerecords.errors import ImageRecordsError, UsageError
from imagerecords.pipeline.kubeflow import parameters
from imagerecords.pipeline.kubeflow.placement import LocalCopies, Placement, Staging
from imagerecords.pipeline.kubeflow.views import Json, Views
from imagerecords.storage import Location, permissions
from imagerecords.training.settings import TrainOptions, check_trainable
from imagerecords.version import __version__
from imagerecords.wording import printable

IN_PLACE_FLAG = "--artifacts_in_place"
STAGED_FLAG = "--outputs_staged"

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
    views = Views(arguments.executor_class_path, invocation)
    copies = prepare(invocation, declared_inputs, arguments.in_place, arguments.staged)
    arguments.json_serialized_invocation_args = json.dumps(invocation)
    kubeflow_v2_run_executor.main((arguments, beam_args))
    if training.train:
        check_trainable(training, info(dict(_artifacts(invocation["outputs"]))["examples"]["uri"]).task)
    copies.finish()
    if copies.paths or views:
        # The launcher uploads to, and records, whichever URI the task reports.
        with fileio.open(invocation["outputs"]["outputFile"], "rb") as file:
            report = json.loads(file.read())
        report["artifacts"] |= views.make(str if arguments.in_place else _local_copy)
        with fileio.open(invocation["outputs"]["outputFile"], "wb") as file:
            file.write(json.dumps(copies.with_uris(report)).encode())


def prepare(invocation: Json, declared_inputs: Json, in_place: bool, staged: bool = False) -> Placement:
    """Turns the launcher's ExecutorInput into one that TFX can run, and makes its artifacts' folders."""
    inputs, outputs = invocation.setdefault("inputs", {}), invocation["outputs"]
    outputs.get("artifacts", {}).pop(_LOGS, None)
    for key, artifact in _artifacts(inputs):
        # Kubeflow hands an input over with an empty schema.
        artifact["type"] = declared_inputs["artifacts"][key]["artifactType"]
    if in_place:
        copies: Placement = Staging(artifact["uri"] for _, artifact in _artifacts(outputs) if staged)
    else:
        copies = _local_copies([artifact for side in (inputs, outputs) for _, artifact in _artifacts(side)])
    for side in (inputs, outputs):
        side["artifacts"] = copies.with_paths(side.get("artifacts", {}))
    return copies


def _local_copies(artifacts: list[Json]) -> LocalCopies:
    copies = LocalCopies(artifact["uri"] for artifact in artifacts)
    for artifact in artifacts:
        # An empty input has no objects to download, and so no copy.
        if (path := copies.paths.get(artifact["uri"])) and not Path(path).exists():
            folder = Path(path).parent if _title(artifact["type"]) in _VALUE_TYPES else Path(path)
            folder.mkdir(parents=True, exist_ok=True)
    return copies


def _artifacts(side: Json) -> Iterator[tuple[str, Json]]:
    for key, listed in side.get("artifacts", {}).items():
        for artifact in listed.get("artifacts", []):
            yield key, artifact


def _local_copy(uri: str) -> str:
    return LocalCopies([uri]).paths.get(uri, uri)


def _title(schema: Json) -> str:
    return str(schema.get("schemaTitle") or yaml.safe_load(schema["instanceSchema"])["title"])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
