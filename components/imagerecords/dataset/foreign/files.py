"""Finds the TFRecord files that a file, a folder, a glob or a list of them names."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Sequence

from imagerecords import wording
from imagerecords.dataset import manifest, names
from imagerecords.dataset.tfrecord import Damage, RecordFile
from imagerecords.errors import DataError, UsageError
from imagerecords.options import split_names
from imagerecords.sources.exclusion import system_file
from imagerecords.sources.packed import NUMBERED, incomplete_series, series_of
from imagerecords.storage import Location, PathLike, prefetch

Paths = PathLike | Iterable[PathLike]
OnDamage = Callable[[Damage], None]

_WILDCARD = re.compile(r"[*?\[]")
_RECORD_SUFFIX = re.compile(r"\.(tfrec|tfrecord|record)s?(-\d+-of-\d+)?(\.(gz|z|zz|zlib))?$", re.IGNORECASE)


def find(paths: Paths, split: str | None = None) -> list[RecordFile]:
    """Lists the files in the order given, then by name. `split` keeps those whose name or folder names it."""
    return _gather(paths, lambda location: _files_of_split(location, split))


def find_all(paths: Paths, on_damage: OnDamage) -> list[RecordFile]:
    """Lists the files of every split, and goes on past those that are missing or whose start is damaged."""
    return _gather(paths, lambda location: _files_at(location, on_damage))


def as_list(paths: Paths) -> list[PathLike]:
    return list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]


def _gather(paths: Paths, files_at: Callable[[Location], list[RecordFile]]) -> list[RecordFile]:
    if not (listed := as_list(paths)):
        raise UsageError("The list of files is empty. Give a file, a folder, a glob or a list of them.")
    found = [file for path in listed for file in files_at(Location.of(path))]
    for folder in {file.location.parent.parent for file in found}:
        if (folder / names.WORK).exists():
            manifest.info(folder)  # Refuses an unfinished dataset.
    return list(dict.fromkeys(found))


def splits_of(files: Sequence[RecordFile]) -> list[str]:
    """Returns the splits that the files' names speak of."""
    return split_names.in_order({split for file in files if (split := split_of(file.location))})


def _files_of_split(location: Location, split: str | None) -> list[RecordFile]:
    """Lists a split's files. Damage in another split does not matter."""

    def refuse(damage: Damage) -> None:
        if split is None or not damage.file or split_of(damage.file) in (None, _own_name(split)):
            raise damage

    files = of_split(_files_at(location, refuse), split, location)
    if split is None and location.is_folder() and len(splits := splits_of(files)) > 1:
        raise UsageError(f"{location} holds the splits {wording.some(splits)}. Name the one to read.")
    return files


def _files_at(location: Location, on_damage: OnDamage) -> list[RecordFile]:
    """Lists the files of a folder, a file or a glob. A name that exists is never a pattern."""
    if location.is_folder():
        folders = [location, *(child for child in _children(location) if _split_folder(child))]
        inside = [child for folder in folders for child in _children(folder)]
        files = _record_files(inside, location, on_damage)
        for glob, lack in incomplete_series(file.location for file in files):
            on_damage(Damage(f"{lack} Restore the others, or give that glob to read just these.", glob))
        return files
    if not location.exists():
        if not _WILDCARD.search(str(location)):
            raise UsageError(
                f"There is no folder or file {location}. Give the OUT folder of a conversion, or TFRecords."
            )
        return _record_files(_matches(location), location, on_damage)
    if file := RecordFile.at(location):
        return [file]
    on_damage(bad_start(location))
    return []


def is_named_like_records(name: str) -> bool:
    return bool(_RECORD_SUFFIX.search(name) or NUMBERED.fullmatch(name) or "tfrecord" in name.lower())


def bad_start(location: Location) -> Damage:
    message = f"{location} is not a TFRecord file, or its start is damaged. Restore it, or leave it out."
    return Damage(message, location, 1, 0)


def _children(folder: Location) -> list[Location]:
    return sorted((child for child in folder.children() if not system_file(child.name)), key=str)


def _matches(pattern: Location) -> list[Location]:
    if pattern.exists():
        return [pattern]
    if not _WILDCARD.search(str(pattern)):
        return []
    folders = [folder for folder in _matches(pattern.parent) if folder.is_folder()]
    children = (child for folder in folders for child in _children(folder))
    name = pattern.name
    return [child for child in children if child.name == name or fnmatch.fnmatchcase(child.name, name)]


def _record_files(locations: Iterable[Location], origin: Location, on_damage: OnDamage) -> list[RecordFile]:
    """Opens the record files. Others are passed over, unless named like records or numbered with them."""
    candidates = [location for location in locations if not location.is_folder()]
    opened = prefetch.each(RecordFile.at, candidates, remote=origin.is_remote)
    numbered = {series_of(file.location) for file in opened if file} - {None}
    meant = {
        path: file
        for path, file in zip(candidates, opened, strict=True)
        if _RECORD_SUFFIX.search(path.name) or series_of(path) in numbered or (file and file.num_bytes)
    }
    if not meant:
        raise DataError(
            f"{origin} has no {names.MANIFEST} and no TFRecord files, so it is no dataset. "
            "`imagerecords convert` makes one."
        )
    sound = []
    for location, file in meant.items():
        if re.search("[\ud800-\udfff]", location.uri):  # TensorFlow takes no such path.
            on_damage(Damage(f"The path {location.uri!r} is not valid UTF-8. Rename it.", location))
        elif file:
            sound.append(file)
        else:
            on_damage(bad_start(location))
    return sound


def _split_folder(location: Location) -> str | None:
    name = location.name.removeprefix(names.SPLIT_PREFIX)
    split = split_names.well_known(name) or (name if name != location.name else None)
    return split if split and location.is_folder() else None


def split_of(file: Location) -> str | None:
    named = {split_names.well_known(word) for word in re.findall("[A-Za-z]+", file.name)} - {None}
    return _split_folder(file.parent) or (named.pop() if len(named) == 1 else None)


def _own_name(split: str) -> str:
    return split_names.well_known(str(split)) or split


def of_split(files: list[RecordFile], split: str | None, origin: Location | str) -> list[RecordFile]:
    if split is None:
        return files
    if chosen := [file for file in files if split_of(file.location) == _own_name(split)]:
        return chosen
    if splits := splits_of(files):
        raise UsageError(f"{origin} has no split {split!r}; it has {wording.some(splits)}.")
    raise UsageError(
        f"The names in {origin} speak of no split, so {split!r} cannot be picked. Leave the split out to "
        "read everything, with shuffle=True for training."
    )
