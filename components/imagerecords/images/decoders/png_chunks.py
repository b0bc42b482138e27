"""The gamma of sRGB, as a PNG states it."""

from imagerecords.images.decoders.png import SRGB_GAMMA

__all__ = ["SRGB_GAMMA"]
