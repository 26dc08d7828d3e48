"""An S3 bucket through obstore. The usual `AWS_*` variables give its endpoint and credentials."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import BinaryIO

from obstore.exceptions import BaseError
from obstore.store import S3Store

from fairhead_store.blobs.base import CHUNK_BYTES, Blob, Download
from fairhead_store.errors import StorageUnavailableError

_PART_BYTES = 8 * 2**20
_MOST_PARTS = 9000  # S3 takes 10,000.


class Bucket:
    def __init__(self, url: str) -> None:
        self._store = S3Store.from_url(
            url,
            client_options={
                # `timeout` covers a whole transfer, so `read_timeout` ends a stalled one.
                "timeout": "1d",
                "read_timeout": "30s",
                # Given any options, obstore no longer reads this one itself.
                "allow_http": os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("true", "1"),
            },
            retry_config={"max_retries": 5, "retry_timeout": timedelta(seconds=10)},
        )

    def upload(self, key: str, file: BinaryIO, size: int) -> None:
        part_bytes = max(_PART_BYTES, size // _MOST_PARTS)
        with _outages(FileNotFoundError):
            self._store.put(key, file, chunk_size=part_bytes, max_concurrency=4)

    def download(self, key: str) -> Download:
        with _outages():
            answer = self._store.get(key)
            return Download(answer.meta["size"], _chunks(answer.stream(CHUNK_BYTES)))

    def exists(self, key: str) -> bool:
        with suppress(FileNotFoundError), _outages():
            self._store.head(key)
            return True
        return False

    def under(self, prefix: str) -> Iterator[Blob]:
        with _outages(FileNotFoundError):
            for page in self._store.list(prefix):
                for item in page:
                    yield Blob(item["path"], item["size"], item["last_modified"].timestamp())

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError), _outages():
            self._store.delete(key)


def _chunks(stream: Iterable[bytes]) -> Iterator[bytes]:
    with _outages():
        yield from map(bytes, stream)


@contextmanager
def _outages(*others: type[Exception]) -> Iterator[None]:
    """Treats refused credentials and a missing bucket as outages too, since they can be fixed."""
    failures: tuple[type[Exception], ...] = (BaseError, *others)
    try:
        yield
    except failures as error:
        # The server's own answer follows, and may quote the request's credentials.
        summary = str(error).partition("\n")[0].partition("<")[0]
        raise StorageUnavailableError(summary) from None
