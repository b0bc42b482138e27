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
    data_files: str | list[str | _Files] | dict[str, str | list[str]] | None = None

    @property
    def globs(self) -> dict[str, list[str]]:
        given = self.data_files or []
        named = (
            given if isinstance(given, dict) else {e.split: e.path for e in given if isinstance(e, _Files)}
        )
        return {split: [each] if isinstance(each, str) else each for split, each in named.items()}

    def splits_of(self, paths: Collection[str]) -> dict[str, str | None]:
        return {
            path: split
            for split, globs in self.globs.items()
            for glob in globs
            for spelling in (glob, glob.replace("**/", ""))  # That may stand for no folder at all.
            for path in fnmatch.filter(paths, spelling.removeprefix("./"))
        }


class _Info(msgspec.Struct):
    config_name: str = "default"
    features: Any = None


class _Header(msgspec.Struct):
    configs: list[_Config | str] | _Config | str = []
    dataset_info: _Info | list[_Info] | str = []


@dataclass
class DatasetCard:
    file: Location
    header: _Header
    config: str = "default"
    """The one whose files are read."""

    @classmethod
    def read(cls, root: Location) -> "DatasetCard":
        import yaml

        file = root / "README.md"
        found = (
            _HEADER.match(text.decode(file.read_bytes(), errors="replace").text) if file.exists() else None
        )
        try:
            is_telling = found and re.search("data_files|class_label", found[1])
            given = yaml.load(found[1], yaml.BaseLoader) if found and is_telling else None
            return cls(file, msgspec.convert(given or {}, _Header))
        except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as problem:
            raise DataError(
                f"The header of {file} cannot be read ({' '.join(str(problem).split())}), and it may name "
                "the splits and classes. Correct it, or remove it."
            ) from None

    def splits_of(self, paths: Collection[str]) -> dict[str, str | None]:
        """Returns the split of each file of the one config that is here, or else of the default one."""
        listed = self.header.configs if isinstance(self.header.configs, list) else [self.header.configs]
        configs = {each.config_name: each for each in listed if isinstance(each, _Config)}
        found = {name: own for name, each in configs.items() if (own := each.splits_of(paths))}
        chosen = [name for name, each in configs.items() if each.default.lower() == "true"]
        names = [name for name in found if name in (chosen or ["default"])] or list(found)
        if names[1:]:
            raise UsageError(
                f"{self.file} lists several sets, the configs {some(names)}. Leave out the files of all but "
                "one with --exclude."
            )
        if not names:
            return {}
        self.config, unlisted = names[0], set(paths).difference(*found.values())
        if unlisted and (absent := configs[self.config].globs.keys() - found[self.config].values()):
            raise DataError(
                f"No file fits what {self.file} lists for the split {some(sorted(absent))}, and it does not "
                f"list {some(sorted(unlisted), 3)}. Correct its header, or leave those out with --exclude."
            )
        return found[self.config]

    def class_names(self, column: str) -> list[str]:
        stated = self.header.dataset_info
        infos = [
            each for each in (stated if isinstance(stated, list) else [stated]) if isinstance(each, _Info)
        ]
        own = [each.features for each in infos if each.config_name == self.config or not infos[1:]]
        features = own[0] if own and isinstance(own[0], list) else []
        return names_within(
            [each for each in features if isinstance(each, dict) and each.get("name") == column]
        )


def names_within(feature: Any, depth: int = 0) -> list[str]:
    """Returns the names of the first ClassLabel in a feature, as a README or a file's metadata has it."""
    if isinstance(feature, dict) and isinstance(names := feature.get("names"), list | dict):
        by_id = dict(enumerate(names)) if isinstance(names, list) else names
        return [str(by_id[key]) for key in sorted(by_id, key=lambda key: (len(str(key)), str(key)))]
    inner = feature.values() if isinstance(feature, dict) else feature if isinstance(feature, list) else ()
    found = (names_within(each, depth + 1) for each in inner if depth < _DEEPEST)
    return next(filter(None, found), [])
