"""Tiles: the previews of stored images, made within a budget, and the captions under them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import pyarrow as pa
from markupsafe import Markup
from PIL import Image

from imagerecords.checks.batch import Batch
from imagerecords.dataset.features import EDGES
from imagerecords.dataset.stored_images import LAYOUT_COLUMNS, VIEWABLE, decoding_cost, raw_layout
from imagerecords.images.thumbnails import Raw, thumbnail
from imagerecords.labels.label_type import Overlay
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.report.overlays import close_up, close_up_share, drawn, marked, masks_in
from imagerecords.report.rendering import data_uri, encode, short_name
from imagerecords.storage import prefetch

_CRISP_SIDE = 64  # Up to this, a preview is kept without loss and enlarged without smoothing.
# With at most this many bytes for each pixel of the side, even noise cannot take a page to 10 MB.
_BYTES_A_PIXEL = 40
_THREADS = 4
_BUDGET = 48 << 20  # This pays for a dozen 12-megapixel photos.
_COLUMNS = (
    *("path", "reason", "split", "label", "label_ids", "target", "source_width", "source_height", *EDGES),
    *("sha256", "length", "size", *LAYOUT_COLUMNS),
)
_LABELS = 6
_MOST_DECODED = 2048  # A close-up is cut from an image of at most this side.

CatalogRow = dict[str, Any]


class Preview(NamedTuple):
    uri: Markup
    is_crisp: bool


class Tile(NamedTuple):
    path: str
    file_name: str
    split: str
    label: str
    size: str
    preview: Preview | None
    placeholder: str
    """Why there is no preview, if there is none."""


class BoxView(NamedTuple):
    """A view of a row's image in which the boxes at these places are marked."""

    row: int
    places: tuple[int, ...]
    is_close: bool


class AnswerView(NamedTuple):
    """A view of a row's image with a model's answer drawn in place of its label."""

    row: int
    overlay: Overlay


View = int | BoxView | AnswerView
"""What a tile shows. A plain row stands for its whole image."""


class Previews:
    """Decodes the images asked for. Equal files share one preview, so a dropped duplicate has one too."""

    def __init__(self, batch: Batch, *, inflates: bool = False) -> None:
        """Images in deflated shards get previews only with `inflates`, since that reads the shards whole."""
        self._batch, self._kind = batch, LABEL_TYPES[batch.info.task]
        self._can_read = inflates or not batch.images.blobs.is_deflated
        self._entries: dict[View, CatalogRow] = {}
        self._chosen: dict[object, tuple[View, int]] = {}  # By content, the view to decode and its side.

    def ask(self, cases: Sequence[Sequence[View]], side: int, left: float = _BUDGET) -> float:
        """Spends a budget on these views, in order, and returns the rest. A case gets all or none."""
        table, views = self._batch.catalog, [view for case in cases for view in case]
        table = table.select([name for name in _COLUMNS if name in table.column_names])
        self._entries.update(zip(views, table.take(pa.array(_rows(views), "i8")).to_pylist(), strict=True))
        for case in cases:
            stored = {self._content(view): view for view in case if self._entries[view]["reason"] in VIEWABLE}
            new = {content: (view, side) for content, view in stored.items() if content not in self._chosen}
            if (cost := sum(decoding_cost(self._entries[view]) for view, _ in new.values())) <= left:
                left -= cost
                self._chosen |= new
        return left

    def tiles(self) -> dict[View, Tile]:
        """Returns a tile for every view that was asked for, with a preview if the budget allowed one."""
        previews = dict(zip(self._chosen, self._decode(), strict=True)) if self._chosen else {}
        return {view: self._tile(view, previews) for view in self._entries}

    def _content(self, view: View) -> object:
        # Equal files may differ in what is drawn over them.
        return view if self._kind.spatial_roles else self._entries[view]["sha256"] or view

    def _decode(self) -> Iterator[Preview | None]:
        if not self._can_read:
            return repeat(None, len(self._chosen))
        batch, (views, sides) = self._batch, zip(*self._chosen.values(), strict=True)
        rows = _rows(views)
        masks = (
            batch.images.blobs.masks(batch.catalog.take(rows))
            if "mask" in batch.info.features
            else repeat(None)
        )
        overlays = map(self._overlay, views, masks)
        raws = [raw_layout(self._entries[view], batch.info.image) for view in views]
        # Few images are held at once. Raw pixels gain nothing from threads, and take the most room.
        share = prefetch.BYTES // (1 if any(raws) else _THREADS)
        jobs = zip(batch.stored_bytes(rows), views, sides, raws, overlays, strict=True)
        return prefetch.ahead(lambda job: _preview(*job), jobs, lambda _: share)

    def _overlay(self, view: View, mask_feature: bytes | None) -> Overlay | None:
        if isinstance(view, AnswerView):
            return view.overlay
        entry = self._entries[view]
        ids = entry["label_ids"] or []
        values = {edge: entry.get(edge) or [] for edge in EDGES} | {
            "label": ids,
            "text": [self._batch.info.class_names[at].encode() for at in ids],
            "mask": masks_in(mask_feature or b""),
        }
        return self._kind.overlay(values.__getitem__, 0)

    def _tile(self, view: View, previews: Mapping[object, Preview | None]) -> Tile:
        entry, content, names = self._entries[view], self._content(view), self._batch.info.class_names
        # The whole image beside a close-up needs no classes.
        label = "" if isinstance(view, BoxView) else _label(entry, names)
        size = f"{entry['source_width']} × {entry['source_height']}" if entry["source_width"] else ""
        if isinstance(view, BoxView) and view.is_close:
            left, top, right, bottom = (entry[edge][view.places[0]] for edge in EDGES)
            label = " and ".join(names[entry["label_ids"][at]] for at in view.places)
            size = f"box of {(right - left) * entry['width']:.0f} × {(bottom - top) * entry['height']:.0f}"
        unmade = "No preview" if content in previews else "Too large to preview"
        return Tile(
            path=short_name(entry["path"]),
            file_name=short_name(entry["path"].rpartition("/")[2]),
            split=short_name("left out" if entry["reason"] else entry["split"] or ""),
            label=short_name(label),
            size=size,
            preview=previews.get(content),
            placeholder="Not stored" if entry["reason"] else unmade,
        )


def _rows(views: Iterable[View]) -> list[int]:
    return [view if isinstance(view, int) else view.row for view in views]


def _preview(
    data: bytes | None, view: View, side: int, raw: Raw | None, overlay: Overlay | None
) -> Preview | None:
    if data is None:
        return None
    if isinstance(view, BoxView) and overlay:
        image = _mark_boxes(data, view, side, raw, overlay)
    elif (image := thumbnail(data, side, raw)) and overlay:
        image = drawn(image, overlay, side)
    if image is None:
        return None
    is_crisp = max(image.size) <= _CRISP_SIDE
    kind = "png" if is_crisp else "jpeg"
    while len(file := encode(image, kind)) > _BYTES_A_PIXEL * side:
        image.thumbnail((max(image.size) * 3 // 4,) * 2)
    return Preview(data_uri(file, kind), is_crisp)


def _mark_boxes(
    data: bytes, view: BoxView, side: int, raw: Raw | None, overlay: Overlay
) -> Image.Image | None:
    boxes, ids = [overlay.boxes[at] for at in view.places], [overlay.ids[at] for at in view.places]
    # A thumbnail may come at half the side that is asked for, which is too coarse to judge a box by.
    needed = min(round(2 * side / (close_up_share(boxes[0]) if view.is_close else 1)), _MOST_DECODED)
    if (image := thumbnail(data, needed, raw)) is None:
        return None
    if view.is_close:
        return marked(*close_up(image, boxes, side), ids)
    image.thumbnail((side, side))
    return marked(drawn(image, overlay._replace(names=()), side), boxes, ids)


def _label(entry: CatalogRow, class_names: Sequence[str]) -> str:
    if entry["target"] is not None:
        return f"{entry['target']:,.7g}"
    ids = list(dict.fromkeys(entry["label_ids"] or []))
    shown = ", ".join(class_names[class_id] for class_id in ids[:_LABELS])
    return f"{shown} and {len(ids) - _LABELS:,} more" if ids[_LABELS:] else shown or entry["label"] or ""
