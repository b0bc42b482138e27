"""Reads NumPy's files of many images: an .npz as Keras and MedMNIST save it, or X.npy beside y.npy."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imagerecords import limits
from imagerecords.errors import DataError, ImageRecordsError
from imagerecords.images import encoding
from imagerecords.options import Options, split_names
from imagerecords.sources.packed import Pack, Row
from imagerecords.storage import Location
from imagerecords.wording import some

_ROLES = {"images": r"x|images?|imgs?|data|arr 0", "labels": r"y|labels?|targets?|arr 1"}


def role_of(name: str) -> tuple[str, str | None] | None:
    """Returns what an array holds and its split, if it has a name such as x_train or val_labels."""
    words = re.split(r"[-_ .]+", name.rpartition("/")[2].lower().removesuffix(".npy"))
    split = next(filter(None, map(split_names.well_known, words)), None)
    rest = " ".join(word for word in words if not split_names.well_known(word))
    return next(((role, split) for role, names in _ROLES.items() if re.fullmatch(names, rest)), None)


class ArraysPack(Pack):
    def __init__(self, root: Location, paths: Sequence[str], options: Options) -> None:
        super().__init__(options)
        self._root, self.files, self.description = root, paths, f"the arrays in {some(paths, 2)}"

    def rows(self) -> Iterator[tuple[Row, bytes, Sequence[bytes]]]:
        arrays, names = {}, []
        for name, array in self._arrays():
            names.append(name)
            if role := role_of(name):
                if role in arrays:
                    raise DataError(f"Several arrays in {self._root} hold what {name!r} does. Give one file.")
                arrays[role] = array
        if not (splits := [split for role, split in arrays if role == "images"]):
            raise DataError(
                f"None of the arrays {some(names)} is named as images are, such as x_train or images. Load "
                "them in Python, and give them to imagerecords.write_arrays."
            )
        for split in splits:
            images, labels = arrays["images", split], arrays.get(("labels", split))
            if images.ndim not in (3, 4) or (
                labels is not None and (labels.shape[:1] != images.shape[:1] or labels.ndim > 2)
            ):
                shapes = f"{images.shape}{'' if labels is None else f', and their labels {labels.shape}'}"
                raise DataError(
                    f"The images in {some(self.files, 2)} have the shape {shapes}. Reshape them to (N, "
                    "height, width) or (N, height, width, channels), with a label each. Save any masks as "
                    "images."
                )
            for number, pixels in enumerate(images):
                label = (
                    None if labels is None or not self._options.labels.wants_own_labels else labels[number]
                )
                place = f"{split}/{number:06}" if split else f"{number:06}"
                yield Row(place, None, split, _plain(label)), _as_file(pixels), ()

    def _arrays(self) -> Iterator[tuple[str, NDArray[Any]]]:
        """Nothing is ever unpickled, since that could run code."""
        for path in self.files:
            file = self._root / path
            try:
                with file.open_input() as opened:
                    if path.lower().endswith(".npy"):
                        yield path, np.load(opened, allow_pickle=False)
                        continue
                    with zipfile.ZipFile(opened) as archive:
                        sizes = [each.file_size for each in archive.infolist()]
                        limits.check_unpacked_size(sum(sizes), opened.size(), file)
                        for name in archive.namelist():
                            wanted = role_of(name) and np.load(archive.open(name), allow_pickle=False)
                            yield name.removesuffix(".npy"), np.empty(0) if wanted is None else wanted
            except ImageRecordsError:
                raise
            except Exception as problem:  # zipfile and NumPy's parser of headers raise all kinds.
                raise DataError(
                    f"{file} holds no plain arrays that can be read ({problem}). Save them again, as numbers "
                    "or text."
                ) from None


def _plain(label: Any) -> Any:
    value = (
        None if label is None else label.astype(str).tolist() if label.dtype.kind == "S" else label.tolist()
    )
    return tuple(value) if isinstance(value, list) else value


def _as_file(pixels: NDArray[Any]) -> bytes:
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.dtype == np.uint8 and pixels.shape[2] in (1, 3) and pixels.size:
        return encoding.png(np.ascontiguousarray(pixels))
    np.save(file := io.BytesIO(), pixels)
    return file.getvalue()
