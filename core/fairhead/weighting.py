"""Sample weights. Only their ratios matter, so each use scales them among its own rows."""

import numpy as np

from fairhead.arrays import Floats, Ints
from fairhead.population import Population


def given_weights(population: Population, rows: Ints) -> Floats:
    """As the dataset has them, or ones. Every labelled row's is above 0."""
    return np.ones(len(rows)) if population.weights is None else population.weights[rows]


def weights_among(population: Population, rows: Ints) -> Floats:
    """With a mean of 1, so that no other row's weight has a say in them."""
    return relative(given_weights(population, rows))


def relative(weights: Floats) -> Floats:
    """Scaled to a mean of 1. Equal weights become exactly 1."""
    if not len(weights):
        return weights
    weights = weights / weights.max()
    return np.asarray(weights / weights.mean())


def effective_rows(totals: Floats, squares: Floats) -> Floats:
    """How many equal rows are as precise as rows with these sums of weights and of their squares.

    This is Kish's formula.
    """
    return np.asarray(totals * totals / np.where(squares > 0, squares, 1))
