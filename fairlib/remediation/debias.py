"""Debias a table's column of predictions, and measure the change in dependence and error."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairlib.data.checks import check_features
from fairlib.data.columns.builder import build_dataset
from fairlib.data.columns.outcomes import resolve_threshold
from fairlib.data.dataset import Dataset, LeftOut
from fairlib.data.read import ColumnNames, Source, open_table, parse_read_options
from fairlib.errors import InputError, format_parameter, validate_choice
from fairlib.metrics.correlation import compute_kendall_tau, encode_attributes
from fairlib.metrics.disclosure import find_safe_rows
from fairlib.metrics.rates import MIN_PUBLISHED_SIZE
from fairlib.mitigators.barycentre import ParityMap
from fairlib.mitigators.tower import tower_debias
from fairlib.remediation.output import get_output_index, open_column_writer


@dataclass(frozen=True)
class DebiasResult:
    """The new column, with Kendall's tau and the error before and after.

    ``column`` has every row of the table, with NaN in those that ``left_out`` counts. ``tau`` has
    a row per sensitive attribute or level. ``error`` is None without a target.
    """

    column: pd.Series
    neighbour_columns: list[str]
    tau: pd.DataFrame
    error: dict[str, str | float] | None
    left_out: tuple[LeftOut, ...]
    notes: list[str]


def debias(
    source: Source,
    *,
    prediction: str,
    sensitive: ColumnNames,
    target: str | None = None,
    no_target: bool = False,
    method: str = "tower",
    k: int = 25,
    threshold: float | None = None,
    out: str | Path | None = None,
    **options: Any,
) -> DebiasResult:
    """Correct a table's column of predictions, as ``fairlib debias`` does.

    Parameters
    ----------
    source : path or DataFrame
        The table.
    prediction : str
        The column of scores or decisions.
    sensitive : str or list of str
        The sensitive columns. For "tower", a numeric one needs no ``cut``.
    target : str, optional
        The column of true outcomes, binary or numeric. It is used only to measure the error.
    no_target : bool
        Whether no column holds the true outcome. "tower" requires this or ``target``, because an
        outcome among the features would leak into the new scores.
    method : {"tower", "parity"}
        Average over nearest neighbours, or give each group the same score distribution.
    k : int
        The number of neighbours for "tower".
    threshold : float, optional
        The lowest positive score when the error is measured, by default 0.5.
    out : path, optional
        The path of a copy of the table with the new column appended.
    **options
        The other arguments of `read`.

    Returns
    -------
    DebiasResult
        ``column``, ``tau``, ``error``, ``neighbour_columns``, ``left_out`` and ``notes``. The
        column has a DataFrame's own index, or a file's row numbers.

    Examples
    --------
    >>> import pandas as pd
    >>> from fairlib import debias
    >>> pay = pd.DataFrame({"years": [1, 1, 5, 5], "sex": list("fmfm"), "pay": [30, 34, 50, 54]})
    >>> debias(pay, prediction="pay", sensitive="sex", no_target=True, k=2).column.tolist()
    [32.0, 32.0, 52.0, 52.0]
    """
    is_tower = validate_choice(method, ["tower", "parity"], "method") == "tower"
    target_options = f"{format_parameter('target')} or {format_parameter('no_target', True)}"
    if no_target and target is not None:
        raise InputError(f"Give {target_options}, not both.")
    options |= {"prediction": prediction, "sensitive": sensitive, "target": target}
    rules = parse_read_options(**options | {"unlabelled": True})
    table = open_table(source, rules)
    name = f"{table.find_column(prediction)}_debiased"
    with open_column_writer(table, [name], out) as write_columns:
        data, rows = build_dataset(table, rules, allow_continuous=True, with_features=is_tower)
        if is_tower and target is None and not no_target:
            error = f"The true outcome must not define the neighbours: give {target_options}."
            data = replace(data, troubles=(*data.troubles, error))
        check_features(data)
        result = _debias_dataset(data.blind(), is_tower, k, threshold)
        column = result.column.set_axis(rows).reindex(table.cells.index).rename(name)
        result.notes.extend(write_columns(column.to_frame()))
    return replace(result, column=column.set_axis(get_output_index(table, source)))


def _debias_dataset(data: Dataset, is_tower: bool, k: int, threshold: float | None) -> DebiasResult:
    assert data.scores is not None and data.schema is not None
    has_target = bool(data.y.notna().any())
    threshold = resolve_threshold(data.scores, threshold) if has_target and data.labels else None
    if is_tower and data.X.empty:
        option = format_parameter("method", "parity")
        raise InputError(f"No column is left to define the neighbours: give {option}.")
    debiased, notes = (
        (tower_debias(data.X, data.scores, k=k), []) if is_tower else _map_to_parity(data)
    )
    notes = [*data.notes, *notes]
    if decisions := data.schema.label_mapping.decisions:
        notes.append(f"The new column is a share of {decisions[1]!r}: use a threshold of 0.5.")
    scores = pd.DataFrame({"before": data.scores, "after": debiased})
    is_complete = data.sensitive_frame.notna().all(axis=1).to_numpy()
    if missing_count := sum(~is_complete):
        notes.append(f"Rows debiased, but left out of tau for a missing value: {missing_count:,}.")
    is_safe = _find_publishable_rows(data.take(is_complete))
    if not is_safe.all():
        notes.append(
            "Rows debiased, but left out of tau, which would disclose a group of fewer than "
            f"{MIN_PUBLISHED_SIZE} people: {sum(~is_safe):,}."
        )
    rows = np.flatnonzero(is_complete)[is_safe]
    tau = _compute_tau(scores.iloc[rows], data.take(rows))
    if tau["after"].abs().max() > tau["before"].abs().max():
        notes.append("Warning: the largest tau rose, so this did not help.")
    error = _compute_error(scores, data, threshold) if has_target else None
    neighbour_columns = list(data.X) if is_tower else []
    return DebiasResult(scores["after"], neighbour_columns, tau, error, data.left_out, notes)


def _map_to_parity(data: Dataset) -> tuple[np.ndarray, list[str]]:
    assert data.scores is not None
    if len(numeric := data.sensitive_frame.select_dtypes("number").columns):
        example = format_parameter("cut", {numeric[0]: [40]})
        raise InputError(f"Parity needs groups: bin the numeric {numeric[0]!r}, as in {example}.")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        mapping = ParityMap().fit(data.scores, data.sensitive, data.weights)
        mapped = mapping.transform(data.scores, data.sensitive, data.weights)
    return mapped, [str(warning.message) for warning in caught]


def _find_publishable_rows(data: Dataset) -> np.ndarray:
    categorical = data.sensitive_frame.select_dtypes("category")
    if categorical.empty:
        return np.ones(len(data), bool)
    levels = np.column_stack([column.cat.codes for _, column in categorical.items()])
    return find_safe_rows(levels, None if data.ids is None else data.ids.factorize()[0])


def _compute_tau(scores: pd.DataFrame, data: Dataset) -> pd.DataFrame:
    """Return tau by attribute. A binary one is named with the level that a positive tau favours."""
    groups = data.sensitive_frame.loc[:, lambda frame: frame.nunique() > 1]
    if groups.empty:
        return pd.DataFrame(np.nan, pd.Index([], name="attribute"), scores.columns)
    for name, column in groups.select_dtypes("category").items():
        groups[name] = column.cat.remove_unused_categories()
    binary = groups.select_dtypes("category").loc[:, lambda frame: frame.nunique() == 2]
    names = {name: f"{name}: {column.sort_values().iloc[-1]}" for name, column in binary.items()}
    attributes = encode_attributes(groups).rename(columns=names)
    tau = compute_kendall_tau(scores.T, attributes, data.weights).T
    return pd.DataFrame(tau, attributes.columns.rename("attribute"), scores.columns)


def _compute_error(
    scores: pd.DataFrame, data: Dataset, threshold: float | None
) -> dict[str, str | float]:
    """Return the mean absolute error, which for 0/1 decisions is the misclassification rate."""
    is_labelled = data.y.notna()
    predicted = scores if threshold is None else (scores >= threshold).astype(float)
    errors = predicted.sub(data.y, axis=0).abs()[is_labelled]
    weights = None if data.weights is None else data.weights[is_labelled]
    measure = "mean absolute error" if threshold is None else "misclassification rate"
    means = {name: float(np.average(errors[name], weights=weights)) for name in errors}
    return {"measure": measure, **means}
