"""Files that are numbered as 3-of-8, and so say how many there should be."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from imagerecords.storage import Location

# Hugging Face may add a hash, which differs from file to file.
NUMBERED = re.compile(r"(?P<stem>.*?)(?P<index>\d+)-of-(?P<count>\d+)(?P<hash>-[0-9a-f]{8,})?(?P<suffix>.*)")


def series_of(file: Location) -> Location | None:
    """Returns the glob of the files that are numbered with this one."""
    if not (name := NUMBERED.fullmatch(file.name)):
        return None
    return file.parent / f"{name['stem']}*-of-{name['count']}{'-*' if name['hash'] else ''}{name['suffix']}"


def incomplete_series(files: Iterable[Location]) -> Iterator[tuple[Location, str]]:
    """Yields the glob of each series of these files that lacks some, and a sentence that says so."""
    counts = {
        series_of(file): int(name["count"]) for file in files if (name := NUMBERED.fullmatch(file.name))
    }
    present = defaultdict(set)
    for folder in {glob.parent for glob in counts if glob}:
        for file in folder.children():
            if name := NUMBERED.fullmatch(file.name):
                present[series_of(file)].add(name["index"])
    for glob, count in counts.items():
        if glob and (found := len(present[glob])) < count:
            yield glob, f"Shards are missing: {glob.parent} has {found:,} of the {count:,} named {glob.name}."
