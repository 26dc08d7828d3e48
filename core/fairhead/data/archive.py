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

from fairhead.common.arrays import Ints
from fairhead.common.errors import InputError
from fairhead.data.readers.zips import Member, list_files, unpack

FILE_NAME = "file_name"
ABSENT = -1
_ENDING = r"\.(csv|tsv|jsonl|ndjson|parquet|xlsx|xls|ods|npz|json|txt)(\.gz)?$"
_METADATA = re.compile(rf"(?i)(^|/)metadata{_ENDING}")
_SPLIT_TABLE = re.compile(
    rf"(?i)(?:^|/)(?:metadata[-_.])?(train|validation|valid|val|test)(?:[-_./]metadata)?{_ENDING}"
)
_MAYBE_NOTES = re.compile(r"(?i)\.(json|txt)$")
LITTER = re.compile(r"(^|/)(__MACOSX/|\._[^/]*$|\.DS_Store$)")
_MOST_TABLES = 12


class Archive:
    """A zip's files, numbered in its own order. It keeps 56 bytes for each, and not the names."""

    def __init__(
        self, path: Path, max_files: int = sys.maxsize, max_unpacked_bytes: int = sys.maxsize
    ) -> None:
        self.path = path
        self.example: str | None = None
        """The name of a file other than the metadata."""
        self._tables: list[str] = []
        fields, keys = array("q"), array("q")
        for written, member in list_files(path, max_files, max_unpacked_bytes):
            if not LITTER.search(name := inner_path(written)):
                fields.extend(member)
                keys.append(hash(name))
                self._note(name)
        self._fields = np.asarray(fields).reshape(-1, len(Member._fields))
        self._order = np.argsort(keys, kind="stable")
        self._keys = np.asarray(keys)[self._order]

    def __len__(self) -> int:
        return len(self._fields)

    @property
    def tables(self) -> dict[str, str | None]:
        """The path of the one metadata table, or the path of each split's with the split's name."""
        named = [name for name in self._tables if _METADATA.search(name)] or self._tables
        found = [name for name in named if not _MAYBE_NOTES.search(name)] or named
        if len(found) == 1 and _METADATA.search(found[0]):
            return {found[0]: None}
        splits = {name: match[1].lower() for name in found if (match := _SPLIT_TABLE.search(name))}
        if len(found) == len(set(splits.values())) > 1 and self.example:
            return dict(splits)
        if len(found) > 1:
            raise InputError(
                "several_metadata_files",
                f"The archive has more than one metadata table: {', '.join(map(repr, found))}.",
                hint="Join them into one, or put each in a folder named after its split.",
            )
        raise InputError(
            "missing_metadata",
            "The archive has no metadata.csv, nor a metadata table in another format.",
            hint=f"Add one whose {FILE_NAME} column names each image. "
            "A table without images must be the archive's only file.",
        )

    @property
    def folder(self) -> str:
        """Where `file_name` paths start: the folder that holds the metadata tables."""
        return posixpath.commonpath(map(posixpath.dirname, self.tables))

    def find(self, file_names: Iterable[str | None]) -> Ints:
        """The members that `file_name` values name."""
        folder = self.folder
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
        if not (_METADATA.search(name) or _SPLIT_TABLE.search(name)):
            if self.example is None or _MAYBE_NOTES.search(self.example):
                self.example = name
        elif name not in self._tables:
            # Per-folder notes called metadata.json must not crowd out the table.
            self._tables = sorted([*self._tables, name], key=_is_doubtful)[:_MOST_TABLES]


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


def _is_doubtful(name: str) -> tuple[bool, bool]:
    return not _METADATA.search(name), bool(_MAYBE_NOTES.search(name))
