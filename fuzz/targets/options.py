"""What users type. The first byte picks a YAML file, an exclusion glob, a span pattern, or one option.

Values are parsed and never used, so no path among them is opened.
"""

import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from imagerecords.checks.policy import Policy
from imagerecords.errors import DataError, UsageError
from imagerecords.options import OPTION_GROUPS
from imagerecords.options.config import read_config
from imagerecords.options.declaration import build, build_part, declared, to_mapping
from imagerecords.pipeline.kubeflow.settings import KubeflowOptions
from imagerecords.pipeline.settings import PipelineOptions, SpanOptions
from imagerecords.sources.exclusion import Exclusion
from imagerecords.storage import Location
from imagerecords.tfx.example_gen.spans import Pattern
from imagerecords.training.settings import TrainOptions

_OF_PIPELINES = (PipelineOptions, SpanOptions, Policy, TrainOptions, KubeflowOptions)
_GROUPS = (*OPTION_GROUPS, *_OF_PIPELINES)
_OPTIONS = [(group, name) for group in _GROUPS for name in declared(group)]
_NEEDS: dict[str, dict[str, Any]] = {"check": {"baseline": "baseline"}, "backbone": {"embed": True}}
_FILES = (
    "a/b [1].jpg",
    "span-1/v2/a.jpg",
    "span-01/v2/a.jpg",
    "2024-02-29/a",
    "2024-02-30/a",
    "a" * 60 + "/b",
)

TOKENS = [
    *(f"{name}: ".encode() for _, name in _OPTIONS),
    *b'!!int !!float !!bool !!timestamp !!binary !!set !!omap !!pairs &a *a <<: ~ "\\ud800" "\\U'.split(),
    *b"{SPAN} {SPAN:2} {VERSION} {YYYY} {MM} {DD} ** [! 1e99 1/3 nan inf % MiB train= (?P<label>".split(),
    *(text.encode() for text in ("\u00b2", "\u0663", "\xa0", "\u0130", "9" * 64)),
]


@dataclass(frozen=True)
class _InMemory(Location):
    """A place among _FILES."""

    def __truediv__(self, relative: str) -> "_InMemory":
        return _InMemory(f"{self.uri}{relative}/")

    @property
    def name(self) -> str:
        return self.uri.split("/")[-2]

    def exists(self) -> bool:
        return any(f"{file}/".startswith(self.uri) for file in _FILES)

    def is_folder(self) -> bool:
        return any(file.startswith(self.uri) for file in _FILES)

    def children(self) -> Iterator[Location]:
        below = (file.removeprefix(self.uri) for file in _FILES if file.startswith(self.uri))
        return (self / name for name in dict.fromkeys(path.partition("/")[0] for path in below))


def _config(data: bytes) -> None:
    with TemporaryDirectory() as folder:
        (file := Path(folder, "config.yaml")).write_bytes(data)
        settings = read_config(file)
    for group in _GROUPS:
        _round_trip(build_part(group, settings))


def _option(group: type, name: str, data: bytes) -> None:
    _round_trip(build(group, {name: _argument(data), **_NEEDS.get(name, {})}))


def _round_trip(options: Any) -> None:
    """Options reach workers and the component as JSON. Those of the cluster go no further than the spec."""
    if not isinstance(options, KubeflowOptions):
        assert (
            build(type(options), json.loads(json.dumps(to_mapping(options), ensure_ascii=False).encode()))
            == options
        )


def _exclusion(data: bytes) -> None:
    exclusion = Exclusion([_argument(data)])
    for file in _FILES:
        exclusion.verdict(file)


def _span_pattern(data: bytes) -> None:
    for candidate in Pattern(_argument(data)).candidates(_InMemory("")).values():
        candidate.has_files()


def _argument(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


_PARSERS = [_config, _exclusion, _span_pattern, *(partial(_option, *each) for each in _OPTIONS)]
_VALUES = {
    "size": "224x224",
    "background": "#80ff00",
    "split": "train=8,val=1/5,test=.5",
    "split_from": "part:0=train,1=eval",
    "path_pattern": "(?P<label>[a-z]+)_",
    "key": "image=raw,label=y",
    "shard_size": "1.5 MiB",
    "max_bad": "2.5%",
    "seed": "1_000",
    "beam_arg": "--runner=dask",
    "fail_on": "leaks,dark=2%,any=3",
    "drop": "dark,wrong-labels",
    "backbone": "timm/resnet18.a1_in1k",
    "check": "drift=warn",
    "max_drift": "5%",
    "resources": "cpu=500m,Trainer.memory=16Gi",
    "secret": "KEY=my-secret/key",
}


def seeds() -> Iterator[bytes]:
    yield b"\0size: [8, 9]\nsplit: {train: 8, eval: 2}\nexclude:\n  - '*.tmp'\nfail-on: {dark: 2%, leaks: }\n"
    yield b"\0x: &x {seed: !!int 1}\n<<: *x\nresources:\n  Trainer: {cpu: 2}\nlabels: a.csv\nstratify: yes\n"
    yield from (b"\1" + glob for glob in (b"*.jpg", b"**/v?/", b"./a/**/[!x-z] [1].*"))
    yield from (
        b"\2" + text for text in (b"span-{SPAN:2}/v{VERSION}/*", b"{YYYY}-{MM}-{DD}[x]", b"[a-s]*/?*")
    )
    for place, (_, name) in enumerate(_OPTIONS, len(_PARSERS) - len(_OPTIONS)):
        if name in _VALUES:
            yield bytes([place]) + _VALUES[name].encode()


def run(data: bytes) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of `re`, about sets whose meaning may change.
            _PARSERS[sum(data[:1]) % len(_PARSERS)](data[1:])
    except (DataError, UsageError):
        return False
    return True
