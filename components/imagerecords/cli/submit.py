"""`imagerecords submit`."""

import json
import sys
from dataclasses import asdict

import click
from click.core import ParameterSource

from imagerecords import extras
from imagerecords.cli.flags import json_flag
from imagerecords.errors import DataError, UsageError
from imagerecords.pipeline.kubeflow.parameters import IMAGES
from imagerecords.pipeline.kubeflow.runs import Platform, Request, RunStatus, Submission, follow
from imagerecords.pipeline.kubeflow.settings import check_reachable
from imagerecords.wording import printable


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
    cron: str | None,
    wait: bool,
    name: str | None,
    experiment: str | None,
    platform: str | None,
    project: str | None,
    region: str | None,
    host: str | None,
    namespace: str | None,
    service_account: str | None,
    token: str | None,
    cookie: str | None,
    as_json: bool,
) -> None:
    """Sends SPEC, by default pipeline.yaml, to Kubeflow Pipelines or Vertex AI Pipelines.

    \b
    Examples:
      imagerecords submit --host http://localhost:8080 --images s3://data/photos
      imagerecords submit --param span=7 --param epochs=30
      imagerecords submit pipeline.yaml --cron '0 3 * * *'
      imagerecords submit --platform vertex --project my-project --region europe-west4 --wait
    """
    from imagerecords.pipeline.kubeflow.spec_file import SpecFile

    file = SpecFile.read(spec)
    if images is not None:
        check_reachable("--images", images)
        params += (f"{IMAGES}={images}",)
    arguments = file.arguments(_by_name(params))
    if host and not host.startswith(("http://", "https://")):
        raise UsageError(f"--host cannot be {host!r}: start it with http:// or https://.")
    is_vertex = file.platform(platform) == "vertex"
    _refuse_other_platforms_flags(is_vertex)
    if wait and cron is not None:
        raise UsageError("A schedule has no end to wait for. Drop --wait, or --cron.")
    extras.require("kubeflow")
    target: Platform
    if is_vertex:
        from imagerecords.pipeline.kubeflow.vertex import VertexClient

        # The variables are Kubeflow's, whose host must not get Google's credentials.
        host, token = host if _is_typed("host") else None, token if _is_typed("token") else None
        target = VertexClient(file, project=project, region=region, host=host, token=token)
    else:
        from imagerecords.pipeline.kubeflow.client import KubeflowClient

        experiment = experiment or file.name
        target = KubeflowClient(
            spec=file, experiment=experiment, host=host, namespace=namespace, token=token, cookie=cookie
        )
    sent = target.submit(
        Request(arguments=arguments, name=name or file.name, cron=cron, service_account=service_account)
    )
    if wait or not as_json:
        done = f"Scheduled {sent.name} for '{cron}'" if sent.cron else f"Started {sent.name}"
        click.echo(printable(f"{done}: {sent.url or sent.id}"), err=as_json)
    if wait:
        _wait(target, sent, as_json)
    elif as_json:
        click.echo(json.dumps(asdict(sent), indent=2))


def _wait(target: Platform, run: Submission, as_json: bool) -> None:
    def line(status: RunStatus) -> str:
        return printable(f"{run.name}: {status.describe()}")

    try:
        last = follow(target, run, lambda status: click.echo(line(status), err=True))
    except KeyboardInterrupt:
        # The usual advice, to give the command again, would start a second run.
        click.echo(printable(f"Stopped waiting. The run goes on: {run.url or run.id}"), err=True)
        sys.exit(130)
    click.echo(json.dumps(asdict(run) | {"status": last.state}, indent=2) if as_json else line(last))
    if last.state != "succeeded":
        why = f": {last.error.rstrip('.')}" if last.error else ""
        raise DataError(f"The run ended as {last.describe()}{why}. Its logs are at {run.url or run.id}")


def _refuse_other_platforms_flags(is_vertex: bool) -> None:
    others = ("experiment", "namespace", "cookie") if is_vertex else ("project", "region")
    if typed := next(filter(_is_typed, others), None):
        own, other = ("Vertex", "kubeflow") if is_vertex else ("Kubeflow", "vertex")
        raise UsageError(f"{own} has no use for --{typed}. Drop it, or compile with --platform {other}.")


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
