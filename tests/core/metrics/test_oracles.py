"""Values against Fairlearn, scikit-learn and SciPy."""

from typing import get_args

import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics as sklearn

from fairhead.metrics.evaluation import evaluate
from fairhead.metrics.figures import group_figures, impact_ratios
from fairhead.metrics.intervals.margins import TWO_SIDED, wilson
from fairhead.notions import NOTIONS
from fairhead.spec import MetricName
from tests.core.metrics.people import in_cells, noisy_logits, point_metrics, population_of

SHAPES = [(2, 2, 1), (2, 2, 0), (9, 2, 1), (3, 5, 2), (12, 6, 0), (2, 2, 1, True), (3, 5, 2, True)]


def generated(group_count, class_count, positive, weighted=False):
    random = np.random.default_rng([group_count, class_count, positive])
    groups, labels = in_cells(random.integers(20, 90, size=(group_count, class_count)))
    logits = noisy_logits(random, groups, labels, class_count)
    if class_count == 2:  # Eighths make exact ties, both between rows and on the boundary.
        logits = np.round(logits * 8) / 8
    weights = None
    if weighted:  # Errors are heavier, and the first group outweighs the others by far.
        weights = random.lognormal(logits.argmax(axis=1) != labels) * np.where(groups, 1, 1e8)
    population = population_of(
        groups, labels, class_count=class_count, positive=positive, weights=weights
    )
    return population, logits


def weights_of(population):
    return np.ones(len(population.labels)) if population.weights is None else population.weights


def group_means(values, groups, weights):
    return np.bincount(groups, values * weights) / np.bincount(groups, weights)


def auc(labels, logits, weights):
    scores = softmax(logits, axis=1)
    if logits.shape[1] == 2:
        return sklearn.roc_auc_score(labels, scores[:, 1], sample_weight=weights)
    return sklearn.roc_auc_score(labels, scores, multi_class="ovr", sample_weight=weights)


def expected_metrics(population, logits):
    labels, groups, positive = population.labels, population.grouping.codes, population.positive
    predictions = logits.argmax(axis=1)
    weights = weights_of(population)
    by = {"sensitive_features": groups, "sample_weight": weights}
    one_against_rest = (labels == positive).astype(int), (predictions == positive).astype(int)
    accuracy = fairlearn.MetricFrame(
        metrics=sklearn.accuracy_score,
        y_true=labels,
        y_pred=predictions,
        sensitive_features=groups,
        sample_params={"sample_weight": weights},
    )
    confusions = np.array(
        [
            sklearn.confusion_matrix(
                labels[groups == g],
                predictions[groups == g],
                sample_weight=weights[groups == g],
                normalize="true",
            )
            for g in np.unique(groups)
        ]
    )
    ordered = np.sort(logits, axis=1)
    margin = ordered[:, -1] - ordered[:, -2]
    others = np.delete(logits, positive, axis=1).max(axis=1)
    refused = predictions != positive
    distance = (others - logits[:, positive])[refused]
    distances = group_means(distance, groups[refused], weights[refused])
    odds_gap = np.ptp(confusions, axis=0).max()
    if logits.shape[1] == 2:
        odds_gap = fairlearn.equalized_odds_difference(labels, predictions, **by)
    balanced = sklearn.balanced_accuracy_score(labels, predictions, sample_weight=weights)
    return {
        "accuracy": accuracy.overall,
        "balanced_accuracy": balanced,
        "auc": auc(labels, logits, weights),
        "equalized_odds_gap": odds_gap,
        "equal_opportunity_gap": fairlearn.equal_opportunity_difference(*one_against_rest, **by),
        "accuracy_gap": accuracy.difference(),
        "worst_group_accuracy": confusions.diagonal(axis1=1, axis2=2).min(),
        "demographic_parity_gap": fairlearn.demographic_parity_difference(*one_against_rest, **by),
        "impact_ratio": fairlearn.demographic_parity_ratio(*one_against_rest, **by),
        "recourse_gap": np.ptp(distances) / np.average(distance, weights=weights[refused]),
        "margin_gap": np.ptp(group_means(margin, groups, weights)),
        "robustness": np.average(margin, weights=weights),
        "af": balanced - odds_gap,
    }


@pytest.mark.parametrize("shape", SHAPES)
def test_metrics_agree_with_the_oracles(shape):
    population, logits = generated(*shape)
    rows, notion = np.arange(len(logits)), NOTIONS["equalized_odds"]
    expected = expected_metrics(population, logits)
    assert set(expected) == set(get_args(MetricName))

    [[evaluation]] = evaluate(population, rows, [logits], notion)
    values = {name: metric.value for name, metric in evaluation.metrics.items()}
    assert values == pytest.approx(expected, abs=1e-9, rel=0)
    assert point_metrics(population, rows, logits, notion) == pytest.approx(
        expected, abs=1e-9, rel=0
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_group_figures_agree_with_the_oracles(shape):
    population, logits = generated(*shape)
    [[evaluation]] = evaluate(population, np.arange(len(logits)), [logits], NOTIONS["max_min"])
    figures = {name: each.table.value for name, each in group_figures(evaluation).items()}
    selected = []
    for group in range(shape[0]):
        members = population.grouping.codes == group
        labels, predictions = population.labels[members], logits[members].argmax(axis=1)
        binary = (labels == shape[2]).astype(int), (predictions == shape[2]).astype(int)
        weighted = {"sample_weight": weights_of(population)[members]}
        expected = {
            "accuracy": sklearn.accuracy_score(labels, predictions, **weighted),
            "balanced_accuracy": sklearn.balanced_accuracy_score(labels, predictions, **weighted),
            "auc": auc(labels, logits[members], weighted["sample_weight"]),
            "selection_rate": fairlearn.selection_rate(*binary, **weighted),
            "true_positive_rate": fairlearn.true_positive_rate(*binary, **weighted),
            "false_positive_rate": fairlearn.false_positive_rate(*binary, **weighted),
            "recall": sklearn.recall_score(labels, predictions, average=None, **weighted),
        }
        for name, value in expected.items():
            np.testing.assert_allclose(figures[name][:, group], value, atol=1e-9, rtol=0)
        selected.append(expected["selection_rate"])
    ratios = impact_ratios(evaluation).value[0, :-1]
    np.testing.assert_allclose(ratios, np.array(selected) / max(selected), atol=1e-9, rtol=0)


@pytest.mark.parametrize(("hits", "rows"), [(0, 30), (1, 30), (15, 30), (30, 30), (280, 354)])
def test_a_rates_bounds_are_wilsons_with_continuity_correction(hits, rows):
    share = hits / rows
    expected = binomtest(hits, rows).proportion_ci(method="wilsoncc")
    bounds = share - wilson(share, rows, -TWO_SIDED), share + wilson(share, rows, TWO_SIDED)
    assert bounds == pytest.approx(tuple(expected), abs=1e-12)


@pytest.mark.parametrize("class_count", [2, 4])
def test_a_saturated_softmax_makes_no_false_ties(class_count):
    # Every row is predicted as class 0 beyond doubt, yet its own label's logit is the highest
    # that this label gets.
    labels = np.arange(40) % class_count
    logits = np.eye(class_count)[labels] * 5
    logits[:, 0] += 2000
    assert (softmax(logits, axis=1)[:, 0] == 1).all()
    population = population_of(np.arange(40) // 20, labels, class_count=class_count)
    assert point_metrics(population, np.arange(40), logits, NOTIONS["max_min"])["auc"] == 1
