"""The former place of these names, until their importers have moved."""

from imagerecords.options import DEFAULT_BACKBONE, EmbeddingOptions

__all__ = ["DEFAULT_BACKBONE", "EmbeddingOptions"]
