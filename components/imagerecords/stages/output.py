"""The OUT folder: whose it is, and the scratch space inside it."""

import errno
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from imagerecords.dataset import catalog, manifest, names
from imagerecords.dataset.exports import Exports
from imagerecords.dataset.opening import Dataset
from imagerecords.errors import AccessError, DataError, StoreError, UsageError
from imagerecords.sources.exclusion import system_file
from imagerecords.storage import Location, local_cache, permissions
from imagerecords.wording import some

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_EXPORT_MARK = b"export "


@dataclass(frozen=True)
class Output:
    root: Location
    spools_here: bool = True
    """Whether the spool and the journal may lie on this machine, where OUT does not."""
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    only_exports: bool = False
    """Whether the run only adds files beside a dataset, and leaves all else in the folder as it is."""

    @property
    def work(self) -> Location:
        return self.root / names.WORK

    @property
    def scratch(self) -> Location:
        """Returns this run's folder beside the dataset, from which files can be moved into it."""
        return self.work / "scratch" / self.run_id

    @property
    def spool(self) -> Location:
        """Returns this run's folder for what its workers must reach."""
        return self._for_workers / "scratch" / self.run_id

    @property
    def cache(self) -> Location:
        """Returns the folder that outlasts an unfinished run, so that the next one can resume."""
        return self._for_workers / "cache"

    @property
    def _for_workers(self) -> Location:
        return self._on_this_machine if self.spools_here else self.work

    @property
    def _on_this_machine(self) -> Location:
        if not self.root.is_remote:
            return self.work
        key = local_cache.cache_key(self.root.uri, self.root.endpoint)
        return local_cache.local_folder("work") / key[:24]

    @cached_property
    def previous(self) -> Dataset | None:
        """The finished dataset that the folder held when it was claimed."""
        return Dataset.find(self.root)

    def read_written(self, columns: Sequence[str], cache_key: str | None = None) -> pa.Table | None:
        """Reads some columns of that dataset's written rows, unless it is damaged or has another `cache_key`.

        They are read when they are needed, since holding them all would double the memory of a run.
        """

        def written_in(part: pa.Table) -> pa.Table:
            if cache_key and (part.schema.metadata or {}).get(catalog.CACHE_KEY) != cache_key.encode():
                raise DataError("It was inspected in another way.")
            return part.select(columns).filter(part["reason"].is_null())

        try:
            return catalog.concatenate(
                map(written_in, catalog.read_in_parts(self.root, ["reason", *columns]))
            )
        except StoreError:
            raise
        except DataError:  # A rerun is the way to mend it.
            return None

    def dataset_files(self) -> list[Location]:
        """Returns what there is of a dataset in the folder, scratch space aside."""
        return [child for child in self.root.children() if _is_part_of_dataset(child)]

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Marks the folder as under way. A dataset that is there stays whole until the commit."""
        is_new = not self.root.exists()
        if self.only_exports:
            self._refuse_if_converting()
        else:
            self._refuse_if_foreign()
            if not self.root.is_remote:
                self._refuse_if_unwritable()
        with explain_full_disk(self.root), _lock(self._on_this_machine / "lock", self.root):
            if self.root.is_remote:
                permissions.probe(self.work, "OUT", moves=True)
            self.work.make_folder()
            self._owner.write_bytes(self._mark)
            for folder in {self.scratch, self.spool}:
                folder.parent.remove()
                folder.make_folder()
            try:
                yield
            except (StoreError, AccessError):  # Tidying would fail in the same way.
                raise
            except Exception:  # Ctrl-C must not wait for this. The next run does it instead.
                self._tidy(finished=False, is_new=is_new)
                raise
            self._tidy(finished=not self.only_exports, is_new=is_new)

    def confirm_claim(self) -> None:
        """Stops this run if a later one has taken the folder, as it can where nothing can be locked."""
        if not self._owner.exists() or self._owner.read_bytes() != self._mark:
            raise UsageError(f"Another run has taken over {self.root}. Let it finish, or give another OUT.")

    @property
    def _owner(self) -> Location:
        return self.work / "owner"

    @property
    def _mark(self) -> bytes:
        return (_EXPORT_MARK if self.only_exports else b"") + self.run_id.encode()

    def _tidy(self, *, finished: bool, is_new: bool) -> None:
        self.confirm_claim()
        for folder in {self.scratch, self.spool}:
            folder.remove()
        can_resume = any(any(folder.children()) for folder in self.cache.children())
        # Half a dataset keeps its mark, so that the next run knows it for ours.
        is_half = not (self.root / names.MANIFEST).exists() and bool(self.dataset_files())
        if finished or not (can_resume or is_half):
            self.cache.remove()
            for folder in {self.work, self._on_this_machine}:
                folder.remove()
            if is_new and not any(self.root.children()):
                self.root.remove()

    def _refuse_if_converting(self) -> None:
        """Refuses to export beside a conversion in a store, which has no lock to ask."""
        if self.root.is_remote and self._owner.exists() and _EXPORT_MARK not in self._owner.read_bytes():
            raise UsageError(
                f"A conversion into {self.root} is running, or was stopped. Let it finish, or run it again; "
                f"to give it up, delete {self.work}."
            )

    def _refuse_if_unwritable(self) -> None:
        """Refuses now what the commit would find only after all the work."""
        nearest = self.root
        while not nearest.exists():
            nearest = nearest.parent
        for folder in (nearest, *filter(Location.is_folder, self.dataset_files())):
            if folder.is_folder() and not os.access(folder.path, os.W_OK | os.X_OK):
                raise DataError(f"Cannot write to {folder}. Make it writable, or give another OUT.")
            if os.stat(folder.path).st_dev != os.stat(nearest.path).st_dev:
                raise DataError(
                    f"{folder} is on another file system than {self.root}, so shards cannot be moved into "
                    "it. Give an OUT that lies on one file system as a whole."
                )

    def _refuse_if_foreign(self) -> None:
        if self.root.exists() and not self.root.is_folder():
            raise UsageError(f"{self.root} is a file. Give a new or empty folder as OUT.")
        children = list(self.root.children())
        # Opening it refuses a newer format, of whose files this release may know nothing.
        is_ours = Dataset.find(self.root) or self.work in children
        exports = Exports.read(self.root)
        foreign = sorted(
            name
            for child in children
            if not system_file(child.name) and not (is_ours and _is_part_of_dataset(child))
            if not _is_cache(child)
            for name in exports.others_in(child.name)
        )
        if foreign:
            raise UsageError(
                f"{self.root} holds files that imagerecords did not write: {some(foreign)}. "
                "Give a new or empty folder as OUT, or move them away."
            )


@contextmanager
def _lock(file: Location, root: Location) -> Iterator[None]:
    """Keeps two runs out of one folder. The kernel drops the lock with the process, so none goes stale."""
    from filelock import FileLock, Timeout  # Workers lock nothing, and start sooner without it.

    lock = FileLock(file.path, blocking=False, fallback_to_soft=False)
    with suppress(OSError):  # On a file system without locks, the check before the commit must do.
        try:
            lock.acquire()
        except Timeout:
            raise UsageError(
                f"Another run is writing to {root}. Wait for it to end, or give another OUT."
            ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def explain_full_disk(root: Location | None = None) -> Iterator[None]:
    """Names the file that did not fit, or else `root`, the folder that is being written."""
    try:
        yield
    except OSError as problem:
        if problem.errno not in _NO_ROOM:
            raise
        is_remote = root and root.is_remote
        file = problem.filename or (root if root and not is_remote else "the files on this machine")
        elsewhere = f", or point {local_cache.VARIABLE} and TMPDIR at a larger disk," if is_remote else ""
        raise DataError(
            f"There is no room left for {file}. Free some space{elsewhere} and run the same command; a "
            "conversion resumes. What was there is as it was, so the new files need room beside it."
        ) from None


def refuse_within_dataset(target: Location, flag: str, inputs: Iterable[Location]) -> None:
    """Refuses to write among any dataset's shards, or anywhere in one that is an input."""
    real = Location(target.real)
    roots = [root for root in map(_folder_of_dataset, inputs) if real.is_within(root)]
    roots += [
        Location(real.uri[: at.start()] or "/") for at in re.finditer(f"/{names.SPLIT_PREFIX}", real.uri)
    ]
    if root := next(filter(manifest.is_dataset, roots), None):
        raise UsageError(f"{root} is a dataset, which holds no other files. Give {flag} a place outside it.")


def check_file_name(file: Location, flag: str, suffix: str, inputs: Iterable[Location]) -> None:
    """Refuses a name for an output that hides its format, or by which it would label the images."""
    if not file.name.lower().endswith(suffix):
        raise UsageError(
            f"{flag} writes {suffix[1:].upper()}. Give a name that ends in {suffix}, not {file}."
        )
    if file.name.lower() == "metadata.csv" and any(map(file.is_within, inputs)):
        raise UsageError(f"{file} would be taken for the images' labels. Give {flag} another name.")


def _folder_of_dataset(part: Location) -> Location:
    """Returns the folder that would be the dataset, given that, its manifest, a split or a shard."""
    folder = part.parent if names.is_shard(part.name) else part
    return folder.parent if folder.name.startswith(names.SPLIT_PREFIX) else manifest.dataset_root(part)


def _is_cache(child: Location) -> bool:
    """Tells whether a folder holds nothing but what `--cache-dir` keeps. No run replaces that."""
    if not child.is_folder():
        return False
    if names.is_cache_folder(child.name):
        return True
    inside = [each for each in child.children() if not system_file(each.name)]
    return bool(inside) and all(map(_is_cache, inside))


def _is_part_of_dataset(child: Location) -> bool:
    if not child.is_folder():
        return child.name in (names.MANIFEST, names.CATALOG, names.REPORT, names.LABEL_MAP)
    return child.name.startswith(names.SPLIT_PREFIX) and all(
        names.is_shard(file.name) or (system_file(file.name) and not file.is_folder())
        for file in child.children()
    )
