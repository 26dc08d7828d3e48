"""Reads a sheet of an xlsx, xls or ods workbook by way of CSV, so that the same rules apply."""

import json
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from fairhead.common.errors import InputError, suggest
from fairhead.data.readers.base import ReadContext, no_rows
from fairhead.data.readers.csv import read_csv
from fairhead.data.readers.zips import list_files, unpack
from fairhead.data.values import show_some

_CONVERTER = Path(__file__).with_name("excel_to_csv.py")
_MEMORY = 2 << 30


def read_workbook(source: Path, context: ReadContext) -> Iterator[pa.RecordBatch]:
    options = context.options
    options.refuse_for("a workbook", "sheet", "columns", "header")
    _check_parts(source, context)
    target = context.scratch / "sheet.tsv"
    fractions = _convert(source, target, context)
    as_csv = options.model_copy(update={"sheet": None, "delimiter": "tab"})
    yield from read_csv(target, replace(context, options=as_csv), fractions)


def _check_parts(source: Path, context: ReadContext) -> None:
    """Unpacks and discards each part of a zipped workbook, to check the sizes that it declares."""
    with source.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    for name, member in list_files(source, context.limits) if is_zip else ():
        deque(unpack(source, member, name), maxlen=0)


def _convert(source: Path, target: Path, context: ReadContext) -> dict[int, int]:
    """Runs in a process of its own. The library holds a sheet's whole rectangle in memory, and
    aborts if it cannot: two cells in opposite corners are enough for that."""
    options, limits = context.options, context.limits
    request = {
        "source": str(source),
        "target": str(target),
        "sheet": options.sheet,
        "decimal": options.decimal or ".",
        "skipped": [options.skip_rows or 0, options.skip_footer or 0],
        "memory": _MEMORY,
        "most_bytes": limits.max_unpacked_bytes,
    }
    command = [sys.executable, "-P", str(_CONVERTER)]
    done = subprocess.run(command, input=json.dumps(request).encode(), capture_output=True)
    if done.returncode < 0 or b"MemoryError" in done.stderr:
        raise InputError(
            "too_large_sheet",
            f"The workbook takes over {_MEMORY >> 30} GiB of memory to open.",
            hint="Delete stray cells far from the table, or save the sheet as CSV.",
        )
    if done.returncode:
        raise OSError(f"Cannot convert the workbook: {done.stderr.decode(errors='replace')[-500:]}")
    match json.loads(done.stdout):
        case {"bytes": size, "fractions": fractions}:
            limits.check("max_unpacked_bytes", size)
            # With the option, they were written with its mark.
            return {} if options.decimal else dict(fractions)
        case {"sheets": []}:
            raise no_rows()
        case {"sheets": names} if options.sheet is None:
            raise InputError(
                "ambiguous_sheet",
                f"The workbook has several sheets with cells: {show_some(names)}.",
                field="sheet",
                hint="Name one with the option sheet.",
            )
        case {"sheets": names}:
            message = f"The workbook has no sheet {options.sheet!r}."
            hint = suggest(str(options.sheet), names)
            raise InputError("unknown_sheet", message, field="sheet", hint=hint)
        case _:
            raise InputError(
                "corrupt_file",
                "The workbook is damaged, locked by a password, or another kind of document.",
                hint="Save it again as xlsx or CSV.",
            )
