"""The subcommands by name. Each is imported when it is asked for, so that none slows another's start."""

from collections.abc import Iterator, Mapping
from importlib import import_module

import click

from imagerecords.cli.completion import complete_values

_FUNCTIONS = {
    "check": "check",
    "compile": "compile_spec",
    "convert": "convert",
    "export": "export",
    "run": "run",
    "show": "show",
    "submit": "submit",
    "verify": "verify",
}


class Subcommands(Mapping[str, click.Command]):
    def __getitem__(self, name: str) -> click.Command:
        function = _FUNCTIONS[name]
        command: click.Command = getattr(import_module(f"{__package__}.{name}"), function)
        complete_values(command)
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(_FUNCTIONS)

    def __len__(self) -> int:
        return len(_FUNCTIONS)
