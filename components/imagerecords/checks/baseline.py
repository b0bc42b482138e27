"""A baseline: a folder with an editable schema, and what a dataset's labels and images were like."""

import hashlib
import io
import json
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from imagerecords.checks.shifts import Distribution
from imagerecords.dataset.manifest import DatasetInfo, ImageInfo
from imagerecords.dataset.vectors import Vectors, as_column, as_vectors
from imagerecords.errors import DataError, UsageError
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.options import Options
from imagerecords.sources.exclusion import system_file
from imagerecords.storage import Location
from imagerecords.storage.folders import locked_folder
from imagerecords.wording import some

PROFILE = "baseline.json"
SCHEMA = "schema.pbtxt"
SAMPLE = "sample.parquet"

SCHEMA_PREFACE = """\
# Runs with --baseline are validated against this schema, and it is yours to edit. For example, to refuse
# small images, add this line to the feature for the height:  int_domain { min: 64 }
# The classes are not listed here: baseline.json has them.

"""
# The sample repeats the schema's hash, so that it is known when the profile is damaged.
_SCHEMA_HASH = b"imagerecords.schema_sha256"
_SCHEMA_TYPES = {"bytes": "BYTES", "int64": "INT", "float": "FLOAT"}

# The simulation of drift needs fewer than a billion labels in both sets together.
_MOST_IMAGES = 500_000_000

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


@dataclass(frozen=True)
class BackboneInfo:
    name: str
    digest: str


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What baseline.json holds: a dataset's classes, and the distributions of its labels and images."""

    task: str
    class_names: list[str]
    image: ImageInfo
    num_labelled: _Count
    counts: list[_Count]
    """The images of each class over all splits, or of each range of targets."""
    target_edges: list[float]
    """The boundaries between those ranges."""
    schema_sha256: str = ""
    """The hash of the schema as it was saved, which tells whether it has been edited since."""
    sample_sha256: str = ""
    """It detects a sample that is damaged, or from another save. Early baselines have none."""
    pictures: dict[str, Distribution] = field(default_factory=dict)
    """By measure. Baselines of the first release lack this, `formats` and `backbone`."""
    formats: dict[str, _Count] = field(default_factory=dict)
    backbone: BackboneInfo | None = None

    @property
    def has_labels(self) -> bool:
        return bool(self.counts)

    @property
    def named_counts(self) -> dict[str, int]:
        names = LABEL_TYPES[self.task].bin_names(self.class_names, self.target_edges)
        if len(names) != len(self.counts):
            raise ValueError("it needs one count for each class")
        return dict(zip(names, self.counts, strict=True))


@dataclass(frozen=True)
class Baseline:
    profile: Profile
    thumbnails: Sequence[bytes] = ()
    """A few of its images, as small JPEGs."""
    vectors: Vectors | None = None
    """Those of a sample of its images, if the profile names a backbone."""


def read(folder: Location) -> Baseline:
    """Opens a baseline that any release saved, and refuses a damaged one."""
    with locked_folder(folder):
        profile = read_profile(folder)
        if not (profile.backbone or (folder / SAMPLE).exists()):
            return Baseline(profile)
        content = find(folder, SAMPLE).read_bytes()
    try:
        sample = pq.read_table(pa.BufferReader(content))
        has_hash = profile.sample_sha256 or _SCHEMA_HASH in (sample.schema.metadata or {})
        if has_hash and _sha256(content) != profile.sample_sha256:
            raise ValueError(f"it is not the one that was saved with {PROFILE}")
        vectors = as_vectors(sample["vector"].drop_null()) if profile.backbone else None
        return Baseline(profile, sample["thumbnail"].drop_null().cast(pa.binary()).to_pylist(), vectors)
    except (pa.ArrowException, OSError, KeyError, ValueError) as problem:
        raise DataError(f"{folder / SAMPLE} is damaged ({problem}). Restore it, or save it again.") from None


def read_profile(folder: Location) -> Profile:
    content = find(folder, PROFILE).read_bytes()
    try:
        # An editor may have added a byte order mark, which msgspec refuses.
        profile = msgspec.json.decode(content.decode(json.detect_encoding(content)), type=Profile)
        _check_counts(profile)
    except (msgspec.DecodeError, ValueError, RecursionError) as problem:
        raise DataError(f"{folder / PROFILE} is damaged ({problem}). Restore it, or save it again.") from None
    return profile


def _check_counts(profile: Profile) -> None:
    if profile.task not in LABEL_TYPES:
        raise ValueError(f"task must be one of {', '.join(LABEL_TYPES)}")
    total = LABEL_TYPES[profile.task].total(profile.counts, profile.num_labelled)
    if max(profile.named_counts.values(), default=0) > total:
        raise ValueError("a class has more images than num_labelled")
    if total > _MOST_IMAGES:
        raise ValueError(f"it counts more than {_MOST_IMAGES:,} images")


def read_schema(folder: Location) -> bytes:
    return find(folder, SCHEMA).read_bytes()


def digest(folder: Location) -> str:
    """Returns a hash of the baseline for TFX's cache key, which would otherwise cover only its path."""
    sample = (folder / SAMPLE).read_bytes() if (folder / SAMPLE).exists() else b""
    return _sha256(find(folder, PROFILE).read_bytes() + read_schema(folder) + sample)


def declared_schema(dataset: DatasetInfo) -> bytes:
    """Returns the schema that a manifest implies, for a baseline that is saved without TFX."""
    text = SCHEMA_PREFACE
    for feature in sorted(dataset.features.values(), key=lambda feature: feature.key):
        name = json.dumps(feature.key, ensure_ascii=False)
        text += f"feature {{\n  name: {name}\n  type: {_SCHEMA_TYPES[feature.type]}\n"
        if feature.length is not None:
            text += "  presence { min_fraction: 1 min_count: 1 }\n"
            text += f"  shape {{ dim {{ size: {feature.length} }} }}\n"
        text += "}\n"
    return text.encode()


def check_will_save(folder: str, options: Options) -> None:
    """Refuses before any work what `save` would refuse after it."""
    has_labels = not options.labels.is_unlabelled
    _profile_to_replace(Location.of(folder), has_labels=has_labels, has_vectors=options.embedding.embed)


def _profile_to_replace(folder: Location, *, has_labels: bool, has_vectors: bool) -> Profile | None:
    """Returns the folder's profile. It refuses other files, and a baseline that checks more than the new."""
    if folder.exists() and not folder.is_folder():
        raise UsageError(f"{folder} is a file. Give --save-baseline a folder.")
    others = [child.name for child in folder.children() if not system_file(child.name)]
    if others and PROFILE not in others and not _schema_hash_in_sample(folder):
        raise UsageError(f"{folder} is no baseline, and holds {some(others)}. Give a new or empty folder.")
    try:
        old = read_profile(folder)
    except (DataError, UsageError):  # A missing or damaged one can check nothing.
        return None
    if old.has_labels and not has_labels:
        raise UsageError(
            f"The baseline in {folder} has labels, and this data none. Save it in another folder."
        )
    if old.backbone and not has_vectors:
        raise UsageError(
            f"The baseline in {folder} has vectors. Add --embed, or save this one in another folder."
        )
    return old


def save(folder: Location, baseline: Baseline, schema: bytes) -> bool:
    """Writes a baseline, and returns whether the folder had an edited schema, which is kept."""
    has_labels = baseline.profile.has_labels
    folder.make_folder()
    with locked_folder(folder):
        old = _profile_to_replace(folder, has_labels=has_labels, has_vectors=baseline.vectors is not None)
        # The schema was saved with these hashes, which differ only after a stopped saving.
        saved_hashes = (_schema_hash_in_sample(folder), old.schema_sha256 if old else "")
        unedited = list(filter(None, saved_hashes)) or [_sha256(schema)]
        old_schema = read_schema(folder) if (folder / SCHEMA).exists() else b""
        is_edited = bool(old_schema) and _sha256(old_schema) not in unedited
        schema_hash = unedited[0] if is_edited else _sha256(schema)
        table = _sample_table(baseline).replace_schema_metadata({_SCHEMA_HASH: schema_hash})
        pq.write_table(table, sample := io.BytesIO())
        profile = replace(
            baseline.profile, schema_sha256=schema_hash, sample_sha256=_sha256(sample.getvalue())
        )
        text = json.dumps(asdict(profile), indent=2, ensure_ascii=False) + "\n"
        # Between the first of these and the last, the sample's hash differs, so `read` takes no mix.
        files = {SAMPLE: sample.getvalue(), **({} if is_edited else {SCHEMA: schema}), PROFILE: text.encode()}
        with ExitStack() as drafts:  # None appears until all have found room.
            for name, content in reversed(files.items()):
                file = drafts.enter_context((folder / name).open_atomic())
                file.write(content)
                file.flush()
    return is_edited


def _schema_hash_in_sample(folder: Location) -> str:
    with suppress(pa.ArrowException, OSError, ValueError), (folder / SAMPLE).open_input() as file:
        return str((pq.read_schema(file).metadata or {}).get(_SCHEMA_HASH, b"").decode())
    return ""


def _sample_table(baseline: Baseline) -> pa.Table:
    columns = {"thumbnail": pa.array(baseline.thumbnails, pa.binary())}
    if baseline.vectors is not None:
        columns["vector"] = as_column(baseline.vectors)
    rows = max(map(len, columns.values()))
    return pa.table({n: pa.concat_arrays([c, pa.nulls(rows - len(c), c.type)]) for n, c in columns.items()})


def find(folder: Location, name: str) -> Location:
    """Returns one of a baseline's files, and refuses a folder that lacks it."""
    if not (folder / name).exists():
        raise UsageError(
            f"There is no baseline in {folder}: it has no {name}. "
            "Save one with --save-baseline, on `imagerecords check` or `imagerecords run`."
        )
    return folder / name


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
