"""Confusion counts by group, and the point values of registered metrics on them.

The last three axes of ``counts`` are [group, y_true, y_pred]. Leading axes, such as folds or
bootstrap samples, are preserved. A rate with a denominator of 0 is NaN.
"""

import numpy as np
from numpy.typing import ArrayLike

from fairlib.metrics.confusion import compute_group_values
from fairlib.metrics.registry import get_metric
from fairlib.stats.arrays import divide_or_nan

# The registered metric behind each column of `fairlib.sensitivity` and `fairlib.fairness_report`.
DISPARITY_COLUMNS = {
    "spd": "spd",
    "aod": "aod",
    "disparate_impact": "impact_ratio",
    "equal_opportunity": "equal_opportunity",
    "equalised_odds": "equalised_odds",
}


def confusion_counts(
    y_true: np.ndarray,
    y_pred: np.ndarray,
    groups: np.ndarray,
    n_groups: int,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Return each group's confusion matrix, as an array [group, y_true, y_pred].

    Parameters
    ----------
    y_true : array of {0, 1} [row]
    y_pred : array of {0, 1} [row]
    groups : array of int [row]
        The index of each row's group.
    n_groups : int
    weights : array [row], optional
        Sample weights, which are summed in place of counting rows.
    """
    dtype = np.min_scalar_type(4 * n_groups)
    cells = groups.astype(dtype) * 4 + y_true.astype(dtype) * 2 + y_pred.astype(dtype)
    return np.bincount(cells, weights, minlength=4 * n_groups).reshape(n_groups, 2, 2)


def compare_with_reference(
    counts: np.ndarray, metric_name: str, reference: int, favourable: int | None = None
) -> np.ndarray:
    """Return each group's disparity from the reference group: a difference or a ratio.

    Parameters
    ----------
    counts : array [..., group, y_true, y_pred]
    metric_name : str
        The name of a registered metric.
    reference : int
        The index of the reference group.
    favourable : {0, 1}, optional
        The favourable label, by default 1.
    """
    metric = get_metric(metric_name)
    if names := metric.components:
        components = [compare_with_reference(counts, name, reference, favourable) for name in names]
        return np.abs(components).max(axis=0)
    values = compute_group_values(metric, counts, favourable)
    reference_value = values[..., [reference]]
    return divide_or_nan(values, reference_value) if metric.is_ratio else values - reference_value


def compute_disparity_columns(
    counts: np.ndarray, reference: int, favourable: int | None = None
) -> dict[str, np.ndarray]:
    """Return `compare_with_reference` for each of `DISPARITY_COLUMNS`.

    Parameters
    ----------
    counts : array [..., group, y_true, y_pred]
    reference : int
        The index of the reference group.
    favourable : {0, 1}, optional
        The favourable label, by default 1.
    """
    return {
        column: compare_with_reference(counts, metric_name, reference, favourable)
        for column, metric_name in DISPARITY_COLUMNS.items()
    }


def compute_base_rate(counts: np.ndarray) -> np.ndarray:
    """Return each group's base rate.

    Parameters
    ----------
    counts : array [..., group, y_true, y_pred]
    """
    return compute_group_values(get_metric("base_rate"), counts)


def compute_selection_rate(counts: np.ndarray, label: int = 1) -> np.ndarray:
    """Return each group's selection rate.

    Parameters
    ----------
    counts : array [..., group, y_true, y_pred]
    label : {0, 1}
        The prediction that counts as selected.
    """
    return compute_group_values(get_metric("impact_ratio"), counts, label)


def compute_spd(counts: np.ndarray, reference: int) -> np.ndarray:
    """Return each group's statistical parity difference.

    Parameters
    ----------
    counts : array [..., group, y_true, y_pred]
    reference : int
        The index of the reference group.
    """
    return compare_with_reference(counts, "spd", reference)


def compute_aod(counts: np.ndarray, reference: int) -> np.ndarray:
    """Return each group's average odds difference.

    Parameters
    ----------
    counts : array [..., group, y_true, y_pred]
    reference : int
        The index of the reference group.
    """
    return compare_with_reference(counts, "aod", reference)


def compute_disparate_impact(counts: np.ndarray, reference: int, label: int = 1) -> np.ndarray:
    """Return each group's selection rate divided by the reference group's.

    Parameters
    ----------
    counts : array [..., group, y_true, y_pred]
    reference : int
        The index of the reference group.
    label : {0, 1}
        The prediction that counts as selected.
    """
    return compare_with_reference(counts, "impact_ratio", reference, label)


def compute_recall(counts: np.ndarray) -> np.ndarray:
    """Return the recall over all groups.

    Parameters
    ----------
    counts : array [..., group, y_true, y_pred]
    """
    return compute_group_values(get_metric("equal_opportunity"), counts.sum(-3))


def compute_accuracy(counts: np.ndarray) -> np.ndarray:
    """Return the accuracy over all groups.

    Parameters
    ----------
    counts : array [..., group, y_true, y_pred]
    """
    return compute_group_values(get_metric("accuracy"), counts.sum(-3))


def compute_f1(counts: np.ndarray) -> np.ndarray:
    """Return the F1 score over all groups.

    Parameters
    ----------
    counts : array [..., group, y_true, y_pred]
    """
    pooled = counts.sum(-3)
    return divide_or_nan(2 * pooled[..., 1, 1], pooled[..., 1, :].sum(-1) + pooled[..., 1].sum(-1))


PERFORMANCE_METRICS = {"recall": compute_recall, "accuracy": compute_accuracy, "f1": compute_f1}


def compute_mitigation_effect(unmitigated: ArrayLike, mitigated: ArrayLike) -> np.ndarray:
    """Return the reduction in absolute disparity, divided by the larger absolute disparity.

    It lies in [-1, 1]. It is negative if mitigation increases the disparity, and 0 if both are 0.

    Parameters
    ----------
    unmitigated : array-like
        The disparity without mitigation.
    mitigated : array-like
        The disparity with mitigation.
    """
    before, after = np.abs(unmitigated), np.abs(mitigated)
    larger = np.maximum(before, after)
    return (before - after) / np.where(larger == 0, 1, larger)
