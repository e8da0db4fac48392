"""Cross-validation folds, and the shifted training sets that are sampled from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairlib.data.dataset import Dataset, compute_cell_sizes
from fairlib.metrics.disparities import ORIGINAL_SCENARIO
from fairlib.metrics.rates import MISSING_OUTCOME
from fairlib.mitigators.stages import Batch
from fairlib.models.encoding import make_encoder
from fairlib.models.training import ALL_ROWS, RowIndexer, assign_folds, find_duplicate_ids
from fairlib.runner.tasks import Record, derive_seed
from fairlib.shifts.resampling import SAMPLE_BIAS, choose_focus, draw_shifted_sample

ORIGINAL = ORIGINAL_SCENARIO
OTHER = "other"


@dataclass(frozen=True)
class DataSubset:
    """A subset of a dataset's rows, with labels that a shift may have changed."""

    data: Dataset
    rows: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    names: np.ndarray

    def get_features(self, *, blind: bool = False) -> pd.DataFrame:
        """Return the features, without the sensitive columns if ``blind``."""
        return (self.data.blind() if blind else self.data).X.iloc[self.rows]

    @cached_property
    def group_names(self) -> np.ndarray:
        """Each row's group as a string, so that no estimator treats it as numeric."""
        return self.names[self.groups]

    @cached_property
    def weights(self) -> np.ndarray | None:
        """Sampling weights with a mean of 1, so that their scale cannot weaken a penalty."""
        if self.data.weights is None:
            return None
        weights = self.data.weights.to_numpy(float)[self.rows]
        return weights / weights.mean()

    @cached_property
    def cluster_ids(self) -> np.ndarray | None:
        """Integer codes that are equal for the rows of one identifier."""
        return None if self.data.ids is None else self.data.ids.iloc[self.rows].factorize()[0]

    def make_batch(self, scores: np.ndarray, rows: RowIndexer = ALL_ROWS) -> Batch:
        """Return a post-processor's input for ``rows``, given the ``scores`` of all rows."""
        features = self.get_features(blind=True).iloc[rows]
        weights = None if self.weights is None else self.weights[rows]
        return Batch(scores[rows].astype(float), self.groups[rows], features, weights)


@dataclass(frozen=True)
class Split:
    """A training set, and the parts that its model scores."""

    training: DataSubset
    test_sets: dict[str, DataSubset]
    blind: bool

    @cached_property
    def frames(self) -> list[pd.DataFrame]:
        """The features of the training set, then of each part."""
        return [
            part.get_features(blind=self.blind)
            for part in (self.training, *self.test_sets.values())
        ]

    @cached_property
    def matrices(self) -> list[np.ndarray]:
        """`frames`, encoded and standardised by an encoder fitted on the training set."""
        encoder = make_encoder()
        with np.errstate(invalid="ignore"):  # R's NA is a signalling NaN.
            training = encoder.fit_transform(self.frames[0])
            return [training, *map(encoder.transform, self.frames[1:])]

    @cached_property
    def duplicate_codes(self) -> np.ndarray | None:
        """Codes that are equal for duplicate training rows, or None if there are few."""
        return find_duplicate_ids(self.matrices[0])


def get_focus_group(summary: Record) -> int:
    """Return the index of the group that the resampled shifts act on."""
    reference = summary["groups"].index(summary["reference"])
    return choose_focus(np.array(summary["crosstab"]), reference)


class Splits:
    """The data and folds that all fits of a study share. Each worker receives them once."""

    def __init__(
        self, data: Dataset, other: Dataset | None, *, focus: int, folds: int, seed: int
    ) -> None:
        self.data, self.other, self.focus, self.seed = data, other, focus, seed
        self.folds, self.y = folds, data.y.to_numpy(np.int8)
        groups = data.groups
        self.groups, self.n_groups = groups.codes, len(groups.categories)
        names = groups.categories
        if other is not None:
            names = names.union(other.groups.categories, sort=False)
            self.other_groups = other.groups.set_categories(names).codes
        self.names = names.to_numpy(object)
        self._latest: dict[Any, Split] = {}

    @staticmethod
    def get_identity(summaries: list[Record], focus: str, folds: int, seed: int) -> Record:
        """Return the part of a task's identity that determines its rows."""
        return {
            "data": [summary["fingerprint"] for summary in summaries],
            "shifts": [focus, summaries[0]["thesis_shifts"]],
            "split": [seed, folds],
        }

    @cached_property
    def fold_index(self) -> np.ndarray:
        """Each row's held-out fold. Rows with one identifier share a fold."""
        cluster_ids = None if self.data.ids is None else self.data.ids.factorize()[0]
        return assign_folds(self.y, self.folds, derive_seed(self.seed, "folds"), cluster_ids)

    @cached_property
    def fold_rows(self) -> list[np.ndarray]:
        """Each fold's rows."""
        return [np.flatnonzero(self.fold_index == fold) for fold in range(self.folds)]

    def get_split(self, fold: int | None, training_set: str, *, blind: bool = False) -> Split:
        """Return one fit's rows. The latest split is cached, as fits share its encoding."""
        key = (fold, training_set, blind)
        split = self._latest.get(key) or self._make_split(*key)
        self._latest = {key: split}
        return split

    def count_cells(self, part: DataSubset) -> np.ndarray:
        """Return the number of rows of ``part`` by group and label."""
        return compute_cell_sizes(part.y, part.groups, self.n_groups)

    def draw_shifted_set(
        self, name: str, part: DataSubset, *purpose: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices in ``part`` and the labels of the shifted set ``name``."""
        seed = derive_seed(self.seed, *purpose, name in SAMPLE_BIAS)
        in_focus = part.groups == self.focus
        sample = draw_shifted_sample(
            name, part.y, in_focus, seed=seed, preset=self.data.thesis_shifts
        )
        return sample.rows, sample.get_labels(part.y)

    def _make_split(self, fold: int | None, training_set: str, blind: bool) -> Split:
        held_out = np.zeros(len(self.y), bool) if fold is None else self.fold_index == fold
        training = self._make_part(~held_out)
        parts = {} if fold is None else {ORIGINAL: self._make_part(held_out)}
        if training_set != ORIGINAL:
            rows, y = self.draw_shifted_set(training_set, training, fold, "train")
            training = DataSubset(
                self.data, training.rows[rows], y, training.groups[rows], self.names
            )
        elif self.other is not None:
            y = self.other.y.fillna(MISSING_OUTCOME).to_numpy(np.int8)
            parts[OTHER] = DataSubset(
                self.other, np.arange(len(y)), y, self.other_groups, self.names
            )
        return Split(training, parts, blind)

    def _make_part(self, mask: np.ndarray) -> DataSubset:
        rows = np.flatnonzero(mask)
        return DataSubset(self.data, rows, self.y[rows], self.groups[rows], self.names)
