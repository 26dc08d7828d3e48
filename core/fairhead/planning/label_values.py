"""The label column's values, after the spec's map or threshold."""

import numpy as np
import pyarrow as pa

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
from fairhead.planning.rows import Rows
from fairhead.population import LabelValue
from fairhead.spec import JobSpec


def label_values(spec: JobSpec, rows: Rows) -> tuple[Categories, str]:
    """With the column type that says how to hand them back: as text, numbers or truth values."""
    if spec.label_threshold is not None:
        values = numbers(rows.table([spec.label])[spec.label], spec.label, field="label_threshold")
        reached = pa.array(values >= spec.label_threshold, mask=np.isnan(values))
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


def label_key(value: LabelValue) -> str:
    """One spelling for `1`, `"1"` and `1.0`."""
    text = as_text(pa.array([value if isinstance(value, float) else str(value).strip()]))
    return str(canonical(text)[0].as_py())
