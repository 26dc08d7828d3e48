"""`operating_point`, with every figure recounted from the predictions."""

import numpy as np
import pytest
from fairlearn.metrics import equalized_odds_difference
from pydantic import ValidationError

import fairhead
from fairhead.report.html.markdown import comparison_markdown
from fairhead.spec import JobSpec
from tests import boosters
from tests.core.bundle.test_table_exports import run_onnx
from tests.core.made_up import (
    QUICK_FDR,
    TABLE_SPEC,
    applicants,
    hiring,
    metric,
    same_weights,
    warning_codes,
)

COSTS = {"costs": {"false_positive": 5, "false_negative": 1}}
FALSE_ALARMS = {"nearly_constant", "no_better_than_chance", "no_savings", "selection_rate_missed"}
LINEAR_SPEC = TABLE_SPEC | {"backbone": {"name": "none"}}
QUICK_NETWORK = {"epochs": 2, "learning_rate": 0.01}


def run(point, frame=None, **fields):
    """The result, and the test rows with their predictions."""
    frame = hiring() if frame is None else frame
    result = fairhead.finetune(frame, **LINEAR_SPEC | fields, operating_point=point)
    rows = frame.join(result.predictions.to_pandas())
    return result, rows[rows.split == "test"]


def mean_cost(truth, decided, weights=None):
    return np.average(5 * (decided & ~truth) + (~decided & truth), weights=weights)


def gap(test, decided):
    return equalized_odds_difference(test.hired == "yes", decided, sensitive_features=test.sex)


@pytest.fixture(scope="module")
def at_a_rate():
    return run({"selection_rate": 0.2}, hiring(8000), fairness={"max_gap": 0.12})


@pytest.fixture(scope="module")
def at_costs():
    return run(COSTS, hiring(8000), fairness={"max_gap": 0.12})


def test_the_budget_is_kept_at_the_selection_rate(at_a_rate):
    result, test = at_a_rate
    section, hired = result.report["operating_point"], test.prediction == "yes"
    assert hired.mean() == pytest.approx(0.2, abs=0.025)
    assert gap(test, hired) <= 0.12 < metric(result.report, "equalized_odds_gap", "baseline")
    assert (section["asked"], section["selected_class"]) == ({"selection_rate": 0.2}, "yes")
    assert section["test"]["model"]["selection_rate"]["value"] == pytest.approx(hired.mean())
    assert section["test"]["baseline"]["selection_rate"]["value"] == pytest.approx(0.2, abs=0.025)


def test_the_budget_is_kept_at_the_costs(at_costs):
    result, test = at_costs
    truth, hired = test.hired == "yes", test.prediction == "yes"
    assert gap(test, hired) <= 0.12 < metric(result.report, "equalized_odds_gap", "baseline")
    cost = result.report["operating_point"]["test"]["model"]["mean_cost"]["value"]
    assert cost == pytest.approx(mean_cost(truth, hired))
    blanket = min(truth.mean(), 5 * (~truth).mean())
    assert metric(result.report, "savings") == pytest.approx(1 - cost / blanket)
    assert cost < 0.7 * mean_cost(truth, test.probability > 0.5)


@pytest.mark.parametrize("job", ["at_a_rate", "at_costs"])
def test_each_point_of_the_curve_is_what_its_threshold_gives(job, request):
    result, test = request.getfixturevalue(job)
    section = result.report["operating_point"]
    curve = section["curves"]["model"]
    rates = [point["selection_rate"]["value"] for point in curve]
    assert rates == sorted(rates)
    assert rates[0] < 0.02 < 0.98 < rates[-1]
    assert section["test"]["model"] in curve
    assert section["test"]["model"]["threshold"] == 0.5
    for point in curve:
        hired = test.score > point["threshold"]
        assert point["selection_rate"]["value"] == pytest.approx(hired.mean())
        assert point["fairness"]["value"] == pytest.approx(gap(test, hired))
        if job == "at_costs":
            cost = mean_cost(test.hired == "yes", hired)
            assert point["mean_cost"]["value"] == pytest.approx(cost)


@pytest.mark.parametrize("job", ["at_a_rate", "at_costs"])
def test_the_probability_stays_calibrated(job, request):
    _, test = request.getfixturevalue(job)
    for _, rows in test.groupby("prediction"):
        assert rows.probability.mean() == pytest.approx((rows.hired == "yes").mean(), abs=0.05)


def test_the_threshold_is_in_the_export(at_a_rate, tmp_path):
    result, test = at_a_rate
    result.model.export(tmp_path / "model.onnx", "onnx")
    scores = run_onnx(tmp_path / "model.onnx", test)["score"]
    assert list(scores > 0.5) == list(test.prediction == "yes")


def test_the_intervals_of_cost_and_savings_are_as_wide_as_a_bootstraps(at_costs):
    result, test = at_costs
    draws = np.random.default_rng(0).integers(len(test), size=(2000, len(test)))
    truth, hired = (test[name].eq("yes").to_numpy()[draws] for name in ("hired", "prediction"))
    costs = (5 * (hired & ~truth) + (~hired & truth)).mean(1)
    savings = 1 - costs / np.minimum(truth.mean(1), 5 * (~truth).mean(1))
    figures = (
        result.report["operating_point"]["test"]["model"]["mean_cost"],
        result.report["test"]["model"]["metrics"]["savings"],
    )
    for figure, values in zip(figures, (costs, savings), strict=True):
        width = np.ptp(np.quantile(values, [0.025, 0.975]))
        assert 0.95 < (figure["high"] - figure["low"]) / width < 1.25


@pytest.mark.parametrize(
    "method",
    [
        QUICK_FDR,
        {"name": "last_ft", "learning_rate": 0.01, "epochs": 200},
        {"name": "full_ft_reg", **QUICK_NETWORK},
        {"name": "surgical", **QUICK_NETWORK},
        {"name": "fair_n", **QUICK_NETWORK},
    ],
    ids=lambda method: method["name"],
)
def test_every_method_decides_at_the_point(method):
    fields = {"method": method, "backbone": TABLE_SPEC["backbone"] | {"hidden": [32]}}
    result, _ = run({"selection_rate": 0.15}, **fields)
    validation = result.predictions.to_pandas().query("split == 'validation'")
    assert (validation.prediction == "yes").mean() == pytest.approx(0.15, abs=0.002)

    result, _ = run(COSTS, **fields)
    validation = hiring().join(result.predictions.to_pandas()).query("split == 'validation'")
    truth = validation.hired == "yes"
    least = min(mean_cost(truth, validation.score > score) for score in validation.score)
    assert mean_cost(truth, validation.prediction == "yes") == pytest.approx(least)


@pytest.mark.parametrize("rate", [0.03, 0.97])
@pytest.mark.parametrize("method", ["auto", QUICK_FDR], ids=["auto", "fdr"])
def test_a_rare_decision_that_was_asked_for_raises_no_alarm(rate, method, tmp_path):
    checked = {"fairness": {"max_gap": 0.3}}
    result, test = run({"selection_rate": rate}, method=method, **checked)
    assert (test.prediction == "yes").mean() == pytest.approx(rate, abs=0.02)
    result.model.save(tmp_path / "model.zip")
    audit = fairhead.audit(
        hiring(seed=1), label="hired", sensitive=["sex"], model=tmp_path / "model.zip", **checked
    )
    for report in (result.report, audit):
        assert not warning_codes(report) & FALSE_ALARMS
        assert report["verdict"]["status"] == "met"


def test_a_useless_model_still_raises_one():
    frame = hiring()
    frame["hired"] = np.random.default_rng(1).permutation(frame.hired)
    result, _ = run({"selection_rate": 0.05}, frame, method=QUICK_FDR)
    assert "no_better_than_chance" in warning_codes(result.report)
    result, _ = run(COSTS, frame, method=QUICK_FDR)
    assert "no_savings" in warning_codes(result.report)


@pytest.mark.parametrize("method", ["auto", QUICK_FDR], ids=["auto", "fdr"])
def test_the_rate_counts_the_favourable_outcome_by_weight(method):
    frame = hiring(6000).assign(w=lambda rows: np.where(rows.exam > 0, 4, 1))
    result, test = run(
        {"selection_rate": 0.2}, frame, method=method, favourable="no", sample_weight="w"
    )
    selected, section = test.prediction == "no", result.report["operating_point"]
    rate = np.average(selected, weights=test.w)
    assert rate == pytest.approx(0.2, abs=0.03)
    assert selected.mean() > 0.27
    assert section["test"]["model"]["selection_rate"]["value"] == pytest.approx(rate)
    for point in section["curves"]["model"]:
        recounted = np.average(test.score <= point["threshold"], weights=test.w)
        assert point["selection_rate"]["value"] == pytest.approx(recounted)


def test_costs_follow_the_positive_label_and_the_weights():
    frame = hiring().assign(w=lambda rows: np.where(rows.exam > 0, 4, 1))
    result, test = run(COSTS, frame, positive="no", sample_weight="w")
    truth, decided = test.hired == "no", test.prediction == "no"
    cost = result.report["operating_point"]["test"]["model"]["mean_cost"]["value"]
    assert cost == pytest.approx(mean_cost(truth, decided, test.w))
    assert cost < mean_cost(truth, test.probability > 0.5, test.w)


def test_test_rows_have_no_say_and_a_missed_rate_is_reported():
    frame = hiring().assign(part=np.resize(["train", "train", "validation", "test"], 3000))
    stronger = frame.assign(exam=frame.exam + 2 * (frame.part == "test"))
    first, second = (
        run({"selection_rate": 0.3}, rows, split={"column": "part"})[0]
        for rows in (frame, stronger)
    )
    assert same_weights(first.model, second.model)
    assert "selection_rate_missed" in warning_codes(second.report) - warning_codes(first.report)


def test_rows_with_one_score_get_one_decision():
    frame = hiring()[["sex", "hired"]].assign(band=np.digitize(hiring().exam, [-1, 0]).astype(str))
    frame["band"] = "band " + frame.band
    result, test = run({"selection_rate": 0.35}, frame, method=QUICK_FDR)
    assert list(test.prediction == "yes") == list(test.band == "band 2")
    assert "selection_rate_missed" in warning_codes(result.report)


@pytest.mark.parametrize("point", [{"selection_rate": 0.2}, COSTS], ids=["rate", "costs"])
def test_the_original_is_shown_at_the_same_point(point, tmp_path):
    own, _ = run(None, hiring(seed=1), method=QUICK_FDR)
    own.model.save(tmp_path / "own.zip")
    result, test = run(point, backbone={"model": str(tmp_path / "own.zip")}, method=QUICK_FDR)
    original = result.report["operating_point"]["test"]["original"]
    hired = own.model.predict(test).score > original["threshold"]
    assert original["selection_rate"]["value"] == pytest.approx(hired.mean())
    assert hired.mean() == pytest.approx(0.2, abs=0.1 if point is COSTS else 0.04)
    assert metric(result.report, "equalized_odds_gap", "original") == pytest.approx(
        gap(test, hired)
    )


@pytest.mark.parametrize(
    ("library", "method"), [("lightgbm", "auto"), ("xgboost", QUICK_FDR)], ids=["auto", "fdr"]
)
def test_a_teams_booster_comes_back_deciding_at_their_rate(library, method, tmp_path):
    own, frame = boosters.trained(library), boosters.applicants(4000, seed=1).drop(columns="grade")
    path = boosters.save(own, tmp_path)
    described = {"classes": [0, 1], "positive": 1, "label": "repaid"}
    fairhead.import_model(path, library=library, **described).save(tmp_path / "own.zip")
    backbone = {"model": str(tmp_path / "own.zip")}
    result, test = run(
        {"selection_rate": 0.2}, frame, label="repaid", backbone=backbone, method=method
    )
    result.model.export(path, "native")
    approved = boosters.scores_at_home(path, test[boosters.COLUMNS])[0] > 0.5
    assert list(approved) == list(test.prediction == 1)

    figures = result.report["operating_point"]["test"]
    before = own.predict_proba(test[boosters.COLUMNS])[:, 1] > figures["original"]["threshold"]
    for side, decided in (("model", approved), ("original", before)):
        assert figures[side]["selection_rate"]["value"] == pytest.approx(decided.mean())
        assert decided.mean() == pytest.approx(0.2, abs=0.04)


def test_a_comparison_judges_every_run_at_the_point():
    spec = LINEAR_SPEC | {"methods": ["auto", QUICK_FDR], "seeds": 2}
    report = fairhead.compare(hiring(), **spec, operating_point={"selection_rate": 0.1})
    rates = [run["test"]["selection_rate"] for e in report["comparison"] for run in e["runs"]]
    assert rates == pytest.approx([0.1] * 5, abs=0.04)

    report = fairhead.compare(hiring(), **spec, operating_point=COSTS)
    _, test = run(COSTS)
    cost = mean_cost(test.hired == "yes", test.prediction == "yes")
    assert report["comparison"][1]["runs"][0]["test"]["mean_cost"] == pytest.approx(cost)
    assert report["recommendations"][0]["objective"] == "savings"
    assert "Mean cost, test" in comparison_markdown(report)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"operating_point": {}}, "either selection_rate or costs"),
        ({"operating_point": {"selection_rate": 0.3, **COSTS}}, "either selection_rate or costs"),
        ({"operating_point": {"selection_rate": 30}}, "less than or equal to 0.999"),
        ({"operating_point": {"costs": {"false_positive": 5}}}, "false_negative"),
        ({"operating_point": {"costs": {"false_positive": 0, "false_negative": 1}}}, "than 0"),
        ({"operating_point": {"costs": {"false_positive": 1e6, "false_negative": 1}}}, "times"),
        ({"operating_point": COSTS, "objective": "accuracy"}, "leave objective out"),
        ({"objective": "savings"}, "needs operating_point.costs"),
    ],
)
def test_a_point_that_makes_no_sense_is_refused(fields, message):
    with pytest.raises(ValidationError, match=message):
        JobSpec(dataset="ds", **TABLE_SPEC, **fields)


def test_three_classes_are_refused():
    with pytest.raises(fairhead.InputError, match="between two classes, and the label has 3"):
        run(COSTS, applicants().drop(columns="hired"), label="grade")


def test_the_reported_spec_can_be_run_again(at_costs):
    spec = at_costs[0].report["provenance"]["spec"]
    assert JobSpec.model_validate(spec).model_dump(mode="json", exclude={"webhook"}) == spec
