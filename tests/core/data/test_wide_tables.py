"""Tables with many columns, which are typed many at a time."""

import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairhead.common.errors import InputError
from fairhead.common.limits import DEFAULT_LIMITS, Limits
from fairhead.data.dataset import dataset_from_table, read_dataset
from fairhead.data.options import ReadOptions
from fairhead.data.readers import base

COLUMNS = {
    "whole": (["1", "+2", "NA", "1"], [1, 2, None, 1]),
    "late_point": (["1", "2", "3", "4.5"], [1.0, 2.0, 3.0, 4.5]),
    "late_word": (["1", "2", "3", "many"], ["1", "2", "3", "many"]),
    "empty": (["", "?", "", ""], [None] * 4),
    "dollars": (["$1,200.5", "($3)", "0", "$2"], [1200.5, -3.0, 0.0, 2.0]),
    "currencies": (["$1", "$2", "$3", "€4"], ["$1", "$2", "$3", "€4"]),
    "padded": (["2.50", " 2.50", "2.50 ", "1"], [2.5, 2.5, 2.5, 1.0]),
    "codes": (["410.1", "410.10", "1", "2"], [410.1, 410.1, 1.0, 2.0]),
    "beside_codes": (["410.10", "7.0", "1", "2"], [410.1, 7.0, 1.0, 2.0]),
    "truth": (["TRUE", "false", "", "True"], [True, False, None, True]),
    "lines": (["1\n2", "3", "4", "5"], ["1\n2", "3", "4", "5"]),
    "vector": (
        ["[1, 2, 3]", "", "[1, 2, 3]", "[4, 55, 6]"],
        [[1, 2, 3], None, [1, 2, 3], [4, 55, 6]],
    ),
}


def write_csv(path, columns):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def write_json(path, columns):
    rows = pa.table(columns).to_pylist()
    path.write_text("\n".join(map(json.dumps, rows)))


def write_npz(path, columns):
    with path.open("wb") as file:
        np.savez(file, **columns)


def write_parquet(path, columns):
    pq.write_table(pa.table(columns), path)


def read(tmp_path, write, columns, limits=DEFAULT_LIMITS, **options):
    write(tmp_path / "upload", columns)
    return read_dataset(
        tmp_path / "upload", tmp_path, options=ReadOptions(**options), limits=limits
    )


@pytest.mark.parametrize("batch_bytes", [8 << 20, 1000])
def test_a_column_is_typed_by_its_own_cells_alone(tmp_path, monkeypatch, batch_bytes):
    monkeypatch.setattr(base, "_BATCH_BYTES", batch_bytes)
    named = {f"{name}_{copy}": column for copy in "ab" for name, column in COLUMNS.items()}
    dataset = read(tmp_path, write_csv, {n: c[0] for n, c in named.items()}, skip_footer=0)
    assert dataset.table().to_pydict() == {name: column[1] for name, column in named.items()}
    merged = [w.message.split("'")[1] for w in dataset.profile.warnings if w.code == "merged_codes"]
    assert merged == ["codes_a", "codes_b"]


@pytest.mark.parametrize("write", [write_csv, write_json, write_parquet])
def test_a_stray_word_is_named_by_its_row_in_the_file(tmp_path, monkeypatch, write):
    monkeypatch.setattr(base, "_BATCH_BYTES", 200)
    columns = {"a": ["1"] * 40 + ["x", "2"], "b": ["3"] * 42}
    with pytest.raises(InputError, match="row 40 has 'x'"):
        read(tmp_path, write, columns, types={"a": "number"})


@pytest.mark.parametrize("write", [write_csv, write_json, write_npz, write_parquet])
def test_the_limit_on_columns_is_exact(tmp_path, write):
    columns, limits = {name: [1, 2, 3] for name in "abcd"}, Limits(max_columns=4)
    assert len(read(tmp_path, write, columns, limits).profile.columns) == 4
    with pytest.raises(InputError, match="more than 4 columns"):
        read(tmp_path, write, columns | {"e": [1, 2, 3]}, limits)
    with pytest.raises(InputError, match="more than 4 columns"):
        dataset_from_table(columns | {"e": [1, 2, 3]}, tmp_path, limits=limits)


@pytest.mark.parametrize("write", [write_csv, write_json])
@pytest.mark.parametrize("index", ["", "Unnamed: 0"])
def test_row_labels_do_not_count_as_a_column(tmp_path, write, index):
    columns = {name: [1, 2, 3] for name in [index, *"abcd"]}
    assert len(read(tmp_path, write, columns, Limits(max_columns=4)).profile.columns) == 4


@pytest.mark.parametrize("cell", ["1", "x" * 120, "x, y" * 30])
def test_too_many_columns_are_refused_from_the_header(tmp_path, monkeypatch, cell):
    monkeypatch.delattr("fairhead.data.readers.csv.connect")
    with pytest.raises(InputError, match="more than 20,000 columns"):
        read(tmp_path, write_csv, {f"c{n}": [cell] * 3 for n in range(20_001)})


@pytest.mark.parametrize("rows_above", [0, 300])
def test_a_line_that_is_too_long_is_not_blamed_on_a_quote(tmp_path, rows_above):
    columns = {name: ["x"] * rows_above + ["é" * 400_000, "y"] for name in "abc"}
    with pytest.raises(InputError, match=f"Line {rows_above + 2} is too long"):
        read(tmp_path, write_csv, columns)


def test_a_long_cell_is_read_without_raising_the_limit_of_the_csv_module(tmp_path):
    before = csv.field_size_limit(1000)
    try:
        dataset = read(tmp_path, write_csv, {"post": ["x" * 200_000, "y"], "n": [1, 2]})
        assert csv.field_size_limit() == 1000
    finally:
        csv.field_size_limit(before)
    assert dataset.table()["post"].to_pylist() == ["x" * 200_000, "y"]
