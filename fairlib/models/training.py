"""Training sets, inner folds, and the routing of sample weights to estimators."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import LinAlgWarning
from scipy.sparse import issparse
from sklearn import config_context, get_config
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from fairlib.errors import InputError

INNER_FOLDS = 5
ALL_ROWS = slice(None)
RowIndexer = np.ndarray | slice
LabelsAndWeights = tuple[np.ndarray, np.ndarray | None]


class TrainingSample(NamedTuple):
    """The features, labels and sample weights that are passed to ``fit``."""

    X: Any
    y: np.ndarray
    weights: np.ndarray | None = None


@dataclass(frozen=True)
class TrainingSet:
    """Features and true labels, with what a mitigator does to any subset of them.

    Parameters
    ----------
    preprocess : callable, optional
        Maps row indices to those rows' labels and final weights for fitting, which include
        their sampling weights. Validation always uses the true labels.
    duplicate_ids : array, optional
        From `find_duplicate_ids`, where merging repeats into weights is exact.
    weights : array, optional
        Sampling weights, by which validation counts the rows.
    cluster_ids : array, optional
        Rows with equal codes stay in one inner fold.
    """

    X: Any
    y: np.ndarray
    preprocess: Callable[[RowIndexer], LabelsAndWeights] | None = None
    duplicate_ids: np.ndarray | None = None
    weights: np.ndarray | None = None
    cluster_ids: np.ndarray | None = None

    def get_features(self, rows: RowIndexer) -> Any:
        """Return the features of ``rows``."""
        return take_rows(self.X, rows)

    def get_weights(self, rows: RowIndexer) -> np.ndarray | None:
        """Return the sample weights of ``rows``, or None without weights."""
        return None if self.weights is None else self.weights[rows]

    def build_sample(self, rows: RowIndexer = ALL_ROWS) -> TrainingSample:
        """Return ``rows`` after preprocessing, with duplicates merged into weights."""
        labels, weights = (
            self.preprocess(rows) if self.preprocess else (self.y[rows], self.get_weights(rows))
        )
        if self.duplicate_ids is None:
            return TrainingSample(self.get_features(rows), labels, weights)
        pairs = self.duplicate_ids[rows] * 2 + labels
        _, first_indices, inverse = np.unique(pairs, return_index=True, return_inverse=True)
        kept_rows = np.arange(len(self.y))[rows][first_indices]
        return TrainingSample(
            self.get_features(kept_rows),
            labels[first_indices],
            np.bincount(inverse, weights).astype(float),
        )

    def iterate_folds(self, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and validation indices of each inner fold."""
        return iterate_folds(assign_folds(self.y, INNER_FOLDS, seed, self.cluster_ids))


def assign_folds(
    y: np.ndarray, folds: int, seed: int, cluster_ids: np.ndarray | None
) -> np.ndarray:
    """Return each row's stratified test fold. Rows with equal ``cluster_ids`` share a fold."""
    _, first_indices, cluster_index = np.unique(
        np.arange(len(y)) if cluster_ids is None else cluster_ids,
        return_index=True,
        return_inverse=True,
    )
    if np.bincount(y[first_indices]).max() < folds:
        raise InputError(f"There are {len(first_indices)} people, too few for {folds} folds.")
    cluster_folds = np.empty(len(first_indices), dtype=np.int32)
    splitter = StratifiedKFold(folds, shuffle=True, random_state=seed)
    for fold, (_, test_indices) in enumerate(splitter.split(first_indices, y[first_indices])):
        cluster_folds[test_indices] = fold
    return cluster_folds[cluster_index]


def iterate_folds(fold_index: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the training and test indices of each fold, given each row's ``fold_index``."""
    for fold in range(fold_index.max() + 1):
        yield np.flatnonzero(fold_index != fold), np.flatnonzero(fold_index == fold)


def predict_out_of_fold(
    fit_predict: Callable[[np.ndarray, np.ndarray], np.ndarray],
    folds: Iterable[tuple[np.ndarray, np.ndarray]],
    row_count: int,
) -> np.ndarray:
    """Return each row's prediction from a model that was not trained on it.

    Parameters
    ----------
    fit_predict : callable
        Fits on its first array of row indices, and returns predictions for its second.
    folds : iterable of (array, array)
        The training and test indices of each fold.
    row_count : int
        The number of rows.
    """
    predictions = np.empty(row_count)
    for training_rows, test_rows in folds:
        predictions[test_rows] = fit_predict(training_rows, test_rows)
    return predictions


def take_rows(X: Any, rows: RowIndexer) -> Any:
    """Return ``rows``, by index, of a DataFrame, sparse matrix, array or list."""
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.iloc[rows]
    return (X.tocsr() if issparse(X) else np.asarray(X))[rows]


def find_duplicate_ids(X: np.ndarray) -> np.ndarray | None:
    """Return a code that is equal for duplicate rows, or None unless merging halves the rows.

    Columns of more than 256 values rule it out: XGBoost would bin those by weight.
    """
    row_codes = np.zeros(len(X), dtype=np.int64)
    for column in X.T:
        codes, values = pd.factorize(column)
        row_codes, distinct = pd.factorize(row_codes * len(values) + codes)
        if len(values) > 256 or 2 * len(distinct) > len(X):
            return None
    return row_codes


def fit_estimator(estimator: Any, sample: TrainingSample) -> Any:
    """Fit an estimator, routing any weights to the step that accepts them."""
    fit_parameters = (
        {} if sample.weights is None else {get_sample_weight_parameter(estimator): sample.weights}
    )
    with config_context(enable_metadata_routing=False), suppress_collinearity_warning():
        return estimator.fit(sample.X, sample.y, **fit_parameters)


@contextmanager
def route_sample_weight(
    estimator: Any, weights: np.ndarray | None
) -> Iterator[dict[str, np.ndarray]]:
    """Yield the fit parameters that pass ``weights`` to ``estimator``.

    Metadata routing is used if the estimator requests ``sample_weight``, and else disabled.
    """
    if weights is None or isinstance(estimator, FrozenEstimator):
        yield {}
        return
    is_routed = get_config()["enable_metadata_routing"]
    is_routed = is_routed and bool(
        get_routing_for_object(estimator).consumes("fit", ["sample_weight"])
    )
    with config_context(enable_metadata_routing=is_routed):
        yield {"sample_weight" if is_routed else get_sample_weight_parameter(estimator): weights}


def get_sample_weight_parameter(estimator: Any) -> str:
    """Return the keyword by which ``estimator.fit`` takes weights, or raise `InputError`."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{get_sample_weight_parameter(last)}"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
        return get_sample_weight_parameter(estimator.estimator)
    raise InputError(
        f"{type(estimator).__name__} takes no sample weights, so it can neither be reweighed nor "
        "fit weighted rows. On rows without weights, massaging works with any classifier."
    )


def suppress_collinearity_warning() -> warnings.catch_warnings:
    """Suppress ``LinAlgWarning``: on collinear indicators, Newton's method falls back to L-BFGS."""
    return warnings.catch_warnings(action="ignore", category=LinAlgWarning)
