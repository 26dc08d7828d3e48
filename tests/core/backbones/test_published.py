"""The operator's say in which pretrained weights a job may use."""

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image

from fairhead.backbones.settings import BackboneSpec
from fairhead.backbones.vision.resizing import ResizeAndCrop
from fairhead.backbones.vision.timm_models import TimmBackbone
from fairhead.common.errors import InputError
from fairhead.common.limits import Limits
from fairhead.data.dataset import read_dataset
from fairhead.pipeline.check import check_job
from fairhead.pipeline.run import run_job
from fairhead.planning.backbone import resolve_backbone
from fairhead.planning.plan import Sources
from fairhead.spec import parse_spec
from tests.core.made_up import IMAGE_SPEC, QUICK_FDR, write_pictures


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    write_pictures(folder / "pictures.zip")
    return {"data": read_dataset(folder / "pictures.zip", folder)}


def spec(name, **backbone):
    backbone |= {"name": name, "image_size": 32}
    return parse_spec(IMAGE_SPEC | {"dataset": "data", "backbone": backbone, "method": QUICK_FDR})


def test_only_allowed_weights_pass(datasets):
    sources = Sources(datasets, limits=Limits(allowed_pretrained="resnet18*, vit_*"))
    check_job(spec("resnet18.a1_in1k"), sources)
    check_job(spec("resnet50", pretrained=False), sources)
    with pytest.raises(InputError, match="does not allow"):
        check_job(spec("resnet50"), sources)


@pytest.mark.parametrize("name", ["hf-hub:timm/resnet18.a1_in1k", "local-dir:/", "resnet18.nope"])
def test_a_name_cannot_point_anywhere_else(datasets, name):
    with pytest.raises(InputError, match="No backbone is named"):
        check_job(spec(name), Sources(datasets))


def test_weights_come_from_the_operators_folder(datasets, tmp_path):
    weights = timm.create_model("test_resnet").state_dict()
    safetensors.torch.save_file(weights, tmp_path / "test_resnet.safetensors")
    sources = Sources(datasets, limits=Limits(pretrained_folder=tmp_path))

    model = run_job(spec("test_resnet"), sources, cache=tmp_path / "cache").model
    assert model.backbone.state_dict()["model.conv1.0.weight"].equal(weights["conv1.0.weight"])
    with pytest.raises(InputError, match=r"has no resnet18\.safetensors"):
        check_job(spec("resnet18"), sources)


def architecture_of(**backbone):
    settings, *_ = resolve_backbone(BackboneSpec(**backbone), "images", None)
    return TimmBackbone.expected_inputs(settings, Limits())[0]


@pytest.mark.parametrize(
    "name", ["resnet18", "resnet18.tv_in1k", "botnet26t_256", "vit_base_patch16_384", "tinynet_e"]
)
def test_published_weights_see_images_as_timm_prepares_them(name):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(300, 451, 3), dtype="u1"))
    config = timm.data.resolve_data_config(pretrained_cfg=timm.get_pretrained_cfg(name).to_dict())
    expected = timm.data.create_transform(**config, normalize=False)(image)

    pixels = np.array(ResizeAndCrop.of(architecture_of(name=name)).apply(image))

    assert torch.from_numpy(pixels).permute(2, 0, 1).equal(expected)


def test_a_network_of_a_fixed_size_gets_it_and_a_size_of_ones_own_is_not_cropped():
    assert TimmBackbone(architecture_of(name="botnet26t_256", pretrained=False)).width == 2048
    assert architecture_of(name="tinynet_e", pretrained=False).image_size == 224
    assert ResizeAndCrop.of(architecture_of(name="resnet18", image_size=64)).sides == (64,)
