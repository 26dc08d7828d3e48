"""Every download gives the job's predictions and the report's figures, at any precision."""

import io
import json

import numpy as np
import onnxruntime
import pytest
import safetensors
import safetensors.torch
import timm
import torch
from PIL import Image

import fairhead
from tests.core.bundle.test_table_exports import run_onnx
from tests.core.made_up import IMAGE_SPEC, QUICK_FDR, TABLE_SPEC, hiring, metric, write_pictures

ROUNDING = 2e-5
"""What float32 rounding may do to a score. bfloat16 moves scores a hundred times as far."""
WHOLE_NETWORK = {"name": "full_ft_reg", "epochs": 1, "batch_size": 32}
BFLOAT16 = {"precision": "bfloat16"}


def plain_scores(network, path, inputs):
    network.load_state_dict(safetensors.torch.load_file(path))
    with torch.no_grad():
        return network.eval()(inputs).softmax(1)[:, 1].numpy()


def download(result, folder):
    result.model.save(folder / "bundle")
    model = fairhead.load(folder / "bundle")
    for format in ("onnx", "safetensors"):
        model.export(folder / format, format)
    return model


def assert_all_agree(result, downloads, is_positive, groups):
    """`downloads` maps each format to its scores, and to its decisions where it makes any."""
    job = result.predictions.to_pandas()
    is_test, is_clear = (job.split == "test").to_numpy(), abs(job.score - 0.5) > ROUNDING
    assert is_clear.mean() > 0.99
    assert job.prediction[is_test].nunique() == 2
    for format, (scores, decisions) in downloads.items():
        np.testing.assert_allclose(scores, job.score, rtol=0, atol=ROUNDING, err_msg=format)
        # Scores near 0 hide a difference in the logits from an absolute tolerance.
        np.testing.assert_allclose(scores, job.score, rtol=1e-3, atol=1e-30, err_msg=format)
        if decisions is None:
            decisions = np.array(result.model.classes)[(scores > 0.5).astype(int)]
        assert list(decisions[is_clear]) == list(job.prediction[is_clear]), format

    selected = downloads["onnx"][0] > 0.5
    rates = [
        [selected[is_test & (groups == g) & (is_positive == y)].mean() for g in np.unique(groups)]
        for y in (False, True)
    ]
    assert metric(result.report, "equalized_odds_gap") == pytest.approx(np.ptp(rates, 1).max())


@pytest.mark.parametrize(
    "settings",
    [{}, BFLOAT16, BFLOAT16 | {"method": QUICK_FDR}, BFLOAT16 | {"method": WHOLE_NETWORK}],
    ids=["default", "bfloat16", "bfloat16-fdr", "bfloat16-network"],
)
def test_every_download_of_a_table_model_decides_as_its_job(tmp_path, settings):
    frame = hiring()
    frame.loc[::10, "hired"] = None
    result = fairhead.finetune(frame, **TABLE_SPEC, **settings)
    bundle = download(result, tmp_path).predict(frame)
    graph = run_onnx(tmp_path / "onnx", frame)
    linear, relu = torch.nn.Linear, torch.nn.ReLU
    network = torch.nn.Sequential(linear(5, 16), relu(), linear(16, 8), relu(), linear(8, 2))
    cities = [frame.city == city for city in ("Lima", "Oslo", "Pune")]
    inputs = torch.tensor(np.stack([frame.exam, frame.club, *cities], 1), dtype=torch.float32)

    downloads = {
        "bundle": (bundle.score, bundle.prediction),
        "onnx": (graph["score"], graph["prediction"]),
        "safetensors": (plain_scores(network, tmp_path / "safetensors", inputs), None),
    }

    assert_all_agree(result, downloads, (frame.hired == "yes").to_numpy(), frame.sex.to_numpy())
    np.testing.assert_allclose(graph["probability"], result.predictions["probability"], atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [{}, BFLOAT16, BFLOAT16 | {"method": WHOLE_NETWORK}],
    ids=["default", "bfloat16", "bfloat16-network"],
)
def test_every_download_of_an_image_model_decides_as_its_job(tmp_path, settings):
    files = write_pictures(tmp_path / "pictures.zip")
    spec = IMAGE_SPEC | {"backbone": IMAGE_SPEC["backbone"] | {"name": "test_resnet"}}
    result = fairhead.finetune(tmp_path / "pictures.zip", **spec, **settings)
    bundle = download(result, tmp_path).predict(files)
    pixels = np.stack([Image.open(io.BytesIO(file)) for file in files])
    session = onnxruntime.InferenceSession(tmp_path / "onnx")
    with safetensors.safe_open(tmp_path / "safetensors", "pt") as file:
        mean, std = (np.float32(json.loads(file.metadata()[name])) for name in ("mean", "std"))
    inputs = torch.tensor((np.float32(pixels) / 255 - mean) / std).permute(0, 3, 1, 2)
    network = timm.create_model("test_resnet", num_classes=2)

    downloads = {
        "bundle": (bundle.score, bundle.prediction),
        "onnx": session.run(["score", "prediction"], {"image": pixels}),
        "safetensors": (plain_scores(network, tmp_path / "safetensors", inputs), None),
    }

    rows = np.arange(len(files))
    assert_all_agree(result, downloads, rows % 2 == 1, rows // 2 % 2)


def test_the_original_the_baseline_and_a_comparison_do_not_depend_on_the_precision(tmp_path):
    first = fairhead.finetune(hiring(seed=1), **TABLE_SPEC, method=QUICK_FDR).model
    first.save(tmp_path / "first.zip")
    spec = TABLE_SPEC | {"backbone": {"model": str(tmp_path / "first.zip")}}

    def figures(precision):
        test = fairhead.finetune(hiring(), **spec, precision=precision).report["test"]
        compared = fairhead.compare(hiring(), **spec, methods=["auto"], precision=precision)
        return test["original"], test["baseline"], compared["comparison"]

    assert figures("bfloat16") == figures("float32")
