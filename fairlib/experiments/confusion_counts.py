"""Confusion counts of a fit on the resampled test sets, so that its record holds no rows."""

from collections.abc import Mapping

import numpy as np

from fairlib.experiments.fit import TRAINING, Batches, FitSpec, get_decisions, run_fit
from fairlib.experiments.splits import ORIGINAL, Split, Splits
from fairlib.metrics.counts import confusion_counts
from fairlib.mitigators.stages import PostProcessor
from fairlib.models.training import ALL_ROWS
from fairlib.runner.tasks import Record, Result
from fairlib.shifts.resampling import SAMPLE_BIAS


def fit_and_count(splits: Splits, job: FitSpec, upstream: Result | None = None) -> Result:
    """Return `fit_with_counts`, keeping only the scores that a post-processor may need."""
    result = fit_with_counts(splits, job, upstream)
    return Result(result.record, result.arrays if TRAINING in result.arrays else {})


def fit_with_counts(splits: Splits, job: FitSpec, upstream: Result | None) -> Result:
    """Run ``job`` and add the confusion counts of each test set to its record."""
    split = splits.get_split(job.fold, job.training_set, blind=job.mitigator.blind)
    test_sets = draw_test_sets(splits, job)
    result = run_fit(splits, job, upstream, test_sets)
    if isinstance(job.mitigator, PostProcessor):
        y_pred = {name: get_decisions(result, name) for name in test_sets}
    else:
        y_pred = {
            name: get_decisions(result, part)[rows] for name, (part, rows) in test_sets.items()
        }
    counts = count_confusion_cells(splits, split, test_sets, y_pred)
    record = {
        "training_cells": splits.count_cells(split.training),
        **result.record,
        "counts": counts,
    }
    return Result(record, result.arrays)


def draw_test_sets(splits: Splits, job: FitSpec) -> Batches:
    """Return each whole part and, if nothing else is shifted, the held-out rows' sets A-E."""
    parts = splits.get_split(job.fold, job.training_set, blind=job.mitigator.blind).test_sets
    test_sets: Batches = {name: (name, ALL_ROWS) for name in parts}
    if job.training_set != ORIGINAL or splits.other is not None:
        return test_sets
    samples = {
        name: splits.draw_shifted_set(name, parts[ORIGINAL], job.fold, "test")
        for name in SAMPLE_BIAS
    }
    return {**test_sets, **{name: (ORIGINAL, rows) for name, (rows, _) in samples.items()}}


def count_confusion_cells(
    splits: Splits, split: Split, test_sets: Batches, y_pred: Mapping[str, np.ndarray]
) -> Record:
    """Return each test set's confusion counts by group."""
    counts = {}
    for name, (part_name, rows) in test_sets.items():
        part = split.test_sets[part_name]
        weights = None if part.weights is None else part.weights[rows]
        cells = part.y[rows], y_pred[name], part.groups[rows]
        counts[name] = confusion_counts(*cells, splits.n_groups, weights)
    return counts
