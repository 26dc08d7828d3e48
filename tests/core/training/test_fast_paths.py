"""Each fast way of feeding or running a network, against the plain one."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.utils import parameters_to_vector

from fairhead.backbones.base import build_backbone
from fairhead.common.cache import Cache
from fairhead.common.errors import InputError
from fairhead.common.progress import ProgressReporter
from fairhead.heads.logistic import cross_entropies, with_first_class
from fairhead.modalities.image.resizing import ResizeAndCrop
from fairhead.modalities.image.source import ImageSource
from fairhead.training.architecture import Architecture
from fairhead.training.inference import for_inference
from fairhead.training.inputs import Inputs
from fairhead.training.jpeg_batches import read_on_device
from fairhead.training.network import Network, embed_batch
from fairhead.training.runtime import Runtime
from tests.core.data.zips import image_bytes, write_zip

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
    images = backbone.sample_images(4)
    exact = embed_batch(backbone, images, Runtime(device))

    fast = for_inference(backbone)

    assert np.abs(embed_batch(fast, images, Runtime(device)) - exact).max() < 2e-5 * exact.std()
    assert np.array_equal(embed_batch(backbone, images, Runtime(device)), exact)
    assert "resnet" not in name or "BatchNorm" not in str(fast)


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
        loss = network(backbone.sample_images(16))[:, 0].sum()
        # What the next allocations would otherwise find zeroed.
        [torch.full_like(weight, torch.nan) for weight in backbone.parameters()]
        gradients.append(
            parameters_to_vector(
                each.contiguous() for each in torch.autograd.grad(loss, [*backbone.parameters()])
            )
        )

    exact, coarse = gradients
    assert (coarse - exact).norm() < 0.2 * exact.norm()


@on_each_device
@pytest.mark.parametrize(
    "resizing",
    [ResizeAndCrop(48), ResizeAndCrop(32, (40,), "bilinear"), ResizeAndCrop(32, (), "nearest")],
)
def test_batched_decoding_gives_pillows_pixels(tmp_path, resizing, device):
    blotches = Image.fromarray(np.random.default_rng(0).integers(0, 256, (4, 4, 3), dtype=np.uint8))
    square, wide = blotches.resize((48, 48)), blotches.resize((90, 60))
    (sideways := Image.Exif())[0x0112] = 6
    files = {
        "a": image_bytes(square, "JPEG"),
        "b": image_bytes(wide, "JPEG"),
        "c": image_bytes(wide, "JPEG", exif=sideways),
        "d": image_bytes(wide.convert("CMYK"), "JPEG"),
        "e": image_bytes(square),
        "f": image_bytes(square.rotate(90), "JPEG"),
        "cut": image_bytes(wide, "JPEG")[:-200],
    }
    images = ImageSource([(write_zip(tmp_path / "zip", files | {"metadata.csv": ""}), list(files))])
    rows, device = np.array([5, 3, 0, 2, 1, 4]), torch.device(device)

    batched = read_on_device(images, resizing, rows, device).cpu().numpy()

    assert [bool(images.plain_jpeg(row)) for row in range(7)] == [1, 1, 0, 0, 0, 1, 0]
    assert np.abs(batched - images.read(rows, resizing).astype(int)).mean((1, 2, 3)).max() < 2
    with pytest.raises(InputError, match="'cut'"):
        read_on_device(images, resizing, np.arange(7), device)


def test_pixels_decoded_for_training_are_cached_apart(tmp_path):
    def pixels(level):
        return lambda rows, *_: torch.full((len(rows), 2, 2, 3), level, dtype=torch.uint8)

    exact = Inputs(pixels(1), 3, "", 2, read_on_device=pixels(2))
    for inputs, level in ((exact.decoded_on(torch.device("cpu")), 2), (exact, 1)):
        assert (
            inputs.for_many_passes(Cache(tmp_path), ProgressReporter()).read(np.arange(3)) == level
        ).all()


def test_a_callers_leave_to_round_products_is_suspended():
    torch.set_float32_matmul_precision("medium")
    try:
        products = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
        with Runtime(torch.device("cpu")).numerics():
            assert [each.fp32_precision for each in products] == ["ieee", "ieee"]
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


@on_each_device
def test_resident_rows_are_the_rows(device):
    values, rows = np.random.default_rng(0).random((20_000, 3)), np.array([19_999, 0, 8192, 0])
    resident = Inputs(values.__getitem__, len(values), "").resident(Runtime(torch.device(device)))
    assert resident.read(rows).tolist() == values[rows].tolist()


def test_the_loss_of_one_logit_is_that_of_two():
    logits = 30 * torch.randn(3, 1, 50, generator=torch.Generator().manual_seed(0))
    labels = torch.arange(50) % 2
    plain = torch.nn.functional.cross_entropy(
        with_first_class(logits), labels.expand(3, -1), reduction="none"
    )
    torch.testing.assert_close(cross_entropies(logits, labels), plain)
