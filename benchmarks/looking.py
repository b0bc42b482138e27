"""How well, and how fast, the checks that see the images work. They need real photos in class folders."""

import json
import os
import shutil
import sys
import zipfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

import imagerecords
from benchmarks import tables
from benchmarks.bench import Bench, program
from benchmarks.measure import measure
from imagerecords.api.run import embed_dataset
from imagerecords.checks import content
from imagerecords.checks.batch import Batch
from imagerecords.checks.comparison import compare_with_baseline
from imagerecords.checks.policy import Policy
from imagerecords.dataset import catalog
from imagerecords.dataset.vectors import Vectors
from imagerecords.options import Options
from imagerecords.runners.progress import Progress
from imagerecords.storage import Location

Change = Callable[[Image.Image], Image.Image]

_PLANTED = 15
_HALVINGS = 50
_OF_A_KIND = 200
_MIXTURES = (
    (["photos"], ["dog", "bird"]),
    (["photos"], ["other photos"]),
    (["other photos"], ["photos"]),
    (["dog", "bird"], ["truck"]),
    (["truck", "automobile"], ["dog", "bird"]),
    (["cat", "deer"], ["bird"]),
    (["automobile"], ["truck"]),
    (["dog", "bird"], ["deer"]),
    (["dog", "bird"], ["cat"]),
)
_SHIFTS: dict[str, Change] = {
    "Unchanged, but saved again": lambda picture: picture,
    "Half the brightness": lambda picture: ImageEnhance.Brightness(picture).enhance(0.5),
    "Blurred by 1 pixel": lambda picture: picture.filter(ImageFilter.GaussianBlur(1)),
    "Grey, saved as RGB": lambda picture: picture.convert("L").convert("RGB"),
    "Red and blue swapped": lambda picture: Image.merge("RGB", picture.split()[::-1]),
    "Half the size": lambda picture: picture.resize((picture.width // 2, picture.height // 2)),
    "Upside down": lambda picture: picture.rotate(180),
}
_ALTERATIONS: Sequence[Change] = (
    lambda picture: ImageOps.crop(picture, min(picture.size) // 8),
    lambda picture: picture.crop((0, 0, picture.width * 7 // 10, picture.height * 7 // 10)),
    ImageOps.mirror,
    lambda picture: picture.rotate(90, expand=True),
    lambda picture: picture.rotate(180),
    lambda picture: picture.rotate(10, Image.Resampling.BICUBIC),
    _SHIFTS["Red and blue swapped"],
    lambda picture: ImageOps.grayscale(ImageOps.mirror(ImageOps.crop(picture, min(picture.size) // 10))),
)


def findings(bench: Bench) -> None:
    """Plants faults among the photos, and looks for the real ones in CIFAR-10."""
    photos, random = _by_class(bench), np.random.default_rng(0)
    crowd, truth = _unpacked(bench, "cifar10n")
    clean = _found(bench, _laid(bench, photos))
    rows = [
        [f"Untouched photos, as {name}", "", f"{len(clean[name])} of {len(photos)}"]
        for name in ("wrong_labels", "outliers", "near_duplicates")
    ]
    classes = sorted({name.partition("/")[0] for name in photos})
    picked = [str(name) for name in random.choice(list(photos), _PLANTED + 40, replace=False)]
    moved = {
        f"{_other(classes, name)}/moved{at}.jpg": photos[name] for at, name in enumerate(picked[:_PLANTED])
    }
    rest = {name: file for name, file in photos.items() if name not in picked[:_PLANTED]}
    rows.append(_scored("Photos moved to another class", bench, rest, moved, "wrong_labels"))
    chosen = random.choice(sorted(truth), _PLANTED, replace=False)
    strays = {f"{classes[at % len(classes)]}/stray{at}.jpg": crowd / name for at, name in enumerate(chosen)}
    rows.append(_scored("CIFAR-10 images among them", bench, photos, strays, "outliers"))
    copies = {
        f"{name}.copy.jpg": _ALTERATIONS[at % len(_ALTERATIONS)](_opened(photos[name]))
        for at, name in enumerate(picked[_PLANTED:])
    }
    rows.append(_scored("Altered copies", bench, photos, copies, "near_duplicates"))
    tables.print_table(["Among the photos", "Found", "Others flagged"], rows)
    _real_leaks(bench)
    _crowd_errors(bench, crowd, truth)


def _scored(
    title: str, bench: Bench, photos: dict[str, Path], planted: dict[str, Any], name: str
) -> list[str]:
    found = _found(bench, _laid(bench, photos | planted))[name]
    others = found - planted.keys() - {each.removesuffix(".copy.jpg") for each in planted}
    return [
        f"{title}, as {name}",
        f"{len(found & planted.keys())} of {len(planted)}",
        f"{len(others)} of {len(photos)}",
    ]


def _real_leaks(bench: Bench) -> None:
    images, pairs = _unpacked(bench, "cifair")
    real, tests = {test for test, _ in pairs}, len(list(images.glob("test/*/*")))
    rows = []
    for title, embed in (("`check`", False), ("`check --embed`", True)):
        found = {path for path in _found(bench, images, embed=embed)["leaks"] if path.startswith("test/")}
        rows.append(
            [title, f"{len(found & real)} of {len(real)}", f"{len(found - real)} of {tests - len(real)}"]
        )
    tables.print_table(["ciFAIR", "Leaked test images found", "Other test images flagged"], rows)


def _crowd_errors(bench: Bench, images: Path, truth: dict[str, str]) -> None:
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    ours = _found(bench, images)["wrong_labels"]
    batch = _embedded(bench, images)
    assert batch.embeddings is not None
    rows = catalog.live_rows(batch.catalog)
    paths = np.array(batch.catalog["path"].take(rows).to_pylist())
    labels = np.asarray(pc.list_flatten(batch.catalog["label_ids"].take(rows)))
    vectors = batch.embeddings.vectors[batch.embeddings.places[rows]].astype(np.float32)
    flagged: dict[str, Collection[str]] = {"`check --embed`": ours}
    # The head's freedom is swept, so that cleanlab is shown at its best.
    for freedom in (0.3, 1, 3, 10):
        chances = cross_val_predict(
            LogisticRegression(C=freedom, max_iter=500), vectors, labels, method="predict_proba"
        )
        flagged[f"cleanlab, on a linear head with C={freedom}"] = paths[
            find_label_issues(labels, chances, n_jobs=1)
        ]
    wrong = {path for path, label in truth.items() if path.partition("/")[0] != label}
    table = []
    for title, found in flagged.items():
        hits = len(wrong & set(found))
        shares = hits / len(found), hits / len(wrong), 2 * hits / (len(found) + len(wrong))
        table.append([title, str(len(found)), *(f"{share:.2f}" for share in shares)])
    header = [f"CIFAR-10N: {len(wrong)} wrong of {len(truth):,}", "Flagged", "Precision", "Recall", "F1"]
    tables.print_table(header, table)


def drift(bench: Bench) -> None:
    """Compares one half of the photos with the other, changed in several ways, and then random halves."""
    photos, max_drift = _by_class(bench), Policy().max_drift
    names = list(np.random.default_rng(0).permutation(list(photos)))
    saved = _embedded(bench, _laid(bench, {name: photos[name] for name in names[::2]})).as_baseline()
    batches: dict[str, dict[str, Any]] = {
        title: {name: change(_opened(photos[name])) for name in names[1::2]}
        for title, change in _SHIFTS.items()
    }
    crowd, truth = _unpacked(bench, "cifar10n")
    batches["CIFAR-10 images instead"] = {
        name: crowd / other for name, other in zip(names[1::2], truth, strict=False)
    }
    rows = []
    for title, files in batches.items():
        failed = compare_with_baseline(saved, _embedded(bench, _laid(bench, files)), max_drift).differences
        messages = {each.check: each.message.removeprefix("The images ") for each in failed}
        rows.append([title, messages.get("pictures", "Passes"), messages.get("content", "Passes")])
    tables.print_table(["The other half", "`pictures`", "`content`"], rows)
    whole, passed = _embedded(bench, _laid(bench, photos)), 0
    for seed in range(_HALVINGS):
        rows_at_random = np.random.default_rng(seed).permutation(catalog.live_rows(whole.catalog))
        one, other = (_without(whole, rows_at_random[start::2]) for start in (0, 1))
        failed = compare_with_baseline(one.as_baseline(), other, max_drift).differences
        passed += not {"pictures", "content"} & {each.check for each in failed}
    print(f"\nRandom halvings that pass both checks: {passed} of {_HALVINGS}.")


def strangers(bench: Bench) -> None:
    """Mixes other subjects into batches of 100. STRANGERS may name a folder of photos of something else."""
    crowd, truth = _unpacked(bench, "cifar10n")
    groups = {"photos": list(_by_class(bench).values())}
    for name in sorted({name for pair in _MIXTURES for side in pair for name in side} & {*truth.values()}):
        groups[name] = [crowd / path for path, label in truth.items() if label == name][:_OF_A_KIND]
    if folder := os.environ.get("STRANGERS"):
        groups["other photos"] = sorted(Path(folder).rglob("*.jpg"))[:_OF_A_KIND]
    files = {f"{name}/{at}{file.suffix}": file for name in groups for at, file in enumerate(groups[name])}
    whole = _embedded(bench, _laid(bench, files))
    assert whole.embeddings is not None
    rows = catalog.live_rows(whole.catalog)
    kinds = [path.partition("/")[0] for path in whole.catalog["path"].take(rows).to_pylist()]
    vectors = whole.embeddings.vectors[whole.embeddings.places[rows]]
    table = [
        [*map(" and ".join, sides), *_caught(*(vectors[np.isin(kinds, side)] for side in sides))]
        for sides in _MIXTURES
        if {*sides[0], *sides[1]} <= groups.keys()
    ]
    header = ["Baseline", "Strangers", "A quarter is caught", "A tenth", "Strangers listed", "Halvings pass"]
    tables.print_table(header, table)


def _caught(usual: Vectors, others: Vectors) -> list[str]:
    quarters = tenths = passed = listed = 0
    for seed in range(_HALVINGS):
        own, strange = map(np.random.default_rng(seed).permutation, (usual, others))
        known = content.Familiarity(own[: len(own) // 2])
        clean, planted = known.score(own[len(own) // 2 :]), known.score(strange[:25])
        passed += not known.judge(clean).is_over
        quarters += known.judge(np.append(clean[:75], planted)).is_over
        tenths += known.judge(np.append(clean[:90], planted[:10])).is_over
        listed += int((planted > known.limit).sum())
    of = f" of {_HALVINGS}"
    return [f"{quarters}{of}", f"{tenths}{of}", f"{listed / (25 * _HALVINGS):.0%}", f"{passed}{of}"]


def _without(batch: Batch, rows: catalog.Rows) -> Batch:
    table = catalog.update(batch.catalog, rows, catalog.partial({"reason": ["excluded"] * len(rows)}))
    return Batch(batch.info, table, batch.images, batch.embeddings)


def embedding(bench: Bench) -> None:
    images = _laid(bench, _by_class(bench))
    ours = ["imagerecords", "check", images, "--embed", "--cache-dir", bench.out]
    _found(bench, images)  # No program is to pay for the download, or for the export.
    turns = {
        "`check --embed`": bench.fresh(ours, images),
        "The same again, with its vectors kept": lambda: measure(ours),
        "A bare KerasHub loop": bench.fresh(program("keras_hub_loop", images), images),
    }
    tables.print_programs(bench.race(turns))


def vectors(bench: Bench) -> None:
    run = measure(program("made_up_vectors", 100 * bench.files))
    printed = json.loads(run.printed)
    rows = [[name, f"{seconds:.0f} s"] for name, seconds in printed["seconds"].items()]
    tables.print_table(["Step", "Wall time"], rows)
    tables.print_table(["Planted", "Found", "Others flagged"], printed["findings"])
    print(f"\n{printed['pairs']:,} pairs were to be aligned. Peak memory: {run.peak_bytes / 1e9:.1f} GB.")


def _by_class(bench: Bench) -> dict[str, Path]:
    photos = {f"{file.parent.name}/{at}.jpg": file for at, file in enumerate(bench.originals)}
    if len({name.partition("/")[0] for name in photos}) < 2:
        sys.exit("This suite needs PHOTOS: real photos, in a folder for each class.")
    return photos


def _unpacked(bench: Bench, name: str) -> tuple[Path, Any]:
    """Returns the images and the truth of one of the two sets that docs/contributing.md describes."""
    if not (archive := Path(os.environ.get("CIFAR", ""), f"{name}.zip")).exists():
        sys.exit(
            f"This suite needs CIFAR: a folder with {name}.zip and {name}.json. See docs/contributing.md."
        )
    with zipfile.ZipFile(archive) as members:
        members.extractall(bench.folder / name)
    return bench.folder / name, json.loads(archive.with_suffix(".json").read_bytes())


def _laid(bench: Bench, files: dict[str, Any]) -> Path:
    """Makes a folder of these files and images, in the place of the last."""
    shutil.rmtree(folder := bench.folder / "planted", ignore_errors=True)
    for name, image in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(image, Path):
            shutil.copyfile(image, folder / name)
        else:
            image.save(folder / name, quality=90)
    return folder


def _opened(file: Path) -> Image.Image:
    return Image.open(file).convert("RGB")


def _other(classes: Sequence[str], name: str) -> str:
    return classes[classes.index(name.partition("/")[0]) - 1]


def _found(bench: Bench, images: Path, *, embed: bool = True) -> dict[str, set[str]]:
    found = imagerecords.check(images, embed=embed, cache_dir=bench.folder / "vectors").findings
    return {
        name: {path for case in found[name].cases for path in case} if name in found else set()
        for name in ("wrong_labels", "outliers", "near_duplicates", "leaks")
    }


def _embedded(bench: Bench, images: Path) -> Batch:
    bench.empty_out()
    imagerecords.convert(images, bench.out)
    options = Options.from_mapping({"embed": True, "cache_dir": bench.folder / "vectors"})
    return embed_dataset(
        Batch.of_dataset(bench.out), options, Location.of(bench.folder / "scratch"), Progress()
    )


SUITES = {
    "findings": findings,
    "drift": drift,
    "strangers": strangers,
    "embedding": embedding,
    "vectors": vectors,
}
