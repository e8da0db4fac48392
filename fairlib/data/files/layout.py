"""Locate the header and the data rows among a file's titles, units, totals and footnotes."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

import numpy as np
import pandas as pd

from fairlib.data.columns import values
from fairlib.errors import InputError

HEADER_ROWS = 50
MAX_ROWS, MAX_COLUMNS, MAX_BYTES = 10_000_000, 2_000, 2 * 1024**3
_DIGIT = re.compile(r"\d")
_TOTAL = re.compile(r"(grand )?(total|sum)s?:?")


def check_size(row_count: int = 0, column_count: int = 0, byte_count: int = 0) -> None:
    """Raise if a table exceeds a size limit."""
    limits = [
        (row_count, MAX_ROWS, "rows"),
        (column_count, MAX_COLUMNS, "columns"),
        (byte_count, MAX_BYTES, "bytes"),
    ]
    for count, limit, unit in limits:
        if count > limit:
            raise InputError(f"the table exceeds the limit of {limit:,} {unit}: use a part of it.")


def find_header(rows: Sequence[Sequence[object]], expected_keys: set[str]) -> tuple[int, int]:
    """Return the index of the header row, and how many of ``expected_keys`` it contains.

    The header is the first row with the most expected names and with more cells than a title.
    """
    keys = _compute_keys(rows[:HEADER_ROWS])
    cell_counts = [sum(map(bool, row)) for row in keys]
    scores = [
        (len(expected_keys.intersection(row)), 2 * cell_count > max(cell_counts))
        for row, cell_count in zip(keys, cell_counts, strict=True)
    ]
    return scores.index(max(scores)), max(scores)[0]


def check_header(header: Sequence[object], body: pd.DataFrame, expected_keys: set[str]) -> None:
    """Raise if ``header`` has none of ``expected_keys`` and resembles the rows of ``body``."""
    if (
        not expected_keys
        or expected_keys.intersection(map(values.compute_key, header))
        or body.empty
    ):
        return
    names, *rows = _compute_keys([header, *body.head(HEADER_ROWS).to_numpy()])
    is_number = pd.Series(names).str.fullmatch(r"[-+]?[\d.,]+")
    recurs = [name != "" and name in column for name, *column in zip(names, *rows, strict=True)]
    if (is_number.to_numpy() | recurs).mean() > 0.5:
        raise InputError(
            f"it has no header, as its first row holds data ({values.format_names(header, 3)}): "
            "add a row above it that names the columns."
        )


def select_data_rows(
    header: Sequence[object], body: pd.DataFrame, ragged_rows: dict[int, list[str]]
) -> tuple[pd.DataFrame, int]:
    """Return the data rows under their column names, and the number of non-empty rows skipped.

    ``body`` is indexed by row number. ``ragged_rows`` are the rows with another field count.
    """
    names, width = pd.Series(header, dtype=object), len(header)
    is_named = (values.normalise_texts(names) != "").to_numpy()
    # Testing one column first keeps the comparison of whole rows cheap.
    first_index = int(is_named.argmax())
    first_cells, first_name = _strip_cells(body[first_index]), str(names[first_index]).strip()
    is_candidate = ((first_cells == "") | (first_cells == first_name)).to_numpy()
    empty_rows = header_rows = body.index[:0]
    if is_candidate.any():
        text = body[is_candidate].apply(_strip_cells)
        empty_rows = text.index[(text == "").all(axis=1)]
        is_header = (text == _strip_cells(names)).loc[:, is_named].all(axis=1)
        header_rows = text.index[is_header].difference(empty_rows)
    body = _drop_rows(body, empty_rows.union(header_rows))
    skipped = set(_find_footer(body, ragged_rows))
    if len(ragged_rows) <= HEADER_ROWS:
        skipped |= {number for number, row in ragged_rows.items() if _is_comment(row, width)}
    if len(body) > 2 and _is_unit_row(*body.head(3).to_numpy()):
        skipped.add(body.index[0])
    # A row with another field count would have its values under the wrong names.
    if invalid_rows := sorted(set(ragged_rows) - skipped):
        raise InputError(
            f"row {invalid_rows[0]} has {len(ragged_rows[invalid_rows[0]])} fields but the header "
            f"has {width}; look for a missing, extra or unquoted separator."
        )
    body = _drop_rows(body, pd.Index(list(skipped)))
    is_used = [is_named[index] or (_strip_cells(body[index]) != "").any() for index in range(width)]
    return body.loc[:, is_used].set_axis(names[is_used], axis=1), len(skipped) + len(header_rows)


def _compute_keys(rows: Iterable[Sequence[object]]) -> list[list[str]]:
    return [list(map(values.compute_key, row)) for row in rows]


def _strip_cells(cells: pd.Series) -> pd.Series:
    return cells.astype("str").str.strip(" \t")


def _drop_rows(body: pd.DataFrame, row_numbers: pd.Index) -> pd.DataFrame:
    if row_numbers.empty:
        return body
    is_kept = ~body.index.isin(row_numbers)
    count = np.count_nonzero(is_kept)
    return body.iloc[:count] if is_kept[:count].all() else body[is_kept]  # A slice is not copied.


def _find_footer(body: pd.DataFrame, ragged_rows: dict[int, list[str]]) -> list[int]:
    """Return the numbers of the trailing rows that hold a total or a comment."""
    tail = body.tail(HEADER_ROWS)
    rows = dict(zip(tail.index, tail.to_numpy(), strict=True)) | ragged_rows

    def is_footer(number: int) -> bool:
        label = next(filter(None, map(values.compute_key, rows[number])), "")
        return bool(_TOTAL.fullmatch(label)) or _is_comment(rows[number], body.shape[1])

    footer = list(takewhile(is_footer, sorted(rows, reverse=True)[:HEADER_ROWS]))
    data = body[: len(body) - len(tail.index.intersection(footer))]
    return [
        number for number in footer if number in ragged_rows or not _has_levels(rows[number], data)
    ]


def _has_levels(row: Sequence[object], data: pd.DataFrame) -> bool:
    """Return whether ``row`` has a word that is also a value of its column in ``data``."""
    return any(
        str(cell).strip()[:1].isalpha()
        and values.casefold_text(cell) not in values.MISSING
        and (data[index] == cell).any()
        for index, cell in enumerate(row)
    )


def _is_unit_row(row: Sequence[object], *next_rows: Sequence[object]) -> bool:
    """Return whether ``row`` has only words above numbers, such as "EUR" and "years"."""
    columns = [cells for cells in zip(*_compute_keys([row, *next_rows]), strict=True) if cells[0]]
    return bool(columns) and all(
        not _DIGIT.search(unit) and all(map(_DIGIT.search, cells)) for unit, *cells in columns
    )


def _is_comment(row: Sequence[object], width: int) -> bool:
    """Return whether ``row`` is a comment or one text cell, not a record in another dialect."""
    cells = [str(cell).strip() for cell in row if values.compute_key(cell)]
    if len(cells) != 1:
        return not cells or cells[0].startswith("# ")
    is_record = any(cells[0].count(delimiter) >= width - 1 for delimiter in ",;\t|")
    return width > 2 and not is_record and any(map(str.isalpha, cells[0]))
