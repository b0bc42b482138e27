"""Beam's own job service on loopback, started as Beam's clients start Java or Prism."""

import os
import shlex
import sys
import time
from contextlib import suppress
from pathlib import Path


def launcher(folder):
    """Writes a program that serves on the port among its arguments. Each start leaves `PID.pid` there."""
    program = folder / "launcher"
    program.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, __file__, str(folder)])} "$@"\n')
    program.chmod(0o755)
    return program


def started(folder):
    return [int(file.stem) for file in folder.glob("*.pid")]


def _serve(folder, arguments):
    from apache_beam.runners.portability.local_job_service import LocalJobServicer

    class Service(LocalJobServicer):
        def Cancel(self, request, context=None):
            (folder / "cancelled").touch()
            return super().Cancel(request, context)

    parent = os.getppid()
    (folder / f"{os.getpid()}.pid").touch()
    flag = "--job-port" if "--job-port" in arguments else "--job_port"
    service = Service(str(folder / "staged"))
    service.start_grpc_server(int(arguments[arguments.index(flag) + 1]))
    with suppress(KeyboardInterrupt):
        while os.getppid() == parent:
            time.sleep(0.1)
    (folder / ("stopped" if os.getppid() == parent else "orphaned")).touch()
    os._exit(0)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), sys.argv[2:])
