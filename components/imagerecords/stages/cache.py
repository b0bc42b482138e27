"""What inspection has found before, so that a resumed or repeated run need not find it again.

It comes from the catalog of the dataset in OUT, and from a journal that workers add to as they go. It is
only ever a shortcut: the write stage checks every record's bytes against their checksum.
"""

import functools
import hashlib
import io
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from importlib import metadata
from operator import attrgetter, eq
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from imagerecords.dataset import catalog, names
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.dataset.stored_images import BlobLocator
from imagerecords.errors import AccessError, StoreError
from imagerecords.images import formats
from imagerecords.reasons import Rejection
from imagerecords.runners.progress import Progress
from imagerecords.sources.base import Entry
from imagerecords.stages.job import Job
from imagerecords.stages.output import Output
from imagerecords.storage import Location, prefetch
from imagerecords.storage.local_cache import cache_key
from imagerecords.version import __version__

_JOURNAL = ".facts"
_LEASE = ".lease"
# An older lease was left by a run that was killed.
_LEASE_SECONDS = 2 * 86_400
_COLUMNS = (*catalog.IDENTITY, *catalog.INSPECTION_COLUMNS)
_STATUS = tuple(name for name in catalog.IDENTITY if name != "path")


@dataclass(frozen=True)
class Previous:
    """The dataset that OUT already holds, as a cache of inspected images and their shards."""

    output: Output
    info: DatasetInfo
    key: str
    """The key of this run's cache."""

    def written(self, columns: Sequence[str]) -> pa.Table | None:
        """Reads some columns of its written rows, if it was inspected just as this run would."""
        return self.output.read_written(columns, self.key)


@dataclass(frozen=True)
class Cache:
    folder: Location
    """Holds the spool and the journal. Its name is the key, which covers all that inspection depends on."""
    previous: Previous | None
    blobs: BlobLocator
    lease: Location | None
    """In a `--cache-dir`, the file that tells other runs that this one is using the folder."""

    @classmethod
    @contextmanager
    def open(cls, job: Job) -> Iterator["Cache"]:
        options, output, identity = job.options, job.output, job.source.identity()
        parent = Location.of(options.run.cache_dir) if options.run.cache_dir else output.cache
        parts = (decoding_version(), identity or "", job.globs, options.image, job.decoder)
        key = names.cache_folder(cache_key(*parts))
        folder = (parent if identity else output.spool) / key
        folder.make_folder()
        for abandoned in output.cache.children():
            if abandoned != folder:
                abandoned.remove()
        previous = Previous(output, output.previous.info, key) if identity and output.previous else None
        compression = (previous.info if previous else options.records).compression
        blobs = BlobLocator(
            source=job.source,
            spool=folder,
            dataset=output.root,
            compression=compression,
            scratch=output.scratch,
        )
        lease = folder / (output.run_id + _LEASE) if options.run.cache_dir else None
        with _hold_lease(lease) if lease else nullcontext():
            yield cls(folder, previous, blobs, lease)

    def recall(self, table: pa.Table, progress: Progress) -> pa.Table:
        """Fills in what was found of each live row whose file has not changed. The journal wins.

        On a disk, a file of the same size with another time or stamp is read, and compared by its SHA-256.
        Some file systems number their inodes anew at each mount, which must not cost all the decoding.
        """
        if (earlier := self._known()) is None:
            return table
        rows, usable = self._matches(table, earlier, progress)
        earlier = earlier.select(catalog.INSPECTION_COLUMNS)
        for name in catalog.INSPECTION_COLUMNS:  # Going by columns spares a second copy of them all.
            table = catalog.update(table, rows, earlier.select([name]).take(usable))
            earlier = earlier.drop([name])
        return table

    def tidy(self, table: pa.Table) -> None:
        """Drops from a `--cache-dir` what was found of files that have changed or gone since.

        The files that this run merely left out stay, for the runs that want them. While another run is
        using the folder, nothing is dropped.
        """
        if self.lease is None:
            return
        # A run that starts after this listing adds nothing that is in it.
        children = [each for each in self.folder.listing()[""] if each.name not in ("", self.lease.name)]
        files = [self.folder / child.name for child in children]
        in_a_shard = pc.fill_null(pc.match_substring(table["store"], "/"), False)
        own = table.select(_COLUMNS).filter(pc.and_(table["checksum"].is_valid(), pc.invert(in_a_shard)))
        leases = [child for child in children if child.name.endswith(_LEASE)]
        if any(time.time() - lease.modified_ns / 1e9 < _LEASE_SECONDS for lease in leases):
            add_to_journal(self.folder, own)
            return
        rows = pa.concat_tables([own, *(_still_true(each, table) for each in self._journals(files))])
        rows = rows.take(np.unique(catalog.first_alike(rows["path"])))
        add_to_journal(self.folder, rows)
        needed = set(rows["store"].unique().to_pylist())
        unused = [file for file in files if file.name not in needed]
        with suppress(OSError):  # Another user's files may have to stay.
            prefetch.each(Location.remove, unused, remote=self.folder.is_remote)

    def _known(self) -> pa.Table | None:
        previous = self.previous
        known = [previous.written(_COLUMNS) if previous and previous.info.has_random_access else None]
        known += self._journals(self.folder.children())
        parts = [each.select(_COLUMNS) for each in known if each is not None]
        return pa.concat_tables(parts) if parts else None

    def _matches(
        self, table: pa.Table, earlier: pa.Table, progress: Progress
    ) -> tuple[catalog.Rows, catalog.Rows]:
        """Returns the live rows whose files have not changed, and the earlier row of each."""
        places = pc.index_in(earlier["path"], value_set=table["path"].combine_chunks())
        now = table.select(["reason", *_STATUS]).take(places)
        is_wanted = pc.and_(now["reason"].is_null(), earlier["checksum"].is_valid())
        candidates = catalog.where(pc.and_(is_wanted, pc.equal(now["size"], earlier["size"])))
        row_of = np.asarray(pc.fill_null(places, -1).to_numpy(), np.int64)
        usable = candidates[_is_same_file(now, earlier)[candidates]]
        is_settled = np.zeros(len(table), bool)
        is_settled[row_of[usable]] = True
        doubtful = candidates[~is_settled[row_of[candidates]]]
        if len(doubtful) and not self.blobs.source.is_remote:
            entries = entries_of(files_at(table, row_of[doubtful]))
            digests = self._read_digests(entries, progress)
            is_same = list(map(eq, digests, catalog.cells(earlier, "sha256", doubtful)))
            usable = np.concatenate([usable, doubtful[is_same]])
        return row_of[usable], usable

    def _journals(self, files: Iterable[Location]) -> list[pa.Table]:
        journals = [file for file in files if file.name.endswith(_JOURNAL)]
        return list(filter(None, prefetch.each(_read_journal, journals, remote=self.folder.is_remote)))

    def _read_digests(self, entries: list[Entry], progress: Progress) -> list[bytes | None]:
        def digest_of(entry: Entry) -> bytes | None:
            with suppress(Rejection, MemoryError):  # Inspection will say what is wrong with it.
                return hashlib.sha256(self.blobs.source.read(entry)).digest()
            return None

        found = dict.fromkeys(entries)
        progress.start("Comparing", len(found))
        for entry, digest in zip(found, prefetch.ahead(digest_of, found, attrgetter("size")), strict=True):
            found[entry] = digest
            progress.advance(1)
        return [found[entry] for entry in entries]


@functools.cache
def decoding_version() -> str:
    """Returns a digest of all that turns a file into a stored image: the release, its code and the codecs."""
    digest = hashlib.sha256(repr((__version__, *map(_version, formats.CODECS))).encode())
    for module in sorted(Path(formats.__file__).parent.rglob("*.py")):
        digest.update(module.read_bytes())
    return digest.hexdigest()


def files_at(table: pa.Table, rows: catalog.Rows) -> pa.Table:
    """Returns what the listing said of these rows' files."""
    return table.select([*catalog.IDENTITY, "locator"]).take(rows)


def entries_of(files: pa.Table) -> list[Entry]:
    """Returns the entries by which a source can read these rows' files."""
    columns = (catalog.column(files, name) for name in ("path", "size", "modified_ns", "locator"))
    return list(map(Entry, *columns))


def add_to_journal(folder: Location, rows: pa.Table) -> None:
    """Records inspected rows. The spool files that they point to must be closed by then."""
    known = rows.select(_COLUMNS).filter(rows["checksum"].is_valid())
    if len(known):
        with pa.ipc.new_file(content := io.BytesIO(), known.schema) as writer:
            writer.write_table(known)
        name = f"{uuid.uuid4().hex}-{xxhash.xxh3_64_hexdigest(content.getvalue())}{_JOURNAL}"
        with (folder / name).open_output() as file:
            file.write(content.getvalue())


def forget(table: pa.Table, rows: catalog.Rows) -> pa.Table:
    """Clears what inspection found of these rows."""
    nothing = dict.fromkeys(catalog.INSPECTION_COLUMNS, [None] * len(rows))
    return catalog.update(table, rows, nothing)


def _is_same_file(now: pa.Table, earlier: pa.Table) -> NDArray[np.bool_]:
    """Compares rows that were matched by their paths."""
    same = functools.reduce(pc.and_, (pc.equal(now[name], earlier[name]) for name in _STATUS))
    return np.asarray(pc.fill_null(same, False).to_numpy(), bool)


def _still_true(journal: pa.Table, table: pa.Table) -> pa.Table:
    """Returns the journal's rows whose files are as they were, or lie in folders that were not listed."""
    paths = table["path"].combine_chunks()
    places = pc.index_in(journal["path"], value_set=paths)
    is_kept = _is_same_file(table.select(_STATUS).take(places), journal).copy()
    if unlisted := tuple(paths.filter(pc.ends_with(paths, "/")).to_pylist()):
        absent = catalog.where(places.is_null())
        is_kept[absent] = [path.startswith(unlisted) for path in journal["path"].take(absent).to_pylist()]
    return journal.filter(is_kept)


@contextmanager
def _hold_lease(lease: Location) -> Iterator[None]:
    lease.write_bytes(b"")
    try:
        yield
    except (StoreError, AccessError):  # Removing it would fail in the same way.
        raise
    except BaseException:
        lease.remove()
        raise
    lease.remove()


def _read_journal(file: Location) -> pa.Table | None:
    """Returns its rows, unless a kill cut it short or a crash left holes in it. Its name has its checksum."""
    with suppress(OSError):
        if file.name.endswith(f"-{xxhash.xxh3_64_hexdigest(data := file.read_bytes())}{_JOURNAL}"):
            return catalog.in_own_types(pa.ipc.open_file(pa.py_buffer(data)).read_all())
    return None


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return ""
