"""Opens a job, and what it reads: a folder, an archive, a dataset, records or rows, or several of those."""

import functools
import re
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from itertools import chain, product

from imagerecords.dataset import manifest, names
from imagerecords.dataset.array_files import ArraysPack, role_of
from imagerecords.dataset.foreign.files import bad_start, is_named_like_records
from imagerecords.dataset.foreign.record_file import RecordFile
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.dataset.opening import Dataset
from imagerecords.dataset.unpacking import DatasetPack, RecordsPack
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
_PACKED_SUFFIX = re.compile(r"(?i)(?<=.)(\.(tar|tgz|zip|parquet|npz|tfrecords?))?(\.(gz|bz2|xz))?$")


def open_job(images: PathLike | Selection, output: Output, options: Options, progress: Progress) -> Job:
    """Opens the inputs, without listing them, and refuses paths that clash."""
    inputs = locations_of(images, options)
    _refuse_overlap(inputs, output.root)
    _refuse_second_window(options, inputs)
    options = _inherit_image_options(options, inputs)
    source = _open_inputs(images, options, output.spool, own_folders(output, options))
    if options.run.cache_dir:
        _refuse_misplaced_cache(Location.of(options.run.cache_dir), inputs, output.root)
    selections = images.with_earlier if isinstance(images, Selection) else ()
    return Job(
        source=source,
        output=output,
        options=options,
        progress=progress,
        inputs=inputs,
        globs=[part.globs for each in selections for part in each.parts],
        spans=[each.span for each in selections if each.span],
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


def locations_of(images: PathLike | Selection, options: Options) -> list[Location]:
    """Returns every folder and file that is read."""
    first = (
        [part.location for each in images.with_earlier for part in each.parts]
        if isinstance(images, Selection)
        else [Location.of(images)]
    )
    return [*first, *map(Location.of, options.inputs.add_images)]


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


def _open_inputs(
    images: PathLike | Selection, options: Options, spool: Location, own: Sequence[Location]
) -> Source:
    """Opens the source, without listing it. Listing may write to `spool`."""

    def plain(location: Location) -> Source:
        return open_source(location, spool, own, options.labels.text_encoding)

    def one(given: Location | Selection) -> Source:
        location, parts = (given.root, given.parts) if isinstance(given, Selection) else (given, ())
        if not parts[1:] and is_pack_file(location):
            return UnpackingSource(location, None, spool, functools.partial(_in_file, location, options))
        source = (
            SelectionSource(location, parts, lambda part: plain(part.location)) if parts else plain(location)
        )
        by_split = parts if parts[1:] else ()
        if not all(each.is_folder() for each in [part.location for part in by_split] or [location]):
            return source
        return UnpackingSource(
            location, source, spool, functools.partial(_in_folder, location, by_split, options)
        )

    first = images if isinstance(images, Selection) else Location.of(images)
    spans = first.with_earlier if isinstance(first, Selection) and first.earlier is not None else ()
    if not (spans or options.inputs.add_images):
        return one(first)
    given = [first, *map(Location.of, options.inputs.add_images)]
    origins = _origins([_root_of(each) for each in given])
    named = dict(zip(origins, given, strict=True))
    if spans:
        del named[origins[0]]
        if twice := [each.span for each in spans if each.span in named]:
            raise UsageError(f"{twice[0]} names both a span and an input of --add-images. Rename that input.")
        named = {**{each.span: each for each in spans}, **named}
    return MergedSource({name: (_root_of(each), one(each)) for name, each in named.items()})


def _root_of(given: Location | Selection) -> Location:
    return given.root if isinstance(given, Selection) else given


def _origins(locations: Sequence[Location]) -> list[str]:
    """Names each input, with as many of the folders above it as tell them all apart."""
    real = [each.real for each in locations]
    if twice := [each for at, each in enumerate(locations) if real[at] in real[:at]]:
        raise UsageError(f"{twice[0]} is given twice. Give each input once.")
    for spelled in (
        [_PACKED_SUFFIX.sub("", each.uri, 1) for each in locations],
        [each.uri for each in locations],
    ):
        for depth in range(1, max(each.count("/") for each in spelled) + 1):
            found = [plain_path("-".join(each.split("/")[-depth:])) for each in spelled]
            if len(set(found)) == len(found) and all(found):
                return found
    return [str(number) for number in range(1, len(locations) + 1)]


def is_pack_file(location: Location) -> bool:
    if location.name.lower().endswith((".zip", ".tar", ".tgz", ".tar.gz")) or not location.stat().is_file:
        return False
    return location.name.lower().endswith((".parquet", ".npz")) or bool(
        location.stat().size and RecordFile.at(location)
    )


def _in_file(file: Location, options: Options, listing: Iterator[Entry]) -> tuple[Pack, Iterator[Entry]]:
    if file.name.lower().endswith(".npz"):
        return ArraysPack(file.parent, [file.name], options), listing
    if records := RecordFile.at(file):
        return RecordsPack({file.name: records}, options), listing
    if not (pack := ParquetPack.of(file.parent, [file.name], options)):
        raise UsageError(f"No column of {file} holds images. If it has their labels, give it as --labels.")
    return pack, listing


def _in_folder(
    root: Location, parts: Sequence[Part], options: Options, listing: Iterator[Entry]
) -> tuple[Pack | None, Iterator[Entry]]:
    """Searches for a pack, until the listing proves to be one of images.

    `parts` are what the component's pattern for each split has matched, and may hold records.
    """
    seen, images = [], 0
    for entry in listing:
        seen.append(entry)
        if (
            entry.path.rpartition(".")[2].lower() in formats.SUFFIXES
            and not (entry.path.endswith(".npy") and role_of(entry.path))
            and (images := images + 1) > _STRAY_IMAGES
        ):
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
    locations, splits = {}, {}
    for path, part in product([] if images else filter(_is_named_like_records, files), parts):
        location = part.location / path.removeprefix(part.prefix)
        if part.prefix and path.startswith(part.prefix) and location.stat().is_file:
            locations[path], splits[path] = location, split_names.canonical(part.prefix[:-1])
    return RecordsPack(records, options, splits) if (records := _open_records(locations)) else None, iter(
        seen
    )


def _is_named_like_records(path: str) -> bool:
    return is_named_like_records(path.rpartition("/")[2]) and not path.lower().endswith(".parquet")


def _open_records(locations: Mapping[str, Location]) -> dict[str, RecordFile]:
    """Opens the files, if any holds records. All must then, but for the indexes that go with them."""
    opened = {path: file for path, location in locations.items() if (file := RecordFile.at(location))}
    for path, location in locations.items():
        if (
            opened
            and path not in opened
            and not path.endswith((".json", ".txt", ".idx", ".index", ".tfindex"))
        ):
            raise bad_start(location)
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
    named = [] if has_images else sorted(filter(_is_named_like_records, files))
    if not (records := _open_records({path: root / path for path in named})):
        return None
    if inner := [
        path
        for path in files
        if path.endswith(f"/{names.MANIFEST}") and manifest.is_signed((root / path).parent)
    ]:
        raise UsageError(
            f"{root} holds a dataset, {(root / inner[0]).parent}. Give that folder itself as IMAGES."
        )
    if manifest.is_dataset(root):
        manifest.info(root)  # Refuses an unfinished one.
    return RecordsPack(records, options)


def datasets_among(inputs: Sequence[Location]) -> list[DatasetInfo]:
    """Returns the manifests of those inputs that are datasets."""
    return [found.info for each in inputs if not is_archive(each) and (found := Dataset.find(each))]


def _refuse_second_window(options: Options, inputs: Sequence[Location]) -> None:
    """Refuses a window for a dataset of images, in which an earlier one has replaced the values."""
    for each in inputs if options.image.fixed_window else ():
        for info in datasets_among([each]):
            if (_has_window(info) or "deep_window" in info.options) and not info.image.bands:
                raise UsageError(
                    f"{each} holds the images that a window made, and no longer the values. Leave "
                    "--window out. Convert any new files with it first, and then join the two datasets."
                )


def _inherit_image_options(options: Options, inputs: Sequence[Location]) -> Options:
    """Keeps a dataset's values unless shades are asked for, and lets datasets pass on their windows."""
    if not any(map(_has_values, datasets_among(inputs[:1]))):
        return options
    datasets, image, default = (
        list(filter(_has_values, datasets_among(inputs))),
        options.image,
        ImageOptions(),
    )
    if all(
        getattr(image, name) == getattr(default, name)
        for name in ("values", "encoding", "quality", "channels", "fill", "deep_window")
    ):
        image = replace(image, values="stored", encoding=datasets[0].image.encoding)
    # The range of kept values is settled once they are known, unless a user has chosen it.
    needs_window = not image.keeps_values or all(map(_has_window, datasets))
    ranges = [each.image.value_range for each in datasets if each.image.value_range]
    if ranges and needs_window and not (image.window or image.deep_window):
        image = replace(image, window=(min(each[0] for each in ranges), max(each[1] for each in ranges)))
    return replace(options, image=image)


def _has_window(dataset: DatasetInfo) -> bool:
    return dataset.options.get("window") not in (None, EACH)


def _has_values(dataset: DatasetInfo) -> bool:
    image = dataset.image
    is_plain_image = (
        image.dtype == "uint8" and image.value_range == [0, 255] and (image.alpha or image.channels in (1, 3))
    )
    return image.holds_values and (not is_plain_image or bool(image.bands))
