"""Cross-validation: a score for every row, from a model that was not trained on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fairlib.data.dataset import Dataset, SummaryFunction
from fairlib.evaluation.evaluator import Predictions
from fairlib.evaluation.results import ModelKey
from fairlib.experiments.fit import FitSpec, get_decisions, plan_fits, run_fit
from fairlib.experiments.splits import ORIGINAL, OTHER, Splits, get_focus_group
from fairlib.experiments.validation import check_reweighing_support
from fairlib.mitigators.stages import NONE, Mitigator
from fairlib.models.classifiers import Classifier
from fairlib.models.training import ALL_ROWS
from fairlib.runner.run import run_plan
from fairlib.runner.tasks import Entry, Plan, Result, Task

type SplitsKey = tuple[int, int]


class TrainingSpec(NamedTuple):
    """The data that each model is trained on and scores.

    Without ``other``, each fold of ``data`` is scored by a model trained on the remaining folds,
    shifted by ``training_set``. Otherwise one model is trained on ``data`` and scores ``other``.
    """

    data: Dataset
    training_set: str = ORIGINAL
    other: Dataset | None = None


@dataclass(frozen=True)
class CrossValidator:
    """Models and their fitting options, which are those of `fairlib.stress`."""

    models: Sequence[tuple[Mitigator, Classifier]]
    candidates: int = 0
    threshold: float | str | None = None
    folds: int = 5
    seed: int = 0
    jobs: int = -1
    cache: bool = True
    scheduler: str | None = None
    progress: bool = False

    def predict_held_out(
        self, specs: Sequence[TrainingSpec], summarise: SummaryFunction = Dataset.summary
    ) -> list[dict[ModelKey, Predictions]]:
        """Return each model's predictions for each of ``specs``, using one pool of workers."""
        for model in self.models:
            check_reweighing_support(*model)
        datasets = {id(data): data for spec in specs for data in (spec.data, spec.other) if data}
        summaries = {key: summarise(data) for key, data in datasets.items()}
        splits: dict[SplitsKey, Splits] = {}
        task_lists = []
        for spec in specs:
            key = _get_splits_key(spec)
            spec_summaries = [summaries[data_id] for data_id in key if data_id in summaries]
            if key not in splits:
                focus = get_focus_group(spec_summaries[0])
                splits[key] = Splits(
                    spec.data, spec.other, focus=focus, folds=self.folds, seed=self.seed
                )
            task_lists.append(self._plan_tasks(spec, spec_summaries))
        plan = Plan([task for tasks in task_lists for task in tasks], lambda: splits)
        options: dict[str, Any] = {"jobs": self.jobs, "scheduler": self.scheduler}
        results = run_plan(plan, cache=self.cache, arrays=True, progress=self.progress, **options)
        entries = dict(zip(plan.tasks, results, strict=True))
        return [
            _pool_folds(splits[_get_splits_key(spec)], {task: entries[task] for task in tasks})
            for spec, tasks in zip(specs, task_lists, strict=True)
        ]

    def _plan_tasks(self, spec: TrainingSpec, summaries: list[dict[str, Any]]) -> list[Task]:
        focus = summaries[0]["groups"][get_focus_group(summaries[0])]
        study = Splits.get_identity(summaries, focus, self.folds, self.seed)
        key, rows = _get_splits_key(spec), len(spec.data)

        def make_task(job: FitSpec, baseline: Task | None) -> Task:
            task = job.make_task(
                _run_task, study, kind="scores", rows=rows, baseline=baseline, key=key
            )
            # `fairlib.sensitivity` stores an unmitigated model's scores beside its counts.
            return replace(
                task,
                identity=task.identity and {**task.identity, "keeps": "scores"},
                fallback_identity=task.identity if job.mitigator is NONE else None,
            )

        folds = range(self.folds) if spec.other is None else [None]
        jobs = [
            FitSpec(fold, spec.training_set, *model, self.candidates, threshold=self.threshold)
            for fold in folds
            for model in self.models
            if spec.training_set == ORIGINAL or model[0].shifts_training
        ]
        return plan_fits(jobs, make_task)


def _get_splits_key(spec: TrainingSpec) -> SplitsKey:
    return id(spec.data), id(spec.other)


def _run_task(
    splits: dict[SplitsKey, Splits], job: FitSpec, key: SplitsKey, upstream: Result | None = None
) -> Result:
    return run_fit(splits[key], job, upstream)


def _pool_folds(splits: Splits, entries: dict[Task, Entry]) -> dict[ModelKey, Predictions]:
    """Join each model's predictions on the held-out folds, in the order of the rows."""
    part, data = (ORIGINAL, splits.data) if splits.other is None else (OTHER, splits.other)
    pooled: dict[ModelKey, Predictions] = {}
    for task, entry in entries.items():
        job = task.arguments["job"]
        model = ModelKey(job.mitigator.name, job.classifier.name)
        if model not in pooled:
            fold_scores = entry.arrays.get(part)
            y_score = None if fold_scores is None else np.empty(len(data), fold_scores.dtype)
            pooled[model] = Predictions(np.empty(len(data), bool), y_score, [])
        y_pred, y_score, batches = pooled[model]
        rows = ALL_ROWS if job.fold is None else splits.fold_rows[job.fold]
        y_pred[rows] = get_decisions(entry, part)
        batches.append((rows, entry.record["threshold"]))
        if y_score is not None:
            y_score[rows] = entry.arrays[part]
    return pooled
