"""Finds the metadata table and the images in a zip, without decoding any."""

import posixpath
import unicodedata
import weakref
import zlib
from collections.abc import Iterable
from lzma import LZMAError
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

from fairhead.errors import InputError

METADATA = "metadata.csv"
FILE_NAME = "file_name"
_LARGEST_MEMBER = 1 << 30
# What zipfile raises for damage, a password or an unknown compression method.
_ZIP_ERRORS = (BadZipFile, EOFError, LZMAError, OSError, RuntimeError, ValueError, zlib.error)


class Archive:
    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        weakref.finalize(self, self._file.close)
        try:
            self._zip = ZipFile(self._file)
        except _ZIP_ERRORS as error:
            raise _unreadable("The zip file") from error
        self._members = {
            name: member
            for member in self._zip.infolist()
            if not member.filename.endswith("/")
            and not _is_litter(name := _normal(_member_name(member)))
        }
        metadata = _find_metadata(self._members)
        self.metadata = self._members[metadata]
        self._folder = posixpath.dirname(metadata)

    def read(self, member: ZipInfo) -> bytes:
        if member.file_size > _LARGEST_MEMBER:
            raise InputError(
                "file_too_large",
                f"{member.filename!r} in the zip is over 1 GiB when unpacked.",
                hint="Make it smaller.",
            )
        try:
            return self._zip.read(member)
        except _ZIP_ERRORS as error:
            raise _unreadable(f"{member.filename!r} in the zip") from error

    def find(self, file_names: Iterable[str | None]) -> list[ZipInfo]:
        """The members that `file_name` values name, relative to the metadata table."""
        members, missing = [], []
        for row, name in enumerate(file_names):
            if name is None:
                raise InputError(
                    "missing_image",
                    f"Row {row} of {METADATA} has no {FILE_NAME}.",
                    hint="Name its image, or remove the row.",
                )
            if member := self._members.get(_normal(posixpath.join(self._folder, name))):
                members.append(member)
            else:
                missing.append(name)
        if missing:
            more = f" and {len(missing) - 5:,} more" if len(missing) > 5 else ""
            raise InputError(
                "missing_image",
                f"{METADATA} lists {', '.join(map(repr, missing[:5]))}{more}, which the zip lacks.",
                hint=f"Each {FILE_NAME} is a path from the folder that holds {METADATA}.",
            )
        return members


def _unreadable(what: str) -> InputError:
    return InputError(
        "corrupt_file",
        f"{what} is damaged, cut short, locked by a password or compressed in an unusual way.",
        hint="Write or send it again, as a plain zip.",
    )


def _member_name(member: ZipInfo) -> str:
    # macOS writes UTF-8 names without the flag that says so, and zipfile then assumes CP437.
    if member.flag_bits & 0x800 or member.filename.isascii():
        return member.filename
    try:
        return member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename


def _normal(name: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", name).replace("\\", "/"))


def _is_litter(name: str) -> bool:
    return "__MACOSX/" in name or posixpath.basename(name).startswith("._")


def _find_metadata(members: dict[str, ZipInfo]) -> str:
    found = [name for name in members if posixpath.basename(name).lower() == METADATA]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(
            "several_metadata_files",
            f"The zip has more than one {METADATA}: {', '.join(map(repr, found[:5]))}.",
            hint="Join them into one. A split column can keep their rows apart.",
        )
    is_workbook = "xl/workbook.xml" in members or "content.xml" in members
    if is_workbook or (members and all(name.endswith(".npy") for name in members)):
        raise InputError(
            "unsupported_format",
            f"The file is {'a spreadsheet workbook' if is_workbook else 'a NumPy archive'}, "
            "which cannot be read here.",
            hint="Save it as CSV or Parquet.",
        )
    raise InputError(
        "missing_metadata",
        f"The zip has no {METADATA}.",
        hint=f"Add one whose {FILE_NAME} column names each image. Send a table without zipping it.",
    )
