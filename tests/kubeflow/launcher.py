"""Runs a compiled spec as Kubeflow's driver and launcher do, with a process or a container for each pod.

Every task gets empty local folders and a download of its inputs, and only the files at the URIs that it
reports are uploaded. Its variables, secrets, volumes and limits are those in the spec.
"""

import graphlib
import itertools
import json
import shutil
import uuid
from pathlib import Path

import yaml

from kubeflow import cluster

LOCAL_FOLDERS = {"minio": "minio", "s3": "s3", "gs": "gcs"}

_LOGS = {"artifactType": {"schemaTitle": "system.Artifact"}}


class Run:
    """`image` runs the commands: a `pod.Installation`, or a `container.Image`."""

    def __init__(self, spec_file, home, image, stores, parameters=None):
        self.spec, *platform = yaml.safe_load_all(Path(spec_file).read_text())
        self._pods = platform[0]["platforms"]["kubernetes"]["deploymentSpec"]["executors"] if platform else {}
        self.home, self.image, self.stores = home, image, stores
        self._id = uuid.uuid4()
        declared = self.spec["root"].get("inputDefinitions", {}).get("parameters", {})
        self.parameters = {name: each.get("defaultValue") for name, each in declared.items()}
        self.parameters |= parameters or {}
        self.tasks = self.spec["root"]["dag"]["tasks"]
        self.outputs, self.logs = {}, {}
        self._ids = itertools.count(1)

    def folder(self, task, output):
        """Returns a new download of an output."""
        target = self.home / "downloads" / str(next(self._ids)) / output
        return self.stores.download(self.outputs[task][output]["uri"], target)

    def run_all(self):
        needs = {name: task.get("dependentTasks", []) for name, task in self.tasks.items()}
        for name in graphlib.TopologicalSorter(needs).static_order():
            if done := self.run_task(name):
                assert done.returncode == 0, f"{name} failed:\n{done.stdout[-6000:]}"
                self.logs[name] = done.stdout
        return self

    def run_task(self, name):
        component = self.spec["components"][self.tasks[name]["componentRef"]["name"]]
        executor = self.spec["deploymentSpec"]["executors"][component["executorLabel"]]
        if "importer" in executor:
            (key,) = component["outputDefinitions"]["artifacts"]
            self.outputs[name] = {key: self._recorded(executor["importer"]["artifactUri"]["constant"], {})}
            return None
        disk = self.home / "pod"
        shutil.rmtree(disk, ignore_errors=True)
        (disk / "tmp/kfp_outputs").mkdir(parents=True)
        invocation = self._invocation(name, component, disk / "tmp/kfp_outputs/output_metadata.json")
        inputs, outputs = (_single(invocation[side]["artifacts"]) for side in ("inputs", "outputs"))
        for artifact in inputs.values():
            self.stores.download(artifact["uri"], _local(disk, artifact["uri"]))
        for artifact in outputs.values():
            _local(disk, artifact["uri"]).parent.mkdir(parents=True, exist_ok=True)
        _local(disk, outputs["executor-logs"]["uri"]).touch()

        container, config = executor["container"], self._pods.get(component["executorLabel"], {})
        done = self.image.run(
            [
                word.replace("{{$}}", json.dumps(invocation))
                for word in container["command"] + container["args"]
            ],
            disk,
            environment=self._environment(container, config),
            resources=container.get("resources", {}),
            mounts=[Path(each["mountPath"]) for each in config.get("pvcMount", [])],
        )
        if done.returncode == 0:
            reported = _single(json.loads(Path(invocation["outputs"]["outputFile"]).read_text())["artifacts"])
            self.outputs[name] = {}
            for key, artifact in outputs.items():
                merged = artifact | reported.get(key, {})
                self.stores.upload(_local(disk, merged["uri"]), merged["uri"])
                self.outputs[name][key] = self._recorded(merged["uri"], merged.get("metadata", {}))
        return done

    def _recorded(self, uri, metadata):
        """Returns an artifact as the driver reads it back from the metadata store: without its type."""
        return {
            "name": str(next(self._ids)),
            "uri": uri,
            "metadata": metadata,
            "type": {"instanceSchema": ""},
        }

    def _invocation(self, name, component, output_file):
        given = self.tasks[name].get("inputs", {})
        values = {
            key: each["runtimeValue"]["constant"]
            if "runtimeValue" in each
            else self.parameters[each["componentInputParameter"]]
            for key, each in given.get("parameters", {}).items()
        }
        sources = {key: each["taskOutputArtifact"] for key, each in given.get("artifacts", {}).items()}
        inputs = {key: self.outputs[s["producerTask"]][s["outputArtifactKey"]] for key, s in sources.items()}
        root = self.spec.get("defaultPipelineRoot", cluster.DEFAULT_ROOT)
        folder = f"{root}/{self.spec['pipelineInfo']['name']}/{self._id}/{name}"
        outputs = {
            key: {"uri": f"{folder}/{key}", "type": each["artifactType"]}
            for key, each in (component["outputDefinitions"]["artifacts"] | {"executor-logs": _LOGS}).items()
        }
        return {
            "inputs": {"parameterValues": values, "artifacts": _listed(inputs)},
            "outputs": {"artifacts": _listed(outputs), "outputFile": str(output_file)},
        }

    def _environment(self, container, config):
        given = {each["name"]: each["value"] for each in container.get("env", [])}
        if endpoint := given.get("AWS_ENDPOINT_URL"):
            assert endpoint == cluster.ENDPOINT, "The cluster has no such service."
            given["AWS_ENDPOINT_URL"] = self.stores.environment["AWS_ENDPOINT_URL"]
        for secret in config.get("secretAsEnv", []):
            values = cluster.SECRETS[secret["secretName"]]
            given |= {each["envVar"]: values[each["secretKey"]] for each in secret["keyToEnv"]}
        return {"STORAGE_EMULATOR_HOST": self.stores.environment["STORAGE_EMULATOR_HOST"]} | given


def _local(disk, uri):
    scheme, _, rest = uri.partition("://")
    return disk / LOCAL_FOLDERS[scheme] / rest


def _listed(artifacts):
    return {key: {"artifacts": [artifact]} for key, artifact in artifacts.items()}


def _single(artifacts):
    return {key: each["artifacts"][0] for key, each in artifacts.items()}
