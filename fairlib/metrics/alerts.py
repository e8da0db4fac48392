"""Alerts for a batch whose SPD significantly exceeds a tolerance. No labels are needed.

The input is an array [..., group, decision]: confusion counts summed over the true label.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fairlib.metrics.breaking import DEFAULT_TOLERANCE, check_tolerance
from fairlib.stats.arrays import divide_or_nan
from fairlib.stats.estimates import (
    Estimate,
    check_confidence_level,
    compute_absolute_bounds,
    estimate_proportion,
)


class DisparityAlerts(NamedTuple):
    """Each group's SPD, its confidence bounds, and whether it raises an alert.

    The intervals hold for all groups at once. The reference has zeros, an absent group NaN.
    """

    spd: np.ndarray
    low: np.ndarray
    high: np.ndarray
    alert: np.ndarray


def disparity(
    decisions: ArrayLike,
    reference: int,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    level: float = 0.95,
) -> DisparityAlerts:
    """Alert for each group whose interval for SPD lies entirely outside ±`tolerance`.

    While no group's true SPD is outside it, at most about 1 - `level` of batches raise any alert:
    the groups share that error rate (Bonferroni).
    `fairlib.monitor` with this reference is equivalent.

    Parameters
    ----------
    decisions : array [..., group, decision]
        Row counts.
    reference : int
        The index of the reference group.
    tolerance : float
        The largest absolute SPD that is accepted.
    level : float
        The family-wise confidence level.

    Examples
    --------
    >>> result = disparity([[900, 100], [830, 170], [780, 220]], 0, tolerance=0.05)
    >>> result.spd.round(2).tolist(), result.alert.tolist()
    ([0.0, 0.07, 0.12], [False, False, True])
    """
    check_tolerance(tolerance)
    check_confidence_level(level)
    table = np.asarray(decisions, dtype=float)
    group_count = table.shape[-2]
    comparison_count = max(np.count_nonzero(table.sum(axis=-1), axis=-1).max() - 1, 1)
    reference_table = table[..., [reference] * group_count, :]
    spd = _estimate_rates(table, source=0) - _estimate_rates(reference_table, source=1)
    bounds = spd.compute_bounds((1 - level) / 2 / comparison_count)
    value, low, high = np.reshape([spd.value, *bounds], (3, *table.shape[:-1]))
    low[..., reference] = high[..., reference] = value[..., reference]
    return DisparityAlerts(value, low, high, compute_absolute_bounds(low, high)[0] > tolerance)


def _estimate_rates(table: np.ndarray, source: int) -> Estimate:
    """Return the flattened selection rates, with their errors on one of two independent sources."""
    row_counts = table.sum(axis=-1).ravel()
    rate = divide_or_nan(table[..., 1].ravel(), row_counts)
    influence = np.outer(np.sqrt(rate * (1 - rate) / row_counts), np.arange(2) == source)
    return estimate_proportion(
        rate, influence, np.where(row_counts, row_counts, np.nan), is_simple_sample=True
    )


def simulate_alert_rate(
    decisions: ArrayLike,
    reference: int,
    rows: int,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    level: float = 0.95,
    draws: int = 2000,
) -> float:
    """Return the share of simulated batches that raise an alert.

    Parameters
    ----------
    decisions : array [group, decision]
        Row counts, whose shares the batches are sampled from.
    reference : int
        The index of the reference group.
    rows : int
        The size of each batch.
    tolerance : float
        The largest absolute SPD that is accepted.
    level : float
        The family-wise confidence level.
    draws : int
        The number of batches.

    Examples
    --------
    >>> simulate_alert_rate([[900, 100], [700, 300]], 0, 2000)
    1.0
    """
    table = np.asarray(decisions, dtype=float)
    batches = np.random.default_rng(0).multinomial(rows, table.ravel() / table.sum(), size=draws)
    result = disparity(batches.reshape(draws, -1, 2), reference, tolerance=tolerance, level=level)
    return float(result.alert.any(-1).mean())
