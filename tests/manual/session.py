"""Follows examples as a reader would, in the working folder, and holds them to the output that they show."""

import contextlib
import doctest
import io
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from click.testing import CliRunner

from imagerecords.cli import main

# A process of their own would spend most of its time importing TFX.
_IN_THIS_PROCESS = re.compile(r"imagerecords (run|compile|submit)\b")


@dataclass
class Session:
    variables: dict = field(default_factory=dict)
    """Those of the Python examples, which share them."""
    stand_ins: dict = field(default_factory=dict)
    """A loopback address for each address in a command."""

    def follow(self, examples):
        for place, example in enumerate(examples):
            if example.file_name:
                is_used = any(example.file_name in later.text for later in examples[place + 1 :])
                assert is_used, f"No later example uses {example}"
                Path(example.file_name).write_text(example.text)
            elif example.language == "sh":
                self._run_command(example)
            else:
                assert example.language == "python", f"Cannot run {example}. List it in elsewhere.py."
                self._run_python(example)

    def _run_command(self, example):
        command = example.text
        assert not re.match(r"(pip|make|docker) ", command), f"{example} would change this machine. List it."
        for address, stand_in in self.stand_ins.items():
            command = command.replace(address, stand_in)
        status, stdout, stderr = (_invoke if _IN_THIS_PROCESS.match(command) else run_in_shell)(command)
        shows_error = "Error: " in (example.shown or "")
        assert bool(status) == shows_error and "Traceback" not in stderr, f"{example}\n{stdout}{stderr}"
        if example.shown is not None:
            printed = stdout + "".join(stderr.partition("Error: ")[1:])
            is_same = doctest.OutputChecker().check_output(example.shown, printed, doctest.ELLIPSIS)
            assert is_same, f"{example} prints:\n{printed}"

    def _run_python(self, example):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(example.text, str(example), "exec"), self.variables)
        if promised := promised_lines(example):
            assert printed.getvalue().splitlines()[-len(promised) :] == promised, printed.getvalue()


def promised_lines(example):
    return re.findall(r"(?m)^print\(.*  # (.*)$", example.text)


def run_in_shell(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", command],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    return done.returncode, done.stdout, done.stderr


def _invoke(command):
    from absl import logging

    verbosity = logging.get_verbosity()
    try:
        done = CliRunner().invoke(main, shlex.split(command, comments=True)[1:], catch_exceptions=False)
    finally:
        logging.set_verbosity(verbosity)
    return done.exit_code, done.stdout, done.stderr
