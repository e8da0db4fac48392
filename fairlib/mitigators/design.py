"""Input validation and the design matrix of a fair linear model."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from scipy.sparse import issparse

from fairlib.data.groups import encode_groups
from fairlib.errors import InputError
from fairlib.mitigators.solvers import EPSILON, compute_fraction
from fairlib.models.encoding import check_cardinality, validate_features


class DesignMatrix:
    """Predictors and sensitive attributes as a well-conditioned matrix.

    ``matrix`` holds a column of ones, the standardised attributes (columns ``attributes``), and an
    orthonormal basis of the predictors' residuals on the attributes (columns ``predictors``).
    Constant and collinear predictors add no column.

    Parameters
    ----------
    X : ndarray of shape (n_samples, n_features)
        The encoded predictors.
    S : ndarray of shape (n_samples, n_attributes)
        The encoded sensitive attributes.
    weights : ndarray of shape (n_samples,)
        Sample weights that sum to one.
    decorrelate : bool
        If False, ``matrix`` holds only the ones and a basis of the predictors themselves.
    """

    def __init__(
        self, X: np.ndarray, S: np.ndarray, weights: np.ndarray, *, decorrelate: bool
    ) -> None:
        self.weights = weights
        X, self.x_mean, self.x_scale = _standardise_columns(X, weights)
        self.sensitive, self.s_mean, self.s_scale = _standardise_columns(S, weights)
        regressors = self.sensitive if decorrelate else self.sensitive[:, :0]
        self.attributes = slice(1, 1 + regressors.shape[1])
        self.predictors = slice(self.attributes.stop, None)

        weighted = regressors.T * weights
        inverse = np.linalg.pinv(weighted @ regressors, EPSILON, hermitian=True)
        self.projection = inverse @ (weighted @ X)
        X -= regressors @ self.projection
        variances, eigenvectors = np.linalg.eigh((X.T * weights) @ X)
        is_nonzero = variances > EPSILON
        self.basis = eigenvectors[:, is_nonzero] / np.sqrt(variances[is_nonzero])
        self.matrix = np.column_stack([np.ones(len(X)), regressors, X @ self.basis])

    def compute_variance(self, values: np.ndarray) -> float:
        """Return the weighted variance of ``values``, which has one entry for each row."""
        return float(self.weights @ (values - self.weights @ values) ** 2)

    def decompose_variance(self, coefficients: np.ndarray) -> tuple[float, float]:
        """Return the score's variance due to the attributes, and that due to the predictors."""
        attribute_variance = self.compute_variance(self.sensitive @ coefficients[self.attributes])
        return attribute_variance, float(np.sum(coefficients[self.predictors] ** 2))

    def compute_attribute_share(self, coefficients: np.ndarray) -> float:
        """Return Komiyama's statistical parity: the attributes' share of the score's variance."""
        attribute_variance, predictor_variance = self.decompose_variance(coefficients)
        return compute_fraction(attribute_variance, attribute_variance + predictor_variance)

    def unscale_coefficients(
        self, coefficients: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the intercept and the coefficients of ``S`` and ``X``, in their original units."""
        x_coef = self.basis @ coefficients[self.predictors]
        s_coef = np.zeros(len(self.s_mean))
        s_coef[: len(self.projection)] = coefficients[self.attributes] - self.projection @ x_coef
        x_coef, s_coef = x_coef / self.x_scale, s_coef / self.s_scale
        return float(coefficients[0] - self.x_mean @ x_coef - self.s_mean @ s_coef), s_coef, x_coef


def _standardise_columns(
    columns: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the z-scores, means and scales. A constant column has infinite scale, so it is 0."""
    columns = np.asfortranarray(columns, dtype=float)
    mean = weights @ columns
    is_varying = np.ptp(columns, axis=0) > EPSILON * np.abs(mean)
    centred = columns - mean
    scale = np.where(is_varying, np.sqrt(weights @ centred**2), np.inf)
    return centred / scale, mean, scale


class SensitiveEncoder:
    """Encode sensitive attributes as R's treatment contrasts do.

    A numeric attribute is unchanged. Any other becomes indicators of all its levels but the first.
    Unlike a predictor, an attribute is never imputed, because that would guess a person's group.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.levels: list[pd.Index | None] = []
        self.names = list(table.columns)
        for name, column in table.items():
            if column.nunique() < 2:
                raise InputError(
                    f"The sensitive attribute {name!r} has only one value, so there are no "
                    "groups to compare."
                )
            self.levels.append(
                None if is_numeric_dtype(column) else encode_groups(column).categories
            )

    def transform(self, table: pd.DataFrame) -> np.ndarray:
        if table.shape[1] != len(self.names):
            raise InputError(
                f"sensitive_features must have {len(self.names)} column(s); got {table.shape[1]}."
            )
        if table.columns.is_unique and set(table.columns) == set(self.names):
            table = table[self.names]
        pairs = zip(table.items(), self.levels, strict=True)
        return np.column_stack([_encode_attribute(column, levels) for (_, column), levels in pairs])


def _encode_attribute(column: pd.Series, levels: pd.Index | None) -> np.ndarray:
    subject = f"The sensitive attribute {column.name!r}"
    if levels is None:
        if not is_numeric_dtype(column):
            raise InputError(f"{subject} was numeric in fit; got dtype {column.dtype}.")
        return column.to_numpy(float)
    groups = encode_groups(column)
    indices = levels.get_indexer(groups.categories)
    if indices.min() < 0:
        unseen_group = groups.categories[indices.argmin()]
        raise InputError(f"{subject} has a group that fit did not see: {unseen_group!r}.")
    return (indices[groups.codes][:, None] == np.arange(1, len(levels))).astype(float)


def check_attributes(sensitive_features: Any, row_count: int) -> pd.DataFrame:
    """Return ``sensitive_features`` as a DataFrame of ``row_count`` complete, encodable rows."""
    if sensitive_features is None:
        raise InputError("sensitive_features is required by this model; got None.")
    table = _validate_table(pd.DataFrame(sensitive_features), "sensitive_features")
    if len(table) != row_count:
        raise InputError(
            f"sensitive_features must have X's {row_count:,} rows; got {len(table):,}."
        )
    for name, missing_count in table.isna().sum().items():
        if missing_count:
            raise InputError(
                f"The sensitive attribute {name!r} is missing in {missing_count:,} of "
                f"{row_count:,} rows: supply the values or drop those rows."
            )
    return table


def check_predictors(X: Any) -> pd.DataFrame:
    """Return ``X`` as a dense DataFrame that can be encoded."""
    return _validate_table(pd.DataFrame(validate_features(X.toarray() if issparse(X) else X)), "X")


def _validate_table(table: pd.DataFrame, parameter_name: str) -> pd.DataFrame:
    if table.empty:
        raise InputError(f"{parameter_name} is empty; got shape {table.shape}.")
    table = table.infer_objects()
    for name, column in table.items():
        if not is_numeric_dtype(column):
            check_cardinality(column, parameter_name)
        elif np.isinf(column.to_numpy(float, na_value=0.0)).any():
            raise InputError(f"Column {name!r} of {parameter_name} holds an infinite value.")
    return table
