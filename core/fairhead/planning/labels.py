"""Reads the label column as classes, and finds the positive one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fairhead.common.arrays import Ints, Mask
from fairhead.common.errors import InputError, Notice, suggest
from fairhead.common.population import UNKNOWN, LabelValue
from fairhead.data.classes import is_plain_pair, label_key, place_among
from fairhead.data.profile import MAX_NUMERIC_CODES, is_numeric
from fairhead.data.rows import Rows, edges_for
from fairhead.data.spellings import natural_order, near_duplicates
from fairhead.data.values import (
    BOOLEAN,
    INTEGER,
    MARKERS,
    NUMBER,
    Categories,
    categories,
    matches,
    numbers,
    recode,
    show,
    show_some,
)
from fairhead.notions import NOTIONS
from fairhead.spec import JudgedSpec

_RARE_BELOW = 10
_METRIC_NEEDS = {
    **{notion.metric: notion.needs for notion in NOTIONS.values()},
    "impact_ratio": "positive",
}


def label_values(spec: JudgedSpec, rows: Rows) -> tuple[Categories, str]:
    """The label after `label_map` or `label_threshold`, and the type to return its values in."""
    assert spec.label is not None
    if spec.label_threshold is not None:
        values = numbers(rows.table([spec.label])[spec.label], spec.label, field="label_threshold")
        (edge,) = edges_for(rows, spec.label, [spec.label_threshold])
        reached = pa.array(values >= edge, mask=np.isnan(values))
        return categories(reached, spec.label), "boolean"
    found = rows.categories(spec.label, "label")
    if not spec.label_map:
        return found, rows.columns[spec.label].type

    keys, names = found.keys.to_pylist(), found.names.to_pylist()
    renamed = list(names)
    for value, target in spec.label_map.items():
        if label_key(value) not in keys:
            raise InputError(
                "unknown_label",
                f"No row has the label {show(value)}.",
                field="label_map",
                hint=suggest(value, names),
            )
        renamed[keys.index(label_key(value))] = label_key(target)
    merged = categories(pa.array(renamed, pa.string()), spec.label)
    mapped = Categories(merged.keys, merged.names, recode(found.codes, merged.codes))
    if matches(merged.keys, BOOLEAN).all():
        return mapped, "boolean"
    return mapped, "number" if matches(merged.keys, NUMBER).all() else "text"


@dataclass(frozen=True)
class Labels:
    classes: tuple[LabelValue, ...]
    codes: Ints
    positive: int | None
    favourable: int | None
    warnings: list[Notice]


def read_labels(spec: JudgedSpec, rows: Rows, open_rows: Mask) -> Labels:
    """`open_rows` are those that the user has not set aside for testing."""
    assert spec.label is not None
    found, kind = label_values(spec, rows)
    counts = found.counts(open_rows)
    _check_class_count(spec, spec.label, rows, int(np.count_nonzero(counts)))
    keys, names = found.keys.to_pylist(), found.names.to_pylist()

    gaps = missing_markers(keys, kept=[spec.positive, spec.favourable])
    real = [i for i in natural_order(keys) if keys[i] not in gaps]
    order = [i for i in real if counts[i]]
    if len(order) < 2:
        held = f"only the value {show(names[order[0]])}" if order else "no values"
        where = "" if open_rows.all() else " outside the test rows"
        raise InputError(
            "single_class",
            f"The label {spec.label!r} has {held}{where}.",
            field="label",
            hint="It takes at least two classes."
            + (" An audit also works without a label." if spec.kind == "audit" else ""),
        )
    if unseen := [names[i] for i in real if not counts[i]]:
        raise InputError(
            "unseen_label",
            f"Only test rows have {show_some(unseen)} in the label {spec.label!r}. The rest have "
            f"{show_some(names[i] for i in order)}.",
            field="label",
            hint="If they are other spellings, set `label_map`. Otherwise train on every class.",
        )

    places = np.full(len(keys), UNKNOWN)
    places[order] = np.arange(len(order))
    codes = recode(found.codes, places)
    classes = tuple(typed_value(keys[i], names[i], kind) for i in order)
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
    return Labels(classes, codes, positive, favourable, warnings + _unlabelled(codes, gaps))


def read_labels_of_model(
    spec: JudgedSpec, rows: Rows, classes: Sequence[LabelValue], positive: int | None
) -> Labels:
    """Reads the label column as a stored model's classes. Some classes may be absent."""
    if spec.positive is None and positive is not None:
        spec = spec.model_copy(update={"positive": classes[positive]})
    if spec.label is None:
        return without_labels(spec, rows, classes)
    found, _ = label_values(spec, rows)
    keys = found.keys.to_pylist()
    gaps = missing_markers(keys, kept=classes)
    real = np.flatnonzero([key not in gaps for key in keys])
    places = np.full(len(keys), UNKNOWN)
    places[real] = place_among([keys[index] for index in real], classes)
    if len(strange := real[places[real] == UNKNOWN]):
        raise InputError(
            "unseen_label",
            f"The label {spec.label!r} holds {show_some(found.names.take(strange).to_pylist())}, "
            f"but the model's classes are {show_some(classes)}.",
            field="label",
            hint="Turn them into the model's classes with `label_map` or `label_threshold`.",
        )
    outcomes = _outcomes(spec, [label_key(value) for value in classes], tuple(classes))
    codes = recode(found.codes, places)
    return Labels(tuple(classes), codes, *outcomes, _unlabelled(codes, gaps))


def without_labels(spec: JudgedSpec, rows: Rows, classes: Sequence[LabelValue]) -> Labels:
    outcomes = _outcomes(spec, [label_key(value) for value in classes], tuple(classes))
    return Labels(tuple(classes), np.full(len(rows), UNKNOWN), *outcomes, [])


def missing_markers(keys: Sequence[str], kept: Sequence[LabelValue | None]) -> set[str]:
    """The values that mean missing, such as "NA". "None" is more often a class, so it is kept."""
    gaps = {key for key in keys if key.lower() in MARKERS and key.lower() not in ("none", "-")}
    return gaps - {label_key(value) for value in kept if value is not None}


def _unlabelled(codes: Ints, gaps: set[str]) -> list[Notice]:
    if not (count := np.count_nonzero(codes == UNKNOWN)):
        return []
    marked = f" {show_some(sorted(gaps))} counts as no label: rename it if it is a class."
    message = (
        f"{count:,} of {len(codes):,} rows have no label. They count in selection rates and "
        f"impact ratios, but not in training, accuracy or error rates.{marked if gaps else ''}"
    )
    return [Notice("unlabelled_rows", message)]


def _check_class_count(spec: JudgedSpec, label: str, rows: Rows, count: int) -> None:
    quantity = is_numeric(rows.columns[label]) and label not in spec.categorical
    most = rows.limits.max_classes
    if count > (min(MAX_NUMERIC_CODES, most) if quantity else most):
        raise InputError(
            "too_many_classes",
            f"The label {spec.label!r} has {count:,} different values.",
            field="label",
            hint=f"Use a column of at most {most} classes (FAIRHEAD_MAX_CLASSES). Cut a quantity "
            f"in two with `label_threshold`; list a label of over {MAX_NUMERIC_CODES} numeric "
            "codes under `categorical`.",
        )


def typed_value(key: str, name: str, kind: str) -> LabelValue:
    if kind == "boolean" and key in ("true", "false"):
        return key == "true"
    if kind in ("integer", "number") and re.fullmatch(NUMBER, key) and np.isfinite(float(key)):
        return int(key) if re.fullmatch(INTEGER, key) else float(key)
    return name


def _outcomes(
    spec: JudgedSpec, keys: list[str], classes: tuple[LabelValue, ...]
) -> tuple[int | None, int | None]:
    folded = [key.lower() for key in keys]
    if spec.positive is not None:
        positive = _find(spec.positive, "positive", classes)
    elif is_plain_pair(keys):
        positive = folded.index(max(folded))
    elif len(keys) == 2:
        raise _unnamed("positive", "It is not plain which label is positive.", classes)
    else:
        positive = None
    favourable = positive
    if spec.favourable is not None:
        favourable = _find(spec.favourable, "favourable", classes)

    named = {"positive": positive, "favourable": favourable}
    needs = [(f"The notion {name}", NOTIONS[name].needs) for name in spec.notions]
    # The impact ratio is of the favourable class, which is the positive one unless it is named.
    required = [name for name in spec.require if name != "impact_ratio" or favourable is None]
    needs += [(f"The requirement on {name}", _METRIC_NEEDS.get(name)) for name in required]
    for user, field in needs:
        if field is not None and named[field] is None:
            raise _unnamed(field, f"{user} needs to know which label is {field}.", classes)
    return positive, favourable


def _find(value: LabelValue, field: str, classes: tuple[LabelValue, ...]) -> int:
    if (place := int(place_among([label_key(value)], classes)[0])) != UNKNOWN:
        return place
    raise InputError(
        f"unknown_{field}",
        f"No row has the label {show(value)}.",
        field=field,
        hint=suggest(str(value), map(str, classes)),
    )


def _unnamed(field: str, message: str, classes: tuple[LabelValue, ...]) -> InputError:
    hint = f"Set `{field}` to one of {show_some(classes)}."
    return InputError(f"{field}_required", message, field=field, hint=hint)
