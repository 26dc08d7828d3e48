"""Finds the threshold at which two classes' logits meet a job's operating point."""

import numpy as np

from fairhead.common.arrays import Floats, Ints
from fairhead.common.population import Population
from fairhead.common.sampling import given_weights

_TIED = 1e-5
"""Log odds that are this close could change places in an export's float32 arithmetic."""


def shift_to_point(population: Population, rows: Ints, logits: Floats) -> Floats:
    """What to add to each class's logit so that these rows are decided at the operating point."""
    if not population.has_operating_point or not np.isfinite(logits).all():
        return np.zeros(logits.shape[1])
    if population.selection_rate is not None:
        rates = np.array([population.selection_rate])
        return np.asarray(shifts_to_rates(population, rows, logits, rates)[0])
    assert population.error_costs is not None
    # Costs are counted, not read off a calibration, which is least reliable in the tails.
    labels = population.labels[rows]
    costs = given_weights(population, rows) * population.error_costs[labels]
    shifts, added = _cuts(logits, 1, np.where(labels == 1, -costs, costs))
    return np.asarray(shifts[added.argmin()])


def shifts_to_point(population: Population, rows: Ints, logits: Floats) -> Floats:
    """[candidate, 1, class]: the shift for each candidate's logits."""
    shifts = [shift_to_point(population, rows, each) for each in logits]
    return np.array(shifts, logits.dtype)[:, None]


def shifts_to_rates(population: Population, rows: Ints, logits: Floats, rates: Floats) -> Floats:
    """[rate, class]: the shifts that come nearest to selecting these shares of the rows."""
    assert population.favourable is not None
    weights = given_weights(population, rows)
    shifts, reached = _cuts(logits, population.favourable, weights / weights.sum())
    if len(shifts) > 2:  # Selecting nobody, or everyone, is the last resort.
        shifts, reached = shifts[1:-1], reached[1:-1]
    return np.asarray(shifts[np.searchsorted((reached[:-1] + reached[1:]) / 2, rates)])


def _cuts(logits: Floats, chosen: int, values: Floats) -> tuple[Floats, Floats]:
    """Every shift that gives the class `chosen` to more rows, and those rows' total of `values`.

    They run from no row to all. Each lies midway between two scores, and never parts tied rows.
    """
    lead = logits[:, chosen].astype(np.float64) - logits[:, 1 - chosen]
    order = np.argsort(-lead)
    lead = np.concatenate([[lead.max() + 2], lead[order], [lead.min() - 2]])
    places = np.flatnonzero(lead[:-1] - lead[1:] > _TIED)
    shifts = np.zeros((len(places), 2))
    shifts[:, chosen] = -(lead[places] + lead[places + 1]) / 2
    return shifts, np.append(0, values[order].cumsum())[places]
