"""Matches the rows of a metadata table with the images of an archive."""

import posixpath
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from fairhead.data.archive import ABSENT, FILE_NAME, Archive
from fairhead.data.profile import MissingImages
from fairhead.data.values import as_text, is_plain, show
from fairhead.errors import InputError, suggest

_NAMED = 5


def find_missing(table_path: Path, archive: Archive) -> MissingImages | None:
    """Refuses a table that names none of the archive's images."""
    count, first = 0, list[str]()
    with pq.ParquetFile(table_path, pre_buffer=False) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        if FILE_NAME not in schema.names or not is_plain(schema.field(FILE_NAME).type):
            raise InputError(
                "missing_file_name",
                f"The metadata table has no {FILE_NAME!r} column of paths.",
                hint=f"Give that name to the column of image paths. "
                f"{suggest(FILE_NAME, schema.names)}",
            )
        for batch in file.iter_batches(16_384, columns=[FILE_NAME], use_threads=False):
            names = as_text(batch[FILE_NAME]).to_pylist()
            absent = np.flatnonzero(archive.find(names) == ABSENT)
            count += len(absent)
            first += [(names[row] or "")[:200] for row in absent[: _NAMED - len(first)]]
    if count == rows:
        raise _none_found(next(filter(None, first), ""), archive)
    return MissingImages(count=count, first=first) if count else None


def _none_found(name: str, archive: Archive) -> InputError:
    message = f"The archive has none of the images that the table names, such as {show(name)}."
    rule = f"Each {FILE_NAME} is a path from the folder of {archive.metadata!r}, with its ending"
    if archive.example is None:
        hint = "It holds no file besides the table. Symbolic links are not followed."
    else:
        example = posixpath.relpath(
            f"/{archive.example}", f"/{posixpath.dirname(archive.metadata)}"
        )
        hint = f"{rule} and in the same case, such as {example[:200]!r}."
    return InputError("missing_image", message, hint=hint)
