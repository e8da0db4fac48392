"""XGBoost with the column sampling of Windows, the author's platform.

XGBoost samples each tree's columns with C++'s std::shuffle, whose algorithm depends on the standard
library. This module reproduces Microsoft's, so that a seed gives the same trees on Linux.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import xgboost
from numpy.random import RandomState
from sklearn.base import BaseEstimator, ClassifierMixin

from replay import SEED

TREE_COUNT = 100


def generate_mt19937(seed: int, count: int) -> list[int]:
    """Return the first outputs of C++'s std::mt19937, which NumPy's RandomState also implements.

    Parameters
    ----------
    seed : int
        Random seed.
    count : int
        Number of 32-bit outputs.
    """
    return RandomState(seed).randint(2**32, size=count, dtype=np.uint32).tolist()


def shuffle_indices(size: int, seed: int) -> list[int]:
    """Return the permutation that Microsoft's std::shuffle produces.

    Parameters
    ----------
    size : int
        Length of the permutation.
    seed : int
        Random seed.
    """
    order = list(range(size))
    for last, word in enumerate(generate_mt19937(seed, size - 1), start=1):
        other = word % (last + 1)
        order[last], order[other] = order[other], order[last]
    return order


class WindowsXGBoost(ClassifierMixin, BaseEstimator):
    """Equivalent of XGBClassifier on Windows, with the exact tree method.

    Parameters
    ----------
    **parameters : float
        Booster parameters, set by the hyperparameter search.
    """

    def __init__(self, **parameters: float) -> None:
        self.parameters = parameters

    def get_params(self, deep: bool = True) -> dict[str, float]:
        return self.parameters

    def set_params(self, **parameters: float) -> WindowsXGBoost:
        self.parameters = {**self.parameters, **parameters}
        return self

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: Any = None) -> WindowsXGBoost:
        data = xgboost.DMatrix(X, y, weight=sample_weight, nthread=1)
        fixed = {"objective": "binary:logistic", "tree_method": "exact", "nthread": 1}
        self.booster_ = xgboost.Booster({**fixed, **self.parameters, "verbosity": 0}, [data])
        column_count = X.shape[1]
        sample_size = int(self.parameters["colsample_bytree"] * column_count)
        for tree, seed in enumerate(generate_mt19937(SEED, TREE_COUNT)):
            # Only the selected columns have nonzero weight, so XGBoost must sample exactly those.
            is_selected = np.isin(
                np.arange(column_count), shuffle_indices(column_count, seed)[:sample_size]
            )
            data.set_info(feature_weights=np.where(is_selected, 1e30, 0))
            self.booster_.update(data, tree)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return (self.booster_.predict(xgboost.DMatrix(X, nthread=1)) > 0.5).astype(int)
