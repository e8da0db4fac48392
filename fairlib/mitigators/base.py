"""Base classes and mixins that the mitigating estimators share."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, check_consistent_length, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fairlib.data.align import check_aligned, validate_sample_weight
from fairlib.data.groups import encode_groups
from fairlib.models.labels import BinaryClassifier, encode_binary_labels
from fairlib.models.training import TrainingSample, fit_estimator


def compute_default_score(estimator: Any, y_true: Any, y_pred: Any, sample_weight: Any) -> float:
    """Return the accuracy if ``estimator`` is a classifier, and R² otherwise."""
    metric = accuracy_score if is_classifier(estimator) else r2_score
    return float(metric(y_true, y_pred, sample_weight=sample_weight))


class PreprocessedClassifier(MetaEstimatorMixin, BinaryClassifier, BaseEstimator):
    """Fit a clone of ``estimator`` on preprocessed data. Prediction needs no sensitive features."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True}
    needs_group = follows_batch = infers_group = False
    estimator: Any

    def fit(
        self, X: Any, y: Any, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> Self:
        """Preprocess the training data and fit the estimator.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The training features.
        y : array-like of shape (n_samples,)
            The target, with two classes.
        sensitive_features : array-like or DataFrame
            Each row's group. Several columns define intersectional groups.
        sample_weight : array-like of shape (n_samples,), optional
            Frequency weights: a row of weight 3 counts as three rows.
        """
        check_aligned(X=X, y=y, sensitive_features=sensitive_features, sample_weight=sample_weight)
        groups = encode_groups(sensitive_features).codes
        self.classes_, labels = encode_binary_labels(y)
        check_consistent_length(X, labels, groups)
        sample = self._preprocess(
            TrainingSample(X, labels, validate_sample_weight(sample_weight, len(labels))), groups
        )
        self.estimator_ = fit_estimator(
            clone(self.estimator), sample._replace(y=self.classes_[sample.y])
        )
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the fitted estimator's predicted classes for ``X``."""
        return self._call_estimator("predict", X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the fitted estimator's class probabilities for ``X``."""
        return self._call_estimator("predict_proba", X)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the fitted estimator's decision scores for ``X``."""
        return self._call_estimator("decision_function", X)

    @property
    def n_features_in_(self) -> int:
        """The number of features seen in `fit_estimator`."""
        return int(self.estimator_.n_features_in_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _call_estimator(self, method_name: str, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return np.asarray(getattr(self.estimator_, method_name)(X))

    def _preprocess(self, sample: TrainingSample, groups: np.ndarray) -> TrainingSample:
        raise NotImplementedError
