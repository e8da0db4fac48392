from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import RandomizedSearchCV, StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

from fairlib import Massaging, Reweighing
from fairlib.mitigators.massaging import massage_labels
from fairlib.mitigators.reweighing import reweigh_samples
from fairlib.models import search
from fairlib.models.classifiers import BOOSTING, CLASSIFIERS, FOREST, LOGISTIC, TREE
from fairlib.models.encoding import make_encoder
from fairlib.models.search import CrossValidation, compute_refit_recalls, draw_candidates
from fairlib.models.threshold import find_best_f1_threshold
from fairlib.models.training import TrainingSample, TrainingSet, find_duplicate_ids, fit_estimator
from fairlib.papers.thesis.old_forest import UniformBootstrapForest


@pytest.fixture(scope="module")
def taiwan_sample(taiwan):
    data = taiwan.take(slice(1200))
    return make_encoder().fit_transform(data.X), data.y.to_numpy(), data.groups.codes


def run_randomized_search(estimator, grid, count, X, y, **parameters):
    folds = StratifiedKFold(5, shuffle=True, random_state=3)
    search = RandomizedSearchCV(
        estimator, grid, n_iter=count, scoring="recall", cv=folds, random_state=3, refit=False
    )
    return search.fit(X, y, **parameters).best_params_


@pytest.mark.parametrize(("name", "count"), [("lr", 10), ("dt", 10), ("xgb", 3), ("rf", 6)])
def test_exhaustive_search_matches_sklearn(taiwan_sample, name, count):
    X, y = (part[:300] for part in taiwan_sample[:2])
    classifier = CLASSIFIERS[name]
    if name == "rf":
        classifier = replace(classifier, grid=classifier.grid | {"n_estimators": [5, 10]})
    expected = run_randomized_search(classifier.build(3), classifier.grid, count, X, y)
    assert classifier.search(TrainingSet(X, y), count, 3, literal=True) == expected


@pytest.mark.parametrize(
    ("wrapper", "preprocess"), [(Reweighing, reweigh_samples), (Massaging, massage_labels)]
)
def test_mitigation_is_applied_inside_each_fold(taiwan_sample, wrapper, preprocess):
    X, y, groups = taiwan_sample
    grid = {f"estimator__{name}": values for name, values in TREE.grid.items()}
    expected = run_randomized_search(
        wrapper(TREE.build(3)), grid, 10, X, y, sensitive_features=groups
    )
    training = TrainingSet(X, y, lambda rows: preprocess(X[rows], y[rows], groups[rows]))
    actual = TREE.search(training, 10, 3, literal=True)
    assert {f"estimator__{name}": value for name, value in actual.items()} == expected


@pytest.mark.parametrize("classifier", [LOGISTIC, BOOSTING], ids=["lr", "xgb"])
def test_fast_recalls_match_refit(taiwan_sample, classifier):
    X, y, groups = taiwan_sample
    sample = TrainingSample(X[:800], *reweigh_samples(X, y[:800], groups[:800]))
    arguments = (classifier.build(0), draw_candidates(classifier.grid, 6, 0), sample, X[800:])
    assert classifier.route.recalls(*arguments) == pytest.approx(compute_refit_recalls(*arguments))


@pytest.mark.parametrize("seed", range(3))
def test_truncated_tree_matches_smaller_tree(seed):
    # With one feature there is no random order of features, so equal splits cannot differ.
    rng = np.random.default_rng(seed)
    X, new = rng.normal(size=(2, 500, 1)).astype(np.float32)
    y, weights = rng.random(500) < 0.4, rng.random(500)
    candidates = [
        {"max_depth": depth, "min_samples_split": split}
        for depth in (1, 4, 9, 200)
        for split in (2, 10, 80)
    ]
    full = DecisionTreeClassifier().fit(X, y, weights)
    smaller = [DecisionTreeClassifier(**item).fit(X, y, weights) for item in candidates]
    expected = [tree.predict_proba(new)[:, 1] for tree in smaller]
    np.testing.assert_allclose(search.predict_truncated(full, candidates, new), expected)


@pytest.mark.parametrize("seed", range(3))
def test_forest_selection_matches_oob_recall(taiwan_sample, seed):
    X, y, groups = taiwan_sample
    _, weights = reweigh_samples(X, y, groups)
    candidates = [
        {"min_samples_leaf": leaf, "max_depth": 50, "n_estimators": 100} for leaf in (60, 3, 12, 25)
    ]

    def recall(candidate):
        settings = candidate | {"n_estimators": search.PROBE_TREES, "oob_score": True}
        forest = FOREST.build(seed).set_params(**settings).fit(X, y, weights)
        return np.mean(forest.oob_decision_function_[y == 1, 1] > 0.5)

    training = TrainingSet(X, y, lambda rows: (y[rows], weights[rows]))
    assert FOREST.route(FOREST.build(seed), candidates, training, seed) == max(
        candidates, key=recall
    )


def test_racing_eliminates_by_cumulative_recall(taiwan_sample):
    recalls = iter([{0: 0.1, 1: 0.5, 2: 0.6, 3: 0.2}, {1: 0.7, 2: 0.5}])

    def next_fold(_estimator, running, *_):
        fold = next(recalls)
        assert [item["id"] for item in running] == list(fold)
        return list(fold.values())

    race = CrossValidation(next_fold, survival_rates=(1.0, 0.5))
    assert race(None, [{"id": n} for n in range(4)], TrainingSet(*taiwan_sample[:2]), 0) == {
        "id": 1
    }


@pytest.mark.parametrize("classifier", [LOGISTIC, BOOSTING], ids=["lr", "xgb"])
def test_merging_duplicate_rows_preserves_scores(classifier):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(3000, 3)).astype(float)
    y, weights = (rng.random(3000) < X[:, 0] / 5 + X[:, 1] / 10).astype(int), 0.5 + rng.random(3000)
    samples = [
        TrainingSet(X, y, lambda rows: (y[rows], weights[rows]), duplicate_ids).build_sample(
            np.arange(2000)
        )
        for duplicate_ids in (find_duplicate_ids(X), None)
    ]
    merged, baseline = (
        fit_estimator(classifier.build(0), sample).predict_proba(X) for sample in samples
    )
    assert len(samples[0].y) <= 128
    np.testing.assert_allclose(merged, baseline, atol=1e-4)
    assert find_duplicate_ids(rng.normal(size=(100, 2))) is None


@pytest.mark.parametrize("seed", range(10))
def test_threshold_maximises_f1(seed):
    rng = np.random.default_rng(seed)
    scores = rng.integers(8, size=40) / 8
    y = (rng.random(40) < scores * (seed % 2) + 0.3).astype(int)
    best = max(f1_score(y, scores >= value) for value in set(scores))
    assert f1_score(y, scores > find_best_f1_threshold(y, scores)) == pytest.approx(best)


def test_uniform_bootstrap_forest_weights(taiwan_sample):
    X, y, _ = taiwan_sample
    weights = np.where(y == 1, 3.0, 1.0)
    old = UniformBootstrapForest(3, random_state=0).fit(X, y, weights)
    baseline = RandomForestClassifier(3, random_state=0).fit(X, y)
    for tree, drawn in zip(old.estimators_, baseline.estimators_samples_, strict=True):
        assert tree.tree_.weighted_n_node_samples[0] == weights[drawn].sum()


def test_encoder_missing_and_unseen_values():
    train = pd.DataFrame({"x": [1, np.nan, 3], "kind": pd.array(["a", None, "b"], "string")})
    new = pd.DataFrame({"x": [np.nan, 100], "kind": pd.array(["c", None], "string")})
    encoded = make_encoder(scale=False).fit(train).transform(new)
    assert encoded.tolist() == [[2, 0, 0, 0], [100, 0, 0, 1]]


@pytest.mark.parametrize("name", ["lr", "dt", "xgb"])
def test_validation_uses_weighted_recall(taiwan_sample, name):
    X, y, _ = taiwan_sample
    classifier, weights = CLASSIFIERS[name], np.random.default_rng(0).integers(0, 4, 400)
    candidates = draw_candidates(classifier.grid, 2, 3)
    arguments = classifier.build(3), candidates, TrainingSample(X[:800], y[:800])
    for recalls in (classifier.route.recalls, compute_refit_recalls):
        expected = recalls(*arguments, X[800:].repeat(weights, axis=0))
        assert recalls(*arguments, X[800:], weights) == pytest.approx(expected)


def test_search_uses_sample_weights():
    y, weights, seen = np.arange(50) % 2, np.arange(1.0, 51), []

    def recalls(_estimator, candidates, sample, X, held_out_weights):
        seen.append((sample.weights == sample.X[:, 0]).all() & (held_out_weights == X[:, 0]).all())
        return [0] * len(candidates)

    CrossValidation(recalls)(None, [{}, {}], TrainingSet(weights[:, None], y, weights=weights), 0)
    assert seen == [True] * 5
