"""Options for embedding the images with a pretrained backbone."""

from dataclasses import dataclass

from imagerecords.errors import UsageError
from imagerecords.options import values
from imagerecords.options.declaration import option

DEFAULT_BACKBONE = "facebook/dinov2-small"


@dataclass(frozen=True, kw_only=True)
class EmbeddingOptions:
    """Embedding"""

    embed: bool = option(
        False,
        parse=values.boolean,
        help="Embeds every image with a pretrained backbone, to find wrong labels, outliers, and copies "
        "that were cropped, mirrored, turned or recoloured.",
    )
    backbone: str = option(
        DEFAULT_BACKBONE,
        parse=values.path,
        metavar="NAME|FOLDER",
        help="For --embed and --pretrained: a Hugging Face model, a KerasHub preset, or a folder of either.",
    )

    def __post_init__(self) -> None:
        if self.backbone != DEFAULT_BACKBONE and not self.embed:
            raise UsageError(
                "--backbone names the model for --embed or --pretrained. Give --embed too, or drop it."
            )
