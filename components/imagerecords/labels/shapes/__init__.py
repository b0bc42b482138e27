"""Boxes and masks, from where a tool drew them to where they lie on the stored image."""
