"""Opens a file that may be compressed, as bytes or as text, and opens DuckDB to parse it."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import duckdb

from fairhead.common.errors import InputError
from fairhead.common.limits import Limits
from fairhead.data.columns import ReadContext
from fairhead.data.refusals import check_unpacked, corrupt

_COMPRESSIONS: dict[str, tuple[bytes, Callable[[Path], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh\d1AY", bz2.open),
    "xz": (rb"\xfd7zXZ", lzma.open),
}


def compression(source: Path) -> str | None:
    try:
        with source.open("rb") as file:
            start = file.read(8)
    except (FileNotFoundError, IsADirectoryError) as error:
        raise InputError(
            "file_not_found", f"There is no file {source.name!r}.", hint="Check the path."
        ) from error
    return next((name for name, (mark, _) in _COMPRESSIONS.items() if re.match(mark, start)), None)


def open_unpacked(source: Path, limits: Limits) -> IO[bytes]:
    if kind := compression(source):
        return io.BufferedReader(_Unpacking(source, kind, limits.max_unpacked_bytes), 1 << 16)
    return source.open("rb")


@contextmanager
def decoded(source: Path, context: ReadContext) -> Iterator[IO[str]]:
    """With `\\n` for every kind of line ending."""
    encoding = context.options.encoding
    try:
        with io.TextIOWrapper(open_unpacked(source, context.limits), encoding=encoding) as text:
            yield text
    except UnicodeError as error:
        raise not_text(encoding) from error


def connect() -> duckdb.DuckDBPyConnection:
    """On one thread, which keeps the rows in order and the memory small."""
    return duckdb.connect(
        config={"threads": 1, "temp_directory": "", "autoinstall_known_extensions": False}
    )


def not_text(encoding: str, detail: str = "") -> InputError:
    return InputError(
        "wrong_encoding",
        f"The file is not {encoding.upper()} text{detail}.",
        field="encoding",
        hint='Save it as UTF-8, or set the option encoding. Excel writes "CSV" as cp1252 in '
        'western Europe and the Americas, and "Unicode Text" as utf-16.',
    )


class _Unpacking(io.RawIOBase):
    """Counts the bytes that come out, since the size that a file declares proves nothing."""

    def __init__(self, source: Path, kind: str, most: int) -> None:
        self._stream = _COMPRESSIONS[kind][1](source)
        self._kind, self._most, self._size = kind, most, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count: int = self._stream.readinto(buffer)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if getattr(error, "errno", None):
                raise  # The disk's fault, not the file's.
            raise corrupt(self._kind) from error
        self._size += count
        check_unpacked(self._size, self._most)
        return count

    def close(self) -> None:
        self._stream.close()
        super().close()
