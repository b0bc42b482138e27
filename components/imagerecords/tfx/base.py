"""What the components share: how they declare a spec, find their artifacts, and reach Beam's workers."""

import copy
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfx.dsl.components.base.base_beam_executor import BaseBeamExecutor
from tfx.types import Artifact, Channel, artifact_utils
from tfx.types.component_spec import ChannelParameter, ComponentSpec, ExecutionParameter

from imagerecords.runners.beam.flags import Flags
from imagerecords.runners.beam.shipping import build_wheel
from imagerecords.storage import Location

Artifacts = dict[str, list[Artifact]]

# This property of the Examples holds the name of the images' folder, which titles the pages.
SOURCE_NAME = "source_name"


class Spec(ComponentSpec, validate=False):  # type: ignore[misc, call-arg]
    """A component's spec, which makes the channels of its own outputs."""

    def __init__(self, **given: Any) -> None:
        super().__init__(**given, **{key: Channel(type=each.type) for key, each in self.OUTPUTS.items()})


def strings(*keys: str, optional: bool = False) -> dict[str, ExecutionParameter]:
    """Declares parameters. They are strings, since TFX does not hand bools and lists over as they were."""
    return {key: ExecutionParameter(type=str, optional=optional) for key in keys}


def channels(*, optional: bool = False, **types: type[Artifact]) -> dict[str, ChannelParameter]:
    """Declares inputs or outputs."""
    return {key: ChannelParameter(type=kind, optional=optional) for key, kind in types.items()}


def folders(input_dict: Artifacts, output_dict: Artifacts) -> dict[str, Location]:
    """Returns the folder of each artifact by its key, and makes those of the outputs."""
    given = {key: artifacts for key, artifacts in (input_dict | output_dict).items() if artifacts}
    found = {key: Location.of(artifact_utils.get_single_uri(artifacts)) for key, artifacts in given.items()}
    for key in output_dict:
        found[key].make_folder()
    return found


def source_name(input_dict: Artifacts) -> str:
    return str(input_dict["examples"][0].get_string_custom_property(SOURCE_NAME))


def step_flags(given: Sequence[str] = ()) -> list[str]:
    """Returns the user's Beam flags, or a local runner if they name none that these steps can run on."""
    flags = Flags(tuple(given))
    if flags.kind == "dask":  # It lacks transforms that TFX's libraries use.
        flags = Flags(())
    # Unless an image is named, TFX packages itself for remote workers at every step.
    return [*(["--sdk_container_image=unused"] if flags.is_local else []), *flags.for_beam()]


class ShippingExecutor(BaseBeamExecutor):  # type: ignore[misc]
    """Runs locally unless told otherwise, and sends our package to remote workers, as TFX sends its own."""

    def __init__(self, context: Any = None) -> None:
        given = tuple(getattr(context, "beam_pipeline_args", None) or ())
        context = copy.copy(context) or self.Context()
        if not given:
            context.beam_pipeline_args = step_flags()
        elif Flags(given).needs_our_package:
            self._wheel_folder = tempfile.TemporaryDirectory()
            wheel = build_wheel(Path(self._wheel_folder.name), also_needs=["tfx"])
            context.beam_pipeline_args = [*given, f"--extra_package={wheel}"]
        super().__init__(context)
