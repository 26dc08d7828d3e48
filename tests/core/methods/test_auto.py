from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import fairhead
from fairhead.methods.auto import directions
from tests.core.made_up import TABLE_SPEC, applicants, hiring, metric, same_weights, warning_codes

LINEAR = {**TABLE_SPEC, "backbone": {"name": "none"}}
GAP = "equalized_odds_gap"


@pytest.fixture(scope="module")
def many_later_rows():
    """So many test rows that their figures are close to the truth."""
    return {"split": {"test": "later"}, "datasets": {"later": hiring(30_000, seed=1)}}


@pytest.mark.parametrize("backbone", [{}, {"name": "none"}], ids=["default", "linear"])
def test_it_is_the_default_and_closes_most_of_the_gap(many_later_rows, backbone):
    spec = {**TABLE_SPEC, "backbone": backbone}
    report = fairhead.finetune(hiring(6000), **spec, **many_later_rows).report

    assert report["method"]["name"] == "auto"
    assert metric(report, GAP) < 0.05 < 0.2 < metric(report, GAP, "baseline")
    assert metric(report, "balanced_accuracy") > 0.75


def test_a_looser_budget_is_kept_and_buys_accuracy(many_later_rows):
    budgets = (0.06, 0.15, 0.9)
    reports = [
        fairhead.finetune(
            hiring(6000), **LINEAR, **many_later_rows, fairness={"max_gap": budget}
        ).report
        for budget in budgets
    ]

    assert [report["verdict"]["status"] for report in reports] == ["met"] * 3
    assert metric(reports[1], GAP) > budgets[0]
    accuracies = [metric(report, "balanced_accuracy") for report in reports]
    assert accuracies[0] < accuracies[1] < accuracies[2]
    assert accuracies[2] == pytest.approx(
        metric(reports[2], "balanced_accuracy", "baseline"), abs=0.003
    )


def test_the_frontier_trades_accuracy_for_fairness():
    frontier = fairhead.finetune(hiring(6000), **LINEAR).report["frontier"]

    others = [point for point in frontier if not point["chosen"]]
    assert len(others) == len(frontier) - 1 >= 2
    for fairer, next_one in pairwise(others):
        assert fairer[GAP] <= next_one[GAP]
        assert fairer["balanced_accuracy"] < next_one["balanced_accuracy"]


@pytest.mark.parametrize(
    "fairness", [{"max_gap": 0.001}, {"notion": "max_min", "min_accuracy": 0.95}]
)
def test_a_budget_out_of_reach_gives_the_nearest_model_and_says_so(fairness):
    report = fairhead.finetune(hiring(), **LINEAR, fairness=fairness).report

    assert "budget_out_of_reach" in warning_codes(report)
    assert report["verdict"]["status"] != "met"
    assert metric(report, "af") > metric(report, "af", "baseline")


def test_a_floor_that_can_be_reached_is_kept(many_later_rows):
    fairness = {"notion": "max_min", "min_accuracy": 0.7}
    report = fairhead.finetune(hiring(6000), **LINEAR, **many_later_rows, fairness=fairness).report

    assert metric(report, "worst_group_accuracy", "baseline") < 0.7
    assert report["verdict"]["status"] == "met"
    assert "budget_out_of_reach" not in warning_codes(report)


def test_plain_accuracy_can_be_the_objective():
    data = hiring(12_000)
    data = data.drop(data[data["hired"] == "yes"].index[1500:])

    plain, balanced = (
        fairhead.finetune(data, **LINEAR, objective=objective, fairness={"max_gap": 0.2}).report
        for objective in ("accuracy", "balanced_accuracy")
    )

    assert metric(plain, "accuracy") > metric(balanced, "accuracy") + 0.02
    assert metric(balanced, "balanced_accuracy") > metric(plain, "balanced_accuracy") + 0.02


def test_a_constant_head_is_not_chosen_when_only_the_group_predicts_the_label():
    result = fairhead.finetune(hiring().drop(columns="exam"), **LINEAR)
    assert 0.05 < result.predictions.to_pandas().prediction.eq("yes").mean() < 0.95
    assert "nearly_constant" not in warning_codes(result.report)


def test_the_gap_is_closed_on_unseen_rows_when_the_backbone_has_memorised_its_own():
    def with_noise(rows, seed):
        noise = np.random.default_rng(seed).normal(size=(rows, 20)).round(2)
        return hiring(rows, seed).join(pd.DataFrame(noise).add_prefix("noise"))

    report = fairhead.finetune(
        with_noise(4000, 0),
        **{
            **TABLE_SPEC,
            "backbone": {"hidden": [96], "epochs": 100, "patience": 0, "learning_rate": 0.02},
        },
        split={"validation": 0.6, "test": "later"},
        datasets={"later": with_noise(10_000, 1)},
    ).report

    assert report["training"]["pretrain"][-1]["loss"] < 0.02
    assert metric(report, GAP) < 0.06 < 0.15 < metric(report, GAP, "baseline")


def test_a_tenth_of_the_rows_with_a_known_group_is_enough(many_later_rows):
    data = hiring(15_000)
    data.loc[data.index % 10 > 0, "sex"] = None

    report = fairhead.finetune(data, **LINEAR, **many_later_rows).report

    assert report["fit"]["model"]["unknown"]["rows"] == 13_500
    assert metric(report, GAP) < 0.1 < 0.2 < metric(report, GAP, "baseline")


def test_many_classes_and_intersections_are_narrowed():
    spec = {**LINEAR, "label": "grade", "sensitive": ["sex", "age"], "exclude": ["hired"]}

    report = fairhead.finetune(applicants(20_000), **spec).report

    assert metric(report, GAP) < metric(report, GAP, "baseline") / 2
    assert metric(report, "balanced_accuracy") > 0.55
    assert [view["attributes"] for view in report["test"]["model"]["views"]] == [["sex"], ["age"]]


def test_an_attribute_that_is_only_reported_is_not_constrained():
    sensitive = ["age", {"column": "sex", "constrain": False}]
    spec = {**LINEAR, "sensitive": sensitive, "exclude": ["grade"]}

    (*_, by_sex) = fairhead.finetune(applicants(), **spec).report["test"]["model"]["views"]

    assert by_sex["attributes"] == ["sex"]
    assert by_sex["metrics"][GAP]["value"] > 0.15


@pytest.mark.parametrize("rows", [120, 400])
def test_few_rows_still_give_a_useful_model(rows):
    data = hiring(rows).assign(sex=np.resize(["f", "m"], rows))
    assert metric(fairhead.finetune(data, **LINEAR).report, "auc") > 0.7


def test_sampling_a_large_cell_distorts_no_figure():
    data = hiring(100_000)
    data = data.drop(data[data["hired"] == "yes"].index[6000:])

    result = fairhead.finetune(data, **LINEAR, objective="accuracy", fairness={"max_gap": 0.5})

    report, probability = result.report, result.predictions["probability"].to_numpy()
    (chosen,) = (point for point in report["frontier"] if point["chosen"])
    assert probability.mean() == pytest.approx(6000 / len(data), abs=0.005)
    assert chosen["accuracy"] == pytest.approx(metric(report, "accuracy"), abs=0.01)
    assert metric(report, "accuracy", part="fit") == pytest.approx(chosen["accuracy"], abs=0.01)


def test_a_high_floor_that_is_met_is_not_called_out_of_reach():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=30_000)
    data = {
        "x": (4 * labels + random.normal(size=30_000)).round(3),
        "sex": random.choice(["f", "m"], 30_000),
        "hired": labels,
    }
    fairness = {"notion": "max_min", "min_accuracy": 0.968}
    report = fairhead.finetune(data, **LINEAR, fairness=fairness).report
    assert metric(report, "worst_group_accuracy") >= 0.968
    assert "budget_out_of_reach" not in warning_codes(report)


def test_without_a_margin_not_even_the_number_of_test_rows_changes_a_weight():
    first, second = (
        fairhead.finetune(
            hiring(),
            **LINEAR,
            fairness={"max_gap": 0.2, "aim": "expected"},
            split={"test": "later"},
            datasets={"later": hiring(rows, seed=1)},
        ).model
        for rows in (300, 3000)
    )
    assert same_weights(first, second)


@pytest.mark.parametrize("seed", [3, 5])
def test_fewer_clusters_than_folds_will_do(seed):
    data = hiring(800).assign(site=np.arange(800) % 4)
    report = fairhead.finetune(data, **LINEAR, split={"group_by": "site"}, seed=seed).report
    assert metric(report, "auc") > 0.7


def test_one_absurd_value_outside_the_train_part_does_no_harm_and_is_named():
    clean = hiring().assign(part=np.resize(["train", "train", "validation", "test"], 3000))
    slipped = clean.copy()
    slipped.loc[2, "exam"] = 9999

    before, after = (
        fairhead.finetune(data, **LINEAR, split={"column": "part"}).report
        for data in (clean, slipped)
    )

    assert warning_codes(after) - warning_codes(before) >= {"extreme_values"}
    for side in ("baseline", "model"):
        assert metric(after, "auc", side) == pytest.approx(metric(before, "auc", side), abs=0.01)


def test_a_budget_out_of_reach_among_many_groups_does_not_cost_accuracy_for_nothing(adult_path):
    spec = {"label": "income", "positive": ">50K", "sensitive": ["sex", "race"]}
    report = fairhead.finetune(adult_path, **spec, fairness={"max_gap": 0.03}).report
    assert "budget_out_of_reach" in warning_codes(report)
    assert metric(report, "balanced_accuracy") > 0.78


def test_it_can_close_the_gap_without_fitting_a_guess_of_the_group(many_later_rows, monkeypatch):
    monkeypatch.setattr(directions, "group_directions", lambda *_: pytest.fail("It guessed."))
    method = {"name": "auto", "infer_group": False}
    report = fairhead.finetune(hiring(6000), **LINEAR, **many_later_rows, method=method).report

    assert metric(report, GAP) < 0.05 < 0.2 < metric(report, GAP, "baseline")
    with pytest.raises(pytest.fail.Exception):
        fairhead.finetune(hiring(600), **LINEAR)


def test_a_given_point_of_the_frontier_is_taken(many_later_rows, tmp_path):
    def run(**method):
        fields = {"method": method, "fairness": {"max_gap": 0.1}, "cache": tmp_path}
        return fairhead.finetune(hiring(6000), **LINEAR, **many_later_rows, **fields)

    best = run()
    loosest = best.report["frontier"][-1]
    assert same_weights(run(point=best.report["method"]["settings"]["point"]).model, best.model)

    report = run(point=loosest["settings"]["point"]).report
    assert metric(report, GAP) == pytest.approx(loosest[GAP], abs=0.06)
    assert metric(report, GAP) > metric(best.report, GAP) + 0.1
    [warning] = (each for each in report["warnings"] if each["code"] == "point_given")
    assert "misses the budget" in warning["message"]
    with pytest.raises(fairhead.InputError, match="frontier ends at"):
        run(point=16)
