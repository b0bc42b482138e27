"""What a `run_fn` of your own needs."""

from typing import TYPE_CHECKING

from imagerecords.extras import lazy_names

if TYPE_CHECKING:
    from imagerecords.training.data import describe_training_set
    from imagerecords.training.epochs import epoch_log
    from imagerecords.training.export import export_model
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "describe_training_set": "imagerecords.training.data",
            "epoch_log": "imagerecords.training.epochs",
            "export_model": "imagerecords.training.export",
        },
        "tensorflow",
    )

__all__ = ["describe_training_set", "epoch_log", "export_model"]
