"""Repacks a tar as a zip, whose members can be read in any order."""

import tarfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, cast

from fairhead.common.errors import InputError
from fairhead.common.limits import Limits
from fairhead.data.archive import ABSENT, Archive, inner_path
from fairhead.data.readers.streams import open_unpacked
from fairhead.data.readers.zips import ZipWriter
from fairhead.data.refusals import check_files, check_unpacked, corrupt

_CHUNK = 1 << 18
_LONGEST_NAME = 4096
_LONGEST_HEADER = 1 << 20


def repack(source: Path, target: Path, limits: Limits) -> None:
    """Keeps files and their hard links. Symbolic links and devices are left out."""
    links: list[tuple[str, str]] = []
    unpacked = 0
    with target.open("wb") as file, TemporaryFile(dir=target.parent) as spool:
        writer = ZipWriter(file, spool)
        try:
            for count, (entry, content) in enumerate(_entries(source, limits), 1):
                check_files(count, limits.max_archive_files)
                name = inner_path(entry.name)
                if content is not None:
                    # A sparse file is larger than the bytes that it takes in the tar.
                    unpacked += entry.size
                    check_unpacked(unpacked, limits.max_unpacked_bytes)
                    writer.add(name, iter(partial(content.read, _CHUNK), b""))
                elif entry.islnk():
                    links.append((name, entry.linkname))
        except tarfile.TarError as error:
            raise corrupt("tar") from error
        writer.finish()
        if links:
            archive = Archive(target)
            for (name, _), index in zip(links, archive.locate(to for _, to in links), strict=True):
                if index != ABSENT:
                    unpacked += archive.member(index).size
                    check_unpacked(unpacked, limits.max_unpacked_bytes)
                    writer.add(name, archive.read(index, name))
            writer.finish()


class _Guard:
    """A stream for `tarfile`, which reads an extended header whole, whatever size it claims."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._position = stream, 0
        self.allowance = _LONGEST_HEADER

    def read(self, size: int) -> bytes:
        self.allowance -= size
        if self.allowance < 0:
            raise tarfile.ReadError("header too long")
        content = self._stream.read(size)
        self._position += len(content)
        return content

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        """Forwards only, which is all that reading the members in order takes."""
        if position < self._position:
            raise tarfile.ReadError("negative size")
        while (gap := position - self._position) and self.read(min(gap, _CHUNK)):
            pass

    def seekable(self) -> bool:
        return True


def _entries(source: Path, limits: Limits) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    with open_unpacked(source, limits) as stream:
        guard = _Guard(stream)
        try:
            with tarfile.open(fileobj=cast(IO[bytes], guard), mode="r:", encoding="utf-8") as tar:
                while entry := tar.next():
                    tar.members.clear()  # type: ignore[attr-defined]
                    if max(len(entry.name), len(entry.linkname)) > _LONGEST_NAME:
                        raise tarfile.ReadError("name too long")
                    guard.allowance += entry.size
                    yield entry, tar.extractfile(entry) if entry.isreg() else None
                    guard.allowance = _LONGEST_HEADER
        except InputError:
            raise
        except (ValueError, IndexError, RecursionError) as error:
            raise tarfile.ReadError("bad header") from error
        # `tarfile` takes a damaged header for the end. This also checks the compression's sum.
        while rest := stream.read(_CHUNK):
            if rest.strip(b"\0"):
                raise tarfile.ReadError("data after the end")
