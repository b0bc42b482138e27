"""Times a shuffled pass over small images, with Pillow on their files and with `records`."""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import imagerecords
from benchmarks.programs.turns import take_turns

images, dataset, rounds = sys.argv[1:]
paths, records = sorted(map(str, Path(images).glob("*/*"))), imagerecords.records(dataset, "train")
order = random.Random(0).sample(range(len(records)), len(records))


def files() -> Iterator[int]:
    for number in order:
        with Image.open(paths[number]) as image:
            yield int(np.asarray(image.convert("RGB")).size > 0)


def ours() -> Iterator[int]:
    return (int(records[number][0].size > 0) for number in order)


take_turns({"Pillow on the files": files, "`records`": ours}, int(rounds))
