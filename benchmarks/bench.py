"""What the suites share: taking turns between programs, and judging a figure against its target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks import page_cache
from benchmarks.measure import Measurement, measure

GB = 10**9
_NEAR_THE_FLOOR = 0.9


def program(name: str, *arguments: object) -> list[object]:
    return [f"benchmarks.programs.{name}", *arguments]


@dataclass
class Bench:
    folder: Path
    repeats: int
    photos: int
    missed: int = 0
    out_of_reach: int = 0

    @property
    def out(self) -> Path:
        return self.folder / "out"

    def convert(self, images: Path, *flags: object) -> list[object]:
        return ["imagerecords", "convert", images, self.out, *flags]

    def fresh(self, arguments: Sequence[object], warm: Path | None = None) -> Measurement:
        page_cache.remove(self.out)
        self.out.mkdir(parents=True)
        if warm:
            page_cache.warm(warm)
        return measure(arguments)

    def race(
        self, programs: Mapping[str, Sequence[object]], warm: Path | None = None, repeats: int | None = None
    ) -> dict[str, Measurement]:
        """The programs take turns, so that a slow spell of the machine hits them alike."""
        rounds = [
            {name: self.fresh(each, warm) for name, each in programs.items()}
            for _ in range(repeats or self.repeats)
        ]
        return {name: self.summarise(name, [each[name] for each in rounds]) for name in programs}

    def summarise(self, name: str, runs: Sequence[Measurement]) -> Measurement:
        """Prints and returns the median time and the highest peak."""
        times = [run.seconds for run in runs]
        middle = sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]
        result = Measurement(median(times), max(run.peak_bytes for run in runs), middle.printed)
        spread = f"({min(times):.2f} to {max(times):.2f})"
        print(
            f"  {name:<44} {result.seconds:7.2f} s {spread:<18} {result.peak_bytes / GB:5.2f} GB", flush=True
        )
        return result

    def at_least(self, what: str, value: float, target: float, unit: str = "x") -> None:
        self._judge(f"{what}: {value:.2f}{unit}, target at least {target}{unit}", value >= target)

    def at_least_or_at_floor(self, what: str, value: float, target: float, floor: float) -> None:
        """A target is out of reach only if the floor misses it in the same run, and we keep pace."""
        if _NEAR_THE_FLOOR * floor <= value < target and floor < target:
            self.out_of_reach += 1
            print(f"  BEYOND {what}: {value:.2f}x, target {target}x, but the floor gives {floor:.2f}x")
        else:
            self.at_least(what, value, target)

    def at_most(self, what: str, value: float, target: float, unit: str = "x") -> None:
        self._judge(f"{what}: {value:.2f}{unit}, target at most {target}{unit}", value <= target)

    def _judge(self, line: str, is_met: bool) -> None:
        self.missed += not is_met
        print(f"  {'met   ' if is_met else 'MISSED'} {line}", flush=True)
