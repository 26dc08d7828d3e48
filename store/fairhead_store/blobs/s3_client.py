"""An S3 bucket through obstore. The usual `AWS_*` variables give its endpoint and credentials."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, BinaryIO

from obstore.exceptions import BaseError
from obstore.store import S3Store

from fairhead_store.blobs.aws_settings import AwsSettings, read_aws_settings
from fairhead_store.blobs.base import CHUNK_BYTES, Blob, Download
from fairhead_store.errors import StorageUnavailableError

if TYPE_CHECKING:
    from obstore import GetResult

_PART_BYTES = 8 * 2**20
_MOST_PARTS = 9000  # S3 takes 10,000.
_PARTS_AT_ONCE = 4
_SILENCE = timedelta(seconds=30)
_BYTES_PER_SILENCE = 2 * 2**20
"""The slowest upload that is waited for sends this much in each `_SILENCE`: 70 kB a second."""
_LONGEST_RETRYING = timedelta(minutes=4)  # A retry reuses its signature, which expires.
# obstore gives a status only in its message. 408 and 429 ask for another try.
_REFUSED = re.compile(r"status code: (?!408|429)([34]\d\d)|Received redirect without LOCATION")


class BucketRefusedError(StorageUnavailableError):
    """The server answers, but will not do this until its settings or the service's change."""

    def __init__(self, summary: str, status: int) -> None:
        super().__init__(summary)
        self.status = status


class Bucket:
    def __init__(self, url: str) -> None:
        self._url = url
        self._stores: dict[int, S3Store] = {}

    def upload(self, key: str, file: BinaryIO, size: int) -> None:
        part_bytes = max(_PART_BYTES, size // _MOST_PARTS)
        with _outages(FileNotFoundError):
            store = self._store(sending_bytes=min(size, _PARTS_AT_ONCE * part_bytes))
            store.put(key, file, chunk_size=part_bytes, max_concurrency=_PARTS_AT_ONCE)

    def download(self, key: str) -> Download:
        with _outages():
            answer = self._store().get(key)
        return Download(answer.meta["size"], self._resuming(key, answer))

    def exists(self, key: str) -> bool:
        with suppress(FileNotFoundError), _outages():
            self._store().head(key)
            return True
        return False

    def under(self, prefix: str) -> Iterator[Blob]:
        with _outages(FileNotFoundError):
            for page in self._store().list(prefix):
                for item in page:
                    yield Blob(item["path"], item["size"], item["last_modified"].timestamp())

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError), _outages():
            self._store().delete(key)

    def _resuming(self, key: str, answer: "GetResult") -> Iterator[bytes]:
        """Asks for the rest after each break, for as long as that brings more of the same file.

        obstore does so too, but only within `retry_timeout` of the download's start.
        """
        size, version = answer.meta["size"], answer.meta["e_tag"]
        received, broke_at = 0, None
        with _outages():
            while received < size:
                try:
                    for chunk in answer.stream(CHUNK_BYTES):
                        received += len(chunk)
                        yield bytes(chunk)
                    return
                except BaseError:
                    if received == broke_at or not version:
                        raise
                broke_at = received
                answer = self._store().get(
                    key, options={"range": (received, size), "if_match": version}
                )

    def _store(self, sending_bytes: int = 0) -> S3Store:
        """The read timeout also runs while a request is sent, so it must grow with the request."""
        # A power of two, so that a few clients serve all sizes.
        patience = 1 << (sending_bytes // (_BYTES_PER_SILENCE + 1)).bit_length()
        if patience not in self._stores:
            silence = patience * _SILENCE
            self._stores[patience] = S3Store.from_url(
                self._url,
                config=self._aws.config,
                credential_provider=self._aws.credential_provider,
                client_options={
                    **self._aws.client_options,
                    # `timeout` covers a whole transfer, so `read_timeout` ends a stalled one.
                    "timeout": "1d",
                    "read_timeout": silence,
                },
                retry_config={
                    "max_retries": 5,
                    "retry_timeout": min(silence / 3, _LONGEST_RETRYING),
                },
            )
        return self._stores[patience]

    @cached_property
    def _aws(self) -> AwsSettings:
        return read_aws_settings()


@contextmanager
def _outages(*others: type[Exception]) -> Iterator[None]:
    """Treats refused credentials and a missing bucket as outages too, since they can be fixed."""
    failures: tuple[type[Exception], ...] = (BaseError, *others)
    try:
        yield
    except failures as error:
        # The server's own answer follows, and may quote the request's credentials.
        summary = str(error).partition("\n")[0].partition("<")[0]
        if refusal := _REFUSED.search(summary):
            raise BucketRefusedError(summary, int(refusal[1] or 301)) from None
        raise StorageUnavailableError(summary) from None
