import numpy as np
import pytest
from scipy.stats import binomtest

from benchmarks.coverage import (
    CASES,
    KINDS,
    LUCK_CASES,
    VERDICT_CASES,
    beyond_luck,
    coverage,
    statuses,
)
from fairhead.metrics.evaluation import evaluate
from fairhead.metrics.intervals import contrasts
from fairhead.metrics.intervals.margins import TWO_SIDED
from fairhead.metrics.intervals.measure import Change
from fairhead.notions import NOTIONS
from tests.core.metrics.people import in_cells, noisy_logits, population_of, with_recalls


def metrics_of(population, *models):
    rows = np.arange(len(population.labels))
    return [
        each.metrics for [each] in evaluate(population, rows, models, NOTIONS["equalized_odds"])
    ]


def interval(metric):
    return metric.bound(-TWO_SIDED), metric.bound(TWO_SIDED)


def width(metric):
    return float(np.ptp(interval(metric)))


@pytest.mark.parametrize("case", [CASES[1], CASES[4], CASES[7]], ids=lambda case: case.name)
def test_intervals_cover_the_truth(case):
    # So few simulations pin down the mean over figures, and only gross failures of a single one.
    shares = coverage(case, simulations=60)
    assert min(shares.values()) >= 0.85
    for kind in KINDS:
        assert np.mean([shares[path] for path in shares if path[0] == kind]) >= 0.95


@pytest.mark.parametrize("case", [VERDICT_CASES[i] for i in (2, 3, 6, 10)], ids=lambda c: c.name)
def test_the_verdict_errs_seldom_and_has_power(case):
    assert case.least_met <= statuses(case, simulations=400)["met"] / 400 <= case.most_met


def test_a_few_errors_among_many_small_groups_do_not_show_a_miss():
    case = next(each for each in VERDICT_CASES if each.name.startswith("Rare errors"))
    assert statuses(case, simulations=100)["missed"] / 100 <= case.most_missed


def test_a_gap_has_newcombes_bounds():
    high_rate, low_rate = (
        binomtest(hits, rows).proportion_ci(method="wilsoncc")
        for hits, rows in [(56, 70), (48, 80)]
    )
    cells = [[10, 70], [10, 80]]
    logits = with_recalls(cells, [[1, 0.8], [1, 0.6]])
    [metrics] = metrics_of(population_of(*in_cells(cells)), logits)
    gap = metrics["equal_opportunity_gap"]
    assert gap.bound(TWO_SIDED) == pytest.approx(
        0.2 + np.hypot(high_rate.high - 0.8, 0.6 - low_rate.low)
    )
    uncorrected = 0.2 - np.hypot(0.8 - high_rate.low, low_rate.high - 0.6)
    assert gap.contrasts.leading.bound(-TWO_SIDED) == pytest.approx(uncorrected)
    assert 0 < gap.bound(-TWO_SIDED) < uncorrected


def test_copies_within_clusters_add_no_certainty():
    groups, labels = in_cells([[300, 300]] * 2)
    logits = noisy_logits(np.random.default_rng(0), groups, labels, 2)
    copies = np.repeat(np.arange(len(labels)), 5)
    [once] = metrics_of(population_of(groups, labels), logits)
    [tied] = metrics_of(
        population_of(groups[copies], labels[copies], clusters=copies), logits[copies]
    )
    [loose] = metrics_of(population_of(groups[copies], labels[copies]), logits[copies])
    for name in once:
        assert interval(tied[name]) == pytest.approx(interval(once[name]), abs=0.002), name
        assert width(loose[name]) < 0.8 * width(once[name]), name


def test_clusters_of_unlike_rows_cost_little():
    random = np.random.default_rng(0)
    groups, labels = in_cells([[2000, 2000]] * 2)
    logits = noisy_logits(random, groups, labels, 2)
    clusters = random.permutation(8000) // 8
    [plain] = metrics_of(population_of(groups, labels), logits)
    [clustered] = metrics_of(population_of(groups, labels, clusters=clusters), logits)
    for name in plain:
        assert width(clustered[name]) == pytest.approx(width(plain[name]), rel=0.15), name


def test_pairing_narrows_the_change_between_like_models():
    random = np.random.default_rng(0)
    groups, labels = in_cells([[3000, 3000]] * 2)
    baseline = noisy_logits(random, groups, labels, 2) + np.outer(groups, [0, 0.8])
    model = baseline + 0.02 * random.normal(size=baseline.shape)
    before, after = metrics_of(population_of(groups, labels), baseline, model)
    for name in before:
        low, high = interval(Change(after[name], before[name]))
        assert low < 0 < high, name
        assert high - low < 0.6 * width(after[name]), name


def test_skipping_rates_changes_no_bound(monkeypatch):
    random = np.random.default_rng(0)
    groups, labels = in_cells(random.integers(20, 200, size=(6, 5)))
    models = [noisy_logits(random, groups, labels, 5) for _ in range(2)]

    def bounds(at_once):
        monkeypatch.setattr(contrasts, "CONTRASTS_AT_ONCE", at_once)
        before, after = metrics_of(population_of(groups, labels, class_count=5), *models)
        changes = [Change(after[name], before[name]) for name in after]
        return [interval(metric) for metric in (*after.values(), *changes)]

    assert bounds(1) == bounds(10**9)


def test_noisy_groups_leave_a_change_little_wider_than_its_two_intervals():
    random = np.random.default_rng(0)
    groups, labels = in_cells([[3000, 3000]] * 2 + [[30, 30]] * 5)
    models = [noisy_logits(random, groups, labels, 2) for _ in range(2)]
    before, after = metrics_of(population_of(groups, labels), *models)
    for name in before:
        apart = width(after[name]) + width(before[name])
        assert width(Change(after[name], before[name])) < 1.3 * apart, name


@pytest.mark.parametrize("case", LUCK_CASES[1::3], ids=lambda case: case.name)
def test_fair_models_show_the_gap_that_luck_is_said_to_give(case):
    typical, rare = beyond_luck(case, simulations=60)
    assert 0.3 < typical < 0.7
    assert rare < 0.15
