import numpy as np
import pytest

from tests.core.metrics.people import in_cells, noisy_logits, population_of, with_recalls
from tests.core.report.reports import report_of, report_with, warnings_of

LARGE = [[3000, 3000]] * 2
FAIR = [[0.8, 0.8]] * 2


def statuses(report):
    return [(check["kind"], check["status"]) for check in report["verdict"]["checks"]]


def test_there_is_no_verdict_without_a_budget_or_requirement():
    assert report_with(LARGE, [[1, 0]] * 2)["verdict"] is None


@pytest.mark.parametrize(
    ("recall", "status"),
    [(0.79, "met"), (0.76, "inconclusive"), (0.74, "inconclusive"), (0.7, "missed")],
)
def test_a_gap_is_judged_by_its_bounds(recall, status):
    verdict = report_with(LARGE, [[0.8, 0.8], [0.8, recall]], max_gap=0.05)["verdict"]
    assert verdict["status"] == status
    assert verdict["checks"][0]["value"] == pytest.approx(0.8 - recall)


@pytest.mark.parametrize(
    ("least", "status"), [(0.75, "met"), (0.8, "inconclusive"), (0.85, "missed")]
)
def test_a_floor_is_judged_by_its_bounds(least, status):
    report = report_with(LARGE, FAIR, notion="max_min", min_accuracy=least)
    assert report["verdict"]["status"] == status


def test_the_status_is_the_worst_checks():
    require = {"accuracy": {"min": 0.7, "max": 0.8}}
    report = report_with(LARGE, FAIR, max_gap=0.05, require=require)
    assert statuses(report) == [("budget", "met"), ("require", "met"), ("require", "inconclusive")]
    assert report["verdict"]["status"] == "inconclusive"
    report = report_with(LARGE, FAIR, require=require | {"auc": {"min": 0.9}})
    assert report["verdict"]["status"] == "missed"


def test_a_constant_model_misses_although_it_has_no_gap():
    report = report_with(LARGE, [[1, 0]] * 2, max_gap=0.05, require={"impact_ratio": {"min": 0.8}})
    assert statuses(report) == [
        ("budget", "met"),
        ("require", "inconclusive"),
        ("nearly_constant", "missed"),
    ]
    assert report["verdict"]["status"] == "missed"


def test_cells_left_out_make_it_inconclusive_unless_ignored():
    def report(**options):
        cells = [*LARGE, [3000, 20]]
        return report_with(cells, [[0.8, 0.8]] * 3, minimum=150, max_gap=0.05, **options)

    assert statuses(report()) == [("budget", "met"), ("small_cells", "inconclusive")]
    assert "g=g2 with label 1" in report()["verdict"]["checks"][1]["message"]
    assert report(ignore_small_cells=True)["verdict"]["status"] == "met"
    assert report(notion="accuracy_equality")["verdict"]["status"] == "met"
    required = report(notion="accuracy_equality", require={"equalized_odds_gap": {"max": 0.1}})
    assert required["verdict"]["status"] == "inconclusive"


@pytest.mark.parametrize(
    "fairness", [{"max_gap": 0.5}, {"notion": "max_min", "min_accuracy": 0.5}], ids=str
)
def test_a_cell_that_counts_but_has_no_test_rows_prevents_met(fairness):
    cells = [[3000, 3000]] * 3
    report = report_with(cells, [[0.8, 0.8]] * 3, rows=np.arange(15_000), **fairness)
    assert statuses(report) == [("budget", "inconclusive")]
    assert report["test"]["model"]["metrics"]["equalized_odds_gap"] == {
        "value": 0,
        "low": 0,
        "high": 1,
    }
    assert "g=g2" in warnings_of(report)["group_not_tested"]


def test_a_group_that_is_never_refused_prevents_met_for_recourse():
    cells = [[3000, 3000]] * 3
    report = report_with(cells, [*FAIR, [0, 1]], notion="recourse", max_gap=0.5)
    assert statuses(report) == [("budget", "inconclusive")]


def test_the_confirmed_budget_is_the_tightest_that_is_met():
    def verdict(budget):
        return report_with([[3000, 2000], [3000, 350]], FAIR, max_gap=budget)["verdict"]

    confirmed = verdict(0.02)["checks"][0]["confirmed_budget"]
    assert verdict(confirmed)["status"] == "met"
    assert verdict(confirmed - 0.001)["status"] == "inconclusive"


@pytest.mark.parametrize(
    ("recalls", "fairness", "outcome"),
    [
        ([[0.9, 0.8], [0.9, 0.78]], {"max_gap": 0.05}, "met"),
        ([[0.9, 0.8], [0.9, 0.73]], {"max_gap": 0.05}, "missed"),
        ([[1, 1], [1, 1]], {"max_gap": 0.005}, "met"),
        ([[0.9, 0.9], [0.9, 0.78]], {"notion": "max_min", "min_accuracy": 0.76}, "met"),
        ([[0.9, 0.9], [0.9, 0.74]], {"notion": "max_min", "min_accuracy": 0.76}, "missed"),
    ],
)
def test_the_rows_said_to_be_needed_settle_it_and_far_fewer_do_not(recalls, fairness, outcome):
    def verdict(more):
        return report_with([[9000, 9000], [9000, 200 + more]], recalls, **fairness)["verdict"]

    [check] = verdict(0)["checks"]
    assert check["rows_needed"]["outcome"] == outcome
    [cell] = check["rows_needed"]["cells"]
    assert (cell["key"], cell["label"]) == ({"g": "g1"}, 1)
    assert f"{cell['rows']:,} of g=g1 with label 1" in check["message"]
    assert verdict(-(-cell["rows"] // 100) * 100)["status"] == outcome
    assert verdict(int(cell["rows"] * 0.007) * 100)["status"] == "inconclusive"


def test_rows_needed_for_recourse_allow_for_those_who_are_not_refused():
    groups, labels = in_cells([[100, 100]])
    logits = noisy_logits(np.random.default_rng(0), groups, labels, 2)

    def check(copies):
        population = population_of(np.repeat([0, 1], 200 * copies), np.tile(labels, 2 * copies))
        report = report_of(
            population, np.tile(logits, (2 * copies, 1)), notion="recourse", max_gap=0.05
        )
        return report["verdict"]["checks"][0]

    first, second = check(1)["rows_needed"]["cells"]
    assert (first["rows"], first["label"]) == (second["rows"], None)
    assert check(2 + first["rows"] // 200)["status"] == "met"
    assert check(int(0.7 * first["rows"] / 200))["status"] == "inconclusive"


def test_no_rows_are_promised_for_an_estimate_on_the_budget():
    logits = with_recalls(LARGE, [[0.8, 0.8], [0.8, 0.75]])
    [check] = report_of(population_of(*in_cells(LARGE)), logits, max_gap=0.05)["verdict"]["checks"]
    assert check["rows_needed"] is None
    assert "too near the budget" in check["message"]
