"""Read a file or a DataFrame into a `RawTable`."""

import codecs
import json
import lzma
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype
from python_calamine import CalamineError

from fairlib.data.columns import values
from fairlib.data.columns.dates import DATE_FORMATS
from fairlib.data.files import compression, layout, statistical, workbook
from fairlib.data.files.delimited import DelimitedText
from fairlib.data.files.table import RawTable
from fairlib.data.schema import ReadOptions
from fairlib.errors import InputError, validate_choice

type Source = str | Path | pd.DataFrame
PARQUET, FEATHER, JSON = (".parquet", ".pq"), (".feather", ".arrow"), (".jsonl", ".ndjson", ".json")
# Nullable integers: a missing value would otherwise convert long identifiers to inexact floats.
_INTEGER_DTYPES = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
_READ_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    CalamineError,
    BadZipFile,
    lzma.LZMAError,
    zlib.error,
)


def read_table(
    source: Source,
    options: ReadOptions | None = None,
    columns: Iterable[object] = (),
    default_formats: Mapping[str, str | None] | None = None,
) -> RawTable:
    """Read a DataFrame, or a file in the format that its extension names.

    Parameters
    ----------
    source : path or DataFrame
        The data to read.
    options : ReadOptions, optional
        Only ``missing``, ``keep`` and the options of the file format are used.
    columns : iterable of str
        Expected column names, which identify the header row and the sheet.
    default_formats : dict, optional
        The first file's "decimal" mark and format of "dates", for cells that are ambiguous.

    Examples
    --------
    >>> table = read_table(pd.DataFrame({"Pay ": ["1.250,5", "?", "980"]}))
    >>> table.parse_column("pay").tolist()
    [1250.5, nan, 980.0]
    """
    options = options or ReadOptions()
    if options.decimal is not None:
        validate_choice(options.decimal, [".", ","], "decimal mark")
    if options.dates is not None:
        validate_choice(options.dates, DATE_FORMATS, "date format")
    try:
        codecs.lookup(encoding := options.encoding or "utf-8")
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}: name one such as windows-1251.") from None
    path = None if isinstance(source, pd.DataFrame) else Path(source).expanduser()
    if path and (not path.exists() or path.is_dir()):
        raise InputError(f"There is no file {str(source)!r}.")
    name = path.name if path else "your data"
    expected_keys = set(map(values.compute_key, columns)) - {""}
    try:
        table = (
            _read_file(path, expected_keys, options) if path else RawTable.from_frame(name, source)
        )
    except _READ_ERRORS as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot read {name}: {reason}.") from error
    table.path, table.options, table.date_format = path, options, options.dates
    table.default_formats = default_formats or {}
    return table


@contextmanager
def add_filename_to_errors(source: Source) -> Iterator[None]:
    """Prefix the file name to any `InputError`, for commands that read two files."""
    name = "" if isinstance(source, pd.DataFrame) else Path(source).name
    try:
        yield
    except InputError as error:
        if name not in str(error):
            error.args = (f"{name}: {error}",)
        raise


def read_arrow(path: Path) -> pa.Table:
    """Read a Parquet or Feather file with its stored types."""
    import pyarrow.parquet

    with path.open("rb") as stream:  # Arrow would interpret a name as a glob or a URI.
        if path.suffix.lower() in FEATHER:
            return pa.ipc.open_file(stream).read_all()
        file = pyarrow.parquet.ParquetFile(stream)
        layout.check_size(file.metadata.num_rows, file.metadata.num_columns)
        return file.read()


def _read_file(path: Path, expected_keys: set[str], options: ReadOptions) -> RawTable:
    layout.check_size(byte_count=path.stat().st_size)
    suffix, encoding = path.suffix.lower(), options.encoding
    if suffix in PARQUET + FEATHER:
        stored = read_arrow(path).replace_schema_metadata()  # A pandas index becomes a column.
        return RawTable.from_frame(path.name, stored.to_pandas(types_mapper=_INTEGER_DTYPES.get))
    if suffix in statistical.READSTAT_FORMATS:
        return statistical.read_statistical(path, encoding)
    if suffix == ".arff":
        return RawTable.from_frame(path.name, statistical.read_arff(path, encoding))
    if suffix in workbook.WORKBOOKS:
        return _read_workbook(path, expected_keys, options.sheet)
    content = compression.read_bytes(path, layout.MAX_BYTES + 1)
    layout.check_size(byte_count=len(content))
    if not content or content.isspace():
        raise InputError("it is empty.")
    if compression.get_format_suffix(path) in JSON:
        return RawTable.from_frame(path.name, _parse_json(content, encoding))
    if len(content) > layout.MAX_BYTES / 10:  # Reject too many rows before a slow parse.
        layout.check_size(content.count(b"\n") - layout.HEADER_ROWS)
    text = DelimitedText.from_bytes(content, expected_keys, encoding)
    del content
    head = text.read_head()
    header_index = layout.find_header(head, expected_keys)[0]
    header = head[header_index] or [""]
    layout.check_size(column_count=len(header))
    body, ragged_rows = text.read_body(header_index + 1, len(header))
    table = _build_table(path.name, header_index + 1, header, body, ragged_rows, expected_keys)
    table.delimited = text
    if not text.encoding.startswith("utf"):
        table.notes.append(f"The text was read as {text.encoding}.")
    return table


def _parse_json(content: bytes, encoding: str | None) -> pd.DataFrame:
    """Parse records. `pandas.read_json` would guess dates by name, and round long integers."""
    text = content.decode(encoding or "utf-8-sig").strip()
    if not text.startswith("["):  # JSON Lines, as one array with the same line numbers
        text = "[" + re.sub(r"\}(?=\s*[\r\n]\s*\{)", "},", text) + "]"
    frame = pd.DataFrame(json.loads(text), dtype=object)
    # With a missing value, inference would convert integers to floats.
    return frame.apply(
        lambda cells: (
            cells if cells.hasnans and infer_dtype(cells) == "integer" else cells.infer_objects()
        )
    )


def _read_workbook(path: Path, expected_keys: set[str], sheet: str | None) -> RawTable:
    sheet, rows = workbook.read_sheet(path, expected_keys, sheet)
    header_row = layout.find_header(rows, expected_keys)[0] + 1
    body = pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1), dtype=object)[header_row:]
    table = _build_table(path.name, header_row, rows[header_row - 1], body, {}, expected_keys)
    table.sheet = sheet
    if empty_columns := [name for name, cells in table.cells.items() if (cells == "").all()]:
        table.notes.append(
            f"Columns with no stored value: {values.format_names(empty_columns)}. Formulas get "
            "theirs when a spreadsheet program saves the file."
        )
    return table


def _build_table(
    name: str,
    header_row: int,
    header: Sequence[object],
    body: pd.DataFrame,
    ragged_rows: dict[int, list[str]],
    expected_keys: set[str],
) -> RawTable:
    layout.check_header(header, body, expected_keys)
    cells, skipped_row_count = layout.select_data_rows(header, body, ragged_rows)
    table = RawTable.from_frame(name, cells, cells.index)
    table.header_row, table.skipped_row_count = header_row, skipped_row_count
    if header_row > 1:
        table.notes.append(f"The column names were taken from row {header_row}.")
    if skipped_row_count:
        table.notes.append(f"Rows left out as totals, footnotes or headers: {skipped_row_count:,}.")
    return table
