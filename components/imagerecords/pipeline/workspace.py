"""Where a local pipeline finds its images and keeps its files. It needs no TFX, so it fails fast."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from imagerecords.checks import baseline
from imagerecords.errors import UsageError
from imagerecords.options import Options
from imagerecords.pipeline.settings import Settings, check_outputs_apart
from imagerecords.serving import SAVED_MODEL
from imagerecords.stages.output import refuse_within_dataset
from imagerecords.storage import Location, permissions

# TFX globs the paths of artifacts without escaping them.
_PATTERN_CHARACTER = re.compile(r"[*?\[\\]")
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_DARKEST_INK = 16


def prepare_workspace(settings: Settings, options: Options) -> Settings:
    """Checks the paths, makes the root, and writes the sample digits there if no images are named.

    Returns the settings with the full paths of the images, the root and the folder for models.
    """
    policy, training = settings.policy, settings.training
    if policy.save_baseline:
        inputs = map(Location.of, filter(None, (settings.images, *options.inputs.add_images)))
        refuse_within_dataset(Location.of(policy.save_baseline), "--save-baseline", inputs)
        baseline.check_will_save(policy.save_baseline, options)
    root = _local_root(settings.root)
    images = Location.of(settings.images or root / "sample-digits")
    if settings.images and not images.exists():
        raise UsageError(f"There is no folder {images}. Give the folder or archive that holds the images.")
    check_outputs_apart(settings, options)
    # A model of the sample digits must never take the place of the user's own.
    serving = Location.of(training.push_to or root / ("serving" if settings.images else "sample-serving"))
    if training.train and (serving / SAVED_MODEL).exists():
        raise UsageError(f"{serving} is itself a model. Give --push-to the folder of the numbered versions.")
    if policy.baseline:
        baseline.read_profile(Location.of(policy.baseline))
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as problem:
        raise UsageError(f"Cannot make the folder {root}: {problem.strerror}. Give another --root.") from None
    permissions.probe(Location.of(root), "--root")
    if training.train:
        permissions.probe(serving, "--push-to", deletes=False)
        training = replace(training, push_to=serving.uri)
    if not settings.images:
        write_digits(Path(images.path))
    return replace(settings, images=images.uri, root=str(root), training=training)


def _local_root(given: str) -> Path:
    scheme = _SCHEME.match(given)
    if scheme and scheme[1] != "file":
        why = f"TFX cannot reach {scheme[0]}"
        if scheme[1] == "gs":
            why = "its metadata is an SQLite file below the root"
        raise UsageError(
            f"The root of a local pipeline cannot be {given}: {why}. Give --root a local or mounted folder; "
            "IMAGES, label files and baselines may stay in a store. To write a dataset to a store, use "
            "`imagerecords convert`, and for a whole pipeline there, `imagerecords compile`."
        )
    root = Path(Location.of(given).path)
    if character := _PATTERN_CHARACTER.search(str(root)):
        raise UsageError(f"TFX would read the '{character[0]}' in {root} as a pattern. Give another --root.")
    return root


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
