"""Embeddings from a pretrained backbone, and what they reveal. It needs the extra `pretrained`."""
