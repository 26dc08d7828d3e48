"""`sample_weight`, from the column to the model and the report."""

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score

import fairhead
from tests.core.made_up import QUICK_FDR, TABLE_SPEC, hiring, metric, same_weights, warning_codes

SPEC = TABLE_SPEC | {"method": QUICK_FDR}


def weighted(frame, weights, **fields):
    return fairhead.finetune(frame.assign(w=weights), **SPEC | fields, sample_weight="w")


def test_the_figures_are_those_of_scikit_learn_and_fairlearn():
    frame = hiring()
    weights = np.random.default_rng(0).lognormal(size=len(frame))
    result = weighted(frame, weights)
    made = result.predictions.to_pandas()
    test = made.split == "test"
    pair = frame.hired[test] == "yes", made.prediction[test] == "yes"
    by_row = {"sample_weight": weights[test]}
    by_group = by_row | {"sensitive_features": frame.sex[test]}

    expected = {
        "accuracy": accuracy_score(*pair, **by_row),
        "balanced_accuracy": balanced_accuracy_score(*pair, **by_row),
        "auc": roc_auc_score(pair[0], made.score[test], **by_row),
        "equalized_odds_gap": equalized_odds_difference(*pair, **by_group),
        "demographic_parity_gap": demographic_parity_difference(*pair, **by_group),
    }
    assert {name: metric(result.report, name) for name in expected} == pytest.approx(expected)
    assert "w" not in result.report["provenance"]["features"]


def test_equal_weights_change_nothing():
    plain, equal = fairhead.finetune(hiring(), **SPEC), weighted(hiring(), 250.0)
    assert same_weights(plain.model, equal.model)
    figures = [r.report["test"]["model"]["metrics"]["equalized_odds_gap"] for r in (plain, equal)]
    assert figures[1] == pytest.approx(figures[0])


@pytest.mark.parametrize("method", ["auto", "fdr", "last_ft_rw", "fair_n"])
def test_training_follows_the_heavy_rows(method):
    """Two thirds of the rows have the opposite label, and hardly any weight."""
    frame = hiring(4500)
    is_heavy = frame.index % 3 == 0
    frame["hired"] = (frame.hired == "yes") == is_heavy
    result = weighted(frame, np.where(is_heavy, 1, 0.001), method=method)
    assert metric(result.report, "auc") > 0.7


def test_a_row_without_weight_counts_nowhere():
    frame = hiring()
    result = weighted(frame, frame.index % 10 * 1.0)
    assert result.report["rows"]["unlabelled"] == 300
    assert "zero_weights" in warning_codes(result.report)


@pytest.mark.parametrize(
    ("value", "fault"), [(-1, "negative"), (None, "empty"), (1e-30, "smaller")]
)
def test_a_bad_weight_is_named(value, fault):
    with pytest.raises(fairhead.InputError, match=f"{fault}.* in row 5"):
        weighted(hiring(), [value if row == 5 else 1.0 for row in range(3000)])
