"""Spans, and the configs of stock ExampleGen, on the real LocalDagRunner."""

import io
import itertools
import json
import shutil
import tempfile

import pytest
from PIL import Image
from tfx import v1 as tfx
from tfx.components.example_gen.utils import calculate_splits_fingerprint_span_and_version
from tfx.orchestration.metadata import Metadata, sqlite_metadata_connection_config

import imagerecords
from annotated import HERD, SETS, herd, pictures, voc_files
from helpers import lay, photo, written
from imagerecords.errors import DataError, UsageError
from imagerecords.example_gen import ImageExampleGen
from imagerecords.runners import opening
from imagerecords.storage import Location
from imagerecords.tfx.example_gen.executor import ExampleGenExecutor
from imagerecords.tfx.example_gen.spans import Pattern, SpanRange, Spans
from sources.packing import pack_in_code_page

pytestmark = pytest.mark.slow


def inputs(**patterns):
    return tfx.proto.Input(splits=[{"name": name, "pattern": text} for name, text in patterns.items()])


def outputs(partition=None, **buckets):
    splits = [{"name": name, "hash_buckets": count} for name, count in buckets.items()]
    return tfx.proto.Output(split_config={"splits": splits, "partition_feature_name": partition})


def only_span(first, last=None):
    return tfx.proto.RangeConfig(static_range={"start_span_number": first, "end_span_number": last or first})


SPANS = inputs(all="span-{SPAN}/*")


class Bench:
    """A folder of images, and one pipeline's root and metadata."""

    def __init__(self, home):
        self.home, self.base = home, home / "my [photos]"
        self.connection = sqlite_metadata_connection_config(str(home / "metadata.sqlite"))

    def add(self, folder, classes=("bees", "cats"), count=10):
        lay(self.base, [f"{folder}/{name}/{n}.jpg" for name in classes for n in range(count)])

    def component(self, input_config=SPANS, **arguments):
        return ImageExampleGen(self.base, input_config=input_config, **{"workers": 1} | arguments)

    def run(self, *nodes):
        """The artifacts that the last node gave."""
        pipeline = tfx.dsl.Pipeline(
            "test", str(self.home / "root"), self.connection, components=list(nodes), enable_cache=True
        )
        tfx.orchestration.LocalDagRunner().run(pipeline)
        with Metadata(self.connection) as metadata:
            last = max(each.id for each in metadata.store.get_executions())
            events = metadata.store.get_events_by_execution_ids([last])
            ids = [e.artifact_id for e in events if e.type in (e.OUTPUT, e.INTERNAL_OUTPUT)]
            return metadata.store.get_artifacts_by_id(ids)

    def convert(self, input_config=SPANS, **arguments):
        (examples,) = self.run(self.component(input_config, **arguments))
        return examples

    def execute(self, component, **properties):
        """Runs the executor alone, as Kubeflow does."""
        examples = tfx.types.standard_artifacts.Examples()
        examples.uri = tempfile.mkdtemp(dir=self.home)
        ExampleGenExecutor().Do({}, {"examples": [examples]}, component.exec_properties | properties)
        return examples.mlmd_artifact


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def number(artifact, name="span"):
    return artifact.custom_properties[name].int_value if name in artifact.custom_properties else None


def classes(artifact):
    return imagerecords.info(artifact.uri).class_names


@pytest.mark.parametrize(
    ("pattern", "folders", "chosen"),
    [
        ("span-{SPAN}/*", ["span-2", "span-10"], "span-10"),
        ("span-{SPAN}/*", ["span-002", "span-010"], "span-010"),
        ("s{SPAN}/v{VERSION}/*", ["s1/v30", "s2/v9", "s2/v10"], "s2/v10"),
        ("{SPAN:2}{VERSION:3}/*", ["01007", "02001", "02002"], "02002"),
        ("{YYYY}{MM}{DD}/*", ["20231231", "20240229"], "20240229"),
        ("{YYYY}/{MM}/{DD}/v{VERSION}/*", ["2023/12/31/v2", "2024/01/02/v1"], "2024/01/02/v1"),
        ("photos/*", ["photos", "others"], "photos"),
    ],
)
def test_the_span_is_the_one_that_stock_tfx_chooses(tmp_path, pattern, folders, chosen):
    lay(tmp_path, {f"{folder}/a.jpg": b"" for folder in folders})
    _, *stock = calculate_splits_fingerprint_span_and_version(str(tmp_path), inputs(all=pattern).splits)
    spans = Spans(Location.of(tmp_path), {"all": Pattern(pattern)})
    selection = spans.selection(span := spans.newest(SpanRange()))
    assert list(span) == stock
    assert selection.root == Location.of(tmp_path / chosen)


def test_class_ids_stay_pinned_and_a_rerun_hits_the_cache(bench):
    bench.add("span-1")
    first = bench.convert()
    bench.add("span-2", ["ants", "cats"])
    second = bench.convert()
    bench.add("span-5", ["apes", "bees"])
    third = bench.convert()
    assert [number(each) for each in (first, second, third)] == [1, 2, 5]
    assert classes(second) == ["bees", "cats", "ants"]
    assert classes(third) == ["bees", "cats", "ants", "apes"]
    assert len({each.custom_properties["input_fingerprint"].string_value for each in (first, second)}) == 2
    assert bench.convert().id == third.id
    assert classes(bench.convert(range_config=only_span(1))) == ["bees", "cats"]


def test_workers_reach_the_pool_but_not_the_cache_key(bench, monkeypatch):
    asked, pool = [], opening.LocalPool
    monkeypatch.setattr(opening, "LocalPool", lambda workers: asked.append(workers) or pool(1))
    bench.add("span-1")
    first = bench.convert(workers=7)
    assert bench.convert(workers=2).id == bench.convert(workers=None).id == first.id
    assert asked == [7]


def test_a_baseline_pins_the_ids_and_is_in_the_fingerprint(bench):
    bench.add("span-1")
    with pytest.raises(UsageError, match=r"no baseline\.json\. Save one with --save-baseline"):
        bench.convert(baseline=bench.home / "baseline")
    for names in (["cats", "dogs"], ["dogs", "cats"]):
        text = json.dumps({"task": "classification", "class_names": names})
        lay(bench.home, {"baseline/baseline.json": text})
        assert classes(bench.convert(baseline=bench.home / "baseline")) == [*names, "bees"]


def test_a_span_waits_for_its_ready_file(bench):
    config = inputs(all="span-{SPAN}/v{VERSION}/*")
    for folder in ("span-1/v1", "span-1/v2", "span-2/v1"):
        bench.add(folder)
    with pytest.raises(DataError, match=r"create .*span-2/v1/READY"):
        bench.convert(config, ready_file="READY")
    for folder, expected in (("span-1/v1", (1, 1)), ("span-2/v1", (2, 1))):
        (bench.base / folder / "READY").touch()
        examples = bench.convert(config, ready_file="READY")
        assert (number(examples), number(examples, "version")) == expected


def test_an_archive_is_marked_ready_beside_it(bench):
    bench.add("packed")
    for span in (1, 2):
        shutil.make_archive(bench.base / f"span-{span}", "zip", bench.base / "packed")
    (bench.base / "span-1.zip.READY").touch()
    ready_file = tfx.dsl.experimental.RuntimeParameter("ready", default="READY", ptype=str)
    examples = bench.convert(inputs(all="span-{SPAN}.zip"), ready_file=ready_file)
    assert (number(examples), classes(examples)) == (1, ["bees", "cats"])


def test_input_splits_share_one_vocabulary(bench):
    config = inputs(train="fit/{SPAN}/*", validation="held/{SPAN}.zip")
    bench.add("fit/1", ["ants", "bees"], 2)
    bench.add("packed", ["bees"], 3)
    shutil.make_archive(bench.base / "held/1", "zip", bench.base / "packed")
    examples = bench.convert(config)
    assert json.loads(examples.properties["split_names"].string_value) == ["train", "eval"]
    assert written(examples.uri, "label_ids")["eval/bees/2.jpg"] == [1]
    assert sorted(written(examples.uri, "split").values()) == ["eval"] * 3 + ["train"] * 4
    bench.add("fit/2")
    with pytest.raises(DataError, match="train has span 2; eval has span 1"):
        bench.convert(config)


def test_input_splits_find_a_table_beside_them(bench):
    rows = {"train/a.jpg": "x", "train/b.jpg": "y", "val/a.jpg": "y"}
    table = "file,label\n" + "".join(f"{path},{label}\n" for path, label in rows.items())
    lay(lay(bench.base / "3", [*rows, "other/c.jpg"]), {"labels.csv": table})
    component = bench.component(inputs(train="{SPAN}/train/*", eval="{SPAN}/val/*"), labels="labels.csv")
    assert written(bench.execute(component).uri, "label") == rows


def test_an_input_split_without_images_is_an_error(bench):
    bench.add("train")
    lay(bench.base, {"val/notes.md": "soon"})
    with pytest.raises(DataError, match="'val' has no images"):
        bench.execute(bench.component(inputs(train="train/*", eval="val/*")))


def test_wildcards_choose_the_files_and_an_empty_output_config_keeps_the_split(bench):
    taken = ["ants/day-12/a.jpg", "bees/day-12/b.jpg"]
    lay(bench.base, [*taken, "ants/day-3/c.jpg", "ants/day-12/d.png", "e.jpg"])
    examples = bench.execute(bench.component(inputs(new="*/*{SPAN}/*.jpg"), output_config=tfx.proto.Output()))
    assert number(examples) == 12
    assert written(examples.uri, "split") == dict.fromkeys(taken, "new")


@pytest.mark.parametrize(
    ("folder", "pattern"), [("val", "val*"), ("valid_b", "val*/*"), ("held", "h*/*/*.jpg")]
)
def test_a_wildcard_may_stand_for_a_splits_folder(bench, folder, pattern):
    bench.add("train", count=1)
    bench.add(folder, count=1)
    examples = bench.execute(bench.component(inputs(train="train*", val=pattern)))
    assert [each.class_counts for each in imagerecords.info(examples.uri).splits.values()] == [[1, 1]] * 2
    assert classes(examples) == ["bees", "cats"]


@pytest.mark.parametrize(
    ("batches", "glob"),
    [(["span-1", "span-2"], "span-[12]"), (["1", "2"], "?"), (["may", "june"], "*"), (["v1"], "v*")],
)
def test_batches_under_a_glob_are_not_the_classes(bench, batches, glob):
    for folder in (f"{batch}/{split}" for batch in batches for split in ("train", "test")):
        bench.add(folder, count=1)
    config = inputs(train=f"{glob}/train/*", val=f"{glob}/test/*")
    with pytest.raises(DataError, match=f"'{batches[0]}'") as raised:
        bench.execute(bench.component(config))
    pattern = str(raised.value).partition("--path-pattern '")[2].partition("'")[0]
    labels = written(bench.execute(bench.component(config, path_pattern=pattern)).uri, "label")
    assert sorted(labels.values()) == sorted(["bees", "cats"] * 2 * len(batches))


def test_another_encoding_of_a_zips_names_is_not_served_from_the_cache(bench):
    bench.base.mkdir()
    files = {f"{name}/{n}.jpg": photo((name, n)) for name in ("狗", "鸟") for n in range(10)}
    pack_in_code_page(bench.base / "span-1.zip", files, "gbk")
    config = inputs(all="span-{SPAN}.zip")
    assert classes(bench.convert(config, text_encoding="cp437")) == ["─±", "╣╖"]
    assert classes(bench.convert(config, text_encoding="gbk")) == ["狗", "鸟"]


def test_hash_buckets_are_shares_and_a_partition_feature_is_a_group(bench):
    paths = [f"{n}.jpg" for n in range(40)]
    table = "file,label,patient\n" + "".join(f"{n}.jpg,{'ab'[n % 2]},p{n // 2}\n" for n in range(40))
    images = lay(lay(bench.base / "span-1", paths), {"metadata.csv": table})
    config = outputs("image/meta/patient", train=2, eval=1, test=1)
    examples = bench.execute(bench.component(output_config=config))
    imagerecords.convert(
        images, bench.home / "out", split="train=2,eval=1,test=1", group_by="patient", workers=1
    )
    assert written(examples.uri, "split") == written(bench.home / "out", "split")


def test_runtime_parameters(bench):
    def parameter(name, value):
        return tfx.dsl.experimental.RuntimeParameter(name, default=json.dumps(value), ptype=str)

    bench.add("01")
    bench.add("02")
    buckets = [{"name": name, "hash_buckets": 1} for name in ("train", "test")]
    examples = bench.convert(
        parameter("in", {"splits": [{"name": "all", "pattern": "{SPAN:2}/*"}]}),
        output_config=parameter("out", {"split_config": {"splits": buckets}}),
        range_config=parameter("range", {"static_range": {"start_span_number": 1, "end_span_number": 1}}),
    )
    assert number(examples) == 1
    assert list(imagerecords.info(examples.uri).splits) == ["train", "test"]


def test_the_executor_resolves_the_span_without_a_driver(bench):
    bench.add("span-1")
    bench.add("span-2", ["ants", "bees"])
    (bench.base / "span-3").mkdir()
    rolling = tfx.proto.RangeConfig(rolling_range={"num_spans": 1})
    newest = bench.execute(bench.component(range_config=rolling), workers=1.0)
    assert (number(newest), classes(newest)) == (2, ["ants", "bees"])
    assert newest.custom_properties["input_fingerprint"].string_value
    given = bench.execute(bench.component(), span=1.0)
    assert (number(given), classes(given)) == (1, ["bees", "cats"])
    with pytest.raises(DataError, match="for span 7"):
        bench.execute(bench.component(range_config=only_span(7)))


def rolling(count, start=0):
    return tfx.proto.RangeConfig(rolling_range={"num_spans": count, "start_span_number": start})


def held(examples):
    return imagerecords.info(examples.uri).inputs


def test_ids_and_the_cache_hold_as_a_range_moves_on(bench):
    bench.add("span-1")
    first = bench.convert(last_spans=2)
    bench.add("span-2", ["ants", "cats"])
    second = bench.convert(last_spans=2)
    assert imagerecords.info(second.uri).features == imagerecords.info(first.uri).features
    assert written(first.uri, "split").items() < written(second.uri, "split").items()
    bench.add("span-7", ["ants", "cats"])
    third = bench.convert(last_spans=2)
    assert (number(third), held(third)) == (7, ["span-2", "span-7"])
    assert classes(third) == ["bees", "cats", "ants"]
    assert bench.convert(last_spans=2).id == third.id
    bench.add("span-2", ["ants"], 11)
    assert bench.convert(last_spans=2).id != third.id


@pytest.mark.parametrize(
    ("arguments", "spans"),
    [
        ({"range_config": rolling(3)}, [2, 4, 7]),
        ({"range_config": rolling(3, start=3)}, [4, 7]),
        ({"range_config": only_span(2, 6)}, [2, 4]),
        ({"range_config": only_span(4), "last_spans": 2}, [2, 4]),
        ({"span": 2, "last_spans": 5}, [1, 2]),
        ({"span": ""}, [7]),
        ({"last_spans": 2, "ready_file": "READY"}, [1, 4]),
    ],
)
def test_a_range_takes_its_spans_without_a_driver(bench, arguments, spans):
    for span in (1, 2, 4, 7):
        bench.add(f"span-{span}")
    (bench.base / "span-3").mkdir()
    lay(bench.base, {"span-1/READY": "", "span-4/READY": ""})
    examples = bench.execute(bench.component(**arguments))
    assert (number(examples), held(examples)) == (spans[-1], [f"span-{each}" for each in spans])
    assert sum(imagerecords.info(examples.uri).class_counts) == 20 * len(spans)


def test_the_range_can_be_given_by_runtime_parameters(bench):
    for span in (1, 2, 3):
        bench.add(f"span-{span}")
    parameter = tfx.dsl.experimental.RuntimeParameter
    span, count = (parameter(name, default="2", ptype=str) for name in ("span", "count"))
    assert held(bench.convert(span=span, last_spans=count)) == ["span-1", "span-2"]


@pytest.mark.parametrize(
    ("config", "folder", "name"),
    [
        (inputs(all="*/day-{SPAN}/*.jpg"), "{label}/day-{span}", "day-2"),
        (inputs(all="{SPAN}/v{VERSION}/*"), "{span}/v3/{label}", "2/v3"),
        (inputs(train="train/{SPAN}/*", eval="val/{SPAN}/*"), "{split}/{span}/{label}", "2"),
    ],
)
def test_a_range_works_with_any_pattern(bench, config, folder, name):
    cases = itertools.product((1, 2), ("bees", "cats"), ("train", "val"), range(5))
    lay(bench.base, [f"{folder.format(span=a, label=b, split=c)}/{c}{n}.jpg" for a, b, c, n in cases])
    dataset = imagerecords.info(bench.execute(bench.component(config, last_spans=2)).uri)
    assert (dataset.inputs[1], dataset.class_names, dataset.class_counts) == (
        name,
        ["bees", "cats"],
        [20, 20],
    )


def saved_again(data):
    Image.open(io.BytesIO(data)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.parametrize("case", ["drawn", "stratified", "given"])
def test_a_new_copy_joins_the_old_image_and_does_not_move_it(bench, case):
    files = {f"{name}/{n}.jpg": photo((name, n)) for name in ("bees", "cats") for n in range(15)}
    folders = itertools.cycle(["train/", "val/"] if case == "given" else [""])
    lay(bench.base / "span-1", {next(folders) + path: data for path, data in files.items()})
    component = bench.component(last_spans=2, stratify=case == "stratified")
    before = written(bench.execute(component).uri, "split")
    lay(bench.base / "span-2", {path[:-3] + "png": saved_again(data) for path, data in files.items()})
    lay(bench.base / "span-2", [f"{name}/new{n}.jpg" for name in ("bees", "cats") for n in range(15)])
    after = written(bench.execute(component).uri, "split")
    assert before.items() < after.items()
    for path, split in before.items():
        assert after["span-2/" + "/".join(path.split("/")[-2:])[:-3] + "png"] == split
    assert {split for path, split in after.items() if "new" in path} == {"train", "eval"}


def test_a_new_image_of_an_old_patient_joins_the_others(bench):
    for span in (1, 2):
        rows = "".join(f"{span}_{n}.jpg,{'ab'[n % 2]},p{n}\n" for n in range(30))
        lay(bench.base / f"span-{span}", [f"{span}_{n}.jpg" for n in range(30)])
        lay(bench.base / f"span-{span}", {"labels.csv": "file,label,patient_id\n" + rows})
    splits = written(bench.execute(bench.component(last_spans=2, labels="labels.csv")).uri, "split")
    assert all(splits[f"span-1/1_{n}.jpg"] == splits[f"span-2/2_{n}.jpg"] for n in range(30))


def test_old_corrections_apply_where_they_can_and_stop_nothing(bench):
    for span in (1, 2, 3):
        bench.add(f"span-{span}")
    lay(bench.base, ["span-2/bees/only.jpg"])
    paths = [*(f"span-1/bees/{n}.jpg" for n in range(6)), "span-2/bees/7.jpg", "bees/only.jpg", "bees/8.jpg"]
    lay(bench.home, {"old.csv": "path,new_label\n" + "".join(f"{path},cats\n" for path in paths)})

    def corrected(table, **arguments):
        examples = bench.execute(bench.component(corrections=str(table), **arguments))
        labels = written(examples.uri, "label")
        return {path for path, label in labels.items() if "bees" in path and label == "cats"}

    assert corrected(bench.home / "old.csv", last_spans=2) == {"span-2/bees/7.jpg", "span-2/bees/only.jpg"}
    assert corrected(bench.home / "old.csv") == {"bees/8.jpg"}
    lay(bench.base, {"span-2/own.csv": "path,new_label\nbees/1.jpg,cats\n"})
    assert corrected("own.csv", last_spans=2) == {"span-2/bees/1.jpg"}
    assert corrected(bench.base / "span-2/own.csv", last_spans=2) == {"span-2/bees/1.jpg"}
    rows = "".join(f"{bench.base}/span-{span}/bees/{span}.jpg,cats\n" for span in (1, 2, 3))
    lay(bench.home, {"whole.csv": "path,new_label\n" + rows})
    assert corrected(bench.home / "whole.csv", last_spans=2) == {"span-2/bees/2.jpg", "span-3/bees/3.jpg"}
    assert corrected(bench.home / "whole.csv") == {"bees/3.jpg"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"input_config": inputs(all="{SPAN}/{SPAN}")}, "twice"),
        ({"input_config": inputs(all="{VERSION}/*")}, "needs either"),
        ({"input_config": inputs(all="{YYYY}{MM}/*")}, "needs either"),
        ({"input_config": inputs(all="{SPAN:x}/*")}, "bad width"),
        ({"input_config": inputs(train="{SPAN}/*", eval="b/*")}, "differ in their placeholders"),
        ({"input_config": inputs(train="a/*", holdout="b/*")}, "not 'holdout'"),
        ({"input_config": inputs(train="a/*", eval="b/*"), "output_config": outputs(a=1)}, "Drop one"),
        ({"input_config": SPANS, "range_config": only_span(3, 1)}, "takes no span"),
        ({"input_config": SPANS, "range_config": only_span(1), "span": 1}, "Give one"),
        ({"input_config": SPANS, "last_spans": 0}, "whole number from 1"),
        ({"last_spans": 2}, "needs a pattern"),
        ({"range_config": only_span(1)}, "needs a pattern"),
        ({"output_config": outputs(train=1, eval=0)}, "above 0"),
        ({"output_config": outputs(train=1), "split": "train=1"}, "both say"),
        ({"output_config": outputs("image/filename", train=1)}, "group_by"),
    ],
)
def test_what_cannot_be_honoured_is_refused_at_construction(arguments, message):
    with pytest.raises(UsageError, match=message):
        ImageExampleGen("photos", **arguments)


def test_spans_of_boxes_keep_their_ids_and_an_edit_misses_the_cache(bench):
    lay(bench.base / "span-1", SETS["detection"])
    first = bench.convert()
    truth = herd(13, ("ant", "dog"))
    lay(bench.base / "span-2", pictures(truth) | voc_files(truth))
    second = bench.convert()
    assert classes(second) == ["cat", "dog", "ant"] and bench.convert().id == second.id != first.id
    lay(bench.base / "span-2", voc_files({"0.jpg": [("bee", 1, 1, 9, 9)]}))
    assert classes(bench.convert()) == ["cat", "dog", "ant", "bee"]


def test_an_edit_to_annotations_elsewhere_misses_the_cache(bench):
    lay(bench.base / "span-1", pictures(HERD))
    labels = str(lay(bench.home / "xml", voc_files(HERD, "")))
    assert bench.convert(labels=labels).id == bench.convert(labels=labels).id
    lay(labels, voc_files({"0.jpg": [("bee", 1, 1, 9, 9)]}, ""))
    assert "bee" in classes(bench.convert(labels=labels))


def test_a_pattern_for_each_split_takes_its_annotations_along(bench):
    for folder, count in (("old", 9), ("new", 3)):
        lay(bench.base / folder, pictures(herd(count), "photos/") | voc_files(herd(count)))
    splits = imagerecords.info(bench.convert(inputs(train="old/*", eval="new/*"), dedupe="none").uri).splits
    assert {name: sum(each.class_counts) for name, each in splits.items()} == {"train": 9, "eval": 3}
