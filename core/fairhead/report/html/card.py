"""A model card, in the layout of the Hugging Face hub."""

import yaml

from fairhead.metrics.wording import INTERVAL, interval, title_of, unit_of, written
from fairhead.report.html.markdown import escaped, fact_list
from fairhead.report.html.subject import counting, subject
from fairhead.report.html.summary import opening
from fairhead.report.html.view import ReportView, printable
from fairhead.report.schema import (
    Report,
)

_LIMITS = (
    "The figures hold for people like those in the test rows, and take the labels as true. They "
    "say nothing of attributes that the job did not name, and they are no legal finding."
)


def model_card(report: Report, task: str) -> str:
    # Without the date, the same call to the library makes the same bundle on any day.
    provenance = report["provenance"].copy()
    provenance.pop("date", None)
    view, rows = ReportView(report | {"provenance": provenance}), report["rows"]
    spec, figures = view.spec, report["test"]["model"]["metrics"]
    measured = {
        name: value for name in view.metric_names if (value := figures[name]["value"]) is not None
    }
    result = {
        "task": {"type": task},
        "dataset": {"type": spec["dataset"], "name": spec["dataset"], "split": "test"},
        "metrics": [{"type": name, "value": value} for name, value in measured.items()],
    }
    header = {
        "library_name": "fairhead",
        "pipeline_tag": task,
        "tags": ["fairness", view.notion.name],
        "model-index": [{"name": printable(spec["label"]), "results": [result]}],
    }
    table = [
        f"| {title_of(name)} | {written(name, value)} | {interval(figures[name], unit_of(name))} |"
        for name, value in measured.items()
    ]
    versions = ", ".join(f"{name} {version}" for name, version in provenance["versions"].items())
    inputs = ", ".join(provenance["features"]) or "an image's pixels"
    blocks = [
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---",
        f"# Model card for {escaped(spec['label'])}",
        *map(escaped, opening(view)),
        "## Model details",
        fact_list(subject(view)),
        escaped(f"Backbone: {spec['backbone']['name']}."),
        escaped(f"Classes: {', '.join(map(printable, report['classes']))}. Inputs: {inputs}."),
        "## Uses",
        '```python\nimport fairhead\n\nfairhead.load("model.zip").predict(rows)\n```',
        "## Bias, risks, and limitations",
        _LIMITS,
        "\n".join(f"- {escaped(warning['message'])}" for warning in report["warnings"]),
        "## Training details",
        f"{rows['train']:,} train and {rows['validation']:,} validation rows, with the seed "
        f"{provenance['seed']}, on {provenance['device']} ({versions}). `manifest.json` has the "
        "whole spec.",
        "## Evaluation",
        fact_list(counting(view)),
        "\n".join([f"| On test rows | Value | {INTERVAL} |", "|---|---|---|", *table]),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
