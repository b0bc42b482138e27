"""Lists the start of an archive that is not an input, without unpacking it."""

import lzma
import posixpath
import tarfile
import zipfile
import zlib
from itertools import islice

from imagerecords.storage import Location

_MEMBERS = 200


def first_members(archive: Location) -> list[tuple[str, int]]:
    """Returns the name and size of the first files of a zip or tar, or nothing if it is neither."""
    try:
        with archive.open_input() as file:
            if archive.name.lower().endswith(".zip"):
                found = [(each.filename, each.file_size) for each in zipfile.ZipFile(file).infolist()]
            else:
                with tarfile.open(fileobj=file, mode="r|*") as tar:
                    found = [(each.name, each.size) for each in islice(tar, _MEMBERS)]
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError):
        return []
    named = ((posixpath.basename(name), size) for name, size in found)
    return list(islice((each for each in named if not each[0].startswith(".")), _MEMBERS))
