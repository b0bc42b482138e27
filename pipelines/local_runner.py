"""The pipeline on this machine, for `tfx pipeline create` and `tfx run create`.

The `tfx` command passes no arguments, so IMAGERECORDS_CONFIG names the YAML file to use.
Without it, the pipeline runs on the sample digits.
"""

import os

import click

from imagerecords.cli import main

if __name__ == "__main__":
    config = os.environ.get("IMAGERECORDS_CONFIG") or None
    if click.get_current_context(silent=True):
        # `tfx pipeline create` runs this file in its own process, and only notes what the runner is given.
        from tfx.orchestration.local.local_dag_runner import LocalDagRunner

        from imagerecords.pipeline import create_pipeline

        LocalDagRunner().run(create_pipeline(config=config))
    else:
        main(["run", *(["--config", config] if config else [])])
