"""`ImageExampleGen`, the TFX component."""

from typing import TYPE_CHECKING

from imagerecords.extras import lazy_names

if TYPE_CHECKING:
    from imagerecords.tfx.example_gen.component import ImageExampleGen
else:
    __getattr__ = lazy_names(__name__, {"ImageExampleGen": "imagerecords.tfx.example_gen.component"}, "tfx")

__all__ = ["ImageExampleGen"]
