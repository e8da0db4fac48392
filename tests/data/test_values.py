"""Parsing of numbers, dates and categories."""

import numpy as np
import pandas as pd
import pytest

from fairlib.data.columns.dates import is_date_column
from fairlib.data.columns.values import to_categorical
from fairlib.data.files.table import RawTable
from fairlib.errors import InputError


def parse_column(*cells):
    table = RawTable("a.csv", pd.DataFrame({"x": cells}, range(2, len(cells) + 2)))
    return table.parse_dates("x") if is_date_column(table.cells["x"]) else table.parse_column("x")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "12,34,567", "1e3", "+.5"], [1234.5, 1234567, 1000, 0.5]),
        (["1\xa0234,5", "−2", "3-", "(4)"], [1234.5, -2, -3, -4]),
        (["1'234.50", "€ 5", "-$6", "12.5%"], [1234.5, 5, -6, 0.125]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["36 months", "60 months"], [36, 60]),
        (["1 year", "2 years", "3 years"], [1, 2, 3]),
        (["12kg", "7.5kg"], [12, 7.5]),
        (["1", "NA", "?", " ", None, "#DIV/0!", "unknown"], [1, *[np.nan] * 6]),
        ([1.234, "2,5", ""], [1.234, 2.5, np.nan]),
    ],
)
def test_numbers(cells, expected):
    np.testing.assert_equal(parse_column(*cells).tolist(), expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-03"],
        ["31/01/2024", "03/02/2024"],
        ["1/31/24", "2/3/24"],
        ["2024年1月31日", "2024年2月3日"],
        ["31.01.2024", "3.2.2024"],
        ["31 Jan 2024", "February 3, 2024"],
        ["2024-01-31T01:00:00+01:00", "2024-02-03 00:00"],
    ],
)
def test_dates(cells):
    assert parse_column(*cells).tolist() == list(pd.to_datetime(["2024-01-31", "2024-02-03"]))


@pytest.mark.parametrize(
    ("cells", "expected_message"),
    [
        (["1", "2", "about 3"], "'about 3' in row 4 is not one"),
        (["n.v."] * 30 + [str(n) for n in range(12)], r"'n\.v\.' in row 2 is not one"),
        (["12k", "950", "30k"], "'950' in row 3"),
        (["1.5", "2.5", "3,5"], "unlike '3,5' in row 4"),
        (["01/02/2024", "03/04/2024"], "whether day or month comes first"),
        (["2024-01-31", "2024-02-31", "2024-03-01"], "'2024-02-31' in row 3"),
        ([1.0, np.inf], "infinite in row 3"),
    ],
)
def test_ambiguous_columns_raise(cells, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_column(*cells)


@pytest.mark.parametrize("dtype", ["float16", "float32", "Float32", "float32[pyarrow]"])
def test_narrow_floats_equal_their_decimals(dtype):
    table = RawTable("a", pd.DataFrame({"x": pd.Series([0.7, 0.1, None], dtype=dtype)}))
    np.testing.assert_equal(table.parse_column("x").tolist(), [0.7, 0.1, np.nan])


@pytest.mark.parametrize(
    ("name", "start", "is_date"),
    [
        ("salary", 45_000, False),
        ("time", 45_000, False),
        ("paid_to_date", 45_000, False),
        ("balance", 1_700_000_000, False),
        ("closing_date", 45_000, True),
        ("created_at", 1_700_000_000, True),
    ],
)
def test_integer_range_alone_does_not_make_a_date(name, start, is_date):
    assert is_date_column(pd.Series(range(start, start + 100), name=name)) == is_date


def test_spelling_variants_share_a_level():
    column = to_categorical(
        pd.Series(["Male", "male ", "MALE", "Male", "Ｍale.", "Zoe\u0308", "Zoë", "?"])
    )
    assert column.tolist()[:-1] == ["Male"] * 5 + ["Zoë"] * 2
    assert column.isna().tolist() == [False] * 7 + [True]


def test_numeric_levels_sort_by_value():
    assert to_categorical(pd.Series([10.0, 2.0, np.nan])).cat.categories.tolist() == ["2", "10"]
    assert to_categorical(pd.Series(["10", "2.0", "2", "2,00"])).tolist() == ["10", "2", "2", "2"]


def test_ranges_and_none_are_levels():
    assert parse_column("18-25", "26-35", "None").tolist() == ["18-25", "26-35", "None"]
