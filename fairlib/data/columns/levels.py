"""Match a categorical feature's levels to those of the file that a model was trained on."""

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from fairlib.data.columns import values

TRUTH_VALUES = dict.fromkeys(["1", "yes", "y", "true", "t"], True)
TRUTH_VALUES |= dict.fromkeys(["0", "no", "n", "false", "f"], False)
_DECIMAL = re.compile(r"[+-]?\d+([.,]\d+)?")


def is_boolean_pair(levels: Sequence[str]) -> bool:
    """Return whether ``levels`` are spellings of True and False."""
    return set(map(TRUTH_VALUES.get, values.compute_keys(levels))) == {True, False}


def match_levels(column: pd.Series, known_levels: Sequence[str]) -> pd.Series:
    """Return ``column`` with the spellings and order of ``known_levels``, and new levels last.

    File formats change how a level is written: "01001" becomes 1001, and True becomes 1. Such a
    value takes the known level that it equals, if there is exactly one.

    Examples
    --------
    >>> match_levels(pd.Series(["1001", "7"], dtype="category"), ["01001", "02134"]).tolist()
    ['01001', '7']
    """
    column = values.align_levels(column, known_levels)
    levels = column.cat.categories
    keys, known_keys = values.compute_keys(levels), values.compute_keys(known_levels)
    # Beside a 2, a 1 is a code of unknown meaning, not True.
    has_codes = keys.str.fullmatch(r"[2-9]").any()
    is_boolean = not has_codes and is_boolean_pair(known_levels)
    parse = TRUTH_VALUES.get if is_boolean else _parse_decimal
    known = pd.Series(known_levels, list(map(parse, known_keys)), dtype=object)
    level_by_value = known[known.index.notna() & ~known.index.duplicated(keep=False)].to_dict()
    matches = [
        level if index < len(known_levels) else level_by_value.get(parse(key), level)
        for index, (level, key) in enumerate(zip(levels, keys, strict=True))
    ]
    codes, categories = pd.factorize(pd.Index(matches, dtype="str"))
    matched = pd.Categorical.from_codes(np.append(codes, -1)[column.cat.codes], categories)
    return pd.Series(matched, column.index, name=column.name)


def _parse_decimal(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if _DECIMAL.fullmatch(text) else None
