"""The manual's pipeline, run by the light client against a real MLflow server."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from fairhead_cli.main import app
from fairhead_client import Client, FairheadError
from tests.installs import Environment
from tests.processes import Program, free_port
from tests.services import QUICK
from tests.support import ROOT, code_blocks
from tests.tracking import Mlflow, answers


@pytest.fixture(scope="module")
def server():
    with Mlflow.running() as server:
        yield server


@pytest.fixture
def registry(server, tmp_path, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
    return MlflowClient(server.url, server.url)


def test_the_page_gates_registers_and_serves_a_model(api, registry, client_wheel, tmp_path):
    light, port = Environment(tmp_path / "venv", borrowing=True), str(free_port())
    light.install_alone(client_wheel)
    variables = light.variables(url=api.url) | {"COMMIT": "1234e56"}
    variables["PATH"] += f":{Path(sys.executable).parent}"
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    blocks = (block.replace("5001", port) for block in code_blocks("docs/pipelines.md", "sh"))
    _install, train, ask_fairhead, serve, ask_mlflow = blocks

    def shell(script):
        return subprocess.check_output(["bash", "-euc", script], env=variables, text=True)

    assert shell(train) == "models:/income/1\n"
    result = json.loads(Path("result.json").read_text())
    run, test = registry.get_run(result["mlflow"]["run_id"]), result["report"]["test"]
    for prefix, side in {"before": "baseline", "after": "model"}.items():
        logged = [run.data.metrics[f"{prefix}.equalized_odds_gap{end}"] for end in ("", ".high")]
        gap = test[side]["metrics"]["equalized_odds_gap"]
        assert logged == [gap["value"], gap["high"]]
    assert (run.info.status, run.info.run_name) == ("FINISHED", "income")
    assert run.data.params["fairness.max_gap"] == "0.1"
    assert run.data.tags["metadata.commit"] == "1234e56"
    files = {each.path for each in registry.list_artifacts(run.info.run_id)}
    assert files == {"report.html", "report.json", "spec.json", "model"}
    version = registry.get_model_version("income", "1")
    assert (version.run_id, version.tags["fairhead.verdict"]) == (run.info.run_id, "met")

    [ours] = json.loads(shell(ask_fairhead))["predictions"]
    with Program(["bash", "-c", f"exec {serve}"], tmp_path / "log", env=variables) as serving:
        serving.wait_until(lambda: answers(f"http://127.0.0.1:{port}/ping"))
        [theirs] = json.loads(shell(ask_mlflow))["predictions"]
    assert {"row": 0, **theirs} == pytest.approx(ours, abs=1e-6)


def test_a_job_that_fails_the_gate_is_logged_but_not_registered(api, registry, small_adult_path):
    odd = {"metadata": {"a/../b?": 1}, "require": {"auc": {"min": 0.99}}}
    job = api.succeeded(api.submit(api.upload(small_adult_path), QUICK | odd))["id"]
    words = ["jobs", "log", job, "--gate", "--register", "risky", "--experiment", "gates"]

    done = CliRunner().invoke(app, [*words, "--json", "--url", api.url])

    logged = json.loads(done.stdout)
    assert (done.exit_code, logged["version"]) == (3, None)
    assert not registry.search_registered_models("name = 'risky'")
    run = registry.get_run(logged["run_id"])
    assert registry.get_experiment(run.info.experiment_id).name == "gates"
    assert run.data.tags["fairhead.verdict"] == "missed"
    assert json.loads(run.data.params["metadata"]) == odd["metadata"]


def test_an_audit_is_logged_with_a_step_for_each_period(api, server, registry, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    rows = [("2025-01-10", sex, row % 2) for sex in "fm" for row in range(200)]
    rows += [
        ("2025-02-10", sex, int(row < n))
        for sex, n in [("f", 40), ("m", 120)]
        for row in range(200)
    ]
    spec = {"kind": "audit", "prediction_column": "hired", "sensitive": ["sex"]}
    with Client(api.url) as client:
        dataset = client.upload(pd.DataFrame(rows, columns=["day", "sex", "hired"]))
        job = client.wait(
            client.create_job(dataset, **spec, over={"column": "day", "every": "month"})
        )
        with pytest.raises(FairheadError, match="has no model"):
            client.log_to_mlflow(job, register_as="audit", tracking_uri=server.url)
        run = client.log_to_mlflow(job, tracking_uri=server.url)

    assert run.model_uri is None
    assert registry.get_run(run.run_id).data.metrics["demographic_parity_gap"] == pytest.approx(0.2)
    steps = registry.get_metric_history(run.run_id, "by_period.demographic_parity_gap")
    assert {each.step: each.value for each in steps} == pytest.approx({0: 0, 1: 0.4})


def test_an_absent_mlflow_is_found_before_anything_is_sent(api, small_adult_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    words = ["run", str(small_adult_path), "--label", "income", "--sensitive", "sex", "--mlflow"]
    done = CliRunner().invoke(app, [*words, "--url", api.url])
    assert done.exit_code == 1
    assert "MLFLOW_TRACKING_URI" in done.stderr
    assert "Uploaded" not in done.stderr
