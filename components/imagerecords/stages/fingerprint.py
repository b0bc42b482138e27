"""Tells whether an input has changed, without reading its images."""

import hashlib
from itertools import chain
from operator import attrgetter

from imagerecords.dataset import catalog
from imagerecords.images.inventory import take_inventory
from imagerecords.labels.files import folder_entries, reached_by
from imagerecords.options import Options
from imagerecords.reasons import Reason
from imagerecords.sources.archives.source import archive_stamp, file_stamp
from imagerecords.sources.base import Source
from imagerecords.sources.opening import (
    Part,
    Selection,
    SelectionSource,
    is_archive,
    open_folder,
)
from imagerecords.stages.cache import decoding_version
from imagerecords.stages.inputs import as_selection, is_pack_file
from imagerecords.storage import Location, PathLike
from imagerecords.storage.local_cache import cache_key

_LEFT_OUT = (Reason.HIDDEN, Reason.SYSTEM_FILE, Reason.EXCLUDED, Reason.OUTPUT_FOLDER)
_IDENTITY = attrgetter(*catalog.IDENTITY)


def fingerprint(images: PathLike | Selection, options: Options) -> str:
    """Returns a digest that changes whenever converting could give another dataset. It unpacks nothing."""
    first = as_selection(images)
    added = map(as_selection, options.inputs.add_images)
    own, *others = (_fingerprint_input(each, options) for each in (first, *(first.earlier or ()), *added))
    return cache_key(own, others) if others else own


def _fingerprint_input(given: Selection, options: Options) -> str:
    def open_part(part: Part) -> Source:
        cache_dir = options.run.cache_dir
        return open_folder(part.location, [Location.of(cache_dir)] if cache_dir else [])

    if given.parts:
        folders = [part for part in given.parts if not is_archive(part.location)]
        stamps = [_stamp(part.location) for part in given.parts if part not in folders]
        files = _fingerprint_files(SelectionSource(given.root, folders, open_part), options)
        return cache_key(given, stamps, files)
    if is_archive(given.root):
        return cache_key(_stamp(given.root), _side_files_digest(options))
    return _fingerprint_files(open_part(Part(given.root)), options)


def _stamp(file: Location) -> int:
    return file_stamp(file) if is_pack_file(file) else archive_stamp(file)


def _fingerprint_files(source: Source, options: Options) -> str:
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
        digest.update(repr(_IDENTITY(entry)).encode())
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
            digest.update(repr(list(map(_IDENTITY, folder_entries(location)[1]))).encode())
    return digest.hexdigest()
