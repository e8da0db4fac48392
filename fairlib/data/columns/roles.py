"""Parse the sensitive, weight and identifier columns, and look up levels by name."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from fairlib.data.columns import values
from fairlib.data.columns.values import ColumnError
from fairlib.data.files.table import RawTable
from fairlib.data.groups import GROUP_SEPARATOR, format_group_name
from fairlib.errors import InputError, format_parameter, validate_choice

MAX_NUMERIC_LEVELS = 12  # A numeric attribute with more distinct values is continuous.


def parse_sensitive(
    table: RawTable, name: str, bin_edges: Sequence[float] | None, allow_continuous: bool
) -> pd.Series:
    """Return a sensitive column as a categorical, in which each missing-value marker is a level.

    With ``allow_continuous``, a continuous column without ``bin_edges`` stays numeric.
    """
    if bin_edges is not None:
        return _bin_column(table, name, bin_edges)
    column = values.to_categorical(table.cells[name], missing=None)
    _check_no_merged_cells(column)
    has_digits = column.cat.categories.str.contains(r"\d")
    if has_digits.sum() <= MAX_NUMERIC_LEVELS or has_digits.mean() <= 0.5:
        return column
    numbers = table.parse_checked_column(name)
    if numbers.dtype != float:
        return column
    if allow_continuous:
        return numbers
    tertiles = [float(f"{edge:g}") for edge in numbers.quantile([1 / 3, 2 / 3]).unique()]
    raise ColumnError(
        f"The sensitive column {name!r} holds {numbers.nunique():,} different numbers",
        f"cut it into groups, for example with {format_parameter('cut', {name: tertiles})}",
    )


def parse_weights(table: RawTable, name: str) -> pd.Series:
    """Return non-negative sampling weights, without normalising them."""
    column = table.parse_column(name)
    if column.dtype != float:
        raise ColumnError(
            f"The weights in {name!r} must be numbers, but are "
            f"{values.format_names(column.cat.categories, 3)}",
            f"name another column in {format_parameter('weights')}",
        )
    if (is_negative := column < 0).any():
        raise ColumnError(
            f"The weight in row {is_negative.idxmax()} of {name!r} is negative",
            values.format_missing_option([f"{column[is_negative].iloc[0]:.15g}"], name),
        )
    return column


def parse_ids(table: RawTable, name: str) -> pd.Series:
    """Return an integer code per person, in order of appearance. Missing identifiers are unique."""
    codes, distinct = pd.factorize(table.cells[name], use_na_sentinel=False)
    # Identifiers are case-sensitive, so only their padding is removed.
    text = values.normalise_texts(distinct).str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    is_missing = text.str.lower().isin([*values.NUMERIC_MISSING, *table.get_missing_keys(name)])
    ids = pd.factorize(text)[0][codes]
    ids = np.where(is_missing.to_numpy()[codes], -1 - np.arange(len(codes)), ids)
    return pd.Series(pd.factorize(ids)[0], table.cells.index, name=name)


def find_level(name: str, levels: Iterable[str], kind: str) -> str:
    """Return the one level that ``name`` matches. ``kind`` describes it in the error."""
    levels = list(levels)
    matches = find_levels(name, levels)
    return matches[0] if len(matches) == 1 else validate_choice(name, levels, kind)


def find_levels(name: str, levels: Sequence[str]) -> list[str]:
    """Return the levels that match ``name``, ignoring case, spacing and, if need be, quotes."""
    names = pd.Series([name or values.BLANK, *levels], dtype="str")
    for texts in (names, names.str.replace('"', "")):
        expected, *keys = (
            tuple(values.compute_keys(text.split(GROUP_SEPARATOR.strip()))) for text in texts
        )
        if matches := [level for level, key in zip(levels, keys, strict=True) if key == expected]:
            return matches
    return []


def _check_no_merged_cells(column: pd.Series) -> None:
    """Vertically merged cells are exported with a value only in the first row of each block."""
    is_blank = (column == values.BLANK).to_numpy()
    starts = np.flatnonzero(~is_blank[:-1])
    has_blocks = is_blank.mean() > 0.5 and not is_blank[0] and len(starts) > 1
    if has_blocks and is_blank[starts + 1].mean() > 0.98:
        raise ColumnError(
            f"Column {column.name!r} names a group only in the first row of each block, as merged "
            "cells do",
            "fill it in for every row",
        )


def _bin_column(table: RawTable, name: str, bin_edges: Sequence[float]) -> pd.Series:
    numbers, edges = table.parse_checked_column(name), np.unique(bin_edges)
    if numbers.dtype != float or not len(edges) or not np.isfinite(edges).all():
        option = format_parameter("cut", {name: bin_edges})
        raise InputError(f"{option} needs a numeric column and at least one finite bin edge.")
    texts = [format_group_name(edge) for edge in edges]
    inner_labels = [f"{low} to under {high}" for low, high in pairwise(texts)]
    labels = [f"under {texts[0]}", *inner_labels, f"{texts[-1]} and over"]
    bins = pd.cut(numbers, [-np.inf, *edges, np.inf], right=False, labels=labels)
    if bins.notna().all():
        return bins
    missing = values.to_categorical(table.cells.loc[bins.isna(), name], missing=None)
    return bins.cat.add_categories(missing.cat.categories).fillna(missing.astype("str"))
