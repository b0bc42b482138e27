"""Times the search for duplicates, on made-up hashes: a million real images would take too long to make."""

import time

import numpy as np
import pyarrow as pa

from benchmarks import tables
from benchmarks.bench import Bench
from imagerecords.dataset import catalog
from imagerecords.stages import duplicates


def copies(bench: Bench) -> None:
    rows = []
    for count in (10 * bench.files, 100 * bench.files):
        table = _catalog(count)
        rounds = [(_search_seconds(table), _all_pairs_seconds(table)) for _ in range(bench.rounds)]
        search, all_pairs = zip(*rounds, strict=True)
        rows.append([f"{count:,}", tables.spread(search, 2, " s"), tables.spread(all_pairs, 0, " s")])
    tables.print_table(["Images", "Time", "Comparing all pairs, estimated from 100 images"], rows)


def _search_seconds(table: pa.Table) -> float:
    started = time.perf_counter()
    duplicates.find_copy_sets(table)
    return time.perf_counter() - started


def _all_pairs_seconds(table: pa.Table) -> float:
    hashes = table["coarse_hash"].drop_null().to_numpy()
    started = time.perf_counter()
    for one in hashes[:100]:
        duplicates.hamming_distance(hashes, one)
    return (time.perf_counter() - started) / 100 * len(hashes) / 2


def _catalog(count: int) -> pa.Table:
    """Returns random hashes, of which a twentieth each are originals, near duplicates, stills and blanks."""
    rng, part = np.random.default_rng(0), count // 20
    hashes = rng.integers(0, 2**64, (2, count), np.uint64)
    hashes[:, part : 2 * part] = hashes[:, :part]
    hashes[:, 2 * part : 3 * part] = 0
    for _ in range(duplicates.COARSE_BITS):
        hashes[:, part : 3 * part] ^= np.uint64(1) << rng.integers(0, 64, (2, 2 * part), np.uint64)
    details = rng.integers(0, 2**64, (count, 18), np.uint64)
    details[part : 2 * part], details[2 * part : 3 * part] = details[:part], details[0]
    digests = rng.integers(0, 256, (count, 32), np.uint8)
    digests[-part:] = 0
    is_blank = np.arange(count) >= count - part
    columns = {
        "sha256": pa.FixedSizeBinaryArray.from_buffers(pa.binary(32), count, [None, pa.py_buffer(digests)]),
        "coarse_hash": pa.array(hashes[0], mask=is_blank),
        "fine_hash": pa.array(hashes[1], mask=is_blank),
        "detail_hash": pa.array(details.view("V144").ravel().tolist(), pa.large_binary()),
        **dict.fromkeys(("source_height", "source_width"), pa.array(np.full(count, 500, np.int32))),
    }
    return catalog.complete(pa.table(columns))


SUITES = {"copies": copies}
