"""The last stages of a `compare` job: methods x notions x seeds on one set of features."""

from itertools import product

from fairhead.common.population import Part
from fairhead.common.progress import ProgressReporter, Stages
from fairhead.methods.base import Method
from fairhead.methods.context import Classifier, FitContext, Fitted, Trial
from fairhead.metrics.evaluation import Evaluation, evaluate
from fairhead.metrics.intervals.measure import Undefined
from fairhead.notions import NOTIONS, Notion
from fairhead.pipeline.prepare import Prepared, data_warnings
from fairhead.pipeline.result import Result
from fairhead.report.comparison import comparison_report, method_labels, summarise
from fairhead.report.operating_point import point_figures
from fairhead.report.schema import Provenance, Run
from fairhead.report.warnings import missing_label_warnings, standalone_warnings
from fairhead.spec import JobSpec


def compare(
    prepared: Prepared, context: FitContext, provenance: Provenance, stages: Stages
) -> Result:
    spec = prepared.plan.spec
    notions = [NOTIONS[name] for name in dict.fromkeys(spec.notions)]
    pairs = list(product(notions, zip(method_labels(spec.methods), spec.methods, strict=True)))
    with stages.run("fit", until=0.99) as progress:
        entries = [
            summarise(label, method.name, notion, _runs(spec, context, method, notion, piece))
            for (notion, (label, method)), piece in zip(
                pairs, progress.pieces(len(pairs)), strict=True
            )
        ]
    with stages.run("evaluate", until=1.0):
        rows = context.population.rows_in(Part.TRAIN, Part.VALIDATION)
        plain = Fitted(Classifier(context.baseline.head), rows, {})
        baselines = [
            summarise("baseline", None, notion, [_run(context, plain, notion, spec.seed)])
            for notion in notions
        ]
        test_rows = context.population.evaluated_rows
        logits = context.logits(plain.classifier, test_rows)
        (on_test,) = evaluate(context.population, test_rows, [logits], notions[0])
        warnings = [*data_warnings(prepared), *missing_label_warnings(on_test)]
        report = comparison_report(context.population, spec, [*baselines, *entries], warnings)
    return Result(report, None, None)


def _runs(
    spec: JobSpec, context: FitContext, method: Method, notion: Notion, progress: ProgressReporter
) -> list[Run]:
    assert spec.compare is not None
    budget = spec.fairness.budget if notion.name == spec.fairness.notion else None
    runs = []
    for seed, piece in enumerate(progress.pieces(spec.compare.seeds), start=spec.seed):
        trial = Trial(
            context,
            notion,
            budget,
            seed,
            piece,
            needs_held_out=False,
            aim=spec.fairness.aim,
            ignores_small_cells=spec.fairness.ignore_small_cells,
        )
        fitted = method.fit(trial)
        runs.append(_run(context, fitted, notion, seed))
        if spec.compare.search == "once":
            method = method.narrowed(fitted)
    return runs


def _run(context: FitContext, fitted: Fitted, notion: Notion, seed: int) -> Run:
    population, test_rows = context.population, context.population.evaluated_rows
    fit_logits, logits = (context.logits(fitted.classifier, r) for r in (fitted.rows, test_rows))
    on_fit, on_test = (
        evaluate(population, rows, [each], notion, [population.grouping])[0][0]
        for rows, each in ((fitted.rows, fit_logits), (test_rows, logits))
    )
    warnings = [notice.code for notice in (*fitted.warnings, *standalone_warnings(on_test))]
    return Run(
        seed=seed,
        settings=fitted.settings,
        fit=_values(on_fit),
        test=_values(on_test),
        warnings=warnings,
    )


def _values(evaluation: Evaluation) -> dict[str, float | None]:
    return evaluation.values | {
        name: None if isinstance(each, Undefined) else each.value
        for name, each in point_figures(evaluation).items()
    }
