"""The commands for stores in docs/running.md, against an S3 server and a Cloud Storage emulator at once."""

import pytest

import imagerecords
from helpers import photo
from manual.pages import examples
from manual.session import Session
from scripts.stores.servers import HOST

pytestmark = pytest.mark.slow


def test_the_manuals_commands(s3, servers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gcs = servers("gs")
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://{HOST}:{gcs.port}")
    files = {f"{folder}/{number}.jpg": photo((folder, number)) for folder in "ab" for number in range(12)}
    s3.put("raw", files)
    table = "path,label\n" + "".join(f"{path},{'cat' if path < 'b' else 'dog'}\n" for path in files)
    gcs.put_all("bucket", {f"{s3.prefix}photos.csv": table.encode()})
    stand_ins = {"s3://photos/": s3.uri(""), "gs://labels/": f"gs://bucket/{s3.prefix}"}

    Session(stand_ins=stand_ins).follow(examples("running.md", "Object stores"))

    assert list(imagerecords.info(s3.uri("records")).class_names) == ["cat", "dog"]
    assert sorted(s3.keys("baseline")) == ["baseline.json", "sample.parquet", "schema.pbtxt"]
