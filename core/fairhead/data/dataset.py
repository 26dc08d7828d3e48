"""A dataset: an upload read once into a typed Parquet table, with a profile of its columns."""

import hashlib
import io
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fairhead.data.archive import FILE_NAME, METADATA, Archive
from fairhead.data.columns import batch_rows
from fairhead.data.delimited import read_delimited
from fairhead.data.formats import file_format, read_batches, simplify_batch
from fairhead.data.options import AUTOMATIC, ReadOptions
from fairhead.data.profile import ColumnProfile, DatasetProfile, profile_columns
from fairhead.data.tables import as_table, no_rows
from fairhead.errors import InputError, suggest

__all__ = ["ColumnProfile", "Dataset", "DatasetProfile", "dataset_from_table", "read_dataset"]

_TABLE = "table.parquet"


@dataclass(frozen=True)
class Dataset:
    profile: DatasetProfile
    table_path: Path
    archive_path: Path | None = None

    @property
    def schema(self) -> pa.Schema:
        return pq.read_schema(self.table_path)

    def table(self, columns: Sequence[str] | None = None, *, compact: bool = False) -> pa.Table:
        """With `compact`, text comes dictionary-encoded, which is much faster to read and count."""
        text = [c.name for c in self.profile.columns if compact and c.type in ("text", "date")]
        with pq.ParquetFile(self.table_path, read_dictionary=text) as file:
            if columns is None:
                return file.read()
            names = list(dict.fromkeys(columns))
            return file.read(names).select(names)


def read_dataset(
    source: Path, folder: Path, *, filename: str | None = None, options: ReadOptions = AUTOMATIC
) -> Dataset:
    """Reads a table file or a zip of images into `folder`.

    The content decides the format. `filename` is what messages call the file. In a zip,
    `options` are for the metadata table.
    """
    folder.mkdir(parents=True, exist_ok=True)
    try:
        if file_format(source) == "zip":
            return _read_images(source, folder, options)
        _write(read_batches(source, folder, options), folder / _TABLE)
        return _describe(folder / _TABLE, None)
    except InputError as error:
        (folder / _TABLE).unlink(missing_ok=True)
        if filename is None:
            raise
        message = f"Cannot read {filename!r}. {error.message}"
        raise InputError(error.code, message, field=error.field, hint=error.hint) from error


def dataset_from_table(data: Any, folder: Path) -> Dataset:
    """A dataset from anything that `as_table` takes."""
    folder.mkdir(parents=True, exist_ok=True)
    table = as_table(data)
    step = batch_rows(table.num_columns)
    slices = (table.slice(start, step).combine_chunks() for start in range(0, len(table), step))
    _write((simplify_batch(b) for part in slices for b in part.to_batches()), folder / _TABLE)
    return _describe(folder / _TABLE, None)


def _read_images(source: Path, folder: Path, options: ReadOptions) -> Dataset:
    archive = Archive(source)
    metadata = io.BytesIO(archive.read(archive.metadata))
    _write(read_delimited(metadata, folder, options, as_text=[FILE_NAME]), folder / _TABLE)
    dataset = _describe(folder / _TABLE, source)
    names = [column.name for column in dataset.profile.columns]
    if FILE_NAME not in names:
        raise InputError(
            "missing_file_name",
            f"{METADATA} has no {FILE_NAME!r} column.",
            hint=f"Give that name to the column of image paths. {suggest(FILE_NAME, names)}",
        )
    archive.find(dataset.table([FILE_NAME])[FILE_NAME].to_pylist())
    return dataset


def _write(batches: Iterable[pa.RecordBatch], path: Path) -> None:
    writer = None
    with ExitStack() as stack:
        for batch in batches:
            if batch.num_rows and batch.num_columns:
                writer = writer or stack.enter_context(pq.ParquetWriter(path, batch.schema))
                writer.write_batch(batch)
    if writer is None:
        raise no_rows()


def _describe(table_path: Path, archive_path: Path | None) -> Dataset:
    digest = hashlib.sha256()
    for path in filter(None, (table_path, archive_path)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    profile = DatasetProfile(
        kind="images" if archive_path else "table",
        rows=pq.read_metadata(table_path).num_rows,
        columns=profile_columns(table_path),
        digest=digest.hexdigest(),
    )
    return Dataset(profile, table_path, archive_path)
