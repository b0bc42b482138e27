"""Builds and compiles pipelines for a cluster, and corrects what Kubeflow would refuse in TFX's spec."""

import json
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml
from google.protobuf import json_format
from tfx.components.pusher.executor import Executor as StockPusherExecutor
from tfx.components.schema_gen.import_schema_gen.component import ImportSchemaGen
from tfx.dsl.components.base.base_node import BaseNode
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.dsl.components.common.importer import SOURCE_URI_KEY, Importer
from tfx.dsl.components.common.resolver import Resolver
from tfx.orchestration.data_types import RuntimeParameter
from tfx.orchestration.kubeflow.v2.kubeflow_v2_dag_runner import (
    KubeflowV2DagRunner,
    KubeflowV2DagRunnerConfig,
)
from tfx.orchestration.pipeline import Pipeline
from tfx.proto.pusher_pb2 import PushDestination
from tfx.types.system_executions import Deploy

from imagerecords.errors import UsageError
from imagerecords.options.declaration import declared, refuse_unknown
from imagerecords.pipeline.definition import pipeline_steps
from imagerecords.pipeline.kubeflow import entry, importer, parameters, views
from imagerecords.pipeline.kubeflow.resources import resource_spec, retry_policy
from imagerecords.pipeline.kubeflow.settings import (
    KubeflowOptions,
    check_name_and_root,
    parse_cluster_options,
    parse_cluster_settings,
    require_image,
)
from imagerecords.pipeline.kubeflow.spec_file import DESCRIPTIONS, check_output
from imagerecords.pipeline.kubeflow.views import Json
from imagerecords.pipeline.settings import gather_settings
from imagerecords.runners.beam.flags import Flags
from imagerecords.storage import Location
from imagerecords.tfx.base import step_flags
from imagerecords.tfx.baseline_comparison import BaselineComparison
from imagerecords.tfx.baseline_schema import BaselineSchema
from imagerecords.tfx.embedding_gen import EmbeddingGen
from imagerecords.tfx.example_gen.arguments import check_ids_pinned
from imagerecords.tfx.example_gen.component import ImageExampleGen
from imagerecords.tfx.example_gen.options import decode_options
from imagerecords.tfx.gate import ValidationGate

_SECRETS_FOLDER = "/var/secrets"
_COMMAND = ["python", "-m", entry.__name__]
# These read outside their artifacts, as a Pusher does, and the cache sees only the folder's name.
_NEVER_CACHED = (ImageExampleGen, BaselineSchema, BaselineComparison, ValidationGate, ImportSchemaGen)


def compile_pipeline(
    pipeline: Pipeline,
    output: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    **keywords: Any,
) -> None:
    """Writes any TFX pipeline as a spec for Kubeflow Pipelines or Vertex. Equal input gives an equal file.

    Its tasks start through imagerecords' entry point, and ImageExampleGen is never served from the cache.

    Args:
        pipeline: Its root is on minio://, s3:// or gs://, or is "" for the one that Kubeflow gives the run.
        output: The .yaml file to write. If it exists, it must be a spec.
        config: A YAML file of `imagerecords compile`, of which only the keywords below are used.
        **keywords: `image`, which is required, and `gpu_image`, `platform`, `resources`, `retries`, `env`,
            `secret`, `secret_file` and `volume`. They win over the file, unless None.

    Raises:
        UsageError: An argument is unknown or has a bad value, the platform cannot run a component, or
            nothing pins the class ids of spans.
    """
    refuse_unknown(keywords, declared(KubeflowOptions))
    cluster = parse_cluster_options(gather_settings(config, keywords))
    check_output(output)
    root = pipeline.pipeline_info.pipeline_root
    check_name_and_root(pipeline.pipeline_info.pipeline_name, root, cluster)
    where = root or "the cluster's own root"
    nodes = {node.id: node for node in pipeline.components}
    for node in nodes.values():
        _check_node(node, where, cluster)
    limited = [key.rpartition(".")[0] for key in cluster.resources or ()]
    for flag, names in (("--resources", limited), ("--retries", cluster.retries or ())):
        if unknown := [name for name in names if name and name not in nodes]:
            raise UsageError(
                f"{flag} names the task {unknown[0]!r}, and the pipeline has only {', '.join(sorted(nodes))}."
            )
    if cluster.warning:
        warnings.warn(cluster.warning, stacklevel=2)

    image = require_image(cluster)
    spec, file_for_tfx = _stock_spec(pipeline, image)
    spec["pipelineInfo"]["description"] = DESCRIPTIONS[cluster.platform]
    if root:
        spec["defaultPipelineRoot"] = root
    _describe_parameters(spec, nodes.values())
    containers = []
    for name, task in spec["root"]["dag"]["tasks"].items():
        node, component = nodes.get(name), spec["components"][task["componentRef"]["name"]]
        executor = spec["deploymentSpec"]["executors"][component["executorLabel"]]
        is_copying = isinstance(node, Importer) and not cluster.is_vertex and _can_copy(node)
        if is_copying:
            executor["container"] = importer.copying_container(executor.pop("importer"), image)
        if container := executor.get("container"):
            _fit_container(container, component, nodes[name], where, cluster)
            if policy := retry_policy(cluster.retries or {}, name):
                task["retryPolicy"] = policy
            containers.append(component["executorLabel"])
        is_pusher = getattr(node, "type_annotation", None) is Deploy
        if is_copying or is_pusher or isinstance(node, _NEVER_CACHED) or not pipeline.enable_cache:
            task["cachingOptions"] = {"enableCache": False}  # Vertex caches a task that says nothing.
    documents = [spec]  # Vertex reads files of one document only.
    if not cluster.is_vertex:
        _rename_tasks_for_argo(spec["root"]["dag"])
        if cluster.secret or cluster.secret_file or cluster.volume:
            configs = {label: _executor_config(cluster) for label in containers}
            documents.append({"platforms": {"kubernetes": {"deploymentSpec": {"executors": configs}}}})
    Location.of(output).parent.make_folder()
    Location.of(output).write_bytes(yaml.safe_dump_all(documents, sort_keys=True).encode())
    if file_for_tfx:
        Location.of(file_for_tfx).write_bytes(json.dumps(spec, sort_keys=True).encode())


def _can_copy(node: Importer) -> bool:
    """Tells whether a task can open an importer's source. None can open minio://."""
    return str(_compiled_properties(node)[SOURCE_URI_KEY]).startswith(("s3://", "gs://"))


def _compiled_properties(node: BaseNode) -> dict[str, Any]:
    """Returns a node's properties, with the default of each run parameter."""
    return {key: getattr(value, "default", value) for key, value in node.exec_properties.items()}


def _check_node(node: BaseNode, root: str, cluster: KubeflowOptions) -> None:
    if isinstance(node, ImageExampleGen):
        check_ids_pinned(node.exec_properties)
    if isinstance(node, Resolver) and not cluster.is_vertex:
        raise UsageError(
            f"{node.id} is a resolver, which Kubeflow cannot run. Take it out, or name the artifact with "
            "an Importer."
        )
    if isinstance(node.exec_properties.get("module_file"), str) and not root.startswith("gs://"):
        raise UsageError(
            f"TFX cannot upload the module_file of {node.id} to {root}. Install the module in the image, "
            "and name its function instead, as in preprocessing_fn='my_package.steps.preprocessing_fn'."
        )
    if (path := _path_for_tensorflow(node)).startswith(("s3://", "minio://")):
        raise UsageError(
            f"{node.id} is TFX's own {type(node).__name__}, which cannot open {path}. Give it a path on "
            "gs:// or in a volume."
        )


def _path_for_tensorflow(node: BaseNode) -> str:
    """Returns the path outside its artifacts that a stock component opens."""
    given = _compiled_properties(node)
    if getattr(getattr(node, "executor_spec", None), "executor_class", None) is StockPusherExecutor:
        destination = json_format.Parse(given.get("push_destination") or "{}", PushDestination())
        return str(destination.filesystem.base_directory)
    return str(given["schema_file"]) if isinstance(node, ImportSchemaGen) else ""


def _stock_spec(pipeline: Pipeline, image: str) -> tuple[Json, Path | None]:
    """Returns TFX's spec, and under `tfx pipeline create`, the file that `tfx run create` will look for."""
    config = KubeflowV2DagRunnerConfig(
        default_image=image, default_commands=_COMMAND, use_pipeline_spec_2_1=True
    )
    runner = KubeflowV2DagRunner(config, output_dir=os.devnull)
    try:
        spec = dict(runner.run(pipeline, write_out=False)["pipelineSpec"])
    except (ValueError, NotImplementedError) as problem:
        raise UsageError(f"TFX cannot compile this pipeline for Kubeflow: {problem}") from problem
    # That command tells the runner of its folder by setting these.
    folder, name = runner._output_dir, runner._output_filename
    return spec, None if folder == os.devnull else Path(folder, name)


def _describe_parameters(spec: Json, nodes: Iterable[BaseNode]) -> None:
    defined = spec["root"].get("inputDefinitions", {}).get("parameters", {})
    for value in (value for node in nodes for value in node.exec_properties.values()):
        if isinstance(value, RuntimeParameter):
            if value.default is not None:
                defined[value.name] |= {"defaultValue": value.default, "isOptional": True}
            if value.description:
                defined[value.name]["description"] = value.description


def _fit_container(
    container: Json, component: Json, node: BaseNode, root: str, cluster: KubeflowOptions
) -> None:
    if isinstance(node, ImageExampleGen):
        # On Vertex this hook would run TFX's stock driver, which cannot read our arguments.
        container.pop("lifecycle", None)
    # TFX drops the platform_config of an ExampleGen.
    config = getattr(node, "platform_config", None)
    own = json_format.MessageToDict(config) if config else {}
    container.pop("resources", None)
    if resources := resource_spec(cluster.resources or {}, node.id, own, cluster.is_vertex):
        container["resources"] = resources
    files = {} if cluster.is_vertex else cluster.secret_file or {}
    variables = {**(cluster.env or {}), **{name: f"{_SECRETS_FOLDER}/{file}" for name, file in files.items()}}
    if variables:
        container["env"] = [{"name": name, "value": value} for name, value in sorted(variables.items())]
    if container.get("command") == _COMMAND:
        arguments = container["args"]
        arguments += _placement_arguments(node, root, cluster.is_vertex)
        if added := views.definitions(arguments[arguments.index("--executor_class_path") + 1]):
            component["outputDefinitions"]["artifacts"] |= added
        if cluster.gpu_image and "accelerator" in resources:
            container["image"] = cluster.gpu_image


def _executor_config(cluster: KubeflowOptions) -> Json:
    """Returns a KubernetesExecutorConfig, in the fields that old and new releases of Kubeflow both read."""
    keys_by_secret: dict[str, list[dict[str, str]]] = {}
    for variable, source in sorted((cluster.secret or {}).items()):
        secret, key = source.split("/")
        keys_by_secret.setdefault(secret, []).append({"secretKey": key, "envVar": variable})
    mounted = sorted({source.split("/")[0] for source in (cluster.secret_file or {}).values()})
    volumes = sorted((cluster.volume or {}).items())
    config: dict[str, list[Any]] = {
        "secretAsEnv": [{"secretName": name, "keyToEnv": keys} for name, keys in keys_by_secret.items()],
        "secretAsVolume": [
            {"secretName": name, "mountPath": f"{_SECRETS_FOLDER}/{name}"} for name in mounted
        ],
        "pvcMount": [{"constant": claim, "mountPath": folder} for claim, folder in volumes],
    }
    return {field: items for field, items in config.items() if items}


def _placement_arguments(node: BaseNode, root: str, vertex: bool) -> list[str]:
    """Returns the task's further arguments, which say whether it works on local copies or in the bucket."""
    is_ours = isinstance(node, ImageExampleGen | EmbeddingGen)
    given = tuple(map(str, getattr(node.executor_spec, "beam_pipeline_args", ())))
    flags = Flags(given + (decode_options(node.exec_properties["options"]).run.beam_arg if is_ours else ()))
    reachable = ("s3://", "gs://") if is_ours else ("gs://",)
    if not flags.is_local and not root.startswith(reachable):
        raise UsageError(
            f"{node.id} runs on {flags.runner}, whose workers cannot see the pod's copies of the artifacts, "
            f"nor reach {root}. Give a root on {' or '.join(reachable)}, or drop that runner."
        )
    added = []
    # Naming a runner would move those two from their own pool to Beam.
    if flags.is_local and isinstance(node.executor_spec, BeamExecutorSpec) and not is_ours:
        added += [each for each in step_flags(given) if each not in given]
    if vertex:  # Vertex makes no copies.
        added.append(entry.IN_PLACE_FLAG)
    elif not flags.is_local:
        added += [entry.IN_PLACE_FLAG, entry.STAGED_FLAG]
    return added


def _rename_tasks_for_argo(dag: Json) -> None:
    """Takes `_` and `.` out of the tasks' names. A TFX id may hold them, and a name in Argo may not."""
    names = {name: re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-") for name in dag["tasks"]}
    for name, new in names.items():
        if new != name and list(names.values()).count(new) > 1:
            raise UsageError(
                f"Two components would both be called {new} on Kubeflow. Give {name} another id."
            )
    for name, task in dag["tasks"].items():
        task["taskInfo"]["name"] = names[name]
        if "dependentTasks" in task:
            task["dependentTasks"] = [names[each] for each in task["dependentTasks"]]
        for value in (each for kind in task.get("inputs", {}).values() for each in kind.values()):
            if source := value.get("taskOutputArtifact"):
                source["producerTask"] = names[source["producerTask"]]
            elif source := value.get("taskOutputParameter"):
                # TFX adds this suffix here, though no task has it.
                source["producerTask"] = names[source["producerTask"].removesuffix("_task")]
    dag["tasks"] = {names[name]: task for name, task in dag["tasks"].items()}


def create_pipeline(
    images: str | None = None, *, config: str | os.PathLike[str] | None = None, **keywords: Any
) -> Pipeline:
    """Builds the pipeline that `imagerecords compile` compiles. It reads no data, and needs no credentials.

    `span`, `baseline`, `epochs` and `push_to` are the defaults of run parameters, as `images` is.

    Args:
        images: The default of the run parameter `images`. Without one, each run must name its folder.
        config: A YAML file with any of the keywords. Those given here win, unless None.
        **keywords: The flags of `imagerecords compile`, with `_` for `-`.

    Raises:
        UsageError: An argument is unknown, has a bad value, or cannot work on a cluster.
    """
    given = gather_settings(config, {"images": images, **keywords})
    settings, options, cluster = parse_cluster_settings(given)
    compiled = parameters.compiled_settings(settings, options, cluster)
    of_run = {}
    for name, default in parameters.defaults(compiled).items():
        kind = parameters.PARAMETERS[name]
        of_run[name] = RuntimeParameter(name, type(kind.unset), default, kind.description)
    steps = pipeline_steps(of_run[parameters.IMAGES], settings, options, is_local=False)
    check_ids_pinned(steps[0].exec_properties)
    for step in steps:
        step.exec_properties.update(
            {parameters.PREFIX + name: parameter for name, parameter in of_run.items()}
            | {parameters.SETTINGS_KEY: json.dumps(compiled), parameters.STEP_KEY: step.id}
        )
    return Pipeline(
        pipeline_name=settings.pipeline_name,
        pipeline_root=settings.root,
        components=steps,
        enable_cache=settings.cache,
    )
