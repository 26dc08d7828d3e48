"""Table models, run with no Fairhead code."""

import json

import numpy as np
import onnxruntime
import pytest
import safetensors
import safetensors.torch
import torch

import fairhead
from fairhead.bundle.exports import export_model
from tests.core.made_up import QUICK_FDR, TABLE_SPEC, applicants, hiring


def run_onnx(path, frame):
    session = onnxruntime.InferenceSession(path)
    names = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    is_number = {each.name: each.type == "tensor(double)" for each in session.get_inputs()}
    feed = {
        name: frame[column].to_numpy(float)
        if is_number[name]
        else np.array(list(map(str, frame[column])))
        for column, name in names.items()
    }
    return dict(
        zip([out.name for out in session.get_outputs()], session.run(None, feed), strict=True)
    )


def test_onnx_gives_a_jobs_predictions_through_gaps_and_odd_names(tmp_path):
    frame = hiring().rename(columns={"exam": "score"})
    frame["zip"] = np.random.default_rng(0).choice([101, 202, 303], len(frame))
    frame.loc[::7, "score"], frame.loc[::11, "city"] = np.nan, None
    result = fairhead.finetune(frame, **TABLE_SPEC, method=QUICK_FDR, categorical=["zip"])
    result.model.save(tmp_path / "model.zip")
    export_model(tmp_path / "model.zip", "onnx", tmp_path / "model.onnx")

    outputs, expected = run_onnx(tmp_path / "model.onnx", frame), result.predictions.to_pandas()
    assert list(outputs["prediction"]) == list(expected.prediction)
    for name in ("score", "probability"):
        np.testing.assert_allclose(outputs[name], expected[name], rtol=0, atol=1e-4)

    strange = frame[:50].assign(city="Atlantis", club=1e9, zip=101.0)
    scores = run_onnx(tmp_path / "model.onnx", strange)["score"]
    with pytest.warns(fairhead.InputWarning, match="Atlantis"):
        np.testing.assert_allclose(scores, result.model.predict(strange).score, rtol=0, atol=1e-4)


def test_onnx_gives_every_classes_score(tmp_path):
    frame = applicants().drop(columns="hired")
    result = fairhead.finetune(frame, **TABLE_SPEC | {"label": "grade"}, method=QUICK_FDR)
    result.model.export(tmp_path / "model.onnx", "onnx")

    outputs, expected = run_onnx(tmp_path / "model.onnx", frame), result.predictions.to_pandas()
    assert list(outputs["prediction"]) == list(expected.prediction)
    by_class = expected[["score_a", "score_b", "score_c"]]
    np.testing.assert_allclose(outputs["class_scores"], by_class, rtol=0, atol=1e-4)


@pytest.fixture(scope="module")
def embeddings(tmp_path_factory):
    """Far from zero and of very different scales, so that unfolded scaling would show."""
    frame, random = hiring(), np.random.default_rng(0)
    vectors = frame[["exam", "club"]].to_numpy() @ random.normal(size=(2, 12))
    vectors = (vectors + random.normal(size=vectors.shape)) * np.logspace(-1, 1.5, 12) + 5
    path = tmp_path_factory.mktemp("embeddings") / "rows.npz"
    np.savez(path, x=vectors.astype(np.float32), hired=list(frame.hired), sex=list(frame.sex))
    result = fairhead.finetune(
        path, label="hired", positive="no", sensitive=["sex"], backbone={"name": "none"}
    )
    return torch.tensor(vectors, dtype=torch.float32), result


@pytest.mark.parametrize("outputs", ["per_class", "one_logit"])
def test_a_head_on_embeddings_is_a_plain_linear_layer(embeddings, tmp_path, outputs):
    vectors, result = embeddings
    result.model.export(path := tmp_path / "head.safetensors", "safetensors", outputs=outputs)
    with safetensors.safe_open(path, "pt") as file:
        classes = json.loads(file.metadata()["outputs"])
    layer = torch.nn.Linear(12, len(classes))
    layer.load_state_dict(safetensors.torch.load_file(path))

    logits = layer(vectors).detach()
    scores = logits.sigmoid() if outputs == "one_logit" else logits.softmax(1)
    assert classes == (["no"] if outputs == "one_logit" else ["no", "yes"])
    np.testing.assert_allclose(scores[:, 0], result.predictions["score"], rtol=0, atol=1e-4)


def test_an_mlp_is_a_plain_sequential(tmp_path):
    frame = hiring()
    result = fairhead.finetune(frame, **TABLE_SPEC, method=QUICK_FDR)
    result.model.export(tmp_path / "mlp.safetensors", "safetensors")
    linear, relu = torch.nn.Linear, torch.nn.ReLU
    network = torch.nn.Sequential(linear(5, 16), relu(), linear(16, 8), relu(), linear(8, 2))
    network.load_state_dict(safetensors.torch.load_file(tmp_path / "mlp.safetensors"))

    cities = [frame.city == city for city in ("Lima", "Oslo", "Pune")]
    inputs = torch.tensor(np.stack([frame.exam, frame.club, *cities], 1), dtype=torch.float32)
    scores = network(inputs).softmax(1)[:, 1].detach()
    np.testing.assert_allclose(scores, result.predictions["score"], rtol=0, atol=1e-4)
