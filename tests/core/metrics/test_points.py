import subprocess
import sys

import numpy as np
import pytest

from fairhead.common.population import UNKNOWN, CellSizes
from fairhead.metrics.points import score_heads
from fairhead.notions import NOTIONS
from tests.core.metrics.people import (
    in_cells,
    noisy_logits,
    point_metrics,
    population_of,
    with_recalls,
)

ODDS = NOTIONS["equalized_odds"]


def scores_of(population, logits, notion=ODDS, sizes=None):
    rows = np.arange(len(population.labels))
    sizes = sizes or population.grouping.judged
    return score_heads(np.array(logits), population, rows, notion, sizes)


@pytest.mark.parametrize("notion", NOTIONS.values(), ids=NOTIONS)
@pytest.mark.parametrize("class_count", [2, 3])
def test_heads_are_scored_as_the_report_would(notion, class_count):
    random = np.random.default_rng(0)
    groups, labels = random.integers(UNKNOWN, 3, 900), random.integers(class_count, size=900)
    population = population_of(groups, labels, class_count=class_count)
    rows = random.permutation(900)[:500]
    heads = np.stack([noisy_logits(random, groups, labels, class_count)[rows] for _ in range(3)])
    scores = score_heads(heads, population, rows, notion, population.grouping.judged)
    for index, logits in enumerate(heads):
        expected = point_metrics(population, rows, logits, notion)
        assert scores.accuracy[index] == pytest.approx(expected["accuracy"], abs=1e-12)
        assert scores.fairness[index] == pytest.approx(expected[notion.metric], abs=1e-12)
        assert scores.af[index] == pytest.approx(expected["af"], abs=1e-12)


def test_the_given_sizes_decide_which_cells_count():
    cells = [[200, 200], [200, 200], [200, 20]]
    population = population_of(*in_cells(cells))
    logits = [with_recalls(cells, [[0.9, 0.9], [0.9, 0.8], [0.9, 0.1]])]
    for minimum, gap in [(20, 0.8), (21, 0.1), (201, np.nan)]:
        scores = scores_of(population, logits, sizes=CellSizes(np.array(cells, float), minimum))
        assert scores.fairness[0] == pytest.approx(gap, nan_ok=True)


def test_rows_of_unknown_group_count_for_accuracy_only():
    cells = [[100, 100]] * 3
    groups, labels = in_cells(cells)
    population = population_of(np.where(groups == 2, UNKNOWN, groups), labels)
    scores = scores_of(population, [with_recalls(cells, [[1, 1], [1, 1], [0, 0]])])
    assert (scores.accuracy[0], scores.fairness[0]) == (pytest.approx(2 / 3), 0)


def test_a_good_model_of_a_rare_outcome_is_not_constant():
    cells = [[5000, 50]] * 2
    recalls = [[0.998, 0.6], [0.998, 0.04], [0.01, 1]]
    heads = [with_recalls(cells, [each, each]) for each in recalls]
    assert scores_of(population_of(*in_cells(cells)), heads).constant.tolist() == [
        False,
        True,
        True,
    ]


def test_a_diverged_head_cannot_be_chosen():
    cells = [[50, 50]] * 2
    good = with_recalls(cells, [[0.9, 0.9]] * 2)
    scores = scores_of(population_of(*in_cells(cells)), [good, good * np.nan])
    assert np.isnan(scores.af).tolist() == scores.constant.tolist() == [False, True]


def test_rows_without_a_label_and_misshapen_logits_are_refused():
    with pytest.raises(ValueError, match="without a label"):
        scores_of(population_of([0, 1], [0, UNKNOWN]), [np.eye(2)])
    with pytest.raises(ValueError, match="do not fit"):
        scores_of(population_of([0, 1], [0, 1]), [np.ones((2, 3))])


def test_rescaling_a_head_leaves_the_recourse_gap_alone():
    groups, labels = in_cells([[60, 60]] * 3)
    logits = noisy_logits(np.random.default_rng(1), groups, labels, 2)
    gaps = scores_of(population_of(groups, labels), [logits, logits / 50], NOTIONS["recourse"])
    assert gaps.fairness[1] == pytest.approx(gaps.fairness[0])
    assert gaps.fairness[0] > 0


def test_metrics_load_without_heavy_libraries():
    code = (
        "import sys; from fairhead.metrics import calibration, figures, points, sample_size;"
        "print({'torch', 'pydantic', 'pyarrow', 'duckdb', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
