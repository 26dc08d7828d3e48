"""Reads the metadata of an archive of images, and matches its rows with the images."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fairhead.common.errors import InputError, suggest
from fairhead.data.readers.base import ReadContext, visible
from fairhead.data.readers.formats import read_batches
from fairhead.data.readers.image_archive import ABSENT, FILE_NAME, Archive
from fairhead.data.readers.zips import extract
from fairhead.data.values import as_text, is_number, is_plain, show

_NAMED = 5


def read_metadata(archive: Archive, context: ReadContext) -> Iterator[pa.RecordBatch]:
    """Joins the tables of several splits, which may differ in their columns and types."""
    if len(archive.tables) == 1:
        yield from _read_table(archive, next(iter(archive.tables)), context)
        return
    found: dict[str, set[pa.DataType]] = defaultdict(set)
    for batch in _read_splits(archive, context):
        for name in visible(batch.schema.names):
            found[name].update([batch[name].type] if batch[name].null_count < len(batch) else [])
    kinds = {name: _common_type(name, each) for name, each in found.items()}
    for batch in _read_splits(archive, context):
        columns = {name: pa.nulls(len(batch), kind) for name, kind in kinds.items()}
        for name in set(kinds) & set(batch.schema.names):
            if batch[name].null_count < len(batch):
                column = as_text(batch[name]) if kinds[name] == pa.string() else batch[name]
                columns[name] = column.cast(kinds[name], safe=False)
        yield pa.record_batch(columns)


def _read_table(archive: Archive, name: str, context: ReadContext) -> Iterator[pa.RecordBatch]:
    member = archive.member(archive.locate([name])[0])
    return read_batches(extract(archive.path, member, name, context.scratch / "metadata"), context)


def _read_splits(archive: Archive, context: ReadContext) -> Iterator[pa.RecordBatch]:
    """With a column `split`, and paths that start from the folder that the tables share."""
    for name, split in archive.tables.items():
        folder = posixpath.dirname(name).removeprefix(archive.folder).lstrip("/")
        for batch in _read_table(archive, name, context):
            _check_file_names(batch.schema)
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            if folder:
                paths = as_text(batch[FILE_NAME])
                columns[FILE_NAME] = pc.binary_join_element_wise(folder, paths, "/")
            columns.setdefault("split", pa.repeat(split, len(batch)))
            yield pa.record_batch(columns)


def _common_type(name: str, kinds: set[pa.DataType]) -> pa.DataType:
    if len(kinds) == 1:
        return next(iter(kinds))
    if not all(map(is_plain, kinds)):
        message = f"Column {name!r} holds lists or records in only some of the metadata tables."
        raise InputError("unsupported_column", message, hint="Give it one type in all of them.")
    return pa.float64() if kinds and all(map(is_number, kinds)) else pa.string()


def _check_file_names(schema: pa.Schema) -> None:
    if FILE_NAME not in schema.names or not is_plain(schema.field(FILE_NAME).type):
        raise InputError(
            "missing_file_name",
            f"The metadata table has no {FILE_NAME!r} column of paths.",
            hint="Give that name to the column of image paths. "
            + suggest(FILE_NAME, visible(schema.names)),
        )


def find_missing(table_path: Path, archive: Archive) -> tuple[int, list[str]]:
    """Counts the rows without an image, and names the first. Refuses a table of only such rows."""
    count, first = 0, list[str]()
    with pq.ParquetFile(table_path, pre_buffer=False) as file:
        _check_file_names(file.schema_arrow)
        rows = file.metadata.num_rows
        for batch in file.iter_batches(16_384, columns=[FILE_NAME], use_threads=False):
            names = as_text(batch[FILE_NAME]).to_pylist()
            absent = np.flatnonzero(archive.find(names) == ABSENT)
            count += len(absent)
            first += [(names[row] or "")[:200] for row in absent[: _NAMED - len(first)]]
    if count == rows:
        raise _none_found(next(filter(None, first), ""), archive)
    return count, first


def _none_found(name: str, archive: Archive) -> InputError:
    message = f"The archive has none of the images that the table names, such as {show(name)}."
    if archive.example is None:
        hint = "It holds no file besides the table. Symbolic links are not followed."
    else:
        example = posixpath.relpath(f"/{archive.example}", f"/{archive.folder}")
        hint = (
            f"Each {FILE_NAME} is a path from the folder of the metadata table, with its ending "
            f"and in the same case, such as {example[:200]!r}."
        )
    return InputError("missing_image", message, hint=hint)
