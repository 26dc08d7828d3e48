"""Lists, reads and writes zips of millions of files.

`zipfile` keeps some 600 bytes of objects for each member, builds them all before they can be
counted, and unpacks bzip2 and LZMA without a bound. The layout is that of PKWARE's APPNOTE, 4.3.
"""

import shutil
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from stat import S_ISLNK
from typing import IO, NamedTuple

from fairhead.common.errors import InputError
from fairhead.data.refusals import check_files, check_unpacked

_LOCAL = struct.Struct("<4s5H3I2H")
_LISTED = struct.Struct("<4s6H3I5H2I")
_END = struct.Struct("<4s4H2IH")
_END_64 = struct.Struct("<4sQ2H2I4Q")
_LOCATOR = struct.Struct("<4sIQI")
_STORED, _DEFLATED = 0, 8
_ENCRYPTED, _UTF8 = 0x1, 0x800
_SEE_EXTRA = 0xFFFFFFFF
_CHUNK = 1 << 18


class Member(NamedTuple):
    offset: int
    packed: int
    size: int
    crc: int
    method: int


def list_members(file: IO[bytes]) -> Iterator[tuple[str, Member | None]]:
    """Every entry with its name. Folders and symbolic links have no `Member`."""
    try:
        left = _seek_directory(file)
        while left > 0:
            fields = _LISTED.unpack(file.read(_LISTED.size))
            mark, _, _, flags, method, _, _, crc, packed, size = fields[:10]
            name_size, extra_size, comment_size, _, _, attributes, offset = fields[10:]
            if mark != b"PK\1\2":
                raise _unreadable("The zip file")
            rest = file.read(name_size + extra_size + comment_size)
            left -= _LISTED.size + len(rest)
            name = _decode(rest[:name_size])
            if _SEE_EXTRA in (size, packed, offset):
                extra = rest[name_size : name_size + extra_size]
                size, packed, offset = _widen([size, packed, offset], extra)
            if name.endswith(("/", "\\")) or S_ISLNK(attributes >> 16):
                yield name, None
            elif flags & _ENCRYPTED or method not in (_STORED, _DEFLATED):
                raise _unreadable("The zip file")
            else:
                yield name, Member(offset, packed, size, crc, method)
    except struct.error as error:
        raise _unreadable("The zip file") from error


def list_files(path: Path, most_files: int, most_bytes: int) -> Iterator[tuple[str, Member]]:
    """The files alone, as long as the zip stays within the limits."""
    size = 0
    with path.open("rb") as file:
        for count, (name, member) in enumerate(list_members(file), 1):
            check_files(count, most_files)
            if member:
                size += member.size
                check_unpacked(size, most_bytes)
                yield name, member


def extract(path: Path, member: Member, name: str, target: Path) -> Path:
    with path.open("rb") as file, target.open("wb") as copy:
        copy.writelines(unpack(file, member, name))
    return target


def unpack(file: IO[bytes], member: Member, name: str) -> Iterator[bytes]:
    """The content in pieces, and never more of it than the directory declares."""
    size = crc = 0
    try:
        file.seek(member.offset)
        *_, name_size, extra_size = _LOCAL.unpack(file.read(_LOCAL.size))
        file.seek(name_size + extra_size, 1)
        for piece in _pieces(file, member):
            size, crc = size + len(piece), zlib.crc32(piece, crc)
            if size > member.size:
                break
            yield piece
    except (struct.error, zlib.error) as error:
        raise _unreadable(f"{name!r} in the zip") from error
    if (size, crc) != (member.size, member.crc):
        raise _unreadable(f"{name!r} in the zip")


class ZipWriter:
    """Stores members uncompressed, and keeps their directory in the file `spool`."""

    def __init__(self, file: IO[bytes], spool: IO[bytes]) -> None:
        self._file, self._spool, self._count, self._end = file, spool, 0, 0

    def add(self, name: str, pieces: Iterator[bytes]) -> None:
        label, offset, size, crc = name.encode(errors="replace"), self._end, 0, 0
        self._file.seek(offset + _LOCAL.size + len(label) + 20)
        for piece in pieces:
            size, crc = size + self._file.write(piece), zlib.crc32(piece, crc)
        self._end, self._count = self._file.tell(), self._count + 1
        # Every member is dated 1 January 1980, so that the same files give the same zip.
        shared = (45, _UTF8, _STORED, 0, 0x21, crc, _SEE_EXTRA, _SEE_EXTRA, len(label))
        self._file.seek(offset)
        self._file.write(_LOCAL.pack(b"PK\3\4", *shared, 20) + label)
        self._file.write(struct.pack("<2H2Q", 1, 16, size, size))
        self._spool.write(_LISTED.pack(b"PK\1\2", 45, *shared, 28, 0, 0, 0, 0, _SEE_EXTRA) + label)
        self._spool.write(struct.pack("<2H3Q", 1, 24, size, size, offset))

    def finish(self) -> None:
        """Makes the file a whole zip. More members may be added, and then it is called again."""
        size, count = self._spool.tell(), self._count
        self._file.seek(self._end)
        self._spool.seek(0)
        shutil.copyfileobj(self._spool, self._file)
        self._file.write(_END_64.pack(b"PK\6\6", 44, 45, 45, 0, 0, count, count, size, self._end))
        self._file.write(_LOCATOR.pack(b"PK\6\7", 0, self._end + size, 1))
        self._file.write(_END.pack(b"PK\5\6", 0, 0, 0xFFFF, 0xFFFF, _SEE_EXTRA, _SEE_EXTRA, 0))
        self._file.flush()


def _seek_directory(file: IO[bytes]) -> int:
    """Gives the directory's size. It ends where the closing records, and any comment, begin."""
    start = file.seek(max(file.seek(0, 2) - (1 << 17), 0))
    tail = file.read()
    end = tail.rfind(b"PK\5\6", 0, len(tail) - _END.size + 4)
    size: int = _END.unpack_from(tail, max(end, 0))[5]
    wide = end - _LOCATOR.size - _END_64.size
    if wide >= 0 and tail.startswith(b"PK\6\7", end - _LOCATOR.size):
        end, size = wide, _END_64.unpack_from(tail, wide)[8]
    if end < 0 or size > start + end:
        raise _unreadable("The zip file")
    file.seek(start + end - size)
    return size


def _widen(values: list[int], extra: bytes) -> list[int]:
    """Takes the values that need more than 32 bits from the Zip64 field."""
    tag, size = struct.unpack_from("<2H", extra)
    while tag != 1:
        extra = extra[4 + size :]
        tag, size = struct.unpack_from("<2H", extra)
    wide = list(struct.unpack_from(f"<{values.count(_SEE_EXTRA)}Q", extra, 4))
    if max(wide) >> 44:
        raise _unreadable("The zip file")
    return [wide.pop(0) if value == _SEE_EXTRA else value for value in values]


def _pieces(file: IO[bytes], member: Member) -> Iterator[bytes]:
    inflater, left = zlib.decompressobj(-zlib.MAX_WBITS), member.packed
    while not inflater.eof and (chunk := file.read(min(left, _CHUNK))):
        left -= len(chunk)
        if member.method == _STORED:
            yield chunk
            continue
        while not inflater.eof and (piece := inflater.decompress(chunk, _CHUNK)):
            yield piece
            chunk = inflater.unconsumed_tail


def _decode(name: bytes) -> str:
    # The flag for UTF-8 is no guide: macOS writes such names without it.
    try:
        return name.decode()
    except UnicodeError:
        return name.decode("cp437")


def _unreadable(what: str) -> InputError:
    return InputError(
        "corrupt_file",
        f"{what} is damaged, cut short, locked by a password or compressed in an unusual way.",
        hint="Write or send it again, as a plain zip.",
    )
