import hashlib
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fairhead.common.errors import InputError
from fairhead.data.hashing import hash_text, mix
from fairhead.data.tables import as_table
from fairhead.modalities.base import Feature
from fairhead.modalities.table.encoding import MAX_CATEGORIES, TableEncoder

TRAIN = pa.table(
    {
        "age": [20, 40, None, 60],
        "code": ["007", "1.0", "x", None],
        "region": [1.0, 2.0, 2.0, 3.0],
    }
)
FEATURES = [
    Feature("age", "numeric"),
    Feature("code", "categorical"),
    Feature("region", "categorical"),
]


@pytest.fixture
def encoder():
    fitted = TableEncoder.fit(TRAIN, FEATURES)
    return TableEncoder.from_json(json.loads(json.dumps(fitted.to_json(), allow_nan=False)))


def test_numbers_are_standardised_and_categories_are_one_hot(encoder):
    z = 20 / np.std([20, 40, 60])
    expected = [
        [-z, 0, 1, 0, 0, 0, 1, 0, 0],
        [0, 0, 0, 1, 0, 0, 0, 1, 0],
        [0, 1, 0, 0, 1, 0, 0, 1, 0],
        [z, 0, 0, 0, 0, 1, 0, 0, 1],
    ]
    np.testing.assert_array_equal(encoder.encode(TRAIN), np.float32(expected), strict=True)
    assert encoder.continuous_mask().tolist() == [True] + [False] * 8
    assert (encoder.width, encoder.columns) == (9, ["age", "code", "region"])


def test_a_column_that_is_constant_in_training_is_not_blown_up():
    encoder = TableEncoder.fit(pa.table({"x": [0.1] * 3}), [Feature("x", "numeric")])
    assert encoder.encode(pa.table({"x": [1.1]}))[0, 0] == pytest.approx(0)


def test_values_are_held_within_one_range_of_those_in_training():
    encoder = TableEncoder.fit(pa.table({"x": [10, 20]}), [Feature("x", "numeric")])
    encoded = encoder.encode(pa.table({"x": [-9999, 5, 30, 9999]}))
    assert encoded[:, 0].tolist() == [-3, -2, 3, 3]


@pytest.mark.parametrize(
    "rows",
    [
        {"age": ["20", "40.0", "?", " 60 "], "code": ["007", 1, " x", "?"], "region": [1, 2, 2, 3]},
        {
            "region": ["1", "2.0", "2", "3"],
            "age": [20.0, 40, np.nan, 60],
            "code": [7, 1.0, "x", ""],
        },
        pd.DataFrame(TRAIN.to_pydict()).astype("category").assign(extra=1),
        pa.concat_tables(
            pa.table({name: part[name].dictionary_encode() for name in part.column_names})
            for part in (TRAIN[:1], TRAIN[1:])
        ),
        TRAIN.to_pylist(),
    ],
)
def test_rows_give_the_same_vectors_however_they_arrive(encoder, rows):
    np.testing.assert_array_equal(encoder.encode(as_table(rows)), encoder.encode(TRAIN))
    np.testing.assert_array_equal(encoder.fingerprints(as_table(rows)), encoder.fingerprints(TRAIN))


@pytest.mark.parametrize("code", ["007", "1.50", "2", "TRUE", "3e2", "4,5", "1,200", "NA", "", "x"])
def test_a_file_of_one_row_encodes_like_that_row_in_training(tmp_path, code):
    codes = ["007", "1.50", "2", "TRUE", "3e2", "4,5", "1,200", "NA", "", "x"]
    train = pa.table({"code": codes})
    encoder = TableEncoder.fit(train, [Feature("code", "categorical")])
    (tmp_path / "row.csv").write_text(f'code,n\n"{code}",1\n')
    expected = encoder.encode(train)[codes.index(code)]
    assert expected.sum() == 1
    for table in (as_table(tmp_path / "row.csv"), as_table(pd.read_csv(tmp_path / "row.csv"))):
        np.testing.assert_array_equal(encoder.encode(table)[0], expected)


def test_codes_that_differ_in_leading_zeros_stay_apart():
    table = pa.table({"code": ["007", "07", "7"]})
    assert (TableEncoder.fit(table, FEATURES[1:2]).encode(table).sum(axis=0) == [1, 1, 1]).all()


def test_unseen_values_and_unseen_gaps_set_no_input(encoder):
    vector = encoder.encode(as_table([{"age": 40, "code": "new", "region": None}]))
    assert not vector.any()


def test_no_rows_give_no_vectors(encoder):
    assert encoder.encode(TRAIN[:0]).shape == (0, 9)
    assert encoder.fingerprints(TRAIN[:0]).shape == (0,)


def test_the_vocabulary_keeps_only_the_commonest_values():
    table = pa.table({"code": [f"c{i}" for i in range(100_000)] + ["usual"] * 2})
    encoder = TableEncoder.fit(table, FEATURES[1:2])
    assert encoder.width == MAX_CATEGORIES
    assert encoder.encode(table[-3:]).sum(axis=1).tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("row", "code", "words"),
    [
        ({"Age": 1, "code": "x", "region": 1}, "missing_column", "'age'.*Did you mean 'Age'"),
        ({"age": "old", "code": "x", "region": 1}, "not_a_number", "'age'.*row 0.*'old'"),
        ({"age": "1_0", "code": "x", "region": 1}, "not_a_number", "'1_0'"),
        ({"age": np.inf, "code": "x", "region": 1}, "infinite_value", "'age'"),
        ({"age": 1e300, "code": "x", "region": 1}, "infinite_value", "'age'"),
        ({"age": [1], "code": "x", "region": 1}, "unsupported_column", "'age'"),
    ],
)
def test_a_row_that_cannot_be_encoded_is_named(encoder, row, code, words):
    with pytest.raises(InputError, match=words) as refusal:
        encoder.encode(as_table([row]))
    assert refusal.value.code == code


def test_fingerprints_tell_rows_apart_and_notice_swapped_columns():
    a, b = np.divmod(np.arange(10_000), 100)
    table = pa.table({"a": a, "b": b, "c": b})
    encoder = TableEncoder.fit(table, [Feature("a", "numeric"), Feature("b", "numeric")])
    assert len(set(encoder.fingerprints(table))) == 10_000


def test_hashes_are_the_published_functions():
    digest = hashlib.md5("Zürich".encode()).digest()
    assert hash_text(pa.array(["Zürich"])).tolist() == [int.from_bytes(digest[8:], "little")]
    assert mix(np.zeros(1, np.uint64)).tolist() == [0xE220A8397B1DCDAF]


def test_fingerprints_stay_as_stored_models_know_them(encoder):
    assert encoder.fingerprints(TRAIN)[:2].tolist() == [6008923744873786402, 1932778464817309717]


def test_few_and_many_values_hash_alike():
    many = pa.array([f"é{number}" for number in range(30_000)])
    assert hash_text(many)[:50].tolist() == hash_text(many[:50]).tolist()
