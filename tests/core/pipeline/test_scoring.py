"""`predict` and `audit` jobs."""

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_ratio, equalized_odds_difference
from sklearn.metrics import roc_auc_score

import fairhead
from fairhead.data.dataset import dataset_from_table
from fairhead.pipeline.check import check_job
from fairhead.pipeline.run import run_job
from fairhead.planning.plan import Sources
from fairhead.spec import parse_spec
from tests.core.made_up import TABLE_SPEC, applicants, hiring, metric, warning_codes

JUDGED = {"label": "hired", "sensitive": ["sex"]}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    result = fairhead.finetune(hiring(), **TABLE_SPEC)
    path = tmp_path_factory.mktemp("model") / "model.zip"
    result.model.save(path)
    return result, path


@pytest.fixture
def predict(trained, tmp_path):
    def run(table, **fields):
        sources = Sources({"data": dataset_from_table(table, tmp_path)}, {"model": trained[1]})
        spec = parse_spec({"kind": "predict", "dataset": "data", "model": "model", **fields})
        check_job(spec, sources, with_preview=True)
        return run_job(spec, sources, cache=tmp_path / "cache")

    return run


def scored(rows=2000):
    table = hiring(rows, seed=1)
    table["score"] = (1 / (1 + np.exp(-table.exam - 0.5 * table.club))).round(2)
    table["decision"] = np.where(table.score >= 0.6, "yes", "no")
    return table


def refusal(table, **spec):
    with pytest.raises(fairhead.InputError) as caught:
        fairhead.audit(table, **JUDGED | spec)
    return caught.value


def test_predict_minds_neither_column_order_nor_extra_columns(trained, predict):
    table = hiring()[["city", "club", "exam"]].assign(name=[f"{n:05}" for n in range(3000)])

    result = predict(table, id_column="name")

    made, expected = result.predictions.to_pandas(), trained[0].predictions.to_pandas()
    assert list(made.prediction) == list(expected.prediction)
    np.testing.assert_allclose(made.score, expected.score, atol=1e-6)
    np.testing.assert_allclose(made.probability, expected.probability, atol=1e-6)
    assert list(made.name[:2]) == ["00000", "00001"]
    assert (result.model, result.report["warnings"]) == (None, [])


def test_predict_scores_unseen_categories_and_points_them_out(predict):
    table = hiring(50)
    table.loc[:2, "city"] = "Kyiv"

    result = predict(table)

    assert result.predictions["score"].null_count == 0
    (warning,) = result.report["warnings"]
    assert "'city' in 3 rows ('Kyiv')" in warning["message"]


def test_predict_names_a_missing_column(predict):
    with pytest.raises(fairhead.InputError, match="lacks: 'club'"):
        predict(hiring(50).drop(columns="club"))


def test_an_audit_of_a_jobs_test_rows_repeats_its_report(trained):
    result, path = trained
    test = hiring()[result.predictions.to_pandas().split == "test"]

    report = fairhead.audit(test, model=path, **JUDGED, fairness={"min_cell_rows": 10})

    for name, figure in result.report["test"]["model"]["metrics"].items():
        assert report["test"]["model"]["metrics"][name] == pytest.approx(figure, abs=1e-6), name
    assert (report["fit"], report["test"]["baseline"]) == (None, None)
    assert "test_rows_seen" not in warning_codes(report)


def test_an_audit_on_training_rows_says_so(trained):
    assert "test_rows_seen" in warning_codes(fairhead.audit(hiring(), model=trained[1], **JUDGED))


def test_labels_are_matched_to_the_models_classes_by_value(trained):
    table = hiring(seed=2)
    expected = fairhead.audit(table, model=trained[1], **JUDGED)["test"]
    as_numbers = table.assign(hired=(table.hired == "yes").astype(float))
    renamed = table.assign(hired=table.hired.map({"yes": "accepted", "no": "refused"}))
    label_map = {"accepted": "yes", "refused": "no"}

    assert fairhead.audit(as_numbers, model=trained[1], **JUDGED)["test"] == expected
    assert (
        fairhead.audit(renamed, model=trained[1], label_map=label_map, **JUDGED)["test"] == expected
    )
    assert "'accepted'" in refusal(renamed, model=trained[1]).message


def test_an_audit_reads_the_label_as_the_models_job_did(tmp_path):
    spec = JUDGED | {"backbone": {"name": "none"}, "label_map": {"yes": "no", "no": "yes"}}
    fairhead.finetune(hiring(), **spec).model.save(tmp_path / "model.zip")

    report = fairhead.audit(hiring(seed=2), model=tmp_path / "model.zip", **JUDGED)

    assert metric(report, "balanced_accuracy") > 0.65
    assert report["provenance"]["spec"]["label_map"] == spec["label_map"]


@pytest.mark.parametrize(
    "subject",
    [
        {"prediction_column": "decision"},
        {"prediction_column": "flag"},
        {"prediction_column": "score", "threshold": 0.6},
    ],
)
def test_a_column_gives_fairlearns_figures(subject):
    table = scored()
    truth, table["flag"] = table.hired == "yes", (table.decision == "yes").astype(int)

    report = fairhead.audit(table, **JUDGED, **subject, fairness={"max_gap": 0.05})

    by_sex = {"y_true": truth, "y_pred": table.flag, "sensitive_features": table.sex}
    assert metric(report, "equalized_odds_gap") == pytest.approx(
        equalized_odds_difference(**by_sex)
    )
    assert metric(report, "impact_ratio") == pytest.approx(demographic_parity_ratio(**by_sex))
    auc = pytest.approx(roc_auc_score(truth, table.score)) if "threshold" in subject else None
    assert metric(report, "auc") == auc
    assert report["verdict"]["status"] == "missed"
    for name in ("recourse_gap", "margin_gap", "robustness"):
        assert metric(report, name) is None
    for group in report["test"]["model"]["groups"]:
        assert group["metrics"]["mean_distance"]["value"] is None
        assert group["metrics"]["recourse_distance"]["value"] is None


def test_a_float32_score_that_is_written_as_the_threshold_reaches_it():
    table = scored()
    spec = JUDGED | {"prediction_column": "score", "threshold": 0.7}
    assert (table.score == 0.7).any()

    single = fairhead.audit(table.astype({"score": "float32"}), **spec)

    assert single["test"] == fairhead.audit(table, **spec)["test"]


def test_the_threshold_is_for_the_positive_class_wherever_it_sorts():
    table = scored()
    table["risk"] = 1 - table.score

    report = fairhead.audit(
        table, **JUDGED, positive="no", prediction_column="risk", threshold=0.405
    )

    assert metric(report, "accuracy") == pytest.approx((table.decision == table.hired).mean())
    assert metric(report, "auc") == pytest.approx(roc_auc_score(table.hired == "no", table.risk))


def test_many_classes_are_audited_by_their_values():
    table = applicants()
    table["guess"] = np.where(table.exam > 0, "a", "c")

    report = fairhead.audit(table, label="grade", sensitive=["sex"], prediction_column="guess")

    assert metric(report, "accuracy") == pytest.approx((table.guess == table.grade).mean())


def test_one_persons_repeated_rows_do_not_narrow_the_intervals():
    table = scored().assign(person=range(2000))
    # The visits differ, or they would be found as copies even without `group_by`.
    visits = table.loc[table.index.repeat(4)].assign(
        **hiring(8000, seed=2)[["exam", "club"]].to_dict("list")
    )

    def width(rows, **spec):
        report = fairhead.audit(rows, **JUDGED, prediction_column="decision", **spec)
        accuracy = report["test"]["model"]["metrics"]["accuracy"]
        return accuracy["high"] - accuracy["low"]

    assert width(visits, group_by="person") == pytest.approx(width(table), abs=1e-3)
    assert width(visits) == pytest.approx(width(table) / 2, abs=1e-3)


@pytest.mark.parametrize(
    ("spec", "code"),
    [
        ({"prediction_column": "score"}, "threshold_required"),
        ({"prediction_column": "city"}, "unknown_prediction"),
        ({"prediction_column": "patchy"}, "missing_prediction"),
        ({"prediction_column": "hired"}, "conflicting_roles"),
        ({"prediction_column": "decision", "threshold": 0.5}, "not_a_number"),
        (
            {"prediction_column": "decision", "require": {"auc": {"min": 0.7}}},
            "unmeasurable_metric",
        ),
        (
            {"prediction_column": "decision", "fairness": {"notion": "recourse"}},
            "unmeasurable_metric",
        ),
        (
            {"prediction_column": "score", "threshold": 1, "label": "city"},
            "threshold_needs_two_classes",
        ),
    ],
)
def test_a_column_that_would_mislead_is_refused(spec, code):
    table = scored()
    table["patchy"] = table.decision.where(table.index != 7)
    assert refusal(table, **spec).code == code
