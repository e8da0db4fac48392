"""Sensitivity analysis: fairness metrics by fold, distribution shift and model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairlib.data.checks import check_trainable
from fairlib.data.dataset import Dataset
from fairlib.errors import validate_choice, validate_integer
from fairlib.evaluation.confusion_table import KEY_COLUMNS, build_confusion_table
from fairlib.evaluation.settings import validate_threshold
from fairlib.experiments.confusion_counts import fit_and_count
from fairlib.experiments.fit import FitSpec, plan_fits
from fairlib.experiments.lazy_dataset import LazyDataset
from fairlib.experiments.model_grid import build_model_grid, configure_thresholds
from fairlib.experiments.splits import ORIGINAL, OTHER, Splits, get_focus_group
from fairlib.experiments.validation import (
    check_data,
    check_model,
    check_reweighing_support,
    check_takes_threshold,
)
from fairlib.models.classifiers import DEPLOYED
from fairlib.runner.run import run_plan
from fairlib.runner.tasks import Entry, Plan, Record, Task
from fairlib.shifts.resampling import SAMPLE_BIAS, SCENARIOS, describe_cells
from fairlib.stats.arrays import divide_or_nan

HELD_OUT = "held-out"


def sensitivity(
    data: Dataset | str,
    shift: Dataset | str = "test",
    *,
    mitigators: Sequence[Any] = ("reweighing",),
    classifiers: Sequence[Any] = ("lr", "xgb"),
    candidates: int = 10,
    folds: int = 5,
    seed: int = 0,
    jobs: int = -1,
    cache: bool = True,
    search: str = "fast",
    threshold: float | str | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Measure how fair each model stays when the data shift.

    Parameters
    ----------
    data : Dataset or str
        From `load` or `read`, or a dataset's name.
    shift : "test", "train", Dataset or str
        Shift the test data (sets A-E) or the training data (A-J). Given a second dataset, train
        on ``data`` and test on its held-out fold (scenario "held-out") and on all of the second
        ("other").
    mitigators : list of str or estimators
        Of "reweighing", "massaging", "adversarial", "tower", "adaptive", "unaware" (drop the
        sensitive columns), "blind-parity", "fair-ridge", "zafar", "aif360-reweighing",
        "themis-massaging", "aif360-adversarial", "fairlearn-threshold" and "fairlearn-reduction".
        "none" is always included. The adversarial ones run with "nn" and the linear ones beside
        "lr", whatever the classifiers. An estimator whose ``fit`` takes ``sensitive_features`` (an
        object, or "module:object") is fitted as it is, beside the classifier that it wraps.
    classifiers : list of str or estimators
        Of "lr", "rf", "dt", "xgb" and "nn", or scikit-learn estimators (objects, or
        "module:object"), which are fitted with no search. A pipeline gets the features as they
        are; all others get them encoded and standardised. "deployed" reads the ``scores``
        of the `Dataset` instead of fitting.
    candidates : int
        Random hyperparameter candidates, compared by recall. With 0, the defaults are used.
    folds : int
        Outer folds, each held out in turn.
    seed : int
        Decides the folds, the shifted sets and every fit's own seed.
    jobs : int
        Processes; -1 is one per core. This never changes a number.
    cache : bool
        False reads and writes no stored result.
    search : {"fast", "literal"}
        "literal" refits every candidate in each of five inner folds.
    threshold : float or "f1", optional
        The score from which a row is predicted positive. "f1" chooses it on the training data,
        and is the default with a second dataset. Otherwise a model decides as its ``predict`` does.
    scheduler : str, optional
        The address of a Dask scheduler to run the fits on.
    progress : bool
        Whether to show a progress bar.

    Returns
    -------
    DataFrame
        A row per ``fold``, ``scenario``, ``mitigator``, ``classifier`` and non-reference
        ``group``. ``spd`` and ``aod`` are the group minus the reference; ``recall``,
        ``accuracy`` and ``f1`` cover all rows. All are fractions, NaN where undefined. Then come
        the other gaps of `fairness_report`, the group's and the reference's confusion counts,
        the shifted set's ``label_gap`` and ``positive_rate``, whether the model is ``constant``,
        and the names of the ``reference`` group and the ``positive`` label.

    Examples
    --------
    >>> from fairlib import sensitivity
    >>> results = sensitivity("taiwan", classifiers=["lr"], candidates=0, cache=False)
    >>> spd = results.groupby(["mitigator", "scenario"])["spd"].mean()
    >>> bool(spd["reweighing", "A"] < spd["reweighing", "E"] < spd["none", "E"])
    True
    """
    return Sensitivity(
        data,
        shift,
        mitigators=mitigators,
        classifiers=classifiers,
        candidates=candidates,
        folds=folds,
        seed=seed,
        jobs=jobs,
        cache=cache,
        search=search,
        threshold=threshold,
        scheduler=scheduler,
        progress=progress,
    ).get_results()


class Sensitivity:
    """A validated study that runs on first use. The arguments are `sensitivity`'s.

    ``training_sets`` limits a shift of the training data to some of the sets A-J.

    Attributes
    ----------
    kind : {"test", "train", "periods"}
    summary, other_summary : dict
        The datasets' `Dataset.summary`; the second is None without a second dataset.
    focus : str
        The group on which the shifts act.
    models : list of (Mitigator, Classifier)
    """

    def __init__(
        self,
        data: Dataset | LazyDataset | dict[str, Any] | str,
        shift: Dataset | LazyDataset | dict[str, Any] | str = "test",
        *,
        mitigators: Sequence[Any] = ("reweighing",),
        classifiers: Sequence[Any] = ("lr", "xgb"),
        candidates: int = 10,
        folds: int = 5,
        seed: int = 0,
        jobs: int = -1,
        cache: bool = True,
        search: str = "fast",
        threshold: float | str | None = None,
        scheduler: str | None = None,
        progress: bool = False,
        training_sets: Sequence[str] = tuple(SCENARIOS),
    ) -> None:
        self.training_sets = [
            validate_choice(name, SCENARIOS, "training set") for name in training_sets
        ]
        self.models = build_model_grid(mitigators, classifiers)
        self.candidates = validate_integer(candidates, "candidates", minimum=0)
        self.folds = validate_integer(folds, "folds", minimum=2)
        self.seed = validate_integer(seed, "seed", minimum=0)
        self.literal = validate_choice(search, ("fast", "literal"), "search") == "literal"
        shift_name = isinstance(shift, str) and validate_choice(
            shift, ("test", "train", *LazyDataset.list_names()), "shift"
        )
        self.kind = str(shift_name) if shift_name in ("test", "train") else "periods"
        self._source = LazyDataset.from_data(data, cache=cache)
        self._other = LazyDataset.from_data(shift, cache=cache) if self.kind == "periods" else None
        self.summary = self._source.summary
        self.other_summary = self._other.summary if self._other else None
        check_data(self.summary, self.other_summary, self.folds)
        summaries = [summary for summary in (self.summary, self.other_summary) if summary]
        for model in self.models:
            check_model(*model, summaries, shifts_training=self.kind == "train")
        is_deployed = any(classifier is DEPLOYED for _, classifier in self.models)
        self.threshold = validate_threshold(
            "f1" if threshold is None and self.kind == "periods" else threshold,
            self._source.load().scores if is_deployed else None,
        )
        self.models = configure_thresholds(self.models, self.threshold)
        check_takes_threshold(self.models, self.threshold)
        self._focus = get_focus_group(self.summary)
        self.focus: str = self.summary["groups"][self._focus]
        self._identity = Splits.get_identity(summaries, self.focus, self.folds, self.seed)
        self._run_options: dict[str, Any] = {"jobs": jobs, "cache": cache}
        self._run_options |= {"scheduler": scheduler, "progress": progress}

    @cached_property
    def plan(self) -> Plan:
        """A task for each fold, training set and model."""
        return Plan(plan_fits(self._jobs, self._make_task), self._load_splits, _compute_cell_shares)

    @cached_property
    def entries(self) -> list[Entry]:
        """The plan's results, computed on first use."""
        return run_plan(self.plan, **self._run_options)

    def get_results(self) -> pd.DataFrame:
        """Return the table that `sensitivity` returns."""
        return self._build_table(self._get_test_sets())

    def get_unshifted_results(self) -> pd.DataFrame:
        """Return the same table for the whole held-out folds, as the scenario "original"."""
        return self._build_table({ORIGINAL: ORIGINAL})

    def get_fit_table(self) -> pd.DataFrame:
        """Return a row per fit: its hyperparameters, its threshold and its CPU seconds."""
        rows = [
            (
                *(job.fold, job.training_set, job.mitigator.name, job.classifier.name),
                *(entry.record["hyperparameters"], entry.record["threshold"], entry.seconds),
            )
            for job, entry in zip(self._jobs, self.entries, strict=True)
        ]
        keys = ["fold", "training_set", "mitigator", "classifier"]
        return pd.DataFrame(rows, columns=[*keys, "hyperparameters", "threshold", "seconds"])

    def _get_test_sets(self) -> dict[str, str]:
        """Return the test sets to report, each with its scenario's name."""
        if self.kind == "test":
            return {name: name for name in SAMPLE_BIAS}
        return {ORIGINAL: HELD_OUT, OTHER: OTHER} if self._other else {ORIGINAL: ORIGINAL}

    def _build_table(self, tests: dict[str, str], field: str = "counts") -> pd.DataFrame:
        keys, counts, cells = [], [], []
        shifts_training = self.kind == "train"
        for job, entry in zip(self._jobs, self.entries, strict=True):
            for test, name in tests.items():
                scenario = job.training_set if shifts_training else name
                keys.append((job.fold, scenario, job.mitigator.name, job.classifier.name))
                counts.append(entry.record[field][test])
                test_cells = np.sum(counts[-1], axis=-1)
                cells.append(entry.record["training_cells"] if shifts_training else test_cells)
        shifted = describe_cells(np.array(cells), self._focus)
        return build_confusion_table(
            pd.DataFrame(keys, columns=KEY_COLUMNS), np.array(counts), self.summary, shifted
        )

    @cached_property
    def _jobs(self) -> list[FitSpec]:
        training_sets = self.training_sets if self.kind == "train" else [ORIGINAL]
        return [
            FitSpec(fold, training_set, *model, self.candidates, self.literal, self.threshold)
            for fold in range(self.folds)
            for training_set in training_sets
            for model in self.models
        ]

    def _make_task(self, job: FitSpec, baseline: Task | None) -> Task:
        rows = self.summary["rows"]
        return job.make_task(
            fit_and_count, self._identity, kind=self.kind, rows=rows, baseline=baseline
        )

    def _load_splits(self) -> Splits:
        for model in self.models:
            check_reweighing_support(*model)
        other = self._other.load() if self._other else None
        data = self._source.load()
        if any(classifier is not DEPLOYED for _, classifier in self.models):
            check_trainable(data)
        return Splits(data, other, focus=self._focus, folds=self.folds, seed=self.seed)


def _compute_cell_shares(record: Record) -> np.ndarray:
    """Return each test set's confusion counts as shares of each group, for `fairlib verify`."""
    counts = np.array(list(record["counts"].values()))
    return divide_or_nan(counts, counts.sum((-2, -1), keepdims=True)).ravel()
