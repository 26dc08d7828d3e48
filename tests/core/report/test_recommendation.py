from statistics import fmean

import pytest

from fairhead.notions import NOTIONS
from fairhead.report.comparison import recommend


def contest(budget, notion="equalized_odds", objective="balanced_accuracy", **methods):
    """Each method is its metric (or a list, one for each run), its objective, and any warnings."""
    metric = NOTIONS[notion].metric

    def entry(label, fairness, score, *warnings):
        runs = fairness if isinstance(fairness, list) else [fairness]
        mean = None if None in runs else fmean(runs)
        return {
            "label": label,
            "method": None if label == "baseline" else label,
            "notion": notion,
            "test": {metric: {"mean": mean}, objective: {"mean": score}},
            "warnings": list(warnings),
            "runs": [{"test": {metric: value}} for value in runs],
        }

    spec = {"objective": objective, "fairness": {"notion": notion, NOTIONS[notion].budget: budget}}
    marked, recommendations = recommend(
        [entry(label, *figures) for label, figures in methods.items()], spec
    )
    return recommendations[0], {entry["label"]: entry for entry in marked}


UNFAIR = (0.2, 0.85)


@pytest.mark.parametrize(
    ("budget", "baseline", "a", "b", "best", "why_not_a"),
    [
        (0.05, UNFAIR, (0.054, 0.84), (0.025, 0.80), "b", "misses_budget"),
        (None, UNFAIR, (0.054, 0.84), (0.025, 0.80), "a", None),
        (0.05, UNFAIR, (0.01, 0.80), (0.045, 0.81), "b", None),
        (0.05, UNFAIR, (0.04, 0.80), (0.03, 0.80), "b", None),
        (0.05, UNFAIR, (0.55 - 0.5, 0.84), (0.025, 0.80), "a", None),
        (0.05, UNFAIR, (0.050001, 0.84), (0.07, 0.80), None, "misses_budget"),
        (0.05, UNFAIR, (0.0, 0.5, "nearly_constant"), (0.07, 0.8), None, "nearly_constant"),
        (0.05, UNFAIR, (0.0, 0.5, "no_better_than_chance"), UNFAIR, None, "no_better_than_chance"),
        (0.05, UNFAIR, (None, 0.9), (0.03, 0.8), "b", "not_measured"),
        (0.05, (0.03, 0.85), (0.01, 0.84), (0.03, 0.85), None, "no_gain_on_baseline"),
        (0.05, (0.03, 0.85), (0.04, 0.86), (0.02, 0.85), "b", "less_fair_than_baseline"),
        (None, (0.1, 0.85), (0.05, 0.70), (0.12, 0.80), None, "no_gain_on_baseline"),
        (None, (0.1, 0.85), (0.11, 0.90), (0.1, 0.85), None, "less_fair_than_baseline"),
        (0.05, (0.0, 0.5, "nearly_constant"), (0.03, 0.7), UNFAIR, "a", None),
        (None, (None, 0.5), (0.03, 0.7), UNFAIR, "a", None),
    ],
    ids=[
        "the budget comes first",
        "without one, the trade decides",
        "within it, the objective decides",
        "a tie goes to the fairer",
        "exactly the budget keeps it",
        "all miss",
        "only a constant keeps it",
        "only a coin keeps it",
        "undefined",
        "the baseline is enough",
        "within the budget but less fair",
        "all trade worse than nothing",
        "more accurate but less fair",
        "a constant baseline sets no bar for fairness",
        "an undefined baseline",
    ],
)
def test_the_best_method_under_a_gap(budget, baseline, a, b, best, why_not_a):
    recommendation, entries = contest(budget, baseline=baseline, a=a, b=b)
    assert (recommendation["best"], entries["a"]["ruled_out"]) == (best, why_not_a)
    assert recommendation["message"].startswith(f"{best} is best" if best else "No method is")


def test_a_floor_is_kept_from_above():
    recommendation, entries = contest(
        0.7,
        "max_min",
        "accuracy",
        baseline=(0.5, 0.9),
        under=(0.69, 0.89),
        exactly=(0.1 * 7 - 2e-16, 0.86),
        over=(0.8, 0.82),
    )
    assert [entry["keeps_budget"] for entry in entries.values()] == [False, False, True, True]
    assert recommendation["best"] == "exactly"
    assert "accuracy is at least 70%, and the objective is accuracy" in recommendation["rule"]


def test_when_all_miss_the_nearest_is_named_and_does_not_read_as_the_budget():
    recommendation, _ = contest(0.05, baseline=UNFAIR, a=(0.0504, 0.8), b=(0.3, 0.9))
    assert recommendation["message"].endswith("a comes nearest, at 5.04 points.")

    recommendation, _ = contest(0.05, baseline=UNFAIR, b=(0.3, 0.9))
    assert recommendation["message"].endswith("The baseline comes nearest, at 20.0 points.")


def test_runs_that_miss_behind_a_mean_that_keeps_the_budget_are_counted():
    recommendation, entries = contest(0.05, baseline=UNFAIR, a=([0.02, 0.06, 0.04], 0.8))
    assert (entries["a"]["keeps_budget"], entries["a"]["runs_within_budget"]) == (True, 2)
    assert "only 2 of its 3 runs" in recommendation["message"]


def test_a_method_that_is_worse_on_both_counts_is_marked():
    _, entries = contest(0.05, baseline=UNFAIR, a=(0.25, 0.84), b=(0.25, 0.86), c=(0.1, 0.8))
    assert [label for label in entries if "worse_on_both" in entries[label]["warnings"]] == ["a"]
