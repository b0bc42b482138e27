"""A task's resources and retries: `cpu=2` for every task, or `Trainer.cpu=8` for one."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from imagerecords.errors import UsageError
from imagerecords.options import values

Resources = Mapping[str, float | str]


def _cores(value: Any) -> float:
    match = re.fullmatch(r"(\d*\.?\d+)(m?)", str(value))
    if not match or not float(match[1]):
        raise ValueError("give a number of cores, such as 2 or 500m")
    return float(match[1]) / (1000 if match[2] else 1)


def _gigabytes(value: Any) -> float:
    """Parses memory in the units of Kubernetes: G counts in thousands, and Gi in 1024s."""
    match = re.fullmatch(r"(?i)(\d+(?:\.\d+)? ?[MGT]i?)B?", str(value))
    if not match:
        raise ValueError("give memory with its unit, such as 8Gi")
    return values.byte_count(f"{match[1]}B") / 1e9


_KINDS: dict[str, Callable[[Any], float | str]] = {
    "cpu": _cores,
    "memory": _gigabytes,
    "gpu": values.integer(0),
    "gpu_type": values.text,
}


def parse_resources(value: Any) -> Resources:
    """Parses [TASK.]NAME=AMOUNT pairs. In YAML, a task's resources may also be a mapping under its name."""
    flat: dict[str, Any] = {}
    for key, item in values.pairs(value, "cpu=2,Trainer.memory=16Gi").items():
        flat |= {f"{key}.{kind}": v for kind, v in item.items()} if isinstance(item, Mapping) else {key: item}
    resources = {}
    for key, item in flat.items():
        task, dot, given = key.rpartition(".")
        kind = values.known_name(given, _KINDS, "resources")
        resources[task + dot + kind] = _KINDS[kind](item)
    return resources


def parse_retries(value: Any) -> Mapping[str, int]:
    """Parses [TASK=]N, or in YAML a mapping. The key "" holds the number for every other task."""
    if not isinstance(value, Mapping):
        entries = [each.rpartition("=") for each in values.comma_separated(value)]
        value = {task.strip(): number for task, _, number in entries}
    return {str(task): values.integer(0)(number) for task, number in value.items()}


def retry_policy(retries: Mapping[str, int], task: str) -> dict[str, Any] | None:
    """Returns a task's policy, if it has retries. The waits give a node or a store time to come back."""
    if not (count := retries.get(task, retries.get("", 0))):
        return None
    return {
        "maxRetryCount": count,
        "backoffDuration": "30s",
        "backoffFactor": 2,
        "backoffMaxDuration": "3600s",
    }


def resource_spec(resources: Resources, task: str, own: Mapping[str, Any], vertex: bool) -> dict[str, Any]:
    """Returns a task's limits. `own` is what its component asks for, which wins over what all tasks get."""
    shared = {key: item for key, item in resources.items() if key in _KINDS}
    named = {kind: resources[f"{task}.{kind}"] for kind in _KINDS if f"{task}.{kind}" in resources}
    wanted = shared | named
    accelerator = None
    if wanted.get("gpu"):
        if vertex and "gpu_type" not in wanted:
            raise UsageError(
                "Vertex needs the kind of GPU. Add it to --resources, as in gpu_type=NVIDIA_TESLA_T4."
            )
        accelerator = {"type": wanted.get("gpu_type", "nvidia.com/gpu"), "count": str(wanted["gpu"])}
    spec = dict(own)
    # Only limits are set, which Kubernetes then also takes as the requests.
    for kind, field in {"cpu": "cpuLimit", "memory": "memoryLimit", "gpu": "accelerator"}.items():
        if kind in named or field not in own:
            spec[field] = accelerator if kind == "gpu" else wanted.get(kind)
    return {field: amount for field, amount in spec.items() if amount}
