import numpy as np
import pytest
import torch

import fairhead
from tests.core.made_up import IMAGE_SPEC, QUICK_FDR, TABLE_SPEC, hiring, metric, write_pictures

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("method", ["auto", "fdr", "full_ft_reg", "surgical", "fair_n"])
def test_a_table_job_on_the_gpu_is_as_good_as_on_the_cpu(method):
    on_gpu, on_cpu = (
        fairhead.finetune(hiring(), **TABLE_SPEC, method=method, device=device).report
        for device in ("cuda", "cpu")
    )
    assert metric(on_gpu, "auc") == pytest.approx(metric(on_cpu, "auc"), abs=0.02)


def test_an_image_model_from_the_gpu_is_repeatable_and_runs_on_the_cpu(tmp_path):
    images = write_pictures(tmp_path / "pictures.zip")
    spec = {**IMAGE_SPEC, "method": QUICK_FDR, "precision": "float32", "device": "cuda"}
    first, second = (fairhead.finetune(tmp_path / "pictures.zip", **spec) for _ in range(2))
    first.model.save(tmp_path / "model.zip")

    scores = fairhead.load(tmp_path / "model.zip").predict(images).score

    assert first.predictions == second.predictions
    np.testing.assert_allclose(scores, first.predictions["score"], atol=1e-5)
