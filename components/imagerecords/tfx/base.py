"""What the components share: how they declare a spec, find their artifacts, and reach Beam's workers."""

import copy
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfx.dsl.components.base.base_beam_executor import BaseBeamExecutor
from tfx.types import Artifact, Channel
from tfx.types.component_spec import ChannelParameter, ComponentSpec, ExecutionParameter

from imagerecords.options import Options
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


def channels(**types: type[Artifact]) -> dict[str, ChannelParameter]:
    """Declares inputs or outputs."""
    return {key: ChannelParameter(type=kind) for key, kind in types.items()}


def output_folder(artifact: Artifact) -> Location:
    folder = Location.of(artifact.uri)
    folder.make_folder()
    return folder


def source_name(examples: Artifact) -> str:
    return str(examples.get_string_custom_property(SOURCE_NAME))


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


class OwnWorkersExecutor(BaseBeamExecutor):  # type: ignore[misc]
    """Hands the pipeline's Beam flags to our own driver, and keeps them from TFX."""

    def __init__(self, context: Any = None) -> None:
        # Given these flags, TFX would package itself for the workers, which need none of it.
        self._beam_flags = tuple(getattr(context, "beam_pipeline_args", None) or ())
        if self._beam_flags:
            context = copy.copy(context)
            context.beam_pipeline_args = []
        super().__init__(context)

    def with_beam_flags(self, options: Options) -> Options:
        return replace(options, run=replace(options.run, beam_arg=self._beam_flags + options.run.beam_arg))
