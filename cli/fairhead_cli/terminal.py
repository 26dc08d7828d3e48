"""Writing to the terminal. Users' text stays text: no markup in it is read, no control obeyed."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

# Controls, line separators, overrides of the writing direction, and halves of characters.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PIPE_WIDTH = 10_000


def printable(text: object) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def moment(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"


def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = _PIPE_WIDTH
    return made


def say(text: str, *, style: str = "", stderr: bool = False) -> None:
    console(stderr=stderr).print(Text(printable(text), style), soft_wrap=True)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # Ids get copied, so they stay on one line.
    columns = (
        Column(Text(printable(heading)), overflow="fold", no_wrap=heading == "Id")
        for heading in headings
    )
    table = Table(*columns)
    for row in rows:
        table.add_row(*(Text("" if cell is None else printable(cell)) for cell in row))
    console().print(table)


def show_json(document: Any, *, indent: int | None = 2) -> None:
    print(json.dumps(document, indent=indent), flush=True)
