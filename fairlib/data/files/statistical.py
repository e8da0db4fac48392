"""Read Stata, SPSS, SAS and Weka files with the types that their metadata declare."""

import csv
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairlib.data.columns.numbers import widen_floats
from fairlib.data.files import layout
from fairlib.data.files.table import RawTable
from fairlib.errors import InputError

READSTAT_FORMATS = {
    ".dta": "dta",
    ".sav": "sav",
    ".zsav": "sav",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}
_SAS_DATETIME = r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|NLDATM.*|...DFDT"
_SAS_DATE = (
    r"DATE|DAY|DOWNAME|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPSZ]?|JULDAY|JULIAN|PDJUL[GI]"
    r"|MONNAME|MONTH|MONYY|YYMON|QTRR?|YEAR|WEEKDAY|(YY)?WEEK[UVW]|(WEEK|WORD)DAT[EX]|NENGO|MINGUO"
    r"|HDATE|HEBDATE|NLDATE.*|...DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)"
)
# The epoch and the unit in seconds of each display format that stores a date as a linear count.
_SAS_EPOCHS: dict[str, tuple[str, float]] = {
    rf"({_SAS_DATETIME}|(B|E|IS)8601(D[NTXZ]|LX))[\d.]*": ("1960-01-01", 1),
    rf"({_SAS_DATE}|(B|E|IS)8601DA)[\d.]*": ("1960-01-01", 86_400),
}
_EPOCHS: dict[str, dict[str, tuple[str, float]]] = {
    "sas7bdat": _SAS_EPOCHS,
    "xport": _SAS_EPOCHS,
    "sav": {r"([AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS)[\d.]*": ("1582-10-14", 1)},
    "dta": {r"%-?t?d.*": ("1960-01-01", 86_400), r"%-?tc.*": ("1960-01-01", 0.001)},
}
_STATA_PERIODS_PER_YEAR = {"w": 52, "m": 12, "q": 4, "h": 2}
# A code with such a label measures nothing, even if the file does not declare it missing.
_NONRESPONSE = re.compile(
    r"(?i)refus|n.?t know|unknown|missing|no answer|inapplicable|not (applicable|asked|stated)"
    r"|^(dk|iap|niu)\b"
)
_ARFF_ATTRIBUTE = re.compile(r"""(?im)^\s*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""")
_JAVA_DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMM": "%b", "MM": "%m", "dd": "%d"}


def read_statistical(path: Path, encoding: str | None) -> RawTable:
    """Read a Stata, SPSS or SAS file. Cells show value labels and dates, as those programs do."""
    import pyreadstat

    file_format = READSTAT_FORMATS[path.suffix.lower()]
    read_file = getattr(pyreadstat, f"read_{file_format}")
    # pyreadstat converts only some date formats, so all are converted here.
    options = {"disable_datetime_conversion": True, "row_limit": layout.MAX_ROWS + 1}
    if file_format in ("dta", "sav"):
        options["user_missing"] = True
    try:
        frame, metadata = read_file(path, encoding=encoding, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(str(error)) from error
    table = RawTable.from_frame(path.name, frame)
    for name, variable in zip(table.cells, frame, strict=True):
        _apply_metadata(table, name, variable, metadata, file_format)
    return table


def _apply_metadata(
    table: RawTable, name: str, variable: str, metadata: Any, file_format: str
) -> None:
    """Convert the column ``name`` of ``table``, which the file's metadata call ``variable``."""
    stored, storage_type = table.cells[name], metadata.readstat_variable_types[variable]
    labels = metadata.variable_value_labels.get(variable, {})
    is_missing = stored.isin(metadata.missing_user_values.get(variable, []))  # Stata's .a to .z
    for bounds in metadata.missing_ranges.get(variable, []):
        is_missing |= stored.between(bounds["lo"], bounds["hi"])
    valid = stored.mask(is_missing)
    if storage_type != "string":
        valid = pd.to_numeric(valid)
        valid = widen_floats(valid.astype("float32")) if storage_type == "float" else valid
        display_format = metadata.original_variable_types[variable] or ""
        if re.match(r"%-?tb", display_format):
            table.unsupported_formats[name] = display_format
        if (days := _convert_dates(valid, display_format, file_format)) is not None:
            table.cells[name] = days
            return
    table.cells[name] = valid
    is_labelled = stored.isin(labels)
    if is_labelled.any():
        table.cells[name] = stored.map(labels).astype(object).where(is_labelled, valid)
        table.declared_missing[name] = table.cells[name][is_missing].dropna().unique().tolist()
        if storage_type != "string" and valid[~is_labelled].notna().any():
            codes = [code for code, label in labels.items() if _NONRESPONSE.search(label)]
            table.numeric_cells[name] = valid.mask(valid.isin(codes))


def _convert_dates(counts: pd.Series, display_format: str, file_format: str) -> pd.Series | None:
    """Return the dates that ``counts`` denote, or None if ``display_format`` is not for dates."""
    for pattern, (epoch, unit_seconds) in _EPOCHS[file_format].items():
        if re.fullmatch(pattern, display_format, re.IGNORECASE):
            seconds = np.floor(counts.to_numpy(float) * unit_seconds).astype("timedelta64[s]")
            return pd.Series(np.datetime64(epoch, "s") + seconds, counts.index)
    if not (match := re.match(r"%-?t([wmqh])", display_format)):
        return None
    unit, counts = match[1], np.floor(counts).astype("Int64")
    years, index = divmod(counts, _STATA_PERIODS_PER_YEAR[unit])
    year_text = (1960 + years).astype("str")
    if unit == "q":
        return year_text + "-Q" + (index + 1).astype("str")
    if unit == "w":
        return pd.to_datetime(year_text + "-" + (7 * index + 1).astype("str"), format="%Y-%j")
    month = index * 12 // _STATA_PERIODS_PER_YEAR[unit] + 1
    return pd.to_datetime(year_text + "-" + month.astype("str"), format="%Y-%m")


def read_arff(path: Path, encoding: str | None = None) -> pd.DataFrame:
    """Read a dense ARFF file. SciPy's reader supports neither strings nor non-ASCII levels."""
    header, *data = re.split(r"(?im)^\s*@data\b.*", path.read_text(encoding or "utf-8-sig"))
    types = {name.strip("'\""): kind for name, kind in _ARFF_ATTRIBUTE.findall(header)}
    lines = [line for line in map(str.strip, "".join(data).split("\n")) if line[:1] not in "%"]
    if not (types and data) or any(line.startswith("{") for line in lines):
        raise InputError("it is not a dense ARFF file with @attribute and @data sections.")
    quote = '"' if re.search(r'(?m)(^|,) *"', data[0]) else "'"
    rows = list(csv.reader(lines, quotechar=quote, escapechar="\\", skipinitialspace=True))
    for number, row in enumerate(rows, start=1):
        if len(row) != len(types):
            raise InputError(f"data row {number} has {len(row)} fields, not {len(types)}.")
    frame = pd.DataFrame(rows, columns=list(types), dtype="str").replace("?", np.nan)
    for name, kind in types.items():
        if kind.startswith("{"):
            frame[name] = frame[name].astype("category")
        elif re.match(r"(?i)numeric|real|integer", kind):
            frame[name] = frame[name].astype(float)
        elif match := re.match(r"(?i)date\s+['\"]?([ymd/. -]*[ymd])", kind):
            pattern = re.sub(
                "|".join(_JAVA_DATE_FIELDS), lambda field: _JAVA_DATE_FIELDS[field[0]], match[1]
            )
            frame[name] = pd.to_datetime(frame[name], format=pattern, exact=False)
    return frame
