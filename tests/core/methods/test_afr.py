import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import fairhead
from benchmarks.cases import Case
from fairhead.common.errors import InputError
from fairhead.methods.afr import Afr
from fairhead.methods.context import Trial
from fairhead.notions import NOTIONS
from fairhead.report.html.card import model_card
from fairhead_cli.remote.report_display import show_report
from fairhead_client.report import Report
from tests.core.made_up import metric, same_weights

SPEC = {"label": "bird", "sensitive": ["place"], "backbone": {"name": "none"}}


def birds(rows, seed):
    """The place nearly always gives the kind of bird away, and is easier to see than its shape."""
    random = np.random.default_rng(seed)
    bird = random.random(rows) < 0.4
    water = bird ^ (random.random(rows) < 0.07)
    shape, scene = (gain * v + random.normal(size=rows) for gain, v in ((2.5, bird), (5, water)))
    place = np.where(water, "water", "land")
    return pd.DataFrame({"shape": shape, "scene": scene, "place": place, "bird": bird})


def run(rows, method, **spec):
    later = {"split": {"test": "later"}, "datasets": {"later": birds(6000, seed=1)}}
    return fairhead.finetune(rows, **SPEC, method=method, **(later | spec))


def test_a_small_sample_of_groups_is_enough_to_lift_the_worst_cell():
    rows = birds(30_000, seed=0)
    rows.loc[3000:, "place"] = None

    report = run(rows, "afr", fairness={"notion": "max_min"}).report

    before = metric(report, "worst_group_accuracy", "baseline")
    assert metric(report, "worst_group_accuracy") > before + 0.15


def test_one_setting_needs_no_group_and_uses_none():
    rows = birds(3000, seed=0).assign(part=np.resize(["train", "validation", "test"], 3000))
    hidden = rows.assign(place=rows["place"].where(rows["part"] == "test"))
    method, split = {"name": "afr", "gamma": 3, "l2": 0.01}, {"column": "part"}

    first, second = (run(each, method, split=split) for each in (rows, hidden))

    assert same_weights(first.model, second.model)
    with pytest.raises(InputError, match="outside the test part"):
        run(hidden, "afr", split=split)


def test_the_head_is_the_weighted_logistic_regression_of_the_paper(tmp_path):
    birds(3000, seed=0).to_csv(tmp_path / "birds.csv", index=False)
    context = Case(tmp_path / "birds.csv", SPEC).context(tmp_path)

    fitted = Afr(gamma=2, l2=1e-9).fit(Trial(context, NOTIONS["max_min"], None, seed=0))

    features, labels = context.features[fitted.rows], context.population.labels[fitted.rows]
    plain = softmax(context.baseline.train_only.logits(features), axis=1)
    weights = np.exp(-2 * plain[np.arange(len(labels)), labels]) / np.bincount(labels)[labels]
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(features, labels, weights / weights.mean())
    found = softmax(fitted.classifier.head.logits(features), axis=1)
    np.testing.assert_allclose(found, expected.predict_proba(features), atol=0.005)


def test_a_gap_is_not_closed_by_unlearning_the_task():
    rows = birds(3000, seed=0)
    method = {"name": "afr", "gamma": [0, 4, 5, 6, 7, 8, 10], "l2": 0.01}
    report = run(rows, method, fairness={"notion": "demographic_parity", "max_gap": 0.3}).report
    assert metric(report, "balanced_accuracy") > 0.8


def test_every_summary_opens_with_a_result_that_is_worse_on_both_counts(capsys):
    method = {"name": "afr", "gamma": 30, "l2": 0.01}
    report = run(birds(1000, seed=0), method, fairness={"notion": "max_min"}).report

    show_report(Report.model_validate(report))

    opening = "On the test rows, the result is worse than the baseline on both counts"
    assert capsys.readouterr().out.startswith(opening)
    assert f"# Model card for bird\n\n{opening}" in model_card(report, "tabular-classification")
