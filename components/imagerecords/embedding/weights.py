"""Finds a backbone's files: in a folder, in Hugging Face's cache, or by downloading them."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import xxhash

from imagerecords.errors import DataError, UsageError
from imagerecords.storage import Location, local_cache
from imagerecords.storage.folders import copy_file
from imagerecords.streams import is_watched

_WEIGHTS = ("model*.safetensors", "model*.weights.h5")
_FILES = (*_WEIGHTS, "model*.json", "config.json", "preprocessor_config.json", "image_converter.json")
_SECONDS_TO_ANSWER = 10
# Raise this when an image's vector changes, as it would with another resize or pooling.
_METHOD = 2


@dataclass(frozen=True)
class Weights:
    name: str
    """What any machine can fetch them by: a name on the hub, or a folder's absolute path or URI."""
    digest: str

    @classmethod
    def of(cls, name: str) -> "Weights":
        name = folder.uri if (folder := folder_named(name)) else name
        return cls(name, _digest(_fetch(name)))

    @property
    def key(self) -> str:
        """Names what is computed from them: their vectors, and their exported graph."""
        return local_cache.cache_key(self.digest, _METHOD)

    def folder(self) -> Path:
        """Returns their folder on this machine. It refuses other weights that go by the same name."""
        if _digest(folder := _fetch(self.name)) != self.digest:
            raise UsageError(
                f"A worker has other weights for {self.name} than this machine. Copy the model to a folder "
                "that all can read, and give that as --backbone."
            )
        return folder


def folder_named(name: str) -> Location | None:
    """Returns the folder that a backbone's name stands for, or None if it is a name on the hub."""
    if name.startswith("hf://"):
        return None
    folder = Location.of(name)
    return folder if folder.is_remote or folder.exists() or name.startswith(("/", ".", "~")) else None


def local_digest(name: str) -> str | None:
    """Returns the digest of a folder on this machine, which TFX's cache would know by its name alone."""
    folder = folder_named(name)
    return Weights.of(name).digest if folder and not folder.is_remote and folder.exists() else None


def _fetch(name: str) -> Path:
    if not (folder := folder_named(name)):
        return _from_hub(name)
    if not (folder.is_folder() and _is_whole(folder)):
        raise UsageError(
            f"--backbone {name} is no folder with a model. It needs config.json, and model.safetensors or "
            "model.weights.h5, as `hf download NAME --local-dir FOLDER` leaves them."
        )
    return _copy_here(folder) if folder.is_remote else Path(folder.path)


def _files(folder: Location, patterns: tuple[str, ...] = _FILES) -> list[Location]:
    names = sorted(child.name for child in folder.children())
    return [folder / name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]


def _is_whole(folder: Location) -> bool:
    return (folder / "config.json").exists() and bool(_files(folder, _WEIGHTS))


def _digest(folder: Path) -> str:
    digest = xxhash.xxh3_128()
    for block in (block for file in _files(Location.of(folder)) for block in file.blocks()):
        digest.update(block)
    return digest.hexdigest()


def _copy_here(folder: Location) -> Path:
    files = _files(folder)
    stamps = [(file.uri, (status := file.stat()).size, status.mtime_ns) for file in files]
    copy = local_cache.local_folder("backbones") / local_cache.cache_key(stamps)[:24]
    for file in files:
        if not (copy / file.name).exists():
            copy_file(file, copy / file.name)
    return Path(copy.path)


def _from_hub(name: str) -> Path:
    import huggingface_hub as hub

    # Keras publishes each of its presets there too.
    repository = name.removeprefix("hf://") if "/" in name else f"keras/{name}"
    with suppress(OSError, ValueError):
        cached = hub.snapshot_download(repository, allow_patterns=list(_FILES), local_files_only=True)
        if _is_whole(Location.of(cached)):
            return Path(cached)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # It would warn of a missing token.
    if not is_watched():
        hub.utils.disable_progress_bars()
    try:
        # The download itself would try again for minutes, where there is no network.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, "config.json"), timeout=_SECONDS_TO_ANSWER)
        folder = hub.snapshot_download(repository, allow_patterns=list(_FILES))
    except Exception as problem:  # The hub's client lets through whatever its HTTP library raises.
        status = getattr(getattr(problem, "response", None), "status_code", None)
        if status in (401, 403, 404) or type(problem).__name__ == "HFValidationError":
            raise UsageError(
                f"--backbone {name} is no folder here, and Hugging Face serves no model {repository}. Check "
                "the name; for a private model, set HF_TOKEN."
            ) from None
        cause = (str(problem).strip().splitlines() or [type(problem).__name__])[0].rstrip(".")
        raise DataError(
            f"Cannot download {repository} from Hugging Face ({cause:.200}). On a machine with a network, "
            f"run `hf download {repository} --local-dir FOLDER`; then copy the folder, and give --backbone "
            "FOLDER."
        ) from None
    if not _is_whole(Location.of(folder)):
        raise UsageError(f"{repository} has no weights that KerasHub reads. Give a model with safetensors.")
    return Path(folder)
