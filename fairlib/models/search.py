"""Hyperparameter search by recall: inner cross-validation, and faster equivalents of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid, ParameterSampler

from fairlib.models.training import INNER_FOLDS, TrainingSample, TrainingSet, fit_estimator

Candidate = dict[str, Any]
# (estimator, candidates, training set, seed) -> the best candidate
SearchStrategy = Callable[[Any, list[Candidate], TrainingSet, int], Candidate]
# (estimator, candidates, sample to fit on, held-out positive rows, their weights) -> recalls
FoldRecalls = Callable[[Any, list[Candidate], TrainingSample, Any, Any], Sequence[float]]


def draw_candidates(grid: Mapping[str, Sequence[Any]], count: int, seed: int) -> list[Candidate]:
    """Return the distinct candidates that ``RandomizedSearchCV`` samples with ``seed``."""
    sampled = ParameterSampler(grid, min(count, len(ParameterGrid(grid))), random_state=seed)
    return list({repr(candidate): candidate for candidate in sampled}.values())


def clone_with_parameters(estimator: Any, candidate: Candidate) -> Any:
    """Return an unfitted clone of ``estimator`` with the hyperparameters in ``candidate``."""
    return clone(estimator).set_params(**candidate)


def compute_refit_recalls(
    estimator: Any, candidates: list[Candidate], sample: TrainingSample, X: Any, weights: Any = None
) -> list[float]:
    """Return each candidate's recall from an independent fit. This works for any estimator."""
    models = (
        fit_estimator(clone_with_parameters(estimator, candidate), sample)
        for candidate in candidates
    )
    return [np.average(model.predict(X), weights=weights) for model in models]


@dataclass(frozen=True)
class CrossValidation:
    """Select the first candidate with the highest mean recall over the inner folds.

    Parameters
    ----------
    recalls : callable
        Returns the candidates' recalls on one fold.
    survival_rates : tuple of float
        The fraction of candidates evaluated on each fold, ranked by their recall so far. By
        default every candidate is evaluated on every fold.
    """

    recalls: FoldRecalls = compute_refit_recalls
    survival_rates: tuple[float, ...] = (1.0,) * INNER_FOLDS

    def __call__(
        self, estimator: Any, candidates: list[Candidate], training: TrainingSet, seed: int
    ) -> Candidate:
        totals = np.zeros(len(candidates))
        survivors = np.arange(len(candidates))
        for survival_rate, (train_indices, test_indices) in zip(
            self.survival_rates, training.iterate_folds(seed), strict=False
        ):
            survivors = np.sort(survivors[: max(2, round(survival_rate * len(candidates)))])
            # Recall depends on positive rows only.
            positives = test_indices[training.y[test_indices] == 1]
            X, weights = training.get_features(positives), training.get_weights(positives)
            if weights is not None and not weights.any():
                continue
            active_candidates = [candidates[index] for index in survivors]
            totals[survivors] += self.recalls(
                estimator, active_candidates, training.build_sample(train_indices), X, weights
            )
            survivors = survivors[np.argsort(-totals[survivors].round(12), kind="stable")]
        return candidates[survivors[0]]


EXHAUSTIVE_SEARCH = CrossValidation()


def compute_warm_start_recalls(
    estimator: Any, candidates: list[Candidate], sample: TrainingSample, X: Any, weights: Any = None
) -> list[float]:
    """Return logistic regressions' recalls, warm-started in order of decreasing penalty."""
    model = clone_with_parameters(estimator, {"warm_start": True})
    recalls = {}
    for alpha in sorted((candidate["alpha"] for candidate in candidates), reverse=True):
        fit_estimator(model.set_params(alpha=alpha), sample)
        recalls[alpha] = np.average(model.predict(X), weights=weights)
    return [recalls[candidate["alpha"]] for candidate in candidates]


def compute_xgboost_recalls(
    estimator: Any, candidates: list[Candidate], sample: TrainingSample, X: Any, weights: Any = None
) -> list[float]:
    """Return the recalls of XGBoost candidates, trained on one shared quantile matrix."""
    import xgboost

    matrix = xgboost.QuantileDMatrix(sample.X, sample.y, weight=sample.weights, nthread=1)
    recalls = []
    for candidate in candidates:
        model = clone_with_parameters(estimator, candidate)
        booster = xgboost.train(model.get_xgb_params(), matrix, model.get_num_boosting_rounds())
        recalls.append(np.average(booster.inplace_predict(X) > 0.5, weights=weights))
    return recalls


PROBE_TREES = 32
# Hyperparameters that only determine where tree growth stops.
_STOPPING_PARAMETERS = ("max_depth", "min_samples_split", "n_estimators")


def predict_truncated(tree: Any, candidates: list[Candidate], X: np.ndarray) -> np.ndarray:
    """Return the scores of ``X`` with ``tree`` truncated by each candidate's stopping rules."""
    nodes = tree.tree_
    index = np.arange(nodes.node_count)
    is_internal = nodes.children_left >= 0
    parent = np.zeros_like(index)
    parent[nodes.children_left[is_internal]] = parent[nodes.children_right[is_internal]] = index[
        is_internal
    ]
    depth, parent_size = nodes.compute_node_depths() - 1, nodes.n_node_samples[parent]
    leaves = nodes.apply(X)
    scores = []
    for candidate in candidates:
        is_kept = depth <= (candidate.get("max_depth") or np.inf)
        is_kept &= parent_size >= candidate.get("min_samples_split", 2)
        # Nodes are numbered depth first, so a cut node follows its last surviving ancestor.
        ancestor = np.maximum.accumulate(np.where(is_kept, index, 0))
        scores.append(nodes.value[ancestor[leaves], 0, 1])
    return np.array(scores)


def compute_tree_recalls(
    estimator: Any, candidates: list[Candidate], sample: TrainingSample, X: Any, weights: Any = None
) -> list[float]:
    """Return recalls from one tree for each set of candidates that differ only in stopping."""
    sample, X = sample._replace(X=np.asfortranarray(sample.X, np.float32)), X.astype(np.float32)
    recalls = np.empty(len(candidates))
    for members, covering_parameters in _group_by_growth_parameters(candidates):
        tree = fit_estimator(clone_with_parameters(estimator, covering_parameters), sample)
        scores = predict_truncated(tree, [candidates[member] for member in members], X)
        recalls[members] = np.average(scores > 0.5, axis=1, weights=weights)
    return list(recalls)


def select_by_oob_recall(
    estimator: Any, candidates: list[Candidate], training: TrainingSet, _: int
) -> Candidate:
    """Compare forests by out-of-bag recall, on one small forest per leaf size.

    Its trees are the first of any larger forest, so candidates that differ only in their number
    of trees tie. The smallest of them wins.
    """
    sample = training.build_sample()
    positives = np.flatnonzero(training.y == 1)
    X = np.asarray(sample.X, np.float32)[positives]
    recalls = np.empty(len(candidates))
    for members, covering_parameters in _group_by_growth_parameters(candidates):
        forest = fit_estimator(
            clone_with_parameters(estimator, covering_parameters | {"n_estimators": PROBE_TREES}),
            sample,
        )
        family = [candidates[member] for member in members]
        margins = np.zeros((len(family), len(positives)))
        for tree, sampled in zip(forest.estimators_, forest.estimators_samples_, strict=True):
            is_oob = np.bincount(sampled, minlength=len(training.y))[positives] == 0
            margins[:, is_oob] += predict_truncated(tree, family, X[is_oob]) - 0.5
        # A small forest often has tied votes, so a tie counts as half a true positive.
        votes = np.average(np.sign(margins), axis=1, weights=training.get_weights(positives))
        recalls[members] = (votes + 1) / 2
    sizes = [candidate["n_estimators"] for candidate in candidates]
    return candidates[np.lexsort((sizes, -recalls))[0]]


def _group_by_growth_parameters(
    candidates: list[Candidate],
) -> Iterator[tuple[list[int], Candidate]]:
    """Yield the indices of candidates with equal growth, and parameters that cover them all."""
    families: dict[tuple[Any, ...], list[int]] = {}
    for index, candidate in enumerate(candidates):
        growth = tuple(
            item for item in sorted(candidate.items()) if item[0] not in _STOPPING_PARAMETERS
        )
        families.setdefault(growth, []).append(index)
    for growth, members in families.items():
        family = [candidates[member] for member in members]
        stopping_parameters = {
            "max_depth": max(candidate["max_depth"] for candidate in family),
            "min_samples_split": min(candidate.get("min_samples_split", 2) for candidate in family),
        }
        yield members, dict(growth) | stopping_parameters
