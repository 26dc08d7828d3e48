"""The label column's values, after the spec's map or threshold."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fairhead.arrays import Ints
from fairhead.data.values import (
    BOOLEAN,
    NUMBER,
    Categories,
    as_text,
    canonical,
    categories,
    matches,
    numbers,
    recode,
    show,
)
from fairhead.errors import InputError, suggest
from fairhead.planning.edges import edges_for
from fairhead.planning.rows import Rows
from fairhead.population import UNKNOWN, LabelValue
from fairhead.spec import JudgedSpec

PLAIN_PAIRS = (("0", "1"), ("false", "true"), ("no", "yes"))


def label_values(spec: JudgedSpec, rows: Rows) -> tuple[Categories, str]:
    """With the column type that says how to hand them back: as text, numbers or truth values."""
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


def place_among(keys: Sequence[str], classes: Sequence[LabelValue]) -> Ints:
    """Each key's index into `classes`, or `UNKNOWN`. 0/1, false/true and no/yes stand for each
    other, as long as the keys keep to one such pair."""
    known = [label_key(value) for value in classes]
    if not set(keys) <= set(known) and is_plain_pair(known):
        for pair in PLAIN_PAIRS:
            if {key.lower() for key in keys} <= set(pair):
                order = np.argsort([key.lower() for key in known])
                return order[[pair.index(key.lower()) for key in keys]]
    places = {key: place for place, key in enumerate(known)}
    return np.array([places.get(key, UNKNOWN) for key in keys], dtype=np.int64)


def is_plain_pair(keys: Sequence[str]) -> bool:
    return tuple(sorted(key.lower() for key in keys)) in PLAIN_PAIRS


def label_key(value: LabelValue) -> str:
    """One spelling for `1`, `"1"` and `1.0`."""
    text = as_text(pa.array([value if isinstance(value, float) else str(value).strip()]))
    return str(canonical(text)[0].as_py())
