"""The operator's say in which pretrained weights a job may use."""

import pytest
import safetensors.torch
import timm

from fairhead.common.errors import InputError
from fairhead.common.limits import Limits
from fairhead.data.dataset import read_dataset
from fairhead.pipeline.check import check_job
from fairhead.pipeline.run import run_job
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
