"""Means over the k nearest rows, for every k and every column of values from one search."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from fairlib.errors import InputError, validate_integer
from fairlib.models.encoding import check_cardinality, make_encoder, validate_features
from fairlib.models.nearest import (
    TIE_TOLERANCE,
    BruteForceIndex,
    KDTreeIndex,
    NeighbourPairs,
    find_neighbours,
)


class _TieGroups(NamedTuple):
    """The neighbours of a block of queries, as sets of equidistant points, nearest first."""

    queries: np.ndarray
    members: csr_array  # shape (tie groups, points)
    slot_counts: np.ndarray  # how many of its query's k slots each tie group fills


class Neighbours:
    """The ``k`` nearest reference rows of each new row.

    Categories become indicators, missing values are imputed and columns are standardised, all on
    the reference. Rows tied at the k-th distance share the remaining weight equally.

    Parameters
    ----------
    reference : DataFrame or array of shape (rows, features)
    new : DataFrame or array, optional
        By default the reference itself, in which each row is its own nearest neighbour.
    k : int
        The largest number of neighbours that `compute_means` will be asked for.
    scale : bool
        False measures distances in the columns' own units.

    Examples
    --------
    >>> Neighbours([[0], [1], [2]], k=2).compute_means([0.0, 4.0, 12.0], [1, 2])
    array([[ 0.,  4., 12.],
           [ 2.,  5.,  8.]])
    """

    def __init__(self, reference: Any, new: Any = None, *, k: int, scale: bool = True) -> None:
        reference = validate_frame(reference)
        check_k(k, len(reference))
        self.k = k
        rows, new_rows = _encode_tables(reference, new)
        points, self._point_indices, self._counts = find_unique_rows(rows)
        # Moments of the sorted distinct rows do not depend on row order, even in the last bit.
        centre = np.average(points, axis=0, weights=self._counts)
        extent = np.ptp(points, axis=0)
        squares = ((points - centre) / np.where(extent > 0, extent, 1)) ** 2  # cannot overflow
        deviation = extent * np.sqrt(np.average(squares, axis=0, weights=self._counts))
        # A constant column adds the same to every distance, so it is given no weight.
        deviation = np.where(extent > 0, deviation if scale else 1.0, np.inf)
        points = (points - centre) / deviation
        queries, self._query_indices = points, self._point_indices
        if new_rows is not None:
            queries, self._query_indices, _ = find_unique_rows(new_rows)
            queries = (queries - centre) / deviation
        # Beyond ten columns, a k-d tree is faster only if the row count far exceeds 2**features.
        features = reference.shape[1]
        use_tree = features <= 15 and len(points) > min(32 * 2**features, 30_000)
        use_tree |= points.shape[1] <= 10
        pairs = find_neighbours(
            KDTreeIndex(points) if use_tree else BruteForceIndex(points), self._counts, queries, k
        )
        self._tie_groups = list(map(self._group_ties, pairs))

    def compute_means(self, values: Any, ks: Sequence[int]) -> np.ndarray:
        """Average ``values[reference row, ...]`` into an array ``[k, new row, ...]``."""
        values = np.asarray(values, dtype=float)
        if not 1 <= min(ks) <= max(ks) <= self.k:
            raise InputError(f"ks must be between 1 and k={self.k}; got {list(ks)}.")
        columns = values.reshape(len(values), -1)
        sums = np.column_stack([self._sum_by_point(column) for column in columns.T])
        sizes = np.asarray(ks)
        means = np.empty((len(sizes), self._query_indices.max() + 1, columns.shape[1]))
        for queries, members, slot_counts in self._tie_groups:
            tie_means = (members @ sums) / (members @ self._counts)[:, None]
            slot_means = tie_means.repeat(slot_counts, axis=0).reshape(len(queries), self.k, -1)
            totals = slot_means.cumsum(axis=1)[:, sizes - 1]
            means[:, queries] = totals.swapaxes(0, 1) / sizes[:, None, None]
        # Rounding must not carry a mean past the values: a probability above 1, say.
        means.clip(columns.min(axis=0), columns.max(axis=0), out=means)
        return means[:, self._query_indices].reshape(len(sizes), -1, *values.shape[1:])

    def _sum_by_point(self, values: np.ndarray) -> np.ndarray:
        order = np.argsort(values)  # a fixed order of addition, whatever the order of the rows
        return np.bincount(self._point_indices[order], values[order])

    def _group_ties(self, pairs: NeighbourPairs) -> _TieGroups:
        query, point, distance = pairs
        new_query = np.r_[True, query[1:] != query[:-1]]
        starts = np.flatnonzero(
            new_query | np.r_[True, distance[1:] > distance[:-1] * (1 + TIE_TOLERANCE)]
        )
        rows = np.add.reduceat(self._counts[point], starts)
        nearer_count = rows.cumsum() - rows
        nearer_count -= np.maximum.accumulate(nearer_count * new_query[starts])
        slot_counts = np.clip(self.k - nearer_count, 0, rows)
        members = csr_array(
            (
                np.ones(len(point), dtype=bool),
                point.astype(np.int32),
                np.r_[starts, len(point)].astype(np.int32),
            ),
            shape=(len(starts), len(self._counts)),
        )
        return _TieGroups(query[new_query], members, slot_counts.astype(np.min_scalar_type(self.k)))


def check_k(k: Any, rows: int) -> None:
    """Raise `InputError` unless ``k`` is an integer from 1 to ``rows``."""
    if validate_integer(k, "k", minimum=1) > rows:
        raise InputError(f"k = {k} is larger than the {rows:,} reference rows.")


def validate_frame(X: Any) -> pd.DataFrame:
    """Return any table of features as a DataFrame with at least one row and column."""
    X = X if isinstance(X, pd.DataFrame | pd.Series | list) else validate_features(X)
    frame = pd.DataFrame(X).infer_objects()
    if frame.empty:
        raise InputError(f"X has {len(frame)} rows and {frame.shape[1]} features to compare.")
    if frame.columns.has_duplicates:
        raise InputError(
            f"X has two columns named {frame.columns[frame.columns.duplicated()][0]!r}."
        )
    for name, column in frame.items():
        if column.dtype.kind in "OMm":
            frame[name] = _convert_column(column)
    return frame


def _convert_column(column: pd.Series) -> pd.Series:
    """Convert times to seconds, Booleans to numbers, and other objects to strings."""
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz)
    if column.dtype.kind == "m":
        return column.dt.total_seconds()
    if pd.api.types.infer_dtype(column) == "boolean":
        return column.astype("Float64")
    return column.map(str, na_action="ignore") if column.dtype == object else column


def align_columns(new: Any, columns: pd.Index, *, needed: pd.Index) -> pd.DataFrame:
    """Pick the ``needed`` ones of the reference's ``columns``: by name if both sides have names."""
    frame = validate_frame(new)
    if isinstance(frame.columns, pd.RangeIndex) or isinstance(columns, pd.RangeIndex):
        if frame.shape[1] != len(columns):
            raise InputError(f"The new rows have {frame.shape[1]} features, not {len(columns)}.")
        frame = frame.set_axis(columns, axis=1)
    if missing_columns := [name for name in needed if name not in frame.columns]:
        raise InputError(f"The new rows lack the column {missing_columns[0]!r}.")
    return frame[needed]


def _encode_tables(reference: pd.DataFrame, new: Any) -> tuple[np.ndarray, np.ndarray | None]:
    frames = [reference]
    if new is not None:
        frames.append(align_columns(new, reference.columns, needed=reference.columns))
    numeric = [frame.select_dtypes(["number", "bool"]).astype(float) for frame in frames]
    arrays = [frame.to_numpy() for frame in numeric]
    for frame, array in zip(numeric, arrays, strict=True):
        if (infinite := np.isinf(array).any(axis=0)).any():
            raise InputError(f"Column {frame.columns[infinite][0]!r} holds an infinite value.")
    if any(array.shape[1] < reference.shape[1] or np.isnan(array).any() for array in arrays):
        _check_column_types(reference, frames[-1], numeric[0].columns)
        frames = [frame.set_axis(range(frame.shape[1]), axis=1) for frame in frames]
        encoder = make_encoder(scale=False)
        arrays = [encoder.fit_transform(frames[0]), *map(encoder.transform, frames[1:])]
    return arrays[0], None if new is None else arrays[1]


def _check_column_types(reference: pd.DataFrame, new: pd.DataFrame, numeric: pd.Index) -> None:
    for name, column in reference.items():
        if name in numeric:
            if not pd.api.types.is_numeric_dtype(new[name]) and new[name].notna().any():
                raise InputError(f"Column {name!r} is numeric in the reference rows only.")
        else:
            check_cardinality(column, "X")


def find_unique_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the unique rows in a fixed order, the inverse indices, and the counts."""
    rows = np.add(rows, 0.0, order="C", dtype=float)  # adding zero turns -0.0 into 0.0
    as_bytes = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first, inverse, counts = np.unique(
        as_bytes, return_index=True, return_inverse=True, return_counts=True
    )
    return rows[first], inverse, counts
