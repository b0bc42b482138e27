"""Runs each round of tasks as one Beam job, in the background."""

import io
import logging
import signal
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, redirect_stderr, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners import create_runner
from apache_beam.runners.portability.job_server import StopOnExitJobServer
from apache_beam.runners.portability.portable_runner import PortableRunner

from imagerecords.errors import DataError, ImageRecordsError, UsageError
from imagerecords.runners.beam import shipping
from imagerecords.runners.beam.flags import Flags
from imagerecords.runners.beam.worker import Exchange, end_idle_processes, is_mounted, refusal_in, run_task
from imagerecords.runners.driver import Driver, Lost, Result, Task
from imagerecords.storage import Location
from imagerecords.version import __version__

_LOG = logging.getLogger(__name__)
_SHORTEST_WAIT, _LONGEST_WAIT = 0.2, 10.0


class BeamDriver(Driver):
    """Runs tasks on workers that must reach `scratch` and each of `needed`, and that get `extra`."""

    workers_here = 0

    def __init__(
        self, flags: Flags, scratch: Location, needed: Sequence[Location], extra: str | None = None
    ) -> None:
        self._server = _job_server(flags)  # Wrong flags show now, and not after the listing.
        self._flags, self._scratch, self._needed, self._extra = flags, scratch, needed, extra

    def expect(self, work: Callable[[Task], Result]) -> None:
        """Starts any job server that is not running. A missing Java then shows before the listing."""
        if self._server is None:
            return
        try:
            _start_and_keep_ctrl_c(self._server)
        except (OSError, RuntimeError, ValueError) as problem:
            raise UsageError(
                f"Beam cannot start the job server for {self._flags.runner} "
                f"({' '.join(str(problem).split())}). Beam downloads it, and for Flink and Spark it needs "
                "Java. Or start one yourself, and name it with --beam-arg=--job_endpoint=HOST:PORT."
            ) from None

    def map(
        self, work: Callable[[Task], Result], tasks: Iterable[Task], at_once: int | None = None
    ) -> Iterator[Result | Lost[Task]]:
        """Gives one result for each task, however often the runner has run it."""
        (folder := self._scratch / f"beam-{uuid.uuid4().hex}").make_folder()
        # A worker may have a folder of its own by the name of OUT, but not this run's scratch folder.
        needed = (*self._needed, self._scratch)
        paths = tuple(each.path for each in needed if not each.is_remote and is_mounted(each.path))
        exchange = Exchange(folder, paths, __version__)
        waiting = set(range(exchange.put_tasks((work, task) for task in tasks)))
        if not waiting:
            return
        job = BeamJob(self._flags, work.__module__.rpartition(".")[2], len(waiting), exchange, self._extra)
        if self._server is not None:
            self.expect(work)
            job.pipeline.runner.default_job_server = lambda _: self._server
        job.start()
        try:
            yield from _results(job, exchange, waiting)
        except BaseException as reason:
            with suppress(OSError, ImageRecordsError):
                exchange.stop()
            if isinstance(reason, KeyboardInterrupt):
                job.cancel()
            else:
                job.join()  # No worker may still be writing when the scratch folder is removed.
            raise

    def close(self) -> None:
        end_idle_processes()
        if self._server is not None:
            self._server.stop()


def _results(job: "BeamJob", exchange: Exchange, waiting: set[int]) -> Iterator[Any]:
    started, is_running = time.monotonic(), True
    while is_running:
        job.join(min(max((time.monotonic() - started) / 50, _SHORTEST_WAIT), _LONGEST_WAIT))
        is_running = job.is_alive()
        for result in exchange.take_results(waiting):
            if isinstance(result, Exception):
                raise result
            yield result
    if waiting:
        raise job.why_unfinished()


class BeamJob(threading.Thread):
    """Runs the tasks numbered from 0. It is a thread because some runners return only when they are done."""

    def __init__(self, flags: Flags, stage: str, tasks: int, exchange: Exchange, extra: str | None) -> None:
        super().__init__(daemon=True)
        self._flags, self._stage, self._extra = flags, stage, extra
        self._resources = ExitStack()
        self._result: Any = None
        self._failure: BaseException | None = None
        self.pipeline, _ = _new_pipeline(flags, *self._added_flags())
        numbers = self.pipeline | f"List[{stage}]" >> beam.Create(list(range(tasks)))
        _ = numbers | f"Run[{stage}]" >> beam.Map(run_task, exchange)

    def run(self) -> None:
        try:
            with self._resources:
                if self._flags.kind == "dask":
                    self._prepare_dask()
                self._result = self.pipeline.run()
                if self._flags.kind == "dask":  # The runner leaves its connection open.
                    self._resources.callback(self._result.client.close)
                self._result.wait_until_finish()
        except BaseException as problem:
            _LOG.info("The Beam job failed", exc_info=True)
            self._failure = problem

    def cancel(self) -> None:
        with suppress(Exception):  # Not every runner can, and the workers have been told to stop anyway.
            self._result.cancel()

    def why_unfinished(self) -> ImageRecordsError:
        report = "".join(map(str, self._failure.args)) if self._failure else ""
        lines = str(self._failure or "it ended with tasks undone").strip().splitlines() or [""]
        return refusal_in(report) or DataError(
            f"The {self._stage} job on {self._flags.runner} failed: {lines[-1].rstrip('.'):.500}. "
            "The runner's logs say more, and the same command resumes."
        )

    def _added_flags(self) -> list[str]:
        added = []
        if name := self._flags.value("job_name"):  # Each stage is a job, and names must differ.
            added.append(f"--job_name={name}-{self._stage}")
        if self._flags.needs_our_package and self._flags.kind != "dask":
            folder = self._resources.enter_context(tempfile.TemporaryDirectory())
            needs = shipping.requirements_of(self._extra or "dicom")  # Only what is installed here is sent.
            added.append(f"--extra_package={shipping.build_wheel(Path(folder), needs)}")
        return added

    def _prepare_dask(self) -> None:
        from distributed import Client

        value = self._flags.value
        address, file = value("dask_client_address"), value("dask_scheduler_file")
        # With neither, the runner starts workers on this machine, which have the package.
        if address or file:
            timeout = {"timeout": int(seconds)} if (seconds := value("dask_connection_timeout")) else {}
            with Client(address, scheduler_file=file, **timeout) as client:
                shipping.send_to_dask(client)


def _job_server(flags: Flags) -> Any:
    """Returns the program through which Flink, Spark and Prism take their jobs, or None for other runners.

    One serves the whole conversion. Left to itself, Beam starts one for each job, keeps them all until the
    process ends, and takes over Ctrl-C, which fails in the thread that submits the job.
    """
    pipeline, options = _new_pipeline(flags)
    if not isinstance(pipeline.runner, PortableRunner) or flags.value("job_endpoint"):
        return None
    try:
        server = pipeline.runner.default_job_server(options)
    except (NotImplementedError, ValueError) as problem:
        raise UsageError(f"Beam refuses its flags: {problem}") from None
    return server if isinstance(server, StopOnExitJobServer) else None


def _start_and_keep_ctrl_c(server: Any) -> None:
    if threading.current_thread() is threading.main_thread():
        handler = signal.getsignal(signal.SIGINT)
        try:
            server.start()
        finally:
            if handler is not None:  # One that was set from C cannot be set again.
                signal.signal(signal.SIGINT, handler)
        return
    # Only the main thread may set a handler, which is Beam's last step. Any other fault comes again.
    with suppress(ValueError):
        server.start()
    server.start()


def _new_pipeline(flags: Flags, *added: str) -> tuple[beam.Pipeline, PipelineOptions]:
    """Returns an empty pipeline, and its options. It raises a UsageError if Beam will not have the flags."""
    if flags.kind == "dataflow":
        _require_dataflow()
    if flags.kind == "dask":
        _require_dask()
    complaint = io.StringIO()
    try:
        given = Flags((*flags.for_beam(), *added))
        runner = create_runner(given.runner)  # Importing a runner makes its own flags known.
        with redirect_stderr(complaint):
            options = PipelineOptions(list(given.given))
            options.get_all_options()
        return beam.Pipeline(runner, options), options
    except SystemExit:  # argparse has printed hundreds of lines of usage, and then the cause.
        cause = complaint.getvalue().rpartition("error: ")[2]
    except (ValueError, ImportError, AttributeError) as problem:
        cause = str(problem)
    raise UsageError(f"Beam refuses its flags: {' '.join(cause.split())}")


def _require_dataflow() -> None:
    try:
        import_module("apache_beam.runners.dataflow.internal.apiclient")
    except ImportError:
        raise UsageError(
            "DataflowRunner needs Beam's libraries for Google Cloud, which are not installed. "
            f"Install them with: pip install 'apache-beam[gcp]=={beam.__version__}'"
        ) from None


def _require_dask() -> None:
    if tuple(map(int, beam.__version__.split(".")[:2])) < (2, 75):
        raise UsageError(
            f"DaskRunner needs Beam 2.75 or later, and this is {beam.__version__}. Upgrade Beam, which "
            "for a pipeline means TFX 1.21, or name another runner."
        )
    if find_spec("distributed") is None:
        raise UsageError(
            "DaskRunner needs Dask, which is not installed. Install it with: pip install 'dask[distributed]'"
        )
