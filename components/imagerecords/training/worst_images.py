"""Draws the labels and a model's answers on the images where the two differ most."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from imagerecords.checks.batch import Batch
from imagerecords.dataset import catalog
from imagerecords.dataset.stored_images import records_at
from imagerecords.images import masks
from imagerecords.labels.types.base import Overlay
from imagerecords.report import overlays
from imagerecords.report.rendering import data_uri, encode, short_name
from imagerecords.runners.progress import Progress
from imagerecords.serving import read_facts
from imagerecords.training import placement
from imagerecords.training.prediction import predict_rows
from imagerecords.training.scored import Scored, records_of
from imagerecords.training.scorer import Values
from imagerecords.training.spatial_scoring import CLASS

_SIDE = 400


class Pair(NamedTuple):
    path: str
    caption: str
    images: Sequence[str]
    """One with the labels and one with the answers, as data URIs. An image that is damaged has none."""


def box_overlay(found: Values, names: Sequence[str]) -> Overlay:
    ids = found[:, CLASS].astype(int).tolist()
    return Overlay(found[:, :CLASS].tolist(), ids, [names[each] for each in ids])


def mask_overlays(batch: Batch, scored: Scored, rows: catalog.Rows) -> Iterable[tuple[Overlay, Overlay]]:
    """Asks the model again, since no mask is kept while it is scored."""
    assert scored.model
    facts = read_facts(scored.model)
    ids = bytes(min(scored.class_names.index(name), masks.IGNORE) for name in facts.class_names)
    answers = predict_rows(scored.model, batch.files, rows, Progress())
    for record, answer in zip(records_of(batch, rows), answers, strict=True):
        steps = placement.steps_to_input((record("height")[0], record("width")[0]), facts)
        mask = Image.fromarray(placement.mask_on_source(answer, steps)).point(list(ids.ljust(256, b"\xff")))
        yield Overlay(class_mask=record("mask")[0]), Overlay(class_mask=masks.encode(np.asarray(mask)))


def draw_pairs(
    batch: Batch, rows: catalog.Rows, captions: Sequence[str], drawings: Iterable[tuple[Overlay, Overlay]]
) -> list[Pair]:
    images = batch.images.map_images(_shrink, records_at(batch.catalog, rows), _SIDE)
    cases = zip(catalog.cells(batch.catalog, "path", rows), captions, images, drawings, strict=True)
    return [
        Pair(short_name(path), caption, [_draw(image, each) for each in both if image])
        for path, caption, image, both in cases
    ]


def _shrink(image: Image.Image) -> Image.Image:
    image.thumbnail((_SIDE, _SIDE))
    return image


def _draw(image: Image.Image, overlay: Overlay) -> str:
    return data_uri(encode(overlays.drawn(image, overlay, _SIDE), "jpeg"), "jpeg")
