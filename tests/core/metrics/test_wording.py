from typing import get_args

import pytest

from fairhead.metrics.wording import name_of, round_outward, written, written_limit
from fairhead.report.html.glossary import METRICS
from fairhead.spec.fairness import MetricName


def test_every_metric_has_a_title_and_a_meaning():
    assert set(METRICS) == {*get_args(MetricName), "savings", "mean_cost", "selection_rate"}
    assert [name_of(name) for name in ("auc", "accuracy_gap")] == ["AUC", "accuracy gap"]


@pytest.mark.parametrize(
    ("metric", "value", "against", "text"),
    [
        ("equalized_odds_gap", 0.054, None, "5.4 points"),
        ("accuracy", 0.81, None, "81.0%"),
        ("impact_ratio", 0.5625001, None, "0.563"),
        ("equalized_odds_gap", 0.0504, 0.05, "5.04 points"),
        ("equalized_odds_gap", 0.55 - 0.5, 0.05, "5.0 points"),
        ("equalized_odds_gap", 0.05026, 0.05028, "5.0 points"),
        ("equalized_odds_gap", 0.05049, 0.0504, "5.05 points"),
        ("impact_ratio", 0.79996, 0.8, "0.79996"),
    ],
)
def test_a_figure_has_its_unit_and_stays_on_its_side_of_a_limit(metric, value, against, text):
    assert written(metric, value, against=against) == text


def test_a_limit_keeps_the_users_digits():
    texts = [written_limit("accuracy_gap", value) for value in (0.07, 0.01, 0.0125)]
    assert texts == ["7 points", "1 point", "1.25 points"]


def test_rounding_outward_ignores_the_error_of_floats():
    assert round_outward(0.55 - 0.5, upward=True) == 0.05
    assert round_outward(0.0501, upward=True) == 0.051
