"""Correlation of predictions with sensitive attributes: Kendall's tau-b and Pearson's r."""

from typing import Any

import numpy as np
import pandas as pd

from fairlib.data.align import check_aligned, validate_sample_weight
from fairlib.errors import InputError
from fairlib.stats.correlation import compute_tau_b, standardize_vectors


def encode_attributes(sensitive_features: Any) -> pd.DataFrame:
    """Encode sensitive attributes: numeric columns unchanged, and categories as indicators.

    An attribute with two values gives one indicator, as the other would only flip the sign.

    Parameters
    ----------
    sensitive_features : array-like or DataFrame
        An attribute whose numbers are category codes must have a categorical dtype.

    Examples
    --------
    >>> features = pd.DataFrame({"sex": list("fmf"), "age": [30, 41, 52], "race": list("abc")})
    >>> list(encode_attributes(features))
    ['sex', 'age', 'race: a', 'race: b', 'race: c']
    """
    if np.ndim(sensitive_features) == 1:
        name = getattr(sensitive_features, "name", None)
        sensitive_features = pd.Series(sensitive_features, name="group" if name is None else name)
    columns = {}
    for name, values in pd.DataFrame(sensitive_features).reset_index(drop=True).items():
        if missing_count := values.isna().sum():
            raise InputError(f"sensitive_features[{name!r}] is missing in {missing_count} rows.")
        codes, levels = pd.factorize(values, sort=True)
        if len(levels) < 2:
            raise InputError(f"sensitive_features[{name!r}] has only one level: {levels.tolist()}.")
        if len(levels) == 2:
            columns[str(name)] = codes == 1
        elif pd.api.types.is_numeric_dtype(values):
            columns[str(name)] = values.to_numpy(dtype=float)
        else:
            columns |= {f"{name}: {level}": codes == code for code, level in enumerate(levels)}
    return pd.DataFrame(columns)


def compute_kendall_tau(
    predictions: Any, attributes: pd.DataFrame, sample_weight: Any = None
) -> np.ndarray:
    """Return the signed tau-b with each attribute, as an array [..., column].

    Tau is NaN if the predictions or the attribute are constant.

    Parameters
    ----------
    predictions : array-like [..., row]
    attributes : DataFrame [row, column]
        The result of `encode_attributes`.
    sample_weight : array-like [row], optional
        Frequency weights. Their scale has no effect.

    Examples
    --------
    >>> compute_kendall_tau([0.1, 0.2, 0.3, 0.4], encode_attributes(list("aabb"))).round(3)
    array([0.816])
    """
    predictions, weights = _validate_predictions(predictions, attributes, sample_weight)
    columns = [column.to_numpy() for _, column in attributes.items()]
    return np.apply_along_axis(compute_tau_b, -1, predictions, columns, weights)


def compute_pearson_r(
    predictions: Any, attributes: pd.DataFrame, sample_weight: Any = None
) -> np.ndarray:
    """Return the signed Pearson correlation with each attribute, as an array [..., column].

    Parameters
    ----------
    predictions : array-like [..., row]
    attributes : DataFrame [row, column]
        The result of `encode_attributes`.
    sample_weight : array-like [row], optional
        Frequency weights. Their scale has no effect.

    Examples
    --------
    >>> compute_pearson_r([0.1, 0.2, 0.3, 0.4], encode_attributes(list("aabb"))).round(3)
    array([0.894])
    """
    predictions, weights = _validate_predictions(predictions, attributes, sample_weight)
    columns = attributes.to_numpy(dtype=float).T
    return standardize_vectors(predictions, weights) @ standardize_vectors(columns, weights).T


def compute_permutation_taus(
    predictions: Any,
    attributes: pd.DataFrame,
    sample_weight: Any = None,
    *,
    cluster_ids: np.ndarray | None = None,
    permutation_count: int = 100,
    seed: int = 0,
) -> np.ndarray:
    """Return the null distribution of the absolute tau, as an array [permutation, column].

    Its mean over permutations is each column's noise floor. The noise floor of the largest tau is
    the mean of the permutations' maxima.

    Parameters
    ----------
    predictions : array-like [row] or [cluster]
    attributes : DataFrame [row, column]
        The result of `encode_attributes`.
    sample_weight : array-like [row], optional
    cluster_ids : array of int [row], optional
        Each row's cluster index. ``predictions`` then has one value for each cluster.
    permutations : int
        The number of permutations.
    seed : int

    Examples
    --------
    >>> floor = compute_permutation_taus(np.arange(1000), encode_attributes(["a", "b"] * 500))
    >>> float(floor.mean().round(2))
    0.02
    """
    predictions = np.asarray(predictions)
    rows = np.arange(len(predictions)) if cluster_ids is None else cluster_ids
    rng = np.random.default_rng(seed)
    samples = (rng.permuted(predictions)[rows] for _ in range(permutation_count))
    return np.abs([compute_kendall_tau(sample, attributes, sample_weight) for sample in samples])


def _validate_predictions(
    predictions: Any, attributes: pd.DataFrame, sample_weight: Any
) -> tuple[np.ndarray, np.ndarray | None]:
    check_aligned(predictions=predictions, sample_weight=sample_weight)
    predictions = np.asarray(predictions, dtype=float)
    if predictions.shape[-1] != len(attributes):
        raise InputError(
            f"predictions and attributes must have equal length; got {predictions.shape[-1]} "
            f"predictions for {len(attributes)} rows."
        )
    if invalid_count := np.count_nonzero(~np.isfinite(predictions)):
        raise InputError(f"predictions has {invalid_count:,} missing or infinite values.")
    return predictions, validate_sample_weight(sample_weight, len(attributes))
