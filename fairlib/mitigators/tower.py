"""TowerDebias (Mittal and Matloff 2024): average predictions over otherwise similar rows."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fairlib.data.align import check_aligned, validate_sample_weight
from fairlib.errors import InputError, validate_choice
from fairlib.mitigators.base import compute_default_score
from fairlib.mitigators.stages import Batch, PostProcessor
from fairlib.models.neighbours import Neighbours, align_columns, check_k, validate_frame
from fairlib.models.training import route_sample_weight


def tower_debias(X: Any, predictions: Any, X_new: Any = None, *, k: int = 25) -> np.ndarray:
    """Replace a black box's predictions by their mean over the ``k`` most similar rows.

    This estimates what the model predicts on average given ``X`` alone. It removes the direct use
    of a sensitive attribute; whatever proxies in ``X`` carry remains.

    Parameters
    ----------
    X : DataFrame or array of shape (rows, features)
        The reference rows, **without** the sensitive columns. Categories become indicators, a
        missing number becomes its column's mean, and every column is standardised.
    predictions : array of shape (rows,) or (rows, columns)
        The black box's predictions for ``X``, by position: probabilities, for a classifier.
        Several columns, such as several models' predictions, share one search.
    X_new : DataFrame or array, optional
        Rows to predict from their neighbours in ``X``. By default ``X`` itself, each row counting
        among its own neighbours.
    k : int
        The number of neighbours. Rows tied at the k-th distance share the remaining weight, so
        the order of the rows never matters. Distances that agree to nine digits are tied.

    Returns
    -------
    ndarray
        A debiased prediction for each row of ``X_new``, or of ``X``.

    Examples
    --------
    >>> from fairlib import tower_debias
    >>> incomes = [[20], [20], [50], [50]]
    >>> tower_debias(incomes, [0.1, 0.3, 0.6, 0.8], k=2)
    array([0.2, 0.2, 0.7, 0.7])
    >>> tower_debias(incomes, [0.1, 0.3, 0.6, 0.8], [[45]], k=2)
    array([0.7])
    """
    check_aligned(X=X, predictions=predictions)
    X = validate_frame(X)
    try:
        values = np.atleast_1d(np.asarray(predictions, dtype=float))
    except (TypeError, ValueError) as error:
        raise InputError("The predictions must be numbers, such as probabilities.") from error
    if len(values) != len(X):
        raise InputError(f"There are {len(values):,} predictions for {len(X):,} rows.")
    if invalid_count := np.count_nonzero(~np.isfinite(values)):
        raise InputError(f"{invalid_count:,} of the predictions are missing or infinite.")
    return Neighbours(X, X_new, k=k).compute_means(values, [k])[0]


class TowerDebias(MetaEstimatorMixin, BaseEstimator):
    """A regressor or classifier whose predictions pass through `tower_debias`.

    Parameters
    ----------
    estimator : estimator
        A regressor, or a classifier with ``predict_proba``. It sees every column of ``X``. Wrap a
        model that is already fitted in scikit-learn's ``FrozenEstimator``.
    sensitive : list of str or int
        The sensitive columns of ``X``, by name, or by position in an array.
    k : int
        The number of neighbours.
    neighbours : {"training", "batch"}
        Where neighbours come from. With "training", a row's prediction depends neither on its own
        sensitive values nor on the rows predicted with it. With "batch" they come from the rows
        being predicted, each row included, so a batch needs at least ``k`` rows.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LinearRegression
    >>> from fairlib import TowerDebias
    >>> X = pd.DataFrame({"years": [1, 1, 9, 9], "male": [0, 1, 0, 1]})
    >>> model = TowerDebias(LinearRegression(), sensitive=["male"], k=2).fit(X, [30, 34, 50, 54])
    >>> model.predict(X).round(1)
    array([32., 32., 52., 52.])
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": True}
    __metadata_request__score = __metadata_request__fit
    needs_group = infers_group = False

    def __init__(
        self,
        estimator: Any,
        *,
        sensitive: Sequence[str | int] | str | int,
        k: int = 25,
        neighbours: str = "training",
    ) -> None:
        self.estimator = estimator
        self.sensitive = sensitive
        self.k = k
        self.neighbours = neighbours

    @property
    def follows_batch(self) -> bool:
        """Whether a row's prediction depends on the rows that are predicted with it."""
        return self.neighbours == "batch"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_parameters: Any) -> Self:
        """Fit the estimator and store its predictions for the training rows.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), optional
            Passed to the estimator. Every row counts as one neighbour.
        **fit_parameters
            Passed to the estimator's ``fit``.
        """
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        validate_choice(self.neighbours, ["training", "batch"], "source of neighbours")
        if is_classifier(self) and not hasattr(self.estimator, "predict_proba"):
            raise InputError("TowerDebias averages probabilities, but the classifier gives none.")
        frame = validate_frame(X)
        sensitive = np.atleast_1d(np.asarray(self.sensitive, dtype=object)).tolist()
        if not sensitive:
            raise InputError("sensitive must name at least one column of X; got none.")
        if missing_columns := [name for name in sensitive if name not in frame.columns]:
            raise InputError(f"The sensitive column {missing_columns[0]!r} is not in X.")
        reference = frame.drop(columns=sensitive)
        if reference.empty:
            raise InputError(f"Every column of X is in sensitive={sensitive!r}; none is left.")
        if self.neighbours == "training":
            check_k(self.k, len(reference))
        with route_sample_weight(
            self.estimator, validate_sample_weight(sample_weight, len(frame))
        ) as weight_parameters:
            self.estimator_ = clone(self.estimator).fit(X, y, **fit_parameters, **weight_parameters)
        self.n_features_in_, self.columns_ = frame.shape[1], frame.columns
        self.reference_, self.predictions_ = reference, self._predict_unmitigated(X)
        if is_classifier(self):
            self.classes_ = self.estimator_.classes_
        return self

    @available_if(is_classifier)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the debiased class probabilities for ``X``."""
        return self._predict_debiased(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return the debiased prediction for ``X``, or its most probable class."""
        debiased = self._predict_debiased(X)
        return self.classes_[debiased.argmax(axis=1)] if is_classifier(self) else debiased

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row in the score.
        """
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        return compute_default_score(self, y, self.predict(X), sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = get_tags(self.estimator)
        tags.input_tags.sparse = tags.array_api_support = False
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        return tags

    def _predict_unmitigated(self, X: Any) -> np.ndarray:
        model = self.estimator_
        return model.predict_proba(X) if is_classifier(self) else model.predict(X)

    def _predict_debiased(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "estimator_")
        features = align_columns(X, self.columns_, needed=self.reference_.columns)
        if self.neighbours == "training":
            return tower_debias(self.reference_, self.predictions_, features, k=self.k)
        return tower_debias(features, self._predict_unmitigated(X), k=self.k)


def _debias_within_batch(_reference: Batch, batch: Batch, _seed: int) -> np.ndarray:
    """A batch supplies its own neighbours, as in `fairlib debias`."""
    return tower_debias(batch.features, batch.scores)


def _debias_from_reference(reference: Batch, batch: Batch, _seed: int) -> np.ndarray:
    return tower_debias(reference.features, reference.scores, batch.features)


TOWER = PostProcessor.from_rescorer(
    "tower", _debias_within_batch, rescore_from_reference=_debias_from_reference, revision=1
)
