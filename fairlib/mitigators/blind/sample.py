"""The labelled sample on which a `BlindRule` is fitted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairlib.data.align import validate_sample_weight
from fairlib.data.groups import encode_groups
from fairlib.errors import InputError
from fairlib.models.labels import encode_binary_labels


@dataclass(frozen=True)
class LabelledSample:
    """The rows with a positive weight. ``y`` is 0 or 1, and ``sample_weight`` has a mean of 1."""

    y: np.ndarray
    group_index: np.ndarray
    group_names: list[str]
    sample_weight: np.ndarray
    cluster_ids: np.ndarray


def validate_sample(
    row_count: int, y: Any, sensitive_features: Any, sample_weight: Any, ids: Any
) -> tuple[np.ndarray, LabelledSample, np.ndarray]:
    """Return the two classes, the sample, and its mask over the ``row_count`` input rows."""
    classes, labels = encode_binary_labels(y)
    groups = encode_groups(sensitive_features)
    cluster_ids = np.arange(row_count) if ids is None else pd.factorize(pd.Series(ids))[0]
    for name, values in {"y": labels, "sensitive_features": groups, "ids": cluster_ids}.items():
        if len(values) != row_count:
            raise InputError(f"{name} has {len(values):,} rows, but X has {row_count:,}.")
    if cluster_ids.min() < 0:
        raise InputError(f"ids is missing in {np.count_nonzero(cluster_ids < 0):,} rows.")
    weights = validate_sample_weight(sample_weight, row_count)
    weights = np.ones(row_count) if weights is None else weights
    mask = weights > 0
    groups = groups[mask].remove_unused_categories()
    if len(names := list(groups.categories)) < 2:
        raise InputError(f"sensitive_features must have at least two groups; got {names}.")
    if not np.ptp(labels[mask]):
        raise InputError("y has only one class among the rows with a positive sample_weight.")
    group_index, weights = groups.codes.astype(np.intp), weights[mask] / weights[mask].mean()
    sample = LabelledSample(labels[mask], group_index, names, weights, cluster_ids[mask])
    return classes, sample, mask
