"""The suites of `make bench`."""

import shutil
from pathlib import Path
from statistics import median

from benchmarks import data, page_cache
from benchmarks.bench import GB, Bench, program
from benchmarks.measure import measure
from benchmarks.quality import mean_psnr

SIZE = ("--size", "224x224")


def convert(bench: Bench) -> None:
    images = data.photos(bench.folder, bench.photos)
    sizes = [path.stat().st_size for path in images.glob("*/*")]
    print(f"  {len(sizes):,} photos of {sum(sizes) / len(sizes) / 1000:.0f} KB on average")
    ours, tfds, floor, bare, header, loop = bench.race(
        {
            "convert": bench.convert(images),
            "TFDS's builder": program("tfds_builder", images, bench.out),
            "the floor: read, hash, decode, write": program("floor", images, bench.out),
            "the floor, with our steps as bare calls": program("bare_steps", images, bench.out),
            "convert --inspect header": bench.convert(images, "--inspect", "header"),
            "a TFRecordWriter loop": program("plain_loop", images, bench.out),
        },
        warm=images,
    ).values()
    print(f"  the bare steps' time over the floor's: {bare.seconds / floor.seconds:.2f}x")
    bench.at_least("convert against TFDS", tfds.seconds / ours.seconds, 1.25)
    bench.at_most("convert's time over the floor's", ours.seconds / floor.seconds, 1.25)
    bench.at_least("--inspect header against the loop", loop.seconds / header.seconds, 2)


def component(bench: Bench) -> None:
    """Judges `Do` alone: importing TFX takes as long as our conversion, and a pipeline has paid for it."""
    images = data.photos(bench.folder, bench.photos)
    ours, stock = bench.race(
        {
            "our executor": program("our_executor", images, bench.out),
            "one on BaseExampleGenExecutor": program("stock_executor", images, bench.out),
        },
        warm=images,
    ).values()
    print(f"  as whole processes: {stock.seconds / ours.seconds:.2f}x")
    print(f"  Do alone: {float(ours.printed):.2f} s and {float(stock.printed):.2f} s")
    bench.at_least("the executor's Do against stock", float(stock.printed) / float(ours.printed), 5)
    bench.at_most("the executor's memory", ours.peak_bytes / GB, 1.5, " GB")


def resize(bench: Bench) -> None:
    images = data.photos(bench.folder, bench.photos)
    ours, keras, pillow, floor, bare = bench.race(
        {
            "convert --size 224x224": bench.convert(images, *SIZE),
            "Keras' folder loader with a writer": program("keras_writer", images, bench.out),
            "a Pillow loop": program("pillow_loop", images, bench.out),
            "the floor: also resize and encode": program("floor", "resize", images, bench.out),
            "the floor, with our steps as bare calls": program("bare_steps", "resize", images, bench.out),
        },
        warm=images,
    ).values()
    for name, run in {"the floor": floor, "the bare steps": bare}.items():
        print(f"  {name} against Pillow: {pillow.seconds / run.seconds:.2f}x")
    bench.at_least("--size against Keras", keras.seconds / ours.seconds, 1.2)
    bench.at_least("--size against Pillow", pillow.seconds / ours.seconds, 3.5)
    bench.at_least(
        "mean PSNR against Pillow's bicubic", mean_psnr(sorted(images.glob("*/*"))[::50]), 38, " dB"
    )


def phone(bench: Bench) -> None:
    images = data.phone_photos(bench.folder, bench.photos // 50)
    ours, keras = bench.race(
        {
            "convert --size 224x224, 12 megapixels": bench.convert(images, *SIZE),
            "Keras' folder loader with a writer": program("keras_writer", images, bench.out),
        },
        warm=images,
    ).values()
    bench.at_least("--size against Keras", keras.seconds / ours.seconds, 1.5)
    bench.at_least(
        "mean PSNR against Pillow's bicubic", mean_psnr(sorted(images.glob("*/*"))[::20]), 38, " dB"
    )


def read(bench: Bench) -> None:
    """Times one pass from within each process, since training pays for importing TensorFlow anyway."""
    images = data.photos(bench.folder, bench.photos)
    shutil.rmtree(bench.out, ignore_errors=True)
    for name, flags in {"originals": (), "224": SIZE, "raw": (*SIZE, "--encoding", "raw")}.items():
        measure(["imagerecords", "convert", images, bench.out / name, "--split", "train=1", *flags])
    readers = {
        "Keras' folder loader": ("keras", images),
        "originals, default filter": ("bilinear", bench.out / "originals"),
        "  the floor, antialiased": ("antialiased", bench.out / "originals"),
        'originals, filter="fast"': ("fast", bench.out / "originals"),
        "  the floor, aliased": ("aliased", bench.out / "originals"),
        "224 JPEGs": ("bilinear", bench.out / "224"),
        "  the floor, for JPEGs": ("jpeg", bench.out / "224"),
        "raw": ("bilinear", bench.out / "raw"),
        "  the floor, for raw": ("raw", bench.out / "raw"),
    }
    rounds = [{name: _images_a_second(*each) for name, each in readers.items()} for _ in range(bench.repeats)]
    rates = {name: median(each[name] for each in rounds) for name in readers}
    ratios = {name: rate / rates["Keras' folder loader"] for name, rate in rates.items()}
    for name, rate in rates.items():
        print(f"  {name:<44} {rate:7.0f} images/s {ratios[name]:6.2f}x")
    names = list(readers)
    for name, floor, target in zip(names[1::2], names[2::2], (1.2, 1.2, 5, 10), strict=True):
        bench.at_least_or_at_floor(f"reading {name} against Keras", ratios[name], target, ratios[floor])


def _images_a_second(reader: str, folder: Path) -> float:
    page_cache.warm(folder)
    return float(measure(program("read_batches", reader, folder)).printed)


def rerun(bench: Bench) -> None:
    images = data.photos(bench.folder, bench.photos)
    runs = [
        (bench.fresh(bench.convert(images), images), measure(bench.convert(images)))
        for _ in range(bench.repeats)
    ]
    first, again = map(bench.summarise, ("a first run", "nothing changed"), zip(*runs, strict=True))
    bench.at_most("a rerun's share of the time", 100 * again.seconds / first.seconds, 15, "%")
    runs = []
    for _ in range(bench.repeats):
        before = bench.fresh(bench.convert(images, *SIZE), images)
        try:
            _add_photos(images / "class_0/new", bench.photos)
            runs.append((before, measure(bench.convert(images, *SIZE))))
        finally:
            shutil.rmtree(images / "class_0/new")
    first, again = map(bench.summarise, ("a first run with --size", "1% new files"), zip(*runs, strict=True))
    bench.at_most("a rerun's share of the time", 100 * again.seconds / first.seconds, 25, "%")


def _add_photos(folder: Path, existing: int) -> None:
    folder.mkdir()
    for number in range(existing, existing + existing // 100):
        (folder / f"{number}.jpg").write_bytes(data.photo(number))


SUITES = {suite.__name__: suite for suite in (convert, component, resize, phone, rerun, read)}
