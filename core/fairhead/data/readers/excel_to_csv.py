"""A script that writes a workbook's sheet as tab-separated text, and answers in JSON.

It imports nothing of Fairhead, so that it starts quickly and its memory can be capped.
"""

import csv
import json
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum


def convert(
    source: str,
    target: str,
    sheet: str | None,
    decimal: str,
    skipped: list[int],
    memory: int,
    most_bytes: int,
) -> dict[str, object]:
    """Gives the `bytes` written, the `sheets` to choose from, or nothing for a damaged file.

    With the bytes come `fractions`: each column's place with its last row that holds one.
    """
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    try:
        cells = _choose(CalamineWorkbook.from_path(source), sheet)
    except MemoryError:
        raise
    except BaseException:  # A panic in the library is no `Exception`.
        return {}
    if isinstance(cells, list):
        return {"sheets": cells}
    size, fractions = 0, dict[int, int]()
    with Path(target).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t")
        kept = range(skipped[0], (cells.end or (0, 0))[0] + 1 - skipped[1])
        for number, row in enumerate(cells.iter_rows() if cells.height else ()):
            # The reader skips lines, so a row that it is to skip must take exactly one.
            size += writer.writerow([_spell(c, decimal) for c in row] if number in kept else "-")
            if number in kept:
                places = (at for at, c in enumerate(row) if isinstance(c, float) and c % 1)
                fractions.update(dict.fromkeys(places, number))
            if size > most_bytes:
                break
    return {"bytes": size, "fractions": list(fractions.items())}


def _choose(workbook: CalamineWorkbook, name: str | None) -> CalamineSheet | list[str]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if name is None:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        if len(names) > 1:
            names = [name for name in names if workbook.get_sheet_by_name(name).height]
        name = names[0] if len(names) == 1 else None
    return workbook.get_sheet_by_name(name) if name is not None and name in names else names


def _spell(cell: object, decimal: str) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if not isinstance(cell, float):
        return str(cell).replace("\0", "\ufffd")
    # A workbook has no integers: 1 and 1.0 are the same cell.
    if cell.is_integer() and abs(cell) < 1e18:
        return str(int(cell))
    return repr(cell).replace(".", decimal)


if __name__ == "__main__":
    json.dump(convert(**json.load(sys.stdin)), sys.stdout)
