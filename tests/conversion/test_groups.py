"""Patients, copies and variants stay on one side of every split that is drawn, with no option given."""

import hashlib
import io
import json
import re
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import imagerecords
from helpers import catalog, cli, lay, photo, shard_bytes, written
from imagerecords import DataError
from scans import dicom

PATIENTS = [(patient, number) for patient in range(14) for number in range(4)]


def scan(key, **tags):
    noise = np.frombuffer(hashlib.shake_128(repr(key).encode()).digest(64), np.uint8)
    return dicom(noise.reshape(8, 8), **tags)


def ward(name="", patients=PATIENTS, tag="PatientID", **tags):
    return {
        f"{'ab'[p % 2]}/{p}_{name}{n}.dcm": scan((name, p, n), **{tag: f"1.70{p}"}, **tags)
        for p, n in patients
    }


def table(heading, *more):
    rows = [
        [f"{p}_{n}.jpg", "ab"[p % 2], f"SECRET{p}", *(make(p, n) for _, make in more)] for p, n in PATIENTS
    ]
    lines = [["file_name", "dx", heading, *(name for name, _ in more)], *rows]
    return {row[0]: photo(row[0]) for row in rows} | {"metadata.csv": "\n".join(map(",".join, lines))}


def beside_class_folders(name, heading):
    paths = {f"{'ab'[p % 2]}/{p}_{n}.jpg": p for p, n in PATIENTS}
    rows = "".join(f"{path},SECRET{p}\n" for path, p in paths.items())
    return {path: photo(path) for path in paths} | {name: f"file_name,{heading}\n{rows}"}


def scans_of_lesions():
    rows = "".join(f"{path},{path[0]},SECRET{number}\n" for number, path in enumerate(ward()))
    return ward() | {"metadata.csv": "file_name,label,lesion_id\n" + rows}


def studies_in_part_without_a_patient():
    return {
        f"{'ab'[p % 2]}/{p}_{n}.dcm": scan((p, n), StudyInstanceUID=f"1.9.{p}", PatientID=f"P{p}" * bool(n))
        for p, n in PATIENTS
    }


def lesions_in_part_without_a_patient():
    files = table("patient", ("lesion_id", lambda p, n: str(p)))
    return files | {"metadata.csv": re.sub(r"(_0.jpg,.,)SECRET\d+", r"\1", files["metadata.csv"])}


def patient_of(path):
    return path.rpartition("/")[2].partition("_")[0]


def parted(out, column="split"):
    """How many patients have images on several sides."""
    sides = defaultdict(set)
    for path, side in written(out, column).items():
        sides[patient_of(path)].add(side)
    assert len(set().union(*sides.values())) > 1
    return sum(len(each) > 1 for each in sides.values())


def everything(out):
    return repr(catalog(out)) + (out / "dataset.json").read_text() + (out / "report.html").read_text()


def parquet():
    images = [{"bytes": photo((p, n)), "path": f"{p}_{n}.jpg"} for p, n in PATIENTS]
    columns = {"image": images, "label": ["ab"[p % 2] for p, _ in PATIENTS]}
    pq.write_table(
        pa.table(columns | {"subject_id": [f"SECRET{p}" for p, _ in PATIENTS]}), file := io.BytesIO()
    )
    return {"rows.parquet": file.getvalue()}


INPUTS = {
    "dicom": ward,
    "anonymised": lambda: ward(tag="StudyInstanceUID", PatientID="ANONYMOUS"),
    "patient_id": lambda: table("patient_id"),
    "Patient ID": lambda: table("Patient ID"),
    "lesions of patients": lambda: table("patient", ("lesion_id", lambda p, n: f"L{p}-{n // 2}")),
    "lesions in part without a patient": lesions_in_part_without_a_patient,
    "participant": lambda: table("participant_id"),
    "subjects beside class folders": lambda: beside_class_folders("metadata.csv", "subject"),
    "a table of any name": lambda: beside_class_folders("people.csv", "patient_id"),
    "scans of lesions": scans_of_lesions,
    "studies": studies_in_part_without_a_patient,
    "parquet": parquet,
    "roboflow": lambda: {
        f"{'ab'[p % 2]}/{p}_jpg.rf.{hashlib.md5(photo((p, n))).hexdigest()}.jpg": photo((p, n))
        for p, n in PATIENTS
    },
}


@pytest.mark.parametrize("kind", INPUTS)
def test_they_share_a_split_and_a_fold_and_no_id_is_stored(tmp_path, kind):
    images, out, options = lay(tmp_path / "in", INPUTS[kind]()), tmp_path / "out", {"split": "train=1,eval=1"}
    (grouped,) = imagerecords.convert(images, out, folds=3, **options).summary.grouped
    assert "14" in grouped and grouped.endswith("(56 images)")
    assert parted(out) == parted(out, "fold") == 0
    assert "SECRET" not in everything(out) and hashlib.sha256(b"1.703").hexdigest()[:12] not in everything(
        out
    )
    imagerecords.convert(out, tmp_path / "again", resplit=True, split_seed=1, **options)
    assert parted(tmp_path / "again") == 0
    imagerecords.convert(images, out, group_by="none")
    assert parted(out) > 0


def test_features_of_records_and_columns_of_arrays_and_of_boxes_are_groups_too(tmp_path):
    names, ids = [f"{p}_{n}.jpg" for p, n in PATIENTS], [f"P{p}" for p, _ in PATIENTS]
    with tf.io.TFRecordWriter(str(tmp_path / "all.tfrecord")) as writer:
        for name, patient in zip(names, ids, strict=True):
            cells = {"image": photo(name), "filename": name.encode(), "patient_id": patient.encode()}
            example = tf.train.Example()
            for key, each in cells.items():
                example.features.feature[key].bytes_list.value.append(each)
            example.features.feature["label"].int64_list.value.append(len(patient) % 2)
            writer.write(example.SerializeToString())
    imagerecords.convert(tmp_path / "all.tfrecord", tmp_path / "records", split="train=1,eval=1")
    pixels = np.random.default_rng(0).integers(0, 255, (len(names), 4, 4), np.uint8)
    imagerecords.write_arrays(pixels, [0, 1] * 28, tmp_path / "arrays", names=names, columns={"patient": ids})
    rows = "".join(f"{name},cell,1,1,20,20,{patient}\n" for name, patient in zip(names, ids, strict=True))
    images = lay(
        lay(tmp_path / "in", names), {"boxes.csv": "filename,class,xmin,ymin,xmax,ymax,patient\n" + rows}
    )
    assert imagerecords.convert(images, tmp_path / "boxes", labels="boxes.csv").task == "detection"
    assert [parted(tmp_path / each) for each in ("records", "arrays", "boxes")] == [0, 0, 0]


@pytest.mark.parametrize("is_given", [False, True])
def test_a_table_of_patients_groups_the_images_of_an_annotation_file(tmp_path, is_given):
    files = table("patient_id")
    rows = files.pop("metadata.csv")
    coco = {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(files)],
        "categories": [{"id": 1, "name": "cell"}],
        "annotations": [{"image_id": n, "category_id": 1, "bbox": [1, 1, 9, 9]} for n in range(len(files))],
    }
    images = lay(tmp_path / "in", files | {"coco.json": json.dumps(coco)})
    people = lay(tmp_path if is_given else images, {"people.csv": rows}) / "people.csv"
    labels = ["coco.json", str(people)] if is_given else None
    assert imagerecords.convert(images, tmp_path / "out", labels=labels).task == "detection"
    assert parted(tmp_path / "out") == 0


def test_an_image_of_two_patients_joins_them(tmp_path):
    files = table("patient_id")
    files["metadata.csv"] += "".join(f"\n{p}_0.jpg,{'ab'[p % 2]},SECRET{p + 7}" for p in range(7))
    dataset = imagerecords.convert(lay(tmp_path / "in", files), tmp_path / "out", split="train=1,eval=1")
    splits = written(tmp_path / "out", "split")
    assert dataset.summary.grouped[0].startswith("7 groups")
    assert all(splits[f"{p}_1.jpg"] == splits[f"{p + 7}_1.jpg"] for p in range(7))


def test_a_second_lesion_moves_no_patient(tmp_path):
    def splits(second):
        files = table("lesion_id", ("patient_id", lambda p, n: f"P{p}"))
        files["metadata.csv"] = files["metadata.csv"].replace("SECRET0", second, 1)
        out = tmp_path / second  # A new one, since an old one would hold the splits by itself.
        imagerecords.convert(lay(tmp_path / "in", files), out, split="train=1,eval=1")
        return written(out, "split")

    assert splits("SECRET0") == splits("L99")


def test_scans_of_lesions_take_their_patients_side_in_a_join_too(tmp_path):
    images = lay(tmp_path / "in", scans_of_lesions())
    more = {
        "a/0.dcm": scan("more", PatientID="1.99"),
        "metadata.csv": "file_name,label,lesion_id\na/0.dcm,a,L",
    }
    imagerecords.convert(images, tmp_path / "alone", split="train=1,eval=1")
    imagerecords.convert([images, lay(tmp_path / "more", more)], tmp_path / "both", split="train=1,eval=1")
    alone = {f"in/{path}": split for path, split in written(tmp_path / "alone", "split").items()}
    assert alone.items() <= written(tmp_path / "both", "split").items()


def test_a_patient_keeps_a_side_as_the_set_grows_though_the_catalog_has_no_id(tmp_path):
    images, out = lay(tmp_path / "in", ward(patients=PATIENTS[12:])), tmp_path / "out"
    imagerecords.convert(images, out)
    before = written(out, "split")
    imagerecords.convert(lay(images, ward("new")), out)
    imagerecords.convert(images, tmp_path / "fresh")
    assert before.items() <= written(out, "split").items() and parted(out) == 0
    assert shard_bytes(out) == shard_bytes(tmp_path / "fresh")


def test_columns_that_cross_are_refused_and_a_flag_for_lesions_is_no_group(tmp_path):
    images = lay(tmp_path / "in", table("patient_id", ("subject_id", lambda p, n: f"S{p // 2}-{n}")))
    with pytest.raises(DataError, match="Name one with --group-by"):
        imagerecords.convert(images, tmp_path / "out")
    imagerecords.convert(images, tmp_path / "out", group_by="patient_id", split="train=1,eval=1")
    assert parted(tmp_path / "out") == 0
    lay(images, table("note", ("lesion", lambda p, n: str(n % 2))))
    assert not imagerecords.convert(images, tmp_path / "out", label_column="dx").summary.grouped


def test_groups_that_swallow_a_split_or_a_class_are_refused_and_each_way_out_works(tmp_path):
    images = lay(tmp_path / "in", ward(patients=[(p, n) for p in range(4) for n in range(10)]))
    refusals = set()
    for seed in range(40):
        try:
            dataset = imagerecords.check(images, split_seed=seed).dataset
        except DataError as problem:
            refusals.add(str(problem).partition("Then ")[2][:12])
            refused = seed
        else:
            sound = seed
            assert dataset.splits["eval"].num_examples and all(dataset.splits["train"].class_counts)
    assert refusals == {"the split 'e", "train would "}
    for way_out in ({"split_seed": sound}, {"split_seed": refused, "group_by": "none"}):
        dataset = imagerecords.check(images, **way_out).dataset
        assert dataset.splits["eval"].num_examples and all(dataset.splits["train"].class_counts)


def test_datasets_are_joined_only_where_their_patients_cannot_be_parted(tmp_path):
    def month(name, **options):
        imagerecords.convert(lay(tmp_path / f"{name}-scans", ward(name)), tmp_path / name, **options)
        return tmp_path / name

    may, june, out = month("may"), month("june"), tmp_path / "out"
    imagerecords.convert([may, june], out)
    assert parted(out) == 0
    for inputs, options in (
        ([may, june], {"resplit": True}),
        ([may, month("july", split_seed=5)], {}),
        ([may, tmp_path / "june-scans"], {"group_by": "PatientID", "resplit": True}),
        (out, {"folds": 2}),
    ):
        with pytest.raises(DataError, match="keeps only numbers for its patients"):
            imagerecords.convert(inputs, tmp_path / "refused", **options)
    with pytest.raises(DataError, match="'photos' has no groups"):
        imagerecords.convert([may, lay(tmp_path / "photos", ["a/1.jpg", "b/1.jpg"])], tmp_path / "refused")
    kept = [month(name, keep_column="PatientID", split_seed=len(name)) for name in ("august", "october")]
    imagerecords.convert(kept, tmp_path / "kept", resplit=True, split="train=1,eval=1")
    assert parted(tmp_path / "kept") == 0


@pytest.mark.parametrize("options", [{}, {"shard_size": "8KiB", "compression": "gzip", "folds": 2}])
def test_slices_part_no_group_and_together_give_every_record(tmp_path, options):
    imagerecords.convert(lay(tmp_path / "in", table("patient")), tmp_path / "out", split="train=1", **options)

    def paths(part, **keywords):
        records = imagerecords.load(tmp_path / "out", part, features=["filename"], **keywords)
        return [each["filename"].decode() for each, _ in records.as_numpy_iterator()]

    parts = [paths(part) for part in ("train[:25%]", "train[25%:-3]", "train[-3:]")]
    assert [len(each) for each in parts] == [12, 40, 4]
    assert sorted(path for each in parts for path in each) == sorted(written(tmp_path / "out", "split"))
    assert sum(len(set(map(patient_of, each))) for each in parts) == 14
    workers = (tf.distribute.InputContext(3, number) for number in range(3))
    shares = [path for each in workers for path in paths("train[25%:-3]", input_context=each)]
    assert sorted(shares) == sorted(parts[1])


@pytest.mark.parametrize(("classes", "size", "is_grouped"), [(50, 2, False), (35, 3, False), (20, 5, True)])
def test_folds_are_even_where_classes_are_small(tmp_path, classes, size, is_grouped):
    pixels = np.random.default_rng(0).integers(0, 255, (classes * size, 4, 4), np.uint8)
    labels = [number // size for number in range(len(pixels))]
    imagerecords.write_arrays(pixels, labels, tmp_path, folds=5, groups=labels if is_grouped else None)
    assert set(np.bincount(list(written(tmp_path, "fold").values()))) == {len(pixels) // 5}


def test_the_summary_says_what_was_grouped(tmp_path):
    done = cli("convert", lay(tmp_path / "in", ward()), tmp_path / "out", "--workers", 1)
    assert "14 groups, by the DICOM tag PatientID (56 images)" in done.stdout.partition("Grouped")[2]
