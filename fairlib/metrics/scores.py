"""Validation of a column of scores and its column of groups."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairlib.errors import InputError
from fairlib.stats.arrays import split_row_indices


def validate_scores(scores: ArrayLike, name: str = "scores") -> np.ndarray:
    """Return ``scores`` as a non-empty vector of finite floats, or raise `InputError`.

    Parameters
    ----------
    scores : array-like [row]
    name : str
        The parameter's name in error messages.
    """
    try:
        values = np.asarray(scores, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}.") from None
    if values.ndim != 1 or not len(values):
        raise InputError(f"{name} must have one number per row; got shape {values.shape}.")
    if invalid_count := np.count_nonzero(~np.isfinite(values)):
        raise InputError(f"{name} is missing or infinite in {invalid_count:,} rows.")
    return values


def get_group_indices(groups: pd.Categorical, row_count: int) -> dict[str, np.ndarray]:
    """Return the row indices of each non-empty group.

    Parameters
    ----------
    groups : Categorical [row]
    row_count : int
        The number of scores. `InputError` is raised if ``groups`` has another length.
    """
    if len(groups) != row_count:
        raise InputError(
            f"scores and groups must have equal length; got {row_count:,} scores but "
            f"{len(groups):,} group values."
        )
    indices = split_row_indices(groups.codes, len(groups.categories))
    return {name: rows for name, rows in zip(groups.categories, indices, strict=True) if len(rows)}
