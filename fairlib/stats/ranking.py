"""Rank statistics of scores. Tied scores always get equal results."""

import numpy as np
import pandas as pd

from fairlib.stats.arrays import divide_or_nan


def compute_auc(y_true: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the area under the ROC curve. A tie counts as half a concordant pair.

    Parameters
    ----------
    y_true : array of {0, 1} [row]
    scores : array [row]
    weights : array [row], optional

    Examples
    --------
    >>> compute_auc(np.array([0, 1, 0, 1]), np.array([0.1, 0.5, 0.5, 0.9]))
    0.875
    """
    values, rank = np.unique(scores, return_inverse=True)
    negative, positive = np.bincount(rank * 2 + y_true, weights, 2 * len(values)).reshape(-1, 2).T
    negatives_below = np.cumsum(negative) - negative / 2
    return float(divide_or_nan(positive @ negatives_below, positive.sum() * negative.sum()))


def compute_percentile_ranks(scores: np.ndarray, reference_scores: np.ndarray) -> np.ndarray:
    """Return each score's percentile rank, in [0, 1]. A tie counts as half.

    Parameters
    ----------
    scores : array [row]
    reference_scores : array
        The sample that defines the ranks.
    """
    ordered = np.sort(reference_scores)
    ranks = [np.searchsorted(ordered, scores, side) for side in ("left", "right")]
    return np.add(*ranks) / max(2 * len(reference_scores), 1)


def compute_selection_probability(
    scores: np.ndarray,
    reference_scores: np.ndarray,
    selection_rate: float,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Return each score's probability of selection, which is fractional at the threshold.

    Parameters
    ----------
    scores : array [row]
    reference_scores : array
        The sample that defines the threshold.
    selection_rate : float
        The share of ``reference_scores`` that the threshold selects.
    weights : array, optional
        The weights of ``reference_scores``.

    Examples
    --------
    >>> compute_selection_probability(np.array([1.5, 2, 2.5]), np.array([1, 2, 2, 3]), 0.5).tolist()
    [0.0, 0.5, 1.0]
    """
    values, rank = np.unique(-reference_scores, return_inverse=True)
    tie_weight = np.bincount(rank, weights)
    remaining_weight = selection_rate * tie_weight.sum() - (np.cumsum(tie_weight) - tie_weight)
    index = np.flatnonzero(remaining_weight >= 0)[-1]
    probability = min(round(remaining_weight[index] / tie_weight[index], 9), 1)
    return np.where(-scores == values[index], probability, -scores < values[index])


def encode_ties(scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return an integer code for each distinct (score, group).

    Parameters
    ----------
    scores : array [row]
    groups : array of int [row]
    """
    return pd.factorize(pd.factorize(scores)[0] * (int(groups.max()) + 1) + groups)[0]


def average_over_ties(
    values: np.ndarray, ties: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """Return the weighted mean of ``values`` in each row's tie: its value under random tie-breaks.

    Parameters
    ----------
    values : array [row]
    ties : array of int [row]
        The codes from `encode_ties`.
    weights : array [row] or None
    """
    tie_weight = np.bincount(ties, weights)
    sums = np.bincount(ties, values if weights is None else weights * values)
    return (sums / np.where(tie_weight > 0, tie_weight, 1)).round(12)[ties]
