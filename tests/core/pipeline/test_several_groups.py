"""Jobs whose groups share rows, recounted with pandas and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fairhead
from fairhead.report.html.page import render
from fairhead_client.report import Report
from tests.core.made_up import QUICK_METHODS, TABLE_SPEC, metric

TOPICS = ["art", "law", "sport"]


def posts(rows=3000, seed=0):
    """Posts on art are flagged more often at the same tone, and `style` gives them away."""
    random = np.random.default_rng(seed)
    is_on = random.random((rows, 3)) < [0.35, 0.3, 0.25]
    tone, sex = random.normal(size=rows), random.choice(["f", "m"], rows)
    flagged = 1.5 * tone + 2.2 * is_on[:, 0] - 0.9 + 0.6 * random.logistic(size=rows) > 0
    frame = pd.DataFrame(
        {
            "tone": tone + 0.6 * random.normal(size=rows),
            "style": 2.5 * is_on[:, 0] + random.normal(size=rows),
            "topics": [np.compress(row, TOPICS).tolist() for row in is_on],
            "sex": sex,
            "flagged": flagged,
        }
    )
    frame.loc[::11, "topics"], frame.loc[::13, "sex"] = None, None
    return frame


def is_in(frame, key):
    found = pd.Series(True, frame.index)
    for name, value in key.items():
        listed = frame[name].map(
            lambda cell: (cell or ["(none)"]) if isinstance(cell, list) else [cell]
        )
        found &= listed.map(lambda names, value=value: value in names)
    return found


@pytest.fixture(scope="module")
def scored():
    frame = posts()
    frame["score"] = (frame["tone"] + 0.4 * frame["style"] + 0.8 * (frame["sex"] == "f")).round(1)
    frame["weight"] = np.random.default_rng(1).lognormal(0, 0.5, len(frame))
    return frame


def audit(frame, sensitive=("topics", "sex"), **spec):
    column = {"prediction_column": "score", "threshold": 0.5, "sample_weight": "weight"}
    return fairhead.audit(frame, label="flagged", sensitive=list(sensitive), **column, **spec)


@pytest.mark.parametrize("across", ["intersection", "each", "both"])
def test_an_audit_matches_a_recount(scored, across):
    report = audit(scored, fairness={"across": across, "min_cell_rows": 10, "max_gap": 0.3})
    model, truth, chosen = report["test"]["model"], scored["flagged"], scored["score"] >= 0.5

    def auc(rows):
        return roc_auc_score(truth[rows], scored["score"][rows], sample_weight=scored.weight[rows])

    recounted = []
    for group in model["groups"]:
        inside = is_in(scored, group["key"])
        outside = ~inside & scored[list(group["key"])].notna().all(axis=1)
        rates = {
            name: np.average(chosen[rows], weights=scored["weight"][rows])
            for name, rows in (
                ("true_positive_rate", inside & truth),
                ("false_positive_rate", inside & ~truth),
                ("selection_rate", inside),
            )
        }
        expected = rates | {
            "subgroup_auc": auc(inside),
            "bpsn_auc": auc((inside & ~truth) | (outside & truth)),
            "bnsp_auc": auc((inside & truth) | (outside & ~truth)),
        }
        assert group["rows"] == inside.sum()
        assert {n: group["metrics"][n]["value"] for n in expected} == pytest.approx(expected)
        ratio = group["metrics"]["impact_ratio"]["value"]
        recounted.append(rates | {"family": " ".join(group["key"]), "ratio": ratio})

    table = pd.DataFrame(recounted)
    highest, lowest = table.groupby("family").max(), table.groupby("family").min()
    gaps = (highest - lowest).max()
    assert len(highest) == {"intersection": 1, "each": 2, "both": 3}[across]
    assert metric(report, "equalized_odds_gap") == pytest.approx(gaps.iloc[:2].max())
    assert metric(report, "demographic_parity_gap") == pytest.approx(gaps["selection_rate"])
    ratios = table["selection_rate"] / table["family"].map(highest["selection_rate"])
    np.testing.assert_allclose(table["ratio"], ratios)
    assert metric(report, "impact_ratio") == pytest.approx(ratios.min())
    assert metric(report, "accuracy") == pytest.approx(
        np.average(chosen == truth, weights=scored.weight)
    )
    tables = report["selection"]["groupings"]
    assert [each["attributes"] for each in tables] == [["topics"], ["sex"], ["topics", "sex"]]
    for group in (group for each in tables for group in each["groups"] if group["key"]):
        assert group["selected"] == (chosen & is_in(scored, group["key"])).sum()


def test_the_page_and_the_client_follow_the_families(scored):
    report = audit(scored, fairness={"across": "each"})

    page, model = render(report), Report.model_validate(report).test.model

    assert "each attribute alone" in page
    assert "The gap is in" in page
    assert f"{model.groups[0].metrics['bpsn_auc'].value:.3f}<small>" in page
    assert f"luck alone would show about {100 * model.luck.typical:.1f} points" in page


def test_groups_that_are_nearly_the_same_rows_have_a_narrow_interval(scored):
    """Apart, two groups of this size could not confirm the budget."""
    twins = scored.assign(a=1, b=(scored.index % 100 > 0).astype(int))[:1500]
    halves = scored.assign(a=scored.index % 2, b=1 - scored.index % 2)
    shared, apart = (
        audit(frame, [{"flags": ["a", "b"]}], fairness={"max_gap": 0.03})
        for frame in (twins, halves)
    )
    assert (shared["verdict"]["status"], apart["verdict"]["status"]) == ("met", "inconclusive")
    assert shared["test"]["model"]["luck"]["rare"] < apart["test"]["model"]["luck"]["typical"]


def test_a_column_of_decisions_has_no_background_aucs(scored):
    frame = scored.assign(chosen=scored["score"] > 0)
    report = fairhead.audit(
        frame, label="flagged", sensitive=["topics"], prediction_column="chosen"
    )
    assert "takes scores" in report["test"]["model"]["groups"][0]["metrics"]["bpsn_auc"]["reason"]


SPEC = TABLE_SPEC | {"label": "flagged", "sensitive": ["topics", "sex"]}


def test_every_method_serves_groups_that_share_rows():
    report = fairhead.compare(
        posts(4000),
        **SPEC,
        split={"test": "later"},
        datasets={"later": posts(8000, seed=1)},
        methods=QUICK_METHODS,
        seeds=1,
        fairness={"across": "each"},
    )

    gaps = {e["label"]: e["test"]["equalized_odds_gap"]["mean"] for e in report["comparison"]}
    assert all(e["test"]["balanced_accuracy"]["mean"] > 0.6 for e in report["comparison"])
    assert gaps["fdr"] < gaps["baseline"] / 2


def test_a_trained_model_has_the_figures_of_its_predictions():
    frame = posts()
    result = fairhead.finetune(
        frame,
        **SPEC,
        method=next(each for each in QUICK_METHODS if each["name"] == "fair_n"),
        fairness={"across": "both", "notion": "recourse"},
    )
    report, predicted = result.report, result.predictions.to_pandas()
    test = predicted["split"] == "test"

    for index, group in enumerate(report["test"]["model"]["groups"]):
        rows = test & is_in(frame, group["key"])
        assert group["metrics"]["accuracy"]["value"] == pytest.approx(
            (predicted["prediction"] == frame["flagged"])[rows].mean()
        )
        before, change = (
            report["test"][side]["groups"][index]["metrics"]["bpsn_auc"]["value"]
            for side in ("baseline", "change")
        )
        assert change == pytest.approx(group["metrics"]["bpsn_auc"]["value"] - before)
        assert report["fair_n"]["model"]["groups"][index]["rows"] == rows.sum()
    revealed = {g["key"].get("topics"): g["auc"]["value"] for g in report["proxies"]["groups"]}
    assert revealed["art"] > 0.9 > 0.6 > revealed["law"]
    assert "feature_reveals_group" in {warning["code"] for warning in report["warnings"]}
    assert "Each comparison" in render(report)
