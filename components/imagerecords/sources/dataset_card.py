"""The header of a Hugging Face README, which says which files are which split, and names the classes."""

import fnmatch
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import msgspec

from imagerecords import text
from imagerecords.errors import DataError, UsageError
from imagerecords.storage import Location
from imagerecords.wording import some

_HEADER = re.compile(r"\A\s*---[ \t\r]*\n(.*?)\n---", re.DOTALL)
_DEEPEST = 6  # YAML's aliases can make a loop.


class _Files(msgspec.Struct):
    split: str
    path: str | list[str]


class _Config(msgspec.Struct):
    config_name: str = "default"
    default: str = ""
    data_files: str | list[str | _Files] = []

    def splits_of(self, paths: Collection[str]) -> dict[str, str | None]:
        listed = [self.data_files] if isinstance(self.data_files, str) else self.data_files
        return {
            path: each.split
            for each in listed
            if isinstance(each, _Files)
            for glob in ([each.path] if isinstance(each.path, str) else each.path)
            for path in fnmatch.filter(paths, glob.removeprefix("./"))
        }


class _Info(msgspec.Struct):
    config_name: str = "default"
    features: list[dict[str, Any]] = []


class _Header(msgspec.Struct):
    configs: list[_Config] = []
    dataset_info: _Info | list[_Info] = []


@dataclass
class DatasetCard:
    file: Location
    header: _Header
    config: str | None = None
    """The one whose files are read, once that is known."""

    @classmethod
    def read(cls, root: Location) -> "DatasetCard":
        import yaml

        file = root / "README.md"
        found = (
            _HEADER.match(text.decode(file.read_bytes(), errors="replace").text) if file.exists() else None
        )
        try:
            given = yaml.load(found[1], yaml.BaseLoader) if found else None
            return cls(file, msgspec.convert(given or {}, _Header))
        except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as problem:
            raise DataError(
                f"The header of {file} cannot be read ({' '.join(str(problem).split())}), and it may name "
                "the splits and classes. Correct it, or remove it."
            ) from None

    def splits_of(self, paths: Collection[str]) -> dict[str, str | None]:
        """Returns the split of each file of the one config that is here, or else of the default one."""
        found = {each.config_name: own for each in self.header.configs if (own := each.splits_of(paths))}
        chosen = [each.config_name for each in self.header.configs if each.default.lower() == "true"]
        names = [name for name in found if name in (chosen or ["default"])] or list(found)
        if names[1:]:
            raise UsageError(
                f"{self.file} lists several sets, the configs {some(names)}. Leave out the files of all but "
                "one with --exclude."
            )
        self.config = next(iter(names), None)
        return found[self.config] if self.config else {}

    def class_names(self, column: str) -> list[str]:
        stated = self.header.dataset_info
        infos = [stated] if isinstance(stated, _Info) else [e for e in stated if e.config_name == self.config]
        return names_within([each for info in infos for each in info.features if each.get("name") == column])


def names_within(feature: Any, depth: int = 0) -> list[str]:
    """Returns the names of the first ClassLabel in a feature, as a README or a file's metadata has it."""
    if isinstance(feature, dict) and isinstance(names := feature.get("names"), list | dict):
        by_id = dict(enumerate(names)) if isinstance(names, list) else names
        return [str(by_id[key]) for key in sorted(by_id, key=lambda key: (len(str(key)), str(key)))]
    inner = feature.values() if isinstance(feature, dict) else feature if isinstance(feature, list) else ()
    found = (names_within(each, depth + 1) for each in inner if depth < _DEEPEST)
    return next(filter(None, found), [])
