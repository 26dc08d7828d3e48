"""Reads Parquet in batches of a bounded size."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fairhead.common.errors import InputError
from fairhead.data.readers.base import (
    ReadContext,
    batch_rows,
    check_width,
    corrupt,
    count_columns,
    simplify_batch,
)
from fairhead.data.readers.pandas_types import stored_index
from fairhead.data.vectors import is_vector


def read_parquet(source: Path, context: ReadContext) -> Iterator[pa.RecordBatch]:
    context.options.refuse_for("Parquet")
    limits, unpacked = context.limits, 0
    try:
        # Reads a page at a time, however large a row group is.
        with pq.ParquetFile(source, pre_buffer=False, buffer_size=1 << 16) as file:
            index = stored_index(file.schema_arrow)
            shown = [each for each in file.schema_arrow if each.name not in index]
            check_width([each.name for each in shown], context)
            if lists := [each.name for each in shown if is_vector(each.type)]:
                for first in islice(file.iter_batches(1, columns=lists, use_threads=False), 1):
                    limits.check("max_columns", count_columns(first) + len(shown) - len(lists))
            for batch in _batches(file):
                batch.validate(full=True)
                batch = simplify_batch(batch.drop_columns(index), context)
                unpacked += batch.nbytes
                limits.check("max_unpacked_bytes", unpacked)
                yield batch
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        if getattr(error, "errno", None):
            raise  # The disk's fault, not the file's.
        raise corrupt("Parquet") from error


def _batches(file: pq.ParquetFile) -> Iterator[pa.RecordBatch]:
    varying = [each.name for each in file.schema_arrow if not pa.types.is_primitive(each.type)]
    fixed_bytes = 8 * (len(file.schema_arrow) - len(varying))
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        if not group.num_rows:
            continue
        values = sum(group.column(i).num_values for i in range(group.num_columns))
        # Text that repeats is stored once, so only decoding some rows shows how large they are.
        probe = next(file.iter_batches(8, [number], varying, use_threads=False), None)
        decoded = fixed_bytes + (_decoded_bytes(probe) / len(probe) if probe else 0)
        row_bytes = max(decoded, max(group.total_byte_size, 8 * values) / group.num_rows)
        yield from file.iter_batches(batch_rows(row_bytes), [number], use_threads=False)


def _decoded_bytes(batch: pa.RecordBatch) -> int:
    columns = [
        c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in batch.columns
    ]
    return sum(column.nbytes for column in columns)
