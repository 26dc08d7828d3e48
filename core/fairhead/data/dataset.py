"""A dataset: an upload read once into a typed Parquet table, with a profile of its columns."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fairhead.common.errors import InputError
from fairhead.common.limits import DEFAULT_LIMITS, Limits
from fairhead.data.inspection import Inspection
from fairhead.data.options import AUTOMATIC, CellFormat, ReadOptions
from fairhead.data.profile import (
    ColumnProfile,
    DatasetProfile,
    MissingImages,
    is_numeric,
    profile_column,
    profile_columns,
)
from fairhead.data.readers.base import (
    AS_WRITTEN,
    UNTRIMMED,
    ReadContext,
    batch_rows,
    count_columns,
    in_groups,
    no_rows,
    read_ahead,
    simplify_batch,
    texts_of,
    visible,
)
from fairhead.data.readers.cell_types import apply_options, read_like
from fairhead.data.readers.formats import open_file, read_as, read_batches
from fairhead.data.readers.image_archive import FILE_NAME, Archive
from fairhead.data.readers.image_metadata import find_missing, read_metadata
from fairhead.data.tables import as_table
from fairhead.data.values import is_number, is_text

_TABLE = "table.parquet"
_REPACKED = "repacked-images.zip"
_GROUP_BYTES = 12 << 20
_LONG_GROUP = 1 << 16
_SAMPLE = 1000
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

    def texts(self, names: Sequence[str], rows: int) -> Iterator[list[list[str]]]:
        """The columns as a text model reads them, so many rows at a time."""
        with pq.ParquetFile(self.table_path, pre_buffer=False) as file:
            kinds = ("", UNTRIMMED, AS_WRITTEN)
            stored = {k + name for k in kinds for name in names} & set(file.schema_arrow.names)
            for group in range(file.num_row_groups):
                for batch in file.read_row_group(group, sorted(stored)).to_batches(rows):
                    yield [texts_of(batch, name) for name in names]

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
            cells = read_like(self.table([source])[source].combine_chunks(), name, like, own)
            if not cells.equals(self.table([name])[name].combine_chunks()):
                reread[name] = cells
                profile, _ = profile_column(pa.field(name, cells.type), [cells])
                profiles[name] = profile.model_copy(update={"format": like})
                warnings = [w for w in warnings if not w.message.startswith(f"Column {name!r} ")]
        changed = [(n, formats[n]) for n in reread if reread[n] is not self.reread.get(n)]
        if not changed:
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
            return _read_upload(source, folder, ReadContext(Path(scratch), options, limits), images)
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
    batches = (simplify_batch(batch, context) for part in slices for batch in part.to_batches())
    return _store(apply_options(batches, context), folder, context)


def _read_upload(
    source: Path, folder: Path, context: ReadContext, images: Dataset | None
) -> Dataset:
    for_images = replace(context, as_text=[FILE_NAME])
    if images is None:
        kind, path = open_file(source, context)
        if kind != "zip":
            return _store(read_as(kind, path, context), folder, context)
        archive = Archive(
            path if path == source else path.rename(folder / _REPACKED), context.limits
        )
        batches = read_metadata(archive, for_images)
    elif images.archive_path is None:
        message, hint = "The dataset named by `images` is a table.", "Name one that has images."
        raise InputError("not_images", message, field="images", hint=hint)
    else:
        archive, batches = Archive(images.archive_path), read_batches(source, for_images)
    table = _store(batches, folder, for_images)
    missing, first = find_missing(table.table_path, archive)
    archive_digest = (images and images.profile.archive_digest) or _hash(archive.path)
    update = {
        "kind": "images",
        "digest": _join_digests(table.profile.digest, archive_digest),
        "archive_digest": archive_digest,
        "missing_images": MissingImages(count=missing, first=first) if missing else None,
    }
    return Dataset(table.profile.model_copy(update=update), table.table_path, archive.path)


def _store(batches: Iterable[pa.RecordBatch], folder: Path, context: ReadContext) -> Dataset:
    path, columns, inspection = folder / _TABLE, [], Inspection()
    _write(batches, path, context.limits)
    for column, stats in profile_columns(path):
        columns.append(column.model_copy(update={"format": _format(column, context)}))
        inspection.see(columns[-1], stats)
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
    update = {"number": is_numeric(column), "text": is_declared_text, "missing": options.missing}
    return (found or CellFormat()).model_copy(update=update)


def _write(batches: Iterable[pa.RecordBatch], path: Path, limits: Limits) -> None:
    def has_cells(batch: pa.RecordBatch) -> bool:
        limits.check("max_columns", count_columns(batch))
        return bool(batch.num_rows and batch.num_columns)

    # Small batches are joined, since each row group adds to a footer that is held in memory.
    groups = map(pa.Table.from_batches, in_groups(filter(has_cells, batches), _GROUP_BYTES))
    if (first := next(groups, None)) is None:
        raise no_rows()
    coded = [each.name for each in first.schema if _is_worth_coding(first[each.name])]
    # Statistics are of no use here, and they are most of a wide table's footer.
    with (
        pq.ParquetWriter(path, first.schema, use_dictionary=coded, write_statistics=False) as file,
        read_ahead(chain([first], groups)) as tables,
    ):
        for group in tables:
            file.write_table(group)


def _is_worth_coding(column: pa.ChunkedArray) -> bool:
    """Values that repeat are stored as codes, which are smaller and faster to read."""
    if len(column) >= _LONG_GROUP and is_number(column.type):
        return 2 * len(column[:_SAMPLE].unique()) <= _SAMPLE
    return is_text(column.type)


def _join_digests(first: str, second: str) -> str:
    return hashlib.sha256(f"{first} {second}".encode()).hexdigest()


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
