import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from fairhead.common.errors import InputError
from fairhead.data.dataset import read_dataset
from fairhead.data.options import ReadOptions

NAMES = ["age", "city", "pay"]
ROWS = "39,Zürich,1.5\n50,Köln,2\n"
CLEAN = "age,city,pay\n" + ROWS
COLUMNS = {"age": [39, 50], "city": ["Zürich", "Köln"], "pay": [1.5, 2.0]}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        source = tmp_path / "upload"
        source.write_bytes(content.encode() if isinstance(content, str) else content)
        dataset = read_dataset(source, tmp_path / "out", options=ReadOptions(**options))
        return dataset.table().to_pydict()

    return read


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (ROWS, {"columns": NAMES}),
        ("\ufeff" + ROWS.replace("\n", "\r\n"), {"columns": NAMES}),
        ("|1x3 Cross validator\n\n" + ROWS.replace(",", ", "), {"columns": NAMES}),
        ("Pay report,,\nMarch,,\n" + ROWS, {"columns": NAMES}),
        (gzip.compress(ROWS.replace(",", " ").encode(), mtime=0), {"columns": NAMES}),
        ("Alter,Stadt,Lohn\n" + ROWS, {"columns": NAMES, "header": True}),
        (CLEAN.replace(",", "^"), {"delimiter": "^"}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.replace(",", "\t").encode("utf-16"), {"encoding": "utf-16", "delimiter": "tab"}),
        (("\ufeff" + CLEAN).encode("utf-16-be"), {"encoding": "utf-16-be"}),
        ("age;city;pay\n39;Zürich;1,500\n50;Köln;2,000\n", {"decimal": ","}),
        ("age,city,pay\n039,Zürich,1.5\n050,Köln,2\n", {"types": {"age": "number"}}),
        (
            "age;city;pay\n39;Zürich;01,5\n50;Köln;02\n",
            {"types": {"pay": "number"}, "decimal": ","},
        ),
    ],
)
def test_options_give_the_clean_files_table(read, content, options):
    assert read(content, **options) == COLUMNS


def test_columns_without_names_are_numbered_and_a_sparse_first_row_is_kept(read):
    assert read("7,,\n" + ROWS, header=False) == {
        "column_0": [7, 39, 50],
        "column_1": [None, "Zürich", "Köln"],
        "column_2": [None, 1.5, 2],
    }


def test_a_header_that_looks_like_data_can_be_insisted_on(read):
    assert read("0.5,7\n1,2\n", header=True) == {"0.5": [1], "7": [2]}


def test_a_decimal_point_makes_the_comma_a_thousands_mark(read):
    assert read("a;b\nx;1,500\ny;2,000\n", decimal=".")["b"] == [1500, 2000]


def test_a_text_column_stays_as_written(read):
    assert read("v,n\n1.10,1\n1.1,2\n", types={"v": "text"})["v"] == ["1.10", "1.1"]


@pytest.mark.parametrize(
    ("content", "options", "code", "field"),
    [
        (ROWS, {}, "missing_header", "columns"),
        (ROWS, {"columns": ["age", "city"]}, "wrong_column_count", "columns"),
        (ROWS, {"columns": ["a", "b", "a"]}, "duplicate_column", None),
        (CLEAN, {"columns": ["a", "b", "c"]}, "unexpected_header", "header"),
        ("a,b\nx,y\n", {"columns": ["a", "b"]}, "unexpected_header", "header"),
        (CLEAN.encode("cp1252"), {}, "wrong_encoding", "encoding"),
        (CLEAN, {"encoding": "ascii"}, "wrong_encoding", "encoding"),
        ("a;b\nx;1,500\ny;2,000\n", {}, "ambiguous_number", "decimal"),
        ("a;b\nx;226.802\ny;89.814\n", {}, "ambiguous_number", "decimal"),
        (CLEAN, {"types": {"citty": "text"}}, "unknown_column", "types"),
        (CLEAN, {"types": {"city": "number"}}, "not_a_number", "types"),
        ("a;b\nx;01.5\n", {"types": {"b": "number"}, "decimal": ","}, "not_a_number", "types"),
    ],
)
def test_a_refusal_names_the_option(read, content, options, code, field):
    with pytest.raises(InputError) as refusal:
        read(content, **options)
    assert (refusal.value.code, refusal.value.field) == (code, field)


def test_parquet_takes_no_options(read, tmp_path):
    pq.write_table(pa.table(COLUMNS), tmp_path / "table")
    with pytest.raises(InputError, match="columns does not apply to Parquet"):
        read((tmp_path / "table").read_bytes(), columns=NAMES)


@pytest.mark.parametrize(
    "options",
    [{"delimiter": ",,"}, {"delimiter": '"'}, {"delimiter": "\n"}, {"encoding": "zlib"}],
)
def test_impossible_options_are_refused(options):
    with pytest.raises(ValidationError):
        ReadOptions(**options)
