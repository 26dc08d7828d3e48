"""A GPU that is too small, played by a backbone that refuses large batches."""

import pytest
import torch

import fairhead
from fairhead.backbones.mlp import Mlp
from tests.core.made_up import QUICK_FDR, TABLE_SPEC, hiring, same_weights, warning_codes


def run(batch_size):
    backbone = TABLE_SPEC["backbone"] | {"batch_size": batch_size, "epochs": 2}
    return fairhead.finetune(hiring(1200), **TABLE_SPEC | {"backbone": backbone}, method=QUICK_FDR)


def limit_memory(monkeypatch, training_rows, embedding_rows):
    forward, steps = Mlp.forward, []

    def limited(self, batch):
        steps.append(len(batch))
        most = training_rows if self.training else embedding_rows
        # The first steps pass, so that the weights have moved by the time it fails.
        if len(batch) > most and len(steps) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(self, batch)

    monkeypatch.setattr(Mlp, "forward", limited)


def test_a_job_goes_on_with_smaller_batches(monkeypatch):
    expected = run(batch_size=32)
    limit_memory(monkeypatch, training_rows=40, embedding_rows=300)

    result = run(batch_size=128)

    assert same_weights(result.model, expected.model)
    assert "batches of 32" in result.report["warnings"][-1]["message"]
    assert "batch_size_reduced" not in warning_codes(expected.report)


def test_it_gives_up_when_no_batch_fits(monkeypatch):
    limit_memory(monkeypatch, training_rows=1, embedding_rows=1)
    with pytest.raises(torch.OutOfMemoryError):
        run(batch_size=128)
