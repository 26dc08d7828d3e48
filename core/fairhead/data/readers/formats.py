"""Tells a file's format from its content, and reads a table file in batches."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import pyarrow as pa

from fairhead.common.errors import InputError
from fairhead.data.readers.base import ReadContext, corrupt
from fairhead.data.readers.cell_types import apply_options
from fairhead.data.readers.csv import read_csv
from fairhead.data.readers.excel import read_workbook
from fairhead.data.readers.image_archive import SYSTEM_FILES
from fairhead.data.readers.json import read_json
from fairhead.data.readers.npz import read_npz
from fairhead.data.readers.parquet import read_parquet
from fairhead.data.readers.zips import extract, list_files, repack_tar

Format = Literal["text", "json", "parquet", "workbook", "npz", "zip", "tar"]

_COMPRESSIONS: dict[str, tuple[bytes, Callable[[Path], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh\d1AY", bz2.open),
    "xz": (rb"\xfd7zXZ", lzma.open),
}
_SIGNATURES: dict[Format, bytes] = {
    "tar": rb"(?s).{257}ustar[\0 ]",
    "parquet": rb"PAR1",
    "zip": rb"PK[\x03\x05]",
    "workbook": rb"\xd0\xcf\x11\xe0",
}
_JSON = r'\ufeff?(?>\s|(//|#|```).*)*+(\[\s*)?\{\s*["}]'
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
_ARFF = rb"(?i)(\xef\xbb\xbf)?(?>\s|%.*)*+@relation\s"
_TABLE_NAME = re.compile(
    r"(?i)(?<!\bmetadata)\.(csv|tsv|tab|txt|data?|jsonl?|ndjson|parquet|xlsx?|ods|npz|arff)(\.gz)?$"
)
_DOCUMENT = re.compile(r"(?i)(^|/)(readme|licen[cs]e)[^/]*$|\.(md|pdf|names|html|docx?)$")
_NAMES_SEEN = 50_000
_TEXT_READERS = {"text": read_csv, "json": read_json, "workbook": read_workbook}
_TYPED_READERS = {"parquet": read_parquet, "npz": read_npz}


def open_file(
    source: Path, context: ReadContext, *, is_member: bool = False
) -> tuple[Format, Path]:
    """Returns the format and the decompressed file to read.

    A tar comes back as a zip, and an archive of one table as that table.
    """
    stem = "member" if is_member else "upload"
    source = _decompress(source, context.scratch / f"{stem}-unpacked", context)
    kind = _format(_first_bytes(source), context)
    if kind == "tar":
        repack_tar(source, source := context.scratch / f"{stem}.zip", context.limits)
    elif kind != "zip":
        return kind, source
    listed = islice(list_files(source, context.limits), _NAMES_SEEN)
    files = {name[-200:]: member for name, member in listed}
    if files.keys() & _WORKBOOK_PARTS:
        return "workbook", source
    if files and all(name.endswith(".npy") for name in files):
        return "npz", source
    names = [name for name in files if not (SYSTEM_FILES.search(name) or _DOCUMENT.search(name))]
    if len(names) == 1 and _TABLE_NAME.search(names[0]) and not is_member:
        table = extract(source, files[names[0]], names[0], context.scratch / "member")
        return open_file(table, context, is_member=True)
    return "zip", source


def read_batches(source: Path, context: ReadContext) -> Iterator[pa.RecordBatch]:
    with TemporaryDirectory(dir=context.scratch) as folder:
        context = replace(context, scratch=Path(folder))
        yield from read_as(*open_file(source, context), context)


def read_as(kind: Format, source: Path, context: ReadContext) -> Iterator[pa.RecordBatch]:
    if kind in _TEXT_READERS:
        return _TEXT_READERS[kind](source, context)
    if kind not in _TYPED_READERS:
        raise _unsupported("an archive of several files where a table is needed")
    return apply_options(_TYPED_READERS[kind](source, context), context)


def _first_bytes(source: Path) -> bytes:
    try:
        with source.open("rb") as file:
            return file.read(1 << 16)
    except (FileNotFoundError, IsADirectoryError) as error:
        message = f"There is no file {source.name!r}."
        raise InputError("file_not_found", message, hint="Check the path.") from error


def _decompress(source: Path, target: Path, context: ReadContext) -> Path:
    """Returns `source` itself if it is not compressed."""
    start = _first_bytes(source)
    for kind, (signature, open_stream) in _COMPRESSIONS.items():
        if not re.match(signature, start):
            continue
        try:
            with open_stream(source) as stream, target.open("wb") as copy:
                while copy.write(stream.read(1 << 18)):
                    context.limits.check("max_unpacked_bytes", copy.tell())
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if getattr(error, "errno", None):
                raise  # The disk's fault, not the file's.
            raise corrupt(kind) from error
        return target
    return source


def _unsupported(what: str) -> InputError:
    return InputError(
        "unsupported_format",
        f"The file is {what}, which cannot be read here.",
        hint="Use CSV, TSV, JSON Lines, Parquet, xlsx or npz, or a zip or tar of images with a "
        "metadata.csv.",
    )


def _format(start: bytes, context: ReadContext) -> Format:
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, start):
            return kind
    for what, signature in _REFUSED.items():
        if re.match(signature, start):
            raise _unsupported(what)
    if re.match(_ARFF, start) and not context.options.skip_rows:
        raise InputError(
            "unsupported_format",
            "The file is ARFF, which cannot be read here.",
            field="skip_rows",
            hint="Save it as CSV. Or set the option skip_rows to the number of the line @data, and "
            "name the attributes with the option columns.",
        )
    try:
        text = start.decode(context.options.encoding, errors="replace")
        return "json" if re.match(_JSON, text) else "text"
    except UnicodeError:
        return "text"
