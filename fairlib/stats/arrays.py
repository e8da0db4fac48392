"""Elementwise and grouped array operations."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def divide_or_nan(numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
    """Return ``numerator / denominator``, which is NaN where ``denominator`` is 0.

    Parameters
    ----------
    numerator : array-like
    denominator : array-like
    """
    return np.asarray(numerator) / np.where(np.asarray(denominator) == 0, np.nan, denominator)


def split_row_indices(codes: np.ndarray, code_count: int) -> list[np.ndarray]:
    """Return the indices of the rows that have each code.

    Parameters
    ----------
    codes : array of int [row]
    code_count : int
    """
    offsets = np.bincount(codes, minlength=code_count).cumsum()
    return np.split(np.argsort(codes, kind="stable"), offsets[:-1])


def sum_by_cluster(terms: Any, cluster_ids: np.ndarray | None) -> Any:
    """Return the sums [cluster, column]. Their Gram matrix is the cluster-robust covariance.

    Parameters
    ----------
    terms : dense or sparse array [row, column]
    cluster_ids : array of int [row] or None
        Codes from 0. None makes each row a cluster.
    """
    if cluster_ids is None:
        return terms
    from scipy.sparse import csr_array

    shape, rows = (cluster_ids.max(initial=0) + 1, len(cluster_ids)), np.arange(len(cluster_ids))
    return csr_array((np.ones(len(rows)), (cluster_ids, rows)), shape) @ terms
