"""What a person or a script has added to a tool's table is no image and no label."""

import pytest

from annotated import pictures
from helpers import catalog
from imagerecords import DataError

TRUTH = {"a.jpg": "oak", "b.jpg": "elm", "c.jpg": "oak", "d.jpg": "elm"}
IMAGES = pictures(TRUTH, "")
USES = ["TRAIN", "TRAIN", "TEST", "TEST"]


def column(dataset, name):
    return {path: row[name] for path, row in catalog(dataset.out).items() if row["status"] == "written"}


@pytest.mark.parametrize("form", ["```csv\n{}```\n", "{}Total,4\n", "{},,,,12.5\n"])
def test_a_fence_or_a_total_is_no_task_of_label_studio(converted, form):
    rows = (
        f"/data/upload/1/0000abcd-{path},{n},1,{tree},3,{n}\n" for n, (path, tree) in enumerate(TRUTH.items())
    )
    export = "image,annotation_id,annotator,tree,lead_time,id\n" + "".join(rows)
    dataset = converted(IMAGES | {"export.csv": form.format(export)}, labels="export.csv")
    assert (column(dataset, "label"), dataset.rejected) == (TRUTH, {})


def test_a_task_of_label_studio_whose_image_is_missing_is_rejected(converted):
    rows = (f"{path},{n},1,{tree},{n}\n" for n, (path, tree) in enumerate((TRUTH | {"lost": "oak"}).items()))
    export = "image,annotation_id,annotator,tree,id\n" + "".join(rows)
    dataset = converted(IMAGES | {"export.csv": export}, labels="export.csv")
    assert list(dataset.rejected) == ["lost"]


@pytest.mark.parametrize(
    "extra", [["p1", "p2", "p3", "p4"], ["ann", "ann", "bob", "bob"], [0.9, "", 0.7, ""]]
)
def test_an_extra_column_of_vertex_is_refused_and_each_way_out_works(converted, extra):
    rows = zip(USES, TRUTH, TRUTH.values(), extra, strict=True)
    export = "".join("{},gs://b/{},{},{}\n".format(*row) for row in rows)
    with pytest.raises(DataError, match=r"--task multilabel.*--label-column 3\."):
        converted(IMAGES | {"import.csv": export})
    dataset = converted({}, labels="import.csv", label_column=3)
    assert column(dataset, "label") == TRUTH
    assert [column(dataset, "split")[path] for path in ("c.jpg", "d.jpg")] == ["test", "test"]
    by_hand = converted({}, labels="import.csv", label_column=3, split_from="1")
    assert column(by_hand, "split") == column(dataset, "split")
    assert str(extra[0]) in converted({}, task="multilabel", replace=True).info.class_names


def test_the_labels_of_vertex_may_fill_every_row(converted):
    pairs = ["oak,elm", "elm,ash", "oak,ash", "ash,oak"]
    export = "".join(f"gs://b/{path},{pair}\n" for path, pair in zip(TRUTH, pairs, strict=True))
    assert converted(IMAGES | {"import.csv": export}).info.class_names == ["ash", "elm", "oak"]


def test_an_extra_column_after_the_boxes_of_vertex_is_passed_over(converted):
    export = "".join(f"gs://b/{path},{tree},0.1,0.2,,,0.5,0.6,,,ann\n" for path, tree in TRUTH.items())
    assert converted(IMAGES | {"import.csv": export}).boxes["a.jpg"] == [("oak", 8, 8, 40, 24)]
