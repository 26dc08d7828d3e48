from statistics import fmean, stdev

import pytest

import fairhead
from fairhead.report.html.markdown import comparison_markdown
from tests.core.made_up import QUICK_FDR, TABLE_SPEC, hiring, metric, warning_codes

SURGICAL = [{"name": "surgical", "epochs": 1, "block": b} for b in ("block_1", "last_layer")]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def report(cache):
    return fairhead.compare(
        hiring(),
        **TABLE_SPEC,
        methods=[QUICK_FDR, *SURGICAL],
        notions=["equalized_odds", "max_min"],
        seeds=3,
        cache=cache,
    )


def entry(report, label, notion="equalized_odds"):
    (found,) = (e for e in report["comparison"] if (e["label"], e["notion"]) == (label, notion))
    return found


def test_every_method_meets_every_notion_on_one_set_of_features(report, cache):
    labels = ["baseline", "fdr", "surgical (block=block_1)", "surgical (block=last_layer)"]
    for notion in ("equalized_odds", "max_min"):
        assert [len(entry(report, label, notion)["runs"]) for label in labels] == [1, 3, 3, 3]
    assert len(list(cache.glob("features-*"))) == 1


def test_means_and_spreads_are_those_of_the_runs(report):
    fdr = entry(report, "fdr")
    for part in ("fit", "test"):
        values = [run[part]["auc"] for run in fdr["runs"]]
        assert fdr[part]["auc"] == {"mean": fmean(values), "sd": stdev(values)}
        assert stdev(values) > 0


def test_the_first_seed_is_the_finetune_job_and_the_others_repeat_its_settings(report, cache):
    alone = fairhead.finetune(hiring(), **TABLE_SPEC, method=QUICK_FDR, cache=cache).report
    runs = entry(report, "fdr")["runs"]

    assert runs[0]["test"]["af"] == pytest.approx(metric(alone, "af"))
    assert entry(report, "baseline")["test"]["af"]["mean"] == pytest.approx(
        metric(alone, "af", "baseline")
    )
    assert [run["settings"] for run in runs] == [alone["method"]["settings"]] * 3


def test_the_markdown_shows_the_json(report):
    af = entry(report, "fdr", "max_min")["test"]["af"]

    max_min_table = comparison_markdown(report).split("## Max-min")[1]

    (line,) = (line for line in max_min_table.splitlines() if line.startswith("| `fdr` | 3 |"))
    worst = entry(report, "fdr", "max_min")["test"]["worst_group_accuracy"]
    assert f"| {worst['mean']:.1%} ± {100 * worst['sd']:.1f} |" in line
    assert f"| {af['mean']:.3f} ± {af['sd']:.3f} |" in line
    assert "Worst-group accuracy, test" in max_min_table


def test_a_constant_model_is_flagged_beside_its_perfect_gap(cache):
    stuck = {"name": "last_ft", "learning_rate": 1e-9, "epochs": 1}
    data = hiring()[["sex", "hired"]].assign(city=["Lima"] * 20 + ["Oslo"] * 2980)

    report = fairhead.compare(data, **TABLE_SPEC, methods=[stuck], seeds=1, cache=cache / "other")

    assert entry(report, "last_ft")["warnings"] == ["nearly_constant"]
    assert "| nearly constant |" in comparison_markdown(report)
    assert report["recommendations"][0]["best"] is None


def test_a_budget_decides_the_best_and_holds_for_its_own_notion_alone(cache):
    report = fairhead.compare(
        hiring(),
        **TABLE_SPEC,
        methods=["auto", "last_ft"],
        notions=["equalized_odds", "max_min"],
        fairness={"max_gap": 0.15},
        split={"test": "later"},
        datasets={"later": hiring(3000, seed=1)},
        seeds=1,
        cache=cache,
    )

    gaps = {e["label"]: e["test"]["equalized_odds_gap"]["mean"] for e in report["comparison"][2:4]}
    assert gaps["auto"] < 0.15 < gaps["last_ft"]
    kept = [entry(report, label)["keeps_budget"] for label in ("baseline", "auto", "last_ft")]
    assert kept == [False, True, False]
    assert entry(report, "auto", "max_min")["keeps_budget"] is None
    assert [each["budget"] for each in report["recommendations"]] == [0.15, None]
    assert report["recommendations"][0]["best"] == "auto"
    for text in (comparison_markdown(report), fairhead.report_html(report)):
        assert "gap is at most 15 points, and the objective is balanced accuracy" in text
        assert "auto is best" in text
    assert "| kept | best |" in comparison_markdown(report)

    # Earlier releases stored no marks and no recommendations.
    marks = ("keeps_budget", "runs_within_budget", "ruled_out")
    entries = [{k: v for k, v in e.items() if k not in marks} for e in report["comparison"]]
    older = {k: v for k, v in report.items() if k != "recommendations"} | {"comparison": entries}
    assert comparison_markdown(older) == comparison_markdown(report)


def test_a_comparison_says_when_labels_are_missing_unevenly(cache):
    data = hiring()
    data.loc[(data.sex == "f") & (data.index % 2 == 0), "hired"] = None

    report = fairhead.compare(data, **TABLE_SPEC, methods=[QUICK_FDR], seeds=1, cache=cache / "few")

    assert "labels_missing" in warning_codes(report)
    rows, labelled = report["evaluated"]["rows"], report["rows"]["test"]
    assert rows == pytest.approx(3000 / 5, abs=30)
    assert f"{labelled} of {rows} test rows had a label" in comparison_markdown(report)


@pytest.mark.parametrize(
    "unused",
    [
        {"method": "fdr"},
        {"require": {"auc": {"min": 0.9}}},
        {"fairness": {"max_gap": 0.1}, "notions": ["max_min"]},
    ],
)
def test_fields_that_a_comparison_would_ignore_are_refused(unused):
    with pytest.raises(ValueError, match="compare"):
        fairhead.compare(hiring(), **TABLE_SPEC, methods=["auto"], **unused)
