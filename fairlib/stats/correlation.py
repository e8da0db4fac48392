"""Weighted Kendall and Pearson correlations. A correlation with a constant is NaN."""

import numpy as np
from scipy.stats import kendalltau, weightedtau

from fairlib.stats.arrays import divide_or_nan


def compute_tau_b(
    values: np.ndarray, columns: list[np.ndarray], weights: np.ndarray | None
) -> np.ndarray:
    """Return Kendall's tau-b of ``values`` with each of ``columns``.

    Parameters
    ----------
    values : array [row]
    columns : list of array [row]
    weights : array [row] or None
        The weight of a pair of rows is the product of their weights.
    """
    rank = np.unique_inverse(values).inverse_indices
    row_weights = np.ones(len(values)) if weights is None else weights
    tie_weight = np.bincount(rank, row_weights)
    weight_below = np.cumsum(tie_weight) - tie_weight
    centred_ranks = row_weights * (2 * weight_below + tie_weight - tie_weight.sum())[rank]
    taus = []
    for column in columns:
        if column.dtype == bool:
            # For an indicator, concordant minus discordant pairs is a sum of centred ranks.
            untied = tie_weight @ weight_below * (row_weights @ column) * (row_weights @ ~column)
            taus.append(divide_or_nan(centred_ranks @ column, np.sqrt(untied)))
        elif weights is None:
            taus.append(kendalltau(values, column).statistic)
        else:
            rows = weights > 0
            weigher = weights[rows].tolist().__getitem__
            taus.append(weightedtau(values[rows], column[rows], False, weigher, additive=False)[0])
    return np.array(taus)


def standardize_vectors(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return centred unit vectors, whose dot products are Pearson correlations.

    Parameters
    ----------
    values : array [..., row]
    weights : array [row] or None
    """
    origin_index = 0 if weights is None else int(weights.argmax())
    shifted = values - values[..., [origin_index]]  # Exactly 0 for a constant, unlike the mean.
    centred = shifted - np.average(shifted, axis=-1, weights=weights, keepdims=True)
    centred = centred if weights is None else centred * np.sqrt(weights)
    return divide_or_nan(centred, np.linalg.norm(centred, axis=-1, keepdims=True))
