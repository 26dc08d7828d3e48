import json
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairhead.common.errors import Notice
from fairhead.common.population import UNKNOWN
from fairhead.metrics.points import score_heads
from fairhead.notions import NOTIONS, Notion
from fairhead.notions.rates import predicted_given
from fairhead.spec import MetricName
from tests.core.metrics.people import (
    grouping_of,
    in_cells,
    noisy_logits,
    population_of,
    with_recalls,
)
from tests.core.report.reports import report_of, report_with


def leaves(node):
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else None
    if children is None or (isinstance(node, dict) and "value" in node and "status" not in node):
        yield node
    else:
        for child in children:
            yield from leaves(child)


@pytest.mark.filterwarnings("error")
@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([0, 1, 2, 5, 12, 40, 150]),
    group_count=st.integers(2, 4),
    class_count=st.integers(2, 4),
    minimum=st.sampled_from([1, 10, 25]),
    cluster_count=st.sampled_from([None, None, 1, 3, 40]),
    style=st.sampled_from(["noisy", "perfect", "constant", "zero", "huge"]),
    notion=st.sampled_from(list(NOTIONS)),
    names_positive=st.booleans(),
)
def test_any_rows_give_plain_json_with_sound_figures(
    seed, rows, group_count, class_count, minimum, cluster_count, style, notion, names_positive
):
    random = np.random.default_rng(seed)
    groups, labels = (
        random.integers(UNKNOWN, group_count, 200),
        random.integers(0, class_count, 200),
    )
    population = population_of(
        groups,
        labels,
        class_count=class_count,
        minimum=minimum,
        positive=0 if names_positive or class_count == 2 else None,
        clusters=cluster_count and random.integers(cluster_count, size=200),
        views=[grouping_of(random.integers(2, size=200), labels, class_count, minimum, "v")],
    )
    baseline = noisy_logits(random, groups, labels, class_count)
    model = {
        "noisy": noisy_logits(random, groups, labels, class_count).astype(np.float32),
        "perfect": np.eye(class_count)[labels],
        "constant": np.eye(class_count)[np.ones_like(labels)],
        "zero": baseline * 0,
        "huge": baseline * 1e30,
    }[style]
    test = np.arange(rows)
    report = report_of(
        population,
        model,
        baseline=baseline,
        rows=test,
        notion=notion,
        require={"af": {"min": 0.3}, "impact_ratio": {"min": 0.8}},
        **{NOTIONS[notion].budget: 0.3},
    )

    json.dumps(report, allow_nan=False)
    for leaf in leaves(report):
        if not isinstance(leaf, dict):
            assert type(leaf) in (str, int, float, bool, type(None))
        elif leaf["value"] is None:
            assert leaf["reason"]
        else:
            assert {type(number) for number in leaf.values()} == {float}
            assert leaf["low"] <= leaf["value"] <= leaf["high"]
    side = report["test"]["model"]
    assert set(side["metrics"]) == set(get_args(MetricName))
    assert sum(each["rows"] for each in [*side["groups"], side["unknown"] or {"rows": 0}]) == rows
    for each in NOTIONS.values():
        (expected,) = score_heads(
            model[test][None], population, test, each, population.grouping.judged
        ).fairness
        close = None if np.isnan(expected) else pytest.approx(expected, rel=1e-9, abs=1e-9)
        assert side["metrics"][each.metric]["value"] == close, each.metric


def test_a_perfect_classifier_has_no_gap_although_a_group_lacks_positives():
    model = report_with([[200, 200], [200, 200], [200, 0]], [[1, 1]] * 3)["test"]["model"]
    assert model["metrics"]["equalized_odds_gap"]["value"] == 0
    assert model["metrics"]["equalized_odds_gap"]["high"] < 0.03
    assert model["metrics"]["worst_group_accuracy"]["value"] == 1
    lacking = model["groups"][2]
    assert lacking["metrics"]["false_positive_rate"]["value"] == 0
    for undefined in ("true_positive_rate", "balanced_accuracy", "auc"):
        assert lacking["metrics"][undefined].keys() == {"value", "reason"}
    assert lacking["cells"][1]["recall"]["value"] is None


def test_a_small_cell_is_listed_but_not_in_the_headline_gap():
    cells, recalls = [[200, 200], [200, 200], [200, 10]], [[0.9, 0.9], [0.9, 0.8], [0.9, 0.2]]
    model = report_with(cells, recalls, minimum=150)["test"]["model"]
    assert model["metrics"]["equalized_odds_gap"]["value"] == pytest.approx(0.1)
    group = model["groups"][2]
    assert (group["key"], group["rows"], group["left_out"]) == ({"g": "g2"}, 210, False)
    assert [(c["label"], c["predicted"], c["left_out"]) for c in group["cells"]] == [
        (0, [180, 20], False),
        (1, [8, 2], True),
    ]
    # Its rows still belong to the group's selection rate.
    assert model["metrics"]["demographic_parity_gap"]["value"] == pytest.approx(0.5 - 22 / 210)


def test_unknown_rows_and_views_are_reported_apart():
    cells = [[100, 100]] * 3
    groups, labels = in_cells(cells)
    view = grouping_of((groups > 0).astype(int), labels, 2, attribute="v")
    population = population_of(np.where(groups == 2, UNKNOWN, groups), labels, views=[view])
    report = report_of(population, with_recalls(cells, [[1, 1], [1, 1], [0.5, 0.5]]))
    model = report["test"]["model"]
    assert model["metrics"]["accuracy_gap"]["value"] == 0
    assert (model["unknown"]["rows"], model["unknown"]["metrics"]["accuracy"]["value"]) == (
        200,
        0.5,
    )
    [by_view] = model["views"]
    assert (by_view["attributes"], by_view["unknown"]) == (["v"], None)
    assert by_view["metrics"]["accuracy_gap"]["value"] == 0.25


def test_change_is_model_minus_baseline():
    report = report_with(
        [[1000, 1000]] * 2, [[0.9, 0.8], [0.9, 0.8]], baseline=[[0.9, 0.9], [0.9, 0.6]]
    )
    change = report["test"]["change"]
    gap = change["metrics"]["equalized_odds_gap"]
    assert gap["value"] == pytest.approx(-0.3)
    assert -0.36 < gap["low"] < gap["high"] < -0.2
    moved = [group["metrics"]["true_positive_rate"]["value"] for group in change["groups"]]
    assert moved == pytest.approx([-0.1, 0.2])


def test_af_follows_the_notion():
    report = report_with([[100, 100]] * 2, [[0.9, 0.9], [0.9, 0.7]], notion="max_min")
    assert report["test"]["model"]["metrics"]["af"]["value"] == pytest.approx(0.85 + 0.7)


def test_recourse_is_towards_the_favourable_class():
    population = population_of([0, 0, 1, 1], [0, 1, 0, 1], favourable=0)
    logits = np.array([[9.0, 0], [0, 1], [5, 0], [0, 3]])
    assert report_of(population, logits)["test"]["model"]["metrics"]["recourse_gap"]["value"] == 1


def test_a_registered_notion_gets_its_metric_and_verdict(monkeypatch):
    class PredictiveEquality(Notion):
        name, metric = "predictive_equality", "false_positive_gap"
        penalty = None

        def rates(self, class_count, positive):
            return [predicted_given(positive, 1 - positive, class_count)]

    monkeypatch.setitem(NOTIONS, "predictive_equality", PredictiveEquality())
    report = report_with(
        [[500, 500]] * 2, [[0.9, 0.9], [0.88, 0.5]], notion="predictive_equality", max_gap=0.1
    )
    assert report["test"]["model"]["metrics"]["false_positive_gap"]["value"] == pytest.approx(0.02)
    assert report["verdict"]["status"] == "met"


def test_given_warnings_come_first():
    report = report_with([[50, 50]] * 2, [[1, 0]] * 2, given=[Notice("early", "Mind this.")])
    assert [warning["code"] for warning in report["warnings"]] == ["early", "nearly_constant"]


def test_logits_that_are_not_finite_are_refused():
    with pytest.raises(ValueError, match="not finite"):
        report_of(population_of([0, 1], [0, 1]), np.array([[0, np.nan], [0, 1]]))
