"""Temporary folders that are removed even when their process is killed.

Each has a lock file beside it. The system releases the lock when the process ends.
"""

import fcntl
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

_LOCKING_SECONDS = 60


@contextmanager
def scratch_folder(root: Path) -> Iterator[Path]:
    root.mkdir(parents=True, exist_ok=True)
    folder = root / uuid4().hex
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            folder.mkdir()
            yield folder
        finally:
            _remove(folder)


def remove_abandoned_scratch(root: Path) -> None:
    for folder in {path.with_suffix("") for path in root.glob("*")}:
        with suppress(FileNotFoundError, BlockingIOError):
            lock_path = folder.with_suffix(".lock")
            # A lock with no folder yet may be about to be taken.
            if folder.exists() or time.time() - lock_path.stat().st_mtime > _LOCKING_SECONDS:
                with lock_path.open("a") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove(folder)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.with_suffix(".lock").unlink(missing_ok=True)
