"""dataset.json, baseline.json and a model's options, read and then used.

The first byte picks the file, and whether the rest is its text or a list of edits to a sound one. An edit
is a line: a byte that picks a value, then the JSON to put there, or nothing to remove it.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

from fuzz.seeds import json_files
from imagerecords import serving
from imagerecords.checks import baseline
from imagerecords.checks.comparison import compare_profiles
from imagerecords.cli.summary import describe
from imagerecords.dataset import manifest, names
from imagerecords.errors import DataError, UsageError
from imagerecords.storage import Location

TOKENS = [
    *rb'null true NaN -Infinity 1e999 -1 0.5 99999999999999999999 [] {} "" "\ud800" [0,0] [[ ]]'.split(),
    *b'"regression" "multilabel" "unlabelled" "raw" "one-hot" "gzip"'.split(),
]


def _use_manifest(folder: Location, sound: Any) -> None:
    dataset = manifest.info(folder)
    assert manifest.parse(dataset.to_json().encode(), folder) == dataset
    describe(dataset)
    for split in dataset.splits:
        assert dataset.steps_per_epoch(split, 2) >= 0
        with suppress(UsageError):
            assert all(weight >= 0 for weight in dataset.class_weights(split).values())


def _use_baseline(folder: Location, sound: Any) -> None:
    current = baseline.Profile(**sound | {"image": manifest.ImageInfo(**sound["image"])})
    for _, message in compare_profiles(baseline.read_profile(folder), current, 0.05):
        message.encode()


def _use_model(folder: Location, sound: Any) -> None:
    serving.ImagePreparer(folder)


_FILES = [
    (names.MANIFEST, json_files.MANIFEST, _use_manifest),
    *((baseline.PROFILE, sound, _use_baseline) for sound in json_files.BASELINES),
    (serving.OPTIONS_FILE, json_files.MODEL_OPTIONS, _use_model),
]
_EDITS = 0x80


def seeds() -> Iterator[bytes]:
    for choice, (_, sound, _) in enumerate(_FILES):
        yield bytes([choice]) + json.dumps(sound, separators=(",", ":")).encode()
        yield bytes([choice | _EDITS]) + b"\0" + json.dumps(next(iter(sound.values()))).encode()


def run(data: bytes) -> bool:
    choice, content = sum(data[:1]), data[1:]
    name, sound, use = _FILES[choice % _EDITS % len(_FILES)]
    with TemporaryDirectory() as folder:
        file = Location.of(folder) / name
        file.parent.make_folder()
        file.write_bytes(_edited(sound, content) if choice & _EDITS else content)
        try:
            use(Location.of(folder), sound)
        except (DataError, UsageError):
            return False
    return True


def _edited(sound: Any, edits: bytes) -> bytes:
    document = json.loads(json.dumps(sound))
    places = list(_places(document))
    for edit in filter(None, edits.split(b"\n")):
        holder, key = places[edit[0] % len(places)]
        with suppress(ValueError, LookupError, RecursionError):
            if edit[1:]:
                json.dumps([[[[[[value := json.loads(edit[1:])]]]]]])  # Not too deep to be written.
                holder[key] = value
            else:
                del holder[key]
    return json.dumps(document).encode()


def _places(holder: Any) -> Iterator[tuple[Any, Any]]:
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
