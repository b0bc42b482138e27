"""Optional dependencies: the line that installs a missing one, and the public names that wait for one."""

import json
import os
import shlex
import string
import subprocess
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import quote, urlsplit

from imagerecords import own_process
from imagerecords.errors import UsageError

_TFX_HOSTS = " Not every host and Python can have it: see docs/installing.md."

# The modules that prove each extra is installed, what people call it, and what they should know first.
_EXTRAS = {
    "beam": (("apache_beam",), "Apache Beam", ""),
    "dicom": (("pydicom",), "pydicom, to read DICOM", ""),
    "kubeflow": (("kfp",), "the Kubeflow Pipelines SDK", _TFX_HOSTS),
    "onnx": (("tensorflow", "onnxruntime", "tf2onnx"), "the extra for ONNX", ""),
    "pretrained": (
        ("keras_hub", "huggingface_hub", "faiss", "cv2", "onnxruntime", "tf2onnx", "sklearn"),
        "the extra for pretrained models",
        "",
    ),
    "tensorflow": (("tensorflow",), "TensorFlow", ""),
    "tfx": (("tfx",), "TFX", _TFX_HOSTS),
}


def require(extra: str) -> None:
    """Raises a UsageError unless the extra is installed. It imports nothing heavy."""
    own_process.reveal_pandas()
    modules, name, caveat = _EXTRAS[extra]
    if not all(map(find_spec, modules)):
        raise UsageError(f"This needs {name}, which is not installed.{caveat} {_way_out(extra)}")


def require_for_models(extra: str) -> None:
    """Also asks for scikit-learn, which is in the extra, but does not come with a user's own TensorFlow."""
    require(extra)
    if not find_spec("sklearn"):
        raise UsageError(f"This needs scikit-learn, which is not installed. {_way_out(extra)}")


def _way_out(extra: str) -> str:
    """Says how to install the extra. It names a source, as the bare name would fetch anyone's package."""
    from importlib import metadata

    # The first may be the bare .egg-info of a checkout, which records no origin.
    found = (each for each in metadata.distributions(name="imagerecords") if each.read_text("INSTALLER"))
    installed = next(found, None)
    origin = installed.read_text("direct_url.json") if installed else None
    target = _target(origin, extra) if origin else None
    # The environments that uv makes have no pip.
    needs_uv = installed and (installed.read_text("INSTALLER") or "").strip() == "uv" and not find_spec("pip")
    python = sys.executable
    install = ["uv", "pip", "install", "--python", python] if needs_uv else [python, "-m", "pip", "install"]
    quoted = subprocess.list2cmdline if os.name == "nt" else shlex.join
    where = "" if target else ", in a clone of imagerecords,"
    return f"Install it{where} with: {quoted([*install, *(target or [f'.[{extra}]'])])}"


def _target(direct_url: str, extra: str) -> list[str] | None:
    """Returns the arguments that install the same source again, or None if it is gone."""
    from urllib.request import url2pathname

    origin = json.loads(direct_url)
    url = quote(origin["url"], safe=string.punctuation)  # pip records a git URL with its spaces bare.
    if url.startswith("file:"):
        path = url2pathname(urlsplit(url).path)
        if not os.path.exists(path):
            return None
        if origin.get("dir_info", {}).get("editable"):
            return ["--editable", f"{path}[{extra}]"]
    if checkout := origin.get("vcs_info"):
        url = f"{checkout['vcs']}+{url}@{checkout['commit_id']}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return [f"imagerecords[{extra}] @ {url}"]


def lazy_names(package: str, homes: Mapping[str, str], *needs: str) -> Callable[[str], Any]:
    """Makes a `__getattr__` for the package. `homes` gives each name's module, and `needs` are extras."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        for extra in needs:
            require(extra)
        return getattr(import_module(homes[name], package), name)

    return find
