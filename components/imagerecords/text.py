"""Turns the bytes of a text file into text."""

from typing import NamedTuple

# Short tables in other code pages cannot be told apart, so those must be named.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "cp1252"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)


GUESSED = "If that is wrong, name the encoding with --text-encoding"
"""Stands in each warning about a code page that had to be guessed."""


class Decoded(NamedTuple):
    text: str
    is_guessed: bool
    """Whether it was taken for Windows-1252, as which nearly any bytes decode."""


def decode(data: bytes, encoding: str | None = None, errors: str = "strict") -> Decoded:
    """Decodes UTF-8, 16 or 32, Windows-1252, or the given encoding. It raises a UnicodeError for others."""
    import chardet  # Workers read no text, and start sooner without it.

    # Fixed-width exports pad with NULs. chardet names no encoding for those, and the csv module refuses them.
    found = (
        encoding or chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS)["encoding"]
    )
    text = data.decode(found or "utf-8", errors).removeprefix("\ufeff").replace("\0", "")
    return Decoded(text, is_guessed=not encoding and found == "Windows-1252")
