"""The order and spelling of a column's values when they name classes or groups."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from fairhead.data.dataset import ColumnProfile
from fairhead.data.values import NUMBER, show_some
from fairhead.notices import Notice
from fairhead.spellings import loose

MAX_NUMERIC_CODES = 24
"""A numeric column with more values is taken for a quantity, unless it is listed as categorical."""


def is_numeric(column: ColumnProfile) -> bool:
    return column.type in ("integer", "number")


def natural_order(keys: Sequence[str]) -> list[int]:
    """Numbers by size, then words by alphabet."""

    def place(index: int) -> tuple[bool, float, str]:
        key = keys[index]
        return (False, float(key), key) if re.fullmatch(NUMBER, key) else (True, 0.0, key)

    return sorted(range(len(keys)), key=place)


def near_duplicates(column: str, names: Iterable[str]) -> list[Notice]:
    spellings = defaultdict(list)
    for name in names:
        spellings[loose(name)].append(name)
    alike = sorted(sorted(names) for names in spellings.values() if len(names) > 1)
    if not alike:
        return []
    return [
        Notice(
            "similar_values",
            f"Column {column!r} has values that differ only in their spelling, such as "
            f"{show_some(alike[0])}. They count as different; spell them alike if they are one.",
        )
    ]
