"""The last stages of a `compare` job: methods x notions x seeds on one set of features."""

from itertools import product
from typing import Any

from fairhead.methods.base import Method
from fairhead.metrics.evaluation import evaluate
from fairhead.notions import NOTIONS, Notion
from fairhead.pipeline.data_warnings import data_warnings
from fairhead.pipeline.prepare import Prepared
from fairhead.pipeline.result import Result
from fairhead.population import Part
from fairhead.progress import Meter, Stages
from fairhead.report.comparison import Run, comparison_report, method_labels, summarise
from fairhead.report.missing_labels import missing_label_warnings
from fairhead.report.warnings import standalone_warnings
from fairhead.spec import JobSpec
from fairhead.workbench import Classifier, Fitted, Trial, Workbench


def compare(
    prepared: Prepared, bench: Workbench, provenance: dict[str, Any], stages: Stages
) -> Result:
    spec = prepared.plan.spec
    notions = [NOTIONS[name] for name in dict.fromkeys(spec.notions)]
    pairs = list(product(notions, zip(method_labels(spec.methods), spec.methods, strict=True)))
    with stages.run("fit", until=0.99) as meter:
        entries = [
            summarise(label, method.name, notion, _runs(spec, bench, method, notion, piece))
            for (notion, (label, method)), piece in zip(
                pairs, meter.pieces(len(pairs)), strict=True
            )
        ]
    with stages.run("evaluate", until=1.0):
        rows = bench.population.rows_in(Part.TRAIN, Part.VALIDATION)
        plain = Fitted(Classifier(bench.baseline.head), rows, {})
        baselines = [
            summarise("baseline", None, notion, [_run(bench, plain, notion, spec.seed)])
            for notion in notions
        ]
        test_rows = bench.population.evaluated_rows
        logits = bench.logits(plain.classifier, test_rows)
        (on_test,) = evaluate(bench.population, test_rows, [logits], notions[0])
        warnings = [*data_warnings(prepared), *missing_label_warnings(on_test)]
        report = comparison_report(bench.population, spec, [*baselines, *entries], warnings)
    return Result(report, None, None)


def _runs(
    spec: JobSpec, bench: Workbench, method: Method, notion: Notion, meter: Meter
) -> list[Run]:
    assert spec.compare is not None
    budget = spec.fairness.budget if notion.name == spec.fairness.notion else None
    runs = []
    for seed, piece in enumerate(meter.pieces(spec.compare.seeds), start=spec.seed):
        fitted = method.fit(Trial(bench, notion, budget, seed, piece, needs_held_out=False))
        runs.append(_run(bench, fitted, notion, seed))
        if spec.compare.search == "once":
            method = method.narrowed(fitted)
    return runs


def _run(bench: Workbench, fitted: Fitted, notion: Notion, seed: int) -> Run:
    population, test_rows = bench.population, bench.population.evaluated_rows
    fit_logits, logits = (bench.logits(fitted.classifier, r) for r in (fitted.rows, test_rows))
    on_fit, on_test = (
        evaluate(population, rows, [each], notion, [population.grouping])[0][0]
        for rows, each in ((fitted.rows, fit_logits), (test_rows, logits))
    )
    warnings = [notice.code for notice in (*fitted.warnings, *standalone_warnings(on_test))]
    return Run(seed, fitted.settings, on_fit.values, on_test.values, warnings)
