"""`imagerecords compile`."""

import tempfile
from pathlib import Path
from typing import Any

import click

from imagerecords import extras
from imagerecords.cli.flags import SectionedCommand, option_flags
from imagerecords.options import Options
from imagerecords.options.declaration import declared
from imagerecords.pipeline.kubeflow.settings import (
    ClusterPipelineOptions,
    KubeflowOptions,
    parse_cluster_settings,
    require_image,
)
from imagerecords.pipeline.settings import SETTING_GROUPS, PipelineOptions
from imagerecords.streams import diverted_output
from imagerecords.wording import count, printable

_GROUPS = [ClusterPipelineOptions if group is PipelineOptions else group for group in SETTING_GROUPS]


@click.command(cls=SectionedCommand, short_help="Writes the pipeline as a spec for Kubeflow.")
@click.argument("images", required=False)
@option_flags(KubeflowOptions, *_GROUPS, Options)
@click.option(
    "-o",
    "--output",
    default="pipeline.yaml",
    metavar="FILE.yaml",
    help="Where the spec goes; pipeline.yaml by default.",
)
def compile(images: str | None, settings: dict[str, Any], output: str) -> None:
    """Writes the pipeline of `run` as a spec for Kubeflow Pipelines or Vertex AI.

    IMAGES, --span, --baseline, --epochs and --push-to are the defaults of run parameters. Every path is
    opened by the tasks, on the cluster: nothing is read here, and no credentials are needed.

    \b
    Examples:
      imagerecords compile s3://data/photos --image my-team/imagerecords:1 --train
      imagerecords compile --config configs/kubeflow.yaml -o pipeline.yaml
    """
    from imagerecords.pipeline.kubeflow.spec_file import check_output

    if images is not None:
        settings = settings | {"images": images}
    parsed, _, cluster = parse_cluster_settings(settings)
    require_image(cluster)
    check_output(output)
    extras.require("kubeflow")
    extras.require("tfx")
    with tempfile.TemporaryDirectory() as scratch, diverted_output(Path(scratch, "imports.log")):
        from imagerecords.pipeline.kubeflow import compile_pipeline, create_pipeline

        pipeline = create_pipeline(**settings)
        compile_pipeline(pipeline, output, **{name: settings.get(name) for name in declared(KubeflowOptions)})
    if cluster.warning:
        click.echo(f"Warning: {cluster.warning}", err=True)
    tasks = count(len(pipeline.components), "task")
    root = parsed.root or "the cluster's own root"
    click.echo(printable(f"Wrote {output}: {tasks} in {cluster.image}, with artifacts in {root}"))


for _parameter in compile.params:
    if isinstance(_parameter, click.Option) and _parameter.name == "save_baseline":
        _parameter.hidden = True  # It is taken only to be refused with the reason.
