from statistics import fmean, stdev

import pytest

import fairhead
from fairhead.report.markdown import comparison_markdown
from tests.core.made_up import QUICK_FDR, TABLE_SPEC, hiring, metric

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

    max_min_table = comparison_markdown(report).split("## max_min")[1]

    (line,) = (line for line in max_min_table.splitlines() if line.startswith("| `fdr` | 3 |"))
    assert line.endswith(f"| {af['mean']:.3f} ± {af['sd']:.3f} |  |")
    assert "worst_group_accuracy, test" in max_min_table


def test_a_constant_model_is_flagged_beside_its_perfect_gap(cache):
    stuck = {"name": "last_ft", "learning_rate": 1e-9, "epochs": 1}
    data = hiring()[["sex", "hired"]].assign(city=["Lima"] * 20 + ["Oslo"] * 2980)

    report = fairhead.compare(data, **TABLE_SPEC, methods=[stuck], seeds=1, cache=cache / "other")

    assert entry(report, "last_ft")["warnings"] == ["nearly_constant"]
    assert "| nearly_constant |" in comparison_markdown(report)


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
