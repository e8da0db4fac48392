"""The dataset, the folds and the shifted sets, with the same rows and order as the author's."""

from __future__ import annotations

import csv
import lzma
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState
from sklearn.model_selection import StratifiedKFold

from replay import ROOT, SEED

DATA_PATH = ROOT / "fairlib/data/sets/bundled/taiwan.csv.xz"
CROSS_VALIDATOR = StratifiedKFold(5, shuffle=True, random_state=SEED)

# Per set: the cell (male, default), and the fraction of it to sample or to relabel.
SAMPLE_BIAS = {"A": ((1, 0), 1.0), "B": ((0, 1), 0.9), "D": ((1, 1), 0.9), "E": ((0, 0), 1.0)}
LABEL_BIAS = {"F": ((0, 0), 0.07), "G": ((1, 1), 0.12), "I": ((0, 1), 0.12), "J": ((1, 0), 0.07)}


class TaiwanSample(NamedTuple):
    """Rows of the Taiwan dataset.

    Parameters
    ----------
    X : ndarray
        Feature matrix.
    y : ndarray
        Binary labels.
    male : ndarray
        1 for men and 0 for women.
    """

    X: np.ndarray
    y: np.ndarray
    male: np.ndarray

    def select_rows(self, indices: np.ndarray) -> TaiwanSample:
        return TaiwanSample(self.X[indices], self.y[indices], self.male[indices])

    def get_cell_mask(self, cell: tuple[int, int]) -> np.ndarray:
        return (self.male == cell[0]) & (self.y == cell[1])


class TrainingSplit(NamedTuple):
    """One training set and its test sets.

    Parameters
    ----------
    fold : int
        Fold number, from 1.
    trained_on : str
        Name of the training set, or "all" if it is unshifted.
    train : TaiwanSample
        Training rows.
    tests : dict[str, TaiwanSample]
        Test sets by name.
    rng : RandomState
        Generator in the state that the hyperparameter search starts from.
    """

    fold: int
    trained_on: str
    train: TaiwanSample
    tests: dict[str, TaiwanSample]
    rng: RandomState


def load_taiwan() -> TaiwanSample:
    """Load the 26 features in the author's order, which affects a tree's feature sampling."""
    with lzma.open(DATA_PATH, "rt") as file:
        names, *lines = csv.reader(file)
    table = dict(zip(names, np.array(lines, dtype=float).T))
    male = table["SEX"] == 1
    columns = [
        table["LIMIT_BAL"],
        table["AGE"],
        *(table[f"PAY_{month}"].clip(min=0) for month in (0, 2, 3, 4, 5, 6)),
        *(table[f"{kind}_AMT{month}"] for kind in ("BILL", "PAY") for month in range(1, 7)),
        male,
        *(table["EDUCATION"] == code for code in (1, 2, 3)),
        *(table["MARRIAGE"] == code for code in (1, 2)),
    ]
    default = table["default payment next month"]
    return TaiwanSample(np.column_stack(columns), default.astype(int), male.astype(int))


def _sample_fraction(rng: RandomState, indices: np.ndarray, fraction: float) -> np.ndarray:
    return rng.choice(indices, round(fraction * len(indices)), replace=False)


def _apply_sample_bias(rows: TaiwanSample, name: str, rng: RandomState) -> TaiwanSample:
    all_indices = np.arange(len(rows.y))
    shared = _sample_fraction(RandomState(SEED), all_indices, 0.5)
    remaining = np.setdiff1d(all_indices, shared)
    if name == "C":
        return rows.select_rows(np.concatenate([shared, _sample_fraction(rng, remaining, 0.6)]))
    cell, fraction = SAMPLE_BIAS[name]
    oversampled = _sample_fraction(rng, remaining[rows.get_cell_mask(cell)[remaining]], fraction)
    men = [(1, 1), (1, 0)] if cell[0] else [(1, 0), (1, 1)]
    others = [
        remaining[rows.get_cell_mask(other)[remaining]]
        for other in [*men, (0, 1), (0, 0)]
        if other != cell
    ]
    fill = rng.choice(
        np.concatenate(others), round(0.6 * len(remaining)) - len(oversampled), replace=False
    )
    return rows.select_rows(np.concatenate([shared, oversampled, fill]))


def _apply_label_bias(rows: TaiwanSample, name: str, rng: RandomState) -> TaiwanSample:
    kept = rows.select_rows(_sample_fraction(rng, np.arange(len(rows.y)), 0.8))
    if name == "H":
        return kept
    cell, fraction = LABEL_BIAS[name]
    flip = np.zeros(len(kept.y), dtype=bool)
    flip[_sample_fraction(rng, np.flatnonzero(kept.get_cell_mask(cell)), fraction)] = True
    return kept._replace(y=kept.y ^ flip).select_rows(np.argsort(flip, kind="stable"))


def draw_set(rows: TaiwanSample, name: str) -> tuple[TaiwanSample, RandomState]:
    """Return a shifted set and the generator in its state after the draw.

    Parameters
    ----------
    rows : TaiwanSample
        Rows to sample from.
    name : str
        Set name, from "A" to "J".
    """
    rng = RandomState(SEED)
    return (_apply_sample_bias if name in "ABCDE" else _apply_label_bias)(rows, name, rng), rng


def generate_splits(study: str) -> Iterator[TrainingSplit]:
    """Yield every training set of a study with its test sets.

    Parameters
    ----------
    study : str
        "test" or "train": the data that are shifted.
    """
    rows = load_taiwan()
    rng = RandomState(SEED)
    for fold, (train_indices, test_indices) in enumerate(
        CROSS_VALIDATOR.split(rows.X, rows.y), start=1
    ):
        train, test = rows.select_rows(train_indices), rows.select_rows(test_indices)
        if study == "test":
            drawn = {name: draw_set(test, name) for name in "ABCDE"}
            yield TrainingSplit(fold, "all", train, {name: drawn[name][0] for name in drawn}, rng)
            rng = drawn["E"][1]  # the scripts reseed the global generator for every set
        else:
            for name in "ABCDEFGHIJ":
                shifted, rng = draw_set(train, name)
                yield TrainingSplit(fold, name, shifted, {"all": test}, rng)
