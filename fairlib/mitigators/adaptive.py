"""Adaptive parity: a barycentre mapping of scores that can follow new, unlabelled data."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d

from fairlib.data.align import check_aligned, validate_sample_weight
from fairlib.data.groups import encode_groups
from fairlib.errors import InputError, validate_integer
from fairlib.mitigators.barycentre import (
    SMALL_BATCH_SIZE,
    ParityMap,
    generate_offset,
    make_reweighted_transform,
    transform_without_warning,
)
from fairlib.mitigators.base import compute_default_score
from fairlib.mitigators.stages import Batch, PostProcessor
from fairlib.models.labels import encode_binary_labels
from fairlib.models.scoring import (
    estimate_out_of_sample_scores,
    get_positive_scores,
    get_scoring_method,
)
from fairlib.models.training import route_sample_weight


def _require_scoring_method(method: str) -> Any:
    return available_if(lambda self: get_scoring_method(self.estimator) == method)


class AdaptiveParity(MetaEstimatorMixin, BaseEstimator):
    """Equalise the distribution of a model's scores across groups, and keep it so as data change.

    It needs each row's group when it predicts, which is unlawful in some settings. Where base
    rates differ, equal selection rates come at the price of unequal error rates.

    Parameters
    ----------
    estimator : estimator
        A regressor, or a binary classifier with ``predict_proba`` or ``decision_function``. Wrap
        a model that is already fitted in scikit-learn's ``FrozenEstimator``.
    threshold : float, optional
        Mapped scores from this one up are predicted positive. By default those above 0.5 are, or
        above 0 for a classifier without probabilities, as in scikit-learn.
    cv : int, splitter or None, default 5
        `fit` learns the mapping from out-of-fold scores, because a flexible model scores its own
        training rows unlike new ones. None uses the training scores, and fits only once.
    strength : float, default 1.0
        0 leaves the scores alone, and 1 gives full parity.
    ties : {"split", "keep"}, default "split"
        Whether tied scores are spread over their ranks or remain equal.
    min_rows : int, default 20
        The minimum group size from which a distribution is estimated.
    memory : int, default 10000
        The number of newer rows after which pooled adaptation discards a batch.
    random_state : int, default 0
        The seed of the folds and of tie-breaking.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> from fairlib import AdaptiveParity
    >>> rng = np.random.default_rng(0)
    >>> group, X = np.repeat([0, 1], 100), rng.normal(size=(200, 1))
    >>> model = AdaptiveParity(LinearRegression()).fit(X, X[:, 0], sensitive_features=group)
    >>> X_new = X + 3 * group[:, None]  # one group's features move
    >>> model = model.adapt(X_new, sensitive_features=group)
    >>> scores = model.predict(X_new, sensitive_features=group)
    >>> round(float(abs(scores[group == 1].mean() - scores[group == 0].mean())), 6)
    0.0
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {
        "sensitive_features": True,
        "sample_weight": True,
    }
    __metadata_request__predict = __metadata_request__score = __metadata_request__fit
    __metadata_request__predict_proba = __metadata_request__fit
    __metadata_request__decision_function = __metadata_request__fit
    needs_group = follows_batch = True
    infers_group = False

    def __init__(
        self,
        estimator: Any,
        *,
        strength: float = 1.0,
        threshold: float | None = None,
        cv: Any = 5,
        ties: str = "split",
        min_rows: int = 20,
        memory: int = 10_000,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.strength = strength
        self.threshold = threshold
        self.cv = cv
        self.ties = ties
        self.min_rows = min_rows
        self.memory = memory
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        **fit_parameters: Any,
    ) -> Self:
        """Fit the estimator and the mapping of its scores.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            The target.
        sensitive_features : array-like or DataFrame
            Each row's group. Several columns define intersectional groups.
        sample_weight : array-like of shape (n_samples,), optional
            Frequency weights, for both the estimator and the mapping.
        **fit_parameters
            Passed to the estimator's ``fit``.
        """
        check_aligned(X=X, y=y, sensitive_features=sensitive_features, sample_weight=sample_weight)
        groups, method = encode_groups(sensitive_features), get_scoring_method(self.estimator)
        if is_classifier(self):
            encode_binary_labels(y)
        else:
            y = column_or_1d(y, warn=True)
        if len(groups.categories) < 2:
            raise InputError("sensitive_features must have at least two groups; got one.")
        weights = validate_sample_weight(sample_weight, len(groups))
        if is_classifier(self) and method == "predict":
            raise InputError("AdaptiveParity needs a classifier that gives scores.")
        mapping = ParityMap(
            strength=self.strength,
            ties=self.ties,
            min_rows=self.min_rows,
            memory=self.memory,
            random_state=self.random_state,
        )
        with route_sample_weight(self.estimator, weights) as weight_parameters:
            parameters = fit_parameters | weight_parameters
            self.estimator_ = clone(self.estimator).fit(X, y, **parameters)
            scores = self._predict_scores(X)
            if self.cv is not None and not isinstance(self.estimator, FrozenEstimator):
                scores = estimate_out_of_sample_scores(
                    scores, self._predict_out_of_fold(X, y, parameters)
                )
        if weights is None:  # they may have been addressed to a step of a pipeline
            step_weights = (v for key, v in parameters.items() if key.endswith("__sample_weight"))
            weights = validate_sample_weight(next(step_weights, None), len(groups))
        self.mapping_ = mapping.fit(scores, groups, weights)
        effective_count = len(scores) if weights is None else max(len(scores), weights.sum())
        self.rows_differ_ = len(np.unique(_hash_rows(X))) >= 0.99 * effective_count
        for name in ("classes_", "n_features_in_", "feature_names_in_"):
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    def adapt(
        self, X: Any, *, sensitive_features: Any, sample_weight: Any = None, pool: bool = False
    ) -> Self:
        """Refit the mapping, but not the estimator, on an unlabelled batch.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The features.
        sensitive_features : array-like or DataFrame
            Each row's group. Several columns define intersectional groups.
        sample_weight : array-like of shape (n_samples,), optional
            Frequency weights.
        pool : bool, default False
            False gives parity on this batch. True suits predictions for later rows: it pools
            recent batches and shrinks their distribution towards the training distribution.
        """
        check_aligned(X=X, sensitive_features=sensitive_features, sample_weight=sample_weight)
        scores = self._predict_scores(X)
        self.mapping_.adapt(scores, sensitive_features, sample_weight, pool=pool)
        return self

    @_require_scoring_method("predict_proba")
    def predict_proba(
        self, X: Any, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> np.ndarray:
        """Return the mapped class probabilities, which are not calibrated within a group.

        The parameters are those of `predict`.
        """
        mapped = self._predict_mapped(X, sensitive_features, sample_weight)
        return np.column_stack([1 - mapped, mapped])

    @_require_scoring_method("decision_function")
    def decision_function(
        self, X: Any, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> np.ndarray:
        """Return the mapped decision scores. The parameters are those of `predict`."""
        return self._predict_mapped(X, sensitive_features, sample_weight)

    def predict(
        self, X: Any, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> np.ndarray:
        """Return the mapped prediction, or the class that the mapped score selects.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The features.
        sensitive_features : array-like or DataFrame
            Each row's group. Several columns define intersectional groups.
        sample_weight : array-like of shape (n_samples,), optional
            Affects only tied scores, which are split by weight.
        """
        mapped = self._predict_mapped(X, sensitive_features, sample_weight)
        if not is_classifier(self):
            return mapped
        if self.threshold is None:
            selected = mapped > (0.5 if hasattr(self, "predict_proba") else 0)
        else:
            selected = mapped >= self.threshold
        return self.estimator_.classes_[selected.astype(int)]

    def score(
        self, X: Any, y: Any, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            The target.
        sensitive_features : array-like or DataFrame
            Each row's group. Several columns define intersectional groups.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row in the score.
        """
        check_aligned(X=X, y=y)
        predicted = self.predict(
            X, sensitive_features=sensitive_features, sample_weight=sample_weight
        )
        return compute_default_score(self, y, predicted, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = get_tags(self.estimator)
        tags.target_tags.multi_output = tags.array_api_support = False
        if tags.classifier_tags:
            tags.classifier_tags.multi_class = tags.classifier_tags.multi_label = False
        return tags

    def _predict_out_of_fold(self, X: Any, y: Any, parameters: dict[str, Any]) -> np.ndarray:
        folds = self.cv
        if isinstance(folds, Real | str):
            splitter = StratifiedKFold if is_classifier(self) else KFold
            count = validate_integer(folds, "cv", minimum=2)
            folds = splitter(count, shuffle=True, random_state=self.random_state)
        method = get_scoring_method(self.estimator)
        return get_positive_scores(
            cross_val_predict(self.estimator, X, y, cv=folds, method=method, params=parameters)
        )

    def _predict_scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "estimator_")
        return get_positive_scores(getattr(self.estimator_, get_scoring_method(self.estimator_))(X))

    def _predict_mapped(self, X: Any, sensitive_features: Any, sample_weight: Any) -> np.ndarray:
        scores = self._predict_scores(X)
        if sensitive_features is None:
            raise InputError(
                "sensitive_features is required: give each row's group. In a search or a "
                "cross-validation, score with fairlib.scorer_with_groups."
            )
        check_aligned(X=X, sensitive_features=sensitive_features, sample_weight=sample_weight)
        # If rows are unique, their hash seeds the offset, so a row always gets one decision.
        by_features = len(scores) < SMALL_BATCH_SIZE and self.rows_differ_
        offset = generate_offset(_hash_rows(X), self.random_state) if by_features else None
        return self.mapping_.transform(scores, sensitive_features, sample_weight, offset=offset)


def _hash_rows(X: Any) -> np.ndarray:
    if issparse(X):
        X = X @ np.random.default_rng(0).random(X.shape[1])
    if not isinstance(X, pd.DataFrame):
        values = np.asarray(X)
        X = pd.DataFrame(values.reshape(len(values), -1))
    return pd.util.hash_pandas_object(X, index=False).to_numpy()


def _fit_mapping(reference: Batch, seed: int) -> ParityMap:
    return ParityMap(random_state=seed).fit(reference.scores, reference.groups, reference.weights)


def _transform_adapted(reference: Batch, batch: Batch, seed: int) -> np.ndarray:
    """Return the scores of ``batch`` under a mapping adapted on that batch."""
    rows = batch.scores, batch.groups, batch.weights
    return transform_without_warning(_fit_mapping(reference, seed).adapt(*rows), *rows)


def _make_reweighted_rescorer(
    reference: Batch, batch: Batch, seed: int
) -> Callable[[np.ndarray], np.ndarray]:
    rows = batch.scores, batch.groups, batch.weights
    return make_reweighted_transform(_fit_mapping(reference, seed).adapt(*rows), *rows)


def _transform_unadapted(reference: Batch, batch: Batch, seed: int) -> np.ndarray:
    rows = batch.scores, batch.groups, batch.weights
    return transform_without_warning(_fit_mapping(reference, seed), *rows, offset=0.5)


ADAPTIVE = PostProcessor.from_rescorer(
    "adaptive",
    _transform_adapted,
    rescore_from_reference=_transform_unadapted,
    revision=1,
    needs_group=AdaptiveParity.needs_group,
    make_reweighted_rescorer=_make_reweighted_rescorer,
    uses_features=False,
)
