"""The datasets with periods. A test is skipped if its files have no local copy."""

import pytest

from fairlib.data.sets.series import SERIES


@pytest.mark.parametrize(
    ("name", "rows", "periods", "last"),
    [
        ("gss", 37_185, 12, "2018"),
        ("acs-race", 63_419, 18, "Virginia"),
        ("nhanes", 59_799, 10, "2017-2020"),
        ("bank", 40_195, 11, "2010-Q4"),
        ("voting-race", 54_271, 16, "2024"),
    ],
)
def test_series_row_and_period_counts(name, rows, periods, last):
    if not SERIES[name].is_available():
        pytest.skip(f"{name} is not downloaded, and not in FAIRLIB_DATA")
    data = SERIES[name].load()
    assert (data.periods.count(), data.periods.nunique()) == (rows, periods)
    assert data.periods.cat.categories[-1] == last
    assert data.periods.cat.ordered == (name != "acs-race")
    assert data.groups.categories[0] == data.reference
