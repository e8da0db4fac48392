import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference
from scipy.stats import ks_2samp
from sklearn import config_context
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from fairlib import AdaptiveParity, InputError, scorer_with_groups, sensitivity


def simulate_data(seed, rows=1500, means=(0, 0.5, 1)):
    rng = np.random.default_rng(seed)
    codes = rng.integers(len(means), size=rows)
    X = rng.normal(np.asarray(means)[codes, None], size=(rows, 2))
    y = np.where(X.sum(1) + rng.normal(0, 2, rows) > 1, "yes", "no")
    return X, y, np.array(list("abc"))[codes]


def compute_disparity(model, X, groups):
    selected = model.predict(X, sensitive_features=groups) == "yes"
    return demographic_parity_difference(selected, selected, sensitive_features=groups)


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), LinearSVC(), DecisionTreeClassifier(max_depth=2)]
)
def test_adapt_restores_parity_after_shift(estimator):
    X, y, groups = simulate_data(0)
    model = AdaptiveParity(estimator).fit(X, y, sensitive_features=groups)
    X, _, groups = simulate_data(1, means=(0.5, 0, 1.5))
    assert compute_disparity(model, X, groups) > 0.15
    assert compute_disparity(model.adapt(X, sensitive_features=groups), X, groups) < 0.003


def test_regression_equalises_distributions():
    X, _, groups = simulate_data(0)
    model = AdaptiveParity(LinearRegression()).fit(X, X.sum(1), sensitive_features=groups)
    predicted = model.predict(X, sensitive_features=groups)
    assert ks_2samp(predicted[groups == "a"], predicted[groups == "c"]).statistic < 0.005
    assert predicted.mean() == pytest.approx(X.sum(1).mean(), abs=0.01)
    assert not hasattr(model, "predict_proba")


def test_zero_strength_matches_frozen_estimator():
    X, y, groups = simulate_data(0)
    base = LogisticRegression().fit(*simulate_data(1)[:2])
    model = AdaptiveParity(FrozenEstimator(base), strength=0, threshold=0.3)
    model.fit(X, y, sensitive_features=groups)
    expected = base.predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X, sensitive_features=groups), expected)
    assert ((model.predict(X, sensitive_features=groups) == "yes") == (expected[:, 1] > 0.3)).all()


def test_out_of_fold_scores_generalise_better():
    X, y, groups = simulate_data(0, 3000)
    X_new, _, groups_new = simulate_data(1, 9000)
    forest = RandomForestClassifier(30, random_state=0)
    out_of_fold_disparity, overfitted = (
        compute_disparity(
            AdaptiveParity(forest, cv=cv).fit(X, y, sensitive_features=groups), X_new, groups_new
        )
        for cv in (5, None)
    )
    assert out_of_fold_disparity < overfitted


def test_invalid_input_error():
    X, y, groups = simulate_data(0, 300)
    model = AdaptiveParity(LogisticRegression())
    with pytest.raises(InputError, match="two classes"):
        model.fit(X, groups, sensitive_features=groups)
    with pytest.raises(InputError, match="two groups"):
        model.fit(X, y, sensitive_features=np.zeros(300))
    with pytest.raises(InputError, match="sensitive_features is required"):
        model.fit(X, y, sensitive_features=groups).predict(X)
    with pytest.raises(InputError, match="strength"):
        model.set_params(strength=2).fit(X, y, sensitive_features=groups)


def test_study_parity_and_accuracy_on_taiwan():
    results = sensitivity(
        "taiwan", mitigators=["adaptive"], classifiers=["lr"], candidates=0, jobs=1, cache=False
    )
    none, adaptive = (results[results.mitigator == name] for name in ("none", "adaptive"))
    assert adaptive.spd.abs().max() < 0.002 < none.spd.abs().mean()
    assert none.accuracy.mean() - adaptive.accuracy.mean() < 0.005


def predict_row_by_row(model, X, groups):
    calls = zip(X[:, None], groups[:, None], strict=True)
    return np.concatenate([model.predict(x, sensitive_features=group) for x, group in calls])


@pytest.mark.parametrize("features_repeat", [False, True])
def test_tied_score_parity_in_batch_and_single_row_calls(features_repeat):
    X, y, groups = simulate_data(0, 900, means=(0, 1))
    X = (X[:, :1] > 0.5).astype(float) if features_repeat else X
    model = AdaptiveParity(DecisionTreeClassifier(max_depth=1)).fit(X, y, sensitive_features=groups)
    assert compute_disparity(model, X, groups) < 0.005
    y_pred = predict_row_by_row(model, X, groups)
    selected = y_pred == "yes"
    assert 0.2 < selected.mean() < 0.8
    assert abs(selected[groups == "a"].mean() - selected[groups == "b"].mean()) < 0.07
    if not features_repeat:
        np.testing.assert_array_equal(
            predict_row_by_row(model, X[:100], groups[:100]), y_pred[:100]
        )


@pytest.mark.parametrize("keyword", ["sample_weight", "logisticregression__sample_weight"])
def test_sample_weight_reaches_estimator_and_mapping(keyword):
    X, y, groups = simulate_data(0)
    weights = 1 + 5 * ((groups == "a") & (X[:, 0] > 0))
    rows, (new, _, new_groups) = np.arange(len(y)).repeat(weights), simulate_data(1, 200)
    model = AdaptiveParity(make_pipeline(LogisticRegression(tol=1e-10)), cv=None)
    model.fit(X[rows], y[rows], sensitive_features=groups[rows])
    expected = model.predict_proba(new, sensitive_features=new_groups)
    model.fit(X, y, sensitive_features=groups, **{keyword: weights})
    actual = model.predict_proba(new, sensitive_features=new_groups)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_sample_weight_metadata_routing():
    X, y, groups = simulate_data(0, 300)
    weights = np.exp(X[:, 0])
    with config_context(enable_metadata_routing=True):
        steps = StandardScaler(), LogisticRegression()
        pipeline = make_pipeline(*(step.set_fit_request(sample_weight=True) for step in steps))
        model = AdaptiveParity(pipeline).fit(X, y, sensitive_features=groups, sample_weight=weights)
    np.testing.assert_allclose(model.estimator_[0].mean_, np.average(X, 0, weights))


def test_threshold_is_inclusive():
    X, y, groups = np.zeros((80, 1)), np.tile([0, 1], 40), np.repeat(["a", "b"], 40)
    tree = FrozenEstimator(DecisionTreeClassifier().fit(X, y))  # every score is 0.5
    for threshold, expected in [(None, tree.predict(X)), (0.5, 1)]:
        model = AdaptiveParity(tree, threshold=threshold).fit(X, y, sensitive_features=groups)
        assert (model.predict(X, sensitive_features=groups) == expected).all()


@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC()])
def test_grid_search_scores_mapped_auc(estimator):
    X, y, groups = simulate_data(0, 600)
    known, new = np.arange(400), np.arange(400, 600)
    model = make_pipeline(StandardScaler(), AdaptiveParity(estimator))
    grid = {"adaptiveparity__strength": [1.0]}
    search = GridSearchCV(model, grid, scoring=scorer_with_groups("roc_auc"), cv=[(known, new)])
    with config_context(enable_metadata_routing=True):
        search.fit(X, y, sensitive_features=groups)
        model.fit(X[known], y[known], sensitive_features=groups[known])
        method = getattr(model, "decision_function", None) or model.predict_proba
        scores = method(X[new], sensitive_features=groups[new]).reshape(200, -1)[:, -1]
    assert search.best_score_ == pytest.approx(roc_auc_score(y[new], scores))
