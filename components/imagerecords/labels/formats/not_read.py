"""Has moved."""

from imagerecords.labels.formats.choice import refuse_other_formats as refuse_other_formats
