"""Finds the metadata table and the images in a zip, without decoding any.

Members are read by position, and never written to disk under their own names.
"""

import posixpath
import re
import sys
import unicodedata
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from fairhead.arrays import Ints
from fairhead.data.refusals import check_files, check_unpacked
from fairhead.data.zips import Member, list_members, unpack
from fairhead.errors import InputError

FILE_NAME = "file_name"
ABSENT = -1
_METADATA = re.compile(
    r"(?i)(^|/)metadata\.(csv|tsv|jsonl|ndjson|parquet|xlsx|xls|ods|npz|json|txt)(\.gz)?$"
)
_MAYBE_NOTES = re.compile(r"(?i)\.(json|txt)$")
_LITTER = re.compile(r"(^|/)(__MACOSX/|\._[^/]*$|\.DS_Store$)")
_NAMED = 5


class Archive:
    """A zip's files, numbered in its own order. It keeps 56 bytes for each, and not the names."""

    def __init__(
        self, path: Path, max_files: int = sys.maxsize, max_unpacked_bytes: int = sys.maxsize
    ) -> None:
        self.path = path
        self.example: str | None = None
        """The name of a file other than the metadata."""
        self._tables: list[str] = []
        fields, keys, unpacked = array("q"), array("q"), 0
        with path.open("rb") as file:
            for count, (written, member) in enumerate(list_members(file), 1):
                check_files(count, max_files)
                name = inner_path(written)
                if member is None or _LITTER.search(name):
                    continue
                unpacked += member.size
                check_unpacked(unpacked, max_unpacked_bytes)
                fields.extend(member)
                keys.append(hash(name))
                self._note(name)
        self._fields = np.asarray(fields).reshape(-1, len(Member._fields))
        self._order = np.argsort(keys, kind="stable")
        self._keys = np.asarray(keys)[self._order]

    def __len__(self) -> int:
        return len(self._fields)

    @property
    def metadata(self) -> str:
        """The path of the metadata table."""
        found = [name for name in self._tables if not _MAYBE_NOTES.search(name)] or self._tables
        if not found:
            raise InputError(
                "missing_metadata",
                "The archive has no metadata.csv, nor a metadata table in another format.",
                hint=f"Add one whose {FILE_NAME} column names each image. "
                "Send a table by itself, not in an archive.",
            )
        if len(found) > 1:
            raise InputError(
                "several_metadata_files",
                f"The archive has more than one metadata table: {', '.join(map(repr, found))}.",
                hint="Join them into one. A split column can keep their rows apart.",
            )
        return found[0]

    def find(self, file_names: Iterable[str | None]) -> Ints:
        """The members that `file_name` values name, from the metadata table's folder."""
        folder = posixpath.dirname(self.metadata)
        return self.locate(posixpath.join(folder, name) if name else "" for name in file_names)

    def locate(self, paths: Iterable[str]) -> Ints:
        """Each path's member, or `ABSENT`. Of two with one name the later counts."""
        keys = np.fromiter((hash(_normal(path)) for path in paths), np.int64)
        if not len(self):
            return np.full(len(keys), ABSENT)
        places = np.searchsorted(self._keys, keys, side="right") - 1
        return np.where(self._keys[places] == keys, self._order[places], ABSENT)

    def member(self, index: int) -> Member:
        return Member(*self._fields[index].tolist())

    def fingerprints(self, indices: Ints) -> Ints:
        """Of the content: its CRC above its size, with the 32nd bit left clear."""
        size, crc = (self._fields[indices, Member._fields.index(name)] for name in ("size", "crc"))
        return np.asarray(crc << 32 | size & 0x7FFFFFFF).view(np.uint64)

    def read(self, index: int, name: str) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            yield from unpack(file, self.member(index), name)

    def _note(self, name: str) -> None:
        if not _METADATA.search(name):
            if self.example is None or _MAYBE_NOTES.search(self.example):
                self.example = name
        elif name not in self._tables:
            # Per-folder notes called metadata.json must not crowd out the table.
            self._tables = sorted([*self._tables, name], key=_is_doubtful)[:_NAMED]


def inner_path(name: str) -> str:
    """A member's name in one spelling. One that points outside the archive is refused."""
    path = _normal(name)
    if path.startswith(("/", "../")) or path == ".." or path[1:3] == ":/":
        raise InputError(
            "unsafe_path",
            f"The archive has a path that leaves its folder: {name[:200]!r}.",
            hint="Pack it again from inside the folder that holds the files.",
        )
    return path


def _normal(name: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", name).replace("\\", "/"))


def _is_doubtful(name: str) -> bool:
    return bool(_MAYBE_NOTES.search(name))
