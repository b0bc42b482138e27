"""What a spec gives each task's pod: variables, secrets, volumes, and where it does its work."""

from collections.abc import Iterable
from typing import Any

from tfx.dsl.components.base.base_node import BaseNode
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec

from imagerecords.errors import UsageError
from imagerecords.pipeline.kubeflow.entry import IN_PLACE_FLAG, STAGED_FLAG
from imagerecords.pipeline.kubeflow.settings import KubeflowOptions
from imagerecords.runners.beam.flags import Flags
from imagerecords.tfx.base import step_flags
from imagerecords.tfx.embedding_gen import EmbeddingGen
from imagerecords.tfx.example_gen.component import ImageExampleGen
from imagerecords.tfx.example_gen.options import decode_options
from imagerecords.tfx.example_gen.spec import OPTIONS_KEY

_SECRETS_FOLDER = "/var/secrets"


def variables(cluster: KubeflowOptions) -> list[dict[str, str]]:
    files = {} if cluster.is_vertex else cluster.secret_file or {}
    paths = {variable: f"{_SECRETS_FOLDER}/{source}" for variable, source in files.items()}
    return [
        {"name": name, "value": value} for name, value in sorted({**(cluster.env or {}), **paths}.items())
    ]


def platform_spec(executors: Iterable[str], cluster: KubeflowOptions) -> dict[str, Any] | None:
    """Returns the spec file's second document, if it needs one. Vertex reads files of one document only."""
    if cluster.is_vertex or not (cluster.secret or cluster.secret_file or cluster.volume):
        return None
    configs = {label: _executor_config(cluster) for label in executors}
    return {"platforms": {"kubernetes": {"deploymentSpec": {"executors": configs}}}}


def _executor_config(cluster: KubeflowOptions) -> dict[str, Any]:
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


def added_arguments(node: BaseNode, root: str, vertex: bool) -> list[str]:
    """Returns the task's further arguments, which say whether it works on local copies or in the bucket."""
    is_ours = isinstance(node, ImageExampleGen | EmbeddingGen)
    given = tuple(map(str, getattr(node.executor_spec, "beam_pipeline_args", ())))
    flags = Flags(given + (decode_options(node.exec_properties[OPTIONS_KEY]).run.beam_arg if is_ours else ()))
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
        added.append(IN_PLACE_FLAG)
    elif not flags.is_local:
        added += [IN_PLACE_FLAG, STAGED_FLAG]
    return added
