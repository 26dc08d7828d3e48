"""The `proxies` and `calibration` sections, recounted from the data and the predictions."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest, pearsonr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import fairhead
from fairhead.metrics.intervals.links import Units
from fairhead.pipeline import finetune
from fairhead.report.disclosure import _correlation
from tests.core.made_up import (
    IMAGE_SPEC,
    applicants,
    hiring,
    warning_codes,
    write_pictures,
)

QUICK = {"name": "last_ft", "learning_rate": 0.05, "epochs": 100}
LINEAR = {"label": "hired", "sensitive": ["sex"], "backbone": {"name": "none"}}


def run(frame, **spec):
    """The report, and the rows with their predictions."""
    result = fairhead.finetune(frame, **LINEAR | spec)
    return result.report, frame.join(result.predictions.to_pandas())


def by_name(section):
    return {", ".join(group["key"].values()): group for group in section["groups"]}


@pytest.fixture(scope="module", params=[False, True], ids=["unweighted", "weighted"])
def job(request):
    frame = hiring(8000)
    weights = np.where(frame.exam > 0, 4.0, 1.0) if request.param else np.ones(len(frame))
    # The baseline's scores are in no output, so they are taken on their way into the report.
    with patch.object(finetune, "add_disclosure", wraps=finetune.add_disclosure) as spy:
        report, rows = run(frame.assign(weight=weights), sample_weight="weight")
    scored = spy.call_args.args[3]
    rows.loc[scored.rows, "baseline_score"] = expit(np.diff(scored.baseline)[:, 0])
    known, test = rows[rows.split != "test"], rows[rows.split == "test"]
    return report, known, test


def logistic(known, test, target, weights):
    columns = ["exam", "club"]
    fitted = LogisticRegression().fit(known[columns], target, sample_weight=weights)
    return fitted.predict_proba(test[columns])[:, 1]


def test_the_guess_is_nearly_the_best_one_and_names_the_column(job):
    report, _, test = job
    men = by_name(report["proxies"])["m"]
    best = roc_auc_score(test.sex == "m", test.club, sample_weight=test.weight)

    assert men["rows"] == (test.sex == "m").sum()
    assert men["auc"]["value"] == pytest.approx(best, abs=0.005)
    assert men["auc"]["low"] < best < men["auc"]["high"] < men["auc"]["low"] + 0.04
    assert men["columns"][0]["name"] == "club"
    assert men["columns"][0]["share"] > 0.95


def test_the_correlation_is_that_of_a_recount(job):
    report, known, test = job
    change = test.score - test.baseline_score
    guess = logistic(known, test, known.sex == "m", known.weight)
    covariance = np.cov(change, guess, aweights=test.weight)
    expected = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])

    found = {name: g["score_change"] for name, g in by_name(report["proxies"]).items()}
    assert expected < -0.5
    for name, sign in (("m", 1), ("f", -1)):
        assert [each["label"] for each in found[name]] == ["yes"]
        assert found[name][0]["correlation"]["value"] == pytest.approx(sign * expected, abs=0.02)


def test_calibration_is_that_of_a_recount_and_raises_the_warning(job):
    report, known, test = job
    test = test.assign(before=logistic(known, test, known.hired == "yes", known.weight))
    (warning,) = (w["message"] for w in report["warnings"] if w["code"] == "miscalibrated_groups")

    for sex, rows in test.groupby("sex"):
        entry = by_name(report["calibration"])[sex]
        rate, before, after = (
            np.average(values, weights=rows.weight)
            for values in (rows.hired == "yes", rows.before, rows.probability)
        )
        assert (entry["rows"], entry["true_rate"]["value"]) == (len(rows), pytest.approx(rate))
        assert entry["model"]["mean"] == pytest.approx(after)
        assert entry["baseline"]["mean"] == pytest.approx(before, abs=0.02)
        error = entry["model"]["error"]
        assert error["value"] == pytest.approx(after - rate)
        assert f"{after:.1%} for sex={sex}, whose true rate is {rate:.1%}" in warning
        exact = binomtest((rows.hired == "yes").sum(), len(rows)).proportion_ci(method="wilsoncc")
        if rows.weight.nunique() == 1:
            assert (error["high"], error["low"]) == pytest.approx(after - np.array(exact))
        else:
            deviations = rows.weight * ((rows.hired == "yes") - rate) / rows.weight.sum()
            assert 1 <= (error["high"] - error["low"]) / (3.92 * np.linalg.norm(deviations)) < 1.2


def test_inputs_that_say_nothing_of_the_group_give_no_finding():
    frame = hiring(4000)
    frame["sex"] = np.random.default_rng(1).permutation(frame.sex)
    report, _ = run(frame, method=QUICK)

    women = by_name(report["proxies"])["f"]
    assert women["auc"]["low"] < 0.5 < women["auc"]["high"]
    assert women["columns"] == []
    assert "miscalibrated_groups" not in warning_codes(report)


def test_the_guess_learns_nothing_from_test_rows():
    frame = hiring(2000).assign(part=np.resize(["train", "train", "validation", "test"], 2000))
    swapped = frame.sex.where(frame.part != "test", frame.sex.map({"m": "f", "f": "m"}))
    plain, misled = (
        run(rows, method=QUICK, split={"column": "part"})[0]["proxies"]["groups"][0]["auc"]["value"]
        for rows in (frame, frame.assign(sex=swapped))
    )
    assert plain > 0.9
    assert misled == pytest.approx(1 - plain)


def test_several_attributes_groups_and_classes():
    frame, random = applicants(6000).drop(columns=["hired", "age"]), np.random.default_rng(2)
    origin = random.choice(["a", "b", "rare"], len(frame), p=[0.6, 0.37, 0.03])
    frame["origin"] = np.where(random.random(len(frame)) < 0.1, None, origin)
    frame["city"] = frame.city.where(origin != "rare", "Quito")
    frame["grade"] = frame.grade.where(random.random(len(frame)) > 0.1)
    report, rows = run(frame, label="grade", sensitive=["sex", "origin"], method=QUICK)

    guessed = by_name(report["proxies"])
    assert list(guessed) == ["f", "m", "a", "b", "rare"]
    assert guessed["rare"]["auc"]["value"] == 1
    assert [column["name"] for column in guessed["rare"]["columns"]] == ["city"]
    assert [each["label"] for each in guessed["a"]["score_change"]] == report["classes"]

    test, calibration = rows[rows.split == "test"], report["calibration"]
    assert (calibration["source"], len(calibration["groups"])) == ("score", 3 * (6 + 2 + 3))
    for entry in calibration["groups"]:
        group = test[(test[list(entry["key"])] == pd.Series(entry["key"])).all(axis=1)]
        assert entry["true_rate"]["value"] == pytest.approx((group.grade == entry["label"]).mean())
        assert entry["model"]["mean"] == pytest.approx(group[f"score_{entry['label']}"].mean())


def test_a_signal_spread_thinly_over_an_embedding_is_found():
    frame, random = hiring(4000).drop(columns="club"), np.random.default_rng(3)
    vectors = random.normal(size=(len(frame), 100)) + 0.2 * (frame.sex == "m").to_numpy()[:, None]
    report, rows = run(frame.assign(vector=list(vectors)), method=QUICK)

    men, test = by_name(report["proxies"])["m"], rows.split == "test"
    best = roc_auc_score(rows.sex[test] == "m", vectors[test].sum(axis=1))
    assert men["auc"]["value"] == pytest.approx(best, abs=0.02)
    assert men["columns"][0]["name"] == "vector"


def test_images_are_guessed_from_the_features(tmp_path):
    write_pictures(tmp_path / "pictures.zip")
    report = fairhead.finetune(tmp_path / "pictures.zip", **IMAGE_SPEC, method=QUICK).report

    red = by_name(report["proxies"])["red"]
    assert (report["proxies"]["source"], red["columns"]) == ("features", [])
    assert red["auc"]["value"] > 0.9
    assert "Columns that reveal it" not in fairhead.report_html(report)


@pytest.mark.parametrize("rows", [30, 70])
def test_a_tiny_table_still_gets_a_report(rows):
    report, _ = run(hiring(rows), method=QUICK, fairness={"min_cell_rows": 2})
    assert all(group["columns"] == [] for group in report["proxies"]["groups"])
    assert "Calibration by group" in fairhead.report_html(report)


def test_the_interval_of_a_correlation_counts_copies_of_a_row_once():
    random = np.random.default_rng(4)
    x = random.normal(size=2000)
    y = expit(0.3 * (x + random.normal(size=2000)))
    expected = pearsonr(x, y)
    for copies in (1, 5):
        codes = np.repeat(np.arange(2000), copies)
        found = _correlation(x[codes], y[codes], Units(codes, 2000, np.ones(len(codes)), True))
        assert found["value"] == pytest.approx(expected.statistic)
        assert (found["low"], found["high"]) == pytest.approx(
            tuple(expected.confidence_interval()), abs=0.002
        )
