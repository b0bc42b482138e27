"""ImageExampleGen's executor. Prints the seconds that `Do` took."""

import time

from tfx.types import standard_artifacts

from benchmarks.programs.common import IMAGES, OUT
from imagerecords.example_gen import ImageExampleGen
from imagerecords.tfx.example_gen.executor import ExampleGenExecutor

artifact = standard_artifacts.Examples()
artifact.uri = str(OUT)
started = time.perf_counter()
ExampleGenExecutor().Do({}, {"examples": [artifact]}, ImageExampleGen(IMAGES).exec_properties)
print(time.perf_counter() - started)
