"""Blobs in a bucket, with a copy on this machine of each that it has needed lately."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from fairhead.cache import Cache
from fairhead_store import keys
from fairhead_store.blobs import Blob, Blobs, Download
from fairhead_store.bucket import Bucket
from fairhead_store.folder_blobs import FolderBlobs
from fairhead_store.shared_cache import SharedCache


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
        self.write(keys.last_use_key(prefix))
        with SharedCache(self._bucket, self.copies, prefix).sharing() as cache:
            yield cache
