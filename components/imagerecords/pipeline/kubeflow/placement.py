"""Where a task finds its artifacts and leaves them, so that Kubeflow's launcher can hand them on.

The launcher downloads a task's inputs to /minio, /s3 or /gcs, and uploads its outputs from there.
TensorFlow cannot open minio:// or s3://, so a task works on those copies unless its workers are remote.
"""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from imagerecords.storage import Location
from imagerecords.storage.folders import move_files

# This names the folder that holds the launcher's three, for running a task outside a pod.
PREFIX_VARIABLE = "IMAGERECORDS_LOCAL_COPIES"

_FOLDERS = {"minio": "minio", "s3": "s3", "gs": "gcs"}


class Placement:
    """Translates a task's artifacts, with any mention of one in another's metadata."""

    def __init__(self, paths: Mapping[str, str]) -> None:
        self.paths = paths

    def with_paths(self, artifacts: Any) -> Any:
        return _replace_paths(artifacts, self.paths)

    def with_uris(self, artifacts: Any) -> Any:
        return _replace_paths(artifacts, {path: uri for uri, path in self.paths.items()})

    def finish(self) -> None:
        """Does whatever the launcher will not do to bring the outputs to their URIs."""


class LocalCopies(Placement):
    def __init__(self, uris: Iterable[str]) -> None:
        prefix = os.environ.get(PREFIX_VARIABLE) or "/"
        parts = {uri: uri.partition("://") for uri in uris}
        super().__init__(
            {
                uri: os.path.join(prefix, _FOLDERS[scheme], rest)
                for uri, (scheme, _, rest) in parts.items()
                if scheme in _FOLDERS
            }
        )


class Staging(Placement):
    """Has each output written beside its URI, and then moves only the files there.

    TensorFlow marks each folder that it makes with an empty object, and so does Arrow when it deletes from
    one. The launcher would download such a marker as a file, and then fail on all that lies below it.
    """

    def __init__(self, uris: Iterable[str]) -> None:
        # The launcher lists by prefix, so this name must not start with the artifact's.
        parts = {uri: uri.rstrip("/").rpartition("/") for uri in uris}
        super().__init__({uri: f"{folder}/_unfinished-{name}" for uri, (folder, _, name) in parts.items()})

    def finish(self) -> None:
        for uri, path in self.paths.items():
            move_files(Location.of(path), Location.of(uri))


def _replace_paths(value: Any, folders: Mapping[str, str]) -> Any:
    """Returns parsed JSON in which each path that is in one of the folders has been moved."""
    if isinstance(value, dict):
        return {key: _replace_paths(item, folders) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_paths(item, folders) for item in value]
    if isinstance(value, str):
        for old, new in folders.items():
            if value == old or value.startswith(old.rstrip("/") + "/"):
                return new + value[len(old) :]
    return value
