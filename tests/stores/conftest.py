import gc
import os
import uuid
from contextlib import ExitStack, closing
from dataclasses import dataclass

import pytest

from imagerecords.storage import location
from imagerecords.storage.bucket import Bucket
from imagerecords.storage.gcs import GcsBucket
from scripts.hosts import SetupError
from scripts.stores.proxy import Proxy
from scripts.stores.servers import HOST, Server, client_environment, gcs_server, s3_server

BUCKET = "bucket"


@dataclass
class Store:
    """A folder of the test's own in a bucket, which the code under test reaches through the proxy."""

    server: Server
    proxy: Proxy
    prefix: str

    def uri(self, path):
        return f"{self.server.scheme}://{BUCKET}/{self.prefix}{path}"

    def put(self, folder, files):
        objects = {f"{self.prefix}{folder}/{path}": data for path, data in files.items()}
        self.server.put_all(BUCKET, objects)
        return self.uri(folder)

    def get(self, path):
        return self.server.get(BUCKET, self.prefix + path)

    def delete(self, path):
        self.server.delete(BUCKET, self.prefix + path)

    def keys(self, folder):
        prefix = f"{self.prefix}{folder}/"
        return [key.removeprefix(prefix) for key in self.server.keys(BUCKET, prefix) if key != prefix]

    def shard_bytes(self, folder):
        """Any marker of a folder among the shards counts too."""
        return {key: self.get(f"{folder}/{key}") for key in self.keys(folder) if key.startswith("Split-")}

    def downloads(self, part):
        """The paths that contain `part`, once for each request for their bytes."""
        return [each.path for each in self.proxy.requests if each.is_download and part in each.path]


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    started = {}
    with ExitStack() as stack:

        def server(scheme):
            if scheme not in started:
                start = {"s3": s3_server, "gs": gcs_server}[scheme]
                try:
                    started[scheme] = stack.enter_context(start(tmp_path_factory.mktemp(scheme), BUCKET))
                except SetupError as problem:
                    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(problem))
            return started[scheme]

        yield server


def _open_ranges_past_the_proxy(server, monkeypatch):
    """Newer Arrow holds the GIL while it opens one, so a proxy in this process could never answer.

    Workers and commands are processes of their own, and do go through it.
    """
    direct = location._connect("gs", BUCKET, f"http://{HOST}:{server.port}", None)
    monkeypatch.setattr(GcsBucket, "open_ranges", lambda _, path: Bucket.open_ranges(direct, path))


def _store(server, monkeypatch, tmp_path):
    with closing(Proxy(server.port)) as proxy:
        for name, value in client_environment(proxy.port).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("IMAGERECORDS_LOCAL_DIR", str(tmp_path / "local"))
        if server.scheme == "gs":
            _open_ranges_past_the_proxy(server, monkeypatch)
        yield Store(server, proxy, f"{uuid.uuid4().hex[:8]}/")
        # Each client keeps dozens of sockets, and the curl in older Arrow fails past 1,024 open files.
        location._connect.cache_clear()
        gc.collect()


@pytest.fixture(params=["s3", "gs"])
def store(request, servers, monkeypatch, tmp_path):
    yield from _store(servers(request.param), monkeypatch, tmp_path)


@pytest.fixture
def s3(servers, monkeypatch, tmp_path):
    yield from _store(servers("s3"), monkeypatch, tmp_path)
