"""Notices masks that lie among their images, and would be written as images themselves."""

import glob
import posixpath
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.dataset.catalog import TEXT
from imagerecords.errors import DataError
from imagerecords.labels import folder_names
from imagerecords.labels.folder_names import IMAGE_AFFIX, MASK_AFFIX, MASK_FOLDER, MASK_WORDS
from imagerecords.labels.label_table import LabelTable
from imagerecords.labels.readers.base import Listing
from imagerecords.reasons import Reason, Rejection, Verdict
from imagerecords.sources.base import Entry, Source
from imagerecords.sources.exclusion import Exclusion
from imagerecords.wording import count

_QUALIFIER = re.compile(r"[-_. ][a-z]+$", re.IGNORECASE)
_JPEG = (".jpg", ".jpeg")
# Fewer than this share may be a coincidence of names, and earn only a warning.
_SHARE_REFUSED = 0.1
_SAMPLED = 5
_COLOUR_TYPE_AT, _GREY_OR_PALETTE = 25, (b"\0", b"\3")

Pairs = dict[int, int]
"""The image of each mask."""


def without_masks(listing: Listing, known: LabelTable, task: str) -> LabelTable:
    """Refuses masks that no table names, or leaves out a few. It warns where they may have been meant."""
    paths, options = listing.paths, listing.options.labels
    if len(known.listed) == len(paths):
        return known
    live = known.live_images
    texts = pa.array(paths, TEXT)

    def unlisted(pattern: str) -> list[int]:
        fits = pc.match_substring_regex(texts, pattern, ignore_case=True).to_numpy(zero_copy_only=False)
        return [image for image in np.flatnonzero(fits & known.is_live).tolist() if image not in known.listed]

    named = unlisted(rf"(^|[-_. /\d]){MASK_WORDS}[-_. /\d]")
    pairs, is_sure = _paired_by_name(named, live, paths), True
    if not (is_named := bool(pairs)):
        pairs = _paired_by_stem(unlisted(r"\.png$"), live, paths)
        is_sure = all(
            is_grey_or_palette(listing.source, listing.inventory.images[i]) for i in [*pairs][:_SAMPLED]
        )
    is_common = len(pairs) >= max(2, _SHARE_REFUSED * len(live))
    if not pairs or not (is_sure or 3 * len(pairs) >= len(live)):
        return known
    mask, original = next(iter(pairs.items()))
    problem = (
        f"{count(len(pairs), 'file')} may be the masks of other images, as {paths[mask]} of "
        f"{paths[original]}. To keep masks out of the records, {_way_out(pairs, live, paths)}."
    )
    has_chosen = options.task or options.path_pattern or options.layout == "classes"
    if is_named and not (is_common or has_chosen):
        verdicts = {
            each: Verdict(Reason.ANNOTATION, f"it is the mask of {paths[pairs[each]]}") for each in pairs
        }
        warning = f"Ignored {count(len(pairs), 'mask')} among the images, such as {paths[mask]}."
        return known.without(verdicts).with_warning(warning)
    if is_sure and is_common and not has_chosen:
        raise DataError(
            f"{problem} If they are images to learn from, give --task {task}. If they are the labels, give "
            "--task segmentation."
        )
    return known.with_warning(problem)


def _paired_by_name(named: Sequence[int], live: Sequence[int], paths: Sequence[str]) -> Pairs:
    """Pairs `a/1_mask.png` and `a/masks/1.png` with `a/1.jpg` or `a/images/1.jpg`."""
    if not named:
        return {}
    places: dict[str, tuple[str, str]] = {}

    def place(folder: str) -> tuple[str, str]:
        """Returns the folder without its levels of images, and without those of masks too."""
        if folder not in places:
            levels = [level for level in folder.split("/") if not folder_names.is_container(level)]
            places[folder] = (
                "/".join(levels),
                "/".join(each for each in levels if not MASK_FOLDER.fullmatch(each)),
            )
        return places[folder]

    wanted = {where for mask in named for where in place(paths[mask].rpartition("/")[0])}
    unmasked = {}
    for image in live:
        if (where := place(paths[image].rpartition("/")[0])[0]) in wanted:
            unmasked[where, IMAGE_AFFIX.sub("", _folder_and_stem(paths[image])[1])] = image
    pairs = {}
    for mask in named:
        folder, stem = _folder_and_stem(paths[mask])
        own, bare = (IMAGE_AFFIX.sub("", each) for each in (stem, MASK_AFFIX.sub("", stem)))
        # A mask's name may have one more word, as 1_binary_mask and 1.jpg_mask do.
        stems = [bare] if bare == own else [_QUALIFIER.sub("", bare), bare]
        for key in ((where, each) for each in stems for where in place(folder)):
            if key != (place(folder)[0], own) and key in unmasked:
                pairs[mask] = unmasked[key]
    return pairs


def _paired_by_stem(pngs: Sequence[int], live: Sequence[int], paths: Sequence[str]) -> Pairs:
    """Pairs a PNG with the JPEG of its stem: beside it, or anywhere if its folder is called `masks`.

    One in `cat_masks` pairs with any image of its stem in `cat`.
    """
    folders = {paths[mask].rpartition("/")[0] for mask in pngs}
    of_masks = {each for each in folders if re.search(rf"(?i)(^|/){MASK_WORDS}$", each)}
    twins = {each: twin for each in folders if (twin := MASK_AFFIX.sub("", each)) != each}
    if not pngs or (len(pngs) == len(live) and not twins and not of_masks):
        return {}
    unmasked = {_folder_and_stem(paths[image]): image for image in live} if twins else {}
    beside = {_folder_and_stem(paths[i]): i for i in live if paths[i].lower().endswith(_JPEG)}
    places = ((_folder_and_stem(paths[image]), image) for image in (live if of_masks else ()))
    anywhere = {stem: image for (folder, stem), image in places if folder not in of_masks}
    pairs = {}
    for mask in pngs:
        folder, stem = _folder_and_stem(paths[mask])
        if (folder, stem) in beside:
            pairs[mask] = beside[folder, stem]
        elif folder in twins and (twins[folder], stem) in unmasked:
            pairs[mask] = unmasked[twins[folder], stem]
        elif folder in of_masks and MASK_AFFIX.sub("", stem) in anywhere:
            pairs[mask] = anywhere[MASK_AFFIX.sub("", stem)]
    return pairs


def _folder_and_stem(path: str) -> tuple[str, str]:
    folder, _, name = path.rpartition("/")
    return folder, name.rpartition(".")[0] or name


def is_grey_or_palette(source: Source, entry: Entry) -> bool:
    with suppress(Rejection):
        head = source.read(entry, _COLOUR_TYPE_AT + 1)
        return head.startswith(b"\x89PNG") and head[_COLOUR_TYPE_AT:] in _GREY_OR_PALETTE
    return False


def _way_out(pairs: Pairs, live: Sequence[int], paths: Sequence[str]) -> str:
    """Returns the flags that leave out the masks, unless they would take an image with them."""
    globs = sorted({_glob(paths[mask], paths[original]) for mask, original in pairs.items()})
    if len(globs) <= _SAMPLED:
        exclusion = Exclusion([f"**/{each}**" if each.endswith("/") else each for each in globs])
        # A file that is named like these masks is one, even if its image is missing.
        is_by_suffix = any(re.fullmatch(r"\*\.\w+", each) for each in globs)
        others = (image for image in live if image not in pairs) if is_by_suffix else pairs.values()
        if not any(exclusion.verdict(paths[image]) for image in others):
            return "give " + " ".join(f"--exclude {shlex.quote(each)}" for each in globs)
    return "move them to a folder outside IMAGES"


def _glob(mask: str, original: str) -> str:
    (folder, stem), suffix = _folder_and_stem(mask), glob.escape(posixpath.splitext(mask)[1])
    own_levels = [level for level in folder.split("/") if level not in original.split("/")]
    if level := next(filter(MASK_FOLDER.fullmatch, own_levels), None):
        affix = MASK_AFFIX.search(level)
        return f"*{affix[0]}/" if affix and affix.start() else f"{level}/"
    if not (affix := MASK_AFFIX.search(stem)) or stem == _folder_and_stem(original)[1]:
        return f"*{suffix}"
    word = re.sub(r"\d+", "[0-9]*", affix[0])
    return f"*{word}{suffix}" if affix.start() else f"{word}*{suffix}"
