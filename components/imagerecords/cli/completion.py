"""Completes values in a shell, from what `--help` shows of them. click completes commands and flags."""

import re

import click
from click.shell_completion import CompletionItem

_FOLDER = re.compile("DIR")
_FILE = re.compile(r"FILE(\.\w+)?")
_LITERAL = re.compile("[a-z0-9][a-z0-9-]*")


class _Text(click.types.StringParamType):
    """Text that is passed on as typed, for its declaration to parse."""

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        forms = (param.metavar or "").split("|")
        words = [form for form in forms if _LITERAL.fullmatch(form)]
        # Neither a lone form (1-100) nor the end of a pair (NAME=fail|warn) is a list of choices.
        if words and len(forms) > 1 and "=" not in forms[0]:
            return [CompletionItem(word) for word in words if word.startswith(incomplete)]
        if any(map(_FOLDER.fullmatch, forms)):
            return [CompletionItem(incomplete, type="dir")]
        if isinstance(param, click.Argument) or any(map(_FILE.fullmatch, forms)):
            return [CompletionItem(incomplete, type="file")]
        return []


def complete_values(command: click.Command) -> None:
    """Arguments are paths. A flag's metavar says what it takes: FILE, DIR, or choices as in crop|pad."""
    for parameter in command.params:
        if parameter.type is click.STRING:
            parameter.type = _Text()
