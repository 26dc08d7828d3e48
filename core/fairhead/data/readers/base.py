"""What the readers of every format share: their context, and refusals and rules for columns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, TypeVar

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from fairhead.common.errors import InputError, Notice
from fairhead.common.limits import DEFAULT_LIMITS, Limits
from fairhead.data.options import AUTOMATIC, CellFormat, ReadOptions
from fairhead.data.readers.pandas_types import spell_as_pandas
from fairhead.data.values import as_text, blank, is_plain, is_text, show_some, simplify
from fairhead.data.vectors import is_vector

T = TypeVar("T")

_BATCH_BYTES = 8 << 20
_FEW_ROWS = 8192
_INDEX_NAMES = ("", "Unnamed: 0", "__index_level_0__")
"""What pandas and R call a first column of row labels."""
AS_WRITTEN = " as written: "
"""Starts the name of a hidden column that keeps the text of a column of numbers, where a model may
have to read that text differently. No name of a user's starts with a space."""
UNTRIMMED = f"{AS_WRITTEN} "
"""Starts the name of a hidden column that keeps those cells of a column of prose that trimming has
changed. A tokenizer may read a space at either end, or a lone `?`, as a token."""
_PROSE_BYTES = 20


@dataclass(frozen=True)
class ReadContext:
    """What a format's reader is given besides the file, and what it reports besides the rows."""

    scratch: Path
    """An empty folder, which is removed afterwards."""
    options: ReadOptions = AUTOMATIC
    limits: Limits = DEFAULT_LIMITS
    as_text: Collection[str] = ()
    """Columns that stay as written, if the table has them."""
    formats: dict[str, CellFormat] = field(default_factory=dict)
    """A decimal mark that a reader puts here before the columns are typed is final."""
    warnings: list[Notice] = field(default_factory=list)
    headers: list[Sequence[str]] = field(default_factory=list)
    """The names that were read from a header line, which only text files and workbooks have."""
    is_prose: dict[str, bool] = field(default_factory=dict)
    """For each column, as its first batch showed."""

    def warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code, message))


def corrupt(kind: str) -> InputError:
    message = f"The {kind} file is damaged or cut short."
    return InputError("corrupt_file", message, hint="Write or send it again.")


def no_rows() -> InputError:
    return InputError("empty_dataset", "The table has no rows.", hint="Send a header and rows.")


def not_text(encoding: str, detail: str = "") -> InputError:
    return InputError(
        "wrong_encoding",
        f"The file is not {encoding.upper()} text{detail}.",
        field="encoding",
        hint='Save it as UTF-8, or set the option encoding. Excel writes "CSV" as cp1252 in '
        'western Europe and the Americas, and "Unicode Text" as utf-16.',
    )


@contextmanager
def transcoding(source: Path, target: Path, encoding: str) -> Iterator[tuple[IO[str], IO[str]]]:
    """Opens a text file, and a UTF-8 file for DuckDB to read. Every line ending becomes `\\n`."""
    try:
        with source.open(encoding=encoding) as text, target.open("w", encoding="utf-8") as copy:
            yield text, copy
    except UnicodeError as error:
        raise not_text(encoding) from error


def connect() -> duckdb.DuckDBPyConnection:
    """Opens DuckDB on one thread, which keeps the rows in order and the memory small."""
    connection = duckdb.connect(
        config={"threads": 1, "temp_directory": "", "autoinstall_known_extensions": False}
    )
    # In a notebook or under `python -c`, a slow query would draw on the caller's stdout.
    connection.execute("SET enable_progress_bar = false")
    return connection


def batch_rows(row_bytes: float) -> int:
    return min(max(int(_BATCH_BYTES / max(row_bytes, 1)), 1), 131_072)


def in_groups(parts: Iterable[Any], most_bytes: int) -> Iterator[list[Any]]:
    """Gathers small arrays or batches into lists of about `most_bytes`."""
    held, size = [], 0
    for part in parts:
        held.append(part)
        size += max(part.nbytes, 64 * len(part))
        if size >= most_bytes:
            yield held
            held, size = [], 0
    if held:
        yield held


@contextmanager
def read_ahead(items: Iterator[T]) -> Iterator[Iterator[T]]:
    """Makes the next item on another thread, while the caller works on this one."""

    def follow() -> Iterator[T]:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item

    with ThreadPoolExecutor(1) as pool:
        yield follow()


def map_columns(
    change: Callable[[pa.Array], pa.Array], columns: Sequence[pa.Array]
) -> list[pa.Array]:
    """Changes a batch cell by cell. Short columns of one type are joined, to save calls."""
    alike, changed = defaultdict(list), list(columns)
    for place, column in enumerate(columns):
        if len(column) < _FEW_ROWS and is_plain(column.type):
            alike[column.type].append(place)
        else:
            changed[place] = change(column)
    for places in alike.values():
        cells, rows = change(pa.concat_arrays([columns[at] for at in places])), len(columns[0])
        for number, place in enumerate(places):
            changed[place] = cells.slice(number * rows, rows)
    return changed


def visible(names: Iterable[str]) -> list[str]:
    return [name for name in names if not name.startswith(AS_WRITTEN)]


def check_width(names: Collection[str], context: ReadContext) -> None:
    """An empty margin and a first column of row labels do not count, as they will be dropped."""
    has_index = next(iter(names), None) in _INDEX_NAMES[1:]
    context.limits.check("max_columns", sum(map(bool, names)) - has_index)


def count_columns(batch: pa.RecordBatch) -> int:
    """An embedding counts as many as its longest vector has numbers."""
    vectors = (batch[place] for place, kind in enumerate(batch.schema.types) if is_vector(kind))
    further = sum((pc.max(pc.list_value_length(each)).as_py() or 1) - 1 for each in vectors)
    return len(visible(batch.schema.names)) + further


def skip_rows(batches: Iterable[pa.RecordBatch], options: ReadOptions) -> Iterator[pa.RecordBatch]:
    """Applies `skip_rows` and `skip_footer` to a format that is made of records, not lines."""
    leading, trailing = options.skip_rows or 0, options.skip_footer or 0
    held: list[pa.RecordBatch] = []
    for batch in batches:
        held.append(batch.slice(min(leading, len(batch))))
        leading = max(leading - len(batch), 0)
        while held and sum(map(len, held[1:])) >= trailing:
            yield held.pop(0)
    if held and (spare := sum(map(len, held)) - trailing) > 0:
        yield held[0].slice(0, spare)


def simplify_batch(batch: pa.RecordBatch, context: ReadContext) -> pa.RecordBatch:
    names = without_index([name.strip() for name in batch.schema.names])
    check_width(names, context)
    written = batch.columns[-len(names) :]
    spelled = map(spell_as_pandas, written, [each.metadata for each in batch.schema][-len(names) :])
    simple = pa.record_batch(map_columns(simplify, list(spelled)), names=names)
    return keep_untrimmed(simple, written.__getitem__, context)


def keep_untrimmed(
    batch: pa.RecordBatch, written: Callable[[int], pa.Array], context: ReadContext
) -> pa.RecordBatch:
    """Adds the `UNTRIMMED` columns. `written` gives the column at a place as the file has it."""
    names, kept = batch.schema.names, {}
    for place, (name, kind) in enumerate(zip(visible(names), batch.schema.types, strict=False)):
        if name not in context.is_prose and len(batch):
            size = is_text(kind) and pc.mean(pc.binary_length(batch[place])).as_py()
            context.is_prose[name] = (size or 0) >= _PROSE_BYTES
        if context.is_prose.get(name) and is_text(kind):
            cells = pc.replace_substring(written(place).cast(pa.string()), "\0", "\ufffd")
            is_same = pc.equal(cells, batch[place]).fill_null(False)
            kept[UNTRIMMED + name] = blank(cells, is_same)
    if not kept:
        return batch
    return pa.record_batch([*batch.columns, *kept.values()], names=[*names, *kept])


def texts_of(table: pa.Table | pa.RecordBatch, name: str) -> list[str]:
    """A simplified column as a text model reads it. An empty cell is an empty text."""
    kept = [table[k + name] for k in (UNTRIMMED, AS_WRITTEN) if k + name in table.schema.names]
    return list(pc.coalesce(*kept, as_text(table[name]), "").to_pylist())


def without_index(names: list[str]) -> list[str]:
    """Drops a first column of row labels, and checks the other names."""
    names = names[1:] if len(names) > 1 and names[0] in _INDEX_NAMES else names
    check_names(names)
    return names


def check_names(names: Sequence[str]) -> None:
    for position, name in enumerate(names):
        if not name or "\0" in name:
            place = f"The column after {names[position - 1]!r}" if position else "The first column"
            raise InputError(
                "unnamed_column",
                f"{place} has no usable name.",
                hint="Name it or remove it. For a text file, the option skip_rows skips lines "
                "above the header, and columns with header=true replaces its names.",
            )
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            "duplicate_column",
            f"More than one column is called {show_some(repeated)}.",
            hint="Give each column its own name.",
        )
