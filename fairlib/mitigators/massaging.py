"""Massaging (Kamiran and Calders 2012)."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

from fairlib.data.dataset import compute_cell_sizes
from fairlib.mitigators.base import PreprocessedClassifier
from fairlib.mitigators.stages import PreProcessor
from fairlib.models.classifiers import build_logistic_regression
from fairlib.models.encoding import fit_encoder, validate_features
from fairlib.models.training import LabelsAndWeights, TrainingSample, fit_estimator, take_rows


class Massaging(PreprocessedClassifier):
    """Flip borderline training labels until every group has the overall positive rate.

    A group above that rate loses its lowest-ranked positives, and a group below it gains its
    highest-ranked negatives. Of rows with equal rank, the earlier is flipped first. With
    ``sample_weight``, a row whose weight is only partly flipped is split into two rows.

    Parameters
    ----------
    estimator : classifier
        It is fitted on the changed labels.
    ranker : classifier, optional
        Ranks the rows. By default, a logistic regression on standardised features.

    Attributes
    ----------
    estimator_ : classifier
        The fitted copy.
    flipped_ : array of bool
        The training rows whose label was changed, for all of their weight or a part.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from fairlib import Massaging
    >>> X, y = [[row] for row in range(8)], [0, 0, 0, 1, 0, 1, 1, 1]
    >>> model = Massaging(LogisticRegression()).fit(X, y, sensitive_features=list("ffffmmmm"))
    >>> model.flipped_.nonzero()[0]
    array([2, 5])
    """

    def __init__(self, estimator: Any, *, ranker: Any = None) -> None:
        self.estimator = estimator
        self.ranker = ranker

    def _preprocess(self, sample: TrainingSample, groups: np.ndarray) -> TrainingSample:
        X, y, weights = sample
        ranker_features = _standardise_features(X, weights) if self.ranker is None else X
        flipped_weight = _compute_flipped_weight(
            TrainingSample(ranker_features, y, weights), groups, self.ranker
        )
        self.flipped_ = flipped_weight > 0
        labels = y ^ self.flipped_
        if weights is None:
            return TrainingSample(X, labels)
        split = np.flatnonzero(self.flipped_ & (flipped_weight < weights))
        return TrainingSample(
            take_rows(X, np.r_[np.arange(len(y)), split]),
            np.r_[labels, y[split]],
            np.r_[
                np.where(self.flipped_, flipped_weight, weights), (weights - flipped_weight)[split]
            ],
        )


def massage_labels(
    X: Any,
    y: np.ndarray,
    groups: np.ndarray,
    ranker: Any = None,
    weights: np.ndarray | None = None,
) -> LabelsAndWeights:
    """Return the massaged labels and the unchanged ``weights``.

    The default ``ranker`` expects standardised ``X``. Unlike `Massaging`, this never splits a row:
    a group's last row is flipped if at least half of its weight would be.
    """
    flipped_weight = _compute_flipped_weight(TrainingSample(X, y, weights), groups, ranker)
    flipped = (
        flipped_weight > 0
        if weights is None
        else (flipped_weight > 0) & (2 * flipped_weight >= weights)
    )
    return y ^ flipped, weights


def _compute_flipped_weight(sample: TrainingSample, groups: np.ndarray, ranker: Any) -> np.ndarray:
    """Return the part of each row's weight whose label is flipped."""
    X, y, weights = sample
    model = fit_estimator(build_logistic_regression() if ranker is None else clone(ranker), sample)
    # Log-odds keep apart the rows whose probabilities would round to 0 or 1.
    has_margin = hasattr(model, "decision_function")
    ranks = model.decision_function(X) if has_margin else model.predict_proba(X)[:, 1]
    weights = np.ones(len(y)) if weights is None else weights
    cells = compute_cell_sizes(y, groups, weights=weights)
    # Divided last, so that equal rates with integer weights give exactly zero flips.
    excesses = (cells[:, 1] * cells.sum() - cells.sum(axis=1) * cells[:, 1].sum()) / cells.sum()
    excesses[np.abs(excesses) < 1e-14 * cells.sum()] = 0
    has_integer_weights = not np.any(weights % 1)
    flipped_weight = np.zeros(len(y))
    for group, excess in enumerate(excesses):
        amount, old_label = (
            np.ceil(abs(excess)) if has_integer_weights else abs(excess),
            int(excess > 0),
        )
        eligible = np.flatnonzero((groups == group) & (y == old_label))
        order = eligible[
            np.argsort(ranks[eligible] if old_label else -ranks[eligible], kind="stable")
        ]
        preceding_weight = np.cumsum(weights[order]) - weights[order]
        flipped_weight[order] = np.clip(amount - preceding_weight, 0, weights[order])
    return flipped_weight


def _standardise_features(X: Any, weights: np.ndarray | None) -> Any:
    if issparse(X):  # Centring would make it dense; the ranker's intercept is equivalent.
        return StandardScaler(with_mean=False).fit(X, sample_weight=weights).transform(X)
    return fit_encoder(X, weights).transform(validate_features(X))


MASSAGING = PreProcessor("massaging", massage_labels, revision=1)
