"""What the Trainer calls: the chosen run_fn, between a check of its data and a check of its model."""

from typing import Any

from tensorflow.core.protobuf import saved_model_pb2

from imagerecords.checks.batch import Batch
from imagerecords.errors import UsageError
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.serving import SAVED_MODEL
from imagerecords.storage import Location
from imagerecords.storage.location import without_folders
from imagerecords.training import user_code
from imagerecords.training.card import DatasetEntry, ModelCard
from imagerecords.training.data import describe_training_set, without_held_out
from imagerecords.training.settings import EXAMPLES_SIGNATURE, backbone_for

_ON_THE_CARD = ("run_fn", "code_sha256", "epochs", "backbone", "backbone_digest", "fine_tune")


def run_fn(fn_args: Any) -> None:
    data = describe_training_set(fn_args.train_files)
    name, model = fn_args.custom_config["run_fn"], Location.of(fn_args.serving_model_dir)
    user_code.load(name)(fn_args)
    # A model of boxes or masks may be saved by other means, and is then not scored.
    if LABEL_TYPES[data.task].activation and EXAMPLES_SIGNATURE not in _signatures(model / SAVED_MODEL):
        raise UsageError(
            f"{name} saved no model with the signature {EXAMPLES_SIGNATURE!r}, which the Evaluator calls. "
            "End it with export_model(model, fn_args, value_range=...), from imagerecords.pipeline.training."
        )
    if fn_args.custom_config.get("fine_tune"):
        data = without_held_out(data) or data
    roots = dict.fromkeys(folder.parent for folder in data.selection.folders)
    config = {key: fn_args.custom_config.get(key) for key in _ON_THE_CARD}
    config["backbone"] = config["backbone"] and backbone_for(data.task, config["backbone"])
    ModelCard(
        data.task,
        dict(zip(data.class_names, data.class_counts, strict=True)),
        datasets=[DatasetEntry.of(Batch.of_dataset(root)) for root in roots],
        training=without_folders(config),
    ).write(model)


def _signatures(file: Location) -> list[str]:
    saved = saved_model_pb2.SavedModel.FromString(file.read_bytes() if file.exists() else b"")
    return [name for graph in saved.meta_graphs for name in graph.signature_def]
