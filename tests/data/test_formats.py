"""Every format gives the dataset that a DataFrame gives."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from fairlib.data.files.readers import read_table
from fairlib.data.files.write import write_with_columns
from fairlib.data.schema import ReadOptions
from fairlib.errors import InputError
from tests.data.format_writers import format_ods_cell, iterate_cells, write_ods_rows

WRITERS = {
    "a.txt": lambda frame, path: frame.to_csv(path, sep=" ", index=False),
    "aligned.txt": lambda frame, path: frame.to_string(path, index=False),
    "a.csv.zip": lambda frame, path: frame.to_csv(path, index=False),
    "a.dta": lambda frame, path: frame.astype({"region": "category"}).to_stata(path),
    "a.sav": pyreadstat.write_sav,
    "a.xpt": pyreadstat.write_xport,
    "a.feather": lambda frame, path: frame.to_feather(path),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.json": lambda frame, path: frame.to_json(path, orient="records"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_fingerprint_equals_dataframe(scored_loans, read_loans, tmp_path, name):
    scored_loans.loc[200, "income"] = None
    WRITERS[name](scored_loans, tmp_path / name)
    assert read_loans(tmp_path / name).fingerprint() == read_loans(scored_loans).fingerprint()


def test_arff_nominal_numbers_are_categorical(read_loans, tmp_path):
    head = "@relation r\n@attribute region {a,b}\n@attribute job {1,2}\n@attribute late {0,1}\n"
    (tmp_path / "a.arff").write_text(head + "@data\na,1,0\nb,2,1\nb,?,0\n")
    assert read_loans(tmp_path / "a.arff", prediction=None).X["job"].cat.codes.tolist() == [
        0,
        1,
        -1,
    ]


@pytest.mark.parametrize("separator", [",", " "])
def test_missing_header_raises(scored_loans, read_loans, tmp_path, separator):
    scored_loans.to_csv(tmp_path / "a.data", sep=separator, header=False, index=False)
    with pytest.raises(InputError, match="it has no header"):
        read_loans(tmp_path / "a.data")


def test_comment_is_skipped_but_other_delimiter_raises(scored_loans, read_loans, tmp_path):
    parts = [
        scored_loans[:300].to_csv(index=False),
        scored_loans[300:].to_csv(index=False, header=False),
    ]
    (tmp_path / "a.csv").write_text("Loans outside the credit policy\n".join(parts))
    assert read_loans(tmp_path / "a.csv").fingerprint() == read_loans(scored_loans).fingerprint()
    (tmp_path / "a.csv").write_text(
        parts[0] + scored_loans[:3].to_csv(sep=";", index=False, header=False)
    )
    with pytest.raises(InputError, match="row 302 has 1 fields"):
        read_loans(tmp_path / "a.csv")


def test_xlsx_merged_cells_are_filled(scored_loans, read_loans, tmp_path):
    scored_loans = scored_loans.sort_values("region", ignore_index=True)
    scored_loans.to_excel(tmp_path / "a.xlsx", index=False)
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    for rows in scored_loans.groupby("region").groups.values():
        book.active.merge_cells(f"A{rows[0] + 2}:A{rows[-1] + 2}")
    book.save(tmp_path / "a.xlsx")
    assert read_loans(tmp_path / "a.xlsx").fingerprint() == read_loans(scored_loans).fingerprint()
    with pytest.raises(InputError, match="as merged cells do"):
        read_loans(
            scored_loans.assign(
                region=scored_loans["region"].mask(scored_loans["region"].duplicated())
            )
        )


def test_ods_merged_cells_are_filled(tmp_path):
    frame = pd.DataFrame({"pay": [1, 2, 3, 4], "sex": ["m", "f", None, None]})
    rows = [list(map(format_ods_cell, row)) for row in iterate_cells(frame)]
    rows[2][1] = rows[2][1].replace(" ", ' table:number-rows-spanned="2" ', 1)
    rows[3][1] = "<table:covered-table-cell/>"
    write_ods_rows(rows, tmp_path / "a.ods")
    assert read_table(tmp_path / "a.ods").cells["sex"].tolist() == ["m", "f", "f", ""]


def test_arff_strings_accents_and_date_formats(tmp_path):
    header = (
        "@RELATION r\n@ATTRIBUTE 'home town' {Köln,'São Paulo, SP'}\n@ATTRIBUTE note STRING\n"
        '@ATTRIBUTE day DATE "dd/MM/yyyy"\n@DATA\n% A comment\n'
    )
    path = tmp_path / "a.arff"
    path.write_text(header + "Köln, 'it\\'s 5%',01/02/2024\n\n'São Paulo, SP',x,?\n", "utf-8")
    table = read_table(path)
    assert table.parse_column("home town").tolist() == ["Köln", "São Paulo, SP"]
    assert table.parse_column("note").tolist() == ["it's 5%", "x"]
    assert table.parse_dates("day").tolist() == [pd.Timestamp("2024-02-01"), pd.NaT]
    path.write_text(header + "Köln,x\n", "utf-8")
    with pytest.raises(InputError, match="row 1 has 2 fields"):
        read_table(path)


def test_json_values_are_not_reinterpreted(tmp_path):
    records = [{"id": 2**60 + 1, "date": "01/02/2024"}, {"id": None, "date": "01/03/2024"}]
    (tmp_path / "a.json").write_text(json.dumps(records))
    table = read_table(tmp_path / "a.json", ReadOptions(dates="dmy"))
    assert table.cells["id"].tolist() == [2**60 + 1, None]
    assert table.parse_dates("date").dt.month.tolist() == [2, 3]


def test_json_lines_error_names_line(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"x": 1}\n\n{"x": 2}\n{"x": }\n')
    with pytest.raises(InputError, match="line 4"):
        read_table(tmp_path / "a.jsonl")


# 1 July 2023 is 23,192 days after 1 January 1960, and 160,967 days after 14 October 1582.
SAS_DAYS, SPSS_SECONDS = 23_192, 160_967 * 86_400
SAS_DATE_FORMATS = ["DATE9.", "MONYY7.", "MMYY7.", "YYMMN6.", "YYQ6.", "E8601DA10.", "NLDATE20."]
DATE_COUNTS = {
    "dta": {
        **dict.fromkeys(["%td", "%tdDD/NN/CCYY", "%-td", "%dCY"], SAS_DAYS),
        **dict.fromkeys(["%tc", "%tCDDmonCCYY_HH:MM"], SAS_DAYS * 86_400_000 + 60_000),
        **{"%tm": 63 * 12 + 6, "%tq": 63 * 4 + 2, "%th": 63 * 2 + 1},
    },
    "xport": {
        **dict.fromkeys(SAS_DATE_FORMATS, SAS_DAYS),
        **dict.fromkeys(["DATETIME20.", "E8601DN10.", "DTMONYY7."], SAS_DAYS * 86_400 + 60),
    },
    "sav": dict.fromkeys(["ADATE10", "MOYR8", "QYR8", "WKYR10", "DATETIME20"], SPSS_SECONDS),
}


@pytest.mark.parametrize(
    ("file_format", "display_format", "count", "expected"),
    [
        *[(key, *item, "2023-07-01") for key in DATE_COUNTS for item in DATE_COUNTS[key].items()],
        ("dta", "%tw", 63 * 52 + 26, "2023-07-02"),
        ("dta", "%tm", -1, "1959-12-01"),
    ],
)
def test_date_format_uses_its_epoch(tmp_path, file_format, display_format, count, expected):
    path = tmp_path / f"a.{file_format.replace('xport', 'xpt')}"
    frame = pd.DataFrame({"t": [count, np.nan], "x": 1.0})
    getattr(pyreadstat, f"write_{file_format}")(frame, path, variable_format={"t": display_format})
    assert read_table(path).parse_dates("t").tolist() == [pd.Timestamp(expected), pd.NaT]


def test_stata_business_calendar_raises(scored_loans, read_loans, tmp_path):
    pyreadstat.write_dta(scored_loans, tmp_path / "a.dta", variable_format={"age": "%tbnyse"})
    with pytest.raises(InputError, match="'age' has the date format %tbnyse"):
        read_loans(tmp_path / "a.dta", time="age")


def test_partly_labelled_column_is_numeric(scored_loans, read_loans, tmp_path):
    path, is_refused = tmp_path / "a.dta", scored_loans["age"] == 79
    labels = {"age": {18: "18 or younger", 78: "78 or older", 79: "Refused"}}
    pyreadstat.write_dta(scored_loans.astype({"age": "int32"}), path, variable_value_labels=labels)
    np.testing.assert_equal(
        read_loans(path).X["age"].tolist(), scored_loans["age"].mask(is_refused).tolist()
    )
    assert read_loans(path, missing="78 or older").X["age"].max() == 77
    expected = np.select(
        [is_refused, scored_loans["age"] < 40], ["Refused", "under 40"], "40 and over"
    )
    assert list(read_loans(path, sensitive="age", cut={"age": [40]}).groups) == expected.tolist()
    table = read_table(path)
    write_with_columns(table, table.cells[["risk"]].add_prefix("new_"), tmp_path / "a.parquet")
    assert "Refused" in pd.read_parquet(tmp_path / "a.parquet")["age"].tolist()


@pytest.mark.parametrize("name", ["a.sav", "a.dta"])
def test_declared_missing_code_is_group_but_not_value(scored_loans, read_loans, tmp_path, name):
    code = 9 if name == "a.sav" else "a"
    frame = scored_loans.assign(region=[1, 2, code, 3] * 150, late=[0, 1, 1, 0, code] * 120)
    frame["age"] = [30, code, 50] * 200
    labels = {"region": {1: "EU", 2: "US", code: "refused"}, "late": {code: "pending"}}
    option = "missing_ranges" if name == "a.sav" else "missing_user_values"
    declared = {option: {column: [code] for column in ("region", "late", "age")}}
    write = pyreadstat.write_sav if name == "a.sav" else pyreadstat.write_dta
    write(frame, tmp_path / name, variable_value_labels=labels, **declared)
    data = read_loans(tmp_path / name, unlabelled=True, positive=1)
    assert list(data.groups[:4]) == ["EU", "US", "refused", "3"]
    np.testing.assert_equal(data.y[:5].tolist(), [0, 1, 1, 0, np.nan])
    np.testing.assert_equal(data.X["age"][:3].tolist(), [30, np.nan, 50])
