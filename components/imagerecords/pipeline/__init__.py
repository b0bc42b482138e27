"""The ready-made TFX pipeline, and parts for your own."""

from typing import TYPE_CHECKING

from imagerecords.extras import lazy_names

if TYPE_CHECKING:
    from imagerecords.pipeline.definition import create_pipeline
    from imagerecords.tfx.embedding_gen import EmbeddingGen
    from imagerecords.tfx.schema_gen import SchemaGen
    from imagerecords.tfx.statistics_gen import StatisticsGen
    from imagerecords.tfx.transform import decode_images
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "EmbeddingGen": "imagerecords.tfx.embedding_gen",
            "SchemaGen": "imagerecords.tfx.schema_gen",
            "StatisticsGen": "imagerecords.tfx.statistics_gen",
            "create_pipeline": ".definition",
            "decode_images": "imagerecords.tfx.transform",
        },
        "tfx",
    )

__all__ = ["EmbeddingGen", "SchemaGen", "StatisticsGen", "create_pipeline", "decode_images"]
