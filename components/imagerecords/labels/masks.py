"""Finds the masks among the images: to read them as labels, or to keep them out of the records."""

import glob
import posixpath
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.dataset.catalog import TEXT
from imagerecords.errors import DataError, UsageError
from imagerecords.images import formats
from imagerecords.labels import folder_names
from imagerecords.labels.files import File, sample
from imagerecords.labels.folder_names import ANNOTATION_FOLDER, MASK_AFFIX, MASK_FOLDER, MASK_WORDS
from imagerecords.labels.index import ImageIndex, folder_of, stem_of, without_suffix
from imagerecords.labels.label_table import LabelTable
from imagerecords.labels.listing import Listing
from imagerecords.labels.types import Instances, Segmentation
from imagerecords.reasons import Reason, Rejection, Verdict
from imagerecords.sources.exclusion import Exclusion
from imagerecords.wording import count

_MASK_SUFFIXES = (".png", ".npy")
_NOT_OF_CLASSES = re.compile(r"(?i)(^|/)segmentation(object\w*|\w*visualization)/")
# Fewer than this share may be a coincidence of names, and earn only a warning.
_SHARE_REFUSED = 0.1
_SAMPLED = 5
_COLOUR_TYPE_AT, _GREY_OR_PALETTE = 25, (b"\0", b"\3")


class _Masks(NamedTuple):
    files: list[File]
    pairs: dict[File, str]
    """The path of the image of each that was tried and has one."""
    are_beside: bool
    """Whether they are named as masks, and lie where their images' masks would."""
    are_grey: bool


def find_mask_files(listing: Listing) -> tuple[list[File], list[File]]:
    """Returns the masks of classes, and all the files below IMAGES that are masks of some kind."""
    given, globs = listing.files.given, listing.options.labels.masks
    if not (globs or given or _may_have_masks(listing)):
        return [], []
    files = [File.of(listing.source, entry) for entry in listing.inventory.images]
    files += (file for file in listing.files.around if file.suffix == ".npy")
    chosen = [file for file in given if file.suffix[1:] in formats.SUFFIXES]
    # A folder of --labels may hold the images too, beside their XML or their masks.
    has_annotations = sum(file.suffix in (".xml", ".json", ".txt") for file in given) * 4 > len(given)
    chosen = chosen if set(files) - set(chosen) and not has_annotations else []
    if globs:
        exclusion = Exclusion(globs)
        chosen = [f for f in dict.fromkeys(files + chosen) if any(map(exclusion.verdict, _levels(f.path)))]
        if exclusion.unmatched:
            raise UsageError(
                f"--masks {exclusion.unmatched[0]} matches no image. It is a glob, as --exclude takes."
            )
    taken, is_asked = set(chosen), isinstance(listing.asked, Instances | Segmentation)
    found = _find(listing, [file for file in files if file not in taken], is_sampled=True)
    by_layout = found.files if found and (is_asked or found.are_beside or found.are_grey) else []
    of_classes = chosen or [file for file in by_layout if not _NOT_OF_CLASSES.search(file.path)]
    return of_classes, [file for file in chosen if file.source is listing.source] + by_layout


def _levels(path: str) -> Iterator[str]:
    yield path
    while path := path.rpartition("/")[0]:
        yield f"{path}/"


def _may_have_masks(listing: Listing) -> bool:
    """Rules out most sets at once."""
    paths = pa.array(listing.paths, TEXT)
    is_png = pc.ends_with(paths, ".png", ignore_case=True)
    is_named = pc.match_substring_regex(paths, rf"{MASK_WORDS}|gtfine", ignore_case=True)
    has_arrays = any(file.suffix == ".npy" for file in listing.files.around)
    return has_arrays or pc.any(is_named).as_py() or pc.any(is_png).as_py() != pc.all(is_png).as_py()


def _find(listing: Listing, files: list[File], *, is_sampled: bool) -> _Masks | None:
    """Returns the files whose names say that they are masks, or else each PNG that has a namesake."""
    folders = {folder_of(file.path) for file in files}
    for skipped in (0, 1):  # The folder that holds everything may be called `segmentation` or so.
        of_masks = {f for f in folders if any(map(ANNOTATION_FOLDER.fullmatch, f.split("/")[skipped:]))}
        named = [file for file in files if folder_of(file.path) in of_masks or MASK_AFFIX.search(file.stem)]
        if len(named) < len(files):
            break
    others = {without_suffix(file.path) for file in files if file.suffix not in _MASK_SUFFIXES}
    namesakes = [file for file in files if file.suffix == ".png" and without_suffix(file.path) in others]
    for found in filter(None, (named, namesakes)):
        taken, tried = set(found), sample(found) if is_sampled else found
        paths = [file.path for file in files if file not in taken]
        index = ImageIndex(paths, listing.files.root)
        matches = {file: match for file in tried if (match := index.of_mask(file))}
        beside = {file: match for file, match in matches.items() if match.closeness[0]}
        if not is_sampled:  # Among class folders, with_mask/1.png is no mask of other/1.png.
            matches = beside or {file: match for file, match in matches.items() if _is_in_masks(file)}
        if matches and (not is_sampled or 2 * len(matches) > len(tried)):
            are_named = all(MASK_AFFIX.search(file.stem) or _is_in_masks(file) for file in matches)
            are_beside = are_named and len(beside) == len(matches)
            are_grey = all(map(_is_grey_or_palette, list(matches)[: None if is_sampled else _SAMPLED]))
            pairs = {file: paths[match.images[0]] for file, match in matches.items()}
            return _Masks(found, pairs, are_beside, are_grey)
    return None


def settle_unread_masks(listing: Listing, known: LabelTable, task: str, listed: Collection[int]) -> None:
    """Refuses masks that no table names, or leaves out a few. It warns where they may have been meant."""
    options, live = listing.options.labels, known.live_images
    if len(listed) == len(listing.paths) or not _may_have_masks(listing):
        return
    images = {File.of(listing.source, listing.inventory.images[image]): image for image in live}
    if not (found := _find(listing, list(images), is_sampled=False)):
        return
    is_named, is_sure = found.are_beside, found.are_beside or found.are_grey
    pairs = {mask: path for mask, path in found.pairs.items() if images[mask] not in listed}
    pairs = {mask: path for mask, path in pairs.items() if is_named or mask.suffix == ".png"}
    if not pairs or not (is_sure or 3 * len(pairs) >= len(live)):
        return
    is_common = len(pairs) >= max(2, _SHARE_REFUSED * len(live))
    mask, original = next(iter(pairs.items()))
    problem = (
        f"{count(len(pairs), 'file')} may be the masks of other images, as {mask.path} of {original}. To "
        "keep masks out of the records, "
        f"{_way_out(pairs, [file.path for file in images if file not in pairs])}."
    )
    has_chosen = options.task or options.path_pattern or options.layout == "classes"
    if is_named and not (is_common or has_chosen):
        known.rule_out(
            {images[f]: Verdict(Reason.ANNOTATION, f"it is the mask of {pairs[f]}") for f in pairs}
        )
        known.warnings.append(f"Ignored {count(len(pairs), 'mask')} among the images, such as {mask.path}.")
    elif is_sure and is_common and not has_chosen:
        raise DataError(
            f"{problem} If they are images to learn from, give --task {task}. If they are the labels, give "
            "--task segmentation."
        )
    else:
        known.warnings.append(problem)


def _is_in_masks(file: File) -> bool:
    """Tells `masks/` and `train_masks/` from `face_mask/`, which may be a class."""
    levels = filter(ANNOTATION_FOLDER.fullmatch, file.path.split("/")[:-1])
    return any(not folder_names.topic_of(level) or folder_names.split_of(level) for level in levels)


def _is_grey_or_palette(file: File) -> bool:
    with suppress(Rejection):
        head = file.source.read(file.entry, _COLOUR_TYPE_AT + 1)
        return head.startswith(b"\x89PNG") and head[_COLOUR_TYPE_AT:] in _GREY_OR_PALETTE
    return False


def _way_out(pairs: Mapping[File, str], others: Sequence[str]) -> str:
    """Returns the flags that leave out the masks, unless they would take an image with them."""
    globs = sorted({_glob(mask, original) for mask, original in pairs.items()})
    if len(globs) <= _SAMPLED:
        exclusion = Exclusion([f"**/{each}**" if each.endswith("/") else each for each in globs])
        # A file that is named like these masks is one, even if its image is missing.
        is_by_suffix = any(re.fullmatch(r"\*\.\w+", each) for each in globs)
        if not any(map(exclusion.verdict, others if is_by_suffix else pairs.values())):
            return "give " + " ".join(f"--exclude {shlex.quote(each)}" for each in globs)
    return "move them to a folder outside IMAGES"


def _glob(mask: File, original: str) -> str:
    suffix = glob.escape(posixpath.splitext(mask.path)[1])
    own_levels = [level for level in mask.path.split("/")[:-1] if level not in original.split("/")]
    if level := next(filter(MASK_FOLDER.fullmatch, own_levels), None):
        affix = MASK_AFFIX.search(level)
        return f"*{affix[0]}/" if affix and affix.start() else f"{level}/"
    is_namesake = mask.stem == stem_of(original)
    if is_namesake or not (affix := MASK_AFFIX.search(mask.stem)):
        return f"*{suffix}"
    word = re.sub(r"\d+", "[0-9]*", affix[0])
    return f"*{word}{suffix}" if affix.start() else f"{word}*{suffix}"
