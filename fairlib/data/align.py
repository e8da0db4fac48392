"""Validate inputs that are aligned by position."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from fairlib.errors import InputError


def check_aligned(**inputs: Any) -> None:
    """Raise if two pandas inputs have the same index labels in different orders.

    Rows are matched by position. Aligning by label instead is not safe either: it is wrong
    if one input was shuffled and another had its index reset.

    Examples
    --------
    >>> y = pd.Series([0, 1, 1])
    >>> check_aligned(y=y, scores=y / 2, groups=["a", "b", "a"], sample_weight=None)
    """
    indexes = []
    for name, value in inputs.items():
        items = value.values() if isinstance(value, Mapping) else [value]
        pandas_items = [item for item in items if isinstance(item, pd.Series | pd.DataFrame)]
        indexes += [(name, item.index) for item in pandas_items]
    for (first, left), (second, right) in combinations(indexes, 2):
        if len(left) != len(right) or left.equals(right):
            continue
        if left.nlevels == right.nlevels and left.isin(right).all() and right.isin(left).all():
            raise InputError(
                f"{first} and {second} have the same index in different orders. To match their "
                f"rows by label, use {second}.loc[{first}.index]; to match them by position, use "
                f"{second}.to_numpy()."
            )


def validate_sample_weight(sample_weight: Any, row_count: int) -> np.ndarray | None:
    """Return ``row_count`` finite, non-negative weights that are not all 0, or None for None."""
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, dtype=float)
    except TypeError, ValueError:
        raise InputError("sample_weight must hold numbers.") from None
    if weights.shape != (row_count,):
        raise InputError(
            f"sample_weight must be one number for each of the {row_count:,} rows, "
            f"not of shape {weights.shape}."
        )
    if invalid_count := np.count_nonzero(~np.isfinite(weights) | (weights < 0)):
        raise InputError(
            f"sample_weight is missing, infinite or negative in {invalid_count:,} rows."
        )
    if not weights.any():
        raise InputError("Every sample_weight is zero.")
    return weights
