"""The former place of these names, until their importers have moved."""

from imagerecords.embedding.vectors import VectorStore

__all__ = ["VectorStore"]
