"""Base classes of the fair linear models: encoding, standardisation and prediction."""

import warnings
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, validate_data

from fairlib.data.align import check_aligned, validate_sample_weight
from fairlib.errors import InputError
from fairlib.mitigators.base import compute_default_score
from fairlib.mitigators.design import (
    DesignMatrix,
    SensitiveEncoder,
    check_attributes,
    check_predictors,
)
from fairlib.mitigators.outliers import fit_without_outliers
from fairlib.mitigators.solvers import BOUND_TOLERANCE, EPSILON, LogisticLoss, Loss, SquaredLoss
from fairlib.models.encoding import fit_encoder
from fairlib.models.labels import BinaryClassifier, encode_binary_labels


class BoundWarning(UserWarning):
    """A bound on unfairness is infeasible, or is met only by a constant predictor."""


class FairLinearModel(BaseEstimator):
    """A linear model whose unfairness on the training rows is at most ``unfairness``.

    A subclass implements ``_solve_coefficients`` and ``_measure_unfairness``. `FairRegressor` or
    `FairClassifier` supplies the loss and the encoding of the target.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True}
    __metadata_request__predict = __metadata_request__score = __metadata_request__fit
    __metadata_request__predict_proba = __metadata_request__fit
    __metadata_request__decision_function = __metadata_request__fit

    needs_group: ClassVar[bool] = True
    follows_batch = infers_group = False
    _loss_class: ClassVar[type[Loss]]

    encoder_: Pipeline
    sensitive_encoder_: SensitiveEncoder

    def __init__(self, *, unfairness: float = 0.1) -> None:
        self.unfairness = unfairness

    def fit(
        self, X: Any, y: Any, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> Self:
        """Fit the model subject to the bound, or issue a `BoundWarning` that states the cause.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The predictors, numeric or categorical.
        y : array-like of shape (n_samples,)
            The target.
        sensitive_features : array-like or DataFrame
            One column for each sensitive attribute.
        sample_weight : array-like of shape (n_samples,), optional
            Frequency weights, which apply to both the loss and the bound.
        """
        bound = self.unfairness
        if isinstance(bound, bool) or not isinstance(bound, Real) or not 0 <= float(bound) <= 1:
            raise InputError(f"unfairness must be a number from 0 to 1; got {bound!r}.")
        check_aligned(X=X, y=y, sensitive_features=sensitive_features, sample_weight=sample_weight)
        table = self._validate_predictors(X, reset=True)
        y = _validate_target(y, len(table))
        attributes = check_attributes(sensitive_features, len(table))
        weights = validate_sample_weight(sample_weight, len(table))
        is_used = np.ones(len(table), dtype=bool) if weights is None else weights > 0
        if weights is not None:
            table, y, attributes = table[is_used], y[is_used], attributes[is_used]
            weights = weights[is_used]
        self.encoder_ = fit_encoder(table, weights, scale=False)
        weights = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        target, y_offset, y_scale = self._encode_target(y, weights)
        self.sensitive_encoder_ = SensitiveEncoder(attributes)
        X, S = self.encoder_.transform(table), self.sensitive_encoder_.transform(attributes)
        self.outliers_ = np.zeros_like(is_used)
        self.outliers_[is_used] = self._fit_encoded(X, S, target, weights, y_scale)
        self.intercept_ += y_offset

        self.bound_met_ = self.unfairness_ <= bound + BOUND_TOLERANCE
        if not self.bound_met_:
            message = (
                f"unfairness={bound} cannot be met on these data: with zero coefficients for the "
                f"sensitive attributes it is still {self.unfairness_:.3g}. That fit is kept."
            )
            warnings.warn(message, BoundWarning, stacklevel=2)
        elif not (self.coef_.any() or self.sensitive_coef_.any()) and np.ptp(target) > 0:
            message = (
                f"The model is constant at unfairness={bound}: the predictors are uninformative "
                "or too strongly correlated with the sensitive attributes."
            )
            warnings.warn(message, BoundWarning, stacklevel=2)
        return self

    def predict(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """Predict the target.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The predictors.
        sensitive_features : array-like or DataFrame, optional
            The sensitive attributes. Required if ``needs_group`` is True, and otherwise ignored.
        """
        return self._compute_linear_score(X, sensitive_features)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The predictors.
        y : array-like of shape (n_samples,)
            The true target.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row in the score.
        sensitive_features : array-like or DataFrame, optional
            As for `predict`.
        """
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        y_pred = self.predict(X, sensitive_features=sensitive_features)
        return compute_default_score(self, y, y_pred, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def _fit_encoded(
        self, X: np.ndarray, S: np.ndarray, y: np.ndarray, weights: np.ndarray, y_scale: float
    ) -> np.ndarray:
        """Set the coefficients and ``unfairness_``, and return the mask of excluded rows."""
        design = DesignMatrix(X, S, weights, decorrelate=self.needs_group)
        loss = self._loss_class(design.matrix, y, weights)
        coefficients = self._solve_coefficients(design, loss, y, y_scale)
        if design.compute_variance(design.matrix @ coefficients) <= 2 * EPSILON:
            coefficients[1:] = 0
        self.unfairness_ = self._measure_unfairness(design, loss, y, coefficients)
        unscaled = design.unscale_coefficients(coefficients * y_scale)
        self.intercept_, self.sensitive_coef_, self.coef_ = unscaled
        return np.zeros(len(y), dtype=bool)

    def _compute_linear_score(self, X: Any, sensitive_features: Any) -> np.ndarray:
        check_is_fitted(self, "coef_")
        table = self._validate_predictors(X, reset=False)
        try:
            score = self.intercept_ + self.encoder_.transform(table) @ self.coef_
        except (TypeError, ValueError) as error:
            raise InputError(f"X's column types differ from those seen in fit: {error}") from error
        if self.needs_group:
            check_aligned(X=X, sensitive_features=sensitive_features)
            attributes = check_attributes(sensitive_features, len(table))
            score += self.sensitive_encoder_.transform(attributes) @ self.sensitive_coef_
        return score

    def _validate_predictors(self, X: Any, *, reset: bool) -> pd.DataFrame:
        table = check_predictors(X)
        try:
            return validate_data(self, table, reset=reset, skip_check_array=True)
        except (TypeError, ValueError) as error:
            raise InputError(" ".join(str(error).split())) from error

    def _encode_target(self, y: pd.Series, weights: np.ndarray) -> tuple[np.ndarray, float, float]:
        """Return the values to fit, and the offset and scale that map a score back to ``y``."""
        raise NotImplementedError

    def _solve_coefficients(
        self, design: DesignMatrix, loss: Loss, y: np.ndarray, y_scale: float
    ) -> np.ndarray:
        raise NotImplementedError

    def _measure_unfairness(
        self, design: DesignMatrix, loss: Loss, y: np.ndarray, coefficients: np.ndarray
    ) -> float:
        """Return Komiyama's statistical parity, unless a subclass has another definition."""
        return design.compute_attribute_share(coefficients)


class FairRegressor(RegressorMixin, FairLinearModel):
    """Least squares on a standardised target."""

    _loss_class = SquaredLoss
    score = FairLinearModel.score  # The mixin's takes no sensitive features.

    def _encode_target(self, y: pd.Series, weights: np.ndarray) -> tuple[np.ndarray, float, float]:
        values = pd.to_numeric(y, errors="coerce").to_numpy(float)
        if not np.isfinite(values).all():
            example = y[~np.isfinite(values)].tolist()[0]
            raise InputError(f"y must hold finite numbers for regression; got {example!r}.")
        if not np.ptp(values):
            return np.zeros(len(values)), values[0], 1.0
        mean = weights @ values
        scale = np.sqrt(weights @ (values - mean) ** 2)
        return (values - mean) / scale, mean, scale


class FairClassifier(BinaryClassifier, FairLinearModel):
    """Binary logistic regression that excludes outliers if they conceal a disparity."""

    _loss_class = LogisticLoss
    score = FairLinearModel.score  # The mixin's takes no sensitive features.

    def decision_function(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """Return the log-odds of ``classes_[1]``. The parameters are those of `predict`."""
        return self._compute_linear_score(X, sensitive_features)

    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """Return the probability of each of ``classes_``. The parameters are those of `predict`."""
        return expit(np.outer(self._compute_linear_score(X, sensitive_features), [-1, 1]))

    def predict(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """Predict the more probable class.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The predictors.
        sensitive_features : array-like or DataFrame, optional
            The sensitive attributes. Required if ``needs_group`` is True, and otherwise ignored.
        """
        is_positive = self._compute_linear_score(X, sensitive_features) > 0
        return self.classes_[is_positive.astype(int)]

    def _encode_target(self, y: pd.Series, weights: np.ndarray) -> tuple[np.ndarray, float, float]:
        self.classes_, labels = encode_binary_labels(y)
        return labels.astype(float), 0.0, 1.0

    def _fit_encoded(
        self, X: np.ndarray, S: np.ndarray, y: np.ndarray, weights: np.ndarray, y_scale: float
    ) -> np.ndarray:
        fit_encoded = super()._fit_encoded
        if self.unfairness == 1:
            return fit_encoded(X, S, y, weights, y_scale)

        def fit_rows(rows: np.ndarray) -> np.ndarray:
            fit_encoded(X[rows], S[rows], y[rows], weights[rows] / weights[rows].sum(), y_scale)
            return self.intercept_ + X @ self.coef_ + S @ self.sensitive_coef_

        design = DesignMatrix(X, S, weights, decorrelate=self.needs_group)
        score = design.matrix @ LogisticLoss(design.matrix, y, weights).minimise()
        return fit_without_outliers(fit_rows, score, design.sensitive, y.astype(int), weights)


def _validate_target(y: Any, row_count: int) -> pd.Series:
    if y is None:
        raise InputError("Fitting requires y to be passed, but the target y is None.")
    values = y if isinstance(y, pd.Series | pd.DataFrame | list) else np.asarray(y)
    if (shape := np.shape(values)) not in [(row_count,), (row_count, 1)]:
        raise InputError(f"y must be one column of {row_count:,} rows, like X; got shape {shape}.")
    column = pd.DataFrame(values).iloc[:, 0]
    if missing_count := column.isna().sum():
        raise InputError(
            f"y is missing in {missing_count:,} of {row_count:,} rows: drop those rows."
        )
    return column
