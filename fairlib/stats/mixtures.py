"""Fit and test a histogram as a mixture of two labelled histograms."""

import numpy as np
from scipy.special import chdtrc


def maximize_mixture_likelihood(baseline: np.ndarray, batch: np.ndarray) -> np.ndarray:
    """Return the maximum likelihood estimate of the positive label's share of ``batch``.

    It is the fixed point of Saerens's EM algorithm. The likelihood is concave, so bisection
    converges in fewer steps.

    Parameters
    ----------
    baseline : array [..., bin, label]
        The labelled baseline's histogram of scores.
    batch : array [..., bin]
        The new batch's histogram of scores.
    """
    shares = baseline / baseline.sum(-2, keepdims=True).clip(min=1)
    negative, contrast = shares[..., 0], shares[..., 1] - shares[..., 0]
    rate = np.full(batch.shape[:-1], 0.5)
    for step in 0.5 ** np.arange(2, 22):
        mixture = (negative + rate[..., None] * contrast).clip(min=1e-300)
        rate += step * np.sign(np.sum(batch * contrast / mixture, axis=-1))
    return rate


def compute_homogeneity_p_value(first: np.ndarray, second: np.ndarray) -> float:
    """Return the p-value of Pearson's test that two histograms have the same distribution.

    Parameters
    ----------
    first : array [bin]
    second : array [bin]
    """
    expected = np.outer([first.sum(), second.sum()], first + second) / (first + second).sum()
    return float(chdtrc(len(first) - 1, np.sum(([first, second] - expected) ** 2 / expected)))


def compute_mixture_p_value(baseline: np.ndarray, batch: np.ndarray, rate: float) -> float:
    """Return the p-value of the test that ``batch`` mixes the baseline's labels at ``rate``.

    Parameters
    ----------
    baseline : array [bin, label]
    batch : array [bin]
    rate : float
        The fitted share of the positive label.
    """
    totals, mix = baseline.sum(0), np.array([1 - rate, rate])
    shares, observed = baseline / totals, batch / batch.sum()
    variance = (shares @ mix + observed) / 2 / batch.sum() + shares @ (mix**2 / totals)
    statistic = np.sum((observed - shares @ mix) ** 2 / variance)
    return float(chdtrc(max(len(batch) - 2, 1), statistic))
