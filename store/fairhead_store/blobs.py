"""Files too large for the database, under keys that Fairhead makes up."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from fairhead_store.settings import Settings

_DIGEST_CHARS = 24


class Blobs:
    """A folder that the API and all workers share."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder in which to write files for `put`."""
        parent = self._folder / "scratch"
        parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def put(self, key: str, file: Path) -> None:
        """Moves a file out of a scratch folder. It is whole and on disk when this returns."""
        target = self._folder / key
        target.parent.mkdir(parents=True, exist_ok=True)
        _sync(file)
        file.replace(target)
        for parent in Path(key).parents:
            _sync(self._folder / parent)

    def fetch(self, key: str) -> Path:
        """A local file with the blob's content, to be read only."""
        return self._folder / key

    def erase(self, prefix: str) -> None:
        """Erases every blob whose key starts with `prefix/`."""
        with suppress(FileNotFoundError):
            shutil.rmtree(self._folder / prefix)

    def cache_folder(self, digests: Iterable[str]) -> Path:
        """Where jobs on these datasets keep work. It names each, so that any can erase it."""
        folder = self._folder / "cache" / "-".join(digest[:_DIGEST_CHARS] for digest in digests)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def erase_caches(self, digest: str) -> None:
        for folder in (self._folder / "cache").glob(f"*{digest[:_DIGEST_CHARS]}*"):
            self.erase(f"cache/{folder.name}")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def open_blobs(settings: Settings) -> Blobs:
    return Blobs(settings.storage_folder)
