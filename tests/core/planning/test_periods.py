"""Sorting an audit's rows into periods or sites."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from fairhead import InputError
from fairhead.data.dataset import dataset_from_table
from fairhead.pipeline.check import check_job
from fairhead.planning.plan import Sources
from fairhead.planning.scoring import plan_audit
from fairhead.spec import parse_spec

AUDIT = {"kind": "audit", "dataset": "d", "prediction_column": "hire", "sensitive": ["sex"]}
COPIES = 24


@pytest.fixture
def job(tmp_path):
    def make(values, fields=None, **over):
        count = len(values) * COPIES
        when = pd.concat([pd.Series(values)] * COPIES, ignore_index=True)
        table = pd.DataFrame({"when": when, "sex": np.arange(count) < count / 2})
        table["hire"] = np.arange(count) % 3 == 0
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        spec = parse_spec(AUDIT | {"over": {"column": "when", **over}} | (fields or {}))
        return spec, Sources({"d": dataset_from_table(table, folder)})

    return make


@pytest.fixture
def periods_of(job):
    """The period of each value."""

    def read(values, **over):
        periods = plan_audit(*job(values, **over)).periods
        return [periods.names[code] if code >= 0 else None for code in periods.codes[: len(values)]]

    return read


@pytest.fixture
def refusal(job):
    def refuse(values, fields=None, **over):
        with pytest.raises(InputError) as caught:
            check_job(*job(values, fields, **over))
        return caught.value

    return refuse


@pytest.mark.parametrize(
    "values",
    [
        ["2024-01-31", "2024-02-29"],
        ["2024/1/31 23:59", "2024-02-29T00:00:00.123456Z"],
        ["31/01/2024", "29.2.2024 08:15"],
        ["1/31/24 11:59 PM", "2/29/24"],
        ["31 Jan 2024", "29-FEB-24"],
        ["January 31st, 2024", "Thu, 29 Feb 2024 10:00:00 GMT"],
        ["31JAN2024", "2024-Feb-29"],
        [20240131, 20240229],
        [1706745599, 1709164800],
        [1706745599_999, 1709164800_000],
        [dt.date(2024, 1, 31), dt.date(2024, 2, 29)],
        pd.to_datetime(["2024-01-31 00:00", "2024-02-29 00:00"]).tz_localize("Asia/Tokyo"),
    ],
    ids=lambda values: str(values[0]),
)
def test_dates_are_read_as_people_write_them(periods_of, values):
    assert periods_of(values, every="day") == ["2024-01-31", "2024-02-29"]


@pytest.mark.parametrize(
    ("every", "name"),
    [("week", "%G-W%V"), ("month", "%Y-%m"), ("quarter", None), ("year", "%Y")],
)
def test_periods_agree_with_pandas_across_the_turn_of_a_year(job, every, name):
    days = pd.Series(pd.date_range("2020-12-20", "2021-04-05", freq="3D"))
    periods = plan_audit(*job(days, every=every)).periods

    expected = days.dt.to_period(every[0].upper())
    names = days.dt.strftime(name) if name else expected.dt.strftime("%Y-Q%q")
    codes = periods.codes[: len(days)]
    assert [periods.names[code] for code in codes] == list(names)
    assert [periods.starts[code] for code in codes] == list(expected.dt.start_time.dt.date)


def test_a_time_keeps_its_written_date_unless_a_zone_is_asked_for(periods_of):
    times = [
        "2024-01-31T23:30:00-05:00",
        "2024-02-01 00:30:00+0100",
        "2024-02-01T04:59Z",
        "2024-01-31 11:30 PM",
        "2024-02-01 12:30 AM +05:30",
        "2024-02-01",
    ]
    months = {
        None: [1, 2, 2, 1, 2, 2],
        "UTC": [2, 1, 2, 1, 1, 2],
        "America/New_York": [1, 1, 1, 1, 1, 2],
    }
    assert periods_of(["2024-01-31"], every="day", time_zone="Asia/Tokyo") == ["2024-01-31"]
    for zone, expected in months.items():
        assert periods_of(times, every="month", time_zone=zone) == [f"2024-0{m}" for m in expected]


def test_the_order_of_day_and_month_is_never_guessed(job, periods_of, refusal):
    dates = ["01/02/2024", "03/04/2024"]

    error = refusal(dates, every="month")

    assert (error.code, error.field) == ("ambiguous_dates", "over.date_order")
    assert "2024-02-01" in error.message
    assert "2024-01-02" in error.message
    assert periods_of(dates, every="month", date_order="dmy") == ["2024-02", "2024-04"]
    assert periods_of(dates, every="month", date_order="mdy") == ["2024-01", "2024-03"]
    assert periods_of(dates, every="year") == ["2024", "2024"]
    assert refusal(["24-01-31", "24-02-05"], every="month").code == "ambiguous_dates"
    settled = check_job(*job([*dates, "13/04/2024"], every="month")).spec
    assert settled.over.date_order == "dmy"


def test_a_short_year_beside_a_months_name_follows_the_given_order(periods_of):
    dates = ["24-Jan-10", "24-Feb-15"]
    assert periods_of(dates, every="month", date_order="ymd") == ["2024-01", "2024-02"]
    assert periods_of(dates, every="month", date_order="dmy") == ["2010-01", "2015-02"]


@pytest.mark.parametrize(
    ("values", "every"),
    [
        ([1706745599, 1709164800], "month"),
        (["Jan-24", "Feb-24"], "month"),
        (["24-Jan-10", "24-Feb-15"], "month"),
        (["Week 52", "Week 1"], None),
        (["Q4", "Q1"], None),
    ],
)
def test_a_reading_that_the_values_leave_open_is_stated(job, values, every):
    assert "dates_assumed" in {w.code for w in check_job(*job(values, every=every)).warnings}


@pytest.mark.parametrize("names", [["Feb", "Mar"], ["Q4 2023", "Q1 2024"]], ids=str)
def test_a_missing_period_does_not_turn_the_others_into_sites(job, names):
    periods = plan_audit(*job(["n/a", *names[::-1]])).periods
    assert (periods.names, periods.is_ordered, list(periods.codes[:3])) == (names, True, [-1, 1, 0])


def test_rows_with_no_date_are_in_no_period_and_empty_months_are_kept(job):
    values = ["2024-01-05", None, "n/a", "NaT", "0000-00-00", "2024-04-05"]

    checked = check_job(*job(values, every="month"), with_preview=True)

    assert [(each.name, each.rows) for each in checked.preview.periods] == [
        ("2024-01", COPIES),
        ("2024-02", 0),
        ("2024-03", 0),
        ("2024-04", COPIES),
    ]
    (warning,) = (w for w in checked.warnings if w.code == "undated_rows")
    assert warning.message.startswith(f"{4 * COPIES} rows")


@pytest.mark.parametrize(
    ("names", "is_ordered"),
    [
        (["2", "9", "10"], True),
        (["02", "09", "10"], True),
        (["201912", "202001", "202012"], True),
        (["2023.4", "2024.1", "2024.2"], True),
        (["Jan", "February", "Dec"], True),
        (["Nov 2023", "Jan 2024", "Feb 2024"], True),
        (["12/2023", "1/2024", "10/2024"], True),
        (["Q4 2023", "Q1 2024", "Q2 2024"], True),
        (["2023-W52", "2024-W2", "2024-W10"], True),
        (["Week 2", "week 9", "Week 10"], True),
        (["30/12/2023", "2/1/2024", "1/2/2024"], True),
        (["NA", "site 2", "Site 10"], False),
        (["April", "Berlin", "May"], False),
    ],
    ids=str,
)
def test_a_column_of_periods_is_put_in_order(job, names, is_ordered):
    periods = plan_audit(*job(names[::-1])).periods
    assert (list(periods.names), periods.is_ordered) == (names, is_ordered)
    assert list(periods.codes[:3]) == [2, 1, 0]


def test_an_order_can_be_given_or_denied(job):
    year = ["Oct", "Nov", "Dec", "Jan", "Feb", "Mar"]
    listed = plan_audit(*job(["Feb", "Nov", "Dec"], order=year)).periods
    stores = plan_audit(*job([10, 2], order="none")).periods

    assert (listed.names, list(listed.codes[:3])) == (["Nov", "Dec", "Jan", "Feb"], [3, 0, 1])
    assert (stores.names, stores.is_ordered) == (["2", "10"], False)


@pytest.mark.parametrize(
    ("values", "over", "code", "shown"),
    [
        (["2024-01-05", "2024-02-30"], {"every": "day"}, "not_a_date", "row 1 has '2024-02-30'"),
        (["2024-01-05", "soon"], {"every": "day"}, "not_a_date", "row 1 has 'soon'"),
        (["13/01/2024", "01/13/2024"], {"every": "day"}, "not_a_date", "No order"),
        (["13/01/2024"], {"every": "day", "date_order": "mdy"}, "not_a_date", "13/01/2024"),
        ([2024.09, 2024.10], {"every": "month"}, "not_a_date", "2024.1"),
        (["Wed Jan 10 23:30:00 UTC 2024"], {"every": "month"}, "not_a_date", "Wed Jan 10"),
        (["Jan 10th", "Feb 15th"], {"every": "month"}, "not_a_date", "Jan 10th"),
        ([2024013123, 2024030100], {"every": "month"}, "not_a_date", "2024013123"),
        ([2024.9, 2024.10, 2024.11], {}, "ambiguous_dates", "2024.9"),
        ([12.2019, 1.2020], {}, "ambiguous_dates", "12.2019"),
        ([122023, 12024], {}, "ambiguous_dates", "122023"),
        ([30122023, 15012024], {}, "ambiguous_dates", "30122023"),
        ([45321, 45322], {"every": "day"}, "not_a_date", "45321"),
        (["2024-01-05 10:00 EST"], {"every": "day", "time_zone": "UTC"}, "not_a_date", "'EST'"),
        (
            ["2024-01-05"],
            {"every": "day", "time_zone": "Mars/Tharsis"},
            "unknown_time_zone",
            "Mars",
        ),
        (["2024-01", "2024-02"], {"every": "week"}, "dates_too_coarse", "whole months"),
        (["2024-01-05", "1900-01-01"], {"every": "month"}, "too_many_periods", "row 1 has '1900"),
        ([f"s{n}" for n in range(401)], {}, "too_many_periods", "401"),
        (["n/a", None], {"every": "day"}, "no_periods", "empty"),
        (["a", "b"], {"order": ["a"]}, "unlisted_period", "'b'"),
        (["a", "b"], {"order": ["a", "b", "a"]}, "repeated_period", "twice"),
        (["a", "b"], {"immature_periods": 1}, "unordered_periods", "no order"),
        (["a", "b"], {"column": "wen"}, "unknown_column", "'when'"),
        (["a", "b"], {"column": "sex"}, "conflicting_roles", "over.column"),
        (["a", "b"], {"column": "hire"}, "conflicting_roles", "over.column"),
    ],
)
def test_a_column_that_cannot_work_is_refused_at_submission(refusal, values, over, code, shown):
    error = refusal(values, **over)
    assert error.code == code
    assert error.field.startswith("over")
    assert shown in str(error)


def test_a_period_cannot_be_one_cluster(refusal):
    assert refusal(["a", "b"], {"group_by": "when"}).code == "conflicting_roles"


@pytest.mark.parametrize(
    "over",
    [
        {"every": "hour"},
        {"every": "day", "order": "none"},
        {"time_zone": "UTC"},
        {"every": "day", "time_zone": "../zone"},
    ],
)
def test_settings_that_contradict_each_other_are_refused(over):
    with pytest.raises(ValidationError):
        parse_spec(AUDIT | {"over": {"column": "when", **over}})
