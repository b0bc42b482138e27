"""Reads files ahead of their use, and limits the time that a worker spends on each."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from imagerecords.runners.worker import allow
from imagerecords.storage import prefetch
from imagerecords.storage.prefetch import Answer, Item

_GROUP_FILES = 64
_GROUP_BYTES = 4 << 20


def prefetched(
    read: Callable[[Item], Answer],
    items: Iterable[Item],
    size: Callable[[Item], int],
    *,
    remote: bool,
    seconds: int,
) -> Iterator[Answer]:
    """Yields what `read` gives for each item. The worker has so many seconds until it asks for the next."""
    if not remote:
        for group in _groups(items, size):
            yield from _timed(list(map(read, _timed(group, seconds))), seconds)
        return
    allow(0)  # Waiting is not timed, since a slow network is no file's fault.
    with closing(prefetch.ahead(read, items, size)) as answers:
        yield from _timed(answers, seconds)


def _timed(steps: Iterable[Item], seconds: int) -> Iterator[Item]:
    for step in steps:
        allow(seconds)
        yield step
        allow(0)


def _groups(items: Iterable[Item], size: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Yields runs of items that are few enough to hold at once. Only a single item may be over the limits."""
    group: list[Item] = []
    held = 0
    for item in items:
        held += (needed := size(item))
        if group and (len(group) == _GROUP_FILES or held > _GROUP_BYTES):
            yield group
            group, held = [], needed
        group.append(item)
    if group:
        yield group
