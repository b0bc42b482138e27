"""Builds the Trainer, Evaluator and Pusher of the ready-made pipeline."""

import json
import os
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tfx.components import Trainer
from tfx.dsl.components.base.base_node import BaseNode
from tfx.types import BaseChannel

from imagerecords.embedding.weights import local_digest
from imagerecords.options import Options
from imagerecords.options.declaration import to_mapping
from imagerecords.storage import Location
from imagerecords.tfx.evaluator import Evaluator
from imagerecords.tfx.pusher import Pusher
from imagerecords.training import user_code
from imagerecords.training.settings import TrainOptions

_BUILT_IN, _PRETRAINED = (f"imagerecords.training.{name}.run_fn" for name in ("model", "pretrained"))
# This code of ours shapes a trained model, whoever's run_fn it is.
_OWN_CODE = [Path(__file__).parents[1] / name for name in ("training", "reader", "embedding")]


def training_components(
    *,
    examples: BaseChannel,
    schema: BaseChannel | None,
    settings: TrainOptions,
    options: Options,
    is_local: bool,
    beam_args: Sequence[str],
) -> list[BaseNode]:
    """Returns a Trainer, an Evaluator and a Pusher."""
    trainer = Trainer(
        examples=examples,
        schema=schema,
        run_fn="imagerecords.training.entry.run_fn",
        custom_config=_custom_config(settings, options),
    )
    model = trainer.outputs["model"]
    push_to = Location.of(settings.push_to).uri if settings.push_to else None
    given = to_mapping(replace(settings, push_to=push_to))

    def as_json(*names: str) -> str:
        """Gives a step only the settings that it uses, since they are a part of its cache key."""
        return json.dumps({name: given[name] for name in names if name in given})

    is_frozen = settings.uses_backbone and not settings.fine_tune
    evaluator = Evaluator(
        examples=examples,
        model=model,
        settings=as_json("max_error", "min_accuracy", "slice_by"),
        backbone=settings.backbone if is_frozen else None,
        cache_dir=options.run.cache_dir if is_frozen else None,
    ).with_beam_pipeline_args(list(beam_args))
    pusher = Pusher(
        model=model,
        model_blessing=evaluator.outputs["blessing"],
        evaluation=evaluator.outputs["evaluation"],
        examples=examples,
        settings=as_json("push_to", "allow_worse", "require_blessing"),
        never_cached=uuid.uuid4().hex if is_local else None,
    )
    return [trainer, evaluator, pusher]


def _custom_config(settings: TrainOptions, options: Options) -> dict[str, object]:
    """Returns the Trainer's config. It hashes the code, since TFX's cache knows a run_fn only by name."""
    files = [file for folder in _OWN_CODE for file in sorted(folder.rglob("*.py"))]
    run_fn = settings.run_fn or (_PRETRAINED if settings.uses_backbone else _BUILT_IN)
    if settings.run_fn is not None:
        files += user_code.source_files(run_fn)
    config: dict[str, object] = {
        "run_fn": os.path.abspath(run_fn) if user_code.is_file(run_fn) else run_fn,
        "code_sha256": user_code.fingerprint(files),
        "epochs": settings.epochs,
    }
    if settings.uses_backbone:
        config |= {
            "backbone": settings.backbone,
            "backbone_digest": local_digest(settings.backbone),
            "fine_tune": settings.fine_tune,
            "cache_dir": options.run.cache_dir,
        }
    return config
