"""Normalise cell text, recognise missing values, and build categoricals.

Each distinct value is cleaned once, so the cost follows the number of distinct values.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable

import numpy as np
import pandas as pd

from fairlib.errors import InputError, format_parameter

MISSING = ["", "na", "n/a", "n.a.", "nan", "<na>", "nat", "null", "\\n", "?", "-", "--", ".", "–"]
MISSING += ["#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
# The three words are ordinary levels in a text column, but missing among numbers or dates.
NUMERIC_MISSING = [*MISSING, "none", "missing", "unknown"]
BLANK = "(blank)"
_SPACES = re.compile("[\x00-\x20\x7f-\xa0\u200b\ufeff]+")
_INSIGNIFICANT_SUFFIX = re.compile(r"(?<=\w)\.0*$|(?<=\d),00?$")
_INTEGER = re.compile(r"(-?\d+)(\.0+|,00?)")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")


class ColumnError(InputError):
    """An invalid column. ``alternative`` is a remedy by an option that only some commands have."""

    def __init__(self, problem: str, remedy: str = "", *, alternative: str = "") -> None:
        self.problem, self.remedy, self.column = problem, remedy, ""
        self.full_remedy = f"{remedy}, or {alternative}" if alternative else remedy
        super().__init__(f"{problem}: {self.full_remedy}.")

    def with_column(self, column: str) -> ColumnError:
        """Set the error's column, and return the error."""
        self.column = column
        return self


def merge_column_errors(
    errors: Iterable[ColumnError], *, with_alternatives: bool = True
) -> list[str]:
    """Return one message per remedy, naming every column that it applies to."""
    by_remedy: dict[str, list[ColumnError]] = {}
    for error in errors:
        remedy = error.full_remedy if with_alternatives else error.remedy
        by_remedy.setdefault(remedy, []).append(error)
    messages = []
    for remedy, (first, *others) in by_remedy.items():
        names = [error.column for error in others]
        suffix = f", and likewise {format_names(names, len(names))}" if names else ""
        messages.append(f"{first.problem}{suffix}: {remedy}.")
    return messages


def normalise_texts(values: Iterable[object]) -> pd.Series:
    """Return NFC-normalised text without extra whitespace or control characters."""
    return _map_text(_normalise_text, values)


def casefold_texts(values: Iterable[object]) -> pd.Series:
    """Return `normalise_texts` text, NFKC-normalised and in lower case."""
    return _map_text(casefold_text, values)


def compute_keys(values: Iterable[object]) -> pd.Series:
    """Return comparison keys, which are equal for "Male", " MALE" and "male."."""
    return _map_text(compute_key, values)


def casefold_text(value: object) -> str:
    """Apply `casefold_texts` to a single value."""
    return unicodedata.normalize("NFKC", _normalise_text(value)).lower().replace("ß", "ss")


def compute_key(value: object) -> str:
    """Apply `compute_keys` to a single value."""
    return _INSIGNIFICANT_SUFFIX.sub("", casefold_text(value))


def to_categorical(cells: pd.Series, missing: Collection[str] | None = ()) -> pd.Series:
    """Return a categorical with each level's most frequent spelling. Numeric levels sort first.

    The usual missing values stay missing, and so do those whose key is in ``missing``. With None,
    each is a level like any other.
    """
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    # str() of a NumPy float32 is its shortest decimal, which a conversion to float would lose.
    items = distinct.to_numpy() if distinct.dtype == "float32" else distinct.tolist()
    names = [_normalise_text(value) for value in items]
    names = [match[1] if (match := _INTEGER.fullmatch(name)) else name for name in names]
    if missing is None:
        names = [name or BLANK for name in names]
    level_keys = [compute_key(name) for name in names]
    row_counts: Counter[tuple[str, str]] = Counter()
    for name, level_key, count in zip(names, level_keys, np.bincount(codes).tolist(), strict=True):
        if missing is None or not (casefold_text(name) in MISSING or level_key in missing):
            row_counts[level_key, name] += count
    spelling: dict[str, str] = {}
    for level_key, name in sorted(row_counts, key=lambda pair: (-row_counts[pair], pair)):
        spelling.setdefault(level_key, name)
    numbers = {key: float(key) for key in spelling if _NUMBER.fullmatch(key)}
    order = sorted(spelling, key=lambda key: (numbers.get(key, np.inf), key))
    code_by_key = {level_key: index for index, level_key in enumerate(order)}
    dtype = np.min_scalar_type(-1 - len(order))
    level_codes = np.array([code_by_key.get(key, -1) for key in level_keys], dtype)
    levels = pd.Index([spelling[level_key] for level_key in order], dtype="str")
    column = pd.Categorical.from_codes(level_codes.take(codes), levels, validate=False)
    return pd.Series(column, index=cells.index, name=cells.name, copy=False)


def align_levels(column: pd.Series, levels: Iterable[str]) -> pd.Series:
    """Return a categorical with the spellings and order of ``levels``. New levels come last."""
    known, categories = list(levels), column.cat.categories
    spelling = dict(zip(compute_keys(known), known, strict=True))
    names = [spelling.get(compute_key(name), name) for name in categories]
    order = list(dict.fromkeys([*known, *names]))
    return column.cat.rename_categories(names).cat.set_categories(order)


def remove_unused_levels(column: pd.Series) -> pd.Series:
    """Remove unused categories, without the sort of all rows that pandas' method makes."""
    codes = column.cat.codes.to_numpy()
    if len(pd.unique(codes[:10_000][codes[:10_000] >= 0])) == len(column.cat.categories):
        return column
    return column.cat.set_categories(column.cat.categories[column.value_counts(sort=False) > 0])


def sample_cells(cells: pd.Series, size: int) -> list[object]:
    """Return about ``size`` values from five evenly spaced slices, which are fast to read."""
    step = max(size, len(cells)) // 5 + 1
    slices = (cells.array[start : start + size // 5 + 1] for start in range(0, len(cells), step))
    return [cell for chunk in slices for cell in chunk.tolist()]


def subsample_array(array: np.ndarray, size: int) -> np.ndarray:
    """Return at most ``size`` evenly spaced values."""
    return array[:: len(array) // size + 1]


def format_names(names: Iterable[object], max_count: int = 5) -> str:
    """Format the first ``max_count`` names, quoted, and count the others."""
    quoted = [repr(str(name)[:40]) for name in names]
    suffix = f" and {len(quoted) - max_count:,} more" if len(quoted) > max_count else ""
    return ", ".join(quoted[:max_count]) + suffix


def format_first_occurrence(cells: pd.Series, value: object) -> str:
    """Format ``value`` with the number of the first row that holds it."""
    return f"{str(value)[:40]!r} in row {cells.isin([value]).idxmax()}"


def format_missing_option(words: Iterable[object], column: object) -> str:
    """Format the advice to declare ``words`` in ``missing``, or to correct them.

    It is restricted to ``column`` if a word could be a valid value in another column.
    """
    arguments = (
        f"{column}={word}" if re.fullmatch(r"-\d|[\d.]+|-\D.*", word) else word
        for word in normalise_texts(list(words)).unique()
    )
    option = format_parameter("missing", list(arguments))
    return f"give {option} if that stands for a missing value, or correct it"


def _normalise_text(value: object) -> str:
    if not isinstance(value, str):
        value = "" if pd.isna(value) is True else str(value)
    return _SPACES.sub(" ", unicodedata.normalize("NFC", value)).strip()


def _map_text(transform: Callable[[object], str], values: Iterable[object]) -> pd.Series:
    items = values.tolist() if isinstance(values, pd.Series | pd.Index) else values
    index = values.index if isinstance(values, pd.Series) else None
    return pd.Series(list(map(transform, items)), index, dtype="str")
