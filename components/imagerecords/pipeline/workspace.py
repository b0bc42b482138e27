"""Where a local pipeline finds its images and keeps its files. It needs no TFX, so it fails fast."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from imagerecords.checks import baseline
from imagerecords.errors import UsageError
from imagerecords.options import Options
from imagerecords.pipeline.settings import Settings, check_outputs_apart
from imagerecords.serving import SAVED_MODEL
from imagerecords.storage import Location, permissions

# TFX globs the paths of artifacts without escaping them.
_PATTERN_CHARACTER = re.compile(r"[*?\[\\]")
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_DARKEST_INK = 16


@dataclass(frozen=True)
class Workspace:
    images: str
    """A path or a URI."""
    root: Path
    serving: str | None
    """The folder that models are pushed to, if any is trained."""

    @property
    def metadata(self) -> Path:
        return self.root / "metadata.sqlite"

    @property
    def log(self) -> Path:
        return self.root / "run.log"


def prepare_workspace(settings: Settings, options: Options) -> Workspace:
    """Checks the paths, makes the root, and writes the sample digits there if no images are named."""
    root = _local_root(settings.root)
    if character := _PATTERN_CHARACTER.search(str(root)):
        raise UsageError(f"TFX would read the '{character[0]}' in {root} as a pattern. Give another --root.")
    digits = root / "sample-digits"
    images = str(digits) if settings.images is None else _images_uri(settings.images)
    check_outputs_apart(settings, options)
    serving = _serving_uri(settings, root) if settings.training.train else None
    if settings.validation.baseline:
        baseline.read_profile(Location.of(settings.validation.baseline))
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as problem:
        raise UsageError(f"Cannot make the folder {root}: {problem.strerror}. Give another --root.") from None
    permissions.probe(Location.of(root), "--root")
    if serving:
        permissions.probe(Location.of(serving), "--push-to", deletes=False)
    if settings.images is None:
        write_digits(digits)
    return Workspace(images, root, serving)


def _local_root(given: str) -> Path:
    scheme = _SCHEME.match(given)
    if scheme and scheme[1] != "file":
        why = (
            "its metadata is an SQLite file below the root"
            if scheme[1] == "gs"
            else f"TFX cannot reach {scheme[0]}"
        )
        raise UsageError(
            f"The root of a local pipeline cannot be {given}: {why}. Give --root a local or mounted folder; "
            "IMAGES, label files and baselines may stay in a store. To write a dataset to a store, use "
            "`imagerecords convert`, and for a whole pipeline there, `imagerecords compile`."
        )
    return Path(Location.of(given).path)


def _images_uri(given: str) -> str:
    images = Location.of(given)
    if not images.exists():
        raise UsageError(f"There is no folder {images}. Give the folder or archive that holds the images.")
    return images.uri


def _serving_uri(settings: Settings, root: Path) -> str:
    # A model of the sample digits must never take the place of the user's own.
    default = root / ("sample-serving" if settings.images is None else "serving")
    folder = Location.of(settings.training.push_to or default)
    if (folder / SAVED_MODEL).exists():
        raise UsageError(f"{folder} is itself a model. Give --push-to the folder of the numbered versions.")
    return folder.uri


def write_digits(folder: Path) -> None:
    """Writes scikit-learn's 1,797 digits as grey 8x8 PNGs in ten class folders, unless `folder` exists.

    The folder appears whole or not at all, and is never rewritten, so TFX's cache stays valid.
    """
    if folder.exists():
        return
    from sklearn.datasets import load_digits  # It is slow, and only the first run needs it.

    digits = load_digits()
    images = np.rint(digits.images * (255 / _DARKEST_INK)).astype(np.uint8)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        draft = Path(scratch, folder.name)
        for number, (pixels, digit) in enumerate(zip(images, digits.target, strict=True)):
            path = draft / str(digit) / f"{number:04}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(path)
        draft.rename(folder)
