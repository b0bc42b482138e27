"""Tells whether an input has changed, without reading its images."""

import hashlib
from itertools import chain

from imagerecords.images.inventory import take_inventory
from imagerecords.labels.files import folder_entries, reached_by
from imagerecords.options import Options
from imagerecords.reasons import Reason
from imagerecords.sources.archives.source import archive_stamp, file_stamp
from imagerecords.sources.base import Source
from imagerecords.sources.opening import Selection, SelectionSource, is_archive, open_folder
from imagerecords.stages.cache import decoding_version
from imagerecords.stages.inputs import is_pack_file
from imagerecords.storage import Location, PathLike
from imagerecords.storage.local_cache import cache_key

_LEFT_OUT = (Reason.HIDDEN, Reason.SYSTEM_FILE, Reason.EXCLUDED, Reason.OUTPUT_FOLDER)


def fingerprint(images: PathLike | Selection, options: Options) -> str:
    """Returns a digest that changes whenever converting could give another dataset. It unpacks nothing."""
    own = _of_one(images, options)
    earlier = images.earlier or () if isinstance(images, Selection) else ()
    others = [_of_one(each, options) for each in earlier]
    others += [_of_one(each, options) for each in options.inputs.add_images]
    return cache_key(own, others) if others else own


def _stamp(file: Location) -> int:
    return file_stamp(file) if is_pack_file(file) else archive_stamp(file)


def _of_one(images: PathLike | Selection, options: Options) -> str:
    if isinstance(images, Selection):
        return _of_selection(images, options)
    location = Location.of(images)
    if is_archive(location):
        return cache_key(_stamp(location), _side_files_digest(options))
    return _of_files(_open(location, options), options)


def _of_selection(selection: Selection, options: Options) -> str:
    folders = [part for part in selection.parts if not is_archive(part.location)]
    stamps = [_stamp(part.location) for part in selection.parts if part not in folders]
    files = _of_files(
        SelectionSource(selection.root, folders, lambda part: _open(part.location, options)), options
    )
    return cache_key(selection, stamps, files)


def _open(folder: Location, options: Options) -> Source:
    return open_folder(folder, [Location.of(options.run.cache_dir)] if options.run.cache_dir else [])


def _of_files(source: Source, options: Options) -> str:
    """Returns a digest that changes once a file is added, removed, overwritten or moved.

    Any file may hold labels, whatever its suffix. One that is hidden or excluded is read only by its name.
    """
    inventory = take_inventory(source, options.labels.exclude)
    names = set(map(_file_name, reached_by(options)))
    readable = (
        entry
        for entry in inventory.others
        if not (entry.verdict and entry.verdict.reason in _LEFT_OUT) or _file_name(entry.path) in names
    )
    digest = hashlib.sha256(repr((_side_files_digest(options), inventory.empty_folders)).encode())
    for entry in chain(inventory.images, readable):
        digest.update(repr((entry.path, entry.size, entry.modified_ns, entry.stamp)).encode())
    return digest.hexdigest()


def _file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def _side_files_digest(options: Options) -> str:
    """Digests the files that the options lead to, and the code that decodes."""
    digest = hashlib.sha256(decoding_version().encode())
    for location in map(Location.of, reached_by(options)):
        if location.stat().is_file:
            digest.update(location.uri.encode())
            for block in location.blocks():
                digest.update(block)
    for location in (Location.of(each) for each in options.labels.labels if isinstance(each, str)):
        if location.is_folder():
            entries = folder_entries(location)[1]
            digest.update(
                repr([(each.path, each.size, each.modified_ns, each.stamp) for each in entries]).encode()
            )
    return digest.hexdigest()
