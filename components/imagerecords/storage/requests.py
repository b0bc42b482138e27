"""Requests to an object store, repeated until they are answered, and the clients that send them."""

import errno
import os
import random
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, TypeVar

import pyarrow as pa
from pyarrow import fs

from imagerecords.errors import AccessError, StoreError, UsageError

Answer = TypeVar("Answer")
Action = Literal["list", "read", "write", "copy", "delete"]

_PATIENCE_VARIABLE = "IMAGERECORDS_RETRY_SECONDS"
_PATIENCE_SECONDS = 60
_LEAST_REPEATS = 4
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 8.0

# Arrow gives the cause only as text, after the name of the object.
_CAUSE = re.compile(r".*(?P<text>(?:AWS Error |google::cloud::Status\()(?P<code>.*))", re.DOTALL)
_MISSING = re.compile(r"NO_SUCH_KEY|RESOURCE_NOT_FOUND|NOT_FOUND")
_REFUSED = re.compile(
    r"ACCESS_DENIED|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH|INVALID_SIGNATURE|INVALID_OBJECT_STATE"
    r"|PERMISSION_DENIED|UNAUTHENTICATED|UNKNOWN \(HTTP status (301|40[013])\)"
)
_UNKNOWN_USER = re.compile(r"INVALID_ACCESS_KEY_ID|SIGNATURE|UNAUTHENTICATED|HTTP status (301|40[01])")
_PERMISSIONS: dict[Action, dict[str, str]] = {
    "list": {"s3": "s3:ListBucket", "gs": "storage.objects.list"},
    "read": {"s3": "s3:GetObject", "gs": "storage.objects.get"},
    "write": {"s3": "s3:PutObject", "gs": "storage.objects.create"},
    "copy": {"s3": "s3:GetObject and s3:PutObject", "gs": "storage.objects.get and storage.objects.create"},
    "delete": {"s3": "s3:DeleteObject", "gs": "storage.objects.delete"},
}
_CREDENTIALS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    "gs": "GOOGLE_APPLICATION_CREDENTIALS, or `gcloud auth application-default login`",
}


@dataclass(frozen=True)
class Requests:
    scheme: str
    bucket: str
    endpoint: str | None

    def send(
        self, action: Action, path: str, request: Callable[[], Answer], most_seconds: float = float("inf")
    ) -> Answer:
        """Repeats the request until it is answered. Its only OSError is the store's own "not found"."""
        pause, spent, failed_at = _FIRST_PAUSE_SECONDS, 0.0, None
        while True:
            try:
                return request()
            except MemoryError:
                raise
            except (OSError, pa.ArrowException) as problem:  # Some faults of a network are "unknown errors".
                cause = self._retryable_cause(action, path, problem)
            # A try that lasts long, as a large upload does, must not use up the time of the next ones.
            spent += min(time.monotonic() - failed_at, patience() / _LEAST_REPEATS) if failed_at else 0
            failed_at = time.monotonic()
            if (left := min(patience(), most_seconds) - spent) <= 0:
                raise StoreError(
                    f"No usable answer about {self.scheme}://{path}{self._at} ({cause}). Check the network, "
                    "the address and the credentials, then run the same command, which resumes."
                )
            time.sleep(min(left, pause * random.uniform(0.5, 1)))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def no_bucket(self) -> UsageError:
        return UsageError(
            f"There is no bucket {self.scheme}://{self.bucket}{self._at}. Check its name, or create it."
        )

    @property
    def _at(self) -> str:
        return f" at {self.endpoint}" if self.endpoint else ""

    def _retryable_cause(self, action: Action, path: str, problem: Exception) -> str:
        """Returns the cause in words if another try may go better, and raises otherwise."""
        found = _CAUSE.match(str(problem))
        code, cause = (found["code"], found["text"]) if found else ("", str(problem))
        cause = " ".join(cause.split())[:300].rstrip(".")
        if code.startswith("NO_SUCH_BUCKET"):
            raise self.no_bucket() from None
        if isinstance(problem, FileNotFoundError) or _MISSING.match(code):
            raise FileNotFoundError(errno.ENOENT, "No such object", f"{self.scheme}://{path}") from None
        if _REFUSED.match(code):
            if "during PutObject" in code and action == "delete":  # Arrow marks the folder above.
                action = "write"
            needs = f" To {action} there, they need {_PERMISSIONS[action][self.scheme]}."
            raise AccessError(
                f"Access to {self.scheme}://{path}{self._at} was refused ({cause}). Check the credentials "
                f"({_CREDENTIALS[self.scheme]}).{'' if _UNKNOWN_USER.search(code) else needs}"
            ) from None
        return cause


def patience() -> float:
    """Returns the seconds for which a request that fails is repeated."""
    given = os.environ.get(_PATIENCE_VARIABLE) or str(_PATIENCE_SECONDS)
    if not re.fullmatch(r"\d+(\.\d+)?", given):
        raise UsageError(f"{_PATIENCE_VARIABLE}={given} will not do: give a number of seconds.")
    return float(given)


@dataclass(eq=False)
class Client:
    filesystem: fs.FileSystem
    requests_under_way: int = 0


class Clients:
    """Provides a client for each request, and connects one more when each has `most_requests` under way."""

    def __init__(self, connect: Callable[[], fs.FileSystem], most_requests: float) -> None:
        self._connect, self._most_requests = connect, most_requests
        self._clients = [Client(connect())]
        self._lock = threading.RLock()  # The garbage collector may end a download while this is held.

    @contextmanager
    def lend(self, preferred: Iterable[Client] = ()) -> Iterator[Client]:
        with self._lock:
            free = [c for c in (*preferred, *self._clients) if c.requests_under_way < self._most_requests]
            if not free:
                free = [Client(self._connect())]
                self._clients += free
            client = free[0]
            client.requests_under_way += 1
        try:
            yield client
        finally:
            with self._lock:
                client.requests_under_way -= 1

    def call(self, request: Callable[[fs.FileSystem], Answer]) -> Answer:
        with self.lend() as client:
            return request(client.filesystem)
