"""Tells a file's format from its first bytes, and reads a table file in batches."""

import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Literal, cast

import pyarrow as pa
import pyarrow.parquet as pq

from fairhead.data.columns import batch_rows, check_names
from fairhead.data.delimited import read_delimited
from fairhead.data.options import AUTOMATIC, ReadOptions
from fairhead.data.values import simplify
from fairhead.errors import InputError

Format = Literal["text", "gzip", "parquet", "zip"]

_READ: dict[Format, bytes] = {"gzip": rb"\x1f\x8b", "parquet": rb"PAR1", "zip": rb"PK[\x03\x05]"}
_REFUSED = {
    "an Excel workbook": rb"\xd0\xcf\x11\xe0",
    "JSON": rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"',
    "XML or HTML": rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html)",
    "a tar archive": rb"(?s).{257}ustar",
    "a NumPy array": rb"\x93NUMPY",
    "an Arrow file": rb"ARROW1",
    "a pickle": rb"\x80[\x02-\x05]",
    "a single image": rb"\x89PNG|\xff\xd8\xff",
    "compressed with something other than gzip": rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf",
}


def unsupported(what: str) -> InputError:
    return InputError(
        "unsupported_format",
        f"The file is {what}, which cannot be read here.",
        hint="Use CSV or TSV (gzipped or not), Parquet, or a zip of images with a metadata.csv.",
    )


def file_format(source: Path) -> Format:
    try:
        with source.open("rb") as stream:
            return _format(stream)
    except (FileNotFoundError, IsADirectoryError) as error:
        raise InputError(
            "file_not_found", f"There is no file {source.name!r}.", hint="Check the path."
        ) from error


def read_batches(
    source: Path, scratch: Path | None = None, options: ReadOptions = AUTOMATIC
) -> Iterator[pa.RecordBatch]:
    match file_format(source):
        case "parquet":
            options.refuse_for("Parquet")
            yield from _read_parquet(source)
        case "gzip":
            yield from _read_gzip(source, scratch, options)
        case "text":
            with source.open("rb") as stream:
                yield from read_delimited(stream, scratch, options)
        case "zip":
            raise unsupported("a zip archive")


def simplify_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    names = [name.strip() for name in batch.schema.names]
    check_names(names)
    return pa.record_batch([simplify(column) for column in batch.columns], names=names)


def stored_index(schema: pa.Schema) -> list[str]:
    """The columns in which pandas keeps a frame's index."""
    stored = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in stored if name in schema.names]


def _format(stream: IO[bytes]) -> Format:
    start = stream.read(512)
    for what, signature in _REFUSED.items():
        if re.match(signature, start):
            raise unsupported(what)
    return next((name for name, signature in _READ.items() if re.match(signature, start)), "text")


def _read_gzip(
    source: Path, scratch: Path | None, options: ReadOptions
) -> Iterator[pa.RecordBatch]:
    try:
        with gzip.open(source) as unpacked:
            stream = cast(IO[bytes], unpacked)
            if (inner := _format(stream)) != "text":
                raise unsupported(f"{inner} inside gzip")
            stream.seek(0)
            yield from read_delimited(stream, scratch, options)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise corrupt("gzip") from error


def _read_parquet(source: Path) -> Iterator[pa.RecordBatch]:
    try:
        with pq.ParquetFile(source, pre_buffer=False, buffer_size=1 << 16) as file:
            index = stored_index(file.schema_arrow)
            for batch in file.iter_batches(batch_rows(len(file.schema_arrow))):
                batch.validate(full=True)
                yield simplify_batch(batch.drop_columns(index))
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise corrupt("Parquet") from error


def corrupt(kind: str) -> InputError:
    return InputError(
        "corrupt_file", f"The {kind} file is damaged or cut short.", hint="Write or send it again."
    )
