"""The report's `truncation` section: whose texts a model reads only in part."""

import numpy as np

from fairhead.common.population import Population
from fairhead.metrics.wording import key_of
from fairhead.modalities.base import Truncation
from fairhead.report.schema import Report


def add_truncation(report: Report, population: Population, truncation: Truncation | None) -> None:
    if truncation is None:
        return
    rows, is_cut = np.arange(len(truncation.rows)), truncation.rows.astype(np.intp)
    report["truncation"] = {
        "max_length": truncation.max_length,
        "rows": len(rows),
        "truncated_rows": int(is_cut.sum()),
        "groups": [
            {"key": key_of(grouping, group), "rows": int(whole + cut), "truncated_rows": int(cut)}
            for grouping in (population.grouping, *population.views)
            for group, (whole, cut) in enumerate(grouping.totals(rows, is_cut, 2))
        ],
    }
