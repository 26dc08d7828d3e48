"""What is particular to each published method."""

import numpy as np
import pytest
from pydantic import ValidationError

import fairhead
from fairhead.common.population import CellSizes, Grouping, Part, Population, count_cells
from fairhead.methods.grid import on_balanced, on_validation
from fairhead.methods.last_layer import Fdr
from fairhead.notions import NOTIONS
from tests.core.made_up import (
    IMAGE_SPEC,
    QUICK_FDR,
    TABLE_SPEC,
    hiring,
    metric,
    warning_codes,
    write_pictures,
)


@pytest.fixture(scope="module")
def population():
    random = np.random.default_rng(0)
    groups = random.choice([-1, 0, 1, 2], 2000, p=[0.1, 0.6, 0.28, 0.02])
    labels = (random.random(2000) < 0.3).astype(int)
    sizes = CellSizes(count_cells(groups, labels, 3, 2).astype(float), 100)
    grouping = Grouping(("g",), (("a",), ("b",), ("c",)), groups, sizes, sizes)
    parts = np.arange(2000) // 2 % 3
    return Population((0, 1), 1, 1, labels, parts, np.arange(2000) // 2, grouping)


def cells(population, rows):
    return count_cells(population.grouping.codes[rows], population.labels[rows], 3, 2)


def test_the_default_grid_is_table_5():
    assert len(Fdr().grid(NOTIONS["equalized_odds"])) == 60
    assert len(Fdr().grid(NOTIONS["max_min"])) == 12


def test_a_grid_has_a_largest_size():
    with pytest.raises(ValidationError, match="1200 settings"):
        Fdr(alpha=list(range(100)))


def test_a_small_cell_does_not_shrink_the_balanced_sample(population):
    available = cells(population, population.rows_in(Part.TRAIN, Part.VALIDATION))

    rows = on_balanced(population, seed=0).final

    assert (cells(population, rows)[:2] == available[1, 1]).all()
    assert (cells(population, rows)[2] == available[2]).all()
    assert len(set(rows)) == cells(population, rows).sum()


@pytest.mark.parametrize("deal", [on_balanced, on_validation])
def test_candidates_are_scored_on_people_that_they_were_not_fitted_on(population, deal):
    folds = deal(population, seed=0).pairs
    for fit_rows, score_rows in folds:
        assert not set(population.clusters[fit_rows]) & set(population.clusters[score_rows])
    scored = np.sort(np.concatenate([score_rows for _, score_rows in folds]))
    assert np.array_equal(scored, population.rows_in(Part.VALIDATION))


def test_the_papers_tuning_comes_with_a_warning():
    held_out, paper = (
        fairhead.finetune(hiring(), **TABLE_SPEC, method={**QUICK_FDR, "tuning": tuning}).report
        for tuning in ("held_out", "paper")
    )
    assert warning_codes(paper) - warning_codes(held_out) >= {"tuned_on_fitted_rows"}
    assert held_out["fit"]["rows"] == paper["fit"]["rows"]


def test_a_constant_head_is_not_chosen_although_it_has_no_gap():
    method = {"name": "fdr", "learning_rate": [1e-9, 0.05], "epochs": 100, "alpha": 0}
    report = fairhead.finetune(
        hiring(), **TABLE_SPEC, method=method, fairness={"max_gap": 0.001}
    ).report
    assert "nearly_constant" not in warning_codes(report)
    assert report["method"]["settings"]["learning_rate"] == 0.05


def test_a_head_that_guesses_is_not_chosen_although_it_keeps_the_budget():
    data = hiring(2000)
    data.loc[::7, "sex"] = None
    method = {"name": "fdr", "learning_rate": 0.001, "epochs": 1000, "alpha": [0, 0.5]}
    fairness = {"notion": "recourse", "max_gap": 0.1}

    report = fairhead.finetune(data, **TABLE_SPEC, method=method, fairness=fairness).report

    assert metric(report, "balanced_accuracy") > 0.7
    assert report["verdict"]["status"] != "met"


def test_balanced_pretraining_is_another_backbone():
    plain, balanced = (
        fairhead.finetune(
            hiring(),
            **{**TABLE_SPEC, "backbone": {**TABLE_SPEC["backbone"], "balanced": flag}},
            method=QUICK_FDR,
        ).report["training"]["pretrain"][-1]
        for flag in (False, True)
    )
    # With sex and label made independent, `club` no longer helps.
    assert balanced["loss"] > plain["loss"] + 0.03


def test_full_ft_reg_can_follow_pretraining_on_the_validation_rows():
    method = {"name": "full_ft_reg", "rows": "validation", "epochs": 2, "batch_size": 4}
    report = fairhead.finetune(hiring(1000), **TABLE_SPEC, method=method).report
    assert report["fit"]["rows"] == report["rows"]["validation"]
    assert metric(report, "auc") > 0.8


@pytest.fixture(scope="module")
def tune_pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    write_pictures(folder / "pictures.zip", count=100)

    def tune(method):
        spec = {**IMAGE_SPEC, "method": method}
        return fairhead.finetune(folder / "pictures.zip", **spec, cache=folder / "cache").model

    before = tune(QUICK_FDR).backbone.state_dict()

    def moved(block):
        method = {"name": "surgical", "block": block, "epochs": 1, "batch_size": 20}
        after = tune({**method, "tuning": "paper"}).backbone.state_dict()
        return {name for name in before if not before[name].equal(after[name])}

    return moved


@pytest.mark.parametrize(
    ("block", "prefixes"),
    [("input_layer", {"conv1", "bn1"}), ("block_2", {"layer2"}), ("last_layer", set())],
)
def test_frozen_blocks_stay_bit_identical_with_their_statistics(tune_pictures, block, prefixes):
    assert {name.split(".")[1] for name in tune_pictures(block)} == prefixes


def test_auto_rgn_moves_every_block_but_no_normalisation_layer(tune_pictures):
    moved = tune_pictures("auto_rgn")
    assert {name.split(".")[1] for name in moved} >= {"layer1", "layer2", "layer3", "layer4"}
    assert not [name for name in moved if ".bn" in name or "running" in name]


def test_a_block_that_the_mlp_lacks_is_refused():
    with pytest.raises(fairhead.InputError, match="'input_layer', 'block_1', 'last_layer'"):
        fairhead.finetune(hiring(), **TABLE_SPEC, method={"name": "surgical", "block": "block_3"})


def test_fair_n_on_adult_as_the_poster_sets_it_up(adult_path, tmp_path):
    def run(weight):
        return fairhead.finetune(
            adult_path,
            label="income",
            positive=">50K",
            sensitive=["sex"],
            exclude=["fnlwgt"],
            sensitive_as_input=True,
            backbone={"hidden": [30], "epochs": 2},
            method={"name": "fair_n", "fairness_weight": weight, "robustness_weight": weight},
            cache=tmp_path,
        ).report

    def gap(report, rate):
        return np.ptp([g["metrics"][rate]["value"] for g in report["test"]["model"]["groups"]])

    plain, fair = run(0), run(0.5)

    added = fair["fair_n"]["model"]
    assert metric(fair, "accuracy") >= 0.83
    assert added["i_fair"]["value"] == pytest.approx(np.exp(-metric(fair, "margin_gap")))
    assert added["i_fair"]["value"] >= 0.9
    for rate in ("true_positive_rate", "false_positive_rate"):
        assert gap(fair, rate) < gap(plain, rate)
    assert 0.7 < added["attacked_accuracy"]["value"] < metric(fair, "accuracy")
    assert [group["distance"]["low"] > 0 for group in added["groups"]] == [True, True]


@pytest.mark.parametrize(
    ("part", "code"), [("train", "too_few_rows"), ("validation", "too_few_groups")]
)
def test_a_part_without_known_groups_is_refused_before_any_training(part, code):
    data = hiring().assign(part=np.resize(["train", "train", "validation", "test"], 3000))
    data.loc[data["part"] == part, "sex"] = None
    progress = []

    with pytest.raises(fairhead.InputError) as refusal:
        fairhead.finetune(
            data, **TABLE_SPEC, method="fdr", split={"column": "part"}, on_progress=progress.append
        )

    assert refusal.value.code == code
    assert {step.stage for step in progress} == {"prepare"}
