"""Each loss against an example worked out from its equation."""

from math import log

import numpy as np
import pytest
import torch

from fairhead.common.population import CellSizes
from fairhead.heads.loss import FairLoss
from fairhead.notions import NOTIONS
from fairhead.notions.cells import Cells, Constraint

GROUPS = [0, 0, 0, 1, 1]
LABELS = [1, 0, 0, 1, 0]
CHANCES = [0.8, 0.4, 0.2, 0.6, 0.1]
LOSSES = [-log(0.8), -log(0.6), -log(0.8), -log(0.6), -log(0.9)]
WEIGHTED = (3 * (LOSSES[0] + LOSSES[3]) + LOSSES[1] + LOSSES[2] + LOSSES[4]) / 9
ALPHA = 2


def loss_of(notion, rows=range(5), population=((2, 1), (1, 1)), minimum=1):
    rows = list(rows)
    constraint = Constraint(CellSizes(np.array(population, dtype=float), minimum), 1, 1)
    cells = Cells(torch.tensor(GROUPS)[rows], torch.tensor(LABELS)[rows], constraint)
    chances = torch.tensor(CHANCES)[rows]
    logits = torch.stack([1 - chances, chances]).log()[None].requires_grad_()
    alpha, class_weights = torch.tensor([float(ALPHA)]), torch.tensor([1.0, 3.0])
    loss = FairLoss.build(cells, NOTIONS.get(notion), alpha, class_weights).value(logits)
    assert torch.autograd.grad(loss.sum(), logits)[0].isfinite().all()
    return loss.item()


def test_without_a_notion_it_is_weighted_cross_entropy():
    assert loss_of(None) == pytest.approx(WEIGHTED)


def test_equalized_odds_divides_by_the_size_of_the_whole_group():
    false_positives = abs((0.4 + 0.2) / 3 - 0.1 / 2)
    false_negatives = abs(0.2 / 3 - 0.4 / 2)
    expected = WEIGHTED + ALPHA * (false_positives + false_negatives)
    assert loss_of("equalized_odds") == pytest.approx(expected)


def test_accuracy_equality_compares_the_groups_cross_entropies():
    gap = abs(sum(LOSSES[:3]) / 3 - sum(LOSSES[3:]) / 2)
    assert loss_of("accuracy_equality") == pytest.approx(WEIGHTED + ALPHA * gap)


def test_max_min_is_the_worst_cell_alone():
    assert loss_of("max_min") == pytest.approx(-log(0.6))


def test_equal_opportunity_compares_recall():
    assert loss_of("equal_opportunity") == pytest.approx(WEIGHTED + ALPHA * (0.8 - 0.6))


def test_demographic_parity_uses_the_true_shares_of_labels_not_the_samples():
    first, second = 0.9 * 0.3 + 0.1 * 0.8, 0.5 * 0.1 + 0.5 * 0.6
    loss = loss_of("demographic_parity", population=((90, 10), (50, 50)))
    assert loss == pytest.approx(WEIGHTED + ALPHA * abs(first - second))
    assert loss_of("demographic_parity") == pytest.approx(WEIGHTED + ALPHA * (1.4 / 3 - 0.35))


def test_recourse_compares_the_distances_of_those_refused():
    first, second = [log(0.6 / 0.4), log(0.8 / 0.2)], log(0.9 / 0.1)
    gap = (second - sum(first) / 2) / ((sum(first) + second) / 3)
    assert loss_of("recourse") == pytest.approx(WEIGHTED + ALPHA * gap)


@pytest.mark.parametrize("notion", sorted(NOTIONS.keys() - {"max_min"}))
def test_a_batch_that_lacks_a_group_has_no_penalty(notion):
    assert loss_of(notion, rows=[0, 1, 2]) == pytest.approx(loss_of(None, rows=[0, 1, 2]))


def test_a_small_cell_is_left_out_of_the_constraint():
    loss = loss_of("max_min", population=((200, 200), (200, 5)), minimum=150)
    assert loss == pytest.approx((LOSSES[1] + LOSSES[2]) / 2)


def test_a_group_with_a_small_cell_is_compared_on_its_other_cells_true_rates():
    loss = loss_of("equalized_odds", population=((200, 200), (200, 5)), minimum=150)
    assert loss == pytest.approx(WEIGHTED + ALPHA * 2 / 3 * (0.3 - 0.1))
