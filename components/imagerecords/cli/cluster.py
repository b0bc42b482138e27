"""The commands for Kubeflow and Vertex: `compile` and `submit`."""

import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from imagerecords import extras
from imagerecords.cli.flags import SectionedCommand, json_flag, option_flags
from imagerecords.cli.summary import echo, echo_json, warn
from imagerecords.errors import DataError, UsageError
from imagerecords.options import Options
from imagerecords.options.declaration import declared
from imagerecords.pipeline.kubeflow.parameters import IMAGES
from imagerecords.pipeline.kubeflow.settings import (
    ClusterPipelineOptions,
    KubeflowOptions,
    check_reachable,
    parse_cluster_settings,
    require_image,
)
from imagerecords.pipeline.settings import SETTING_GROUPS, PipelineOptions
from imagerecords.streams import diverted_output
from imagerecords.wording import count

if TYPE_CHECKING:
    from imagerecords.pipeline.kubeflow.runs import Client, Submission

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
        warn([cluster.warning])
    tasks = count(len(pipeline.components), "task")
    root = parsed.root or "the cluster's own root"
    echo(f"Wrote {output}: {tasks} in {cluster.image}, with artifacts in {root}")


for _parameter in compile.params:
    if isinstance(_parameter, click.Option) and _parameter.name == "save_baseline":
        _parameter.hidden = True  # It is taken only to be refused with the reason.


@click.command(short_help="Runs a compiled spec on Kubeflow or Vertex, once or on a schedule.")
@click.argument("spec", default="pipeline.yaml")
@click.option("--images", metavar="URI", help="The folder of images, if not the one that was compiled in.")
@click.option(
    "--param",
    "params",
    metavar="NAME=VALUE",
    multiple=True,
    help="Sets a run parameter: span, baseline, epochs, push_to, or one of your own.",
)
@click.option("--cron", metavar="SCHEDULE", help="Runs on a schedule, as in '0 3 * * *', instead of now.")
@click.option("--wait", is_flag=True, help="Follows the run, and exits with 1 unless it succeeds.")
@click.option("--name", metavar="NAME", help="Of the run; by default, the pipeline's.")
@click.option("--experiment", metavar="NAME", help="Holds the run; by default, named after the pipeline.")
@click.option(
    "--platform",
    type=click.Choice(["kubeflow", "vertex"]),
    metavar="kubeflow|vertex",
    help="By default, the one that SPEC was compiled for.",
)
@click.option("--project", metavar="ID", help="On Vertex; by default, that of your credentials.")
@click.option("--region", metavar="NAME", help="On Vertex, where it is required: europe-west4.")
@click.option(
    "--host",
    metavar="URL",
    envvar="KF_PIPELINES_ENDPOINT",
    show_envvar=True,
    help="Of Kubeflow Pipelines; by default, the cluster that this runs in, or that of your kube config.",
)
@click.option("--namespace", metavar="NAME", help="Your own, on a cluster with several users.")
@click.option(
    "--service-account", metavar="NAME", help="The Kubernetes or Google account that the tasks run as."
)
@click.option("--token", envvar="IMAGERECORDS_KUBEFLOW_TOKEN", show_envvar=True, help="A bearer token.")
@click.option("--cookie", envvar="IMAGERECORDS_KUBEFLOW_COOKIE", show_envvar=True, help="A session cookie.")
@json_flag
def submit(
    spec: str,
    images: str | None,
    params: tuple[str, ...],
    platform: str | None,
    wait: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Sends SPEC, by default pipeline.yaml, to Kubeflow Pipelines or Vertex AI Pipelines.

    \b
    Examples:
      imagerecords submit --host http://localhost:8080 --images s3://data/photos
      imagerecords submit --param span=7 --param epochs=30
      imagerecords submit pipeline.yaml --cron '0 3 * * *'
      imagerecords submit --platform vertex --project my-project --region europe-west4 --wait
    """
    from imagerecords.pipeline.kubeflow.runs import Request
    from imagerecords.pipeline.kubeflow.spec_file import SpecFile

    file = SpecFile.read(spec)
    if images is not None:
        check_reachable("--images", images)
        params += (f"{IMAGES}={images}",)
    arguments = file.arguments(_by_name(params))
    if (host := flags["host"]) and not host.startswith(("http://", "https://")):
        raise UsageError(f"--host cannot be {host!r}: start it with http:// or https://.")
    is_vertex = file.platform(platform) == "vertex"
    unused = ("experiment", "namespace", "cookie") if is_vertex else ("project", "region")
    if typed := next(filter(_is_typed, unused), None):
        own, other = ("Vertex", "kubeflow") if is_vertex else ("Kubeflow", "vertex")
        raise UsageError(f"{own} has no use for --{typed}. Drop it, or compile with --platform {other}.")
    if wait and flags["cron"] is not None:
        raise UsageError("A schedule has no end to wait for. Drop --wait, or --cron.")
    extras.require("kubeflow")
    flags |= {"spec": file, "arguments": arguments, "name": flags["name"] or file.name}
    if is_vertex:
        from imagerecords.pipeline.kubeflow.vertex import VertexClient

        # The variables are Kubeflow's, whose host must not get Google's credentials.
        flags |= {name: None for name in ("host", "token") if not _is_typed(name)}
        client: Client = VertexClient(Request(**flags))
    else:
        from imagerecords.pipeline.kubeflow.client import KubeflowClient

        client = KubeflowClient(Request(**flags))
    sent = client.submit()
    if wait or not as_json:
        done = f"Scheduled {sent.name} for '{flags['cron']}'" if sent.cron else f"Started {sent.name}"
        echo(f"{done}: {sent.url or sent.id}", err=as_json)
    if wait:
        _wait(client, sent, as_json)
    elif as_json:
        echo_json(sent)


def _wait(client: "Client", run: "Submission", as_json: bool) -> None:
    try:
        for status in client.follow(run):
            if status.has_ended and as_json:
                click.echo(json.dumps(asdict(run) | {"status": status.state}, indent=2))
            else:
                echo(f"{run.name}: {status.describe()}", err=not status.has_ended)
    except KeyboardInterrupt:
        # The usual advice, to give the command again, would start a second run.
        echo(f"Stopped waiting. The run goes on: {run.url or run.id}", err=True)
        sys.exit(130)
    if status.state != "succeeded":
        why = f": {status.error.rstrip('.')}" if status.error else ""
        raise DataError(f"The run ended as {status.describe()}{why}. Its logs are at {run.url or run.id}")


def _is_typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def _by_name(params: tuple[str, ...]) -> dict[str, str]:
    """Parses NAME=VALUE pairs. A value is taken whole, with any commas and `=` in it."""
    given: dict[str, str] = {}
    for param in params:
        name, equals, value = param.partition("=")
        if not equals:
            raise UsageError(f"--param cannot be {param!r}: give NAME=VALUE.")
        if name in given:
            raise UsageError(f"The run parameter {name!r} is set twice. Keep one.")
        given[name] = value
    return given
