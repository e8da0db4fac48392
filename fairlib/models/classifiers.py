"""The thesis's classifiers: constructors, grids (Table 26) and search strategies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier

from fairlib.errors import InputError, validate_choice
from fairlib.models.identity import hash_estimator
from fairlib.models.importing import import_estimator
from fairlib.models.network import NeuralNetwork
from fairlib.models.search import (
    EXHAUSTIVE_SEARCH,
    Candidate,
    CrossValidation,
    SearchStrategy,
    compute_tree_recalls,
    compute_warm_start_recalls,
    compute_xgboost_recalls,
    draw_candidates,
    select_by_oob_recall,
)
from fairlib.models.training import TrainingSet


@dataclass(frozen=True)
class Classifier:
    """A classifier that studies can run.

    Parameters
    ----------
    name : str
        The name in results and cache keys.
    grid : mapping
        The values to search for each hyperparameter.
    route : callable
        The search strategy.
    build : callable
        Takes a seed and returns an unfitted scikit-learn estimator.
    revision : int, str or None
        Part of every stored fit's key: raise it when the results change. None is never stored.
    cost : (float, float)
        Rough CPU seconds per 10,000 rows, without and with a search.
    tolerance : float
        The maximum difference in its rates between CPUs.
    merges_duplicates : bool
        Whether a weight of two is exactly two equal rows.
    takes_frame : bool
        Whether it does its own encoding, and so gets the features as they are.
    is_user_estimator : bool
        Whether it is a user's estimator, whose ``predict`` may use any threshold.
    requires : (str, str), optional
        An optional module that it needs, and the extra that installs it.
    """

    name: str
    build: Callable[[int], Any]
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    route: SearchStrategy = EXHAUSTIVE_SEARCH
    revision: int | str | None = 1
    cost: tuple[float, float] = (0.5, 0.5)
    tolerance: float = 0.001
    merges_duplicates: bool = False
    takes_frame: bool = False
    is_user_estimator: bool = False
    requires: tuple[str, str] | None = None

    def search(
        self, training: TrainingSet, candidates: int, seed: int, *, literal: bool = False
    ) -> Candidate:
        """Return the best of ``candidates`` random candidates, or ``{}`` without a search."""
        if not candidates or not self.grid:
            return {}
        grid = dict(self.grid)
        if "max_features" in grid:
            grid["max_features"] = [
                min(value, training.X.shape[1]) for value in grid["max_features"]
            ]
        sampled = draw_candidates(grid, candidates, seed)
        route = EXHAUSTIVE_SEARCH if literal else self.route
        return route(self.build(seed), sampled, training, seed) if sampled[1:] else sampled[0]


def build_logistic_regression(_seed: int = 0) -> LogisticRegression:
    """Return a logistic regression with Newton's method, which is fast for few features."""
    return LogisticRegression(solver="newton-cholesky", max_iter=1000)


def _build_xgboost(seed: int) -> Any:
    from xgboost import XGBClassifier

    return XGBClassifier(random_state=seed, n_jobs=1)


def clone_with_seed(estimator: Any, seed: int) -> Any:
    """Return a clone of ``estimator`` in which every unset ``random_state`` is ``seed``."""
    if not hasattr(estimator, "get_params"):
        return clone(estimator, safe=False)
    parameters = estimator.get_params().items()
    unset = [name for name, value in parameters if name.endswith("random_state") and value is None]
    return clone(estimator).set_params(**dict.fromkeys(unset, seed))


_DEPTHS = list(range(10, 111, 10))

LOGISTIC = Classifier(
    "lr",
    build_logistic_regression,
    # alpha is 1 / C. The thesis crosses five values of C with "no penalty": alpha = 0 five times.
    {"alpha": [100, 5, 1, 0.1, 0.01] + [0] * 5},
    CrossValidation(compute_warm_start_recalls),
    cost=(0.03, 0.1),
    merges_duplicates=True,
)
FOREST = Classifier(
    "rf",
    partial(clone_with_seed, RandomForestClassifier()),
    {
        "n_estimators": [100, 144, 188, 233, 277, 322, 366, 411, 455, 500],
        "max_depth": _DEPTHS,
        "min_samples_split": [2, 5, 10],
        "min_samples_leaf": [1, 2, 4],
    },
    select_by_oob_recall,
    cost=(1.3, 4.5),
)
TREE = Classifier(
    "dt",
    partial(clone_with_seed, DecisionTreeClassifier()),
    {
        "max_depth": _DEPTHS,
        "max_features": [1, 3, 5, 7, 10],
        "min_samples_leaf": [1, 2, 4],
        "criterion": ["gini", "entropy"],
    },
    CrossValidation(compute_tree_recalls, survival_rates=(1.0, 0.7, 0.5, 0.3, 0.2)),
    revision=2,
    cost=(0.15, 0.5),
)
BOOSTING = Classifier(
    "xgb",
    _build_xgboost,
    {
        "learning_rate": [0.05, 0.10, 0.15, 0.20, 0.25, 0.30],
        "max_depth": [3, 4, 5, 6, 8, 10, 12, 15],
        "min_child_weight": [1, 3, 5, 7],
        "gamma": [0, 0.1, 0.2, 0.3, 0.4],
        "colsample_bytree": [0.3, 0.4, 0.5, 0.7],
    },
    CrossValidation(compute_xgboost_recalls, survival_rates=(1.0, 0.4, 0.2, 0.2)),
    cost=(0.1, 1.0),
    merges_duplicates=True,
)
NETWORK = Classifier(
    "nn",
    partial(clone_with_seed, NeuralNetwork()),
    tolerance=0.01,  # Training amplifies float32 rounding errors.
    requires=("tensorflow", "tensorflow"),
)
# A placeholder for a deployed model: its scores are read from the data, not fitted.
DEPLOYED = Classifier("deployed", partial(clone_with_seed, None), cost=(0.005, 0.005), tolerance=0)

CLASSIFIERS = {model.name: model for model in (LOGISTIC, FOREST, TREE, BOOSTING, NETWORK, DEPLOYED)}


def resolve_classifier(classifier: Any) -> Classifier:
    """Look up a name, or wrap a user's estimator, which is fitted as given, with no search."""
    if isinstance(classifier, Classifier):
        return classifier
    if isinstance(classifier, str) and ":" in classifier:
        return replace(resolve_classifier(import_estimator(classifier)), name=classifier)
    if isinstance(classifier, str):
        return CLASSIFIERS[validate_choice(classifier, CLASSIFIERS, "classifier")]
    is_estimator = all(hasattr(classifier, method) for method in ("fit", "predict", "get_params"))
    if isinstance(classifier, type) or not is_estimator:
        raise InputError(
            f"A classifier is a scikit-learn estimator object or one of {', '.join(CLASSIFIERS)}; "
            f"classifier={classifier!r} is neither."
        )
    estimator = clone(classifier)
    is_pipeline = isinstance(estimator, Pipeline)
    return Classifier(
        type(estimator[-1] if is_pipeline else estimator).__name__,
        partial(clone_with_seed, estimator),
        revision=hash_estimator(estimator),
        takes_frame=is_pipeline,
        is_user_estimator=True,
    )
