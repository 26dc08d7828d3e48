"""Rows that are not data, numbers with units, and markers for missing, in every format."""

import io
import json
import subprocess
import sys
import tarfile

import numpy as np
import pandas as pd
import pytest

from fairhead.common.errors import InputError
from fairhead.data.dataset import dataset_from_table, read_dataset
from fairhead.data.options import ReadOptions
from fairhead.data.tables import as_table
from tests.core.data.test_formats import npz, saved, workbook
from tests.core.data.zips import write_zip

ROWS = [["fm"[i % 2], 20 + 3 * i, i / 4 + 1] for i in range(24)]
NAMES = ["sex", "age", "pay"]
FRAME = pd.DataFrame(ROWS, columns=NAMES)
COLUMNS = FRAME.to_dict("list")
CSV = FRAME.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)
SUMS = [int(FRAME.age.sum()), float(FRAME.pay.sum())]
WRITERS = {
    "csv": lambda frame: frame.to_csv(index=False),
    "xlsx": lambda frame: saved(lambda file: frame.to_excel(file, index=False)),
    "json lines": lambda frame: frame.to_json(orient="records", lines=True),
    "json array": lambda frame: frame.to_json(orient="records"),
    "parquet": lambda frame: saved(frame.to_parquet),
    "npz": lambda frame: npz(**{name: np.array(frame[name].tolist()) for name in frame}),
    "frame": lambda frame: frame,
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        options = ReadOptions(**options)
        if isinstance(content, pd.DataFrame):
            return dataset_from_table(content, tmp_path / "out", options=options)
        (tmp_path / "upload").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dataset(tmp_path / "upload", tmp_path / "out", options=options)

    return read


def refusal(read, content, **options):
    with pytest.raises(InputError) as caught:
        read(content, **options)
    return caught.value


def column(read, cells, **options):
    text = "value\tn\n" + "".join(f"{cell}\t1\n" for cell in cells)
    return read(text, **options).table()["value"].to_pylist()


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_totals_row_is_refused_until_it_is_skipped_or_confirmed(read, write):
    content = write(pd.DataFrame([*ROWS, ["Total", *SUMS]], columns=NAMES))
    assert refusal(read, content).field == "skip_footer"
    assert read(content, skip_footer=1).table().to_pydict() == COLUMNS
    assert read(content, skip_footer=0).profile.rows == 25


@pytest.mark.parametrize(
    ("footer", "lines"),
    [
        (f",{SUMS[0]},{SUMS[1]}\n", 1),
        (f"Итого,{SUMS[0]},\n", 1),
        ("Average,54.5,3.9\n,,\n\n", 1),
        ("Median,54.5,3.9\n", 1),
        ("All staff,54.5,3.9\n", 1),
        ("END,,\n", 1),
        ("Source: payroll\n", 1),
        ("Source: payroll,,\n", 1),
        ("Figures are provisional,,", 1),
        ("Counted in March, by hand, twice\n", 1),
        (f"Total,{SUMS[0]},{SUMS[1]}\n\n* Provisional,,\n", 3),
    ],
)
def test_a_footer_is_refused_until_all_of_it_is_skipped(read, footer, lines):
    assert "skip_footer" in refusal(read, CSV + footer).hint
    if lines > 1:
        assert "skip_footer" in refusal(read, CSV + footer, skip_footer=1).hint
    assert read(CSV + footer, skip_footer=lines).table().to_pydict() == COLUMNS


@pytest.mark.parametrize("last", ["f,,", "x,,", "x,900,1", "f,NA,NA", ",,7"])
def test_a_sparse_or_rare_last_row_is_data(read, last):
    assert read(CSV + last).profile.rows == 25


@pytest.mark.parametrize("counts", [[2, 1, 1] + [0] * 21, [np.inf, *range(23)]])
@pytest.mark.parametrize("step", [1, -1], ids=["first", "last"])
def test_a_cell_that_equals_the_others_sum_by_chance_is_data(read, counts, step):
    assert read(FRAME.assign(pay=counts[::step]).to_csv(index=False)).profile.rows == 24


def test_a_category_called_total_is_data(read):
    assert read(CSV.replace("m,", "Total,")).profile.rows == 24


def test_a_name_that_starts_like_a_summary_is_data(read):
    names = [*(f"Firm {number}" for number in range(23)), "Total Energies"]
    assert read(FRAME.assign(sex=names)).profile.rows == 24


def test_a_subtotal_among_the_rows_gets_a_warning(read):
    (warning,) = read(f"{CSV}Subtotal,{SUMS[0]},{SUMS[1]}\n{BODY}").profile.warnings
    assert warning.code == "possible_totals"
    assert not read(f"{CSV}Total,1,1\n", skip_footer=0).profile.warnings


@pytest.mark.parametrize("codes", [("250.0", "250.00"), ("1.1", "1.100")])
def test_codes_that_become_one_number_are_named(read, codes):
    (warning,) = read("code,n\n" + "".join(f"{code},1\n" for code in codes)).profile.warnings
    assert (warning.code, " and ".join(codes) in warning.message) == ("merged_codes", True)


@pytest.mark.parametrize("units", [",years,EUR", "-,years,%", "text,,1000s of $"])
def test_a_row_of_units_is_refused_until_it_is_skipped(read, units):
    content = f"{HEADER}\n{units}\n{BODY}"
    assert refusal(read, content).code == "second_header"
    assert read(content, skip_rows=2, columns=NAMES).table().to_pydict() == COLUMNS
    assert read(content, header=True).profile.rows == 25


def test_totals_above_the_rows_are_refused(read):
    assert "totals" in refusal(read, f"{HEADER}\nAll,{SUMS[0]},{SUMS[1]}\n{BODY}").message


def test_a_first_row_of_dashes_gets_a_warning(read):
    (warning,) = read(f"{HEADER}\n,-,-\n{BODY}").profile.warnings
    assert warning.code == "empty_first_row"


def test_lines_around_json_records_are_named_and_can_be_skipped(read):
    content = f"// exported\n{WRITERS['json lines'](FRAME)}// end\n"
    assert refusal(read, content).code == "malformed_json"
    assert read(content, skip_rows=1, skip_footer=1).table().to_pydict() == COLUMNS


@pytest.mark.parametrize("negative", ["(1,250.5)", "1250.5-"])
def test_an_accountants_negative_numbers_need_the_option_types(read, negative):
    content = f'{HEADER}\nf,1,"{negative}"\n{BODY}'
    assert "pay:number" in read(content).profile.warnings[0].message
    assert read(content, types={"pay": "number"}).table()["pay"][0].as_py() == -1250.5


def test_a_workbooks_rows_are_skipped_by_their_numbers(read):
    rows = [[], ["Pay\nreport", "2024", "draft"], NAMES, *ROWS, [], ["Source:\npayroll"]]
    assert read(workbook(rows=rows), skip_rows=2, skip_footer=1).table().to_pydict() == COLUMNS


@pytest.mark.parametrize("kind", ["json lines", "parquet", "npz", "frame"])
def test_records_are_skipped_from_both_ends(read, kind):
    table = read(WRITERS[kind](FRAME), skip_rows=2, skip_footer=3).table()
    assert table.to_pydict() == FRAME[2:-3].to_dict("list")
    assert refusal(read, WRITERS[kind](FRAME), skip_footer=24).code == "empty_dataset"


def test_a_refusal_counts_the_skipped_lines(read):
    assert "Line 5 " in refusal(read, "x\ny\na,b\n1,2\n3\n4,5\n", skip_rows=2).message


@pytest.mark.parametrize(
    "content",
    [
        "name,,,kind\nann,x,u,a\nbob,y,v,b\ncy,z,w,c\n",
        "sex,,,\nf,a,u,1.5\nm,b,v,2.5\nf,c,w,3.5\n",
        "sex,kind\nf,a,u,k\nm,b,v,l\nf,c,w,n\n",
        "sex,,,\nf,a,u,k\nm,b,v,l\nf,c,w,n\n",
    ],
)
@pytest.mark.parametrize("options", [{}, {"header": True}])
def test_a_header_with_empty_names_is_not_taken_for_a_title(read, content, options):
    assert refusal(read, content, **options).code == "ambiguous_header"
    assert read(content, skip_rows=1, columns=list("abcd")).profile.rows == 3


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
def test_row_names_from_r_are_dropped(read, separator):
    lines = [[f'"{name}"' for name in NAMES]]
    lines += [[f'"{i + 1}"', f'"{sex}"', str(a), str(b)] for i, (sex, a, b) in enumerate(ROWS)]
    dataset = read("\n".join(map(separator.join, lines)))
    assert dataset.table().to_pydict() == COLUMNS
    assert [warning.code for warning in dataset.profile.warnings] == ["row_names"]


def test_an_unquoted_comma_in_each_row_is_not_taken_for_row_names(read):
    assert refusal(read, "id,pay\n1,3,5\n2,4,25\n").code == "ragged_row"


@pytest.mark.parametrize("header", ["a,a,a,b", "a,a,a.1,b", "a,b,b,a"])
def test_repeated_names_become_those_of_pandas(read, header):
    content = f"{header}\n1,2,3,4\n"
    assert read(content).table().to_pydict() == pd.read_csv(io.StringIO(content)).to_dict("list")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,250.50", "-$3", "$-4", "($5.25)", "0", "NA"], [1250.5, -3, -4, -5.25, 0, None]),
        (["1.250,50 €", "7\N{NO-BREAK SPACE}€"], [1250.5, 7]),
        (["£5", "£6"], [5, 6]),
        (["12.5%", "-3 %", "0"], [12.5, -3, 0]),
        (["\uff11\uff12", "\uff0d\uff13\uff0e\uff15"], [12, -3.5]),
        (["$5", "€5"], None),
        (["12%", "0.12"], None),
        (["$", "$$"], None),
        (["10²", "\uff11"], None),
    ],
)
def test_numbers_may_have_one_unit(read, cells, values):
    assert column(read, cells) == (values or cells)


def test_a_column_declared_a_number_loses_any_unit(read):
    assert column(read, ["$05", "12%", "€1,250.5"], types={"value": "number"}) == [5, 12, 1250.5]


@pytest.mark.parametrize("separator", [",", "\t", "|"])
def test_lists_do_not_settle_what_a_comma_means(read, separator):
    content = f'pay{separator}other\n"3,000"{separator}"1,2"\n'
    assert refusal(read, content).field == "decimal"
    assert read(content.replace("1,2", "1,05")).table()["pay"].to_pylist() == [3]


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize("code", ["-999", "-999.0", -999])
def test_further_markers_are_missing_in_every_format(read, write, code):
    frame = pd.DataFrame({"a": [1, -999, 3], "b": [-999.0, 0.5, 1], "c": ["x", "y", "Exempt"]})
    assert read(write(frame), missing=[code, "Exempt"]).table().to_pydict() == {
        "a": [1, None, 3],
        "b": [None, 0.5, 1],
        "c": ["x", "y", None],
    }


@pytest.mark.parametrize("kind", ["parquet", "json lines", "frame"])
def test_types_apply_to_formats_that_have_their_own(read, kind):
    content = WRITERS[kind](pd.DataFrame({"a": ["$1,200", "Exempt"], "b": [7, 8]}))
    dataset = read(content, missing=["Exempt"], types={"a": "number", "b": "text"})
    assert dataset.table().to_pydict() == {"a": [1200, None], "b": ["7", "8"]}


@pytest.mark.parametrize(
    ("code", "others", "warned"),
    [(code, 50, True) for code in (-999, 9999, -999.9, -888)]
    + [(-99, 9000, True), (999, 900, False), (99, 5, False)],
)
def test_codes_for_missing_far_from_the_other_values_get_a_warning(read, code, others, warned):
    warnings = read(pd.DataFrame({"x": [code, *range(others)]})).profile.warnings
    assert [warning.code for warning in warnings] == ["possible_missing_code"] * warned


@pytest.mark.parametrize(
    "cells", [["410.1", "410.10"], ["1,2", "3,4"], ["007", "12"], ["true", "false"]]
)
def test_json_strings_that_may_be_codes_stay_text(read, cells):
    content = "\n".join(json.dumps({"x": cell}) for cell in cells)
    assert read(content).table()["x"].to_pylist() == cells


def test_intervals_and_periods_are_named_as_pandas_prints_them(read, tmp_path):
    frame = pd.DataFrame(
        {
            "age": pd.cut([5, 30, 70], [0, 18, 65, 99]),
            "pay": pd.cut([1, 2.5, np.nan], [0, 1.5, np.inf], right=False),
        }
    )
    days = pd.to_datetime(["1969-11-30", None, "2024-02-29"])
    periods = {unit: days.to_period(unit) for unit in ("D", "M", "Q", "Q-MAR", "Y")}
    expected = {
        "age": ["(0, 18]", "(18, 65]", "(65, 99]"],
        "pay": ["[0.0, 1.5)", "[1.5, inf)", None],
    }
    expected |= {unit: [str(each[0]), None, str(each[2])] for unit, each in periods.items()}
    intervals = frame.apply(lambda cut: pd.arrays.IntervalArray(cut.tolist()))
    frame = frame.assign(**periods)
    assert read(frame).table().to_pydict() == as_table(frame).to_pydict() == expected
    # pandas writes intervals to Parquet, but not as a category.
    intervals.assign(**periods).to_parquet(tmp_path / "cut")
    assert as_table(tmp_path / "cut").to_pydict() == expected
    code = "import sys, fairhead.data.tables as t; print(t.as_table(sys.argv[1]).to_pydict())"
    without_pandas = subprocess.check_output([sys.executable, "-c", code, tmp_path / "cut"])
    assert without_pandas.decode().strip() == str(expected)


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet"])
def test_an_archive_of_one_table_is_that_table(read, tmp_path, kind):
    files = {f"set/rows.{kind}": WRITERS[kind](FRAME), "set/README.txt": "", "__MACOSX/._a.csv": ""}
    path = write_zip(tmp_path / "zip", files)
    assert read(path.read_bytes()).table().to_pydict() == as_table(path).to_pydict() == COLUMNS


def test_a_tar_of_one_table_is_that_table(read, tmp_path):
    (tmp_path / "rows.csv").write_text(CSV)
    with tarfile.open(tmp_path / "tar", "w:gz") as archive:
        archive.add(tmp_path / "rows.csv", "rows.csv")
    dataset = read((tmp_path / "tar").read_bytes())
    assert (dataset.table().to_pydict(), dataset.archive_path) == (COLUMNS, None)


def test_arff_is_named_below_long_comments(read):
    assert "ARFF" in refusal(read, "% a note\n" * 500 + "\n@RELATION a\n@DATA\n1,2\n").message


@pytest.mark.parametrize("as_workbook", [False, True])
@pytest.mark.parametrize(
    "titles",
    [
        [["Hires in 2025", "Confidential"]],
        [["Report", "", "Q3", ""]],
        [["Hires", "Acme", "Q3"]],
        [["Hires", "Acme", "Q3", "Confidential"]],
        [["Hires in 2025", "Confidential"], ["Acme"]],
    ],
)
def test_a_title_of_several_cells_is_named_as_the_cause(read, titles, as_workbook):
    rows = [*titles, NAMES, *ROWS]
    text = "\n".join(",".join(map(str, row)) for row in rows)
    content = workbook(rows=rows) if as_workbook else text
    error = refusal(read, content)
    assert ("title" in error.message, error.field) == (True, "skip_rows")
    if error.code == "ambiguous_header":
        assert f"skip_rows to {len(titles)}." in error.hint
    assert read(content, skip_rows=len(titles)).table().to_pydict() == COLUMNS


def test_a_title_as_wide_as_a_table_of_words_gets_a_warning(read):
    table = "sex,hired\n" + "f,yes\nm,no\n" * 20
    [warning] = read("Hires in 2025,Confidential\n" + table).profile.warnings
    assert (warning.code, "skip_rows to 1" in warning.message) == ("possible_title", True)
    assert not read(table).profile.warnings
