"""Tells quantities and categories from the columns that a model should not learn from."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.errors import InputError, Notice
from fairhead.data.profile import ColumnProfile
from fairhead.data.rows import Rows
from fairhead.data.spellings import near_duplicates
from fairhead.data.values import DATE, NUMBER, matches, show, without_markers
from fairhead.data.vectors import WRITTEN_VECTOR
from fairhead.modalities.table.encoding import MAX_CATEGORIES

Kind = Literal[
    "numeric",
    "categorical",
    "embedding",
    "identifier",
    "date",
    "free_text",
    "constant",
    "unsupported",
]

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^unnamed: \d+$)|[a-z]I[Dd]$")
_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|datetime|timestamp)([\W_]|$))|[a-z]Date$")
# A number with a currency, a percent sign, brackets or digits of another script.
_DRESSED_NUMBER = r"[-+(\x{2212}]?\p{Sc}? ?-?\p{Nd}[\p{Nd},.\x{ff0e} ]*[-%)\p{Sc}]?"
# A list of numbers, as Python, NumPy or torch print one.
_PRINTED_LIST = r"(?s)(\w+\()?\[[\[\s]*(np\.\w+\()?[-+]?\.?\d.*\].*"
_FEW_VALUES = 20
_PROSE_WORDS = 6
_SAMPLE_VALUES = 5000


@dataclass(frozen=True)
class Evidence:
    rows: Rows
    seen: Mask
    """The rows to judge by."""
    test_is_given: bool
    """Whether the others include test rows that the user chose."""

    @cached_property
    def seen_in_main(self) -> int:
        return int(np.count_nonzero(self.seen[: self.rows.datasets[0].profile.rows]))


def judge_column(
    column: ColumnProfile, evidence: Evidence, *, is_code: bool
) -> tuple[Kind, list[Notice]]:
    if column.type == "other":
        return "unsupported", []
    if column.type == "embedding" and not is_code:
        return "embedding", []
    evidence.rows.require(column.name, "dataset")
    if is_code or column.type in ("text", "date"):
        return _judge_categories(column.name, evidence, is_code)
    return _judge_numbers(column, evidence), []


def _judge_numbers(column: ColumnProfile, evidence: Evidence) -> Kind:
    id_name, date_name = _ID_NAME.search(column.name), _DATE_NAME.search(column.name)
    if not (id_name or date_name) and _plainly_numeric(column, evidence):
        return "numeric"
    values = evidence.rows.numbers(column.name, "dataset")[evidence.seen]
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    if len(distinct) + (len(known) < len(values)) < 2:
        return "constant"
    if id_name:
        return "identifier" if len(distinct) > _FEW_VALUES else "categorical"
    # Spreadsheet serials, yyyymmdd and epoch seconds all lie above this.
    if date_name and distinct[0] > 10_000:
        return "date"
    return "identifier" if len(distinct) == len(known) and _are_serials(distinct) else "numeric"


def _plainly_numeric(column: ColumnProfile, evidence: Evidence) -> bool:
    """Whether the profile proves what the seen rows would show, so that they need not be read."""
    seen = evidence.seen_in_main
    unseen = evidence.rows.datasets[0].profile.rows - seen
    varies = seen > max([column.missing, *(value.count for value in column.frequent)])
    repeats = seen - column.missing > column.distinct and not column.more_distinct
    return varies and (repeats or column.fractional > unseen)


def _are_serials(rising: Floats) -> bool:
    """Row numbers, which lie next to each other, or account numbers, which are long and as long."""
    if len(rising) <= _FEW_VALUES or not (np.isfinite(rising) & (rising == rising.round())).all():
        return False
    shortest, longest = (len(f"{value:.0f}") for value in (rising[0], rising[-1]))
    return bool(np.median(np.diff(rising)) <= 2) or shortest == longest >= 8


def _judge_categories(name: str, evidence: Evidence, is_code: bool) -> tuple[Kind, list[Notice]]:
    found = evidence.rows.categories(name, "categorical")
    real = np.asarray(without_markers(found.keys).is_valid())
    counts = found.counts(evidence.seen) * real
    present = np.flatnonzero(counts)
    if len(present) + (counts.sum() < np.count_nonzero(evidence.seen)) < 2:
        return "constant", []
    commonest = _commonest(found.names, present, counts)
    values = found.names.take(commonest)
    remarks = near_duplicates(name, values[:MAX_CATEGORIES].to_pylist())
    if not is_code:
        many = len(present) > _FEW_VALUES
        mostly_distinct = many and len(present) * 2 > counts.sum()
        if np.average(matches(values, _PRINTED_LIST), weights=counts[commonest]) > 0.5:
            remarks.append(_check_lists(name, values, many))
        if many and _ID_NAME.search(name):
            return "identifier", []
        if np.average(matches(values, DATE), weights=counts[commonest]) > 0.9:
            return "date", []
        numeric = matches(values, f"{NUMBER}|{_DRESSED_NUMBER}")
        if max(numeric.mean(), np.average(numeric, weights=counts[commonest])) > 0.9:
            remarks += _check_numbers(name, values, found.names.filter(real), many, evidence)
        words = np.mean(np.asarray(pc.count_substring(values, " "))) + 1
        if words >= _PROSE_WORDS and (mostly_distinct or len(present) > MAX_CATEGORIES):
            return "free_text", []
        if mostly_distinct:
            return "identifier", []
    if len(present) > MAX_CATEGORIES:
        message = (
            f"Column {name!r} has {len(present):,} values. The model tells the commonest "
            f"{MAX_CATEGORIES} apart, and treats the rest as one."
        )
        remarks.append(Notice("many_categories", message))
    return "categorical", remarks


def _commonest(names: pa.Array, present: Ints, counts: Ints) -> Ints:
    """Ties go by name, not by position, which test rows could shift."""
    table = pa.table({"count": counts[present], "name": names.take(present)})
    best = pc.select_k_unstable(
        table, _SAMPLE_VALUES, [("count", "descending"), ("name", "ascending")]
    )
    return present[np.asarray(best, dtype=np.int64)]


def _check_lists(name: str, values: pa.Array, many: bool) -> Notice:
    """For vectors that were saved as text, and could not be read back."""
    odd = values.filter(~matches(values, WRITTEN_VECTOR))
    example = (odd if len(odd) else values)[0].as_py()
    problem = f"Column {name!r} holds lists as text, such as {show(example)}."
    advice = (
        "Save an embedding as a list column of Parquet or JSON Lines, or in an npz: printing one "
        "can leave numbers out. Or list the column under `categorical` or `exclude`."
    )
    if many:
        raise InputError("lists_as_text", problem, field="dataset", hint=advice)
    return Notice("lists_as_text", f"{problem} They count as categories. {advice}")


def _check_numbers(
    name: str, seen: pa.Array, everywhere: pa.Array, many: bool, evidence: Evidence
) -> list[Notice]:
    """For a text column that is nearly all numbers: codes, or a quantity with a slip in it."""
    odd = seen.filter(~matches(seen, NUMBER))
    if len(odd) and matches(odd, r"\d+").all():
        return []  # Leading zeros mark codes.
    strays = everywhere.filter(~matches(everywhere, rf"{NUMBER}|\d+"))
    if evidence.test_is_given and not len(odd) and not len(strays):
        strays = everywhere.filter(~matches(everywhere, NUMBER))
    if not len(strays):
        message = f"Column {name!r} stores numbers as text, so they count as categories."
        return [Notice("numbers_as_text", message)]
    problem = f"Column {name!r} looks numeric, but {show(strays[0].as_py())} is not a plain number."
    advice = "Mend or empty such cells, or list the column under `categorical` or `exclude`."
    # Were only test rows to make the column text, they would decide how the model is trained.
    if many or (evidence.test_is_given and not len(odd)):
        raise InputError("mixed_column", problem, field="dataset", hint=advice)
    return [Notice("numbers_as_text", f"{problem} Its values count as categories. {advice}")]
