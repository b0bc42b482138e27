"""`imagerecords.info`: the manifest, which a notebook displays with images."""

from collections.abc import Callable
from functools import partial
from typing import Any

from imagerecords.dataset import manifest
from imagerecords.storage import Location, PathLike


class DisplayableInfo(manifest.DatasetInfo):
    """A manifest that knows its folder. That is no field, so it compares, prints and pickles as any other."""

    __slots__ = ("_root",)
    _root: Location

    def __eq__(self, other: object) -> bool:
        return vars(self) == vars(other) if isinstance(other, manifest.DatasetInfo) else NotImplemented

    def __repr__(self) -> str:
        return repr(manifest.DatasetInfo(**vars(self)))

    def __reduce__(self) -> tuple[Callable[[], manifest.DatasetInfo], tuple[Any, ...]]:
        return partial(manifest.DatasetInfo, **vars(self)), ()

    def _repr_html_(self) -> str:
        from imagerecords.show.notebook import as_html

        # What `dataclasses.replace` makes has no folder.
        return as_html(self, getattr(self, "_root", None))


def info(path: PathLike) -> manifest.DatasetInfo:
    """Describes the finished dataset in a folder: its classes, splits, features and shards.

    A notebook displays the result as a summary with images, which are read only then.
    """
    root = manifest.dataset_root(path)  # A `Dataset` would import the image decoders.
    return displayable(manifest.info(root), root)


def displayable(dataset: manifest.DatasetInfo, root: "PathLike | Location") -> manifest.DatasetInfo:
    shown = DisplayableInfo(**vars(dataset))
    object.__setattr__(shown, "_root", Location.of(root))
    return shown
