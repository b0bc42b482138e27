"""Runs a command as a pod would: as the image's user, with an empty home, and under its limits.

The user and the mounts take root's rights. Without those, the command runs as the user of the tests.
"""

import functools
import os
import re
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

USER = int(re.search(r"(?m)^USER (\d+)", (Path(__file__).parents[2] / "Dockerfile").read_text())[1])

_OWN_MOUNTS = ["unshare", "--mount", "--propagation", "private"]
_AS_USER = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
_PERIOD = 100_000
# A pod inherits no variables. These keep its clients on this machine.
_KEPT = ("AWS_ENDPOINT_URL", "AWS_EC2_METADATA_DISABLED", "GCE_METADATA_", "NO_GCE_CHECK")


@dataclass(frozen=True)
class Installation:
    """A virtual environment that stands in for the image."""

    venv: Path
    packages: Path

    def run(self, command, disk, *, environment, resources, mounts):
        own = {"PATH": f"{self.venv / 'bin'}{os.pathsep}{os.defpath}", "IMAGERECORDS_LOCAL_COPIES": str(disk)}
        if libraries := os.environ.get("LD_LIBRARY_PATH"):  # Its Python may need these to start.
            own["LD_LIBRARY_PATH"] = libraries
        return _run(command, disk, no_clouds() | own | environment, resources, [self.venv, *mounts])


def no_clouds():
    """Returns the variables that keep a task from reaching a real cloud, or sending telemetry."""
    kept = {name: value for name, value in os.environ.items() if name.startswith(_KEPT)}
    # TensorFlow knows no emulator for gs://, so any HTTPS request is sent to the port that refuses all.
    nowhere = {"https_proxy": f"http://{kept['GCE_METADATA_HOST']}", "no_proxy": "127.0.0.1,localhost"}
    return kept | nowhere | {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}


def give_to_user(folder):
    for path in (folder, *folder.rglob("*")):
        os.chown(path, USER, USER)


def capture(command, **options):
    """Runs a command, and keeps all that it prints as one log."""
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


@functools.cache
def is_confined():
    """Tells whether this machine lets a test mount folders for one process, and change its user."""
    with suppress(OSError):
        return subprocess.run([*_OWN_MOUNTS, *_AS_USER, "true"], capture_output=True).returncode == 0
    return False


def _run(command, folder, environment, resources, mounts):
    """Gives the user `folder`, with a home and a /tmp in it. Of other private folders, it sees `mounts`."""
    for name in ("home", "tmp"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if is_confined():
            give_to_user(folder)
            stage = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            # The image borrows this environment's packages, and its python may be a link to this one's.
            python = [Path(sys.base_prefix), Path(sys.prefix)]
            steps = [*_limit(resources, stage, stack), *_reveal([folder, *mounts, *python], stage)]
            script = "\n".join([*steps, 'cd "$HOME"', 'exec "$@"'])
            command = [
                *_OWN_MOUNTS,
                "sh",
                "-ec",
                script,
                "sh",
                shutil.which("setpriv"),
                *_AS_USER[1:],
                *command,
            ]
        folders = {"HOME": str(folder / "home"), "TMPDIR": str(folder / "tmp")}
        return capture(command, cwd=folder / "home", env=environment | folders)


def _reveal(paths, stage):
    """Returns the commands that cover each closed folder above the paths with one that holds only them."""
    binds, covers = [], {}
    for path in (each.resolve() for each in paths):
        if closed := [each for each in path.parents if not each.stat().st_mode & stat.S_IXOTH]:
            cover = covers.setdefault(closed[-1], stage / f"cover-{len(covers)}")
            (inside := cover / path.relative_to(closed[-1])).mkdir(parents=True, exist_ok=True)
            binds.append(_bind(path, inside))
    return binds + [_bind(cover, folder) for folder, cover in covers.items()]


def _limit(resources, stage, stack):
    """Returns the commands that enter new control groups, or else put files in their place."""
    quota, memory = round(resources["cpuLimit"] * _PERIOD), round(resources["memoryLimit"] * 1e9)
    limits = {
        "cpu": {"cpu.cfs_period_us": _PERIOD, "cpu.cfs_quota_us": quota},
        "memory": {"memory.limit_in_bytes": memory},
    }
    with suppress(OSError):
        groups = [stack.enter_context(_control_group(*each)) for each in limits.items()]
        return [f"echo $$ > {shlex.quote(str(group / 'cgroup.procs'))}" for group in groups]
    (files := stage / "cgroup").mkdir()
    (files / "cpu.max").write_text(f"{quota} {_PERIOD}\n")
    (files / "memory.max").write_text(f"{memory}\n")
    return [_bind(files, "/sys/fs/cgroup")]


@contextmanager
def _control_group(controller, settings):
    """Makes a group below this process's own, whose limits thus still hold. Only version 1 allows that."""
    own = re.search(rf"(?m)^\d+:(?:\w+,)*{controller}(?:,\w+)*:/(.*)", Path("/proc/self/cgroup").read_text())
    if not own:
        raise FileNotFoundError(controller)
    group = Path("/sys/fs/cgroup", controller, own[1], f"imagerecords-test-{uuid.uuid4().hex}")
    group.mkdir()
    try:
        for name, value in settings.items():
            (group / name).write_text(str(value))
        yield group
    finally:
        # A task's helper processes end a moment after it.
        deadline = time.monotonic() + 60
        while (group / "cgroup.procs").read_text() and time.monotonic() < deadline:
            time.sleep(0.05)
        group.rmdir()


def _bind(source, target):
    return shlex.join([shutil.which("mount"), "--no-mtab", "--rbind", str(source), str(target)])
