"""Has moved."""

from imagerecords.labels.types import PRESENT as PRESENT
