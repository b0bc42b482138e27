"""A missing permission ends a run before the work, and is named as the store names it."""

import json
import os
import subprocess
import sys

import pytest

import imagerecords
from helpers import cli, lay, photo
from imagerecords.dataset.opening import verify_dataset
from imagerecords.storage import Location, permissions

pytestmark = pytest.mark.slow

PETS = {f"{name}/{i}.jpg": photo((name, i)) for name in ("cat", "dog") for i in range(6)}
S3_PERMISSIONS = ["s3:ListBucket", "s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
GCS_REQUESTS = {
    "storage.objects.list": lambda r: r.method == "GET" and r.path.endswith("/o"),
    "storage.objects.get": lambda r: r.method == "GET" and "/o/" in r.path,
    "storage.objects.create": lambda r: r.path.startswith("/upload/"),
    "storage.objects.get and storage.objects.create": lambda r: "/rewriteTo/" in r.path,
    "storage.objects.delete": lambda r: r.method == "DELETE",
}
GUARDED = "guarded"


@pytest.fixture(scope="module")
def deny(servers):
    """Makes a bucket whose policy, which the server itself applies, refuses one permission.

    By default that is one which nothing needs.
    """
    server = servers("s3")
    server.make_bucket(GUARDED)

    def put_policy(action="s3:PutBucketWebsite"):
        # Amazon counts an upload in parts as s3:PutObject, and SeaweedFS has a name for each step.
        actions = [action, "s3:CreateMultipartUpload"] if action == "s3:PutObject" else [action]
        resources = [f"arn:aws:s3:::{GUARDED}", f"arn:aws:s3:::{GUARDED}/*"]
        rule = {"Effect": "Deny", "Principal": "*", "Action": actions, "Resource": resources}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]}).encode()
        server.request("PUT", f"/{GUARDED}?policy", policy)

    return put_policy


@pytest.mark.parametrize(
    ("place", "permission"), [*(("out", each) for each in S3_PERMISSIONS), ("cache_dir", "s3:DeleteObject")]
)
def test_s3_is_tried_before_any_image_is_read(s3, deny, place, permission):
    images = s3.put("in", PETS)
    places = {"out": s3.uri("out"), place: f"s3://{GUARDED}/{s3.prefix}folder"}
    deny(permission)
    with pytest.raises(imagerecords.UsageError, match=f"{places[place]}.* they need {permission}.$"):
        imagerecords.convert(images, **places)
    assert not s3.downloads(".jpg")
    deny()
    imagerecords.convert(images, **places)
    assert not verify_dataset(places["out"]).problems


@pytest.mark.parametrize("store", ["gs"], indirect=True)
@pytest.mark.parametrize("permission", GCS_REQUESTS)
def test_cloud_storage_is_tried_before_any_image_is_read(store, permission):
    images, out = store.put("in", PETS), store.uri("out")

    def is_refused(request):
        return GCS_REQUESTS[permission](request) and f"{store.prefix}out" in request.path + request.query

    store.proxy.fault = lambda r: "forbidden" if is_refused(r) else None
    with pytest.raises(imagerecords.UsageError, match=f"{out}.* they need {permission}.$"):
        imagerecords.convert(images, out)
    assert not store.downloads(".jpg")


def test_a_dataset_stays_whole_when_it_could_not_be_replaced(s3, deny, tmp_path):
    images, out = lay(tmp_path / "in", PETS), f"s3://{GUARDED}/{s3.prefix}out"
    deny()
    imagerecords.convert(images, out)
    deny("s3:DeleteObject")
    with pytest.raises(imagerecords.UsageError, match="lacks a permission for OUT"):
        imagerecords.convert(images, out, size="16x16")
    assert not verify_dataset(out).problems


def test_the_probe_of_out_writes_only_in_the_work_folder(s3, tmp_path):
    s3.proxy.fault = lambda r: "forbidden" if r.path.endswith("/owner") else None
    with pytest.raises(imagerecords.UsageError, match="owner"):
        imagerecords.convert(lay(tmp_path / "in", PETS), s3.uri("out"))
    written = [r.path for r in s3.proxy.requests if r.method in ("PUT", "POST")]
    assert any("probe" in path for path in written)
    assert all("/out/.imagerecords-work/" in path for path in written)
    assert not [key for key in s3.keys("out") if "probe" in key]


def test_run_tries_the_models_folder_before_it_starts_tfx(s3, deny, tmp_path):
    deny("s3:PutObject")
    done = cli("run", "--root", tmp_path / "root", "--train", "--push-to", f"s3://{GUARDED}/serving")
    assert done.returncode == 2
    assert "lacks a permission for --push-to" in done.stderr
    assert "they need s3:PutObject." in done.stderr
    assert "Starting TFX" not in done.stderr


def test_a_folder_that_is_only_added_to_needs_no_deleting(s3, deny):
    deny("s3:DeleteObject")
    permissions.probe(Location.of(f"s3://{GUARDED}/{s3.prefix}models"), "--push-to", deletes=False)
    (left,) = s3.server.keys(GUARDED, f"{s3.prefix}models/")
    assert b"It can be deleted" in s3.server.get(GUARDED, left)


@pytest.mark.parametrize("flag", ["--cache-dir", "--push-to", "--root"])
def test_a_volume_that_the_user_may_not_write_is_named(tmp_path, flag):
    images, volume = lay(tmp_path / "in", PETS), tmp_path / "volume"
    folder = volume if flag == "--root" else volume / "new" / "folder"
    volume.mkdir(0o555)
    # Root may write anywhere, unless it gives that right up.
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    words = ["convert", images, "out"] if flag == "--cache-dir" else ["run", images, "--train"]
    command = [*as_a_user, sys.executable, "-m", "imagerecords", *words, flag, folder]
    done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith(f"Error: Cannot write to {folder}, for {flag}: Permission denied. Make it")


def test_a_probe_leaves_a_disk_as_it_was(tmp_path):
    permissions.probe(Location.of(tmp_path / "new" / "folder"), "--push-to", moves=True)
    assert not list(tmp_path.iterdir())
    (tmp_path / "new").touch()
    with pytest.raises(imagerecords.DataError, match=f"{tmp_path}/new is a file"):
        permissions.probe(Location.of(tmp_path / "new" / "folder"), "--push-to")
