"""Finds, fingerprints and loads a `run_fn`, given as a Python file or as a dotted name."""

import ast
import hashlib
import importlib
import importlib.util
import runpy
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from imagerecords.errors import UsageError

_WAY_OUT = "Give --run-fn a .py file that defines run_fn(fn_args), or a name such as my_package.model.run_fn."


def is_file(run_fn: str) -> bool:
    return run_fn.endswith(".py")


def source_files(run_fn: str) -> list[Path]:
    """Returns the file and the modules beside it that it imports, or all of a named function's package.

    None of the code is run.
    """
    if is_file(run_fn):
        if not Path(run_fn).is_file():
            raise UsageError(f"There is no file {run_fn}. {_WAY_OUT}")
        return _with_local_imports(Path(run_fn).absolute())
    parts = run_fn.split(".")
    is_name = len(parts) > 1 and all(part.isidentifier() for part in parts)
    spec = importlib.util.find_spec(parts[0]) if is_name else None
    if spec is None:
        raise UsageError(f"Python cannot import {run_fn}. {_WAY_OUT}")
    if spec.submodule_search_locations:
        return sorted(file for each in spec.submodule_search_locations for file in Path(each).rglob("*.py"))
    return _with_local_imports(Path(spec.origin)) if spec.origin and is_file(spec.origin) else []


def fingerprint(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


def load(run_fn: str) -> Callable[[Any], object]:
    if is_file(run_fn):
        source_files(run_fn)
        sys.path.append(str(Path(run_fn).absolute().parent))
        name, found = "run_fn", runpy.run_path(run_fn, run_name=Path(run_fn).stem)
    else:
        module, _, name = run_fn.rpartition(".")
        try:
            found = vars(importlib.import_module(module))
        except ModuleNotFoundError as problem:
            raise UsageError(f"Python cannot import {run_fn}: {problem}. {_WAY_OUT}") from None
    function: Callable[[Any], object] | None = found.get(name)
    if not callable(function):
        raise UsageError(f"Found no function {name} for {run_fn}. {_WAY_OUT}")
    return function


def _with_local_imports(first: Path) -> list[Path]:
    files = [first]
    for file in files:
        for name in _imported_names(file):
            beside = [first.parent / f"{name}.py", *sorted((first.parent / name).rglob("*.py"))]
            files += [each for each in beside if each.is_file() and each not in files]
    return files


def _imported_names(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, OSError) as problem:
        raise UsageError(f"Python cannot read {file}: {problem}.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
