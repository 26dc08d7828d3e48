"""Checks a spec against its data, and decides the labels, groups, split and features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from fairhead.backbones.family import Family
from fairhead.bundle.manifest import Manifest, read_manifest
from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.errors import InputError, Notice
from fairhead.common.limits import DEFAULT_LIMITS, Limits
from fairhead.common.population import UNKNOWN, Grouping, LabelValue, Part, Population
from fairhead.data.dataset import Dataset
from fairhead.data.rows import Rows
from fairhead.methods.base import MethodRequest
from fairhead.modalities.base import Feature, Modality, Scan
from fairhead.planning.backbone import check_monotone, resolve_backbone, with_method_defaults
from fairhead.planning.cells import size_groups
from fairhead.planning.checks import (
    check_effort,
    check_roles,
    check_spellings,
    gather_rows,
    upload_warnings,
)
from fairhead.planning.groups import read_groups
from fairhead.planning.labels import Labels, read_labels
from fairhead.planning.operating_point import at_operating_point
from fairhead.planning.splits.parts import Parts, assign_parts, unlabelled_test_rows
from fairhead.planning.splits.request import read_split
from fairhead.planning.stored_model import check_inputs, check_stored_model, read_as_in_training
from fairhead.planning.weights import weigh
from fairhead.spec import JobSpec, JudgedSpec, Spec


@dataclass(frozen=True)
class Sources:
    """The datasets and models that the ids in a spec refer to."""

    datasets: Mapping[str, Dataset]
    models: Mapping[str, Path] = field(default_factory=dict)
    limits: Limits = DEFAULT_LIMITS


@dataclass(frozen=True)
class Planned:
    """The part of a plan that all kinds of job share."""

    spec: Spec
    """With its defaults filled in. Planning it again gives the same plan."""
    warnings: tuple[Notice, ...]
    classes: tuple[LabelValue, ...]
    parts: Ints
    rows: Rows
    stored: Manifest | None
    """Of the stored model that the job names, adapted to the job's columns."""

    @property
    def skipped(self) -> Mask:
        return np.equal(self.parts, Part.SKIPPED.value)

    @property
    def dataset_rows(self) -> list[int]:
        return [dataset.profile.rows for dataset in self.rows.datasets]

    def ids(self) -> pa.Array | None:
        column = self.spec.id_column
        return None if column is None else self.rows.table([column])[column].combine_chunks()


@dataclass(frozen=True)
class Plan(Planned):
    spec: JobSpec
    population: Population
    modality: Modality
    family: Family
    features: Sequence[Feature]


def open_sources(spec: Spec, sources: Sources) -> tuple[Rows, Manifest | None]:
    """The job's rows, and the manifest of the stored model that it names, if any."""
    rows, stored = gather_rows(spec, sources.datasets, sources.limits), None
    for place, model in spec.stored_models.items():
        if model not in sources.models:
            raise InputError("unknown_model", f"There is no model {model!r}.", field=place)
        stored = read_manifest(sources.models[model]).reading(rows.columns, spec.input_settings)
    return read_as_in_training(rows, stored), stored


def make_plan(spec: JobSpec, sources: Sources, scan: Scan | None = None) -> Plan:
    rows, stored = open_sources(spec, sources)
    check_roles(spec, rows)
    check_effort(spec, sources.limits)
    backbone, modality, family = resolve_backbone(
        spec.backbone, rows.kind, stored, sources.limits, len(rows)
    )
    modality.check(spec)
    spec = with_method_defaults(spec, family)
    request = read_split(spec.split, rows)
    about_spellings = check_spellings(spec, rows)
    labels = read_labels(spec, rows, request.open_rows)
    skipped, about_skipped = modality.unusable_rows(spec, rows, scan)
    labels, weights = weigh(spec, rows, labels, skipped)
    groups, warnings = read_groups(spec, rows, request.open_rows)
    parts = assign_parts(spec, modality, rows, request, labels, groups[0].codes)
    parts.codes[skipped] = Part.SKIPPED
    unlabelled = (labels.codes == UNKNOWN) & (weights > 0)
    unlabelled_test = unlabelled_test_rows(unlabelled, request, parts, groups[0].codes, spec.seed)
    stratified = request.draws_test and spec.id_column is None
    groupings, about_cells = size_groups(
        spec, groups, labels, parts, weights, stratified=stratified
    )
    warnings = [*about_skipped, *labels.warnings, *warnings, *parts.warnings, *about_cells]

    population = population_of(spec, labels, parts, groupings, weights, unlabelled_test)
    population = at_operating_point(population, spec.operating_point)
    settled = {**settled_fields(spec, population), "split": request.split, "backbone": backbone}
    spec = spec.model_copy(update=settled)
    if stored is None:
        features, about_features = modality.choose_features(spec, rows, parts.codes < Part.TEST)
    else:
        features = check_inputs(stored, rows, "backbone.model")
        about_features = check_stored_model(spec, stored, features, labels.classes)
    check_monotone(backbone, features, len(labels.classes))
    warnings += [*about_features, *about_spellings, *upload_warnings(rows)]
    for method in spec.methods:
        method.check(MethodRequest(family, backbone, population, spec.seed))
    return Plan(
        spec,
        tuple(warnings),
        labels.classes,
        parts.codes,
        rows,
        stored,
        population,
        modality,
        family,
        features,
    )


def population_of(
    spec: JudgedSpec,
    labels: Labels,
    parts: Parts,
    groupings: Sequence[Grouping],
    weights: Floats,
    unlabelled_test: Ints,
) -> Population:
    def is_view(each: Grouping) -> bool:
        is_constrained = (
            spec.fairness.across == "both" and each.attributes == groupings[0].attributes
        )
        return len(each.attributes) == 1 or is_constrained

    return Population(
        classes=labels.classes,
        positive=labels.positive,
        favourable=labels.favourable,
        labels=labels.codes,
        parts=parts.codes,
        clusters=parts.clusters,
        grouping=groupings[0],
        views=tuple(filter(is_view, groupings[1:])),
        weights=None if spec.sample_weight is None else weights,
        unlabelled_test=unlabelled_test,
        all_attributes=next((each for each in groupings[1:] if not is_view(each)), None),
    )


def settled_fields(spec: JudgedSpec, population: Population) -> dict[str, object]:
    """The spec's defaults that can be filled in only once the rows are known."""
    outcomes = {"positive": population.positive, "favourable": population.favourable}
    minimum = population.grouping.constrained.minimum
    return {
        **{name: None if at is None else population.classes[at] for name, at in outcomes.items()},
        "fairness": spec.fairness.model_copy(update={"min_cell_rows": minimum}),
    }
