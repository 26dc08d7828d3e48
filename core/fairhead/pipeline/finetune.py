"""The last stages of a `finetune` job: one method, then its model and report."""

from typing import Any

import numpy as np

from fairhead.bundle.manifest import Manifest
from fairhead.bundle.model import Model
from fairhead.bundle.predictions import Predictions, log_odds
from fairhead.common.arrays import Floats, Ints
from fairhead.common.population import Population
from fairhead.common.progress import Stages
from fairhead.common.sampling import given_weights
from fairhead.methods.context import Classifier, FitContext, Fitted, Trial
from fairhead.metrics.calibration import Calibration
from fairhead.notions import NOTIONS
from fairhead.pipeline.data_warnings import data_warnings
from fairhead.pipeline.original import fit_into, inherited_origin, original_logits
from fairhead.pipeline.prepare import Prepared
from fairhead.pipeline.result import Result, predictions_table
from fairhead.report.build import Scored, build_report


def finetune(
    prepared: Prepared, context: FitContext, provenance: dict[str, Any], stages: Stages
) -> Result:
    spec, population = prepared.plan.spec, context.population
    with stages.run("fit", until=0.95) as progress:
        baseline = Classifier(context.baseline.head)
        notion = NOTIONS[spec.fairness.notion]
        fitted = spec.method.fit(Trial(context, notion, spec.fairness.budget, spec.seed, progress))
        origin = inherited_origin(prepared)
        if origin is not None:
            fitted = fit_into(origin, fitted, context)
        calibration = _calibrate(fitted, population)

    with stages.run("evaluate", until=1.0) as progress:
        logits = context.logits(fitted.classifier, np.arange(len(population.labels)), progress)
        test_rows = population.evaluated_rows

        def scored(rows: Ints, original: Floats | None = None) -> Scored:
            return Scored(rows, context.logits(baseline, rows), logits[rows], original)

        report = build_report(
            spec,
            population,
            test=scored(test_rows, original_logits(prepared, context, test_rows)),
            fit=scored(fitted.rows),
            warnings=[*data_warnings(prepared), *fitted.warnings],
        )
        report.update(
            kind=spec.kind,
            method={"name": spec.method.name, "settings": fitted.settings},
            frontier=fitted.frontier,
            training={"fit": fitted.classifier.history},
            **spec.method.report_sections(context, fitted, report),
        )
        predictions = Predictions.from_logits(
            logits, population.classes, population.positive, calibration
        )
        return Result(
            report,
            _package(prepared, context, fitted.classifier, calibration, provenance),
            predictions_table(prepared.plan, predictions, population),
        )


def _calibrate(fitted: Fitted, population: Population) -> Calibration | None:
    if fitted.held_out is None or population.positive is None or len(population.classes) > 2:
        return None
    rows, logits = fitted.held_out
    is_positive = population.labels[rows] == population.positive
    weights = given_weights(population, rows)
    return Calibration.fit(log_odds(logits, population.positive), is_positive, weights)


def _package(
    prepared: Prepared,
    context: FitContext,
    classifier: Classifier,
    calibration: Calibration | None,
    provenance: dict[str, Any],
) -> Model:
    plan = prepared.plan
    manifest = Manifest(
        kind=plan.kind,
        label=plan.spec.label,
        classes=list(plan.population.classes),
        positive=plan.population.positive,
        backbone=prepared.architecture,
        encoder=prepared.encoder.to_json() if prepared.encoder else None,
        calibration=calibration.to_json() if calibration else None,
        provenance={**provenance, "repeated_test_share": prepared.repeated_test_share},
        origin=inherited_origin(prepared),
        formats=dict(prepared.formats),
    )
    backbone = context.backbone if classifier.backbone is None else classifier.backbone
    spare, device = prepared.stored.spare if prepared.stored else {}, context.runtime.device
    return Model(manifest, backbone, classifier.head, prepared.fitted_rows, device, spare)
