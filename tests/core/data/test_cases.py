"""Files as publishers ship them. pandas, told how to read each, gives the right values."""

from pathlib import Path

import pandas as pd
import pytest

import fairhead
from fairhead.common.errors import InputError
from fairhead.data.dataset import read_dataset
from fairhead.data.options import CellFormat, ReadOptions
from fairhead.data.tables import as_table

CASES = Path(__file__).parents[2] / "cases"


def read(name, folder, **options):
    return read_dataset(CASES / name, folder / name, options=ReadOptions(**options))


def formats(dataset):
    return {column.name: column.format for column in dataset.profile.columns if column.format}


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


@pytest.mark.parametrize(
    ("name", "options", "for_pandas"),
    [
        ("decimal-commas-train.csv", {}, {"sep": ";", "decimal": ","}),
        (
            "thousands-beside-lists.csv",
            {"decimal": "."},
            {"thousands": ",", "dtype": {"shifts": str}},
        ),
        (
            "thousands-beside-lists.csv",
            {"types": {"shifts": "text"}},
            {"thousands": ",", "dtype": {"shifts": str}},
        ),
        ("totals-row.csv", {"skip_footer": 1}, {"nrows": 600}),
        ("missing-as-minus-999.csv", {"missing": ["-999"]}, {"na_values": [-999]}),
        ("codes-with-trailing-zeros.csv", {"types": {"code": "text"}}, {"dtype": str}),
        ("repeated-column-name.csv", {}, {}),
        ("two-header-rows.csv", {"skip_rows": 1}, {"skiprows": 1}),
        ("one-table.zip", {}, {"compression": "zip"}),
        (
            "hiring.arff",
            {"skip_rows": 6, "columns": ["sex", "score", "hired"]},
            {"skiprows": 6, "names": ["sex", "score", "hired"]},
        ),
    ],
)
def test_a_case_is_read_as_pandas_reads_it(tmp_path, name, options, for_pandas):
    expected = pd.read_csv(CASES / name, **for_pandas)
    assert read(name, tmp_path, **options).table().to_pydict() == cells(expected)


@pytest.mark.parametrize(
    ("name", "field", "words"),
    [
        ("thousands-beside-lists.csv", "decimal", "'pay'"),
        ("totals-row.csv", "skip_footer", "Total"),
        ("two-header-rows.csv", "skip_rows", "second header"),
        ("hiring.arff", "skip_rows", "ARFF"),
    ],
)
def test_a_case_that_needs_an_option_is_refused_with_its_name(tmp_path, name, field, words):
    with pytest.raises(InputError, match=words) as refusal:
        read(name, tmp_path)
    assert refusal.value.field == field
    assert field in refusal.value.hint


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("missing-as-minus-999.csv", "possible_missing_code", ["'score'", "missing=-999"]),
        ("money-percent-exempt.csv", "possible_missing_code", ["'ratio'", "missing=Exempt"]),
        ("codes-with-trailing-zeros.csv", "merged_codes", ["'code'", "code:text"]),
        ("repeated-column-name.csv", "renamed_column", ["'score.1'"]),
        ("decimal-commas-score.csv", "assumed_decimal", ["'weight'", "3089", "decimal"]),
    ],
)
def test_a_case_in_doubt_has_one_warning(tmp_path, name, code, words):
    (warning,) = read(name, tmp_path).profile.warnings
    assert warning.code == code
    assert all(word in warning.message for word in words)


def test_numbers_in_json_strings_are_numbers(tmp_path):
    expected = pd.read_json(CASES / "numbers-as-strings.jsonl", lines=True, dtype=False)
    expected["score"] = expected["score"].map(float)
    assert read("numbers-as-strings.jsonl", tmp_path).table().to_pydict() == cells(expected)


def test_money_and_percentages_are_numbers(tmp_path):
    expected = pd.read_csv(CASES / "money-percent-exempt.csv", dtype=str, na_values=["Exempt"])
    for name in ("amount", "rate", "ratio"):
        expected[name] = expected[name].str.replace("[$,%]", "", regex=True).map(float)
    dataset = read("money-percent-exempt.csv", tmp_path, missing=["Exempt"])
    assert dataset.table().to_pydict() == cells(expected)
    assert not dataset.profile.warnings


def test_a_file_to_score_is_read_with_the_training_files_decimal_mark(tmp_path):
    train = read("decimal-commas-train.csv", tmp_path)
    weights = train.table()["weight"].to_pylist()[:40]
    score = read("decimal-commas-score.csv", tmp_path)
    again = score.read_like(formats(train))
    assert weights[0] == 3.089
    assert again.table()["weight"].to_pylist() == weights
    assert again.profile.columns[0].fractional > 0
    assert again.profile.digest != score.profile.digest
    assert not again.profile.warnings
    assert again.schema.names == again.table().column_names == ["weight", "tax"]
    assert (
        as_table(CASES / "decimal-commas-score.csv", formats(train))["weight"].to_pylist()
        == weights
    )


def test_a_file_to_score_is_read_with_the_training_files_options(tmp_path):
    for name, options in [
        ("money-percent-exempt.csv", {"missing": ["Exempt"]}),
        ("missing-as-minus-999.csv", {"missing": ["-999"]}),
        ("codes-with-trailing-zeros.csv", {"types": {"code": "text"}}),
    ]:
        train = read(name, tmp_path / "train", **options)
        expected = train.table().to_pydict()
        assert read(name, tmp_path).read_like(formats(train)).table().to_pydict() == expected
        assert as_table(CASES / name, formats(train)).to_pydict() == expected


@pytest.mark.parametrize(
    ("cell", "like", "value"),
    [
        ("3.089", {"decimal": ",", "marks": ","}, 3.089),
        ("3.089", {"decimal": ",", "marks": ",."}, 3089),
        ('"3,089"', {"decimal": ".", "marks": ",."}, 3089),
        ("3.25", {"decimal": ",", "marks": ",."}, 3.25),
    ],
)
def test_a_mark_means_what_it_meant_in_training_unless_the_cells_prove_otherwise(
    tmp_path, cell, like, value
):
    (path := tmp_path / "rows").write_text(f"x,y\n{cell},a\n")
    like = {"x": CellFormat(number=True, **like)}
    assert read_dataset(path, tmp_path).read_like(like).table()["x"].to_pylist() == [value]
    assert as_table(path, like)["x"].to_pylist() == [value]


@pytest.mark.parametrize(
    ("name", "spec", "least"),
    [
        ("missing-as-minus-999.csv", {"label": "hired", "read": {"missing": ["-999"]}}, 0.72),
        ("numbers-as-strings.jsonl", {"label": "hired"}, 0.72),
        ("money-percent-exempt.csv", {"label": "approved", "read": {"missing": ["Exempt"]}}, 0.72),
        (
            "codes-with-trailing-zeros.csv",
            {"label": "returned", "categorical": ["code"], "read": {"types": {"code": "text"}}},
            1,
        ),
    ],
)
def test_a_model_learns_from_the_columns_that_were_misread(name, spec, least):
    report = fairhead.finetune(CASES / name, sensitive=["sex"], **spec).report
    assert report["test"]["model"]["metrics"]["balanced_accuracy"]["value"] >= least


def test_a_job_repeats_its_datasets_warnings():
    result = fairhead.finetune(CASES / "missing-as-minus-999.csv", label="hired", sensitive=["sex"])
    assert "possible_missing_code" in [warning["code"] for warning in result.report["warnings"]]
