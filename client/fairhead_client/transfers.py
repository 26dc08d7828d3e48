"""Streams files to and from the service."""

import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from fairhead.common.errors import InputError
from fairhead.common.installation import is_full_install
from fairhead_client.errors import FairheadError
from fairhead_client.rows import as_rows

AnyPath = str | os.PathLike[str]
OnBytes = Callable[[int, int], None]
"""Takes the bytes sent so far and in all. A retry starts again from 0."""

_CHUNK_BYTES = 2**20


class Upload:
    """A file that reports its progress as it is read."""

    def __init__(self, name: str, file: IO[bytes], on_progress: OnBytes | None) -> None:
        # A name from the file system need not be valid UTF-8.
        self.name = name.encode(errors="replace").decode()
        self.size = file.seek(0, os.SEEK_END)
        self._file = file
        self._on_progress = on_progress or (lambda sent, size: None)

    def fileno(self) -> int:
        return self._file.fileno()

    def seek(self, offset: int) -> int:
        return self._file.seek(offset)

    def read(self, size: int) -> bytes:
        sent = self._file.tell()
        self._on_progress(sent, self.size)
        chunk = self._file.read(size)
        if os.fstat(self.fileno()).st_size != self.size:
            detail = f"{self.name!r} changed while it was being sent."
            raise FairheadError("file_changed", detail, hint="Send it once it is complete.")
        return chunk


@dataclass(frozen=True)
class Chunks:
    """An upload as a request body. Each iteration starts at the beginning, as a retry must."""

    upload: Upload

    def __iter__(self) -> Iterator[bytes]:
        self.upload.seek(0)
        return iter(lambda: self.upload.read(_CHUNK_BYTES), b"")


@contextmanager
def open_upload(data: Any, name: str | None, on_progress: OnBytes | None) -> Iterator[Upload]:
    """Opens a path for upload. A table in memory is first written to a temporary file."""
    if not isinstance(data, str | os.PathLike):
        write, ending = (_write_parquet, "parquet") if is_full_install() else (_write_json, "jsonl")
        with TemporaryFile() as table:
            write(data, table)
            yield Upload(name or f"table.{ending}", table, on_progress)
        return
    name = name or Path(data).name
    with Path(data).open("rb") as file:
        if file.seekable():
            yield Upload(name, file, on_progress)
            return
        # A pipe can be read only once, which a retry would turn into a shorter table.
        with TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            yield Upload(name, copy, on_progress)


def image_part(image: AnyPath | bytes) -> tuple[str, bytes]:
    """A name and the content, for one part of a form."""
    if isinstance(image, bytes):
        return "image", image
    return Path(image).name.encode(errors="replace").decode(), Path(image).read_bytes()


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Yields a temporary file that replaces `path` on success, and is removed on failure."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.parent / f".{secrets.token_hex(8)}.part"
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write_json(data: Any, file: IO[bytes]) -> None:
    """Arrow alone is larger than the light client may be."""
    file.writelines(json.dumps(row).encode() + b"\n" for row in as_rows(data))


def _write_parquet(data: Any, file: IO[bytes]) -> None:
    # Arrow takes longer to import than all the rest of the client.
    import pyarrow.parquet as pq

    from fairhead.data.tables import as_table

    try:
        pq.write_table(as_table(data), file)
    except InputError as error:
        raise FairheadError(error.code, error.message, error.field, error.hint) from error
