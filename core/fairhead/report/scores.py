"""The `scores` section: how each group's test rows spread over the scores."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from fairhead.bundle.predictions import Predictions
from fairhead.common.arrays import Floats, Ints
from fairhead.common.population import Population
from fairhead.common.sampling import given_weights
from fairhead.metrics.wording import key_of
from fairhead.report.schema import Histogram, Scores

BINS = 20


def model_scores(population: Population, rows: Ints, logits: Mapping[str, Floats]) -> Scores:
    """`logits` are those of the `rows`, for each side of the report."""
    scores = {
        side: Predictions.from_logits(each, population.classes, population.positive, None).score
        for side, each in logits.items()
    }
    return _histograms(population, rows, scores, np.linspace(0, 1, BINS + 1))


def selection_scores(population: Population, logits: Floats) -> Floats | None:
    """The scores that scoring rates are taken from, as the predictions table has them."""
    if population.favourable is None:
        return None
    made = Predictions.from_logits(logits, population.classes, population.positive, None)
    if len(population.classes) == 2:
        return made.score
    return made.class_scores[:, population.favourable]


def column_scores(population: Population, rows: Ints, scores: Floats) -> Scores:
    finite = scores[np.isfinite(scores)]
    return _histograms(population, rows, {"model": scores}, np.histogram_bin_edges(finite, BINS))


def _histograms(
    population: Population, rows: Ints, scores: Mapping[str, Floats], edges: Floats
) -> Scores:
    grouping = population.grouping
    weights = given_weights(population, rows)

    def shares(values: Floats) -> Floats:
        sums = grouping.totals(rows, np.digitize(values, edges[1:-1]), BINS, weights)
        totals = sums.sum(axis=1, keepdims=True)
        return np.asarray(sums / np.where(totals > 0, totals, 1)).round(5)

    by_side = {side: shares(values) for side, values in scores.items()}
    histograms = [
        {"key": key_of(grouping, group), **{s: by_side[s][group].tolist() for s in by_side}}
        for group in range(len(grouping.keys))
    ]
    return {"edges": edges.tolist(), "groups": cast(list[Histogram], histograms)}
