"""The TowerDebias study's conventional models, with the defaults of R's qeML package.

Each takes encoded rows and their targets, and returns a function that predicts new rows: a number
for regression, the probability of label 1 for classification. ``weights`` are sampling weights,
all above 0 and about 1 on average.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression

from fairlib.models.encoding import make_encoder
from fairlib.models.neighbours import Neighbours, find_unique_rows

Predict = Callable[[np.ndarray], np.ndarray]
Weights = np.ndarray | None


def fit_encoding(X: pd.DataFrame) -> Callable[[pd.DataFrame], np.ndarray]:
    """Standardised numbers and indicators, without each category's last level, as in qeML."""
    levels = {
        name: column.cat.remove_unused_categories().cat.categories[::-1]
        for name, column in X.select_dtypes("category").items()
    }

    def reverse_level_codes(frame: pd.DataFrame) -> pd.DataFrame:
        # The encoder drops the lowest code. A level that is missing or unseen gets the highest.
        frame = frame.copy()
        for name, order in levels.items():
            frame[name] = pd.Categorical(order.get_indexer(frame[name]) % (len(order) + 1))
        return frame

    encoder = make_encoder(drop="first").fit(reverse_level_codes(X))
    return lambda X_new: encoder.transform(reverse_level_codes(X_new))


def fit_linear(
    X: np.ndarray, y: np.ndarray, *, classify: bool, seed: int, weights: Weights = None
) -> Predict:
    """Least squares or logistic regression, with a negligible penalty."""
    if not classify:
        return LinearRegression().fit(X, y, sample_weight=weights).predict
    X, y, counts = _merge_duplicate_rows(X, y, weights)
    # A small penalty keeps the solution finite under collinearity or separation.
    model = LogisticRegression(alpha=1e-4, solver="newton-cholesky", tol=1e-7)
    model.fit(X, y, sample_weight=counts)
    return lambda X_new: model.predict_proba(X_new)[:, 1]


def fit_knn(
    X: np.ndarray, y: np.ndarray, *, classify: bool, seed: int, weights: Weights = None, k: int = 25
) -> Predict:
    """Each training row keeps its neighbours' mean target; a new row takes its nearest row's."""
    weights = np.ones(len(y)) if weights is None else weights
    (means,) = Neighbours(X, k=k).compute_means(np.column_stack([weights * y, weights]), [k])
    smoothed = means[:, 0] / means[:, 1]
    return lambda X_new: Neighbours(X, X_new, k=1).compute_means(smoothed, [1])[0]


def fit_boosting(
    X: np.ndarray,
    y: np.ndarray,
    *,
    classify: bool,
    seed: int,
    weights: Weights = None,
    rounds: int = 250,
) -> Predict:
    """XGBoost at rate 0.3 and depth 6, with no early stopping."""
    import xgboost

    settings: dict[str, object] = {"eta": 0.3, "max_depth": 6, "nthread": 1, "seed": seed}
    if classify:
        # qeML's two-class softmax grows mirrored pairs of trees. These settings grow one tree
        # that equals each pair, in half the time.
        settings |= {"objective": "binary:logistic", "base_score": 0.5}
        settings |= {"reg_lambda": 0.5, "min_child_weight": 0.5}
    X, y, counts = _merge_duplicate_rows(X, y, weights)
    model = xgboost.train(settings, xgboost.DMatrix(X, y, weight=counts, nthread=1), rounds)
    return lambda X_new: model.inplace_predict(X_new).astype(float)


def _merge_duplicate_rows(
    X: np.ndarray, y: np.ndarray, weights: Weights
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Repeated rows as one row with a weight: the same loss, and a third of a census's rows."""
    rows, inverse, _ = find_unique_rows(np.column_stack([X, y]))
    return rows[:, :-1], rows[:, -1], np.bincount(inverse, weights)
