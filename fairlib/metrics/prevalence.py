"""Estimate each group's base rate in an unlabelled batch (Saerens et al. 2002).

The estimate assumes label shift. It cannot detect concept drift, in which the labels change while
the distribution of the scores does not.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from fairlib.data.groups import encode_groups
from fairlib.errors import InputError
from fairlib.metrics.scores import get_group_indices, validate_scores
from fairlib.stats import mixtures
from fairlib.stats.arrays import divide_or_nan
from fairlib.stats.bootstrap import compute_percentile_interval, resample_counts

MIN_ROWS = 20
MAX_BINS = 10
COLUMNS = ["rows", "baseline", "estimate", "low", "high", "change_low", "change_high"]


def estimate_base_rates(
    baseline_scores: ArrayLike,
    baseline_y: ArrayLike,
    baseline_groups: Any,
    scores: ArrayLike,
    groups: Any,
    *,
    level: float = 0.95,
    baseline_weights: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> pd.DataFrame:
    """Estimate the new batch's share of positive labels, group by group.

    The method needs calibrated scores, so they are first cut into bins and calibrated on the
    labelled baseline, within each group. The baseline must be rows that the model was not trained
    on. The intervals resample both the baseline and the batch.

    Parameters
    ----------
    baseline_scores : array [baseline row]
    baseline_y : array [baseline row]
        The true labels, 0 or 1.
    baseline_groups : array-like [baseline row]
    scores : array [row]
        The new batch's scores, from the same model.
    groups : array-like [row]
    level : float
        The confidence level.
    baseline_weights : array [baseline row], optional
        The number of independent rows that each baseline row counts as.
    weights : array [row], optional
        The same for the new batch.

    Returns
    -------
    DataFrame
        A row per group of the batch. ``baseline`` is its old base rate; ``estimate``, ``low`` and
        ``high`` its new one; ``change_low`` and ``change_high`` bound the difference. ``fits`` is
        False if a goodness-of-fit test rejects label shift, which makes the estimate unreliable.
        ``note`` says so, or why there is no estimate.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> old, new = rng.random(9000) < 0.2, rng.random(9000) < 0.4
    >>> group = np.zeros(9000)
    >>> table = estimate_base_rates(rng.normal(2 * old), old, group, rng.normal(2 * new), group)
    >>> table[["baseline", "estimate"]].round(1).to_numpy().tolist()
    [[0.2, 0.4]]
    """
    old, y, old_rows = _validate_labelled(baseline_scores, baseline_y, baseline_groups, "baseline_")
    new = validate_scores(scores)
    baseline_weights = np.ones(len(old)) if baseline_weights is None else baseline_weights
    weights = np.ones(len(new)) if weights is None else weights
    records = {}
    for group, rows in get_group_indices(encode_groups(groups), len(new)).items():
        indices = old_rows.get(group, np.array([], dtype=int))
        baseline = old[indices], y[indices], baseline_weights[indices]
        records[group] = _estimate_group(*baseline, new[rows], weights[rows], level)
    frame = pd.DataFrame(list(records.values()), columns=[*COLUMNS, "fits", "note"])
    return frame.set_axis(pd.Index(list(records), name="group"))


def assess_calibration(
    scores: ArrayLike, y: ArrayLike, groups: Any, *, level: float = 0.95
) -> pd.DataFrame:
    """Check, in each group, whether scores are calibrated probabilities.

    Parameters
    ----------
    scores : array [row]
    y : array [row]
        The true labels, 0 or 1.
    groups : array-like [row]
    level : float
        The family-wise confidence level over the groups.

    Returns
    -------
    DataFrame
        A row per group. ``error`` is the mean distance between the score and the share of
        positives, over up to ten bins of equal size. ``calibrated`` is False if the error is
        significant (Hosmer-Lemeshow test), or if a score lies outside [0, 1].

    Examples
    --------
    >>> assess_calibration([0.5] * 100, [0, 0, 0, 1] * 25, ["a"] * 100).to_dict("records")
    [{'error': 0.25, 'calibrated': False}]
    """
    values, labels, group_rows = _validate_labelled(scores, y, groups)
    records = []
    for rows in group_rows.values():
        group_scores = values[rows]
        if group_scores.min() < 0 or group_scores.max() > 1:
            records.append((np.nan, False))
            continue
        bins = np.searchsorted(_compute_bin_edges(group_scores, labels[rows]), group_scores)
        excess = np.bincount(bins, labels[rows] - group_scores)
        variance = np.bincount(bins, group_scores * (1 - group_scores)).clip(min=1e-12)
        p_value = chdtrc(len(excess), np.sum(excess**2 / variance))
        records.append(
            (np.abs(excess).sum() / len(group_scores), p_value >= (1 - level) / len(group_rows))
        )
    return pd.DataFrame(records, pd.Index(list(group_rows), name="group"), ["error", "calibrated"])


def _estimate_group(
    old_scores: np.ndarray,
    y: np.ndarray,
    old_weights: np.ndarray,
    new_scores: np.ndarray,
    new_weights: np.ndarray,
    level: float,
) -> dict[str, Any]:
    totals = np.bincount(y, old_weights, 2)
    record = {
        "rows": len(new_scores),
        "baseline": divide_or_nan(totals[1], totals.sum()),
        "fits": None,
    }
    if totals.min() < MIN_ROWS:
        return record | {"note": f"the baseline has fewer than {MIN_ROWS} rows of one label"}
    if new_weights.sum() < MIN_ROWS:
        return record | {"note": f"the batch has fewer than {MIN_ROWS} rows"}
    edges = _compute_bin_edges(old_scores, y)
    baseline = np.bincount(
        np.searchsorted(edges, old_scores) * 2 + y, old_weights, 2 * len(edges) + 2
    ).reshape(-1, 2)
    # Scores that barely separate the labels would give a narrow interval around the old rate.
    if (
        not len(edges)
        or mixtures.compute_homogeneity_p_value(baseline[:, 1], baseline[:, 0]) > 0.001
    ):
        return record | {"note": "the scores do not separate the labels"}
    batch = np.bincount(np.searchsorted(edges, new_scores), new_weights, len(baseline))
    rate = float(mixtures.maximize_mixture_likelihood(baseline, batch))
    baselines = resample_counts(baseline)
    resampled_rates = mixtures.maximize_mixture_likelihood(
        baselines, resample_counts(batch, seed=1)
    )
    change = resampled_rates - baselines[..., 1].sum(-1) / baselines.sum((-2, -1))
    low, high = compute_percentile_interval(np.column_stack([resampled_rates, change]), level)
    fits = mixtures.compute_mixture_p_value(baseline, batch, rate) >= 0.01
    note = "" if fits else "label shift does not explain the change in the scores"
    estimates = dict(zip(COLUMNS[2:], [rate, low[0], high[0], low[1], high[1]], strict=True))
    return record | estimates | {"fits": fits, "note": note}


def _compute_bin_edges(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the upper edges of all bins but the last, with `MIN_ROWS` minority rows a bin."""
    bins = int(np.clip(min(y.sum(), len(y) - y.sum()) // MIN_ROWS, 2, MAX_BINS))
    edges = np.quantile(scores, np.arange(1, bins) / bins, method="lower")
    below_top = scores[scores < scores.max()]
    # A run of equal scores at the top gets a bin of its own.
    return np.unique(edges.clip(max=below_top.max())) if len(below_top) else edges[:0]


def _validate_labelled(
    scores: ArrayLike, y: ArrayLike, groups: Any, prefix: str = ""
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    values, labels = validate_scores(scores, f"{prefix}scores"), np.asarray(y)
    if labels.shape != values.shape or not np.isin(labels, (0, 1)).all():
        raise InputError(
            f"{prefix}y must have one label, 0 or 1, for each of {len(values):,} scores; got "
            f"shape {labels.shape} and values {pd.unique(labels.ravel())[:5].tolist()}."
        )
    return values, labels.astype(int), get_group_indices(encode_groups(groups), len(values))
