"""The weighted empirical distribution of one group's scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd


class Sample(NamedTuple):
    """One group's scores in a batch, with their weights, none of which is 0."""

    scores: np.ndarray
    weights: np.ndarray

    @property
    def size(self) -> float:
        """Weights count as repeated rows, but small ones make no fewer rows."""
        return max(len(self.scores), self.weights.sum())


@dataclass
class Distribution:
    """One group's sorted scores, with weights that sum to one, from ``count`` rows."""

    values: np.ndarray
    weights: np.ndarray
    count: float

    @classmethod
    def from_scores(cls, rows: Sample) -> Distribution:
        """Represent each weighted row by its first copy, its last copy, and the rest."""
        scores, weights = rows
        order, unit = np.argsort(scores), min(1.0, weights.min())
        first = np.full(len(scores), unit)
        last = np.minimum(weights[order] - unit, unit)
        parts = np.column_stack([first, weights[order] - first - last, last]).ravel()
        is_nonzero = parts > 1e-9 * unit
        return cls(
            scores[order].repeat(3)[is_nonzero], parts[is_nonzero] / weights.sum(), rows.size
        )

    @cached_property
    def edges(self) -> np.ndarray:
        return np.concatenate([[0.0], np.cumsum(self.weights)])

    @cached_property
    def ranks(self) -> np.ndarray:
        return self.edges[1:] - self.weights / 2

    def compute_cdf(self, scores: np.ndarray) -> np.ndarray:
        return self.edges[np.searchsorted(self.values, scores, "right")]

    def compute_ranks(self, scores: np.ndarray, tie_position: np.ndarray | float) -> np.ndarray:
        """Return the ranks of ``scores``; ``tie_position``, in [0, 1], orders tied scores."""
        ranks = np.interp(scores, self.values, self.ranks)
        first = np.searchsorted(self.values, scores, "left")
        end = np.searchsorted(self.values, scores, "right")
        tied = end - first > 1
        first, end, tie_position = (
            first[tied],
            end[tied],
            np.broadcast_to(tie_position, tied.shape)[tied],
        )
        spread = self.edges[first] + tie_position * (self.edges[end] - self.edges[first])
        ranks[tied] = np.clip(spread, self.ranks[first], self.ranks[end - 1])
        return ranks

    def blend_with(self, new: Distribution) -> Distribution:
        """Return a mixture with ``new``, weighted by the evidence of a distribution shift.

        Without a shift, the expected Anderson-Darling squared distance is about 1/m + 1/n. The
        resulting James-Stein weight then equals pooling, and tends to 1 as the distance grows.
        """
        m, n = self.count, new.count
        values = np.concatenate([self.values, new.values])
        order = np.argsort(values, kind="stable")
        cumulative_counts = np.cumsum(
            np.concatenate([m * self.weights, n * new.weights])[order]
        ).round(4)
        percentiles = np.floor(np.arange(0.005, 1, 0.01) * (m + n))
        points = values[order[np.searchsorted(cumulative_counts, percentiles, "right")]]
        points = points[points < values.max()]
        before, after = self.compute_cdf(points), new.compute_cdf(points)
        pooled = (m * before + n * after) / (m + n)
        distance = np.sum((after - before) ** 2 / (pooled * (1 - pooled))) / max(len(points), 1)
        new_weight = 1 - (1 / n) / max(distance, 1 / m + 1 / n)
        weights = np.concatenate([(1 - new_weight) * self.weights, new_weight * new.weights])
        return Distribution(values[order], weights[order], m + n)


def compute_knot_ranks(distributions: list[Distribution], rows: float) -> np.ndarray:
    """Return the ranks, of ``rows`` repeated rows, between which every quantile is linear."""
    below = np.floor(
        np.concatenate([distribution.ranks for distribution in distributions]) * rows - 0.5
    )
    below = pd.unique(below)  # Groups share most of them, and hashing is quicker than sorting.
    return (np.unique(np.clip([below, below + 1], 0, rows - 1)) + 0.5) / rows
