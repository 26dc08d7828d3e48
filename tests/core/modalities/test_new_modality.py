"""A new kind of input is one file and one registering line."""

import string

import numpy as np
import onnxruntime
import pytest

import fairhead
from fairhead.data.dataset import dataset_from_table
from fairhead.modalities.registry import MODALITIES
from fairhead.pipeline.run import run_job
from fairhead.planning.plan import Sources
from fairhead.spec import parse_spec
from tests.core.modalities.letters import Letters, count_letters

SPEC = {"label": "has_e", "sensitive": ["group"], "backbone": {"name": "letters"}}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(MODALITIES, "letters", Letters())


def words(count, seed):
    random = np.random.default_rng(seed)
    made = ["".join(each) for each in random.choice(list(string.ascii_lowercase), (count, 12))]
    groups = random.choice(["a", "b"], count).tolist()
    return {"word": made, "group": groups, "has_e": ["e" in word for word in made]}


def test_it_serves_a_job_a_bundle_a_prediction_and_an_export(tmp_path):
    result = fairhead.finetune(words(1000, 0), **SPEC)
    result.model.save(bundle := tmp_path / "model.zip")
    model, new = fairhead.load(bundle), words(50, 1)

    assert result.report["test"]["model"]["metrics"]["accuracy"]["value"] == 1
    assert model.manifest.kind == "letters"
    assert "pipeline_tag: text-classification" in model.card.replace('"', "")
    assert model.predict(new["word"]).prediction.tolist() == new["has_e"]

    sources = Sources({"new": dataset_from_table(new, tmp_path / "new")}, {"model": bundle})
    spec = parse_spec({"kind": "predict", "dataset": "new", "model": "model"})
    scored = run_job(spec, sources, cache=tmp_path / "cache").predictions
    assert scored["prediction"].to_pylist() == new["has_e"]

    model.export(exported := tmp_path / "model.onnx", "onnx")
    inputs = {"counts": count_letters(new["word"]).astype(np.float32)}
    (predicted,) = onnxruntime.InferenceSession(exported).run(["prediction"], inputs)
    assert predicted.tolist() == new["has_e"]


@pytest.mark.parametrize("method", ["full_ft_reg", "surgical", "fair_n"])
def test_methods_that_train_a_network_are_refused_by_what_the_family_declares(method):
    with pytest.raises(fairhead.InputError) as refusal:
        fairhead.finetune(words(200, 0), **SPEC, method=method)
    assert (refusal.value.code, refusal.value.field) == ("method_mismatch", "method.name")
