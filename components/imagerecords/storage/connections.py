"""The address of a store's server."""

from imagerecords.storage.location import Location


def endpoint_of(scheme: str) -> str | None:
    return Location(f"{scheme}://").endpoint
