"""Each fast way of feeding or running a network, against the plain one."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector

from fairhead.backbones.architecture import Architecture
from fairhead.training.inference import fast_embedder, for_inference, in_onnx_runtime
from fairhead.training.inputs import Inputs
from fairhead.training.network import Network, embed_batch
from fairhead.training.runtime import Runtime, fastest_precision
from fairhead.training.trainer import resident
from tests.core.networks import build_backbone

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])


@on_each_device
@pytest.mark.parametrize(
    "name", ["resnet18", "test_efficientnet", "test_vit", "torchvision/resnet18"]
)
def test_folded_features_differ_by_rounding_only(name, device):
    device = torch.device(device)
    torch.manual_seed(0)
    backbone = build_backbone(Architecture(name, image_size=64)).to(device)
    for norm in (m for m in backbone.modules() if isinstance(m, torch.nn.BatchNorm2d)):
        for values in (norm.weight.data, norm.running_var):
            values.uniform_(0.5, 1.5)
        norm.running_mean.normal_(std=0.2)
    images = backbone.sample_inputs(4)
    exact = embed_batch(backbone, images, Runtime(device))

    fast = for_inference(backbone)

    assert np.abs(embed_batch(fast, images, Runtime(device)) - exact).max() < 2e-5 * exact.std()
    assert np.array_equal(embed_batch(backbone, images, Runtime(device)), exact)
    assert "resnet" not in name or "BatchNorm" not in str(fast)


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_many_images_get_the_same_features_from_onnx_runtime(name):
    backbone = build_backbone(Architecture(name, image_size=64)).eval()
    images, rows, cpu = (
        backbone.sample_inputs(7).numpy(),
        np.arange(7),
        Runtime(torch.device("cpu")),
    )
    exact = embed_batch(backbone, images, cpu)
    calls = []
    backbone.register_forward_hook(lambda *_: calls.append(1))
    embed = fast_embedder(backbone, Inputs(lambda r: images[r % 7], 4000, "", is_heavy=True), cpu)
    calls.clear()

    assert np.abs(embed(rows) - exact).max() < 2e-5 * exact.std()
    assert not calls


def test_a_network_that_its_trace_misreads_stays_in_torch():
    class Branching(torch.nn.Module):
        def forward(self, rows):
            return rows if rows.max() < 5 else -rows

    sample = np.arange(10, dtype=np.float32).reshape(5, 2)
    assert in_onnx_runtime(Branching(), sample, -sample) is None


@on_each_device
@pytest.mark.parametrize("size", [8, 16, 32])
@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "test_nfnet"])
def test_bfloat16_gradients_are_near_the_float32_ones(name, size, device):
    """At the smaller sizes, a map of one pixel meets a stride of two."""
    torch.manual_seed(0)
    backbone, gradients = build_backbone(Architecture(name, image_size=size)), []
    for gain in (weight for weight in backbone.parameters() if not weight.any()):
        gain.data.fill_(0.5)
    for precision in ("float32", "bfloat16"):
        runtime = Runtime(torch.device(device), precision)
        with runtime.seeded(0):
            network = Network(backbone, 2, runtime).eval()
        loss = network(backbone.sample_inputs(16))[:, 0].sum()
        # What the next allocations would otherwise find zeroed.
        [torch.full_like(weight, torch.nan) for weight in backbone.parameters()]
        gradients.append(
            parameters_to_vector(
                each.contiguous() for each in torch.autograd.grad(loss, [*backbone.parameters()])
            )
        )

    exact, coarse = gradients
    assert (coarse - exact).norm() < 0.2 * exact.norm()


HOST_PROGRAM = """
import torch
from fairhead.training.runtime import Runtime

backends = torch.backends
kernels = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv
for setting in (
    "pass",
    "torch.set_float32_matmul_precision('medium')",
    "backends.cudnn.allow_tf32 = backends.cudnn.benchmark = True",
    "backends.cudnn.conv.fp32_precision = 'ieee'",
    "backends.fp32_precision = 'tf32'",
):
    exec(setting)
    before = [each.fp32_precision for each in kernels], backends.cudnn.benchmark
    with Runtime(torch.device("cpu")).numerics():
        assert {each.fp32_precision for each in kernels} == {"ieee"}, setting
        assert not backends.cudnn.benchmark
    assert before == ([each.fp32_precision for each in kernels], backends.cudnn.benchmark), setting
    if setting == "pass":
        assert backends.cudnn.allow_tf32 and torch.get_float32_matmul_precision() == "highest"
"""


def test_a_callers_leave_to_round_products_is_suspended():
    """In a process of its own, since torch's two ways to give that leave cannot be undone."""
    subprocess.run([sys.executable, "-c", HOST_PROGRAM], check=True)


def test_bfloat16_is_for_the_chosen_gpu_to_support(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: (7 + gpu.index, 0))
    chosen = [fastest_precision(torch.device("cuda", index)) for index in (0, 1)]
    assert chosen == ["float32", "bfloat16"]


@on_each_device
def test_resident_rows_are_the_rows(device):
    values, rows = np.random.default_rng(0).random((20_000, 3)), np.array([19_999, 0, 8192, 0])
    inputs = resident(Inputs(values.__getitem__, len(values), ""), Runtime(torch.device(device)))
    assert inputs.read(rows).tolist() == values[rows].tolist()
