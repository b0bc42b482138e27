"""Builds the Trainer, Evaluator and Pusher of the ready-made pipeline."""

import os
from collections.abc import Sequence
from pathlib import Path

from tfx.components import Trainer
from tfx.dsl.components.base.base_node import BaseNode
from tfx.types import BaseChannel

from imagerecords.embedding.weights import local_digest
from imagerecords.options import Options
from imagerecords.storage import Location
from imagerecords.tfx.evaluator import Evaluator
from imagerecords.tfx.pusher import Pusher
from imagerecords.training import user_code
from imagerecords.training.settings import TrainOptions, check_training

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
    check_training(settings, options)
    trainer = Trainer(
        examples=examples,
        schema=schema,
        run_fn="imagerecords.training.entry.run_fn",
        custom_config=_custom_config(settings, options),
    )
    model = trainer.outputs["model"]
    evaluator = Evaluator(examples=examples, model=model, settings=settings, cache_dir=options.run.cache_dir)
    evaluator.with_beam_pipeline_args(list(beam_args))
    pusher = Pusher(
        Location.of(settings.push_to) if settings.push_to else None,
        settings,
        defeat_cache=is_local,
        model=model,
        model_blessing=evaluator.outputs["blessing"],
        examples=examples,
        evaluation=evaluator.outputs["evaluation"],
    )
    return [trainer, evaluator, pusher]


def _custom_config(settings: TrainOptions, options: Options) -> dict[str, object]:
    """Returns the Trainer's config. It hashes the code, since TFX's cache knows a run_fn only by name."""
    files = [file for folder in _OWN_CODE for file in sorted(folder.rglob("*.py"))]
    run_fn = settings.run_fn or (_PRETRAINED if settings.uses_backbone else _BUILT_IN)
    if settings.run_fn is not None:
        files += user_code.source_files(run_fn)
    of_backbone = {
        "backbone": settings.backbone,
        "backbone_digest": local_digest(settings.backbone) if settings.uses_backbone else None,
        "fine_tune": settings.fine_tune,
        "cache_dir": options.run.cache_dir,
    }
    return {
        **(of_backbone if settings.uses_backbone else {}),
        "run_fn": os.path.abspath(run_fn) if user_code.is_file(run_fn) else run_fn,
        "code_sha256": user_code.fingerprint(files),
        "epochs": settings.epochs,
    }
