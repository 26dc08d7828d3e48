"""A model reads later rows as its training file was read."""

import json

import numpy as np
import pandas as pd
import pytest
import safetensors

import fairhead
from fairhead.data.dataset import read_dataset
from fairhead.data.options import CellFormat
from fairhead.data.tables import as_table
from fairhead.pipeline.check import check_job
from fairhead.pipeline.run import run_job
from fairhead.planning.plan import Sources
from fairhead.spec import parse_spec
from tests.core.bundle.test_table_exports import run_onnx
from tests.core.made_up import QUICK_FDR, TABLE_SPEC, hiring, metric
from tests.support import ROOT

CASES = ROOT / "tests" / "cases"
QUICK = TABLE_SPEC | {"method": QUICK_FDR}


def run(spec, folder, model=None, **files):
    """Uploads each file with no options, and checks and runs the job as the service does."""
    datasets = {name: read_dataset(path, folder / name) for name, path in files.items()}
    if model:
        model.save(folder / "model.zip")
    spec = parse_spec({"dataset": "data", **spec})
    sources = Sources(datasets, {"model": folder / "model.zip"})
    check_job(spec, sources)
    return run_job(spec, sources, cache=folder / "cache")


def assert_scored_as_in_training(result, path, folder):
    """By a `predict` job, and by `Model.predict` on the file and on its cells as text."""
    job = run({"kind": "predict", "model": "model"}, folder, result.model, data=path)
    text = pd.read_csv(path, dtype=str)
    for scores in (
        job.predictions["score"],
        *(result.model.predict(d).score for d in (path, text)),
    ):
        np.testing.assert_allclose(scores, result.predictions["score"][: len(text)], atol=1e-6)


def test_decimal_commas_stay_decimal_commas(tmp_path):
    train = pd.read_csv(CASES / "decimal-commas-train.csv", sep=";", decimal=",")
    result = fairhead.finetune(CASES / "decimal-commas-train.csv", **QUICK)
    written = pd.read_csv(CASES / "decimal-commas-score.csv", dtype=str)
    assert [float(cell.replace(",", ".")) for cell in written.weight] == list(train.weight[:40])
    expected = result.model.predict(train[:40].assign(tax=written.tax.astype(float))).score

    path = CASES / "decimal-commas-score.csv"
    job = run({"kind": "predict", "model": "model"}, tmp_path, result.model, data=path)

    for scores in (
        job.predictions["score"],
        *(result.model.predict(d).score for d in (path, written)),
    ):
        np.testing.assert_allclose(scores, expected, atol=1e-6)


@pytest.mark.parametrize("gap", [None, "n/a"])
@pytest.mark.parametrize("kind", ["jsonl", "xlsx"])
def test_a_number_that_is_stored_as_one_is_never_read_with_a_comma(tmp_path, kind, gap):
    train = pd.read_csv(CASES / "decimal-commas-train.csv", sep=";", decimal=",")
    model = fairhead.finetune(CASES / "decimal-commas-train.csv", **QUICK).model
    # In a text file from the same place, 1.001 would be a thousand and one.
    rows = train[:9].assign(weight=[np.nan, *(float(f"{n}.00{n}") for n in range(1, 9))])
    expected, path = model.predict(rows).score, tmp_path / f"rows.{kind}"
    mixed = rows.assign(weight=[gap, *rows.weight[1:]])
    if kind == "jsonl":
        mixed.to_json(path, orient="records", lines=True)
    else:
        mixed.to_excel(path, index=False)

    job = run({"kind": "predict", "model": "model"}, tmp_path, model, data=path)

    for scores in (job.predictions["score"], *(model.predict(d).score for d in (path, mixed))):
        np.testing.assert_allclose(scores, expected, atol=1e-6)


def test_long_ids_keep_their_digits_when_they_come_as_text():
    ids, like = [2**53, 2**53 + 1], {"id": CellFormat(number=True)}
    assert as_table({"id": list(map(str, ids))}, like)["id"].to_pylist() == ids


@pytest.mark.parametrize(
    "spec",
    [
        {"kind": "audit", "model": "model", "label": "hired", "sensitive": ["sex"]},
        QUICK | {"backbone": {"model": "model"}},
        QUICK | {"split": {"test": "test"}},
    ],
    ids=["audit", "stored model", "test dataset"],
)
def test_every_kind_of_job_reads_a_later_file_with_the_trained_decimal_mark(tmp_path, spec):
    train = CASES / "decimal-commas-train.csv"
    model = fairhead.finetune(train, **QUICK).model
    rows = pd.read_csv(train, sep=";", decimal=",").assign(tax=4)

    def figures(name, weights):
        (folder := tmp_path / name).mkdir()
        rows.assign(weight=weights).to_csv(later := folder / "later.csv", index=False)
        files = {"data": train, "test": later} if "split" in spec else {"data": later}
        return run(spec, folder, model, **files).predictions["score"]

    commas = [f"{weight:.3f}".replace(".", ",") for weight in rows.weight]
    assert figures("commas", commas) == figures("points", rows.weight)


def test_a_code_for_missing_stays_missing_in_every_download(tmp_path):
    path = CASES / "missing-as-minus-999.csv"
    result = fairhead.finetune(path, label="hired", sensitive=["sex"], read={"missing": ["-999"]})
    rows, expected = pd.read_csv(path), result.predictions["score"]
    for format in ("onnx", "safetensors"):
        result.model.export(tmp_path / format, format)

    assert (rows.score == -999).any()
    assert metric(result.report, "balanced_accuracy") > 0.7
    assert_scored_as_in_training(result, path, tmp_path)
    np.testing.assert_allclose(result.model.predict(rows).score, expected, atol=1e-6)
    np.testing.assert_allclose(run_onnx(tmp_path / "onnx", rows)["score"], expected, atol=1e-5)
    with safetensors.safe_open(tmp_path / "safetensors", "np") as file:
        assert json.loads(file.metadata()["inputs"])[0]["missing"] == ["-999"]


def test_markers_reach_categories_and_models_that_are_trained_further(tmp_path):
    rows = hiring()
    rows.loc[::5, "city"], rows.loc[::7, "exam"] = "Unknown", -9
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    first = fairhead.finetune(path, **QUICK, read={"missing": ["Unknown", "-9"]}).model

    result = run(QUICK | {"backbone": {"model": "model"}}, tmp_path, first, data=path)

    result.model.export(tmp_path / "onnx", "onnx")
    blanked = result.model.predict(rows.replace(["Unknown", -9], np.nan)).score
    for scores in (result.predictions["score"], run_onnx(tmp_path / "onnx", rows)["score"]):
        np.testing.assert_allclose(scores, blanked, atol=1e-5)


def test_money_percent_and_a_word_for_missing_read_as_in_training(tmp_path):
    path = CASES / "money-percent-exempt.csv"
    result = fairhead.finetune(path, **QUICK | {"label": "approved"}, read={"missing": ["Exempt"]})
    assert result.report["provenance"]["features"] == ["amount", "rate", "ratio"]
    assert_scored_as_in_training(result, path, tmp_path)


def test_codes_stay_text_in_a_file_that_does_not_declare_them(tmp_path):
    path = CASES / "codes-with-trailing-zeros.csv"
    spec = QUICK | {"label": "returned", "categorical": ["code"]}
    result = fairhead.finetune(path, **spec, read={"types": {"code": "text"}})
    assert_scored_as_in_training(result, path, tmp_path)


def test_a_label_in_another_spelling_is_refused_until_it_is_mapped():
    other = {"more": hiring(600, seed=1).replace({"hired": {"yes": "yes.", "no": "no."}})}
    spec = QUICK | {"positive": "yes", "datasets": other, "split": {"validation": "more"}}

    with pytest.raises(fairhead.InputError, match=r"'hired'.*'no', 'yes'.*'no\.', 'yes\.'"):
        fairhead.finetune(hiring(), **spec)

    result = fairhead.finetune(hiring(), **spec, label_map={"yes.": "yes", "no.": "no"})
    assert result.model.classes == ["no", "yes"]


@pytest.mark.parametrize(
    ("spelling", "is_held_out", "code", "words"),
    [
        ("F", True, "respelled_values", "'F' as 'f'"),
        ("female", True, "new_groups", "('female'), where training had"),
        ("f.", False, "similar_values", "'f', 'f.'"),
    ],
)
def test_a_group_in_another_spelling_is_named(tmp_path, spelling, is_held_out, code, words):
    other = hiring(600, seed=1).replace({"sex": {"f": spelling}})
    frames = (
        {"data": hiring(), "test": other} if is_held_out else {"data": pd.concat([hiring(), other])}
    )
    for name, frame in frames.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    datasets = {name: read_dataset(tmp_path / f"{name}.csv", tmp_path / name) for name in frames}
    spec = QUICK | {"dataset": "data"} | ({"split": {"test": "test"}} if is_held_out else {})

    warnings = check_job(parse_spec(spec), Sources(datasets)).warnings

    (message,) = (warning.message for warning in warnings if warning.code == code)
    assert "'sex'" in message
    assert words in message
