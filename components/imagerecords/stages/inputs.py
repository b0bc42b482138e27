"""Opens a job and what it reads: folders, archives, datasets, records or rows."""

import re
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import chain, product
from operator import attrgetter

from imagerecords.dataset import manifest, names
from imagerecords.dataset.foreign.files import bad_start, is_named_like_records
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.dataset.opening import Dataset
from imagerecords.dataset.tfrecord import RecordFile
from imagerecords.dataset.unpacking import ArraysPack, DatasetPack, RecordsPack, role_of
from imagerecords.errors import UsageError
from imagerecords.images import formats
from imagerecords.images.prepare import PATIENT_TAGS, FileDecoder
from imagerecords.options import Options, split_names
from imagerecords.options.image import EACH, ImageOptions
from imagerecords.runners.beam.flags import Flags
from imagerecords.runners.progress import Progress
from imagerecords.sources.base import Entry, Source
from imagerecords.sources.exclusion import Exclusion, system_file
from imagerecords.sources.opening import (
    MergedSource,
    Part,
    Selection,
    SelectionSource,
    is_archive,
    open_source,
)
from imagerecords.sources.packed import Pack, UnpackingSource, plain_path
from imagerecords.sources.parquet import ParquetPack
from imagerecords.stages.job import Job, own_folders
from imagerecords.stages.output import Output, refuse_within_dataset
from imagerecords.storage import Location, PathLike

# A repository of Parquet files may have a few images for its README.
_STRAY_IMAGES = 3
_INDEX_SUFFIXES = (".json", ".txt", ".idx", ".index", ".tfindex")
_PACKED_SUFFIX = re.compile(r"(?i)(?<=.)(\.(tar|tgz|zip|parquet|npz|tfrecords?))?(\.(gz|bz2|xz))?$")


def open_job(images: PathLike | Selection, output: Output, options: Options, progress: Progress) -> Job:
    """Opens the inputs, without listing them, and refuses paths that clash."""
    inputs = locations_of(images, options)
    _refuse_overlap(inputs, output.root)
    datasets = {each: found.info for each in inputs if not is_archive(each) and (found := Dataset.find(each))}
    _refuse_second_window(options.image, datasets)
    if inputs[0] in datasets and _has_values(datasets[inputs[0]]):
        image = _inherit_image_options(options.image, list(filter(_has_values, datasets.values())))
        options = replace(options, image=image)
    selection = as_selection(images)
    source = _open_inputs(selection, options, output)
    if options.run.cache_dir:
        _refuse_misplaced_cache(Location.of(options.run.cache_dir), inputs, output.root)
    return Job(
        source=source,
        output=output,
        options=options,
        progress=progress,
        inputs=inputs,
        input_datasets=list(datasets.values()),
        globs=[part.globs for each in selection.with_earlier for part in each.parts],
        spans=[each.span for each in selection.with_earlier if each.span],
        decoder=_decoder_for(options),
    )


@contextmanager
def open_temporary_job(images: PathLike, options: Options, progress: Progress) -> Iterator[Job]:
    """Opens a job that writes no dataset. Its output is a temporary folder, and is claimed already."""
    with scratch_folder(options) as scratch:
        job = open_job(images, output_at(scratch, options), options, progress)
        with job.output.claim():
            yield job


@contextmanager
def scratch_folder(options: Options) -> Iterator[Location]:
    """Yields the name of a temporary folder that the workers can reach."""
    with tempfile.TemporaryDirectory(prefix="imagerecords-") as temporary:
        # Beam's workers may be on other machines, which reach the cache but not this one's temporary files.
        near_workers = Location.of((options.run.beam_arg and options.run.cache_dir) or temporary)
        yield near_workers / f"check-{uuid.uuid4().hex}"


def output_at(
    out: PathLike | Location, options: Options, images: PathLike | Selection | None = None
) -> Output:
    """Returns OUT. Beam's workers cannot reach this machine's disk, and a set in a bucket may not fit it."""
    in_a_store = images is not None and any(each.is_remote for each in locations_of(images, options))
    return Output(Location.of(out), spools_here=not (in_a_store or Flags(options.run.beam_arg).runner))


def as_selection(images: PathLike | Selection) -> Selection:
    """Returns a plain path as a selection without parts, which takes all of it."""
    return images if isinstance(images, Selection) else Selection(Location.of(images), ())


def locations_of(images: PathLike | Selection, options: Options) -> list[Location]:
    """Returns every folder and file that is read."""
    first = as_selection(images)
    parts = [part.location for each in first.with_earlier for part in each.parts]
    return [*(parts or [first.root]), *map(Location.of, options.inputs.add_images)]


def _refuse_overlap(inputs: Sequence[Location], out: Location) -> None:
    """Refuses an OUT that would replace an input, or lie among the shards of a dataset."""
    for each in inputs:
        if each.real == out.real and manifest.is_signed(out):
            raise UsageError(f"{out} is both the input and OUT, and an input is only read. Give another OUT.")
        if each.is_within(out) and manifest.is_dataset(out):
            raise UsageError(f"{each} lies within OUT, which each run replaces. Give another OUT.")
    refuse_within_dataset(out, "OUT", [])


def _refuse_misplaced_cache(cache: Location, inputs: list[Location], out: Location) -> None:
    """Refuses a cache whose files would be taken for images or shards, or be tidied away."""
    if cache.real in (each.real for each in inputs):
        raise UsageError(f"--cache-dir {cache} is the folder of the images. Give it a folder of its own.")
    if cache.real.startswith((f"{out.real}/{names.WORK}", f"{out.real}/{names.SPLIT_PREFIX}")):
        raise UsageError(
            f"--cache-dir {cache} is within a folder that each run replaces. Give it a folder of its own, "
            f"such as {out / 'cache'}."
        )


def _decoder_for(options: Options) -> FileDecoder:
    """Returns a decoder that reads those of the named columns that are DICOM tags too."""
    tags = [name for name in options.carried_columns if re.fullmatch("[A-Z][A-Za-z0-9]+", name)]
    if not (tags and find_spec("pydicom")):
        return FileDecoder()
    from imagerecords.images.decoders import dicom

    tags, group = list(filter(dicom.is_tag, tags)), options.splits.group_column
    kept = tuple(name for name in options.labels.keep_column if name in tags)
    return FileDecoder(kept, (group,) if group and group in tags else PATIENT_TAGS)


def _open_inputs(first: Selection, options: Options, output: Output) -> Source:
    """Opens the source, without listing it. Listing may write to the spool."""
    added = list(map(as_selection, options.inputs.add_images))
    if first.earlier is None and not added:
        return _open_input(first, options, output)
    origin, *others = _origins([each.root for each in (first, *added)])
    named = {origin: first} if first.earlier is None else {each.span: each for each in first.with_earlier}
    if twice := [name for name in named if name in others]:
        raise UsageError(f"{twice[0]} names both a span and an input of --add-images. Rename that input.")
    named |= dict(zip(others, added, strict=True))
    return MergedSource(
        {name: (each.root, _open_input(each, options, output)) for name, each in named.items()}
    )


def _open_input(given: Selection, options: Options, output: Output) -> Source:
    def open_part(part: Part) -> Source:
        skipped = own_folders(output, options)
        return open_source(part.location, output.spool, skipped, options.labels.text_encoding)

    root, by_split = given.root, given.parts if len(given.parts) > 1 else ()
    if not by_split and is_pack_file(root):
        return UnpackingSource(root, None, output.spool, partial(_pack_in_file, root, options))
    source = SelectionSource(root, given.parts, open_part) if given.parts else open_part(Part(root))
    if not all(part.location.is_folder() for part in by_split or [Part(root)]):
        return source
    return UnpackingSource(root, source, output.spool, partial(_pack_in_folder, root, by_split, options))


def _origins(locations: Sequence[Location]) -> list[str]:
    """Names each input, with as many of the folders above it as tell them all apart."""
    real = [each.real for each in locations]
    if twice := [each for at, each in enumerate(locations) if real[at] in real[:at]]:
        raise UsageError(f"{twice[0]} is given twice. Give each input once.")
    uris = [each.uri for each in locations]
    for spelled in ([_PACKED_SUFFIX.sub("", uri, 1) for uri in uris], uris):
        for depth in range(1, max(each.count("/") for each in spelled) + 1):
            found = [plain_path("-".join(each.split("/")[-depth:])) for each in spelled]
            if len(set(found)) == len(found) and all(found):
                return found
    return [str(number) for number in range(1, len(locations) + 1)]


def is_pack_file(location: Location) -> bool:
    """Tells whether it is one file of rows, arrays or records, and so neither a folder nor an archive."""
    name = location.name.lower()
    if name.endswith((".zip", ".tar", ".tgz", ".tar.gz")) or not location.stat().is_file:
        return False
    return name.endswith((".parquet", ".npz")) or bool(location.stat().size and RecordFile.at(location))


def _pack_in_file(file: Location, options: Options, listing: Iterator[Entry]) -> tuple[Pack, Iterator[Entry]]:
    if file.name.lower().endswith(".npz"):
        return ArraysPack(file.parent, [file.name], options), listing
    if records := RecordFile.at(file):
        return RecordsPack({file.name: records}, options), listing
    if not (pack := ParquetPack.of(file.parent, [file.name], options)):
        raise UsageError(f"No column of {file} holds images. If it has their labels, give it as --labels.")
    return pack, listing


def _pack_in_folder(
    root: Location, parts: Sequence[Part], options: Options, listing: Iterator[Entry]
) -> tuple[Pack | None, Iterator[Entry]]:
    """Searches for a pack, until the listing proves to be one of images.

    `parts` are what the component's pattern for each split has matched, and may hold records.
    """
    seen, images = [], 0
    for entry in listing:
        seen.append(entry)
        is_array = entry.path.endswith(".npy") and role_of(entry.path)
        images += entry.path.rpartition(".")[2].lower() in formats.SUFFIXES and not is_array
        if images > _STRAY_IMAGES:
            return None, chain(seen, listing)
    exclusion = Exclusion(options.labels.exclude)
    files = [
        entry.path
        for entry in seen
        if not (entry.verdict or entry.path.endswith("/"))
        if not (system_file(entry.path.rpartition("/")[2]) or exclusion.verdict(entry.path))
    ]
    if not parts:
        return _pack_of(root, files, options, has_images=bool(images)), iter(seen)
    splits, locations = {}, {}
    for path, part in product([] if images else _named_like_records(files), parts):
        location = part.location / path.removeprefix(part.prefix)
        if part.prefix and path.startswith(part.prefix) and location.stat().is_file:
            locations[path], splits[path] = location, split_names.canonical(part.prefix[:-1])
    records = _open_records(locations)
    return RecordsPack(records, options, splits) if records else None, iter(seen)


def _named_like_records(paths: list[str]) -> list[str]:
    others = (path for path in paths if not path.lower().endswith(".parquet"))
    return [path for path in others if is_named_like_records(path.rpartition("/")[2])]


def _open_records(locations: Mapping[str, Location]) -> dict[str, RecordFile]:
    """Opens the files, if any holds records. All must then, but for the indexes that go with them."""
    opened = {path: file for path, location in locations.items() if (file := RecordFile.at(location))}
    unfit = [path for path in locations if path not in opened and not path.endswith(_INDEX_SUFFIXES)]
    if opened and unfit:
        raise bad_start(locations[unfit[0]])
    return opened


def _pack_of(root: Location, files: list[str], options: Options, *, has_images: bool) -> Pack | None:
    if names.MANIFEST in files and manifest.is_signed(root):
        return DatasetPack(root, files, options)
    parquet = [path for path in files if path.lower().endswith(".parquet")]
    if pack := ParquetPack.of(root, parquet, options):
        return pack
    arrays = [p for p in files if p.endswith(".npz") or (p.endswith(".npy") and role_of(p))]
    if not has_images and any(p.endswith(".npz") or (role_of(p) or ("",))[0] == "labels" for p in arrays):
        return ArraysPack(root, sorted(arrays), options)
    named = [] if has_images else sorted(_named_like_records(files))
    if not (records := _open_records({path: root / path for path in named})):
        return None
    folders = ((root / path).parent for path in files if path.endswith(f"/{names.MANIFEST}"))
    if inner := next(filter(manifest.is_signed, folders), None):
        raise UsageError(f"{root} holds a dataset, {inner}. Give that folder itself as IMAGES.")
    if manifest.is_dataset(root):
        manifest.info(root)  # Refuses an unfinished one.
    return RecordsPack(records, options)


def _refuse_second_window(image: ImageOptions, datasets: Mapping[Location, DatasetInfo]) -> None:
    """Refuses a window for a dataset of images, in which an earlier one has replaced the values."""
    for root, info in datasets.items():
        was_windowed = _has_window(info) or "deep_window" in info.options
        if image.fixed_window and was_windowed and not info.image.bands:
            raise UsageError(
                f"{root} holds the images that a window made, and no longer the values. Leave "
                "--window out. Convert any new files with it first, and then join the two datasets."
            )


def _inherit_image_options(image: ImageOptions, datasets: Sequence[DatasetInfo]) -> ImageOptions:
    """Keeps the datasets' values unless shades are asked for, and lets them pass on their windows."""
    about_shades = attrgetter("values", "encoding", "quality", "channels", "fill", "deep_window")
    if about_shades(image) == about_shades(ImageOptions()):
        image = replace(image, values="stored", encoding=datasets[0].image.encoding)
    # The range of kept values is settled once they are known, unless a user has chosen it.
    needs_window = not image.keeps_values or all(map(_has_window, datasets))
    ranges = [each.image.value_range for each in datasets if each.image.value_range]
    if ranges and needs_window and not (image.window or image.deep_window):
        image = replace(image, window=(min(each[0] for each in ranges), max(each[1] for each in ranges)))
    return image


def _has_window(dataset: DatasetInfo) -> bool:
    return dataset.options.get("window") not in (None, EACH)


def _has_values(dataset: DatasetInfo) -> bool:
    image = dataset.image
    is_plain_image = (
        image.dtype == "uint8" and image.value_range == [0, 255] and (image.alpha or image.channels in (1, 3))
    )
    return image.holds_values and (not is_plain_image or bool(image.bands))
