"""Detect identifiers, duplicate rows, and features that leak the target or the group."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairlib.data.columns import dates, values
from fairlib.data.columns.numbers import NUMBER_LIKE_PATTERN
from fairlib.data.columns.values import ColumnError
from fairlib.errors import format_parameter

MIN_LEAK_ACCURACY = 0.96  # the balanced accuracy from which a single feature is a leak
MAX_CHECKED_LEVELS = 6  # of each sensitive attribute
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)\.?$|^id[\W_])|[a-z](ID|Id)$")
_PERSON = "person|customer|client|patient|subject|user|member|applicant|borrower|student|employee"
_PERSON_ID_NAME = re.compile(
    rf"(?i)^({_PERSON}|account)[\W_]?(id|code|key|no|nr|nbr|num|number|ref)?\.?$"
    r"|^(pid|ssn|e-?mail)$"
)
_POSSIBLE_ID_NAME = re.compile(
    r"(?i)(^|[\W_])(key|index|no|nr|number|ref)\.?$|^column 1$|^unnamed: 0$|^__index"
)
_SERIAL_NUMBER = re.compile(r"[a-z]+[_-]?\d+|[\da-f-]{32,}")
_FRACTION = re.compile(r"-?\d+[.,]\d*[1-9]\d*")
_MAX_STRATUM_SIZE = 2_500
_COARSE_BIN_COUNT = 50


def is_identifier(cells: pd.Series) -> bool:
    """Return whether a column is an identifier, by its name or by values such as C00123."""
    name = str(cells.name)
    if is_nested(cells):
        return False
    if _ID_NAME.search(name):
        return _exceeds_cardinality(cells, max(20, min(50, len(cells) / 50)))
    texts = set(map(values.casefold_text, cells.head(30).tolist())).difference(values.MISSING)
    if any(map(_FRACTION.fullmatch, texts)):
        return False  # a measurement, such as a body mass index
    is_serial = texts and all(map(_SERIAL_NUMBER.fullmatch, texts))
    if (is_serial and not dates.is_date_column(cells)) or _PERSON_ID_NAME.search(name):
        return _exceeds_cardinality(cells, max(50, len(cells) / 50))
    if _POSSIBLE_ID_NAME.search(name):
        return _exceeds_cardinality(cells, max(20, len(cells) / 5))
    return False


def is_nested(cells: pd.Series) -> bool:
    """Return whether the cells hold lists or records, as those of Parquet and JSON can."""
    return cells.dtype == object and pd.api.types.is_list_like(cells.bfill().iloc[0])


def is_free_text(cells: pd.Series) -> bool:
    """Return whether a long column has mostly distinct text, which would be slow to normalise."""
    if len(cells) < 10_000 or not isinstance(cells.dtype, pd.StringDtype):
        return False
    sample = set(map(values.casefold_text, values.sample_cells(cells, 100)))
    words = [cell for cell in sample if not NUMBER_LIKE_PATTERN.fullmatch(cell)]
    return len(words) > max(50, 0.9 * len(sample)) and cells.nunique() > 0.6 * len(cells)


def has_repeats(cells: pd.Series) -> bool:
    """Return whether over 1% of the rows repeat an earlier row's identifier."""
    with suppress(pa.ArrowException, TypeError):  # Increasing integers need no hashing.
        if (np.diff(pc.cast(pa.array(cells), pa.int64())) > 0).all():
            return False
    counts = cells[cells.duplicated()].value_counts()
    is_missing = values.casefold_texts(counts.index).isin(values.NUMERIC_MISSING).to_numpy()
    return bool(counts[~is_missing].sum() > 0.01 * len(cells))


def is_row_key(column: pd.Series) -> bool:
    """Return whether a parsed column has mostly distinct text, row numbers or account numbers."""
    if column.dtype != float:
        level_count = len(column.cat.categories)
        return bool(level_count > 10 and 20 < column.count() < 2 * level_count)
    for numbers in (column.to_numpy()[:2_000], column.to_numpy()):
        known = numbers[~np.isnan(numbers)]
        if (known % 1).any() or len(pd.unique(known)) < len(known):
            return False
    if len(known) <= 20:
        return False
    low, high = known.min(), known.max()
    return bool(high - low < 2 * len(known) or (low >= 1e7 and high < 10 * low))


def count_duplicate_rows(X: pd.DataFrame, other_columns: pd.DataFrame) -> int:
    """Return the number of rows that repeat an earlier one, or 0 if chance explains them.

    Chance collisions are estimated from rows that are equal in the continuous columns only.
    """
    continuous = [name for name in X.select_dtypes("number") if _exceeds_cardinality(X[name], 50)]
    if not continuous:
        return 0
    continuous_hashes = pd.util.hash_pandas_object(X[continuous], index=False)
    is_candidate = continuous_hashes.duplicated(keep=False).to_numpy()
    candidates = pd.concat([X[is_candidate], other_columns[is_candidate]], axis=1)
    row_hashes = pd.util.hash_pandas_object(candidates, index=False)
    is_duplicate = row_hashes.duplicated()
    collision_count = continuous_hashes[is_candidate][~is_duplicate].duplicated().sum()
    limit = max(0.02 * (len(X) - is_duplicate.sum()), 4 * collision_count, 10)
    return int(is_duplicate.sum()) if row_hashes[is_duplicate].nunique() > limit else 0


class LeakDetector:
    """Finds features that alone predict the target, or a group, almost without error.

    Rows that are equal in ``id_columns`` belong to one person. They count once, so that a value
    that merely identifies the person is not a leak.
    """

    def __init__(
        self, y: pd.Series | None, sensitive: pd.DataFrame, id_columns: pd.DataFrame
    ) -> None:
        self.target_samples = [] if y is None else _draw_samples([y], id_columns)
        self.group_samples = _draw_samples(_iterate_indicators(sensitive), id_columns)

    def find_target_leaks(self, column: pd.Series) -> list[ColumnError]:
        """Return an error for ``column`` if it leaks the target."""
        return _find_leaks(column, self.target_samples, "target", "is known before the outcome")

    def find_group_leaks(self, column: pd.Series) -> list[ColumnError]:
        """Return an error for ``column`` if it leaks a level of a sensitive attribute."""
        return _find_leaks(column, self.group_samples, "group", "may be used all the same")


class _LeakSample(NamedTuple):
    """A sample of rows, stratified by the binary column ``name``."""

    name: str
    rows: np.ndarray
    y: np.ndarray
    is_first_of_person: np.ndarray


def _exceeds_cardinality(cells: pd.Series, limit: float) -> bool:
    return bool(cells.head(int(2 * limit)).nunique() > limit or cells.nunique() > limit)


def _iterate_indicators(sensitive: pd.DataFrame) -> Iterator[pd.Series]:
    """Yield a one-vs-rest indicator for each attribute's largest non-missing levels."""
    for _, column in sensitive.items():
        levels = column.value_counts().index
        is_missing = values.casefold_texts(levels).isin([*values.NUMERIC_MISSING, values.BLANK])
        known_levels = levels[~is_missing.to_numpy()]
        is_known = column.isin(known_levels)
        for level in known_levels[: 1 if len(known_levels) == 2 else MAX_CHECKED_LEVELS]:
            yield (column == level).astype(float).where(is_known)


def _draw_samples(indicators: Iterable[pd.Series], id_columns: pd.DataFrame) -> list[_LeakSample]:
    samples = []
    for indicator in indicators:
        rng, y = np.random.default_rng(0), indicator.to_numpy()
        strata = [np.flatnonzero(y == label) for label in (0, 1)]
        if min(map(len, strata)) >= 10:
            rows = np.concatenate(
                [rng.choice(s, min(len(s), _MAX_STRATUM_SIZE), replace=False) for s in strata]
            )
            is_first = ~np.isin(rows, _find_repeated_rows(id_columns, rows))
            samples.append(_LeakSample(str(indicator.name), rows, y[rows].astype(int), is_first))
    return samples


def _find_repeated_rows(frame: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
    """Return those of ``rows`` that equal an earlier one of ``rows`` in every column."""
    # A row with a unique value has no duplicate, so a few columns usually eliminate every row.
    for _, column in frame.items():
        rows = rows[column.iloc[rows].astype("str").duplicated(keep=False)]
        if not len(rows):
            return rows
    return rows[frame.iloc[rows].astype("str").duplicated()] if frame.shape[1] else rows[:0]


def _find_leaks(
    column: pd.Series, samples: Iterable[_LeakSample], role: str, condition: str
) -> list[ColumnError]:
    x = (column.cat.codes if column.dtype == "category" else column).to_numpy()
    for name, rows, y, is_first in samples:
        ranks = np.unique(x[rows], return_inverse=True)[1]  # missing values last
        has_enough_people = np.bincount(y[is_first], minlength=2).min() >= 10
        if _is_predictive(ranks, y, _COARSE_BIN_COUNT) or (
            has_enough_people and _is_predictive(ranks[is_first], y[is_first], len(ranks))
        ):
            error = ColumnError(
                f"The {role} {name!r} can be read off {column.name!r} alone",
                f"name such a column in {format_parameter('ignore')}, or in "
                f"{format_parameter('keep')} if it {condition}",
            )
            return [error.with_column(str(column.name))]
    return []


def _is_predictive(x: np.ndarray, y: np.ndarray, bin_count: int) -> bool:
    """Return whether a majority vote in bins of the ranks ``x`` reaches `MIN_LEAK_ACCURACY`.

    The accuracy is balanced, and estimated by two-fold cross-validation.
    """
    class_sizes, error_counts = np.bincount(y), np.zeros(2)
    even, odd = slice(0, None, 2), slice(1, None, 2)
    for train, test in [(even, odd), (odd, even)]:
        ordered = np.sort(x[train])
        centres = np.flatnonzero(np.bincount(ordered[:: max(1, len(ordered) // bin_count)]))
        # Each rank goes to the nearest centre. Counting the midpoints below it needs no search.
        bins = np.bincount((centres[1:] + centres[:-1]) // 2 + 1, minlength=x.max() + 1).cumsum()[x]
        vote_by_label = [-1, 1] / np.bincount(y[train])
        votes = np.bincount(bins[train], vote_by_label[y[train]], len(centres))
        error_counts += np.bincount(y[test], (votes[bins[test]] > 0) != y[test], 2)
        if ((class_sizes - error_counts) / class_sizes).mean() < MIN_LEAK_ACCURACY:
            return False  # The other fold can only add errors.
    return True
