"""Stands in for a full disk, within the test's own process."""

import resource
from contextlib import contextmanager


@contextmanager
def full_disk(room):
    """Lets no file grow beyond `room` bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
