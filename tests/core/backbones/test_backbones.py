import subprocess
import sys

import pytest
import timm
import torch

from fairhead.backbones.architecture import Architecture
from fairhead.backbones.vision.published import find_published
from fairhead.backbones.vision.timm_models import TimmBackbone
from fairhead.common.errors import InputError
from fairhead.planning.backbone import resolve_backbone
from fairhead.spec import BackboneSpec
from tests.core.networks import build_backbone


def test_names_are_checked_without_loading_torch():
    script = """
import sys
from fairhead.backbones.vision.families import TIMM, TORCHVISION
assert "resnet18" in TIMM.members("resnet") and "resnet18.a1_in1k" in TIMM.members("resnet18.a")
names = TORCHVISION.members("")
assert "torchvision/resnet18" in names and "torchvision/fcn_resnet50" not in names
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("given", "kind", "name", "epochs"),
    [
        ({}, "table", "mlp", 30),
        ({}, "images", "resnet18", 0),
        ({"pretrained": False}, "images", "resnet18", 15),
        ({"name": "resnet18.a1_in1k", "epochs": 2}, "images", "resnet18.a1_in1k", 2),
        ({"name": "none"}, "table", "none", None),
    ],
)
def test_defaults_suit_the_data(given, kind, name, epochs):
    resolved, _, _ = resolve_backbone(BackboneSpec(**given), kind, None)
    assert (resolved.name, resolved.epochs) == (name, epochs)
    assert resolve_backbone(resolved, kind, None)[0] == resolved


@pytest.mark.parametrize(
    ("given", "kind", "field", "words"),
    [
        ({"name": "resnet18"}, "table", "backbone.name", "takes images"),
        ({"name": "mlp"}, "images", "backbone.name", "takes a table"),
        ({"name": "resnett18"}, "images", "backbone.name", "Did you mean 'resnet18'"),
        ({"name": "hf-hub:some/one"}, "images", "backbone.name", "No backbone is named"),
        ({"image_size": 64}, "table", "backbone.image_size", "no setting"),
        ({"name": "mlpp"}, "table", "backbone.name", "Did you mean 'mlp'"),
    ],
)
def test_a_backbone_that_cannot_work_is_refused(given, kind, field, words):
    with pytest.raises(InputError, match=words) as refusal:
        resolve_backbone(BackboneSpec(**given), kind, None)
    assert refusal.value.field == field


@pytest.mark.parametrize(
    "architecture",
    [
        Architecture("mlp", input_width=3, hidden=(4,) * 7),
        Architecture("resnet10t", image_size=32),
        Architecture("test_vit", image_size=32),
        Architecture("test_convnext", image_size=32),
        Architecture("test_efficientnet", image_size=32),
    ],
    ids=lambda architecture: architecture.name,
)
def test_blocks_hold_every_parameter_once(architecture):
    backbone = build_backbone(architecture)

    blocks = backbone.blocks()

    assert list(blocks) == ["input_layer", "block_1", "block_2", "block_3", "block_4"]
    members = [id(parameter) for block in blocks.values() for parameter in block]
    assert sorted(members) == sorted(map(id, backbone.parameters()))


def test_a_resnets_blocks_are_its_stages():
    backbone = build_backbone(Architecture("resnet10t", image_size=32))
    assert set(backbone.blocks()["block_3"]) == set(backbone.model.layer3.parameters())


def test_published_weights_see_pixels_scaled_as_they_were_trained():
    published = find_published("resnet18", None)
    backbone = TimmBackbone(Architecture("resnet18", image_size=32), published).eval()
    images = torch.randint(256, (2, 32, 32, 3), generator=torch.Generator().manual_seed(0))
    mean, deviation = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    reference = timm.create_model("resnet18", pretrained=True, num_classes=0).eval()

    expected = reference(((images / 255 - mean) / deviation).permute(0, 3, 1, 2))

    torch.testing.assert_close(backbone(images.to(torch.uint8)), expected, atol=1e-4, rtol=1e-4)
