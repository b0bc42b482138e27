"""Sends a compiled spec to Kubeflow Pipelines."""

import contextlib
import io
import json
import logging
import os
import ssl
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import kfp  # type: ignore[import-untyped, unused-ignore]
import urllib3  # type: ignore[import-untyped, unused-ignore]
from google.protobuf import json_format
from kfp_server_api import ApiException  # type: ignore[import-untyped, unused-ignore]

from imagerecords.errors import DataError, UsageError
from imagerecords.pipeline.kubeflow.runs import Request, RunStatus, Submission
from imagerecords.pipeline.kubeflow.spec_file import SpecFile

_SIGNING_IN = "Give --token or --cookie, and on a cluster with several users, your --namespace."
# A question is asked again if it gets no answer. A run is sent only once, so it gets longer.
_GET_SECONDS, _POST_SECONDS = 20, 120


@dataclass(frozen=True, kw_only=True)
class KubeflowClient:
    spec: SpecFile
    experiment: str
    host: str | None
    """The API's URL. With None, kfp takes the cluster that this runs in, or that of the kube config."""
    namespace: str | None
    token: str | None
    cookie: str | None

    def submit(self, request: Request) -> Submission:
        """Starts a run, or schedules runs, in the experiment, which is made if it is new."""
        cron = None if request.cron is None else _with_seconds(request.cron)
        with self._client() as client:
            experiment = client.create_experiment(self.experiment, namespace=self.namespace)
            if not experiment.experiment_id:
                raise _not_the_api(self.host)
            # `enable_caching` is left out: any value of it would overrule each task's own.
            run = {
                "experiment_id": experiment.experiment_id,
                "job_name": request.name,
                "pipeline_package_path": self.spec.path,
                "params": dict(request.arguments),
                # Kubeflow's driver looks for the root in the run, and not in the spec.
                "pipeline_root": self.spec.root,
                "service_account": request.service_account,
            }
            if cron is None:
                page, id = "runs", client.run_pipeline(**run).run_id
            else:
                # Runs that were missed would all convert the same, newest data.
                created = client.create_recurring_run(**run, cron_expression=cron, no_catchup=True)
                page, id = "recurringrun", created.recurring_run_id
        url = self.host and f"{self.host.rstrip('/')}/#/{page}/details/{id}"
        return Submission(id=id, name=request.name, cron=cron, url=url)

    def status(self, id: str) -> RunStatus:
        with self._client() as client:
            run = client.get_run(id)
        if not run.run_id:
            raise _not_the_api(self.host)
        details = (run.run_details and run.run_details.task_details) or ()
        tasks = {each.display_name or "": _state_name(each.state) for each in details}
        error = (run.error and run.error.message) or ""
        return RunStatus(state=_state_name(run.state), tasks=self.spec.own_tasks(tasks), error=error)

    @contextlib.contextmanager
    def _client(self) -> Iterator["_Client"]:
        """Connects anew each time, since the credentials that kfp finds may end before a long run does."""
        with _silence_kfp(), _plain_errors(self.spec, self.host):
            yield _Client(
                host=self.host, existing_token=self.token, cookies=self.cookie, ssl_ca_cert=_authorities()
            )


def _authorities() -> str | None:
    """Returns the file of the certificate authorities to trust. kfp alone would know only the public ones."""
    named = os.environ.get("SSL_CERT_FILE") or os.environ.get("REQUESTS_CA_BUNDLE")
    return named or ssl.get_default_verify_paths().cafile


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


class _Client(kfp.Client):  # type: ignore[misc]
    """kfp's client, with a time limit on each request."""

    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        api = self._run_api.api_client  # All of the services share it.
        send = api.request

        def request(method: str, url: str, **given: Any) -> Any:
            seconds = _GET_SECONDS if method == "GET" else _POST_SECONDS
            return send(method, url, **given | {"_request_timeout": (seconds, seconds)})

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
def _plain_errors(spec: SpecFile, host: str | None) -> Iterator[None]:
    where = host or "the cluster of your kube config"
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
        raise UsageError(f"kfp cannot read {spec.path}: {problem} Compile it again here.") from None


def _message(problem: ApiException) -> str:
    try:
        return str(json.loads(problem.body)["message"])
    except (ValueError, TypeError, KeyError):
        return str(problem.reason)
