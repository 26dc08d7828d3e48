"""Recognises one value under several spellings, such as `Male` and `male`, and warns of them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches

import pyarrow as pa
import pyarrow.compute as pc

from fairhead.common.errors import InputError, Notice
from fairhead.data.values import (
    NUMBER,
    Column,
    canonical,
    first_alike,
    is_text,
    matches,
    show,
    show_some,
    simplify,
)

_INVISIBLE = re.compile(r"[\s\u00ad\u200b-\u200f\u2060\ufeff]")
_PUNCTUATION = str.maketrans("\u2018\u2019\u2010\u2013\u2014\u2212", "''----")
_DECIMAL = re.compile(r"[+-]?[0-9]{1,18}(\.[0-9]{1,9})?")


def loose(value: str, *, numbers: bool = True) -> str:
    """The value without its case, spaces, Unicode form and final full stop.

    With `numbers`, `007`, `7.0` and `7` are also one, and so are `true` and `1`.
    """
    text = unicodedata.normalize("NFKC", value).casefold().translate(_PUNCTUATION)
    text = _INVISIBLE.sub("", text).removesuffix(".")
    if numbers and _DECIMAL.fullmatch(text):
        return f"{Decimal(text).normalize():f}"
    return {"true": "1", "false": "0"}.get(text, text) if numbers else text


def match_spellings(
    values: Iterable[str], known: Iterable[str], *, numbers: bool = True
) -> dict[str, str]:
    """Maps each of `values` that is another spelling of exactly one `known` value to that one."""
    alike = defaultdict(list)
    for value in known:
        alike[loose(value, numbers=numbers)].append(value)
    found = ((value, alike.get(loose(value, numbers=numbers), ())) for value in values)
    return {value: same[0] for value, same in found if len(same) == 1 and same[0] != value}


def colliding_codes(column: Column) -> list[str]:
    """Two values of a text column that are one number, such as `410.1` and `410.10`, if any.

    They show that the column holds codes. Beside words, `1` and `1.0` alone do not: that is what
    joining two exports of one column gives.
    """
    if not (is_text(column.type) or pa.types.is_dictionary(column.type)):
        return []
    values = simplify(pc.unique(column))
    if not is_text(values.type):
        return []
    values = pc.unique(values).drop_null()
    numeric = values.filter(matches(values, r"[+-]?\d*\.?\d*"))
    keys = canonical(numeric)
    if len(numeric) < len(values) and not matches(keys, r".*\..*").any():
        return []
    return first_alike(numeric, keys)


def refuse_lost_zeros(name: str, column: Column, codes: Iterable[str]) -> None:
    """Refuses floats that could each stand for several of the `codes`."""
    if not pa.types.is_floating(column.type):
        return
    alike = defaultdict(list)
    for code in filter(_DECIMAL.fullmatch, codes):
        alike[float(code)].append(code)
    for number in pc.unique(column).cast(pa.string()).drop_null().to_pylist():
        if len(meant := alike[float(number)]) > 1:
            raise InputError(
                "ambiguous_code",
                f"Column {name!r} holds the number {number}, which may be any of the codes "
                f"{show_some(meant)}.",
                field="types",
                hint=f"Give the codes as text. For a text file, set types to {name}:text.",
            )


@dataclass(frozen=True)
class NewValues:
    """A column's values that training never met as they are written, commonest first."""

    known: Sequence[str]
    respelled: Mapping[str, str]
    """Those that count as a known value, each with that value."""
    unseen: Mapping[str, int]
    """The others, each with its number of rows."""

    def describe_unseen(self, name: str) -> str:
        by_spelling = {loose(value): value for value in self.known}
        nearest = [
            by_spelling[close]
            for value in list(self.unseen)[:3]
            for close in get_close_matches(loose(value)[:200], by_spelling, n=1, cutoff=0.3)
        ]
        return (
            f"{name!r} in {sum(self.unseen.values()):,} rows ({show_some(self.unseen, most=3)}), "
            f"where training had {show_some(dict.fromkeys([*nearest, *self.known]), most=3)}"
        )


def respelled_warnings(columns: Mapping[str, NewValues]) -> list[Notice]:
    return [
        Notice(
            "respelled_values",
            f"Column {name!r} spells some values otherwise than in training, and they are read "
            "as the same: "
            + ", ".join(f"{show(a)} as {show(b)}" for a, b in list(each.respelled.items())[:5])
            + ". If they differ in meaning, train on rows that have both.",
        )
        for name, each in columns.items()
        if each.respelled
    ]


def category_warnings(columns: Mapping[str, NewValues]) -> list[Notice]:
    """For a model's inputs, wherever it meets new rows: in a job, or in `Model.predict`."""
    unseen = [each.describe_unseen(name) for name, each in columns.items() if each.unseen]
    message = (
        "The model has not learned some values, and takes them for none of those that it knows: "
        f"{'; '.join(unseen)}. Check that they are not other spellings."
    )
    return [Notice("unseen_categories", message)] * bool(unseen) + respelled_warnings(columns)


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
