"""The thesis's shifted sets A-J, as row indices and label flips.

A shift acts on one of four cells: a focus group or all the rest, with label 0 or 1. Sets A-E
sample a cell more often, and F-J flip some of its labels. Each keeps 80% of the rows.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairlib.data.dataset import compute_cell_sizes
from fairlib.errors import validate_choice
from fairlib.stats.arrays import divide_or_nan

CORE_SHARE = 0.5  # of the rows, in all of A-E
ADDED_SHARE = 0.6  # of the other rows
KEPT_SHARE = 0.8  # of the rows, in all of F-J
MAX_FLIPPED_SHARE = 0.5  # beyond this, a cell's labels would be more wrong than right
MIN_FOCUS_ROWS = 100  # rows; a smaller group's positive rate is mostly noise


@dataclass(frozen=True)
class CellShift:
    """A shift of one cell.

    Parameters
    ----------
    relabels : bool
        Whether it flips labels, rather than resampling.
    cell : (int, int) or None
        (1 for the focus group or 0 for the rest, label). None leaves the distribution alone.
    share : float
        The thesis's share of that cell to add, or to flip.
    label_shift : float
        On other data, the requested change in the focus group's positive rate minus the rest's.
    """

    relabels: bool
    cell: tuple[int, int] | None = None
    share: float = 0.0
    label_shift: float = 0.0


SCENARIOS = {
    "A": CellShift(False, (1, 0), 1.0, -0.06),
    "B": CellShift(False, (0, 1), 0.9, -0.03),
    "C": CellShift(False),
    "D": CellShift(False, (1, 1), 0.9, 0.03),
    "E": CellShift(False, (0, 0), 1.0, 0.06),
    "F": CellShift(True, (0, 0), 0.07, -0.06),
    "G": CellShift(True, (1, 1), 0.12, -0.03),
    "H": CellShift(True),
    "I": CellShift(True, (0, 1), 0.12, 0.03),
    "J": CellShift(True, (1, 0), 0.07, 0.06),
}
SAMPLE_BIAS = tuple(name for name, scenario in SCENARIOS.items() if not scenario.relabels)
LABEL_BIAS = tuple(name for name, scenario in SCENARIOS.items() if scenario.relabels)


@dataclass(frozen=True)
class ShiftedSample:
    """The indices of the rows that a set keeps, and a mask of those whose label is flipped."""

    rows: np.ndarray
    flipped: np.ndarray

    def get_labels(self, y: np.ndarray) -> np.ndarray:
        """Return the set's labels, given those of all rows."""
        return y[self.rows] ^ self.flipped


def draw_shifted_sample(
    name: str, y: np.ndarray, in_focus: np.ndarray, *, seed: int, preset: bool = False
) -> ShiftedSample:
    """Draw one of the sets A-J. With one seed, A-E share their core and F-J their rows.

    Parameters
    ----------
    y : array of 0 and 1
    in_focus : array of bool
        The rows of the focus group.
    preset : bool
        Use the thesis's shares. Otherwise the share is solved for, to move the gap in positive
        rates by the scenario's amount or as near to it as the data allow.
    """
    scenario = SCENARIOS[validate_choice(name, SCENARIOS, "scenario")]
    order = np.random.default_rng(seed).permutation(len(y))
    in_cell, share = np.zeros(len(y), dtype=bool), 0.0
    if scenario.cell is not None:
        in_cell = (in_focus == scenario.cell[0]) & (y == scenario.cell[1])
        share = (
            scenario.share if preset else _solve_share(scenario, compute_cell_sizes(y, in_focus, 2))
        )
    if scenario.relabels:
        rows = order[: round(KEPT_SHARE * len(y))]
        flipped = _take_first_share(rows[in_cell[rows]], share)
        rows = np.sort(rows)
        return ShiftedSample(rows, np.isin(rows, flipped))
    core, remaining = np.split(order, [round(CORE_SHARE * len(y))])
    added_count = round(ADDED_SHARE * len(remaining))
    cell_rows, others = remaining[in_cell[remaining]], remaining[~in_cell[remaining]]
    # The set keeps its size even where the named cell is too large, or the others too small.
    cell_count = int(np.clip(round(share * len(cell_rows)), added_count - len(others), added_count))
    rows = np.sort(
        np.concatenate([core, cell_rows[:cell_count], others[: added_count - cell_count]])
    )
    return ShiftedSample(rows, np.zeros(len(rows), dtype=bool))


def compute_expected_shares(name: str, cells: np.ndarray, *, preset: bool = False) -> np.ndarray:
    """Return the expected share of each of the four cells that the set ``name`` keeps."""
    scenario = SCENARIOS[validate_choice(name, SAMPLE_BIAS, "scenario")]
    return _compute_kept_shares(
        scenario, cells, scenario.share if preset else _solve_share(scenario, cells)
    )


def compute_base_rate_difference(cells: np.ndarray) -> float:
    """Return the focus group's base rate minus the rest's, from the four cells' sizes."""
    rest, focus = cells[:, 1] / cells.sum(axis=1)
    return float(focus - rest)


def describe_cells(cells: np.ndarray, focus: int | np.ndarray) -> pd.DataFrame:
    """Return each set's base-rate difference and base rate, from cells [set, group, label]."""
    total, focus_cells = cells.sum(axis=1), cells[np.arange(len(cells)), focus]
    rate, focus_rate, rest_rate = (
        divide_or_nan(part[:, 1], part.sum(axis=1))
        for part in (total, focus_cells, total - focus_cells)
    )
    return pd.DataFrame({"label_gap": focus_rate - rest_rate, "positive_rate": rate})


def choose_focus(crosstab: np.ndarray, reference: int) -> int:
    """Return the large group whose base rate is farthest from that of ``reference``."""
    sizes = crosstab.sum(axis=1)
    rates = np.nan_to_num(divide_or_nan(crosstab[:, 1], sizes))
    others = np.delete(np.arange(len(sizes)), reference)
    eligible = others[sizes[others] >= min(MIN_FOCUS_ROWS, sizes[others].max())]
    return int(eligible[np.abs(rates[eligible] - rates[reference]).argmax()])


def _take_first_share(rows: np.ndarray, share: float) -> np.ndarray:
    return rows[: round(share * len(rows))]


def _compute_kept_shares(scenario: CellShift, cells: np.ndarray, share: float) -> np.ndarray:
    added, total = np.full((2, 2), ADDED_SHARE), cells.sum()
    if scenario.cell is not None and 0 < (cell_size := cells[scenario.cell]) < total:
        cell_count = np.clip(
            share * cell_size, ADDED_SHARE * total - (total - cell_size), ADDED_SHARE * total
        )
        added[:] = (ADDED_SHARE * total - cell_count) / (total - cell_size)
        added[scenario.cell] = cell_count / cell_size
    return CORE_SHARE + (1 - CORE_SHARE) * added


def _solve_share(scenario: CellShift, cells: np.ndarray) -> float:
    from scipy.optimize import brentq

    if scenario.cell is None:
        return 0.0
    side, label = scenario.cell
    cell_size, total = cells[side, label], cells.sum()
    if cell_size == 0 or not cells.sum(axis=1).all():
        return 0.0 if scenario.relabels else ADDED_SHARE
    if scenario.relabels:
        return float(
            min(abs(scenario.label_shift) * cells[side].sum() / cell_size, MAX_FLIPPED_SHARE)
        )

    def compute_residual(share: float) -> float:
        expected = cells * _compute_kept_shares(scenario, cells, share)
        return abs(scenario.label_shift) - abs(
            compute_base_rate_difference(expected) - compute_base_rate_difference(cells)
        )

    max_share = float(min(1.0, ADDED_SHARE * total / cell_size))
    return (
        max_share
        if compute_residual(max_share) >= 0
        else float(brentq(compute_residual, ADDED_SHARE, max_share))
    )
