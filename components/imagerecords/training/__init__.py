"""Models, and how they are scored, exported and called. Nothing here imports TFX."""
