import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

from fairlib.models import keras_network
from fairlib.models.conventional import fit_boosting, fit_encoding, fit_knn, fit_linear


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(512, 3))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    return X, 1.0 * (random.random(512) < expit(X[:, 0] - X[:, 1])), random.normal(size=(50, 3))


def test_encoding_drops_the_last_level():
    X = pd.DataFrame({"size": pd.Categorical(["s", "m", "l"], ["s", "m", "l"])})
    assert (fit_encoding(X)(X) > 0).sum(axis=1).tolist() == [1, 1, 0]


def test_logistic_regression_is_unpenalised_with_repeats_and_collinear_columns(rows):
    X, y, new = rows[0].round(), rows[1], rows[2]
    expected = LogisticRegression(alpha=0, tol=1e-9).fit(X, y).predict_proba(new)[:, 1]
    predict = fit_linear(np.c_[X, X[:, 0]], y, classify=True, seed=0)
    np.testing.assert_allclose(predict(np.c_[new, new[:, 0]]), expected, atol=1e-4)


def test_knn_matches_two_stage_reference(rows):
    X, y, new = rows
    smoothed = KNeighborsRegressor(25).fit(X, y).predict(X)
    expected = KNeighborsRegressor(1).fit(X, smoothed).predict(new)
    np.testing.assert_allclose(fit_knn(X, y, classify=True, seed=0)(new), expected)


def test_boosting_matches_two_class_softmax(rows):
    X, y, new = rows[0].round(), rows[1], rows[2].round()
    settings = {"objective": "multi:softprob", "num_class": 2, "base_score": 0.5, "nthread": 1}
    expected = xgboost.train(settings, xgboost.DMatrix(X, y), 5).inplace_predict(new)[:, 1]
    predict = fit_boosting(X, y, classify=True, seed=0, rounds=5)
    np.testing.assert_allclose(predict(new), expected, atol=1e-5)


@pytest.mark.parametrize("classify", [True, False])
def test_compiled_loop_matches_keras_fit(rows, classify):
    pytest.importorskip("tensorflow")
    X, y, _ = rows
    model, batches = keras_network.build_network(3, classify), np.arange(512).reshape(4, -1)
    train = keras_network._compile_trainer(3, classify)
    train(model.get_weights(), X, 1 - y, batches)  # an earlier fit must leave no trace
    weights = train(model.get_weights(), X, y, batches)
    model.fit(X, y, batch_size=128, shuffle=False, verbose=0)
    for actual, expected in zip(weights, model.get_weights(), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_network_fits_nonlinear_target(rows):
    pytest.importorskip("tensorflow")
    X = np.random.default_rng(1).normal(size=(3000, 3))
    predict = keras_network.fit_network(X, 5e4 + 1e4 * np.abs(X[:, 0]), classify=False, seed=0)
    assert np.abs(predict(rows[2]) - 5e4 - 1e4 * np.abs(rows[2][:, 0])).mean() < 500
