"""A dataset: an upload read once into a typed Parquet table, with a profile of its columns."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fairhead.common.errors import InputError
from fairhead.common.limits import DEFAULT_LIMITS, Limits
from fairhead.data.archive import FILE_NAME, Archive
from fairhead.data.cell_types import apply_options, read_again, without_values
from fairhead.data.columns import (
    AS_WRITTEN,
    ReadContext,
    batch_rows,
    count_columns,
    simplify_batch,
    skip_rows,
    visible,
)
from fairhead.data.inspection import Inspection
from fairhead.data.options import AUTOMATIC, CellFormat, ReadOptions
from fairhead.data.profile import ColumnProfile, DatasetProfile, profile_column, profile_columns
from fairhead.data.readers.archives import find_missing, read_metadata
from fairhead.data.readers.formats import open_file, read_as, read_batches
from fairhead.data.refusals import check_columns, no_rows
from fairhead.data.tables import as_table
from fairhead.data.values import is_text

__all__ = ["ColumnProfile", "Dataset", "DatasetProfile", "dataset_from_table", "read_dataset"]

_TABLE = "table.parquet"
_REPACKED = "repacked-images.zip"
_GROUP_BYTES = 12 << 20
_MOST_WARNINGS = 50


@dataclass(frozen=True)
class Dataset:
    profile: DatasetProfile
    table_path: Path
    archive_path: Path | None = None
    reread: Mapping[str, pa.Array] = field(default_factory=dict, repr=False)
    """Columns that `read_like` has put in the place of the stored ones."""

    @property
    def schema(self) -> pa.Schema:
        stored = pq.read_schema(self.table_path)
        kinds = {each.name: self.reread.get(each.name, each).type for each in stored}
        return pa.schema([(name, kinds[name]) for name in visible(kinds)])

    def table(self, columns: Sequence[str] | None = None, *, compact: bool = False) -> pa.Table:
        """With `compact`, text comes dictionary-encoded, which is much faster to read and count."""
        text = [c.name for c in self.profile.columns if compact and c.type in ("text", "date")]
        with pq.ParquetFile(self.table_path, read_dictionary=text) as file:
            wanted = visible(file.schema_arrow.names) if columns is None else columns
            names = list(dict.fromkeys(wanted))
            table = file.read(names).select(names)
        for name in self.reread.keys() & names:
            column = self.reread[name].dictionary_encode() if name in text else self.reread[name]
            table = table.set_column(names.index(name), name, column)
        return table

    def read_like(self, formats: Mapping[str, CellFormat]) -> "Dataset":
        """This dataset, with the columns in `formats` read as those of an earlier file were.

        Their missing markers apply, text stays as written, and their decimal mark replaces one that
        was only assumed.
        """
        stored = set(pq.read_schema(self.table_path).names)
        profiles = {column.name: column for column in self.profile.columns}
        reread, warnings = dict(self.reread), self.profile.warnings
        for name in sorted(formats.keys() & profiles.keys()):
            like, own = formats[name], profiles[name].format or CellFormat()
            is_number = like.number and not like.text
            as_written = AS_WRITTEN + name in stored and (
                like.text or (is_number and own.is_assumed)
            )
            if not (as_written or like.missing or (is_number and profiles[name].type == "text")):
                continue
            source = AS_WRITTEN + name if as_written else name
            cells = without_values(self.table([source])[source].combine_chunks(), like.missing)
            if is_number and is_text(cells.type):
                cells = read_again(cells, name, like, own.decimal)
            if not cells.equals(self.table([name])[name].combine_chunks()):
                reread[name] = cells
                profile, _ = profile_column(pa.field(name, cells.type), [cells])
                profiles[name] = profile.model_copy(update={"format": like})
                warnings = [w for w in warnings if not w.message.startswith(f"Column {name!r} ")]
        if not (
            changed := [(n, formats[n]) for n in reread if reread[n] is not self.reread.get(n)]
        ):
            return self
        digest = _join_digests(self.profile.digest, repr(changed))
        update = {"columns": list(profiles.values()), "warnings": warnings, "digest": digest}
        return replace(self, profile=self.profile.model_copy(update=update), reread=reread)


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
            context = ReadContext(Path(scratch), options, limits)
            if images is not None:
                return _read_new_metadata(source, folder, context, images)
            return _read_upload(source, folder, context)
    except InputError as error:
        (folder / _TABLE).unlink(missing_ok=True)
        if images is None:
            (folder / _REPACKED).unlink(missing_ok=True)
        if filename is None:
            raise
        message = f"Cannot read {filename!r}. {error.message}"
        raise InputError(error.code, message, field=error.field, hint=error.hint) from error


def dataset_from_table(
    data: Any, folder: Path, *, options: ReadOptions = AUTOMATIC, limits: Limits = DEFAULT_LIMITS
) -> Dataset:
    """A dataset from anything that `as_table` takes."""
    options.refuse_for("a table in memory")
    folder.mkdir(parents=True, exist_ok=True)
    table, context = as_table(data), ReadContext(folder, options, limits)
    step = batch_rows(table.nbytes / max(len(table), 1))
    slices = (table.slice(start, step).combine_chunks() for start in range(0, len(table), step))
    batches = (simplify_batch(batch) for part in slices for batch in part.to_batches())
    return _store((apply_options(b, context) for b in skip_rows(batches, options)), folder, context)


def _read_upload(source: Path, folder: Path, context: ReadContext) -> Dataset:
    kind, path = open_file(source, context)
    if kind != "zip":
        return _store(read_as(kind, path, context), folder, context)
    if path != source:
        path = path.rename(folder / _REPACKED)
    archive = Archive(path, context.limits.max_archive_files, context.limits.max_unpacked_bytes)
    context = replace(context, as_text=[FILE_NAME])
    return _add_images(_store(read_metadata(archive, context), folder, context), archive, None)


def _read_new_metadata(
    source: Path, folder: Path, context: ReadContext, images: Dataset
) -> Dataset:
    if images.archive_path is None:
        raise InputError(
            "not_images",
            "The dataset that is to lend its images is a table.",
            field="images",
            hint="Name a dataset that was uploaded as an archive.",
        )
    context = replace(context, as_text=[FILE_NAME])
    table = _store(read_batches(source, context), folder, context)
    return _add_images(table, Archive(images.archive_path), images.profile.archive_digest)


def _add_images(table: Dataset, archive: Archive, archive_digest: str | None) -> Dataset:
    missing = find_missing(table.table_path, archive)
    archive_digest = archive_digest or _hash(archive.path)
    update = {
        "kind": "images",
        "digest": _join_digests(table.profile.digest, archive_digest),
        "archive_digest": archive_digest,
        "missing_images": missing,
    }
    return Dataset(table.profile.model_copy(update=update), table.table_path, archive.path)


def _store(batches: Iterable[pa.RecordBatch], folder: Path, context: ReadContext) -> Dataset:
    path, columns, inspection = folder / _TABLE, [], Inspection()
    _write(batches, path, context.limits)
    for column, tally in profile_columns(path):
        columns.append(column.model_copy(update={"format": _format(column, context)}))
        inspection.see(columns[-1], tally)
    inspection.check_edges(context.options, is_text_file=bool(context.headers))
    profile = DatasetProfile(
        kind="table",
        rows=pq.read_metadata(path).num_rows,
        columns=columns,
        digest=_hash(path),
        warnings=list(dict.fromkeys(context.warnings + inspection.warnings))[:_MOST_WARNINGS],
    )
    return Dataset(profile, path)


def _format(column: ColumnProfile, context: ReadContext) -> CellFormat | None:
    found, options = context.formats.get(column.name), context.options
    is_declared_text = options.types.get(column.name) == "text"
    if not (found or is_declared_text or options.missing):
        return None
    is_number = column.type in ("integer", "number")
    update = {"number": is_number, "text": is_declared_text, "missing": options.missing}
    return (found or CellFormat()).model_copy(update=update)


def _write(batches: Iterable[pa.RecordBatch], path: Path, limits: Limits) -> None:
    writer = None
    with ExitStack() as stack:
        for group in _row_groups(batches, limits):
            if writer is None:
                # Statistics are of no use here, and they are most of a wide table's footer.
                text = [each.name for each in group.schema if is_text(each.type)]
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


def _join_digests(first: str, second: str) -> str:
    return hashlib.sha256(f"{first} {second}".encode()).hexdigest()


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
