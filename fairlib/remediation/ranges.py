"""Compare a batch's features with the ranges and levels that a saved model was trained on."""

from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from fairlib.data.columns import values
from fairlib.data.columns.codes import find_sentinels
from fairlib.data.columns.features import DATE_KIND, POOLED_LEVEL
from fairlib.remediation.saved_model import SavedModel

ALPHA = 1e-3  # per feature, the highest probability of rejecting a batch like the training rows
MIN_UNIT_FACTOR = 5  # by which all values must be smaller than the mean to suggest another unit
# Models of fairlib 0.1.0 hold a feature's mean and standard deviation, but no range.
FALLBACK_STANDARD_DEVIATIONS = 4
FALLBACK_MISSING_SHARE = 0.9


class FeatureCheck(NamedTuple):
    """One feature's rows outside the training data, and the reasons to reject the batch."""

    is_outside: pd.Series
    errors: list[str]


def compute_ranges(X: pd.DataFrame) -> dict[str, dict[str, float]]:
    """Return each numeric column's share of missing values, and its range.

    The range is rounded outwards to three significant digits, so that it is no row's exact value.
    """
    floor, ceiling = Context(3, ROUND_FLOOR), Context(3, ROUND_CEILING)
    return {
        str(name): {
            "minimum": float(floor.create_decimal(str(float(column.min())))),
            "maximum": float(ceiling.create_decimal(str(float(column.max())))),
            "missing_share": float(column.isna().mean()),
        }
        for name, column in X.items()
        if pd.api.types.is_numeric_dtype(column) and column.count()
    }


def check_feature(column: pd.Series, model: SavedModel) -> FeatureCheck:
    """Compare one column of a batch with the training rows of ``model``."""
    encoder, name = model.rule.encoder, str(column.name)
    mask, levels = encoder.get_column_mask([name]), encoder.levels[name]
    means = encoder.centre[mask]
    if levels is not None:
        return _check_categorical(column, pd.Series(means[:-1], levels), means[-1])
    return _check_numeric(column, means[0], encoder.scale[mask][0], model)


def _check_categorical(column: pd.Series, shares: pd.Series, missing_share: float) -> FeatureCheck:
    errors, present = list(_check_missing(column, missing_share)), column.dropna()
    is_unseen = ~present.isin(shares.index.drop(POOLED_LEVEL, errors="ignore"))
    pooled_share = shares.get(POOLED_LEVEL, 0) / (shares.sum() or 1)
    if _is_mostly_true(is_unseen, pooled_share):
        levels = values.format_names(shares.index, 3)
        errors.append(
            f"{column.name!r} has none of its training levels ({levels}) "
            f"in {is_unseen.sum():,} of {len(present):,} rows."
        )
    return FeatureCheck(column.notna() & ~column.isin(shares.index), errors)


def _check_numeric(column: pd.Series, mean: float, std: float, model: SavedModel) -> FeatureCheck:
    name, present = column.name, column.dropna()
    is_date = model.reading["features"][name] == DATE_KIND
    if stored := model.reading.get("ranges", {}).get(name):
        low, high, outside_share = stored["minimum"], stored["maximum"], 0.0
    else:
        low, high = mean + FALLBACK_STANDARD_DEVIATIONS * np.array([-std, std])
        outside_share = FALLBACK_STANDARD_DEVIATIONS**-2  # Chebyshev's inequality
    missing_share = stored["missing_share"] if stored else FALLBACK_MISSING_SHARE
    errors, is_outside = list(_check_missing(column, missing_share)), ~present.between(low, high)
    if _is_mostly_true(is_outside, outside_share):
        start, end = (np.datetime64(int(x), "D") if is_date else f"{x:g}" for x in (low, high))
        errors.append(
            f"{name!r} is outside its training range, {start} to {end}, in "
            f"{is_outside.sum():,} of {len(present):,} rows."
        )
    elif _has_larger_unit(present, mean, std):
        errors.append(
            f"{name!r} ranges from {present.min():g} to {present.max():g}, but its training mean "
            f"is {mean:g}, which suggests another unit."
        )
    elif len(present) and not is_date and (codes := find_sentinels(column)):
        if stored:
            codes = [code for code in codes if not low <= code <= high]
        elif present[~present.isin(codes)].std() < std / 2:
            codes = []  # Only with such values in training could the deviation be so large.
        if markers := [f"{code:.15g}" for code in codes]:
            errors.append(
                f"{name!r} has {' or '.join(markers)}, far from its other values: "
                f"{values.format_missing_option(markers, name)}."
            )
    return FeatureCheck(is_outside.reindex(column.index, fill_value=False), errors)


def _check_missing(column: pd.Series, training_share: float) -> Iterator[str]:
    if _is_mostly_true(column.isna(), training_share):
        yield f"{column.name!r} is missing in {column.isna().sum():,} of {len(column):,} rows."


def _is_mostly_true(flags: pd.Series, training_share: float) -> bool:
    """Whether most of the rows beyond ``training_share`` are flagged, and not by chance."""
    count, row_count = int(flags.sum()), len(flags)
    if count < 2 or count / row_count <= (1 + training_share) / 2:
        return False
    return bool(bdtrc(count - 1, row_count, training_share) < ALPHA)


def _has_larger_unit(present: pd.Series, mean: float, std: float) -> bool:
    """Whether all values are far nearer to 0 than ``mean``, which a range from 0 up cannot show."""
    largest = present.abs().max()
    if len(present) < 2 or not 0 < MIN_UNIT_FACTOR * largest < abs(mean):
        return False
    row_probability = std**2 / (std**2 + (abs(mean) - largest) ** 2)  # Cantelli's inequality
    return bool(row_probability ** len(present) < ALPHA)
