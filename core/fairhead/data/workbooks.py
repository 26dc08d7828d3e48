"""Reads a sheet of an xlsx, xls or ods workbook by way of CSV, so that the same rules apply."""

import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from fairhead.data.columns import Reading
from fairhead.data.delimited import read_delimited
from fairhead.data.refusals import check_files, check_unpacked, no_rows
from fairhead.data.values import show_some
from fairhead.data.zips import list_members, unpack
from fairhead.errors import InputError, suggest

_CONVERTER = Path(__file__).with_name("sheet_to_csv.py")
_MEMORY = 2 << 30


def read_workbook(source: Path, reading: Reading) -> Iterator[pa.RecordBatch]:
    options = reading.options
    options.refuse_for("a workbook", "sheet", "columns", "header", "decimal", "types")
    _check_parts(source, reading)
    target = reading.scratch / "sheet.tsv"
    _convert(source, target, reading)
    as_csv = options.model_copy(update={"sheet": None, "delimiter": "tab"})
    yield from read_delimited(target, replace(reading, options=as_csv))


def _check_parts(source: Path, reading: Reading) -> None:
    """Unpacks each part to nowhere, which shows that it is no larger than it claims."""
    size = 0
    with source.open("rb") as listing, source.open("rb") as file:
        if file.read(2) != b"PK":
            return
        for count, (name, member) in enumerate(list_members(listing), 1):
            check_files(count, reading.limits.max_archive_files)
            if member:
                size += member.size
                check_unpacked(size, reading.limits.max_unpacked_bytes)
                for _ in unpack(file, member, name):
                    pass


def _convert(source: Path, target: Path, reading: Reading) -> None:
    """Runs in a process of its own. The library holds a sheet's whole rectangle in memory, and
    aborts if it cannot: two cells in opposite corners are enough for that."""
    options, limits = reading.options, reading.limits
    request = {
        "source": str(source),
        "target": str(target),
        "sheet": options.sheet,
        "decimal": options.decimal or ".",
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
        case {"bytes": size}:
            check_unpacked(size, limits.max_unpacked_bytes)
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
