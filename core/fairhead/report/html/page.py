"""Fills the page's templates."""

import json
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fairhead.common.errors import InputError
from fairhead.metrics import wording
from fairhead.metrics.evaluation import NEED_NO_LABEL
from fairhead.report.highlights import strongest_change, worst_calibrated
from fairhead.report.html import POLICY
from fairhead.report.html.charts import fitting, groups, periods
from fairhead.report.html.charts.canvas import drawing
from fairhead.report.html.gaps import extremes, small_groups
from fairhead.report.html.glossary import METRICS
from fairhead.report.html.selection import flag
from fairhead.report.html.subject import counting, operating_point, subject
from fairhead.report.html.summary import attributes, opening
from fairhead.report.html.view import (
    Json,
    ReportView,
    budget_mark,
    group_name,
    notes_on,
    printable,
)
from fairhead.report.schema import (
    Report,
)

_WORDING = (
    *(
        "BOUND",
        "FOUR_FIFTHS",
        "INTERVAL",
        "UNEQUAL_BASE_RATES",
        "heading_of",
        "name_of",
        "unit_of_change",
    ),
    *("amount", "interval", "limit", "number", "round_outward"),
)


def render(report: Report) -> str:
    if report["kind"] == "predict":
        raise InputError("no_document", "A predict job judges nothing, so it has no such report.")
    view = ReportView(report)
    is_comparison = report["kind"] == "compare"
    with drawing():
        parts = _comparison(view) if is_comparison else _single(view)
    template = _templates().get_template("compare.html" if is_comparison else "single.html")
    return template.render(
        report=report,
        view=view,
        spec=view.spec,
        spec_lines=json.dumps(view.spec, indent=1, ensure_ascii=False).splitlines(),
        opening=opening(view),
        subject=list(subject(view)),
        counting=list(counting(view)),
        **parts,
    )


def _single(view: ReportView) -> Json:
    first = [view.notion.metric, view.spec.get("objective", "balanced_accuracy")]
    names = list(dict.fromkeys([*first, *view.metric_names]))
    unmeasured: dict[str, list[str]] = {}
    for name in names:
        if all(view.metric(name, side)["value"] is None for side in view.sides):
            unmeasured.setdefault(view.metric(name)["reason"], []).append(name)
    return {
        "metric_names": [n for n in names if not any(n in each for each in unmeasured.values())],
        "unmeasured": unmeasured,
        "small_groups": list(small_groups(view)),
        "threshold_charts": list(fitting.threshold_chart(view)),
        "period_charts": list(periods.period_charts(view)),
        "drift_charts": list(periods.drift_chart(view)),
        "group_charts": [
            *groups.gap_chart(view),
            *groups.rate_charts(view),
            *groups.score_chart(view),
        ],
        "fitting_charts": [
            *fitting.frontier_chart(view),
            *fitting.overfitting_chart(view),
            *fitting.training_charts(view),
        ],
    }


def _comparison(view: ReportView) -> Json:
    common = [view.spec["objective"], *view.point_metric_names, "auc", "af"]
    return {
        "metric_names": [*(each["metric"] for each, _ in view.comparisons), *common],
        "comparisons": [
            (each, fitting.comparison_chart(each, entries), [each["metric"], *common], entries)
            for each, entries in view.comparisons
        ],
        "fitting_charts": list(fitting.training_charts(view)),
    }


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("fairhead.report.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    helpers = (
        attributes,
        budget_mark,
        extremes,
        flag,
        group_name,
        notes_on,
        operating_point,
        strongest_change,
        worst_calibrated,
    )
    templates.globals.update({helper.__name__: helper for helper in helpers})
    templates.globals.update({name: getattr(wording, name) for name in _WORDING})
    templates.globals.update(METRICS=METRICS, NEED_NO_LABEL=NEED_NO_LABEL, POLICY=POLICY)
    templates.filters["thousands"] = "{:,}".format
    return templates
