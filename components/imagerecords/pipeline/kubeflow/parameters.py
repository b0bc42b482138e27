"""The run parameters of the ready-made pipeline: the settings that each run may change.

The steps hold their settings within JSON texts and protos, where a platform cannot put a parameter. So each
task gets the compiled settings and the run's values, and where they differ, it builds its step again.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from imagerecords.errors import UsageError
from imagerecords.options import Options
from imagerecords.options.declaration import to_mapping
from imagerecords.pipeline.kubeflow.settings import KubeflowOptions, parse_cluster_settings
from imagerecords.pipeline.settings import Settings

IMAGES = "images"
# These are the keys among a task's inputs. A run parameter's is its name after the prefix.
SETTINGS_KEY, STEP_KEY, PREFIX = "compiled_settings", "compiled_step", "run_"


@dataclass(frozen=True)
class Parameter:
    unset: int | str
    """Stands for a setting that is not given, since a platform's parameters cannot be None."""
    needs: str | None
    """The setting without which the pipeline has no step that would use it."""
    description: str


PARAMETERS = {
    IMAGES: Parameter("", None, "The folder or archive of images."),
    "span": Parameter(-1, "input_pattern", "The span to convert, or -1 for the newest."),
    "baseline": Parameter("", "baseline", "The folder of the baseline that the images are held against."),
    "epochs": Parameter(0, "train", "Passes over the training images, or 0 for the model's own number."),
    "push_to": Parameter("", "train", "Gets a numbered folder for each pushed model. It may be empty."),
}


def compiled_settings(settings: Settings, options: Options, cluster: KubeflowOptions) -> dict[str, Any]:
    """Returns plain values from which `create_pipeline` builds the same steps."""
    given = options.to_mapping() | {"compression": options.records.compression}
    for group in (settings, settings.policy, settings.training):
        given |= to_mapping(group)
    if settings.training.uses_backbone:
        given["backbone"] = settings.training.backbone
    return given | {"root": settings.root, "platform": cluster.platform, "volume": cluster.volume}


def defaults(compiled: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the default of each run parameter that a pipeline has. Only `images` may have None."""
    used = [name for name, each in PARAMETERS.items() if each.needs and compiled.get(each.needs)]
    return {IMAGES: compiled.get(IMAGES)} | {
        name: compiled.get(name, PARAMETERS[name].unset) for name in used
    }


def settings_of_run(compiled: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the compiled settings with a run's values. It refuses any that `compile` would refuse."""
    given = dict(compiled)
    for name in arguments.keys() & defaults(compiled).keys():
        unset = PARAMETERS[name].unset
        value = type(unset)(arguments[name])  # Kubeflow hands every number over as a float.
        if value == unset and name in (IMAGES, "baseline"):
            raise UsageError(f"The run parameter {name!r} cannot be empty. Give it a folder.")
        given[name] = None if value == unset else value
    given = {name: value for name, value in given.items() if value is not None}
    parse_cluster_settings(given)
    return given


def apply_to_task(inputs: dict[str, Any]) -> Settings | None:
    """Puts the run's values into a task's inputs. Returns the run's settings, if it is a ready-made step."""
    if SETTINGS_KEY not in inputs:
        return None
    compiled, step = json.loads(inputs.pop(SETTINGS_KEY)), inputs.pop(STEP_KEY)
    arguments = {name: inputs.pop(PREFIX + name) for name in defaults(compiled)}
    given = settings_of_run(compiled, arguments)
    if any(given.get(name) != compiled.get(name) for name in arguments if name != IMAGES):
        before, after = _step_inputs(compiled, step), _step_inputs(given, step)
        # Any other input stays, since the step may have been edited before it was compiled.
        for key in before.keys() - after.keys():
            del inputs[key]
        inputs |= {key: value for key, value in after.items() if value != before.get(key)}
    return parse_cluster_settings(given)[0]


def _step_inputs(given: Mapping[str, Any], step: str) -> dict[str, Any]:
    from imagerecords.pipeline.definition import pipeline_steps  # `submit` needs no TFX.

    settings, options, _ = parse_cluster_settings(given)
    (node,) = (each for each in pipeline_steps("/", settings, options, is_local=False) if each.id == step)
    return {key: value for key, value in node.exec_properties.items() if value is not None}
