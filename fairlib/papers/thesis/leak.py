"""The effect of label leakage in the thesis's scripts, which tune the threshold on test labels."""

import pandas as pd

from fairlib.experiments.confusion_counts import (
    count_confusion_cells,
    draw_test_sets,
    fit_with_counts,
)
from fairlib.experiments.fit import FitSpec
from fairlib.experiments.sensitivity import Sensitivity
from fairlib.experiments.splits import Splits
from fairlib.models.threshold import find_best_f1_threshold
from fairlib.runner.tasks import Result, Task


class LeakageStudy(Sensitivity):
    """A two-period study that also records the counts under leakage, for comparison only."""

    def get_leaked_results(self) -> pd.DataFrame:
        """Return `get_results` with each F1 threshold selected on the test labels."""
        return self._build_table(self._get_test_sets(), "counts_with_leak")

    def _make_task(self, job: FitSpec, baseline: Task | None) -> Task:
        study, rows = self._identity | {"leak": 1}, self.summary["rows"]
        return job.make_task(_fit_with_leakage, study, kind=self.kind, rows=rows, baseline=baseline)


def _fit_with_leakage(splits: Splits, job: FitSpec) -> Result:
    result, split = fit_with_counts(splits, job, None), splits.get_split(job.fold, job.training_set)
    y_pred = {}
    for name, part in split.test_sets.items():
        scores = result.arrays[name].astype(float)
        y_pred[name] = scores > find_best_f1_threshold(part.y, scores)
    counts = count_confusion_cells(splits, split, draw_test_sets(splits, job), y_pred)
    return Result(result.record | {"counts_with_leak": counts})
