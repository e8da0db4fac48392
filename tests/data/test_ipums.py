"""Preparation of the census data, on synthetic extracts."""

import pandas as pd
import pytest

from fairlib.data.sets.ipums import read_ipums
from fairlib.errors import InputError

NAMES = {
    2001: "SEX AGE HHSIZE RESPREV CITZ BPL EDUC IND MARST OCC RELATE CLASSWK",
    2011: "SEX AGE HHSIZE RES1YR CITIZEN BPLCNTRY EDATTAIN IND MARST OCC RELATE EMPSTAT",
}
PEOPLE = [
    [1, 5, 2, 1, 1, 1, 6, 11, 2, 1, 1, 1],
    [2, 9, 4, 2, 2, 3, 3, 4, 1, 2, 2, 1],
    [2, 14, 1, 1, 1, 2, 1, 99, 3, 99, 3, 5],
    [1, 7, 3, 1, 3, 1, 4, 4, 4, 3, 1, 2],
]
DROPPED = {
    2001: {"AGE": 99, "CITZ": 9, "EDUC": 9, "MARST": 9, "RELATE": 9, "CLASSWK": 9},
    2011: {"AGE": 98, "RES1YR": 8, "CITIZEN": 8, "BPLCNTRY": 8, "EDATTAIN": 8}
    | {"MARST": 8, "RELATE": 8, "EMPSTAT": 8},
}


def build_extract(year, **columns):
    table = pd.DataFrame(PEOPLE, columns=NAMES[year].split()).assign(**columns)
    return table.add_prefix(f"NL{year}A_").assign(YEAR=year)


@pytest.fixture
def read_extract(tmp_path):
    def write_and_read(table, year, name="extract.csv"):
        table.to_csv(tmp_path / name, index=False)
        return read_ipums(tmp_path / name, year)

    return write_and_read


@pytest.mark.parametrize(("year", "recoded"), [(2001, 0), (2011, 5)])
def test_both_years_have_equal_features(read_extract, year, recoded):
    data = read_extract(build_extract(year), year)
    assert data.X.to_dict("list") == {
        "age_band": [5, 9, 14, 7],
        "household_size": [2, 4, 1, 3],
        "previous_residence": [1, 2, 1, 1],
        "citizenship": [1, 2, 1, 3],
        "country_of_birth": [1, 3, 2, 1],
        "education": [recoded, 3, 1, 4],
        "industry": [11, 4, 99, 4],
        "marital_status": [2, 1, 3, 4],
        "sex": ["male", "female", "female", "male"],
    }
    assert list(map(str, data.X.dtypes)) == ["float64"] * 3 + ["category"] * 6
    assert data.y.tolist() == [1, 1, 0, 0]
    assert (data.summary()["reference"], data.favourable) == ("male", 1)
    assert "sex" not in data.blind().X


@pytest.mark.parametrize("year", NAMES)
def test_rows_with_unknown_codes_are_dropped(read_extract, year):
    dropped_codes = [*DROPPED[year].items(), ("AGE", 4), ("AGE", 1), ("IND", 98), ("OCC", 98)]
    invalid = [build_extract(year, **{name: code}) for name, code in dropped_codes]
    data = read_extract(pd.concat([*invalid, build_extract(year)]), year)
    assert data.X.equals(read_extract(build_extract(year), year).X)
    assert f"{4 * len(dropped_codes)} were left out" in data.notes[0]


def test_unknown_codes_are_specific_to_year(read_extract):
    assert len(read_extract(build_extract(2001, RESPREV=8, BPL=8, MARST=8), 2001)) == 4


@pytest.mark.parametrize("year", NAMES)
def test_compressed_extract_with_both_years(read_extract, year):
    both = pd.concat([build_extract(2001), build_extract(2011)])
    assert read_extract(both, str(year), "both.csv.gz").X.equals(
        read_extract(build_extract(year), year).X
    )


@pytest.mark.parametrize(
    ("year", "table", "repeats"),
    [(2001, 4, [18_758, 9_857, 65_680, 52_915]), (2011, 5, [37_033, 27_408, 120_650, 108_339])],
)
def test_counts_are_compared_with_the_thesis(year, table, repeats):
    people = build_extract(year)
    people = people.loc[people.index.repeat(repeats)]
    assert f"equal those in Table {table}" in read_ipums(people, year).notes[-1]
    difference = f"(men, high-level occupation: {repeats[0] - 1:,} against {repeats[0]:,})"
    assert difference in read_ipums(people[1:], year).notes[-1]


@pytest.mark.parametrize(
    ("table", "year", "message"),
    [
        (build_extract(2001), 2002, "Choose from: 2001, 2011"),
        (build_extract(2001), 2011, "lacks NL2011A_SEX, NL2011A_AGE"),
        (build_extract(2001).drop(columns="NL2001A_IND"), 2001, "lacks NL2001A_IND:"),
        (build_extract(2001, SEX=[1, 2, 9, 1]), 2001, r"SEX in row 4 is '9', not 1 \(male\)"),
        (build_extract(2001, MARST="Married"), 2001, "MARST in row 2 is 'Married', not one of"),
        (build_extract(2001, AGE=[5, None, 6, 7]), 2001, "AGE in row 3 is ''"),
        (build_extract(2001, AGE=5.5), 2001, "AGE in row 2 is '5.5'"),
        (build_extract(2001, AGE=2), 2001, "Every row"),
        (
            pd.concat([build_extract(2001), build_extract(2011)[:0]]),
            2011,
            "no rows of the 2011 sample",
        ),
    ],
)
def test_invalid_extract_error_names_cause(read_extract, table, year, message):
    with pytest.raises(InputError, match=message):
        read_extract(table, year)
