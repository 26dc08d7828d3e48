"""Blobs as the files of a folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fairhead.common.cache import Cache
from fairhead_store.blobs import paths
from fairhead_store.blobs.base import CHUNK_BYTES, Blob, Blobs, Download


class FolderBlobs(Blobs):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "scratch")
        self.folder = folder

    def put(self, key: str, file: Path) -> None:
        target = self.folder / key
        # The collector takes a blob's age from this time.
        os.utime(file)
        _sync(file)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)
        for parent in Path(key).parents:
            with suppress(FileNotFoundError):  # It has been erased already.
                _sync(self.folder / parent)

    def fetch(self, key: str) -> Path:
        (self.folder / key).stat()
        return self.folder / key

    def stream(self, key: str) -> Download:
        file = (self.folder / key).open("rb")
        return Download(os.fstat(file.fileno()).st_size, _chunks(file))

    def exists(self, key: str) -> bool:
        return (self.folder / key).is_file()

    def under(self, prefix: str) -> Iterator[Blob]:
        for parent, _, names in os.walk(self.folder / prefix, onerror=_raise_unless_missing):
            for path in (Path(parent, name) for name in names):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    key = path.relative_to(self.folder).as_posix()
                    yield Blob(key, status.st_size, status.st_mtime)

    def delete(self, key: str) -> None:
        (self.folder / key).unlink(missing_ok=True)
        with suppress(OSError):  # At the first folder that is not empty.
            for parent in Path(key).parents[:-2]:
                (self.folder / parent).rmdir()

    @contextmanager
    def cache(self, prefix: str) -> Iterator[Cache]:
        self.write(paths.last_use_key(prefix))
        yield Cache(self.folder / prefix)


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def _raise_unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
