"""What the later steps' executors share: where Beam runs them, and how our code reaches its workers."""

import copy
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfx.dsl.components.base.base_beam_executor import BaseBeamExecutor
from tfx.types import Artifact

from imagerecords.runners.beam.flags import Flags
from imagerecords.runners.beam.shipping import build_wheel

Artifacts = dict[str, list[Artifact]]


def optional_uri(artifacts: Artifacts, key: str) -> str | None:
    return str(artifacts[key][0].uri) if artifacts.get(key) else None


def step_flags(given: Sequence[str] = ()) -> list[str]:
    """Returns the user's Beam flags, or a local runner if they name none that these steps can run on."""
    flags = Flags(tuple(given))
    if flags.kind == "dask":  # It lacks transforms that TFX's libraries use.
        flags = Flags(())
    # Unless an image is named, TFX packages itself for remote workers at every step.
    return [*(["--sdk_container_image=unused"] if flags.is_local else []), *flags.for_beam()]


class ShippingExecutor(BaseBeamExecutor):  # type: ignore[misc]
    """Sends our package to remote workers, to which TFX sends only its own."""

    def __init__(self, context: Any = None) -> None:
        given = tuple(getattr(context, "beam_pipeline_args", None) or ())
        if Flags(given).needs_our_package:
            self._wheel_folder = tempfile.TemporaryDirectory()
            wheel = build_wheel(Path(self._wheel_folder.name), also_needs=["tfx"])
            context = copy.copy(context)
            context.beam_pipeline_args = [*given, f"--extra_package={wheel}"]
        super().__init__(context)
