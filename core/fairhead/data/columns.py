"""Rules about a table's columns that hold for every format."""

from collections import Counter
from collections.abc import Sequence

from fairhead.data.values import show_some
from fairhead.errors import InputError

_BATCH_CELLS = 2_000_000


def batch_rows(width: int) -> int:
    return min(max(_BATCH_CELLS // max(width, 1), 2048), 131_072)


def check_names(names: Sequence[str]) -> None:
    for position, name in enumerate(names):
        if not name or "\0" in name:
            place = f"The column after {names[position - 1]!r}" if position else "The first column"
            raise InputError(
                "unnamed_column", f"{place} has no usable name.", hint="Name it or remove it."
            )
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            "duplicate_column",
            f"More than one column is called {show_some(repeated)}.",
            hint="Give each column its own name.",
        )
