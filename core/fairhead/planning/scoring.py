"""Plans the jobs that train nothing: `predict` and `audit`."""

from dataclasses import dataclass, replace

import numpy as np

from fairhead.bundle.manifest import Manifest
from fairhead.bundle.reasons import Explainer
from fairhead.common.errors import InputError, Notice
from fairhead.common.population import UNKNOWN, Part, Population
from fairhead.data.classes import label_key
from fairhead.data.rows import Rows
from fairhead.modalities.base import Scan
from fairhead.modalities.registry import default_modality
from fairhead.notions import NOTIONS
from fairhead.planning.cells import size_groups
from fairhead.planning.checks import check_audit_roles, check_spellings, upload_warnings
from fairhead.planning.decisions import Decisions, decision_classes, read_decisions, unmeasurable
from fairhead.planning.groups import read_groups
from fairhead.planning.labels import read_labels, read_labels_of_model
from fairhead.planning.operating_point import evenness_of_model
from fairhead.planning.periods import Periods, read_periods
from fairhead.planning.plan import Planned, Sources, open_sources, population_of, settled_fields
from fairhead.planning.splits.parts import audit_parts
from fairhead.planning.stored_model import check_inputs
from fairhead.planning.weights import weigh
from fairhead.spec import AuditSpec, PredictSpec


@dataclass(frozen=True)
class AuditPlan(Planned):
    spec: AuditSpec
    population: Population
    """Every row that has a decision is evaluated."""
    decisions: Decisions | None
    """Set if they come from a column and not from a model."""
    periods: Periods | None


@dataclass(frozen=True)
class PredictPlan(Planned):
    spec: PredictSpec
    explainer: Explainer | None


def plan_predict(spec: PredictSpec, sources: Sources, scan: Scan | None = None) -> PredictPlan:
    rows, manifest = open_sources(spec, sources)
    if spec.id_column is not None:
        rows.require(spec.id_column, "id_column")
    assert manifest is not None
    _check_text_column(spec, manifest)
    check_inputs(manifest, rows, "dataset")
    skipped, warnings = manifest.modality.unusable_rows(spec, rows, scan)
    parts = np.where(skipped, Part.SKIPPED, Part.UNLABELLED)
    warnings, explainer = [*warnings, *upload_warnings(rows)], None
    if spec.reasons is not None:
        explainer = Explainer.of(manifest, manifest.preprocessor(), spec.reasons, spec.favourable)
        spec = spec.model_copy(update={"favourable": manifest.classes[explainer.favourable]})
        warnings += explainer.warnings
    classes = tuple(manifest.classes)
    return PredictPlan(spec, tuple(warnings), classes, parts, rows, manifest, explainer)


def plan_audit(spec: AuditSpec, sources: Sources, scan: Scan | None = None) -> AuditPlan:
    rows, manifest = open_sources(spec, sources)
    check_audit_roles(spec, rows)
    _check_measurable(spec)
    _check_text_column(spec, manifest)
    every_row = np.ones(len(rows), dtype=bool)
    modality = manifest.modality if manifest else default_modality(rows.kind)
    if manifest is None:
        labels = read_labels(spec, rows, every_row) if spec.label else decision_classes(spec, rows)
        skipped, warnings = ~every_row, list[Notice]()
    else:
        modality = modality.reading([each.name for each in check_inputs(manifest, rows, "dataset")])
        spec = _as_in_training(spec, manifest, rows)
        labels = read_labels_of_model(spec, rows, manifest.classes, manifest.positive)
        skipped, warnings = modality.unusable_rows(spec, rows, scan)
    labels, weights = weigh(spec, rows, labels, skipped)
    decisions = None
    if (column := spec.prediction_column) is not None:
        decisions = read_decisions(spec, column, rows, labels, weights > 0)
        weights = weights * decisions.decided
        warnings += decisions.warnings

    warnings += check_spellings(spec, rows)
    groups, about_groups = read_groups(spec, rows, every_row)
    labelled = labels.codes != UNKNOWN
    codes = np.select([skipped, labelled], [Part.SKIPPED, Part.TEST], Part.UNLABELLED)
    parts = audit_parts(spec, modality, rows, labels, groups[0].codes, codes)
    groupings, about_cells = size_groups(spec, groups, labels, parts, weights, stratified=True)
    unlabelled = np.flatnonzero(~labelled & (weights > 0))
    population = population_of(spec, labels, parts, groupings, weights, unlabelled)
    population = replace(population, evenness=evenness_of_model(manifest))

    warnings += [*labels.warnings, *about_groups, *parts.warnings, *about_cells]
    warnings += upload_warnings(rows)
    settled, periods = settled_fields(spec, population), None
    if spec.over is not None:
        periods = read_periods(spec.over, rows, population)
        settled["over"] = periods.over
        warnings += periods.warnings
    spec = spec.model_copy(update=settled)
    return AuditPlan(
        spec, tuple(warnings), labels.classes, codes, rows, manifest, population, decisions, periods
    )


def _check_text_column(spec: PredictSpec | AuditSpec, manifest: Manifest | None) -> None:
    if spec.text_column and not (manifest and "text_column" in manifest.family.defaults):
        message, hint = "This job has no model that reads text.", "Leave `text_column` out."
        raise InputError("model_mismatch", message, field="text_column", hint=hint)


def _check_measurable(spec: AuditSpec) -> None:
    asked = {"fairness.notion": NOTIONS[spec.fairness.notion].metric}
    asked |= {f"require.{name}": name for name in spec.require}
    for field, metric in asked.items():
        if reason := unmeasurable(spec).get(metric):
            raise InputError(
                "unmeasurable_metric",
                f"{metric} cannot be measured in this audit. {reason}",
                field=field,
                hint="Ask for another metric, or "
                + ("audit a stored model." if spec.label else "name the `label`."),
            )


def _as_in_training(spec: AuditSpec, manifest: Manifest, rows: Rows) -> AuditSpec:
    """Inherits the favourable outcome and the label's mapping from the job that made the model."""
    trained = manifest.provenance.get("spec", {})
    favourable = manifest.favourable
    if spec.favourable is None and favourable != trained.get("positive"):
        spec = spec.model_copy(update={"favourable": favourable})
    is_given = spec.model_fields_set & {"label_map", "label_threshold"}
    if is_given or spec.label is None or spec.label != trained.get("label"):
        return spec
    present = set(rows.categories(spec.label, "label").keys.to_pylist())
    respelled = {v: to for v, to in trained.get("label_map", {}).items() if label_key(v) in present}
    inherited = {"label_map": respelled, "label_threshold": trained.get("label_threshold")}
    return spec.model_copy(update=inherited)
