"""Makes flags from declared options."""

import functools
import inspect
import re
from collections.abc import Callable, Collection
from typing import Any

import click

from imagerecords.options import OPTION_GROUPS, Options
from imagerecords.options.declaration import Declaration, declared, flag

Callback = Callable[..., Any]

# One line for each common declared option, whose own help is too long for `-h`.
_SUMMARIES = {
    "labels": "Takes labels from a table, a tool's export or masks.",
    "task": "Or multilabel, regression, detection and others.",
    "split": "The splits and their shares, such as train=8,eval=2.",
    "group_by": "Keeps images that share this value in one split.",
    "size": "Resizes to this height and width, such as 224x224.",
    "sample": "Takes only this many images, or a percentage.",
    "embed": "Finds wrong labels, outliers and altered copies.",
    "train": "Trains, evaluates and pushes a model.",
    "pretrained": "Trains on top of a pretrained backbone.",
    "baseline": "Fails if the data has drifted from this baseline.",
    "fail_on": "Fails on these findings, such as leaks.",
    "image": "The container image that the tasks run in.",
    "root": "Where the pipeline keeps its artifacts.",
}
# `-h` lists only these, and `--help` lists them first, in this order.
_COMMON = (*_SUMMARIES, "report", "review", "config")
_FIRST, _LAST = "Common options", "Other options"

json_flag = click.option("--json", "as_json", is_flag=True, help="Prints the result as JSON, for programs.")


class _Flag(click.Option):
    def __init__(self, *args: Any, section: str, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        self.section = section


def _print_short_help(ctx: click.Context, _: click.Parameter, asked: bool) -> None:
    """Prints what a command does, its examples and its common flags, and exits."""
    if not asked or ctx.resilient_parsing:
        return
    command, formatter = ctx.command, ctx.make_formatter()
    command.format_usage(ctx, formatter)
    about = inspect.cleandoc(command.help or "").split("\n\n")
    formatter.write_paragraph()
    with formatter.indentation():
        formatter.write_text("\n\n".join([about[0], *(part for part in about if part.startswith("\b"))]))
    with formatter.section(_FIRST):
        formatter.write_dl([_short_row(each) for each in _common_flags(command)])
    click.echo(f"{formatter.getvalue()}\n'{ctx.command_path} --help' explains these, and lists every option.")
    ctx.exit()


def _short_row(option: click.Option) -> tuple[str, str]:
    """Returns the flag with the first form of its value, and one sentence about it."""
    value = re.split(r"[|\[]", option.metavar or "")[0]
    first_sentence = re.split(r"(?<=\.) ", option.help or "")[0]
    about = _SUMMARIES[str(option.name)] if isinstance(option, _Flag) else first_sentence
    return f"{option.opts[0]} {value}", about


def _common_flags(command: click.Command) -> list[click.Option]:
    flags = {each.name: each for each in command.params if isinstance(each, click.Option)}
    return [flags[name] for name in _COMMON if name in flags]


_SHORT_HELP = click.Option(
    ["-h"],
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_short_help,
    help="Shows only the examples and the common options.",
)


class SectionedCommand(click.Command):
    """Lists its flags in `--help` under the headings of their groups, and only the common ones in `-h`."""

    def get_help_option_names(self, ctx: click.Context) -> list[str]:
        return ["--help"]

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*super().get_params(ctx), _SHORT_HELP]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {_FIRST: []}
        flags = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        common = _common_flags(self)
        for parameter in dict.fromkeys(common + flags):
            if row := parameter.get_help_record(ctx):
                heading = _FIRST if parameter in common else getattr(parameter, "section", _LAST)
                sections.setdefault(heading, []).append(row)
        for heading in sorted(filter(sections.get, sections), key=lambda heading: heading == _LAST):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])


def option_flags(*groups: type, without: Collection[str] = ()) -> Callable[[Callback], Callback]:
    """Adds `--config` and a flag per option. The callback gets `settings`: the file, then the flags."""
    groups = tuple(each for group in groups for each in (OPTION_GROUPS if group is Options else [group]))
    names = [name for group in groups for name in declared(group) if name not in without]

    def decorate(callback: Callback) -> Callback:
        @functools.wraps(callback)
        def with_settings(*args: Any, config: str | None, **arguments: Any) -> Any:
            source = click.get_current_context().get_parameter_source
            flags = {name: arguments.pop(name) for name in names}
            given = {n: v for n, v in flags.items() if source(n) is click.core.ParameterSource.COMMANDLINE}
            if config is not None:
                from imagerecords.options.config import read_config  # YAML would slow `--help`.

                given = read_config(config) | given
            return callback(*args, settings=given, **arguments)

        help = "Takes options from a YAML file; flags win."
        command: Callback = click.option("--config", metavar="FILE.yaml", help=help)(with_settings)
        for group in reversed(groups):
            heading = (group.__doc__ or "").splitlines()[0].rstrip(".")
            for name, declaration in reversed(declared(group).items()):
                if name in names:
                    command = _flag(name, declaration, heading)(command)
        return command

    return decorate


def _flag(name: str, declaration: Declaration, heading: str) -> Callable[[Callback], Callback]:
    add = functools.partial(click.option, cls=_Flag, section=heading)
    if not declaration.metavar:
        # The negative form lets a flag overrule the config file.
        return add(f"{flag(name)}/{flag('no_' + name)}", name, help=declaration.help)
    default = declaration.default
    unsaid = isinstance(default, str | int | float) and "default" not in declaration.help
    help = declaration.help + (f"  [default: {default}]" if unsaid else "")
    return add(flag(name), name, metavar=declaration.metavar, multiple=declaration.repeatable, help=help)
