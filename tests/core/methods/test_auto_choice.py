"""`auto` does no harm, spends its budget, and says what it did."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

import fairhead
from benchmarks.cases import Case
from benchmarks.harm.populations import POPULATIONS, recount, trial
from fairhead.heads.logistic import Design
from fairhead.methods import context as contexts
from fairhead.methods.auto import directions
from fairhead.methods.auto.evidence import Evidence
from fairhead.methods.auto.group_guesses import guess_groups
from fairhead.methods.auto.soft_rates import SoftRates
from fairhead.notions import NOTIONS
from tests.core.made_up import metric, same_weights, warning_codes

SPEC = {"label": "label", "sensitive": ["group"], "backbone": {"name": "none"}}
GAP = "equalized_odds_gap"
UNFAIR = POPULATIONS["large gap"]


def context_of(rows, folder, **fields):
    rows.to_parquet(folder / "rows.parquet")
    return Case(folder / "rows.parquet", SPEC | fields).context(folder)


def test_a_baseline_within_the_budget_is_not_harmed():
    runs = []
    for name in ("small gap, no hint", "small minority", "five groups", "three classes"):
        fresh = POPULATIONS[name].draw(20_000, 1000)
        for rows, seed in product((400, 1600), (50, 51)):
            runs.append(trial(POPULATIONS[name], rows, seed, fresh, 0.1))
    runs = pd.DataFrame(runs)

    losses = runs.loss[runs.gap <= 0.1]
    assert len(losses) >= 8
    assert losses.mean() <= 0.01
    assert losses.max() <= 0.04
    assert not ((runs.loss > 0.01) & (runs.new_gap > runs.gap + 0.01)).any()


@pytest.mark.parametrize("seed", [102, 106, 117])
def test_a_gain_on_a_dozen_positive_rows_is_not_believed(seed):
    rare = replace(POPULATIONS["rare label"], cuts=(7.0,))

    run = trial(rare, 400, seed, rare.draw(20_000, 1000), 0.1)

    assert run["loss"] <= 0.01


def test_expected_spends_the_budget_and_confirm_reports_its_margin(tmp_path, monkeypatch):
    def run(aim):
        fairness = {"max_gap": 0.1, "aim": aim}
        return fairhead.finetune(UNFAIR.draw(12_000, 50), **SPEC, fairness=fairness, cache=tmp_path)

    expected = run("expected")
    # The second job must find its heads in the cache.
    monkeypatch.delattr(contexts, "fit_plain")
    monkeypatch.delattr(directions, "_closing_changes")
    confirm, fresh = run("confirm"), UNFAIR.draw(40_000, 1000)
    (spent, gap), (careful, smaller) = (
        recount(fresh, np.asarray(each.model.predict(fresh).prediction))
        for each in (expected, confirm)
    )

    assert metric(confirm.report, GAP, "baseline") > 0.2
    assert gap == pytest.approx(0.1, abs=0.03)
    assert expected.report["aim"]["margin_cost"] == 0
    aim = confirm.report["aim"]
    assert aim["margin"] == pytest.approx(gap - smaller, abs=0.02)
    assert 0 < aim["margin_cost"] == pytest.approx(spent - careful, abs=0.005)
    assert aim["chance_of_met"] > expected.report["aim"]["chance_of_met"] + 0.2
    assert "the model keeps a margin of" in fairhead.report_html(confirm.report)

    frontier = confirm.report["frontier"]
    (chosen,) = (point for point in frontier if point["chosen"])
    assert chosen[GAP] == aim["expected"]
    assert (np.diff([[p[GAP], p["balanced_accuracy"]] for p in frontier], axis=0) >= 0).all()


def test_no_margin_is_bought_that_the_test_rows_cannot_confirm():
    rows = {"split": {"test": "later"}, "datasets": {"later": UNFAIR.draw(80, 51)}}
    confirm, expected = (
        fairhead.finetune(
            UNFAIR.draw(3000, 50), **SPEC, **rows, fairness={"max_gap": 0.1, "aim": aim}
        )
        for aim in ("confirm", "expected")
    )
    assert confirm.report["aim"]["margin"] == 0
    assert same_weights(confirm.model, expected.model)


@pytest.mark.parametrize("backbone", ["none", "lightgbm"])
def test_it_says_when_it_keeps_the_baseline(backbone):
    spec = SPEC | {"backbone": {"name": backbone}, "fairness": {"max_gap": 0.3, "aim": "expected"}}
    report = fairhead.finetune(POPULATIONS["no gap"].draw(600, 50), **spec).report

    assert "baseline_kept" in warning_codes(report)
    assert metric(report, "accuracy") == metric(report, "accuracy", "baseline")


def test_groups_are_guessed_only_if_the_rows_that_have_one_are_like_the_rest(tmp_path_factory):
    def guesses(is_known):
        hidden = rows.assign(group=rows["group"].where(is_known))
        context = context_of(hidden, tmp_path_factory.mktemp("guesses"))
        evidence = Evidence.gather(context, 4, 0)
        design = Design(context.logistic_fit.basis, context.features_of(evidence.rows))
        return guess_groups(evidence, design), rows["group"].to_numpy()[evidence.rows]

    rows = UNFAIR.draw(3000, 50)
    chances, truth = guesses(rows.index % 8 == 0)
    assert ((chances[:, 1] > 0.5) == (truth == "g1")).mean() > 0.9
    assert guesses(rows["other"] > 1.1)[0] is None


@pytest.mark.parametrize(
    ("notion", "cuts", "fields"),
    [
        ("equalized_odds", (-1, 1), {}),
        ("recourse", (0,), {}),
        ("demographic_parity", (0,), {"operating_point": {"selection_rate": 0.3}}),
    ],
)
def test_the_written_gradients_agree_with_differences(notion, cuts, fields, tmp_path):
    rows = replace(UNFAIR, cuts=cuts).draw(400, 50)
    context = context_of(rows, tmp_path, fairness={"notion": notion}, **fields)
    evidence, random = Evidence.gather(context, 4, 0), np.random.default_rng(0)
    logits = context.baseline.head.logits(context.features[evidence.rows])[:, 1:].T[None]
    rates = SoftRates(evidence, NOTIONS[notion], logits[0]).within(evidence.outside_each_fold[:1])
    reading = rates.read(logits, 0.3)
    weights = random.normal(size=reading.values.shape)
    slopes = reading.to_logits(1, weights)
    step = 0.003 * (np.sign(slopes) + random.normal(size=logits.shape))

    above, below = (rates.read(logits + sign * step, 0.3) for sign in (1, -1))

    change = (above.loss - below.loss).sum() + ((above.values - below.values) * weights).sum()
    assert change / 2 == pytest.approx((slopes * step).sum(), rel=0.02)
