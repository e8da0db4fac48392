"""Encoding of mixed-type tables as numeric arrays."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from fairlib.errors import InputError

# Each level becomes a column, so an identifier would need memory quadratic in the row count.
MAX_LEVELS = 1000


def validate_features(X: Any) -> Any:
    """Return ``X`` as a dense, non-empty DataFrame or two-dimensional array."""
    if issparse(X):
        raise InputError("X must be a dense table, not a sparse one: pass X.toarray().")
    if not isinstance(X, pd.DataFrame):
        # The object dtype keeps the numbers of a list that also holds strings.
        X = np.asarray(X, dtype=object if isinstance(X, list) else None)
    if X.ndim != 2:
        raise InputError(
            f"X must be a table; got shape {X.shape}. Reshape your data to (n_samples, n_features)."
        )
    if 0 in X.shape:
        raise InputError(f"X is empty: it has {X.shape[0]:,} rows and {X.shape[1]:,} features.")
    return X


def check_cardinality(column: pd.Series, parameter_name: str) -> None:
    """Raise `InputError` if a categorical ``column`` has more than `MAX_LEVELS` levels."""
    if (level_count := column.nunique()) > MAX_LEVELS:
        raise InputError(
            f"Column {column.name!r} of {parameter_name} has {level_count:,} different values, too "
            "many for a category: drop it, merge its levels or make it numeric."
        )


def make_encoder(*, scale: bool = True, drop: str | None = None) -> Pipeline:
    """Return an unfitted transformer from a DataFrame or array to floats.

    Numeric columns come first, with missing values imputed by the mean. Categorical columns are
    one-hot encoded: missing is a level of its own, and an unseen level sets no indicator.

    Parameters
    ----------
    scale : bool, default True
        Whether to standardise every column, indicators included.
    drop : {None, "first"}, default None
        "first" drops the first level of each category, for models that need full rank.
    """
    one_hot = OneHotEncoder(drop=drop, handle_unknown="ignore", sparse_output=False)
    replace_na = FunctionTransformer(_without_pandas_na, feature_names_out="one-to-one")
    columns = ColumnTransformer(
        [
            ("numbers", SimpleImputer(keep_empty_features=True), _numeric_columns),
            ("categories", make_pipeline(replace_na, one_hot), _other_columns),
        ],
        verbose_feature_names_out=False,
    )
    return make_pipeline(columns, StandardScaler(copy=False)) if scale else make_pipeline(columns)


def fit_encoder(X: Any, weights: np.ndarray | None, *, scale: bool = True) -> Pipeline:
    """Fit `make_encoder` with weighted means and standard deviations.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n_samples, n_features)
        The training features.
    weights : ndarray of shape (n_samples,) or None
        Frequency weights.
    scale : bool, default True
        Whether to standardise every column.
    """
    X = validate_features(X)
    if weights is None:
        return make_encoder(scale=scale).fit(X)
    columns = make_encoder(scale=False).fit(X)[0]
    numbers = pd.DataFrame(X).loc[:, _numeric_columns(X)].to_numpy(float, na_value=np.nan)
    if numbers.size:  # SimpleImputer takes no sample weights.
        means = np.ma.average(np.ma.masked_invalid(numbers), axis=0, weights=weights)
        columns.named_transformers_["numbers"].statistics_ = np.ma.filled(means, 0)
    if not scale:
        return make_pipeline(columns)
    scaler = StandardScaler(copy=False).fit(columns.transform(X), sample_weight=weights)
    return make_pipeline(columns, scaler)


# Saved pipelines refer to the functions below by name, so they must not be renamed.
def _numeric_columns(X: Any) -> np.ndarray:
    dtypes = pd.DataFrame(X, copy=False).infer_objects().dtypes
    is_numeric = pd.api.types.is_numeric_dtype
    # SimpleImputer rejects Booleans, so they are encoded as categories.
    return np.array([is_numeric(dtype) and dtype.kind != "b" for dtype in dtypes], dtype=bool)


def _without_pandas_na(X: Any) -> Any:
    """Replace ``pd.NA`` by NaN, the only missing category that scikit-learn recognises."""
    if not isinstance(X, pd.DataFrame):
        return X
    return pd.DataFrame(X.to_numpy(object, na_value=np.nan), X.index, X.columns, dtype=object)


def _other_columns(X: Any) -> np.ndarray:
    return ~_numeric_columns(X)
