"""Write a table with added columns, leaving every other value unchanged."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fairlib.data.files import compression, workbook
from fairlib.data.files.outputs import escape_formulas
from fairlib.data.files.readers import FEATHER, JSON, PARQUET, read_arrow
from fairlib.data.files.statistical import READSTAT_FORMATS
from fairlib.data.files.table import RawTable
from fairlib.errors import InputError, format_parameter

MAX_EXCEL_ROWS = 1_048_575
_DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": ",", "": ","}


def check_writable(table: RawTable, names: Sequence[str], path: Path) -> None:
    """Raise early if `write_with_columns` could not write ``names`` or the format of ``path``."""
    for name in filter(table.cells.columns.__contains__, names):
        raise InputError(f"{table.name} already has a column {name!r}: rename or remove it.")
    suffix, out = path.suffix.lower(), format_parameter("out")
    is_text = compression.get_format_suffix(path) in (*_DELIMITERS, *JSON)
    if not (is_text or suffix in (*PARQUET, *FEATHER, ".xlsx") or _can_append(table, path)):
        raise InputError(
            f"{path.name} cannot be written: end {out} in .csv, .tsv, .xlsx, .parquet, .feather "
            "or .jsonl."
        )
    if suffix == ".xlsx" and len(table.cells) > MAX_EXCEL_ROWS:
        raise InputError(f"A workbook holds up to {MAX_EXCEL_ROWS:,} rows: end {out} in .csv.")


def write_with_columns(table: RawTable, added: pd.DataFrame, path: Path) -> list[str]:
    """Write the table in the format that ``path`` ends in, with the ``added`` columns last.

    They are indexed by row number, and rows that they lack stay empty. Where the format stays
    the same, the original file is extended. Otherwise it is rebuilt from its cells, and the
    returned note lists what is lost.
    """
    added, format_suffix = added.reindex(table.cells.index), compression.get_format_suffix(path)
    if _can_append(table, path):
        _append_columns(table, added, path)
        return []
    if format_suffix in _DELIMITERS:
        frame = table.cells.join(escape_formulas(added))
        text = frame.to_csv(sep=_DELIMITERS[format_suffix], index=False)
        compression.write_bytes(path, text.encode())
    elif format_suffix in JSON:
        lines = _format_json_records(_infer_dtypes(table).join(added))
        text = "[" + ",\n".join(lines) + "]" if format_suffix == ".json" else "\n".join(lines)
        compression.write_bytes(path, f"{text}\n".encode())
    elif format_suffix == ".xlsx":
        _write_workbook(_infer_dtypes(table).join(added), path)
    else:
        frame = _infer_dtypes(table).join(added)
        _write_arrow(pa.Table.from_pandas(frame, preserve_index=False), path)
    losses = _list_losses(table)
    return [f"The copy lacks {'; '.join(losses)}."] if losses else []


def _can_append(table: RawTable, path: Path) -> bool:
    if table.path is None:
        return False
    source_suffix = compression.get_format_suffix(table.path)
    output_suffix = compression.get_format_suffix(path)
    if table.delimited:
        allowed = {".csv": ",;|", ".tsv": "\t", ".tab": "\t"}.get(output_suffix, "")
        return output_suffix in (source_suffix, ".txt", "") or table.delimited.delimiter in allowed
    if path.suffix.lower() in PARQUET + FEATHER:
        return source_suffix in PARQUET + FEATHER
    return path.suffix.lower() == source_suffix and source_suffix in (".xlsx", ".xlsm")


def _append_columns(table: RawTable, added: pd.DataFrame, path: Path) -> None:
    assert table.path is not None
    if table.delimited:
        escaped = escape_formulas(added)
        columns = [_format_fields(escaped[name], table.decimal_mark) for name in escaped]
        fields = dict(zip(added.index.tolist(), zip(*columns, strict=True), strict=True))
        fields[table.header_row] = tuple(added.columns)
        compression.write_bytes(path, table.delimited.append_fields(fields))
    elif table.sheet:
        workbook.append_columns(table.path, table.sheet, table.header_row, added, path)
    else:
        stored = read_arrow(table.path)
        for name, column in added.items():
            stored = stored.append_column(str(name), pa.array(column))
        _write_arrow(stored, path)


def _format_fields(column: pd.Series, decimal_mark: str | None) -> list[str]:
    if column.dtype != float:
        return column.fillna("").tolist()
    text = column.map("{:.15g}".format, na_action="ignore").fillna("").astype("str")
    return text.str.replace(".", decimal_mark or ".").tolist()


def _format_json_records(frame: pd.DataFrame) -> list[str]:
    """Return one JSON object per row. `DataFrame.to_json` would round to 15 decimals."""
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return [json.dumps(record, default=_convert_for_json) for record in records]


def _convert_for_json(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray) else str(value)


def _write_arrow(stored: pa.Table, path: Path) -> None:
    import pyarrow.parquet

    with path.open("wb") as stream:
        if path.suffix.lower() in PARQUET:
            pyarrow.parquet.write_table(stored, stream)
        else:
            with pa.ipc.new_file(stream, stored.schema) as writer:
                writer.write_table(stored)


def _list_losses(table: RawTable) -> list[str]:
    source = table.path.suffix.lower() if table.path else ""
    has_labels = source in READSTAT_FORMATS
    has_shared_names = bool(table.duplicate_columns or table.conflicting_columns)
    losses = {
        "the workbook's other sheets, formulas, formats, drawings and macros": bool(table.sheet),
        "the columns' descriptions, and the codes behind labelled values": has_labels,
        "the columns' types": source in PARQUET + FEATHER,
        "the rows above the header": table.header_row > 1,
        "the totals, footnotes and repeated headers": table.skipped_row_count > 0,
        "the shared names of columns, which it numbers": has_shared_names,
    }
    return [description for description, applies in losses.items() if applies]


def _infer_dtypes(table: RawTable) -> pd.DataFrame:
    """Return the cells with one dtype per column. Text becomes numeric only if that is lossless."""
    columns = {}
    for name, cells in table.cells.items():
        if table.header_row:
            cells = cells.mask(cells == "").infer_objects()
            text = cells.dropna().astype("str")
            if text.str.fullmatch(r"-?(0|[1-9]\d{0,8})(\.\d{0,16}[1-9])?|-?[1-9]\d{0,14}").all():
                cells = cells.astype(float).convert_dtypes()
            elif cells.dtype == object:
                cells = cells.astype("str")
        elif cells.dtype == object and str in set(map(type, cells)):
            cells = cells.astype("str")
        columns[name] = cells
    return pd.DataFrame(columns)


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl.utils.exceptions import IllegalCharacterError

    try:
        with pd.ExcelWriter(path, engine="openpyxl") as writer:
            frame.to_excel(writer, index=False)
            for row in writer.book.active.iter_rows():
                for cell in row:
                    if cell.data_type == "f":  # text that begins with "=" stays text
                        cell.data_type = "s"
    except (IllegalCharacterError, ValueError) as error:
        raise InputError("A workbook cannot hold these values: write .csv or .parquet.") from error
