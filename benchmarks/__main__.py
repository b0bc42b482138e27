"""python -m benchmarks [SUITE ...]: prints Markdown tables on stdout, and its progress on stderr."""

import argparse
import os
from pathlib import Path

from benchmarks import (
    annotations,
    box_findings,
    copies,
    data,
    looking,
    operations,
    scale,
    speed,
    stores,
    training,
)
from benchmarks.bench import Bench

SUITES = {
    **speed.SUITES,
    **annotations.SUITES,
    **stores.SUITES,
    **copies.SUITES,
    **looking.SUITES,
    **box_findings.SUITES,
    **training.SUITES,
    **operations.SUITES,
    **scale.SUITES,
}
GROUPS = {
    "speed": [
        "convert",
        "small",
        "records",
        "resize",
        "component",
        "read",
        "augment",
        "read_boxes",
        "stores",
        "boxes",
        "masks",
    ],
    "looking": list(looking.SUITES),
    "scale": list(scale.SUITES),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        epilog="Set PHOTOS to a folder of real JPEGs to time those. Otherwise the photos are synthetic.",
    )
    parser.add_argument(
        "suites", nargs="*", help=f"speed (the default), looking, scale, or of: {', '.join(SUITES)}"
    )
    parser.add_argument("--folder", type=Path, default=Path("build/bench"), help="for data and output")
    parser.add_argument("--rounds", type=_at_least_one, default=3, help="how often each program runs")
    parser.add_argument("--files", type=_at_least_one, default=10_000, help="how many photos to make")
    arguments = parser.parse_args()
    names = [name for given in arguments.suites or ["speed"] for name in GROUPS.get(given, [given])]
    if unknown := [name for name in names if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]}; the suites are {', '.join(SUITES)}")
    originals = []
    if given := os.environ.get("PHOTOS"):
        originals = data.jpegs_in(Path(given))
        if not originals:
            parser.error(f"there is no JPEG in {given}; set PHOTOS to a folder of photos, or unset it")
    bench = Bench(arguments.folder.resolve(), arguments.rounds, arguments.files, originals)
    kind = f"varied from {len(originals):,} real ones" if originals else "synthetic"
    print(f"Rounds: {bench.rounds}. Cores: {os.cpu_count()}. Photos: {kind}.")
    for name in names:
        print(f"\n### {name}", flush=True)
        SUITES[name](bench)


def _at_least_one(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("give a number of 1 or more")
    return int(text)


if __name__ == "__main__":
    main()
