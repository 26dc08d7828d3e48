"""Audits with `over`: each period's figures, the alarms, and the page."""

import base64
import json
import re

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_ratio, equalized_odds_difference
from scipy.stats import binomtest

import fairhead
from benchmarks import over_time
from fairhead.report.html import report_html
from tests.core.made_up import warning_codes

MONTHLY = {"column": "decided_at", "every": "month"}
AUDIT = {"label": "label", "prediction_column": "decision", "sensitive": ["group"], "over": MONTHLY}
BUDGETED = AUDIT | {"fairness": {"max_gap": 0.05}}


def decisions(rows, gap=lambda month: 0.0, seed=0):
    """A year with this many rows a month, in which group 0's rates are `gap` below group 1's."""
    table = over_time.Case("", rows, gap).draw(np.random.default_rng(seed)).to_pandas()
    return table.assign(month=pd.to_datetime(table.decided_at).dt.strftime("%Y-%m"))


def by_name(report):
    return {period["name"]: period for period in report["over"]["periods"]}


def statuses(report):
    return {check["kind"]: check["status"] for check in report["verdict"]["checks"]}


def test_each_period_agrees_with_a_recount_and_with_an_audit_of_its_rows_alone():
    table = decisions(600, lambda month: 0.02 * month).sample(frac=1, random_state=0)
    table = table[table.month <= "2025-04"]
    table["age"], table["person"] = table.person % 2, table.person // 3
    table.loc[table.person % 10 == 0, "label"] = None
    spec = AUDIT | {"sensitive": ["group", "age"], "sample_weight": "weight", "group_by": "person"}
    spec["fairness"] = {"min_cell_rows": 10}

    report = fairhead.audit(table, **spec)

    assert report["test"] == fairhead.audit(table, **spec | {"over": None})["test"]
    assert list(by_name(report)) == ["2025-01", "2025-02", "2025-03", "2025-04"]
    for name, rows in table.groupby("month"):
        period, known = by_name(report)[name], rows.dropna(subset="label")
        gap = equalized_odds_difference(
            known.label,
            known.decision,
            sensitive_features=known[["group", "age"]],
            sample_weight=known.weight,
        )
        ratio = demographic_parity_ratio(
            rows.decision, rows.decision, sensitive_features=rows.age, sample_weight=rows.weight
        )
        assert (period["rows"], period["labelled_rows"]) == (len(rows), len(known))
        assert period["metrics"]["equalized_odds_gap"]["value"] == pytest.approx(gap)
        assert period["views"][1]["metrics"]["impact_ratio"]["value"] == pytest.approx(ratio)
    alone = fairhead.audit(rows, **spec | {"over": None})["test"]["model"]
    for metric in ("equalized_odds_gap", "balanced_accuracy", "impact_ratio"):
        assert period["metrics"][metric] == pytest.approx(alone["metrics"][metric])
    assert (period["start"], period["end"]) == ("2025-04-01", "2025-04-30")


def test_a_late_breach_fails_a_verdict_that_all_rows_together_would_pass():
    table = decisions(3000, lambda month: 0.25 * (month >= 11))
    spec = AUDIT | {"fairness": {"max_gap": 0.08}}

    report = fairhead.audit(table, **spec)

    assert fairhead.audit(table, **spec | {"over": None})["verdict"]["status"] == "met"
    assert statuses(report) == {"budget": "met", "period": "missed"}
    assert (report["verdict"]["status"], report["over"]["first_beyond"]) == ("missed", "2025-11")
    assert [n for n, each in by_name(report).items() if each["beyond"]] == ["2025-11", "2025-12"]
    breach = report["over"]["breaches"][0]
    figure = by_name(report)["2025-11"]["metrics"]["equalized_odds_gap"]
    assert 0.08 == breach["max"] < breach["bound"] < figure["low"] < breach["value"]
    assert "is 2025-11" in report["over"]["message"]


def test_a_fair_year_is_met_and_without_a_budget_nothing_is_judged():
    fair, unfair = decisions(2000), decisions(300, lambda month: 0.3)

    assert statuses(fairhead.audit(fair, **BUDGETED)) == {"budget": "met"}
    report = fairhead.audit(unfair, **AUDIT)
    assert (report["verdict"], report["over"]["breaches"]) == (None, [])


def exact_months(*gaps, rows=400):
    """In each month, exactly half of group b's `rows` are selected, and `gap` less of group a's."""
    return pd.concat(
        pd.DataFrame(
            {
                "decided_at": f"2025-{month:02}-01",
                "group": group,
                "decision": np.arange(rows) < round(rows * (0.5 - gap * (group == "a"))),
                "ticket": [f"{month}{group}{row}" for row in range(rows)],
                "amount": np.random.default_rng(month).random(rows),
            }
        )
        for month, gap in enumerate(gaps, start=1)
        for group in "ab"
    )


def test_a_slow_drift_is_found_by_pooling_months():
    table = exact_months(*[0] * 6, *[0.13] * 6)

    report = fairhead.audit(table, **BUDGETED | {"label": None})

    (run,) = report["over"]["breaches"]
    assert (run["first"], run["last"], run["rows"]) == ("2025-07", "2025-09", 2400)
    assert run["value"] == pytest.approx(0.13)
    assert (report["over"]["first_beyond"], statuses(report)["period"]) == (None, "missed")


def test_more_reruns_ask_for_more_evidence_also_of_all_rows_together():
    table, spec = exact_months(0.15), BUDGETED | {"label": None}

    once = fairhead.audit(table, **spec | {"over": MONTHLY | {"reruns": 0}})
    monthly = fairhead.audit(table, **spec)

    assert (once["over"]["looks"], monthly["over"]["looks"]) == (1, 25)
    assert statuses(once) == {"budget": "missed", "period": "missed"}
    assert statuses(monthly) == {"budget": "inconclusive"}
    assert "that may be chance" in report_html(monthly)


@pytest.mark.parametrize(
    "judged_by",
    [
        {"fairness": {"notion": "max_min", "min_accuracy": 0.95}},
        {"require": {"accuracy": {"min": 0.95}}},
        {"fairness": {"notion": "accuracy_equality", "max_gap": 0.05}},
    ],
    ids=["floor", "all rows", "gap"],
)
def test_two_errors_on_a_quiet_day_are_no_breach_and_ten_are(judged_by):
    """At 95%, two errors in two rows come once in 400 days. Wilson's bound takes them for proof."""
    rows = np.arange(2000)
    table = pd.DataFrame({"group": rows % 2, "label": rows // 2 % 2, "ticket": rows})
    table = table.assign(decision=table.label, decided_at="2025-01-01", amount=np.sqrt(rows))
    is_wrong = (table.group == 0) & (table.label == 0)
    spec = AUDIT | judged_by | {"over": MONTHLY | {"every": "day"}}
    if "max_gap" in str(judged_by):
        table.loc[(table.group == 1) & (rows < 1000), "decided_at"] = "2025-01-02"

    def breaches(errors):
        day = table.copy()
        day.loc[table.index[is_wrong][:errors], ["decision", "decided_at"]] = 1, "2025-01-02"
        return fairhead.audit(day, **spec)["over"]["breaches"]

    assert breaches(2) == []
    (breach,) = breaches(10)
    if "require" in judged_by:
        # Half of the 5% is shared among the looks at 2 days, a year of days and 12 reruns.
        exact = binomtest(0, 10, alternative="less").proportion_ci(1 - 0.025 / 380)
        assert breach["bound"] >= exact.high


def test_sites_have_no_first_and_requirements_are_watched_without_labels():
    table = exact_months(0, 0.3, 0)
    table["site"] = table.decided_at.str[6].map({"1": "Oslo", "2": "Lima", "3": "Pune"})
    spec = {"label": None, "over": {"column": "site"}, "require": {"impact_ratio": {"min": 0.8}}}

    report = fairhead.audit(table, **AUDIT | spec)

    over = report["over"]
    assert (over["ordered"], over["first_beyond"]) == (False, None)
    assert {n: each["beyond"] for n, each in by_name(report).items()} == {
        "Lima": ["impact_ratio"],
        "Oslo": [],
        "Pune": [],
    }
    assert over["breaches"][0]["value"] == pytest.approx(0.4)
    assert report["verdict"]["status"] == "missed"


def test_months_with_no_rows_no_group_or_one_decision_are_pointed_out():
    table = decisions(200)
    table = table[(table.month != "2025-02") & ((table.month != "2025-03") | (table.group == 1))]
    table.loc[table.month == "2025-04", "decision"] = 0
    table.loc[table.month == "2025-05", "decided_at"] = None

    report = fairhead.audit(table, **BUDGETED)

    messages = {each["code"]: each["message"] for each in report["warnings"]}
    assert messages["empty_periods"].endswith("2025-02; 2025-05.")
    assert messages["period_lacks_group"].endswith("worse: 2025-03.")
    assert messages["constant_period"].endswith("find: 2025-04.")
    assert (report["over"]["undated_rows"], report["test"]["rows"]) == (200, len(table))
    for name in ("2025-02", "2025-03"):
        assert by_name(report)[name]["metrics"]["equalized_odds_gap"]["value"] is None
    assert json.loads(json.dumps(report, allow_nan=False)) == report


def test_labels_that_have_not_matured_raise_no_alarm():
    table = decisions(1000).astype({"label": float})
    # Of the last two months' rows in group 0, only the errors have come to light.
    is_late = (table.month >= "2025-11") & (table.group == 0) & (table.label == table.decision)
    table.loc[is_late, "label"] = None

    def audit(**over):
        return fairhead.audit(table, **BUDGETED | {"over": MONTHLY | over})

    found, given, final = audit(), audit(immature_periods=3), audit(immature_periods=0)

    assert [n for n, each in by_name(found).items() if each["immature"]] == ["2025-11", "2025-12"]
    assert sum(each["immature"] for each in given["over"]["periods"]) == 3
    assert found["over"]["breaches"] == given["over"]["breaches"] == []
    assert "immature_labels" in warning_codes(found) - warning_codes(final)
    assert final["over"]["first_beyond"] == "2025-11"


def test_an_early_outage_is_not_immature_and_a_tiny_last_month_hides_nothing():
    table = decisions(300).astype({"label": float})
    table.loc[table.month.isin(["2025-06", "2025-11"]) & (table.person % 2 == 0), "label"] = None

    report = fairhead.audit(table[: 11 * 300 + 2], **BUDGETED)

    assert [n for n, each in by_name(report).items() if each["immature"]] == ["2025-11", "2025-12"]


def test_fewer_approvals_do_not_pass_for_late_labels():
    table = decisions(1000, lambda month: 0.3 * (month >= 11)).astype({"label": float})
    table.loc[table.decision == 0, "label"] = None

    report = fairhead.audit(table, **BUDGETED)

    assert not any(each["immature"] for each in report["over"]["periods"])


def test_the_page_has_the_charts_and_keeps_a_site_as_text():
    table, name = exact_months(0, 0.3), "<script>$x$</script>\x07"
    table["site"] = np.where(table.decided_at < "2025-02", "Oslo", name)
    report = fairhead.audit(table, **BUDGETED | {"label": None, "over": {"column": "site"}})

    page = report_html(report)

    assert "<script>" not in page
    assert "\x07" not in page
    rows = re.search(r'id="periods">(.*?)</table>', page, re.DOTALL)[1].split("<tr>")[2:]
    assert [("Beyond" in row, "30.0" in row) for row in rows] == [(True, True), (False, False)]
    chart = re.search(r'base64,([^"]*)" alt="Chart: Demographic-parity gap by site', page)[1]
    assert {"Oslo", "Shown to be beyond", "Limit: 5 points"} <= set(
        re.findall(r">([^<]*)</text>", base64.b64decode(chart).decode())
    )


def test_the_simulation_raises_its_first_alarm_when_real_reruns_do():
    case = over_time.Case("", 300, lambda month: 0.05 * month)
    table = case.draw(np.random.default_rng(0))

    month = over_time.first_alarm(case, table)

    verdicts = [
        fairhead.audit(table[: 300 * months], **case.spec)["verdict"]["status"]
        for months in range(1, month + 1)
    ]
    assert [status == "missed" for status in verdicts] == [False] * (month - 1) + [True]


def test_a_year_of_reruns_seldom_alarms_at_the_budget_and_finds_a_drift():
    at_budget = over_time.Case("at the budget", 400)
    drifting = over_time.Case("drifting", 1000, lambda month: 0.25 * (month >= 7))

    assert len(over_time.alarms(at_budget, years=20)) <= 1
    assert over_time.alarms(drifting, years=3) == [7] * 3
