"""Parse numbers with decimal marks, digit grouping, signs and units."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairlib.data.columns import values
from fairlib.data.columns.values import ColumnError
from fairlib.errors import format_parameter

_EXPONENT = r"(e[+-]?\d+)?"
_NUMBER = {
    ".": r"[+-]?((\d+|[1-9]\d{0,2}([, ']\d{2,3})*[, ']\d{3})(\.\d*)?|\.\d+)" + _EXPONENT,
    ",": r"[+-]?((\d+|[1-9]\d{0,2}([. ']\d{3})+)(,\d*)?|,\d+)" + _EXPONENT,
}
_RANGE = (
    r"[<>≤≥]=? ?\D?\d|\d[a-z%]* ?(?:\+|plus|(?:or |and )?(?:more|less|over|under|above|older|up)\b)"
    r"|\d[a-z%]* ?(?:-|–|to) ?<?\D?\d|(?:under|over|than|below|above|up to|least) \D?\d"
)
_MAX_RANGE_LEVELS = 50
_SIGNS = re.compile(r" ?[$€£¥₹%()−-] ?")
_HAS_MARK = re.compile(r"[.,]\d")
NUMBER_LIKE_PATTERN = re.compile(r"\W*\d[\d\W]*(e[+-]?\d+)?[a-z]*")
_COMMON_MISSING = pa.array(["", "NA", "N/A", "?", "NULL", "null", "."])


def parse_numbers(cells: pd.Series, mark: str | None, missing: Collection[str]) -> pd.Series | None:
    """Return a column as float64, or None if it is not numeric, such as words or ranges.

    A mostly numeric column with other values raises. ``mark`` is the file's decimal mark, which
    resolves an ambiguous column such as 1.234. ``missing`` are `values.compute_keys`.
    """
    if cells.dtype.kind == "m":
        return (cells / pd.Timedelta(days=1)).astype("float64")
    if cells.dtype.kind in "bM" or isinstance(cells.dtype, pd.CategoricalDtype):
        return None
    if pd.api.types.is_numeric_dtype(cells):
        return widen_floats(cells)
    numbers = _parse_plain(cells, mark)
    return _parse_formatted(cells, mark, missing) if numbers is None else numbers


def widen_floats(cells: pd.Series) -> pd.Series:
    """Convert to float64. A narrower float becomes its shortest decimal, as in a CSV export.

    A plain cast would turn float32(0.7) into 0.699999988, which is below a threshold of 0.7.
    """
    if cells.dtype.kind != "f" or cells.dtype.itemsize >= 8:
        return cells.astype("float64")
    narrow = cells.to_numpy(f"f{cells.dtype.itemsize}", na_value=np.nan)
    # Arrow is faster than NumPy, but prints a float16 with the digits of a float32.
    text = pa.array(narrow).cast(pa.string()) if narrow.itemsize == 4 else narrow.astype(str)
    return pd.Series(_cast_to_float(pa.array(text)), cells.index, name=cells.name)


def detect_decimal_marks(cells: pd.DataFrame) -> set[str]:
    """Return the decimal marks that at least one column requires in order to parse."""
    marks = set()
    for _, column in cells.items():
        texts = [cell for cell in values.sample_cells(column, 200) if isinstance(cell, str)]
        texts = [values.casefold_text(text) for text in texts if _HAS_MARK.search(text)]
        digits = [_SIGNS.sub("", text) for text in texts]
        patterns = {mark: re.compile(pattern) for mark, pattern in _NUMBER.items()}
        matches = [mark for mark in patterns if all(map(patterns[mark].fullmatch, digits))]
        marks.update(matches if len(matches) == 1 else [])
    return marks


def _parse_plain(cells: pd.Series, mark: str | None) -> pd.Series | None:
    """Cast unformatted numbers and common missing values with Arrow, or return None."""
    if mark is None or not isinstance(cells.dtype, pd.StringDtype):
        return None
    array, is_trimmed = pa.array(cells), True
    for text in (array[:1_000], array):  # Fail early on the first rows.
        if mark == ",":
            if pc.any(pc.match_substring(text, ".")).as_py():
                return None
            text = pc.replace_substring(text, ",", ".")
        if not is_trimmed or (numbers := _cast_to_float(text)) is None:
            is_trimmed = False
            text = pc.ascii_trim_whitespace(text)
            numbers = _cast_to_float(pc.if_else(pc.is_in(text, _COMMON_MISSING), None, text))
        if numbers is None:
            return None
    return pd.Series(numbers, cells.index, name=cells.name, copy=False)


def _cast_to_float(text: pa.Array) -> np.ndarray | None:
    try:
        return pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _parse_formatted(
    cells: pd.Series, mark: str | None, missing: Collection[str]
) -> pd.Series | None:
    sample = values.casefold_texts(set(values.sample_cells(cells, 200)))
    sample = sample[~sample.isin([*values.NUMERIC_MISSING, *missing])]
    if len(sample) > 1 and not any(map(NUMBER_LIKE_PATTERN.fullmatch, sample)):
        return None
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    text = values.casefold_texts(distinct)
    text = text[~text.isin(values.NUMERIC_MISSING)]
    if missing:
        text = text[~values.compute_keys(text).isin(missing)]
    stored = _get_stored_numbers(distinct).reindex(text.index).dropna()
    digits = _strip_signs(_strip_unit(text.drop(stored.index)))
    matches = _match_decimal_marks(digits)
    is_number = matches.any(axis=1).reindex(text.index, fill_value=True)
    if not is_number.all():
        row_counts = pd.Series(np.bincount(codes))[text.index]
        is_mostly_numeric = is_number.sum() >= 10 and is_number.mean() > 0.5
        are_ranges = len(text) <= _MAX_RANGE_LEVELS and text[~is_number].str.contains(_RANGE).any()
        if are_ranges or not (
            is_mostly_numeric or row_counts[is_number].sum() > row_counts.sum() / 2
        ):
            return None
        invalid_values = distinct[text.index[~is_number]]
        example = values.format_first_occurrence(cells, invalid_values[0])
        raise ColumnError(
            f"Column {cells.name!r} holds numbers, but {example} is not one",
            values.format_missing_option(invalid_values[:5], cells.name),
            alternative=_format_exclusion_advice(),
        )
    mark = _select_decimal_mark(cells, distinct, digits, matches, mark)
    digits = digits.str.replace(rf"[^\de+\-{mark}]", "", regex=True).str.replace(",", ".")
    scale = np.where(text[digits.index].str.contains("%"), 100, 1)
    numbers = pd.concat([stored, pd.Series(_cast_to_float(pa.array(digits)) / scale, digits.index)])
    by_row = numbers.reindex(range(len(distinct))).to_numpy()[codes]
    return pd.Series(by_row, cells.index, name=cells.name)


def _get_stored_numbers(distinct: pd.Index) -> pd.Series:
    """Return the cells that a workbook stores as numbers, which need no decimal mark."""
    cells = enumerate(distinct) if distinct.dtype == object else ()
    stored = {
        index: float(cell)
        for index, cell in cells
        if pd.api.types.is_number(cell) and not pd.api.types.is_bool(cell)
    }
    return pd.Series(stored, dtype="float64")


def _strip_unit(text: pd.Series) -> pd.Series:
    """Strip a unit that all values share. The xx of a masked postcode is not a unit."""
    units = text.head(100).str.extract(r"\d ?([a-wyz]+?)s?$")[0].value_counts(dropna=False)
    if not len(units) or not isinstance(unit := units.idxmax(), str):
        return text
    suffix = f" ?{unit}s?$"
    # A value without the unit may be on another scale, as 950 is beside 12k.
    return text.str.replace(suffix, "", regex=True).where(text.str.contains(suffix), "")


def _strip_signs(text: pd.Series) -> pd.Series:
    """Strip currency and percent signs, and move any minus sign to the front."""
    text = text.str.replace(r" ?[$€£¥₹] ?| ?%$", "", regex=True)
    text = text.str.replace("−", "-").str.replace("’", "'")
    return text.str.replace(r"^\((.+)\)$|^(.+)-$", r"-\1\2", regex=True)


def _match_decimal_marks(digits: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({mark: digits.str.fullmatch(pattern) for mark, pattern in _NUMBER.items()})


def _select_decimal_mark(
    cells: pd.Series,
    distinct: pd.Index,
    digits: pd.Series,
    matches: pd.DataFrame,
    default_mark: str | None,
) -> str:
    marks = [mark for mark in _NUMBER if matches[mark].all()]
    if not marks:
        majority_mark = str(matches.sum().idxmax())
        example = values.format_first_occurrence(cells, distinct[matches[majority_mark].idxmin()])
        raise ColumnError(
            f"Column {cells.name!r} has {majority_mark!r} as its decimal mark, unlike {example}",
            "correct it",
            alternative=_format_exclusion_advice(),
        )
    has_mark = digits.str.contains("[.,]")
    if len(marks) == 1 or not has_mark.any():
        return marks[0]
    if default_mark is None:
        example = values.format_first_occurrence(cells, distinct[has_mark.idxmax()])
        raise ColumnError(
            f"In column {cells.name!r}, {example} could be a decimal or thousands",
            f"give the decimal mark, '.' or ',', as {format_parameter('decimal')}",
        )
    return default_mark


def _format_exclusion_advice() -> str:
    return f"name the column in {format_parameter('ignore')} or {format_parameter('categorical')}"
