"""A model card, in the layout of the Hugging Face hub."""

import re

import yaml

from fairhead.document.glossary import METRICS
from fairhead.document.reading import Json, Reading, printable
from fairhead.document.summary import opening
from fairhead.report.wording import amount, interval

_LIMITS = (
    "The figures hold for people like those in the test rows, and take the labels as true. They "
    "say nothing of attributes that the job did not name, and they are no legal finding."
)


def model_card(report: Json, data_kind: str) -> str:
    reading, provenance, rows = Reading(report), report["provenance"], report["rows"]
    spec, figures = reading.spec, report["test"]["model"]["metrics"]
    measured = {name: figures[name] for name in METRICS if figures[name]["value"] is not None}
    task = "image-classification" if data_kind == "images" else "tabular-classification"
    result = {
        "task": {"type": task},
        "dataset": {"type": spec["dataset"], "name": spec["dataset"], "split": "test"},
        "metrics": [{"type": name, "value": each["value"]} for name, each in measured.items()],
    }
    header = {
        "library_name": "fairhead",
        "pipeline_tag": task,
        "tags": ["fairness", reading.notion.name],
        "model-index": [{"name": printable(spec["label"]), "results": [result]}],
    }
    table = [
        f"| {term.title} | {amount(each['value'], term.unit)} | {interval(each, term.unit)} |"
        for term, each in ((METRICS[name], each) for name, each in measured.items())
    ]
    versions = ", ".join(f"{name} {version}" for name, version in provenance["versions"].items())
    inputs = ", ".join(provenance["features"]) or "an image's pixels"
    blocks = [
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---",
        f"# Model card for {_text(spec['label'])}",
        _text(" ".join(opening(reading))),
        "## Model details",
        _text(f"Backbone: {spec['backbone']['name']}. Method: {report['method']['name']}."),
        _text(f"Classes: {', '.join(map(printable, report['classes']))}. Inputs: {inputs}."),
        "## Uses",
        '```python\nimport fairhead\n\nfairhead.load("model.zip").predict(rows)\n```',
        "## Bias, risks, and limitations",
        _LIMITS,
        "\n".join(f"- {_text(warning['message'])}" for warning in report["warnings"]),
        "## Training details",
        f"{rows['train']:,} train and {rows['validation']:,} validation rows of "
        f"the dataset `{provenance['dataset_hash']}`, with the seed {provenance['seed']}, on "
        f"{provenance['device']} ({versions}). `manifest.json` has the whole spec.",
        "## Evaluation",
        "\n".join(["| On test rows | Value | 95% interval |", "|---|---|---|", *table]),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _text(value: object) -> str:
    """Nothing in it is read as Markdown, HTML or mathematics."""
    return re.sub(r"[\\`*_\[\]<>|$&#~]", r"\\\g<0>", printable(value))
