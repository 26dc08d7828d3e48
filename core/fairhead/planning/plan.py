"""Checks a spec against its data, and settles all that the job will do with the rows."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from fairhead.backbones.catalog import resolve_backbone
from fairhead.data.dataset import Dataset
from fairhead.data.encoding import Feature
from fairhead.data.images import ImageSource
from fairhead.data.profile import DatasetKind
from fairhead.limits import DEFAULT_LIMITS, Limits
from fairhead.notices import Notice
from fairhead.planning.cells import size_groups
from fairhead.planning.features import choose_features
from fairhead.planning.groups import read_groups
from fairhead.planning.labels import read_labels
from fairhead.planning.layout import read_layout
from fairhead.planning.parts import assign_parts
from fairhead.planning.roles import check_roles, gather_rows
from fairhead.planning.rows import Rows
from fairhead.planning.stored_features import stored_features
from fairhead.planning.weights import read_weights
from fairhead.population import UNKNOWN, LabelValue, Part, Population
from fairhead.spec import JobSpec


@dataclass(frozen=True)
class Sources:
    """What the ids in a spec stand for."""

    datasets: Mapping[str, Dataset]
    models: Mapping[str, Path] = field(default_factory=dict)
    limits: Limits = DEFAULT_LIMITS


@dataclass(frozen=True)
class Plan:
    spec: JobSpec
    """With its defaults filled in. Planning it again gives the same plan."""
    population: Population
    features: tuple[Feature, ...]
    warnings: tuple[Notice, ...]
    _rows: Rows

    @property
    def kind(self) -> DatasetKind:
        return self._rows.kind

    @property
    def digest(self) -> str:
        digests = " ".join(dataset.profile.digest for dataset in self._rows.datasets)
        return hashlib.sha256(digests.encode()).hexdigest()

    @property
    def dataset_rows(self) -> list[int]:
        return [dataset.profile.rows for dataset in self._rows.datasets]

    @property
    def limits(self) -> Limits:
        return self._rows.limits

    def table(self, columns: Sequence[str]) -> pa.Table:
        return self._rows.table(columns)

    def images(self) -> ImageSource:
        return self._rows.images

    def ids(self) -> pa.Array | None:
        column = self.spec.id_column
        return None if column is None else self.table([column])[column].combine_chunks()


def make_plan(spec: JobSpec, sources: Sources) -> Plan:
    rows = gather_rows(spec, sources.datasets, sources.limits)
    check_roles(spec, rows)
    backbone = resolve_backbone(spec.backbone, rows.kind, sources.models)
    layout = read_layout(spec.split, rows)
    labels = read_labels(spec, rows, layout.open_rows)
    joint, views, warnings = read_groups(spec, rows, layout.open_rows)
    parts = assign_parts(spec, rows, layout, labels, joint.codes)
    stratified = layout.draws_test and spec.id_column is None
    (grouping, *reported), about_cells = size_groups(
        spec, [joint, *views], labels, parts, stratified=stratified
    )
    weights, about_weights = read_weights(spec, rows, labels.codes != UNKNOWN)
    warnings = [*labels.warnings, *warnings, *parts.warnings, *about_cells, *about_weights]

    features: tuple[Feature, ...] = ()
    if rows.kind == "table" and backbone.model is not None:
        features = stored_features(spec, rows, sources.models[backbone.model])
    elif rows.kind == "table":
        seen = np.isin(parts.codes, (Part.TRAIN, Part.VALIDATION))
        features, about_features = choose_features(spec, rows, seen)
        warnings += about_features

    minimum = grouping.constrained.minimum
    resolved = spec.model_copy(
        update={
            "positive": _class_at(labels.classes, labels.positive),
            "favourable": _class_at(labels.classes, labels.favourable),
            "split": layout.split,
            "backbone": backbone,
            "fairness": spec.fairness.model_copy(update={"min_cell_rows": minimum}),
        }
    )
    population = Population(
        classes=labels.classes,
        positive=labels.positive,
        favourable=labels.favourable,
        labels=labels.codes,
        parts=parts.codes,
        clusters=parts.clusters,
        grouping=grouping,
        views=tuple(reported),
        weights=weights,
    )
    for method in resolved.methods:
        method.check(resolved, rows.kind, population)
    return Plan(resolved, population, features, tuple(warnings), rows)


def _class_at(classes: tuple[LabelValue, ...], index: int | None) -> LabelValue | None:
    return None if index is None else classes[index]
