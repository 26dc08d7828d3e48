"""What a bundle keeps of its training rows, and the drift that an audit finds with it."""

import json
from zipfile import ZipFile

import lightgbm
import numpy as np
import pandas as pd
import pytest

import fairhead
from benchmarks import over_time
from fairhead.bundle.importing.conversion import convert
from fairhead.metrics.drift import Slices, bins_of, choose_edges, share_shifts
from fairhead.report.html import report_html
from tests.core.made_up import QUICK_FDR, hiring, warning_codes
from tests.support import ROOT

JUDGED = {"label": "hired", "sensitive": ["sex"]}
MONTHLY = {"column": "decided_at", "every": "month"}


def trained_on(table, path, **spec):
    result = fairhead.finetune(table, **JUDGED, backbone={"name": "none"}, method=QUICK_FDR, **spec)
    result.model.save(path)
    return result


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("drift") / "model.zip"
    table = hiring()
    table.loc[:2, "city"] = "Tiny Hamlet"
    parts = trained_on(table, path).predictions["split"].to_numpy(zero_copy_only=False)
    return path, table[parts != "test"]


def later(rows=4000):
    """Four months, in the last two of which `exam` has risen and one city has gone."""
    table = hiring(rows, seed=1)
    month = 1 + np.arange(rows) * 4 // rows
    table["decided_at"] = [f"2025-0{each}-10" for each in month]
    table.loc[month > 2, "exam"] += 0.8
    table.loc[(month > 2) & (table.city == "Oslo"), "city"] = "Kyiv"
    return table


def with_manifest(source, target, change):
    with ZipFile(source) as old, ZipFile(target, "w") as new:
        manifest = json.loads(old.read("manifest.json"))
        change(manifest)
        for name in old.namelist():
            new.writestr(name, json.dumps(manifest) if name == "manifest.json" else old.read(name))
    return target


def inputs_of(report):
    return {each["name"]: each for each in report["input_drift"]["inputs"]}


def test_drifted_inputs_are_named_with_their_months_and_agree_with_a_recount(model):
    path, fitted = model
    table = later()

    report = fairhead.audit(table, **JUDGED, model=path, over=MONTHLY)

    found = inputs_of(report)
    assert {name: (each["drifted"], each["drifted_periods"]) for name, each in found.items()} == {
        "exam": (True, ["2025-03", "2025-04"]),
        "city": (True, ["2025-03", "2025-04"]),
        "club": (False, []),
    }
    edge = float(found["exam"]["part"].removeprefix("below "))
    assert found["exam"]["training"] == pytest.approx((fitted.exam < edge).mean(), abs=1e-5)
    assert found["exam"]["value"] == pytest.approx((table.exam < edge).mean())
    assert report["input_drift"]["score"]["drifted_periods"] == ["2025-03", "2025-04"]
    assert "inputs_drifted" in warning_codes(report)
    assert report["provenance"]["features"] == ["exam", "club", "city"]
    page = report_html(report)
    assert "Chart: Drift by month" in page
    assert found["exam"]["message"] in page


def test_rows_like_the_training_rows_have_not_drifted_however_they_are_spelled(model):
    table = hiring(20_000, seed=2)
    table = table.assign(city=table.city.str.upper(), exam=table.exam.astype("float32"))

    report = fairhead.audit(table, **JUDGED, model=model[0])

    assert [each["drifted"] for each in report["input_drift"]["inputs"]] == [False] * 3
    assert "inputs_drifted" not in warning_codes(report)


def test_a_feed_that_leaves_a_column_empty_is_drift(model):
    table = hiring(1000, seed=2)
    table.loc[:199, "club"] = None

    first = fairhead.audit(table, **JUDGED, model=model[0])["input_drift"]["inputs"][0]

    assert (first["name"], first["drifted"], first["part"]) == ("club", True, "with an empty cell")
    assert (first["training"], first["value"]) == (0, 0.2)


def test_a_site_that_differs_from_the_mix_is_shown_but_is_no_drift(model):
    table = hiring(seed=2).assign(branch=lambda rows: rows.city)

    report = fairhead.audit(table, **JUDGED, model=model[0], over={"column": "branch"})

    assert inputs_of(report)["city"]["drifted_periods"] == ["Lima", "Oslo", "Pune"]
    assert "inputs_drifted" not in warning_codes(report)


def test_a_period_column_that_the_model_reads_is_pointed_out(model):
    report = fairhead.audit(hiring(seed=2), **JUDGED, model=model[0], over={"column": "city"})

    assert report["input_drift"]["not_compared"] == ["city"]
    assert "period_is_input" in warning_codes(report)


def test_the_summary_names_no_rare_value(model):
    summary = fairhead.load(model[0]).manifest.training_summary
    assert sorted(summary.inputs[2].values) == ["Lima", "Oslo", "Pune"]


@pytest.mark.parametrize("count", [5, 25, 200, 20_000])
def test_edges_are_no_rows_value_and_leave_ten_rows_in_every_bin(count):
    values = np.random.default_rng(count).lognormal(10, 2, count).round(2)

    edges = choose_edges(values)

    assert not np.isin(np.float32(edges), np.float32(values)).any()
    assert np.bincount(bins_of(values, edges)).min() >= min(10, count)
    assert len(edges) == 9 or count < 200


@pytest.mark.parametrize("rare", [-1.0, 1.0])
def test_a_value_that_nearly_all_rows_share_gets_a_bin_of_its_own(rare):
    values = np.repeat([0.0, rare, np.nan], [950, 50, 10])
    assert sorted(np.bincount(bins_of(values, choose_edges(values)))) == [0, 10, 50, 950]


@pytest.mark.parametrize(
    ("values", "counts", "new"),
    [
        ([0, 1], [995, 5], 1),
        ([1, 0], [995, 5], 0),
        ([0, 7], [900, 100], -1),
        ([5, 1], [500, 500], 99),
        ([2024], [1000], 2025),
        ([0.3], [1000], 0.4),
        ([-3e38], [1000], 0),
    ],
)
def test_rows_that_leave_a_common_value_at_either_end_change_their_bin(values, counts, new):
    edges = choose_edges(np.repeat(np.array(values, dtype=float), counts))
    before, after = bins_of(np.array([values[0], new], dtype=float), edges)
    assert before != after
    assert edges == sorted(set(edges))


def test_one_persons_many_rows_are_not_drift():
    bins, trained = np.repeat([0, 1], [900, 100]), np.array([0.99, 0.01, 0])
    people = np.minimum(np.arange(1000), 900)

    def is_drift(clusters):
        return share_shifts(trained, 5000, Slices.whole(1000, clusters), bins, 2).drifted[0]

    assert (is_drift(None), is_drift(people)) == (True, False)


def test_a_model_with_no_summary_gives_means_and_new_values(model, tmp_path):
    older = with_manifest(model[0], tmp_path / "older.zip", lambda m: m.pop("training_summary"))
    table = later()

    report = fairhead.audit(table, **JUDGED, model=older, over=MONTHLY)

    exam, city, club = map(inputs_of(report).get, ("exam", "city", "club"))
    assert (exam["measure"], exam["value"]) == ("mean", pytest.approx(table.exam.mean()))
    assert city["shift"] == pytest.approx((table.city == "Kyiv").mean())
    assert exam["drifted_periods"] == city["drifted_periods"] == ["2025-03", "2025-04"]
    assert (club["drifted"], report["input_drift"]["score"]) == (False, None)
    assert "drift_limited" in warning_codes(report)
    assert "earlier release" in report_html(report)


def test_without_a_summary_a_long_tail_of_new_values_is_no_drift(tmp_path):
    def with_towns(rows, seed):
        towns = np.random.default_rng(seed).zipf(1.4, rows).clip(max=900)
        return hiring(rows, seed=seed).assign(town=np.char.add("t", towns.astype(str)))

    trained_on(with_towns(1000, 0), path := tmp_path / "model.zip")
    older = with_manifest(path, tmp_path / "older.zip", lambda m: m.pop("training_summary"))
    same = with_towns(2000, 1)

    steady, moved = (
        inputs_of(fairhead.audit(table, **JUDGED, model=older))["town"]
        for table in (same, same.assign(town=same.town.replace("t1", "Newtown")))
    )

    assert steady["shift"] > 0.05
    assert (steady["drifted"], moved["drifted"]) == (False, True)


def test_a_bundle_of_the_first_release_is_audited_with_a_notice():
    path = ROOT / "tests/contract/format-1/table.zip"
    random, columns = np.random.default_rng(0), {}
    for entry in fairhead.load(path).manifest.encoder["inputs"]:
        if entry["kind"] == "numeric":
            columns[entry["name"]] = random.normal(entry["shift"], entry["scale"], 600)
            moved = entry
        else:
            columns[entry["name"]] = random.choice(entry["values"], 600)
    table = pd.DataFrame(columns).assign(team=np.arange(600) % 2, wave=np.arange(600) // 300)
    table.loc[table.wave == 1, moved["name"]] += moved["scale"]

    report = fairhead.audit(table, model=path, sensitive=["team"], over={"column": "wave"})

    drifted = {name: each["drifted_periods"] for name, each in inputs_of(report).items()}
    assert {name: each for name, each in drifted.items() if each} == {moved["name"]: ["1"]}
    assert "earlier release" in report["input_drift"]["notice"]


def test_an_uploaded_booster_gives_only_its_new_categories(tmp_path):
    table = hiring().astype({"city": "category"})
    data = lightgbm.Dataset(table[["exam", "city"]], table.hired == "yes")
    lightgbm.train({"objective": "binary", "verbose": -1}, data, 3).save_model(tmp_path / "m.txt")
    described = {"library": "lightgbm", "classes": ["no", "yes"], "positive": "yes"}
    convert(str(tmp_path / "m.txt"), described, str(tmp_path / "m.zip"))

    drift = fairhead.audit(later(), **JUDGED, model=tmp_path / "m.zip", over=MONTHLY)["input_drift"]

    assert [(e["name"], e["drifted_periods"]) for e in drift["inputs"]] == [
        ("city", ["2025-03", "2025-04"])
    ]
    assert drift["not_compared"] == ["exam"]
    assert "outside Fairhead" in drift["notice"]


@pytest.mark.parametrize(
    "damage", [{"shares": [1.0]}, {"rows": 0}, {"edges": [3] * 9}, {"values": ["a"] * 9}]
)
def test_a_damaged_summary_is_refused(model, tmp_path, damage):
    def change(manifest):
        manifest["training_summary"]["inputs"][0] |= damage

    with pytest.raises(fairhead.InputError, match="damaged"):
        fairhead.load(with_manifest(model[0], tmp_path / "damaged.zip", change))


def test_a_year_of_reruns_finds_no_drift_where_there_is_none():
    assert over_time.alarms(over_time.InputCase("steady", 300, 200), years=3) == []
