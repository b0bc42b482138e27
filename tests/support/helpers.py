"""Makes small image folders, runs the command, and reads what it wrote."""

import hashlib
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image


def card(width=60, height=40):
    """An image in which any flip, turn or swap of channels shows."""
    picture = Image.new("RGB", (width, height), (240, 200, 30))
    picture.paste((190, 30, 50), (0, 0, width // 2, height // 2))
    picture.paste((20, 150, 70), (width // 2, 0, width, height // 2))
    picture.paste((40, 60, 210), (0, height // 2, width // 2, height))
    return picture


def encode(picture, format, **options):
    file = io.BytesIO()
    picture.copy().save(file, format, **options)
    return file.getvalue()


def photo(key, size=(40, 32)):
    """A small JPEG of this width and height that is different for every key."""
    blotches = Image.frombytes("RGB", (5, 4), hashlib.shake_128(repr(key).encode()).digest(60))
    return encode(blotches.resize(size, Image.Resampling.BICUBIC), "JPEG", quality=92)


def lay(root, files):
    """Writes {path: bytes or text} below root. Given a list of paths, each gets its own photo."""
    contents = files if isinstance(files, dict) else {path: photo(path) for path in files}
    for path, content in contents.items():
        target = Path(root, path)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(root)


def cli(*args, **popen_options):
    """Runs the command in a process of its own. No call may end in a traceback."""
    command = [sys.executable, "-m", "imagerecords", *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **popen_options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def catalog(out):
    """The catalog's rows by path."""
    return {row["path"]: row for row in pq.read_table(Path(out, "catalog.parquet")).to_pylist()}


def written(out, column):
    """One column of the catalog's written rows, by path."""
    return {path: row[column] for path, row in catalog(out).items() if row["status"] == "written"}


def shard_bytes(out):
    return {str(path.relative_to(out)): path.read_bytes() for path in sorted(Path(out).glob("Split-*/*"))}


def examples(out, split="*", compression=None):
    """Every record as {key: list of values}, read by plain TensorFlow."""
    import tensorflow as tf

    found = []
    for shard in sorted(Path(out).glob(f"Split-{split}/*")):
        kind = compression or ("GZIP" if shard.suffix == ".gz" else "")
        for record in tf.data.TFRecordDataset(str(shard), kind).as_numpy_iterator():
            features = tf.train.Example.FromString(record).features.feature
            found.append({key: list(getattr(f, f.WhichOneof("kind")).value) for key, f in features.items()})
    return found


def difference(pixels, expected):
    """The mean absolute error, in 8-bit levels."""
    pixels, expected = np.asarray(pixels, float), np.asarray(expected, float)
    assert pixels.shape == expected.shape
    return np.abs(pixels - expected).mean()
