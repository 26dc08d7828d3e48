"""The manual's examples, as they are written."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.checkpoints import classifier, fine_tune, posts, save
from tests.services import FAIRHEAD, environment
from tests.support import ROOT, code_blocks


@pytest.fixture(autouse=True)
def folder(api, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FAIRHEAD_URL", api.url)
    return tmp_path


def shell(api, script):
    variables = environment(url=api.url) | {"PATH": f"{FAIRHEAD.parent}:{os.environ['PATH']}"}
    script = script.replace("http://127.0.0.1:8000", api.url)
    return subprocess.check_output(["bash", "-euc", script], env=variables, text=True)


def test_the_clients_examples(folder, capsys):
    exec("\n".join(code_blocks("docs/client.md", "python")), {})
    assert "met" in capsys.readouterr().out.split()
    assert (folder / "model.onnx").stat().st_size > 10_000


def test_the_commands_examples(api, folder):
    assert "Verdict: met" in shell(api, "\n".join(code_blocks("docs/cli.md", "sh")))
    assert (folder / "results" / "model.onnx").exists()
    shell(api, *code_blocks("docs/reasons.md", "sh"))
    assert "reason_4_contribution" in (folder / "scored" / "predictions.csv").read_text()


def test_the_readmes_job_in_curl(api, folder):
    assert '"status": "met"' in shell(api, code_blocks("README.md", "sh")[1])
    assert (folder / "model.zip").read_bytes().startswith(b"PK")


def test_the_lenders_page(folder):
    *steps, serving = code_blocks("docs/lending.md", "python")
    exec("\n".join(steps), page := {})
    newer, inputs, scored, report = (page[n] for n in ("newer", "inputs", "scored", "report"))

    assert report.verdict.status != "missed"
    html = (folder / "report.html").read_text()
    assert "used no guess of the group" in html
    assert "network" not in html
    test = newer[page["client"].predictions(page["job"]).to_pandas().split.to_numpy() == "test"]
    fair, gaps = page["lightgbm"].Booster(model_file="fair.txt"), {}
    for name, booster in {"original": page["booster"], "model": fair}.items():
        at = report.operating_point.test[name]
        approved = pd.Series(booster.predict(test[inputs]) > at.threshold, test.index)
        gaps[name] = np.ptp(approved[test.repaid == 1].groupby(test.sex).mean())
        assert (approved.mean(), gaps[name]) == pytest.approx(
            (at.selection_rate.value, at.fairness.value)
        )
        assert approved.mean() == pytest.approx(0.25, abs=0.02)
    assert gaps["model"] < 0.08 < gaps["original"]

    pushes = fair.predict(page["applicants"], pred_contrib=True)[:, :-1]
    assert list(scored.reason_1) == list(np.array(inputs)[pushes.argmin(axis=1)])
    page["applicants"].to_parquet("applicants.parquet")
    script = [
        "import sys, pandas; sys.modules['fairhead'] = sys.modules['fairhead_client'] = None",
        "applicants = pandas.read_parquet('applicants.parquet')",
        serving,
        "np.save('served.npy', np.c_[approved, probability])",
    ]
    subprocess.run([sys.executable, "-c", "\n".join(script)], check=True)
    np.testing.assert_allclose(np.load("served.npy"), scored[["prediction", "probability"]], 1e-6)


def test_the_moderators_page(api, folder):
    model, tokenizer = classifier("distilbert")
    fine_tune(model, tokenizer, posts(seed=1))
    save(folder / "ours", model, tokenizer)
    table = posts(4000)
    mentions = [[topic, "pets"][: 1 + row % 2] for row, topic in enumerate(table.topic)]
    table = table.assign(mentions=mentions)
    table.to_parquet("posts.parquet")

    exec("\n".join(code_blocks("docs/moderation.md", "python")), page := {})

    ours = page["client"].predictions(page["job"]).to_pandas()
    test, gaps = table[ours.split == "test"], {}
    served = [each["label"] for each in page["classify"](list(test.post), batch_size=64)]
    assert served == list(ours.prediction[test.index])
    for side in ("original", "model"):
        gaps[side] = getattr(page["report"].test, side).metrics["equalized_odds_gap"].value
    members = test.assign(flagged=ours.prediction == "toxic").explode("mentions")
    flagged = members.groupby(["verdict", "mentions"]).flagged.mean()
    assert gaps["model"] == pytest.approx(flagged.unstack().apply(np.ptp, axis=1).max())
    assert gaps["model"] < page["job"].spec["fairness"]["max_gap"] < gaps["original"]

    table.rename(columns={"post": "body"})[:20].to_csv("new.csv")
    model_id = page["job"].model
    shell(
        api, f"fairhead run new.csv --kind predict --model {model_id} --text-column body --out new"
    )
    assert list(pd.read_csv("new/predictions.csv").prediction) == list(ours.prediction[:20])
