"""The warnings that follow from the data alone, whatever the method."""

import numpy as np

from fairhead.data.values import categories, numbers
from fairhead.notices import Notice
from fairhead.pipeline.prepare import Prepared
from fairhead.population import UNKNOWN
from fairhead.report.leaks import leak_warnings


def data_warnings(prepared: Prepared) -> list[Notice]:
    return [*prepared.plan.warnings, *prepared.overlap_warnings(), *_leaks(prepared)]


def _leaks(prepared: Prepared) -> list[Notice]:
    plan = prepared.plan
    sensitive = {attribute.column for attribute in plan.spec.attributes}
    features = [feature for feature in plan.features if feature.name not in sensitive]
    if not features:
        return []
    table, columns = plan.table([feature.name for feature in features]), {}
    for feature in features:
        if feature.kind == "numeric":
            columns[feature.name] = numbers(table[feature.name], feature.name)
        else:
            codes = categories(table[feature.name], feature.name).codes
            columns[feature.name] = np.where(codes == UNKNOWN, np.nan, codes)
    categorical = [feature.name for feature in features if feature.kind == "categorical"]
    return leak_warnings(columns, categorical, plan.population)
