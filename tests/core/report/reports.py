"""Reports on made-up rows."""

import numpy as np

from fairhead.report.build import Scored, build_report
from fairhead.spec import JobSpec
from tests.core.metrics.people import in_cells, population_of, with_recalls


def spec_of(require=None, **fairness):
    return JobSpec(
        dataset="ds", label="y", sensitive=["g"], fairness=fairness, require=require or {}
    )


def report_of(population, model, *, baseline=None, on_fit=None, rows=None, given=(), **spec):
    rows = np.arange(len(model)) if rows is None else rows
    baseline = model if baseline is None else baseline
    test = Scored(rows, baseline[rows], model[rows])
    fit = test if on_fit is None else Scored(rows, baseline[rows], on_fit[rows])
    return build_report(spec_of(**spec), population, test=test, fit=fit, warnings=given)


def report_with(cells, recalls, *, baseline=None, on_fit=None, minimum=1, **options):
    """For models with exactly these recalls [group][label]."""
    return report_of(
        population_of(*in_cells(cells), minimum=minimum),
        with_recalls(cells, recalls),
        baseline=baseline and with_recalls(cells, baseline),
        on_fit=on_fit and with_recalls(cells, on_fit),
        **options,
    )


def warnings_of(report):
    return {warning["code"]: warning["message"] for warning in report["warnings"]}
