"""A team's own network, in and out again. tests/service runs the same through HTTP."""

import io
from zipfile import ZipFile

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
from PIL import Image
from torchvision import transforms

import fairhead
from fairhead.bundle.importing import import_model
from fairhead.bundle.importing.conversion import convert
from fairhead.bundle.importing.description import ModelDescription
from tests.core.made_up import QUICK_FDR, warning_codes, write_pictures

DESCRIPTION = {
    "library": "timm",
    "architecture": "test_resnet",
    "classes": [1, 0],
    "resize": [36],
    "interpolation": "bilinear",
    "image_size": 32,
    "mean": [0.4, 0.5, 0.6],
    "std": [0.2, 0.3, 0.25],
}
PREPARE = transforms.Compose(
    [
        transforms.Resize(36),
        transforms.CenterCrop(32),
        transforms.ToTensor(),
        transforms.Normalize(DESCRIPTION["mean"], DESCRIPTION["std"]),
    ]
)


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    path = tmp_path_factory.mktemp("pictures") / "pictures.zip"
    images = write_pictures(path, 200)
    return path, torch.stack([PREPARE(Image.open(io.BytesIO(image))) for image in images])


@pytest.fixture
def bring(tmp_path):
    def bring(weights, **fields):
        safetensors.torch.save_file(weights, tmp_path / "theirs")
        convert(str(tmp_path / "theirs"), DESCRIPTION | fields, str(tmp_path / "model.zip"))
        return str(tmp_path / "model.zip")

    return bring


def refit(path, model, **backbone):
    spec = {"label": "bright", "sensitive": ["tint"], "method": QUICK_FDR}
    return fairhead.finetune(path, **spec, backbone={"model": model, **backbone})


def resnet(outputs=2):
    torch.manual_seed(0)
    return timm.create_model("test_resnet", num_classes=outputs).eval()


def mobilenet():
    torch.manual_seed(0)
    network = torchvision.models.mobilenet_v3_small(num_classes=2)
    # With batch norm's first statistics, all features would be close to 0.
    torch.optim.swa_utils.update_bn([torch.randn(32, 3, 32, 32)], network)
    return network.eval()


CASES = {
    "timm, classes reversed": (resnet, {}, "fc"),
    "one logit": (lambda: resnet(1), {"positive": 0}, "fc"),
    "wrapped for several GPUs": (lambda: torch.nn.DataParallel(resnet()), {}, "module.fc"),
    "torchvision, a head of several layers": (
        mobilenet,
        {"library": "torchvision", "architecture": "mobilenet_v3_small"},
        "classifier.3",
    ),
}


@pytest.mark.parametrize(("build", "fields", "last_layer"), CASES.values(), ids=CASES)
def test_the_fair_weights_go_back_into_the_same_class(
    pictures, bring, tmp_path, build, fields, last_layer
):
    def bright_scores():
        logits = network(pictures[1]).detach()
        return (1 - logits.sigmoid() if logits.shape[1] == 1 else logits.softmax(1))[:, 0].numpy()

    network = build()
    before, scores = {k: v.clone() for k, v in network.state_dict().items()}, bright_scores()
    result = refit(pictures[0], bring(before, **fields))
    result.model.export(tmp_path / "fair", "safetensors")
    network.load_state_dict(after := safetensors.torch.load_file(tmp_path / "fair"), strict=True)

    changed = {key for key in before if not before[key].equal(after[key])}
    assert changed == {f"{last_layer}.weight", f"{last_layer}.bias"}
    np.testing.assert_allclose(bright_scores(), result.predictions["score"], rtol=0, atol=1e-4)
    test = np.flatnonzero(result.predictions["split"].to_numpy() == "test")
    accuracy = result.report["test"]["original"]["metrics"]["accuracy"]["value"]
    assert accuracy == pytest.approx(np.mean((scores[test] > 0.5) == test % 2))


def test_the_report_warns_until_the_rows_are_declared_unseen(pictures, bring):
    model = bring(resnet().state_dict())
    assert "test_rows_maybe_seen" in warning_codes(refit(pictures[0], model).report)
    declared = refit(pictures[0], model, unseen=["train", "validation", "test"]).report
    assert not any(code.endswith("maybe_seen") for code in warning_codes(declared))
    with pytest.raises(fairhead.InputError, match="drawn at random"):
        refit(pictures[0], model, unseen=["test"])


def test_other_classes_are_refused_unless_the_task_is_new(pictures, bring):
    model = bring(resnet().state_dict(), classes=["cat", "dog"])
    with pytest.raises(fairhead.InputError, match="'cat', 'dog'"):
        refit(pictures[0], model)
    assert "original" not in refit(pictures[0], model, new_task=True).report["test"]


@pytest.mark.parametrize(
    ("change", "fields", "words"),
    [
        ({}, {"architecture": "resnet10t"}, "do not fit timm's resnet10t"),
        ({}, {"classes": [0, 1, 2]}, "2 outputs, but 3 classes"),
        ({"extra.weight": torch.ones(1)}, {}, "no place for 'extra.weight'"),
        ({"fc.bias": torch.tensor([0, torch.nan])}, {}, "NaN or infinite, first in 'fc.bias'"),
    ],
)
def test_weights_that_do_not_fit_are_refused_with_the_cause(bring, change, fields, words):
    with pytest.raises(fairhead.InputError, match=words):
        bring(resnet().state_dict() | change, **fields)


@pytest.mark.parametrize("as_zip", [True, False])
def test_a_pickle_is_refused_with_a_line_that_converts_it(tmp_path, monkeypatch, as_zip):
    monkeypatch.chdir(tmp_path)
    model = resnet()
    torch.save(model.state_dict(), "model.pt", _use_new_zipfile_serialization=as_zip)
    with pytest.raises(fairhead.InputError) as refusal:
        import_model(tmp_path / "model.pt", ModelDescription(**DESCRIPTION), tmp_path / "out")

    assert refusal.value.code == "pickle_refused"
    exec(refusal.value.hint.partition("run: ")[2], {"model": model, "safetensors": safetensors})
    model.load_state_dict(safetensors.torch.load_file("weights.safetensors"))


@pytest.mark.parametrize(
    ("old", "new"),
    [(b'"test_resnet"', b'"hf-hub:someone/else"'), (b'"positive": 0', b'"positive": 7')],
)
def test_a_bundle_that_was_tampered_with_is_refused(bring, tmp_path, old, new):
    with ZipFile(bring(resnet().state_dict())) as whole, ZipFile(tmp_path / "bad", "w") as copy:
        assert old in whole.read("manifest.json")
        for name in whole.namelist():
            copy.writestr(name, whole.read(name).replace(old, new))
    with pytest.raises(fairhead.InputError):
        import_model(tmp_path / "bad", None, tmp_path / "out")
