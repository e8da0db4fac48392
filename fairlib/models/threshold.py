"""Decision thresholds, as exclusive lower bounds on a score."""

import numpy as np


def find_best_f1_threshold(
    y: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The threshold for which ``scores > threshold`` has the highest F1.

    It lies midway between two neighbouring scores, so that rounding cannot move a row across it.
    """
    values, inverse = np.unique(scores.astype(float), return_inverse=True)
    positives = y if weights is None else y * weights
    selected = np.cumsum(np.bincount(inverse, weights)[::-1])[::-1]
    true_positives = np.cumsum(np.bincount(inverse, positives)[::-1])[::-1]
    best_index = int(np.argmax(true_positives / (selected + positives.sum())))
    return float(values[best_index - 1 : best_index + 1].mean() if best_index else values[0] - 1)


def get_previous_float(score: np.floating) -> float:
    """Return the largest number below ``score`` in its dtype, to make a threshold inclusive."""
    return float(np.nextafter(score, score.dtype.type(-np.inf)))
