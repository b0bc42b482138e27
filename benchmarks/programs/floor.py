"""The least that a checking converter can do: read, hash, decode and write, once, on all cores."""

import hashlib
import multiprocessing
import os
import sys
from collections.abc import Callable

import numpy as np
import simplejpeg

from benchmarks.programs.common import OUT, labelled_files


def checked(data: bytes) -> bytes:
    simplejpeg.decode_jpeg(data, "GRAY", min_height=1, min_width=1, min_factor=8)
    return data


def shrinking() -> Callable[[bytes], np.ndarray]:
    import cykooz_resizer as cykooz

    resizer, target = cykooz.Resizer(), cykooz.ImageData(224, 224, cykooz.PixelType.U8x3)
    how = cykooz.ResizeOptions(cykooz.ResizeAlg.convolution(cykooz.FilterType.bilinear))

    def shrunk(data: bytes) -> np.ndarray:
        pixels = simplejpeg.decode_jpeg(data)
        height, width, _ = pixels.shape
        resizer.resize(cykooz.ImageData(width, height, cykooz.PixelType.U8x3, pixels.tobytes()), target, how)
        return np.frombuffer(target.get_buffer(), np.uint8).reshape(224, 224, 3)

    return shrunk


def encoded(pixels: np.ndarray) -> bytes:
    return bytes(simplejpeg.encode_jpeg(pixels, 90, colorsubsampling="420"))


def keep_buffers() -> None:
    bytes(16 << 20)  # Once it has freed so large a block, glibc keeps pixel buffers for the next picture.


def work(paths: list[str]) -> None:
    shrunk = shrinking() if sys.argv[1] == "resize" else None
    with open(OUT / os.path.basename(paths[0]), "wb") as out:
        for path in paths:
            with open(path, "rb") as file:
                data = file.read()
            hashlib.sha256(data).digest()
            out.write(encoded(shrunk(data)) if shrunk else checked(data))


if __name__ == "__main__":
    keep_buffers()
    files = [path for path, _ in labelled_files()]
    with multiprocessing.Pool() as pool:
        pool.map(work, [files[start : start + 100] for start in range(0, len(files), 100)], chunksize=1)
