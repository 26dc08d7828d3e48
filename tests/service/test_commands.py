"""`fairhead run` and its kin."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from fairhead import load
from fairhead.metrics.wording import metric_of
from fairhead.notions import NOTIONS
from fairhead_cli.main import app
from tests.core.made_up import picture
from tests.core.pipeline.test_several_groups import posts
from tests.processes import wait_until
from tests.services import FAIRHEAD, QUICK, body, environment
from tests.support import ROOT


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
        (["--costs", "5"], 2, "two numbers"),
        (["--costs", "5,1", "--selection-rate", "0.3"], 2, "either selection_rate or costs"),
        (["--metadata", "commit"], 2, "takes KEY=VALUE"),
        (["--dry-run", "--mlflow"], 2, "nothing to log"),
        (["--nonsense"], 2, "nonsense"),
    ],
)
def test_an_error_and_a_wrong_call_differ(fairhead, api, small_adult_path, words, code, message):
    before = body(api.get("/v1/datasets"))
    done = fairhead("run", small_adult_path, "--spec", "spec.json", *words)
    assert (done.exit_code, done.stdout) == (code, "")
    assert message in done.stderr
    assert body(api.get("/v1/datasets")) == before


def test_costs_reach_the_job_and_come_back_in_its_table(fairhead, dataset):
    done = fairhead("run", dataset, "--spec", "spec.json", "--costs", "5,1", "--json")
    printed = json.loads(done.stdout)
    point = printed["report"]["operating_point"]
    assert point["asked"] == {"costs": {"false_positive": 5, "false_negative": 1}}
    shown = fairhead("jobs", "report", printed["job"]["id"]).stdout
    assert f"{point['test']['model']['mean_cost']['value']:.3f}" in shown.split("Mean cost")[1]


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


@pytest.mark.parametrize(
    "words", [["--missing", "-999,Exempt"], ["--missing", "-999", "--missing=Exempt"]]
)
def test_skipped_rows_and_negative_markers(fairhead, tmp_path, words):
    (tmp_path / "pay.csv").write_text("Pay\nsex,pay\nf,-999\nm,Exempt\nf,1\nm,5\nAll,6\n")
    skip = ["--skip-rows", 1, "--skip-footer", 1]
    dataset = json.loads(fairhead("datasets", "upload", "pay.csv", *skip, *words, "--json").stdout)
    pay = dataset["columns"][1]
    assert (dataset["rows"], pay["type"], pay["missing"]) == (4, "integer", 2)


def test_an_upload_shows_its_warnings(fairhead, tmp_path):
    (tmp_path / "rows.csv").write_text("a,a\n1,2\n3,4\n")
    (warning,) = json.loads(fairhead("datasets", "upload", "rows.csv", "--json").stdout)["warnings"]
    assert f"Warning: {warning['message']}" in fairhead("datasets", "upload", "rows.csv").stdout


def table_row(printed, title):
    rows = ([cell.strip() for cell in line.split("│")[1:-1]] for line in printed.splitlines())
    return next(row[1:] for row in rows if row[:1] == [title])


def test_an_audit_without_a_label_is_previewed_shown_and_gated(fairhead, tmp_path):
    hired = ["yes"] * 600 + ["no"] * 400 + ["yes"] * 750 + ["no"] * 250
    pd.DataFrame({"sex": ["f"] * 1000 + ["m"] * 1000, "hired": hired}).to_csv(
        "rows.csv", index=False
    )
    audit = ["run", "rows.csv", "--kind", "audit", "--prediction-column", "hired"]
    audit += ["--positive", "yes", "--sensitive", "sex"]
    assert table_row(fairhead(*audit, "--dry-run").stdout, "sex=f") == ["1,000"]

    done = fairhead(*audit, "--require", "impact_ratio>=0.7", "--gate")
    assert done.exit_code == 0
    assert table_row(done.stdout, "sex=f") == ["1,000", "600", "0.600", "0.800", ""]
    assert table_row(done.stdout, "Demographic-parity gap")[0].startswith("0.150 ")
    assert "Accuracy" not in done.stdout
    assert fairhead(*audit, "--max-gap", 0.05, "--gate").exit_code == 3
    # Exactly four fifths is not a miss, though these rows are too few to confirm it.
    assert fairhead(*audit, "--require", "impact_ratio>=0.8", "--gate").exit_code == 4


def test_an_audit_of_weighted_scores_shows_weights_and_scoring_rates(fairhead):
    rows = [("f", 0.9, 3)] * 20 + [("f", 0.1, 1)] * 90 + [("m", 0.9, 1)] * 60 + [("m", 0.2, 1)] * 40
    pd.DataFrame(rows, columns=["sex", "score", "w"]).to_csv("rows.csv", index=False)
    audit = ["--kind", "audit", "--prediction-column", "score", "--threshold", 0.15]
    printed = fairhead(
        "run", "rows.csv", *audit, "--sensitive", "sex", "--sample-weight", "w"
    ).stdout

    # The median is 0.2. Women have 60 of 150 by weight above it, and men 60 of 100.
    assert table_row(printed, "sex=f") == [
        "110",
        "20",
        "150",
        "60",
        "0.400",
        "0.400",
        "0.400",
        "0.667",
        "",
    ]
    assert "weighted by the column w" in printed


def test_groups_that_share_rows_are_named_by_flags(fairhead, tmp_path):
    frame = posts(600)
    frame["topics"] = frame["topics"].str.join(";")
    frame.assign(long=frame["tone"] > 1, odd=frame["style"] > 1).to_csv(tmp_path / "posts.csv")
    audit = "--kind audit --label flagged --prediction-column tone --threshold 0 --dry-run --json"
    groups = "--sensitive topics --separator topics=; --flags long,odd --across each"

    done = fairhead("run", "posts.csv", *audit.split(), *groups.split())

    rows = {str(each["key"]): each["rows"] for each in json.loads(done.stdout)["groups"]}
    assert rows["{'topics': 'art'}"] == frame["topics"].str.contains("art").sum()
    assert rows["{'group': 'long'}"] == (frame["tone"] > 1).sum()


def test_the_terminal_knows_every_notions_metric():
    assert {name: metric_of(name) for name in NOTIONS} == {n: e.metric for n, e in NOTIONS.items()}


def test_an_audit_over_time_shows_its_periods_and_drifted_inputs(fairhead, small_adult_path):
    trained = json.loads(fairhead("run", small_adult_path, "--spec", "spec.json", "--json").stdout)
    usual = pd.read_csv(small_adult_path)
    # In February no woman works long hours or has capital, so the model selects fewer of them.
    changed = usual.copy()
    changed.loc[usual.sex == "Female", ["hours_per_week", "capital_gain", "age"]] = 1, 0, 18
    pd.concat([usual.assign(day="15/01/2025"), changed.assign(day="15/02/2025")]).to_csv("rows.csv")
    audit = ["run", "rows.csv", "--kind", "audit", "--model", trained["job"]["model"]]
    audit += ["--sensitive", "sex", "--over", "day", "--every", "month"]
    assert table_row(fairhead(*audit, "--dry-run").stdout, "2025-02") == ["4,000"]

    selected = pd.read_csv(trained["files"]["predictions"]).prediction == ">50K"
    gap = np.ptp(selected.groupby(usual.sex).mean())
    done = fairhead(*audit, "--max-gap", round(gap + 0.01, 3), "--gate")

    assert done.exit_code == 3
    rows, figure, notes = table_row(done.stdout, "2025-01")
    assert (rows, figure.split()[0], notes) == ("4,000", f"{gap:.3f}", "")
    assert table_row(done.stdout, "2025-02")[2] == "first; demographic-parity gap beyond its limit"
    assert "2025-02" in table_row(done.stdout.split("Drifted from")[1], "hours_per_week")[0]
    assert "--over" in fairhead(*audit[:-4], "--every", "month").stderr


def test_names_and_metadata_find_things_again(fairhead, small_adult_path, stored_bundle, tmp_path):
    def listed(kind, *only):
        return [each["id"] for each in json.loads(fairhead(kind, "list", *only, "--json").stdout)]

    naming = ["--name", "a&b =c", "--metadata", "commit=0e12", "--metadata", "note=x=1&y"]
    (tmp_path / "own.json").write_text(json.dumps(QUICK | {"metadata": {"run": {"try": 2}}}))
    made = {
        "datasets": fairhead("datasets", "upload", small_adult_path, *naming, "--json"),
        "models": fairhead("models", "import", stored_bundle, *naming, "--json"),
        "jobs": fairhead(
            "jobs", "create", small_adult_path, "--spec", "own.json", *naming, "--json"
        ),
    }
    for kind, done in made.items():
        resource = json.loads(done.stdout)
        assert resource["metadata"].items() >= {"commit": "0e12", "note": "x=1&y"}.items()
        assert listed(kind, *naming)[-1] == resource["id"]
        assert listed(kind, *naming[:2], "--metadata", "commit=0") == []
        assert listed(kind, "--search", resource["id"][2:]) == [resource["id"]]
        assert table_row(fairhead(kind, "list", *naming).stdout, resource["id"])[-1] == "a&b =c"
        assert "Name: a&b =c" in fairhead(kind, "get", resource["id"]).stdout
    assert listed("jobs", "--metadata", "run.try=2") == [resource["id"]]


def test_a_datasets_contents_and_a_models_inputs_are_shown(
    fairhead, dataset, small_adult_path, stored_bundle
):
    rows = pd.read_csv(small_adult_path)
    assert table_row(fairhead("datasets", "rows", dataset).stdout, "39")[0] == rows.workclass[0]
    counted = table_row(fairhead("datasets", "values", dataset, "sex").stdout, "Female")
    assert counted == [f"{(rows.sex == 'Female').sum():,}"]
    model = json.loads(fairhead("models", "import", stored_bundle, "--json").stdout)["id"]
    assert table_row(fairhead("models", "inputs", model).stdout, "age") == ["numeric"]


def test_images_are_scored_at_once(fairhead, tmp_path):
    bundle = ROOT / "tests" / "contract" / "format-1" / "images.zip"
    model = json.loads(fairhead("models", "import", bundle, "--json").stdout)["id"]
    files = [tmp_path / "dark.jpg", tmp_path / "bright.jpg"]
    for bright, file in enumerate(files):
        file.write_bytes(picture(np.random.default_rng(0), bright, 0))

    printed = fairhead("models", "predict", model, *files).stdout

    scores = [float(table_row(printed, row)[1]) for row in "01"]
    assert scores == pytest.approx(load(bundle).predict(files).score, abs=1e-4)


def test_the_workers_are_listed_with_their_devices(fairhead, api):
    [worker] = wait_until(lambda: body(api.get("/v1/workers"))["data"])
    assert worker["device"]["name"] in table_row(fairhead("workers", "list").stdout, worker["id"])
