"""Reads zips of millions of files, and repacks tars as zips so that they allow random access.

The zip's directory (PKWARE's APPNOTE, 4.3) is parsed here, because `zipfile` builds about 600 bytes
of objects for every member before the members can be counted.
"""

import io
import math
import posixpath
import shutil
import struct
import tarfile
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from stat import S_ISLNK
from typing import IO, TYPE_CHECKING, NamedTuple, cast
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipExtFile, ZipFile, ZipInfo

from fairhead.common.errors import InputError

if TYPE_CHECKING:
    from fairhead.common.limits import Limits

_LOCAL_HEADER = struct.Struct("<26x2H")
_DIRECTORY_ENTRY = struct.Struct("<4s4x2H4x3I3H4x2I")
_END_BYTES, _END_64_BYTES, _LOCATOR_BYTES = 22, 56, 20
_ENCRYPTED = 0x1
_SEE_ZIP64 = 0xFFFFFFFF
_CHUNK = 1 << 18
_LONGEST_TAR_NAME = 4096
_LONGEST_TAR_HEADER = 1 << 20
_DAMAGE = (BadZipFile, tarfile.TarError, struct.error, zlib.error, EOFError, ValueError, IndexError)


class Member(NamedTuple):
    offset: int
    packed: int
    size: int
    crc: int
    method: int


def list_files(path: Path, limits: "Limits | None" = None) -> Iterator[tuple[str, Member]]:
    """Lists a zip's files, without folders and symbolic links."""
    count = unpacked = 0
    with path.open("rb") as file, _refusing_damage("The zip file"):
        end = _seek_directory(file)
        while file.tell() < end:
            fields = _DIRECTORY_ENTRY.unpack(file.read(_DIRECTORY_ENTRY.size))
            mark, flags, method, crc, packed, size, *lengths, attributes, offset = fields
            if mark != b"PK\1\2":
                raise BadZipFile
            written, extra, _comment = map(file.read, lengths)
            if _SEE_ZIP64 in (size, packed, offset):
                size, packed, offset = _read_zip64([size, packed, offset], extra)
            count, unpacked = count + 1, unpacked + size
            if limits:
                limits.check("max_archive_files", count)
                limits.check("max_unpacked_bytes", unpacked)
            if written.endswith((b"/", b"\\")) or S_ISLNK(attributes >> 16):
                continue
            # `zipfile` would unpack bzip2 and LZMA without a bound.
            if flags & _ENCRYPTED or method not in (ZIP_STORED, ZIP_DEFLATED):
                raise BadZipFile
            yield _decode(written), Member(offset, packed, size, crc, method)


def unpack(path: Path, member: Member, name: str) -> Iterator[bytes]:
    """Gives a member's content in chunks, and checks its size and CRC."""
    entry = ZipInfo()
    entry.compress_size, entry.CRC, entry.compress_type = member.packed, member.crc, member.method
    entry.file_size = member.size + 1  # One byte more reveals a member that is larger than it says.
    with path.open("rb") as file, _refusing_damage(f"{name!r} in the zip"):
        file.seek(member.offset)
        file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
        content, size = ZipExtFile(file, "r", entry), 0
        while chunk := content.read(_CHUNK):
            size += len(chunk)
            yield chunk
        if size != member.size:
            raise BadZipFile


def extract(path: Path, member: Member, name: str, target: Path) -> Path:
    with target.open("wb") as copy:
        copy.writelines(unpack(path, member, name))
    return target


def repack_tar(source: Path, target: Path, limits: "Limits") -> None:
    """Keeps files and their hard links. Symbolic links and devices are left out."""
    places: dict[str, tuple[int, int]] = {}
    count = unpacked = 0
    with (
        _refusing_damage("The tar file"),
        _BudgetedReader(io.FileIO(source)) as file,
        tarfile.open(fileobj=file, mode="r:", encoding="utf-8", errors="replace") as tar,
        ZipFile(target, "w") as archive,
    ):
        while entry := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]
            if entry.size < 0 or max(len(entry.name), len(entry.linkname)) > _LONGEST_TAR_NAME:
                raise tarfile.ReadError
            if entry.islnk() and (place := places.get(normal_path(entry.linkname))):
                entry.type, (entry.offset_data, entry.size) = tarfile.REGTYPE, place
            name, count, unpacked = inner_path(entry.name), count + 1, unpacked + entry.size
            limits.check("max_archive_files", count)
            limits.check("max_unpacked_bytes", unpacked)
            if entry.isreg():
                if not entry.issparse():
                    places[name] = entry.offset_data, entry.size
                file.budget = math.inf
                with archive.open(ZipInfo(name), "w", force_zip64=True) as copy:
                    shutil.copyfileobj(cast(IO[bytes], tar.extractfile(entry)), copy, _CHUNK)
            file.budget = _LONGEST_TAR_HEADER
        # `tarfile` takes a damaged header for the end of the archive.
        while rest := file.read1(_CHUNK):
            if rest.strip(b"\0"):
                raise tarfile.ReadError


def inner_path(name: str) -> str:
    """Normalises a member's name, and refuses one that points outside the archive."""
    path = normal_path(name)
    if path.startswith(("/", "../")) or path == ".." or path[1:3] == ":/":
        raise InputError(
            "unsafe_path",
            f"The archive has a path that leaves its folder: {name[:200]!r}.",
            hint="Pack it again from inside the folder that holds the files.",
        )
    return path


def normal_path(name: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", name).replace("\\", "/"))


class _BudgetedReader(io.BufferedReader):
    """Stops `tarfile` from reading an extended header whole, whatever size it claims."""

    budget: float = _LONGEST_TAR_HEADER

    def read(self, size: int | None = -1) -> bytes:
        self.budget -= math.inf if size is None or size < 0 else size
        if self.budget < 0:
            raise tarfile.ReadError
        return super().read(size)


def _seek_directory(file: IO[bytes]) -> int:
    """Moves to the start of the directory, and returns where it ends."""
    start = file.seek(max(file.seek(0, io.SEEK_END) - (1 << 17), 0))
    tail = file.read()
    end = tail.rindex(b"PK\5\6", 0, len(tail) - _END_BYTES + 4)
    (size,) = struct.unpack_from("<12xI", tail, end)
    wide = end - _LOCATOR_BYTES - _END_64_BYTES
    if wide >= 0 and tail.startswith(b"PK\6\7", end - _LOCATOR_BYTES):
        end, (size,) = wide, struct.unpack_from("<40xQ", tail, wide)
    if size > start + end:
        raise BadZipFile
    file.seek(start + end - size)
    return start + end


def _read_zip64(values: list[int], extra: bytes) -> list[int]:
    """Takes the values that need more than 32 bits from the Zip64 field."""
    while not extra.startswith(b"\1\0"):
        extra = extra[4 + struct.unpack_from("<2xH", extra)[0] :]
    wide = list(struct.unpack_from(f"<4x{values.count(_SEE_ZIP64)}Q", extra))
    if max(wide) >> 44:
        raise BadZipFile
    return [wide.pop(0) if value == _SEE_ZIP64 else value for value in values]


def _decode(name: bytes) -> str:
    # The flag for UTF-8 is no guide: macOS writes such names without it.
    try:
        return name.decode()
    except UnicodeError:
        return name.decode("cp437")


@contextmanager
def _refusing_damage(what: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (*_DAMAGE, RecursionError) as error:
        raise InputError(
            "corrupt_file",
            f"{what} is damaged, cut short, locked by a password or compressed in an unusual way.",
            hint="Write or send it again, as a plain zip.",
        ) from error
