"""The part of Kubeflow Pipelines' v2beta1 REST API that a submission uses, on loopback.

Requests are held to the models that are generated from the API's swagger file, and to the spec's protos.
"""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import kfp_server_api as models
from google.protobuf import json_format
from kfp.pipeline_spec import pipeline_spec_pb2

_RESOURCES = {
    "experiments": (models.V2beta1Experiment, "experiment_id"),
    "runs": (models.V2beta1Run, "run_id"),
    "recurringruns": (models.V2beta1RecurringRun, "recurring_run_id"),
}


def hide_clusters(monkeypatch, folder):
    """kfp must not find the user's cluster or credentials."""
    for name in list(os.environ):
        if name.startswith(("KF_PIPELINES_", "KUBERNETES_", "IMAGERECORDS_KUBEFLOW_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("KUBECONFIG", str(folder / "no kube config"))


class ApiServer(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.created = {name: [] for name in _RESOURCES}
        self.token = None
        # What each request for a run gets, in turn: its fields, an HTTP status, or nothing. The last stays.
        self.progress = [{"state": "SUCCEEDED"}]
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._serve(self._list)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._serve(lambda resource, query: self._create(resource, body))

    def _serve(self, handle):
        url = urlsplit(self.path)
        resource = url.path.removeprefix("/apis/v2beta1/")
        if url.path.startswith("/sign-in/"):
            self._answer(200, b"<html>Sign in</html>")
        elif self.server.token and self.headers["Authorization"] != f"Bearer {self.server.token}":
            self._answer(401, {"code": 16, "message": "Unauthenticated"})
        elif resource == "healthz":
            self._answer(200, {"multi_user": False})
        elif resource in [f"runs/{each['run_id']}" for each in self.server.created["runs"]]:
            self._tell_progress(resource.removeprefix("runs/"))
        elif resource not in _RESOURCES:
            self._answer(404, {"code": 5, "message": "Not Found"})
        else:
            try:
                self._answer(200, handle(resource, parse_qs(url.query)))
            except (ValueError, json_format.ParseError) as problem:
                self._answer(400, {"code": 3, "message": str(problem)})

    def _tell_progress(self, run_id):
        progress = self.server.progress
        step = progress.pop(0) if len(progress) > 1 else progress[0]
        if step is None:
            self.rfile.read()  # This ends when the client hangs up.
        elif isinstance(step, int):
            self._answer(step, {"message": "Not now"})
        else:
            _check_fields(step, models.V2beta1Run)
            self._answer(200, step | {"run_id": run_id})

    def _list(self, resource, query):
        (wanted,) = json.loads(query["filter"][0])["predicates"]
        found = [
            each for each in self.server.created[resource] if each[wanted["key"]] == wanted["stringValue"]
        ]
        return {resource: found, "total_size": len(found)}

    def _create(self, resource, body):
        model, id_field = _RESOURCES[resource]
        _check_fields(body, model)
        if resource != "experiments":
            self._check_run(body)
        if resource == "recurringruns" and "61" in body["trigger"]["cron_schedule"]["cron"].split():
            raise ValueError("Schedule cron is not a supported format")
        created = body | {id_field: f"{resource}-{len(self.server.created[resource]) + 1}"}
        self.server.created[resource].append(created)
        return created

    def _check_run(self, body):
        if body["experiment_id"] not in [
            each["experiment_id"] for each in self.server.created["experiments"]
        ]:
            raise ValueError("No such experiment")
        sent = body["pipeline_spec"]
        json_format.ParseDict(sent.get("platform_spec", {}), pipeline_spec_pb2.PlatformSpec())
        spec = json_format.ParseDict(sent.get("pipeline_spec", sent), pipeline_spec_pb2.PipelineSpec())
        if spec.schema_version != "2.1.0":
            raise ValueError("Only schema version 2.1.0 is supported")
        given, declared = body["runtime_config"].get("parameters", {}), spec.root.input_definitions.parameters
        required = {name for name, each in declared.items() if not each.HasField("default_value")}
        if not required <= set(given) <= set(declared):
            raise ValueError("The parameters do not match the spec")

    def _answer(self, status, body):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass


def _check_fields(body, model):
    types = {model.attribute_map[name]: kind for name, kind in model.openapi_types.items()}
    for field, value in body.items():
        if field not in types:
            raise ValueError(f"Unknown field {field}")
        if isinstance(value, dict) and hasattr(models, types[field]):
            _check_fields(value, getattr(models, types[field]))
