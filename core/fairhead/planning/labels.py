"""Reads the label column as classes, and finds the positive one."""

import re
from dataclasses import dataclass

import numpy as np

from fairhead.arrays import Ints, Mask
from fairhead.data.values import (
    INTEGER,
    MARKERS,
    NUMBER,
    recode,
    show,
    show_some,
)
from fairhead.errors import InputError, suggest
from fairhead.notices import Notice
from fairhead.notions import NOTIONS
from fairhead.planning.label_values import label_key, label_values
from fairhead.planning.names import MAX_NUMERIC_CODES, is_numeric, natural_order, near_duplicates
from fairhead.planning.rows import Rows
from fairhead.population import UNKNOWN, LabelValue
from fairhead.spec import JobSpec

MAX_CLASSES = 100
_RARE_BELOW = 10
_PLAIN_PAIRS = (("0", "1"), ("false", "true"), ("no", "yes"))
_TRUTH = {word: bool(place) for pair in _PLAIN_PAIRS for place, word in enumerate(pair)}
_METRIC_NEEDS = {
    **{notion.metric: notion.needs for notion in NOTIONS.values()},
    "impact_ratio": "positive",
}


@dataclass(frozen=True)
class Labels:
    classes: tuple[LabelValue, ...]
    codes: Ints
    positive: int | None
    favourable: int | None
    warnings: list[Notice]


def read_labels(spec: JobSpec, rows: Rows, open_rows: Mask) -> Labels:
    """`open_rows` are those that the user has not set aside for testing."""
    found, kind = label_values(spec, rows)
    counts = found.counts(open_rows)
    _check_class_count(spec, rows, int(np.count_nonzero(counts)))
    keys, names = found.keys.to_pylist(), found.names.to_pylist()

    # R writes NA for a missing label. "None", as in a scale of severity, is more often a class.
    asked = {label_key(value) for value in (spec.positive, spec.favourable) if value is not None}
    gaps = {key for key in keys if key.lower() in MARKERS and key.lower() not in ("none", "-")}
    gaps -= asked
    real = [i for i in natural_order(keys) if keys[i] not in gaps]
    order = [i for i in real if counts[i]]
    if len(order) < 2:
        held = f"only the value {show(names[order[0]])}" if order else "no values"
        where = "" if open_rows.all() else " outside the test rows"
        raise InputError(
            "single_class",
            f"The label {spec.label!r} has {held}{where}.",
            field="label",
            hint="A classifier needs at least two classes.",
        )
    if unseen := [names[i] for i in real if not counts[i]]:
        raise InputError(
            "unseen_label",
            f"Only test rows have the label {show_some(unseen)}. The other rows have "
            f"{show_some(names[i] for i in order)}.",
            field="label",
            hint="If they are other spellings, set `label_map`. Otherwise train on every class.",
        )

    places = np.full(len(keys), UNKNOWN)
    places[order] = np.arange(len(order))
    codes = recode(found.codes, places)
    classes = tuple(_typed(keys[i], names[i], kind) for i in order)
    positive, favourable = _outcomes(spec, [keys[i] for i in order], classes)
    warnings = near_duplicates(spec.label, [names[i] for i in order])
    if rare := [names[i] for i in order if counts[i] < _RARE_BELOW]:
        warnings.append(
            Notice(
                "rare_class",
                f"Fewer than {_RARE_BELOW} rows have the label {show_some(rare)}. Check that it is "
                "no slip: in balanced accuracy it weighs as much as any other class.",
            )
        )
    if unlabelled := np.count_nonzero(codes == UNKNOWN):
        marked = f" {show_some(sorted(gaps))} counts as no label: rename it if it is a class."
        warnings.append(
            Notice(
                "unlabelled_rows",
                f"{unlabelled:,} of {len(codes):,} rows have no label. They get "
                f"predictions, but are neither trained on nor evaluated.{marked if gaps else ''}",
            )
        )
    return Labels(classes, codes, positive, favourable, warnings)


def _check_class_count(spec: JobSpec, rows: Rows, count: int) -> None:
    quantity = is_numeric(rows.columns[spec.label]) and spec.label not in spec.categorical
    if count > (MAX_NUMERIC_CODES if quantity else MAX_CLASSES):
        raise InputError(
            "too_many_classes",
            f"The label {spec.label!r} has {count:,} different values.",
            field="label",
            hint=f"Use a column of at most {MAX_CLASSES} classes. Cut a quantity in two with "
            f"`label_threshold`; list a label of over {MAX_NUMERIC_CODES} numeric codes under "
            "`categorical`.",
        )


def _typed(key: str, name: str, kind: str) -> LabelValue:
    if kind == "boolean" and key in ("true", "false"):
        return key == "true"
    if kind in ("integer", "number") and re.fullmatch(NUMBER, key) and np.isfinite(float(key)):
        return int(key) if re.fullmatch(INTEGER, key) else float(key)
    return name


def _outcomes(
    spec: JobSpec, keys: list[str], classes: tuple[LabelValue, ...]
) -> tuple[int | None, int | None]:
    folded = [key.lower() for key in keys]
    if spec.positive is not None:
        positive = _find(spec.positive, "positive", keys, classes)
    elif tuple(sorted(folded)) in _PLAIN_PAIRS:
        positive = folded.index(max(folded))
    elif len(keys) == 2:
        raise _unnamed("positive", "It is not plain which label is positive.", classes)
    else:
        positive = None
    favourable = positive
    if spec.favourable is not None:
        favourable = _find(spec.favourable, "favourable", keys, classes)

    named = {"positive": positive, "favourable": favourable}
    needs = [(f"The notion {name}", NOTIONS[name].needs) for name in spec.notions]
    needs += [(f"The requirement on {name}", _METRIC_NEEDS.get(name)) for name in spec.require]
    for user, field in needs:
        if field is not None and named[field] is None:
            raise _unnamed(field, f"{user} needs to know which label is {field}.", classes)
    return positive, favourable


def _find(value: LabelValue, field: str, keys: list[str], classes: tuple[LabelValue, ...]) -> int:
    wanted = label_key(value)
    if wanted in keys:
        return keys.index(wanted)
    folded = [key.lower() for key in keys]
    if wanted.lower() in _TRUTH and tuple(sorted(folded)) in _PLAIN_PAIRS:
        return [_TRUTH[key] for key in folded].index(_TRUTH[wanted.lower()])
    raise InputError(
        f"unknown_{field}",
        f"No row has the label {show(value)}.",
        field=field,
        hint=suggest(str(value), map(str, classes)),
    )


def _unnamed(field: str, message: str, classes: tuple[LabelValue, ...]) -> InputError:
    hint = f"Set `{field}` to one of {show_some(classes)}."
    return InputError(f"{field}_required", message, field=field, hint=hint)
