"""The command's entry point: its subcommands, its exit statuses, and the completion of values."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any, NoReturn

import click
from click.shell_completion import CompletionItem

from imagerecords import own_process, streams
from imagerecords.errors import DataError, UsageError
from imagerecords.version import __version__
from imagerecords.wording import printable

_SUBCOMMANDS_BY_MODULE = {
    "convert": ("convert",),
    "check": ("check",),
    "run": ("run",),
    "datasets": ("show", "verify", "diff", "export"),
    "models": ("evaluate", "predict"),
    "cluster": ("compile", "submit"),
}
_MODULES = {name: module for module, names in _SUBCOMMANDS_BY_MODULE.items() for name in names}
_WITHOUT_PANDAS = ("check", "convert", "diff", "export", "show", "verify")
_FILE = re.compile(r"FILE(\.\w+)?")
_LITERAL = re.compile("[a-z0-9][a-z0-9-]*")


class _Text(click.types.StringParamType):
    """Text that is passed on as typed, and that a shell completes from its metavar.

    An argument is a path. A flag's metavar says what it takes: FILE, DIR, or choices as in crop|pad.
    """

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        forms = (param.metavar or "").split("|")
        words = [form for form in forms if _LITERAL.fullmatch(form)]
        # Neither a lone form (1-100) nor the end of a pair (NAME=fail|warn) is a list of choices.
        if words and len(forms) > 1 and "=" not in forms[0]:
            return [CompletionItem(word) for word in words if word.startswith(incomplete)]
        if "DIR" in forms:
            return [CompletionItem(incomplete, type="dir")]
        if isinstance(param, click.Argument) or any(map(_FILE.fullmatch, forms)):
            return [CompletionItem(incomplete, type="file")]
        return []


class _Subcommands(Mapping[str, click.Command]):
    """Imports each subcommand when it is asked for, so that none slows another's start."""

    def __getitem__(self, name: str) -> click.Command:
        command: click.Command = getattr(import_module(f"{__package__}.{_MODULES[name]}"), name)
        for parameter in command.params:
            if parameter.type is click.STRING:
                parameter.type = _Text()
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(_MODULES))

    def __len__(self) -> int:
        return len(_MODULES)


class _Commands(click.Group):
    def main(self, *args: Any, **keywords: Any) -> Any:
        streams.make_safe()
        return super().main(*args, **keywords)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UsageError as problem:
            _fail(str(problem), 2)
        except DataError as problem:
            _fail(str(problem), 1)
        except BrokenPipeError:
            raise  # click ends quietly on this, as `| head` expects.
        except OSError as problem:
            name = f": {os.fsdecode(problem.filename)}" if problem.filename else ""
            _fail(f"{problem.strerror or problem}{name}", 1)
        except MemoryError:
            _fail("There is not enough memory. Give the process more, and run the same command.", 1)
        except KeyboardInterrupt:
            _fail("Interrupted. Run the same command again to finish.", 130)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"Error: {printable(message)}", err=True)
    sys.exit(status)


@click.group(
    "imagerecords",
    cls=_Commands,
    commands=_Subcommands(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="'imagerecords COMMAND -h' shows a command's common options, and --help shows them all.\n\n"
    "Exit status: 0 done, 1 a problem with the data, 2 a problem with the call.",
)
@click.version_option(__version__, prog_name="imagerecords")
def main() -> None:
    """Turns labelled images into TFRecords, checks them, and trains on them.

    Labels may be classes, numbers, boxes or masks. With a folder for each class, such as photos/cat/1.jpg,
    start with the first of these:

    \b
      imagerecords convert photos out               # write TFRecords
      imagerecords convert coco boxes               # the same, from COCO
      imagerecords check photos                     # find duplicates and leaks
      imagerecords run photos --train --pretrained  # train and push a model
      imagerecords run photos --save-baseline good  # record data that you trust
      imagerecords check new --baseline good        # find drift in new data
    """


def start() -> None:
    """Runs the command as a process of its own."""
    own_process.collect_seldom()
    if set(sys.argv[1:2]) & set(_WITHOUT_PANDAS):
        own_process.hide_pandas()
    main()
