"""Parse dates in common notations to the calendar day as written.

A number is converted from an epoch only if the user names that epoch.
"""

import re
from collections.abc import Collection, Iterable
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairlib.data.columns import values
from fairlib.data.columns.values import ColumnError
from fairlib.errors import format_parameter

FIELD_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
EPOCHS = {"excel": date(1899, 12, 30), "unix": date(1970, 1, 1)}
DATE_FORMATS = (*FIELD_ORDERS, *EPOCHS)

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?P<m>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_YEAR, _DAY = r"(?P<y>\d{4}|\d\d)", r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_UNORDERED_FIELDS = re.compile(r"(\d\d?)[./-] ?(\d\d?)[./-] ?(\d{4}|\d\d)")
_NOTATIONS = [
    r"(?P<y>\d{4})[./年년-] ?(?P<m>\d\d?)[./月월-] ?(?P<d>\d\d?)[.日일]?",
    rf"{_DAY}[ ./-]*{_MONTH}[ ,./-]*{_YEAR}",
    rf"{_MONTH}[ ./-]+{_DAY}[ ,/-]+{_YEAR}",
    r"(?P<y>(?:19|20)\d\d)[/m-](?P<m>0?[1-9]|1[0-2])",
    r"(?P<m>0?[1-9]|1[0-2])[/-](?P<y>(?:19|20)\d\d)",
    rf"{_MONTH}[ ,./'-]*{_YEAR}",
    rf"(?P<y>\d{{4}})[ /-]{_MONTH}(?:[ /-]{_DAY})?",
    r"(?P<y>19\d\d|20\d\d|9999)(?P<m>0[1-9]|1[0-2])(?P<d>[0-2]\d|3[01])(?:\.0)?",
    r"(?P<y>\d{4})[ /-]?q(?P<q>[1-4])",
    r"q(?P<q>[1-4])[ /-]?(?P<y>\d{4})",
    rf"\d\d?-{_MONTH}",  # Excel's default format, which omits the year and so cannot be parsed
]
_COMPACT_MONTH = r"(?P<y>(?:19|20)\d\d)\.?(?P<m>0[1-9]|1[0-2])(?:\.0)?"
_PATTERNS = [re.compile(notation) for notation in (*_NOTATIONS, _COMPACT_MONTH)]
_ANY_DATE = re.sub(r"\?P<\w+>", "", "|".join([*_NOTATIONS, _UNORDERED_FIELDS.pattern]))
_NUMBER = re.compile(r"\d+([.,]\d+)?")
_DAY_OR_SECOND_COUNT = r"(\d{5}|\d{10}|\d{13})([.,]\d+)?"
_WEEKDAY_OR_TIME = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(,? |t|:)\d\d?:\d\d.*$")
_DATE_NAME = re.compile(
    r"(?i:(^|(?<!\bto)(?<!_to)[\W_])(date|datum|fecha|dob|timestamp)($|[\W_\d])"
    r"|(birth|start|end)date|_(at|on|dt|d)$|^(opened|closed|created|issued)$)|[a-z](?<!To)Date"
)


class ParsedDates(NamedTuple):
    """A column of days, with the field order that its values prove or that had to be assumed."""

    days: pd.Series
    detected_order: str | None = None
    assumed_order: str | None = None


def is_date_column(
    cells: pd.Series, missing: Collection[str] = (), *, is_time: bool = False
) -> bool:
    """Return whether a sample of the column is in a date notation, or its name declares dates.

    With ``is_time``, the user has declared a time column, so 202401 is a month.
    """
    if cells.dtype.kind == "M":
        return True
    texts = _normalise_dates(set(values.sample_cells(cells, 50)), missing)
    texts = texts or _normalise_dates(cells.drop_duplicates().head(60), missing)
    pattern = _ANY_DATE
    if is_time or re.fullmatch(r"(?i)month|period", str(cells.name)):
        pattern += f"|{_COMPACT_MONTH}"
    elif _DATE_NAME.search(str(cells.name)):
        pattern += f"|{_COMPACT_MONTH}|{_DAY_OR_SECOND_COUNT}"
    unmatched = [text for text in texts.values() if not re.fullmatch(pattern, text)]
    # An amount can equal 20240131 by chance, so every number must match.
    return len(unmatched) < len(texts) / 2 and not any(map(_NUMBER.fullmatch, unmatched))


def parse_dates(
    cells: pd.Series, missing: Collection[str] = (), date_format: str | None = None
) -> ParsedDates:
    """Parse a column. ``date_format`` is one of `DATE_FORMATS`, and resolves ambiguous values."""
    if cells.dtype.kind == "M" and not missing:
        return ParsedDates(pd.to_datetime(cells).dt.tz_localize(None).dt.floor("D").dt.as_unit("s"))
    if isinstance(cells.dtype, pd.StringDtype):  # Without times, far fewer values are distinct.
        cells = cells.str.replace(r"[ T]\d\d?:\d\d.*", "", regex=True)
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    texts = pd.Series(_normalise_dates(distinct.tolist(), missing), dtype=object)
    if date_format == "ymd":  # 24-Jan-31
        texts = texts.str.replace(r"^(\d\d)\W([a-z]+)\W(\d\d)$", r"\3-\2-\1", regex=True)
    orders = _find_possible_orders(texts.unique())
    order = date_format if date_format in orders else orders[0]
    parsed = {
        key: {text: _parse_date(text, key, date_format) for text in texts.unique()}
        for key in orders
    }
    is_ambiguous = texts.map(lambda text: len({parsed[key][text] for key in orders}) > 1)
    if is_ambiguous.any() and order != date_format:
        example = values.format_first_occurrence(cells, distinct[is_ambiguous.idxmax()])
        raise ColumnError(
            f"Column {cells.name!r} does not show whether "
            f"{' or '.join(FIELD_ORDERS[key].removesuffix(' first') for key in orders)} comes "
            f"first, as in {example}",
            f"give {format_date_options(orders)}",
        )
    days = texts.map(parsed[order])
    if days.isna().any():
        raise _build_date_error(cells, distinct[days.index[days.isna()]], texts[days.isna()])
    by_value = np.full(len(distinct), None, "datetime64[s]")
    by_value[days.index.to_numpy(int)] = days.tolist()
    return ParsedDates(
        pd.Series(by_value[codes], cells.index, name=cells.name),
        detected_order=order if len(orders) == 1 else None,
        assumed_order=order if is_ambiguous.any() else None,
    )


def format_date_options(date_formats: Iterable[str]) -> str:
    """Format each of ``date_formats`` as a value of the ``dates`` parameter."""
    return " or ".join(format_parameter("dates", date_format) for date_format in date_formats)


def _find_possible_orders(texts: Iterable[str]) -> list[str]:
    """Return the field orders that put the fewest days and months out of range."""
    matches = [match for text in texts if (match := _UNORDERED_FIELDS.fullmatch(text))]
    fields = pd.DataFrame([match.groups() for match in matches], columns=range(3)).astype(int)
    error_counts = {}
    for order in FIELD_ORDERS:
        day, month = fields[order.index("d")], fields[order.index("m")]
        error_counts[order] = (~day.between(1, 31) | ~month.between(1, 12)).sum()
    # A leading year has two digits, and a field with exactly the values 1 to 31 is the day.
    is_day = [set(fields[index]) == set(range(1, 32)) for index in range(3)]
    if is_day[0] or any(len(match[1]) < 2 or len(match[3]) > 2 for match in matches):
        del error_counts["ymd"]
    elif is_day[2]:
        return ["ymd"]
    return [order for order, count in error_counts.items() if count == min(error_counts.values())]


def _parse_date(text: str, order: str, date_format: str | None) -> date | None:
    """Return the day that normalised ``text`` denotes, or None if it is not a valid date."""
    try:
        if match := _UNORDERED_FIELDS.fullmatch(text):
            fields = dict(zip(order, match.groups(), strict=True))
        elif match := next(filter(None, (pattern.fullmatch(text) for pattern in _PATTERNS)), None):
            fields = match.groupdict()
        else:
            count = float(text.replace(",", "."))
            if date_format == "unix":  # Seconds have ten digits until 2286; milliseconds have more.
                count /= 86_400 if abs(count) < 1e10 else 86_400_000
            return EPOCHS[date_format or ""] + timedelta(count // 1)
        year, month = int(fields["y"]), fields.get("m") or 3 * int(fields["q"]) - 2
        year += 0 if year >= 100 else 1900 if year >= 69 else 2000
        month = _MONTHS.index(month) + 1 if month in _MONTHS else int(month)
        return date(year, month, int(fields.get("d") or 1))
    except KeyError, ValueError, OverflowError:
        return None


def _build_date_error(cells: pd.Series, invalid_values: pd.Index, texts: pd.Series) -> ColumnError:
    example, text = values.format_first_occurrence(cells, invalid_values[0]), texts.iloc[0]
    remedy = values.format_missing_option(invalid_values[:5], cells.name)
    if re.fullmatch(_DAY_OR_SECOND_COUNT, text):
        remedy = f"give {format_date_options(EPOCHS)} if it counts days or seconds, {remedy}"
    elif any(_parse_date(text, order, None) for order in ("dmy", "mdy")):
        remedy = "write all dates with day and month in one order"
    return ColumnError(f"Column {cells.name!r} holds dates, but {example} is not one", remedy)


def _normalise_dates(cells: Iterable[object], missing: Collection[str]) -> dict[int, str]:
    """Return the non-missing cells by index, in lower case and without weekday, time or zone."""
    missing_texts = {*values.NUMERIC_MISSING, "0000-00-00", *missing}
    texts = (_WEEKDAY_OR_TIME.sub("", values.casefold_text(cell)) for cell in cells)
    return {
        index: text
        for index, text in enumerate(texts)
        if text not in missing_texts and not (missing and values.compute_key(text) in missing)
    }
