"""Read a worksheet as rows of cells, and append columns to a workbook."""

import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd
from lxml import etree
from python_calamine import CalamineWorkbook, SheetTypeEnum

from fairlib.data.files.layout import HEADER_ROWS, check_size, find_header
from fairlib.errors import InputError, format_parameter, validate_choice

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ODS = "urn:oasis:names:tc:opendocument:xmlns:table:1.0"
_XML_PARSER = etree.XMLParser(resolve_entities=False, huge_tree=True)


def read_sheet(
    path: Path, expected_keys: set[str], sheet: str | None
) -> tuple[str, list[list[Any]]]:
    """Return the name and rows of ``sheet``, or of the sheet with the most ``expected_keys``."""
    is_ods = path.suffix.lower() == ".ods"  # calamine does not read its merged cells
    with CalamineWorkbook.from_path(path) as book:
        names = [item.name for item in book.sheets_metadata if item.typ == SheetTypeEnum.WorkSheet]
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=not is_ods)
            for name in ([validate_choice(sheet, names, "sheet")] if sheet else names)
        }
    headers = {
        name: find_header(
            worksheet.to_python(skip_empty_area=False, nrows=HEADER_ROWS), expected_keys
        )
        for name, worksheet in sheets.items()
        if worksheet.end
    }
    if not headers:
        raise InputError("it is empty.")
    max_count = max(count for _, count in headers.values())
    name, *tied_names = [name for name, (_, count) in headers.items() if count == max_count]
    if tied_names:
        names_text = ", ".join([name, *tied_names])
        raise InputError(
            f"it has several sheets ({names_text}): name one with {format_parameter('sheet')}."
        )
    check_size(sheets[name].height - 1, sheets[name].width)
    cells = sheets[name].to_python(skip_empty_area=False)
    rows = [list(map(_narrow_integer, row)) for row in cells]
    merged_ranges = _read_ods_merges(path, name) if is_ods else sheets[name].merged_cell_ranges
    for (top, left), (bottom, _) in merged_ranges:
        if top > headers[name][0] and left < len(rows[0]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return name, rows


def _read_ods_merges(path: Path, sheet: str) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """Yield the first and last (row, column) index of each vertically merged range."""
    with ZipFile(path) as archive:
        content = archive.read("content.xml")
    if b"number-rows-spanned" not in content:
        return
    row_index = 0
    root = etree.fromstring(content, _XML_PARSER)
    for row in root.xpath("//t:table[@t:name=$n]//t:table-row", namespaces={"t": _ODS}, n=sheet):
        column_index = 0
        for cell in row:
            if (span := int(cell.get(f"{{{_ODS}}}number-rows-spanned", 1))) > 1:
                yield (row_index, column_index), (row_index + span - 1, column_index)
            column_index += int(cell.get(f"{{{_ODS}}}number-columns-repeated", 1))
        row_index += int(row.get(f"{{{_ODS}}}number-rows-repeated", 1))


def append_columns(
    source: Path, sheet: str, header_row: int, added: pd.DataFrame, output_path: Path
) -> None:
    """Copy an .xlsx file with ``added``, indexed by row number, to the right of a sheet's cells.

    Only that sheet's XML changes. A library that rebuilds the workbook would lose its drawings,
    and either its formulas or their stored values.
    """
    from openpyxl.utils import get_column_letter

    with ZipFile(source) as source_archive, ZipFile(output_path, "w") as output_archive:
        book, links = (
            etree.fromstring(source_archive.read(part), _XML_PARSER)
            for part in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        )
        (link,) = book.xpath("*/*[local-name()='sheet'][@name=$n]/@*[local-name()='id']", n=sheet)
        (target,) = links.xpath("*[@Id=$link]/@Target", link=link)
        part = posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")
        root = etree.fromstring(source_archive.read(part), _XML_PARSER)
        namespace = root.tag.removesuffix("worksheet")
        rows = _index_elements(root.iterfind("{*}sheetData/{*}row"))
        cells = {number: _index_elements(row.iterfind("{*}c")) for number, row in rows.items()}
        last_column = max(n for row in cells.values() for n, cell in row.items() if len(cell))
        for index, (name, column) in enumerate(added.items(), start=last_column + 1):
            for number, value in {header_row: name, **column.dropna().to_dict()}.items():
                address = f"{get_column_letter(index)}{number}"
                cell = rows[number].makeelement(f"{namespace}c", r=address)
                if isinstance(value, str):
                    cell.set("t", "inlineStr")
                    inline_string = etree.SubElement(cell, f"{namespace}is")
                    etree.SubElement(inline_string, f"{namespace}t").text = value
                else:
                    etree.SubElement(cell, f"{namespace}v").text = repr(value)
                if index in cells[number]:  # an empty cell with a format
                    rows[number].remove(cells[number][index])
                rows[number].insert(sum(n < index for n in cells[number]), cell)
                rows[number].attrib.pop("spans", None)
                cells[number][index] = cell
        for dimension in root.iterfind("{*}dimension"):
            dimension.set("ref", f"A1:{get_column_letter(last_column + added.shape[1])}{max(rows)}")
        sheet_xml = etree.tostring(root, xml_declaration=True, encoding="UTF-8", standalone=True)
        for entry in source_archive.infolist():
            content = sheet_xml if entry.filename == part else source_archive.read(entry)
            output_archive.writestr(entry, content)


def _narrow_integer(cell: object) -> object:
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell


def _index_elements(elements: Any) -> dict[int, Any]:
    """Return rows or cells by 1-based index, which is implicit where the XML has no address."""
    from openpyxl.utils import column_index_from_string

    indexed, index = {}, 0
    for element in elements:
        address = element.get("r") or str(index + 1)
        letters = address.rstrip("0123456789")
        index = column_index_from_string(letters) if letters else int(address)
        indexed[index] = element
    return indexed
