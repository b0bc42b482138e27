"""Images that are no files, and so wait in the spool: the rows or records of other files, and arrays."""

import re
import struct
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from imagerecords import limits
from imagerecords.errors import DataError, UsageError
from imagerecords.options import Options
from imagerecords.reasons import Reason, Verdict
from imagerecords.sources.base import Entry, Source
from imagerecords.sources.exclusion import system_file
from imagerecords.storage import Location
from imagerecords.storage.spool import Spool
from imagerecords.wording import some

# Hugging Face may add a hash, which differs from file to file.
NUMBERED = re.compile(r"(?P<stem>.*?)(?P<index>\d+)-of-(?P<count>\d+)(?P<hash>-[0-9a-f]{8,})?(?P<suffix>.*)")
# No file's name starts with this, so the locator of a row cannot be mistaken for a folder's.
_MARK = b"\0"
_SHAPE = struct.Struct("<QQQ")  # It ends the locator of an array.
_UNPACKED = Verdict(Reason.UNPACKED, "the images and labels were read from it")


class PackedObject(NamedTuple):
    name: str
    box: Sequence[Any]
    """Four numbers, in the pack's `box_format`."""
    area: float | None = None
    is_crowd: bool = False
    difficult: bool = False


class Row(NamedTuple):
    place: str
    """Its file and number, as a path. It is used where the name is missing or taken."""
    name: str | None
    split: str | None
    label: Any = None
    """A tuple of names; or else ids, a number or text, as they are stored. None means no label."""
    group: str | None = None
    cells: Mapping[str, Any] = {}
    """The columns that were asked for, or that are kept in any case."""
    objects: Sequence[PackedObject] | None = None
    verdict: Verdict | None = None
    object_names: Sequence[str] = ()
    """What a review of the dataset that holds this row calls its objects."""


class Pack(ABC):
    """Some files that hold images with their labels."""

    description: str
    files: Collection[str]
    """The paths of those that it accounts for."""
    task: str | None = None
    """Set where the files say what their labels are."""
    box_format: str | None = "rel_xyxy"
    """None where the files do not say."""
    has_names = False
    """Whether the labels are tuples of names."""
    kept: Mapping[str, pa.DataType] = {}
    """The columns that are kept without being asked for."""
    replaced_columns: tuple[str, ...] = ()
    """Has the column of `--group-by`, if the rows lack it but come with their groups."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.allows_loss = bool(options.run.max_bad and options.run.max_bad.amount)
        """Whether the user has agreed to do without images that are gone, and so cannot be counted."""
        self.class_names: list[str] = []
        """In the order of their ids. This and the next two are complete once the rows have been read."""
        self.warnings: list[str] = []
        self.damaged: dict[str, Verdict] = {}

    @abstractmethod
    def rows(self) -> Iterator[tuple[Row, bytes, Sequence[bytes]]]:
        """Yields each row with its image's file, and the PNG of each of its masks."""

    def report_loss(self, loss: str) -> None:
        """Refuses a set of which some part is gone, or warns of it if that is allowed."""
        if not self.allows_loss:
            raise DataError(
                f"{loss} Restore what is lost. To use what is left, give --max-bad, such as --max-bad 5%, or "
                "one file alone as IMAGES."
            )
        self.warnings.append(f"{loss} What is left was read.")

    def check_splits(self, splits: Mapping[str, str | None]) -> None:
        """Refuses files whose names give no split where others do, since their images would be left out."""
        unsplit = [path for path, split in splits.items() if not split]
        if 0 < len(unsplit) < len(splits) and not self._options.splits.split_from:
            raise DataError(
                f"The names of {some(unsplit, 3)} give no split, where others do. Start them with a split's "
                "name, such as train-, or leave them out with --exclude."
            )

    def check_complete(self, root: Location, *, is_lone_file: bool) -> None:
        """Reports missing files, before any row is read. Whoever names one file wants no more than it has."""
        if is_lone_file:
            self.allows_loss |= not self._options.inputs.add_images
            return
        for _, lack in incomplete_series(root / path for path in self.files):
            self.report_loss(lack)


@dataclass(frozen=True)
class Unpacked:
    pack: Pack
    rows: Mapping[str, Row]
    """By path, as the masks are."""
    masks: Mapping[str, Sequence[Entry]]


class UnpackingSource(Source):
    """A folder that may hold a pack in place of images, or else one file that is a pack."""

    def __init__(
        self,
        location: Location,
        folder: Source | None,
        spool: Location,
        find_pack: Callable[[Iterator[Entry]], tuple[Pack | None, Iterator[Entry]]],
    ) -> None:
        """`find_pack` reads as much of a listing as it needs, and gives all of it back."""
        self._location, self._folder, self._find_pack = location, folder, find_pack
        self._spool = Spool(spool)
        self._opened: tuple[Location, pa.NativeFile] | None = None
        """The spool file that was read last, since the next row mostly lies there too."""
        self._entries: list[Entry] = []
        self.unpacked: Unpacked | None = None
        if folder:
            self.cheap_to_reread, self.is_remote = folder.cheap_to_reread, folder.is_remote
            self.is_globbed = folder.is_globbed

    def __str__(self) -> str:
        return str(self._folder or self._location)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_entries": [], "unpacked": None, "_find_pack": None, "_opened": None}

    def identity(self) -> str | None:
        return self._folder.identity() if self._folder else self._location.uri

    def warnings(self) -> list[str]:
        if self.unpacked:
            return self.unpacked.pack.warnings
        return self._folder.warnings() if self._folder else []

    def is_image(self, entry: Entry) -> bool:
        return self.unpacked is not None and entry.path in self.unpacked.rows

    def entries(self, enter: Callable[[str], bool]) -> Iterator[Entry]:
        if self.unpacked:
            return iter(self._entries)
        alone = Entry(self._location.name, 0 if self._folder else self._location.stat().size)
        pack, listing = self._find_pack(self._folder.entries(enter) if self._folder else iter([alone]))
        if pack is None:
            return listing
        pack.check_complete(self._location, is_lone_file=self._folder is None)
        self._unpack(pack, list(listing))
        return iter(self._entries)

    def read(self, entry: Entry, limit: int | None = None) -> bytes:
        if not (entry.locator and entry.locator.startswith(_MARK)):
            assert self._folder is not None
            return self._folder.read(entry, limit)
        if not (length := entry.length_to_read(limit)):
            return b""
        file, offset = self._spool.locate(entry.locator.removeprefix(_MARK))
        if (opened := self._opened) is None or opened[0] != file:
            self._opened = opened = file, file.open_ranges()
        return bytes(opened[1].read_at(length, offset))

    def _unpack(self, pack: Pack, files: list[Entry]) -> None:
        rows, images, masks = [], [], []
        with closing(self._spool):
            for row, image, own_masks in pack.rows():
                rows.append(row)
                images.append(self._spooled(image))
                masks.append([self._spooled(each) for each in own_masks] or ())
        for file in files:
            verdict = _UNPACKED if file.path in pack.files else file.verdict
            self._entries.append(file._replace(verdict=pack.damaged.get(file.path, verdict)))
        paths = _paths(rows, {file.path for file in files})
        for path, row, entry in zip(paths, rows, images, strict=True):
            self._entries.append(entry._replace(path=path, verdict=row.verdict))
        self.cheap_to_reread, self.is_remote = True, self._spool.folder.is_remote
        self.unpacked = Unpacked(
            pack, dict(zip(paths, rows, strict=True)), dict(zip(paths, masks, strict=True))
        )

    def _spooled(self, data: bytes) -> Entry:
        locator = _MARK + self._spool.add([data])
        return Entry("", len(data), locator=locator, stamp=xxhash.xxh3_64_intdigest(data) >> 1)


def unpacked_of(source: Source) -> Unpacked | None:
    """Returns what came with the images, if listing the source has unpacked any."""
    return source.unpacked if isinstance(source, UnpackingSource) else None


class ArraySource(Source):
    """Lists arrays as files, named by their place from 00000000 on. They wait in the spool."""

    def __init__(self, arrays: Iterable[NDArray[Any]], spool: Location) -> None:
        """Consumes the arrays, one at a time."""
        self._entries: list[Entry] = []
        with closing(Spool(spool)) as self._spool:
            for pixels in arrays:
                locator = self._spool.add([pixels.tobytes()]) + _SHAPE.pack(*pixels.shape)
                self._entries.append(Entry(f"{len(self._entries):08}", pixels.nbytes, locator=locator))
        self.is_remote = spool.is_remote

    def __str__(self) -> str:
        return "the arrays"

    def __len__(self) -> int:
        return len(self._entries)

    def name(self, names: Sequence[Any]) -> list[int]:
        """Gives the arrays these names, and returns their places in the order of the names."""
        texts = [
            each.decode("utf-8", "backslashreplace") if isinstance(each, bytes) else str(each)
            for each in names
        ]
        if odd := [text for text in texts if not text or text != plain_path(text) or not text.isprintable()]:
            raise UsageError(
                f"{odd[0]!r:.100} cannot name an image. Give a relative path, with no part that is hidden."
            )
        if twice := [text for text, times in Counter(texts).items() if times > 1]:
            raise UsageError(f"names has {some(twice, 3)} more than once. Give each image its own.")
        self._entries = [entry._replace(path=text) for entry, text in zip(self._entries, texts, strict=True)]
        return sorted(range(len(texts)), key=texts.__getitem__)

    def is_image(self, entry: Entry) -> bool:
        return True

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_entries": []}

    def entries(self, enter: Callable[[str], bool]) -> Iterator[Entry]:
        return iter(self._entries)

    def read(self, entry: Entry, limit: int | None = None) -> bytes:
        file, offset = self._spool.locate(entry.locator or b"")
        return file.read_range(offset, entry.length_to_read(limit))

    @staticmethod
    def shape_of(entry: Entry) -> tuple[int, int, int]:
        return _SHAPE.unpack((entry.locator or b"")[-_SHAPE.size :])


def plain_path(name: str) -> str:
    """Returns a name as a path that stays below its folder, and that no rule takes for a hidden file."""
    parts = [part for part in re.split(r"[/\\]", name.replace("\0", "")) if part not in ("", ".", "..")]
    if re.match(r"[/\\]|\w+:[/\\]", name):  # Folders on another machine mean nothing here.
        parts = parts[-1:]
    return "/".join(f"_{part}_" if system_file(part) else part for part in parts[-limits.FOLDER_DEPTH // 2 :])


def _paths(rows: Sequence[Row], taken: Collection[str]) -> list[str]:
    """Gives each row its own name. If any recurs, all get their split, and if need be their place."""
    paths = [plain_path(row.name or "") or row.place for row in rows]
    if len({*paths, *taken}) < len(paths) + len(taken):
        paths = [
            f"{row.split}/{path}" if row.split and row.name else path
            for row, path in zip(rows, paths, strict=True)
        ]
    uses = Counter([*paths, *taken])
    return [path if uses[path] == 1 else f"{row.place}/{path}" for row, path in zip(rows, paths, strict=True)]


def series_of(file: Location) -> Location | None:
    """Returns the glob of the files that are numbered with this one, as 3-of-8 is."""
    if not (name := NUMBERED.fullmatch(file.name)):
        return None
    return file.parent / f"{name['stem']}*-of-{name['count']}{'-*' if name['hash'] else ''}{name['suffix']}"


def incomplete_series(files: Iterable[Location]) -> Iterator[tuple[Location, str]]:
    """Yields the glob of each series of these files that lacks some, and a sentence that says so."""
    counts = {
        series_of(file): int(name["count"]) for file in files if (name := NUMBERED.fullmatch(file.name))
    }
    present = defaultdict(set)
    for folder in {glob.parent for glob in counts if glob}:
        for file in folder.children():
            if name := NUMBERED.fullmatch(file.name):
                present[series_of(file)].add(name["index"])
    for glob, count in counts.items():
        if glob and (found := len(present[glob])) < count:
            yield glob, f"Shards are missing: {glob.parent} has {found:,} of the {count:,} named {glob.name}."
