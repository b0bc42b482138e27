"""A table as it was read, whatever its format, and what its headings say that it holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from imagerecords import limits
from imagerecords.errors import DataError
from imagerecords.labels.cells import Cell

_IMAGE_WORD = r"(file|image|img|photo|picture|pic)"


def _heading(pattern: str) -> re.Pattern[str]:
    """Compiles a pattern for a whole heading, in any case. A ~ stands for whatever parts two words."""
    return re.compile(pattern.replace("~", r"[\s_.-]*"), re.IGNORECASE)


FILE_HEADING = _heading(
    rf"[#\s]*((rel|relative)~)?(({_IMAGE_WORD}~){{1,2}}(name|path|id|index|no|number)?|path|fname)s?"
)
ID_HEADING = _heading(r"(.*[\s_.-])?(id|name|key|uid|uuid)|.*(?-i:I[dD])")
# pandas and R leave their row count without a name, and pandas calls it Unnamed on reading it back.
COUNTER_HEADING = _heading(
    r"|Unnamed: \d+(\.\d+)?|index|idx|level_0|row~(id|no|num|number)?|#|s~no\.?|\.\.\.1"
)
LABEL_HEADING = _heading(r"(label|class|category|target)(e?s)?~(id|idx|index|name)?|y")
NOTE_HEADING = _heading(
    r"(.*[\s_.-])?(text|caption|prompt|description|title|alt|sentence|comment|note|question|licen[cs]e|rights"
    r"|copyright|credit|attribution|author|artist|creator|photographer|owner|source|url|link|date|time"
    r"|timestamp|width|height|size|hash|md5|sha\d*|seed)s?([\s_.-].*|\d+)?|id"
)
"""Says something about an image other than its class."""
QUALIFIER_HEADING = _heading(
    r"(.*[\s_.-])?(is~)?(confidence|conf|score|probability|prob|likelihood|certainty|uncertain|unsure|verified"
    r"|correct|present|presence|absent|negative|rejected|approved|cancell?ed|ignored?)"
)
"""Says whether a row's label holds."""


@dataclass(frozen=True, kw_only=True)
class Table:
    name: str
    header: list[str] | None
    columns: list[list[Cell]]
    row_numbers: Sequence[int]
    """The line or record that each row came from, for messages."""
    folder: str | None = None
    """Where its file is, if it has one."""
    path_column: int | None = None
    """Set if the shape of the table says which it is."""
    has_semicolons: bool = False
    """Whether they part its cells, as they do where a point marks thousands."""

    def heading(self, column: int) -> str | None:
        return self.header[column] if self.header else None

    def title(self, column: int) -> str:
        return repr(self.header[column]) if self.header and self.header[column] else str(column + 1)


def refuse_too_many_cells(name: str, cells: int) -> None:
    if cells > limits.TABLE_CELLS:
        raise DataError(
            f"{name} has more than {limits.TABLE_CELLS:,} cells. Give a copy with only the needed columns."
        )
