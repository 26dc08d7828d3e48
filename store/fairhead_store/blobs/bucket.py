"""Blobs in an S3 bucket. Recently used ones are also kept on the local disk."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self
from weakref import WeakValueDictionary

from fairhead.common.cache import Cache
from fairhead_store.blobs import paths
from fairhead_store.blobs.base import Blob, Blobs, Download
from fairhead_store.blobs.folder import FolderBlobs
from fairhead_store.blobs.s3_client import Bucket
from fairhead_store.errors import StorageUnavailableError
from fairhead_store.periodic import repeating

_SHARE_SECONDS = 0.5
_CHECKPOINT = "checkpoint"
_NOT_SHARED = ("pixels", "activations")  # They are larger than the archive that they come from.
_Version = tuple[int, int]


class BucketBlobs(Blobs):
    def __init__(self, url: str, copies_folder: Path) -> None:
        self.copies = FolderBlobs(copies_folder)
        super().__init__(self.copies.scratch_root)
        self._bucket = Bucket(url)
        self._fetching: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()

    def check(self) -> None:
        super().check()
        list(self._bucket.under("none"))

    def put(self, key: str, file: Path) -> None:
        with file.open("rb") as content:
            self._bucket.upload(key, content, file.stat().st_size)
        self.copies.put(key, file)

    def fetch(self, key: str) -> Path:
        copy = self.copies.folder / key
        with self._fetching.setdefault(key, threading.Lock()):
            with suppress(FileNotFoundError):
                os.utime(copy)  # Eviction goes by this time.
                return copy
            self.copies.write(key, self._bucket.download(key).chunks)
        return copy

    def stream(self, key: str) -> Download:
        return self._bucket.download(key)

    def exists(self, key: str) -> bool:
        return self._bucket.exists(key)

    def under(self, prefix: str) -> Iterator[Blob]:
        return self._bucket.under(prefix)

    def delete(self, key: str) -> None:
        self.copies.delete(key)
        self._bucket.delete(key)

    @contextmanager
    def cache(self, prefix: str) -> Iterator[Cache]:
        self.write(paths.last_use_key(prefix))
        with SharedCache(self._bucket, self.copies, prefix).sharing() as cache:
            yield cache


class SharedCache(Cache):
    def __init__(self, bucket: Bucket, copies: FolderBlobs, prefix: str) -> None:
        super().__init__(copies.folder / prefix)
        self._bucket, self._copies, self._prefix = bucket, copies, prefix
        self._shared: dict[str, _Version | None] = {}
        """For each file that the job has asked for, the version that the bucket holds."""

    def entry(self, file_name: str) -> Path:
        if file_name not in self._shared and not file_name.startswith(_NOT_SHARED):
            self._shared[file_name] = self._download(file_name)
        return super().entry(file_name)

    def names(self, start: str) -> list[str]:
        shared = (Path(blob.key).name for blob in self._bucket.under(self._prefix))
        return sorted({*super().names(start), *(n for n in shared if n.startswith(start))})

    @contextmanager
    def sharing(self) -> Iterator[Self]:
        """Uploads in the background, so that neither a slow bucket nor an outage holds training."""
        with repeating("Sharing the cache", _SHARE_SECONDS, self._share, grace_seconds=None):
            yield self
        with suppress(StorageUnavailableError):
            self._share()

    def _download(self, name: str) -> _Version | None:
        key, path = f"{self._prefix}/{name}", self.folder / name
        with suppress(FileNotFoundError):
            # Another machine may have trained on since this one's checkpoint.
            if name.startswith(_CHECKPOINT) or not path.exists():
                self._copies.write(key, self._bucket.download(key).chunks)
            elif not self._bucket.exists(key):
                return None
            return _version(path.stat())
        return None

    def _share(self) -> None:
        gone = []
        for name, shared in self._shared.copy().items():
            try:
                with (self.folder / name).open("rb") as file:
                    status = os.fstat(file.fileno())
                    if _version(status) != shared:
                        self._bucket.upload(f"{self._prefix}/{name}", file, status.st_size)
                        self._shared[name] = _version(status)
            except FileNotFoundError:
                gone += [name] if shared else []
        # Last, so that a checkpoint stays until the finished weights have taken its place.
        for name in gone:
            self._bucket.delete(f"{self._prefix}/{name}")
            self._shared[name] = None


def _version(status: os.stat_result) -> _Version:
    return status.st_ino, status.st_mtime_ns
