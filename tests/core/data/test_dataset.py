import datetime
import gzip
import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairhead.common.errors import InputError
from fairhead.data.dataset import dataset_from_table, read_dataset
from fairhead.data.tables import as_table


def test_adult_reads_as_pandas_reads_it(adult_path, tmp_path):
    dataset = read_dataset(adult_path, tmp_path)
    expected = pa.Table.from_pandas(pd.read_csv(adult_path))
    assert dataset.table().to_pydict() == expected.to_pydict()
    assert (dataset.profile.kind, dataset.profile.rows) == ("table", 48_842)
    columns = {column.name: column for column in dataset.profile.columns}
    assert (columns["age"].type, columns["workclass"].missing) == ("integer", 2799)
    assert [(v.value, v.count) for v in columns["sex"].frequent] == [
        ("Male", 32_650),
        ("Female", 16_192),
    ]


@pytest.mark.parametrize(
    ("name", "rows", "columns"),
    [
        ("bank-full.csv.gz", 45_211, 17),
        ("meps-19.csv.gz", 15_830, 43),
        ("acs-income.parquet", 332_900, 11),
        ("utkface-200-sample.zip", 600, 5),
    ],
)
def test_public_datasets_read_as_they_are(real_data, tmp_path, name, rows, columns):
    profile = read_dataset(real_data(name), tmp_path).profile
    assert (profile.rows, len(profile.columns)) == (rows, columns)


@pytest.mark.parametrize("name", ["adult.data", "adult.test", "german.data"])
def test_public_files_without_a_header_are_refused(real_data, tmp_path, name):
    with pytest.raises(InputError, match=f"{name}.*should name the columns"):
        read_dataset(real_data(name), tmp_path, filename=name)


def test_paths_are_not_patterns(tmp_path):
    (tmp_path / "a1.csv").write_text("x,y\nwrong,1\n")
    (tmp_path / "a[1]*.csv").write_text("x,y\nright,1\n")
    dataset = read_dataset(tmp_path / "a[1]*.csv", tmp_path / "x=1" / "it's [a]*?")
    assert dataset.table().to_pylist() == [{"x": "right", "y": 1}]


def test_the_digest_follows_the_content(tmp_path):
    def digest(content):
        (tmp_path / "upload").write_bytes(content)
        return read_dataset(tmp_path / "upload", tmp_path / "out").profile.digest

    assert digest(b"a,b\n1,x\n") == digest(gzip.compress(b"a;b\r\n1;x\r\n"))
    assert digest(b"a,b\n1,x\n") != digest(b"a,b\n2,x\n")


def test_parquet_keeps_its_types_and_loses_its_index(tmp_path):
    frame = pd.DataFrame(
        {"zip": ["10001", " 007 "], "x": [1.5, np.nan], "kind": pd.Categorical(["a", "?"])},
        index=[7, 3],
    )
    frame.to_parquet(tmp_path / "upload")
    assert read_dataset(tmp_path / "upload", tmp_path).table().to_pydict() == {
        "zip": ["10001", "007"],
        "x": [1.5, None],
        "kind": ["a", None],
    }


def test_every_parquet_type_gets_a_profile_that_postgres_can_store(tmp_path):
    columns = {
        "a.b": (pa.array([float("inf"), float("nan")]), "number"),
        "half": (pa.array(np.array([1, 2], np.float16)), "number"),
        "text": (pa.array(["a\0b", "c" * 9999]), "text"),
        "money": (pa.array([Decimal("1.10"), None]), "number"),
        "wide": (pa.array([2**64 - 1, 0], pa.uint64()), "integer"),
        "wider": (pa.array([Decimal(10**30), None]), "integer"),
        "day": (pa.array([datetime.date(2024, 1, 31), None]), "date"),
        "moment": (pa.array([0, 1], pa.timestamp("ns", "UTC")), "date"),
        "wait": (pa.array([datetime.timedelta(seconds=90), None]), "number"),
        "flag": (pa.array([True, None]), "boolean"),
        "nothing": (pa.nulls(2), "text"),
        "vector": (pa.array([[1.0], [2.0]]), "embedding"),
        "bytes": (pa.array([b"\xff", b""]), "other"),
    }
    pq.write_table(pa.table({name: pair[0] for name, pair in columns.items()}), tmp_path / "upload")
    dataset = read_dataset(tmp_path / "upload", tmp_path)
    assert [c.type for c in dataset.profile.columns] == [kind for _, kind in columns.values()]
    stored = json.dumps(dataset.profile.model_dump(), allow_nan=False)
    assert "\\u0000" not in stored
    assert len(stored) < 4000
    assert dataset.table(["wait", "money"]).to_pylist()[0] == {"wait": 90, "money": 1.1}


ROWS = {"age": [39, None, 28], "sex": ["m", "f", None]}


@pytest.mark.parametrize(
    "data",
    [
        ROWS,
        pa.table(ROWS),
        pa.record_batch(ROWS),
        pd.DataFrame(ROWS, index=[5, 1, 3]),
        pd.DataFrame(ROWS).convert_dtypes(),
        pa.Table.from_pandas(pd.DataFrame(ROWS, index=[5, 1, 3])),
        pd.DataFrame({"age": [39, "?", "28"], "sex": [" m", "f", np.nan]}),
        {"age": np.array([39, np.nan, 28]), "sex": np.array(["m", "f", ""])},
        [{"age": 39, "sex": "m"}, {"sex": "f"}, {"age": 28}],
    ],
)
def test_rows_in_memory_give_the_same_dataset(tmp_path, data):
    assert dataset_from_table(data, tmp_path).table().to_pydict() == ROWS


def test_a_path_is_a_table_too(tmp_path):
    (tmp_path / "rows.csv").write_text("age,sex\n39,m\n,f\n28,\n")
    assert as_table(str(tmp_path / "rows.csv")).to_pydict() == ROWS


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (42, "unsupported_format"),
        (np.zeros((2, 2)), "unsupported_format"),
        ({"age": 39, "sex": "m"}, "unsupported_format"),
        ({"a": [1], "b": [1, 2]}, "ragged_row"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "duplicate_column"),
        ([], "empty_dataset"),
        ("no-such-file.csv", "file_not_found"),
    ],
)
def test_what_is_no_table_is_refused(tmp_path, data, code):
    with pytest.raises(InputError) as refusal:
        dataset_from_table(data, tmp_path)
    assert refusal.value.code == code


def test_duckdb_draws_no_progress_bar_on_the_callers_stdout():
    # DuckDB turns its bar on only where the main module has no file, as here.
    code = (
        "from fairhead.data.readers.base import connect;"
        "print(connect().sql(\"SELECT current_setting('enable_progress_bar')\").fetchall())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[(False,)]\n"
