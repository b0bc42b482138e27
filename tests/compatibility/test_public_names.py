"""Each line of public-names.txt is a promise. A release may add lines, but not change or drop one."""

import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

import click

import imagerecords
from helpers import lay
from imagerecords.checks.model import KINDS
from imagerecords.cli import main
from imagerecords.images.types import Note
from imagerecords.options import OPTION_GROUPS
from imagerecords.options.declaration import declared
from imagerecords.reasons import Reason

PINNED = Path(__file__).with_name("public-names.txt")
PACKAGES = ["", ".example_gen", ".pipeline", ".pipeline.kubeflow", ".pipeline.training", ".serving"]
# Reachable, but for the package's own use.
INTERNAL = {"split_name", "has_random_access", "of", "raise_if_failed"}


def python_names():
    for package in (import_module(f"imagerecords{suffix}") for suffix in PACKAGES):
        for name in package.__all__:
            value, path = getattr(package, name), f"{package.__name__}.{name}"
            yield path
            if inspect.isclass(value) and issubclass(value, Exception):
                yield from (f"{path} is a {base.__name__}" for base in value.__bases__)
            elif callable(value) and not dataclasses.is_dataclass(value):
                yield from parameters(path, value)


def parameters(path, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        bare = each.replace(annotation=each.empty)
        yield f"{path}({bare})" + f" at {place}" * (each.kind is each.POSITIONAL_OR_KEYWORD)


def attributes(path, value):
    if isinstance(value, dict | list) and value:
        yield from attributes(f"{path}[]", next(iter(value.values() if isinstance(value, dict) else value)))
    elif dataclasses.is_dataclass(value):
        for name in {name for name in dir(value) if name[0] != "_"} - INTERNAL:
            member = getattr(value, name)
            yield f"{path}.{name}"
            if name != "dataset":
                yield from (parameters if callable(member) else attributes)(f"{path}.{name}", member)


def command_line():
    for name, command in {"": main, **main.commands}.items():
        call = f"$ imagerecords {name}".strip()
        yield call
        for each in command.params:
            names = (
                [each.name.upper()] if isinstance(each, click.Argument) else each.opts + each.secondary_opts
            )
            yield from (f"{call} {name}" for name in names)


def surface(folder):
    checked = imagerecords.check(lay(folder / "in", ["a/1.jpg", "A/2.jpg"]), split="train=1")
    dataset = imagerecords.convert(folder / "in", folder / "out", split="train=1")
    return {
        *python_names(),
        *attributes("info()", dataset),
        *attributes("check()", checked),
        *command_line(),
        *(
            f"option {name}={each.default!r}"
            for group in OPTION_GROUPS
            for name, each in declared(group).items()
        ),
        *(f"finding {name}" for name in KINDS),
        *(f"reason {each.value} is {each.status.value}" for each in Reason),
        *(f"note {each.value}" for each in Note),
    }


def test_the_public_names_and_flags_are_the_pinned_ones(tmp_path):
    pinned, found = set(PINNED.read_text().splitlines()), surface(tmp_path)
    assert sorted(pinned - found) == [], (
        "Programs rely on these. If users gain by the break, say how to upgrade in CHANGELOG.md."
    )
    assert sorted(found - pinned) == [], f"If these are meant to be public, add them to {PINNED.name}."
