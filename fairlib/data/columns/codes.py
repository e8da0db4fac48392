"""Detect sentinel values such as -999 in a numeric column."""

import re

import numpy as np
import pandas as pd

from fairlib.data.columns import values
from fairlib.errors import format_parameter

_SENTINEL = re.compile(r"-[1-9]|-?(9+\d?|88+|77+|66+|1111+)(\.9+)?")
_MAX_SENTINELS = 4  # Surveys use several at once, such as 997, 998 and 999.


def find_sentinels(column: pd.Series, *, include_zero: bool = False) -> list[float]:
    """Return the outlying sentinel values. With ``include_zero``, 0 may be one too."""
    numbers = column.to_numpy()
    extremes = [np.fmin.reduce(numbers), np.fmax.reduce(numbers)]
    if -1 < extremes[0] <= extremes[1] < 9:
        return []
    # An outlier of the column is also an outlier of a sample, which is faster to test.
    sample = np.unique(values.subsample_array(numbers, 1_000))
    if len(sample) > 20 and not _find_outliers(np.union1d(sample, extremes), include_zero):
        return []
    outliers = _find_outliers(np.unique(numbers), include_zero)
    # A rare outlier that does not match the sentinel pattern is a valid value.
    return [
        value
        for value in outliers
        if _is_sentinel_like(value, include_zero) or (numbers == value).sum() >= 5
    ]


def check_no_sentinels(column: pd.Series, *, include_zero: bool = False) -> None:
    """Raise if `find_sentinels` finds a sentinel value."""
    if codes := find_sentinels(column, include_zero=include_zero):
        is_sentinel, texts = column.isin(codes), [f"{value:.15g}" for value in codes]
        raise values.ColumnError(
            f"Column {column.name!r} runs from {column[~is_sentinel].min():g} to "
            f"{column[~is_sentinel].max():g}, but has {' or '.join(texts)} in "
            f"{is_sentinel.sum():,} of its rows",
            values.format_missing_option(texts, column.name),
            alternative=f"name the column in {format_parameter('keep')} if it is a true value",
        )


def _find_outliers(distinct: np.ndarray, include_zero: bool) -> list[float]:
    """Return the extremes of sorted ``distinct`` that a wide gap separates from the rest."""
    distinct = distinct[~np.isnan(distinct)]
    low = _count_leading_sentinels(distinct, include_zero)
    high = min(_count_leading_sentinels(distinct[::-1], include_zero), len(distinct) - low)
    outliers: list[float] = []
    # Each end is judged without the other end's sentinels, which would hide the gap.
    for ordered, count in [(distinct[: len(distinct) - high], low), (distinct[low:][::-1], high)]:
        for size in range(max(count, 1), 0, -1):
            if len(ordered) > size + 1 and _is_outlier(
                ordered[size - 1], ordered[size:], include_zero
            ):
                outliers += ordered[:size].tolist()
                break
    return sorted(outliers)


def _count_leading_sentinels(ordered: np.ndarray, include_zero: bool) -> int:
    leading = ordered[: min(_MAX_SENTINELS, len(ordered) // 2)]
    matches = [_is_sentinel_like(value, include_zero) for value in leading]
    return [*matches, False].index(False)


def _is_sentinel_like(value: float, include_zero: bool) -> bool:
    return bool(_SENTINEL.fullmatch(f"{value:.15g}")) or (include_zero and value == 0)


def _is_outlier(value: float, others: np.ndarray, include_zero: bool) -> bool:
    low, high = sorted([others[0], others[-1]])
    gap, span, has_many_values = max(low - value, value - high), high - low, len(others) >= 10
    if not _is_sentinel_like(value, include_zero):
        return bool(value != 0 and has_many_values and gap > 10 * span)
    if gap > 3 * span and (has_many_values or abs(value) > 9):
        return True
    # Below many non-negative values, a smaller gap suffices.
    is_below = value < 0 <= low or (value == 0 and low >= 10)
    return bool(has_many_values and is_below and (value <= -99 or gap > span / 5))
