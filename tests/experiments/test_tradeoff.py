from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kendalltau, pearsonr
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import scale

import fairlib
from fairlib.data.dataset import Dataset
from fairlib.errors import InputError
from fairlib.experiments import holdout
from fairlib.experiments.tradeoff import Tradeoff

QUICK = {"ks": [1, 5], "holdouts": 2, "jobs": 1, "cache": False}


def make_wages(rows=600):
    rng = np.random.default_rng(0)
    male = rng.random(rows) < 0.5
    X = pd.DataFrame({"proxy": rng.normal(male), "skill": 9 * rng.normal(size=rows)})
    X["male"] = 1.0 * male
    y = pd.Series(X.proxy + X.skill / 9 + 2 * male + rng.normal(size=rows), name="wage")
    return Dataset("wages", X, y, X["male"], labels=None, sensitive_columns=("male",))


def test_measurements_match_scikit_learn():
    data = make_wages()
    study = Tradeoff(data, models=["linear"], **QUICK)
    rows = study.plan.load_shared().get_holdout(study.plan.tasks[1].arguments["seed"], 50).rows
    test, train = data.take(rows), data.take(np.setdiff1d(np.arange(600), rows))
    baseline = LinearRegression().fit(train.X, train.y).predict(test.X)
    blind, known, new = scale(test.blind().X), train.blind().X, test.blind().X
    fitted = LinearRegression().fit(train.X, train.y).predict(train.X)
    expected = {
        "baseline": baseline,
        "tower": KNeighborsRegressor(5).fit(blind, baseline).predict(blind),
        "tower-unscaled": KNeighborsRegressor(5).fit(new, baseline).predict(new),
        "tower-reference": KNeighborsRegressor(5)
        .fit(scale(known), fitted)
        .predict(((new - known.mean()) / known.std(ddof=0)).to_numpy()),
        "refit": LinearRegression().fit(known, train.y).predict(new),
    }
    measurements = study.measurements.query("holdout == 1").fillna({"k": 5}).query("k == 5")
    assert len(rows) == 60
    for method, predictions in expected.items():
        row = measurements.set_index("method").loc[method]
        assert row.error == pytest.approx(np.abs(predictions - test.y).mean(), rel=1e-4)
        tau = kendalltau(predictions.round(9), test.sensitive).statistic
        assert row.tau == pytest.approx(abs(tau), abs=1e-4)
        assert row.pearson == pytest.approx(abs(pearsonr(predictions, test.sensitive)[0]), abs=1e-4)


def test_tower_matches_refit_and_parity_reaches_floor():
    results = fairlib.tradeoff(
        make_wages(5000), models=["linear"], **QUICK | {"ks": [25], "holdouts": 8}
    )
    tau = results.groupby("method")["tau"].mean()
    assert tau["baseline"] > tau["refit"] + 0.1
    assert tau["tower"] == pytest.approx(tau["refit"], abs=0.04)
    assert tau["parity"] < 2 * results["floor"].mean()


def test_all_models_on_classification_with_two_attributes():
    data = make_wages()
    X = data.X.assign(male=pd.Categorical(data.X.male), age=np.arange(600) % 40 + 20.0)
    data = Dataset(
        "jobs", X, 1 * (data.y > 1), X[["male", "age"]], sensitive_columns=("male", "age")
    )
    models = ["linear", "knn", "boosting", "ridge-sp", "ridge-eo", "zafar"]
    results = Tradeoff(data, models=models, **QUICK).get_results()
    assert list(results) == [
        "holdout",
        "model",
        "method",
        "k",
        "attribute",
        "error",
        "tau",
        "pearson",
        "floor",
    ]
    assert len(results) == 2 * len(models) * 5 * 2
    assert results.query("method == 'baseline'").groupby("model")["error"].mean().max() < 0.45
    by_model = results.query("method == 'refit'").groupby("model")["tau"].mean()
    assert by_model["zafar"] == by_model["linear"] != by_model["knn"]


def test_holdout_labels_change_errors_only():
    data = make_wages()
    study = Tradeoff(data, models=["boosting"], **QUICK | {"holdouts": 1})
    y = data.y.copy()
    y.iloc[study.plan.load_shared().get_holdout(study.plan.tasks[0].arguments["seed"], 50).rows] = 0
    other = Tradeoff(replace(data, y=y), models=["boosting"], **QUICK | {"holdouts": 1})
    pd.testing.assert_series_equal(study.measurements["tau"], other.measurements["tau"])
    assert (study.measurements["error"] != other.measurements["error"]).all()


def test_neighbour_searches_are_shared_by_models(monkeypatch):
    searches, search = [], holdout.Neighbours
    monkeypatch.setattr(
        holdout, "Neighbours", lambda *a, **k: searches.append(1) or search(*a, **k)
    )
    fairlib.tradeoff(make_wages(), models=["linear", "ridge-sp", "zafar"], **QUICK)
    assert len(searches) == 3 * QUICK["holdouts"]


def test_result_is_independent_of_other_models_and_ks():
    single = Tradeoff(make_wages(), models=["zafar"], **QUICK)
    both = Tradeoff(make_wages(), models=["linear", "zafar"], **QUICK | {"ks": [7]})
    assert [task.key for task in single.plan.tasks] == [task.key for task in both.plan.tasks[1::2]]
    assert [entry.record for entry in single.entries] == [e.record for e in both.entries[1::2]]


def test_fit_warning_propagates():
    data = make_wages()
    groups = pd.Series(np.where(np.arange(600) % 40, data.X.male.astype(str), "rare"), name="group")
    with pytest.warns(UserWarning, match="linear warned in . of 2 holdouts.*'rare'"):
        fairlib.tradeoff(replace(data, sensitive=groups), models=["linear"], **QUICK)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ks": [61]}, "k = 61 is larger than the 60 rows of a holdout"),
        ({"ks": [0]}, "at least 1"),
        ({"ks": []}, "at least one k"),
        ({"models": ["linaer"]}, "Did you mean 'linear'"),
        ({"holdouts": 0}, "holdouts must be"),
        (
            {"data": replace(make_wages(), sensitive=pd.Series(["f"] * 600, name="sex"))},
            "one level",
        ),
    ],
)
def test_invalid_input_raises(change, message):
    with pytest.raises(InputError, match=message):
        fairlib.tradeoff(**{"data": make_wages(), "models": ["linear"]} | QUICK | change)


def run_first_holdout(data, **options):
    study = Tradeoff(data, **QUICK | {"holdouts": 1} | options)
    rows = study.plan.load_shared().get_holdout(study.plan.tasks[0].arguments["seed"], 50).rows
    return study.get_results().query("method == 'baseline'"), rows


def test_weights_apply_regardless_of_scale():
    data = make_wages()
    weights = np.exp(data.X["proxy"]).round() + 1
    results, rows = run_first_holdout(replace(data, weights=1000 * weights), models=["linear"])
    train, test = np.delete(np.arange(600), rows), rows.repeat(weights[rows].astype(int))
    model = LinearRegression().fit(data.X.iloc[train], data.y[train], weights[train])
    predicted = model.predict(data.X.iloc[test])
    error = np.abs(predicted - data.y[test]).mean()
    tau = kendalltau(predicted, data.sensitive[test]).statistic
    assert results[["error", "tau"]].iloc[0].tolist() == pytest.approx([error, tau], abs=1e-4)


def test_holdout_keeps_clusters_whole():
    cluster_ids = np.arange(100).repeat(6)
    data = make_wages(100).take(cluster_ids)
    options = {"models": ["boosting"]}
    leaked, _ = run_first_holdout(data, **options)
    clustered, rows = run_first_holdout(
        replace(data, ids=pd.Series(cluster_ids, data.y.index)), **options
    )
    assert not set(cluster_ids[rows]) & set(np.delete(cluster_ids, rows))
    assert clustered["error"].item() > 10 * leaked["error"].item()
    assert clustered["floor"].item() > 1.5 * leaked["floor"].item()
