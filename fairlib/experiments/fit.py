"""One fit of a mitigator and a classifier. It returns scores and never reads a test label."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairlib.errors import InputError
from fairlib.experiments.splits import DataSubset, Split, Splits
from fairlib.mitigators.adapter import has_parameter
from fairlib.mitigators.fair_linear import BoundWarning
from fairlib.mitigators.stages import NONE, InProcessor, Mitigator, PostProcessor, PreProcessor
from fairlib.models.classifiers import DEPLOYED, NETWORK, Classifier
from fairlib.models.encoding import make_encoder
from fairlib.models.search import clone_with_parameters
from fairlib.models.threshold import find_best_f1_threshold, get_previous_float
from fairlib.models.training import (
    ALL_ROWS,
    RowIndexer,
    TrainingSet,
    fit_estimator,
    predict_out_of_fold,
    suppress_collinearity_warning,
    take_rows,
)
from fairlib.runner.tasks import Record, Result, Task, derive_seed

# Raise this when a change to the folds, the shifts or this module changes any score.
REVISION = 1
TRAINING = "training"
Batches = Mapping[
    str, tuple[str, RowIndexer]
]  # by name: a part of the split, and rows of that part


@dataclass(frozen=True)
class FitSpec:
    """The specification of one fit.

    Parameters
    ----------
    fold : int or None
        The held-out fold, or None to train on every row.
    training_set : str
        "original", or the name of a shifted training set.
    mitigator : Mitigator
        The mitigation method.
    classifier : Classifier
        The base classifier.
    candidates : int
        The number of hyperparameter candidates; 0 uses the defaults.
    literal : bool
        Refit every candidate in every inner fold.
    threshold : float, "f1" or None
        The lowest score of a positive decision. "f1" maximises F1 on the training rows, and None
        decides as ``predict`` does.
    """

    fold: int | None
    training_set: str
    mitigator: Mitigator
    classifier: Classifier
    candidates: int = 0
    literal: bool = False
    threshold: float | str | None = None

    def derive_seed(self, study_seed: int) -> int:
        """Return the seed. It excludes the mitigator, so compared fits share their random draws."""
        return derive_seed(study_seed, self.fold, self.training_set, self.classifier.name)

    def make_task(
        self,
        function: Callable[..., Result],
        study: Record,
        *,
        kind: str,
        rows: int,
        baseline: Task | None,
        **arguments: Any,
    ) -> Task:
        """Return the task ``function(shared, job=self, ...)``; ``study`` is `Splits.identity`."""
        mitigator, classifier = self.mitigator, self.classifier
        is_tuned = bool(self.candidates and classifier.grid)
        is_inclusive = isinstance(self.threshold, float) and classifier is not DEPLOYED
        threshold = 0.5 if self.threshold is None else self.threshold
        identity = study | {
            "sensitivity": REVISION,
            "split": [*study["split"], self.fold, self.training_set],
            "mitigator": [mitigator.name, mitigator.revision],
            "classifier": [classifier.name, classifier.revision],
            "search": [self.candidates if is_tuned else 0, self.literal],
            "threshold": {"from": threshold} if is_inclusive else threshold,
        }
        cost = classifier.cost[is_tuned] * (10 if is_tuned and self.literal else 1)
        cost *= mitigator.cost_factor if isinstance(mitigator, InProcessor) else 1
        reuses_scores = isinstance(mitigator, PostProcessor)
        tolerance = max(classifier.tolerance, mitigator.tolerance)
        # F1 is flat near its maximum, so a small change in the scores can move the threshold far.
        tolerance *= 10 if self.threshold == "f1" and classifier.name == NETWORK.name else 1
        fold = "every row" if self.fold is None else f"fold {self.fold}"
        return Task(
            function,
            {"job": self, **arguments},
            None if None in (classifier.revision, mitigator.revision) else identity,
            f"{mitigator.name} + {classifier.name}, {fold}, set {self.training_set}",
            (kind, mitigator.name, classifier.name),
            (PostProcessor.cost if reuses_scores else cost) * rows / 10_000,
            tolerance,
            baseline if reuses_scores else None,
            requires=tuple(filter(None, (*mitigator.requires, classifier.requires))),
        )


def plan_fits(
    jobs: Iterable[FitSpec], make_task: Callable[[FitSpec, Task | None], Task]
) -> list[Task]:
    """Return a task for each of ``jobs``, in which every baseline precedes its mitigators.

    ``make_task`` receives a job and the task of its unmitigated baseline.
    """
    baselines: dict[tuple[int | None, str, str], Task] = {}
    tasks = []
    for job in jobs:
        key = job.fold, job.training_set, job.classifier.name
        tasks.append(make_task(job, baselines.get(key)))
        if job.mitigator.name == NONE.name:
            baselines[key] = tasks[-1]
    return tasks


def run_fit(
    splits: Splits, job: FitSpec, upstream: Result | None, batches: Batches | None = None
) -> Result:
    """Fit ``job``, or post-process the scores of its baseline, ``upstream``.

    A post-processor decides on each of ``batches``, by default each whole part of the split.
    """
    split = splits.get_split(job.fold, job.training_set, blind=job.mitigator.blind)
    seed = job.derive_seed(splits.seed)
    if upstream is None:
        return fit_and_score(split, job, seed)
    batches = batches or {name: (name, ALL_ROWS) for name in split.test_sets}
    return _post_process(split, job, seed, upstream, batches)


def fit_and_score(split: Split, job: FitSpec, seed: int) -> Result:
    """Fit ``job`` and return each part's scores, with the chosen hyperparameters and threshold.

    An unmitigated model also scores its training rows, on which post-processors are fitted.
    """
    if job.classifier.name == DEPLOYED.name:
        return _read_scores(split, job)
    classifier, mitigator = job.classifier, job.mitigator
    takes_frame = classifier.takes_frame or getattr(mitigator, "takes_frame", False)
    X, *test_features = split.frames if takes_frame else split.matrices
    # An in-processor's classifier is tuned without it, on the classifier's own encoding.
    search_features = split.frames[0] if classifier.takes_frame else split.matrices[0]
    training = _make_training_set(split, job, search_features)
    hyperparameters = classifier.search(training, job.candidates, seed, literal=job.literal)
    estimator = clone_with_parameters(classifier.build(seed), hyperparameters)
    out_of_bag = job.threshold == "f1" and not job.literal and split.training.cluster_ids is None
    out_of_bag = out_of_bag and bool(classifier.grid) and isinstance(mitigator, PreProcessor)
    out_of_bag = out_of_bag and "oob_score" in estimator.get_params()

    def fit_model(rows: RowIndexer) -> _FittedModel:
        unfitted = clone_with_parameters(estimator, {"oob_score": True} if out_of_bag else {})
        if not isinstance(mitigator, InProcessor):
            return _FittedModel(fit_estimator(unfitted, training.build_sample(rows)), seed)
        model = mitigator.wrap(unfitted, seed)
        if mitigator.takes_threshold and job.threshold and not mitigator.selects_threshold:
            model.set_params(threshold=job.threshold)
        return _FittedModel(
            _fit_in_processor(model, mitigator, take_rows(X, rows), split.training, rows), seed
        )

    def fit_predict(training_rows: np.ndarray, test_rows: np.ndarray) -> np.ndarray:
        return fit_model(training_rows).predict_scores(take_rows(X, test_rows), part, test_rows)

    model, part = fit_model(ALL_ROWS), split.training
    if job.threshold is None or mitigator.selects_threshold:
        threshold = 0.0 if model.method == "decision_function" else 0.5
    elif job.threshold != "f1":
        threshold = get_previous_float(np.float32(job.threshold))
    elif out_of_bag:
        threshold = find_best_f1_threshold(
            part.y, model.estimator.oob_decision_function_[:, 1], part.weights
        )
    else:
        out_of_fold_scores = predict_out_of_fold(
            fit_predict, training.iterate_folds(seed), len(part.y)
        )
        threshold = find_best_f1_threshold(part.y, out_of_fold_scores, part.weights)

    inputs = zip(test_features, split.test_sets.values(), strict=True)
    scored = dict(zip(split.test_sets, inputs, strict=True))
    if mitigator.name == NONE.name:
        scored[TRAINING] = (X, part)
    arrays = {name: model.predict_scores(*scored[name]).astype(np.float32) for name in scored}
    is_user_defined = classifier.is_user_estimator or getattr(mitigator, "is_user_estimator", False)
    if mitigator.selects_threshold or (is_user_defined and job.threshold is None):
        arrays |= {_get_decision_key(name): model.predict(*scored[name]) for name in scored}
        if TRAINING in scored:
            threshold = _infer_threshold(
                arrays[TRAINING], arrays[_get_decision_key(TRAINING)], threshold
            )
    description = ", ".join(f"{name}={value}" for name, value in sorted(hyperparameters.items()))
    return Result({"hyperparameters": description, "threshold": threshold}, arrays)


def _post_process(
    split: Split, job: FitSpec, seed: int, baseline: Result, batches: Batches
) -> Result:
    assert isinstance(job.mitigator, PostProcessor)
    training = split.training.make_batch(baseline.arrays[TRAINING])
    inputs = [
        split.test_sets[part].make_batch(baseline.arrays[part], rows)
        for part, rows in batches.values()
    ]
    record = {name: baseline.record[name] for name in ("hyperparameters", "threshold")}
    predictions = job.mitigator.decide(
        training, split.training.y, inputs, record["threshold"], seed
    )
    named = zip(batches, predictions, strict=True)
    return Result(
        record, {_get_decision_key(name): np.asarray(y_pred, bool) for name, y_pred in named}
    )


def get_decisions(result: Result, name: str) -> np.ndarray:
    """Return the decisions in ``result`` for the part or batch ``name``."""
    if _get_decision_key(name) in result.arrays:
        return result.arrays[_get_decision_key(name)]
    return result.arrays[name].astype(float) > result.record["threshold"]


@dataclass(frozen=True)
class _FittedModel:
    """A fitted estimator, whose methods get the optional arguments that they accept."""

    estimator: Any
    seed: int

    @property
    def method(self) -> str:
        methods = ("predict_proba", "decision_function", "predict")
        return next(name for name in methods if hasattr(self.estimator, name))

    def predict_scores(self, X: Any, part: DataSubset, rows: RowIndexer = ALL_ROWS) -> np.ndarray:
        if mixture := self._get_mixture():
            return np.sum(
                [weight * model.predict_proba(X)[:, -1] for weight, model in mixture], axis=0
            )
        output = self._call_method(self.method, X, part, rows).astype(float)
        return output[:, -1] if output.ndim == 2 else output

    def predict(self, X: Any, part: DataSubset) -> np.ndarray:
        return self._call_method("predict", X, part, ALL_ROWS).ravel() == 1

    def _get_mixture(self) -> list[tuple[float, Any]]:
        """Return the weighted classifiers of a Fairlearn reduction, if they give probabilities."""
        weights = getattr(self.estimator, "weights_", None)
        if weights is None or not hasattr(self.estimator, "predictors_"):
            return []
        mixture = [(weights[index], model) for index, model in self.estimator.predictors_.items()]
        used = [(weight, model) for weight, model in mixture if weight > 0]
        return used if all(hasattr(model, "predict_proba") for _, model in used) else []

    def _call_method(self, name: str, X: Any, part: DataSubset, rows: RowIndexer) -> np.ndarray:
        method = getattr(self.estimator, name)
        keywords: dict[str, Any] = {}
        if has_parameter(method, "sensitive_features"):
            keywords["sensitive_features"] = part.group_names[rows]
        if has_parameter(method, "random_state"):
            keywords["random_state"] = self.seed
        return np.asarray(method(X, **keywords))


def _fit_in_processor(
    model: Any, mitigator: InProcessor, X: Any, part: DataSubset, rows: RowIndexer
) -> Any:
    keywords = {}
    if not mitigator.takes_frame:
        keywords["sensitive_features"] = (
            part.group_names if mitigator.is_user_estimator else part.groups
        )[rows]
    if part.weights is not None:
        if not has_parameter(model.fit, "sample_weight"):
            raise InputError(f"{type(model).__name__} takes no sample weights.")
        keywords["sample_weight"] = part.weights[rows]
    if part.cluster_ids is not None and has_parameter(model.fit, "ids"):
        keywords["ids"] = part.cluster_ids[rows]
    # The study measures whether the fairness bound is met, so the warning is redundant.
    with (
        suppress_collinearity_warning(),
        warnings.catch_warnings(action="ignore", category=BoundWarning),
    ):
        model.fit(X, part.y[rows], **keywords)
    return model


def _make_training_set(split: Split, job: FitSpec, X: Any) -> TrainingSet:
    mitigator, part = job.mitigator, split.training
    y, groups, weights = part.y, part.groups, part.weights
    duplicate_ids = (
        split.duplicate_codes if job.classifier.merges_duplicates and not job.literal else None
    )
    common: dict[str, Any] = {
        "duplicate_ids": duplicate_ids,
        "weights": weights,
        "cluster_ids": part.cluster_ids,
    }
    if not isinstance(mitigator, PreProcessor) or (preprocess := mitigator.preprocess) is None:
        return TrainingSet(X, y, **common)
    unscaled = make_encoder(scale=False)
    encoded = split.matrices[0] if mitigator.scaled else unscaled.fit_transform(split.frames[0])

    def transform_targets(rows: RowIndexer) -> Any:
        keywords = {} if weights is None else {"weights": weights[rows]}
        return preprocess(encoded[rows], y[rows], groups[rows], **keywords)

    if mitigator.before_search:
        return TrainingSet(X, transform_targets(ALL_ROWS)[0], **common)
    return TrainingSet(X, y, transform_targets, **common)


def _read_scores(split: Split, job: FitSpec) -> Result:
    parts = split.test_sets | {TRAINING: split.training}
    scores = {name: np.asarray(part.data.scores, float)[part.rows] for name, part in parts.items()}
    if job.threshold == "f1":
        threshold = find_best_f1_threshold(
            split.training.y, scores[TRAINING], split.training.weights
        )
    else:
        threshold = get_previous_float(np.float64(0.5 if job.threshold is None else job.threshold))
    return Result({"hyperparameters": "", "threshold": threshold}, scores)


def _infer_threshold(scores: np.ndarray, y_pred: np.ndarray, default: float) -> float:
    """Return the threshold that reproduces ``y_pred``, for post-processors to use."""
    is_default = np.array_equal(scores > default, y_pred) or y_pred.all()
    return default if is_default else float(scores[~y_pred].max())


def _get_decision_key(name: str) -> str:
    return f"{name}-decided"
