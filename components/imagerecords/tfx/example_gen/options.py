"""The conversion options as the component takes them. It needs no TFX, so mistakes show at once."""

import json
from collections.abc import Mapping
from typing import Any

from imagerecords.errors import UsageError
from imagerecords.options import Options


def component_options(given: Mapping[str, Any]) -> Options:
    """Parses `given`, with gzip as the default because Trainer code often hard-codes it."""
    compression = given.get("compression") or "gzip"
    options = Options.from_mapping({**given, "compression": compression})
    if options.records.compression == "zlib":
        raise UsageError("--compression cannot be zlib here, as TFX cannot read it: give gzip or none.")
    if not all(isinstance(table, str) for table in options.labels.labels):
        raise UsageError(
            "A pipeline's steps cannot share a table in memory. Save it, and give labels= its path."
        )
    return options


def encode_options(options: Options) -> str:
    """Gives equal options the same text, since that text is part of TFX's cache key."""
    return json.dumps(options.to_mapping(), sort_keys=True)


def decode_options(text: str) -> Options:
    return Options.from_mapping(json.loads(text))
