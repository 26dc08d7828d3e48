"""Accuracy and a notion's rates as smooth functions of the logits, with their gradients."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from fairhead.common.arrays import Floats, Mask
from fairhead.common.sampling import effective_rows
from fairhead.heads.baseline import fit_scale
from fairhead.heads.logistic import chances_of, with_first_class
from fairhead.methods.auto.evidence import Evidence
from fairhead.methods.auto.tally import Tally
from fairhead.metrics.confusion import rates_of
from fairhead.notions import Notion

_DISTANCE_VARIANCE = 0.5
"""The assumed variance of a distance to the boundary over its mean. A half-normal has 0.57."""
_ROWS_TO_TRUST_LABELS = 1000
"""With this many rows of the rarest class, labels and the baseline's chances count equally."""
_POOLED_ROWS = 10
"""A variance borrows this many rows from all groups, so that it is not 0 for a rate on few rows."""
_LEAST_VARIETY = 0.1
"""Predicting one class for everyone closes any gap, so a smaller share of other decisions is
penalised. It shrinks with the evenness of the operating point."""
_BARRIER = 300.0
_TINY = 1e-9


@dataclass(frozen=True)
class Reading:
    objective: Floats
    """[head]: balanced accuracy, plain accuracy or savings."""
    sameness: Floats
    """[head]: 0 if the decisions vary enough, and 1 if they are all the same."""
    values: Floats
    """[head, group, rate]"""
    refused: Floats | None
    """For a distance, the share of each group's rows that it is the mean of."""
    to_logits: Callable[[float, Floats], Floats]
    """The gradient of `loss` times a weight, plus that of the values times theirs."""

    @property
    def loss(self) -> Floats:
        return _BARRIER * (_LEAST_VARIETY * self.sameness) ** 2 - self.objective


class SoftRates:
    """Reads logits [head, class - 1, row] of the evidence's rows. `base` is the baseline's."""

    def __init__(self, evidence: Evidence, notion: Notion, base: Floats) -> None:
        self.population = population = evidence.population
        count, self.form = len(population.classes), notion.form
        rates = rates_of(notion, count, population.positive)
        assert rates is not None  # The planner has refused a notion without its class.
        self.tally = Tally(evidence, rates, is_floor=notion.form == "floor")
        starts, ones = [*rates.starts, len(rates.hit_cells)], np.ones(len(rates.hit_cells))
        hits = csr_array((ones, rates.hit_cells, starts), shape=(len(rates.rates), count**2))
        self._hits = hits if count > 8 else hits.toarray()

        self._evidence, self._given = evidence, rates.given
        self.balanced = evidence.loss_weights(np.ones(count)).astype(np.float32)
        """Row weights under which every label counts the same."""
        self.gains = _Gains(evidence, base)
        self._see(None)

        rows = self.tally.own_rows.min(where=self.tally.compared, initial=len(evidence.rows))
        self.softness = float(np.clip(0.2 * (rows / 100) ** -0.2, 0.07, 0.2))
        """More rows need less blur to steady their rates, and can show its bias."""
        self._pattern = None if count == 2 else _pattern(base, self.balanced)

    def within(self, masks: Mask) -> "SoftRates":
        """For a stack in which each head sees only its own rows of `masks` [head, row]."""
        masked = copy(self)
        masked._see(masks[:, None].astype(np.float32))
        return masked

    def _see(self, masks: Floats | None) -> None:
        seen = np.ones((1, 1, len(self.balanced)), np.float32) if masks is None else masks
        self._masks, self._totals = masks, self.tally.sums(seen)
        self._sizes = (self._totals[..., 0] @ self._given.T).clip(min=_TINY)
        shares = self._evidence.shares.astype(np.float32)
        self._balanced = self.balanced / (seen @ self.balanced)[..., None].clip(min=_TINY)
        self._shares = seen * shares / (seen @ shares)[..., None]
        self._gains = self.gains.by_row / seen.mean()

    def read(self, logits: Floats, softness: float) -> Reading:
        """The figures, with a softmax in place of the hard decision.

        Its temperature is `softness` times the spread of the logits, so a head cannot change its
        figures by scaling its logits. If the job sets a selection rate, each head is read at the
        threshold that gives it.
        """
        spread_slopes = self._spread_slopes(logits)
        spread = _inner(logits, spread_slopes).clip(min=1e-6)
        scaled = self.at_selection_rate(logits * (1 / (softness * spread)))
        chances = _sigmoid(scaled) if self._pattern is None else chances_of(scaled)[0]
        seen = chances if self._masks is None else chances * self._masks
        later = self.tally.sums(seen)
        confusion = np.concatenate([self._totals - later.sum(3, keepdims=True), later], axis=3)
        refused: Floats | None
        if self.form == "distance":
            values, refused, backward = self._distances(scaled, confusion)
        else:
            values, refused, backward = self._rates(confusion)
        shares = np.vecdot(seen, self._balanced)
        shares = np.c_[1 - shares.sum(axis=1), shares]
        variety = _LEAST_VARIETY * self.population.evenness
        sameness = (1 - (1 - shares.max(axis=1)) / variety).clip(min=0)

        def to_logits(weight: float, value_slopes: Floats) -> Floats:
            by_cell, direct = backward(value_slopes)
            slopes = self.tally.to_rows(by_cell[..., 1:] - by_cell[..., :1])
            if weight:
                slopes -= self._gains if weight == 1 else weight * self._gains
            if weight and sameness.any():
                push = weight * 2 * _BARRIER * _LEAST_VARIETY**2 * sameness / variety
                by_class = push[:, None] * np.eye(shares.shape[1])[shares.argmax(axis=1)]
                slopes += (by_class[:, 1:] - by_class[:, :1])[..., None] * self._balanced
            slopes *= seen
            slopes -= chances * (slopes if self._pattern is None else slopes.sum(1, keepdims=True))
            if direct is not None:
                slopes += direct
            if self.population.selection_rate is not None:
                density = self._shares * chances * (1 - chances)
                slopes -= density * (_total(slopes) / _total(density).clip(min=_TINY))
            slopes -= (_inner(slopes, logits) / spread) * spread_slopes
            slopes *= 1 / (softness * spread)
            return slopes

        objective = self.gains.constant + _inner(seen, self._gains)[:, 0, 0].astype(np.float64)
        return Reading(objective, sameness, values, refused, to_logits)

    def unit_variance(self, reading: Reading) -> Floats:
        """[head, group, rate]: a value's sampling variance, times its number of rows."""
        rows = self.tally.own_rows
        if reading.refused is not None:
            return np.asarray(_DISTANCE_VARIANCE / np.maximum(reading.refused, 1 / rows))
        hits = reading.values.clip(0, 1) * rows
        pooled = hits.sum(axis=1, keepdims=True) / rows.sum(axis=0)
        padded = (hits + _POOLED_ROWS * pooled + 0.5) / (rows + _POOLED_ROWS + 1)
        return np.asarray(padded * (1 - padded))

    def at_selection_rate(self, logits: Floats) -> Floats:
        """Shifted so that the blurred decisions select the job's share of rows, if it sets one."""
        if (rate := self.population.selection_rate) is None:
            return logits
        rate = rate if self.population.favourable == 1 else 1 - rate
        low, high = logits.min(2, keepdims=True) - 15, logits.max(2, keepdims=True) + 15
        threshold = np.zeros_like(low).clip(low, high)
        for _ in range(40):  # Newton's method, which bisects where it would leave the bracket.
            chances = _sigmoid(logits - threshold)
            excess = _inner(chances, self._shares) - rate
            if not (is_open := np.abs(excess) > 1e-5).any():
                break
            low, high = np.where(excess > 0, threshold, low), np.where(excess > 0, high, threshold)
            step = threshold + excess / _inner(chances * (1 - chances), self._shares).clip(_TINY)
            step = np.where((low < step) & (step < high), step, (low + high) / 2)
            threshold = np.where(is_open, step, threshold)
        return np.asarray(logits - threshold)

    def _spread_slopes(self, logits: Floats) -> Floats:
        """Their product with the logits is the spread: with two classes, the mean size of one."""
        if self._pattern is not None:
            return self._pattern
        if not self.population.has_operating_point:
            return np.copysign(self.balanced, logits)
        slopes = np.copysign(self.balanced, logits - _inner(logits, self.balanced[None]))
        return np.asarray(slopes - _total(slopes) * self.balanced)

    def _rates(
        self, confusion: Floats
    ) -> tuple[Floats, None, Callable[[Floats], tuple[Floats, Floats | None]]]:
        heads, groups, count, _ = confusion.shape
        hits = confusion.reshape(-1, count**2) @ self._hits.T

        def backward(slopes: Floats) -> tuple[Floats, None]:
            by_cell = (slopes / self._sizes).reshape(hits.shape) @ self._hits
            return by_cell.reshape(confusion.shape), None

        return hits.reshape(heads, groups, hits.shape[1]) / self._sizes, None, backward

    def _distances(
        self, scaled: Floats, confusion: Floats
    ) -> tuple[Floats, Floats, Callable[[Floats], tuple[Floats, Floats | None]]]:
        """Each group's mean distance among the refused rows, over that of all groups."""
        favourable, logits = self.population.favourable, with_first_class(scaled)
        seen = np.float32(1) if self._masks is None else self._masks
        highest, classes = logits.max(axis=1, keepdims=True), np.arange(logits.shape[1])
        totals = self.tally.sums((highest - logits[:, favourable, None]) * seen).sum(axis=2)
        refused = confusion[..., classes != favourable].sum(axis=(2, 3))[..., None]
        refused = refused.clip(min=0) + 0.5 * self._sizes / self.tally.own_rows
        all_totals, all_refused = _total(totals).clip(min=_TINY), _total(refused)
        values = totals / refused * all_refused / all_totals

        def backward(slopes: Floats) -> tuple[Floats, Floats]:
            shared = _total(slopes * values)
            by_refused = shared / all_refused - slopes * values / refused
            by_total = (slopes * all_refused / refused - shared) / all_totals
            by_label = np.ones((len(classes), 1))
            by_row = self.tally.to_rows(by_total[..., None] * by_label) * seen
            moves = (logits == highest).astype(np.float32) - (classes == favourable)[:, None]
            return by_refused[..., None] * by_label * (classes != favourable), by_row * moves[:, 1:]

        return values, refused / self._sizes, backward


class _Gains:
    """The objective, which is `constant` plus each later class's chance times `by_row`.

    A few labels would let a head seem more accurate by luck. So each is mixed with the chances
    that the baseline gives its row, under which any move from the baseline has a steady cost.
    """

    def __init__(self, evidence: Evidence, base: Floats) -> None:
        context, labels, shares = evidence.context, evidence.labels, evidence.shares
        worth, lowest = context.objective_shares, 0.0
        if (costs := evidence.population.error_costs) is not None:
            worth = costs * context.label_shares / (costs * context.label_shares).min()
            lowest = 1 - worth.sum()
        self.range = float(worth.sum())
        """From deciding every row wrongly to deciding all rightly."""
        count, logits = len(worth), with_first_class(base)
        totals, squares = (np.bincount(labels, shares**k, count).astype(float) for k in (1, 2))
        sizes = effective_rows(totals, squares)
        rarest = evidence.independence * sizes[totals > 0].min()
        self.label_weight = float(rarest / (rarest + _ROWS_TO_TRUST_LABELS))

        sample = slice(None, None, 1 + logits.size // 20_000)
        balanced = evidence.loss_weights(np.ones(count))
        scale, shifts, _ = fit_scale(logits.T[sample], labels[sample], balanced[sample], (0.2, 5))
        logits = scale * logits + (shifts + np.log(totals.clip(min=1e-30)))[:, None]
        expected = np.exp(logits - logits.max(axis=0))
        expected *= shares / expected.sum(axis=0)
        counted = (labels == np.arange(count)[:, None]) * shares
        expected, counted = (
            each * (worth / each.sum(axis=1).clip(min=_TINY))[:, None]
            for each in (expected, counted)
        )
        gains = self.label_weight * counted + (1 - self.label_weight) * expected
        self.by_row = (gains[1:] - gains[:1]).astype(np.float32)
        # The chances only measure changes. The baseline's own figure is counted on the labels.
        decided = with_first_class(base).argmax(axis=0), np.arange(len(labels))
        self.guessing = float(lowest + worth @ np.bincount(decided[0], shares, count))
        """The objective of the baseline's decisions, if they were dealt out at random."""
        self.constant = float(lowest + gains[0].sum() + (counted[decided] - gains[decided]).sum())


def _pattern(base: Floats, weights: Floats) -> Floats:
    """With many classes, the spread is the baseline's mean lead, scaled as the logits are."""
    logits = with_first_class(base)
    second, first = np.partition(logits, -2, axis=0)[-2:]
    pattern = (base - logits.mean(axis=0)) * weights
    return np.asarray(pattern * ((first - second) @ weights / max((pattern * base).sum(), _TINY)))


def _sigmoid(logits: Floats) -> Floats:
    chances = np.tanh(0.5 * logits)
    chances *= 0.5
    chances += 0.5
    return np.asarray(chances)


def _inner(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.vecdot(first, second).sum(axis=1)[:, None, None])


def _total(values: Floats) -> Floats:
    return np.asarray(values.sum(axis=(1, 2), keepdims=True))
