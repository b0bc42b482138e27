"""Presses Tab in a real shell, set up by the manual's own line."""

import fcntl
import os
import pty
import re
import subprocess
import sysconfig
import termios

from building import PROJECT

_START = {
    "bash": ["bash", "--norc", "--noprofile", "-i"],
    "zsh": ["zsh", "--no-rcs", "-i"],
    "fish": ["fish", "--no-config", "--private", "-i"],
}
# What a user's own settings would do: Emacs keys, and in zsh the completion system.
_SETTINGS = {"bash": "set -o emacs", "zsh": "bindkey -e; autoload compinit; compinit -D -u", "fish": ""}

# Each line as it is typed, and after a Tab, in a folder that holds FILES.
FILES = {"photos/cat/1.jpg": "", "labels.csv": "", "cache/x": "", "cached.txt": ""}
COMPLETIONS = {
    "conv": "convert",
    "convert pho": "convert photos/",
    "convert photos out --enc": "convert photos out --encoding",
    "convert photos out --encoding j": "convert photos out --encoding jpeg",
    "convert --task reg": "convert --task regression",
    "convert --labels lab": "convert --labels labels.csv",
    "convert --seed lab": "convert --seed lab",
    "verify pho": "verify photos/",
}


def _take_terminal():
    os.setsid()
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def after_tab(shell, lines, folder):
    setup = re.search(rf"(?m)^.*={shell}_source.*$", (PROJECT / "docs/installing.md").read_text())[0]
    # Ctrl-A goes to the start of the line, where `echo` turns it into a record of itself.
    typed = [f"imagerecords {line}\t\x01echo >>completed.txt " for line in lines]
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    environment = {"PATH": path, "HOME": str(folder), "TERM": "dumb", "PYTHONDONTWRITEBYTECODE": "1"}
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(_START[shell], cwd=folder, env=environment, preexec_fn=_take_terminal, **streams):
        os.close(terminal)
        with open(keyboard, "r+b", buffering=0) as screen:
            for number, line in enumerate([_SETTINGS[shell], setup.partition("  #")[0], *typed]):
                # The next keys wait for the shell, which would otherwise take them for a command's input.
                screen.write(f"{line}\necho done''{number}\n".encode())
                shown = b""
                while f"done{number}".encode() not in shown:
                    shown += screen.read(4096)
            screen.write(b"exit\n")
    return [
        line.removeprefix("imagerecords ") for line in (folder / "completed.txt").read_text().splitlines()
    ]
