import csv
import json

import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import fairhead
from tests.core.made_up import (
    QUICK_FDR,
    TABLE_SPEC,
    applicants,
    hiring,
    metric,
    same_weights,
    warning_codes,
)

SPEC = {**TABLE_SPEC, "method": QUICK_FDR}


@pytest.fixture(scope="module")
def finished():
    progress = []
    return fairhead.finetune(hiring(), **SPEC, on_progress=progress.append), progress


def test_the_report_describes_the_predictions(finished):
    result, _ = finished
    predictions = result.predictions.to_pandas()
    test = predictions[predictions["split"] == "test"]
    labels = hiring()["hired"][test["row"]]

    accuracy = balanced_accuracy_score(labels, test["prediction"])
    assert metric(result.report, "balanced_accuracy") == pytest.approx(accuracy, abs=1e-12)
    assert metric(result.report, "auc") == pytest.approx(roc_auc_score(labels, test["score"]))
    assert predictions["row"].tolist() == list(range(3000))
    assert json.loads(json.dumps(result.report, allow_nan=False)) == result.report


def test_progress_goes_through_every_stage_and_never_falls(finished):
    result, progress = finished
    stages = ["prepare", "pretrain", "embed", "fit", "evaluate"]
    fractions = [step.fraction for step in progress]

    assert list(dict.fromkeys(step.stage for step in progress)) == stages
    assert list(result.report["timings"]) == stages
    assert fractions == sorted(fractions)
    assert fractions[-1] == pytest.approx(1)
    assert [step.figures for step in progress if step.figures] == result.report["training"][
        "pretrain"
    ]


@pytest.mark.parametrize("method", ["auto", "fdr"])
def test_probabilities_are_calibrated_and_keep_the_order_of_scores(method):
    # With a rare label, class weights put the raw scores far above the true rates.
    train, later = (
        rows[(rows.hired == "no") | (rows.index % 4 == 0)]
        for rows in (hiring(10_000), hiring(20_000, seed=1))
    )
    result = fairhead.finetune(
        train, **TABLE_SPEC, method=method, split={"test": "later"}, datasets={"later": later}
    )
    test = result.predictions.to_pandas()[len(train) :].assign(hired=list(later.hired == "yes"))
    thirds = test.groupby(test.score.rank() * 3 // (len(test) + 1)).mean(numeric_only=True)

    assert test.sort_values("score").probability.is_monotonic_increasing
    assert max(abs(thirds.probability - thirds.hired)) < 0.03
    assert max(abs(thirds.score - thirds.hired)) > 0.1


def test_the_resolved_spec_gives_the_same_model_again(finished):
    result, _ = finished
    again = fairhead.finetune(hiring(), **result.report["provenance"]["spec"])
    assert again.predictions.equals(result.predictions)


def test_another_seed_gives_another_model(finished):
    assert not same_weights(fairhead.finetune(hiring(), **SPEC, seed=1).model, finished[0].model)


def test_a_second_job_pays_only_for_the_head(tmp_path, finished):
    fairhead.finetune(hiring(), **SPEC, fairness={"notion": "max_min"}, cache=tmp_path)
    cached = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}

    second = fairhead.finetune(hiring(), **SPEC, cache=tmp_path)

    assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == cached != {}
    assert second.predictions.equals(finished[0].predictions)


def test_the_cache_does_not_serve_other_data(tmp_path):
    fairhead.finetune(hiring(), **SPEC, cache=tmp_path)
    changed = hiring()
    changed.loc[7, "exam"] = 3.0

    warm, cold = (fairhead.finetune(changed, **SPEC, cache=path) for path in (tmp_path, None))

    assert warm.predictions.equals(cold.predictions)


def test_many_classes_and_intersections():
    spec = {**SPEC, "label": "grade", "sensitive": ["sex", "age"], "exclude": ["hired"]}

    result = fairhead.finetune(applicants(), **spec)

    predictions = result.predictions.to_pandas()
    scores = predictions[["score_a", "score_b", "score_c"]]
    assert (scores.idxmax(axis=1) == "score_" + predictions["prediction"]).all()
    assert (scores.max(axis=1) == predictions["score"]).all()
    assert len(result.report["test"]["model"]["groups"]) == 4


def test_a_test_dataset_numbers_its_own_rows():
    split = {"split": {"test": "later"}, "datasets": {"later": hiring(500, seed=1)}}

    predictions = fairhead.finetune(hiring(), **SPEC, **split).predictions.to_pandas()

    later = predictions[predictions["dataset"] == "later"]
    assert later["row"].tolist() == list(range(500))
    assert (predictions["split"] == "test").equals(predictions["dataset"] == "later")


def test_text_that_looks_like_a_formula_stays_text_in_the_csv(tmp_path):
    ids = ["=1+1", "@home", "-5", "-", *(f"id{row}" for row in range(2996))]
    data = hiring().assign(score=ids).replace({"hired": {"yes": "+cmd|x"}})
    result = fairhead.finetune(data, **SPEC, id_column="score", positive="+cmd|x")

    result.save_predictions(tmp_path / "predictions.csv")

    with (tmp_path / "predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["id_score"] for row in rows[:4]] == ["'=1+1", "'@home", "-5", "-"]
    assert {row["prediction"] for row in rows} == {"no", "'+cmd|x"}


def test_a_feature_that_gives_away_the_label_is_named():
    data = hiring().assign(desk=lambda rows: rows["hired"].map({"yes": "own", "no": "hall"}))
    assert "feature_reveals_label" in warning_codes(fairhead.finetune(data, **SPEC).report)


def test_a_device_that_is_not_there_is_named():
    with pytest.raises(fairhead.InputError, match="no device 'cuda:99'"):
        fairhead.finetune(hiring(), **SPEC, device="cuda:99")
