"""python -m scripts.option_reference: rewrites docs/options.md from the commands and their options."""

import inspect
import re
from pathlib import Path

import click

from imagerecords.cli import main

PAGE = Path(__file__).parent.parent / "docs/options.md"

_OPENING = """\
# Options

<!-- Written by `python -m scripts.option_reference`. Edit the options' declarations, not this page. -->

An option in a named group has one name everywhere. `--label-column` is `label_column` as a key of
`--config FILE.yaml`, and as a keyword of `convert`, `ImageExampleGen` and `create_pipeline`. Where a flag is
repeatable, they take a list. A flag wins over its key, and relative paths start from the working folder.

[Reading](reading.md) has the keywords of `load`, and [Running](running.md) the exit statuses.
"""
# A group of options is listed under the first command that takes it.
_FIRST = ("convert", "check", "run", "compile")
_HEADER = ("Flag", "Meaning")
# What click adds to a flag's help, in brackets.
_NOTES = {
    "default: (.+?)": r" Default: `\1`.",
    "env var: (.+?)": r" Also read from `\1`.",
    "required": " Required.",
    "x>=(.+?)": r" At least \1.",
}
_CODE = re.compile(r"`[^`]+`|(?<![\w-])--[a-z][\w=-]*\w|\S*[{*]\S*[}*]|\b_x_x\d")

# The two cells of each row of a table.
Rows = dict[str, str]


def reference() -> str:
    names = [*_FIRST, *sorted(set(main.commands) - set(_FIRST))]
    listed: dict[str, Rows] = {}
    parts = [_OPENING, _table(("Command", "Does"), dict(map(_index_row, names)))]
    for name in names:
        parts += _command(name, listed)
    return "\n".join(parts)


def _index_row(name: str) -> tuple[str, str]:
    return f"[`{name}`](#imagerecords-{name})", main.commands[name].get_short_help_str(200)


def _command(name: str, listed: dict[str, Rows]) -> list[str]:
    """Its part of the page. `listed` holds the groups that are on the page already, and gains its own."""
    command = main.commands[name]
    context = click.Context(command)
    usage = " ".join(["imagerecords", name, *command.collect_usage_pieces(context)])
    about = inspect.cleandoc(command.help or "").partition("\b")[0].strip()
    parts = [f"## imagerecords {name}\n", f"`{usage}`\n", _markdown(about) + "\n"]
    groups = _groups(context)
    own = groups.pop("", {})
    if shared := {heading: groups.pop(heading) for heading in listed if heading in groups}:
        links = ", ".join(f"[{heading}](#{heading.lower().replace(' ', '-')})" for heading in shared)
        taken = {flag.split()[0] for rows in shared.values() for flag in rows}
        lacking = ", ".join(flag for each in shared for flag in listed[each] if flag.split()[0] not in taken)
        parts.append(f"It also takes the groups {links}{f', but not {lacking}' if lacking else ''}.\n")
        for heading, rows in shared.items():
            own |= {flag: help for flag, help in rows.items() if listed[heading].get(flag) != help}
    if own:
        parts.append(_table(_HEADER, own))
    for heading, rows in groups.items():
        parts += [f"### {heading}\n", _table(_HEADER, rows)]
    listed |= groups
    return parts


def _groups(context: click.Context) -> dict[str, Rows]:
    """The flags by the heading that `--help` gives them. The command's own have none."""
    groups: dict[str, Rows] = {}
    for option in context.command.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            spelling, help = record
            for note, words in _NOTES.items():
                help = re.sub(rf"\s*\[{note}\]", words, help)
            if option.multiple and "repeat" not in help.lower():
                help += " Repeatable."
            groups.setdefault(getattr(option, "section", ""), {})[f"`{spelling}`"] = _markdown(help.strip())
    return groups


def _markdown(text: str) -> str:
    """Sets flags and patterns as code, where Markdown leaves them alone."""
    return _CODE.sub(lambda found: f"`{found[0].strip('`')}`", text)


def _table(header: tuple[str, str], rows: Rows) -> str:
    cells = [header, ("---", "---"), *rows.items()]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in cells)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
