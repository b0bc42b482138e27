"""What `-h` and `--help` tell someone who has not read the manual."""

import re
import shlex

import pytest
from click.testing import CliRunner

from imagerecords.cli import main

SCREEN_WIDTH, SCREEN_HEIGHT = 80, 30


def printed(*arguments):
    done = CliRunner().invoke(main, arguments, terminal_width=SCREEN_WIDTH)
    assert done.exit_code == 0, done.output
    return done.output


def commands_in(text):
    return [shlex.split(line, comments=True) for line in re.findall(r"(?m)^ {4}imagerecords (.*)", text)]


def flags_in(text):
    return set(re.findall(r"(?m)^  (--[a-z-]+)", text))


def test_the_help_gives_a_first_command_and_names_the_other_jobs():
    text = printed("--help")
    assert commands_in(text)[0] == ["convert", "photos", "out"]
    assert all(job in text for job in ("--train", "boxes", "drift"))


@pytest.mark.parametrize("name", ["", *main.commands])
def test_the_examples_parse(name):
    for command, *arguments in commands_in(printed(*name.split(), "--help")):
        context = main.commands[command].make_context(command, arguments)
        assert context.args == []


@pytest.mark.parametrize("name", ["check", "compile", "convert", "evaluate", "run"])
def test_the_short_help_fits_on_a_screen_and_the_long_one_has_every_flag(name):
    short, long = printed(name, "-h"), printed(name, "--help")

    assert sum(len(line) // (SCREEN_WIDTH + 1) + 1 for line in short.splitlines()) <= SCREEN_HEIGHT
    assert commands_in(short) == commands_in(long) != []
    assert f"imagerecords {name} --help" in short
    declared = {each.opts[0] for each in main.commands[name].params if not getattr(each, "hidden", True)}
    assert {"--labels", "--config"} <= flags_in(short) < declared
    assert [flag for flag in declared if not re.search(rf"{flag}[ ,]", long)] == []
