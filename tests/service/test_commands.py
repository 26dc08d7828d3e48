"""`fairhead run` and its kin."""

import json
import subprocess

import pandas as pd
import pytest
from typer.testing import CliRunner

from fairhead_cli.main import app
from tests.services import FAIRHEAD, QUICK, body, environment


@pytest.fixture
def fairhead(api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spec.json").write_text(json.dumps(QUICK))
    return lambda *words: CliRunner().invoke(app, [*map(str, words), "--url", api.url])


@pytest.fixture(scope="module")
def dataset(api, small_adult_path):
    return api.upload(small_adult_path)


@pytest.mark.parametrize(
    ("check", "status", "code"),
    [("auc>=0.6", "met", 0), ("auc>=0.99", "missed", 3), ("auc>=0.895", "inconclusive", 4)],
)
def test_the_gate_gives_the_verdict(fairhead, dataset, check, status, code):
    done = fairhead("run", dataset, "--spec", "spec.json", "--require", check, "--gate", "--json")
    printed = json.loads(done.stdout)
    assert (printed["report"]["verdict"]["status"], done.exit_code) == (status, code)
    assert len(pd.read_csv(printed["files"]["predictions"])) == 4000
    assert fairhead("jobs", "report", printed["job"]["id"], "--gate").exit_code == code


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["--label", "incme"], 1, "Did you mean 'income'"),
        (["--gate"], 2, "nothing to judge"),
        (["--set", "sede=1"], 2, "Did you mean 'seed'"),
        (["--test", "absent.csv"], 2, "no file absent.csv"),
        (["--nonsense"], 2, "nonsense"),
    ],
)
def test_an_error_and_a_wrong_call_differ(fairhead, api, small_adult_path, words, code, message):
    before = body(api.get("/v1/datasets"))
    done = fairhead("run", small_adult_path, "--spec", "spec.json", *words)
    assert (done.exit_code, done.stdout) == (code, "")
    assert message in done.stderr
    assert body(api.get("/v1/datasets")) == before


def test_users_text_is_not_markup_or_a_control(fairhead, tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\n[red]x[/],\x1b[2Jy\n")
    shown = fairhead("datasets", "upload", "rows.csv").stdout
    assert "[red]x[/]" in shown
    assert "\x1b" not in shown


def test_with_no_url_it_brings_its_own_service_and_leaves_nothing(small_adult_path, tmp_path):
    (tmp_path / "tmp").mkdir()
    flags = ["--label", "income", "--positive", ">50K", "--sensitive", "sex", "--out", "out"]
    printed = subprocess.check_output(
        [FAIRHEAD, "run", small_adult_path, *flags],
        cwd=tmp_path,
        env=environment() | {"TMPDIR": str(tmp_path / "tmp")},
        text=True,
    )
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert f"{report['test']['model']['metrics']['equalized_odds_gap']['value']:.3f}" in printed
    assert (tmp_path / "out" / "model.zip").exists()
    assert not list((tmp_path / "tmp").iterdir())
