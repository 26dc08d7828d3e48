"""Fills the page's templates."""

import json
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fairhead.document import POLICY
from fairhead.document.charts import fitting, groups
from fairhead.document.charts.canvas import drawing
from fairhead.document.gaps import extremes, small_groups
from fairhead.document.glossary import METRICS
from fairhead.document.reading import Json, Reading, budget_mark, group_name, notes_on, printable
from fairhead.document.selection import FOUR_FIFTHS, flag
from fairhead.document.subject import counting, subject
from fairhead.document.summary import attributes, opening
from fairhead.errors import InputError
from fairhead.metrics.evaluation import NEED_NO_LABEL
from fairhead.report import wording

_WORDING = (
    *("BOUND", "INTERVAL", "heading_of", "name_of", "unit_of_change"),
    *("amount", "interval", "limit", "number", "round_outward"),
)


def render(report: Json) -> str:
    if report["kind"] == "predict":
        raise InputError("no_document", "A predict job judges nothing, so it has no such report.")
    reading = Reading(report)
    is_comparison = report["kind"] == "compare"
    with drawing():
        parts = _comparison(reading) if is_comparison else _single(reading)
    template = _templates().get_template("compare.html" if is_comparison else "single.html")
    return template.render(
        report=report,
        reading=reading,
        spec=reading.spec,
        spec_lines=json.dumps(reading.spec, indent=1, ensure_ascii=False).splitlines(),
        opening=opening(reading),
        subject=list(subject(reading)),
        counting=list(counting(reading)),
        **parts,
    )


def _single(reading: Reading) -> Json:
    first = [reading.notion.metric, reading.spec.get("objective", "balanced_accuracy")]
    names = list(dict.fromkeys([*first, *METRICS]))
    unmeasured: dict[str, list[str]] = {}
    for name in names:
        if all(reading.metric(name, side)["value"] is None for side in reading.sides):
            unmeasured.setdefault(reading.metric(name)["reason"], []).append(name)
    return {
        "metric_names": [n for n in names if not any(n in each for each in unmeasured.values())],
        "unmeasured": unmeasured,
        "small_groups": list(small_groups(reading)),
        "group_charts": [
            *groups.gap_chart(reading),
            *groups.rate_charts(reading),
            *groups.score_chart(reading),
        ],
        "fitting_charts": [
            *fitting.frontier_chart(reading),
            *fitting.overfitting_chart(reading),
            *fitting.training_charts(reading),
        ],
    }


def _comparison(reading: Reading) -> Json:
    common = [reading.spec["objective"], "auc", "af"]
    return {
        "metric_names": [*(each["metric"] for each, _ in reading.comparisons), *common],
        "comparisons": [
            (each, fitting.comparison_chart(each, entries), [each["metric"], *common], entries)
            for each, entries in reading.comparisons
        ],
        "fitting_charts": list(fitting.training_charts(reading)),
    }


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("fairhead.document"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    helpers = (attributes, budget_mark, extremes, flag, group_name, notes_on)
    templates.globals.update({helper.__name__: helper for helper in helpers})
    templates.globals.update({name: getattr(wording, name) for name in _WORDING})
    templates.globals.update(METRICS=METRICS, NEED_NO_LABEL=NEED_NO_LABEL, POLICY=POLICY)
    templates.globals.update(FOUR_FIFTHS=FOUR_FIFTHS)
    templates.filters["thousands"] = "{:,}".format
    return templates
