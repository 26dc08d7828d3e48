"""The manual's examples, as they are written."""

import os
import subprocess

import pytest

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
