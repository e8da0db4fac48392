"""Periods are ordered chronologically, and named independently of the date notation."""

import numpy as np
import pandas as pd
import pytest

from fairlib.errors import InputError

DAYS = pd.Series(pd.to_datetime(["2024-02-29", "2023-12-31", "2024-01-13"] * 200))


def read_periods(read_loans, scored_loans, cells, **options):
    return read_loans(
        scored_loans.assign(t=np.resize(cells, len(scored_loans))), time="t", **options
    ).periods


@pytest.mark.parametrize(
    "notation",
    [
        *[
            "%Y-%m-%d",
            "%d/%m/%Y",
            "%m/%d/%y %H:%M",
            "%d %b %Y",
            "%A, %B %d, %Y",
            "%Y%m%d",
            "%d%b%Y",
        ],
        *[
            "%Y-%m-%dT23:30:00-05:00",
            "%b-%y",
            "%m/%Y",
            "%Y%m",
            "%y-%m-%d",
            "%y-%b-%d",
            "excel",
            "unix",
            "stored",
        ],
    ],
)
def test_months_in_every_date_notation(scored_loans, read_loans, notation):
    serials, seconds = (DAYS - pd.Timestamp("1899-12-30")).dt.days, DAYS.map(pd.Timestamp.timestamp)
    stored_cells = {"excel": serials, "unix": seconds, "stored": DAYS}
    date_format = {"excel": "excel", "unix": "unix", "%y-%m-%d": "ymd", "%y-%b-%d": "ymd"}.get(
        notation
    )
    cells = stored_cells[notation] if notation in stored_cells else DAYS.dt.strftime(notation)
    actual = read_periods(read_loans, scored_loans, cells, every="month", dates=date_format)
    assert actual.tolist() == DAYS.dt.strftime("%Y-%m").tolist()
    assert list(actual.cat.categories) == ["2023-12", "2024-01", "2024-02"]


@pytest.mark.parametrize(
    ("cells", "every", "expected"),
    [
        (["2024-08-13", "2024-01-31"], "quarter", ["2024-Q1", "2024-Q2", "2024-Q3"]),
        (["Q1 2024", "Q4 2023"], None, ["2023-Q4", "2024-Q1"]),
        (["Feb 2024", "Apr 2024"], None, ["2024-02", "2024-04"]),
        (["9999-12-31", "2024-01-31"], None, ["2024-01-31", "9999-12-31"]),
        ([2021, 2019], "year", ["2019", "2020", "2021"]),
        ([20232, 20241, 20231], None, ["20231", "20232", "20241"]),
        ([202310, 202320], None, ["202310", "202320"]),
        (["10", "9"], None, ["9", "10"]),
        (["wave 10", "wave 9"], None, ["wave 9", "wave 10"]),
    ],
)
def test_order_and_empty_periods(scored_loans, read_loans, cells, every, expected):
    actual = read_periods(read_loans, scored_loans, cells, every=every)
    assert (list(actual.cat.categories), actual.cat.ordered) == (expected, True)


@pytest.mark.parametrize(
    ("cells", "every", "expected_message"),
    [
        (["2024-01-13", "2024-01-14"], "month", "has the period '2024-01'"),
        (["2024-01-13", "9999-12-31"], "month", "the limit is 1,000"),
        (["spring", "autumn"], None, "order of 'autumn', 'spring'"),
        ([1, 2], "month", "needs dates"),
        (["1/2/2024", "1/3/2024"], None, "dates='dmy'"),
        (["24-01-31", "23-11-20"], None, "dates='dmy' or dates='ymd'"),
        (["13/01/2024", "01/13/2024"], None, "dates='dmy' or dates='mdy'"),
        (["13/01/2024", "14/01/2024", "01/13/2024"], None, "in one order"),
        ([45291, 45351], "month", "dates='excel'"),
        ([""], "year", "'t' is missing"),
    ],
)
def test_invalid_periods_raise(scored_loans, read_loans, cells, every, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_periods(read_loans, scored_loans, cells, every=every)


def test_field_order_from_option_or_first_file(scored_loans, read_loans):
    ambiguous = ["1/2/2024", "1/3/2024"]
    assert read_periods(read_loans, scored_loans, ambiguous, dates="dmy")[:2].tolist() == [
        "2024-02",
        "2024-03",
    ]
    first = read_loans(scored_loans.assign(t=DAYS.dt.strftime("%m/%d/%Y")), time="t")
    assert read_periods(read_loans, scored_loans, ambiguous, like=first)[0] == "2024-01-02"


@pytest.mark.parametrize("notation", ["%y-%m-%d", "%d/%m/%y", "%m/%d/%y"])
def test_daily_dates_determine_position_of_two_digit_year(scored_loans, read_loans, notation):
    days = pd.date_range("2023-01-01", periods=len(scored_loans))
    assert (
        read_periods(read_loans, scored_loans, days.strftime(notation)).tolist()
        == days.astype(str).tolist()
    )


def test_by_column_is_unordered_and_not_a_feature(scored_loans, read_loans):
    data = read_loans(scored_loans.assign(state=["TX", "MA", None] * 200), by="state")
    assert (data.periods[:3].tolist(), data.periods.cat.ordered) == (["TX", "MA", "(blank)"], False)
    assert "state" not in data.X
