"""Puts a job's report together."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from fairhead.arrays import Floats, Ints
from fairhead.metrics.evaluation import evaluate
from fairhead.metrics.points import point_metrics
from fairhead.notices import Notice
from fairhead.notions import NOTIONS, Notion
from fairhead.population import Population
from fairhead.report.counts import rows_by_part
from fairhead.report.figures import Json
from fairhead.report.sections import Pair, section
from fairhead.report.verdict import verdict
from fairhead.report.warnings import model_warnings
from fairhead.spec import JobSpec

__all__ = ["Scored", "build_report", "point_metrics"]

VERSION = 1


@dataclass(frozen=True)
class Scored:
    """Logits [row, class] for some of the population's rows."""

    rows: Ints
    baseline: Floats
    model: Floats
    original: Floats | None = None
    """Those of the network that the team brought, as it came."""


def build_report(
    spec: JobSpec,
    population: Population,
    *,
    test: Scored,
    fit: Scored,
    warnings: Sequence[Notice],
) -> Json:
    notion = NOTIONS[spec.fairness.notion]
    on_test, on_fit = (_pairs(population, scored, notion) for scored in (test, fit))
    notices = [*warnings, *model_warnings(spec, on_test, on_fit[0])]
    return {
        "version": VERSION,
        "rows": rows_by_part(population),
        "classes": list(population.classes),
        "min_cell_rows": int(population.grouping.judged.minimum),
        "test": section(on_test),
        "fit": section(on_fit),
        "verdict": verdict(spec, on_test[0].model),
        "warnings": [asdict(notice) for notice in notices],
    }


def _pairs(population: Population, scored: Scored, notion: Notion) -> list[Pair]:
    baseline, model = evaluate(population, scored.rows, [scored.baseline, scored.model], notion)
    return list(map(Pair, baseline, model))
