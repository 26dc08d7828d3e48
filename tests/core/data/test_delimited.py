import gzip

import pyarrow as pa
import pytest

from fairhead.common.errors import InputError
from fairhead.data.dataset import read_dataset

CLEAN = "age,income,sex\n39,1250.5,Male\n50,-88.25,Female\n28,,Female\n"
COLUMNS = {
    "age": [39, 50, 28],
    "income": [1250.5, -88.25, None],
    "sex": ["Male", "Female", "Female"],
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        source = tmp_path / "upload"
        source.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dataset(source, tmp_path / "out").table()

    return read


def prefixed(*cells):
    return "".join(f"{a},{b}\n" for a, b in zip(cells, CLEAN.splitlines(), strict=True))


SAME = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1250.5", '"1,250.5"'),
    "german thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "padding": CLEAN.replace(",", " ,  "),
    "space before quotes": CLEAN.replace(",Male", ', "Male"'),
    "spaces before quotes": CLEAN.replace(",Male", ',   "Male"'),
    "empty rows": CLEAN.replace("Male\n", "Male\n\n,,\n   \n") + "\n\n",
    "title": "Staff survey\n\n" + CLEAN,
    "padded title": "Staff survey,,\n,,\n" + CLEAN,
    "comment": "# exported, 2024\n" + CLEAN,
    "excel separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "pandas index": prefixed("", 0, 1, 2),
    "pandas index saved twice": prefixed("Unnamed: 0", 0, 1, 2),
    "r row names": prefixed('""', '"1"', '"2"', '"3"'),
    "empty margin": CLEAN.replace("\n", ",,,\n"),
    **{f"missing as {m}": CLEAN.replace(",,", f",{m},") for m in ("?", "NA", "nan", "#N/A")},
}


@pytest.mark.parametrize("form", SAME)
def test_other_ways_to_save_a_table_give_the_same_values(read, form):
    table = read(SAME[form])
    assert table.to_pydict() == COLUMNS
    assert table.schema.types == [pa.int64(), pa.float64(), pa.string()]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["007", "12"], ["007", "12"]),
        (["2_1", "3"], ["2_1", "3"]),
        (["0x1F", "3"], ["0x1F", "3"]),
        (["1", "1.0"], [1.0, 1.0]),
        (["+1", "-2"], [1, -2]),
        (["1e3", ".5", "+2.", "-inf"], [1000.0, 0.5, 2.0, float("-inf")]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        (["NA", "None", "EU", "?"], ["NA", "None", "EU", None]),
        (["NA", "None"], ["NA", "None"]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["yes", "no"], ["yes", "no"]),
        (["01/02/2024", "03/04/2024"], ["01/02/2024", "03/04/2024"]),
        (["#1", "b"], ["#1", "b"]),
        (['"a,b"', '"say ""hi"""', '"x\ny"', "5'11\""], ["a,b", 'say "hi"', "x\ny", "5'11\""]),
        (['"1,234"', "12"], [1234.0, 12.0]),
        (['"1,5"', "12"], [1.5, 12.0]),
    ],
)
def test_values_keep_their_meaning(read, cells, values):
    text = "value,n\n" + "".join(f"{cell},1\n" for cell in cells)
    found = read(text)["value"].to_pylist()
    assert found == values
    assert list(map(type, found)) == list(map(type, values))


def test_the_last_row_counts_towards_a_columns_type(read):
    table = read("a,b,c\n" + "1,2,3\n" * 140_000 + "1.5,007,4\n")
    assert table.slice(139_999).to_pydict() == {"a": [1, 1.5], "b": ["2", "007"], "c": [3, 4]}


def test_other_columns_settle_what_a_mark_means(read):
    assert read("a;b\n1.234;0,5\n")["a"].to_pylist() == [1234]
    assert read("a;b\n1,234;0,5\n")["a"].to_pylist() == [1.234]
    assert read("a;b\n1,234;0.5\n")["a"].to_pylist() == [1234]
    assert read('a,b\n"1,2",0.5\n')["a"].to_pylist() == ["1,2"]


@pytest.mark.parametrize("header", ["0,1,2,y", "2019,2020,x,y", "2.5,weight,x,y"])
def test_numbers_may_name_columns(read, header):
    assert read(f"{header}\n0,1,2,a\n3,4,5,b\n").column_names == header.split(",")


REFUSED = [
    ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "ragged_row", "Line 3 has fewer"),
    ("a,b,c\n1,2,3\n4,5,6,7\n6,7,8,9\n", "ragged_row", "Line 3 has more"),
    ("Title\n\na,b,c\n1,2,3\n\n4,5\n", "ragged_row", "Line 6 has fewer"),
    ("a,b,c\n1,2,3\n4,5", "ragged_row", "Line 3 has fewer"),
    ("a,b\n" + "1,2\n" * 300_000 + "3\n", "ragged_row", "Line 300002 has fewer"),
    ('a,b\n1,"x\n2,y\n3,z\n', "malformed_csv", "Line 2"),
    ('a,b\n1,"x"y\n2,y\n', "malformed_csv", "Line 2"),
    ("39,x,yes\n50,y,no\n", "missing_header", "Line 1"),
    ("m,a,yes\nf,b,no\nm,a,no\n", "missing_header", "Line 1"),
    (CLEAN + CLEAN, "repeated_header", "appears again"),
    ("a,,c\n1,2,3\n", "unnamed_column", "after 'a'"),
    ("a;b\n1,234;x\n", "ambiguous_number", "'1,234'"),
    ("a,b\nZürich,1\n".encode("cp1252"), "wrong_encoding", "UTF-8"),
    (b"a,b\n" + b"x,1\n" * 9000 + b"\xfc,1\n", "wrong_encoding", "UTF-8"),
    (CLEAN.encode("utf-16"), "wrong_encoding", "UTF-8"),
    (CLEAN.encode("utf-16-le"), "wrong_encoding", "NUL"),
    (gzip.compress(CLEAN.encode() * 50)[:-12], "corrupt_file", "gzip"),
    (b"PAR1 and no more", "corrupt_file", "Parquet"),
    (b"PK\x03\x04 and no more", "corrupt_file", "zip"),
    ("<!DOCTYPE html><table></table>", "unsupported_format", "HTML"),
    (gzip.compress(gzip.compress(b"a,b")), "unsupported_format", "twice"),
    ("", "empty_dataset", "empty"),
    ("a,b\n", "empty_dataset", "no rows"),
    ("a,b\n,\n", "empty_dataset", "no rows"),
]


@pytest.mark.parametrize(
    ("content", "code", "words"), REFUSED, ids=[f"{code}: {words}" for _, code, words in REFUSED]
)
def test_a_file_that_cannot_be_trusted_is_refused_with_the_cause(
    read, tmp_path, content, code, words
):
    with pytest.raises(InputError) as refusal:
        read(content)
    assert refusal.value.code == code
    assert words in refusal.value.message
    assert str(tmp_path) not in str(refusal.value)
    assert not list((tmp_path / "out").iterdir())


def test_a_very_long_text_may_stand_in_the_first_row(tmp_path):
    text = 'word, "quoted"\n' * 20_000 + "end"
    quoted = text.replace('"', '""')
    (tmp_path / "posts.csv").write_text(f'post,label\n"{quoted}",1\nshort,0\n')
    dataset = read_dataset(tmp_path / "posts.csv", tmp_path / "dataset")
    assert list(dataset.texts(["post"], 10)) == [[[text, "short"]]]


@pytest.mark.parametrize(("separator", "end"), [(",", " "), (", ", "")])
def test_prose_keeps_its_own_spaces_and_not_those_of_the_separator(tmp_path, separator, end):
    rows = [
        ["id", "post"],
        ["1", "a post that ends in a space "],
        ["2", '"a quoted one, with a comma"'],
    ]
    rows = [[*row, topic] for row, topic in zip(rows, ["topic", "cats", "dogs"], strict=True)]
    (tmp_path / "posts.csv").write_text("\n".join(map(separator.join, rows)))
    ((texts,),) = read_dataset(tmp_path / "posts.csv", tmp_path).texts(["post"], 10)
    assert texts == [f"a post that ends in a space{end}", "a quoted one, with a comma"]
