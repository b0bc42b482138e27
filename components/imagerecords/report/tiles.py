"""Tiles: the previews of stored images, made within a budget, and the captions under them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from markupsafe import Markup
from PIL import Image

from imagerecords.checks.audit import Audit
from imagerecords.dataset import example
from imagerecords.dataset.blobs import VIEWABLE
from imagerecords.dataset.features import EDGES
from imagerecords.dataset.stored_images import decoding_cost, raw_layout
from imagerecords.images.thumbnails import Raw, thumbnail
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.labels.types.base import Overlay
from imagerecords.report import overlays
from imagerecords.report.rendering import data_uri, encode, short_name
from imagerecords.storage import prefetch

_CRISP_SIDE = 64  # Up to this, a preview is kept without loss and enlarged without smoothing.
# With at most this many bytes for each pixel of the side, even noise cannot take a page to 10 MB.
_BYTES_A_PIXEL = 40
_THREADS = 4
_BUDGET = 48 << 20  # This pays for a dozen 12-megapixel photos.
_COLUMNS = ["sha256", "reason", "format", "height", "width", "channels", "dtype", "length", "size"]
_CAPTION_COLUMNS = [
    "path",
    "reason",
    "split",
    "label",
    "label_ids",
    "target",
    "source_width",
    "source_height",
]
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


View = int | BoxView
"""What a tile shows. A plain row stands for its whole image."""


def _row_of(view: View) -> int:
    return view.row if isinstance(view, BoxView) else view


class _Request(NamedTuple):
    view: View
    side: int
    raw: Raw | None


class Previews:
    """Decodes the images asked for. Equal files share one preview, so a dropped duplicate has one too."""

    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._contents: dict[View, object] = {}
        self._chosen: dict[object, _Request] = {}

    def ask(self, cases: Sequence[Sequence[View]], side: int, left: float = _BUDGET) -> float:
        """Spends a budget on these views, in order, and returns the rest. A case gets all or none."""
        views = [view for case in cases for view in case]
        rows = catalog_rows(self._audit.catalog, map(_row_of, views), _COLUMNS)
        entries = {view: rows[_row_of(view)] for view in views}
        # Equal files may differ in what is drawn over them.
        has_overlays = LABEL_TYPES[self._audit.info.task].spatial_roles
        self._contents |= {
            view: view if has_overlays else each["sha256"] or view for view, each in entries.items()
        }
        for case in cases:
            stored = {self._contents[view]: view for view in case if entries[view]["reason"] in VIEWABLE}
            new = {content: view for content, view in stored.items() if content not in self._chosen}
            if (cost := sum(decoding_cost(entries[view]) for view in new.values())) <= left:
                left -= cost
                for content, view in new.items():
                    raw = raw_layout(entries[view], self._audit.info.image)
                    self._chosen[content] = _Request(view, side, raw)
        return left

    def tiles(self) -> dict[View, Tile]:
        """Returns a tile for every view that was asked for, with a preview if the budget allowed one."""
        previews = dict(zip(self._chosen, self._decode(list(self._chosen.values())), strict=True))
        boxes = [name for name in ("width", "height", *EDGES) if name in self._audit.catalog.column_names]
        rows = catalog_rows(self._audit.catalog, map(_row_of, self._contents), _CAPTION_COLUMNS + boxes)
        names, tiles = self._audit.info.class_names, {}
        for view, content in self._contents.items():
            entry = rows[_row_of(view)]
            tiles[view] = _tile(entry, names, previews.get(content), content in previews)
            if isinstance(view, BoxView):
                tiles[view] = tiles[view]._replace(**_box_captions(entry, view, names))
        return tiles

    def _decode(self, requests: list[_Request]) -> Iterator[Preview | None]:
        rows = [_row_of(request.view) for request in requests]
        stored = self._audit.stored_bytes(rows) if requests else []
        # Few images are held at once. Raw pixels gain nothing from threads, and take the most room.
        share = prefetch.BYTES // (1 if any(request.raw for request in requests) else _THREADS)
        jobs = zip(stored, requests, self._overlays(rows), strict=True)
        return prefetch.ahead(lambda job: _preview(*job), jobs, lambda _: share)

    def _overlays(self, rows: list[int]) -> Iterator[Overlay | None]:
        audit, features = self._audit, self._audit.info.features
        entries = catalog_rows(
            audit.catalog, rows, ["label_ids", *(edge for edge in EDGES if edge in features)]
        )
        has_masks = rows and "mask" in features
        stored = audit.stored_masks(rows) if has_masks and audit.stored_masks else [None] * len(rows)
        for entry, feature in zip(map(entries.__getitem__, rows), stored, strict=True):
            parsed, ids = (
                example.parse_example(example.encode_example([feature or b""])),
                entry["label_ids"] or [],
            )
            values = {name: cell or [] for name, cell in entry.items()} | {
                "label": ids,
                "text": [audit.info.class_names[at].encode() for at in ids],
                "mask": [mask for each in parsed.values() for mask in each.values],
            }
            yield LABEL_TYPES[audit.info.task].overlay(values.__getitem__, 0)


def catalog_rows(catalog: pa.Table, rows: Iterable[int], columns: Sequence[str]) -> dict[int, CatalogRow]:
    distinct = list(dict.fromkeys(rows))
    entries = catalog.select(columns).take(pa.array(distinct, pa.int64())).to_pylist()
    return dict(zip(distinct, entries, strict=True))


def _preview(data: bytes | None, request: _Request, overlay: Overlay | None) -> Preview | None:
    if data is None or (small := _drawn_view(data, request, overlay)) is None:
        return None
    is_crisp = max(small.size) <= _CRISP_SIDE
    kind = "png" if is_crisp else "jpeg"
    while len(file := encode(small, kind)) > _BYTES_A_PIXEL * request.side:
        small.thumbnail((max(small.size) * 3 // 4,) * 2)
    return Preview(data_uri(file, kind), is_crisp)


def _drawn_view(data: bytes, request: _Request, overlay: Overlay | None) -> Image.Image | None:
    view, side, raw = request
    if not (isinstance(view, BoxView) and overlay):
        image = thumbnail(data, side, raw)
        return overlays.drawn(image, overlay, side) if image and overlay else image
    boxes, ids = [overlay.boxes[at] for at in view.places], [overlay.ids[at] for at in view.places]
    # A thumbnail may come at half the side that is asked for, which is too coarse to judge a box by.
    needed = min(round(2 * side / (overlays.close_up_share(boxes[0]) if view.is_close else 1)), _MOST_DECODED)
    if (image := thumbnail(data, needed, raw)) is None:
        return None
    if view.is_close:
        return overlays.marked(*overlays.close_up(image, boxes, side), ids)
    image.thumbnail((side, side))
    return overlays.marked(overlays.drawn(image, overlay._replace(names=()), side), boxes, ids)


def _box_captions(entry: CatalogRow, view: BoxView, class_names: Sequence[str]) -> dict[str, Any]:
    """Returns a close-up's classes and size. The whole image beside it needs no classes."""
    if not view.is_close:
        return {"label": ""}
    left, top, right, bottom = (entry[edge][view.places[0]] for edge in EDGES)
    return {
        "label": short_name(" and ".join(class_names[entry["label_ids"][at]] for at in view.places)),
        "size": f"box of {(right - left) * entry['width']:.0f} × {(bottom - top) * entry['height']:.0f}",
    }


def _tile(entry: CatalogRow, class_names: Sequence[str], preview: Preview | None, was_tried: bool) -> Tile:
    unmade = "No preview" if was_tried else "Too large to preview"
    return Tile(
        path=short_name(entry["path"]),
        file_name=short_name(entry["path"].rpartition("/")[2]),
        split=short_name("left out" if entry["reason"] else entry["split"] or ""),
        label=short_name(_label(entry, class_names)),
        size=f"{entry['source_width']} × {entry['source_height']}" if entry["source_width"] else "",
        preview=preview,
        placeholder="Not stored" if entry["reason"] else unmade,
    )


def _label(entry: CatalogRow, class_names: Sequence[str]) -> str:
    if entry["target"] is not None:
        return f"{entry['target']:,.7g}"
    ids = list(dict.fromkeys(entry["label_ids"] or []))
    shown = ", ".join(class_names[class_id] for class_id in ids[:_LABELS])
    return f"{shown} and {len(ids) - _LABELS:,} more" if ids[_LABELS:] else shown or entry["label"] or ""
