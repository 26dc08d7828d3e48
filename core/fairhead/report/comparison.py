"""The report of a `compare` job."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean, stdev
from typing import Any

from fairhead.common.errors import Notice
from fairhead.common.population import Part, Population
from fairhead.methods.base import Method
from fairhead.notions import Notion
from fairhead.report.build import VERSION
from fairhead.report.recommendation import recommend
from fairhead.report.sections import rows_by_part
from fairhead.spec import JobSpec

Metrics = dict[str, float | None]


@dataclass(frozen=True)
class Run:
    seed: int
    settings: dict[str, Any]
    fit: Metrics
    test: Metrics
    warnings: list[str]
    """The warnings' codes."""


def comparison_report(
    population: Population,
    spec: JobSpec,
    entries: list[dict[str, Any]],
    warnings: Sequence[Notice],
) -> dict[str, Any]:
    return {
        "version": VERSION,
        "kind": "compare",
        "rows": rows_by_part(population),
        "evaluated": {
            "rows": len(population.evaluated_rows),
            "labelled_rows": len(population.rows_in(Part.TEST)),
        },
        "classes": list(population.classes),
        "sample_weight": spec.sample_weight,
        **recommend(entries, spec.model_dump(include={"fairness", "objective"})),
        "verdict": None,
        "warnings": [asdict(notice) for notice in warnings],
        "training": {},
    }


def method_labels(methods: Sequence[Method]) -> list[str]:
    """Each method's name, with the settings that tell it from others of that name."""
    labels = []
    for method in methods:
        namesakes = [other for other in methods if other.name == method.name]
        telling = [
            f"{field}={value}"
            for field, value in method
            if any(getattr(other, field) != value for other in namesakes)
        ]
        labels.append(f"{method.name} ({', '.join(telling)})" if telling else method.name)
    return labels


def summarise(label: str, method: str | None, notion: Notion, runs: list[Run]) -> dict[str, Any]:
    return {
        "label": label,
        "method": method,
        "notion": notion.name,
        "fit": _spreads([run.fit for run in runs]),
        "test": _spreads([run.test for run in runs]),
        "warnings": sorted({code for run in runs for code in run.warnings}),
        "runs": [asdict(run) for run in runs],
    }


def _spreads(runs: list[Metrics]) -> dict[str, dict[str, Any]]:
    spreads: dict[str, dict[str, Any]] = {}
    for name in runs[0]:
        values = [value for run in runs if (value := run[name]) is not None]
        if len(values) < len(runs):
            # A mean over the other runs would hide exactly those that went wrong.
            reason = f"Undefined in {len(runs) - len(values)} of {len(runs)} runs."
            spreads[name] = {"mean": None, "sd": None, "reason": reason}
        else:
            spreads[name] = {"mean": fmean(values), "sd": stdev(values) if runs[1:] else None}
    return spreads
