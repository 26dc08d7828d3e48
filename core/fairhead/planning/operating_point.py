"""Turns a spec's operating point into terms of the job's classes and rows."""

from dataclasses import replace

import numpy as np

from fairhead.bundle.manifest import Manifest
from fairhead.common.errors import InputError
from fairhead.common.population import Part, Population
from fairhead.common.sampling import given_weights
from fairhead.spec import OperatingPoint


def at_operating_point(population: Population, point: OperatingPoint | None) -> Population:
    if point is None:
        return population
    if len(population.classes) != 2:
        raise InputError(
            "operating_point_needs_two_classes",
            f"An operating point is one threshold between two classes, and the label has "
            f"{len(population.classes)}.",
            field="operating_point",
            hint="Leave it out, or merge classes with `label_map` or `label_threshold`.",
        )
    if point.costs is None:
        rate = point.selection_rate
        assert rate is not None
        return replace(population, selection_rate=rate, evenness=2 * min(rate, 1 - rate))
    costs = np.where(
        np.arange(2) == population.positive, point.costs.false_negative, point.costs.false_positive
    )
    rows = population.rows_in(Part.TRAIN, Part.VALIDATION)
    at_stake = costs * np.bincount(population.labels[rows], given_weights(population, rows), 2)
    evenness = float(2 * at_stake.min() / at_stake.sum())
    return replace(population, error_costs=costs, evenness=evenness)


def evenness_of_model(manifest: Manifest | None) -> float:
    """That of the job that made a model, so that an audit expects the same rare decision."""
    # An uploaded bundle may hold any JSON here.
    match manifest and manifest.provenance:
        case {"evenness": float(evenness)} if 0 < evenness < 1:
            return evenness
    return 1.0
