"""Detection of the few training rows whose extreme log-odds would satisfy a bound for the rest.

The bounds of the fair classifiers are on log-odds, which can grow without limit at no cost for a
correctly classified row. A rare indicator or an outlying value can therefore cancel the covariance
of all other rows with a sensitive attribute, or inflate the variance, and change no decision.
"""

from collections.abc import Callable

import numpy as np

# Tukey's fences, in interdecile ranges beyond the deciles: 3.2 and 9 SDs of a normal score.
OUTLIER_FENCE = 0.75
GROSS_OUTLIER_FENCE = 3.0
# A correlation of 0.015 is a disparity of 1.2 percentage points for two equal groups.
CORRELATION_TOLERANCE = 0.015
MAX_TRIMMING_ROUNDS = 4


def fit_without_outliers(
    fit_rows: Callable[[np.ndarray], np.ndarray],
    unconstrained_score: np.ndarray,
    sensitive: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Fit on all rows, and refit without the outliers if they conceal a disparity.

    Parameters
    ----------
    fit_rows : callable
        Fits the model on the rows of a Boolean mask, and returns the log-odds of all rows. Its
        last call is the final fit.
    unconstrained_score : ndarray of shape (n_samples,)
        The log-odds of ordinary logistic regression.
    sensitive : ndarray of shape (n_samples, n_attributes)
        The standardised sensitive attributes.
    y : ndarray of shape (n_samples,)
        The labels, 0 or 1.
    weights : ndarray of shape (n_samples,)
        Sample weights that sum to one.

    Returns
    -------
    ndarray of bool
        The rows that the final fit excludes.
    """

    def compute_correlations(score: np.ndarray) -> np.ndarray:
        centred = score - weights @ score
        deviation = np.sqrt(weights @ centred**2)
        return np.abs((weights * centred) @ sensitive) / max(deviation, 1e-5)

    def compute_winsorised_correlations(score: np.ndarray, outliers: np.ndarray) -> np.ndarray:
        winsorised = score.clip(*_compute_central_range(score, weights))
        return compute_correlations(np.where(outliers, winsorised, score))

    excluded = np.zeros(len(y), dtype=bool)
    score = fit_rows(~excluded)
    outliers = _find_outliers(unconstrained_score, weights, OUTLIER_FENCE)
    # A gross outlier can also force its predictor's coefficient to zero, which conceals nothing.
    gross_outliers = _find_outliers(unconstrained_score, weights, GROSS_OUTLIER_FENCE)
    distortion = compute_winsorised_correlations(unconstrained_score, gross_outliers)
    distortion -= compute_correlations(unconstrained_score)
    gross_outliers &= np.abs(distortion).max() > CORRELATION_TOLERANCE
    for _ in range(MAX_TRIMMING_ROUNDS):
        outliers = outliers | _find_outliers(score, weights, OUTLIER_FENCE)
        correlations = compute_winsorised_correlations(score, outliers)
        is_concealed = (correlations - compute_correlations(score)).max() > CORRELATION_TOLERANCE
        candidates = outliers if is_concealed else excluded | gross_outliers
        is_most_of_a_class = np.bincount(y, weights * candidates) > np.bincount(y, weights) / 2
        if np.array_equal(candidates, excluded) or is_most_of_a_class.any():
            break
        trimmed_score = fit_rows(~candidates)
        # The excluded rows still get decisions, so the refit is judged on all rows.
        trimmed_correlations = compute_winsorised_correlations(trimmed_score, outliers)
        allowance = 0 if is_concealed else CORRELATION_TOLERANCE
        if trimmed_correlations.max() > correlations.max() + allowance:
            fit_rows(~excluded)
            break
        excluded, score = candidates, trimmed_score
    return excluded


def _compute_central_range(score: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the first and last decile, extended to include the decision boundary at 0."""
    lower, upper = np.quantile(score, [0.1, 0.9], weights=weights, method="inverted_cdf")
    return min(lower, 0), max(upper, 0)


def _find_outliers(score: np.ndarray, weights: np.ndarray, fence: float) -> np.ndarray:
    lower, upper = _compute_central_range(score, weights)
    margin = fence * (upper - lower)
    return (score < lower - margin) | (score > upper + margin)
