"""Whole jobs through `fairhead serve`."""

import io
import json
import subprocess
import sys
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from tests.services import QUICK, QUICK_METHOD, body, problem
from tests.support import ROOT

SPEC = QUICK | {"backbone": {"name": "mlp", "epochs": 2}}


@pytest.fixture(scope="module")
def dataset(api, small_adult_path):
    return api.upload(small_adult_path)


@pytest.fixture(scope="module")
def job(api, dataset):
    return api.succeeded(api.submit(dataset, SPEC))


@pytest.fixture(scope="module")
def predictions(api, job):
    response = api.get(job["links"]["predictions"])
    assert response.headers["content-type"].startswith("text/csv")
    return pd.read_csv(io.BytesIO(response.content))


def test_the_report_describes_the_predictions(api, job, predictions, small_adult_path):
    report = body(api.get(job["links"]["report"]))
    test = predictions.split == "test"
    hits = predictions.prediction[test] == pd.read_csv(small_adult_path).income[test]
    assert list(predictions.row) == list(range(4000))
    assert report["test"]["model"]["metrics"]["accuracy"]["value"] == pytest.approx(hits.mean())


def test_the_events_tell_the_jobs_story(api, job):
    events = api.events(job["id"])
    steps = [event["status"] or event["stage"] for event in events if event["type"] != "figures"]
    stages = ["prepare", "pretrain", "embed", "fit", "evaluate"]
    assert steps == ["queued", "running", *stages, "succeeded"]
    assert sum("loss" in (event["figures"] or {}) for event in events) == 2
    assert job["progress"]["fraction"] == 1


def test_the_bundle_reproduces_the_predictions_elsewhere(
    api, job, predictions, small_adult_path, tmp_path
):
    model = body(api.get(f"/v1/models/{job['model']}"))
    bundle = api.get(model["links"]["download"]).content
    assert (model["job"], model["classes"]) == (job["id"], ["<=50K", ">50K"])
    assert len(bundle) == model["size_bytes"]
    (tmp_path / "model.zip").write_bytes(bundle)
    rows = pd.read_csv(small_adult_path).drop(columns=["sex", "income"])
    rows.to_csv(tmp_path / "rows.csv", index=False)

    script = """
import json, fairhead
result = fairhead.load("model.zip").predict("rows.csv")
print(json.dumps([result.prediction.tolist(), result.score.tolist()]))
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    decisions, scores = json.loads(output)
    assert decisions == list(predictions.prediction)
    np.testing.assert_allclose(scores, predictions.score, rtol=0, atol=1e-5)


def test_a_second_job_on_the_same_data_does_not_pretrain(api, dataset, job):
    second = api.succeeded(api.submit(dataset, SPEC | {"fairness": {"notion": "max_min"}}))
    assert not any("loss" in (event["figures"] or {}) for event in api.events(second["id"]))


def weights_of(api, job):
    with ZipFile(io.BytesIO(api.get(job["links"]["download"]).content)) as bundle:
        return safetensors.numpy.load(bundle.read("weights.safetensors"))


def test_a_job_starts_from_a_stored_model(api, dataset, job):
    spec = QUICK | {"backbone": {"model": job["model"]}, "fairness": {"notion": "max_min"}}
    second = api.succeeded(api.submit(dataset, spec))
    before, after = (weights_of(api, each) for each in (job, second))
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {"head.weight", "head.bias"} < before.keys()

    assert api.delete(second["links"]["model"]).status_code == 204
    assert api.job(second["id"])["model"] is None
    problem(api.get(second["links"]["download"]), 404, "model_not_found")


def test_a_comparison_has_a_table_and_no_model(api, dataset, job):
    comparison = {"methods": [QUICK_METHOD], "seeds": 2}
    spec = {**SPEC, "kind": "compare", "compare": comparison}
    del spec["method"]
    compared = api.succeeded(api.submit(dataset, spec))

    table = api.get(compared["links"]["report_markdown"])
    assert table.headers["content-type"].startswith("text/markdown")
    assert "fdr" in table.text.lower()
    assert compared["model"] is None
    problem(api.get(f"/v1/jobs/{compared['id']}/predictions"), 404, "no_predictions")
    problem(api.get(f"/v1/jobs/{job['id']}/report.md"), 404, "not_a_comparison")


def test_deleting_a_dataset_leaves_only_reports_and_models(
    api, deployment, small_adult_path, tmp_path
):
    def files():
        return {path for path in deployment.storage.glob("*/*/**/*") if path.is_file()}

    before = files()
    pd.read_csv(small_adult_path)[:3000].to_parquet(tmp_path / "fewer.parquet")
    dataset = api.upload(tmp_path / "fewer.parquet")
    job = api.succeeded(api.submit(dataset, SPEC))
    assert any("cache" in path.parts for path in files() - before)

    assert api.delete(f"/v1/datasets/{dataset}").status_code == 204
    assert [path.name for path in files() - before] == ["bundle.zip"]
    assert body(api.get(job["links"]["report"]))["test"]
    problem(api.get(job["links"]["predictions"]), 410, "predictions_erased")


def test_the_demo_prints_before_and_after(api, small_adult_path, tmp_path):
    command = [sys.executable, ROOT / "examples" / "demo.py", "--url", str(api.base_url)]
    output = subprocess.check_output(
        [*command, "--data", small_adult_path], text=True, cwd=tmp_path
    )
    page = tmp_path / "fairhead-results" / "demo.html"
    assert output.splitlines()[-1].endswith(str(page))
    assert "Fairness report" in page.read_text()
    newest = body(api.get("/v1/jobs"))["data"][0]
    report = body(api.get(newest["links"]["report"]))

    assert newest["spec"]["fairness"]["max_gap"] == 0.1
    for name in ("baseline", "model"):
        assert f"{report['test'][name]['metrics']['equalized_odds_gap']['value']:.3f}" in output
    assert f"Verdict: {report['verdict']['status']}" in output
