"""Means over folds, repeats or holdouts, with t intervals."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


@dataclass(frozen=True)
class TInterval:
    """An estimate and its standard error. It unpacks as the mean and the two bounds."""

    mean: float
    standard_error: float = 0.0
    degrees_of_freedom: float = np.inf
    level: float = 0.95

    @property
    def half_width(self) -> float:
        """The distance from the mean to either bound."""
        return float(stdtrit(self.degrees_of_freedom, (1 + self.level) / 2) * self.standard_error)

    @property
    def low(self) -> float:
        """The lower bound."""
        return self.mean - self.half_width

    @property
    def high(self) -> float:
        """The upper bound."""
        return self.mean + self.half_width

    def __iter__(self) -> Iterator[float]:
        return iter((self.mean, self.low, self.high))

    def adjust_for_multiplicity(self, count: int) -> TInterval:
        """Return the interval widened so that ``count`` of them hold jointly (Bonferroni).

        Parameters
        ----------
        count : int
        """
        return replace(self, level=1 - (1 - self.level) / count)

    def subtract_independent(self, other: TInterval) -> TInterval:
        """Return the difference from an independent estimate, with Welch's degrees of freedom.

        Parameters
        ----------
        other : TInterval
        """
        error = float(np.hypot(self.standard_error, other.standard_error))
        denominator = sum(
            term.standard_error**4 / term.degrees_of_freedom for term in (self, other)
        )
        return TInterval(
            self.mean - other.mean, error, error**4 / denominator if denominator else np.inf
        )


def compute_corrected_interval(
    values: ArrayLike, *, test_train_ratio: float | None = None, level: float = 0.95
) -> TInterval:
    """Return Nadeau and Bengio's corrected t interval for the mean of one value per split.

    To compare two methods, pass their differences on the same splits.

    Parameters
    ----------
    values : array of shape (splits,)
    test_to_train : float, optional
        Test rows per training row. The default is that of k-fold cross-validation, 1/(k - 1).
        For independent splits, 0 gives the ordinary t interval.
    level : float
        The confidence level.
    """
    sample = np.asarray(values, dtype=float)
    split_count = len(sample)
    if split_count < 2:
        return TInterval(float(sample[0]) if split_count else np.nan, np.nan)
    overlap = 1 / (split_count - 1) if test_train_ratio is None else test_train_ratio
    error = np.sqrt((1 / split_count + overlap) * sample.var(ddof=1))
    return TInterval(float(sample.mean()), float(error), split_count - 1, level)
