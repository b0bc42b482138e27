"""Beam's FnApiRunner, with a habit of a cluster's added. Beam imports these by their names."""

import os
import zipfile
from types import SimpleNamespace

from apache_beam.options.pipeline_options import SetupOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

jobs = []


class Recording(FnApiRunner):
    def run_pipeline(self, pipeline, options):
        packages = options.view_as(SetupOptions).extra_packages or []
        job = SimpleNamespace(
            options=options.get_all_options(),
            graph_bytes=pipeline.to_runner_api().ByteSize(),
            shipped=[name for package in packages for name in zipfile.ZipFile(package).namelist()],
        )
        jobs.append(job)
        result = super().run_pipeline(pipeline, options)
        job.counters = {each.key.metric.name: each.committed for each in result.metrics().query()["counters"]}
        return result


class Retrying(FnApiRunner):
    """Runs every bundle twice."""

    def __init__(self):
        super().__init__(bundle_repeat=1)


class Elsewhere(FnApiRunner):
    """Its workers have another working folder, so that paths below /proc/self/cwd mean nothing to them."""

    def run_pipeline(self, pipeline, options):
        home = os.getcwd()
        os.chdir("elsewhere")
        try:
            return super().run_pipeline(pipeline, options)
        finally:
            os.chdir(home)


class Failing(FnApiRunner):
    def run_pipeline(self, pipeline, options):
        raise RuntimeError("Quota exceeded.")
