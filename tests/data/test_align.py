import numpy as np
import pandas as pd
import pytest

from fairlib import InputError
from fairlib.data.align import check_aligned, validate_sample_weight

INDEXES = [[3, 1, 2], list("abc"), [1, 1, 2], pd.MultiIndex.from_product([[1], list("abc")])]


@pytest.mark.parametrize("index", INDEXES)
def test_only_permuted_index_raises(index):
    y = pd.Series([0, 1, 1], index)
    check_aligned(y=y, same=y.to_frame(), other=y.set_axis([7, 8, 9]), plain=y.to_numpy()[::-1])
    for reordered in (y[::-1], y[::-1].to_frame(), {"sex": y[::-1]}):
        with pytest.raises(InputError, match="y and groups have the same index"):
            check_aligned(y=y, groups=reordered)


@pytest.mark.parametrize(
    ("weights", "expected_message"),
    [
        ([1, -1], "negative"),
        ([1, np.nan], "missing"),
        ([0, 0], "zero"),
        ([1], "2 rows"),
        ("ab", "numbers"),
    ],
)
def test_invalid_sample_weight_error_names_cause(weights, expected_message):
    with pytest.raises(InputError, match=expected_message):
        validate_sample_weight(weights, 2)
