"""Chooses the columns that a table model sees, judging each by the rows outside the test part."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from fairhead.arrays import Mask
from fairhead.data.dataset import ColumnProfile
from fairhead.data.encoding import MAX_CATEGORIES, Feature
from fairhead.data.values import DATE, NUMBER, matches, show, show_some, without_markers
from fairhead.errors import InputError
from fairhead.notices import Notice
from fairhead.planning.names import MAX_NUMERIC_CODES, near_duplicates
from fairhead.planning.rows import Rows
from fairhead.spec import JobSpec

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^unnamed: \d+$)|[a-z]I[Dd]$")
_FEW_VALUES = 20
_PROSE_WORDS = 6
_OVERRIDE = " List one under `categorical` to use its values as categories."
_LEFT_OUT = {
    "identifier_column": ("they look like identifiers", _OVERRIDE),
    "date_column": ("they hold dates or times", " Derive numbers, such as an age, to use them."),
    "free_text_column": ("they hold free text", _OVERRIDE),
    "constant_column": ("they have one value or none", ""),
    "unsupported_column": ("their cells hold lists, records or bytes", ""),
}


@dataclass(frozen=True)
class _Evidence:
    rows: Rows
    seen: Mask
    test_is_given: bool


def choose_features(
    spec: JobSpec, rows: Rows, seen: Mask, *, test_is_given: bool
) -> tuple[tuple[Feature, ...], list[Notice]]:
    evidence = _Evidence(rows, seen, test_is_given)
    features, warnings = [], []
    left_out = defaultdict(list)
    reserved = reserved_columns(spec)
    for name, column in rows.columns.items():
        if name in reserved:
            continue
        is_code = name in spec.categorical
        if column.type == "other":
            verdict = "unsupported_column"
        elif is_code or column.type in ("text", "date"):
            verdict, remarks = _judge_categories(name, evidence, is_code)
            warnings += remarks
        else:
            verdict = _judge_numbers(column, evidence)
        if verdict in _LEFT_OUT:
            left_out[verdict].append(name)
        else:
            features.append(Feature(name, "numeric" if verdict == "numeric" else "categorical"))
    for code, names in left_out.items():
        reason, advice = _LEFT_OUT[code]
        message = f"These columns are not features, because {reason}: {show_some(names, 30)}."
        warnings.append(Notice(code, message + advice))
    if not features:
        raise InputError(
            "no_features",
            " ".join(["No column is left for the model to see.", *(w.message for w in warnings)]),
            field="exclude" if spec.exclude else "dataset",
            hint="It takes a column besides the label, the sensitive columns and those excluded.",
        )
    check_features(features, rows, "dataset")
    return tuple(features), warnings


def reserved_columns(spec: JobSpec) -> set[str]:
    sensitive = [] if spec.sensitive_as_input else [a.column for a in spec.attributes]
    roles = (spec.id_column, spec.split.column, spec.split.group_by)
    return {spec.label, *sensitive, *spec.exclude, *filter(None, roles)}


def check_features(features: Sequence[Feature], rows: Rows, field: str) -> None:
    """Refuses now what the encoder would refuse in the middle of the job."""
    for feature in features:
        rows.require(feature.name, field)
        profiles = [columns[feature.name] for columns in rows.profiles]
        if any(profile.type == "other" for profile in profiles):
            rows.categories(feature.name, field)
        if feature.kind != "numeric":
            continue
        if any(profile.type in ("text", "date") for profile in profiles):
            rows.numbers(feature.name, field)
        if count := sum(profile.infinite for profile in profiles):
            raise InputError(
                "infinite_value",
                f"Column {feature.name!r} is infinite in {count:,} rows.",
                field=field,
                hint="Make those cells finite or empty, or list the column under `exclude`.",
            )


def _judge_numbers(column: ColumnProfile, evidence: _Evidence) -> str:
    rows = evidence.rows
    if _ID_NAME.search(column.name):
        return "identifier_column"
    # The profile often proves what reading the seen rows would show, which spares a wide table.
    own = int(np.count_nonzero(evidence.seen[: rows.datasets[0].profile.rows]))
    commonest = column.frequent[0].count if column.frequent else 0
    varies = own > max(commonest, column.missing)
    repeats = own - column.missing > column.distinct
    fractional = own > column.missing and column.type == "number"
    if varies and (repeats or fractional):
        return "numeric"
    values = rows.numbers(column.name, "dataset")[evidence.seen]
    known = np.sort(values[~np.isnan(values)])
    if not len(known) or (len(known) == len(values) and known[0] == known[-1]):
        return "constant_column"
    # Row numbers: all different, and most of them next to another.
    steps = np.diff(known)
    counts_up = len(steps) >= _FEW_VALUES and steps.min() == 1 and np.median(steps) <= 2
    return "identifier_column" if counts_up and column.type == "integer" else "numeric"


def _judge_categories(name: str, evidence: _Evidence, is_code: bool) -> tuple[str, list[Notice]]:
    found = evidence.rows.categories(name, "categorical")
    real = np.asarray(without_markers(found.keys).is_valid())
    all_counts = found.counts(evidence.seen)
    present = real & (all_counts > 0)
    values, counts = found.names.filter(present), all_counts[present]
    has_gaps = counts.sum() < np.count_nonzero(evidence.seen)
    if len(values) + has_gaps < 2:
        return "constant_column", []
    remarks = []
    if not is_code:
        sample = values[:10_000]
        if counts[: len(sample)][matches(sample, DATE)].sum() > 0.9 * counts[: len(sample)].sum():
            return "date_column", []
        numeric = matches(sample, NUMBER)
        many = len(values) > _FEW_VALUES
        distinct = many and len(values) * 2 > counts.sum()
        if _ID_NAME.search(name) and many:
            return "identifier_column", []
        mostly = numeric.sum() > MAX_NUMERIC_CODES and numeric.mean() > 0.9
        if mostly or (numeric.all() and evidence.test_is_given):
            # Leading zeros mark codes, unless only test rows have them.
            allowed = NUMBER if numeric.all() and evidence.test_is_given else rf"{NUMBER}|\d+"
            strays = found.names.filter(real & ~matches(found.names, allowed))
            if len(strays):
                raise _mixed(name, strays[0].as_py())
        words = np.mean(np.asarray(pc.count_substring(sample, " "))) + 1
        if many and words >= _PROSE_WORDS and (distinct or len(values) > MAX_CATEGORIES):
            return "free_text_column", []
        if distinct:
            return "identifier_column", []
        if many and numeric.all():
            message = f"Column {name!r} stores numbers as text, so they count as categories."
            remarks.append(Notice("numbers_as_text", message))
    if len(values) > MAX_CATEGORIES:
        message = (
            f"Column {name!r} has {len(values):,} values. The model tells the commonest "
            f"{MAX_CATEGORIES} apart, and treats the rest as one."
        )
        remarks.append(Notice("many_categories", message))
    commonest = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
    return "categorical", remarks + near_duplicates(name, values.take(commonest).to_pylist())


def _mixed(name: str, stray: str) -> InputError:
    return InputError(
        "mixed_column",
        f"Column {name!r} holds mostly numbers, but also {show(stray)}.",
        field="dataset",
        hint="Mend or empty such cells, or list the column under `categorical` or `exclude`.",
    )
