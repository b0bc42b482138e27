"""Tiles: the previews of stored images, made within a budget, and the captions under them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from markupsafe import Markup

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


class _Request(NamedTuple):
    row: int
    side: int
    raw: Raw | None


class Previews:
    """Decodes the images asked for. Equal files share one preview, so a dropped duplicate has one too."""

    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._contents: dict[int, object] = {}
        self._chosen: dict[object, _Request] = {}

    def ask(self, cases: Sequence[Sequence[int]], side: int, left: float = _BUDGET) -> float:
        """Spends a budget on these rows, in order, and returns the rest. A case gets all previews or none."""
        entries = catalog_rows(self._audit.catalog, (row for case in cases for row in case), _COLUMNS)
        # Equal files may differ in what is drawn over them.
        has_overlays = LABEL_TYPES[self._audit.info.task].spatial_roles
        self._contents |= {
            row: row if has_overlays else each["sha256"] or row for row, each in entries.items()
        }
        for case in cases:
            stored = {self._contents[row]: row for row in case if entries[row]["reason"] in VIEWABLE}
            new = {content: row for content, row in stored.items() if content not in self._chosen}
            if (cost := sum(decoding_cost(entries[row]) for row in new.values())) <= left:
                left -= cost
                for content, row in new.items():
                    self._chosen[content] = _Request(
                        row, side, raw_layout(entries[row], self._audit.info.image)
                    )
        return left

    def tiles(self) -> dict[int, Tile]:
        """Returns a tile for every row that was asked for, with a preview if the budget allowed one."""
        previews = dict(zip(self._chosen, self._decode(list(self._chosen.values())), strict=True))
        rows = catalog_rows(self._audit.catalog, self._contents, _CAPTION_COLUMNS)
        return {
            row: _tile(rows[row], self._audit.info.class_names, previews.get(content), content in previews)
            for row, content in self._contents.items()
        }

    def _decode(self, requests: list[_Request]) -> Iterator[Preview | None]:
        stored = self._audit.stored_bytes([request.row for request in requests]) if requests else []
        # Few images are held at once. Raw pixels gain nothing from threads, and take the most room.
        share = prefetch.BYTES // (1 if any(request.raw for request in requests) else _THREADS)
        jobs = zip(stored, requests, self._overlays([request.row for request in requests]), strict=True)
        return prefetch.ahead(lambda job: _preview(*job), jobs, lambda _: share)

    def _overlays(self, rows: list[int]) -> Iterator[Overlay | None]:
        audit, features = self._audit, self._audit.info.features
        entries = catalog_rows(
            audit.catalog, rows, ["label_ids", *(edge for edge in EDGES if edge in features)]
        )
        has_masks = rows and "mask" in features
        stored = audit.stored_masks(rows) if has_masks and audit.stored_masks else [None] * len(rows)
        for entry, feature in zip(entries.values(), stored, strict=True):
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
    if data is None or (small := thumbnail(data, request.side, request.raw)) is None:
        return None
    if overlay:
        small = overlays.drawn(small, overlay, request.side)
    is_crisp = max(small.size) <= _CRISP_SIDE
    kind = "png" if is_crisp else "jpeg"
    while len(file := encode(small, kind)) > _BYTES_A_PIXEL * request.side:
        small.thumbnail((max(small.size) * 3 // 4,) * 2)
    return Preview(data_uri(file, kind), is_crisp)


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
