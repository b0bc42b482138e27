"""The settings of a compiled pipeline. This module is light, so that `--help` is quick."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from imagerecords.errors import UsageError
from imagerecords.options import OPTION_NAMES, Options, values
from imagerecords.options.declaration import (
    build_part,
    declared,
    flag,
    one_of,
    option,
    refuse_unknown,
)
from imagerecords.pipeline.kubeflow.resources import Resources, parse_resources, parse_retries
from imagerecords.pipeline.settings import (
    SETTING_NAMES,
    PipelineOptions,
    Settings,
    check_outputs_apart,
    parse_settings,
)
from imagerecords.training import user_code

_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"
_LONGEST_VOLUME_NAME = 63
_KUBERNETES_NAME = r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?"


def _image(value: Any) -> str:
    if not re.fullmatch(r"[\w][\w.:/@-]*", image := values.text(value), re.ASCII) or "://" in image:
        raise ValueError("give a container image, such as my-team/imagerecords:1")
    return image


def _pairs(name: str, value: str, example: str) -> Callable[[Any], dict[str, str]]:
    """Returns a parser for pairs whose two sides match these patterns."""

    def parse(given: Any) -> dict[str, str]:
        pairs = {key: values.text(item) for key, item in values.pairs(given, example).items()}
        if not all(re.fullmatch(name, key) and re.fullmatch(value, item) for key, item in pairs.items()):
            raise ValueError(f"give pairs such as {example}")
        return pairs

    return parse


def _secrets(example: str) -> Callable[[Any], dict[str, str]]:
    return _pairs(_VARIABLE, _KUBERNETES_NAME + r"/[-._A-Za-z0-9]+", example)


@dataclass(frozen=True, kw_only=True)
class KubeflowOptions:
    """Cluster"""

    image: str | None = option(
        None, parse=_image, metavar="IMAGE", help="The container image that every task runs in. Required."
    )
    gpu_image: str | None = option(
        None, parse=_image, metavar="IMAGE", help="Takes the place of --image in each task that has a GPU."
    )
    platform: str = one_of(
        ("kubeflow", "vertex"), "kubeflow", help="Open-source Kubeflow Pipelines, or Vertex AI Pipelines."
    )
    resources: Resources | None = option(
        None,
        parse=parse_resources,
        metavar="[TASK.]NAME=AMOUNT",
        repeatable=True,
        help="cpu, memory, gpu and gpu_type, for every task or for one: cpu=2,Trainer.memory=16Gi.",
    )
    retries: Mapping[str, int] | None = option(
        None,
        parse=parse_retries,
        metavar="[TASK=]N",
        repeatable=True,
        help="How often a task that fails is started again, for every task or for one: 2,Trainer=0.",
    )
    env: Mapping[str, str] | None = option(
        None,
        parse=_pairs(_VARIABLE, r"(?s).+", "AWS_REGION=eu-west-1"),
        metavar="VARIABLE=VALUE",
        repeatable=True,
        help="Sets a variable in every task. The value is written in the spec.",
    )
    secret: Mapping[str, str] | None = option(
        None,
        parse=_secrets("AWS_ACCESS_KEY_ID=my-secret/my-key"),
        metavar="VARIABLE=SECRET/KEY",
        repeatable=True,
        help="Sets a variable in every task from a Kubernetes secret.",
    )
    secret_file: Mapping[str, str] | None = option(
        None,
        parse=_secrets("GOOGLE_APPLICATION_CREDENTIALS=my-secret/key.json"),
        metavar="VARIABLE=SECRET/KEY",
        repeatable=True,
        help="Mounts a secret's key as a file in every task, and sets the variable to its path.",
    )
    volume: Mapping[str, str] | None = option(
        None,
        parse=_pairs(_KUBERNETES_NAME, r"/[^/].*", "my-claim=/data"),
        metavar="CLAIM=DIR",
        repeatable=True,
        help="Mounts a persistent volume claim in every task.",
    )

    @property
    def is_vertex(self) -> bool:
        return self.platform == "vertex"

    @property
    def warning(self) -> str | None:
        """A warning about the settings that the platform has no use for."""
        given = [flag(name) for name in ("secret", "secret_file", "volume") if getattr(self, name)]
        if not (self.is_vertex and given):
            return None
        return (
            f"Vertex has no Kubernetes secrets or volumes, so the spec leaves out {' and '.join(given)}. "
            "Its tasks act as the run's service account."
        )


@dataclass(frozen=True, kw_only=True)
class ClusterPipelineOptions(PipelineOptions):
    """Pipeline"""

    root: str = option(
        None,
        parse=values.path,
        metavar="URI",
        help="Holds the artifacts: minio://, s3:// or gs://. By default, Kubeflow's own. Vertex needs one.",
    )


def parse_cluster_options(given: Mapping[str, Any]) -> KubeflowOptions:
    """Picks the cluster's options from all the settings that a config file may hold."""
    refuse_unknown(given, [*declared(KubeflowOptions), *SETTING_NAMES, *OPTION_NAMES])
    cluster = build_part(KubeflowOptions, given)
    variables = [name for each in (cluster.env, cluster.secret, cluster.secret_file) for name in each or ()]
    if twice := sorted(name for name in variables if variables.count(name) > 1):
        raise UsageError(
            f"{twice[0]} is set by more than one of --env, --secret and --secret-file. Keep one."
        )
    if not cluster.is_vertex:
        _check_mounted_names(cluster)
    return cluster


def _check_mounted_names(cluster: KubeflowOptions) -> None:
    """Refuses a secret or claim whose name cannot also be a volume's, which Kubeflow would make it."""
    secrets = [source.partition("/")[0] for source in (cluster.secret_file or {}).values()]
    for kind, names in (("secret", secrets), ("claim", cluster.volume or {})):
        for name in names:
            if "." in name or len(name) > _LONGEST_VOLUME_NAME:
                raise UsageError(
                    f"Kubeflow cannot mount the {kind} {name}, because it gives the volume the same name. "
                    f"Use a {kind} whose name has no dot, and at most {_LONGEST_VOLUME_NAME} characters."
                )


def require_image(cluster: KubeflowOptions) -> str:
    if cluster.image is None:
        raise UsageError("The tasks need a container image. Build one from the Dockerfile, and give --image.")
    return cluster.image


def parse_cluster_settings(given: Mapping[str, Any]) -> tuple[Settings, Options, KubeflowOptions]:
    """Parses the settings, and refuses what cannot work on a cluster. It reads none of the data."""
    cluster = parse_cluster_options(given)
    own = {key: value for key, value in given.items() if key not in declared(KubeflowOptions)}
    if user_code.is_file(run_fn := str(own.get("run_fn"))):
        raise UsageError(
            f"The cluster cannot see {run_fn}. Install it, here and in the image, and give --run-fn a name "
            "such as my_package.model.run_fn."
        )
    settings, options = parse_settings(own | {"root": own.get("root") or None})
    if not own.get("root"):
        # Kubeflow takes the namespace's own root, often the only one it may write, when a run names none.
        settings = replace(settings, root="")
    if settings.policy.save_baseline:
        raise UsageError(
            "Only `imagerecords run` and `check` save a baseline. Save it there, and give --baseline here."
        )
    check_name_and_root(settings.pipeline_name, settings.root, cluster)
    backbone = (settings.training if settings.training.uses_backbone else options.embedding).backbone
    paths = {
        "IMAGES": settings.images,
        "--baseline": settings.policy.baseline,
        "--push-to": settings.training.push_to,
        "--backbone": backbone if backbone.startswith((".", "~")) else None,
    }
    for name, path in (*paths.items(), *(("--add-images", each) for each in options.inputs.add_images)):
        if path is not None:
            check_reachable(name, path)
    _check_lasting(settings.training.push_to, cluster)
    check_outputs_apart(settings, options)
    return settings, options, cluster


def check_name_and_root(name: str, root: object, cluster: KubeflowOptions) -> None:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name):
        raise UsageError(
            f"Kubeflow refuses the pipeline's name, {name!r}. Use small letters, digits and '-'."
        )
    if cluster.is_vertex and not name[0].isalpha():
        raise UsageError(
            f"Vertex refuses the pipeline's name, {name!r}. Give a --pipeline-name that starts with a letter."
        )
    if cluster.is_vertex and not root:
        raise UsageError("Vertex has no root of its own for the artifacts. Give --root gs://BUCKET/FOLDER.")
    if not root:
        return
    schemes = ("gs",) if cluster.is_vertex else ("minio", "s3", "gs")
    if not isinstance(root, str) or not re.match(rf"({'|'.join(schemes)})://[^/?]", root):
        raise UsageError(
            f"{cluster.platform.capitalize()} cannot keep artifacts in {root}. Give a root in a bucket: "
            f"{' or '.join(f'{scheme}://BUCKET/FOLDER' for scheme in schemes)}."
        )
    if character := re.search(r"[*\[\\]", root):
        raise UsageError(f"TFX would read the '{character[0]}' in {root} as a pattern. Give another root.")


def check_reachable(name: str, path: str) -> None:
    """Refuses a path that a task could not open by itself, where the launcher makes no copy."""
    if path.startswith("minio://"):
        raise UsageError(
            f"Only the root can be on minio://. Give {name} as s3://{path.removeprefix('minio://')}, with "
            "--env AWS_ENDPOINT_URL=... and the store's keys in --secret."
        )
    if not path.startswith("/") and "://" not in path:
        raise UsageError(
            f"The cluster cannot see {path}. Give {name} as an s3:// or gs:// URI, or as an absolute path "
            "in a --volume or in the image."
        )


def _check_lasting(push_to: str | None, cluster: KubeflowOptions) -> None:
    if push_to is None or ("://" in push_to and not push_to.startswith("file://")):
        return
    mounts = ["/gcs"] if cluster.is_vertex else (cluster.volume or {}).values()
    if not any(f"{push_to.removeprefix('file://')}/".startswith(f"{each.rstrip('/')}/") for each in mounts):
        raise UsageError(
            f"A model pushed to {push_to} would vanish with its pod. Give --push-to an s3:// or gs:// URI, "
            "or a folder in a --volume."
        )
