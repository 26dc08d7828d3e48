"""A dataset: an upload read once into a typed Parquet table, with a profile of its columns."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fairhead.data.archive import FILE_NAME, Archive
from fairhead.data.columns import Reading, batch_rows, count_columns, simplify_batch
from fairhead.data.formats import open_file, read_as, read_batches
from fairhead.data.metadata import find_missing
from fairhead.data.options import AUTOMATIC, ReadOptions
from fairhead.data.profile import ColumnProfile, DatasetProfile, profile_columns
from fairhead.data.refusals import check_columns, no_rows
from fairhead.data.tables import as_table
from fairhead.data.tars import repack
from fairhead.data.values import is_text
from fairhead.errors import InputError
from fairhead.limits import DEFAULT_LIMITS, Limits

__all__ = ["ColumnProfile", "Dataset", "DatasetProfile", "dataset_from_table", "read_dataset"]

_TABLE = "table.parquet"
_REPACKED = "repacked-images.zip"
_GROUP_BYTES = 12 << 20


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
    source: Path,
    folder: Path,
    *,
    filename: str | None = None,
    options: ReadOptions = AUTOMATIC,
    limits: Limits = DEFAULT_LIMITS,
    images: Dataset | None = None,
) -> Dataset:
    """Reads a table file or an archive of images into `folder`.

    The content decides the format. `filename` is what messages call the file. In an archive,
    `options` are for the metadata table. With `images`, the file is a new metadata table for that
    dataset's archive.
    """
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(dir=folder) as scratch:
            reading = Reading(Path(scratch), options, limits)
            if images is not None:
                return _read_new_metadata(source, folder, reading, images)
            return _read_upload(source, folder, reading)
    except InputError as error:
        (folder / _TABLE).unlink(missing_ok=True)
        if images is None:
            (folder / _REPACKED).unlink(missing_ok=True)
        if filename is None:
            raise
        message = f"Cannot read {filename!r}. {error.message}"
        raise InputError(error.code, message, field=error.field, hint=error.hint) from error


def dataset_from_table(data: Any, folder: Path, *, limits: Limits = DEFAULT_LIMITS) -> Dataset:
    """A dataset from anything that `as_table` takes."""
    folder.mkdir(parents=True, exist_ok=True)
    table = as_table(data)
    step = batch_rows(table.nbytes / max(len(table), 1))
    slices = (table.slice(start, step).combine_chunks() for start in range(0, len(table), step))
    batches = (simplify_batch(batch) for part in slices for batch in part.to_batches())
    _write(batches, folder / _TABLE, limits)
    return Dataset(_describe(folder / _TABLE), folder / _TABLE)


def _read_upload(source: Path, folder: Path, reading: Reading) -> Dataset:
    limits = reading.limits
    kind, path = open_file(source, reading)
    if kind == "tar":
        repack(source, path := folder / _REPACKED, limits)
    elif kind != "zip":
        _write(read_as(kind, path, reading), folder / _TABLE, limits)
        return Dataset(_describe(folder / _TABLE), folder / _TABLE)
    elif path != source:
        path = path.rename(folder / _REPACKED)
    archive = Archive(path, limits.max_archive_files, limits.max_unpacked_bytes)
    metadata = reading.scratch / "metadata"
    with metadata.open("wb") as copy:
        copy.writelines(archive.read(archive.locate([archive.metadata])[0], archive.metadata))
    return _read_metadata(metadata, folder, reading, archive, None)


def _read_new_metadata(source: Path, folder: Path, reading: Reading, images: Dataset) -> Dataset:
    if images.archive_path is None:
        raise InputError(
            "not_images",
            "The dataset that is to lend its images is a table.",
            field="images",
            hint="Name a dataset that was uploaded as an archive.",
        )
    archive = Archive(images.archive_path)
    return _read_metadata(source, folder, reading, archive, images.profile.archive_digest)


def _read_metadata(
    source: Path, folder: Path, reading: Reading, archive: Archive, archive_digest: str | None
) -> Dataset:
    table, limits = folder / _TABLE, reading.limits
    _write(read_batches(source, folder, reading.options, limits, [FILE_NAME]), table, limits)
    missing = find_missing(table, archive)
    archive_digest = archive_digest or _hash(archive.path)
    profile = _describe(table)
    update = {
        "kind": "images",
        "digest": hashlib.sha256(f"{profile.digest} {archive_digest}".encode()).hexdigest(),
        "archive_digest": archive_digest,
        "missing_images": missing,
    }
    return Dataset(profile.model_copy(update=update), table, archive.path)


def _write(batches: Iterable[pa.RecordBatch], path: Path, limits: Limits) -> None:
    writer = None
    with ExitStack() as stack:
        for group in _row_groups(batches, limits):
            if writer is None:
                # Statistics are of no use here, and they are most of a wide table's footer.
                text = [field.name for field in group.schema if is_text(field.type)]
                writer = stack.enter_context(
                    pq.ParquetWriter(
                        path, group.schema, use_dictionary=text, write_statistics=False
                    )
                )
            writer.write_table(group)
    if writer is None:
        raise no_rows()


def _row_groups(batches: Iterable[pa.RecordBatch], limits: Limits) -> Iterator[pa.Table]:
    """Joins small batches, since each row group adds to a footer that is held in memory."""
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        check_columns(count_columns(batch), limits.max_columns)
        if batch.num_rows and batch.num_columns:
            held.append(batch)
            size += max(batch.nbytes, 64 * batch.num_rows)
        if size >= _GROUP_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


def _describe(table_path: Path) -> DatasetProfile:
    return DatasetProfile(
        kind="table",
        rows=pq.read_metadata(table_path).num_rows,
        columns=profile_columns(table_path),
        digest=_hash(table_path),
    )


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
