"""The same rows in every format, and tables that must not be misread."""

import bz2
import gzip
import io
import json
import lzma
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from fairhead.common.errors import InputError
from fairhead.common.limits import Limits
from fairhead.data.dataset import read_dataset
from fairhead.data.options import ReadOptions

COLUMNS = {
    "age": [39, 50, 28],
    "pay": [1250.5, -88.25, None],
    "code": ["007", "2_1", "010"],
    "region": ["NA", "None", "Köln"],
    "member": [True, False, True],
}
FRAME = pd.DataFrame(COLUMNS)
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
VECTORS = np.array([[0.5, -1, 2], [3, 4.25, 1e-3], [6, 7, 8]], dtype=np.float32)


def saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def npz(**arrays):
    return saved(lambda file: np.savez(file, **arrays))


def npy(array):
    return saved(lambda file: np.save(file, array))


def zipped_arrays(**contents):
    def write(file):
        with ZipFile(file, "w") as archive:
            for name, content in contents.items():
                archive.writestr(f"{name}.npy", content)

    return saved(write)


@pytest.fixture
def read(tmp_path):
    def read(content, limits=None, **options):
        (tmp_path / "upload").write_bytes(content.encode() if isinstance(content, str) else content)
        given = {"options": ReadOptions(**options), "limits": Limits(**limits or {})}
        return read_dataset(tmp_path / "upload", tmp_path / "out", **given)

    return read


LINES = "\n".join(map(json.dumps, RECORDS))
CELLS = [list(COLUMNS), *(list(record.values()) for record in RECORDS)]
SAME = {
    "json lines": LINES,
    "json lines from pandas": FRAME.to_json(orient="records", lines=True),
    "json lines from windows": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "json lines with a key left out": LINES.replace(' "pay": null,', ""),
    "json array": json.dumps(RECORDS, indent=2),
    "gzipped json lines": gzip.compress(LINES.encode()),
    "bzip2": bz2.compress(FRAME.to_csv(index=False).encode()),
    "xz": lzma.compress(FRAME.to_csv(index=False).encode()),
    "xlsx": workbook(rows=CELLS),
    "xlsx with a pandas index": saved(FRAME.to_excel),
    "xlsx with a title and gaps": workbook(rows=[["Payroll"], [], *CELLS[:2], [], *CELLS[2:]]),
    "xlsx that starts at B2": workbook(rows=[[], *([None, *row] for row in CELLS)]),
    "xlsx with an empty sheet": workbook(empty=[], rows=CELLS),
    "parquet with a shuffled index": saved(FRAME.set_axis([7, 2, 5]).to_parquet),
    "npz": npz(**{name: np.array(FRAME[name].tolist()) for name in FRAME}),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_every_format_gives_the_same_values(read, content):
    dataset = read(content)
    assert dataset.table().to_pydict() == COLUMNS
    types = [column.type for column in dataset.profile.columns]
    assert types == ["integer", "number", "text", "text", "boolean"]


TYPED = [["rate", "price"], [1.234, "1.234,5"], [2.345, "2,25"]]


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
@pytest.mark.parametrize(
    "content",
    [workbook(rows=TYPED), json.dumps([dict(zip(TYPED[0], r, strict=True)) for r in TYPED[1:]])],
    ids=["xlsx", "json"],
)
def test_numbers_keep_their_point_beside_text_with_decimal_commas(read, content, options):
    dataset = read(content, **options)
    assert dataset.table().to_pydict() == {"rate": [1.234, 2.345], "price": [1234.5, 2.25]}
    assert dataset.profile.warnings == []


def test_several_sheets_need_a_name(read):
    content = workbook(notes=[["Read me"]], rows=CELLS)
    with pytest.raises(InputError, match="'notes', 'rows'") as refusal:
        read(content)
    assert (refusal.value.code, refusal.value.field) == ("ambiguous_sheet", "sheet")
    with pytest.raises(InputError, match="Did you mean 'rows'"):
        read(content, sheet="Rows ")
    assert read(content, sheet="rows").table().to_pydict() == COLUMNS


def test_a_date_in_a_workbook_is_no_number(read):
    days = pd.DataFrame({"day": pd.to_datetime(["2024-01-31", "2024-02-01"]), "n": [1, 2]})
    assert [c.type for c in read(saved(days.to_excel)).profile.columns] == ["date", "integer"]


WITH_LISTS = pd.DataFrame({"x": VECTORS.tolist(), "y": [0, 1, 0]})
EMBEDDINGS = {
    "npz": npz(x=VECTORS, y=[0, 1, 0], network="mine"),
    "npz, big-endian and by column": npz(x=np.asfortranarray(VECTORS, ">f8"), y=[0, 1, 0]),
    "npz, compressed": saved(lambda file: np.savez_compressed(file, x=VECTORS, y=[0, 1, 0])),
    "parquet": saved(WITH_LISTS.to_parquet),
    "json lines": WITH_LISTS.to_json(orient="records", lines=True),
    "csv of lists": WITH_LISTS.to_csv(index=False),
    "csv of arrays": WITH_LISTS.assign(x=list(VECTORS)).to_csv(index=False),
}


@pytest.mark.parametrize("content", EMBEDDINGS.values(), ids=EMBEDDINGS)
def test_embeddings_keep_their_numbers(read, content):
    dataset = read(content)
    column = dataset.profile.columns[0]
    assert (column.type, column.width, column.flaw) == ("embedding", 3, None)
    assert dataset.table().to_pydict() == {"x": VECTORS.tolist(), "y": [0, 1, 0]}


@pytest.mark.parametrize(
    ("second", "flaw"),
    [
        ([1, 2], "row 1 has 2 numbers, not 3"),
        (None, "row 1 is empty"),
        ([1, None, 2], "row 1 has nan"),
    ],
)
def test_a_flawed_vector_is_named(read, second, flaw):
    content = "\n".join(json.dumps({"x": x, "y": 0}) for x in ([1, 2, 3], second))
    assert read(content).profile.columns[0].flaw.startswith(flaw)


REFUSED = {
    "half a line of json": (LINES[:-9], "malformed_json"),
    "a json dict of columns": (FRAME.to_json(), "malformed_json"),
    "a json key twice": ('{"a": 1, "a": 2}\n{"a": 3}', "duplicate_column"),
    "a pickle in an npz": (npz(x=np.array([{}, {}])), "pickle_refused"),
    "arrays of two lengths": (npz(x=VECTORS, y=[0, 1]), "ragged_row"),
    "pixels in an npz": (npz(x=np.zeros((3, 4, 4))), "unsupported_column"),
    "an array cut short": (zipped_arrays(x=npy(VECTORS)[:-4], y=npy([0, 1, 0])), "corrupt_file"),
    "no array in an npz": (zipped_arrays(x=b"0 1 0"), "corrupt_file"),
    "a workbook cut short": (workbook(rows=CELLS)[:-300], "corrupt_file"),
    "an empty workbook": (workbook(rows=[]), "empty_dataset"),
}


@pytest.mark.parametrize(("content", "code"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_trusted_is_refused(read, content, code):
    with pytest.raises(InputError) as refusal:
        read(content)
    assert refusal.value.code == code


@pytest.mark.parametrize(
    "name", ["json lines", "xz", "xlsx", "npz", "parquet with a shuffled index"]
)
def test_every_format_keeps_to_the_limit_on_columns(read, name):
    assert read(SAME[name], {"max_columns": 5}).profile.rows == 3
    with pytest.raises(InputError, match="FAIRHEAD_MAX_COLUMNS"):
        read(SAME[name], {"max_columns": 4})


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(b"a,b\n" + b"1,2\n" * 50_000),
        saved(lambda file: np.savez_compressed(file, x=np.zeros(50_000))),
        saved(pd.DataFrame({"a": ["x" * 100] * 5000}).to_parquet),
        workbook(rows=[["a", "b"], *[[1, 2]] * 3000]),
    ],
    ids=["gzip", "npz", "parquet", "xlsx"],
)
def test_a_small_file_cannot_unpack_past_the_limit(read, content):
    assert len(content) < 100_000
    with pytest.raises(InputError, match="FAIRHEAD_MAX_UNPACKED_BYTES"):
        read(content, {"max_unpacked_bytes": 100_000})
