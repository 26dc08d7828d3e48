"""What training and the search compute when groups share rows, against plain loops."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fairhead.common.population import UNKNOWN, CellSizes, Grouping, Groups
from fairhead.common.sampling import balanced_sample, group_totals, training_weights
from fairhead.metrics.points import score_heads
from fairhead.notions import NOTIONS
from fairhead.notions.cells import Cells, Constraint
from tests.core.metrics.people import noisy_logits, point_metrics, population_of

KEYS = (("a", None), ("b", None), (None, "x"), (None, "y"))
MEMBERS = np.array([[1, 0, 1, 0], [1, 1, 0, 1], [0, 1, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]], bool)
RANDOM, ROWS = np.random.default_rng(0), np.arange(900)
ATOMS = RANDOM.integers(UNKNOWN, 5, len(ROWS))
LABELS = (RANDOM.random(len(ROWS)) < 0.2 + 0.1 * ATOMS).astype(int)
LOGITS = noisy_logits(RANDOM, ATOMS, LABELS, 2)
IS_IN = MEMBERS[ATOMS] & (ATOMS != UNKNOWN)[:, None]


@pytest.fixture(scope="module")
def population():
    sizes = CellSizes(Groups(("p", "q"), KEYS, ATOMS, members=MEMBERS).totals(ROWS, LABELS, 2), 1)
    grouping = Grouping(("p", "q"), KEYS, ATOMS, sizes, sizes, members=MEMBERS)
    weights = RANDOM.lognormal(0, 0.5, len(ROWS))
    return replace(population_of(ATOMS, LABELS, weights=weights), grouping=grouping)


def test_a_penalty_is_the_widest_range_within_a_family(population):
    grouping, chances = population.grouping, torch.tensor(LOGITS).softmax(1)
    constraint = Constraint(grouping.constrained, 1, 1, 1.0, MEMBERS, grouping.families)
    cells = Cells(torch.tensor(ATOMS), torch.tensor(LABELS), constraint, torch.float64)

    penalty = NOTIONS["equal_opportunity"].penalty(cells.means(chances.T[None]), cells)

    a, b, x, y = (chances[inside & (LABELS == 1), 1].mean().item() for inside in IS_IN.T)
    assert penalty.item() == pytest.approx(max(abs(a - b), abs(x - y)))
    assert penalty.item() < np.ptp([a, b, x, y])


@pytest.mark.parametrize("notion", NOTIONS.values(), ids=NOTIONS)
def test_the_search_and_the_report_agree(population, notion):
    scores = score_heads(LOGITS[None], population, ROWS, notion, population.grouping.judged)
    reported = point_metrics(population, ROWS, LOGITS, notion)
    assert scores.fairness[0] == pytest.approx(reported[notion.metric])
    assert scores.accuracy[0] == pytest.approx(reported["accuracy"])


def test_a_balanced_sample_weighs_each_groups_labels_alike(population):
    rows = balanced_sample(population, ROWS, seed=0)
    totals = group_totals(population, rows, training_weights(population, rows, balanced=True)[rows])
    assert group_totals(population, rows).min() == population.grouping.judged.rows.min()
    np.testing.assert_allclose(totals[:, 0], totals[:, 1], rtol=0.02)
