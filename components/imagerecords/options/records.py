"""The former place of these names, until their importers have moved."""

from imagerecords.options import DEFAULT_KEYS, META_KEY_PREFIX

__all__ = ["DEFAULT_KEYS", "META_KEY_PREFIX"]
