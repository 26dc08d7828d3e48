"""Training on cached activations against running the frozen layers in every step."""

import numpy as np
import pytest
import torch

import fairhead
from fairhead.backbones.architecture import Architecture
from fairhead.training import frozen_layers as activations
from fairhead.training.frozen_layers import cut_below_moving
from tests.core.made_up import IMAGE_SPEC, write_pictures
from tests.core.networks import build_backbone


@pytest.mark.parametrize(
    "name",
    [
        "resnet10t",
        "vit_tiny_patch16_224",
        "test_efficientnet",
        "test_convnext",
        "torchvision/resnet18",
    ],
)
def test_the_two_parts_are_the_backbone(name):
    backbone = build_backbone(Architecture(name, image_size=32))
    images = backbone.sample_inputs(3)
    for block, parameters in {**backbone.blocks(), "last_layer": []}.items():
        backbone.requires_grad_(False)
        for parameter in parameters:
            parameter.requires_grad_(True)
        cut = cut_below_moving(backbone, images)

        assert (cut is None) == (block == "input_layer")
        if cut:
            assert cut.above(cut.below(images)).equal(backbone(images))
            assert not any(parameter.requires_grad for parameter in cut.below.parameters())
            assert set(parameters) <= set(cut.above.parameters())


@pytest.mark.parametrize("block", ["block_2", "last_layer"])
def test_surgical_tuning_gives_the_same_model_without_the_cache(tmp_path, monkeypatch, block):
    write_pictures(tmp_path / "pictures.zip")
    method = {"name": "surgical", "block": block, "epochs": 2, "batch_size": 32}
    spec = IMAGE_SPEC | {"method": method, "precision": "float32"}

    def tuned(cache):
        return fairhead.finetune(tmp_path / "pictures.zip", **spec, cache=tmp_path / cache).model

    cached = tuned("fast")
    monkeypatch.setattr(activations, "MOST_BYTES", 0)
    plain = tuned("plain")

    assert [path.parent.name for path in tmp_path.glob("*/activations*")] == ["fast"] * 2
    np.testing.assert_allclose(cached.head.weight, plain.head.weight, atol=1e-4)
    weights = [model.backbone.state_dict() for model in (cached, plain)]
    torch.testing.assert_close(*weights, atol=1e-3, rtol=0)


def test_a_network_that_cannot_be_traced_is_not_cut():
    backbone = build_backbone(Architecture("test_vit", image_size=32)).requires_grad_(False)
    backbone.blocks()["block_2"][0].requires_grad_(True)
    assert cut_below_moving(backbone, backbone.sample_inputs(3)) is None
