"""The warnings that follow from the data alone, whatever the method."""

import numpy as np

from fairhead.common.arrays import Floats
from fairhead.common.errors import Notice
from fairhead.metrics.wording import listed
from fairhead.pipeline.prepare import Prepared
from fairhead.report.leaks import column_values, leak_warnings


def data_warnings(prepared: Prepared) -> list[Notice]:
    return [*prepared.plan.warnings, *prepared.overlap_warnings(), *_about_features(prepared)]


def _about_features(prepared: Prepared) -> list[Notice]:
    plan = prepared.plan
    sensitive = {attribute.column for attribute in plan.spec.attributes}
    plain = ("numeric", "categorical")
    features = [f for f in plan.features if f.name not in sensitive and f.kind in plain]
    if not features:
        return []
    table = plan.rows.table([feature.name for feature in features])
    columns = {feature.name: column_values(table[feature.name], feature) for feature in features}
    categorical = [feature.name for feature in features if feature.kind == "categorical"]
    extreme = [name for name in columns if name not in categorical and _has_extremes(columns[name])]
    warnings = leak_warnings(columns, categorical, plan.population)
    if extreme and not plan.family.has_trees:
        message = (
            f"A few values dwarf all the others in {listed([repr(name) for name in extreme])}, so "
            "the model can make little use of the rest. If they are slips, or stand for a missing "
            "value, empty those cells. If they are real, take the column's logarithm."
        )
        warnings.append(Notice("extreme_values", message))
    return warnings


def _has_extremes(values: Floats) -> bool:
    """Whether the furthest half per cent of the values make 95% of the standard deviation."""
    values = values[~np.isnan(values)]
    if len(values) < 20:
        return False
    kept = len(values) - max(1, len(values) // 200)
    rest = values[np.argpartition(np.abs(values - np.median(values)), kept)[:kept]]
    return bool(np.ptp(rest) > 0 and rest.std() < 0.05 * values.std())
