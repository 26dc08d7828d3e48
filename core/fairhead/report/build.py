"""Puts a job's report together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairhead.common.arrays import Floats, Ints
from fairhead.common.errors import Notice
from fairhead.common.population import Population
from fairhead.metrics.evaluation import Evaluation, evaluate
from fairhead.metrics.intervals.margins import ONE_SIDED
from fairhead.metrics.intervals.measure import Undefined
from fairhead.notions import NOTIONS, Notion
from fairhead.planning.periods import Periods
from fairhead.report.breaches import Watch
from fairhead.report.periods import Timeline, timeline
from fairhead.report.schema import VERSION, Report, Selection
from fairhead.report.scores import column_scores, model_scores, selection_scores
from fairhead.report.sections import Pair, count_parts, section
from fairhead.report.selection import selection
from fairhead.report.verdict import limits_of, verdict
from fairhead.report.warnings import (
    missing_label_warnings,
    model_warnings,
    standalone_warnings,
    warnings_json,
    worse_on_both,
)
from fairhead.spec import AuditSpec, JobSpec, JudgedSpec

Sides = list[list[Evaluation]]
"""The evaluations of the model, then of any baseline and original, for every grouping."""


@dataclass(frozen=True)
class Scored:
    """Logits [row, class] for some of the population's rows."""

    rows: Ints
    baseline: Floats
    model: Floats
    original: Floats | None = None
    """The logits of the stored model that the job started from."""

    @property
    def sides(self) -> dict[str, Floats]:
        brought = {} if self.original is None else {"original": self.original}
        return {"model": self.model, "baseline": self.baseline, **brought}


def build_report(
    spec: JobSpec,
    population: Population,
    *,
    test: Scored,
    fit: Scored,
    warnings: Sequence[Notice],
) -> Report:
    notion = NOTIONS[spec.fairness.notion]
    on_test, on_fit = (_evaluate(population, scored, notion) for scored in (test, fit))
    test_pairs, fit_pairs = (list(map(Pair, sides[1], sides[0])) for sides in (on_test, on_fit))
    notices = [
        *worse_on_both([side[0] for side in on_test], spec.objective),
        *warnings,
        *model_warnings(spec, test_pairs, fit_pairs[0]),
    ]
    scores = model_scores(population, test.rows, test.sides)
    chosen = _selection(on_test[0], test.rows, test.model, selection_scores(population, test.model))
    return {**_report(spec, on_test, on_fit, notices), "selection": chosen, "scores": scores}


def build_audit_report(
    spec: AuditSpec,
    population: Population,
    logits: Floats,
    scores: Floats | None,
    unmeasurable: Mapping[str, str],
    warnings: Sequence[Notice],
    periods: Periods | None = None,
) -> Report:
    """`logits` and a column's `scores` are those of the population's evaluated rows.

    `unmeasurable` names the figures that the audit cannot give, each with the reason.
    """
    rows, notion = population.evaluated_rows, NOTIONS[spec.fairness.notion]
    withheld = {name: Undefined(reason) for name, reason in unmeasurable.items()}
    (model,) = evaluate(population, rows, [logits], notion, withheld=withheld)
    over = None if periods is None else timeline(Watch(model[0], periods, limits_of(spec)))
    report = _report(spec, [model], None, [*warnings, *standalone_warnings(model[0])], over)
    histograms = None if scores is None else column_scores(population, rows, scores)
    if spec.model is not None:
        scores = selection_scores(population, logits)
        histograms = model_scores(population, rows, {"model": logits})
    chosen = _selection(model, rows, logits, scores)
    return {**report, "selection": chosen, "scores": histograms, "frontier": []}


def _selection(
    model: list[Evaluation], rows: Ints, logits: Floats, scores: Floats | None
) -> Selection:
    population = model[0].population
    if (crossed := population.all_attributes) is not None:
        model = model + evaluate(population, rows, [logits], model[0].notion, [crossed])[0]
    return selection(model, scores)


def _report(
    spec: JudgedSpec,
    test: Sides,
    fit: Sides | None,
    notices: Sequence[Notice],
    over: Timeline | None = None,
) -> Report:
    model = test[0][0]
    population = model.population
    notices = [*notices, *missing_label_warnings(test[0])]
    of_periods, miss_at = (over.checks, over.miss_at) if over else ([], ONE_SIDED)
    report: Report = {
        "version": VERSION,
        "kind": spec.kind,
        "rows": count_parts(population.parts),
        "classes": list(population.classes),
        "sample_weight": spec.sample_weight,
        "min_cell_rows": int(population.grouping.judged.minimum),
        "test": section(*test),
        "fit": section(*fit, is_test=False) if fit else None,
        "verdict": verdict(spec, model, notices, of_periods, miss_at),
        "warnings": warnings_json([*notices, *(over.warnings if over else ())]),
    }
    if over is not None:
        report["over"] = over.section
    return report


def _evaluate(population: Population, scored: Scored, notion: Notion) -> Sides:
    return evaluate(population, scored.rows, list(scored.sides.values()), notion)
