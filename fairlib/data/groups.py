"""Convert sensitive features of any array-like type to one group per row."""

from typing import Any

import numpy as np
import pandas as pd

from fairlib.errors import InputError, validate_choice

GROUP_SEPARATOR = " & "


def encode_groups(sensitive_features: Any) -> pd.Categorical:
    """Return one group per row, by position. Several columns define their intersections.

    The categories are the groups that occur, as text, in the values' own order.

    Examples
    --------
    >>> list(encode_groups({"sex": ["f", "m"], "band": [1, 2]}))
    ['f & 1', 'm & 2']
    """
    if sensitive_features is None:
        raise InputError("sensitive_features is required: give each row's group.")
    if isinstance(sensitive_features, pd.Series | pd.Categorical):
        columns = [sensitive_features]
    else:
        columns = [column for _, column in pd.DataFrame(sensitive_features, copy=False).items()]
    if not columns or not len(columns[0]):
        raise InputError("sensitive_features is empty.")
    codes, names = _factorise_column(columns[0])
    if len(columns) > 1:
        names = [_quote_level(name) for name in names]
    for column in columns[1:]:
        column_codes, column_names = _factorise_column(column)
        level_count = len(column_names)
        codes, pairs = pd.factorize(codes.astype(np.intp) * level_count + column_codes, sort=True)
        indices = [divmod(pair, level_count) for pair in pairs]
        names = [names[i] + GROUP_SEPARATOR + _quote_level(column_names[j]) for i, j in indices]
    if len(set(names)) < len(names):
        raise InputError("Two different groups have the same name, as 1 and '1' do: rename one.")
    return pd.Categorical.from_codes(codes, names, validate=False)


def format_group_name(value: object) -> str:
    """Return the group name that `encode_groups` assigns to a value, or to a tuple of values."""
    if isinstance(value, tuple | list):
        names = [format_group_name(item) for item in value]
        return names[0] if len(names) == 1 else GROUP_SEPARATOR.join(map(_quote_level, names))
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def find_reference_index(groups: pd.Categorical, reference: object = None) -> int:
    """Return the index of ``reference`` among the groups. The default is the largest group."""
    if reference is None:
        return int(np.bincount(groups.codes).argmax())
    names = list(groups.categories)
    return names.index(validate_choice(format_group_name(reference), names, "reference group"))


def _quote_level(name: str) -> str:
    """Quote an ambiguous level, so that ("a & b", "c") and ("a", "b & c") have distinct names."""
    if GROUP_SEPARATOR in f" {name} " or name.startswith('"'):
        return '"' + name.replace('"', '""') + '"'
    return name


def _factorise_column(column: pd.Series | pd.Categorical) -> tuple[np.ndarray, list[str]]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i":
        numbers = np.asarray(column)
        low, high = int(numbers.min()), int(numbers.max())
        # One value or two consecutive values, as in 0/1 and 1/2, need no hashing.
        if high - low <= 1:
            return (numbers > low).view(np.int8), [str(item) for item in range(low, high + 1)]
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, levels = pd.Categorical(column, copy=False).codes, column.dtype.categories
        # A category whose levels all occur is factorised already.
        if codes.min() >= 0 and len(pd.unique(codes[:10_000])) == len(levels):
            return codes, [format_group_name(value) for value in levels]
    codes, values = pd.factorize(column, sort=True)
    if codes.min() < 0:
        raise InputError(
            f"The group is missing in {np.count_nonzero(codes < 0):,} of {len(codes):,} rows: "
            "fill them in or leave those rows out."
        )
    return codes, [format_group_name(value) for value in values]
