"""One conversion of arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from numpy.typing import NDArray

from imagerecords.api.conversion import log_warnings, run_job
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.errors import DataError, UsageError
from imagerecords.images.arrays import ArrayDecoder, as_pixels, parse_range, refuse_a_lone_image, states_alpha
from imagerecords.images.inventory import Inventory
from imagerecords.labels.arrays import ArrayLabels, paired, settle
from imagerecords.labels.files import Files
from imagerecords.labels.types import LABEL_TYPES, NoLabel
from imagerecords.labels.vocabulary import read_pinned
from imagerecords.options import Options
from imagerecords.options.declaration import declared
from imagerecords.options.labels import LabelOptions
from imagerecords.runners.progress import bar_if_watched
from imagerecords.show.info import displayable
from imagerecords.sources.packed import ArraySource
from imagerecords.stages.inputs import output_at
from imagerecords.stages.job import Job
from imagerecords.storage import PathLike
from imagerecords.wording import count

_FOR_FILES = {"split_from", "inspect", "cache_dir", "add_images", "image_column", "raw_pixels"}
_FOR_FILES |= declared(LabelOptions).keys() - {"classes", "task", "text_encoding"}


def write_arrays(
    images: Iterable[Any],
    labels: Iterable[Any] | None,
    out: PathLike,
    *,
    value_range: tuple[float, float] | None = None,
    names: Iterable[str] | None = None,
    groups: Iterable[Any] | None = None,
    columns: Mapping[str, Iterable[Any]] | None = None,
    **options: Any,
) -> DatasetInfo:
    """Turns arrays into a dataset of TFRecords in `out`, and describes it.

    By default each record holds the raw values with their type and shape, and reads back exactly. No channel
    of an array is then taken for alpha; `channels=4` says that the last is.

    Args:
        images: An array of images, or any iterable of them, each HxW or HxWxC. It is read once, and one
            image is held at a time. Heights and widths may differ.
        labels: For each image an integer, a string or a list of them, or a float for `task="regression"`.
            Integers from 0 on keep their numbers as ids. None goes with `task="unlabelled"`.
        out: As for `convert`.
        value_range: The values of black and of white. They are never guessed, so resizing or encoding
            needs them for any type but uint8 and bool.
        names: A name for each image, in place of its number.
        groups: For each image a value, such as its patient. Images with the same one stay in one split.
        columns: More values for each image, by name, kept as `image/meta/NAME`. A DataFrame will do.
        **options: Those of `convert`, except the ones that are about files and tables.

    Raises:
        UsageError: An option, a shape, a type or the number of labels is wrong.
        DataError: The values of the images or labels cannot make a dataset.
    """
    given = {"encoding": "raw"} | {name: v for name, v in options.items() if v is not None}
    asked, known_range = _checked(given, labels), parse_range(value_range)
    output = output_at(out, asked)
    refuse_a_lone_image(images)
    label_values: list[Any] = []
    stream = paired(images, labels, label_values)
    if not (head := list(islice(stream, 1))):
        raise DataError("There are no images: the iterable is empty, or was used up before.")
    first, arrays = as_pixels(head[0], 0), (as_pixels(image, index) for index, image in enumerate(stream, 1))
    changes = [] if asked.image.takes_values else _changes(given, asked, first)
    decoder = ArrayDecoder.of(first, known_range, changes, alpha=states_alpha(head[0]))
    if asked.image.takes_values:
        given = given if "deep_window" in given else {"window": known_range} | given
    elif not decoder.exact:
        given = {"channels": _channels(first, asked)} | given
    elif "dtype" in given:
        del given["dtype"]
    Options.from_mapping(given)  # Refuses a clash before the stream is used up.
    with output.claim():
        checked = (decoder.check(pixels, index) for index, pixels in enumerate(chain([first], arrays)))
        source = ArraySource(checked, output.spool)
        order: Sequence[int] = range(len(source))
        if names is not None:
            order = source.name(_in_order("names", names, order))
        reader, about_labels = _labels(source, [label_values[at] for at in order if label_values], asked)
        reader = replace(
            reader,
            groups=() if groups is None else _in_order("groups", groups, order),
            finds_groups=asked.splits.finds_groups,
            columns={} if columns is None else _columns_in_order(columns, order),
        )
        job = Job(
            source=source,
            output=output,
            options=Options.from_mapping(given | about_labels),
            progress=bar_if_watched(),
            decoder=decoder,
            is_strict=asked.run.max_bad is None,
            labels=reader,
        )
        dataset = run_job(job)
    return displayable(log_warnings(dataset), out)


def _in_order(what: str, values: Any, order: Sequence[int]) -> list[Any]:
    """Returns the value of each image in this order, and refuses too many or too few."""
    if isinstance(values, str | bytes | Mapping | set) or not isinstance(values, Iterable):
        raise UsageError(
            f"{what} cannot be a {type(values).__name__}. Give a list, with a value for each image."
        )
    images = len(order)
    listed = [each.numpy() if hasattr(each, "numpy") else each for each in islice(values, images + 1)]
    if len(listed) != images:
        found = f"more than {images:,}" if len(listed) > images else f"{len(listed):,}"
        raise UsageError(f"{what} has {found} values, for {count(images, 'image')}. Give one for each.")
    return [listed[at] for at in order]


def _columns_in_order(columns: Any, order: Sequence[int]) -> dict[str, list[Any]]:
    if not hasattr(columns, "items"):
        raise UsageError("columns takes values by name, as in {'age': [31, 47]}, or a DataFrame.")
    return {str(name): _in_order(f"The column {name!r}", cells, order) for name, cells in columns.items()}


def _checked(given: Mapping[str, Any], labels: object) -> Options:
    if unfit := sorted(_FOR_FILES & set(given)):
        raise UsageError(f"{unfit[0]}= is for files and tables, and means nothing for arrays. Leave it out.")
    # Exact storage takes types that a conversion of images does not.
    options = Options.from_mapping({name: value for name, value in given.items() if name != "dtype"})
    if options.splits.group_column:
        raise UsageError(
            "group_by= takes only 'near-duplicates' or 'none' here. Give each image's group as groups=."
        )
    if (labels is None) != options.labels.is_unlabelled:
        raise UsageError(
            "labels=None and task='unlabelled' go together. Give both, or a label for each image."
        )
    return options


def _changes(given: Mapping[str, Any], asked: Options, first: NDArray[Any]) -> list[str]:
    """Returns the options that make an image of each array, rather than store it exactly."""
    changes = [name for name in ("size", "channels") if name in given]
    if asked.image.encoding != "raw":
        changes.append("encoding")
    dtype = given.get("dtype", first.dtype)
    if not changes and first.dtype.name != getattr(dtype, "__name__", getattr(dtype, "name", dtype)):
        if first.dtype != "uint8":
            raise UsageError(f"Arrays keep their type, here {first.dtype.name}. For another, use astype.")
        changes.append("dtype")
    return changes


def _channels(first: NDArray[Any], asked: Options) -> int:
    """Returns as many channels as the arrays have, unless their alpha cannot or is not meant to stay."""
    channels, image = first.shape[2], asked.image
    if channels in (1, 3):
        return int(channels)
    flattened = image.encoding == "jpeg" or image.fill != Options().image.fill
    return 3 if flattened else 4


def _labels(source: ArraySource, values: list[Any], asked: Options) -> tuple[ArrayLabels, dict[str, Any]]:
    """Returns the reader of the labels, and the options that they settle."""
    if not values:
        return ArrayLabels([], NoLabel()), {}
    classes, task, names = asked.labels.classes, asked.labels.task, None
    if classes is not None:
        pinned = read_pinned(classes, Files(source, Inventory([], [], [], []), asked.labels))
        task, names = task or pinned.task, pinned.names
    labels = settle(values, LABEL_TYPES[task] if task else None, names)
    return labels, {"task": labels.type.task, "classes": classes or labels.classes}
