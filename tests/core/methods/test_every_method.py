"""What holds whichever method a spec names."""

from typing import get_args

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter

import fairhead
from fairhead.methods import AnyMethod, MethodSpec
from fairhead.notions import NOTIONS
from tests.core.made_up import QUICK_METHODS, TABLE_SPEC, hiring, metric, same_weights

every_method = pytest.mark.parametrize("method", QUICK_METHODS, ids=lambda method: method["name"])


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


def test_these_are_all_the_methods():
    assert {m["name"] for m in QUICK_METHODS} == {kind().name for kind in get_args(AnyMethod)}


@pytest.mark.parametrize(
    ("method", "notion", "fits"),
    [
        ("auto", "max_min", (1 + 3) * 4),
        ("fdr", "equalized_odds", 60 + 1),
        ("fdr", "max_min", 12 + 1),
        ("last_ft", "equalized_odds", 2 * 12 + 1),
        ({"name": "last_ft_reg", "tuning": "paper"}, "equalized_odds", 60 + 1),
        ({"name": "full_ft_reg", "rows": "validation", "alpha": [1, 2, 2]}, "recourse", 2 * 2 + 1),
    ],
)
def test_a_method_counts_its_fits(method, notion, fits):
    assert TypeAdapter(MethodSpec).validate_python(method).fits(NOTIONS[notion]) == fits


@every_method
def test_test_labels_change_no_weight(method):
    data = hiring().assign(part=np.resize(["train", "train", "validation", "test"], 3000))
    changed = data.copy()
    changed.loc[data["part"] == "test", "hired"] = ["no", "no", "yes"] * 250

    first, second = (
        fairhead.finetune(rows, **TABLE_SPEC, method=method, split={"column": "part"})
        for rows in (data, changed)
    )

    assert same_weights(first.model, second.model)
    assert first.predictions.equals(second.predictions)
    assert metric(first.report, "auc") > metric(second.report, "auc") + 0.1


@every_method
def test_the_bundle_reproduces_the_job(method, cache, tmp_path):
    result = fairhead.finetune(hiring(), **TABLE_SPEC, method=method, cache=cache)
    result.model.save(tmp_path / "model.zip")

    scores = fairhead.load(tmp_path / "model.zip").predict(hiring()).score

    np.testing.assert_allclose(scores, result.predictions["score"], atol=1e-5)
    assert sum(point["chosen"] for point in result.report["frontier"]) == 1


@pytest.mark.parametrize("notion", NOTIONS)
def test_every_method_serves_every_notion_at_its_defaults(notion, cache):
    data = hiring(2000)
    data.loc[::7, "sex"] = None
    methods = [method["name"] for method in QUICK_METHODS]

    report = fairhead.compare(
        data, **TABLE_SPEC, methods=methods, notions=[notion], seeds=1, cache=cache
    )

    assert [entry["label"] for entry in report["comparison"]] == ["baseline", *methods]
    for entry in report["comparison"]:
        assert entry["test"]["balanced_accuracy"]["mean"] > 0.6, entry["label"]
        assert entry["test"][NOTIONS[notion].metric]["mean"] is not None


@pytest.mark.parametrize("method", ["auto", "fdr"])
@pytest.mark.parametrize("notion", sorted(NOTIONS.keys() - {"accuracy_equality"}))
def test_a_head_alone_narrows_the_gap_on_test_rows(method, notion, cache):
    report = fairhead.finetune(
        hiring(8000), **TABLE_SPEC, method=method, fairness={"notion": notion}, cache=cache
    ).report

    change = report["test"]["change"]["metrics"][NOTIONS[notion].metric]["value"]
    assert NOTIONS[notion].sign * change > 0.2
    assert (
        metric(report, "balanced_accuracy") > metric(report, "balanced_accuracy", "baseline") - 0.1
    )


def two_routes(rows, seed):
    """An exam decides for men, an interview for the fewer women. A plain model learns the exam."""
    random = np.random.default_rng(seed)
    male, (exam, interview) = random.random(rows) < 0.75, random.normal(size=(2, rows))
    merit = np.where(male, exam, interview) + 0.3 * random.normal(size=rows)
    sex = np.where(male, "m", "f")
    return pd.DataFrame({"exam": exam, "interview": interview, "sex": sex, "hired": merit > 0})


# On so few rows, surgical's five default epochs are 50 steps, which do not move this gap.
@pytest.mark.parametrize(
    "method", ["auto", "fdr", "last_ft_reg", "full_ft_reg", {"name": "surgical", "epochs": 100}]
)
def test_accuracy_equality_narrows_its_gap_on_test_rows(method, cache):
    later = two_routes(10_000, seed=1)
    result = fairhead.finetune(
        two_routes(6000, seed=0),
        **TABLE_SPEC,
        method=method,
        fairness={"notion": "accuracy_equality"},
        split={"test": "later"},
        datasets={"later": later},
        cache=cache,
    )

    right = (np.asarray(result.model.predict(later).prediction) == later.hired).groupby(later.sex)
    gap = np.ptp(right.mean().to_numpy())
    assert metric(result.report, "accuracy_gap") == pytest.approx(gap, abs=1e-3)
    before = metric(result.report, "accuracy_gap", "baseline")
    assert gap < before / 2 > 0.1
    # The gap closes because women are served better, and not only because men are served worse.
    women = next(g for g in result.report["test"]["baseline"]["groups"] if g["key"]["sex"] == "f")
    assert right.mean()["f"] > women["metrics"]["accuracy"]["value"]


def test_recourse_is_not_met_by_refusing_everyone(cache):
    spec = TABLE_SPEC | {"method": "fdr", "fairness": {"notion": "recourse"}}
    assert (
        metric(fairhead.finetune(hiring(2000), **spec, cache=cache).report, "balanced_accuracy")
        > 0.6
    )
