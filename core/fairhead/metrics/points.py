"""Metrics without intervals, quick enough to choose among hundreds of heads."""

from dataclasses import dataclass

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.population import CellSizes, Population
from fairhead.common.sampling import weights_among
from fairhead.metrics import confusion
from fairhead.metrics.confusion import Counts
from fairhead.metrics.intervals.margins import divide, exact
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
        overall, counts = scorer.count(outputs)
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
        self.places, self.groups = population.grouping.pairs(rows)
        self.group_count = len(population.grouping.keys) + 1
        self.class_count = len(population.classes)

    def count(self, logits: Floats) -> tuple[Counts, Counts]:
        """Weights by [label, prediction], and by [group, label, prediction]."""
        if logits.shape != (len(self.labels), self.class_count):
            raise ValueError(f"logits of shape {logits.shape} do not fit the rows and classes")
        labels, predictions, weights = self.labels, confusion.predict(logits), self.weights
        overall = None
        if len(self.places) > len(labels):
            everyone = np.zeros_like(labels)
            (overall,) = confusion.count(
                everyone, labels, predictions, 1, self.class_count, weights
            )
            labels, predictions = labels[self.places], predictions[self.places]
            weights = weights[self.places]
        by_group = confusion.count(
            self.groups, labels, predictions, self.group_count, self.class_count, weights
        )
        return by_group.sum(axis=0) if overall is None else overall, by_group

    def total_by_group(self, values: Floats) -> Floats:
        weighted = (self.weights * values)[self.places]
        return np.bincount(self.groups, weighted, self.group_count).astype(np.float64)


class NotionScorer:
    def __init__(self, scorer: PointScorer, notion: Notion, sizes: CellSizes) -> None:
        self._scorer = scorer
        self._form = notion.form
        self._families = confusion.families_of(scorer.population.grouping)
        self._rates = confusion.rates_of(notion, scorer.class_count, scorer.population.positive)
        self._qualifying = self._rates.qualifying(sizes) if self._rates else None

    def __call__(self, logits: Floats, counts: Counts) -> float:
        if self._rates is None or self._qualifying is None:
            return np.nan
        if self._form == "distance":
            return self._relative_range(logits, counts, np.asarray(self._qualifying.all(axis=0)))
        values = self._rates.values(counts)
        if self._form == "gap":
            return largest_range(values, self._qualifying, self._families)
        compared = values[self._qualifying & ~np.isnan(values)]
        return float(compared.min()) if compared.size else np.nan

    def _relative_range(self, logits: Floats, counts: Counts, qualifying: Mask) -> float:
        scorer, favourable = self._scorer, self._scorer.population.favourable
        if favourable is None:
            return np.nan
        distances = shortfalls(logits, favourable)
        refused = np.delete(counts, favourable, axis=2).sum(axis=(1, 2))
        means = divide(scorer.total_by_group(distances), refused)
        among = np.zeros(len(logits), dtype=bool)
        among[scorer.places[qualifying[scorer.groups]]] = True
        weights = scorer.weights * (among & (confusion.predict(logits) != favourable))
        if (total := weights @ distances) == 0:
            return np.nan
        gap = largest_range(means[None], qualifying[None], self._families)
        return float(gap * weights.sum() / total)


def largest_range(values: Floats, qualifying: Mask, families: Mask | None = None) -> float:
    """Over [rate, group]. NaN unless some rate is defined in two qualifying groups of a family."""
    compared = qualifying & ~np.isnan(values)
    if families is not None:
        compared = compared & families[:, None]
    highest = np.where(compared, values, -np.inf).max(axis=-1)
    lowest = np.where(compared, values, np.inf).min(axis=-1)
    ranges = (highest - lowest)[compared.sum(axis=-1) >= 2]
    return float(ranges.max()) if ranges.size else np.nan
