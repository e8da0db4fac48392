"""Public fairness metrics, which validate and encode array-like labels and groups."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from fairlib.data.align import check_aligned, validate_sample_weight
from fairlib.data.groups import encode_groups, find_reference_index
from fairlib.errors import InputError, validate_integer
from fairlib.metrics import counts as metrics
from fairlib.metrics.counts import DISPARITY_COLUMNS, PERFORMANCE_METRICS
from fairlib.metrics.disparities import compute_disparity
from fairlib.metrics.rates import EvaluationData
from fairlib.stats.estimates import check_confidence_level


class UndefinedMetricWarning(UserWarning):
    """A rate has a denominator of 0, so the metric is NaN."""


class _EncodedInputs:
    """The validated arguments of a public metric, with labels and groups as integer codes."""

    def __init__(
        self,
        y_true: Any,
        y_pred: Any,
        sensitive_features: Any,
        reference: Any,
        pos_label: Any,
        sample_weight: Any,
    ) -> None:
        check_aligned(
            y_true=y_true,
            y_pred=y_pred,
            sensitive_features=sensitive_features,
            sample_weight=sample_weight,
        )
        groups = encode_groups(sensitive_features)
        self.group_names = names = list(groups.categories)
        if len(names) < 2:
            raise InputError(
                f"sensitive_features has only one group, {names[0]!r}; two are required."
            )
        y_true, true_labels = _binarize_labels(y_true, "y_true", pos_label, len(groups))
        self.y_pred, predicted_labels = _binarize_labels(y_pred, "y_pred", pos_label, len(groups))
        if len(labels := true_labels | predicted_labels) > 2:
            raise InputError(
                "y_true and y_pred must have the same two labels; got "
                f"{_format_labels(true_labels)} versus {_format_labels(predicted_labels)}. "
                "If y_pred has scores, apply a threshold first."
            )
        _check_label_occurs("pos_label", pos_label, labels)
        weights = validate_sample_weight(sample_weight, len(groups))
        self.data = EvaluationData(groups.codes, len(names), y_true, weights, min_published_size=1)
        self.counts = metrics.confusion_counts(
            y_true, self.y_pred, groups.codes, len(names), weights
        )
        largest = int(self.counts.sum((1, 2)).argmax())
        self.reference = largest if reference is None else find_reference_index(groups, reference)


def statistical_parity_difference(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    reference: Any,
    pos_label: Any = 1,
    sample_weight: Any = None,
) -> float | pd.Series:
    """Return each group's selection rate minus the reference group's.

    Parameters
    ----------
    y_true : array-like
        The true labels.
    y_pred : array-like
        The predicted labels, with the same two values as ``y_true``. Scores are rejected.
    sensitive_features : array-like or DataFrame
        Each row's group. Several columns give their intersections.
    reference : value or tuple
        The group that the others are compared with.
    pos_label : value
        The positive label.
    sample_weight : array-like, optional
        Integer weights give the same result as repeated rows.

    Returns
    -------
    float or Series
        A float for two groups, and otherwise a value for each group other than the reference.

    Examples
    --------
    >>> from fairlib import statistical_parity_difference
    >>> y_pred, groups = [1, 0, 0, 0, 1, 1, 1, 0], list("aaaabbbb")
    >>> statistical_parity_difference(
    ...     [1, 0] * 4, y_pred, sensitive_features=groups, reference="b")
    -0.5
    """
    inputs = _EncodedInputs(y_true, y_pred, sensitive_features, reference, pos_label, sample_weight)
    return _compute_public_metric("spd", inputs)


def average_odds_difference(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    reference: Any,
    pos_label: Any = 1,
    sample_weight: Any = None,
) -> float | pd.Series:
    """Return the mean of each group's differences in true and false positive rate.

    The differences from the reference group are signed and can cancel, so `fairness_report` also
    gives the equalised odds difference. If a group lacks one of the true labels, its value is NaN
    and an ``UndefinedMetricWarning`` names the cause.

    Parameters
    ----------
    y_true : array-like
        The true labels.
    y_pred : array-like
        The predicted labels, with the same two values as ``y_true``. Scores are rejected.
    sensitive_features : array-like or DataFrame
        Each row's group. Several columns give their intersections.
    reference : value or tuple
        The group that the others are compared with.
    pos_label : value
        The positive label.
    sample_weight : array-like, optional
        Integer weights give the same result as repeated rows.

    Returns
    -------
    float or Series
        A float for two groups, and otherwise a value for each group other than the reference.

    Examples
    --------
    >>> from fairlib import average_odds_difference
    >>> average_odds_difference(
    ...     [1, 0, 1, 0], [1, 1, 1, 0], sensitive_features=list("aabb"), reference="b")
    0.5
    """
    inputs = _EncodedInputs(y_true, y_pred, sensitive_features, reference, pos_label, sample_weight)
    return _compute_public_metric("aod", inputs)


def fairness_report(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    reference: Any = None,
    pos_label: Any = 1,
    favourable: Any = None,
    sample_weight: Any = None,
    draws: int = 1000,
    level: float = 0.95,
    seed: int = 0,
) -> pd.DataFrame:
    """Return one model's fairness and performance metrics, with confidence intervals.

    The intervals are analytic, so they involve no resampling.

    Parameters
    ----------
    y_true : array-like
        The true labels.
    y_pred : array-like
        The predicted labels, with the same two values as ``y_true``. Scores are rejected.
    sensitive_features : array-like or DataFrame
        Each row's group. Several columns give their intersections.
    reference : value or tuple, optional
        The group that the others are compared with. The default is the largest group or, with
        ``favourable``, the group that is predicted that label at the highest rate.
    pos_label : value
        The positive label.
    favourable : value, optional
        The label that ``equal_opportunity`` and ``disparate_impact`` count, by default
        ``pos_label``.
    sample_weight : array-like, optional
        Sampling weights. Their scale has no effect.
    draws : int
        0 omits the intervals. All other values give the same intervals.
    level : float
        The confidence level.
    seed : int
        Unused.

    Returns
    -------
    DataFrame
        A row per metric and group: ``spd``, ``aod``, ``disparate_impact``, ``equal_opportunity``
        and ``equalised_odds`` against the reference, then ``recall``, ``accuracy`` and ``f1``
        for ``"all"``. The columns are ``value``, ``low``, ``high``, ``reference``, ``positive``
        and ``note``, which says why a value is undefined or that the model is constant.

    Examples
    --------
    >>> from fairlib import fairness_report
    >>> report = fairness_report([1, 0, 1, 0], [0, 1, 1, 0], sensitive_features=list("aabb"),
    ...                          reference="b")
    >>> report.loc[["aod", "equalised_odds"], "value"].tolist()
    [0.0, 1.0]
    """
    check_confidence_level(level)
    inputs = _EncodedInputs(y_true, y_pred, sensitive_features, reference, pos_label, sample_weight)
    counts, group_names = inputs.counts, inputs.group_names
    label = 1 if favourable is None else _encode_favourable(favourable, pos_label, y_true, y_pred)
    if favourable is not None and reference is None:
        inputs.reference = int(np.nanargmax(metrics.compute_selection_rate(counts, label)))
    has_intervals = validate_integer(draws, "draws", minimum=0) > 0
    bounds = _compute_bounds(inputs, label, (1 - level) / 2) if has_intervals else {}
    values = metrics.compute_disparity_columns(counts, inputs.reference, label)
    values |= {
        metric: np.atleast_1d(score(counts)) for metric, score in PERFORMANCE_METRICS.items()
    }
    others = {code: name for code, name in enumerate(group_names) if code != inputs.reference}
    reference_name, rows = group_names[inputs.reference], {}
    for metric, value in values.items():
        low, high = bounds.get(metric, np.full((2, len(value)), np.nan))
        for code, group in ({0: "all"} if metric in PERFORMANCE_METRICS else others).items():
            notes = [] if counts.sum((0, 1)).all() else ["the model is constant"]
            if np.isnan(value[code]):
                notes.append(_explain_undefined_value(inputs, metric, code, label))
            estimate = value[code], low[code], high[code]
            rows[metric, group] = *estimate, reference_name, pos_label, "; ".join(notes)
    index = pd.MultiIndex.from_tuples(list(rows), names=["metric", "group"])
    columns = ["value", "low", "high", "reference", "positive", "note"]
    return pd.DataFrame(list(rows.values()), index, columns)


def _explain_undefined_value(
    inputs: _EncodedInputs, metric: str, group: int, favourable: int = 1
) -> str:
    """Return the reason why ``metric`` is NaN for the group with the index ``group``."""
    names, reference = inputs.group_names, inputs.reference
    if metric in PERFORMANCE_METRICS:
        return "no row is positive"
    if metric == "disparate_impact":
        label = "positive" if favourable else "negative"
        return f"no row of the reference group {names[reference]!r} is predicted {label}"
    return " and ".join(
        f"group {names[code]!r} has no {label} rows"
        for code in (group, reference)
        for outcome, label in enumerate(("negative", "positive"))
        if not inputs.counts[code, outcome].any()
    )


def _compute_public_metric(metric: str, inputs: _EncodedInputs) -> float | pd.Series:
    values = metrics.compare_with_reference(inputs.counts, metric, inputs.reference)
    is_other = np.arange(len(values)) != inputs.reference
    for group in np.flatnonzero(np.isnan(values) & is_other).tolist():
        reason = _explain_undefined_value(inputs, metric, group)
        warnings.warn(f"{metric} is undefined: {reason}.", UndefinedMetricWarning, stacklevel=3)
    disparities = pd.Series(values, index=inputs.group_names, name=metric)[is_other]
    return float(disparities.iloc[0]) if len(disparities) == 1 else disparities


def _encode_favourable(favourable: Any, pos_label: Any, *columns: Any) -> int:
    """Return 1 if ``favourable`` is ``pos_label``, and 0 if it is the other label."""
    labels = {label for column in columns for label in pd.unique(np.ravel(column))}
    _check_label_occurs("favourable", favourable, labels)
    return int(favourable == pos_label)


def _compute_bounds(inputs: _EncodedInputs, favourable: int, alpha: float) -> dict[str, Any]:
    """Return the lower and upper confidence bounds of each metric of `fairness_report`."""
    rates, groups = inputs.data.compute_rates(inputs.y_pred), np.arange(len(inputs.group_names))
    references = np.full_like(groups, inputs.reference)
    bounds: dict[str, Any] = {
        column: compute_disparity(rates, metric, groups, references, favourable, alpha)[1:]
        for column, metric in DISPARITY_COLUMNS.items()
    }
    jaccard = np.array(rates.jaccard_index.compute_bounds(alpha))
    bounds["f1"] = 2 * jaccard / (1 + jaccard)
    return bounds | {
        "recall": rates.recall.compute_bounds(alpha),
        "accuracy": rates.accuracy.compute_bounds(alpha),
    }


def _binarize_labels(
    labels: Any, name: str, pos_label: Any, row_count: int
) -> tuple[np.ndarray, set[Any]]:
    """Return the mask of the rows that equal ``pos_label``, and the distinct labels."""
    values = labels if isinstance(labels, pd.Series) else np.asarray(labels)
    if values.shape not in ((row_count,), (row_count, 1)):
        raise InputError(f"{name} has shape {values.shape}, but there are {row_count:,} rows.")
    column = values if isinstance(values, pd.Series) else pd.Series(values.ravel(), copy=False)
    if column.hasnans:
        raise InputError(f"{name} is missing in {column.isna().sum():,} rows.")
    # Two comparisons are several times faster than hashing every row.
    first = column.iloc[0]
    is_first = (column == first).to_numpy(bool)
    second = column.iloc[int(is_first.argmin())]
    is_second = (column == second).to_numpy(bool)
    if not (is_first | is_second).all():
        raise InputError(
            f"{name} must have two labels; got {column.nunique():,} distinct values. "
            "If these are scores, apply a threshold first."
        )
    is_positive = (is_first & bool(first == pos_label)) | (is_second & bool(second == pos_label))
    return is_positive, {first, second}


def _check_label_occurs(name: str, label: Any, labels: set[Any]) -> None:
    if label not in labels:
        raise InputError(f"{name} {label!r} does not occur: found {_format_labels(labels)}.")


def _format_labels(labels: set[Any]) -> str:
    return " and ".join(sorted(repr(np.asarray(label).item()) for label in labels))
