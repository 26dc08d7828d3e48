"""Finds the metadata table and the images in a zip, without decoding any.

Members are read by position, and never written to disk under their own names.
"""

import posixpath
import re
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fairhead.common.arrays import Ints
from fairhead.common.errors import InputError
from fairhead.data.readers.zips import Member, inner_path, list_files, normal_path, unpack

if TYPE_CHECKING:
    from fairhead.common.limits import Limits

FILE_NAME = "file_name"
ABSENT = -1
_ENDING = r"\.(csv|tsv|jsonl|ndjson|parquet|xlsx|xls|ods|npz|json|txt)(\.gz)?$"
_METADATA = re.compile(rf"(?i)(^|/)metadata{_ENDING}")
_SPLITS = {name: name for name in ("train", "validation", "valid", "val", "test")}
_SPLITS |= {"training": "train", "dev": "validation", "testing": "test"}
_SPLIT_TABLE = re.compile(
    rf"(?ai)(?:^|/)(?:metadata[-_.])?({'|'.join(_SPLITS)})(?:[-_./]metadata)?{_ENDING}"
)
_MAYBE_NOTES = re.compile(r"(?i)\.(json|txt)$")
SYSTEM_FILES = re.compile(r"(^|/)(__MACOSX/|\._[^/]*$|\.DS_Store$)")
_MOST_TABLES = 12


class Archive:
    """An index of a zip's files. To save memory it keeps a hash of each name, not the name."""

    def __init__(self, path: Path, limits: "Limits | None" = None) -> None:
        self.path = path
        self.example: str | None = None
        """The name of a file other than the metadata."""
        self._tables: list[str] = []
        fields, keys = array("q"), array("q")
        for written, member in list_files(path, limits):
            if not SYSTEM_FILES.search(name := inner_path(written)):
                fields.extend(member)
                keys.append(hash(name))
                self._classify(name)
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
        splits = {n: _SPLITS[m[1].lower()] for n in found if (m := _SPLIT_TABLE.search(n))}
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
        """Each path's member, or `ABSENT`. If two members share a name, the later one counts."""
        keys = np.fromiter((hash(normal_path(path)) for path in paths), np.int64)
        if not len(self):
            return np.full(len(keys), ABSENT)
        places = np.searchsorted(self._keys, keys, side="right") - 1
        return np.where(self._keys[places] == keys, self._order[places], ABSENT)

    def member(self, index: int) -> Member:
        return Member(*self._fields[index].tolist())

    def fingerprints(self, indices: Ints) -> Ints:
        """A hash of each file's content: the CRC in the high 32 bits, the size in the low 31."""
        size, crc = (self._fields[indices, Member._fields.index(name)] for name in ("size", "crc"))
        return np.asarray(crc << 32 | size & 0x7FFFFFFF).view(np.uint64)

    def read(self, index: int, name: str) -> Iterator[bytes]:
        return unpack(self.path, self.member(index), name)

    def _classify(self, name: str) -> None:
        if not (_METADATA.search(name) or _SPLIT_TABLE.search(name)):
            if self.example is None or _MAYBE_NOTES.search(self.example):
                self.example = name
        elif name not in self._tables:
            # Per-folder notes called metadata.json must not crowd out the table.
            self._tables = sorted([*self._tables, name], key=_is_doubtful)[:_MOST_TABLES]


def _is_doubtful(name: str) -> tuple[bool, bool]:
    return not _METADATA.search(name), bool(_MAYBE_NOTES.search(name))
