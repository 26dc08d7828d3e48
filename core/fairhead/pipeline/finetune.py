"""The last stages of a `finetune` job: one method, then its model and report."""

from dataclasses import replace
from typing import cast

import numpy as np

from fairhead.backbones.architecture import Origin
from fairhead.bundle.manifest import Manifest
from fairhead.bundle.model import Model
from fairhead.bundle.predictions import Predictions, log_odds
from fairhead.common.arrays import Floats, Ints
from fairhead.common.population import Population
from fairhead.common.progress import Stages
from fairhead.common.sampling import given_weights
from fairhead.data.classes import class_places
from fairhead.methods.context import Classifier, FitContext, Fitted, Trial
from fairhead.metrics.calibration import Calibration
from fairhead.notions import NOTIONS
from fairhead.pipeline.prepare import Prepared, data_warnings
from fairhead.pipeline.result import Result, predictions_table
from fairhead.planning.stored_model import is_new_task
from fairhead.report.build import Scored, build_report
from fairhead.report.disclosure import add_disclosure
from fairhead.report.operating_point import operating_point_section
from fairhead.report.schema import Provenance, Report
from fairhead.report.training_summary import summarise_training

_SAMPLE_ROWS = 20_000


def finetune(
    prepared: Prepared, context: FitContext, provenance: Provenance, stages: Stages
) -> Result:
    spec, population = prepared.plan.spec, context.population
    with stages.run("fit", until=0.95) as progress:
        baseline = Classifier(context.baseline.head)
        fairness = spec.fairness
        trial = Trial(
            context,
            NOTIONS[fairness.notion],
            fairness.budget,
            spec.seed,
            progress,
            aim=fairness.aim,
            ignores_small_cells=fairness.ignore_small_cells,
        )
        fitted = spec.method.fit(trial)
        fitted = _storable(fitted, _inherited_origin(prepared), context)
        model = _package(prepared, context, fitted, provenance)

    with stages.run("evaluate", until=1.0) as progress:
        logits = context.logits(fitted.classifier, np.arange(len(population.labels)), progress)
        test_rows = population.evaluated_rows

        def scored(rows: Ints, original: Floats | None = None) -> Scored:
            return Scored(rows, context.logits(baseline, rows), logits[rows], original)

        original, original_shift = _original_logits(prepared, context, test_rows)
        test = scored(test_rows, original)
        report = build_report(
            spec,
            population,
            test=test,
            fit=scored(fitted.rows),
            warnings=[*data_warnings(prepared), *fitted.warnings],
        )
        add_disclosure(report, prepared.plan, context, test, model.manifest)
        if spec.operating_point is not None:
            section = operating_point_section(spec, population, test.sides, original_shift)
            report["operating_point"] = section
        report["method"] = {"name": spec.method.name, "settings": fitted.settings}
        report["frontier"] = fitted.frontier
        report["training"] = {"fit": fitted.classifier.history}
        report |= cast(Report, spec.method.report_sections(context, fitted, dict(report)))
        predictions = Predictions.of_model(logits, model.manifest)
        features = prepared.preprocessor.features
        summary = summarise_training(prepared.plan.rows, features, population, predictions.score)
        model = replace(
            model, manifest=model.manifest.model_copy(update={"training_summary": summary})
        )
        return Result(report, model, predictions_table(prepared.plan, predictions, population))


def _original_logits(
    prepared: Prepared, context: FitContext, rows: Ints
) -> tuple[Floats | None, Floats]:
    """The stored model's logits in the order of the job's classes, if it has that label.

    They include the shift to the operating point, which is returned too.
    """
    stored, classes = prepared.stored, context.population.classes
    if stored is None or is_new_task(prepared.plan.spec, stored.manifest):
        return None, np.zeros(len(classes))
    original = Classifier(stored.head, stored.backbone)
    places = class_places(classes, stored.classes)
    assert places is not None  # The planner has refused other classes.
    shift = context.shift(original, places)
    return context.logits(original, rows)[:, places] + shift, shift


def _inherited_origin(prepared: Prepared) -> Origin | None:
    """How the team's own model was saved, with each output tied to this job's classes."""
    stored, classes = prepared.stored, prepared.plan.population.classes
    if stored is None or (origin := stored.manifest.origin) is None:
        return None
    places = class_places(stored.classes, classes)
    outputs = [places[index] for index in origin.outputs] if places else list(range(len(classes)))
    return replace(origin, outputs=outputs, has_new_classes=origin.has_new_classes or not places)


def _storable(fitted: Fitted, origin: Origin | None, context: FitContext) -> Fitted:
    """Makes the head one that the model's format can hold, so that the report judges what ships."""
    classifier, sample = fitted.classifier, fitted.rows[:: 1 + len(fitted.rows) // _SAMPLE_ROWS]
    head, warnings = context.backbone_of(classifier).storable_head(
        classifier.head, origin, lambda: np.concatenate(list(context.embed(classifier, sample)))
    )
    classifier = replace(classifier, head=head)
    return replace(fitted, classifier=classifier, warnings=(*fitted.warnings, *warnings))


def _calibrate(fitted: Fitted, population: Population) -> Calibration | None:
    if fitted.held_out is None or population.positive is None or len(population.classes) > 2:
        return None
    rows, logits = fitted.held_out
    is_positive = population.labels[rows] == population.positive
    weights = given_weights(population, rows)
    return Calibration.fit(log_odds(logits, population.positive), is_positive, weights)


def _package(
    prepared: Prepared, context: FitContext, fitted: Fitted, provenance: Provenance
) -> Model:
    plan, calibration = prepared.plan, _calibrate(fitted, context.population)
    manifest = Manifest(
        kind=plan.modality.name,
        label=plan.spec.label,
        classes=list(plan.population.classes),
        positive=plan.population.positive,
        backbone=prepared.preprocessor.architecture,
        encoder=prepared.preprocessor.to_json(),
        calibration=calibration.to_json() if calibration else None,
        provenance={
            **provenance,
            "repeated_test_share": prepared.repeated_test_share,
            "evenness": plan.population.evenness,
        },
        origin=_inherited_origin(prepared),
        formats=dict(prepared.formats),
    )
    backbone, head = context.backbone_of(fitted.classifier), fitted.classifier.head
    return Model(manifest, backbone, head, prepared.fitted_rows, context.runtime.device)
