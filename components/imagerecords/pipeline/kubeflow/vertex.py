"""Sends a compiled spec to Vertex AI Pipelines.

This uses Google's plain API clients. Its PipelineJob class would also make a missing bucket, and give the
tasks too few permissions on it.
"""

import contextlib
import re
import warnings
from collections.abc import Iterator
from typing import Any

from google.protobuf import json_format

from imagerecords.errors import DataError, UsageError
from imagerecords.pipeline.kubeflow.runs import Client, Request, RunStatus, Submission

with warnings.catch_warnings():
    # Google's packages warn of the versions of Python and of each other that TFX has chosen.
    warnings.simplefilter("ignore", FutureWarning)
    import google.auth
    from google.api_core.exceptions import GoogleAPICallError
    from google.auth.exceptions import GoogleAuthError, TransportError
    from google.cloud import aiplatform_v1
    from google.oauth2.credentials import Credentials

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_TIMEOUT_SECONDS = 120
_SIGNING_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
_ADVICE = {
    403: " You need roles/aiplatform.user on the project, and roles/iam.serviceAccountUser on the account "
    "that the tasks run as.",
    404: " Check --project and --region.",
}


class VertexClient(Client):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        spec, region = request.spec, request.region
        if len(spec.documents) > 1 or not (spec.root or "").startswith("gs://"):
            raise UsageError(
                f"Vertex cannot run {spec.path}. Compile it with --platform vertex --root gs://BUCKET/FOLDER."
            )
        # The region becomes a part of the name of the host that gets the credentials.
        if not re.fullmatch(r"[a-z]+-[a-z]+\d+", region or ""):
            raise UsageError("Vertex needs a region, and not a zone. Give one, as in --region europe-west4.")
        self._host = (request.host or f"https://{region}-aiplatform.googleapis.com").rstrip("/")
        with self._plain_errors():
            credentials, own_project = _credentials(request.token)
        self._project = request.project or own_project
        if not self._project:
            raise UsageError("The credentials name no Google Cloud project. Give --project.")
        self._connection: dict[str, Any] = {
            "credentials": credentials,
            "transport": "rest",
            "client_options": {"api_endpoint": self._host},
        }
        self._jobs = aiplatform_v1.PipelineServiceClient(**self._connection)

    def submit(self) -> Submission:
        request = self.request
        parent = f"projects/{self._project}/locations/{request.region}"
        job = aiplatform_v1.PipelineJob(display_name=request.name, service_account=request.service_account)
        raw = aiplatform_v1.PipelineJob.pb(job)
        raw.pipeline_spec.update(request.spec.documents[0])
        raw.runtime_config.gcs_output_directory = request.spec.root
        for name, value in request.arguments.items():
            json_format.ParseDict(value, raw.runtime_config.parameter_values[name])
        creation = aiplatform_v1.CreatePipelineJobRequest(parent=parent, pipeline_job=job)
        with self._plain_errors():
            if request.cron is None:
                page, id = "runs", self._jobs.create_pipeline_job(creation, timeout=_TIMEOUT_SECONDS).name
            else:
                page, id = "schedules", self._schedule(creation, request.cron)
        if not id:
            raise UsageError(f"{self._host} did not answer as Vertex does. Check --host.")
        url = (
            f"https://console.cloud.google.com/vertex-ai/locations/{request.region}/pipelines/{page}/"
            f"{id.rpartition('/')[2]}?project={self._project}"
        )
        return Submission(id=id, name=request.name, cron=request.cron, url=url)

    def status(self, id: str) -> RunStatus:
        with self._plain_errors():
            job = self._jobs.get_pipeline_job(name=id, timeout=_TIMEOUT_SECONDS)
        tasks = {each.task_name: _state_name(each.state) for each in job.job_detail.task_details}
        return RunStatus(
            state=_state_name(job.state), tasks=self.request.spec.own_tasks(tasks), error=job.error.message
        )

    def _schedule(self, creation: aiplatform_v1.CreatePipelineJobRequest, cron: str) -> str:
        if len(re.sub(r"^(CRON_)?TZ=\S+", "", cron).split()) != 5:
            raise UsageError(
                f"--cron cannot be {cron!r} on Vertex: give five fields, as in '0 3 * * *' for 03:00 daily."
            )
        schedule = aiplatform_v1.Schedule(
            display_name=self.request.name,
            cron=cron,
            create_pipeline_job_request=creation,
            max_concurrent_run_count=1,  # This limits only the requests that start runs.
            max_concurrent_active_run_count=1,
        )
        client = aiplatform_v1.ScheduleServiceClient(**self._connection)
        made = client.create_schedule(parent=creation.parent, schedule=schedule, timeout=_TIMEOUT_SECONDS)
        return str(made.name)

    @contextlib.contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except GoogleAPICallError as problem:
            code = int(problem.code or 500)
            # Google's client puts the request's method and address before the server's words.
            words = re.sub(r"^[A-Z]+ http\S+: ", "", problem.message).rstrip(".")
            advice = f" {_SIGNING_IN}" if code == 401 else _ADVICE.get(code, "")
            kind = UsageError if 400 <= code < 500 else DataError
            raise kind(f"Vertex answered {code}: {words}.{advice}") from None
        except (TransportError, OSError) as problem:
            raise UsageError(
                f"Cannot reach {self._host}: {problem}. Check --region and the network."
            ) from None
        except GoogleAuthError as problem:
            raise UsageError(f"Cannot sign in to Google Cloud: {problem.args[0]} {_SIGNING_IN}") from None
        except json_format.ParseError:
            raise UsageError(f"{self._host} did not answer as Vertex does. Check --host.") from None


def _credentials(token: str | None) -> tuple[Any, str | None]:
    """Returns the credentials, and the project that goes with them."""
    if token:
        return Credentials(token), None  # type: ignore[no-untyped-call, unused-ignore]
    return google.auth.default([_SCOPE])  # type: ignore[no-untyped-call, no-any-return, unused-ignore]


def _state_name(state: Any) -> str:
    """Returns a state's name. One that is newer than the client comes as a number."""
    return str(getattr(state, "name", state)).removeprefix("PIPELINE_STATE_").lower()
