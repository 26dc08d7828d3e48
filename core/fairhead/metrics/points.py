"""Metrics without intervals, quick enough to choose among hundreds of heads."""

from dataclasses import dataclass

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.population import CellSizes, Population
from fairhead.common.sampling import weights_among
from fairhead.metrics import confusion
from fairhead.metrics.confusion import Counts
from fairhead.metrics.intervals.margins import exact
from fairhead.metrics.sample import shortfalls
from fairhead.notions import Notion


@dataclass(frozen=True)
class HeadScores:
    """One entry per head. A head whose logits are not finite scores NaN and counts as constant."""

    accuracy: Floats
    balanced_accuracy: Floats
    savings: Floats
    """NaN unless the job has costs."""
    fairness: Floats
    """The notion's metric among the groups that qualify, or NaN where it is undefined."""
    af: Floats
    constant: Mask


def score_heads(
    logits: Floats, population: Population, rows: Ints, notion: Notion, sizes: CellSizes
) -> HeadScores:
    """Score `logits` [head, row, class], whose row i is the population's row `rows[i]`."""
    scorer = PointScorer(population, rows)
    fairness_of = NotionScorer(scorer, notion, sizes)
    accuracy, balanced, savings, fairness = np.full((4, len(logits)), np.nan)
    constant = np.ones(len(logits), dtype=bool)
    for head, outputs in enumerate(logits):
        if not (outputs.size and np.isfinite(outputs).all()):
            continue
        counts = scorer.count(outputs)
        overall = counts.sum(axis=0)
        accuracy[head] = overall.trace() / overall.sum()
        balanced[head] = confusion.balanced_accuracy(overall)
        if population.error_costs is not None:
            savings[head] = confusion.savings(overall, population.error_costs)
        fairness[head] = exact(fairness_of(outputs, counts))
        constant[head] = confusion.constant_prediction(overall, population.evenness) is not None
    af = balanced + notion.sign * fairness
    return HeadScores(accuracy, balanced, savings, fairness, af, constant)


class PointScorer:
    def __init__(self, population: Population, rows: Ints) -> None:
        self.population = population
        self.labels = confusion.labels_of(population, rows)
        self.weights = weights_among(population, rows)
        self.groups = confusion.groups_of(population.grouping, rows)
        self.group_count = len(population.grouping.keys) + 1
        self.class_count = len(population.classes)

    def count(self, logits: Floats) -> Counts:
        """Weights by [group, label, prediction]."""
        if logits.shape != (len(self.labels), self.class_count):
            raise ValueError(f"logits of shape {logits.shape} do not fit the rows and classes")
        predictions = confusion.predict(logits)
        return confusion.count(
            self.groups, self.labels, predictions, self.group_count, self.class_count, self.weights
        )

    def total_by_group(self, values: Floats) -> Floats:
        return np.bincount(self.groups, self.weights * values, self.group_count).astype(np.float64)


class NotionScorer:
    def __init__(self, scorer: PointScorer, notion: Notion, sizes: CellSizes) -> None:
        self._scorer = scorer
        self._form = notion.form
        self._rates = confusion.rates_of(notion, scorer.class_count, scorer.population.positive)
        self._qualifying = self._rates.qualifying(sizes) if self._rates else None

    def __call__(self, logits: Floats, counts: Counts) -> float:
        if self._rates is None or self._qualifying is None:
            return np.nan
        if self._form == "distance":
            return self._relative_range(logits, counts, np.asarray(self._qualifying.all(axis=0)))
        values = self._rates.values(counts)
        if self._form == "gap":
            return largest_range(values, self._qualifying)
        compared = values[self._qualifying & ~np.isnan(values)]
        return float(compared.min()) if compared.size else np.nan

    def _relative_range(self, logits: Floats, counts: Counts, qualifying: Mask) -> float:
        favourable = self._scorer.population.favourable
        if favourable is None:
            return np.nan
        refused = np.delete(counts, favourable, axis=2).sum(axis=(1, 2))
        compared = qualifying & (refused > 0)
        totals = self._scorer.total_by_group(shortfalls(logits, favourable))[compared]
        if len(totals) < 2 or totals.sum() == 0:
            return np.nan
        return float(np.ptp(totals / refused[compared]) * refused[compared].sum() / totals.sum())


def largest_range(values: Floats, qualifying: Mask) -> float:
    """Over [rate, group]. NaN unless some rate is defined in two groups that qualify."""
    compared = qualifying & ~np.isnan(values)
    highest = values.max(axis=1, where=compared, initial=-np.inf)
    lowest = values.min(axis=1, where=compared, initial=np.inf)
    ranges = (highest - lowest)[compared.sum(axis=1) >= 2]
    return float(ranges.max()) if ranges.size else np.nan
