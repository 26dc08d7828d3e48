"""A notion's rates as smooth functions of the logits, with their sampling noise."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fairhead.common.population import Part
from fairhead.common.sampling import cell_codes, cell_totals, effective_rows, weights_among
from fairhead.heads.logistic import with_first_class
from fairhead.methods.auto.evidence import Evidence
from fairhead.notions import Notion
from fairhead.notions.cells import divisor, membership

_TEST_ROWS_PER_ROW = 0.25
"""As in the default split. The real test rows are not counted, so they cannot affect training."""
_DISTANCE_VARIANCE = 0.5
"""The assumed variance of a distance to the boundary over its mean. A half-normal has 0.57."""


@dataclass(frozen=True)
class RateEstimates:
    objective: Tensor
    """[head]: balanced accuracy, plain accuracy or savings."""
    largest_share: Tensor
    """[head]: the most predicted class's share, with labels weighted equally. 1 is constant."""
    values: Tensor
    """[head, group, rate]: the rates, for the groups in which at least one is compared."""
    compared: Tensor
    own_variance: Tensor
    """The sampling variance of `values`, on the rows that they were computed from."""
    test_variance: Tensor
    """The sampling variance of the same rates on a test set of the usual size."""


class SoftRates:
    """Computes smoothed rates for a stack of heads. `trust` [head, row] weights the evidence rows.

    Rates are built from cell means, scaled to each cell's true weight, so large cells may be
    subsampled. Rows of unknown group form a first group, which counts only towards accuracy.
    """

    def __init__(self, evidence: Evidence, notion: Notion, trust: Tensor) -> None:
        population, tensor = evidence.population, evidence.tensor
        grouping, class_count = population.grouping, len(population.classes)
        self._form, self._favourable = notion.form, population.favourable
        self._shape = (1 + len(grouping.keys), class_count)
        cell_count = self._shape[0] * class_count
        cells = evidence.context.runtime.tensor(cell_codes(population, evidence.rows))
        weights = trust * tensor(evidence.weights)
        self._members = membership(cells, cell_count, weights.dtype).T.contiguous().T
        self._weights = weights[:, None]
        totals, squares = (
            (w @ self._members).unflatten(1, self._shape) for w in (weights, weights**2)
        )
        self._totals = divisor(totals)[..., None]
        self._present = (totals > 0).to(totals)[..., None]

        known = population.rows_in(Part.TRAIN, Part.VALIDATION)
        by_row = weights_among(population, known)
        counts, true_totals, true_squares = (
            cell_totals(population, known, values) for values in (None, by_row, by_row**2)
        )
        sizes = tensor(true_totals) * (totals > 0)
        self._shares_of_label = (sizes / divisor(sizes.sum(1, keepdim=True)))[..., None]
        self._class_shares = tensor(evidence.context.objective_shares)

        self._is_off_centre, self._error_costs = population.has_operating_point, None
        if population.error_costs is not None:
            at_stake = population.error_costs * evidence.context.label_shares
            self._error_costs = tensor(at_stake / at_stake.min())
        self._second_class_rate = rate = population.selection_rate
        if rate is not None:
            self._second_class_rate = rate if population.favourable == 1 else 1 - rate
            shares = weights * (sizes / divisor(totals)).flatten(1)[:, cells]
            self._row_shares = (shares / divisor(shares.sum(1, keepdim=True)))[:, None]

        rates = notion.rates(class_count, population.positive)
        qualifying = np.stack([rate.qualifying(grouping.constrained) for rate in rates], axis=1)
        groups = np.flatnonzero(qualifying.any(axis=1))
        self._groups = evidence.context.runtime.tensor(1 + groups)
        given = np.stack([rate.given for rate in rates]).T
        self._hits = tensor(np.stack([rate.hits for rate in rates])).flatten(1).T
        self._sizes = sizes[:, self._groups, :, None]

        def by_rate(by_cell: Tensor) -> Tensor:
            return by_cell[..., self._groups, :] @ tensor(given)

        rate_sizes = by_rate(sizes)
        self._compared = (rate_sizes > 0) & tensor(qualifying[groups]).bool()
        self._rate_sizes = divisor(rate_sizes)
        self._one_row = self._rate_sizes / divisor(by_rate(tensor(counts) * (totals > 0)))

        # Pooling cells of unequal weights gives a smaller effective sample than the sum of theirs.
        by_cell = effective_rows(true_totals, true_squares)
        together = effective_rows(true_totals[1 + groups] @ given, true_squares[1 + groups] @ given)
        evenness = tensor(together) / divisor(by_rate(tensor(by_cell)))
        own_rows = evenness * by_rate(totals**2 / divisor(squares))
        known_rows = evenness * by_rate(tensor(by_cell) * (totals > 0))
        independent = 1.0
        if population.clusters is not None:
            independent = len(np.unique(population.clusters[known])) / len(known)
        self._own_rows = (independent * own_rows).clamp(min=1)
        self._test_rows = (independent * _TEST_ROWS_PER_ROW * known_rows).clamp(min=1)

    def read(self, logits: Tensor, softness: float) -> RateEstimates:
        """The rates, with a softmax in place of the hard decision.

        Its temperature is `softness` times the spread of the logits, so a head cannot improve its
        smoothed rates by scaling its logits down. If the job sets a selection rate, each head is
        read at the threshold that gives it.
        """
        spread = _spread(logits - logits.mean(2, keepdim=True) if self._is_off_centre else logits)
        scaled = logits * (softness * spread.clamp(min=1e-6)).reciprocal()[:, None, None]
        if self._second_class_rate is not None:
            scaled = scaled - _soft_quantile(scaled, self._row_shares, self._second_class_rate)
        confusion = self._soft_confusion(scaled)
        by_label = (confusion * self._shares_of_label).sum(1)
        expected = confusion[:, self._groups] * self._sizes
        if self._form == "distance":
            values, variance = self._relative_distances(with_first_class(scaled), expected)
        else:
            values = expected.flatten(2) @ self._hits / self._rate_sizes
            # Laplace smoothing, so that a rate of 0 on few rows does not get a variance of 0.
            padded = (values * self._own_rows + 1) / (self._own_rows + 2)
            variance = padded * (1 - padded)
        if self._error_costs is None:
            objective = by_label.diagonal(dim1=1, dim2=2) @ self._class_shares
        else:
            objective = 1 - by_label.flip(2).diagonal(dim1=1, dim2=2) @ self._error_costs
        return RateEstimates(
            objective,
            by_label.mean(1).amax(1),
            values,
            self._compared,
            variance / self._own_rows,
            variance / self._test_rows,
        )

    def _soft_confusion(self, logits: Tensor) -> Tensor:
        if logits.shape[1] > 1:
            return self._cell_means(with_first_class(logits).softmax(1))
        second = self._cell_means(logits.sigmoid())
        return torch.cat([self._present - second, second], dim=3)

    def _relative_distances(self, scaled: Tensor, expected: Tensor) -> tuple[Tensor, Tensor]:
        shortfall = scaled.amax(1, keepdim=True) - scaled[:, self._favourable, None]
        totals = (self._cell_means(shortfall)[:, self._groups] * self._sizes).sum(2)
        refused = (expected.sum(3) - expected[..., self._favourable]).sum(2, keepdim=True)
        refused = refused.clamp(min=self._one_row)
        overall = (totals.sum(1, keepdim=True) / refused.sum(1, keepdim=True)).clamp(min=1e-6)
        return totals / refused / overall, _DISTANCE_VARIANCE * self._rate_sizes / refused

    def _cell_means(self, values: Tensor) -> Tensor:
        """[head, channel, row] to [head, group, label, channel]."""
        sums = (values * self._weights).flatten(0, 1) @ self._members
        by_head = torch.unflatten(sums, 0, values.shape[:2])
        return torch.unflatten(by_head.mT, 1, self._shape).div(self._totals)


def _soft_quantile(logits: Tensor, shares: Tensor, rate: float) -> Tensor:
    """[head, 1, 1]: the threshold at which the rows' smoothed decisions have the mean `rate`.

    Bisection comes near it. Newton's steps finish, and the last one carries the gradient.
    """

    def excess_and_slope(values: Tensor, threshold: Tensor) -> tuple[Tensor, Tensor]:
        chances = (values - threshold).sigmoid()
        selected = chances * shares
        slope = (selected * (1 - chances)).sum(2, keepdim=True)
        return selected.sum(2, keepdim=True) - rate, slope.detach().clamp(min=1e-6)

    fixed = logits.detach()
    low, high = fixed.amin(2, keepdim=True) - 10, fixed.amax(2, keepdim=True) + 10
    threshold, step = (low + high) / 2, (high - low) / 4
    while step.max() > 0.1 and step.isfinite().all():
        selected = ((fixed - threshold).sigmoid_() * shares).sum(2, keepdim=True)
        threshold, step = threshold + step * (selected - rate).sign(), step / 2
    for values in (fixed, logits):
        excess, slope = excess_and_slope(values, threshold)
        threshold = threshold + (excess / slope).clamp(-1, 1)
    return threshold


def _spread(logits: Tensor) -> Tensor:
    """[head]: twice the mean distance of a row's logits from their own mean."""
    if logits.shape[1] == 1:
        return logits.abs().sum((1, 2)) / logits.shape[2]
    logits = with_first_class(logits)
    return 2 * (logits - logits.mean(1, keepdim=True)).abs().mean((1, 2))
