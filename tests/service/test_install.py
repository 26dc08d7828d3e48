"""The two distributions as others install them, away from this checkout."""

import json
import tomllib
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest
from typer.testing import CliRunner

from fairhead_cli.main import app
from fairhead_client import Client
from tests.installs import Environment, build_wheel, light_install
from tests.services import QUICK, Deployment
from tests.support import ROOT, skip_or_fail


@pytest.fixture(scope="module")
def full_wheel(tmp_path_factory):
    return build_wheel(ROOT, tmp_path_factory.mktemp("full"))


@pytest.fixture(scope="module")
def light(client_wheel, tmp_path_factory):
    return light_install(client_wheel, tmp_path_factory.mktemp("light"))


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spec.json").write_text(json.dumps(QUICK))
    return ["--spec", "spec.json"]


def test_an_installed_fairhead_completes_a_job(
    full_wheel, client_wheel, tmp_path, small_adult_path
):
    whole = Environment(tmp_path / "venv", borrowing=True)
    whole.install_alone(full_wheel)
    whole.install_alone(client_wheel)

    lines = whole.python("import sys, fairhead; print(fairhead.__file__, *sys.path, sep='\\n')")
    assert Path(lines.splitlines()[0]).is_relative_to(whole.home)
    assert not any(Path(line).parent == ROOT for line in lines.splitlines())

    with Deployment(tmp_path, command=whole.command) as deployment:
        api = deployment.listen("serve")
        assert api.succeeded(api.submit(api.upload(small_adult_path)))["model"]


def test_both_install_from_git_and_one_is_restored_after_the_other_goes(full_wheel, tmp_path):
    if not (ROOT / ".git").exists():
        skip_or_fail("this is not a git checkout")
    both, url = Environment(tmp_path / "venv", borrowing=True), f"git+{ROOT.as_uri()}"
    both.install_alone(f"{url}#subdirectory=client")
    assert "only fairhead-client is installed" in both.fairhead("keys", "--help").stderr
    both.install_alone(url)
    assert both.fairhead("keys", "--help").returncode == 0

    both.pip("uninstall", "--yes", "fairhead-client")
    both.install_alone(full_wheel)
    assert both.fairhead("keys", "--help").returncode == 0


def test_the_whole_holds_every_file_of_the_client(full_wheel, client_wheel):
    """So it makes no difference which of the two is installed first."""
    with ZipFile(full_wheel) as whole, ZipFile(client_wheel) as client:
        names = [name for name in client.namelist() if ".dist-info/" not in name]
        assert "fairhead_cli/main.py" in names
        assert [name for name in names if whole.read(name) != client.read(name)] == []
    whole, client = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "client")
    )
    assert (client["version"], client["scripts"]) == (whole["version"], whole["scripts"])
    assert set(client["dependencies"]) < set(whole["dependencies"])


def test_the_client_alone_is_light_and_all_but_its_extras_loads(light):
    assert light.size_bytes() < 80e6
    assert not {"torch", "duckdb", "numpy", "fastapi", "fairhead"} & set(light.distributions())
    light.python("""
import importlib, pkgutil
for package in ("fairhead", "fairhead_client", "fairhead_cli.remote"):
    for found in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        if found.name not in ("fairhead_client.predictions", "fairhead_client.tracking"):
            importlib.import_module(found.name)
""")


def test_the_client_alone_passes_a_gate_and_prints_the_same(light, api, spec, small_adult_path):
    def in_both(*words):
        alone = light.fairhead(*words, "--url", api.url)
        whole = CliRunner().invoke(app, [*map(str, words), "--url", api.url])
        assert (alone.returncode, alone.stdout) == (whole.exit_code, whole.stdout), alone.stderr
        assert alone.returncode != 2 or alone.stderr == whole.stderr
        return alone

    gated = ["run", small_adult_path, *spec, "--gate", "--require", "auc>=0.6"]
    passed = light.fairhead(*gated, "--url", api.url)
    assert passed.returncode == 0, passed.stderr
    assert "Verdict: met" in passed.stdout
    assert "Calibration" in passed.stdout
    [bundle] = Path().glob("fairhead-results/*/model.zip")
    assert in_both("jobs", "report", bundle.parent.name, "--gate").stdout == passed.stdout

    assert "Did you mean 'seed'" in in_both(*gated, "--set", "sede=1").stderr
    assert "Give --label and --sensitive" in in_both("run", small_adult_path).stderr
    assert "extra [mlflow]" in light.fairhead(*gated, "--url", api.url, "--mlflow").stderr


@pytest.mark.parametrize("words", [["serve"], ["keys", "list"], ["run", "rows.csv"]])
def test_the_client_alone_says_what_to_install(light, words):
    done = light.fairhead(*words)
    assert done.returncode == 2
    assert "Install fairhead too" in done.stderr


def test_the_client_alone_uploads_rows_as_the_whole_does(light, api):
    rows = {"id": ["007", "12", None], "pay": [1.5, None, 3], "ok": [True, False, None]}
    rows |= {"note": ["é\n=1", "NA", "x"], "vector": [[1, 2.5], [3, 4], [5, 6]]}
    printed = light.python(f"""
import fairhead, fairhead_client
print(fairhead_client.Client({api.url!r}).upload({rows!r}).id)
try:
    fairhead.load
except ImportError as error:
    print(error)
""")
    dataset, refusal = printed.splitlines()
    assert refusal.startswith("fairhead.load needs the whole of Fairhead")
    with Client(api.url) as client:
        alone, whole = client.dataset(dataset), client.upload(pd.DataFrame(rows))
    for ours, theirs in zip(alone.columns, whole.columns, strict=True):
        assert ours.model_dump(exclude={"format"}) == theirs.model_dump(exclude={"format"})
