"""FILES OUT: runs the real stages on a listing that is made up, as are the answers of the workers.

It prints, as JSON, the seconds of CPU that each stage took, and the most memory that the process had.
"""

import functools
import json
import pickle
import resource
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from imagerecords.api import conversion, run
from imagerecords.checks.audit import Audit
from imagerecords.dataset import catalog
from imagerecords.dataset.manifest import ShardInfo
from imagerecords.options import Options
from imagerecords.runners import opening
from imagerecords.runners.driver import Driver
from imagerecords.sources.base import Entry, Source
from imagerecords.stages.cache import Cache
from imagerecords.stages.inputs import output_at
from imagerecords.stages.inspect import Inspected, InspectTask
from imagerecords.stages.job import Job
from imagerecords.stages.write import WriteTask, WrittenShard

CLASSES = 1000
# Of so many files, one is identical to the file before it, and one is a near duplicate.
ONE_IN = 20
_SCATTER = 0x9E3779B97F4A7C15
_STEPS = {
    "Listing and labels": [(run, "scan")],
    "Cache": [(Cache, "recall")],
    "Tasks and results": [(run, "inspect"), (run, "write")],
    "Duplicates": [(run, "find_copy_sets")],
    "Plan": [(run, "plan")],
    "Findings and report": [(Audit, "of"), (run, "reusable_report"), (run, "render")],
    "Manifest and catalog": [(run, "describe"), (run, "commit")],
}


@dataclass(frozen=True)
class Listing(Source):
    """Lists photos of about 110 KB in class folders, in no order, under paths of 50 bytes."""

    files: int

    def identity(self) -> str:
        return "made up"

    def entries(self, enter: Callable[[str], bool]) -> Iterator[Entry]:
        classes = min(CLASSES, 2 + self.files // 100)
        for number in range(self.files):
            name = xxhash.xxh3_128_hexdigest(number.to_bytes(8, "big"))
            path = f"species_{number % classes:05}/{name}.jpg"
            yield Entry(path, 100_000 + number % 20_000, 10**18 + number, stamp=number * _SCATTER % 2**63)

    def read(self, entry: Entry, limit: int | None = None) -> bytes:
        return b""


class Workers(Driver):
    """Answers each task at once, without an image."""

    workers_here = 0

    def map(self, work: Callable[[Any], Any], tasks: Iterable[Any], at_once: int | None = None) -> Any:
        return (_sent(answer(_sent(task))) for task in tasks)


def answer(task: InspectTask | WriteTask) -> Inspected | WrittenShard:
    return _inspected(task) if isinstance(task, InspectTask) else _written(task)


def _sent(message: Any) -> Any:
    """Returns what another process would get. Pickling takes time, and changes whose memory holds it."""
    return pickle.loads(pickle.dumps(message))


def _inspected(task: InspectTask) -> Inspected:
    rows, count = task.rows, len(task.rows)
    random = np.random.default_rng(rows[0]).integers(0, 2**64, (count, 7), np.uint64)
    identical, near = (np.flatnonzero(rows[1:] % ONE_IN == at) + 1 for at in (1, 3))
    random[identical] = random[identical - 1]
    random[near, :2] = random[near - 1, :2] ^ np.uint64(1)
    alike = {"source_format": "jpeg", "format": "jpeg", "dtype": "uint8", "channels": 3, "notes": []}
    alike |= {"source_height": 375, "height": 375, "source_width": 500, "width": 500}
    alike |= {"shadows": 20, "highlights": 230, "contrast": 90, "sharpness": 2.0}
    alike |= {"reason": None, "detail": None, "store": f"{rows[0]:032x}.spool"}
    sizes = task.files["size"].to_numpy()
    found = catalog.partial(
        {name: [value] * count for name, value in alike.items()}
        | dict(zip(("coarse_hash", "fine_hash", "checksum"), random.T[:3].copy(), strict=True))
        | {"sha256": random[:, 3:].copy().view("V32").ravel().tolist()}
        | {"detail_hash": np.repeat(random[:, :1] >> np.uint64(1), 18, axis=1).view("V144").ravel().tolist()}
        | {"offset": sizes.cumsum() - sizes, "length": sizes}
    )
    return Inspected(rows, found, [])


def _written(task: WriteTask) -> WrittenShard:
    path, rows, lengths = task.path, task.rows, task.records["length"].to_numpy()
    staged = task.scratch / path.replace("/", "-")
    staged.write_bytes(b"")
    starts = lengths.cumsum() - lengths
    places = {"offset": starts, "record_offset": starts, "record_length": lengths}
    info = ShardInfo(path=path, num_examples=len(rows), num_bytes=0, checksum=xxhash.xxh3_128_hexdigest(b""))
    return WrittenShard(info=info, staged=staged, rows=rows, places=catalog.partial(places))


def _time(owner: object, name: str, step: str, seconds: Counter[str]) -> None:
    """Adds a function's time to a step, less that of the timed functions that it calls."""
    function = getattr(owner, name)

    @functools.wraps(function)
    def timed(*arguments: Any, **keywords: Any) -> Any:
        before = time.process_time() - seconds.total()
        result = function(*arguments, **keywords)
        seconds[step] += time.process_time() - seconds.total() - before
        return result

    setattr(owner, name, timed)


def main(files: int, out: str) -> None:
    seconds = Counter(dict.fromkeys(_STEPS, 0))
    for step, functions in _STEPS.items():
        for owner, name in functions:
            _time(owner, name, step, seconds)
    setattr(opening, "LocalPool", lambda workers: Workers())  # noqa: B010
    options = Options.from_mapping({})
    job = Job(source=Listing(files), output=output_at(out, options), options=options)
    with job.output.claim():
        conversion.run_job(job)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps({"seconds": seconds, "peak_bytes": peak}))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
