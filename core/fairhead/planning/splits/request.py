"""Reads a spec's `split`: which rows already have a part, and the shares for the others."""

import math
from dataclasses import dataclass

import numpy as np

from fairhead.common.arrays import Ints, Mask
from fairhead.common.errors import InputError
from fairhead.common.population import UNKNOWN, Part
from fairhead.data.rows import Rows
from fairhead.data.values import recode, show_some
from fairhead.spec import Split

_DEFAULT_SHARES = {"train": 0.6, "validation": 0.2, "test": 0.2}
_PARTS = {
    "train": Part.TRAIN,
    "validation": Part.VALIDATION,
    "valid": Part.VALIDATION,
    "val": Part.VALIDATION,
    "test": Part.TEST,
}


@dataclass(frozen=True)
class SplitRequest:
    split: Split
    """With its fractions filled in."""
    given: Ints
    """The part that the user gave each row. Rows to draw from have `TRAIN`; an empty cell in a
    split column gives `UNKNOWN`."""
    shares: tuple[float, float, float]
    """Each part's share of the rows that are assigned at random."""

    @property
    def open_rows(self) -> Mask:
        """The rows that the user has not set aside for testing."""
        return np.not_equal(self.given, Part.TEST.value)

    @property
    def draws_test(self) -> bool:
        return self.shares[Part.TEST] > 0


def read_split(split: Split, rows: Rows) -> SplitRequest:
    if split.column is None:
        parts = [Part.TRAIN, *(_PARTS[field.removeprefix("split.")] for field in rows.fields[1:])]
        given = np.array(parts)[rows.origins]
        drawn = [name for name in _DEFAULT_SHARES if not isinstance(getattr(split, name), str)]
    else:
        given = _read_column(split, split.column, rows)
        drawn = ["train"] if (given == Part.VALIDATION).any() else ["train", "validation"]
    asked = {n: v for n in _DEFAULT_SHARES if isinstance(v := getattr(split, n), float)}
    if drawn == ["train"]:
        if asked:
            raise _contradiction(next(iter(asked)), "Every row already has its part.")
        return SplitRequest(split, given, (1.0, 0.0, 0.0))
    shares = _fill(asked, drawn)
    train, validation, test = (shares.get(name, 0.0) for name in _DEFAULT_SHARES)
    return SplitRequest(split.model_copy(update=shares), given, (train, validation, test))


def _read_column(split: Split, column: str, rows: Rows) -> Ints:
    if split.test is not None or isinstance(split.validation, str):
        field = "validation" if split.test is None else "test"
        raise _contradiction(field, f"The column {column!r} already says which rows are held out.")
    found = rows.categories(column, "split.column")
    names = found.names.to_pylist()
    if strange := [name for name in names if name.lower() not in _PARTS]:
        raise InputError(
            "bad_split_value",
            f"The split column {column!r} holds {show_some(strange)}.",
            field="split.column",
            hint="Each row must say train, validation or test.",
        )
    return recode(found.codes, np.array([_PARTS[name.lower()] for name in names]))


def _fill(asked: dict[str, float], drawn: list[str]) -> dict[str, float]:
    """Parts without a fraction divide what is left, in their default proportions."""
    left = 1 - sum(asked.values())
    unasked = [name for name in drawn if name not in asked]
    if math.isclose(left, 0, abs_tol=1e-6):
        if not unasked:
            return asked
        if unasked == ["validation"] and "train" in asked:
            return _fill({n: share for n, share in asked.items() if n != "train"}, drawn)
    if left < 1e-6 or not unasked:
        rest = f", which leaves nothing for {' and '.join(unasked)}" if unasked else ", not to 1"
        raise InputError(
            "bad_split_fractions",
            f"The fractions add up to {1 - left:g}{rest}.",
            field="split",
            hint="Leave a fraction out to have it filled in.",
        )
    weight = sum(_DEFAULT_SHARES[name] for name in unasked)
    return asked | {name: round(left * _DEFAULT_SHARES[name] / weight, 9) for name in unasked}


def check_assigned(request: SplitRequest, labelled: Mask) -> None:
    if len(rows := np.flatnonzero(labelled & (request.given == UNKNOWN))):
        raise InputError(
            "bad_split_value",
            f"The split column {request.split.column!r} is empty in {len(rows):,} labelled rows, "
            f"first in row {rows[0]}.",
            field="split.column",
            hint="Each row must say train, validation or test.",
        )


def _contradiction(field: str, message: str) -> InputError:
    hint = f"Leave `split.{field}` out."
    return InputError("contradictory_split", message, field=f"split.{field}", hint=hint)
