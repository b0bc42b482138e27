"""The suites that convert photos and read them back, beside peers that do the same."""

import shutil
from pathlib import Path

from benchmarks import data, outlines, page_cache, tables
from benchmarks.bench import Bench, program
from benchmarks.measure import Measurement, measure, passes
from benchmarks.quality import mean_psnr

SIZE = ("--size", "224x224")
# A pass is timed without imports, so a smaller set gives its rate.
_PHOTOS_TO_READ = 4000
_RESIZE, _KERAS = "`convert --size 224x224`", "Keras' folder loader with a writer"


def convert(bench: Bench) -> None:
    images = bench.photos()
    ours, again, tfds = "`convert`", "The same again, with nothing changed", "TFDS's builder"
    header, loop = "`convert --inspect header`", "A `TFRecordWriter` loop"
    runs = bench.race(
        {
            ours: bench.fresh(bench.convert(images), images),
            again: lambda: measure(bench.convert(images)),
            tfds: bench.fresh(program("tfds_builder", images, bench.out), images),
            header: bench.fresh(bench.convert(images, "--inspect", "header"), images),
            loop: bench.fresh(program("plain_loop", images, bench.out), images),
        }
    )
    tables.print_input(images)
    tables.print_programs(runs, [ours, again, tfds], [header, loop])


def small(bench: Bench) -> None:
    images = data.small_photos(bench.folder, 5 * bench.files, bench.originals)
    turns = {"`convert`": bench.convert(images), "TFDS's builder": program("tfds_builder", images, bench.out)}
    runs = bench.race({name: bench.fresh(each, images) for name, each in turns.items()})
    tables.print_input(images)
    tables.print_programs(runs)


def records(bench: Bench) -> None:
    images = data.small_photos(bench.folder, bench.files, bench.originals)
    bench.fresh(bench.convert(images, "--split", "train=1"))()
    timed = passes(program("read_by_number", images, bench.out, bench.rounds))
    tables.print_readers(timed, "Pillow on the files", "Pillow's")


def resize(bench: Bench) -> None:
    images = bench.photos()
    runs = bench.race(
        {
            _RESIZE: bench.fresh(bench.convert(images, *SIZE), images),
            "The same again, with 1% new files": lambda: _rerun_with_new_files(bench, images),
            _KERAS: bench.fresh(program("keras_writer", images, bench.out), images),
            "Pillow on a process pool": bench.fresh(program("pillow_pool", images, bench.out), images),
        }
    )
    tables.print_programs(runs)
    _print_psnr(sorted(images.glob("*/*"))[::50])


def phone(bench: Bench) -> None:
    images = data.phone_photos(bench.folder, max(1, bench.files // 50))
    runs = bench.race(
        {
            _RESIZE: bench.fresh(bench.convert(images, *SIZE), images),
            _KERAS: bench.fresh(program("keras_writer", images, bench.out), images),
        }
    )
    tables.print_input(images)
    tables.print_programs(runs)
    _print_psnr(sorted(images.glob("*/*"))[::20])


def component(bench: Bench) -> None:
    images = bench.photos()
    programs = {
        "`ImageExampleGen`'s executor": "our_executor",
        "One on `BaseExampleGenExecutor`": "stock_executor",
    }
    runs = bench.race(
        {name: bench.fresh(program(each, images, bench.out), images) for name, each in programs.items()}
    )
    tables.print_programs(runs)
    ours, stock = ([float(run.printed) for run in rounds] for rounds in runs.values())
    print(
        f"\n`Do` alone, without the imports, takes {tables.spread(ours, 1, ' s')} against "
        f"{tables.spread(stock, 1, ' s')}: {tables.ratios(stock, ours)}."
    )


def read(bench: Bench) -> None:
    images = bench.photos(at_most=_PHOTOS_TO_READ)
    bench.empty_out()
    for name, flags in {"originals": (), "224": SIZE, "raw": (*SIZE, "--encoding", "raw")}.items():
        measure(["imagerecords", "convert", images, bench.out / name, "--split", "train=1", *flags])
    page_cache.warm(images)
    page_cache.warm(bench.out)
    timed = passes(program("read_batches", images, bench.out, bench.rounds))
    tables.print_input(images)
    tables.print_readers(timed, "Keras' folder loader", "Keras'")


def augment(bench: Bench) -> None:
    _read_beside_a_recipe(bench, "read_augmented", bench.photos(at_most=_PHOTOS_TO_READ))


def read_boxes(bench: Bench) -> None:
    coco = outlines.annotated(bench.photos(at_most=_PHOTOS_TO_READ), "coco")
    _read_beside_a_recipe(bench, "read_boxes", coco)


def _read_beside_a_recipe(bench: Bench, readers: str, images: Path) -> None:
    bench.empty_out()
    measure(bench.convert(images, "--split", "train=1"))
    page_cache.warm(bench.out)
    timed = passes(program(readers, bench.out, bench.rounds))
    tables.print_readers(timed, next(iter(timed)), "the peer's")


def _rerun_with_new_files(bench: Bench, images: Path) -> Measurement:
    new = images / "class_0/new"
    new.mkdir()
    try:
        for number in range(bench.files, bench.files + max(1, bench.files // 100)):
            (new / f"{number}.jpg").write_bytes(data.photo(bench.originals, number))
        return measure(bench.convert(images, *SIZE))
    finally:
        shutil.rmtree(new)


def _print_psnr(paths: list[Path]) -> None:
    print(f"\nBefore encoding, the mean PSNR against Pillow's bicubic is {mean_psnr(paths):.1f} dB.")


SUITES = {
    suite.__name__: suite
    for suite in (convert, small, records, resize, component, read, augment, read_boxes, phone)
}
