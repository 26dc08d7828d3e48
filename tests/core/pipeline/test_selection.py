"""Selection rates and impact ratios, recounted with pandas."""

import io

import numpy as np
import pandas as pd
import pytest

import fairhead
from fairhead.report.html.selection import flag, selection_csv
from tests.core.made_up import hiring, metric, warning_codes
from tests.support import ROOT

FOUR_FIFTHS = {"impact_ratio": {"min": 0.8}}
LINEAR = {"label": "hired", "sensitive": ["sex"], "backbone": {"name": "none"}}


def decided(**groups):
    """Each keyword is a group, with its (rows, selected)."""
    return pd.concat(
        [
            pd.DataFrame({"group": name, "selected": (np.arange(rows) < chosen).astype(int)})
            for name, (rows, chosen) in groups.items()
        ],
        ignore_index=True,
    )


def audit(table, **spec):
    return fairhead.audit(table, **{"prediction_column": "selected", "sensitive": ["group"]} | spec)


def column(report, name, grouping=0):
    """One column of the selection table, by group."""
    groups = report["selection"]["groupings"][grouping]["groups"]
    values = {g["key"] and " ".join(g["key"].values()): g[name] for g in groups if g["rows"]}
    return {key: v["value"] if isinstance(v, dict) else v for key, v in values.items()}


def loans(labelled_if_refused):
    """The outcome is known for every approved row, and for a share of the refused ones."""
    table = decided(a=(3000, 2100), b=(3000, 1500))
    random = np.random.default_rng(0)
    known = (table.selected == 1) | (random.random(len(table)) < labelled_if_refused)
    return table.assign(repaid=pd.Series(random.random(len(table)) < 0.7).astype(int).where(known))


@pytest.mark.parametrize("labelled_if_refused", [0, 0.2])
def test_selection_rates_count_rows_without_a_label(labelled_if_refused):
    table = loans(labelled_if_refused)

    report = audit(table, label="repaid", require=FOUR_FIFTHS)

    assert metric(report, "impact_ratio") == pytest.approx(0.5 / 0.7)
    assert metric(report, "demographic_parity_gap") == 0.2
    assert column(report, "rows") == {"a": 3000, "b": 3000}
    assert column(report, "selected") == {"a": 2100, "b": 1500}
    assert report["verdict"]["checks"][0]["status"] == "missed"
    known = table.dropna()
    assert metric(report, "accuracy") == pytest.approx((known.repaid == known.selected).mean())
    assert (report["test"]["rows"], report["test"]["labelled_rows"]) == (6000, len(known))
    groups = report["test"]["model"]["groups"]
    assert [g["labelled_rows"] for g in groups] == list(known.groupby("group").size())
    (message,) = [w["message"] for w in report["warnings"] if w["code"] == "labels_missing"]
    assert "the decision (100% of rows predicted 1" in message
    assert "on group (" in message
    assert "nearly_constant" not in warning_codes(report)


def test_error_rates_of_approved_rows_alone_confirm_no_budget():
    report = audit(loans(0), label="repaid", fairness={"max_gap": 0.1})

    budget, doubt = report["verdict"]["checks"]
    assert "3,600 of 6,000 rows that have a label" in budget["message"]
    assert (doubt["kind"], report["verdict"]["status"]) == ("labels_missing", "inconclusive")


def test_labels_that_are_missing_at_random_raise_no_alarm():
    table = loans(1)
    table["repaid"] = table.repaid.where(np.random.default_rng(1).random(len(table)) < 0.5)

    assert "labels_missing" not in warning_codes(audit(table, label="repaid"))


def test_an_unlabelled_row_may_lack_a_decision_or_a_weight_but_not_silently():
    table = loans(0.2).assign(weight=1.0)
    table.loc[table.repaid.isna() & (table.index % 2 == 0), "selected"] = np.nan
    table.loc[table.repaid.isna() & (table.index % 3 == 0), "weight"] = np.nan

    report = audit(
        table, label="repaid", sample_weight="weight", require={"impact_ratio": {"min": 0.5}}
    )

    rates = table.dropna(subset=["selected", "weight"]).groupby("group").selected.mean()
    assert column(report, "selection_rate") == pytest.approx(dict(rates))
    assert {"undecided_rows", "missing_weights"} <= warning_codes(report)
    assert report["verdict"]["status"] == "inconclusive"


@pytest.fixture(scope="module")
def censored():
    """Hiring, where three in four of those with a weak exam have no label."""
    table = hiring(8000)
    return table.assign(hired=table.hired.where((table.exam > 0) | (table.index % 4 == 0)))


def test_a_training_jobs_selection_rates_describe_everyone(censored):
    result = fairhead.finetune(censored, **LINEAR)

    made = result.predictions.to_pandas().assign(sex=censored.sex)
    made["selected"] = made.prediction == "yes"
    rates = column(result.report, "selection_rate")
    assert rates == pytest.approx(dict(made[made.evaluated].groupby("sex").selected.mean()))
    assert rates == pytest.approx(dict(made.groupby("sex").selected.mean()), abs=0.04)
    assert made[made.split == "test"].selected.mean() > made.selected.mean() + 0.15
    assert made[made.split == "unlabelled"].evaluated.mean() == pytest.approx(0.2, abs=0.002)
    assert result.report["test"]["labelled_rows"] == (made.split == "test").sum()
    assert "labels_missing" in warning_codes(result.report)


def test_a_given_test_part_keeps_its_unlabelled_rows_in_a_comparison_too(censored):
    table = censored.assign(part=np.where(censored.index < 6000, "train", "test"))
    spec = LINEAR | {"split": {"column": "part"}, "fairness": {"notion": "demographic_parity"}}

    result = fairhead.finetune(table, **spec)
    comparison = fairhead.compare(table, methods=["auto"], seeds=1, **spec)

    made = result.predictions.to_pandas()
    assert list(made.evaluated) == list(table.part == "test")
    gap = np.ptp((made.prediction == "yes")[6000:].groupby(table.sex).mean())
    assert metric(result.report, "demographic_parity_gap") == pytest.approx(gap)
    compared = comparison["comparison"][-1]["test"]["demographic_parity_gap"]
    assert compared["mean"] == pytest.approx(gap)


def test_a_persons_unlabelled_rows_follow_their_labelled_ones(censored):
    table = censored.assign(person=censored.index // 4)

    result = fairhead.finetune(table, **LINEAR, split={"group_by": "person"})

    assert result.predictions.to_pandas().groupby(table.person).evaluated.nunique().max() == 1


@pytest.mark.parametrize(
    ("values", "spec"),
    [
        ((0, 1), {}),
        ((False, True), {"positive": True}),
        (("reject", "hire"), {"positive": "hire"}),
        (("R", "H"), {"label_map": {"R": "no", "H": "yes"}}),
        ((0.2, 0.9), {"threshold": 0.5}),
        ((0.2, 0.9), {"threshold": 0.5, "positive": "hire"}),
        ((0.9, 0.2), {"threshold": 0.5, "positive": 1, "favourable": 0}),
    ],
)
def test_an_audit_needs_no_label(values, spec):
    table = decided(a=(1000, 600), b=(1000, 300))
    table["selected"] = np.array(values)[table.selected]

    report = audit(table, **spec, fairness={"max_gap": 0.1}, require=FOUR_FIFTHS)

    assert column(report, "selection_rate") == {"a": 0.6, "b": 0.3}
    figures = report["test"]["model"]["metrics"]
    known = {name: each["value"] for name, each in figures.items() if "reason" not in each}
    assert known == {"demographic_parity_gap": 0.3, "impact_ratio": 0.5}
    assert "labels" in figures["equalized_odds_gap"]["reason"]
    assert [check["status"] for check in report["verdict"]["checks"]] == ["missed", "missed"]
    assert report["warnings"] == []


def test_selecting_few_is_not_taken_for_a_constant_model():
    report = audit(decided(a=(20_000, 600), b=(20_000, 600)), require=FOUR_FIFTHS)

    assert report["verdict"]["status"] == "met"


@pytest.mark.parametrize(
    ("selected", "spec", "code"),
    [
        ([0, 1], {"fairness": {"notion": "equalized_odds"}}, "unmeasurable_metric"),
        ([0, 1], {"require": {"accuracy": {"min": 0.5}}}, "unmeasurable_metric"),
        ([0.1, 0.5, 0.7], {}, "threshold_required"),
        (["x", None], {"positive": "x"}, "missing_prediction"),
        (["hire", "reject"], {}, "positive_required"),
        (["hire", "reject"], {"positive": "hired"}, "unknown_positive"),
    ],
)
def test_an_audit_without_a_label_refuses_what_it_cannot_tell(selected, spec, code):
    table = decided(a=(300, 0), b=(300, 0)).assign(selected=np.resize(selected, 600))

    with pytest.raises(fairhead.InputError) as caught:
        audit(table, **spec)
    assert caught.value.code == code


def test_a_stored_model_is_audited_without_a_label_for_its_favourable_outcome(tmp_path):
    model = fairhead.finetune(hiring(), **LINEAR, favourable="no").model
    model.save(tmp_path / "model.zip")
    table = hiring(seed=1).drop(columns="hired")

    report = fairhead.audit(table, model=tmp_path / "model.zip", sensitive=["sex"])

    made = model.predict(table)
    rates = pd.Series(np.asarray(made.prediction) == "no").groupby(table.sex).mean()
    assert metric(report, "impact_ratio") == pytest.approx(rates.min() / rates.max())
    low = pd.Series(made.score < np.median(made.score)).groupby(table.sex).mean()
    assert column(report, "scoring_rate") == pytest.approx(dict(low))
    assert metric(report, "accuracy") is None


@pytest.mark.parametrize("label", ["qualified", None])
def test_a_small_group_can_be_the_reference(label):
    report = audit(ROOT / "tests" / "cases" / "small-favoured-group.csv", label=label)

    assert list(column(report, "impact_ratio").values()) == [0.625, 0.5625, 1.0]
    assert metric(report, "impact_ratio") == 0.5625
    assert metric(report, "demographic_parity_gap") == 0.35


@pytest.mark.parametrize(("rows", "ratio"), [(40, 0.5), (39, 1.0)])
def test_only_a_group_under_two_per_cent_is_left_out(rows, ratio):
    table = decided(a=(980, 490), b=(980, 490), c=(rows, rows))

    report = audit(table, fairness={"min_cell_rows": 500})

    assert metric(report, "impact_ratio") == ratio
    assert column(report, "left_out")["c"] == (rows == 39)


def test_each_attribute_and_their_intersection_with_the_unknown_and_the_scoring_rate():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "sex": random.choice(["f", "m", None], 3001, p=[0.45, 0.45, 0.1]),
            "race": random.choice(["x", "y"], 3001),
            "score": random.integers(0, 20, 3001),
        }
    )
    sensitive = ["sex", {"column": "race", "constrain": False}]

    report = audit(table, prediction_column="score", threshold=15, sensitive=sensitive)

    assert report["selection"]["median_score"] == table.score.median()
    table["above"] = table.score > table.score.median()
    for place, group in enumerate([table.sex, table.race, table.sex + " " + table.race]):
        rates, found = table.above.groupby(group).mean(), column(report, "scoring_rate", place)
        assert column(report, "rows", place).get(None, 0) == group.isna().sum()
        assert {key: found[key] for key in rates.index} == pytest.approx(dict(rates))
        ratios = column(report, "scoring_impact_ratio", place)
        assert [ratios[key] for key in rates.index] == pytest.approx(list(rates / rates.max()))


def test_under_weights_the_sums_give_the_rate():
    table = decided(a=(1000, 600), b=(1000, 300))
    table["weight"] = np.where(table.selected, 3.0, 1.0)

    report = audit(table, sample_weight="weight")

    assert column(report, "weight") == {"a": 2200, "b": 1600}
    assert column(report, "selected_weight") == {"a": 1800, "b": 900}
    sheet = pd.read_csv(io.BytesIO(selection_csv(report)))[:2]
    assert list(sheet.selection_rate) == pytest.approx(list(sheet.selected_weight / sheet.weight))
    assert set(sheet.sample_weight) == {"weight"}


def test_the_impact_ratio_is_of_the_favourable_outcome():
    table = decided(a=(2000, 1400), b=(2000, 1700)).assign(reject=np.arange(4000) % 2)

    report = audit(table, label="reject", favourable=0, require=FOUR_FIFTHS)

    assert report["verdict"]["checks"][0]["value"] == metric(report, "impact_ratio") == 0.5
    assert report["verdict"]["status"] == "missed"
    groups = report["test"]["model"]["groups"]
    assert [group["metrics"]["impact_ratio"]["value"] for group in groups] == [1.0, 0.5]


@pytest.mark.parametrize(("selected", "is_flagged"), [(600, False), (599, True)])
def test_exactly_four_fifths_is_not_under_it(selected, is_flagged):
    report = audit(decided(a=(1000, selected), b=(1000, 750)))

    assert (metric(report, "impact_ratio") < 0.8) == is_flagged
    assert bool(flag(report["selection"]["groupings"][0]["groups"][0])) == is_flagged
