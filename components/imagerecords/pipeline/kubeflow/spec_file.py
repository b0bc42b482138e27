"""Reads a compiled spec's name, root and run parameters."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from imagerecords.errors import UsageError
from imagerecords.options import values
from imagerecords.options.declaration import flag
from imagerecords.pipeline.kubeflow.parameters import PARAMETERS, SETTINGS_KEY, settings_of_run
from imagerecords.wording import suggestion

# A spec has no field for its platform, so its description tells.
DESCRIPTIONS = {
    "kubeflow": "Compiled by imagerecords for Kubeflow Pipelines.",
    "vertex": "Compiled by imagerecords for Vertex AI Pipelines.",
}

_PARSERS: dict[str, Any] = {
    "STRING": str,
    "NUMBER_INTEGER": int,
    "NUMBER_DOUBLE": float,
    "BOOLEAN": values.boolean,
}


def check_file_name(path: str | os.PathLike[str]) -> None:
    if not os.fspath(path).endswith((".yaml", ".yml")) or "://" in os.fspath(path):
        raise UsageError(f"A spec cannot be called {path}: give a local file whose name ends in .yaml.")


def check_output(path: str | os.PathLike[str]) -> None:
    """Refuses to write a spec over anything but an earlier spec, such as the config that it comes from."""
    check_file_name(path)
    file = Path(path).expanduser()
    if file.exists() and file.stat().st_size:
        try:
            SpecFile.read(str(file))
        except UsageError:
            raise UsageError(
                f"The spec would overwrite {path}, which is not a pipeline spec. Give --output another name."
            ) from None


@dataclass(frozen=True, kw_only=True)
class SpecFile:
    path: str
    name: str
    root: str | None
    parameters: Mapping[str, Mapping[str, Any]]
    documents: list[dict[str, Any]]
    """The pipeline, and then any settings for Kubernetes."""

    @classmethod
    def read(cls, path: str) -> "SpecFile":
        check_file_name(path)
        way_out = "Write one with `imagerecords compile`."
        try:
            spec, *rest = yaml.safe_load_all(Path(path).read_bytes())
            parameters = spec["root"].get("inputDefinitions", {}).get("parameters", {})
            name, root = spec["pipelineInfo"]["name"], spec.get("defaultPipelineRoot")
        except OSError as problem:
            raise UsageError(f"Cannot read the spec {path}: {problem.strerror}. {way_out}") from None
        except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError):
            raise UsageError(f"{path} is not a pipeline spec. {way_out}") from None
        return cls(path=path, name=name, root=root, parameters=parameters, documents=[spec, *rest])

    def platform(self, given: str | None) -> str:
        """Returns where to send the spec. It refuses any platform but the one that it was compiled for."""
        description = self.documents[0]["pipelineInfo"].get("description")
        own = next((name for name, text in DESCRIPTIONS.items() if text == description), None)
        if given and own and given != own:
            raise UsageError(
                f"{self.path} was compiled for {own.capitalize()}. Compile it with --platform {given}."
            )
        return given or own or "kubeflow"

    def own_tasks(self, states: Mapping[str, str]) -> dict[str, str]:
        """Returns the states of the spec's tasks, without those of the steps that a platform adds."""
        names = {name.lower(): name for name in self.documents[0]["root"]["dag"]["tasks"]}
        return {names[name.lower()]: state for name, state in states.items() if name.lower() in names}

    def arguments(self, given: Mapping[str, str]) -> dict[str, Any]:
        """Returns the values in their parameters' types. It refuses any that is unknown, missing or bad."""
        parsed = {name: self._parse_argument(name, text) for name, text in given.items()}
        for name, parameter in self.parameters.items():
            if name not in given and "defaultValue" not in parameter and not parameter.get("isOptional"):
                raise UsageError(f"The run parameter {name!r} has no default. Give --param {name}=VALUE.")
        for task in self.documents[0]["root"]["dag"]["tasks"].values():
            if compiled := task.get("inputs", {}).get("parameters", {}).get(SETTINGS_KEY):
                settings_of_run(json.loads(compiled["runtimeValue"]["constant"]), parsed)
                break
        return parsed

    def _parse_argument(self, name: str, text: str) -> Any:
        if name not in self.parameters:
            hint = suggestion(name, self.parameters) or f" It has: {', '.join(self.parameters) or 'none'}."
            if name in PARAMETERS and (needs := PARAMETERS[name].needs):
                hint = f" `imagerecords compile` adds it to a pipeline with {flag(needs)}."
            raise UsageError(f"{self.path} has no run parameter {name!r}.{hint}")
        kind = self.parameters[name].get("parameterType", "STRING")
        try:
            return _PARSERS.get(kind, json.loads)(text)
        except ValueError:
            wanted = kind.removeprefix("NUMBER_").lower()
            raise UsageError(
                f"The run parameter {name!r} cannot be {text!r}: its type is {wanted}."
            ) from None
