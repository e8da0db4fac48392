"""Reweighing (Kamiran and Calders 2012)."""

from typing import Any

import numpy as np

from fairlib.data.dataset import compute_cell_sizes
from fairlib.mitigators.base import PreprocessedClassifier
from fairlib.mitigators.stages import PreProcessor
from fairlib.models.training import LabelsAndWeights, TrainingSample
from fairlib.stats.arrays import divide_or_nan


class Reweighing(PreprocessedClassifier):
    """Weigh the training rows so that group and label are independent.

    A row's weight is P(group) P(label) / P(group, label).

    Parameters
    ----------
    estimator : classifier
        Its ``fit`` must take ``sample_weight``. In a pipeline, the last step gets the weights.

    Attributes
    ----------
    estimator_ : classifier
        The fitted copy.
    weights_ : array of shape (rows,)
        Each training row's weight, which includes its ``sample_weight``.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from fairlib import Reweighing
    >>> X, y, sex = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1], list("fffmmm")
    >>> Reweighing(LogisticRegression()).fit(X, y, sensitive_features=sex).weights_
    array([0.75, 0.75, 1.5 , 1.5 , 0.75, 0.75])
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def _preprocess(self, sample: TrainingSample, groups: np.ndarray) -> TrainingSample:
        _, self.weights_ = reweigh_samples(sample.X, sample.y, groups, sample.weights)
        return sample._replace(weights=self.weights_)


def reweigh_samples(
    _X: Any, y: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None
) -> LabelsAndWeights:
    """Return the unchanged labels, and the reweighing factors multiplied by ``weights``."""
    cells = compute_cell_sizes(y, groups, weights=weights)
    expected_cells = np.outer(cells.sum(axis=1), cells.sum(axis=0)) / cells.sum()
    factors = divide_or_nan(expected_cells, cells)[groups, y]
    return y, factors if weights is None else np.where(weights > 0, factors * weights, 0.0)


REWEIGHING = PreProcessor("reweighing", reweigh_samples, weighs=True, revision=1)
