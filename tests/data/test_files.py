"""Variants of a file parse like the clean file, or raise an error that names the cause."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest

from fairlib.data.files import layout
from fairlib.data.files.readers import read_table
from fairlib.data.schema import ReadOptions
from fairlib.errors import InputError

CLEAN = """sex,income,city,late
Male,52000.5,Zürich,yes
Female,1250000,"São Paulo, SP",no
Female,,Köln,no
Male,-980.25,Köln,yes
"""
EXPECTED = {
    "sex": ["Male", "Female", "Female", "Male"],
    "income": [52000.5, 1250000, np.nan, -980.25],
    "city": ["Zürich", "São Paulo, SP", "Köln", "Köln"],
    "late": ["yes", "no", "no", "yes"],
}
GERMAN = """sex;income;city;late
Male;52.000,5;Zürich;yes
Female;1.250.000;São Paulo, SP;no
Female;?;Köln;no
Male;-980,25;Köln;yes
"""
VARIANTS = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).encode(),
    "decimal commas": GERMAN.encode("cp1252"),
    "tabs": GERMAN.replace(";", "\t").encode(),
    "separator line": f"sep=;\n{GERMAN}".encode(),
    "title": f"Loans, 2024\n\n{CLEAN}".encode(),
    "padded title": f"Loans,,,\n,,,\n{CLEAN},,,\n".encode(),
    "empty rows": CLEAN.replace("yes\n", "yes\n\n  \n").encode(),
    "totals": f"{CLEAN}Total,1301020.25,,\nSource: the bank\n".encode(),
    "units": CLEAN.replace("late\n", "late\n,EUR,,\n").encode(),
    "repeated header": CLEAN.replace("no\n", "no\nsex,income,city,late\n", 1).encode(),
    "trailing separator": CLEAN.replace("\n", ",\n").encode(),
    "spaces": CLEAN.replace(",", ", ").replace(",  ", ", ").replace("\n", " \n").encode(),
    "header case": CLEAN.replace("sex,income", "SEX,Income ").encode(),
    "thousands": CLEAN.replace("1250000", '"$1,250,000"').replace("-980.25", "(980.25)").encode(),
}


def write_and_read(tmp_path, content, name="loans.csv", columns=("sex", "late"), **options):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, ReadOptions(**options), columns)


def assert_clean(table):
    assert len(table.cells.columns) == len(EXPECTED)
    for name, expected in EXPECTED.items():
        np.testing.assert_equal(table.parse_column(name).tolist(), expected)


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_equal_clean_file(tmp_path, variant):
    assert_clean(write_and_read(tmp_path, VARIANTS[variant]))


def test_gzip_parquet_and_dataframe_equal_clean_file(tmp_path):
    assert_clean(write_and_read(tmp_path, gzip.compress(CLEAN.encode()), "loans [1]*.CSV.gz"))
    assert_clean(write_and_read(tmp_path, pd.DataFrame(EXPECTED).to_parquet(), "loans.parquet"))
    assert_clean(read_table(pd.DataFrame(EXPECTED, index=[7, 7, 1, 0])))


def test_workbook_sheet_and_header_detection(tmp_path):
    path = tmp_path / "loans.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Loans"]}).to_excel(book, sheet_name="Cover")
        pd.DataFrame(columns=["X1", "X2", "X3", "Y"]).to_excel(book, sheet_name="A", index=False)
        pd.DataFrame(EXPECTED).to_excel(book, sheet_name="A", startrow=1, index=False)
    table = read_table(path, columns=["sex", "late"])
    assert_clean(table)
    assert table.notes == ["The column names were taken from row 2."]
    with pd.ExcelWriter(path, mode="a") as book:
        pd.DataFrame(EXPECTED).to_excel(book, sheet_name="B", index=False)
    with pytest.raises(InputError, match=r"several sheets \(A, B\)"):
        read_table(path, columns=["sex"])
    assert_clean(read_table(path, ReadOptions(sheet="B")))


@pytest.mark.parametrize("seed", range(24))
def test_random_dialects_round_trip(tmp_path, seed):
    rng = np.random.default_rng(seed)
    words = [
        "a,b",
        "c;d",
        'say "hi"',
        "O'Neil",
        "x|y",
        "1,5",
        "#3",
        "é",
        "€",
        "two\nlines",
        "",
        "7",
    ]
    width, length = rng.integers(2, 7), rng.integers(3, 60)
    vocabulary = rng.choice(words, 4)
    rows = [[f"r{n}", *rng.choice(vocabulary, width - 1)] for n in range(length)]
    header, text = [f"c{n}" for n in range(width)], io.StringIO()
    csv.writer(text, delimiter=",;\t|"[seed % 4]).writerows([header, *rows])
    content = text.getvalue().encode(["utf-8", "utf-16", "cp1252"][seed % 3])
    assert write_and_read(tmp_path, content, columns=header[:2]).cells.to_numpy().tolist() == rows


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (CLEAN.replace('"', ""), "row 3 has 5 fields but the header has 4"),
        (CLEAN.replace("Female,,", "Female,"), "row 4 has 3 fields"),
        (CLEAN.replace('SP"', "SP"), "quotation mark"),
        ("sex,late\n", "no rows"),
        ("", "empty"),
        (CLEAN.encode("utf-16-le"), "give `encoding`"),
    ],
)
def test_malformed_file_error_names_cause(tmp_path, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        write_and_read(tmp_path, content)


@pytest.mark.parametrize("name", ["a.xlsx", "a.xls", "a.parquet", "a.csv.gz", "a.zip", "a.csv.xz"])
def test_wrong_extension_raises(tmp_path, name):
    with pytest.raises(InputError, match=f"Cannot read {name}"):
        write_and_read(tmp_path, CLEAN, name)


@pytest.mark.parametrize("length", [200_000, 5_000_000])
@pytest.mark.parametrize("row_index", [0, 70])
def test_long_multiline_field(tmp_path, length, row_index):
    frame = pd.DataFrame({"sex": ["f", "m"] * 40, "note": "short", "late": "no"})
    frame.loc[row_index, "note"] = "x" * length + "\nend"
    limit = csv.field_size_limit()
    table = write_and_read(tmp_path, frame.to_csv(index=False))
    assert table.cells.to_numpy().tolist() == frame.to_numpy().tolist()
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("covers", [["Total", "Partial", "Total"], ["Partial", "Total", "Total"]])
def test_trailing_total_level_is_data(tmp_path, covers):
    frame = pd.DataFrame({"cover": covers, "sex": "f", "late": [0, 1, 1]})
    table = write_and_read(tmp_path, frame.to_csv(index=False) + "Grand total,,2\n")
    assert (table.parse_column("cover").tolist(), table.skipped_row_count) == (covers, 1)


def test_missing_file_raises(tmp_path):
    with pytest.raises(InputError, match="There is no file"):
        read_table(tmp_path / "loans.csv")


def test_encoding_option(tmp_path):
    table = write_and_read(tmp_path, "sex,late\nжен,да\n".encode("cp1251"), encoding="windows-1251")
    assert table.parse_column("sex").tolist() == ["жен"]


def test_ambiguous_decimal_mark_from_file_or_option(tmp_path):
    text = "sex;late;pay\nm;no;1.234\nf;no;980\n"
    with pytest.raises(InputError, match=r"'1\.234' in row 2 could be a decimal or thousands"):
        write_and_read(tmp_path, text).parse_column("pay")
    assert write_and_read(tmp_path, text, decimal=".").parse_column("pay").tolist() == [1.234, 980]
    unambiguous = "sex;late;pay;rate\nm;no;1.234;0,5\nf;no;980;1\n"
    assert write_and_read(tmp_path, unambiguous).parse_column("pay").tolist() == [1234, 980]


@pytest.mark.parametrize(
    ("limit", "unit"), [("ROWS", "rows"), ("COLUMNS", "columns"), ("BYTES", "bytes")]
)
def test_limits(tmp_path, monkeypatch, limit, unit):
    monkeypatch.setattr(layout, f"MAX_{limit}", 3)
    with pytest.raises(InputError, match=f"limit of 3 {unit}"):
        write_and_read(tmp_path, CLEAN)
