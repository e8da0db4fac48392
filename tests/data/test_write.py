"""Appending a column preserves every other value."""

import gzip
from datetime import datetime
from decimal import Decimal
from zipfile import ZipFile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.chart import BarChart
from openpyxl.styles import Font

from fairlib.data.files.readers import read_table
from fairlib.data.files.write import write_with_columns

BEFORE = 'Loans\r\n\r\nzip;note;p\r\n007; "é;\r\nx";0,50\r\n\r\n1E5;NA ;?\r\n=A1;"";0,25'
AFTER = (
    'Loans\r\n\r\nzip;note;p;new\r\n007; "é;\r\nx";0,50;1,5\r\n\r\n1E5;NA ;?;\r\n=A1;"";0,25;0,75'
)


def append_column(source, output_path):
    table = read_table(source, columns=["p"])
    write_with_columns(table, (3 * table.parse_column("p")).dropna().to_frame("new"), output_path)
    return output_path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_keeps_every_byte(tmp_path, encoding):
    (tmp_path / "in.csv").write_bytes(BEFORE.encode(encoding))
    assert append_column(tmp_path / "in.csv", tmp_path / "out.csv").read_bytes() == AFTER.encode(
        encoding
    )
    compressed = append_column(tmp_path / "in.csv", tmp_path / "out.csv.gz").read_bytes()
    assert gzip.decompress(compressed) == AFTER.encode(encoding)


def test_text_stays_text_in_other_formats(tmp_path):
    (tmp_path / "in.csv").write_text("zip,count,p\n007,12,0.5\n=A1,,0.25\n")
    sheet = openpyxl.load_workbook(append_column(tmp_path / "in.csv", tmp_path / "out.xlsx")).active
    assert [cell.value for cell in sheet[2]] == ["007", 12, 0.5, 1.5]
    assert (sheet["A3"].value, sheet["A3"].data_type) == ("=A1", "s")
    stored = pq.read_table(append_column(tmp_path / "in.csv", tmp_path / "out.parquet")).to_pydict()
    assert stored == {
        "zip": ["007", "=A1"],
        "count": [12, None],
        "p": [0.5, 0.25],
        "new": [1.5, 0.75],
    }


def test_json_output_is_not_rounded(tmp_path):
    frame = pd.DataFrame({"p": [1e-20, 1 / 3], "day": pd.to_datetime(["2024-01-31", None])})
    table = read_table(append_column(frame, tmp_path / "out.jsonl"))
    assert table.parse_column("p").tolist() == [1e-20, 1 / 3]
    assert table.parse_dates("day").tolist() == frame["day"].tolist()


def test_parquet_keeps_its_types(tmp_path):
    columns = {"id": [2**60 + 1, None], "due": [Decimal("1.10"), None], "p": [0.5, 0.25]}
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    stored = pq.read_table(append_column(tmp_path / "in.parquet", tmp_path / "out.parquet"))
    assert stored.equals(pa.table(columns | {"new": [1.5, 0.75]}))
    text = append_column(tmp_path / "in.parquet", tmp_path / "out.csv").read_text()
    assert text.splitlines()[1] == f"{2**60 + 1},1.10,0.5,1.5"


def test_workbook_preserves_offset_types_and_other_sheets(tmp_path):
    frame = pd.DataFrame({"zip": ["007", "NA"], "on": datetime(2024, 1, 31), "p": [0.5, 0.25]})
    with pd.ExcelWriter(tmp_path / "in.xlsx") as book:
        frame[["zip"]].to_excel(book, sheet_name="Codes")
        frame.to_excel(book, sheet_name="Loans", startrow=2, startcol=1, index=False)
    book = openpyxl.load_workbook(append_column(tmp_path / "in.xlsx", tmp_path / "out.xlsx"))
    assert book.sheetnames == ["Codes", "Loans"]
    assert list(book["Loans"].values)[2:] == [
        (None, "zip", "on", "p", "new"),
        (None, "007", datetime(2024, 1, 31), 0.5, 1.5),
        (None, "NA", datetime(2024, 1, 31), 0.25, 0.75),
    ]


def test_workbook_preserves_formulas_and_drawings(tmp_path):
    book = openpyxl.Workbook()
    for row in [("p", "twice"), (0.5, "=2*A2"), (0.25, "=2*A3")]:
        book.active.append(row)
    book.active["C2"].font = book.active["E2"].font = Font(bold=True)
    book.active.add_chart(BarChart())
    book.save(tmp_path / "in.xlsx")
    output_path = append_column(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    rows = [row[:3] for row in openpyxl.load_workbook(output_path).active.values]
    assert rows == [("p", "twice", "new"), (0.5, "=2*A2", 1.5), (0.25, "=2*A3", 0.75)]
    assert read_table(output_path).parse_column("new").tolist() == [1.5, 0.75]
    with ZipFile(tmp_path / "in.xlsx") as old, ZipFile(output_path) as new:
        changed = [part for part in old.namelist() if old.read(part) != new.read(part)]
    assert changed == ["xl/worksheets/sheet1.xml"]


@pytest.mark.parametrize("name", ["a.tsv", "a.jsonl", "a.json.gz", "a.feather", "a.txt", "a.zip"])
def test_extension_selects_output_format(tmp_path, name):
    (tmp_path / "in.csv").write_text("zip,p\nx7,0.5\nx8,0.25\n")
    output_path = append_column(tmp_path / "in.csv", tmp_path / name)
    readers = {
        "a.tsv": pd.read_table,
        "a.jsonl": lambda path: pd.read_json(path, lines=True),
        "a.json.gz": pd.read_json,
        "a.feather": pd.read_feather,
    }
    actual = readers.get(name, pd.read_csv)(output_path).to_dict("list")
    assert actual == {"zip": ["x7", "x8"], "p": [0.5, 0.25], "new": [1.5, 0.75]}
