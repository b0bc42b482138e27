"""From a folder to a pushed model. PHOTOS must hold train/ and val/, each with a folder for each class."""

import json
import os
import sys
from pathlib import Path

from benchmarks import data, tables
from benchmarks.bench import Bench, program
from benchmarks.measure import measure

_TO_FINE_TUNE = "timm/resnet18.a1_in1k"  # A transformer would take two cores half an hour.


def training(bench: Bench) -> None:
    photos = Path(os.environ.get("PHOTOS", ""))
    if not (photos / "val").is_dir():
        sys.exit("This suite needs PHOTOS: real photos in train/ and val/, with a folder for each class.")
    bench.empty_out()
    bench.out.mkdir(parents=True, exist_ok=True)
    corrections = bench.out / "corrections.csv"
    dropped = [f"{file.relative_to(photos)},yes" for file in data.jpegs_in(photos / "train")[:5]]
    corrections.write_text("\n".join(["path,drop", *dropped]))
    resnet = ["--backbone", _TO_FINE_TUNE]
    runs: dict[str, tuple[str, list[object]]] = {
        "`--train`": ("small", []),
        "`--pretrained`": ("frozen", ["--pretrained"]),
        "The same again, with 5 corrections": ("frozen", ["--pretrained", "--corrections", corrections]),
        "`--pretrained`, with ResNet-18": ("resnet", ["--pretrained", *resnet]),
        "`--fine-tune`, with ResNet-18": ("tuned", ["--fine-tune", *resnet]),
    }
    rows = []
    for name, (root, flags) in runs.items():
        folders = ["--root", bench.out / root, "--cache-dir", bench.out / f"{root}-cache"]
        run = measure(["imagerecords", "run", photos, "--train", *folders, *flags, "--json"])
        outcome = json.loads(run.printed)
        seconds = {step["name"]: step["seconds"] for step in outcome["steps"]}
        model = Path(outcome["artifacts"]["model"], "Format-Serving")
        score = measure(program("classify_files", model, photos / "val")).printed.strip()
        times = [f"{each:.0f} s" for each in (run.seconds, seconds["Trainer"])]
        rows.append([name, score, *times, f"{run.peak_bytes / 1e9:.1f} GB"])
    tables.print_table(["Flags", "Right on `val`", "Whole run", "Trainer", "Peak memory"], rows)


def heads(bench: Bench) -> None:
    """Trains on each set of boxes or masks in ANNOTATED, which lists their folders as PATH does."""
    if not (given := os.environ.get("ANNOTATED")):
        sys.exit("This suite needs ANNOTATED: folders with boxes or masks, with a colon between them.")
    rows = []
    for folder in map(Path, given.split(os.pathsep)):
        bench.empty_out()
        run = measure(["imagerecords", "run", folder, "--train", "--pretrained", "--root", bench.out])
        scored = measure(
            ["imagerecords", "evaluate", bench.out / "serving", folder, "--split", "eval", "--json"]
        )
        metrics = json.loads(scored.printed)["metrics"]
        scores = (f"`{name}` {metrics[name]:.2f}" for name in ("map50", "map", "mean_iou") if name in metrics)
        rows.append(
            [folder.name, ", ".join(scores), f"{run.seconds:.0f} s", f"{run.peak_bytes / 1e9:.1f} GB"]
        )
    tables.print_table(["Set", "On eval", "Whole run", "Peak memory"], rows)


SUITES = {"training": training, "heads": heads}
