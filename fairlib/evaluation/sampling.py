"""A random number for each row, which neither a seed nor the order of the rows can change."""

import numpy as np
import pandas as pd

from fairlib.metrics.rates import EvaluationData


def generate_row_uniforms(
    X: pd.DataFrame, values: np.ndarray, evaluation_data: EvaluationData, ids: pd.Series | None
) -> np.ndarray:
    """Return a uniform number for each row, equal within one of ``ids`` and otherwise distinct."""
    if ids is not None:
        return pd.util.hash_pandas_object(ids, index=False).to_numpy() / 2.0**64
    keys = pd.util.hash_array(values.astype(float))
    if not X.empty:
        keys += pd.util.hash_pandas_object(X, index=False).to_numpy()
    uniforms = np.empty(len(keys))
    for group in range(evaluation_data.group_count):
        rows = np.flatnonzero(evaluation_data.group_index == group)
        if evaluation_data.sample_weight is not None:
            rows = rows[np.argsort(evaluation_data.sample_weight[rows])]
        rows = rows[np.argsort(keys[rows], kind="stable")]
        uniforms[rows] = np.random.default_rng(0).random(len(rows))
    return uniforms
