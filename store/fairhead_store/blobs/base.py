"""The interface to blob storage, which holds datasets, models, predictions and caches."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from fairhead.common.cache import Cache
from fairhead_store.blobs.scratch import scratch_folder

CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Blob:
    key: str
    size: int
    modified: float
    """In seconds since the epoch."""


@dataclass(frozen=True)
class Download:
    size: int
    chunks: Iterator[bytes]


class Blobs(ABC):
    """The storage that the API and all workers share. A missing key is a `FileNotFoundError`."""

    def __init__(self, scratch_root: Path) -> None:
        self.scratch_root = scratch_root

    def scratch(self) -> AbstractContextManager[Path]:
        """A temporary folder in which to write files for `put`."""
        return scratch_folder(self.scratch_root)

    def write(self, key: str, chunks: Iterable[bytes] = ()) -> None:
        with self.scratch() as folder:
            with (folder / "file").open("wb") as file:
                file.writelines(chunks)
            self.put(key, folder / "file")

    def check(self) -> None:
        """Raises `StorageUnavailableError` or an `OSError` unless the storage can be used."""
        with self.scratch() as folder:
            (folder / "file").write_bytes(b"ready")

    @abstractmethod
    def put(self, key: str, file: Path) -> None:
        """Moves a file out of a scratch folder. It is whole and durable when this returns."""

    @abstractmethod
    def fetch(self, key: str) -> Path:
        """A local file with the blob's content, to be read only."""

    @abstractmethod
    def stream(self, key: str) -> Download: ...

    @abstractmethod
    def exists(self, key: str) -> bool: ...

    @abstractmethod
    def under(self, prefix: str) -> Iterator[Blob]:
        """Every blob whose key starts with `prefix/`."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Does nothing if there is no such blob."""

    @abstractmethod
    def cache(self, prefix: str) -> AbstractContextManager[Cache]:
        """A job's cache, which marks the blobs under `prefix` as just used."""

    def erase(self, prefix: str) -> None:
        for blob in list(self.under(prefix)):
            self.delete(blob.key)
