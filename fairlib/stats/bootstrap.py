"""Percentile bootstrap intervals from a contingency table."""

import numpy as np


def resample_counts(counts: np.ndarray, *, draws: int = 1000, seed: int = 0) -> np.ndarray:
    """Return the counts of bootstrap samples, along a new first axis.

    Resampling rows with replacement is equivalent to one multinomial draw over the cells.

    Parameters
    ----------
    counts : array
        A contingency table of any shape.
    draws : int
        The number of bootstrap samples.
    seed : int
    """
    row_count, shares = round(counts.sum()), counts.ravel() / counts.sum()
    samples = np.random.default_rng(seed).multinomial(row_count, shares, size=draws)
    return samples.reshape(draws, *counts.shape)


def compute_percentile_interval(
    values: np.ndarray, level: float = 0.95
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper bounds of the equal-tailed interval.

    A NaN could lie in either tail, so it counts in both. A bound that falls on a NaN is NaN.

    Parameters
    ----------
    values : array [draw, ...]
        The statistic in each bootstrap sample. It may be infinite.
    level : float
        The confidence level.
    """
    alpha, ascending = (1 - level) / 2, np.sort(values, axis=0)  # NaN sorts last.
    descending, last_index = -np.sort(-values, axis=0), len(values) - 1
    low = descending[last_index - int(np.floor(alpha * last_index))]
    return low, ascending[int(np.ceil((1 - alpha) * last_index))]
