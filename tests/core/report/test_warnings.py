import numpy as np
import pytest

from fairhead.common.errors import Notice
from tests.core.metrics.people import grouping_of, in_cells, population_of, with_recalls
from tests.core.report.reports import report_of, report_with, warnings_of

CELLS = [[1000, 1000]] * 2
UNFAIR = [[0.9, 0.9], [0.9, 0.6]]


def test_lifting_the_worse_group_raises_no_warning():
    assert warnings_of(report_with(CELLS, [[0.9, 0.9]] * 2, baseline=UNFAIR)) == {}


def test_a_nearly_constant_model_is_named():
    found = warnings_of(report_with(CELLS, [[0.99, 0.03]] * 2))
    assert "predicts 0 for 98.0% of test rows" in found["nearly_constant"]


def test_a_coin_toss_is_named():
    assert set(warnings_of(report_with(CELLS, [[0.5, 0.51]] * 2))) == {"no_better_than_chance"}


@pytest.mark.parametrize(
    ("recalls", "warned"),
    [
        ([[0.9, 0.6], [0.9, 0.6]], True),
        ([[0.99, 0.6], [0.9, 0.6]], True),
        ([[0.9, 0.75], [0.9, 0.75]], False),
        ([[0.89, 0.89], [0.89, 0.595]], False),
    ],
    ids=["pulled down", "threshold raised", "met halfway", "gap as before"],
)
def test_levelling_down(recalls, warned):
    found = warnings_of(report_with(CELLS, recalls, baseline=UNFAIR))
    assert ("levelling_down" in found) == warned
    if warned:
        assert "recall of 1 for g=g0 fell from 90.0% to 60.0%" in found["levelling_down"]


@pytest.mark.parametrize(("scale", "warned"), [(100, True), (1, False)])
def test_another_notion_that_got_worse_is_named_only_beyond_noise(scale, warned):
    cells = [[20 * scale, 20 * scale]] * 2
    report = report_with(
        cells,
        [[0.9, 0.9], [0.7, 0.9]],
        baseline=[[0.9, 0.9], [0.9, 0.8]],
        notion="equal_opportunity",
    )
    message = warnings_of(report).get("other_notion_worse", "")
    assert ("the equalized-odds gap went from 10.0 points to 20.0 points" in message) == warned


def test_another_attribute_that_got_worse_is_named():
    cells = [[500, 500]] * 4
    quarter, labels = in_cells(cells)
    view = grouping_of(quarter % 2, labels, 2, attribute="age")
    report = report_of(
        population_of(quarter // 2, labels, views=[view]),
        with_recalls(cells, [[0.9, 0.9], [0.9, 0.7]] * 2),
        baseline=with_recalls(cells, [[0.9, 0.9]] * 2 + [[0.9, 0.7]] * 2),
    )
    assert warnings_of(report)["other_attribute_worse"].startswith("By age ")


@pytest.mark.parametrize(
    ("recall", "fairness", "warned"),
    [
        (0.8, {}, True),
        (0.8, {"notion": "max_min"}, True),
        (0.885, {}, False),
        (0.8, {"max_gap": 0.2}, False),
    ],
)
def test_fairness_that_holds_only_on_fit_rows(recall, fairness, warned):
    report = report_with(CELLS, [[0.9, 0.9], [0.9, recall]], on_fit=[[0.9, 0.9]] * 2, **fairness)
    assert ("fairness_overfitted" in warnings_of(report)) == warned


def test_a_label_without_test_rows_is_named():
    groups, labels = in_cells([[50, 50, 50]] * 2)
    population = population_of(groups, labels, class_count=3)
    report = report_of(population, np.eye(3)[labels], rows=np.flatnonzero(labels < 2))
    assert "the label 2" in warnings_of(report)["label_not_tested"]


@pytest.mark.parametrize(
    ("recalls", "sureness"),
    [
        ([[0.9, 0.9], [0.9, 0.3]], "Both losses are beyond chance"),
        ([[0.9, 0.9], [0.9, 0.599]], "Either loss may be chance"),
        ([[0.9, 1.0], [0.9, 0.6]], None),
        ([[0.9, 0.6], [0.9, 0.6]], None),
        (UNFAIR, None),
    ],
)
def test_a_result_that_is_worse_on_both_counts_says_so_first(recalls, sureness):
    report = report_with(CELLS, recalls, baseline=UNFAIR, given=[Notice("other", "About data.")])

    assert ("worse_on_both" in warnings_of(report)) == bool(sureness)
    if sureness:
        assert sureness in report["warnings"][0]["message"]
