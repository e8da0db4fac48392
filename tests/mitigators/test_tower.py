import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from fairlib.errors import InputError
from fairlib.mitigators.stages import Batch
from fairlib.mitigators.tower import TOWER, TowerDebias, tower_debias
from fairlib.models import neighbours
from fairlib.models.encoding import make_encoder
from fairlib.models.nearest import TIE_TOLERANCE, BruteForceIndex, KDTreeIndex


def compute_brute_force_means(X, values, new, k, scale=True):
    X, new = np.asarray(X, dtype=float), np.asarray(new, dtype=float)
    varies = np.ptp(X, axis=0) > 0
    spread = X[:, varies].std(axis=0) if scale else 1
    means = []
    for row in new:
        distance = np.linalg.norm((X - row)[:, varies] / spread, axis=1)
        kth = np.sort(distance)[k - 1]
        tied = np.isclose(distance, kth, rtol=TIE_TOLERANCE, atol=0)
        nearer = (distance < kth) & ~tied
        means.append((values[nearer].sum() + (k - nearer.sum()) * values[tied].mean()) / k)
    return np.array(means)


@pytest.fixture(params=[BruteForceIndex, KDTreeIndex])
def search_index(request, monkeypatch):
    monkeypatch.setattr(neighbours, "BruteForceIndex", request.param)
    monkeypatch.setattr(neighbours, "KDTreeIndex", request.param)


@pytest.fixture
def population():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "years": random.integers(0, 8, 300),
            "job": pd.Categorical(random.choice(list("abc"), 300)),
            "town": random.choice(["x", "y"], 300),
            "owner": random.random(300) < 0.3,
            "sex": random.choice(["f", "m"], 300),
            "age": random.normal(40, 9, 300),
        }
    )
    return X, X.years + 3 * (X.sex == "m") + X.age / 10 + random.normal(size=300)


@pytest.mark.parametrize("seed", range(24))
def test_matches_brute_force_for_every_k(search_index, seed):
    random = np.random.default_rng(seed)
    rows, features = random.integers(5, 150), random.integers(1, 7)
    X, new = [
        lambda: random.normal(size=(2, rows, features)),
        lambda: random.integers(0, 3, (2, rows, features)) / 10 + 100,
        lambda: random.integers(0, 9, (2, rows, features)),
        lambda: random.standard_cauchy((2, rows, features)) ** 2,
    ][seed % 4]()
    values, ks, scale = random.normal(size=rows), [1, 2, rows // 2], seed % 3 > 0
    ks += [rows] * (seed % 5 == 0)
    for queries in (None, new):
        actual = neighbours.Neighbours(X, queries, k=max(ks), scale=scale).compute_means(values, ks)
        for k, means in zip(ks, actual, strict=True):
            expected = compute_brute_force_means(X, values, X if queries is None else new, k, scale)
            np.testing.assert_allclose(means, expected, atol=1e-12)


def test_matches_sklearn_over_many_blocks():
    random = np.random.default_rng(0)
    for shape in [(25_000, 2), (2000, 20)]:
        X, values = random.normal(size=shape), random.normal(size=(shape[0], 2))
        peer = make_pipeline(StandardScaler(), KNeighborsRegressor(25)).fit(X, values)
        np.testing.assert_allclose(tower_debias(X, values), peer.predict(X), atol=1e-12)


def test_equidistant_rows_share_weight(search_index):
    values = np.arange(40.0)
    expected = (values + 4 * (values.sum() - values) / 39) / 5
    np.testing.assert_allclose(tower_debias(np.eye(40), values, k=5), expected)


def test_mixed_columns_and_row_order(population, search_index):
    X, y = population[0].drop(columns=["sex", "age"]), population[1].to_numpy()
    debiased = tower_debias(X, y, k=7)
    indicators = pd.get_dummies(X.astype({"owner": "category"}))
    np.testing.assert_allclose(debiased, compute_brute_force_means(indicators, y, indicators, 7))
    order = np.random.default_rng(1).permutation(len(X))
    np.testing.assert_array_equal(tower_debias(X.iloc[order], y[order], k=7), debiased[order])


def test_missing_values_unseen_levels_and_constant_columns():
    X = pd.DataFrame({"x": [0, np.nan, 10, 4], "job": ["a", "a", "a", "a"], "one": 0.1})
    new = pd.DataFrame({"one": 7.0, "job": ["new", None], "x": [np.nan, 9]})
    np.testing.assert_array_equal(tower_debias(X, [1, 2, 3, 4], new, k=1), [2, 3])
    np.testing.assert_array_equal(tower_debias(X[["one"]], [1, 2, 3, 4], k=2), [2.5] * 4)


@pytest.mark.parametrize(
    "column",
    [
        pd.to_datetime([1, 2, 30, 31], unit="D", utc=True),
        pd.to_timedelta([1, 2, 30, 31], unit="D"),
        pd.cut([1, 2, 8, 9], 2),
        pd.array([1, 2, 8, 9], dtype="Int64"),
        [1, 1, "a", "a"],
        [1e300, 2e300, 8e300, 9e300],
        [1e-300, 2e-300, 8e-300, 9e-300],
    ],
)
def test_column_dtypes(column):
    X = pd.DataFrame({"x": column})
    np.testing.assert_array_equal(tower_debias(X, [1, 2, 3, 4], k=2), [1.5, 1.5, 3.5, 3.5])
    pd.testing.assert_frame_equal(X, pd.DataFrame({"x": column}))


def test_constant_predictions_are_unchanged(population):
    assert set(tower_debias(population[0], np.full(300, 0.1))) == {0.1}


def test_memory_is_linear_when_rows_repeat():
    def measure_peak_memory(rows):
        X = np.random.default_rng(0).integers(0, 2, (rows, 3))
        tracemalloc.start()
        tower_debias(X, np.arange(rows))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert measure_peak_memory(40_000) < 5 * measure_peak_memory(10_000)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": 4}, "k = 4 is larger than the 3 reference rows"),
        ({"k": 0}, "at least 1"),
        ({"k": 1.5}, "whole number"),
        ({"predictions": [1, 2]}, "2 predictions for 3 rows"),
        ({"predictions": [1, None, 2]}, "missing"),
        ({"predictions": list("abc")}, "must be numbers"),
        ({"X": pd.DataFrame({"x": [1, np.inf, 2]})}, "'x' holds an infinite"),
        ({"X": pd.DataFrame(np.eye(3), columns=list("aab"))}, "two columns named 'a'"),
        ({"X": pd.DataFrame(index=range(3))}, "0 features"),
        ({"X_new": pd.DataFrame({"z": [1]})}, "lack the column 'x'"),
        ({"X_new": pd.DataFrame({"x": ["one"]})}, "'x' is numeric in the reference"),
        ({"X_new": [[1, 2]]}, "2 features, not 1"),
        ({"X": pd.Series(range(2000)).astype(str), "predictions": range(2000)}, "too many"),
    ],
)
def test_invalid_input_error(change, message):
    arguments = {"X": pd.DataFrame({"x": [1, 2, 3]}), "predictions": [1, 2, 3], "k": 2}
    with pytest.raises(InputError, match=message):
        tower_debias(**arguments | change)


def test_regressor_ignores_new_sensitive_values(population):
    X, y = population
    black_box = make_pipeline(make_encoder(), LinearRegression())
    model = TowerDebias(black_box, sensitive=["sex", "age"], k=9).fit(X, y)
    blind = X.drop(columns=["sex", "age"])
    expected = tower_debias(blind, black_box.fit(X, y).predict(X), k=9)
    assert is_regressor(model) and not hasattr(model, "predict_proba")
    for rows in (X, X.assign(sex="f", age=0.0), blind):
        np.testing.assert_allclose(model.predict(rows), expected)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict(X[:1]), expected[:1])


def test_frozen_classifier_with_batch_neighbours(population):
    X, y = population[0], np.where(population[1] > 9, "high", "low")
    black_box = make_pipeline(make_encoder(), LogisticRegression()).fit(X, y)
    model = TowerDebias(FrozenEstimator(black_box), sensitive="sex", k=5, neighbours="batch")
    model, batch = clone(model).fit(X, y), X[:60]
    high = tower_debias(batch.drop(columns="sex"), black_box.predict_proba(batch)[:, 0], k=5)
    assert is_classifier(model)
    np.testing.assert_allclose(model.predict_proba(batch), np.c_[high, 1 - high])
    np.testing.assert_array_equal(model.predict(batch), np.where(high > 0.5, "high", "low"))
    assert model.score(batch, y[:60]) == np.mean((high > 0.5) == (y[:60] == "high"))


def test_sensitive_columns_by_index():
    X = np.array([[0, 1], [1, 1], [0, 9], [1, 9]])
    model = TowerDebias(LinearRegression(), sensitive=[0], k=2).fit(X, [30, 34, 50, 54])
    np.testing.assert_allclose(model.predict(X), [32, 32, 52, 52])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sensitive": ["race"]}, "'race' is not in X"),
        ({"sensitive": []}, "at least one"),
        ({"sensitive": ["a", "b"]}, "Every column"),
        ({"k": 9}, "larger than"),
        ({"neighbours": "test"}, "Unknown source"),
        ({"estimator": LinearSVC()}, "probabilities"),
    ],
)
def test_invalid_parameter_error(change, message):
    model = TowerDebias(LinearRegression(), sensitive=["a"], k=2).set_params(**change)
    with pytest.raises(InputError, match=message):
        model.fit(pd.DataFrame({"a": [0, 1, 0], "b": [1, 2, 3]}), [0, 1, 1])


def test_post_processor_thresholds_batch_means():
    random = np.random.default_rng(0)
    batches = [
        Batch(random.random(80), np.zeros(80), pd.DataFrame(random.normal(size=(80, 2))))
        for _ in range(3)
    ]
    decisions = TOWER.decide(batches[0], np.zeros(80), batches[1:], 0.45, 0)
    for batch, y_pred in zip(batches[1:], decisions, strict=True):
        means = compute_brute_force_means(batch.features, batch.scores, batch.features, 25)
        np.testing.assert_array_equal(y_pred, means > 0.45)
