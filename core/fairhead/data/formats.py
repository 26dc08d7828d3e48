"""Tells a file's format from its content, and reads a table file in batches."""

import re
import shutil
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import pyarrow as pa

from fairhead.data.columns import Reading
from fairhead.data.delimited import read_delimited
from fairhead.data.json_rows import read_json
from fairhead.data.npz import read_npz
from fairhead.data.options import AUTOMATIC, ReadOptions
from fairhead.data.parquet import read_parquet
from fairhead.data.refusals import unsupported
from fairhead.data.streams import compression, open_unpacked
from fairhead.data.workbooks import read_workbook
from fairhead.data.zips import list_members
from fairhead.limits import DEFAULT_LIMITS, Limits

Format = Literal["text", "json", "parquet", "workbook", "npz", "zip", "tar"]

_SIGNATURES: dict[Format, bytes] = {
    "tar": rb"(?s).{257}ustar[\0 ]",
    "parquet": rb"PAR1",
    "zip": rb"PK[\x03\x05]",
    "workbook": rb"\xd0\xcf\x11\xe0",
}
_JSON = r'\ufeff?\s*(\[\s*)?\{\s*["}]'
_REFUSED = {
    "XML or HTML": rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html)",
    "a single NumPy array": rb"\x93NUMPY",
    "an Arrow file": rb"ARROW1",
    "a pickle": rb"\x80[\x02-\x05]",
    "a single image": rb"\x89PNG|\xff\xd8\xff",
    "compressed twice, or with zstd, 7z or RAR": (
        rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a"
    ),
}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}
_NAMES_SEEN = 50_000
_READERS = {
    "text": read_delimited,
    "json": read_json,
    "parquet": read_parquet,
    "workbook": read_workbook,
    "npz": read_npz,
}


def open_file(source: Path, reading: Reading) -> tuple[Format, Path]:
    """The format, and the file to read: unpacked first if it takes random access."""
    with open_unpacked(source, reading.limits) as stream:
        start = stream.read(512)
        kind = _format(start, reading.options.encoding)
        if kind not in ("text", "json", "tar") and compression(source):
            source = reading.scratch / "unpacked"
            with source.open("wb") as copy:
                copy.write(start)
                shutil.copyfileobj(stream, copy)
    return _zip_format(source) if kind == "zip" else kind, source


def read_batches(
    source: Path,
    scratch: Path | None = None,
    options: ReadOptions = AUTOMATIC,
    limits: Limits = DEFAULT_LIMITS,
    as_text: Collection[str] = (),
) -> Iterator[pa.RecordBatch]:
    with TemporaryDirectory(dir=scratch) as folder:
        reading = Reading(Path(folder), options, limits, as_text)
        kind, source = open_file(source, reading)
        yield from read_as(kind, source, reading)


def read_as(kind: Format, source: Path, reading: Reading) -> Iterator[pa.RecordBatch]:
    if kind not in _READERS:
        raise unsupported(f"a {kind} archive where a table is needed")
    return _READERS[kind](source, reading)


def _format(start: bytes, encoding: str) -> Format:
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, start):
            return kind
    for what, signature in _REFUSED.items():
        if re.match(signature, start):
            raise unsupported(what)
    try:
        return "json" if re.match(_JSON, start.decode(encoding, errors="replace")) else "text"
    except UnicodeError:
        return "text"


def _zip_format(source: Path) -> Format:
    with source.open("rb") as file:
        names = {name[:200] for name, _ in islice(list_members(file), _NAMES_SEEN)}
    if names & _WORKBOOK_PARTS:
        return "workbook"
    return "npz" if names and all(name.endswith(".npy") for name in names) else "zip"
