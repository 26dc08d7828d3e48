"""Jobs that start from a stored model's backbone."""

import pytest
import torch

import fairhead
from tests.core.made_up import QUICK_FDR, TABLE_SPEC, hiring, metric, warning_codes

SPEC = {**TABLE_SPEC, "method": QUICK_FDR}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.zip"
    fairhead.finetune(hiring(), **SPEC).model.save(path)
    return str(path)


def transfer(data, model, **fields):
    return fairhead.finetune(data, **{**SPEC, "backbone": {"model": model}, **fields})


def test_backbone_and_encoding_are_reused_as_they_are(stored):
    result, source = transfer(hiring(seed=5), stored), fairhead.load(stored)

    torch.testing.assert_close(
        result.model.backbone.state_dict(), source.backbone.state_dict(), rtol=0, atol=0
    )
    assert result.model.manifest.encoder == source.manifest.encoder
    assert metric(result.report, "auc", "baseline") > 0.85
    assert "test_rows_seen" not in warning_codes(result.report)


def test_test_rows_that_the_stored_model_trained_on_are_pointed_out(stored):
    shuffled = hiring().sample(frac=1, random_state=0)
    assert "test_rows_seen" in warning_codes(transfer(shuffled, stored).report)


def test_the_stored_models_own_test_rows_are_no_overlap(stored):
    assert "test_rows_seen" not in warning_codes(transfer(hiring(), stored).report)


@pytest.mark.parametrize("second_data", [hiring(), hiring(seed=5)], ids=["same", "other"])
def test_a_model_remembers_the_rows_of_the_one_it_started_from(stored, tmp_path, second_data):
    transfer(second_data, stored, seed=1).model.save(tmp_path / "second.zip")
    report = transfer(hiring(), str(tmp_path / "second.zip"), seed=1).report
    assert "test_rows_seen" in warning_codes(report)


def test_epochs_train_the_stored_backbone_further(stored):
    result = transfer(hiring(seed=5), stored, backbone={"model": stored, "epochs": 1})
    assert len(result.report["training"]["pretrain"]) == 1
    before, after = (m.backbone.state_dict() for m in (fairhead.load(stored), result.model))
    # One epoch at the default rate moves each tensor a little. A new start would move it far.
    assert all(0 < (after[name] - before[name]).abs().max() < 0.02 for name in before)


def test_other_widths_than_the_stored_ones_are_refused(stored):
    with pytest.raises(fairhead.InputError, match=r"hidden is \[16, 8\]"):
        transfer(hiring(), stored, backbone={"model": stored, "hidden": [4]})
