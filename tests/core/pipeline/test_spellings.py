"""Values that are spelled one way in training and another later, and codes that only look alike."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fairhead
from fairhead.data.spellings import category_warnings
from fairhead.modalities.base import Feature
from fairhead.modalities.table.encoding import TableEncoder
from tests.core.bundle.test_table_exports import run_onnx
from tests.core.made_up import QUICK_FDR, TABLE_SPEC, hiring, metric
from tests.support import ROOT

CODES = ROOT / "tests" / "cases" / "codes-with-trailing-zeros.csv"
QUICK = TABLE_SPEC | {"method": QUICK_FDR}


def fitted(values):
    return TableEncoder.fit(pa.table({"x": values}), [Feature("x", "categorical")])


def messages(report, code):
    return " ".join(each["message"] for each in report["warnings"] if each["code"] == code)


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        (["Male", "Female"], ["MALE", "female"]),
        (["New York", "<=50K"], ["New\u00a0 York", "<= 50K"]),
        ([">50K", "Inc."], [">50K.", "Inc"]),
        (["Z\u00fcrich", "A1"], ["Zu\u0308rich", "\uff21\uff11"]),
        ([1, 0], [True, False]),
        (["True", "False"], [1.0, 0.0]),
        ([7, 12], ["007", "012"]),
        (["007", "012"], [7, 12]),
        (["007", "x"], ["07", "x"]),
        (["1", "2", "x"], ["1.0", "2.0", "x"]),
        ([1.0, 2.5], ["1", "2.50"]),
    ],
)
def test_another_spelling_sets_the_same_input(trained, later):
    encoder = fitted(trained)
    expected = encoder.encode(pa.table({"x": trained}))
    assert expected.sum() == len(trained)
    np.testing.assert_array_equal(encoder.encode(pa.table({"x": later})), expected)


@pytest.mark.parametrize(
    ("trained", "later", "code", "both"),
    [
        (["Male", "Female"], ["MALE"], "respelled_values", "'MALE' as 'Male'"),
        (["410.1", "V45"], ["410.1", "410.10"], "respelled_values", "'410.10' as '410.1'"),
        (["Mg", "mg", "a", "b"], ["MG"], "unseen_categories", "('MG'), where training had 'mg'"),
        ([*"abc", "women"], ["woman"], "unseen_categories", "'woman'), where training had 'women'"),
        (
            ["1.1", "1.10", "2.5"],
            ["2.50"],
            "unseen_categories",
            "'2.50'), where training had '2.5'",
        ),
    ],
)
def test_a_doubtful_spelling_is_named_beside_the_trained_one(trained, later, code, both):
    (warning,) = category_warnings(fitted(trained).new_values(pa.table({"x": later})))
    assert warning.code == code
    assert "'x'" in warning.message
    assert both in warning.message


def test_a_model_from_the_first_release_still_takes_other_spellings_for_unseen(stored_bundle):
    model = fairhead.load(stored_bundle)
    rows = pd.read_csv(ROOT / "examples" / "adult.csv.gz", nrows=20)
    with pytest.warns(fairhead.InputWarning):
        unknown = model.predict(rows.assign(workclass="Atlantis"))
    with pytest.warns(fairhead.InputWarning, match="'PRIVATE'.*training had 'Private'"):
        assert list(model.predict(rows.assign(workclass="PRIVATE")).score) == list(unknown.score)


def test_predict_warns_of_unseen_categories_and_exports_match_likely_spellings(tmp_path):
    model, rows = fairhead.finetune(hiring(), **QUICK).model, hiring(30)
    model.export(tmp_path / "model.onnx", "onnx")
    plain, shouted = model.predict(rows), rows.assign(city=rows.city.str.upper())

    with pytest.warns(fairhead.InputWarning, match=r"'city' in 30 rows \('Kyiv'\)"):
        found = model.predict(rows.assign(city="Kyiv"))
    with pytest.warns(fairhead.InputWarning, match="'OSLO' as 'Oslo'"):
        assert list(model.predict(shouted).score) == list(plain.score)

    assert ([each.code for each in found.warnings], plain.warnings) == (["unseen_categories"], ())
    graph = run_onnx(tmp_path / "model.onnx", shouted)
    np.testing.assert_allclose(graph["score"], plain.score, atol=1e-5)


def test_codes_that_differ_in_trailing_zeros_stay_apart(tmp_path):
    spec = {"label": "returned", "sensitive": ["sex"], "categorical": ["code"]}
    result = fairhead.finetune(CODES, **spec, read={"types": {"code": "text"}})
    result.model.export(tmp_path / "model.onnx", "onnx")
    rows = pd.read_csv(CODES, dtype=str)

    assert metric(result.report, "balanced_accuracy") == 1
    assert list(run_onnx(tmp_path / "model.onnx", rows)["prediction"]) == list(rows.returned)
    one_code = rows[rows.code == "410.10"]
    assert list(result.model.predict(one_code).prediction) == list(one_code.returned)
    with pytest.raises(fairhead.InputError, match=r"'code'.*'410\.1', '410\.10'"):
        result.model.predict(one_code.astype({"code": float}))
    floats = {"test": rows[:100].astype({"code": float})}
    with pytest.raises(fairhead.InputError, match="may be any of the codes"):
        fairhead.finetune(rows, **spec, datasets=floats, split={"test": "test"})


def test_groups_that_are_codes_stay_apart():
    rows = pd.read_csv(CODES, dtype=str).assign(decided="yes")
    report = fairhead.audit(rows, label="returned", sensitive=["code"], prediction_column="decided")
    assert {group["key"]["code"] for group in report["test"]["model"]["groups"]} == set(rows.code)


def test_a_test_file_in_other_spellings_gives_the_same_figures():
    test = hiring(800, seed=1)
    respelled = test.assign(city=test.city.str.lower() + ".", sex=test.sex.str.upper())
    plain, other, unlike = (
        fairhead.finetune(hiring(), **QUICK, datasets={"test": rows}, split={"test": "test"}).report
        for rows in (test, respelled, test.replace({"city": {"Oslo": "Olso"}}))
    )

    assert other["test"] == plain["test"]
    assert "'oslo.' as 'Oslo'" in messages(other, "respelled_values")
    assert "('Olso'), where training had 'Oslo'" in messages(unlike, "unseen_categories")
