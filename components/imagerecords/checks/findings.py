"""The checks that find what is wrong with a catalog's copies, classes, images and annotations."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords.checks.boxes import box_finding
from imagerecords.checks.content import USUAL
from imagerecords.checks.model import DatasetFinding, FlaggedBox
from imagerecords.dataset import catalog
from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.labels.shapes.placing import FLAW_BITS, SMALLEST_SIDE, Flaw
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.options import split_names
from imagerecords.reasons import Reason
from imagerecords.wording import count, some

_RARE = 5  # A rare class has this many times fewer images than the largest.


def find_copies(table: pa.Table, info: DatasetInfo) -> Iterator[DatasetFinding]:
    """Finds sets of duplicates, and those among them that span splits or differ in label."""
    is_written = table["reason"].is_null()
    duplicated = catalog.where(pc.and_(is_written, table["copy_set"].is_valid()))
    yield from _leaks(table, duplicated, catalog.where(pc.and_(is_written, table["group"].is_valid())))
    yield from _conflicts(table, info)
    digests = table["sha256"].take(duplicated)
    identical = _mixed_sets(duplicated, digests, pa.chunked_array([duplicated]))
    yield from _duplicates("exact_duplicates", identical, "Identical to another file")
    distinct = duplicated[np.unique(catalog.first_alike(digests))]
    alike = _mixed_sets(distinct, table["copy_set"].take(distinct), pa.chunked_array([distinct]))
    yield from _duplicates("near_duplicates", alike, "Another file holds the same image")


def _duplicates(kind: str, sets: pa.ListArray, what: str) -> Iterator[DatasetFinding]:
    """Yields a finding if there are any sets. One image of each is the original, and is not counted."""
    if surplus := len(sets.values) - len(sets):
        message = f"{what}: {count(surplus, 'image')}, in {count(len(sets), 'set')} of copies."
        yield DatasetFinding(kind, message, surplus, sets)


def _leaks(table: pa.Table, duplicated: Rows, grouped: Rows) -> Iterator[DatasetFinding]:
    """Yields the sets that span splits. It counts the images outside the first split of their set."""
    sentences, cases, leaked = [], [], []
    for rows, column, members, unit in (
        (duplicated, "copy_set", "copies", "image"),
        (grouped, "group", "members", "group"),
    ):
        if len(sets := _mixed_sets(rows, table[column].take(rows), table["split"].take(rows))):
            example = _first_pair(table, sets)
            sentences.append(f"{members} of {count(len(sets), unit)} are in more than one, such as {example}")
            cases.append(sets)
            leaked.append(outside_one_split(table, sets, np.minimum))
    if cases:
        message = f"The splits leak: {'; and '.join(sentences)}."
        images = len(np.unique(np.concatenate(leaked)))
        yield DatasetFinding("leaks", message, images, pa.concat_arrays(cases))


def outside_one_split(table: pa.Table, sets: pa.ListArray, pick: np.ufunc) -> Rows:
    """Returns the members of each set that are not in its first split, or with `np.maximum` its last."""
    splits = table["split"].take(sets.values)
    ranks = pc.index_in(splits, value_set=pa.array(split_names.in_order(catalog.tally(splits)))).to_numpy()
    starts = sets.offsets.to_numpy()
    picked = pick.reduceat(ranks, starts[:-1]).repeat(np.diff(starts))
    return np.asarray(sets.values.to_numpy()[ranks != picked])


def _conflicts(table: pa.Table, info: DatasetInfo) -> Iterator[DatasetFinding]:
    """Yields the sets whose labels differ. Copies that were left out count, and may be the right ones."""
    label_type = LABEL_TYPES[info.task]
    copies = pa.array([Reason.DUPLICATE.value, Reason.CONFLICTING_COPIES.value], catalog.TEXT)
    counts = pc.or_(table["reason"].is_null(), pc.is_in(table["reason"], value_set=copies))
    has_both = pc.and_(table["copy_set"].is_valid(), table[label_type.column].is_valid())
    rows = catalog.where(pc.and_(counts, has_both))
    labels = label_type.comparison_key(table.select([label_type.column]).take(rows))
    sets = _mixed_sets(rows, table[label_type.copy_column].take(rows), labels)
    if images := len(sets.values):
        left_out = catalog.tally(table["reason"].take(sets.values))
        deduped = info.options.get("dedupe") and Reason.DUPLICATE.value in left_out
        doubt = ", of which --dedupe may have kept the wrong one" if deduped else ""
        message = (
            f"Copies have different labels: {count(images, 'image')} in {count(len(sets), 'set')}, such as "
            f"{_first_pair(table, sets)}{doubt}."
        )
        yield DatasetFinding("conflicting_labels", message, images, sets)


def _mixed_sets(rows: Rows, sets: pa.ChunkedArray, values: pa.ChunkedArray) -> pa.ListArray:
    """Returns the sets whose values differ, largest first. Each starts with a row for each value."""
    set_ids = catalog.first_alike(sets)
    is_repeat = np.ones(len(rows), bool)
    is_repeat[np.unique(set_ids * len(rows) + catalog.first_alike(values), return_index=True)[1]] = False
    members = np.flatnonzero(np.bincount(set_ids[~is_repeat], minlength=len(rows))[set_ids] > 1)
    set_ids = set_ids[members]
    order = np.lexsort((is_repeat[members], set_ids, -np.bincount(set_ids)[set_ids]))
    starts = np.flatnonzero(np.diff(set_ids[order], prepend=-1, append=-1)) if len(members) else [0]
    return pa.ListArray.from_arrays(pa.array(starts, pa.int32()), pa.array(rows[members[order]]))


def _first_pair(table: pa.Table, sets: pa.ListArray) -> str:
    return " and ".join(map(repr, table["path"].take(sets.values[:2]).to_pylist()))


def find_scarce_classes(table: pa.Table, info: DatasetInfo) -> Iterator[DatasetFinding]:
    """Finds classes with too few images: those that a split lacks, and rare ones."""
    names, (counts, totals) = info.class_names, _labelled_counts(info)
    if not totals:
        return
    rarest_first = sorted(range(len(names)), key=totals.__getitem__)
    rejected = set(pc.list_flatten(table["label_ids"].take(catalog.rejected_rows(table))).to_pylist())
    lacks = {
        split: [c for c in reversed(rarest_first) if (totals[c] or c in rejected) and not has[c]]
        for split, has in counts.items()
    }
    if missing := list(dict.fromkeys(c for lacked in lacks.values() for c in lacked)):
        clauses = [f"{split} lacks {some([names[c] for c in ids], 3)}" for split, ids in lacks.items() if ids]
        yield _class_finding(
            "missing_classes", [[c] for c in missing], "Not in every split", "; ".join(clauses[:3])
        )
    largest = rarest_first[-1]
    if rare := [c for c in rarest_first if totals[c] * _RARE < totals[largest]]:
        sizes = f"{names[rare[0]]!r} has {totals[rare[0]]:,}, and {names[largest]!r} {totals[largest]:,}"
        what = f"With under a fifth of the largest's {LABEL_TYPES[info.task].unit}s"
        yield _class_finding("imbalance", [[c] for c in rare], what, sizes)


def _labelled_counts(info: DatasetInfo) -> tuple[dict[str, list[int]], list[int]]:
    """Returns the images of each class in each labelled split, and in all of those together."""
    counts = {name: s.class_counts for name, s in info.splits.items() if s.labelled and s.num_examples}
    return counts, [sum(in_splits) for in_splits in zip(*counts.values(), strict=True)]


def _class_finding(kind: str, cases: Sequence[Sequence[int]], what: str, examples: str) -> DatasetFinding:
    classes = len({class_id for case in cases for class_id in case})
    message = f"{what}: {count(classes, 'class', 'classes')} ({examples})."
    return DatasetFinding(kind, message, classes, pa.array(cases, pa.list_(pa.int64())))


_SEPARATORS = re.compile(r"(?<=[^\W\d_])[\s_-]+|[\s_-]+(?=[^\W\d_])(?<=\d.)")
_ACCENTS = re.compile("[\u0300-\u036f]")
_SHORTEST, _LONGEST = 3, 64


def find_similar_names(table: pa.Table, info: DatasetInfo) -> Iterator[DatasetFinding]:
    """Finds classes whose names differ only by case, accents, separators or a typo."""
    names, (_, totals) = info.class_names, _labelled_counts(info)
    if totals and (pairs := named_alike(names, totals)):
        shown = ", ".join(" and ".join(repr(names[c]) for c in pair[:2]) for pair in pairs[:3])
        yield _class_finding("similar_names", pairs, "Named alike but for case or a slip", shown)


def named_alike(names: Sequence[str], sizes: Sequence[int]) -> list[list[int]]:
    """Returns the sets of class ids that are named alike. `sizes` counts each class's images."""
    spellings = defaultdict(list)
    for class_id, name in enumerate(names):
        spellings[_plain(name)].append(class_id)
    # Two words that are one typo apart are equal once a letter is dropped, so no pair need be tried.
    shortened = defaultdict(set)
    for word in spellings:
        if _SHORTEST <= len(word) <= _LONGEST:
            cuts = [word[:at] + word[at + 1 :] for at, each in enumerate(word) if each.isalpha()]
            for key in (word, *cuts):
                shortened[key].add(word)
    # Three or more are a series, such as type-a, type-b and type-c.
    pairs = sorted(
        {tuple(sorted(words, key=lambda w: (len(w), w))) for words in shortened.values() if len(words) == 2}
    )
    typos = []
    for short, long in pairs:
        fewer, more = sorted(sum(sizes[c] for c in spellings[word]) for word in (short, long))
        if _is_typo(short, long, is_rare=5 * fewer <= more):
            typos.append(spellings[short][:1] + spellings[long][:1])
    return [ids for ids in spellings.values() if len(ids) > 1] + typos


def _plain(name: str) -> str:
    """Returns a name without case, accents or separators. Signs, and separators between digits, stay."""
    return _SEPARATORS.sub("", _ACCENTS.sub("", unicodedata.normalize("NFKD", name.strip().casefold())))


def _is_typo(short: str, long: str, *, is_rare: bool) -> bool:
    """Returns whether one word is a typo of the other.

    Many real words are a letter apart, such as house and mouse. Those count only if one is rare.
    """
    at = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    if len(short) < len(long):
        is_plural_or_doubled = long == short + "s" or long[at] == long[at - 1 : at]
        return is_plural_or_doubled or len(short) >= (4 if is_rare else 5)
    if short[at + 1 :] == long[at + 1 :]:
        return is_rare and len(short) >= 4
    return short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]


Scores = NDArray[np.float32]
"""A lower score is worse. An image that was not measured has NaN, which is below no limit."""

_WHITE = 255
# An image this flat is blank in any set.
_FLAT_CONTRAST = 2


def find_unfit_images(table: pa.Table, info: DatasetInfo) -> Iterator[DatasetFinding]:
    """Finds bad images. To be flagged, one must be past a fixed limit, and unlike most of its set."""
    if len(rejected := catalog.rejected_rows(table)):
        yield _image_finding("rejected", rejected, f"Unfit, and left out: {count(len(rejected), 'file')}.")
    rows = catalog.live_rows(table)
    height, width, *measures = (
        table[name].take(rows).cast(pa.float32()).to_numpy()
        for name in ("source_height", "source_width", "shadows", "highlights", "contrast", "sharpness")
    )
    side, aspect = np.sqrt(height * width), np.minimum(height, width) / np.maximum(height, width)
    tests = [
        *_exposure_and_focus(*measures),
        ("tiny", side, _low(side, 128, 1 / 4), "Far smaller than most"),
        ("odd_shape", aspect, _low(aspect, 0.35, 0.6), "Far longer or taller than most"),
    ]
    for kind, scores, is_flagged, what in tests:
        if len(flagged := np.flatnonzero(is_flagged)):
            flagged = flagged[np.argsort(scores[flagged], kind="stable")]
            message = f"{what}: {count(len(flagged), 'image')}."
            yield _image_finding(kind, rows[flagged], message, scores[flagged].tolist())


def _exposure_and_focus(
    shadows: Scores, highlights: Scores, contrast: Scores, sharpness: Scores
) -> Iterator[tuple[str, Scores, NDArray[np.bool_], str]]:
    """Yields the tests of exposure and focus. An image that fails one is left out of the later ones."""
    is_flagged = (contrast <= _FLAT_CONTRAST) | _low(contrast, 24, 1 / 4) & (highlights - shadows <= 5)
    yield "blank", contrast, is_flagged, "Of one shade throughout"
    # A small object on white leaves the shadows white too, but has contrast.
    depth = np.maximum(_WHITE - shadows, contrast * 0.6)
    for kind, scores, limit, what in (
        ("dark", highlights, 0.32 * _WHITE, "Far darker than most"),
        ("washed_out", depth, 0.3 * _WHITE, "Far paler than most"),
        ("blurry", sharpness, 0.7, "With nothing in focus"),
    ):
        is_low = _low(np.where(is_flagged, np.nan, scores), limit, 1 / 2)
        yield kind, scores, is_low, what
        is_flagged = is_flagged | is_low


def _low(scores: Scores, limit: float, share_of_median: float) -> NDArray[np.bool_]:
    known = scores[~np.isnan(scores)]
    return scores < min(limit, share_of_median * float(np.median(known)) if len(known) else 0)


def _image_finding(
    kind: str, rows: Rows, message: str, scores: Sequence[float] | None = None
) -> DatasetFinding:
    one_each = pa.ListArray.from_arrays(pa.array(np.arange(len(rows) + 1, dtype=np.int32)), pa.array(rows))
    return DatasetFinding(kind, message, len(rows), one_each, scores)


_SCORES = {
    "wrong_labels": ("label_doubt", "More like the images of another label"),
    "outliers": ("strangeness", "Like hardly any other image"),
}


def find_suspects(table: pa.Table, info: DatasetInfo) -> Iterator[DatasetFinding]:
    """Reports the wrong labels and the outliers that `--embed` scored."""
    for kind, (column, what) in _SCORES.items():
        if column not in table.column_names:
            continue
        rows = catalog.live_rows(table, table[column].is_valid())
        # A label that a reviewer has corrected is not doubted again.
        if len(rows := np.setdiff1d(rows, catalog.corrected_rows(table, catalog.RELABEL))):
            scores = table[column].take(rows).to_numpy()
            order = np.argsort(-scores, kind="stable")
            message = f"{what}: {count(len(rows), 'image')}."
            yield _image_finding(kind, rows[order], message, scores[order].tolist())


def find_suspect_boxes(table: pa.Table, info: DatasetInfo) -> Iterator[DatasetFinding]:
    """Reports the boxes whose class `--embed` doubted."""
    if "doubted_boxes" not in table.column_names:
        return
    rows = catalog.live_rows(table, table["doubted_boxes"].is_valid())
    columns = (table[name].take(rows).to_pylist() for name in catalog.BOX_DOUBTS)
    found = [
        (row, FlaggedBox(place, doubt, suggested_id=suggested, neighbours=neighbours))
        for row, *cells in zip(rows, *columns, strict=True)
        for place, doubt, suggested, neighbours in zip(*cells, strict=True)
    ]
    if found:
        owners, boxes = zip(*sorted(found, key=lambda each: -(each[1].score or 0)), strict=True)
        yield box_finding(
            "wrong_labels", "More like the boxes of another class", np.array(owners), list(boxes)
        )


def of_unfamiliar(scores: Mapping[int, float]) -> DatasetFinding:
    """Reports the rows that a comparison with a baseline scored as unfamiliar."""
    message = f"Unlike the baseline's: {count(len(scores), 'image')}. About {USUAL:.0%} of a batch is usual."
    return _image_finding("unfamiliar", np.array(list(scores), np.int64), message, list(scores.values()))


_MESSAGES = {
    Flaw.CLIPPED: "Clipped by more than a pixel: {boxes}, in {images}.",
    Flaw.EMPTY: "Dropped, with no area inside the image: {boxes}, in {images}.",
    Flaw.REPEATED: "The same as another of its class: {boxes}, in {images}.",
    Flaw.SMALL: f"With a side of under {SMALLEST_SIDE} stored pixels: {{boxes}}, in {{images}}.",
    Flaw.WRONG_SIZE: "With an annotation or a mask for an image of another size: {images}.",
    Flaw.UNANNOTATED: "Kept as having no object, for want of an annotation: {images}.",
    Flaw.STRAY_VALUES: "With values in the mask that have no class, and became 255: {images}.",
}


def find_annotation_flaws(table: pa.Table, info: DatasetInfo) -> Iterator[DatasetFinding]:
    """Reports the flaws that were noted while boxes and masks were fitted to the stored images."""
    if "flaws" not in table.column_names:
        return
    written = catalog.live_rows(table)
    flaws = table["flaws"].take(written).combine_chunks()
    owners, names = written[pc.list_parent_indices(flaws).to_numpy()], pc.list_flatten(flaws)
    for flaw, message in _MESSAGES.items():
        is_flaw = pc.equal(names, flaw.value).to_numpy(zero_copy_only=False)
        rows, times = np.unique(owners[is_flaw], return_counts=True)
        if len(rows):
            worst = table["stray_pixels"].take(rows).to_numpy() if flaw is Flaw.STRAY_VALUES else times
            rows = rows[np.argsort(-worst, kind="stable")]
            amounts = {"boxes": count(int(times.sum()), "box", "boxes"), "images": count(len(rows), "image")}
            finding = _image_finding(flaw.value, rows, message.format(**amounts))
            yield replace(finding, boxes=_flawed_boxes(table, rows, flaw))


def _flawed_boxes(table: pa.Table, rows: Rows, flaw: Flaw) -> list[list[FlaggedBox]]:
    """Returns the boxes of each row that have a flaw, if the catalog tells."""
    if flaw not in FLAW_BITS or "object_flaws" not in table.column_names:
        return []
    return [
        [FlaggedBox(place) for place, bits in enumerate(cell) if bits & FLAW_BITS[flaw]]
        for cell in catalog.cells(table, "object_flaws", rows)
    ]
