"""The task that takes the place of an Importer of s3:// or gs://, and copies the files into an artifact.

Kubeflow's own importer only names the folder. The next task's launcher then fails on any folder marker
in it, and Arrow, TensorFlow and the clouds' consoles all leave those.
"""

import json
import sys
from pathlib import Path

from imagerecords.errors import UsageError
from imagerecords.pipeline.kubeflow.entry import exit_status, local_copy
from imagerecords.pipeline.kubeflow.views import Json
from imagerecords.storage import Location
from imagerecords.storage.folders import copy_file, file_pairs


def copying_container(importer: Json, image: str) -> Json:
    """Returns the container that does the work of a spec's importer."""
    metadata = json.dumps(importer.get("metadata", {}), sort_keys=True)
    return {"image": image, "command": ["python", "-m", __spec__.name], "args": ["{{$}}", metadata]}


def _run(invocation: Json, metadata: Json) -> None:
    given, outputs = invocation["inputs"]["parameterValues"], invocation["outputs"]
    source, key = Location.of(given["artifact_uri"]), given["output_key"]
    uri = outputs["artifacts"][key]["artifacts"][0]["uri"]
    if not (pairs := file_pairs(source, Location.of(local_copy(uri)))):
        raise UsageError(f"There is nothing to import in {source}. Check the Importer's source_uri.")
    for file, copy in pairs:
        copy_file(file, copy)
    report = Path(outputs["outputFile"])
    report.parent.mkdir(parents=True, exist_ok=True)
    report.write_text(json.dumps({"artifacts": {key: {"artifacts": [{"uri": uri, "metadata": metadata}]}}}))


if __name__ == "__main__":
    sys.exit(exit_status(lambda: _run(*map(json.loads, sys.argv[1:]))))
