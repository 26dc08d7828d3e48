"""Fills the page's templates."""

import json
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fairhead.document import POLICY
from fairhead.document.charts import fitting, groups
from fairhead.document.charts.canvas import drawing
from fairhead.document.glossary import METRICS
from fairhead.document.reading import Json, Reading, group_name, printable
from fairhead.document.selection import flag
from fairhead.document.summary import attributes, opening
from fairhead.errors import InputError
from fairhead.notions import NOTIONS
from fairhead.report import wording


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
        **parts,
    )


def _single(reading: Reading) -> Json:
    first = [reading.notion.metric, reading.spec.get("objective", "balanced_accuracy")]
    return {
        "metric_names": list(dict.fromkeys([*first, *METRICS])),
        "group_charts": [*groups.rate_charts(reading), *groups.score_chart(reading)],
        "fitting_charts": [
            *fitting.frontier_chart(reading),
            *fitting.overfitting_chart(reading),
            *fitting.training_charts(reading),
        ],
    }


def _comparison(reading: Reading) -> Json:
    by_notion: dict[str, list[Json]] = {}
    for entry in reading.report["comparison"]:
        by_notion.setdefault(entry["notion"], []).append(entry)
    common = ["balanced_accuracy", "auc", "af"]
    return {
        "metric_names": [*(NOTIONS[name].metric for name in by_notion), *common],
        "comparisons": [
            (fitting.comparison_chart(name, entries), [NOTIONS[name].metric, *common], entries)
            for name, entries in by_notion.items()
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
    helpers = ("number", "amount", "limit", "interval", "unit_of_change", "round_outward")
    templates.globals.update({name: getattr(wording, name) for name in helpers})
    templates.globals.update(METRICS=METRICS, POLICY=POLICY, flag=flag, attributes=attributes)
    templates.globals.update(group_name=group_name)
    templates.filters["thousands"] = "{:,}".format
    return templates
