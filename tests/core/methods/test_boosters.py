"""Training a booster, and making it or a team's own fairer."""

from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import pytest

import fairhead
from fairhead.bundle.importing.conversion import convert
from fairhead.notions import NOTIONS
from tests.boosters import save, scores_at_home
from tests.core.made_up import QUICK_FDR, applicants, hiring, metric, warning_codes

SPEC = {"label": "hired", "sensitive": ["sex"], "backbone": {"name": "lightgbm"}}
NEW = hiring(20_000, seed=1)
IDLE = {"name": "last_ft", "learning_rate": 1e-6, "epochs": 1}
INPUTS = ["exam", "club", "city"]


def odds(hired, rows=NEW):
    """Balanced accuracy and the equalized-odds gap of these decisions."""
    rates = rows.assign(decided=hired).groupby(["hired", "sex"])["decided"].mean().unstack()
    overall = rows.assign(decided=hired).groupby("hired")["decided"].mean()
    return (overall["yes"] + 1 - overall["no"]) / 2, (rates["m"] - rates["f"]).abs().max()


def on_new_rows(result):
    return odds(result.model.predict(NEW).prediction == "yes")


@cache
def default_job():
    return fairhead.finetune(hiring(), **SPEC)


def test_auto_closes_the_gap_on_new_rows():
    accuracy, gap = on_new_rows(default_job())
    assert metric(default_job().report, "equalized_odds_gap", "baseline") > 0.3
    assert gap < 0.08
    assert accuracy > 0.7


def test_the_native_file_gives_the_jobs_scores_and_a_calibrated_probability(tmp_path):
    result, rows = default_job(), hiring()
    result.model.export(tmp_path / "model.txt", "native")

    scores, _, _ = scores_at_home(tmp_path / "model.txt", rows[INPUTS].astype({"city": "category"}))

    np.testing.assert_allclose(scores, result.predictions["score"], atol=1e-6)
    assert ((scores > 0.5) == (np.array(result.predictions["prediction"]) == "yes")).all()
    chances, hired = result.model.predict(NEW).probability, NEW["hired"] == "yes"
    for half in (chances < np.median(chances), chances >= np.median(chances)):
        assert chances[half].mean() == pytest.approx(hired[half].mean(), abs=0.03)


def test_test_rows_change_nothing():
    rows = hiring().assign(part=np.resize(["train", "train", "train", "validation", "test"], 3000))
    other = rows.copy()
    other.loc[rows["part"] == "test", ["exam", "hired"]] = NEW[["exam", "hired"]][:600].to_numpy()
    first, second = (
        fairhead.finetune(each, **SPEC, split={"column": "part"}).model.predict(NEW).score
        for each in (rows, other)
    )
    assert np.array_equal(first, second)


@pytest.mark.parametrize("notion", sorted(NOTIONS.keys() - {"equalized_odds"}))
def test_every_notion_improves(notion, tmp_path_factory):
    cached = tmp_path_factory.getbasetemp() / "booster-cache"
    rows = hiring(4000)
    if notion == "accuracy_equality":
        # Women's labels are noisier, so a plain model is right more often for men.
        flipped = (rows["sex"] == "f") & (np.arange(4000) % 6 == 0)
        rows.loc[flipped, "hired"] = rows["hired"].map({"yes": "no", "no": "yes"})
    report = fairhead.finetune(rows, **SPEC, fairness={"notion": notion}, cache=cached).report
    before, after = (metric(report, NOTIONS[notion].metric, side) for side in ("baseline", "model"))
    assert after > before + 0.1 if notion == "max_min" else after < before * 0.7


def test_several_classes_groups_and_weights(tmp_path):
    rows = applicants(4000).drop(columns="hired").assign(weight=np.resize([1, 2, 0.5], 4000))
    spec = SPEC | {"label": "grade", "sensitive": ["sex", "age"], "sample_weight": "weight"}
    result = fairhead.finetune(rows, **spec, fairness={"min_cell_rows": 40})
    result.model.export(tmp_path / "model.txt", "native")

    scores = lightgbm.Booster(model_file=tmp_path / "model.txt").predict(
        rows[INPUTS].astype({"city": "category"})
    )

    new = applicants(20_000, seed=1)
    predicted = pd.get_dummies(result.model.predict(new).prediction)
    rates = predicted.groupby([new["grade"], new["sex"], new["age"]]).mean().groupby(level=0)
    gap = (rates.max() - rates.min()).max(axis=None)
    assert gap < 0.7 * metric(result.report, "equalized_odds_gap", "baseline")
    assert np.array(["a", "b", "c"])[scores.argmax(1)].tolist() == (
        result.predictions["prediction"].to_pylist()
    )


@pytest.mark.parametrize("method", ["auto", QUICK_FDR], ids=["auto", "fdr"])
def test_the_whole_model_is_monotone(method):
    monotone = {"exam": "increasing"}
    backbone = {"name": "lightgbm", "monotone": monotone}
    result = fairhead.finetune(hiring(), **SPEC | {"backbone": backbone}, method=method)

    scores = [result.model.predict(NEW[:300].assign(exam=e)).score for e in np.linspace(-4, 4, 60)]

    assert np.diff(scores, axis=0).min() >= -1e-12
    assert (scores[-1] > scores[0]).all()
    assert on_new_rows(result)[1] < 0.25


def test_a_comparison_runs_the_last_layer_methods():
    plain = {"name": "last_ft", "learning_rate": 0.01, "epochs": 200}
    report = fairhead.compare(hiring(), **SPEC, methods=[QUICK_FDR, plain], seeds=1)
    gaps = {
        each["label"]: each["test"]["equalized_odds_gap"]["mean"] for each in report["comparison"]
    }
    assert gaps["fdr"] < 0.2 < 0.3 < gaps["last_ft"]


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"method": "surgical"}, "method.name", "trains a network"),
        ({"method": "full_ft_reg"}, "method.name", "trains a network"),
        ({"backbone": {"name": "lightgbm", "hidden": [4]}}, "backbone.hidden", "no setting"),
        ({"backbone": {"num_leaves": 4}}, "backbone.num_leaves", "no setting"),
        (
            {"backbone": {"name": "lightgbm", "monotone": {"city": "increasing"}}},
            "backbone.monotone",
            "not among the numeric",
        ),
    ],
)
def test_what_a_booster_cannot_do_is_refused(changes, field, words):
    with pytest.raises(fairhead.InputError, match=words) as refusal:
        fairhead.finetune(hiring(500), **SPEC | changes)
    assert refusal.value.field == field


def test_training_stops_early_can_be_cancelled_and_is_cached(tmp_path):
    def stop(progress):
        if progress.figures:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fairhead.finetune(hiring(1000), **SPEC, cache=tmp_path, on_progress=stop)
    first = fairhead.finetune(hiring(1000), **SPEC, cache=tmp_path)
    again = fairhead.finetune(hiring(1000), **SPEC, cache=tmp_path, on_progress=stop)

    assert first.report["training"]["pretrain"][-1]["epoch"] < 200
    assert again.predictions == first.predictions


def test_a_booster_that_has_memorised_every_row_is_made_fair_on_new_ones(tmp_path):
    rows = hiring()
    inputs = rows[INPUTS].astype({"city": "category"})
    home = lightgbm.LGBMClassifier(n_estimators=300, min_child_samples=3, verbose=-1, n_jobs=1)
    home.fit(inputs, rows["hired"])
    description = {"library": "lightgbm", "classes": ["no", "yes"], "positive": "yes"}
    convert(str(save(home, tmp_path)), description, str(tmp_path / "model.zip"))
    backbone = {"model": str(tmp_path / "model.zip"), "unseen": ["test"]}

    result = fairhead.finetune(
        rows, **SPEC | {"backbone": backbone}, split={"test": "new"}, datasets={"new": NEW}
    )

    assert odds(home.predict(inputs) == "yes", rows)[1] < 0.05
    assert metric(result.report, "equalized_odds_gap", "original") > 0.25
    assert on_new_rows(result)[1] < 0.12
    assert "rows_memorised" in warning_codes(result.report)


def test_rows_that_are_new_to_an_earlier_jobs_booster_are_not_taken_for_memorised(tmp_path):
    # So small a step leaves margins that are too small, as they are on memorised rows.
    timid = {"name": "lightgbm", "learning_rate": 0.01, "num_iterations": 60}
    first = fairhead.finetune(hiring(1000), **SPEC | {"backbone": timid}, method=IDLE)
    first.model.save(tmp_path / "model.zip")
    spec = SPEC | {"backbone": {"model": str(tmp_path / "model.zip")}, "method": QUICK_FDR}

    for seed, is_estimated in ((1, False), (0, True)):
        fairhead.finetune(hiring(1000, seed), **spec, cache=tmp_path / "cache")
        assert any((tmp_path / "cache").rglob("memorised-*")) == is_estimated


def test_a_class_whose_rows_all_fall_in_one_fold_does_not_ruin_the_others():
    rows = hiring(1000).assign(part=np.resize(["train", "train", "validation", "test"], 1000))
    rows.loc[[0, 3], "hired"] = "maybe"
    report = fairhead.finetune(rows, **SPEC, split={"column": "part"}).report
    assert min(metric(report, "accuracy", side) for side in ("baseline", "model")) > 0.6


@pytest.mark.parametrize("settings", [{}, {"bagging_fraction": 0.01, "min_data_in_leaf": 2}])
def test_the_trees_of_a_tiny_table_split(settings):
    spec = SPEC | {"backbone": {"name": "lightgbm", **settings}, "method": QUICK_FDR}
    report = fairhead.finetune(hiring(80), **spec, fairness={"min_cell_rows": 2}).report
    assert metric(report, "balanced_accuracy", "baseline", "fit") > 0.65


def test_a_booster_without_a_split_is_refused():
    backbone = {"name": "lightgbm", "min_data_in_leaf": 5000}
    with pytest.raises(fairhead.InputError, match="the same score"):
        fairhead.finetune(hiring(500), **SPEC | {"backbone": backbone})


def test_a_last_layer_method_says_when_monotone_columns_leave_it_nothing():
    backbone = {"name": "lightgbm", "monotone": {"exam": "increasing", "club": "increasing"}}
    spec = SPEC | {"backbone": backbone, "method": QUICK_FDR, "exclude": ["city"]}
    assert "only_threshold_moved" in warning_codes(fairhead.finetune(hiring(500), **spec).report)


def test_a_method_that_changes_nothing_leaves_the_calibration_by_group_as_it_was():
    greedy = {"patience": 0, "num_iterations": 100, "min_data_in_leaf": 2, "learning_rate": 0.3}
    spec = SPEC | {"backbone": {"name": "lightgbm", **greedy}, "method": IDLE}
    for group in fairhead.finetune(hiring(1500), **spec).report["calibration"]["groups"]:
        assert group["baseline"]["mean"] == pytest.approx(group["model"]["mean"], abs=0.002)


def test_the_page_of_a_booster_speaks_of_no_network():
    page = fairhead.report_html(default_job().report).lower().partition("the spec, with")[0]
    assert [word for word in ("network", "last layer", "epoch") if word in page] == []
