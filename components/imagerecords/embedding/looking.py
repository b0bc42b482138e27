"""Moved to scoring.py."""

from imagerecords.embedding.scoring import embed_and_score

look = embed_and_score
