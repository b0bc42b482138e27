"""Sorts the entries of a source into images and everything else."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from imagerecords.errors import AccessError, DataError, StoreError
from imagerecords.images import formats
from imagerecords.options import split_names
from imagerecords.reasons import Reason, Rejection, Verdict
from imagerecords.sources.base import Entry, Source
from imagerecords.sources.exclusion import Exclusion, system_file
from imagerecords.storage import prefetch

_SYSTEM_FILES = (Reason.HIDDEN, Reason.SYSTEM_FILE)
_FEW = 10
_DERIVED = re.compile(
    r"(?<![a-z])(dicom|dcm|raw|original|feat(ure)?|embedding|depth|mask|label|annotation|seg(mentation)?|gt)s?"
    r"(?![a-z])"
)
_STATISTICS = re.compile(r"mean|std|stat")
_MASK = re.compile(r"(^|/)masks?/|mask[^/]*$", re.IGNORECASE)
_WAY_OUT = "that belongs to other images; to read it, leave those out with --exclude"
BESIDE_IMAGES = {
    "npy": Verdict(Reason.NOT_AN_IMAGE, f"a NumPy file {_WAY_OUT}"),
    "dicom": Verdict(Reason.UNSUPPORTED_FORMAT, f"a DICOM file {_WAY_OUT}"),
}


@dataclass(frozen=True)
class Inventory:
    """Each list is sorted by path."""

    images: list[Entry]
    """Files that are images, or are named like one. That includes formats that are not read."""
    others: list[Entry]
    """Each has a verdict. An ignored folder is one entry."""
    empty_folders: list[str]
    """Folders with nothing but system files in or below them."""
    idle_excludes: list[str]
    """Globs that left nothing out."""
    has_dicom: bool = False


def take_inventory(
    source: Source, exclude: Sequence[str] = (), *, wants_measurements: bool = False
) -> Inventory:
    """Lists the source. A file that is not named like an image is opened, and is one if it starts so.

    DICOM and NumPy files are ignored where images were exported from them, unless `wants_measurements`.
    So are files in formats that are not read.
    """
    exclusion = Exclusion(exclude)
    folders = _Folders(exclusion)
    images: list[Entry] = []
    others: list[Entry] = []
    unclear: list[Entry] = []
    unread: list[Entry] = []
    measurements: dict[str, list[Entry]] = {format: [] for format in formats.MEASUREMENTS}
    for entry in source.entries(enter=folders.admits):
        folder, name = _split(entry.path)
        if not name and entry.verdict:
            if folders.admits(_parent(folder)):
                others.append(entry)
        elif folders.admits(folder) and name:
            if verdict := system_file(name) or exclusion.verdict(entry.path) or entry.verdict:
                others.append(entry._replace(verdict=verdict))
            elif source.is_image(entry):
                images.append(entry)
            elif (suffix := _suffix(name)) in formats.UNSUPPORTED_SUFFIXES:
                unread.append(entry)
            elif suffix in formats.BY_SUFFIX:
                measurements.get(formats.BY_SUFFIX[suffix], images).append(entry)
            else:
                unclear.append(entry)
    sniffed = prefetch.each(lambda entry: _format_of(source, entry), unclear, remote=source.is_remote)
    for entry, found in zip(unclear, sniffed, strict=True):
        if isinstance(found, Verdict):
            others.append(entry._replace(verdict=found))
        else:
            measurements.get(found, images).append(entry)
    if not wants_measurements:
        others += _take_out_exported(measurements, images)
    images += chain(*measurements.values())
    if unread:
        belongs = _companions_of(images, unread)
        for entry in unread:
            if images and not belongs(entry, may_be_side_file=True):
                images.append(entry)
            else:
                verdict = Verdict(Reason.UNSUPPORTED_FORMAT, unread_format(entry.path))
                others.append(entry._replace(verdict=verdict))
    others += folders.ignored
    visible = [entry for entry in others if entry.verdict and entry.verdict.reason not in _SYSTEM_FILES]
    images.sort(key=attrgetter("path"))
    others.sort(key=attrgetter("path"))
    has_dicom = bool(measurements["dicom"])
    return Inventory(images, others, folders.empty_of(images + visible), exclusion.unmatched, has_dicom)


def unread_format(path: str) -> str:
    """Says why a file is not read if its name shows a format that is not, and is else empty."""
    if (suffix := _suffix(path)) in formats.UNSUPPORTED_SUFFIXES:
        return f".{suffix} is not read; export it as PNG or JPEG"
    return ""


def _take_out_exported(measurements: dict[str, list[Entry]], images: list[Entry]) -> list[Entry]:
    """Removes the measurements that belong to the images, and returns them with their verdicts."""
    candidates = list(chain(*measurements.values()))
    # A stray preview is no reason to give up a measurement.
    if not candidates or _FEW * sum(not _MASK.search(entry.path) for entry in images) < len(candidates):
        return []
    belongs, ignored = _companions_of(images, candidates), []
    for format, entries in measurements.items():
        paths = {entry.path for entry in entries if belongs(entry, may_be_side_file=format == "npy")}
        ignored += [entry._replace(verdict=BESIDE_IMAGES[format]) for entry in entries if entry.path in paths]
        entries[:] = [entry for entry in entries if entry.path not in paths]
    return ignored


def _companions_of(images: list[Entry], candidates: list[Entry]) -> Callable[..., bool]:
    """Returns a test for a file that goes with the images, and is no example of its own.

    It has the stem of an image, in its folder or in a parallel tree. Classes often number their files
    alike, so a stem in a neighbouring folder counts only if a name such as depth/ says what that is for.
    A file that `may_be_side_file` also goes with them if it is named by a word, as labels.npy is, unless
    several such files fill a folder among the class folders.
    """
    known = [_Place.of(entry) for entry in images if not _MASK.search(entry.path)]
    splits_of: dict[tuple[str, ...], set[str | None]] = defaultdict(set)
    for each in known:
        splits_of[each.own, each.stem].add(each.split)
        splits_of[(each.stem,)].add(each.split)
    folders = {each.folder: each for each in known}
    holders = {each.above for each in folders.values()}
    classes = Counter(each.above for each in folders.values() if not split_names.well_known(each.own))
    crowds = Counter(_split(entry.path.lower())[0] for entry in candidates)

    def belongs(entry: Entry, *, may_be_side_file: bool) -> bool:
        folder, above, own, stem, split = _Place.of(entry)

        def has_image(*key: str) -> bool:
            splits = splits_of.get(key, set())
            return bool(splits & {split, None} if split else splits)

        is_derived = bool(_DERIVED.search(folder))
        if has_image(own, stem) or (has_image(stem) and (is_derived or above not in holders)):
            return True
        is_class = folder not in folders and classes[above] > 1 and not _STATISTICS.search(stem)
        is_named = not re.search(r"\d", stem) and crowds[folder] <= (1 if is_class else _FEW // 2)
        return may_be_side_file and (is_named or is_derived or bool(_DERIVED.search(stem)))

    return belongs


class _Place(NamedTuple):
    """The parts of a path by which files are paired, in lower case."""

    folder: str
    above: str
    own: str
    """The name of `folder`, which lies in `above`."""
    stem: str
    split: str | None

    @classmethod
    def of(cls, entry: Entry) -> "_Place":
        folder, name = _split(entry.path.lower())
        stem = re.sub(r"(\.(dcm|dicom|npy|nii))?\.[a-z]\w*$", "", name)
        split = next(filter(None, map(split_names.well_known, folder.split("/"))), None)
        return cls(folder, *_split(folder[:-1]), stem, split)


def files_left_out(source: Source, inventory: Inventory) -> list[str]:
    """Returns the paths of the files that are not among the images, those inside excluded folders too."""
    paths = [entry.path for entry in inventory.others]
    excluded = (e.path for e in inventory.others if e.verdict and e.verdict.reason is Reason.EXCLUDED)
    if folders := {path for path in excluded if path.endswith("/")}:
        on_the_way = {above for folder in folders for above in _folders_of(folder)}

        def is_inside(path: str) -> bool:
            return not folders.isdisjoint(_folders_of(path))

        try:
            entries = source.entries(lambda folder: folder in on_the_way or is_inside(folder))
            paths += (entry.path for entry in entries if is_inside(entry.path))
        except StoreError:
            raise
        except (DataError, AccessError):
            pass  # A folder may be excluded because it cannot be listed.
    return [path for path in paths if not path.endswith("/")]


class _Folders:
    """Decides once whether each folder is ignored, in whatever order the source lists them."""

    def __init__(self, exclusion: Exclusion) -> None:
        self._exclusion = exclusion
        self._admitted = {"": True}
        self.ignored: list[Entry] = []

    def admits(self, folder: str) -> bool:
        if folder not in self._admitted:
            admitted = self.admits(_parent(folder))
            name = _split(folder[:-1])[1]
            if admitted and (verdict := system_file(name) or self._exclusion.verdict(folder)):
                self.ignored.append(Entry(folder, verdict=verdict))
                admitted = False
            self._admitted[folder] = admitted
        return self._admitted[folder]

    def empty_of(self, entries: list[Entry]) -> list[str]:
        """Returns the folders that have none of these entries in or below them."""
        holders = {_split(entry.path)[0] for entry in entries}
        occupied = {""}.union(*map(_folders_of, holders))
        return sorted(each for each, admitted in self._admitted.items() if admitted and each not in occupied)


def _split(path: str) -> tuple[str, str]:
    cut = path.rfind("/") + 1
    return path[:cut], path[cut:]


def _parent(folder: str) -> str:
    return _split(folder[:-1])[0]


def _folders_of(path: str) -> list[str]:
    """Returns "", "a/" and "a/b/" for "a/b/1.jpg"."""
    return ["", *(path[: slash.end()] for slash in re.finditer("/", path))]


def _suffix(name: str) -> str:
    name = name.lower().replace(".nii.gz", ".nii")
    return name.rpartition(".")[2] if "." in name else ""


def _format_of(source: Source, entry: Entry) -> Verdict | str:
    """Returns why a file that is not named like an image is ignored, or its format if it is one after all."""
    try:
        if format := formats.sniff(source.read(entry, formats.SNIFF_BYTES)):
            return format
    except Rejection as rejection:
        return Verdict(Reason.NOT_AN_IMAGE, f"not named like an image, and {rejection.detail}")
    return Verdict(Reason.NOT_AN_IMAGE, "neither its name nor its content is that of an image")
