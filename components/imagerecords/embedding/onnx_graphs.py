"""The former place of these names, until their importers have moved."""

from imagerecords.embedding.runtime import export_onnx, open_session

__all__ = ["export_onnx", "open_session"]
