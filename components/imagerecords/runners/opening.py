"""Picks the driver that the options ask for."""

import warnings
from collections.abc import Sequence

from imagerecords import extras
from imagerecords.options import RunOptions
from imagerecords.runners.beam.flags import Flags
from imagerecords.runners.driver import Driver
from imagerecords.runners.pool import LocalPool
from imagerecords.storage import Location


def open_driver(
    run: RunOptions, scratch: Location, needed: Sequence[Location], extra: str | None = None
) -> Driver:
    """Returns a local pool, or Beam. Beam's workers must reach `scratch` and `needed`, and get `extra`."""
    if not (flags := Flags(run.beam_arg)).runner:
        return LocalPool(run.workers)
    flags.refuse_local_paths(needed)
    extras.require("beam")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Beam's dependencies print a page about their own versions.
        from imagerecords.runners.beam.driver import BeamDriver

    return BeamDriver(flags, scratch, needed, extra)
