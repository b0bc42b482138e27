"""Writes records as other people's scripts do, runs `show`, and runs the code that it prints."""

import io
import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from click.testing import CliRunner
from PIL import Image

from imagerecords.cli import main


def serialize(row):
    example = tf.train.Example()
    for key, value in row.items():
        values = value if isinstance(value, list) else [value]
        kind = {bytes: "bytes_list", float: "float_list", int: "int64_list"}[type(values[0])]
        getattr(example.features.feature[key], kind).value.extend(values)
    return example.SerializeToString()


def write(path, rows, compression=""):
    """Each row is {key: value or list}, or a record's own bytes."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for row in rows:
            writer.write(row if isinstance(row, bytes) else serialize(row))
    return Path(path)


def viewed(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


def show(*args, status=0):
    done = CliRunner().invoke(main, ["show", *map(str, args)], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


def shown(*args, status=0):
    return json.JSONDecoder().raw_decode(show(*args, "--json", status=status))[0]


def run(code):
    variables = {}
    exec(code, variables)
    return list(variables["dataset"].as_numpy_iterator())


def comparable(element):
    if isinstance(element, dict):
        return [(key, comparable(each)) for key, each in sorted(element.items())]
    if isinstance(element, tuple):
        return [comparable(each) for each in element]
    array = np.asarray(element)
    return array.dtype.name, array.shape, array.tolist() if array.dtype == object else array.tobytes()


def assert_both_read(args, expected):
    """Both snippets, as the terminal has them, give exactly the expected elements, in any order."""
    found, text = shown(*args), show(*args)
    for code in (found["load"], found["tensorflow"]):
        assert code in text
        assert sorted(map(comparable, run(code))) == sorted(map(comparable, expected)), code
    return found
