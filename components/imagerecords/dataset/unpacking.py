"""Reads files that hold many images as the input of a conversion: datasets, anyone's records, or arrays."""

import io
import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imagerecords import limits
from imagerecords.dataset import catalog
from imagerecords.dataset.example import Example, parse_example
from imagerecords.dataset.features import EDGES, META_PREFIX, STANDARD
from imagerecords.dataset.foreign import files as record_files
from imagerecords.dataset.foreign.hints import Hints, hints_from_options
from imagerecords.dataset.foreign.inference import infer_layout, is_text
from imagerecords.dataset.foreign.sample import Sample, first_records
from imagerecords.dataset.layout import Layout, box_fault, values_at
from imagerecords.dataset.objects import Objects
from imagerecords.dataset.opening import Dataset, not_intact
from imagerecords.dataset.tfrecord import Damage, RecordFile
from imagerecords.errors import DataError, ImageRecordsError, UsageError
from imagerecords.images import encoding
from imagerecords.images.decoders.npy import with_named_bands
from imagerecords.images.thumbnails import raw_values
from imagerecords.images.types import COLOUR_BANDS, numbered_bands
from imagerecords.options import Options, split_names
from imagerecords.options.labels import UNLABELLED
from imagerecords.options.splits import is_patient_column
from imagerecords.reasons import Reason, Verdict
from imagerecords.sources.packed import Pack, PackedObject, Row, plain_path
from imagerecords.storage import Location
from imagerecords.wording import count, some

_Unpacked = tuple[Row, bytes, Sequence[bytes]]
_ARRAY_ROLES = {"images": r"x|images?|imgs?|data|arr 0", "labels": r"y|labels?|targets?|arr 1"}


class DatasetPack(Pack):
    has_names = True

    def __init__(self, root: Location, files: Sequence[str], options: Options) -> None:
        super().__init__(options)
        self._dataset, self.files = Dataset.open(root), frozenset(files)
        self._info = self._dataset.info
        self.task, self.class_names, self.description = self._info.task, self._info.class_names, "a dataset"
        kept = [role for role in self._info.features if role.startswith(META_PREFIX)]
        self._catalog = self._dataset.catalog(["path", "group", *kept])
        self.kept = {role.removeprefix(META_PREFIX): self._catalog[role].type for role in kept}
        if options.labels.label_column and not options.labels.labels:
            raise UsageError(f"{root} is a dataset, which has one label. Leave --label-column out.")
        self._take_groups_for(options.splits.group_column, options)
        for name in options.own_columns:
            is_only_grouped_by = name in self.replaced_columns and name not in options.labels.keep_column
            if name not in self.kept and not is_only_grouped_by:
                raise UsageError(f"{root} keeps no column {name!r}. Give a table that has it with --labels.")
        if (folds := self._info.options.get("folds")) and not options.splits.folds:
            self.warnings.append(
                f"The folds of {root.name} do not carry over. Give --folds {folds} to assign them anew."
            )
        if options.splits.split and not options.splits.resplit and len(self._info.splits) > 1:
            self.warnings.append(
                f"--split divides only the train split of {root.name}. --resplit pools them all first."
            )

    def _take_groups_for(self, column: str | None, options: Options) -> None:
        groups, earlier = self._catalog["group"], self._info.options.get("group_by")
        is_lacking = column in options.own_columns and column not in self.kept
        if column and is_lacking and groups.null_count < len(groups) and earlier in (column, None):
            self.replaced_columns = (column,)
            if earlier is None:
                self.warnings.append(
                    f"{self._dataset.root.name} keeps no column {column!r}, so its own groups were taken."
                )

    def check_complete(self, root: Location, *, is_lone_file: bool) -> None:
        dataset = self._dataset
        if problems := dataset.shard_problems(dataset.shards(), sizes_only=True) | dataset.catalog_problems():
            raise not_intact(dataset.root, problems)

    def rows(self) -> Iterator[_Unpacked]:
        paths, groups = (catalog.column(self._catalog, name) for name in ("path", "group"))
        places = {path: at for at, path in enumerate(paths)}
        kept = {name: self._catalog[META_PREFIX + name].to_pylist() for name in self.kept}
        object_names = self._object_names() if self._options.labels.corrections else {}
        for split in self._info.splits:
            layout = Layout.of_split(self._info, split)
            for shard in self._dataset.shards(split):
                for example in map(parse_example, self._dataset.records(shard)):
                    name = layout.values(example, "filename")[0].decode()
                    if (at := places.get(name)) is None:
                        problems = {shard.path: "it holds images that the catalog lacks"}
                        raise not_intact(self._dataset.root, problems)
                    cells = {column: cells[at] for column, cells in kept.items()}
                    row = Row(name, name, split, _own_label(example, layout), groups[at], cells)
                    if at in object_names:
                        row = row._replace(object_names=object_names[at])
                    ids = layout.values(example, "label") if layout.has_boxes else []
                    yield _unpack(example, layout, row, [self._info.class_names[each - 1] for each in ids])

    def _object_names(self) -> dict[int, list[str]]:
        """Returns the names that a review of this dataset gives the objects of each row of its catalog."""
        table, names = self._dataset.catalog(), defaultdict(list)
        objects = Objects.of(table, catalog.live_rows(table))
        for row, name in zip(objects.rows.tolist(), objects.names(table), strict=True):
            names[row].append(name)
        return names


def _own_label(example: Example, layout: Layout) -> tuple[str, ...] | None:
    if layout.annotation_roles or not layout.labelled:
        return None
    return tuple(map(_as_text, layout.values(example, "text") or layout.values(example, "target")))


class RecordsPack(Pack):
    """Anyone's TFRecords. Each split has its own layout."""

    def __init__(
        self, files: Mapping[str, RecordFile], options: Options, splits: Mapping[str, str] | None = None
    ) -> None:
        """Without `splits`, the names of the files give them."""
        super().__init__(options)
        self.files, self._cells = files, options.own_columns
        self._people: list[str] = []
        self._by_split: dict[str | None, dict[str, RecordFile]] = defaultdict(dict)
        for path, file in files.items():
            self._by_split[splits[path] if splits else record_files.split_of(file.location)][path] = file
        self.check_splits({path: split for split, paths in self._by_split.items() for path in paths})
        self._layouts: dict[str | None, tuple[Layout, str | None]] = {}
        hints = hints_from_options(options)
        self._classes: dict[tuple[str | None, int, str], list[str]] = {}
        """By split, id and name: the one list that all rows of a class have as their label."""
        for split in sorted(self._by_split, key=lambda split: split != split_names.TRAIN):
            own = list(self._by_split[split].values())
            if records := first_records(own, lambda _: None):  # A file that is cut short may be rescued.
                self._layouts[split] = self._layout(Sample.of(own, records), hints)
        labelled = [layout for layout, _ in self._layouts.values() if layout.labelled]
        self.task = next((each.task for each in labelled if each.annotation_roles), None)
        if not labelled and options.labels.wants_own_labels:
            self.task = UNLABELLED
        self.class_names = list(labelled[0].listed_names) if labelled else []
        self.has_names = bool(labelled) and all(
            STANDARD["text"].key in each.features or (each.listed_names and not each.annotation_roles)
            for each in labelled
        )
        source = f", with labels from {labelled[0].label.key!r}" if labelled and labelled[0].label else ""
        self.description = f"{count(len(files), 'TFRecord file')}{source}"

    def _layout(self, sample: Sample, hints: Hints) -> tuple[Layout, str | None]:
        """Returns a split's layout, and the key of its names. A later split may lack the label."""
        if self._layouts:
            label = next(iter(self._layouts.values()))[0].label
            if not label or label.key not in sample.features:
                hints = hints.with_key("label", None)
        path_column = None if self._options.labels.labels else self._options.labels.path_column
        self._people += [key for key in sample.features if is_patient_column(key) and key not in self._people]
        for key in filter(None, (*self._cells, path_column)):
            sample.check_key(key, "Give one of them.")
        return infer_layout(sample, hints).require(), path_column or _name_key(sample)

    def rows(self) -> Iterator[_Unpacked]:
        ids = {name: number for number, name in enumerate(self.class_names)}
        for split, files in self._by_split.items():
            for path, file in files.items():
                number = 0
                try:
                    for number, record in enumerate(file.records(), 1):
                        yield self._row(record, Row(f"{plain_path(path)}#{number}", None, split), ids)
                except Damage as damage:
                    detail = f"only its first {count(number, 'record')} can be read"
                    self.damaged[path] = Verdict(Reason.DAMAGED, detail)
                    self.report_loss(str(damage).rpartition(" Restore")[0])
            if split and split not in self._layouts and not self.damaged.keys() & files:
                self.report_loss(f"The split {split!r} has no records in {some(files, 3)}.")
        self._tell_namesakes_apart(ids)
        self.class_names = sorted(ids, key=lambda name: (ids[name], name))

    def _tell_namesakes_apart(self, ids: dict[str, int]) -> None:
        """Adds its id to each name that two classes of one split share, in the labels that rows hold."""
        uses = Counter((split, name) for split, _, name in self._classes)
        shared = {name for (_, name), times in uses.items() if times > 1}
        for (_, number, name), label in self._classes.items():
            if name in shared:
                label[0] = f"{name} ({number})"
                ids.pop(name, None)
                ids[label[0]] = number

    def _row(self, record: bytes, row: Row, ids: dict[str, int]) -> _Unpacked:
        layout, name_key = self._layouts[row.split]
        try:
            example = parse_example(record)
            name = values_at(example, name_key) if name_key else []
            row = row._replace(
                name=_as_text(name[0]) if name else None,
                cells={key: _cell(values_at(example, key)) for key in (*self._cells, *self._people)},
            )
            labels, texts = layout.values(example, "label"), layout.values(example, "text")
            if not (layout.annotation_roles or layout.listed_names):
                texts = values_at(example, STANDARD["text"].key)
            texts = list(map(_as_text, texts))
            if layout.annotation_roles:
                texts = texts if len(texts) == len(labels) else list(map(str, labels))
                ids |= zip(texts, labels, strict=True)
                return _unpack(example, layout, row, texts)
            label: Any = None
            if self.has_names and layout.labelled:
                labels = np.flatnonzero(labels).tolist() if layout.label_encoding == "one-hot" else labels
                ids |= zip(texts, labels, strict=False)
                label = tuple(texts) if texts or not labels else None
                if len(texts) == len(labels) == 1:
                    label = self._classes.setdefault((row.split, labels[0], texts[0]), texts)
            elif layout.label and layout.label.key in example:
                label = _cell(labels) if layout.label.length == 1 else list(map(_plain, labels))
            return _unpack(example, layout, row._replace(label=label), [])
        except (ValueError, IndexError, TypeError) as problem:
            verdict = Verdict(Reason.DAMAGED, f"its record is unlike the first ones: {problem}")
            return row._replace(verdict=verdict), b"", ()


def _unpack(example: Example, layout: Layout, row: Row, names: Sequence[str]) -> _Unpacked:
    """Returns the row with any objects, its image as a file, and masks. `names` are the objects' classes."""
    values = partial(layout.values, example)
    if roles := {role: values(role) for role in layout.annotation_roles}:
        if layout.has_boxes and (fault := box_fault(roles)):
            return row._replace(verdict=Verdict(Reason.BAD_ANNOTATION, fault)), b"", ()
        row = row._replace(objects=[_object(values, at, name) for at, name in enumerate(names)])
    return row, _image_file(example, layout), roles.get("mask", ())


def _object(values: Callable[[str], list[Any]], at: int, name: str) -> PackedObject:
    box = tuple(values(edge)[at] for edge in EDGES)
    [area] = values("area")[at : at + 1] or [None]
    is_crowd, difficult = (any(values(role)[at : at + 1]) for role in ("is_crowd", "difficult"))
    return PackedObject(name, box, area or None, is_crowd, difficult)


def _image_file(example: Example, layout: Layout) -> bytes:
    image, data = layout.image, bytes(layout.values(example, "image")[0])
    if not image.holds_values:
        return data
    if not (raw := layout.raw(example)):
        raise ValueError("it states no height and width")
    is_colour = image.value_range and (image.alpha or image.channels in (1, 3))
    names = image.bands or (COLOUR_BANDS[image.channels] if is_colour else ())
    names = tuple(names) if len(set(names)) == image.channels else numbered_bands(image.channels)
    return with_named_bands(raw_values(data, raw), names)


def _name_key(sample: Sample) -> str | None:
    """Returns the key of the images' names: text that differs from record to record, and is no label."""
    for key in (*sample.named(("filename", "path")), *sample.named(("name", "id"))):
        if sample.is_single(key, "bytes") and not re.search("(?i)class|label|object", key):
            names = [name for [name] in sample.rows(key)]
            if all(map(is_text, names)) and len(names) < 2 * len(set(names)):
                return key
    return None


def _plain(value: bytes | float) -> str | float:
    """Returns bytes as text, and a float without the digits that its 32 bits never held."""
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    return float(str(np.float32(value))) if isinstance(value, float) else value


def _as_text(value: bytes | float) -> str:
    return str(_plain(value))


def _cell(values: list[Any]) -> Any:
    """Returns a feature as one value or a list."""
    return _plain(values[0]) if len(values) == 1 else list(map(_plain, values))


def role_of(name: str) -> tuple[str, str | None] | None:
    """Returns what an array holds and its split, if it has a name such as x_train or val_labels."""
    words = re.split(r"[-_ .]+", name.rpartition("/")[2].lower().removesuffix(".npy"))
    split = next(filter(None, map(split_names.well_known, words)), None)
    rest = " ".join(word for word in words if not split_names.well_known(word))
    return next(((role, split) for role, names in _ARRAY_ROLES.items() if re.fullmatch(names, rest)), None)


class ArraysPack(Pack):
    """An .npz as Keras and MedMNIST save it, or X.npy beside y.npy."""

    def __init__(self, root: Location, paths: Sequence[str], options: Options) -> None:
        super().__init__(options)
        self._root, self.files, self.description = root, paths, f"the arrays in {some(paths, 2)}"

    def rows(self) -> Iterator[_Unpacked]:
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
            labels_fit = labels is None or (labels.shape[:1] == images.shape[:1] and labels.ndim <= 2)
            if images.ndim not in (3, 4) or not labels_fit:
                shapes = f"{images.shape}{'' if labels is None else f', and their labels {labels.shape}'}"
                raise DataError(
                    f"The images in {some(self.files, 2)} have the shape {shapes}. Reshape them to (N, "
                    "height, width) or (N, height, width, channels), with a label each. Save any masks as "
                    "images."
                )
            labels = labels if self._options.labels.wants_own_labels else None
            for number, pixels in enumerate(images):
                label = None if labels is None else _array_label(labels[number])
                place = f"{split}/{number:06}" if split else f"{number:06}"
                yield Row(place, None, split, label), _as_file(pixels), ()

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


def _array_label(label: Any) -> Any:
    value = (label.astype(str) if label.dtype.kind == "S" else label).tolist()
    return tuple(value) if isinstance(value, list) else value


def _as_file(pixels: NDArray[Any]) -> bytes:
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.dtype == np.uint8 and pixels.shape[2] in (1, 3) and pixels.size:
        return encoding.png(np.ascontiguousarray(pixels))
    np.save(file := io.BytesIO(), pixels)
    return file.getvalue()
