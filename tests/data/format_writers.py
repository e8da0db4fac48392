"""Write a DataFrame in every documented format, with the types that each format has.

`WRITERS` maps a file name to ``write(frame, path)``. The frame may have Boolean, categorical,
datetime, float32, float64, integer and string columns. No installed library writes ODS, XLS, XLSB
or SAS7BDAT, so those writers emit only the records that a reader needs.
"""

import struct
from functools import partial
from xml.sax.saxutils import escape
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyreadstat

EXCEL_EPOCH, SAS_EPOCH = pd.Timestamp("1899-12-30"), pd.Timestamp("1960-01-01")
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def list_columns(frame, dtype):
    return list(frame.select_dtypes(dtype))


def convert_to_doubles(frame):
    """Convert float32 columns as an import from CSV would, for formats that have only doubles."""
    columns = list_columns(frame, "float32")
    return frame.assign(
        **{name: frame[name].to_numpy().astype(str).astype(float) for name in columns}
    )


def count_days(frame, epoch):
    columns = list_columns(frame, "datetime")
    return frame.assign(**{name: (frame[name] - epoch).dt.days.astype(float) for name in columns})


def iterate_cells(frame):
    """Yield the header and each row as Python values, with None for a missing value."""
    frame = convert_to_doubles(frame).astype(object)
    yield list(frame)
    yield from frame.where(frame.notna(), None).to_numpy().tolist()


def write_text(frame, path, **options):
    frame.to_csv(path, index=False, **options)


def write_json(frame, path, **options):
    convert_to_doubles(frame).to_json(path, orient="records", date_format="iso", **options)


def write_excel(frame, path):
    with path.open("wb") as stream:
        convert_to_doubles(frame).to_excel(stream, index=False, engine="openpyxl")


def write_stata(frame, path):
    dates = dict.fromkeys(list_columns(frame, "datetime"), "td")
    frame.to_stata(path, write_index=False, convert_dates=dates, version=118)


def write_spss(frame, path, **options):
    frame, labels = convert_to_doubles(frame), {}
    for name in list_columns(frame, "category"):
        labels[name] = dict(enumerate(map(str, frame[name].cat.categories), start=1))
        frame[name] = (frame[name].cat.codes + 1.0).replace(0, np.nan)
    frame = frame.astype(dict.fromkeys(list_columns(frame, bool), float))
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, **options)


def convert_to_sas_types(frame):
    """Return doubles and strings, and the display format of each date column."""
    formats = dict.fromkeys(list_columns(frame, "datetime"), "YYMMN")
    frame = count_days(convert_to_doubles(frame), SAS_EPOCH)
    numeric = list_columns(frame, ["number", bool])
    text = {
        name: frame[name].astype("str").fillna("") for name in frame.columns.difference(numeric)
    }
    return frame.astype(dict.fromkeys(numeric, float)).assign(**text), formats


def write_xport(frame, path):
    frame, formats = convert_to_sas_types(frame)
    pyreadstat.write_xport(frame, path, variable_format=formats)


def write_sas7bdat(frame, path):
    """Write the 32-bit little-endian layout: a header, a metadata page and a data page."""
    frame, formats = convert_to_sas_types(frame)
    types = [(name, "<f8" if frame[name].dtype == float else "S64") for name in frame]
    records = np.empty(len(frame), types)
    text, names, attributes, format_subheaders = bytes(28), b"", b"", []
    for name, dtype in types:
        is_numeric, display_format = dtype == "<f8", formats.get(name, "")
        records[name] = frame[name] if is_numeric else frame[name].str.encode("utf-8")
        names += struct.pack("<4H", 0, len(text), len(name), 0)
        reference = struct.pack("<3H", 0, len(text) + len(name), len(display_format))
        format_subheaders.append(b"\xfe\xfb\xff\xff" + bytes(30) + reference + bytes(12))
        text += (name + display_format).encode()
        offset, width = records.dtype.fields[name][1], records.dtype[name].itemsize
        attributes += struct.pack("<IIHBx", offset, width, 4, 1 if is_numeric else 2)
    subheaders = [
        b"\xf7" * 4 + struct.pack("<16xII32xI416x", records.itemsize, len(frame), len(frame)),
        b"\xf6" * 4 + struct.pack("<I4x", len(types)),
        struct.pack("<iH", -3, len(text)) + text[2:] + bytes(8),
        struct.pack("<iH6x", -1, len(names) + 8) + names + bytes(8),
        struct.pack("<iH6x", -4, len(attributes) + 8) + attributes + bytes(8),
        *format_subheaders,
    ]
    metadata, offset = struct.pack("<16x4H", 0, len(subheaders), len(subheaders), 0), 4096
    for subheader in subheaders:
        metadata += struct.pack("<II4x", offset, len(subheader))
        offset += len(subheader)
    pages = [
        metadata.ljust(4096, b"\0") + b"".join(subheaders),
        struct.pack("<16x4H", 0x100, len(frame), 0, 0) + records.tobytes(),
    ]
    page_size = max(map(len, pages))
    magic = bytes(12) + bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011")
    header = magic + b'"\0\0"\0\x01\x001' + struct.pack("<30xB13x8s", 20, b"SAS FILE")
    header = header.ljust(196, b"\0") + struct.pack("<3I8x8s", 1024, page_size, 2, b"9.0401M0")
    pages = [page.ljust(page_size, b"\0") for page in pages]
    path.write_bytes(header.ljust(1024, b"\0") + b"".join(pages))


def write_arff(frame, path):
    lines = ["% A comment", "@relation table"]
    for name, column in frame.items():
        kind = {"M": 'date "yyyy-MM-dd"', "f": "real", "i": "integer"}.get(column.dtype.kind)
        levels = ",".join(f"'{level}'" for level in column.dropna().unique())
        lines.append(f"@attribute '{name}' {kind or f'{{{levels}}}'}")
    data = frame.to_csv(index=False, header=False, na_rep="?", quotechar="'")
    path.write_text("\n".join([*lines, "@data", data]), encoding="utf-8")


def format_ods_cell(value):
    if value is None:
        return "<table:table-cell/>"
    attributes = '"string"'
    if isinstance(value, bool):
        attributes = f'"boolean" office:boolean-value="{str(value).lower()}"'
    elif isinstance(value, pd.Timestamp):
        attributes = f'"date" office:date-value="{value.date()}"'
    elif not isinstance(value, str):
        attributes = f'"float" office:value="{value}"'
    paragraph = f"<text:p>{escape(str(value))}</text:p>"
    return f"<table:table-cell office:value-type={attributes}>{paragraph}</table:table-cell>"


def write_ods_rows(rows, path):
    """Write a sheet whose ``rows`` are lists of cell XML."""
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text", "manifest")
    )
    body = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    with ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", f"<manifest:manifest {namespaces}/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Sheet1">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


def write_ods(frame, path):
    write_ods_rows([map(format_ods_cell, row) for row in iterate_cells(frame)], path)


def convert_to_serial(value):
    """Return the index of the cell's style, which is 1 for a date, and its number."""
    return (1, (value - EXCEL_EPOCH).days) if isinstance(value, pd.Timestamp) else (0, value)


def pack_xls_record(kind, payload=b""):
    return struct.pack("<HH", kind, len(payload)) + payload


def write_xls(frame, path):
    """Write BIFF8 records as the only stream of a compound file."""
    sheet = [pack_xls_record(0x809, struct.pack("<HH12x", 0x600, 0x10))]
    for row_index, row in enumerate(iterate_cells(frame)):
        for column_index, value in enumerate(row):
            style, value = convert_to_serial(value)
            cell = struct.pack("<3H", row_index, column_index, style)
            if isinstance(value, str):
                text = struct.pack("<HB", len(value), 1) + value.encode("utf-16-le")
                sheet.append(pack_xls_record(0x204, cell + text))
            elif isinstance(value, bool):
                sheet.append(pack_xls_record(0x205, cell + bytes([value, 0])))
            elif value is not None:
                sheet.append(pack_xls_record(0x203, cell + struct.pack("<d", value)))
    book = pack_xls_record(0x809, struct.pack("<HH12x", 0x600, 5))
    book += b"".join(pack_xls_record(0xE0, struct.pack("<2xH16x", code)) for code in (0, 14))
    book += pack_xls_record(0x85, struct.pack("<I2xBx6s", len(book) + 22, 6, b"Sheet1"))
    stream = b"".join([book, pack_xls_record(0xA), *sheet, pack_xls_record(0xA)])
    sector_count = max(8, len(stream) // 512 + 1)
    stream = stream.ljust(512 * sector_count, b"\0")
    fat_count = (sector_count + 1) // 127 + 1
    fat = [*range(1, sector_count), -2, -2, *[-3] * fat_count]
    entries = [("Root Entry", 5, 1, -2, 0), ("Workbook", 2, -1, 0, len(stream))]
    directory = b"".join(
        struct.pack("<64sHBB", name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1)
        + struct.pack("<3i36xiQ", -1, -1, child, start, size)
        for name, kind, child, start, size in entries
    )
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack("<16x5H10x", 0x3E, 3, 0xFFFE, 9, 6)
    header += struct.pack("<8i", fat_count, sector_count, 0, 4096, -2, 0, -2, 0)
    header += struct.pack(f"<{fat_count}i", *range(sector_count + 1, sector_count + 1 + fat_count))
    fat_sectors = struct.pack(f"<{len(fat)}i", *fat).ljust(512 * fat_count, b"\xff")
    path.write_bytes(
        header.ljust(512, b"\xff") + stream + directory.ljust(512, b"\0") + fat_sectors
    )


def pack_xlsb_record(kind, payload=b""):
    varints = (
        [number] if number < 128 else [number % 128 + 128, number // 128]
        for number in (kind, len(payload))
    )
    return b"".join(map(bytes, varints)) + payload


def pack_xlsb_string(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def format_relationship(kind, target):
    link = f'<Relationship Id="rId1" Type="{RELATIONSHIPS}/{kind}" Target="{target}"/>'
    return f"<Relationships>{link}</Relationships>"


def write_xlsb(frame, path):
    dimensions = struct.pack("<4I", 0, len(frame), 0, frame.shape[1] - 1)
    sheet = [pack_xlsb_record(0x81), pack_xlsb_record(0x94, dimensions), pack_xlsb_record(0x91)]
    for row_index, row in enumerate(iterate_cells(frame)):
        sheet.append(pack_xlsb_record(0, struct.pack("<I13x", row_index)))
        for column_index, value in enumerate(row):
            style, value = convert_to_serial(value)
            cell = struct.pack("<II", column_index, style)
            if isinstance(value, str):
                sheet.append(pack_xlsb_record(6, cell + pack_xlsb_string(value)))
            elif isinstance(value, bool):
                sheet.append(pack_xlsb_record(4, cell + bytes([value])))
            elif value is not None:
                sheet.append(pack_xlsb_record(5, cell + struct.pack("<d", value)))
    entry = struct.pack("<II", 0, 1) + pack_xlsb_string("rId1") + pack_xlsb_string("Sheet1")
    styles = [pack_xlsb_record(0x2F, struct.pack("<2xH12x", code)) for code in (0, 14)]
    parts = {
        "_rels/.rels": format_relationship("officeDocument", "xl/workbook.bin"),
        "xl/_rels/workbook.bin.rels": format_relationship("worksheet", "worksheets/sheet1.bin"),
        "xl/workbook.bin": pack_xlsb_record(0x9C, entry) + b"\x90\x01\0\x84\x01\0",
        "xl/styles.bin": pack_xlsb_record(0x269, struct.pack("<I", 2)) + b"".join(styles),
        "xl/worksheets/sheet1.bin": b"".join([*sheet, *map(pack_xlsb_record, (0x92, 0x82))]),
    }
    with ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


WRITERS = {
    **{f"table.csv{suffix}": write_text for suffix in ("", ".gz", ".bz2", ".xz", ".zip")},
    "table.tsv": partial(write_text, sep="\t"),
    "table.txt": partial(write_text, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "table.xlsx": write_excel,
    "table.xlsm": write_excel,
    "table.xls": write_xls,
    "table.xlsb": write_xlsb,
    "table.ods": write_ods,
    "table.parquet": partial(pd.DataFrame.to_parquet, index=False),
    "table.pq": partial(pd.DataFrame.to_parquet, index=False),
    "table.feather": pd.DataFrame.to_feather,
    "table.arrow": pd.DataFrame.to_feather,
    "table.json": write_json,
    "table.jsonl": partial(write_json, lines=True),
    "table.ndjson": partial(write_json, lines=True),
    "table.dta": write_stata,
    "table.sav": write_spss,
    "table.zsav": partial(write_spss, compress=True),
    "table.sas7bdat": write_sas7bdat,
    "table.xpt": write_xport,
    "table.arff": write_arff,
}
