"""python -m benchmarks [SUITE ...]: prints a table for each suite, and exits with 1 if a target is missed."""

import argparse
import sys
from pathlib import Path

from benchmarks import copies, scale, speed, stores
from benchmarks.bench import Bench

SUITES = {**speed.SUITES, **stores.SUITES, **copies.SUITES, **scale.SUITES}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument(
        "suites",
        nargs="*",
        help=f"speed (the default), scale, or any of: {', '.join(SUITES)}",
    )
    parser.add_argument(
        "--folder", type=Path, default=Path("build/bench"), help="for the data and the output"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--photos", type=int, default=10_000)
    arguments = parser.parse_args()
    groups = {"speed": [*speed.SUITES, *stores.SUITES, *copies.SUITES], "scale": list(scale.SUITES)}
    names = [name for given in arguments.suites or ["speed"] for name in groups.get(given, [given])]
    if unknown := [name for name in names if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]}")
    bench = Bench(arguments.folder.resolve(), arguments.repeats, arguments.photos)
    for name in names:
        print(f"\n{name}")
        SUITES[name](bench)
    shortfalls = f"Targets missed: {bench.missed}. Out of reach, beyond their floors: {bench.out_of_reach}."
    print(f"\n{shortfalls}" if bench.missed or bench.out_of_reach else "\nAll targets met.")
    sys.exit(bool(bench.missed))


if __name__ == "__main__":
    main()
