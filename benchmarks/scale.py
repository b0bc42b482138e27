"""The suites of `make bench SUITES=scale`. They need 25 GB of disk."""

import json

from benchmarks import data, page_cache
from benchmarks.bench import GB, Bench, program

_PHOTOS_PER_GB = 9100
_CORES = 64


def files(bench: Bench) -> None:
    """Every run starts from the disk, since a million files may not stay in the page cache."""
    per_file = {}
    for count in (10_000, 100_000, 1_000_000):
        images, runs = data.small_files(bench.folder, count), []
        for _ in range(1 if count > 100_000 else bench.repeats):
            page_cache.evict(images)
            runs.append(bench.fresh(bench.convert(images)))
        run = bench.summarise(f"{count:,} small files", runs)
        per_file[count] = run.seconds / count
        print(f"    {per_file[count] * 1e6:.0f} microseconds a file")
    for fewer in (10_000, 100_000):
        bench.at_most(f"time per file, a million over {fewer:,}", per_file[1_000_000] / per_file[fewer], 1.2)
    bench.at_most("memory for a million", run.peak_bytes / GB, 2, " GB")


def memory(bench: Bench) -> None:
    huge = data.huge_pictures(bench.folder, 8)
    photos, pictures = bench.race(
        {
            "5 GB of photos": bench.convert(data.many_photos(bench.folder, 5 * _PHOTOS_PER_GB)),
            "8 of 64 megapixels, 8 workers, 2GB": bench.convert(huge, "--workers", 8, "--memory", "2GB"),
        },
        repeats=1,
    ).values()
    bench.at_most("memory for 5 GB", photos.peak_bytes / GB, 1, " GB")
    bench.at_most("memory for huge pictures", pictures.peak_bytes / GB, 2, " GB")


def serial(bench: Bench) -> None:
    """With one worker, what is not spent waiting for it is serial. Amdahl's law gives the rest."""
    sets = {
        "photos": data.photos(bench.folder, bench.photos),
        "small files": data.small_files(bench.folder, 100_000),
    }
    for name, images in sets.items():
        run = bench.fresh(program("serial_share", images, bench.out), images)
        parallel = json.loads(run.printed)["parallel_seconds"]
        share = 1 - parallel / run.seconds
        speedup = 1 / (share + (1 - share) / _CORES)
        print(
            f"  {name}: {share:.1%} of {run.seconds:.1f} s is serial; {_CORES} cores: at most {speedup:.0f}x"
        )


def pipeline(bench: Bench) -> None:
    runs = {
        f"imagerecords run on {size} GB": [
            *("imagerecords", "run", data.many_photos(bench.folder, size * _PHOTOS_PER_GB)),
            *("--root", bench.out),
        ]
        for size in (1, 5)
    }
    small, large = bench.race(runs, repeats=1).values()
    bench.at_most("memory for 5 GB over that for 1 GB", large.peak_bytes / small.peak_bytes, 1.5)


SUITES = {suite.__name__: suite for suite in (files, memory, serial, pipeline)}
