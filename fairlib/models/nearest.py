"""Exact search for all rows within the k-th distance, ties included, in linear memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

# Distances this close, relative to their size, are equal but for rounding.
TIE_TOLERANCE = 1e-9
_MAX_BLOCK_PAIRS = 1 << 20


class NeighbourPairs(NamedTuple):
    """Pairs of a query and a point; each query's pairs are adjacent, nearest first."""

    query: np.ndarray
    point: np.ndarray
    distance: np.ndarray


class _QueryResult(NamedTuple):
    """Each query's points, nearest first, and a distance within which there is no other."""

    point: np.ndarray
    distance: np.ndarray
    radius: np.ndarray


class KDTreeIndex:
    """SciPy's k-d tree, for few features."""

    extra_neighbours = 1

    def __init__(self, points: np.ndarray) -> None:
        # Storing and querying the points in leaf order improves CPU cache locality.
        self.points, self.order = points, KDTree(points, leafsize=48, balanced_tree=False).indices
        self.tree = KDTree(points[self.order], leafsize=48, balanced_tree=False)

    def order_queries(self, queries: np.ndarray) -> np.ndarray:
        is_self_query = queries is self.points
        return self.order if is_self_query else KDTree(queries, balanced_tree=False).indices

    def query_neighbours(self, queries: np.ndarray, neighbour_count: int) -> _QueryResult:
        distance, indices = self.tree.query(queries, k=range(1, neighbour_count + 1))
        return _QueryResult(self.order[indices], distance, distance[:, -1])


class BruteForceIndex:
    """scikit-learn's brute-force search, for many features."""

    extra_neighbours = 8  # Repeating a query to resolve ties costs as much as the first query.

    def __init__(self, points: np.ndarray) -> None:
        self.points, self.index = points, NearestNeighbors(algorithm="brute").fit(points)

    def order_queries(self, queries: np.ndarray) -> np.ndarray:
        return np.arange(len(queries))

    def query_neighbours(self, queries: np.ndarray, neighbour_count: int) -> _QueryResult:
        approximate_distance, indices = self.index.kneighbors(queries, neighbour_count)
        # Its distances come from dot products, whose rounding would break ties.
        indices.sort(axis=1)
        differences = (self.points[column] - queries for column in indices.T)
        distance = np.sqrt([np.einsum("ij,ij->i", array, array) for array in differences]).T
        order = np.argsort(distance, axis=1, kind="stable")
        rounding_error = 4 * (queries.shape[1] + 8) * np.finfo(float).eps
        squared_radius = approximate_distance[:, -1] ** 2 * (
            1 - rounding_error
        ) - rounding_error * (queries**2).sum(axis=1)
        indices, distance = (np.take_along_axis(array, order, 1) for array in (indices, distance))
        return _QueryResult(indices, distance, np.sqrt(squared_radius.clip(min=0)))


def find_neighbours(
    index: KDTreeIndex | BruteForceIndex, counts: np.ndarray, queries: np.ndarray, k: int
) -> Iterator[NeighbourPairs]:
    """Yield blocks of pairs, doubling the neighbour count until no tie can be missing."""
    pending, neighbour_count = (
        index.order_queries(queries),
        int(np.ceil(k / counts.mean())) + index.extra_neighbours,
    )
    while len(pending):
        neighbour_count = min(neighbour_count, len(counts))
        unfinished = []
        for rows in np.array_split(
            pending, min(len(pending), len(pending) * neighbour_count // _MAX_BLOCK_PAIRS + 1)
        ):
            indices, distance, radius = index.query_neighbours(queries[rows], neighbour_count)
            is_closer = distance * (1 + TIE_TOLERANCE) < radius[:, None]
            is_complete = ((counts[indices] * is_closer).sum(axis=1) >= k) | (
                neighbour_count == len(counts)
            )
            unfinished.append(rows[~is_complete])
            if is_complete.any():
                yield NeighbourPairs(
                    rows[is_complete].repeat(neighbour_count),
                    indices[is_complete].ravel(),
                    distance[is_complete].ravel(),
                )
        pending, neighbour_count = np.concatenate(unfinished), 2 * neighbour_count
