"""Sends a compiled spec to Kubeflow Pipelines."""

import contextlib
import io
import json
import logging
import os
import ssl
import warnings
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import kfp  # type: ignore[import-untyped, unused-ignore]
import urllib3  # type: ignore[import-untyped, unused-ignore]
from google.protobuf import json_format
from kfp_server_api import ApiException  # type: ignore[import-untyped, unused-ignore]

from imagerecords.errors import DataError, UsageError
from imagerecords.pipeline.kubeflow.runs import Client, Request, RunStatus, Submission

_SIGNING_IN = "Give --token or --cookie, and on a cluster with several users, your --namespace."
# A question is asked again if it gets no answer. A run is sent only once, so it gets longer.
_GET_SECONDS, _POST_SECONDS = 20, 120


class KubeflowClient(Client):
    """Without a host, kfp takes the cluster that this runs in, or that of the kube config."""

    def submit(self) -> Submission:
        """Starts a run, or schedules runs, in the experiment, which is made if it is new."""
        request, spec = self.request, self.request.spec
        cron = None if request.cron is None else _with_seconds(request.cron)
        with self._connect() as client:
            experiment = client.create_experiment(
                request.experiment or spec.name, namespace=request.namespace
            )
            if not experiment.experiment_id:
                raise _not_the_api(request.host)
            # `enable_caching` is left out: any value of it would overrule each task's own.
            run = {
                "experiment_id": experiment.experiment_id,
                "job_name": request.name,
                "pipeline_package_path": spec.path,
                "params": dict(request.arguments),
                # Kubeflow's driver looks for the root in the run, and not in the spec.
                "pipeline_root": spec.root,
                "service_account": request.service_account,
            }
            if cron is None:
                page, id = "runs", client.run_pipeline(**run).run_id
            else:
                # Runs that were missed would all convert the same, newest data.
                created = client.create_recurring_run(**run, cron_expression=cron, no_catchup=True)
                page, id = "recurringrun", created.recurring_run_id
        url = request.host and f"{request.host.rstrip('/')}/#/{page}/details/{id}"
        return Submission(id=id, name=request.name, cron=cron, url=url)

    def status(self, id: str) -> RunStatus:
        with self._connect() as client:
            run = client.get_run(id)
        if not run.run_id:
            raise _not_the_api(self.request.host)
        details = (run.run_details and run.run_details.task_details) or ()
        tasks = {each.display_name or "": _state_name(each.state) for each in details}
        error = (run.error and run.error.message) or ""
        return RunStatus(state=_state_name(run.state), tasks=self.request.spec.own_tasks(tasks), error=error)

    @contextlib.contextmanager
    def _connect(self) -> Iterator["_TimedClient"]:
        """Connects anew each time, since the credentials that kfp finds may end before a long run does."""
        with _silence_kfp(), _plain_errors(self.request):
            yield _TimedClient(self.request)


def _not_the_api(host: str | None) -> UsageError:
    """Returns the error for an empty answer, which is what kfp makes of any page, such as a sign-in form."""
    return UsageError(f"{host} did not answer as Kubeflow's API does. Check --host. {_SIGNING_IN}")


def _state_name(state: str | None) -> str:
    return (state or "pending").lower().replace("cancel", "cancell")


def _with_seconds(cron: str) -> str:
    """Adds the field for seconds, without which Kubeflow would take a daily schedule for an hourly one."""
    fields = cron.split()
    if len(fields) not in (5, 6) and not cron.startswith("@"):
        raise UsageError(
            f"--cron cannot be {cron!r}: give five fields, as in '0 3 * * *' for 03:00 each day."
        )
    return " ".join(["0", *fields] if len(fields) == 5 else fields)


class _TimedClient(kfp.Client):  # type: ignore[misc]
    """kfp's client, with a time limit on each request."""

    def __init__(self, given: Request) -> None:
        # kfp alone would trust only the public certificate authorities.
        named = os.environ.get("SSL_CERT_FILE") or os.environ.get("REQUESTS_CA_BUNDLE")
        trusted = named or ssl.get_default_verify_paths().cafile
        super().__init__(
            host=given.host, existing_token=given.token, cookies=given.cookie, ssl_ca_cert=trusted
        )
        api = self._run_api.api_client  # All of the services share it.
        send = api.request

        def request(method: str, url: str, **keywords: Any) -> Any:
            seconds = _GET_SECONDS if method == "GET" else _POST_SECONDS
            return send(method, url, **keywords | {"_request_timeout": (seconds, seconds)})

        api.request = request

    def get_kfp_healthz(self, sleep_duration: int = 0) -> Any:
        """Checks health once. kfp would take 25 s, and hide what the next request will show."""
        try:
            return self._healthz_api.get_healthz(_request_timeout=(_GET_SECONDS, _GET_SECONDS))
        except ApiException:
            return SimpleNamespace(multi_user=False)


@contextlib.contextmanager
def _silence_kfp() -> Iterator[None]:
    """Silences kfp, which prints links, warns of its own version, and logs a traceback for each retry."""
    logging.disable(logging.ERROR)
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            yield
    finally:
        logging.disable(logging.NOTSET)


@contextlib.contextmanager
def _plain_errors(request: Request) -> Iterator[None]:
    where = request.host or "the cluster of your kube config"
    try:
        yield
    except ApiException as problem:
        said = f"{where} answered {problem.status}: {_message(problem).rstrip('.')}."
        if problem.status in (401, 403):
            raise UsageError(f"{said} {_SIGNING_IN}") from None
        if problem.status == 404:
            raise UsageError(f"{said} Check that --host is the API of Kubeflow Pipelines 2.") from None
        raise (UsageError if 400 <= problem.status < 500 else DataError)(said) from None
    except urllib3.exceptions.ReadTimeoutError:
        raise DataError(
            f"{where} did not answer in {_POST_SECONDS} s. The run may have started all the same: look in "
            "the dashboard before you submit it again."
        ) from None
    except urllib3.exceptions.HTTPError as problem:
        cause = getattr(problem, "reason", problem)
        advice = "Check --host."
        if isinstance(cause, urllib3.exceptions.SSLError):
            advice += " If its certificate is from a private authority, set SSL_CERT_FILE to that one's file."
        raise UsageError(f"Cannot reach {where}: {cause.__context__ or cause}. {advice}") from None
    except json_format.ParseError as problem:
        raise UsageError(f"kfp cannot read {request.spec.path}: {problem} Compile it again here.") from None


def _message(problem: ApiException) -> str:
    try:
        return str(json.loads(problem.body)["message"])
    except (ValueError, TypeError, KeyError):
        return str(problem.reason)
