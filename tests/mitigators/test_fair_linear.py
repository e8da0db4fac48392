"""The fair linear models against R's fairml, general optimisers and scikit-learn."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint, minimize
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score

from fairlib import (
    FairRidgeClassifier,
    FairRidgeRegressor,
    InputError,
    KomiyamaRegressor,
    ZafarClassifier,
    ZafarRegressor,
)
from fairlib.data.sets.papers import DOWNLOADS
from fairlib.mitigators.fair_linear import BoundWarning

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*unfairness=")

FAIRML = Path(__file__).parent / "fairml"
FITS = pd.read_csv(FAIRML / "fits.csv")
R_NAMES = {
    "frrm": FairRidgeRegressor,
    "fgrrm": FairRidgeClassifier,
    "nclm": KomiyamaRegressor,
    "zlm": ZafarRegressor,
    "zlrm": ZafarClassifier,
}
MODELS = [
    *(model() for model in R_NAMES.values()),
    FairRidgeRegressor(definition="eo-komiyama"),
    FairRidgeClassifier(definition="eo-komiyama"),
]


@pytest.fixture(params=MODELS, ids=repr)
def model(request):
    return clone(request.param)


def load_sample(model, split="train", sensitive="both"):
    table = pd.read_csv(FAIRML / ("binary.csv" if is_classifier(model) else "numeric.csv"))
    table = table[table["split"] == split]
    attributes = ["s_group", "s_num"] if sensitive == "both" else [sensitive]
    return table[["x1", "x2", "x3", "f1", "f2"]], table["y"], table[attributes]


def predict_scores(model, X, S):
    if is_classifier(model):
        return model.predict_proba(X, sensitive_features=S)[:, 1]
    return model.predict(X, sensitive_features=S)


def fit_predict(model, X, y, S):
    return predict_scores(model.fit(X, y, sensitive_features=S), X, S)


def encode_table(table):
    return pd.get_dummies(pd.DataFrame(table), drop_first=True).to_numpy(float)


def compute_max_correlation(model, X, S):
    score = model.decision_function(X) if is_classifier(model) else model.predict(X)
    return max(abs(np.corrcoef(score, column)[0, 1]) for column in encode_table(S).T)


def parametrize_r_fits(query):
    rows = [row for _, row in FITS.query(query).iterrows()]
    return pytest.mark.parametrize("r_fit", rows, ids=lambda row: "-".join(map(str, row.iloc[1:5])))


def refit_r_model(r_fit):
    """Return the model fitted with R's parameters, and its maximum difference from R."""
    options = {"definition": r_fit["definition"]} if r_fit["model"].endswith("rrm") else {}
    model = R_NAMES[r_fit["model"]](unfairness=r_fit["unfairness"], **options)
    X, y, S = load_sample(model, "train", r_fit["sensitive"])
    model.fit(X, y, sensitive_features=S)
    X, _, S = load_sample(model, "new", r_fit["sensitive"])
    return model, np.abs(
        predict_scores(model, X, S) - r_fit.filter(regex="^row").to_numpy(float)
    ).max()


@parametrize_r_fits("status == 'ok'")
def test_predictions_match_r(r_fit):
    model, difference = refit_r_model(r_fit)
    assert difference < 2e-3
    assert model.unfairness_ <= r_fit["unfairness"]
    assert model.unfairness_ == pytest.approx(r_fit["achieved"], abs=1e-4)
    if r_fit["model"].endswith("rrm"):
        assert model.penalty_ == pytest.approx(r_fit["ridge_lambda"], rel=1e-4)


@parametrize_r_fits("status == 'approximate'")
def test_approximate_r_fits_are_close_and_feasible(r_fit):
    model, difference = refit_r_model(r_fit)
    assert difference < (0.25 if r_fit["model"] == "nclm" else 0.02)
    assert model.unfairness_ <= r_fit["unfairness"] + 1e-9


@parametrize_r_fits("status == 'bound_violated' and model == 'zlrm'")
def test_zafar_meets_bounds_that_r_violates(r_fit):
    model, _ = refit_r_model(r_fit)
    X, _, S = load_sample(model)
    assert compute_max_correlation(model, X, S) == pytest.approx(r_fit["unfairness"], abs=1e-6)


@parametrize_r_fits("status == 'bound_violated' and model == 'fgrrm'")
def test_infeasible_bound_warns(r_fit):
    with pytest.warns(BoundWarning, match="0.01 cannot be met.*0.025"):
        model, difference = refit_r_model(r_fit)
    assert (model.bound_met_, model.penalty_) == (False, np.inf)
    assert difference < 2e-3


@pytest.mark.parametrize("bound", [0.01, 0.3])
def test_komiyama_matches_general_solver(bound):
    model = KomiyamaRegressor(unfairness=bound)
    X, y, S = load_sample(model)
    U = encode_table(X) - LinearRegression().fit(encode_table(S), encode_table(X)).predict(
        encode_table(S)
    )
    Z = np.hstack([encode_table(S), U])
    Z = (Z - Z.mean(axis=0)) / Z.std(axis=0)
    optimum = minimize(
        lambda b: np.var(y - Z @ b) / y.var(),
        np.ones(Z.shape[1]),
        constraints={
            "type": "ineq",
            "fun": lambda b: bound - np.var(Z[:, :3] @ b[:3]) / np.var(Z @ b),
        },
        tol=1e-14,
    )
    assert fit_predict(model, X, y, S) == pytest.approx(y.mean() + Z @ optimum.x, abs=1e-3)


@pytest.mark.parametrize("bound", [0, 0.05])
def test_zafar_matches_general_solver(bound):
    model = ZafarClassifier(unfairness=bound)
    X, y, S = load_sample(model)
    model.fit(X, y, sensitive_features=S)
    X, y, S = (part[~model.outliers_] for part in (X, y, S))
    assert len(y) >= 396
    y_score = predict_scores(model, X, S)
    Z = (encode_table(X) - encode_table(X).mean(axis=0)) / encode_table(X).std(axis=0)
    max_covariance = np.abs(np.cov(encode_table(S).T, model.decision_function(X))[:3, 3]).max()
    covariances = np.cov(encode_table(S).T, Z.T)[:3, 3:]
    max_covariance = max_covariance.round(
        12
    )  # at zero the solver needs an equality, not two inequalities
    optimum = minimize(
        lambda b: np.logaddexp(0, (1 - 2 * y.to_numpy()) * (b[0] + Z @ b[1:])).mean(),
        np.zeros(Z.shape[1] + 1),
        constraints=LinearConstraint(
            np.c_[np.zeros(3), covariances], -max_covariance, max_covariance
        ),
        tol=1e-14,
    )
    assert log_loss(y, y_score) == pytest.approx(optimum.fun, abs=1e-7)
    assert compute_max_correlation(model, X, S) == pytest.approx(bound, abs=1e-6)


def test_unconstrained_fit_matches_ordinary_regression(model):
    X, y, S = load_sample(model)
    X, y, S = (part.iloc[np.r_[:400, :50, :50]] for part in (X, y, S))  # some rows repeat
    Z = encode_table(X if "Zafar" in repr(model) else pd.concat([X, S], axis=1))
    if is_classifier(model):
        reference = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12)
        expected = reference.fit(Z, y).predict_proba(Z)[:, 1]
    else:
        expected = LinearRegression().fit(Z, y).predict(Z)
    assert fit_predict(model.set_params(unfairness=1), X, y, S) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("estimator_class", [FairRidgeRegressor, KomiyamaRegressor, ZafarRegressor])
def test_zero_bound_gives_zero_correlation(estimator_class):
    X, y, S = load_sample(estimator_class())
    predictions = fit_predict(estimator_class(unfairness=0), X, y, S)
    assert np.corrcoef(predictions, encode_table(S).T)[0, 1:] == pytest.approx(0, abs=1e-8)
    assert np.corrcoef(predictions, y)[0, 1] > 0.1


@pytest.mark.parametrize("estimator_class", [FairRidgeRegressor, KomiyamaRegressor, ZafarRegressor])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_target_scale_equivariance(estimator_class, unit):
    X, y, S = load_sample(estimator_class())
    assert fit_predict(estimator_class(), X, y * unit, S) / unit == pytest.approx(
        fit_predict(estimator_class(), X, y, S), rel=1e-6
    )


@pytest.mark.parametrize("estimator_class", [ZafarRegressor, ZafarClassifier])
@pytest.mark.parametrize("seed", range(15))
def test_zafar_meets_bound_on_random_problems(estimator_class, seed):
    rng = np.random.default_rng(seed)
    rows, predictors, attributes = rng.integers([12, 1, 1], [200, 9, 5])
    S = rng.normal(size=(rows, attributes))
    X = rng.normal(size=(rows, predictors)) + S @ rng.normal(size=(attributes, predictors))
    y = X.sum(axis=1) + rng.normal(size=rows)
    S *= 10.0 ** rng.integers(-2, 5, attributes)
    model = estimator_class(unfairness=rng.uniform(0, 0.3))
    model.fit(X, y > np.median(y) if is_classifier(model) else y, sensitive_features=S)
    assert model.bound_met_
    if predictors > attributes or model.coef_.any():
        assert compute_max_correlation(model, X, S) <= model.unfairness + 1e-8


def test_invariance_to_redundant_columns_and_row_order(model):
    X, y, S = load_sample(model)
    X_extended = X.assign(
        constant=0.1, one_level="a", empty=np.nan, sum=X.x1 + 1e6 * X.x2, same=X.f1
    )
    reversed_scores = fit_predict(model, X_extended[::-1], y[::-1], S[::-1])
    assert reversed_scores[::-1] == pytest.approx(fit_predict(model, X, y, S), abs=1e-5)


@pytest.mark.parametrize(
    "estimator_class", [FairRidgeRegressor, FairRidgeClassifier, KomiyamaRegressor]
)
def test_attributes_in_predictors_do_not_bypass_bound(estimator_class):
    X, y, S = load_sample(estimator_class())
    assert fit_predict(estimator_class(), X.join(S), y, S) == pytest.approx(
        fit_predict(estimator_class(), X, y, S), abs=1e-6
    )


def test_input_containers_give_equal_predictions(model):
    X, y, S = load_sample(model)
    expected = fit_predict(model, X, y, S)
    assert fit_predict(model, encode_table(X), list(y), S.to_numpy()) == pytest.approx(
        expected, abs=1e-5
    )
    categories = X.astype({"f1": "category"}), y.to_frame(), S.astype({"s_group": "category"})
    assert fit_predict(model, *categories) == pytest.approx(expected, abs=1e-5)
    assert predict_scores(model, X, S[["s_num", "s_group"]]) == pytest.approx(expected, abs=1e-5)
    assert predict_scores(model, X[:1], S[:1]) == pytest.approx(expected[:1], abs=1e-5)
    assert predict_scores(pickle.loads(pickle.dumps(model)), X, S) == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("estimator_class", [FairRidgeClassifier, ZafarClassifier])
def test_string_labels(estimator_class):
    X, y, S = load_sample(estimator_class())
    model = estimator_class().fit(X, y.map({0: "no", 1: "yes"}), sensitive_features=S)
    probability = fit_predict(estimator_class(), X, y, S)
    assert list(model.classes_) == ["no", "yes"]
    assert list(model.predict(X, sensitive_features=S)) == list(
        np.where(probability > 0.5, "yes", "no")
    )
    assert model.predict_proba(X, sensitive_features=S) == pytest.approx(
        np.c_[1 - probability, probability]
    )


@pytest.mark.parametrize("estimator_class", [FairRidgeClassifier, ZafarClassifier])
def test_separable_classes(estimator_class):
    X, _, S = load_sample(estimator_class())
    y = X["x1"] > X["x1"].median()
    model = estimator_class(unfairness=1).fit(X, y, sensitive_features=S)
    assert model.score(X, y, sensitive_features=S) == 1
    assert estimator_class(unfairness=0.01).fit(X, y, sensitive_features=S).bound_met_


def test_missing_values_and_unseen_levels_get_average_prediction(model):
    X, y, S = load_sample(model)
    X = X.assign(x1=X["x1"].mask(X.index < 10))
    model.fit(X, y, sensitive_features=S)
    row = X[:1].assign
    assert predict_scores(model, row(), S[:1]) == pytest.approx(
        predict_scores(model, row(x1=X.x1.mean()), S[:1])
    )
    unseen_level_score, *known_level_scores = (
        predict_scores(model, row(f1=level), S[:1])[0] for level in "zpqr"
    )
    assert min(known_level_scores) < unseen_level_score < max(known_level_scores)


def test_constant_fit_warns(model):
    _, y, S = load_sample(model)
    with pytest.warns(BoundWarning, match="constant"):
        predictions = fit_predict(model.set_params(unfairness=0), S[["s_num"]], y, S)
    assert predictions == pytest.approx(y.mean())


@pytest.mark.parametrize("estimator_class", [FairRidgeRegressor, KomiyamaRegressor, ZafarRegressor])
def test_perfect_proxy_and_constant_target(estimator_class):
    X, y, S = load_sample(estimator_class())
    with pytest.warns(BoundWarning, match="constant"):
        assert fit_predict(estimator_class(), S[["s_num"]], y, S) == pytest.approx(y.mean())
    assert fit_predict(estimator_class(), X, np.full(len(X), 0.1), S) == pytest.approx(0.1)


def test_cross_validation_routes_sensitive_features():
    X, y, S = load_sample(FairRidgeRegressor())
    with config_context(enable_metadata_routing=True):
        model = FairRidgeRegressor().set_fit_request(sensitive_features=True)
        model.set_score_request(sensitive_features=True)
        assert cross_val_score(model, X, y, params={"sensitive_features": S}).min() > 0.3


INVALID_FIT_INPUTS = {
    "'s_group' has only one value": lambda X, y, S: (X, y, S.assign(s_group="a")),
    "'s_num' is missing in 1 of 400": lambda X, y, S: (X, y, S.assign(s_num=S.s_num.shift())),
    "sensitive_features is required": lambda X, y, S: (X, y, None),
    "must have X's 400 rows": lambda X, y, S: (X, y, S[1:]),
    "y must be one column of 400": lambda X, y, S: (X, y[1:], S),
    "y is missing in 1 of 400": lambda X, y, S: (X, y.shift(), S),
    "two classes|finite numbers": lambda X, y, S: (X, X["f1"], S),
    "'x1' of X holds an infinite": lambda X, y, S: (X.assign(x1=np.inf), y, S),
    "X must be a table": lambda X, y, S: (X["x1"], y, S),
    "X is empty": lambda X, y, S: (X[:0], y[:0], S[:0]),
    "'id' of X has 1,001": lambda X, y, S: (pd.DataFrame({"id": map(str, range(1001))}), y, S),
}


@pytest.mark.parametrize("message", INVALID_FIT_INPUTS)
def test_invalid_training_data_error(model, message):
    with pytest.raises(InputError, match=message):
        fit_predict(model, *INVALID_FIT_INPUTS[message](*load_sample(model)))


@pytest.mark.parametrize(
    "option",
    [{"unfairness": -0.1}, {"unfairness": np.nan}, {"unfairness": "0.1"}, {"definition": "sp"}],
)
def test_invalid_parameter_error(option):
    model = FairRidgeRegressor(**option)
    with pytest.raises(InputError, match=next(iter(option))):
        fit_predict(model, *load_sample(model))


INVALID_PREDICT_INPUTS = {
    "fit did not see: 'z'": lambda X, S: (X, S.assign(s_group="z")),
    "was numeric in fit": lambda X, S: (X, S.assign(s_num="z")),
    "sensitive_features is required": lambda X, S: (X, None),
    "2 column": lambda X, S: (X, S["s_group"]),
    "missing: - x1": lambda X, S: (X.drop(columns="x1"), S),
    "column types differ": lambda X, S: (X.assign(x1="z"), S),
}


@pytest.mark.parametrize("message", INVALID_PREDICT_INPUTS)
def test_invalid_prediction_data_error(message):
    X, y, S = load_sample(FairRidgeRegressor())
    model = FairRidgeRegressor().fit(X, y, sensitive_features=S)
    with pytest.raises(InputError, match=message):
        predict_scores(model, *INVALID_PREDICT_INPUTS[message](X, S))


@pytest.mark.parametrize("name", ["svcensus", "law", "compas", "churn", "dutch"])
def test_models_fit_paper_datasets(name):
    if not DOWNLOADS[name].is_available():
        pytest.skip(f"{name} is not downloaded, and not in FAIRLIB_DATA")
    data = DOWNLOADS[name].load().blind()
    for model in map(clone, MODELS):
        if is_classifier(model) != (data.labels is not None):
            continue
        model.fit(data.X, data.y, sensitive_features=data.sensitive)
        # Without age, very few rows are predicted positive, and they determine the measure.
        if not (name == "churn" and "eo-komiyama" in repr(model)):
            assert model.unfairness_ <= 0.1 + 1e-9
        if "Zafar" in repr(model):
            correlation = compute_max_correlation(model, data.X, data.sensitive)
            assert correlation == pytest.approx(model.unfairness_)


def test_sample_weight_equals_repeated_rows(model):
    X, y, S = load_sample(model)
    X = X.assign(x1=X["x1"].mask(X.index < 20))
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    repeated = [part.iloc[np.arange(len(X)).repeat(weights)] for part in (X, y, S)]
    expected = predict_scores(clone(model).fit(*repeated[:2], sensitive_features=repeated[2]), X, S)
    model.fit(X, y, sensitive_features=S, sample_weight=1000 * weights)
    assert predict_scores(model, X, S) == pytest.approx(expected, abs=1e-4)


def simulate_disparity(seed, row_count=2000):
    """Return features, labels and groups for which an unconstrained SPD is about 0.32."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(2, size=row_count)
    X = rng.normal(size=(row_count, 3)) + np.outer(groups, [1, 0, 0])
    return X, 1.3 * X[:, 0] + X[:, 1] + rng.logistic(size=row_count) > 0.6, groups


def add_anomaly(X, rows, anomaly):
    indicator = np.isin(np.arange(len(X)), rows)
    match anomaly:
        case "indicator":
            return np.c_[X, indicator]
        case "difference of two columns":
            return np.c_[X, X[:, 2] + indicator]
        case "one indicator per row":
            return np.c_[X, np.arange(len(X))[:, None] == rows]
        case value:
            return np.c_[X[:, 0], np.where(indicator, value, X[:, 1]), X[:, 2]]


def compute_spd_and_accuracy(model, X, y, groups):
    y_pred = fit_predict(model, X, y, groups) > 0.5
    return y_pred[groups == 1].mean() - y_pred[groups == 0].mean(), np.mean(y_pred == y)


@pytest.mark.parametrize("estimator_class", [FairRidgeClassifier, ZafarClassifier])
@pytest.mark.parametrize("bound", [0, 0.05])
@pytest.mark.parametrize("anomaly", ["indicator", 1000])
def test_three_rows_do_not_satisfy_bound(estimator_class, bound, anomaly):
    X, y, groups = simulate_disparity(0, 3000)
    X_anomalous = add_anomaly(X, np.flatnonzero(y & (groups == 0))[:3], anomaly)
    model = estimator_class(unfairness=bound)
    assert compute_spd_and_accuracy(estimator_class(unfairness=1), X_anomalous, y, groups)[0] > 0.25
    expected = compute_spd_and_accuracy(model, X, y, groups)
    assert compute_spd_and_accuracy(model, X_anomalous, y, groups) == pytest.approx(
        expected, abs=0.02
    )


@pytest.mark.parametrize("estimator_class", [FairRidgeClassifier, ZafarClassifier])
@pytest.mark.parametrize("seed", range(10, 15))
def test_rare_indicator_changes_spd_by_under_two_points(estimator_class, seed):
    X, y, groups = simulate_disparity(seed)
    model = estimator_class(unfairness=0)
    expected = compute_spd_and_accuracy(model, X, y, groups)
    for rows in (np.flatnonzero(y & (groups == 0)), np.flatnonzero(~y & (groups == 1))):
        for size in (3, 10, 30):
            X_anomalous = add_anomaly(X, rows[:size], "indicator")
            actual = compute_spd_and_accuracy(model, X_anomalous, y, groups)
            assert actual == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("estimator_class", [FairRidgeClassifier, ZafarClassifier])
@pytest.mark.parametrize(
    ("anomaly", "size"),
    [
        ("indicator", 100),
        ("difference of two columns", 30),
        ("one indicator per row", 30),
        (8, 30),
        (1000, 30),
    ],
)
def test_anomalous_rows_leave_parity_among_other_rows(estimator_class, anomaly, size):
    X, y, groups = simulate_disparity(20)
    rows = np.flatnonzero(y & (groups == 0))[:size]
    X = add_anomaly(X, rows, anomaly)
    model = estimator_class(unfairness=0).fit(X, y, sensitive_features=groups)
    score = model.decision_function(X, sensitive_features=groups)
    assert model.outliers_[rows].all()
    assert model.outliers_.sum() < size + 20
    assert abs(np.corrcoef(np.delete(score, rows), np.delete(groups, rows))[0, 1]) < 0.015
    assert model.coef_[1] > 0.5  # The true coefficient is 1, and this predictor is no proxy.


def test_rare_proxy_that_is_the_only_signal_stays_bounded():
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=3000)
    proxy = (groups == 1) & (rng.random(3000) < 0.15)
    X, y = np.c_[proxy, rng.normal(size=3000)], rng.random(3000) < np.where(proxy, 0.98, 0.2)
    assert compute_spd_and_accuracy(ZafarClassifier(unfairness=1), X, y, groups)[0] > 0.12
    assert abs(compute_spd_and_accuracy(ZafarClassifier(unfairness=0.05), X, y, groups)[0]) < 0.02
