"""Whole jobs on the GPU. Without one, a simulated GPU catches tensors on the wrong device."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch

import fairhead
from fairhead.backbones.vision.base import ImageBackbone
from fairhead.common.limits import Limits
from fairhead.data.dataset import dataset_from_table, read_dataset
from fairhead.heads.loss import FairLoss
from fairhead.methods.context import FitContext
from fairhead.pipeline.run import run_job
from fairhead.planning.plan import Sources
from fairhead.spec import parse_spec
from tests.checkpoints import POSTS_JOB, classifier, posts, save
from tests.core.made_up import (
    IMAGE_SPEC,
    QUICK_METHODS,
    TABLE_SPEC,
    applicants,
    hiring,
    metric,
    warning_codes,
    write_pictures,
)
from tests.core.simulated_gpu import simulated_gpu

HAS_GPU = torch.cuda.is_available()
pytestmark = pytest.mark.filterwarnings("ignore:.*it is simulated", "ignore:CUDA is not available")
gpu = nullcontext if HAS_GPU else simulated_gpu
ONE_EPOCH = {"epochs": 1, "learning_rate": 1e-3, "batch_size": 32}
METHODS = {method["name"]: method for method in QUICK_METHODS}
METHODS["fdr"] = METHODS["fdr"] | {"epochs": 30}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a job on one of the kinds of data, with a cold cache."""
    folder = tmp_path_factory.mktemp("gpu")
    for name in ("bert", "vit"):
        model, reader = classifier(name)
        save(folder / name, model.base_model, reader)
    write_pictures(folder / "pictures.zip")
    images = read_dataset(folder / "pictures.zip", tmp_path_factory.mktemp("data"))
    table, grades, texts = (
        dataset_from_table(rows, tmp_path_factory.mktemp("data"))
        for rows in (hiring(1200), applicants(1200).drop(columns="hired"), posts(200))
    )
    text_model = {"name": "transformers/bert", "text_column": "post", **ONE_EPOCH}
    attention = {"name": "test_vit", "pretrained": False, "image_size": 320 if HAS_GPU else 32}
    cases = {
        "table": (table, TABLE_SPEC),
        "classes": (grades, TABLE_SPEC | {"label": "grade", "sensitive": ["sex", "age"]}),
        "trees": (table, TABLE_SPEC | {"backbone": {"name": "lightgbm", "num_iterations": 10}}),
        "text": (texts, POSTS_JOB | {"backbone": text_model}),
        "images": (images, IMAGE_SPEC | {"backbone": attention | {"name": "test_resnet"}}),
        "attention": (images, IMAGE_SPEC | {"backbone": attention}),
        "vit": (images, IMAGE_SPEC | {"backbone": {"name": "transformers/vit"}}),
    }

    def run(case, device="cuda", model=None, **fields):
        dataset, spec = cases[case]
        if dataset is images:
            spec = spec | {"backbone": spec["backbone"] | ONE_EPOCH}
        cache, models = tmp_path_factory.mktemp("cache"), {}
        if model:
            model.save(models.setdefault("model", cache / "model.zip"))
            spec = {"kind": "predict", "model": "model"}
        sources = Sources({"data": dataset}, models, limits=Limits(pretrained_folder=folder))
        spec = parse_spec({"dataset": "data"} | spec | fields)
        with gpu() if device == "cuda" else nullcontext():
            return run_job(spec, sources, cache=cache, device=device)

    return run


@pytest.mark.parametrize(
    ("case", "method"),
    [
        *(("table", name) for name in METHODS),
        *(("classes", name) for name in ("auto", "fdr", "full_ft_reg")),
        *(("trees", name) for name in ("auto", "fdr", "afr")),
        *(("text", name) for name in ("auto", "surgical")),
        *(("images", name) for name in ("fdr", "surgical")),
        ("attention", "full_ft_reg"),
        ("vit", "auto"),
    ],
)
def test_a_job_on_the_gpu_is_repeatable_and_its_model_scores_alike_on_the_cpu(run, case, method):
    # A simulated GPU rounds as the CPU does, so one run shows all that it can.
    result = run(case, method=METHODS[method])
    scores = result.predictions["score"]

    assert result.report["provenance"]["device"] != "cpu"
    assert not HAS_GPU or run(case, method=METHODS[method]).predictions == result.predictions
    for device in ("cpu", "cuda"):
        again = run(case, device, result.model).predictions["score"]
        np.testing.assert_allclose(again, scores, atol=1e-4)


@pytest.mark.parametrize("method", ["auto", "fdr", "fair_n"])
def test_a_table_job_on_the_gpu_is_as_good_as_on_the_cpu(run, method):
    on_gpu, on_cpu = (run("table", d, method=METHODS[method]).report for d in ("cuda", "cpu"))
    assert metric(on_gpu, "auc") == pytest.approx(metric(on_cpu, "auc"), abs=0.02)


def test_reasons_are_the_same_on_the_gpu(run):
    model = run("table", "cpu").model
    on_gpu, on_cpu = (run("table", d, model, reasons=1).predictions for d in ("cuda", "cpu"))
    assert on_gpu["reason_1"] == on_cpu["reason_1"]


def test_a_tensor_left_on_the_host_is_caught(run, monkeypatch):
    value = FairLoss.value
    monkeypatch.setattr(FairLoss, "value", lambda self, logits: value(self, logits.cpu()))
    with pytest.raises(RuntimeError, match="same device"):
        run("table", method=METHODS["full_ft_reg"])


def test_attention_is_trained_without_the_kernels_that_add_in_any_order(run, monkeypatch):
    attend, is_fused = torch.nn.functional.scaled_dot_product_attention, []

    def watching(query, *others, **options):
        if query.is_cuda and query.requires_grad:
            is_fused.append(torch.backends.cuda.mem_efficient_sdp_enabled())
        return attend(query, *others, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", watching)
    run("attention", method=METHODS["surgical"])
    assert set(is_fused) == {False}


def test_images_go_to_the_gpu_in_large_batches(run, monkeypatch, tmp_path):
    forward, sizes = ImageBackbone.forward, []

    def counting(self, images):
        sizes.extend([len(images)] * (images.is_cuda and not torch.is_grad_enabled()))
        return forward(self, images)

    monkeypatch.setattr(ImageBackbone, "forward", counting)
    monkeypatch.setattr("fairhead.backbones.vision.resizing._BATCH_PIXELS", 1)

    result = run("images", method=METHODS["full_ft_reg"])
    run("images", model=result.model)
    result.model.save(tmp_path / "model.zip")
    with gpu():
        model = fairhead.load(tmp_path / "model.zip", device="cuda")
        model.predict(write_pictures(tmp_path / "pictures.zip"))

    # Eight make a CPU's batch. The smallest part has 24 rows.
    assert min(sizes) > 16
    assert sizes[-2:] == [120, 120]


@pytest.mark.parametrize("method", ["auto", "fdr", "afr"])
def test_heads_that_do_not_fit_on_the_gpu_are_fitted_on_the_cpu(run, method, monkeypatch):
    roomy, features_of = run("table", method=METHODS[method]).report, FitContext.features_of

    def without_room(self, rows):
        if self.runtime.is_gpu:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return features_of(self, rows)

    monkeypatch.setattr(FitContext, "features_of", without_room)
    cramped = run("table", method=METHODS[method]).report

    assert warning_codes(cramped) - warning_codes(roomy) == {"heads_on_cpu"}
    assert metric(cramped, "auc") == pytest.approx(metric(roomy, "auc"), abs=0.005)
